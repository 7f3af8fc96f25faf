"""The tables of one fit."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from lmmcli.inference.coefficients import Coefficients
from lmmcli.model.modes import factor_modes
from lmmcli.model.rows import row_diagnostics
from lmmcli.model.solution import Solution
from lmmcli.report import summary
from lmmcli.report.report import make_table
from lmmcli.table import to_arrow


def fit_scalars(solution: Solution) -> dict[str, Any]:
    return {"formula": solution.model.spec.formula, **_first(summary.scalars(solution.estimates))}


def _first(value: Any) -> Any:
    """The first response's part of stacked scalars, as plain Python values."""
    if isinstance(value, dict):
        return {key: _first(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_first, value)]
    return value[0].tolist() if isinstance(value, np.ndarray) else value


def fit_table(
    solution: Solution, name: str, errors: bool, tests: Callable[[], Coefficients]
) -> pa.Table | Iterator[pa.Table]:
    """`errors` asks for the standard errors of variances, which need the Hessian."""
    estimates, names = solution.estimates, solution.model.design.names
    if name == "rows":
        return map(make_table, row_diagnostics(solution))
    if name == "modes":
        return pa.concat_tables([_modes(solution, f) for f in range(len(solution.model.groupings))])
    if name == "vcov":
        first, second = (_repeated(names, index) for index in np.divmod(np.arange(len(names) ** 2), max(1, len(names))))
        return make_table({"term1": first, "term2": second, "covariance": tests().vcov[0].ravel()})
    stacked: dict[str, Callable[[], summary.Stacked]] = {
        "groups": lambda: summary.groups_table(estimates),
        "random": lambda: summary.random_table(estimates, errors),
        "correlations": lambda: summary.correlations_table(estimates),
        "residual": lambda: summary.residual_table(estimates, errors),
        "fixed": lambda: summary.fixed_table(names, tests()),
    }
    return make_table(summary.for_response(stacked[name](), 0))


def _repeated(labels: list[str] | pa.Array, index: Any) -> pa.Array:
    return (to_arrow(labels) if isinstance(labels, list) else labels).take(to_arrow(index))


def _modes(solution: Solution, f: int) -> pa.Table:
    grouping, modes = solution.model.groupings[f], factor_modes(solution, f)
    order, labels = grouping.sorted_labels()
    level, term = np.divmod(np.arange(modes.mode.size), len(modes.mode))
    return make_table(
        {
            "group": _repeated([grouping.name], 0 * level),
            "level": _repeated(labels, level),
            "term": _repeated(solution.model.design.encoding.merged[f].names, term),
            **{name: values.T[order].ravel() for name, values in vars(modes).items()},
        }
    )
