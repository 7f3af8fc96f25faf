"""A report as one CSV or Parquet table.

A single table is written as it is. Several are stacked under the union of their columns, with the column `table` first
and the scalars as the table `scalars`. Parquet also keeps the scalars in its metadata.
"""

from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from pyarrow import csv, parquet

from lmmcli.report.as_json import dumps
from lmmcli.report.report import SCHEMA_VERSION, Report, make_table, pieces
from lmmcli.table import to_arrow

# A spreadsheet runs a cell that starts like a formula. Plain numbers such as the label -1 are harmless, and stay.
_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def _scalars(report: Report) -> pa.Table:
    values = {"schema_version": SCHEMA_VERSION, **report.scalars}
    numbers = {name: value for name, value in values.items() if isinstance(value, int | float)}
    return make_table(
        {
            "name": list(values),
            "value": np.array([numbers.get(name, np.nan) for name in values], float),
            "text": [None if n in numbers else v if isinstance(v, str) else dumps(v) for n, v in values.items()],
        }
    )


def _stacked(report: Report) -> Iterator[pa.Table]:
    if len(report.tables) == 1:
        yield from pieces(*report.tables.values())
        return
    streams = {name: iter(pieces(table)) for name, table in report.tables.items()}
    firsts = {**{name: next(stream) for name, stream in streams.items()}, "scalars": _scalars(report)}
    schema = pa.unify_schemas([table.schema for table in firsts.values()], promote_options="permissive")
    for name, first in firsts.items():
        for table in chain([first], streams.get(name, ())):
            columns = {
                field.name: table[field.name].cast(field.type)
                if field.name in table.schema.names
                else pa.nulls(len(table), field.type)
                for field in schema
            }
            yield make_table({"table": pa.repeat(to_arrow([name])[0], len(table)), **columns})


def _defused(column: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray | pa.Array:
    if not pa.types.is_string(column.type) or not pc.any(risky := pc.match_substring_regex(column, _FORMULA)).as_py():
        return column
    risky = pc.and_not(risky, pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(risky, pc.replace_substring_regex(column, "^", "'", max_replacements=1), column)


def write_csv(report: Report, stream: BinaryIO) -> None:
    for at, table in enumerate(_stacked(report)):
        safe = pa.Table.from_arrays([*map(_defused, table.columns)], _defused(to_arrow(table.schema.names)).to_pylist())
        for start in range(0, max(1, len(safe)), 65_536):
            sink = pa.BufferOutputStream()
            csv.write_csv(safe.slice(start, 65_536), sink, csv.WriteOptions(include_header=not at and not start))
            stream.write(sink.getvalue())


def write_parquet(report: Report, stream: BinaryIO) -> None:
    tables = _stacked(report)
    first = next(tables)
    labels = [field.name for field in first.schema if pa.types.is_string(field.type)]
    schema = first.schema.with_metadata({"lmmfit": dumps({"schema_version": SCHEMA_VERSION, **report.scalars})})
    with parquet.ParquetWriter(stream, schema, use_dictionary=labels) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
