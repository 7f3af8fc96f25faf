"""Choosing the bases of a design, and finding its dependent columns.

A sample of the rows gives bases that are nearly always good enough. The cross-products of all rows then either confirm
them, or give better ones for another pass.
"""

from dataclasses import dataclass, replace

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.design import Design
from lmmcli.design.encoding import Encoding
from lmmcli.design.frame import Frame
from lmmcli.design.matrix import Matrix, TermColumns
from lmmcli.design.rank import WEAK, Sweep, sweep
from lmmcli.design.totals import Totals
from lmmcli.errors import LmmError
from lmmcli.pls.products import Gram, Responses

_SPARSE_WIDTH = 12
_DEPENDENT = 1e-7  # a residual this small beside the column's spread counts as zero, as in lme4
_ROUNDING = 1e-14  # beside the sizes of the numbers that were subtracted
_ROUNDS = 8


def sparse_terms(encoding: Encoding, sample: Frame) -> tuple[int, ...]:
    """Wide terms with one nonzero in a row, unless a covariate in them lies so far from zero that it needs centring."""

    def suits(term: TermColumns) -> bool:
        covariates = [sample.values[piece.label] for piece in term.pieces if not piece.coding]
        return term.width >= _SPARSE_WIDTH and term.single and all(abs(x.mean()) <= 30 * x.std() for x in covariates)

    return tuple(at for at, term in enumerate(encoding.fixed.terms) if suits(term))


@dataclass(frozen=True)
class Scales:
    """The root mean squares of some columns in the sample."""

    size: Array
    spread: Array  # with every covariate centred, so that it does not depend on their origins

    def negligible(self, basis: Array, own: Array, weight: float) -> Array:
        """The squared norm under which each combination of columns is zero; `own` is the column it stands for."""
        return weight * np.maximum(_DEPENDENT * self.spread[own], _ROUNDING * self.size @ np.abs(basis)) ** 2


