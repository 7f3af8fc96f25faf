"""The report of `compare`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from lmmcli.arrays import Array
from lmmcli.inference.bootstrap import bootstrap_p
from lmmcli.inference.compare import Comparison, compare
from lmmcli.inference.distributions import f_tail
from lmmcli.model.settings import Settings
from lmmcli.model.simulate import check_count, chosen_seed
from lmmcli.notes import Note
from lmmcli.report.report import Report, make_table
from lmmcli.spec import ModelSpec
from lmmcli.table import to_arrow


def compare_report(
    data: Any,
    formulas: Sequence[str],
    spec: ModelSpec,
    settings: Settings,
    reml: bool | None = None,
    bootstrap: int | None = None,
    seed: int | None = None,
) -> Report:
    """The table `models`. `spec` gives the options that the models share; its formula and criterion are not used."""
    seed, seed_notes = chosen_seed(seed)
    if bootstrap is not None:
        check_count(bootstrap)
    comparison = compare(data, formulas, spec, settings, reml)
    solutions, criteria = comparison.solutions, np.array(comparison.criteria)
    model, parameters = solutions[0].model, np.array([solution.model.parameters for solution in solutions])
    notes = [*_fit_notes(comparison), *_test_notes(comparison, reml, bootstrap is not None)]
    against, chisq, df, p, simulated = np.full((5, len(solutions)), np.nan)
    for at, test in comparison.tests.items():
        against[at], chisq[at], df[at] = test.against + 1, test.chisq, test.df
        if test.df:
            p[at] = f_tail(chisq[at] / test.df, test.df, np.array(np.inf)) if test.chisq > 1e-8 else 1
        if test.df and bootstrap:
            simulated[at], failures = bootstrap_p(solutions[test.against], solutions[at], bootstrap, seed)
            notes += failures
    converged = all(solution.estimates.optimum.converged[0] for solution in solutions)
    scalars = {"method": model.spec.method, "nobs": model.nobs, "converged": converged}
    columns = {
        "model": np.arange(1, len(solutions) + 1),
        "formula": list(formulas),
        "parameters": parameters,
        "criterion": criteria,
        "aic": criteria + 2 * parameters,
        "bic": criteria + np.log(model.nobs) * parameters,
        "against": _integers(against),
        "chisq": chisq,
        "df": _integers(df),
        "p": p,
    }
    heading = [f"Models fitted by {model.spec.method} to the same {model.nobs} observations"]
    if bootstrap:
        scalars |= {"replicates": bootstrap, "seed": seed}
        columns["p_bootstrap"] = simulated
        heading.append(f"Replicates: {bootstrap}   Seed: {seed}")
        notes += seed_notes
    return Report(scalars, {"models": make_table(columns)}, notes, heading)


def formulas_above(report: Report) -> Report:
    """For the text format: the formulas in the heading, so that the table stays narrow."""
    table = report.tables["models"]
    assert isinstance(table, pa.Table)
    lines = [f"Model {at}: {formula}" for at, formula in enumerate(table["formula"].to_pylist(), 1)]
    return replace(report, tables={"models": table.drop_columns("formula")}, heading=[*report.heading, *lines])


def _integers(values: Array) -> pa.Array:
    """NaN becomes null."""
    validity, data = to_arrow(values).buffers()[0], to_arrow(np.nan_to_num(values).astype(np.int64)).buffers()[1]
    return pa.Array.from_buffers(pa.int64(), len(values), [validity, data])


def _fit_notes(comparison: Comparison) -> Iterator[Note]:
    """Those that all models share come once."""
    each = [solution.notes if solution.model.parts else solution.model.notes for solution in comparison.solutions]
    shared = [note for note in each[0] if all(note in notes for notes in each)]
    yield from shared
    for at, notes in enumerate(each, 1):
        yield from (Note(note.code, f"Model {at}: {note.message}") for note in notes if note not in shared)


def _test_notes(comparison: Comparison, reml: bool | None, simulated: bool) -> Iterator[Note]:
    tests = comparison.tests
    if reml is None and comparison.same_span:
        yield Note("compared_by_reml", "The fixed effects span the same space, so the models are compared by REML.")
    elif reml is None:
        yield Note("compared_by_ml", "The fixed effects or offsets differ, so the models are compared by ML.")
    for at, test in sorted(tests.items()):
        if not test.df:
            yield Note("same_model", f"Models {test.against + 1} and {at + 1} are the same model, so there is no test.")
        elif test.boundary:
            advice = "p_bootstrap allows for that" if simulated else "--bootstrap N simulates one that is not"
            message = (
                f"Model {test.against + 1} lies on the boundary of model {at + 1}, so p is conservative; {advice}."
            )
            yield Note("boundary_test", message)
    untested = [str(at + 1) for at in range(len(comparison.solutions)) if at not in tests]
    if len(untested) > 1:
        listed = f"{', '.join(untested[:-1])} and {untested[-1]}"
        yield Note("not_nested", f"Models {listed} are not nested, so they have no p-value; compare their AIC or BIC.")
