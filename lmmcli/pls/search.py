"""The search for the best optimum: a start by scoring, Newton steps, and more starts where they are cheap."""

from collections.abc import Callable

import numpy as np

from lmmcli.arrays import Array
from lmmcli.optimize.newton import TOLERANCE, Optimum, minimize
from lmmcli.pls import starts
from lmmcli.pls.objective import Objective
from lmmcli.pls.scoring import scored_start

_CHEAP = 0.01  # seconds for an evaluation, under which the optimum is polished and other starts are tried
_TIGHT = 1e-11


def find_optimum(objective: Objective, report: Callable[[int], None] | None = None) -> Optimum:
    """For all the objective's responses. `report` is told each iteration of the first search."""
    members = np.arange(len(objective))
    cheap = objective.plan.seconds < _CHEAP
    tolerance = _TIGHT if cheap else TOLERANCE
    with np.errstate(all="ignore"):  # an absurd trial point gives NaN, and is refused
        start = np.vstack([scored_start(objective, members[stack], cheap) for stack in objective.stacks(len(members))])
        best = minimize(objective, start, members, tolerance, report)
        others = starts.rival_starts(objective, best, cheap) + starts.opposed_starts(objective, best)
        others += starts.distant_starts(objective, best) + starts.noisy_starts(objective, best)
        if cheap:
            even = starts.is_even(objective)
            others += starts.boundary_starts(objective, best, even) if even.any() else []
            others += [] if even.all() else starts.other_starts(objective, best, ~even)
        best = _improved(objective, best, others, tolerance, give_up=True)
        return _improved(objective, best, starts.levelled_starts(objective, best), tolerance, give_up=False)


def _improved(objective: Objective, best: Optimum, thetas: list[Array], tolerance: float, give_up: bool) -> Optimum:
    """The best of all. With `give_up`, a search ends once it is plainly bound for the value in hand."""
    stacked = np.reshape(thetas, (len(thetas), *best.theta.shape))
    which, owners = np.nonzero((stacked != best.theta).any(axis=2))
    if len(owners):
        found = minimize(
            objective, stacked[which, owners], owners, tolerance, None, best.take(owners) if give_up else None
        )
        best = best.take(np.arange(len(best.theta)))
        for start in range(len(thetas)):
            members, other = owners[which == start], found.take(which == start)
            wins = _wins(objective, other, best.take(members), tolerance)
            best.put(members[wins], other.take(wins))
    return best


def _wins(objective: Objective, other: Optimum, best: Optimum, tolerance: float) -> Array:
    """The lower criterion wins. In a tie, as on a ridge, the simpler model does."""
    gain = np.nan_to_num(best.value + best.noise, nan=np.inf) - (other.value + other.noise)
    margin = 1e-8 + tolerance + 2 * np.fmin(best.noise, other.noise)
    preferred = other.converged & ((objective.bounds(other.theta) > objective.bounds(best.theta)) | ~best.converged)
    return (gain > margin) | ((gain > -margin) & preferred)
