"""Deciding what each column holds, from all its rows, so that the verdict does not depend on the chunks."""

from collections import Counter, defaultdict
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from lmmcli.table.labels import TEXT_TYPES, as_written
from lmmcli.table.records import Labels
from lmmcli.table.selection import Selection
from lmmcli.table.spelling import Kind, Spelling, trimmed

_DISTINCT_CAP = 1000  # distinct cells remembered of each kind
_MANY_NUMBERS = 10  # more distinct numbers than labels usually hold
_FEW_LEVELS = 100  # quick to look at one by one, and more than a boolean column can have


def stored_kind(kind: pa.DataType) -> Kind | None:
    """What an Arrow type holds, or None if it is of no use to a model."""
    types = pa.types
    if types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind) or types.is_null(kind):
        return Kind.NUMBER
    if types.is_dictionary(kind):
        return stored_kind(kind.value_type) and Kind.TEXT
    if types.is_date(kind) or types.is_timestamp(kind):
        return Kind.DATE
    if types.is_duration(kind) or types.is_time(kind):
        return Kind.DURATION
    if types.is_boolean(kind):
        return Kind.BOOLEAN
    return Kind.TEXT if kind in (*TEXT_TYPES, pa.binary()) else None


class Tally:
    """The cells of one column, counted by kind."""

    def __init__(self) -> None:
        self.rows: Counter[Kind] = Counter()
        self.cells: defaultdict[Kind, set[str]] = defaultdict(set)
        self.from_text = False

    @property
    def kind(self) -> Kind:
        """A column that is mostly numbers or dates is of that kind, so that a stray cell is an error."""
        total = self.rows.total()
        if not total:
            return Kind.NUMBER
        if self.rows[Kind.BOOLEAN] == total:
            return Kind.BOOLEAN
        for kind in (Kind.NUMBER, Kind.DATE, Kind.DURATION):
            if 2 * self.rows[kind] > total:
                return kind
        varied = len(self.cells[Kind.NUMBER]) > max(_MANY_NUMBERS, len(self.cells[Kind.TEXT]))
        return Kind.NUMBER if varied else Kind.TEXT

    def add(self, column: pa.ChunkedArray, spelling: Spelling, labels_only: bool) -> None:
        stored = stored_kind(column.type)
        if stored is not Kind.TEXT:
            self.rows[stored or Kind.TEXT] += len(column) - column.null_count
            return
        self.from_text = True
        if labels_only and _has_many_levels(column):
            self.rows[Kind.TEXT] += len(column)
        elif (words := _only_words(column, spelling)) is not None:
            self.rows[Kind.TEXT] += len(column) - column.null_count
            for word in words:
                self._remember(Kind.TEXT, word)
        else:
            self._count(as_written(column), spelling)

    def _count(self, labels: Labels, spelling: Spelling) -> None:
        counts = np.bincount(labels.codes + 1, minlength=len(labels.levels) + 1)[1:]
        for level, count in zip(labels.levels.to_pylist(), counts.tolist(), strict=True):
            if count and (kind := spelling.kind(trimmed(level))):
                self.rows[kind] += count
                self._remember(kind, level)

    def _remember(self, kind: Kind, cell: str) -> None:
        if len(self.cells[kind]) < _DISTINCT_CAP:
            self.cells[kind].add(cell)


class Survey:
    """The tallies of the selected columns, over the tables seen so far."""

    def __init__(self, selection: Selection, spelling: Spelling, schema: pa.Schema | None) -> None:
        self.request, self.spelling, self.typed = selection.request, spelling, schema is not None
        declared = () if schema is None else map(schema.field, self.request.either)
        self.categorical = {field.name for field in declared if pa.types.is_dictionary(field.type)}
        self.labels_only = set(self.request.named).difference(self.request.numbers, self.request.either)
        self.tallies: defaultdict[str, Tally] = defaultdict(Tally)

    def add(self, table: pa.Table) -> None:
        named, plain = set(self.request.named), pa.float64()
        for name, kind in zip(table.column_names, table.schema.types, strict=True):
            if name in named or kind != plain:
                self.tallies[name].add(table[name], self.spelling, name in self.labels_only)

    def undecided(self) -> list[str]:
        """The named columns whose reading later rows could change."""
        return [name for name in self.request.named if self._open(name)]

    def forget(self, names: Collection[str]) -> None:
        for name in names:
            del self.tallies[name]

    def _open(self, name: str) -> bool:
        tally = self.tallies[name]
        if not tally.rows.total():
            return True
        if self.typed and not tally.from_text:
            return False
        return tally.kind is Kind.BOOLEAN or (name in self.request.either and name not in self.categorical)


def _only_words(column: pa.ChunkedArray, spelling: Spelling) -> set[str] | None:
    """The levels of a column with few, all of them plain text, whose rows therefore need no counting."""
    if column.type != pa.dictionary(pa.int32(), pa.string()) or _has_many_levels(column):
        return None
    levels = {level for chunk in column.chunks for level in chunk.dictionary.to_pylist()}
    return levels if all(level and spelling.kind(trimmed(level)) is Kind.TEXT for level in levels) else None


def _has_many_levels(column: pa.ChunkedArray) -> bool:
    return pa.types.is_dictionary(column.type) and any(len(c.dictionary) > _FEW_LEVELS for c in column.chunks)
