"""The fits on one level of --by: together where the responses can share a design, and otherwise one by one."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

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
from lmmcli.model.solution import solve
from lmmcli.model.verdict import verdict_notes
from lmmcli.notes import Note
from lmmcli.report import batch_lines, summary
from lmmcli.table.source import held_in_memory


class Outcome(NamedTuple):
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


def _about(name: str, response: str, note: Note) -> Note:
    """Put a column's name for {} in the response of any formula that a note suggests."""
    own = response.replace(PLACEHOLDER, quote_name(name))
    return replace(note, message=note.message.replace(f"{response} ~ ", f"{own} ~ "))


class LevelFitter:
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

    def outcomes(self, task: Task) -> list[Outcome]:
        names, found = self.batch.responses, {}
        with suppress(LmmError, np.linalg.LinAlgError), np.errstate(all="ignore"):  # single fits find the culprit
            for name, outcome in self._stacked([names[at] for at in task.responses]):
                found[name] = outcome
        return [found.get(names[at]) or self._single(names[at]) for at in task.wanted]

    def _stacked(self, names: list[str]) -> Iterator[tuple[str, Outcome]]:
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
                verdict = [_about(name, label, note) for note in verdict_notes(estimates, at)]
                notes = [*shared.notes(name, numeric[name]), *verdict]
                yield name, Outcome(batch_lines.fitted(batch.formula_for(name), body, notes))

    def _single(self, name: str) -> Outcome:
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
            return Outcome(batch_lines.failed(formula, str(error)), error=self.general(str(error)))
        return Outcome(batch_lines.fitted(formula, body, solution.notes), bool(estimates.optimum.converged[0]))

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
