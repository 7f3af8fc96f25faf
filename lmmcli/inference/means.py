"""Marginal means, and the differences between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lmmcli.arrays import Array
from lmmcli.errors import LmmError
from lmmcli.inference.grid import Axis, averaged_rows, combinations
from lmmcli.inference.spans import user_coordinates
from lmmcli.inference.statistic import Wald
from lmmcli.inference.tukey import tukey_p, tukey_quantile
from lmmcli.model.prepare import Problem

_MOST_PAIRED = 1000  # means
_ROUNDING = 1e-8
type Columns = dict[str, list[str] | Array]


@dataclass(frozen=True)
class Means:
    """Linear functions of the coefficients."""

    labels: list[str]
    contrasts: Array  # (J, p) in the engine's basis
    offset: Array  # (J,)
    gaps: Array  # (J, dropped columns): how each depends on what the data leave open; zero if it is estimable
    sizes: Array  # of the numbers that were subtracted to make `gaps`


def marginal_means(problem: Problem, axes: Mapping[str, Axis], of: Sequence[str]) -> Means:
    design = problem.model.design
    rows, offset = averaged_rows(design.encoding, axes, of)
    kept, dropped, aliases = rows[:, design.kept], rows[:, ~design.kept], user_coordinates(problem)[:, ~design.kept]
    levels = [np.array(axes[name].shown(), object)[places] for name, places in combinations(axes, of).items()]
    labels = [*map(" ".join, zip(*levels, strict=True))]
    sizes = np.abs(dropped) + np.abs(kept) @ np.abs(aliases)
    return Means(labels, design.to_engine(kept), offset, dropped - kept @ aliases, sizes)


def _vanish(gaps: Array, sizes: Array) -> Array:
    return np.asarray((np.abs(gaps) <= _ROUNDING * sizes).all(axis=1))


def _table(labels: list[str], estimable: Array, found: tuple[Array, ...], level: float, family: int) -> Columns:
    """`found` holds estimates, variances and df. A function that the model fixes has a standard error of zero."""
    estimate, variance, df = (np.where(estimable, column, np.nan) for column in found)
    error = np.sqrt(variance.clip(min=0))
    df = np.where(error > 0, df, np.nan)
    t = estimate / np.where(error > 0, error, np.nan)
    half = error * tukey_quantile(level, df, family)
    bounds = {"lower": estimate - half, "upper": estimate + half}
    tests = {"t": t, "p": tukey_p(t, df, family), "estimable": estimable}
    return {"label": labels, "estimate": estimate, "std_error": error, "df": df, **bounds, **tests}


def means_table(method: Wald, means: Means, level: float) -> Columns:
    contrasts = means.contrasts
    with np.errstate(divide="ignore", invalid="ignore"):
        df = method.df(contrasts)[0]
    found = contrasts @ method.beta[0] + means.offset, np.vecdot(contrasts @ method.vcov[0], contrasts), df
    return _table(means.labels, _vanish(means.gaps, means.sizes), found, level, 1)


def pairs_table(method: Wald, means: Means, level: float) -> tuple[Columns, int]:
    """All differences, and the number of means that Tukey's adjustment counts: those in an estimable pair."""
    if (count := len(means.labels)) > _MOST_PAIRED:
        raise LmmError(f"--pairs compares up to {_MOST_PAIRED:,} means, not {count:,}; choose fewer levels with --at.")
    first, second = np.triu_indices(count, 1)
    gaps, sizes = means.gaps, means.sizes
    estimable = np.hstack([_vanish(gaps[at + 1 :] - gaps[at], sizes[at + 1 :] + sizes[at]) for at in range(count)])
    centred = means.contrasts - means.contrasts.mean(axis=0)
    values, covariance = centred @ method.beta[0] + means.offset, centred @ method.vcov[0] @ centred.T
    apart = covariance[first, first] + covariance[second, second]
    variance = apart - 2 * covariance[first, second]
    with np.errstate(divide="ignore", invalid="ignore"):
        df = method.pair_df(means.contrasts, first, second)[0]
    found = values[first] - values[second], np.where(variance > 1e-14 * apart, variance, 0), df
    names = [f"({label})" if " - " in label else label for label in means.labels]
    labels = [f"{names[a]} - {names[b]}" for a, b in zip(first, second, strict=True)]
    family = int((np.bincount(np.append(first[estimable], second[estimable])) > 0).sum())
    return _table(labels, estimable, found, level, family), family
