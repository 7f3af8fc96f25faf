"""Passes over the data: a function of each part, run wherever the caller says."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from lmmcli.table import Part, Source

T = TypeVar("T")
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]  # like map: results come in order


@dataclass(frozen=True)
class Passes:
    source: Source
    mapper: Mapper = map  # for the parts of a streamed source; the functions can be pickled

    def map(self, function: Callable[[Part], T]) -> Iterator[T]:
        return self.over(function, self.source.parts)

    def over(self, function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
        """The same for items that each hold a part."""
        return iter(map(function, items) if self.source.resident else self.mapper(function, items))
