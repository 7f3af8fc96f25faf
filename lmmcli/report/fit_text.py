"""A fit's summary, laid out as lme4's users know it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from lmmcli.report.report import Report, make_table
from lmmcli.report.summary import RESIDUAL


def fit_heading(scalars: Mapping[str, Any]) -> list[str]:
    verdict = "converged" if scalars["converged"] else "NOT CONVERGED"
    criterion = "REML criterion" if scalars["method"] == "REML" else "Deviance"
    return [
        f"Linear mixed model fit by {scalars['method']} ({verdict}{', singular' if scalars['singular'] else ''})",
        f"Formula: {scalars['formula']}",
        f"{criterion}: {scalars['criterion']:.4f}   AIC: {scalars['aic']:.2f}   BIC: {scalars['bic']:.2f}",
        f"Observations: {scalars['nobs']}   Sigma: {scalars['sigma']:.5g}   Hat trace: {scalars['hat_trace']:.2f}",
        f"R² marginal: {scalars['r2_marginal']:.3f}   conditional: {scalars['r2_conditional']:.3f}",
    ]


def for_reading(report: Report) -> Report:
    """Fold the groups into the heading, and a single residual variance into the random effects."""
    tables, heading = dict(report.tables), list(report.heading)
    if isinstance(groups := tables.get("groups"), pa.Table) and len(tables) > 1:
        counts = (f"{row['group']} {row['levels']}" for row in groups.to_pylist())
        heading.insert(4, f"Groups: {', '.join(counts)}")
        del tables["groups"]
    random, residual = tables.get("random"), tables.get("residual")
    if isinstance(random, pa.Table) and isinstance(residual, pa.Table) and len(residual) == 1:
        shared = {name: residual[name] for name in ("variance", "sd", "std_error")}
        row = make_table({"group": [RESIDUAL], "term": [""], **shared, "share": np.array([1 - report.scalars["icc"]])})
        tables["random"] = pa.concat_tables([random, row])
        del tables["residual"]
    correlations = tables.get("correlations")
    if isinstance(correlations, pa.Table) and len(tables) > 1 and not any(correlations["covariance"].to_pylist()):
        del tables["correlations"]
    return replace(report, tables=tables, heading=heading)
