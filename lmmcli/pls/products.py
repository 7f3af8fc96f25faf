"""The cross-products of [Z X y]: all that the engine needs of the data.

The columns come in blocks. A block has k columns for each of m levels: first the grouping factors, then the fixed
terms that are kept sparse. The dense fixed columns follow. A vector over all N columns holds block after block, each
as a flattened (k, m) array.

Every array has a leading axis S, one entry for each set of weights. It has length one, unless responses have their
own missing rows or the residual variance has strata.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls.blocks import flat, flip, mul, run_starts, scatter_add, sort_keys, times


@dataclass(frozen=True)
class Columns:
    """The layout of a vector over [Z X]."""

    shapes: tuple[tuple[int, int], ...]  # (k, m) of each block
    factors: int  # how many of the blocks are random
    dense: int

    @cached_property
    def starts(self) -> list[int]:
        """Where each block begins, and then the dense columns."""
        return np.cumsum([0, *(k * m for k, m in self.shapes)]).tolist()

    @property
    def size(self) -> int:
        return self.starts[-1] + self.dense

    @property
    def q(self) -> int:
        return self.starts[self.factors]

    @property
    def p(self) -> int:
        return self.size - self.q

    def view(self, vectors: Array, block: int) -> Array:
        """One block of vectors (..., N), as (..., k, m)."""
        part = vectors[..., self.starts[block] : self.starts[block + 1]]
        return part.reshape(vectors.shape[:-1] + self.shapes[block])

    def index(self, block: int, levels: Array) -> Array:
        """The (k, len(levels)) positions of some levels' columns."""
        k, m = self.shapes[block]
        return self.starts[block] + m * np.arange(k)[:, None] + levels


@dataclass(frozen=True)
class Pairs:
    """The cross-products between levels of two blocks, for the pairs of levels that share a row."""

    first: Array  # (e,)
    second: Array  # (e,)
    values: Array  # (S, k of the first, k of the second, e)

    def swapped(self) -> Pairs:
        return Pairs(self.second, self.first, flip(self.values))

    @staticmethod
    def merge(parts: list[Pairs]) -> Pairs:
        """Add up, leaving each pair once, sorted by the first level and then the second."""
        first, second = np.concatenate([p.first for p in parts]), np.concatenate([p.second for p in parts])
        values = np.concatenate([p.values for p in parts], axis=3)
        if not (first[1:] > first[:-1]).all():
            bits = int(second.max()).bit_length()
            keys, order = sort_keys((first.astype(np.int64) << bits) | second)
            values, starts = values.take(order, axis=3), run_starts(keys)
            if len(starts) < len(keys):
                keys, values = keys[starts], np.add.reduceat(values, starts, axis=3)
            first, second = keys >> bits, keys & ((1 << bits) - 1)
        return Pairs(first, second, values)


