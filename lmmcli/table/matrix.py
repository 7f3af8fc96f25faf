"""A square matrix with labelled rows and columns, such as a kinship matrix."""

import os
import sys

import numpy as np
import pyarrow as pa

from lmmcli.errors import LmmError
from lmmcli.table.arrays import to_arrow
from lmmcli.table.formats import open_reader
from lmmcli.table.origin import blaming
from lmmcli.table.reader import Reader
from lmmcli.table.records import Labels, ReadOptions, Request
from lmmcli.table.selection import Selection, require
from lmmcli.table.source import DEFAULT_OPTIONS, RESIDENT_BYTES, decoded, start_survey
from lmmcli.table.spelling import Kind
from lmmcli.table.survey import stored_kind

_PANDAS_INDEX = "__index_level_0__"


def read_matrix(path: str | os.PathLike[str], options: ReadOptions = DEFAULT_OPTIONS) -> tuple[pa.Array, np.ndarray]:
    """The n row labels, and the (n, n) finite values in Fortran order, with the columns in the order of the rows."""
    reader = open_reader(path, Request(patterns=("*",)), options, RESIDENT_BYTES)
    name, header = reader.name, list(reader.header)
    if reader.schema is None:  # the label column's name is free, so it may repeat a label or be empty
        reader.header = header = ["\0", *header[1:]]
    everything = Selection(Request(labels=tuple(header[:1])), tuple(filter(None, header[1:])))
    require(name, header, everything.columns)
    with blaming(name):
        tables = reader.load(everything, sys.maxsize) or []
        size = sum(table.num_rows for _, table in tables)
        label = _label_column(reader, size)
        columns = tuple(column for column in everything.columns if column != label)
        selection = Selection(Request(labels=() if label is None else (label,)), columns)
        survey = start_survey(reader, selection, options)
        chunk = decoded(reader, selection, survey, tables)
    del tables  # as large as the matrix
    if len(columns) != size:
        raise LmmError(
            f"{name} is not a square matrix: it has {size} rows and {len(columns)} columns beside the row labels. "
            "It needs a header of labels, and the same labels in its first column."
        )
    for fault in chunk.faults.values():
        raise LmmError(fault)
    by_label = {survey.spelling.label(column.strip()) or column: column for column in columns}
    if len(by_label) < size:
        raise LmmError(f"{name} has two columns with the same label.")
    rows = list(by_label) if label is None else _row_labels(name, chunk.labels[label])
    values = np.empty((size, size), order="F")
    for position, row in enumerate(rows):
        if row not in by_label:
            spare = min(by_label.keys() - set(rows))
            raise LmmError(f"{name} has a row {row!r} but no such column, and a column {spare!r} but no such row.")
        values[:, position] = chunk.numbers[by_label[row]]
    if not np.isfinite(values).all():
        i, j = np.argwhere(~np.isfinite(values))[0]
        raise LmmError(f"{name}, row {rows[i]!r}, column {rows[j]!r}: the value is missing or infinite.")
    return to_arrow(rows), values


def _label_column(reader: Reader, rows: int) -> str | None:
    """In a typed file, the first column of text, or the one that is spare. In a text file, the first column."""
    if reader.schema is None:
        return reader.header[0]
    spare = _PANDAS_INDEX if _PANDAS_INDEX in reader.header else reader.header[0]
    texts = (field.name for field in reader.schema if stored_kind(field.type) is Kind.TEXT)
    return next(texts, spare if len(reader.header) == rows + 1 else None)


def _row_labels(name: str, labels: Labels) -> list[str]:
    if (unlabelled := np.flatnonzero(labels.codes < 0)).size:
        raise LmmError(f"{name}, row {unlabelled[0] + 1}: the row has no label.")
    levels, counts = labels.levels.to_pylist(), np.bincount(labels.codes)
    if counts.max() > 1:
        raise LmmError(f"{name} has {counts.max()} rows labelled {levels[counts.argmax()]!r}.")
    return [levels[code] for code in labels.codes.tolist()]
