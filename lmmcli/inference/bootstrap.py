"""The parametric bootstrap: simulated responses, refitted in stacks.

A replicate is Zb + ε alone. Xβ and the offset lie in every refitted model, so they only shift its coefficients.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.data import Reading
from lmmcli.inference.parameters import Parameter
from lmmcli.model.estimates import Estimates
from lmmcli.model.prepare import Model
from lmmcli.model.settings import Settings
from lmmcli.model.simulate import Draws, Population, check_count, shared_rows
from lmmcli.model.solution import Solution
from lmmcli.notes import Note
from lmmcli.optimize.newton import Optimum, minimize
from lmmcli.pls.objective import Objective
from lmmcli.pls.products import Responses
from lmmcli.pls.search import find_optimum

_BLOCK = 1000  # the most replicates in one task
_BLOCK_SECONDS = 0.05  # of one evaluation for all of them, as the plan predicts
_PILOT = 32  # the first replicates, which show whether a descent from the fitted θ finds the best optimum

type Statistic = Callable[[Estimates], Array]  # (R, J)


@dataclass(frozen=True)
class _Refits:
    """All that a worker needs. The population's own model comes first."""

    population: Population
    models: list[Model]
    starts: list[Array]  # each model's fitted θ
    readings: list[list[Reading]]
    statistic: Statistic
    seed: int
    thorough: bool = False  # whether every refit gets the full search

    def __call__(self, numbers: range) -> Array:
        """What `_fit` gives for each model: (R, models, ·)."""
        draws, designs = Draws(self.population, self.seed, numbers), [model.design for model in self.models]
        count, strata = len(numbers), len(self.population.variances)
        sums = [Responses.zeros(count * strata, design.columns) for design in designs]
        sets = [slice(at, at + 1) for at in range(count)] if strata > 1 else [slice(0, count)]
        for observations in shared_rows(designs, self.readings, count):
            y = draws.deviations(observations[0])
            for design, rows, into in zip(designs, observations, sums, strict=True):
                for part in sets:
                    rows.add_responses(design.columns, y[part], _part(into, part, strata))
        with np.errstate(all="ignore"):
            fits = [
                [self._fit(at, _part(each, part, strata), numbers[part]) for part in sets]
                for at, each in enumerate(sums)
            ]
        return np.stack([np.vstack(rows) for rows in fits], axis=1)

    def _fit(self, at: int, responses: Responses, numbers: range) -> Array:
        """The statistic, whether it took the full search, and whether the fit is sound."""
        model, members, rows = self.models[at], np.arange(len(numbers)), []
        objective = model.objective(responses)
        quick = None if self.thorough else _descend(model, objective, responses, self.starts[at], numbers)
        optimum = quick or find_optimum(objective)
        for stack in objective.stacks(len(members)):
            shift = np.zeros((1, model.gram.columns.p))
            estimates = Estimates(model, objective, optimum.take(members[stack]), members[stack], shift)
            sound = estimates.optimum.converged & ~estimates.degenerate
            rows.append(np.column_stack([self.statistic(estimates), np.full(len(sound), quick is None), sound]))
        return np.vstack(rows)


def _descend(model: Model, objective: Objective, responses: Responses, start: Array, numbers: range) -> Optimum | None:
    """From the fitted θ. The pilot and all doubtful refits get the full search too; if it helps any, None."""
    members = np.arange(len(numbers))
    optimum = minimize(objective, np.tile(start, (len(members), 1)), members, 1e-9)
    checked = members[(np.array(numbers) < _PILOT) | ~optimum.converged | (objective.bounds(optimum.theta) > 0)]
    if len(checked):
        whole = len(checked) == len(members)
        thorough = find_optimum(objective if whole else model.objective(responses.take(checked)))
        if (thorough.value < optimum.value[checked] - 1e-5).any():
            return None
        optimum.put(checked, thorough)
    return optimum


