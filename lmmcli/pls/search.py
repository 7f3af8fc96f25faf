"""The search for the best optimum: a start by scoring, Newton steps, and more starts where they are cheap."""

from collections.abc import Callable

import numpy as np

from lmmcli.arrays import Array
from lmmcli.optimize.newton import TOLERANCE, Optimum, minimize
from lmmcli.pls.criterion import Point
from lmmcli.pls.information import expected_information
from lmmcli.pls.objective import Objective

Report = Callable[[int, float], None]  # called with the iteration and the least criterion so far

_CHEAP = 0.01  # seconds for an evaluation, under which the optimum is polished and other starts are tried
_TIGHT = 1e-11
_COLLINEAR = 8  # a variance inflation factor


def find_optimum(objective: Objective, report: Report | None = None) -> Optimum:
    members = np.arange(len(objective))
    cheap = objective.plan.seconds < _CHEAP
    tolerance = _TIGHT if cheap else TOLERANCE
    with np.errstate(all="ignore"):  # an absurd trial point gives NaN, and is refused
        start = np.vstack([_start(objective, members[stack], cheap) for stack in objective.stacks(len(members))])
        best = minimize(objective, start, members, tolerance, report)
        starts = rival_starts(objective, best) + _opposed(objective, best)
        best = _improved(objective, best, starts + (other_starts(objective, best) if cheap else []), tolerance, best)
        return _improved(objective, best, _levelled(objective, best), tolerance, None)


def _improved(
    objective: Objective, best: Optimum, starts: list[Array], tolerance: float, incumbent: Optimum | None
) -> Optimum:
    """The best of all, where each start is a θ for each response."""
    if starts:
        members = np.arange(len(objective))
        owners = np.tile(members, len(starts))
        others = minimize(objective, np.vstack(starts), owners, tolerance, None, incumbent and incumbent.take(owners))
        for at in range(len(starts)):
            best = _better(objective, best, others.take(at * len(members) + members), tolerance)
    return best


def _better(objective: Objective, best: Optimum, other: Optimum, tolerance: float) -> Optimum:
    """The lower criterion wins. In a tie, as on a ridge, the simpler model does."""
    gain = np.nan_to_num(best.value + best.noise, nan=np.inf) - (other.value + other.noise)
    margin = 1e-8 + tolerance + 2 * np.fmin(best.noise, other.noise)
    simpler = other.converged & (objective.bounds(other.theta) > objective.bounds(best.theta))
    return best.replaced(other, (gain > margin) | ((gain > -margin) & (simpler | (other.converged & ~best.converged))))


def _start(objective: Objective, members: Array, cheap: bool) -> Array:
    """Fisher scoring on the scale of the variances. Each round is a MINQUE, unbiased wherever it starts."""
    covariance = objective.covariance
    units = [c.floor(np.ones((len(members), covariance.factors))) for c in covariance.components]
    theta = objective.completed(covariance.nearest([_diagonal(u / 2) for u in units], units))
    active, safe, least = np.arange(len(members)), theta.copy(), np.full(len(members), np.inf)
    for _ in range(7 if cheap else 4):
        point = objective.at(theta[active], members[active])
        value, colours = (
            point.rough_value + point.noise,
            objective.colours(0.5 * objective.plan.seconds, 8 if cheap else 1),
        )
        scored, growth = _scored(point, colours, objective.levels)
        del point
        better = value < least[active] - 0.1  # in a small sample a round can overshoot, or chase a level direction
        theta[active[~better]] = safe[active[~better]]
        active = active[better]
        safe[active], least[active] = theta[active], value[better]
        theta[active, : covariance.width] = scored[better]
        if not len(active := active[growth[better] > 3]):
            break
    theta[active] = safe[active]
    return theta


