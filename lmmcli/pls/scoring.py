"""A starting point by Fisher scoring on the scale of the variances.

Each round is a MINQUE, which is unbiased wherever it starts. It needs solves but no selected inverse.
"""

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls.criterion import Point
from lmmcli.pls.information import expected_information
from lmmcli.pls.objective import Objective


def scored_start(objective: Objective, members: Array, cheap: bool) -> Array:
    """θ for a stack of responses. Rounds go on while a variance grows severalfold."""
    covariance = objective.covariance
    theta = objective.completed(covariance.independent(covariance.units(len(members))))
    active, safe, least = np.arange(len(members)), theta.copy(), np.full(len(members), np.inf)
    colours = objective.colours(0.5 * objective.plan.seconds, 8 if cheap else 1)
    for _ in range(7 if cheap else 4):
        point = objective.at(theta[active], members[active])
        value = point.rough_value + point.noise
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