def _part(responses: Responses, replicates: slice, strata: int) -> Responses:
    """A view of some replicates' cross-products."""
    rows = slice(replicates.start * strata, replicates.stop * strata)
    return Responses(responses.cross[rows], responses.squares[rows])


def _run(refits: _Refits, tasks: list[range], settings: Settings) -> Array:
    blocks, done, count = [], 0, sum(map(len, tasks))
    settings.progress("bootstrapping", 0, count)
    for block in settings.mapper(refits, tasks):
        blocks.append(block)
        settings.progress("bootstrapping", done := done + len(block), count)
    return np.concatenate(blocks)


def _replicates(solutions: list[Solution], statistic: Statistic, count: int, seed: int) -> tuple[Array, list[Note]]:
    """The statistic (replicates, models, J) on draws from the first, without those for which a fit failed."""
    check_count(count)
    truth, settings = solutions[0], solutions[0].problem.settings
    models, starts = [each.model for each in solutions], [each.estimates.optimum.theta for each in solutions]
    readings = [each.problem.data.readings for each in solutions]
    refits = _Refits(Population.of(truth), models, starts, readings, statistic, seed)
    size = int(np.clip(_BLOCK_SECONDS / sum(model.plan.seconds for model in models), 1, _BLOCK))
    size = min(size, 10) if truth.model.design.encoding.strata else size  # these are fitted one by one
    tasks = [range(at, min(at + size, count)) for at in range(0, count, size)]
    values = _run(refits, tasks, settings)
    if values[..., -2].any() and (again := [task for task in tasks if not values[task, :, -2].all()]):
        # One false optimum is a reason to doubt every descent.
        values[[number for task in again for number in task]] = _run(replace(refits, thorough=True), again, settings)
    sound = values[..., -1].all(axis=1)
    message = f"{count - sound.sum()} of {count} bootstrap refits did not converge, and are left out."
    return values[sound, :, :-2], [] if sound.all() else [Note("refits_failed", message)]


def _values(parameters: list[Parameter], estimates: Estimates) -> Array:
    return np.column_stack([*(parameter.estimate(estimates) for parameter in parameters), estimates.beta])


def bootstrap_limits(
    solution: Solution, parameters: list[Parameter], coefficients: list[int], level: float, count: int, seed: int
) -> tuple[Array, list[Note]]:
    """Percentile limits (parameters and then coefficients, 2)."""
    values, notes = _replicates([solution], partial(_values, parameters), count, seed)
    own, beta = np.split(values[:, 0], [len(parameters)], axis=1)
    columns = [column[~np.isnan(column)] for column in (*own.T, *(beta + solution.estimates.beta).T[coefficients])]
    for parameter, column in zip(parameters, columns, strict=False):
        if lost := len(values) - len(column):
            cause = f"{parameter.name} is undefined in {lost} refits with a zero variance"
            notes.append(Note("undefined_refits", f"{cause}; its interval is of the rest."))
    if count * (1 - level) < 10 - 1e-9:
        message = f"{count} replicates leave under five in each tail, so the limits are rough."
        notes.append(Note("few_replicates", message))
    tails = [(1 - level) / 2, (1 + level) / 2]
    limits = [np.quantile(column, tails, method="weibull") if len(column) else [np.nan] * 2 for column in columns]
    return np.array(limits), notes


def _criterion(estimates: Estimates) -> Array:
    return estimates.criterion[:, None]


def bootstrap_p(null: Solution, larger: Solution, count: int, seed: int) -> tuple[float, list[Note]]:
    """The share of likelihood ratios under the null that reach the observed one, which counts among them."""
    values, notes = _replicates([null, larger], _criterion, count, seed)
    observed = null.estimates.criterion[0] - larger.estimates.criterion[0]
    reached = values[:, 0, 0] - values[:, 1, 0] >= observed - 1e-5  # ratios of one tie, whatever the rounding
    return (1 + reached.sum()) / (1 + len(reached)), notes
