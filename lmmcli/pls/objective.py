"""The criterion as the optimizer sees it: a local quadratic model at each θ, and a way to move."""

import numpy as np

from lmmcli.arrays import Array
from lmmcli.optimize.newton import Local
from lmmcli.pls import costs
from lmmcli.pls.covariance import Covariance
from lmmcli.pls.criterion import Point
from lmmcli.pls.plan import Plan
from lmmcli.pls.products import Gram, Responses
from lmmcli.pls.system import arrange

_MANY_LEVELS = 1000  # from here on the average information is within a few percent of the expected
_NEAR = 2.0  # a predicted decrease under which the observed Hessian beats the average information


class Objective:
    """`members` says which of the responses each row of θ belongs to."""

    def __init__(self, gram: Gram, responses: Responses, plan: Plan, covariance: Covariance, reml: bool) -> None:
        self.gram, self.responses, self.plan, self.covariance, self.reml = gram, responses, plan, covariance, reml
        self.width, self.size, self.capacity = covariance.width, covariance.size, plan.capacity
        self.levels = [m for _, m in gram.columns.shapes[: covariance.factors]]
        self._last: tuple[Array, Point] | None = None
        self._arrange()

    def _arrange(self) -> None:
        self.system = arrange(self.gram, self.plan)

    def __len__(self) -> int:
        return len(self.responses)

    @property
    def saturated(self) -> bool:
        """Whether there are as many effects as rows, so that the best residual variance may be zero."""
        return bool(self.gram.count.min() <= self.gram.columns.size)

    def _point(self, theta: Array, members: Array) -> Point:
        return Point(self.system.take(members), self.responses.take(members), self.covariance, theta, self.reml)

    def at(self, theta: Array, members: Array) -> Point:
        """The model at θ, for at most `capacity` responses. The latest is kept."""
        if not (self._last and np.array_equal(self._last[0], members) and np.array_equal(self._last[1].theta, theta)):
            self._last = None  # free its memory first
            self._last = members.copy(), self._point(theta.copy(), members)
        return self._last[1]

    def stacks(self, count: int) -> list[slice]:
        return [slice(start, start + self.capacity) for start in range(0, count, self.capacity)]

    def colours(self, seconds: float, least: int) -> list[int]:
        """For each factor, how many colours its probes can have in about so many seconds for one response.

        It gets `least` at any cost, unless its levels are so many that the errors of fewer colours average out.
        """
        columns, order, rest = self.gram.columns, self.plan.order, self.plan.storage.columns.size
        colours = [0] * len(order)
        for at, f in enumerate(order):
            reach = sum(columns.starts[g + 1] - columns.starts[g] for g in self.plan.tiers[at:]) + rest
            each = columns.shapes[f][0] * (30 * reach * costs.ENTRY + self.plan.seconds / max(rest, 100))
            needed = min(least, 1 + least * _MANY_LEVELS // self.levels[f])
            colours[f] = min(self.levels[f], max(needed, int(seconds / len(order) / each)))
        return colours

    def observed(self, point: Point, members: Array) -> Array:
        """The Hessian, as inference needs it: exact unless the model is large."""
        return point.hessian(point.expected(self.colours(max(0.03, 0.3 * self.plan.seconds), 1)))

    def _near(self, point: Point, hessian: Array) -> Array:
        return (point.gradient**2 / (np.abs(hessian.diagonal(0, 1, 2)) + 1)).sum(axis=1) < 2 * _NEAR

    def _hessian(self, point: Point, members: Array) -> Array:
        rough = point.hessian(point.average)
        few = np.zeros(self.size, bool)
        for owned, levels in zip(self.covariance.owned, self.levels, strict=True):
            few[owned] = levels < _MANY_LEVELS
        observed = self._near(point, rough)[:, None, None] & (few | few[:, None])
        if self.saturated:  # a vanishing residual misleads the average information
            observed |= (point.r2 < 0.1 * point.responses.squares)[:, None, None]
        if not observed.any():
            return rough
        seconds = max(self.plan.seconds, 1e-3 / len(members))
        expected = point.expected(self.colours(seconds, 1 if self.plan.seconds > 0.02 else 8))
        return point.hessian(np.where(observed, expected, point.average))

    def local(self, theta: Array, members: Array) -> Local:
        parts = []
        for stack in self.stacks(len(theta)):
            point = self.at(theta[stack], members[stack])
            hessian = self._hessian(point, members[stack])
            parts.append(Local(theta[stack], point.value, point.noise, point.gradient, hessian, point.information))
            del point
        return Local.joined(parts)

    def values(self, theta: Array, members: Array) -> Array:
        """The criterion alone, with its rounding error added."""
        points = (self._point(theta[stack], members[stack]) for stack in self.stacks(len(theta)))
        return np.concatenate([np.zeros(0), *(point.rough_value + point.noise for point in points)])

    def move(self, theta: Array, context: Array, step: Array) -> Array:
        return self.covariance.move(theta, context, step)

    def bounds(self, theta: Array) -> Array:
        return self.covariance.bounds(theta)

    def completed(self, theta: Array) -> Array:
        """A whole θ from one for the random terms alone."""
        return theta
