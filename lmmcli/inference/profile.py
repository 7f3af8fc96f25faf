"""Profile likelihood limits: where the deviance, minimized over all else, has risen by z²."""

from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np

from lmmcli.arrays import Array
from lmmcli.inference.crossing import Profiles, crossings
from lmmcli.inference.jets import Jet, outer
from lmmcli.inference.parameters import Chart, Parameter
from lmmcli.inference.wald import SIDES, working_error
from lmmcli.model.confidence import normal_quantile
from lmmcli.model.solution import Solution
from lmmcli.optimize.newton import Local, Optimum
from lmmcli.pls.criterion import Point
from lmmcli.pls.objective import Objective
from lmmcli.pls.products import Responses
from lmmcli.pls.starts import other_starts, rival_starts

_QUICK = 0.003  # seconds for an evaluation, under which a limit is checked from distant starts


def _guarded(objective: Objective, theta: Array, members: Array) -> tuple[Local, Point]:
    """The criterion plus its rounding error, which grows as 1/r². Where σ tends to zero, that keeps θ finite."""
    local, point = objective.local(theta, members), objective.at(theta, members)
    slope = local.noise[:, None] * point.shrink
    value, hessian = local.value + local.noise, local.hessian + outer(slope, point.shrink)
    return replace(local, value=value, gradient=local.gradient + slope, hessian=hessian), point


class _OfFit(Profiles):
    """Members 2j and 2j + 1 are the lower and the upper side of parameter j. A context ends with what it landed on."""

    def __init__(self, solution: Solution, count: int) -> None:
        estimates = solution.estimates
        self.blank = solution.model.objective(solution.problem.products.responses)  # never evaluated, only copied
        self.objective, self.least = copy(self.blank), float(estimates.criterion[0] + estimates.optimum.noise[0])
        self.start, self.side = estimates.optimum.theta[0], np.tile(SIDES, count)
        self.target, self.stiffness = np.zeros((2, 2 * count))

    @abstractmethod
    def _stack(self, theta: Array, members: Array) -> Local:
        """`local`, for at most the objective's capacity."""

    def local(self, theta: Array, members: Array) -> Local:
        return Local.joined([self._stack(theta[stack], members[stack]) for stack in self.objective.stacks(len(theta))])

    def move(self, theta: Array, context: Array, step: Array) -> Array:
        width, size = self.objective.width, self.objective.size
        moved = self.objective.move(theta[:, :width], context[:, :-1], step[:, :size])
        return np.hstack([moved, theta[:, width:] + step[:, size:]])

    def bounds(self, theta: Array) -> Array:
        return self.objective.bounds(theta)

    def rivals(self, optimum: Optimum) -> list[Array]:
        objective, best = self.objective, replace(optimum, context=optimum.context[:, :-1])
        distant = other_starts(objective, best) if objective.plan.seconds < _QUICK else []
        return rival_starts(objective, best) + distant


class _Coefficients(_OfFit):
    """x is in standard errors, and is held exactly: with δ = β̂ⱼ − b, r² grows by δ²/Φⱼⱼ.

    That is the r² of the cross-products tilted by the Lagrange multiplier δ/Φⱼⱼ, so the engine gives its derivatives.
    """

    far = 1e9

    def __init__(self, solution: Solution, coefficients: list[int]) -> None:
        super().__init__(solution, len(coefficients))
        estimates, design = solution.estimates, solution.model.design
        contrasts = design.to_engine(np.eye(design.columns.p)[coefficients])
        self.unit = np.sqrt(np.vecdot(contrasts @ estimates.engine_vcov[0], contrasts))
        self.contrasts = np.repeat(contrasts / self.unit[:, None], 2, axis=0) * self.side[:, None]
        self.q = solution.model.gram.columns.q
        self.centre = self.contrasts @ estimates.point.effects[0, self.q :]
        self.error, self.room = np.ones(len(self.side)), np.full(len(self.side), np.inf)

    def aim(self, members: Array, x: Array, slope: Array, stiffness: Array) -> None:
        self.target[members] = x

    def landing(self, optimum: Optimum, members: Array) -> tuple[Array, Array, Array]:
        return self.target[members], optimum.value, optimum.context[:, -1]

    def _stack(self, theta: Array, members: Array) -> Local:
        count, contrasts, value = len(theta), self.contrasts[members], self.centre[members] + self.target[members]
        free = self.objective.at(theta, np.zeros(count, int))
        images, slopes = free.variance_slopes(contrasts[:, None])
        variance = np.vecdot(images[:, 0], contrasts)
        multiplier = (np.vecdot(free.effects[:, self.q :], contrasts) - value) / variance
        known = (free.shrink * free.r2[:, None] - multiplier[:, None] ** 2 * slopes[:, 0]).astype(float)

        tilted, responses = copy(self.blank), self.blank.responses  # with strata, the first takes the tilt
        tilted.responses = Responses(*(np.repeat(a, count, axis=0) for a in (responses.cross, responses.squares)))
        tilted.responses.cross[:count, self.q :] -= multiplier[:, None] * contrasts
        tilted.responses.squares[:count] -= 2 * multiplier * value
        local, held = _guarded(tilted, theta, np.arange(count))

        multiplier, weight = multiplier.astype(float), 1 / held.sigma2
        drift = (known - held.shrink * held.r2[:, None]) / (2 * multiplier[:, None])  # Φⱼⱼ times the multiplier's slope
        drift = np.where(np.abs(multiplier[:, None]) > 1e-6 * held.sigma2[:, None], drift, 0)
        hessian = local.hessian + outer(drift, drift) * (2 * weight / variance.astype(float))[:, None, None]
        return replace(local, hessian=hessian, context=np.column_stack([local.context, -2 * multiplier * weight]))


