"""Arrow tables to chunks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lmmcli.errors import LmmError
from lmmcli.table.arrays import filled, joined
from lmmcli.table.labels import as_written, merged, relabelled, to_labels
from lmmcli.table.origin import blaming
from lmmcli.table.records import Chunk, Labels
from lmmcli.table.spelling import SECONDS_PER_DAY, Kind, Spelling, trimmed
from lmmcli.table.survey import stored_kind

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_FLOAT = pa.float64()


class Decoder(NamedTuple):
    """How each column is read. It is the same for every chunk of an input."""

    numbers: tuple[str, ...]
    labels: tuple[str, ...]
    matched: tuple[str, ...]  # numbers whose errors are recorded, not raised
    could_be_labels: frozenset[str]  # numbers for which --factor is a way out
    kinds: Mapping[str, Kind]  # a column that is absent holds numbers
    spelling: Spelling
    verbatim: tuple[str, ...] = ()

    def decode(self, table: pa.Table, name: str, rows_before: int) -> Chunk:
        """`name` and `rows_before` place the table in its file, for messages."""
        faults = {}
        with blaming(name):
            numbers = {key: self._numbers(key, table[key], name, rows_before) for key in self.numbers}
            labels = {key: self._labels(key, table[key], name) for key in self.labels}
            verbatim = {key: as_written(table[key]) for key in self.verbatim if _usable_kind(key, table[key], name)}
            plain = self._float_columns(table)
            for key in self.matched:
                try:
                    numbers[key] = plain[key] if key in plain else self._numbers(key, table[key], name, rows_before)
                except LmmError as error:
                    faults[key] = str(error)
        return Chunk(table.num_rows, numbers, labels, faults, verbatim)

    def _float_columns(self, table: pa.Table) -> dict[str, np.ndarray]:
        """The matched columns that hold doubles, converted in one call, as there may be thousands."""
        matched, names = set(self.matched), table.column_names
        plain = [i for i, kind in enumerate(table.schema.types) if kind == _FLOAT and names[i] in matched]
        if not plain or not table.num_rows:
            return {}
        (batch,) = table.select(plain).combine_chunks().to_batches()
        values = self._without_sentinels(np.asarray(batch.to_tensor(null_to_nan=True, row_major=False)).T)
        return dict(zip((names[i] for i in plain), values, strict=True))

    def _labels(self, key: str, column: pa.ChunkedArray, name: str) -> Labels:
        _usable_kind(key, column, name)
        labels = to_labels(column, self.spelling)
        if self.kinds.get(key) is not Kind.BOOLEAN:
            return labels
        levels = labels.levels.to_pylist()
        return relabelled(labels, [text.upper() if self.spelling.kind(text) else text for text in levels])

    def _numbers(self, key: str, column: pa.ChunkedArray, name: str, rows_before: int) -> np.ndarray:
        if _usable_kind(key, column, name) is Kind.TEXT:
            return self._without_sentinels(self._parsed(key, column, name, rows_before))
        return self._without_sentinels(joined([_floats(chunk) for chunk in column.chunks], np.float64))

    def _without_sentinels(self, values: np.ndarray) -> np.ndarray:
        sentinels = self.spelling.sentinels
        return np.where(np.isin(values, sentinels), np.nan, values) if sentinels else values

    def _parsed(self, key: str, column: pa.ChunkedArray, name: str, rows_before: int) -> np.ndarray:
        kind = self.kinds.get(key, Kind.NUMBER)
        labels = as_written(column)
        cells = [trimmed(cell) for cell in labels.levels.to_pylist()]
        values = [*(self.spelling.value(cell, kind) for cell in cells), np.nan]
        stray = np.flatnonzero(np.array([value is None for value in values])[labels.codes])
        if not stray.size:
            return np.array(values, np.float64)[labels.codes]
        cell = cells[labels.codes[stray[0]]][:60]
        place = f"{name}, column {key!r}, row {rows_before + stray[0] + 1}"
        if kind is Kind.TEXT:
            raise LmmError(f"{place}: {cell!r} is not a number. The column holds text, and numbers are needed here.")
        way_out = f" --factor {key} makes the column categorical." if key in self.could_be_labels else ""
        raise LmmError(f"{place}: {cell!r} cannot be read as {kind.value}. {self.spelling.advice(cell)}{way_out}")


def concatenated(chunks: Sequence[Chunk]) -> Chunk:
    """The chunks as one. A column at fault in any of them is at fault."""
    if len(chunks) == 1:
        return chunks[0]
    faults = {key: fault for chunk in reversed(chunks) for key, fault in chunk.faults.items()}
    numbers = {key: np.concatenate([c.numbers[key] for c in chunks]) for key in chunks[0].numbers if key not in faults}
    labels = {key: merged([chunk.labels[key] for chunk in chunks]) for key in chunks[0].labels}
    verbatim = {key: merged([chunk.verbatim[key] for chunk in chunks]) for key in chunks[0].verbatim}
    return Chunk(sum(chunk.size for chunk in chunks), numbers, labels, faults, verbatim)


def _usable_kind(key: str, column: pa.ChunkedArray, name: str) -> Kind:
    if kind := stored_kind(column.type):
        return kind
    raise LmmError(f"{name}, column {key!r}: values of type {column.type} are neither numbers nor labels.")


def _floats(array: pa.Array) -> np.ndarray:
    """Dates and time stamps become days since 1970-01-01, and durations and times of day become seconds."""
    kind = array.type
    if pa.types.is_null(kind):
        return np.full(len(array), np.nan)
    if pa.types.is_decimal(kind):  # through text, which rounds as a CSV file's numbers do
        return _floats(array.cast(pa.string()).cast(_FLOAT))
    values = filled(array, np.float64, np.nan)
    if not pa.types.is_temporal(kind) or pa.types.is_date32(kind):
        return values
    seconds = values / _TICKS_PER_SECOND["ms" if pa.types.is_date64(kind) else kind.unit]
    return seconds / SECONDS_PER_DAY if stored_kind(kind) is Kind.DATE else seconds
