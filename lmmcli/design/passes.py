"""Passes over the data: a function of each part, run wherever the caller says."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
lazy from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
lazy from threadpoolctl import threadpool_limits

from lmmcli.table import Part, Source

type Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]  # like map: results come in order

_MOST_THREADS = 6  # each holds a chunk, and more would wait for the interpreter


def in_order[T](submit: Callable[[Any], T], items: Iterable[Any], ahead: Callable[[], int]) -> Generator[T]:
    """Each item's future, with at most `ahead()` later ones submitted. Closing it cancels those."""
    futures: deque[Any] = deque()
    try:
        for item in items:
            futures.append(submit(item))
            while len(futures) > ahead():
                yield futures.popleft()
        while futures:
            yield futures.popleft()
    finally:
        for future in futures:
            future.cancel()


def threaded[T](function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """Like map, on the threads that Arrow may use. numpy and Arrow let go of the interpreter for most of their work."""
    threads = min(pa.cpu_count(), _MOST_THREADS)
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        futures = in_order(lambda item: pool.submit(function, item), items, lambda: threads)
        try:
            yield from (future.result() for future in futures)
        finally:
            futures.close()


@dataclass(frozen=True)
class Passes:
    source: Source
    mapper: Mapper = map  # for the parts of a streamed source; the functions can be pickled

    def map[T](self, function: Callable[[Part], T]) -> Iterator[T]:
        return self.over(function, self.source.parts)

    def over[T](self, function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
        """The same for items that each hold a part. Without a mapper, they share the threads that Arrow may use."""
        if self.source.resident or len(items) == 1:
            return map(function, items)
        if self.mapper is map:
            return threaded(function, items)
        return iter(self.mapper(function, items))
