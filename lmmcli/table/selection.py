"""Finding the requested columns among those of an input."""

import fnmatch
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
lazy import difflib

from lmmcli.errors import LmmError
from lmmcli.table.records import Request


class MissingColumn(LmmError):
    """The input has no column of the name in `column`."""

    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (str(self), self.column)


class Selection(NamedTuple):
    """A request with its patterns resolved."""

    request: Request
    matched: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.request.named, *self.matched)


def select(name: str, header: Sequence[str], request: Request) -> Selection:
    """Resolve the request against a header, in which each column wanted must stand exactly once."""
    named = set(request.named)
    selection = Selection(request, tuple(c for c in matching(header, request.patterns) if c not in named))
    require(name, header, selection.columns)
    return selection


def matching(header: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """The columns that a pattern matches or spells out. Unnamed columns, which hold row names, never match."""
    if not patterns:
        return []
    glob = re.compile("|".join(map(fnmatch.translate, patterns)))
    return [column for column in header if column and (glob.match(column) or column in patterns)]


def require(name: str, header: Sequence[str], columns: Sequence[str]) -> None:
    counts = Counter(header)
    for column in columns:
        if not counts[column]:
            raise MissingColumn(f"{name} has no column {column!r}. {_suggestion(column, header)}", column)
        if counts[column] > 1:
            raise LmmError(f"{name} has {counts[column]} columns named {column!r}. Rename or remove all but one.")


def _suggestion(column: str, header: Sequence[str]) -> str:
    folded = {other.casefold(): other for other in header if other}
    if nearest := difflib.get_close_matches(column.casefold(), folded, n=1):
        return f"Did you mean {folded[nearest[0]]!r}?"
    shown = ", ".join(repr(other[:40]) for other in header[:12])
    return f"Its columns are {shown}{f' and {len(header) - 12} more' if len(header) > 12 else ''}."
