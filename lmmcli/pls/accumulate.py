"""From rows to cross-products, a slice of rows at a time."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls.blocks import flip, scatter_add, spans, sum_by
from lmmcli.pls.products import Columns, Gram, Pairs, Responses

_BUFFERED_PAIRS = 4_000_000


@dataclass(frozen=True)
class Entries:
    """The nonzero part of one block of the model matrix."""

    levels: Array  # (e,)
    values: Array  # (k, e)
    rows: Array | None = None  # (e,) ascending; None when row i has exactly the entry i

    def spread(self, by_row: Array) -> Array:
        """Repeat an array (..., n) for each entry."""
        return by_row if self.rows is None else by_row[..., self.rows]


@dataclass(frozen=True)
class Rows:
    """n rows of [Z X]."""

    blocks: tuple[Entries, ...]
    dense: Array  # (dense, n)
    weights: Array | None  # (S, n)

    def __len__(self) -> int:
        return self.dense.shape[1]

    def block_times(self, f: int, vectors: Array) -> Array:
        """One block times vectors (J, k, m): (J, n)."""
        block = self.blocks[f]
        part = np.einsum("jke,ke->je", vectors.take(block.levels, axis=2), block.values)
        return part if block.rows is None else sum_by(block.rows, part, len(self))

    def times(self, columns: Columns, vectors: Array) -> Array:
        """[Z X] times vectors (J, N): (J, n)."""
        out = vectors[:, columns.starts[-1] :] @ self.dense
        for f in range(len(self.blocks)):
            out += self.block_times(f, columns.view(vectors, f))
        return out

    def add_responses(self, columns: Columns, y: Array, into: Responses) -> None:
        """Add the cross-products of responses y (R, n)."""
        weighted = y if self.weights is None else y * self.weights
        into.squares[:] += np.vecdot(weighted, y)
        into.cross[:, columns.starts[-1] :] += weighted @ self.dense.T
        for f, block in enumerate(self.blocks):
            scatter_add(columns.view(into.cross, f), block.levels, block.spread(weighted)[:, None] * block.values)


def join(a: Entries, b: Entries) -> tuple[Array | slice, Array | slice]:
    """Index all pairs of an entry of a and an entry of b in the same row."""
    if b.rows is None:
        return slice(None), slice(None) if a.rows is None else a.rows
    if a.rows is None:
        return b.rows, slice(None)
    starts = np.searchsorted(b.rows, a.rows)
    return spans(starts, np.searchsorted(b.rows, a.rows, side="right") - starts)


class _PairSums:
    """Sums over pairs of levels. Each first level has a slot for one partner, so nested factors need no sorting."""

    def __init__(self, shape: tuple[int, ...], dtype: type) -> None:
        self.partner = np.full(shape[-1], -1)
        self.values: Array = np.zeros(shape, dtype)
        self.others: list[Pairs] = []
        self.room = _BUFFERED_PAIRS

    def add(self, first: Array, second: Array, values: Array) -> None:
        partner = self.partner[first]
        if (new := partner < 0).any():
            self.partner[first[new]] = second[new]
            partner = self.partner[first]
        if (strays := partner != second).any():
            away, home = np.flatnonzero(strays), np.flatnonzero(~strays)
            self.others.append(Pairs(first[away], second[away], values.take(away, axis=3)))
            first, values = first[home], values.take(home, axis=3)
            self.room -= len(away)
            if self.room < 0:
                self.others = [Pairs.merge(self.others)]
                self.room = max(_BUFFERED_PAIRS, len(self.others[0].first))
        scatter_add(self.values, first, values)

    def result(self) -> Pairs:
        used = np.flatnonzero(self.partner >= 0)
        return Pairs.merge([Pairs(used, self.partner[used], self.values.take(used, axis=3)), *self.others])


class Accumulator:
    """Adds up C for `sets` sets of weights."""

    def __init__(self, columns: Columns, sets: int = 1, dtype: type = np.float64) -> None:
        self.columns, self.dtype = columns, dtype
        self.own: list[Array] = [np.zeros((sets, k, k, m), dtype) for k, m in columns.shapes]
        self.border: list[Array] = [np.zeros((sets, columns.dense, k, m), dtype) for k, m in columns.shapes]
        self.corner: Array = np.zeros((sets, columns.dense, columns.dense), dtype)
        self.count, self.log_weight = np.zeros(sets), np.zeros(sets)
        self.sums = np.zeros((sets, 1 + columns.p))
        self.pairs: dict[tuple[int, int], _PairSums] = {}

    def add(self, rows: Rows) -> None:
        weights = rows.weights
        weighted: list[Array]
        if weights is None:
            self.count += len(rows)
            self.corner += rows.dense @ rows.dense.T.astype(self.dtype, copy=False)
            weighted = [block.values[None].astype(self.dtype, copy=False) for block in rows.blocks]
        else:
            self.count += (weights > 0).sum(axis=1)
            self.log_weight += np.log(np.where(weights > 0, weights, 1)).sum(axis=1)
            weights = weights.astype(self.dtype, copy=False)
            self.corner += (rows.dense * weights[:, None]) @ rows.dense.T
            weighted = [block.values * block.spread(weights)[:, None] for block in rows.blocks]
        columns, ones = self.columns, np.ones((1, len(rows))) if weights is None else weights
        self.sums[:, 0] += ones.sum(axis=1)
        self.sums[:, 1 + columns.p - columns.dense :] += ones @ rows.dense.T
        for f, block in enumerate(rows.blocks):
            if f >= columns.factors:
                scatter_add(self.sums[:, 1 + columns.starts[f] - columns.q :], block.levels, weighted[f][:, 0])
            dense = block.spread(rows.dense)
            for a in range(len(block.values)):
                column = weighted[f][:, a, None]
                scatter_add(self.border[f][:, :, a], block.levels, column * dense)
                if block.rows is None:
                    scatter_add(self.own[f][:, a, : a + 1], block.levels, column * block.values[: a + 1])
            if block.rows is not None:
                first, second, values = _products(block, weighted[f], block)
                same, below = first == second, first > second
                scatter_add(self.own[f], first[same], values[..., same])
                if below.any():
                    self._sums(f, f).add(first[below], second[below], values[..., below])
        largest_first = sorted(range(len(rows.blocks)), key=lambda f: -self.columns.shapes[f][1])
        for f, g in combinations(largest_first, 2):
            self._sums(f, g).add(*_products(rows.blocks[f], weighted[f], rows.blocks[g]))

    def _sums(self, f: int, g: int) -> _PairSums:
        if (f, g) not in self.pairs:
            (k, m), (other, _) = self.columns.shapes[f], self.columns.shapes[g]
            self.pairs[f, g] = _PairSums((len(self.count), k, other, m), self.dtype)
        return self.pairs[f, g]

    def result(self) -> Gram:
        for own in self.own:
            a, b = np.tril_indices(own.shape[1], -1)
            flip(own)[:, a, b] = own[:, a, b]
        pairs = {key: sums.result() for key, sums in self.pairs.items()}
        totals = self.corner, self.count, self.log_weight, self.sums
        return Gram(self.columns, tuple(self.own), pairs, tuple(self.border), *totals)


def _products(a: Entries, weighted: Array, b: Entries) -> tuple[Array, Array, Array]:
    i, j = join(a, b)
    return a.levels[i], b.levels[j], weighted[:, :, None, i] * b.values[:, j]
