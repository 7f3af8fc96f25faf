"""A report as text for people."""

import unicodedata
from typing import Any, BinaryIO

import pyarrow as pa

from lmmcli.report.report import Report, pieces
from lmmcli.terminal import harmless, wrapped

_ROWS = {"modes": 6}  # how many rows of a table are shown, unless it is the only one
_DEFAULT_ROWS = 60
_WIDEST_CELL = 80  # a longer label shifts the rest of its own row, and no other
_TITLES = {
    "random": "Random effects",
    "residual": "Residual variances",
    "structures": "Structured correlations (for ar1, between neighbours)",
    "fixed": "Fixed effects",
    "modes": "Conditional modes",
    "vcov": "Covariance of the coefficients",
    "anova": "F tests",
}
_DECIMALS = {"t": 2, "df": 1, "df_den": 1, "correlation": 3, "share": 3, "criterion": 2, "aic": 2, "bic": 2}


def formatted(name: str, values: list[Any]) -> list[str]:
    """Numbers share their decimals: enough to give the largest five digits, and the others three where that fits."""
    numbers = [abs(v) for v in values if isinstance(v, float) and 0 < abs(v) < float("inf")]
    if name in ("p", "q") or name.startswith("p_"):
        return [
            "" if v is None else "<1e-300" if v < 1e-300 else f"{v:.1e}" if v < 1e-3 else f"{v:.4f}" for v in values
        ]
    spec = ".0f"
    if name.startswith("["):  # a column of a triangle of correlations
        spec = ".2f"
    elif numbers:
        high, low = (int(f"{v:e}".split("e")[1]) for v in (max(numbers), min(numbers)))
        decimals = _DECIMALS.get(name, max(0, 4 - high, 2 - low))
        spec = f".{decimals}f" if decimals + max(high, 0) <= 9 or name in _DECIMALS else ".5g"
    return ["" if v is None else format(v, spec) if isinstance(v, float) else harmless(str(v)) for v in values]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def table_lines(table: pa.Table) -> list[str]:
    """Aligned columns, without those that are empty."""
    columns = []
    for field, column in zip(table.schema, table.columns, strict=True):
        if column.null_count < len(table):
            cells = [harmless(field.name), *formatted(field.name, column.to_pylist())]
            widths = [*map(_width, cells)]
            widest = max((width for width in widths if width <= _WIDEST_CELL), default=0)
            pads = [" " * (widest - width) for width in widths]
            left = pa.types.is_string(field.type)
            columns.append([cell + pad if left else pad + cell for cell, pad in zip(cells, pads, strict=True)])
    return [(" " + "  ".join(row)).rstrip() for row in zip(*columns, strict=True)]


def write_text(report: Report, stream: BinaryIO) -> None:
    blocks = ["\n".join(map(wrapped, report.heading))] if report.heading else []
    for name, whole in report.tables.items():
        limit = 1000 if len(report.tables) == 1 else _ROWS.get(name, _DEFAULT_ROWS)
        shown, total = [], 0
        for piece in pieces(whole):
            shown += [piece.slice(0, limit - total)] if total < limit else []
            total += len(piece)
        if total:
            lines = [f"{_TITLES.get(name, name.capitalize())}:", *table_lines(pa.concat_tables(shown))]
            if total > limit:
                lines.append(f" ... {total - limit:,} more rows; for all of them add --show {name} --format csv")
            blocks.append("\n".join(lines))
    stream.write(("\n\n".join(blocks) + "\n").encode())
