"""Fitted values and diagnostics of the rows that were fitted."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.frame import Frame
from lmmcli.design.totals import Totals
from lmmcli.model.solution import Solution
from lmmcli.pls.level_posterior import LevelPosterior, by_level

_PIECE_ENTRIES = 2_000_000
_EXACT = 1e-10  # a row whose leverage is this close to one is fitted exactly, and its residual says nothing


def piece_rows(posterior: LevelPosterior) -> int:
    """How many rows to take at a time."""
    columns = posterior.columns
    return max(1024, _PIECE_ENTRIES // (4 + columns.dense + sum(k * k for k, _ in columns.shapes)))


def row_diagnostics(solution: Solution) -> Iterator[dict[str, Array]]:
    """The columns of the table `rows`, a piece at a time."""
    model, data = solution.model, solution.problem.data
    posterior = LevelPosterior(solution.posterior, model.bases)
    effects = by_level(solution.estimates.point.effects.astype(float), model.gram.columns, model.bases)
    done = 0
    for frame, positions in data.frames():
        step = piece_rows(posterior) if frame.sets is None else frame.size
        for start in range(0, frame.size, step):
            solution.problem.settings.progress("diagnosing", done, data.census.usable)
            piece, at = frame.take(slice(start, start + step)), positions[start : start + step]
            numbers = (np.arange(at.start, at.stop) if isinstance(at, range) else at).astype(np.int64) + 1
            yield {"row": numbers, **_diagnose(solution, posterior, effects, piece)}
            done += piece.size


def _diagnose(solution: Solution, posterior: LevelPosterior, effects: Array, frame: Frame) -> dict[str, Array]:
    """`effects` are those of the response less X·shift, so that a huge mean costs the residuals no digits."""
    design, estimates = solution.model.design, solution.estimates
    if frame.strata is not None:
        weights = (1.0 if frame.weights is None else frame.weights) / estimates.ratios[0][frame.strata]
        frame = replace(frame, weights=weights, strata=None)
    rows, y = design.observations(frame)
    residual = (design.residuals(rows, y, estimates.shift) - rows.times(posterior.columns, effects))[0]
    precision = 1.0 if rows.weights is None else rows.weights[0]
    leverage = np.minimum(posterior.variances(rows) * precision, 1)
    left = np.where(1 - leverage > _EXACT, 1 - leverage, np.nan)
    standardized = residual * np.sqrt(precision / (estimates.sigma2[0] * left))
    cook = standardized**2 * leverage / (left * (design.columns.p or np.nan))
    if frame.sets is None:
        assert frame.y is not None
        fitted, more = frame.y[0] - residual, {}
    else:
        sets, units = Totals(frame).sets, design.units(frame)
        share = np.asarray(precision)[sets] / (1.0 if frame.weights is None else frame.weights)
        shifted = -design.residuals(units, np.zeros((1, frame.size)), estimates.shift)
        fitted = (units.times(posterior.columns, effects) + shifted)[0]
        fitted += 0 if frame.offset is None else frame.offset
        residual, leverage = residual[sets] * share, leverage[sets] * share
        standardized, cook, more = standardized[sets], cook[sets], {"imputed": fitted + residual}
    return {
        "fitted": fitted,
        "residual": residual,
        "std_residual": standardized,
        "leverage": leverage,
        "cooks_distance": cook,
        **more,
    }