class Conditioner:
    def __init__(self, encoding: Encoding, sample: Frame) -> None:
        self.encoding, self.sample, self.sparse = encoding, sample, sparse_terms(encoding, sample)
        self.weights = np.ones(sample.size) if sample.weights is None else sample.weights
        centred = {label: x - x.mean(axis=1, keepdims=True) for label, x in sample.values.items()}
        self.centred = replace(sample, values=centred)
        self.is_dense = ~np.isin(encoding.fixed.owners, self.sparse)
        dense = Matrix(tuple(term for at, term in enumerate(encoding.fixed.terms) if at not in self.sparse))
        self.raw, scales = dense.dense(sample), self._scales(dense)
        size, spread = np.ones((2, encoding.fixed.width))
        size[self.is_dense], spread[self.is_dense] = scales.size, scales.spread
        self.fixed_scales = Scales(size, spread)
        self.random_scales = [self._scales(matrix) for matrix in encoding.merged]

    def _scales(self, matrix: Matrix) -> Scales:
        share = self.weights / self.weights.sum()
        return Scales(*(np.sqrt(matrix.dense(frame) ** 2 @ share) for frame in (self.sample, self.centred)))

    def start(self, kept: Array | None = None) -> Design:
        """Bases from the sample, for those columns of X."""
        kept = np.ones(len(self.is_dense), bool) if kept is None else kept
        raw, weights = self.raw[kept[self.is_dense]], self.weights
        if self.sample.sets is not None:
            totals = Totals(self.sample)
            raw, weights = totals.sum(raw), 1 / totals.sum(1 / weights)
        at = kept & self.is_dense
        mixing = _orthogonal(raw, weights, Scales(self.fixed_scales.size[at], self.fixed_scales.spread[at]))
        mixing = np.pad(mixing, ((kept.sum() - len(mixing), 0), (0, 0)))
        triangles = []
        for matrix, scales in zip(self.encoding.merged, self.random_scales, strict=True):
            triangle = _orthogonal(columns := matrix.dense(self.sample), self.weights, scales)
            norms = np.sqrt((triangle.T @ columns) ** 2 @ self.weights / self.sample.size)
            triangles.append(triangle / np.where(norms > 0, norms, 1))
        independent = tuple(np.ones(len(triangle), bool) for triangle in triangles)
        return Design(self.encoding, self.sparse, kept, mixing, tuple(triangles), independent)

    def shift(self, design: Design, sample: Frame) -> Array:
        """Coefficients (R, p) that take most of X out of each response."""
        rows, y = design.observations(replace(sample, strata=None))
        weighted = rows.dense if rows.weights is None else rows.dense * rows.weights
        start, total = (
            design.columns.p - design.columns.dense,
            len(rows) if rows.weights is None else rows.weights.sum(),
        )
        solver = sweep(weighted @ rows.dense.T, self._negligible(design, total)[start:])
        shift = np.zeros((len(y), design.columns.p))
        for _ in range(2):
            shift[:, start:] += solver.regress(np.nan_to_num(design.residuals(rows, y, shift)) @ weighted.T)[0]
        return shift

    def _negligible(self, design: Design, weight: float) -> Array:
        """For each of the engine's columns of X."""
        start, scales = design.columns.p - design.columns.dense, self.fixed_scales
        ordered = Scales(scales.size[design.order], scales.spread[design.order])
        return np.append(np.zeros(start), ordered.negligible(design.mixing, np.arange(start, design.columns.p), weight))

    def revise(self, design: Design, gram: Gram) -> tuple[Design, Sweep]:
        """The same design if its bases are good for these cross-products, or else a better one; X's sweep."""
        weight = float(gram.count.sum() * self.weights.mean())
        negligible, start = self._negligible(design, weight), design.columns.p - design.columns.dense
        solver = _swept_in_order(gram.fixed().sum(axis=0), negligible, design.order)
        dependent = solver.bound <= negligible
        dependent[:start] = ~solver.sound[:start]
        revised = design
        for f in range(design.columns.factors):
            revised = self._whitened(revised, f, gram, weight)
        if (dropped := _trusted(dependent, solver.weak, design.order, start)).any():
            kept = design.kept.copy()
            kept[design.order[dropped]] = False
            return replace(revised, kept=kept, mixing=self.start(kept).mixing), solver
        if solver.weak[start:].any():
            step = solver.residualizer[:, start:]
            mixing = design.mixing @ step[start:]
            mixing[:start] += step[:start]
            revised = replace(revised, mixing=mixing)
        return revised, solver

    def _whitened(self, design: Design, f: int, gram: Gram, weight: float) -> Design:
        triangle, independent = design.triangles[f].copy(), design.independent[f].copy()
        own = np.flatnonzero(independent)
        scale = triangle.diagonal()[own]
        negligible = self.random_scales[f].negligible(triangle[:, own] / scale, own, weight) * scale**2
        solver = sweep(gram.own[f].sum(axis=(0, 3)), negligible)
        real, mean_squares = solver.bound > negligible, solver.residuals / gram.count.sum()
        if not real.any():
            raise LmmError(f"The random effects of {self.encoding.groupings[f].name} are zero in every usable row.")
        nearly_white = (mean_squares > 0.03) & (mean_squares < 30) & (solver.residuals > 0.1 * solver.squares)
        if (real & nearly_white).all():
            return design
        triangle[:, own] = triangle[:, own] @ solver.residualizer / np.sqrt(np.where(solver.sound, mean_squares, 1))
        independent[own] = real
        return replace(
            design,
            triangles=(*design.triangles[:f], triangle, *design.triangles[f + 1 :]),
            independent=(*design.independent[:f], independent, *design.independent[f + 1 :]),
        )


def _trusted(dependent: Array, weak: Array, order: Array, start: int) -> Array:
    """A sparse column only seems dependent while an earlier dense one is still ill-conditioned."""
    unsettled = order[start:][(weak & ~dependent)[start:]]
    return dependent & (order < unsettled.min(initial=1 + order.max(initial=0)))


def _swept_in_order(gram: Array, negligible: Array, order: Array) -> Sweep:
    """Sweep in the formula's order, and answer in the engine's."""
    forward = np.argsort(order)
    back, solver = np.argsort(forward), sweep(gram[np.ix_(forward, forward)], negligible[forward])
    return Sweep(
        solver.residualizer[np.ix_(back, back)], solver.residuals[back], solver.squares[back], solver.sound[back]
    )


def _orthogonal(raw: Array, weights: Array, scales: Scales) -> Array:
    """The unit upper triangle that makes columns (c, n) orthogonal. Those that vanish are not used on later ones."""
    triangle, every = np.eye(len(raw)), np.arange(len(raw))
    for _ in range(_ROUNDS):
        columns = triangle.T @ raw
        negligible = scales.negligible(triangle, every, weights.sum())
        solver = sweep((columns * weights) @ columns.T, negligible)
        triangle = triangle @ solver.residualizer
        if not (solver.weak & (solver.bound > negligible)).any():
            break
    return triangle


def unexplained(solver: Sweep, responses: Responses, q: int) -> tuple[Array, Array, Array]:
    """Each response's further coefficients on X, its residual sum of squares, and whether that is too few digits."""
    coefficients, explained = solver.regress(responses.cross[:, q:].astype(float))
    left = responses.squares.astype(float) - explained
    return coefficients, left, left <= 100 * WEAK * responses.squares
