"""Running a batch: each task becomes a block of JSON lines, wherever the mapper puts it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lmmcli.arrays import Array
from lmmcli.batch.fits import Batch, Task
from lmmcli.batch.shared import SharedDesign
from lmmcli.design.needs import needs_of
from lmmcli.errors import LmmError, UsageError
from lmmcli.formula import PLACEHOLDER, parse_formula, quote_name
from lmmcli.inference.anova import f_table, term_hypotheses
from lmmcli.inference.coefficients import t_tests
from lmmcli.inference.methods import method_of, model_based
from lmmcli.inference.statistic import Wald
from lmmcli.model.prepare import Problem, check_affordable, prepare_from
from lmmcli.model.settings import Settings
from lmmcli.model.solution import solve
from lmmcli.model.verdict import verdict_notes
from lmmcli.notes import Note
from lmmcli.report import batch_lines, summary
from lmmcli.table.source import held_in_memory


@dataclass(frozen=True)
class Tally:
    fits: int = 0
    failed: int = 0
    unconverged: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.fits + other.fits, self.failed + other.failed, self.unconverged + other.unconverged)

    def notes(self) -> list[Note]:
        notes = [
            Note("fits_failed", f"{self.failed:,} of {self.fits:,} fits failed; see `error` in their records."),
            Note("not_converged", f"{self.unconverged:,} of {self.fits:,} fits did not converge."),
        ]
        return [note for note, count in zip(notes, (self.failed, self.unconverged), strict=True) if count]


@dataclass(frozen=True)
class Block:
    """The lines of consecutive fits."""

    lines: bytes
    tally: Tally
    fault: str | None = None  # the error, if they all failed with the same one


class _Outcome(NamedTuple):
    members: str  # of the JSON object
    converged: bool = True
    error: str | None = None


def _tables(
    contents: batch_lines.Contents, method: Wald, hypotheses: Callable[[int], dict[str, Array]]
) -> dict[str, summary.Stacked]:
    estimates, errors = method.estimates, contents.ddf != "none"
    makers: dict[str, Callable[[], summary.Stacked]] = {
        "groups": lambda: summary.groups_table(estimates),
        "random": lambda: summary.random_table(estimates, errors),
        "correlations": lambda: summary.correlations_table(estimates),
        "residual": lambda: summary.residual_table(estimates, errors),
        "fixed": lambda: summary.fixed_table(estimates.model.design.names, t_tests(method)),
        "anova": lambda: f_table(method, hypotheses(contents.anova_type)),
    }
    return {name: makers[name]() for name in contents.tables}


class _LevelFitter:
    """Fits on the rows of one level of --by."""

    def __init__(self, batch: Batch, number: int) -> None:
        self.batch, self.number, self.level = batch, number, batch.levels[number]
        self.source = batch.rows_of(self.level)

    @cached_property
    def problem(self) -> Problem | str:
        """The model as the batch's formula has it, or why there is none."""
        batch, needs = self.batch, needs_of(self.batch.formula, self.batch.spec)
        try:
            problem = prepare_from(self.source, batch.formula, batch.spec, needs, batch.settings, len(batch.responses))
            check_affordable(problem)
        except UsageError:
            raise
        except LmmError as error:
            return str(error)
        return problem

    @cached_property
    def shared(self) -> SharedDesign | None:
        spec = self.batch.spec
        if not self.batch.columns or spec.variance_by or spec.totals_by or spec.robust or isinstance(self.problem, str):
            return None
        return SharedDesign(self.problem)

    def outcomes(self, task: Task) -> list[_Outcome]:
        names, found = self.batch.responses, {}
        with suppress(LmmError, np.linalg.LinAlgError), np.errstate(all="ignore"):  # single fits find the culprit
            for name, outcome in self._stacked([names[at] for at in task.responses]):
                found[name] = outcome
        return [found.get(names[at]) or self._single(names[at]) for at in task.wanted]

    def _stacked(self, names: list[str]) -> Iterator[tuple[str, _Outcome]]:
        batch, shared, contents = self.batch, self.shared, self.batch.contents
        numeric = {name: x[self.level.rows] for name in names if isinstance(x := batch.columns.get(name), np.ndarray)}
        if shared is None or not numeric:
            return
        names, label = list(numeric), batch.formula.response.label
        for stack in shared.fit(np.array(list(numeric.values()))):
            estimates = stack.estimates
            hypotheses = partial(shared.hypotheses, stack)
            tables = _tables(contents, model_based(estimates, contents.ddf), hypotheses)
            if "groups" in tables and stack.levels is not None:
                tables["groups"]["levels"] = stack.levels
            for at, body in enumerate(batch_lines.bodies(estimates, tables)):
                name = names[stack.places[at]]
                notes = shared.notes(name, numeric[name])
                for note in verdict_notes(estimates, at) if estimates.singular[at] else ():
                    own = label.replace(PLACEHOLDER, quote_name(name))
                    notes.append(replace(note, message=note.message.replace(f"{label} ~ ", f"{own} ~ ")))
                yield name, _Outcome(batch_lines.fitted(batch.formula_for(name), body, notes))

    def _single(self, name: str) -> _Outcome:
        batch, formula = self.batch, self.batch.formula_for(name)
        try:
            solution = solve(self._own_problem(name, formula))
            estimates = solution.estimates
            hypotheses = partial(term_hypotheses, solution.problem)
            tables = _tables(batch.contents, method_of(solution, batch.contents.ddf), hypotheses)
            (body,) = batch_lines.bodies(estimates, tables)
        except UsageError:
            raise
        except LmmError as error:
            return _Outcome(batch_lines.failed(formula, str(error)), error=self.general(str(error)))
        return _Outcome(batch_lines.fitted(formula, body, solution.notes), bool(estimates.optimum.converged[0]))

    def _own_problem(self, name: str, text: str) -> Problem:
        batch = self.batch
        found = batch.columns[name] if batch.columns else self.problem
        if isinstance(found, str):
            raise LmmError(found)
        if isinstance(found, Problem):
            return found
        chunk, formula, spec = self.source.whole(), parse_formula(text), replace(batch.spec, formula=text)
        source = held_in_memory(self.source, replace(chunk, numbers={**chunk.numbers, name: found[self.level.rows]}))
        return prepare_from(source, formula, spec, needs_of(formula, spec), batch.settings)

    def general(self, message: str) -> str:
        """An error without the name of the level."""
        return message.replace(self.source.name, self.batch.source.name)


