"""Variances of predictions: any entries of Q, for one response.

Q is the conditional covariance of the modes, given β, plus a part U'U of rank p that β's uncertainty adds.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
lazy from scipy import sparse

from lmmcli.arrays import Array
from lmmcli.pls.accumulate import Rows, join
from lmmcli.pls.blocks import flat, inverse_root, mul, run_starts, sort_keys, spans, sum_by
from lmmcli.pls.costs import ENTRY
from lmmcli.pls.dense import DenseStorage, mirror
from lmmcli.pls.elimination import Elimination
from lmmcli.pls.products import Columns, Gram

PIECE = 2_000_000  # numbers in one step's working arrays
_FEW_COEFFICIENTS = 16
_QUICK = 0.003  # seconds for an inverse, which is about a third of an evaluation
_FEW_SOLVES = 2_000_000  # numbers in the solutions for all of a factor's columns
type Between = Callable[[int, Array, int, Array], Array]


def squared_images(rows: Rows, columns: Columns, root: Array) -> Array:
    """|Uw|² for each row w, where U is (J, N)."""
    if len(root) > _FEW_COEFFICIENTS and len(root) * len(rows) > 10 * PIECE:
        return _squared_by_rows(rows, columns, root)
    out = np.zeros(len(rows))
    for start in range(0, len(root), step := max(1, PIECE // max(1, len(rows)))):
        image = rows.times(columns, root[start : start + step])
        out += np.einsum("pn,pn->n", image, image)
    return out


def _squared_by_rows(rows: Rows, columns: Columns, root: Array) -> Array:
    """The same by a sparse product, which reads each column of U as a whole."""
    every, parts = np.arange(len(rows)), []
    for block, (_, m) in zip(rows.blocks, columns.shapes, strict=True):
        for values in block.values:
            parts.append(sparse.csr_array((values, (block.spread(every), block.levels)), (len(rows), m)))
    matrix = sparse.hstack([*parts, sparse.csr_array(rows.dense.T)], format="csr")
    transposed, step = np.ascontiguousarray(root.T), max(64, PIECE // 8 // len(root))
    images = (matrix[start : start + step] @ transposed for start in range(0, len(rows), step))
    return np.concatenate([np.vecdot(image, image) for image in images])


def row_variances(rows: Rows, columns: Columns, fixed_root: Array, between: Between) -> Array:
    """w'Qw for each row w, from U and the conditional covariances of pairs of levels."""
    out = squared_images(rows, columns, fixed_root)
    for f, g in combinations_with_replacement(range(columns.factors), 2):
        a, b = rows.blocks[f], rows.blocks[g]
        i, j = join(a, b)
        image = np.einsum("abe,be->ae", between(f, a.levels[i], g, b.levels[j]), b.values[:, j])
        part = np.einsum("ae,ae->e", a.values[:, i], image)
        if a.rows is not None or b.rows is not None:
            part = sum_by(a.spread(np.arange(len(rows)))[i], part, len(rows))
        out += part if f == g else 2 * part
    return np.maximum(out, 0)


