"""A starting point by Fisher scoring on the scale of the variances.

Each round is a MINQUE, which is unbiased wherever it starts. It needs solves but no selected inverse.
"""

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls import costs
from lmmcli.pls.blocks import flip, mul, sum_by, total
from lmmcli.pls.criterion import Point
from lmmcli.pls.elimination import gain_root
from lmmcli.pls.information import colouring, expected_information
from lmmcli.pls.objective import Objective
lazy from lmmcli.pls.iterative import IterativeElimination, SlowConvergence

_SETTLED = 3e-3  # a round's gain in the criterion after which, on thousands of levels, the next would be under 1e-6


def scored_start(objective: Objective, members: Array, cheap: bool) -> Array:
    """θ for a stack of responses. Rounds go on while a variance grows severalfold."""
    covariance = objective.covariance
    theta = objective.completed(covariance.start(covariance.units(len(members))))
    if _iterating_pays(objective) and (start := _iterated(objective, theta, members)) is not None:
        return start
    active, safe, least = np.arange(len(members)), theta.copy(), np.full(len(members), np.inf)
    colours = objective.colours(0.15 * objective.plan.seconds, 8 if cheap else 1)
    for _ in range(7 if cheap else 4):
        point = objective.at(theta[active], members[active])
        value = point.rough_value + point.noise
        scored, growth, _ = _scored(point, *_information(point, colours), objective)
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


def _iterating_pays(objective: Objective) -> bool:
    plan = objective.plan
    if (
        not (plan.sparse and plan.tiers and plan.rest and plan.storage.name == "dense")
        or objective.size > objective.covariance.size
    ):
        return False
    coupling, probes = objective.system.tiers[0].coupling, sum(k for k, _ in objective.gram.columns.shapes)
    return coupling is not None and 120 * probes * coupling.matrix.nnz * costs.ENTRY < plan.seconds


def _iterated(objective: Objective, theta: Array, members: Array) -> Array | None:
    """Rounds by conjugate gradients. They often end so close that one exact evaluation certifies the optimum."""
    responses, covariance = objective.responses.take(members), objective.covariance
    colours = [levels if levels <= 16 else 2 for levels in objective.levels]
    for _ in range(5):
        try:
            point = Point(objective.system, responses, covariance, theta, objective.reml, IterativeElimination)
            expected, traces = _information(point, colours)
        except SlowConvergence:
            return None
        traces += point.along(
            [_miscounted(*parts) for parts in zip(objective.gram.own, point.lambdas, colours, strict=False)]
        )
        theta, _, gain = _scored(point, expected, traces, objective)
        if gain[0] < _SETTLED:
            break
    return theta if gain[0] < 100 else None


def _miscounted(own: Array, lam: Array, colours: int) -> Array:
    """A control variate for the probes' Σᵢ Hᵢᵢ.

    Most of H off its diagonal blocks Dᵢ is −Dᵢ(ΣD)⁻¹Dⱼ, from the levels' common mean, which X or another factor takes.
    This is what the probes get wrong of that part. Its expectation is zero whatever the design.
    """
    image = mul(gain_root(own, lam)[0], own)
    blocks = own - mul(flip(image), image)
    inverse, (signs, colour) = np.linalg.pinv(blocks.sum(axis=3))[..., None], colouring(own.shape[3], colours)
    probed = sum_by(colour, blocks * signs, colours)
    return total(mul(probed, inverse), probed) - total(mul(blocks, inverse), blocks)


def _information(point: Point, colours: list[int]) -> tuple[Array, Array]:
    expected, sums = expected_information(point.elimination, point.covariance, point.tangents, colours, not point.reml)
    return expected, point.along(sums)


def _scored(point: Point, expected: Array, traces: Array, objective: Objective) -> tuple[Array, Array, Array]:
    """θ after one round, the largest factor by which a level's variance grew, and the gain in the criterion."""
    covariance, size = point.covariance, point.covariance.size
    matrix = np.block([[point.dof[:, None, None], traces[:, None]], [traces[:, :, None], expected]])
    target = point.dof[:, None] * np.column_stack([np.ones(len(matrix)), point.shrink[:, :size]])
    usable = np.isfinite(matrix).all(axis=(1, 2)) & np.isfinite(target).all(axis=1)
    ridge = (1e-9 * np.abs(matrix) + 1e-7) * np.eye(size + 1)
    matrix = np.where(usable[:, None, None], matrix + ridge, np.eye(size + 1))
    weights = np.linalg.solve(matrix, np.where(usable[:, None], target, 0)[..., None])[..., 0]
    residual = np.maximum(weights[:, :1], 0.3 if objective.saturated else 0.01)  # its estimate may be negative
    step = np.nan_to_num(weights[:, 1:] / residual)
    sigmas, least, growth = [], [], []
    for (component, part), at in zip(covariance.parts(point.theta), covariance.steps, strict=True):
        floor, old = np.nan_to_num(component.floor(point.information), nan=1), component.structure.covariance(part)
        change = np.einsum("rj,rjab->rab", step[:, at], component.structure.tangents(part, floor))
        sigmas.append(old + change)
        least.append(floor * 0.3 / np.sqrt(objective.levels[component.factor]))
        growth.append((1 + change.diagonal(0, 1, 2) / (old.diagonal(0, 1, 2) + floor)).max(axis=1))
    gain = np.vecdot(weights[:, 1:], target[:, 1:] - traces) / 2
    return covariance.nearest(sigmas, least), np.max(growth, axis=0), gain
