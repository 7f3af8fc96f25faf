"""A fit as one self-contained HTML page."""

from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from scipy.special import ndtri, stdtrit

from lmmcli import __version__
from lmmcli.arrays import Array
from lmmcli.inference.methods import describe_method
from lmmcli.model.modes import factor_modes
from lmmcli.model.rows import row_diagnostics
from lmmcli.model.solution import Solution
from lmmcli.report import markup, plots
from lmmcli.report.fit_text import for_reading
from lmmcli.report.markup import element
from lmmcli.report.report import Report, make_table, pieces
from lmmcli.table.arrays import filled

TABLES = ("groups", "random", "correlations", "residual", "fixed")
_FOREST_TERMS, _MODE_PANELS, _INFLUENTIAL, _PLOTTED_ROWS = 40, 12, 5, 4_000_000
_RESIDUALS = (
    "Standardized residuals should scatter evenly about zero, with SD 1. The orange line on the left is their local "
    "mean; as the modes are shrunk, it rises a little even under a correct model."
)


def write_page(solution: Solution, report: Report, ddf: str, stream: BinaryIO) -> None:
    """`report` holds the scalars, the notes and `TABLES`."""
    tables = {name: pa.concat_tables(pieces(table)) for name, table in for_reading(report).tables.items()}
    solution.problem.settings.phase("drawing")
    with plots.styled():
        body = [
            *_model(solution, report.scalars),
            *(element("aside", note.message) for note in report.notes),
            *_fixed(tables["fixed"], describe_method(solution.model.spec, ddf)),
            *_random(solution, tables),
            *_modes(solution),
            *_residuals(solution),
            element("footer", f"Made by lmmfit {__version__}."),
        ]
    stream.write(markup.document(report.scalars["formula"], body).encode(errors="replace"))


def _model(solution: Solution, scalars: Mapping[str, Any]) -> Iterator[str]:
    spec, source = solution.model.spec, PurePath(solution.problem.data.passes.source.name).name
    verdict = "converged" if scalars["converged"] else "DID NOT CONVERGE"
    yield element("h1", f"Linear mixed model of {solution.model.design.encoding.formula.response.label}")
    yield element(
        "p", f"Fitted to {source} by {spec.method}. The fit {verdict}{' and is singular' * scalars['singular']}."
    )
    yield element("code", spec.formula)
    options = [f"--factor {name}" for name in spec.factor]
    for name in ("weights", "variance_by", "totals_by", "robust"):
        options += [f"--{name.replace('_', '-')} {value}" for value in [getattr(spec, name)] if value]
    for name in ("reference", "contrast"):
        options += [f"--{name} {column}={value}" for column, value in getattr(spec, name).items()]
    for name in ("covariance", "variogram"):
        options += [f"--{name} {group}={PurePath(path).name}" for group, path in getattr(spec, name).items()]
    if options:
        yield element("p", f"Options: {' '.join(options)}")
    yield markup.facts(
        {
            "Observations": f"{scalars['nobs']:,}",
            **{f"Levels of {grouping.name}": f"{len(grouping):,}" for grouping in solution.model.groupings},
            "REML criterion" if spec.reml else "Deviance": f"{scalars['criterion']:,.1f}",
            "AIC": f"{scalars['aic']:,.1f}",
            "BIC": f"{scalars['bic']:,.1f}",
            "Marginal R²": f"{scalars['r2_marginal']:.3f}",
            "Conditional R²": f"{scalars['r2_conditional']:.3f}",
        }
    )


def _fixed(table: pa.Table, method: str) -> Iterator[str]:
    if not len(table):
        return
    estimate, error, df = (
        filled(table[c].combine_chunks(), np.float64, np.nan) for c in ("estimate", "std_error", "df")
    )
    margin, terms = error * np.where(np.isnan(df), ndtri(0.975), stdtrit(df, 0.975)), table["term"].to_pylist()
    bounds = make_table({"lower": estimate - margin, "upper": estimate + margin})
    yield element("h2", "Fixed effects")
    yield element("p", f"Tests and intervals: {method}.")
    yield markup.table(table.add_column(3, "lower", bounds["lower"]).add_column(4, "upper", bounds["upper"]))
    skip = int(len(terms) > 1 and terms[0] == "(Intercept)")  # it would dwarf the others
    part = slice(skip, skip + _FOREST_TERMS)
    yield markup.figure({"Forest plot of the fixed effects": plots.forest(terms[part], estimate[part], margin[part])})
    if len(terms) > part.stop:
        yield element("p", f"The plot shows the first {_FOREST_TERMS} of {len(terms) - skip:,} coefficients.")


