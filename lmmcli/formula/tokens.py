"""Text to tokens that keep their position."""

import math
import re
from typing import NamedTuple

from lmmcli.formula.limits import MAX_LENGTH
from lmmcli.formula.places import Fault

BACKTICK_HINT = "a column name with spaces or symbols goes in backticks, as in `dose (mg)`"

_TOKEN = re.compile(
    r"""
      (?P<space>\s+)
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    | (?P<word>(?:[^\W\d]|\.)[\w.]*|\{\})
    | (?P<quoted>`(?:[^`\\]|\\.)*`)
    | (?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<symbol>%in%|%/%|%%|\*\*|\|\||[<>=!]=|[-+*/^:~|&!<>=(),])
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "`": "`", '"': '"', "'": "'"}


class Token(NamedTuple):
    kind: str  # "name", "number", "text", "logical", "end", or the symbol itself
    value: str
    position: int


def tokenize(text: str) -> list[Token]:
    """The last token is always "end"."""
    if len(text) > MAX_LENGTH:
        raise Fault(f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}", MAX_LENGTH)
    tokens, position = [], 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if match is None:
            char = text[position]
            if char in "`'\"":
                raise Fault(f"this {char} is never closed", position)
            raise Fault(f"unexpected character {char!r}; {BACKTICK_HINT}", position)
        if match.lastgroup != "space":
            tokens.append(_token(match.lastgroup, match.group(), position))
        position = match.end()
    return [*tokens, Token("end", "", len(text))]


def _token(group: str | None, source: str, position: int) -> Token:
    if group == "symbol":
        return Token("^" if source == "**" else source, source, position)
    if group == "number":
        digits = source.removesuffix("L")
        if math.isinf(float(digits)):
            raise Fault("this number is too large", position)
        return Token("number", digits, position)
    if group == "word":
        if source == ".":
            raise Fault("`.` for all other columns is not supported; list the columns by name", position)
        return Token("logical" if source in ("TRUE", "FALSE") else "name", source, position)
    if source == "``":
        raise Fault("a column name cannot be empty", position)
    return Token("name" if group == "quoted" else "text", _unescape(source[1:-1], position + 1), position)


def _unescape(source: str, position: int) -> str:
    def replace(match: re.Match[str]) -> str:
        code = match.group(1)
        if len(code) > 1:
            return chr(int(code[1:], 16))
        if code not in _ESCAPED:
            raise Fault("unknown escape; a backslash is written \\\\", position + match.start())
        return _ESCAPED[code]

    return _ESCAPE.sub(replace, source)
