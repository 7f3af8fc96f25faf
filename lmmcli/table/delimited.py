"""CSV and its relatives: one typed parse of a clean file, and a tolerant one only where that fails."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import csv
lazy import pyarrow.compute as pc

from lmmcli.errors import LmmError
from lmmcli.table.arrays import to_arrow
from lmmcli.table.layout import Layout, find_decimal, find_layout
from lmmcli.table.origin import Origin, blaming, wrong_encoding
from lmmcli.table.reader import CELL_BYTES, Piece, Reader
from lmmcli.table.records import ReadOptions, Request
from lmmcli.table.selection import Selection, matching
from lmmcli.table.spelling import ISO_DATE, Spelling

_TEXT = pa.dictionary(pa.int32(), pa.string())
_FLOAT = pa.float64()
_STREAM_BYTES = 1 << 26  # the most text that streaming holds at once
_WHOLE_BYTES = 1 << 28  # the most text that is parsed in one call


class DelimitedReader(Reader):
    """A text file in UTF-8."""

    def __init__(self, origin: Origin, request: Request, options: ReadOptions) -> None:
        self.origin, self.name = origin, origin.name
        self.layout = find_layout(origin, request, options)
        self.header = self.layout.header
        self.decimal = options.decimal
        if self.decimal is None:
            numeric = {*request.numbers, *request.either, *matching(self.header, request.patterns)}
            positions = [position for position, column in enumerate(self.header) if column in numeric]
            self.decimal, self.notes = find_decimal(self.name, self.layout, positions)
        self.spelling = Spelling(self.decimal, options.na)

    def load(self, selection: Selection, limit: int) -> list[tuple[str, pa.Table]] | None:
        columns = selection.columns
        size = self.origin.size - self.layout.start
        if size / self.layout.line_bytes * len(columns) * CELL_BYTES > limit:
            return None
        piece = self._piece(selection)
        if size > _WHOLE_BYTES:
            return [(self.name, table) for table in piece.tables(columns, size)]
        return [(self.name, piece.parse(self.origin.mapped().slice(self.layout.start), columns, 0))] if size else []

    def pieces(self, selection: Selection, rows: int) -> Sequence[Piece]:
        return [self._piece(selection)]

    def _piece(self, selection: Selection) -> _Text:
        positions = {column: position for position, column in enumerate(self.header)}
        labels = {*selection.request.labels, *selection.request.verbatim}
        types = {c: _TEXT if c in labels else self._likely_type(positions[c]) for c in selection.columns}
        return _Text(self.origin, self.layout, self.spelling, positions, types)

    def _likely_type(self, position: int) -> pa.DataType:
        """The type under which the column's first value parses. The parser checks the others."""
        for row in self.layout.sample:
            cell = row[position]
            if cell in self.spelling.no_number:
                continue
            if self.spelling.number(cell) is not None:
                return _FLOAT
            date = ISO_DATE.fullmatch(cell)
            return pa.timestamp("us", date["zone"] and "UTC") if date else _TEXT
        return _FLOAT


