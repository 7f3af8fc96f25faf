"""Other places to search from, given the best optimum so far.

A start is a θ for each response. A response that has no use for it keeps the θ of its optimum, and is passed over.
"""

import numpy as np

from lmmcli.arrays import Array
from lmmcli.optimize.newton import Optimum
from lmmcli.pls.objective import Objective

_COLLINEAR = 8  # a variance inflation factor
_UNEVEN = 8  # the ratio of two levels' weights


def _with(theta: Array, place: slice, source: Array, where: Array | bool = True) -> Array:
    """θ with one place taken from another θ, for some responses."""
    changed, chosen = theta.copy(), np.reshape(where, (-1, 1))
    changed[:, place] = np.where(chosen, source[:, place], theta[:, place])
    return changed


def _scaled(objective: Objective, best: Optimum, variance: float) -> Array:
    return objective.covariance.start([variance * unit for unit in objective.covariance.units(len(best.theta))])


def rival_starts(objective: Objective, best: Optimum, thorough: bool = False) -> list[Array]:
    """Those that a structure proposes."""
    covariance, starts = objective.covariance, []
    for (component, part), place in zip(covariance.parts(best.theta), covariance.places, strict=True):
        for rival in component.structure.rivals(part, component.floor(best.context), thorough):
            starts.append(best.theta.copy())
            starts[-1][:, place] = rival
    return starts


def levelled_starts(objective: Objective, best: Optimum) -> list[Array]:
    """A term whose variance makes no difference, such as one that the fixed effects absorb, may as well have none."""
    covariance, zero = objective.covariance, _scaled(objective, best, 0)
    pairs = zip(covariance.places, covariance.steps, strict=True)
    return [_with(best.theta, place, zero, best.flat[:, steps].sum(axis=1) > 0.05) for place, steps in pairs]


def opposed_starts(objective: Objective, best: Optimum) -> list[Array]:
    """Independent effects of nearly collinear columns, as in (year || g), can be huge and cancel: a distant optimum."""
    covariance, starts = objective.covariance, []
    for f in range(covariance.factors):
        own = [at for at, component in enumerate(covariance.components) if component.factor == f]
        loading = np.hstack([covariance.components[at].loading for at in own])
        norms = np.where(loading.any(axis=0), np.linalg.norm(loading, axis=0), 1)
        inflation = (np.linalg.pinv(loading / norms) ** 2).sum(axis=1)
        if inflation.max() > _COLLINEAR:
            variances, rest = covariance.units(len(best.theta)), inflation / norms**2
            for at in own:
                variances[at][:], rest = np.split(rest, [variances[at].shape[1]])
            theta, distant = best.theta, covariance.start(variances)
            for at in own:
                theta = _with(theta, covariance.places[at], distant)
            starts.append(theta)
    return starts


def distant_starts(objective: Objective, best: Optimum) -> list[Array]:
    """A random column that X nearly spans, as in (0 + year | g), can be huge and cancel a fixed effect."""
    gram, covariance, starts = objective.gram, objective.covariance, []
    for f in range(covariance.factors):
        moments, cross = gram.own[f].sum(axis=(0, 3)), gram.border[f].sum(axis=(0, 3)).astype(float)
        left = (moments - cross.T @ np.linalg.solve(gram.corner.sum(axis=0).astype(float), cross)).astype(float)
        share = np.linalg.eigvalsh(left) / float(gram.count.sum())
        if len(share := share[(share > 1e-11) & (share < 1 / _COLLINEAR**2)]):
            theta, distant = best.theta, _scaled(objective, best, 1 / share.min())
            for component, place in zip(covariance.components, covariance.places, strict=True):
                theta = _with(theta, place, distant, component.factor == f)
            starts.append(theta)
    return starts


def noisy_starts(objective: Objective, best: Optimum) -> list[Array]:
    """With as many effects as rows, the criterion levels off as the residual vanishes, optimum or not."""
    if not objective.saturated:
        return []
    covariance = objective.covariance
    sigmas = [component.structure.covariance(part) for component, part in covariance.parts(best.theta)]
    units = covariance.units(len(best.theta))
    ratio = np.sum([(s.diagonal(0, 1, 2) / unit).mean(axis=1) for s, unit in zip(sigmas, units, strict=True)], axis=0)
    shrunk = [sigma / np.maximum(ratio, 1)[:, None, None] for sigma in sigmas]
    start = covariance.nearest(shrunk, [1e-3 * unit for unit in units])
    return [_with(best.theta, slice(covariance.width), start, ratio > 100)]


def is_even(objective: Objective) -> Array:
    """For each response, whether every term is one variance on many levels of like size, with rows to spare.

    Such a design has shown a second optimum only at a variance of zero.
    """
    gram, factors = objective.gram, objective.covariance.factors
    even = gram.count >= 2 * gram.columns.size
    for f, (k, m) in enumerate(gram.columns.shapes[:factors]):
        weights = gram.own[f][:, 0, 0]
        least = np.where(weights > 0, weights, np.inf).min(axis=1)
        even = even & (k == 1) & (m >= 5) & (weights.max(axis=1) <= _UNEVEN * least)
    return np.broadcast_to(even, len(objective)) if objective.size == factors else np.zeros(len(objective), bool)


def boundary_starts(objective: Objective, best: Optimum, where: Array) -> list[Array]:
    """Each variance on the other side: zero if that is nearly as good, and sizeable if it is zero."""
    zero, sizeable, starts = _scaled(objective, best, 0), _scaled(objective, best, 1), []
    for place in objective.covariance.places:
        absent = ~best.theta[:, place].any(axis=1)
        tried, close = np.flatnonzero(where & ~absent), np.zeros(len(where), bool)
        close[tried] = objective.values(_with(best.theta, place, zero)[tried], tried) < best.value[tried] + 1e-6
        starts.append(_with(_with(best.theta, place, zero, close), place, sizeable, where & absent))
    return starts


def other_starts(objective: Objective, best: Optimum, where: Array | bool = True) -> list[Array]:
    """Zero, large variances, each term alone or absent, and covariances of rank one in scattered directions."""
    covariance = objective.covariance
    zero, large, units = _scaled(objective, best, 0), _scaled(objective, best, 4), covariance.units(len(best.theta))
    starts = [zero, large]
    if len(units) > 1:
        starts += [_with(large, place, zero) for place in covariance.places]
    if len(units) > 2:
        starts += [_with(zero, place, large) for place in covariance.places]
    found = [
        c.structure.covariance(part).diagonal(0, 1, 2) / u
        for (c, part), u in zip(covariance.parts(best.theta), units, strict=True)
    ]
    for draw in range(6 * (max(unit.shape[1] for unit in units) - 1)):
        sigmas = []
        for at, unit in enumerate(units):
            size = (0.5, 9.0, 30 * (1 + found[at].sum(axis=1, keepdims=True)))[draw % 3]
            phases = (1 + np.arange(unit.shape[1]) + 7 * at) ** 1.5 * (1 + draw) * 2.399963
            direction = np.sin(phases) * np.sqrt(size * unit)
            sigmas.append(direction[:, :, None] * direction[:, None])
        starts.append(covariance.nearest(sigmas, [1e-3 * unit for unit in units]))
    affordable = max(2, int(0.004 / objective.plan.seconds))
    return [_with(best.theta, slice(covariance.width), start, where) for start in starts[:affordable]]
