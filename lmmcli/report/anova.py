"""The report of F tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.design import Design
from lmmcli.inference.anova import covariates, f_table, term_hypotheses
from lmmcli.inference.hypotheses import read_hypothesis
from lmmcli.inference.methods import method_of
from lmmcli.model.prepare import Problem
from lmmcli.model.solution import Solution
from lmmcli.notes import Note
from lmmcli.report.report import Report, make_table
from lmmcli.report.summary import for_response
from lmmcli.report.tested import listed, tested_fit


@dataclass(frozen=True)
class Question:
    """What is to be tested. It needs no fit, so its faults show before the search."""

    type: int
    contrasts: dict[str, Array]
    written: dict[str, tuple[Array, Array]]  # the contrasts and values of the user's own hypotheses


def ask(problem: Problem, type: int, tests: Sequence[str]) -> Question:
    read = {
        text: read_hypothesis(text, problem.model.design) for text in ([tests] if isinstance(tests, str) else tests)
    }
    return Question(type, {text: pair[0] for text, pair in read.items()} or term_hypotheses(problem, type), read)


def anova_report(solution: Solution, ddf: str = "satterthwaite", type: int = 2, tests: Sequence[str] = ()) -> Report:
    """The table `anova`: a row for each fixed term, or else for each of `tests`."""
    return tests_report(solution, ddf, ask(solution.problem, type, tests))


def tests_report(solution: Solution, ddf: str, question: Question) -> Report:
    design, type, read = solution.model.design, question.type, question.written
    method = method_of(solution, ddf)
    solution.problem.settings.phase("testing")
    table = for_response(f_table(method, question.contrasts, {text: pair[1] for text, pair in read.items()}), 0)
    if read:
        table["estimate"], table["std_error"] = np.full((2, len(read)), np.nan)
        for at, (contrasts, values) in enumerate(read.values()):
            if len(values) == 1:
                table["estimate"][at] = contrasts[0] @ method.beta[0] - values[0]
                table["std_error"][at] = np.sqrt(contrasts[0] @ method.vcov[0] @ contrasts[0])
    scalars, heading = tested_fit(solution, ddf, "Linear hypotheses" if read else f"Type {type} tests")
    notes = [*solution.notes, *_table_notes(table), *(() if read or type == 1 else _origin_notes(design))]
    return Report(scalars | {"type": None if read else type}, {"anova": make_table(table)}, notes, heading)


def _table_notes(table: dict[str, Any]) -> Iterator[Note]:
    rows = list(zip(table["term"], table["df_num"], table["f"], strict=True))
    if not rows:
        yield Note("no_terms", "The model has no fixed term to test. --test '(Intercept) = 0' tests an intercept.")
    if lost := [term for term, df, _ in rows if not df]:
        yield Note("not_testable", f"No test of {listed(lost)}: other terms account for all of its columns.")
    if failed := [term for term, df, f in rows if df and np.isnan(f)]:
        message = f"No test of {listed(failed)}: there are too few groups or clusters to approximate its F."
        yield Note("no_approximation", message)


def _origin_notes(design: Design) -> Iterator[Note]:
    """A term is adjusted for its interactions with further covariates, so its test depends on where those are zero."""
    terms = design.encoding.formula.fixed.terms
    for term in terms:
        above = [other for other in terms if set(term.variables) < set(other.variables)]
        if further := sorted(
            {name for other in above for name in covariates(other, design)} - covariates(term, design)
        ):
            where = ", ".join(f"{name} = 0" for name in further)
            yield Note("tested_at_zero", f"{term.label} is tested at {where}. Centre a covariate to test elsewhere.")