class _Variances(_OfFit):
    """x is on the working scale. θ ends with t = log(σ²/σ̂²), which adds ν(t + e⁻ᵗ − 1) to the profiled criterion."""

    far = 30.0

    def __init__(self, solution: Solution, parameters: list[Parameter]) -> None:
        super().__init__(solution, len(parameters))
        estimates = solution.estimates
        chart = Chart.at(estimates.point, np.zeros(1))
        self.parameters, self.start = parameters, np.append(self.start, 0)
        self.margins = [parameter.margins(chart, solution.model) for parameter in parameters]
        pairs = list(zip(parameters, self.margins, strict=True))
        scales = [parameter.working(chart, margins) for parameter, margins in pairs]
        self.centre = np.repeat([psi.value[0] for psi in scales], 2)
        errors = np.repeat([working_error(estimates, psi.gradient[0]) for psi in scales], 2)
        ends = np.array([parameter.working_range(margins) for parameter, margins in pairs]).ravel()
        self.room = self.side * (ends - self.centre)
        near = np.repeat(self.room.reshape(-1, 2).min(axis=1), 2) < 0.3  # a bound hides the error from the Hessian
        self.error = np.clip(errors, np.where(near | ~(errors > 1e-6), 0.3, 0), 1)

    def aim(self, members: Array, x: Array, slope: Array, stiffness: Array) -> None:
        self.target[members], self.stiffness[members] = x + slope / (2 * stiffness), stiffness

    def landing(self, optimum: Optimum, members: Array) -> tuple[Array, Array, Array]:
        x, stiffness = optimum.context[:, -1], self.stiffness[members]
        pull = self.target[members] - x
        return x, optimum.value - stiffness * pull**2, 2 * stiffness * pull

    def _stack(self, theta: Array, members: Array) -> Local:
        local, point = _guarded(self.objective, theta[:, :-1], np.zeros(len(theta), int))
        chart = Chart.at(point, theta[:, -1])
        t = Jet.coordinate(theta[:, -1], chart.size - 1, chart.size)
        psi = t * 0.0
        for j in set((members // 2).tolist()):
            rows = np.flatnonzero(members // 2 == j)
            jet = self.parameters[j].working(chart.take(rows), self.margins[j])
            psi.value[rows], psi.gradient[rows], psi.hessian[rows] = jet.value, jet.gradient, jet.hessian
        x = (psi - self.centre[members]) * self.side[members]
        total = Jet.placed(local.value, local.gradient, local.hessian, 0, chart.size)
        total += (t + (t * -1.0).exp() - 1.0) * point.dof + (x - self.target[members]) ** 2 * self.stiffness[members]
        context = np.column_stack([local.context, x.value])
        return Local(theta, total.value, local.noise, total.gradient, total.hessian, context)

    def limits(self, distances: Array) -> Array:
        psi, limits = (self.centre + self.side * distances).reshape(-1, 2), []
        for parameter, margins, ends in zip(self.parameters, self.margins, psi, strict=True):
            limits.append(np.where(np.isinf(ends), parameter.range, parameter.natural(ends, margins)))
        return np.array(limits)


def _progress(solution: Solution, what: str, count: int) -> Callable[[int], None]:
    solution.problem.settings.progress(f"profiling {what}", 0, 2 * count)
    return lambda done: solution.problem.settings.progress(f"profiling {what}", done, 2 * count)


def coefficient_profiles(solution: Solution, coefficients: list[int], level: float) -> Array:
    """(coefficients, 2), for a fit by ML."""
    if not coefficients:
        return np.empty((0, 2))
    profiles = _Coefficients(solution, coefficients)
    distances = crossings(profiles, normal_quantile(level), _progress(solution, "coefficients", len(coefficients)))
    return solution.estimates.beta[0, coefficients, None] + SIDES * distances.reshape(-1, 2) * profiles.unit[:, None]


def variance_profiles(solution: Solution, parameters: list[Parameter], level: float) -> Array:
    """(parameters, 2). Where a standard deviation may be zero, its correlations may be anything."""
    limits: dict[Parameter, Array] = {}

    def profile(what: str, some: list[Parameter]) -> None:
        if some:
            profiles = _Variances(solution, some)
            distances = crossings(profiles, normal_quantile(level), _progress(solution, what, len(some)))
            limits.update(zip(some, profiles.limits(distances), strict=True))

    profile("variances", list(dict.fromkeys(scale for each in parameters for scale in each.scales or [each])))
    for parameter in parameters:
        if any(limits[scale][0] == 0 for scale in parameter.scales):
            limits[parameter] = np.array(parameter.range)
    profile("correlations", [parameter for parameter in parameters if parameter not in limits])
    return np.array([limits[parameter] for parameter in parameters]).reshape(-1, 2)