def _random(solution: Solution, tables: Mapping[str, pa.Table]) -> Iterator[str]:
    yield element("h2", "Variance components")
    yield markup.table(_with_sd_first(tables["random"].drop_columns("share")))
    if "correlations" in tables:
        yield markup.table(tables["correlations"])
    if "structures" in tables:
        yield element("p", "Structured correlations (for ar1, between neighbours):")
        yield markup.table(tables["structures"])
    if "residual" in tables:
        yield element("p", f"Residual variances by {solution.model.spec.variance_by}:")
        yield markup.table(_with_sd_first(tables["residual"]))
    values = np.hstack([np.ravel(variances) for variances in solution.estimates.variance_shares])
    labels = ["Fixed effects", *(part.term.label for part in solution.model.parts), "Residual"]
    yield markup.figure({"Shares of the variance": plots.shares(labels, values / values.sum())})


def _with_sd_first(table: pa.Table) -> pa.Table:
    """So that the standard error stands beside the variance, whose it is."""
    at = table.column_names.index("variance")
    table = table.drop_columns("sd").add_column(at, "sd", table["sd"])
    return table.rename_columns({"std_error": "its std. error"})


def _modes(solution: Solution) -> Iterator[str]:
    model = solution.model
    yield element("h2", "Random effects")
    yield element(
        "p", "Each level's conditional mode with 1.96 conditional SDs on either side, and the modes' quantiles."
    )
    each = max(1, _MODE_PANELS // len(model.groupings))
    for f, grouping in enumerate(model.groupings[:_MODE_PANELS]):
        modes, names, labels = factor_modes(solution, f), model.design.encoding.merged[f].names, None
        if len(grouping) <= plots.NAMED_LEVELS:
            order, texts = grouping.sorted_labels()
            labels = np.array(texts.to_pylist(), object)[np.argsort(order)].tolist()
        for name, mode, sd in zip(names[:each], modes.mode, modes.sd, strict=False):
            title = f"{name} by {grouping.name}"
            if not mode.any():
                yield element("p", f"{title}: every mode is zero.")
                continue
            caterpillar = plots.caterpillar(title, labels, mode, ndtri(0.975) * sd)
            quantiles = plots.quantiles("Normal quantiles", "Conditional mode", mode)
            yield markup.figure({f"Caterpillar plot of {title}": caterpillar, f"Quantile plot of {title}": quantiles})
        if len(names) > each:
            yield element("p", f"These are the first {each} of the {len(names)} effects of {grouping.name}.")
    if len(model.groupings) > _MODE_PANELS:
        yield element("p", f"These are the first {_MODE_PANELS} of {len(model.groupings)} grouping factors.")


def _residuals(solution: Solution) -> Iterator[str]:
    share = _PLOTTED_ROWS / solution.problem.data.census.usable
    points, worst, random = [], [], np.random.default_rng(0)
    for piece in row_diagnostics(solution):
        chosen = np.isfinite(piece["std_residual"]) & (random.random(len(piece["row"])) < share)
        points.append(np.array([piece["fitted"][chosen], piece["std_residual"][chosen]]))
        worst.append(_most_influential(piece))
    solution.problem.settings.phase("drawing")
    fitted, residual = np.hstack(points)
    if not len(fitted):
        return
    yield element("h2", "Residuals")
    sample = f" The plots show a random sample of {len(fitted):,} rows." if share < 1 else ""
    yield element("p", f"{_RESIDUALS}{sample}")
    quantiles = plots.quantiles("Normal quantiles", "Standardized residual", residual, 1.0)
    yield markup.figure({"Residuals against fitted values": plots.residuals(fitted, residual), "Quantiles": quantiles})
    if solution.model.design.columns.p:
        candidates = {name: np.concatenate([piece[name] for piece in worst]) for name in worst[0]}
        yield element("p", "The most influential rows:")
        yield markup.table(make_table(_most_influential(candidates)))


def _most_influential(rows: dict[str, Array]) -> dict[str, Array]:
    distance = -np.nan_to_num(rows["cooks_distance"])
    top = np.argpartition(distance, min(_INFLUENTIAL, len(distance)) - 1)[:_INFLUENTIAL]
    return {name: column[top[np.argsort(distance[top])]] for name, column in rows.items()}
