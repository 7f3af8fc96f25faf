"""What a fit would take."""

import numpy as np

from lmmcli.model.prepare import Problem
from lmmcli.report.report import Report, make_table
from lmmcli.resources import size_text


def dry_run_report(problem: Problem) -> Report:
    model, allowed = problem.model, problem.settings.max_memory
    plan, columns = model.plan, model.gram.columns
    order = plan.storage.columns.size
    scalars = {
        "formula": model.spec.formula,
        "nobs": model.nobs,
        "coefficients": columns.p,
        "random_effects": columns.q,
        "covariance_parameters": model.covariance.size,
        "remainder": order,
        "factorization": plan.storage.name,
        "predicted_memory": round(model.memory),
    }
    table = {
        "group": [model.groupings[f].name for f in plan.order],
        "levels": np.array([len(model.groupings[f]) for f in plan.order]),
        "columns": np.array([columns.shapes[f][0] for f in plan.order]),
        "eliminated": ["by structure" if f in plan.tiers else "in the remainder" for f in plan.order],
    }
    verdict = "within" if model.memory <= allowed else "OVER"
    heading = [
        f"Dry run: {model.spec.formula}",
        f"Observations: {model.nobs:,}   Coefficients: {columns.p:,}   Random effects: {columns.q:,}",
        f"Covariance parameters: {model.covariance.size}   Remainder: order {order:,}, {plan.storage.name}",
        f"Predicted peak memory: {size_text(model.memory)}, {verdict} the limit of {size_text(allowed)}",
    ]
    return Report(scalars, {"plan": make_table(table)}, model.notes, heading)
