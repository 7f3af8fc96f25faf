"""The levels of grouping factors. There may be millions, so their labels stay in Arrow arrays."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from lmmcli.arrays import Array
from lmmcli.errors import LmmError
from lmmcli.table import Chunk, Labels, to_arrow, to_numpy

MISSING, UNSEEN = -1, -2  # codes
_TABLE_KEYS = 20_000_000  # combinations up to which a table beats a binary search


def used_levels(labels: Labels, rows: Array | None) -> pa.Array:
    used = np.zeros(len(labels.levels) + 1, bool)
    used[labels.codes if rows is None else labels.codes[rows]] = True
    return labels.levels if used[:-1].all() else labels.levels.take(to_arrow(np.flatnonzero(used[:-1])))


def united(dictionaries: list[pa.Array]) -> pa.Array:
    return dictionaries[0] if len(dictionaries) == 1 else pa.concat_arrays(dictionaries).unique()


def positions(labels: pa.Array, dictionary: pa.Array) -> Array:
    """Where each label is in the dictionary, or UNSEEN."""
    found = pc.index_in(labels, value_set=dictionary)
    out = np.full(len(labels), UNSEEN)
    out[to_numpy(pc.indices_nonzero(found.is_valid())).astype(np.intp)] = to_numpy(found.drop_null())
    return out


def recoded(labels: Labels, dictionary: pa.Array) -> Array:
    if labels.levels.equals(dictionary):
        return labels.codes
    return np.append(positions(labels.levels, dictionary), MISSING).astype(np.int32)[labels.codes]


def ranks(dictionary: pa.Array) -> Array:
    """Each label's place when they are sorted by value if all are numbers, and otherwise by code point."""
    order = to_numpy(pc.sort_indices(dictionary)).astype(np.intp)
    try:
        dictionary.slice(0, 8).cast(pa.float64())  # fail early
        order = order[np.argsort(to_numpy(dictionary.cast(pa.float64()))[order], kind="stable")]
    except pa.ArrowInvalid:
        pass
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return rank


@dataclass(frozen=True)
class Grouping:
    name: str
    columns: tuple[str, ...]
    membership: bool
    dictionaries: tuple[pa.Array, ...]  # one for each column, or one that the members share
    keys: Array | None = None  # for an interaction, the combinations that occur, sorted
    ordered: bool = False  # whether the dictionary's own order is the one to show

    def __len__(self) -> int:
        return len(self.dictionaries[0] if self.keys is None else self.keys)

    def combinations(self, chunk: Chunk) -> Array:
        """Each row's labels as one number, or MISSING or UNSEEN."""
        if prod(map(len, self.dictionaries)) >= 2**63:
            raise LmmError(f"{self.name} has too many possible combinations; group by one id column instead.")
        codes = [
            recoded(chunk.labels[name], known) for name, known in zip(self.columns, self.dictionaries, strict=True)
        ]
        keys = np.zeros(chunk.size, np.int64)
        for part, dictionary in zip(codes, self.dictionaries, strict=True):
            keys = keys * len(dictionary) + part
        for special in (UNSEEN, MISSING):
            for part in codes:
                keys[part == special] = special
        return keys

    @cached_property
    def _table(self) -> Array:
        table = np.full(prod(map(len, self.dictionaries)) + 2, UNSEEN, np.int32)
        table[self.keys], table[MISSING] = np.arange(len(self)), MISSING
        return table

    def codes(self, chunk: Chunk) -> Array:
        """Each row's level, or MISSING or UNSEEN: (n,), or (members, n)."""
        if self.membership:
            return np.array([recoded(chunk.labels[name], self.dictionaries[0]) for name in self.columns])
        if self.keys is None:
            return recoded(chunk.labels[self.columns[0]], self.dictionaries[0])
        keys = self.combinations(chunk)
        if prod(map(len, self.dictionaries)) <= min(_TABLE_KEYS, 20 * chunk.size):
            return self._table[keys]
        found = np.searchsorted(self.keys, keys).clip(max=len(self) - 1)
        return np.where(self.keys[found] == keys, found, np.where(keys == MISSING, MISSING, UNSEEN))

    def sorted_labels(self) -> tuple[Array, pa.Array]:
        """The levels in the order to show them, and their labels in that order."""
        if self.keys is None:
            order = np.arange(len(self)) if self.ordered else np.argsort(ranks(self.dictionaries[0]))
            return order, self.dictionaries[0].take(to_arrow(order))
        parts = np.unravel_index(self.keys, [len(dictionary) for dictionary in self.dictionaries])
        order = np.lexsort([ranks(d)[part] for d, part in zip(self.dictionaries, parts, strict=True)][::-1])
        texts = [d.take(to_arrow(part[order])) for d, part in zip(self.dictionaries, parts, strict=True)]
        return order, pc.binary_join_element_wise(*texts, to_arrow([":"])[0])
