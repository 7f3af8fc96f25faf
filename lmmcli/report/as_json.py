"""A report as one JSON object."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, BinaryIO

import pyarrow as pa
lazy import pyarrow.compute as pc

from lmmcli.design.passes import threaded
from lmmcli.report.report import SCHEMA_VERSION, Report, pieces
from lmmcli.table import to_arrow
from lmmcli.table.arrays import string_bytes

_FEW_ROWS = 3000  # up to here Python is faster than the import of Arrow's kernels
_BATCH_ROWS = 32_768
_ESCAPED = bytes(range(32)) + b'"\\'
_encode = json.JSONEncoder(ensure_ascii=False).encode


def dumps(value: Any) -> str:
    return _encode(_finite(value))


def _finite(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(report: Report, stream: BinaryIO) -> None:
    scalars = {"schema_version": SCHEMA_VERSION, **report.scalars}
    stream.write(("{\n" + "".join(f"  {dumps(k)}: {dumps(v)},\n" for k, v in scalars.items())).encode())
    for name, table in report.tables.items():
        stream.write(f"  {dumps(name)}: [".encode())
        skip = 1  # each record comes after a comma
        for piece in pieces(table):
            for text in _records(piece):
                stream.write(text[skip:])
                skip = 0
        stream.write(b"],\n" if skip else b"\n  ],\n")
    stream.write(f'  "notes": {dumps([asdict(note) for note in report.notes])}\n}}\n'.encode())


def _records(table: pa.Table) -> Iterator[bytes | memoryview]:
    if table.num_rows <= _FEW_ROWS:
        yield from (f",\n    {dumps(record)}".encode() for record in table.to_pylist())
        return
    yield from threaded(_lines, table.to_batches(_BATCH_ROWS))


def _lines(batch: pa.RecordBatch) -> memoryview:
    parts, before = [], ",\n    {"
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        values, quote = _values(column)
        parts += [_text(f"{before}{dumps(name)}: {quote}"), values]
        before = f"{quote}, "
    end = _text(before.removesuffix(", ") + "}")
    lines = pc.binary_join_element_wise(*parts, end, _text(""), null_handling="replace", null_replacement="null")
    return memoryview(lines.buffers()[2] or b"")[: pc.sum(pc.binary_length(lines)).as_py() or 0]


def _text(text: str) -> pa.Scalar:
    return to_arrow([text])[0]


def _values(column: pa.Array) -> tuple[pa.Array, str]:
    """Each value as JSON text or null, and the quotes that all of them still need."""
    if pa.types.is_string(column.type):
        text = string_bytes(column)[1].tobytes()
        if not column.null_count and len(text.translate(None, _ESCAPED)) == len(text):
            return column, '"'
    elif not pa.types.is_floating(column.type) or pc.all(pc.is_finite(column), min_count=0).as_py():
        return column.cast(pa.string()), ""
    return to_arrow([dumps(value) for value in column.to_pylist()]), ""
