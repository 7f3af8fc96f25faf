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
_CLOSE = 3e-3  # in the root deviance; one more Newton step follows
_STIFFNESS = 4.0  # of the first pull, relative to the profile's curvature
_TOLERANCE = 1e-8
_RIVAL_STEPS = 20  # a rival that takes more is crawling towards a zero variance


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
        theta, to_beat = np.vstack(starts), optimum.take(owners)
        others = minimize(profiles, theta, members[owners], _TOLERANCE, None, to_beat, _RIVAL_STEPS)
        for at in range(len(starts)):
            other = others.take(at * len(members) + np.arange(len(members)))
            optimum = optimum.replaced(other, other.value < optimum.value - 1e-3)
    return optimum


class _Search:
    """For each profile: the bracket of its crossing, and where to look next."""

    def __init__(self, profiles: Profiles, z: float) -> None:
        self.profiles, self.z, count = profiles, z, len(profiles.room)
        self.found = np.where(profiles.room > 1e-9, np.nan, np.inf)
        self.theta = np.tile(profiles.start, (count, 1))
        self.inner, self.outer, self.last = np.zeros(count), np.full(count, np.inf), np.zeros(count)
        self.wanted, self.slope = np.minimum(z * profiles.error, profiles.room), 2 * z / profiles.error
        self.firmness = np.full(count, _STIFFNESS)

    def read(self, at: Array) -> Optimum:
        scale = np.maximum(self.profiles.error[at], self.wanted[at] / self.z)
        self.profiles.aim(at, self.wanted[at], self.slope[at], self.firmness[at] / scale**2)
        return minimize(self.profiles, self.theta[at], at, _TOLERANCE)

    def learn(self, at: Array, optimum: Optimum) -> None:
        profiles, z, wanted = self.profiles, self.z, self.wanted[at]
        x, deviance, rate = profiles.landing(optimum, at)
        root = np.sqrt(np.maximum(deviance - profiles.least, 1e-12))
        inside, lost = root < z, ~np.isfinite(root + x)
        x, gap = np.where(lost, wanted, x), profiles.room[at] - x
        inner, outer = self.inner[at], self.outer[at]
        inner = self.inner[at] = np.where(inside, np.maximum(inner, x), inner)
        outer = np.where(inside, outer, np.minimum(outer, x))
        newton = x + (z - root) * 2 * root / np.maximum(rate, 1e-300)

        bounded = (gap < 1e-9) | ((gap < 1e-3) & (root**2 + 4 * np.abs(rate) * gap < z**2))
        endless = inside & (bounded | (x > profiles.far))
        close = (np.abs(root - z) < _CLOSE) & (np.abs(newton - x) < 0.02 * x)
        narrow = (np.abs(outer - inner) < 1e-7 * inner) & ~lost
        self.found[at] = np.select([endless, close, narrow], [np.inf, newton, inner], np.nan)

        outer = self.outer[at] = np.where(outer < inner, np.inf, outer)  # it lay on a higher branch
        stride = wanted - self.last[at]
        missed = np.abs(x - wanted) > 0.3 * np.abs(stride)
        self.firmness[at] = np.minimum(self.firmness[at] * np.where(missed, 10, 1), 1e9)
        between = np.where((newton > inner) & (newton < outer), newton, (inner + outer) / 2)
        reach = 3 * inner + z * profiles.error[at]
        farthest = np.minimum(profiles.room[at], reach)
        self.wanted[at] = np.minimum(between, farthest)
        slope = np.maximum(rate, 0) * np.minimum(z / root, 2)
        self.last[at], self.slope[at] = x, np.where(lost, 0, slope)
        self.theta[at[root < z + 1]] = optimum.theta[root < z + 1]

    def reopen(self, at: Array, optimum: Optimum) -> None:
        """Go on with those for which a distant start finds a lower branch."""
        lowest = _lowest(self.profiles, optimum, at)
        if (lower := lowest.value < optimum.value).any():
            self.outer[at[lower]], self.firmness[at[lower]] = np.inf, _STIFFNESS
            self.learn(at[lower], lowest.take(lower))


def crossings(profiles: Profiles, z: float, progress: Callable[[int], None]) -> Array:
    """The distance (M,) at which each root deviance reaches z: inf if it does not, and NaN if the search fails."""
    search = _Search(profiles, z)
    ended: list[tuple[Array, Optimum]] = []
    for _ in range(_ROUNDS):
        if len(at := np.flatnonzero(np.isnan(search.found))):
            search.learn(at, optimum := search.read(at))
            if (crossed := np.isfinite(search.found[at])).any():
                ended.append((at[crossed], optimum.take(crossed)))
            progress(int((~np.isnan(search.found)).sum()))
        elif ended:
            search.reopen(np.concatenate([at for at, _ in ended]), Optimum.joined([each for _, each in ended]))
            ended = []
        else:
            break
    return search.found
