"""A fit's scalars and small tables, for a stack of R responses.

A table is a dictionary of columns: lists of labels, which all responses share, and arrays (R, rows) of numbers.
"""

from typing import Any

import numpy as np

from lmmcli.arrays import Array
from lmmcli.inference.coefficients import Coefficients
from lmmcli.model.estimates import Estimates

type Stacked = dict[str, list[str] | Array]
RESIDUAL = "Residual"


def for_response(table: Stacked, at: int) -> dict[str, Any]:
    return {name: column if isinstance(column, list) else column[at] for name, column in table.items()}


def _numbers(estimates: Estimates) -> dict[str, Array]:
    """Each is (R,)."""
    fixed, terms, residual = estimates.variance_shares
    random = terms.sum(axis=1)
    return {
        "nobs": estimates.nobs,
        "criterion": estimates.criterion,
        "log_likelihood": -estimates.criterion / 2,
        "aic": estimates.aic,
        "bic": estimates.bic,
        "sigma": np.sqrt(estimates.sigma2),
        "sigma2": estimates.sigma2,
        "hat_trace": estimates.hat_trace,
        "icc": random / (random + residual),
        "r2_marginal": fixed / (fixed + random + residual),
        "r2_conditional": (fixed + random) / (fixed + random + residual),
        "converged": estimates.optimum.converged,
        "singular": estimates.singular,
    }


def scalars(estimates: Estimates) -> dict[str, Any]:
    """A fit's scalars after its formula. Each array has the responses as its first axis."""
    model, optimum, lambdas = estimates.model, estimates.optimum, []
    for part, lower in zip(model.parts, triangles(estimates), strict=True):
        scale = lower.diagonal(0, 1, 2)
        unit = np.divide(lower, scale[:, None], out=0 * lower + np.eye(len(part.names)), where=scale[:, None] > 0)
        lambdas.append({"group": part.group, "terms": part.names, "T": unit, "S": scale})
    return {
        "method": model.spec.method,
        **_numbers(estimates),
        "theta": theta(estimates),
        "lambda": lambdas,
        "optimizer": {
            "iterations": optimum.iterations,
            "expected_decrease": optimum.decrease,
            "factorization": model.plan.storage.name,
        },
    }


def triangles(estimates: Estimates) -> list[Array]:
    """Each term's Λ = TS as a lower triangle (R, k, k). A column with no variance of its own is zero."""
    out = []
    for part in estimates.model.parts:
        rest = estimates.relative_factor(part).copy()
        lower, norms = np.zeros((len(rest), len(part.names), len(part.names))), np.linalg.norm(rest, axis=2)
        for j in range(len(part.names)):
            length = np.linalg.norm(rest[:, j], axis=1, keepdims=True)
            unit = np.divide(
                rest[:, j], length, out=np.zeros_like(rest[:, j]), where=length > 1e-13 * norms[:, j, None]
            )
            lower[:, j:, j] = np.vecdot(rest[:, j:], unit[:, None])
            rest[:, j:] -= lower[:, j:, j, None] * unit[:, None]
        out.append(lower)
    return out


def theta(estimates: Estimates) -> Array:
    """lme4's θ: each term's triangle by columns, or only its diagonal if it has no correlations."""
    entries = []
    for part, lower in zip(estimates.model.parts, triangles(estimates), strict=True):
        columns, rows = (
            np.diag_indices(len(part.names)) if part.term.structure == "diag" else np.triu_indices(len(part.names))
        )
        entries.append(lower[:, rows, columns])
    return np.hstack(entries)


def groups_table(estimates: Estimates) -> Stacked:
    groupings = estimates.model.groupings
    levels = np.tile([len(grouping) for grouping in groupings], (len(estimates.members), 1))
    return {"group": [grouping.name for grouping in groupings], "levels": levels}


def _std_error(estimates: Estimates, variance: Array, slopes: Array) -> Array:
    """Found relative to the variance, whose square may be out of range. A variance of zero has none."""
    unit = np.where(variance > 0, variance, np.nan)
    return unit * np.sqrt(estimates.sampling_variance(np.ones_like(unit), slopes / unit[..., None]))


def random_table(estimates: Estimates, errors: bool) -> Stacked:
    """`share` is the whole term's part of the random and residual variance, and stands in its first row."""
    parts, (_, terms, residual) = estimates.model.parts, estimates.variance_shares
    variance = np.hstack([estimates.covariance(part).diagonal(0, 1, 2) for part in parts])
    share, error = np.full((2, *variance.shape), np.nan)
    share[:, np.cumsum([0, *(len(part.names) for part in parts[:-1])])] = (
        terms / (terms.sum(axis=1) + residual)[:, None]
    )
    if errors:
        slopes = np.hstack([estimates.covariance_slopes(part).diagonal(0, 2, 3).mT for part in parts])
        error = _std_error(estimates, variance, slopes)
    return {
        "group": [part.group for part in parts for _ in part.names],
        "term": [name for part in parts for name in part.names],
        "variance": variance,
        "sd": np.sqrt(variance),
        "std_error": error,
        "share": share,
    }


def correlations_table(estimates: Estimates) -> Stacked:
    labels: list[tuple[str, str, str]] = []
    covariances, correlations = [], []
    for part in estimates.model.parts:
        first, second = np.triu_indices(len(part.names), 1)
        matrix = estimates.covariance(part)
        scale = np.sqrt(matrix[:, first, first]) * np.sqrt(matrix[:, second, second])
        labels += [(part.group, part.names[a], part.names[b]) for a, b in zip(first, second, strict=True)]
        covariances.append(matrix[:, first, second])
        undefined = np.full(scale.shape, 0.0 if part.term.structure == "diag" else np.nan)
        ratio = np.divide(covariances[-1], scale, out=undefined, where=scale > 0)
        correlations.append(np.where(np.abs(ratio) > 1 - 1e-15, np.sign(ratio), ratio))
    keys = {name: [label[at] for label in labels] for at, name in enumerate(("group", "term1", "term2"))}
    return {**keys, "covariance": np.hstack(covariances), "correlation": np.hstack(correlations)}


def residual_table(estimates: Estimates, errors: bool) -> Stacked:
    """The residual variance of each level of --variance-by, or the only one."""
    strata, variance = estimates.model.design.encoding.strata, estimates.ratios * estimates.sigma2[:, None]
    error = np.full(variance.shape, np.nan)
    if errors:
        own = np.eye(variance.shape[1], estimates.objective.size, estimates.model.covariance.size - 1)
        own[0] = 0
        error = _std_error(estimates, variance, variance[..., None] * (own - estimates.point.shrink[:, None]))
    levels = list(strata.levels) if strata else [RESIDUAL]
    return {
        "level": levels,
        "variance": variance,
        "sd": np.sqrt(variance),
        "std_error": error,
        "ratio": estimates.ratios,
    }


def fixed_table(names: list[str], tests: Coefficients) -> Stacked:
    return {"term": names, **{name: getattr(tests, name) for name in ("estimate", "std_error", "t", "df", "p")}}
