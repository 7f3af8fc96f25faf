"""Where profiles cross a height: safeguarded Newton steps on the root deviance, for a stack of profiles at once.

A profile is a function of the distance x from the estimate, on one side. It is read by minimizing the deviance with x
pulled towards a target. Wherever that minimum lands, it is an exact point of the profile, and the pull is its slope.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from lmmcli.arrays import Array
from lmmcli.optimize.newton import Local, Optimum, minimize

_ROUNDS = 60
_CLOSE = 1e-3  # in the root deviance; one more Newton step follows
_STIFFNESS = 10.0  # of the first pull, relative to the profile's curvature
_TOLERANCE = 1e-8


class Profiles(ABC):
    """A problem for `minimize`, whose members are the profiles. It adds stiffness·(x − target)² to the deviance."""

    start: Array  # (width,) θ at the estimate
    least: float  # the deviance there
    error: Array  # (M,) a guess at the standard error of x
    room: Array  # (M,) the distance to the bound
    far: float  # the distance from which a limit counts as infinite
    target: Array  # (M,)
    stiffness: Array  # (M,)

    @abstractmethod
    def local(self, theta: Array, members: Array) -> Local: ...

    @abstractmethod
    def move(self, theta: Array, context: Array, step: Array) -> Array: ...

    @abstractmethod
    def bounds(self, theta: Array) -> Array: ...

    @abstractmethod
    def aim(self, members: Array, x: Array, slope: Array, stiffness: Array) -> None:
        """Set the pull so that the minimum lands at x, if the profile has this slope there."""

    @abstractmethod
    def landing(self, optimum: Optimum, members: Array) -> tuple[Array, Array, Array]:
        """x, the profile and its slope at the minima."""

    @abstractmethod
    def rivals(self, optimum: Optimum) -> list[Array]:
        """Other starts, from which a lower branch of the profile may be reached."""


def _lowest(profiles: Profiles, optimum: Optimum, members: Array) -> Optimum:
    starts = profiles.rivals(optimum)
    if starts:
        owners = np.tile(np.arange(len(members)), len(starts))
        others = minimize(profiles, np.vstack(starts), members[owners], _TOLERANCE, incumbent=optimum.take(owners))
        for at in range(len(starts)):
            other = others.take(at * len(members) + np.arange(len(members)))
            optimum = optimum.replaced(other, other.value < optimum.value - 1e-4)
    return optimum


def crossings(profiles: Profiles, z: float, progress: Callable[[int], None]) -> Array:
    """The distance (M,) at which each root deviance reaches z: inf if it does not, and NaN if the search fails."""
    count, room = len(profiles.room), profiles.room
    found, theta = np.where(room > 1e-9, np.nan, np.inf), np.tile(profiles.start, (count, 1))
    inner, outer, last, firmness = np.zeros(count), np.full(count, np.inf), np.zeros(count), np.full(count, _STIFFNESS)
    wanted, slope = np.minimum(z * profiles.error, room), 2 * z / profiles.error
    for _ in range(_ROUNDS):
        if not len(at := np.flatnonzero(np.isnan(found))):
            break
        profiles.aim(at, wanted[at], slope[at], firmness[at] / np.maximum(profiles.error[at], wanted[at] / z) ** 2)
        optimum = minimize(profiles, theta[at], at, _TOLERANCE)
        x, deviance, rate = profiles.landing(optimum, at)
        if (doubtful := np.flatnonzero(deviance - profiles.least > (z - _CLOSE) ** 2)).size:
            doubtful = doubtful[
                (deviance[doubtful] - profiles.least < (z + _CLOSE) ** 2) | ~optimum.converged[doubtful]
            ]
        if doubtful.size:
            optimum.put(doubtful, _lowest(profiles, optimum.take(doubtful), at[doubtful]))
            x, deviance, rate = profiles.landing(optimum, at)
        root = np.sqrt(np.maximum(deviance - profiles.least, 1e-12))
        inside, lost = root < z, ~np.isfinite(root + x)
        x = np.where(lost, wanted[at], x)
        inner[at] = np.where(inside, np.maximum(inner[at], x), inner[at])
        outer[at] = np.where(inside, np.where(x < outer[at] - 1e-9, outer[at], np.inf), np.minimum(outer[at], x))
        newton = x + (z - root) * 2 * root / np.maximum(rate, 1e-300)

        gap = room[at] - x
        bounded = inside & (gap < 1e-3) & ((gap < 1e-9) | (root**2 + 4 * np.abs(rate) * gap < z**2))
        close = (np.abs(root - z) < _CLOSE) & (np.abs(newton - x) < 0.02 * x)
        narrow = outer[at] - inner[at] < 1e-7 * inner[at]
        endless = bounded | (inside & (x > profiles.far))
        found[at] = np.select([endless, close, narrow & ~lost], [np.inf, newton, inner[at]], np.nan)
        progress(int((~np.isnan(found)).sum()))

        missed = np.abs(x - wanted[at]) > 0.3 * np.abs(wanted[at] - last[at])
        firmness[at] = np.minimum(firmness[at] * np.where(missed, 10, 1), 1e9)
        reach = np.minimum(room[at], 3 * inner[at] + z * profiles.error[at])
        between = np.where((newton > inner[at]) & (newton < outer[at]), newton, (inner[at] + outer[at]) / 2)
        wanted[at], last[at] = np.minimum(between, reach), x
        slope[at] = np.where(lost, 0, np.maximum(rate, 0) * np.minimum(z / root, 2))
        usable = root < z + 1
        theta[at[usable]] = optimum.theta[usable]
    return found
