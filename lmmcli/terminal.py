"""Users' text on its way to a terminal."""

import re
import textwrap

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_WIDTH = 80


def harmless(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def legible(path: str) -> str:
    """A file's name may be any bytes. Spell out those that are not text."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def wrapped(text: str) -> str:
    return textwrap.fill(harmless(text), _WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)
