"""The report of marginal means."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from lmmcli.formula import Formula, Name
from lmmcli.inference.grid import Axis, make_axes
from lmmcli.inference.means import Columns, marginal_means, means_table, pairs_table
from lmmcli.inference.methods import method_of
from lmmcli.model.confidence import check_level
from lmmcli.model.solution import Solution
from lmmcli.notes import Note
from lmmcli.report.report import Report, make_table, pieces
from lmmcli.report.tested import listed, tested_fit

type Value = str | float


def means_report(
    solution: Solution,
    ddf: str,
    of: str | Sequence[str],
    at: Mapping[str, Value | Sequence[Value]] | None = None,
    pairs: bool = False,
    level: float = 0.95,
) -> Report:
    """The table `means`, and with `pairs` the table `contrasts`. `at` gives columns one value or several."""
    check_level(level)
    of = [of] if isinstance(of, str) else list(of)
    given = {name: [*map(str, np.atleast_1d(np.array(values, object)))] for name, values in (at or {}).items()}
    return grid_report(solution, ddf, of, make_axes(solution.problem, of, given), pairs, level)


def grid_report(
    solution: Solution, ddf: str, of: list[str], axes: dict[str, Axis], pairs: bool, level: float
) -> Report:
    """The same, for axes that were made before the fit."""
    means, method = marginal_means(solution.problem, axes, of), method_of(solution, ddf)
    solution.problem.settings.phase("averaging")
    tables = {"means": means_table(method, means, level)}
    scalars, heading = tested_fit(solution, ddf, f"Means of {', '.join(of)} and {100 * level:g}% intervals")
    heading += _grid_lines({name: axis for name, axis in axes.items() if name not in of})
    if pairs:
        tables["contrasts"], family = pairs_table(method, means, level)
        heading += [f"Contrasts have Tukey's p-values and intervals for {family} means"] * (family > 2)
    grid = {name: list(axis.labels) if axis.is_factor else axis.numbers().tolist() for name, axis in axes.items()}
    notes = [*solution.notes, *_formula_notes(solution.model.design.encoding.formula, axes, of), *_lost(tables)]
    scalars |= {"of": of, "level": level, "grid": grid}
    return Report(scalars, {name: make_table(table) for name, table in tables.items()}, notes, heading)


def without_flags(report: Report) -> Report:
    """For reading: a row without numbers shows by itself that it is not estimable."""
    tables = {name: pa.concat_tables(pieces(table)).drop_columns("estimable") for name, table in report.tables.items()}
    return replace(report, tables=tables)


def _grid_lines(others: Mapping[str, Axis]) -> Iterator[str]:
    if held := [f"{name} = {axis.shown()[0]}" for name, axis in others.items() if len(axis.labels) == 1]:
        yield f"At: {', '.join(held)}"
    if averaged := [f"{name} ({listed(axis.shown())})" for name, axis in others.items() if len(axis.labels) > 1]:
        yield f"Averaged equally over: {', '.join(averaged)}"


def _formula_notes(formula: Formula, axes: Mapping[str, Axis], of: list[str]) -> Iterator[Note]:
    terms = [{name for variable in term.variables for name in variable.columns} for term in formula.fixed.terms]
    partners = {name for columns in terms if columns & set(of) for name in columns} - set(of)
    if hidden := [name for name, axis in axes.items() if name in partners and len(axis.labels) > 1]:
        message = f"These means average over an interaction with {listed(hidden)}; add it to --of to see each cell."
        yield Note("averaged_interaction", message)
    if not isinstance(formula.response.expr, Name):
        yield Note("transformed_response", f"The means are on the scale of {formula.response.label}.")


def _lost(tables: Mapping[str, Columns]) -> Iterator[Note]:
    for name, table in tables.items():
        if lost := [label for label, fine in zip(table["label"], table["estimable"], strict=True) if not fine]:
            message = f"Empty cells or dependent columns leave these {name} without an estimate: {listed(lost)}."
            yield Note("not_estimable", message)
