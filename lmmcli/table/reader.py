"""What every input format offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from lmmcli.notes import Note
from lmmcli.table.selection import Selection

CELL_BYTES = 8  # a decoded cell, for estimates


class Piece(Protocol):
    """Consecutive rows of one file, which can be pickled and read alone."""

    @property
    def name(self) -> str: ...

    @property
    def rows_before(self) -> int:
        """The rows of the same file before this piece."""

    def tables(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        """These columns, in tables of about this many rows."""


class Reader(ABC):
    """An opened input."""

    name: str
    header: Sequence[str]
    schema: pa.Schema | None = None  # None for text, whose cells have no declared type
    decimal: str | None = "."
    notes: Sequence[Note] = ()
    files: tuple[Path, ...] = ()

    @abstractmethod
    def load(self, selection: Selection, limit: int) -> list[tuple[str, pa.Table]] | None:
        """The name and the selected columns of each file, or None if they take over `limit` bytes."""

    @abstractmethod
    def pieces(self, selection: Selection, rows: int) -> Sequence[Piece]:
        """The input cut up for streaming in tables of about this many rows."""


def regrouped(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """Batches of any size as tables of half to one and a half times `rows` rows. The last may be shorter."""
    held: list[pa.RecordBatch] = []
    count = 0
    for batch in batches:
        for start in range(0, batch.num_rows, rows):
            held.append(batch.slice(start, min(rows, batch.num_rows - start)))
            count += held[-1].num_rows
            if 2 * count >= rows:
                yield pa.Table.from_batches(held)
                held, count = [], 0
    if held:
        yield pa.Table.from_batches(held)
