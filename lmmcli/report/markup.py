"""The pieces of an HTML page. Each takes plain text and escapes it."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from html import escape

import pyarrow as pa

from lmmcli.report.as_text import formatted
from lmmcli.terminal import harmless

_ROWS = 100
_HEADINGS = {
    "std_error": "Std. error",
    "sd": "SD",
    "term1": "Term",
    "term2": "With",
    "cooks_distance": "Cook's distance",
}
_HEADINGS |= {
    "std_residual": "Standardized",
    "t": "t",
    "df": "df",
    "p": "p",
    "lower": "Lower 95%",
    "upper": "Upper 95%",
}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, "Segoe UI", Helvetica, Arial, sans-serif; color: #232a31; background: #fff;
  max-width: 900px; margin: 2.5em auto; padding: 0 1.2em; overflow-wrap: anywhere }
h1 { font-size: 1.7em; margin: 0 }
h2 { font-size: 1.2em; margin: 1.8em 0 .5em; padding-bottom: .2em; border-bottom: 2px solid #1f5f9e;
  break-after: avoid }
code { display: block; font: 1.1em ui-monospace, Menlo, Consolas, monospace; background: #eef3f9; padding: .7em 1em;
  border-radius: 6px; margin: .8em 0 }
p, dt, footer { color: #56606b } p { margin: .4em 0 } footer { margin-top: 3em; font-size: .85em }
aside { background: #fdf5e9; border-left: 4px solid #d2691e; padding: .4em .9em; margin: .5em 0 }
dl { display: flex; flex-wrap: wrap; gap: .6em 1.7em; margin: 1em 0 } dt { font-size: .82em }
dd { margin: 0; font-size: 1.15em; font-weight: 600 }
.table { overflow-x: auto; margin: .8em 0 }
table { border-collapse: collapse; min-width: 55%; font-variant-numeric: tabular-nums }
th, td { padding: .25em .9em; text-align: right; white-space: nowrap; border-bottom: 1px solid #e3e7ec }
th { font-size: .87em; color: #56606b; border-color: #9aa3ad }
.text { text-align: left; white-space: normal; min-width: 6em; overflow-wrap: break-word }
figure { display: flex; flex-wrap: wrap; gap: .5em 2%; margin: 1em 0; break-inside: avoid }
img { flex: 1 1 320px; min-width: 0; max-width: 100%; align-self: flex-start }
@media print { body { margin: 0; font-size: 12px } }
"""


def _safe(text: str) -> str:
    return escape(harmless(text))


def element(tag: str, text: str) -> str:
    return f"<{tag}>{_safe(text)}</{tag}>"


def facts(values: Mapping[str, str]) -> str:
    pairs = (f"<div>{element('dt', name)}{element('dd', value)}</div>" for name, value in values.items())
    return f"<dl>{''.join(pairs)}</dl>"


def figure(pictures: Mapping[str, bytes]) -> str:
    """SVG pictures side by side, by their descriptions."""
    images = (
        f'<img alt="{_safe(description)}" src="data:image/svg+xml;base64,{b64encode(svg).decode()}">'
        for description, svg in pictures.items()
    )
    return f"<figure>{''.join(images)}</figure>"


def table(whole: pa.Table) -> str:
    """The first rows, without the columns that are empty."""
    shown, columns = whole.slice(0, _ROWS), []
    for field, column in zip(shown.schema, shown.columns, strict=True):
        if column.null_count < len(shown):
            kind = ' class="text"' if pa.types.is_string(field.type) else ""
            heading = f"<th{kind}>{_safe(_HEADINGS.get(field.name, field.name.capitalize()))}</th>"
            columns.append(
                [heading, *(f"<td{kind}>{_safe(c)}</td>" for c in formatted(field.name, column.to_pylist()))]
            )
    rows = "\n".join(f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
    rest = element("p", f"The first {_ROWS} of {len(whole):,} rows.") if len(whole) > _ROWS else ""
    return f'<div class="table"><table>\n{rows}\n</table></div>{rest}'


def document(title: str, body: Iterable[str]) -> str:
    head = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"{element('title', title)}\n<style>{_STYLE}</style>\n</head>\n<body>",
    ]
    return "\n".join([*head, *body, "</body>\n</html>\n"])
