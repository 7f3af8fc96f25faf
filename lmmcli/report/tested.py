"""What the reports of tests say about the fit behind them."""

from typing import Any

from lmmcli.inference.methods import describe_method
from lmmcli.model.solution import Solution
from lmmcli.report.fit_text import fit_heading
from lmmcli.report.tables import fit_scalars


def tested_fit(solution: Solution, ddf: str, title: str) -> tuple[dict[str, Any], list[str]]:
    """The scalars, and the first lines of the heading."""
    scalars, spec = fit_scalars(solution), solution.model.spec
    heading = [*fit_heading(scalars)[:2], f"{title}, with {describe_method(spec, ddf)}"]
    return scalars | {"ddf": ddf, "robust": spec.robust}, heading


def listed(labels: list[str]) -> str:
    return ", ".join(labels[:8]) + (f" and {len(labels) - 8} more" if len(labels) > 8 else "")
