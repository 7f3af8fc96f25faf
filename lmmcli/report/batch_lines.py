"""A batch's JSON lines. All the fits of a stack fill one template, so no fit becomes a tree of Python objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmmcli.model.estimates import Estimates
from lmmcli.notes import Note
from lmmcli.report import summary
from lmmcli.report.as_json import dumps
from lmmcli.report.report import SCHEMA_VERSION


@dataclass(frozen=True)
class Contents:
    """What each line holds beside the scalars."""

    tables: tuple[str, ...]
    ddf: str
    anova_type: int = 2


def bodies(estimates: Estimates, tables: dict[str, summary.Stacked]) -> list[str]:
    """For each response, the members of its JSON object that hold the scalars and the tables."""
    columns: list[list[Any]] = []
    fields = summary.scalars(estimates) | {name: _records(table) for name, table in tables.items()}
    template = _template(fields, columns)[1:-1]
    return [template % values for values in (zip(*columns, strict=True) if columns else [()] * len(estimates.members))]


def _records(table: summary.Stacked) -> list[dict[str, Any]]:
    columns = [column if isinstance(column, list) else column.T for column in table.values()]
    return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]


def _template(value: Any, columns: list[list[Any]]) -> str:
    """JSON text with %s for each array whose entries differ. Those entries are appended to `columns`."""
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}": {_template(item, columns)}' for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_template(item, columns) for item in value) + "]"
    if not isinstance(value, np.ndarray):
        return dumps(value).replace("%", "%%")
    if value.ndim > 1:
        return _template(list(value.swapaxes(0, 1)), columns)
    value = value.astype(float) if value.dtype.kind == "f" else value
    entries, finite = value.tolist(), np.isfinite(value)
    if not finite.any():
        return "null"
    if (value == value[0]).all():
        return str(entries[0]).lower()
    for at in np.flatnonzero(~finite):
        entries[at] = "null"
    columns.append([("false", "true")[entry] for entry in entries] if value.dtype == bool else entries)
    return "%s"


def fitted(formula: str, body: str, notes: Sequence[Note]) -> str:
    listed = ", ".join(f'{{"code": "{note.code}", "message": {dumps(note.message)}}}' for note in notes)
    return f'"formula": {dumps(formula)}, {body}, "notes": [{listed}]'


def failed(formula: str, error: str) -> str:
    return f'"formula": {dumps(formula)}, "error": {dumps(error)}'


def line(response: str, by: str | None, members: str, fingerprint: str, fit: int, total: int) -> str:
    """`members` comes from `fitted` or `failed`. Fits are shown numbered from one."""
    head = f'"schema_version": {SCHEMA_VERSION}, "response": {dumps(response)}, "by": {dumps(by)}'
    return f'{{{head}, {members}, "batch": {{"id": "{fingerprint}", "fit": {fit + 1}, "of": {total}}}}}\n'
