"""A residual variance for each stratum of the rows.

θ ends with log φ for all strata but the first, whose φ is one. The cross-products are Σ C_g/φ_g, and the direction of
log φ_g is V_g, the residual covariance of that stratum's rows.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls.blocks import flat
from lmmcli.pls.covariance import Covariance
from lmmcli.pls.criterion import Point
from lmmcli.pls.objective import Objective
from lmmcli.pls.plan import Plan
from lmmcli.pls.posterior import Posterior
from lmmcli.pls.products import Gram, Responses
from lmmcli.pls.system import arrange

_MANY_ROWS = 2000  # in larger strata the average information is as good as the observed


def mixed(gram: Gram, precisions: Array) -> Gram:
    """The cross-products of all strata together, each weighted by its precision."""
    combined = gram.map(lambda array: np.tensordot(precisions, array, 1)[None])
    log_weight = (gram.log_weight + gram.count * np.log(precisions)).sum(keepdims=True)
    return replace(combined, count=gram.count.sum(keepdims=True), log_weight=log_weight)


class StratifiedPoint(Point):
    def __init__(self, objective: StratifiedObjective, theta: Array) -> None:
        self.gram, self.strata = objective.gram, objective.responses
        self.precisions = np.exp(-np.append(0, theta[0, objective.covariance.width :]))
        responses = Responses(self.precisions[None] @ self.strata.cross, self.precisions[None] @ self.strata.squares)
        system = arrange(mixed(self.gram, self.precisions), objective.plan)
        super().__init__(system, responses, objective.covariance, theta, objective.reml)

    @cached_property
    def _residuals(self) -> tuple[Array, Array]:
        """[Z X]'We and e'We within each stratum but the first."""
        cross = self.strata.cross - self.gram.multiply(self.effects[None])[:, 0]
        squares = self.strata.squares - (self.strata.cross + cross) @ self.effects[0]
        return (cross * self.precisions[:, None])[1:], (squares * self.precisions)[1:]

    @cached_property
    def shrink(self) -> Array:
        return np.hstack([super().shrink, self._residuals[1] / self.r2[:, None]])

    @cached_property
    def gradient(self) -> Array:
        leverage = Posterior(self.elimination).traces(self.gram, given_beta=not self.reml) * self.precisions
        own = (self.gram.count - leverage)[1:] - self._residuals[1] / self.sigma2
        return np.hstack([super().gradient, own[None]])

    @cached_property
    def average(self) -> Array:
        cross, squares = self._residuals
        solution, scores = self.elimination.solve(cross[None])
        mixing = np.empty((self.covariance.size, len(cross)))
        for f, owned in enumerate(self.covariance.owned):
            mixing[owned] = flat(self._working[f])[0] @ flat(scores[f])[0].T
        mixing, own = mixing / self.sigma2, (np.diag(squares) - cross @ solution[0].T) / self.sigma2
        return np.block([[super().average[0], mixing], [mixing.T, own]])[None]

    @cached_property
    def bend(self) -> Array:
        """The term that log φ's curvature adds vanishes at the optimum, and the steps are better without it."""
        extra = len(self.precisions) - 1
        return np.pad(super().bend, ((0, 0), (0, extra), (0, extra)))

    def _variance_slopes(self, solution: Array, scores: dict[int, Array]) -> Array:
        own = np.vecdot(self.gram.multiply(solution), solution) * self.precisions[:, None]
        return np.concatenate([super()._variance_slopes(solution, scores), own[1:].T[None]], axis=2)


class StratifiedObjective(Objective):
    """One response, whose cross-products come by stratum along the axis S."""

    def __init__(self, gram: Gram, responses: Responses, plan: Plan, covariance: Covariance, reml: bool) -> None:
        super().__init__(gram, responses, plan, covariance, reml)
        self.extra, self.capacity = len(gram.count) - 1, 1
        self.width, self.size = self.width + self.extra, self.size + self.extra

    def _arrange(self) -> None:
        """Each point has its own system."""

    def __len__(self) -> int:
        return 1

    @property
    def saturated(self) -> bool:
        return bool(self.gram.count.sum() <= self.gram.columns.size)

    def _point(self, theta: Array, members: Array) -> Point:
        return StratifiedPoint(self, theta)

    def _hessian(self, point: Point, members: Array) -> Array:
        rough = point.hessian(point.average)
        affordable = self.gram.count.min() < _MANY_ROWS and self.extra * self.plan.seconds < 0.003
        return self.observed(point, members) if affordable and self._near(point, rough)[0] else rough

    def observed(self, point: Point, members: Array) -> Array:
        """The random terms' block is analytic; the strata's rows are differences of the gradient."""
        own, step = self.covariance.size, 1e-5
        expected = point.average.copy()
        expected[:, :own, :own] = point.expected(self.colours(max(0.03, 0.3 * self.plan.seconds), 1))
        hessian = point.hessian(expected)
        if self.gram.count.min() < _MANY_ROWS:
            for j in range(self.extra):
                moved = StratifiedPoint(self, point.theta + step * np.eye(self.width)[self.covariance.width + j])
                moved.information = point.information
                hessian[:, own + j] = hessian[:, :, own + j] = (moved.gradient - point.gradient) / step
        return hessian

    def move(self, theta: Array, context: Array, step: Array) -> Array:
        ratios = theta[:, -self.extra :] + step[:, -self.extra :]
        return np.hstack([super().move(theta, context, step), ratios])

    def completed(self, theta: Array) -> Array:
        return np.pad(theta, ((0, 0), (0, self.extra)))