class Posterior:
    def __init__(self, elimination: Elimination) -> None:
        self.elimination, self.system, self.columns = elimination, elimination.system, elimination.system.columns
        self._links: dict[int, tuple[Array, Array, Array]] = {}

    @cached_property
    def _conditional(self) -> list[Array]:
        """Each factor's Qᵢᵢ given β. With few coefficients, a large model takes them from the inverse that it has."""
        factors, inverses = range(self.columns.factors), self.elimination.inverses
        solving = _QUICK + 10 * self.columns.p * self.columns.size * ENTRY
        if True in inverses or False not in inverses or self.system.plan.seconds / 3 < solving:
            return [self.elimination.invert(given_beta=True).block(f)[0].astype(float) for f in factors]
        roots = [self.columns.view(self.fixed_root, f) for f in factors]
        return [inverses[False].block(f)[0] - np.einsum("pam,pbm->abm", u, u) for f, u in enumerate(roots)]

    @cached_property
    def fixed_root(self) -> Array:
        """U: (p, N)."""
        root = inverse_root(self.elimination.remainder.fixed_covariance()[..., None])[0][..., 0]
        return self.elimination.solve_fixed(root)[0][0].astype(float, copy=False)

    def blocks(self, f: int, given_beta: bool) -> Array:
        """Qᵢᵢ for each level of a factor: (k, k, m)."""
        return self._conditional[f] if given_beta else self.elimination.invert(False).block(f)[0].astype(float)

    def variances(self, rows: Rows) -> Array:
        """w'Qw for each row w of [Z X]."""
        return row_variances(rows, self.columns, self.fixed_root, self.between)

    def traces(self, gram: Gram, given_beta: bool) -> Array:
        """tr(QC) for each C along the axis S."""
        factors = self.columns.factors
        out = sum(np.einsum("sabm,abm->s", gram.own[f], self._conditional[f]) for f in range(factors))
        for (f, g), pairs in gram.pairs.items():
            if max(f, g) < factors:
                out += 2 * np.einsum("sabe,abe->s", pairs.values, self.between(f, pairs.first, g, pairs.second))
        if not given_beta:
            out += np.einsum("spn,pn->s", gram.multiply(self.fixed_root[None]), self.fixed_root)
        return np.asarray(out)

    def between(self, f: int, first: Array, g: int, second: Array) -> Array:
        """The conditional covariance of pairs of levels: (k, k', pairs)."""
        if f == g and np.array_equal(first, second):
            return self._conditional[f].take(first, axis=2)
        levels = self.columns.shapes[g][1]
        keys, which = np.unique(first * levels + second, return_inverse=True)
        u, v = np.broadcast_arrays(self.columns.index(f, keys // levels)[:, None], self.columns.index(g, keys % levels))
        few = min(np.prod(self.columns.shapes[h]) for h in (f, g)) * self.columns.size < _FEW_SOLVES
        return (self._solved if few else self._entries)(u.ravel(), v.ravel()).reshape(u.shape).take(which, axis=2)

    @cached_property
    def _stages(self) -> tuple[Array, Array]:
        """When each column is eliminated, and its place in its tier or in the remainder."""
        tiers, starts = self.system.plan.tiers, self.columns.starts
        stage, place = np.full(self.columns.size, len(tiers)), np.zeros(self.columns.size, int)
        place[self.system.rest] = np.arange(len(self.system.rest))
        for at, f in enumerate(tiers):
            stage[starts[f] : starts[f + 1]], place[starts[f] : starts[f + 1]] = (
                at,
                np.arange(starts[f + 1] - starts[f]),
            )
        return stage, place

    def _entries(self, u: Array, v: Array) -> Array:
        """Conditional covariances of columns. A tier's row of Q is −KB times the later rows."""
        (stage, place), storage = self._stages, self.system.plan.storage
        swap = stage[u] > stage[v]
        u, v, out = np.where(swap, v, u), np.where(swap, u, v), np.empty(len(u))
        stages = stage[u]
        at = np.flatnonzero(stages == len(self.system.tiers))
        rows, columns = np.maximum(place[u[at]], place[v[at]]), np.minimum(place[u[at]], place[v[at]])
        out[at] = self.elimination.invert(given_beta=True).remainder[0].take(storage.locate(rows, columns), mode="clip")
        at = at[~storage.holds(rows, columns)]
        out[at] = self._solved(u[at], v[at])
        for t, f in enumerate(self.system.plan.tiers):
            at, m = np.flatnonzero(stages == t), self.columns.shapes[f][1]
            same = (stage[v[at]] == t) & ((u[at] - v[at]) % m == 0)
            within = at[same]
            first, second = place[u[within]], place[v[within]]
            out[within] = self._conditional[f][first // m, second // m, first % m]
            if len(at := self._gather_busy(t, u, v, at[~same], out)):
                starts, targets, values = self._link(t)
                lengths = np.diff(starts)[place[u[at]]]
                for piece in np.split(np.arange(len(at)), run_starts(np.cumsum(lengths) // (PIECE // 8))[1:]):
                    owner, entry = spans(starts[place[u[at[piece]]]], lengths[piece])
                    later = self._shared_entries(targets[entry], v[at[piece]][owner])
                    out[at[piece]] = -sum_by(owner, values[entry] * later, len(piece))
        return out

    def _shared_entries(self, u: Array, v: Array) -> Array:
        """The same, each pair once: siblings in a chain of tiers ask for the same entries."""
        if len(self.system.tiers) == 1:
            return self._entries(u, v)
        keys, which = np.unique(u * self.columns.size + v, return_inverse=True)
        return self._entries(*np.divmod(keys, self.columns.size))[which]

    def _gather_busy(self, t: int, u: Array, v: Array, at: Array, out: Array) -> Array:
        """Answer for the columns of a tier that need much of a dense remainder, one at a time; return the others."""
        if not (len(at) and self.elimination.tiers[t].coupling and isinstance(self.system.plan.storage, DenseStorage)):
            return at
        (stage, place), (starts, targets, values) = self._stages, self._link(t)
        crossing, columns = stage[v[at]] > t, place[u[at]]
        work = np.bincount(columns[crossing], minlength=len(starts) - 1) * np.diff(starts)
        busy = crossing & (work[columns] > PIECE // 4000)
        own, order = sort_keys(columns[busy])
        firsts = run_starts(own)
        for column, asked in zip(own[firsts], np.split(at[busy][order], firsts[1:]), strict=False):
            link = slice(starts[column], starts[column + 1])
            rows, linked = place[v[asked], None], place[targets[link]]
            entries = self._square.take(len(self.system.rest) * rows + linked)
            out[asked] = -(entries @ values[link])
        return at[~busy]

    @cached_property
    def _square(self) -> Array:
        """Q on a dense remainder, as data with both triangles filled."""
        order = len(self.system.rest)
        mirror(square := self.elimination.invert(given_beta=True).remainder.reshape(1, order, order))
        return square.ravel()

    def _link(self, t: int) -> tuple[Array, Array, Array]:
        """KB of a tier on the later random columns, as compressed rows."""
        if t not in self._links:
            tier, gain, rest = self.elimination.tiers[t], self.elimination.gains[t], self.system.rest
            k, m = tier.own.shape[2:]
            if tier.coupling:
                link = tier.coupling.matrix
                level = np.repeat(np.arange(m), tier.coupling.degrees)
                values = np.einsum("abe,be->ae", gain[0][..., level], link.data.reshape(k, -1))
                self._links[t] = link.indptr, rest[link.indices], values.ravel()
            else:
                crossed = rest[: len(rest) - self.columns.p, None].repeat(m, axis=1)
                targets = np.vstack([*(self.columns.index(g, parent) for g, _, parent in tier.ancestors), crossed])
                values = flat(mul(tier.link[:, : len(targets)], gain))[0]
                self._links[t] = len(targets) * np.arange(k * m + 1), np.tile(targets, k).T.ravel(), values.T.ravel()
        return self._links[t]

    def _solved(self, u: Array, v: Array) -> Array:
        """The same by solves, one for each distinct column on the side that has fewer."""
        out = np.empty(len(u))
        (needed, which), other = min(
            ((np.unique(a, return_inverse=True), b) for a, b in ((u, v), (v, u))), key=lambda side: len(side[0][0])
        )
        for start in range(0, len(needed), step := max(1, PIECE // self.columns.size)):
            unit = (needed[start : start + step, None] == np.arange(self.columns.size)) * 1.0
            at = np.flatnonzero((start <= which) & (which < start + step))
            out[at] = self.elimination.solve(unit[None], given_beta=True)[0][0, which[at] - start, other[at]]
        return out
