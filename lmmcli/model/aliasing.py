"""Telling whether a new row obeys the dependencies for which columns of X were dropped.

If it does not, its prediction depends on which columns those were. One generic combination of the dropped columns
stands for all of them, so the test costs the same however many there are.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.assemble import slices
from lmmcli.design.design import Design
from lmmcli.design.frame import Frame
from lmmcli.design.rank import sweep
from lmmcli.design.totals import Totals
from lmmcli.model.prepare import Problem
from lmmcli.pls.accumulate import Rows
from lmmcli.pls.products import Responses

_ROUNDING = 1e-10


@dataclass(frozen=True)
class Aliasing:
    probe: Array  # (columns of X,) the combination; zero on those that were kept
    coefficients: Array  # (p,) what gives it from the engine's columns, in the training rows
    tolerance: float

    def violated(self, design: Design, frame: Frame, rows: Rows) -> Array:
        combined = _combined(design, frame, self.probe)
        gap = design.residuals(rows, combined[None], self.coefficients[None])[0]
        return np.abs(gap) > self.tolerance + _ROUNDING * np.abs(combined)


def _combined(design: Design, frame: Frame, probe: Array) -> Array:
    matrix, out = design.encoding.fixed, np.zeros(frame.size)
    for at, term in enumerate(matrix.terms):
        if (share := probe[matrix.owners == at]).any():
            if term.single:
                column, value = term.sparse(frame)
                out += share[column] * value
            else:
                out += share @ term.dense(frame)
    return out


def find_aliasing(problem: Problem) -> Aliasing | None:
    """Two passes over the rows, if any column was dropped."""
    design = problem.model.design
    if design.kept.all():
        return None
    owners, sample, columns = design.encoding.fixed.owners, problem.data.sample(), design.columns
    probe = np.random.default_rng(0).uniform(1, 2, len(owners)) * ~design.kept
    for term in np.unique(owners[~design.kept]):
        probe[owners == term] /= np.abs(_combined(design, sample, probe * (owners == term))).max() or 1

    def observations() -> Iterator[tuple[Rows, Array]]:
        for whole, _ in problem.data.frames():
            for frame in slices(design, whole):
                combined = _combined(design, frame, probe)
                summed = combined if frame.sets is None else Totals(frame).sum(combined)
                yield design.observations(replace(frame, y=None, offset=None, strata=None))[0], summed[None]

    sums = Responses.zeros(1, columns)
    for rows, combined in observations():
        rows.add_responses(columns, combined, sums)
    coefficients = sweep(problem.model.fixed_moments()).regress(sums.cross[:, columns.q :])[0]
    worst = max(np.abs(design.residuals(*pair, coefficients)).max() for pair in observations())
    return Aliasing(probe, coefficients[0], float(10 * worst + _ROUNDING))
