"""A batch's JSON lines as one tidy table, with a row for each fit and term."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lmmcli.arrays import Array
from lmmcli.report.report import make_table
from lmmcli.table import to_arrow
from lmmcli.table.arrays import filled

_KEYS = {"response": str, "by": str, "table": str}
_TABLES: dict[str, dict[str, type]] = {
    "groups": {"group": str, "levels": int},
    "random": {"group": str, "term": str, **dict.fromkeys(("variance", "sd", "std_error", "share"), float)},
    "correlations": {"group": str, "term1": str, "term2": str, "covariance": float, "correlation": float},
    "residual": {"level": str, **dict.fromkeys(("variance", "sd", "std_error", "ratio"), float)},
    "fixed": {"term": str, **dict.fromkeys(("estimate", "std_error", "t", "df", "p", "q"), float)},
    "anova": {"term": str, **dict.fromkeys(("f", "df_num", "df_den", "p", "q"), float)},
}
_SCALARS = {"nobs": int, "criterion": float, "sigma": float, "converged": bool, "singular": bool}
_REMARKS = {"notes": str, "error": str}


def q_values(p: Array) -> Array:
    """Benjamini and Hochberg's adjusted p-values. A NaN stays one, and does not count as a test."""
    tested = np.flatnonzero(~np.isnan(p))
    order = tested[np.argsort(p[tested])[::-1]]
    q = np.full(len(p), np.nan)
    q[order] = np.minimum.accumulate(p[order] * len(order) / np.arange(len(order), 0, -1))
    return q


def tidy_table(blocks: Iterable[bytes], tables: Sequence[str], whole: bool) -> pa.Table:
    """Unless the lines are those of the `whole` batch, q is left empty. A failed fit has one row."""
    kinds = _KEYS | {name: kind for table in tables for name, kind in _TABLES[table].items()} | _SCALARS | _REMARKS
    pieces = [_piece([], kinds)]
    families: dict[tuple[str, str], list[int]] = {}
    rows: list[dict[str, Any]] = []
    count = 0
    for fit in (json.loads(line) for block in blocks for line in block.splitlines()):
        shared = {name: fit.get(name) for name in (*_KEYS, *_SCALARS, *_REMARKS)}
        shared["notes"] = " ".join(dict.fromkeys(note["code"] for note in fit.get("notes", ()))) or None
        for row in [shared | row | {"table": name} for name in tables for row in fit.get(name, ())] or [shared]:
            if row.get("p") is not None:
                families.setdefault((row["table"], row["term"]), []).append(count)
            rows.append(row)
            count += 1
        if len(rows) > 20_000:
            pieces.append(_piece(rows, kinds))
            rows = []
    table = pa.concat_tables([*pieces, _piece(rows, kinds)])
    if whole and families:
        p, q = (
            np.concatenate([filled(chunk, np.float64, np.nan) for chunk in table["p"].chunks]),
            np.full(count, np.nan),
        )
        for members in families.values():
            q[members] = q_values(p[members])
        table = table.set_column(list(kinds).index("q"), "q", to_arrow(q))
    return table


def _piece(rows: list[dict[str, Any]], kinds: dict[str, type]) -> pa.Table:
    def column(name: str, kind: type) -> pa.Array:
        values = [row.get(name) for row in rows]
        if kind is str:
            return to_arrow(values)
        floats = to_arrow(np.array(values, float))
        return floats if kind is float else floats.cast(pa.bool_() if kind is bool else pa.int64())

    return make_table({name: column(name, kind) for name, kind in kinds.items()})
