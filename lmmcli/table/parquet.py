"""A Parquet file, or a folder of them with hive partitions."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lmmcli.errors import LmmError
from lmmcli.table.arrays import to_arrow
from lmmcli.table.labels import TEXT_TYPES
from lmmcli.table.origin import Origin, blaming
from lmmcli.table.reader import CELL_BYTES, Piece, Reader, regrouped
from lmmcli.table.selection import Selection, require

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_CHUNKS_PER_PIECE = 8
_FEW_ROWS = 2000  # a thread for each column costs more than it saves
_BUFFER_BYTES = 1 << 26  # read buffers of all columns together, so that a huge row group is never held whole
_FORMAT = "Parquet (is it complete?)"


class _RowGroups(NamedTuple):
    """A run of row groups of one file."""

    origin: Origin
    partition: Mapping[str, str]  # the columns that the file's path gives
    strings: frozenset[str]  # the stored columns that are read as dictionaries
    groups: range
    rows_before: int

    @property
    def name(self) -> str:
        return self.origin.name

    def tables(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        with self._opened(columns, None, min(1 << 20, _BUFFER_BYTES // max(1, len(columns)))) as (file, stored):
            for table in regrouped(file.iter_batches(rows, self.groups, stored), rows):
                yield self._with_partition(table, columns)

    def read(self, columns: Sequence[str], metadata: pq.FileMetaData | None) -> pa.Table:
        with self._opened(columns, metadata, 0) as (file, stored):
            return self._with_partition(file.read(stored, use_threads=file.metadata.num_rows > _FEW_ROWS), columns)

    @contextmanager
    def _opened(
        self, columns: Sequence[str], metadata: pq.FileMetaData | None, buffer_size: int
    ) -> Iterator[tuple[pq.ParquetFile, list[str]]]:
        stored = [column for column in columns if column not in self.partition]
        strings = list(self.strings.intersection(stored))
        with blaming(self.name, _FORMAT), self.origin.open() as raw:
            file = pq.ParquetFile(
                raw, metadata=metadata, read_dictionary=strings, buffer_size=buffer_size, pre_buffer=False
            )
            yield file, stored

    def _with_partition(self, table: pa.Table, columns: Sequence[str]) -> pa.Table:
        for key, value in self.partition.items():
            if key in columns:
                codes = to_arrow(np.zeros(table.num_rows, np.int32))
                table = table.append_column(key, pa.DictionaryArray.from_arrays(codes, to_arrow([value]), safe=False))
        return table


class _File:
    """What the footer and the path of one file tell."""

    def __init__(self, origin: Origin, partition: Mapping[str, str], keep_footer: bool) -> None:
        with blaming(origin.name, _FORMAT), origin.open() as raw:
            file = pq.ParquetFile(raw)
            schema, metadata = file.schema_arrow, file.metadata
        names = schema.names
        self.origin = origin
        self.partition = {key: value for key, value in partition.items() if key not in names}
        self.strings = frozenset(name for name, kind in zip(names, schema.types, strict=True) if kind in TEXT_TYPES)
        self.sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        self.footer = metadata if keep_footer else None
        for key in self.partition:
            schema = schema.append(pa.field(key, pa.string()))
        self.schema = schema

    def read(self, columns: Sequence[str]) -> pa.Table:
        return self._run(range(len(self.sizes)), 0).read(columns, self.footer)

    def runs(self, rows: int) -> Iterator[_RowGroups]:
        """Runs of row groups of at least this many rows, but for the last."""
        first = before = count = 0
        for end, size in enumerate(self.sizes, 1):
            count += size
            if count >= rows or (count and end == len(self.sizes)):
                yield self._run(range(first, end), before)
                first, before, count = end, before + count, 0

    def _run(self, groups: range, rows_before: int) -> _RowGroups:
        return _RowGroups(self.origin, self.partition, self.strings, groups, rows_before)


class ParquetReader(Reader):
    """Parquet files that hold one table between them. The first gives the header."""

    def __init__(self, name: str, origins: Sequence[tuple[Origin, Mapping[str, str]]]) -> None:
        self.name = name
        self._files = [_File(origin, partition, len(origins) == 1) for origin, partition in origins]
        self.schema = self._files[0].schema
        self.header = self._files[0].schema.names

    def load(self, selection: Selection, limit: int) -> list[tuple[str, pa.Table]] | None:
        columns = selection.columns
        if sum(sum(file.sizes) for file in self._files) * len(columns) * CELL_BYTES > limit // 2:  # cheap to read again
            return None
        return [(file.origin.name, file.read(columns)) for file in self._checked(columns)]

    def pieces(self, selection: Selection, rows: int) -> Sequence[Piece]:
        return [run for file in self._checked(selection.columns) for run in file.runs(_CHUNKS_PER_PIECE * rows)]

    def _checked(self, columns: Sequence[str]) -> list[_File]:
        for file in self._files[1:]:
            require(file.origin.name, file.schema.names, columns)
        return self._files


def open_folder(name: str) -> ParquetReader:
    """The Parquet files under a folder, in sorted order. Names that start with . or _ are writers' bookkeeping."""

    def fail(error: OSError) -> None:
        raise error

    root, paths = Path(name), []
    with blaming(name):
        for folder, folders, files in os.walk(root, onerror=fail, followlinks=True):
            folders[:] = [entry for entry in folders if entry[0] not in "._" or "=" in entry]
            paths += [Path(folder, entry) for entry in files if entry[0] not in "._"]
        paths = sorted(filter(_is_parquet, paths))
    if not paths:
        raise LmmError(f"{name} is a folder without Parquet files.")
    reader = ParquetReader(name, [(Origin(str(p), p.absolute()), _partition(p.relative_to(root))) for p in paths])
    reader.files = tuple(paths)
    return reader


def _is_parquet(path: Path) -> bool:
    return path.suffix in (".parquet", ".pq") or (path.is_file() and Origin(str(path), path).head(4) == b"PAR1")


def _partition(relative: Path) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in relative.parent.parts if "=" in folder)
    return {unquote(key): "" if value == _HIVE_NULL else unquote(value) for key, value in pairs}