def _scored(point: Point, colours: list[int], levels: list[int]) -> tuple[Array, Array]:
    """θ after one round, and the largest factor by which a level's variance grew."""
    covariance, size = point.covariance, point.covariance.size
    expected, traces = expected_information(point.elimination, covariance, point.tangents, colours, not point.reml)
    matrix = np.block([[point.dof[:, None, None], traces[:, None]], [traces[:, :, None], expected]])
    target = point.dof[:, None] * np.column_stack([np.ones(len(matrix)), point.shrink[:, :size]])
    usable = np.isfinite(matrix).all(axis=(1, 2)) & np.isfinite(target).all(axis=1)
    ridge = (1e-9 * np.abs(matrix) + 1e-7) * np.eye(size + 1)
    matrix = np.where(usable[:, None, None], matrix + ridge, np.eye(size + 1))
    weights = np.linalg.solve(matrix, np.where(usable[:, None], target, 0)[..., None])[..., 0]
    step = np.nan_to_num(weights[:, 1:] / np.maximum(weights[:, :1], 1e-3))
    sigmas, least, growth = [], [], []
    for (component, part), at in zip(covariance.parts(point.theta), covariance.steps, strict=True):
        floor, old = np.nan_to_num(component.floor(point.information), nan=1), component.structure.covariance(part)
        change = np.einsum("rj,rjab->rab", step[:, at], component.structure.tangents(part, floor))
        sigmas.append(old + change)
        least.append(floor * 0.3 / np.sqrt(levels[component.factor]))
        growth.append((1 + change.diagonal(0, 1, 2) / (old.diagonal(0, 1, 2) + floor)).max(axis=1))
    return covariance.nearest(sigmas, least), np.max(growth, axis=0)


def _diagonal(values: Array) -> Array:
    return values[:, None] * np.eye(values.shape[1])


def _with(theta: Array, place: slice, part: Array) -> Array:
    changed = theta.copy()
    changed[:, place] = part
    return changed


def rival_starts(objective: Objective, best: Optimum) -> list[Array]:
    covariance = objective.covariance
    return [
        _with(best.theta, place, rival)
        for (component, part), place in zip(covariance.parts(best.theta), covariance.places, strict=True)
        for rival in component.structure.rivals(part, component.floor(best.context))
    ]


def _levelled(objective: Objective, best: Optimum) -> list[Array]:
    """A term whose variance makes no difference, such as one that the fixed effects absorb, may as well have none."""
    covariance, starts = objective.covariance, []
    for component, place, steps in zip(covariance.components, covariance.places, covariance.steps, strict=True):
        if (level := best.flat[:, steps].sum(axis=1) > 0.05).any():
            zeros = np.zeros((len(level), component.structure.k))
            part = np.where(level[:, None], component.structure.nearest(_diagonal(zeros), zeros), best.theta[:, place])
            starts.append(_with(best.theta, place, part))
    return starts


def _opposed(objective: Objective, best: Optimum) -> list[Array]:
    """Independent effects of nearly collinear columns, as in (year || g), can be huge and cancel: a distant optimum."""
    covariance, starts = objective.covariance, []
    for f in range(covariance.factors):
        own = [at for at, component in enumerate(covariance.components) if component.factor == f]
        loading = np.hstack([covariance.components[at].loading for at in own])
        norms = np.where(loading.any(axis=0), np.linalg.norm(loading, axis=0), 1)
        inflation = (np.linalg.pinv(loading / norms) ** 2).sum(axis=1)
        if inflation.max() > _COLLINEAR:
            theta, variances = best.theta, np.tile(inflation / norms**2, (len(best.theta), 1))
            for at in own:
                structure = covariance.components[at].structure
                mine, variances = variances[:, : structure.k], variances[:, structure.k :]
                theta = _with(theta, covariance.places[at], structure.nearest(_diagonal(mine), 0 * mine))
            starts.append(theta)
    return starts


def other_starts(objective: Objective, best: Optimum) -> list[Array]:
    """Zero, large variances, each term alone or absent, and covariances of rank one in scattered directions."""
    covariance, count = objective.covariance, len(best.theta)
    components = covariance.components
    units = [c.floor(np.ones_like(best.context)) for c in components]
    zeros = [0 * unit for unit in units]
    zero = covariance.nearest([_diagonal(z) for z in zeros], zeros)
    large = covariance.nearest([_diagonal(4 * unit) for unit in units], zeros)
    starts = [zero, large]
    if len(components) > 1:
        starts += [_with(large, place, zero[:, place]) for place in covariance.places]
    if len(components) > 2:
        starts += [_with(zero, place, large[:, place]) for place in covariance.places]
    widest = max(c.structure.k for c in components)
    for draw in range(4 * (widest - 1)):
        sigmas = []
        for at, unit in enumerate(units):
            phases = (1 + np.arange(unit.shape[1]) + 7 * at) ** 1.5 * (1 + draw) * 2.399963
            direction = np.sin(phases) * np.sqrt(unit) * (0.7, 3.0)[draw % 2]
            sigmas.append(direction[:, :, None] * direction[:, None])
        starts.append(covariance.nearest(sigmas, [1e-3 * unit for unit in units]))
    affordable = max(2, int(0.004 / objective.plan.seconds)) if objective.plan.seconds < 0.003 else 1
    return [_with(best.theta, slice(covariance.width), start.reshape(count, -1)) for start in starts[:affordable]]