class _Text(NamedTuple):
    """The data rows of a text file."""

    origin: Origin
    layout: Layout
    spelling: Spelling
    positions: Mapping[str, int]
    types: Mapping[str, pa.DataType]
    rows_before: int = 0

    @property
    def name(self) -> str:
        return self.origin.name

    def tables(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        done = 0
        with blaming(self.name):
            for block in self._blocks(min(rows * self.layout.line_bytes, _STREAM_BYTES)):
                table = self.parse(block, columns, done)
                done += table.num_rows
                if table.num_rows:
                    yield table

    def parse(self, block: pa.Buffer, columns: Sequence[str], rows_before: int) -> pa.Table:
        """Whole lines as a table. A column that does not parse as numbers or time stamps comes as text."""
        types = {column: self.types[column] for column in columns}
        table = self._typed(block, types)
        # An empty row either stops the parser or leaves a null in every column of numbers.
        if table is None or all(table[column].null_count for column in columns if types[column] != _TEXT):
            tidy = self._without_empty_rows(block)
            if tidy.size < block.size:
                block, table = tidy, self._typed(tidy, types)
        return self._tolerant(block, types, rows_before) if table is None else table

    def _blocks(self, size: int) -> Iterator[pa.Buffer]:
        start, end = self.layout.start, self.origin.size
        with self.origin.open() as file:
            while start < end:
                text = file.read_at(min(size, end - start), start)
                cut = len(text) if len(text) < size or start + size == end else _last_row_end(text, self.layout.newline)
                if cut:
                    yield pa.py_buffer(text).slice(0, cut)
                elif text:
                    size *= 2
                else:
                    raise LmmError(f"{self.name} became shorter while it was being read.")
                start += cut

    def _typed(self, block: pa.Buffer, types: Mapping[str, pa.DataType]) -> pa.Table | None:
        # Each block costs a task and a dictionary for each column, so wide files get blocks of many rows.
        block_size = min(max(block.size // 16, 1 << 20, 1000 * self.layout.line_bytes), _STREAM_BYTES)
        with suppress(pa.ArrowInvalid):
            return self._read(block, types, block_size, threads=block.size > block_size)
        return None

    def _tolerant(self, block: pa.Buffer, types: Mapping[str, pa.DataType], rows_before: int) -> pa.Table:
        ragged = []

        def refuse(row: Any) -> str:
            ragged.append(row)
            return "error"

        as_text = {column: _TEXT if kind == _TEXT else pa.string() for column, kind in types.items()}
        try:
            table = self._read(
                block, as_text, _STREAM_BYTES, threads=False, newlines_in_values=True, invalid_row_handler=refuse
            )
        except pa.ArrowInvalid as error:
            if ragged:
                raise LmmError(self._ragged(ragged[0], rows_before)) from error
            if "UTF8" in str(error):
                raise LmmError(wrong_encoding(self.name)) from error
            raise
        missing = to_arrow(list(self.spelling.no_number))
        columns = [self._floats(table[c], missing) if kind == _FLOAT else table[c] for c, kind in types.items()]
        return pa.Table.from_arrays(columns, list(types)) if types else table

    def _floats(self, column: pa.ChunkedArray, missing: pa.Array) -> pa.ChunkedArray:
        """The column as floats if all its trimmed cells are numbers or missing, and else unchanged."""
        text = pc.utf8_trim_whitespace(column)
        text = pc.if_else(pc.is_in(text, missing), pa.nulls(1, pa.string())[0], text)
        if self.spelling.decimal == ",":  # a point is then no part of a number
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        with suppress(pa.ArrowInvalid):
            return text.cast(_FLOAT)
        return column

    def _read(
        self, block: pa.Buffer, types: Mapping[str, pa.DataType], block_size: int, threads: bool, **parsing: Any
    ) -> pa.Table:
        # Columns go by position, as names may repeat. With none wanted, the first is read to count the rows.
        wanted = {str(self.positions[column]): kind for column, kind in types.items()} or {"0": pa.binary()}
        names = list(map(str, range(len(self.layout.header))))
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(use_threads=threads, block_size=block_size, column_names=names),
            csv.ParseOptions(delimiter=self.layout.delimiter, **parsing),
            csv.ConvertOptions(
                column_types=wanted,
                include_columns=list(wanted),
                null_values=list(self.spelling.no_number),
                decimal_point=self.spelling.decimal or ".",
            ),
        )
        return table.rename_columns(list(types)) if types else table.select([])

    def _without_empty_rows(self, block: pa.Buffer) -> pa.Buffer:
        newline = self.layout.newline
        filler = rb'(?:[ \t\x1a%b]|"")++\r?' % re.escape(self.layout.delimiter.encode())
        text = re.sub(rb"%b%b(?=%b|\Z)" % (newline, filler, newline), b"", newline + memoryview(block))
        return block if len(text) > block.size else pa.py_buffer(text[1:] or newline)

    def _ragged(self, row: Any, rows_before: int) -> str:
        delimiter = self.layout.delimiter
        cause = (
            f"A cell that holds {delimiter!r} must be in double quotes"
            if row.actual_columns > row.expected_columns
            else "Remove any note below the table, and check that the file is complete and its quotes are closed"
        )
        return (
            f"{self.name}, row {rows_before + row.number}: {row.text[:60]!r} has {row.actual_columns} "
            f"cell{'s' * (row.actual_columns != 1)}, but the header has {row.expected_columns}. "
            f"{cause}; if {delimiter!r} is not the separator, give --delimiter."
        )


def _last_row_end(text: bytes, newline: bytes) -> int:
    """The offset after the last line break outside quotes, or 0 if more text is needed to find one."""
    last = cut = text.rfind(newline) + 1
    quotes = text.count(b'"', 0, cut) if b'"' in text else 0
    while cut and quotes % 2:
        previous = text.rfind(newline, 0, text.rfind(b'"', 0, cut)) + 1
        quotes -= text.count(b'"', previous, cut)
        cut = previous
    # A quote that stays open for a megabyte is a stray one, such as an inch sign.
    return cut or (last if len(text) > 1 << 20 else 0)