class Fitter:
    """The function that workers get. It keeps the model of the latest level."""

    def __init__(self, batch: Batch, fingerprint: str) -> None:
        self.batch, self.fingerprint = batch, fingerprint
        self._latest: _LevelFitter | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Fitter, (self.batch, self.fingerprint)

    def _at(self, level: int) -> _LevelFitter:
        if self._latest is None or self._latest.number != level:
            self._latest = _LevelFitter(self.batch, level)
        return self._latest

    def checked_cost(self) -> float:
        """The predicted seconds of an evaluation. A model that fails in the same way in every level is an error."""
        faults = set()
        for level in map(self._at, range(len(self.batch.levels))):
            if not isinstance(level.problem, str):
                return level.problem.model.plan.seconds
            faults.add(level.general(level.problem))
            if len(faults) > 1:
                return 0.0
        raise LmmError(faults.pop())

    def __call__(self, task: Task) -> Block:
        batch, level = self.batch, self._at(task.level)
        outcomes, first, total = level.outcomes(task), task.level * len(batch.responses), len(batch)
        lines = [
            batch_lines.line(batch.responses[at], level.level.label, one.members, self.fingerprint, first + at, total)
            for at, one in zip(task.wanted, outcomes, strict=True)
        ]
        errors = [one.error for one in outcomes]
        tally = Tally(len(lines), len(errors) - errors.count(None), sum(not one.converged for one in outcomes))
        return Block("".join(lines).encode(), tally, errors[0] if len(set(errors)) == 1 else None)


def run_batch(batch: Batch, fingerprint: str, fits: range, settings: Settings, done: int = 0) -> Iterator[Block]:
    """The blocks of some fits in order, but for the first `done`. A fault common to the whole batch is raised."""
    fitter = Fitter(batch, fingerprint)
    settings.progress("fitting", done, len(fits))
    tasks = list(batch.tasks(fits[done:], fitter.checked_cost()))
    held: list[Block] | None = [] if len(fits) - done == len(batch) else None  # while all have failed alike
    for block in settings.mapper(fitter, tasks):
        done += block.tally.fits
        settings.progress("fitting", done, len(fits))
        if held is not None and block.fault and block.fault == (held or [block])[0].fault:
            held.append(block)
        else:
            yield from (*(held or ()), block)
            held = None
    if held:
        raise LmmError(held[0].fault)
