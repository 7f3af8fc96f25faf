"""The model matrices in the well-conditioned bases that the engine sees.

X's dense columns are replaced by their residuals on earlier columns. That is a unit triangular change, so it leaves the
REML determinant alone. Each grouping factor's columns are whitened; Λ takes the change back, so no model is altered.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.encoding import Encoding
from lmmcli.design.frame import Frame
from lmmcli.design.levels import MISSING
from lmmcli.design.totals import Totals
from lmmcli.pls.accumulate import Entries, Rows
from lmmcli.pls.products import Columns


@dataclass(frozen=True)
class Design:
    encoding: Encoding
    sparse: tuple[int, ...]  # the fixed terms that stay sparse
    kept: Array  # (columns of X,) False for those that depend on earlier ones
    mixing: Array  # (p, dense): the engine's dense columns, from X's kept columns in the engine's order
    triangles: tuple[Array, ...]  # for each grouping factor, the upper triangle that whitens its terms' columns
    independent: tuple[Array, ...]  # and which of the results do not vanish

    @cached_property
    def _layout(self) -> tuple[list[tuple[int, Array]], Array]:
        """The sparse terms that have columns, with each column's place in its block or −1; X's dense columns."""
        owners, blocks = self.encoding.fixed.owners, []
        for term in self.sparse:
            if (kept := self.kept[owners == term]).any():
                blocks.append((term, np.where(kept, np.cumsum(kept) - 1, -1)))
        return blocks, ~np.isin(owners, self.sparse)

    @cached_property
    def order(self) -> Array:
        """(p,) the column of X behind each of the engine's."""
        dense = self._layout[1]
        return np.concatenate([np.flatnonzero(self.kept & ~dense), np.flatnonzero(self.kept & dense)])

    @cached_property
    def columns(self) -> Columns:
        random = [(basis.shape[1], len(g)) for basis, g in zip(self.whitening, self.encoding.groupings, strict=True)]
        fixed = [(1, int(places.max()) + 1) for _, places in self._layout[0]]
        return Columns(tuple(random + fixed), len(random), int((self.kept & self._layout[1]).sum()))

    @cached_property
    def loadings(self) -> list[Array]:
        """For each grouping factor, (k, its terms' columns): the user's columns from the engine's."""
        pairs = zip(self.triangles, self.independent, strict=True)
        return [np.linalg.inv(triangle)[independent] for triangle, independent in pairs]

    @cached_property
    def whitening(self) -> list[Array]:
        """For each grouping factor, (its terms' columns, k): the engine's columns from the user's."""
        return [
            triangle[:, independent] for triangle, independent in zip(self.triangles, self.independent, strict=True)
        ]

    @cached_property
    def names(self) -> list[str]:
        """The coefficients."""
        return [name for name, kept in zip(self.encoding.fixed.names, self.kept, strict=True) if kept]

    def fixed_part(self) -> Design:
        return replace(self, encoding=self.encoding.fixed_part(), triangles=(), independent=())

    def to_user(self, coefficients: Array) -> Array:
        """Coefficients (..., p) from the engine's basis to that of `names`."""
        start = len(self.mixing) - self.mixing.shape[1]
        out = coefficients[..., start:] @ self.mixing.T
        out[..., :start] += coefficients[..., :start]
        return out[..., np.argsort(self.order)]

    def to_engine(self, contrasts: Array) -> Array:
        """Linear functions (..., p) of the coefficients, from the basis of `names` to the engine's."""
        ordered = contrasts[..., np.argsort(np.argsort(self.order))]
        return np.concatenate([ordered[..., : len(self.mixing) - self.mixing.shape[1]], ordered @ self.mixing], axis=-1)

    def units(self, frame: Frame) -> Rows:
        """[Z X] for each row of a frame. A row whose level is unseen or missing has no entry for that factor."""
        encoding, (sparse, is_dense) = self.encoding, self._layout
        blocks = [
            _entries(frame.groups[grouping.name], basis.T @ matrix.dense(frame))
            for grouping, matrix, basis in zip(encoding.groupings, encoding.merged, self.whitening, strict=True)
        ]
        terms = [term.dense(frame) for at, term in enumerate(encoding.fixed.terms) if at not in self.sparse]
        raw, start = np.concatenate([np.zeros((0, frame.size)), *terms]), 0
        dense = self.mixing[len(self.mixing) - self.columns.dense :].T @ (
            raw if self.kept.all() else raw[self.kept[is_dense]]
        )
        for term, places in sparse:
            column, value = encoding.fixed.terms[term].sparse(frame)
            column = places[column]
            blocks.append(block := Entries(column.clip(min=0), (value * (column >= 0))[None]))
            if (share := self.mixing[start : (start := start + places.max() + 1)]).any():
                dense += share.T.take(block.levels, axis=1) * block.values
        return Rows(tuple(blocks), dense, None if frame.weights is None else frame.weights[None])

    def observations(self, frame: Frame) -> tuple[Rows, Array]:
        """The rows of the likelihood, and their responses less the offset (R, n).

        The weights have a row for each stratum of the residual variance, or for each response if some have gaps.
        """
        rows, offset, strata = self.units(frame), frame.offset, frame.strata
        y = np.zeros((0, frame.size)) if frame.y is None else frame.y
        if frame.sets is not None:
            totals = Totals(frame)
            rows, y = totals.rows(rows, frame.weights), y[:, totals.first]
            offset = None if offset is None else totals.sum(offset)
            strata = None if strata is None else strata[totals.first]
        if self.encoding.strata and strata is not None:
            members = strata == np.arange(len(self.encoding.strata.levels))[:, None]
            rows = replace(rows, weights=members * (1.0 if rows.weights is None else rows.weights))
        return rows, y if offset is None else y - offset

    def residuals(self, rows: Rows, y: Array, shift: Array) -> Array:
        """y − Xc for c (R, p). Column by column, so that a huge mean goes first and exactly."""
        y, columns = y.copy(), self.columns
        for f in range(columns.factors, len(columns.shapes)):
            if (share := shift[:, columns.starts[f] - columns.q : columns.starts[f + 1] - columns.q]).any():
                y -= rows.block_times(f, share[:, None])
        for column, share in zip(rows.dense, shift[:, columns.p - columns.dense :].T, strict=True):
            y -= share[:, None] * column
        return y


def _entries(levels: Array, values: Array) -> Entries:
    if levels.ndim == 2:
        rows, member = np.nonzero(levels.T >= 0)
        share = (levels != MISSING).sum(axis=0)
        return Entries(levels[member, rows].astype(np.intp), values[:, rows] / share[rows], rows)
    if levels.min(initial=0) < 0:
        return Entries(levels.clip(min=0).astype(np.intp), values * (levels >= 0))
    return Entries(levels.astype(np.intp), values)
