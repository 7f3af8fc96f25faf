"""The report of F tests."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lmmcli.design.design import Design
from lmmcli.inference.anova import covariates, f_table, term_hypotheses
from lmmcli.inference.hypotheses import read_hypothesis
from lmmcli.inference.methods import method_of
from lmmcli.model.solution import Solution
from lmmcli.notes import Note
from lmmcli.report.report import Report, make_table
from lmmcli.report.summary import for_response
from lmmcli.report.tested import listed, tested_fit


def anova_report(solution: Solution, ddf: str = "satterthwaite", type: int = 2, tests: Sequence[str] = ()) -> Report:
    """The table `anova`: a row for each fixed term, or else for each of `tests`."""
    design = solution.model.design
    read = {text: read_hypothesis(text, design) for text in ([tests] if isinstance(tests, str) else tests)}
    method = method_of(solution, ddf)
    solution.problem.settings.phase("testing")
    hypotheses = {text: pair[0] for text, pair in read.items()} or term_hypotheses(solution.problem, type)
    table = for_response(f_table(method, hypotheses, {text: pair[1] for text, pair in read.items()}), 0)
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