@dataclass(frozen=True)
class Gram:
    """C = [Z X]'W[Z X]."""

    columns: Columns
    own: tuple[Array, ...]  # each block's diagonal, (S, k, k, m)
    pairs: dict[tuple[int, int], Pairs]  # for blocks (f, g) once; (f, f) holds first > second
    border: tuple[Array, ...]  # each block with the dense columns, (S, dense, k, m)
    corner: Array  # (S, dense, dense)
    count: Array  # (S,) rows of positive weight
    log_weight: Array  # (S,) Σ log w
    sums: Array  # (S, 1 + p): Σw, and the weighted sum of each column of X

    def between(self, f: int, g: int) -> Pairs:
        return self.pairs[f, g] if (f, g) in self.pairs else self.pairs[g, f].swapped()

    def map(self, change: Callable[[Array], Array]) -> Gram:
        """Apply a change of the axis S to every array."""
        pairs = {key: Pairs(p.first, p.second, change(p.values)) for key, p in self.pairs.items()}
        own, border = tuple(map(change, self.own)), tuple(map(change, self.border))
        others = map(change, (self.corner, self.count, self.log_weight, self.sums))
        return Gram(self.columns, own, pairs, border, *others)

    def __add__(self, other: Gram) -> Gram:
        keys = self.pairs | other.pairs
        return Gram(
            self.columns,
            tuple(a + b for a, b in zip(self.own, other.own, strict=True)),
            {key: Pairs.merge([gram.pairs[key] for gram in (self, other) if key in gram.pairs]) for key in keys},
            tuple(a + b for a, b in zip(self.border, other.border, strict=True)),
            self.corner + other.corner,
            self.count + other.count,
            self.log_weight + other.log_weight,
            self.sums + other.sums,
        )

    def multiply(self, vectors: Array) -> Array:
        """C times vectors (R, J, N), where R or S may be one."""
        columns, end = self.columns, self.columns.starts[-1]
        out = np.zeros((max(len(vectors), len(self.corner)), *vectors.shape[1:]), self.corner.dtype)
        out[..., end:] = times(vectors[..., end:], self.corner)
        for f, (own, border) in enumerate(zip(self.own, self.border, strict=True)):
            part, target = columns.view(vectors, f), columns.view(out, f)
            target += mul(part, own) + times(vectors[..., end:], flat(border)).reshape(target.shape)
            out[..., end:] += times(flat(part), flat(border).mT)
        for (f, g), pairs in self.pairs.items():
            for source, sink, side in ((f, g, pairs), (g, f, pairs.swapped())):
                moved = mul(columns.view(vectors, source)[..., side.first], side.values)
                scatter_add(columns.view(out, sink), side.second, moved)
        return out

    def entries(self, blocks: list[int]) -> Iterator[tuple[Array, Array, Array]]:
        """Rows, columns and (S, ·) values of C among some blocks and the dense columns, numbered in that order.

        Each entry comes once, on either side of the diagonal.
        """
        part = self.restricted(blocks)
        dense = np.arange(part.starts[-1], part.size)

        def piece(rows: Array, columns: Array, values: Array) -> tuple[Array, Array, Array]:
            rows, columns = np.broadcast_arrays(rows, columns)
            return rows.ravel(), columns.ravel(), values.reshape(len(values), rows.size)

        for at, f in enumerate(blocks):
            index = part.index(at, np.arange(part.shapes[at][1]))
            a, b = np.tril_indices(len(index))
            yield piece(index[a], index[b], self.own[f][:, a, b])
            yield piece(dense[:, None, None], index, self.border[f])
        for (f, g), pairs in self.pairs.items():
            if f in blocks and g in blocks:
                first, second = part.index(blocks.index(f), pairs.first), part.index(blocks.index(g), pairs.second)
                yield piece(first[:, None], second, pairs.values)
        a, b = np.tril_indices(len(dense))
        yield piece(dense[a], dense[b], self.corner[:, a, b])

    def restricted(self, blocks: list[int]) -> Columns:
        """The layout of some blocks, random ones first, and the dense columns."""
        whole = self.columns
        return Columns(tuple(whole.shapes[f] for f in blocks), sum(f < whole.factors for f in blocks), whole.dense)

    def matrix(self, blocks: list[int]) -> Array:
        """C among some blocks and the dense columns, in full: (S, c, c)."""
        size = self.restricted(blocks).size
        out = np.zeros((len(self.corner), size, size), self.corner.dtype)
        for rows, columns, values in self.entries(blocks):
            out[:, rows, columns] = out[:, columns, rows] = values
        return out

    def fixed(self) -> Array:
        """X'WX: (S, p, p)."""
        return self.matrix(list(range(self.columns.factors, len(self.own))))


@dataclass(frozen=True)
class Responses:
    """[Z X]'Wy and y'Wy for each of R responses."""

    cross: Array  # (R, N)
    squares: Array  # (R,)

    @staticmethod
    def zeros(count: int, columns: Columns, dtype: type = np.float64) -> Responses:
        return Responses(np.zeros((count, columns.size), dtype), np.zeros(count, dtype))

    def __add__(self, other: Responses) -> Responses:
        return Responses(self.cross + other.cross, self.squares + other.squares)

    def __len__(self) -> int:
        return len(self.squares)

    def take(self, members: Array) -> Responses:
        return Responses(self.cross[members], self.squares[members])
