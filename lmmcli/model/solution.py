"""A solved model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.assemble import cross_products
from lmmcli.errors import LmmError
from lmmcli.model.estimates import Estimates
from lmmcli.model.prepare import Model, Problem, check_affordable
from lmmcli.model.verdict import verdict_notes
from lmmcli.notes import Note
from lmmcli.optimize.newton import Optimum
from lmmcli.pls.objective import Objective
from lmmcli.pls.plan import make_plan
from lmmcli.pls.posterior import Posterior
from lmmcli.pls.search import find_optimum

_ROUNDING = 2e-6  # in the criterion, beyond which a small model is fitted again in extended precision
_EXTENDED_SECONDS = 0.05


@dataclass(frozen=True)
class Solution:
    problem: Problem
    estimates: Estimates  # for one response

    @property
    def model(self) -> Model:
        return self.problem.model

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.estimates.point.elimination)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        return (*self.model.notes, *verdict_notes(self.estimates, 0))


def solve(problem: Problem) -> Solution:
    check_affordable(problem)
    problem.settings.phase("optimizing")
    objective, optimum = _search(problem)
    if lost_digits(objective, optimum)[0] and (extended := _extended(problem)):
        problem = extended
        objective, optimum = _search(problem)
    with np.errstate(all="ignore"):
        estimates = Estimates(problem.model, objective, optimum, np.arange(1), problem.products.shift)
        if estimates.degenerate[0]:
            groups = ", ".join(grouping.name for grouping in problem.model.groupings)
            raise LmmError(
                f"The fixed effects and the random effects of {groups} fit the response "
                f"{problem.model.design.encoding.formula.response.label} exactly, so the likelihood has no maximum."
            )
    return Solution(problem, estimates)


def _search(problem: Problem) -> tuple[Objective, Optimum]:
    objective = problem.model.objective(problem.products.responses)
    return objective, find_optimum(objective, lambda done: problem.settings.progress("optimizing", done, None))


def lost_digits(objective: Objective, optimum: Optimum) -> Array:
    """Cross-products square the ratio of a group's spread to the residual's, and r² is what their difference leaves."""
    noiseless = objective.saturated & optimum.converged  # more digits would only go further towards the same limit
    return ~(noiseless | (optimum.noise < max(_ROUNDING, 1e-9 * objective.gram.count.max())))


def _extended(problem: Problem) -> Problem | None:
    """The same problem in long doubles, if it is small enough to do without BLAS."""
    plan = make_plan(problem.model.gram, "stacked")
    if plan.seconds > _EXTENDED_SECONDS or problem.model.bases:  # a known covariance's basis has only doubles' digits
        return None
    products = cross_products(problem.products.design, problem.products.shift, problem.data, np.longdouble)
    return replace(problem, model=replace(problem.model.with_gram(products.gram), plan=plan), products=products)
