"""The report of `confint`."""

from collections.abc import Sequence
from typing import Any

from lmmcli.inference.intervals import intervals
from lmmcli.model.simulate import chosen_seed
from lmmcli.model.solution import Solution
from lmmcli.report.report import Report, make_table
from lmmcli.report.tables import fit_scalars
from lmmcli.spec import DDF_METHODS, check_choice

_TITLES = {"profile": "profile likelihood", "bootstrap": "parametric bootstrap", "wald": "Wald"}


def confint_report(
    solution: Solution,
    method: str = "profile",
    level: float = 0.95,
    parameters: Sequence[str] = (),
    ddf: str = "satterthwaite",
    replicates: int = 1000,
    seed: int | None = None,
) -> Report:
    """The table `intervals`. `parameters` holds names, `fixed` or `random`; `ddf` serves Wald intervals."""
    check_choice("The method", method, tuple(_TITLES))
    check_choice("ddf", ddf, DDF_METHODS)
    seed, seed_notes = chosen_seed(seed)
    wanted = [parameters] if isinstance(parameters, str) else parameters
    found = intervals(solution, method, level, wanted, ddf, replicates, seed)
    scalars: dict[str, Any] = fit_scalars(solution) | {"converged": found.complete, "interval": method, "level": level}
    heading = [
        f"{100 * level:.10g}% {_TITLES[method]} intervals, for a fit by {scalars['method']}",
        f"Formula: {scalars['formula']}",
    ]
    notes = found.notes
    if method == "bootstrap":
        scalars |= {"replicates": replicates, "seed": seed}
        heading.append(f"Replicates: {replicates}   Seed: {seed}")
        notes = notes + seed_notes
    lower, upper = found.limits.T
    table = make_table({"parameter": found.names, "estimate": found.estimate, "lower": lower, "upper": upper})
    return Report(scalars, {"intervals": table}, notes, heading)
