"""Errors that point at their place in the formula."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from lmmcli.errors import FormulaError

CONTEXT = 70  # characters shown on each side of the caret


class Fault(Exception):
    """A mistake at an offset in the text. `pointing_at` turns it into the FormulaError that users see."""

    def __init__(self, message: str, position: int) -> None:
        super().__init__(message)
        self.position = position


@contextmanager
def pointing_at(text: str) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise FormulaError(f"{_harmless(str(fault))}\n{point(text, fault.position)}") from None


def point(text: str, position: int) -> str:
    """Two indented lines: the text around `position`, and a caret under it."""
    start, end = max(position - CONTEXT, 0), position + CONTEXT
    before = ("..." if start else "") + _harmless(text[start:position])
    after = _harmless(text[position:end]) + ("..." if end < len(text) else "")
    return f"  {before}{after}\n  {' ' * sum(map(_width, before))}^"


def _harmless(text: str) -> str:
    return "".join(char if char.isprintable() else " " if char.isspace() else "?" for char in text)


def _width(char: str) -> int:
    """The terminal cells that a character takes."""
    if unicodedata.combining(char):
        return 0
    return 2 if unicodedata.east_asian_width(char) in "WF" else 1
