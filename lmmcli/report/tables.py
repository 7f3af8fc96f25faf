"""The tables of one fit."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from lmmcli.inference.coefficients import Coefficients
from lmmcli.model.modes import factor_modes
from lmmcli.model.solution import Solution
from lmmcli.report import summary
from lmmcli.report.report import make_table
from lmmcli.table import to_arrow


def fit_scalars(solution: Solution) -> dict[str, Any]:
    model, estimates = solution.model, solution.estimates
    lambdas = []
    for part, (lower,) in zip(model.parts, summary.triangles(estimates), strict=True):
        scale = lower.diagonal()
        unit = np.divide(lower, scale, out=np.eye(len(scale)), where=scale > 0)
        lambdas.append({"group": part.group, "terms": part.names, "T": unit.tolist(), "S": scale.tolist()})
    return {
        "formula": model.spec.formula,
        "method": model.spec.method,
        **{name: values[0].item() for name, values in summary.scalars(estimates).items()},
        "theta": summary.theta(estimates)[0].tolist(),
        "lambda": lambdas,
        "optimizer": {
            "iterations": int(estimates.optimum.iterations[0]),
            "expected_decrease": float(estimates.optimum.decrease[0]),
            "factorization": model.plan.storage.name,
        },
    }


def fit_table(solution: Solution, name: str, errors: bool, tests: Callable[[], Coefficients]) -> pa.Table:
    """`errors` asks for the standard errors of variances, which need the Hessian."""
    estimates, names = solution.estimates, solution.model.design.names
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
