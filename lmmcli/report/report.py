"""What a command has to say, in any format."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from lmmcli.notes import Note
from lmmcli.table import to_arrow

SCHEMA_VERSION = 1


@dataclass(frozen=True)
class Report:
    scalars: Mapping[str, Any]  # JSON values; a few are lists or objects
    tables: Mapping[str, pa.Table | Iterable[pa.Table]]  # a long one may come in pieces, at least one, read once
    notes: Iterable[Note] = ()  # read after the tables, so that a stream may add to them
    heading: list[str] = field(default_factory=list)  # the text format's first lines


def make_table(columns: Mapping[str, Any]) -> pa.Table:
    """From numpy arrays, lists of text and Arrow arrays. NaN becomes null."""
    arrays = [c if isinstance(c, pa.Array | pa.ChunkedArray) else to_arrow(c) for c in columns.values()]
    return pa.Table.from_arrays(arrays, names=list(columns))


def pieces(table: pa.Table | Iterable[pa.Table]) -> Iterable[pa.Table]:
    return [table] if isinstance(table, pa.Table) else table
