"""A fit's summary, laid out as lme4's users know it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lmmcli.arrays import Array
from lmmcli.formula import RandomTerm, parse_formula
from lmmcli.report.report import Report, make_table
from lmmcli.report.summary import RESIDUAL
from lmmcli.table import to_arrow

_WIDEST_TRIANGLE = 16


class _Block(NamedTuple):
    term: RandomTerm
    group: str
    names: list[str]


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
    """Fold the groups into the heading and a single residual variance into the random effects, and say nothing twice.

    A table that was asked for alone stays as it is.
    """
    if len(report.tables) < 2:
        return report
    tables: dict[str, pa.Table | Iterable[pa.Table]] = {}
    heading = list(report.heading)
    terms = parse_formula(report.scalars["formula"]).random
    blocks = [
        _Block(term, one["group"], one["terms"]) for term, one in zip(terms, report.scalars["lambda"], strict=True)
    ]
    residual = report.tables.get("residual")
    folded = residual if isinstance(residual, pa.Table) and len(residual) == 1 and "random" in report.tables else None
    for name, table in report.tables.items():
        if not isinstance(table, pa.Table):
            tables[name] = table
        elif name == "groups":
            heading.insert(4, "Groups: " + ", ".join(f"{row['group']} {row['levels']}" for row in table.to_pylist()))
        elif name == "random":
            last = [] if folded is None else [_residual_row(folded, 1 - report.scalars["icc"])]
            tables[name] = pa.concat_tables([*_variances(table, blocks), *last])
        elif name == "correlations":
            tables |= _correlations(table, blocks)
        elif table is not folded:
            tables[name] = table
    return replace(report, tables=tables, heading=heading)


def _residual_row(residual: pa.Table, share: float) -> pa.Table:
    shared = {name: residual[name] for name in ("variance", "sd", "std_error")}
    return make_table({"group": [RESIDUAL], "term": [""], **shared, "share": np.array([share])})


def _split(table: pa.Table, sizes: list[int]) -> list[pa.Table]:
    return [table.slice(end - size, size) for end, size in zip(accumulate(sizes), sizes, strict=True)]


def _variances(random: pa.Table, blocks: list[_Block]) -> Iterator[pa.Table]:
    """Effects that share a variance get one row."""
    for block, rows in zip(blocks, _split(random, [len(block.names) for block in blocks]), strict=True):
        if block.term.homogeneous and len(rows) > 2:
            rows = rows.slice(0, 1).set_column(1, "term", to_arrow([f"{block.names[0]} and {len(rows) - 1} more"]))
        yield rows


def _correlations(table: pa.Table, blocks: list[_Block]) -> dict[str, pa.Table]:
    """Free correlations as a triangle, unless they are few or very many, and one for each cs or ar1 term."""
    free, tied, tables = [], [], {}
    for block, rows in zip(blocks, _split(table, [comb(len(block.names), 2) for block in blocks]), strict=True):
        if any(rows["covariance"].to_pylist()):
            matrix = np.full((len(block.names),) * 2, np.nan)
            matrix.T[np.triu_indices(len(matrix), 1)] = np.array(rows["correlation"].to_pylist(), float)
            if block.term.structure == "us":
                free.append((block, rows, matrix))
            else:
                tied.append(_structure_row(block, matrix))
    if free and 2 < (widest := max(len(matrix) for *_, matrix in free)) <= _WIDEST_TRIANGLE:
        tables["correlations"] = pa.concat_tables([_triangle(block, matrix, widest) for block, _, matrix in free])
    elif free:
        tables["correlations"] = pa.concat_tables([rows for _, rows, _ in free])
    return tables | ({"structures": pa.concat_tables(tied)} if tied else {})


def _triangle(block: _Block, matrix: Array, widest: int) -> pa.Table:
    padded = np.pad(matrix, ((0, 0), (0, widest - len(matrix))), constant_values=np.nan)
    labels = {
        "group": [block.group, *[""] * (len(matrix) - 1)],
        "term": [f"[{number}] {name}" for number, name in enumerate(block.names, 1)],
    }
    return make_table(labels | {f"[{number}]": column.copy() for number, column in enumerate(padded.T[:-1], 1)})


def _structure_row(block: _Block, matrix: Array) -> pa.Table:
    """An effect without variance has no correlations, so the first pair that has one stands for all."""
    equal = matrix.diagonal(-1) if block.term.structure == "ar1" else matrix.ravel()
    value = np.append(equal[~np.isnan(equal)], np.nan)[:1]
    effects = f"{block.names[0]} to {block.names[-1]}"
    return make_table(
        {"group": [block.group], "terms": [effects], "structure": [block.term.structure], "correlation": value}
    )
