"""Trust-region Newton steps for a stack of problems, and the verdict on each.

A problem has converged when its quadratic model promises less than TOLERANCE, negative curvature included, or less
than the value's own rounding error, which happens only on the way to a residual variance of zero. The
problems never influence each other, so each ends as it would alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from lmmcli.arrays import Array

TOLERANCE = 1e-6
_COARSEST = 1e-2  # the rounding error up to which a promise that it hides counts as none
_ITERATIONS = 3000  # most searches take under ten; the curved valley of a large singular block can take a thousand


@dataclass(frozen=True)
class _Stack:
    """Arrays that share a leading axis."""

    def take(self, index: Array) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def put(self, index: Array, source: Self) -> None:
        for field in fields(self):
            getattr(self, field.name)[index] = getattr(source, field.name)

    def replaced(self, other: Self, mask: Array) -> Self:
        result = self.take(np.arange(len(mask)))
        result.put(mask, other.take(mask))
        return result

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


@dataclass(frozen=True)
class Local(_Stack):
    """A quadratic model in coordinates where a step of one is large."""

    theta: Array  # (R, width)
    value: Array  # (R,)
    noise: Array  # (R,) the rounding error in the value
    gradient: Array  # (R, size)
    hessian: Array  # (R, size, size)
    context: Array  # (R, ·) what `move` needs to know of the coordinates

    @property
    def finite(self) -> Array:
        return np.isfinite(self.value + self.gradient.sum(axis=1) + self.hessian.sum(axis=(1, 2)))


@dataclass(frozen=True)
class Optimum(Local):
    decrease: Array  # (R,) what the model still promises
    iterations: Array  # (R,)

    @property
    def converged(self) -> Array:
        return (self.decrease < TOLERANCE) | ((self.decrease < self.noise) & (self.noise < _COARSEST))

    @cached_property
    def flat(self) -> Array:
        """How much of each coordinate lies in directions along which the value is level: (R, size)."""
        values, basis = np.linalg.eigh(np.nan_to_num(self.hessian, posinf=0, neginf=0))
        level = 1e-5 + np.minimum(10 * np.linalg.norm(self.gradient, axis=1), 1e-3)  # a curved ridge bends as it slopes
        return np.vecdot(basis**2, np.abs(values[:, None]) < level[:, None, None])


class Problem(Protocol):
    def local(self, theta: Array, members: Array) -> Local: ...

    def move(self, theta: Array, context: Array, step: Array) -> Array: ...

    def bounds(self, theta: Array) -> Array:
        """How many bounds each θ is on."""


def minimize(
    problem: Problem,
    start: Array,
    members: Array,
    tolerance: float = TOLERANCE,
    report: Callable[[int], None] | None = None,
    incumbent: Local | None = None,
    limit: int | None = None,
) -> Optimum:
    """Minimize from each start. A search that is plainly bound for its incumbent's value is given up early."""
    state = problem.local(start, members)
    radius, decrease = np.ones(len(start)), np.full(len(start), np.inf)
    iterations, stalls = np.zeros(len(start), int), np.zeros(len(start), int)
    state.value[~state.finite] = np.inf
    active = np.flatnonzero(state.finite)
    for iteration in range((limit := limit or _ITERATIONS) + 1):
        if not len(active):
            break
        here = state.take(active)
        if report:
            report(iteration)
        step, predicted, promise = _step(here.gradient, here.hessian, radius[active])
        stalls[active] += (promise < np.maximum(TOLERANCE, here.noise)) & (promise > 0.25 * decrease[active])
        decrease[active] = promise
        theta = problem.move(here.theta, here.context, step)
        going = (promise >= tolerance) | (problem.bounds(theta) > problem.bounds(here.theta))
        going &= (stalls[active] < np.where(promise < TOLERANCE, 3, 2)) & (radius[active] > 1e-9)
        going &= here.noise < 1  # beyond, no digit of the value is left
        if incumbent is not None:
            gap = here.value - incumbent.value[active]
            going &= ~((gap > 0) & (promise < 0.05) & (gap > 0.7 * promise))
        if iteration == limit or not len(active := active[going]):
            break
        here, length, predicted = here.take(going), np.linalg.norm(step[going], axis=1), predicted[going]
        trial = problem.local(theta[going], members[active])
        gain = np.where(trial.finite, here.value - trial.value, -np.inf)
        ratio = (gain + here.noise) / (predicted + here.noise)
        accepted = ratio > 1e-3
        state.put(active[accepted], trial.take(accepted))
        iterations[active] += 1
        wider = np.where(ratio > 0.7, (2 * length).clip(radius[active], 8), radius[active])
        radius[active] = np.where(ratio < 0.2, 0.35 * length, wider)
    return Optimum(**vars(state), decrease=decrease, iterations=iterations)


def _step(gradient: Array, hessian: Array, radius: Array) -> tuple[Array, Array, Array]:
    """A step within the radius, the decrease that it predicts, and the whole decrease that the model promises."""
    values, basis = np.linalg.eigh(hessian)
    slope, bend = np.einsum("rji,rj->ri", basis, gradient), np.abs(values) + 1e-7
    # Along a flat direction a step of one bounds the gain. From a saddle, the quartic term bounds it.
    smooth = np.minimum(slope**2 / (2 * bend), np.abs(slope)).sum(axis=1)
    dip = np.maximum(-values[:, 0], 0)
    escape = np.minimum(dip / 2, dip**2)
    damping = np.zeros((len(radius), 1))
    for _ in range(8):  # Newton's method on 1/length = 1/radius
        step = -slope / (bend + damping)
        length = np.linalg.norm(step, axis=1)
        if not (long := length > 1.05 * radius).any():
            break
        rate = (step**2 / (bend + damping)).sum(axis=1)
        damping[long, 0] += (length**2 * (length / radius - 1))[long] / rate[long]
    leap = np.where(escape > smooth, np.minimum(radius, np.sqrt(dip)), 0)
    step[:, 0] = np.copysign(np.maximum(np.abs(step[:, 0]), leap), -slope[:, 0])
    predicted = -(slope * step + values * step**2 / 2).sum(axis=1)
    return np.einsum("rij,rj->ri", basis, step), predicted, smooth + escape
