"""An input as chunks of typed columns: one that is kept, or many that are streamed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from lmmcli.errors import LmmError
from lmmcli.notes import Note
from lmmcli.table.decode import Decoder, concatenated
from lmmcli.table.formats import open_reader
from lmmcli.table.labels import lookalikes
from lmmcli.table.origin import blaming
from lmmcli.table.reader import CELL_BYTES, Piece, Reader
from lmmcli.table.records import Chunk, ReadOptions, Request
from lmmcli.table.selection import Selection, select
from lmmcli.table.spelling import Kind, Spelling
from lmmcli.table.survey import Survey

RESIDENT_BYTES = 1 << 28
CHUNK_ROWS = 1 << 19
_CHUNK_BYTES = 1 << 26
DEFAULT_OPTIONS = ReadOptions()
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}
_UNITS = {Kind.DATE: "days since 1970-01-01 UTC", Kind.DURATION: "seconds"}


class Part(ABC):
    """Consecutive rows that can be pickled, and read by a worker alone."""

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]:
        """The rows in order, as often as it is called."""


@dataclass(frozen=True)
class _Resident(Part):
    chunk: Chunk

    def chunks(self) -> Iterator[Chunk]:
        yield self.chunk


@dataclass(frozen=True)
class _Streamed(Part):
    piece: Piece
    columns: tuple[str, ...]
    rows: int
    decoder: Decoder

    def chunks(self) -> Iterator[Chunk]:
        before = self.piece.rows_before
        for table in self.piece.tables(self.columns, self.rows):
            yield self.decoder.decode(table, self.piece.name, before)
            before += table.num_rows


@dataclass(frozen=True)
class Source:
    """An opened input with at least one row."""

    name: str
    header: Sequence[str]  # all its columns, used or not
    parts: Sequence[Part]
    matched: tuple[str, ...]  # the columns that only a pattern asked for, in the input's order
    notes: Sequence[Note]
    files: tuple[Path, ...]  # the regular files that it reads
    resident: bool  # one part with one chunk, which is kept in memory

    def chunks(self) -> Iterator[Chunk]:
        for part in self.parts:
            yield from part.chunks()

    def whole(self) -> Chunk:
        return concatenated(list(self.chunks()))


def open_source(
    data: Any,
    request: Request,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    resident_bytes: int = RESIDENT_BYTES,
    chunk_rows: int = CHUNK_ROWS,
) -> Source:
    """Open a path, "-", a pyarrow table or a data frame.

    Used columns that take up to `resident_bytes` are read now and kept. Larger ones are streamed on each pass, in
    chunks of about `chunk_rows` rows, or fewer if there are many columns.
    """
    reader = open_reader(data, request, options, resident_bytes)
    selection = select(reader.name, reader.header, request)
    survey = start_survey(reader, selection, options)
    with blaming(reader.name):
        tables = reader.load(selection, resident_bytes)
        parts: Sequence[Part]
        if tables is None:
            rows = max(1, min(chunk_rows, _CHUNK_BYTES // (CELL_BYTES * max(1, len(selection.columns)))))
            parts, first = _streamed(reader, selection, survey, rows)
        else:
            first = decoded(reader, selection, survey, tables)
            parts = [_Resident(first)]
    notes = [*reader.notes, *_notes(first, survey), *(_summary_row(first) if tables else ())]
    return Source(reader.name, reader.header, parts, selection.matched, notes, reader.files, tables is not None)


def held_in_memory(source: Source, chunk: Chunk | None = None) -> Source:
    """The source as one kept chunk: all its rows, or those given."""
    return replace(source, parts=[_Resident(source.whole() if chunk is None else chunk)], resident=True)


def start_survey(reader: Reader, selection: Selection, options: ReadOptions) -> Survey:
    return Survey(selection, Spelling(options.decimal or reader.decimal, options.na), reader.schema)


def decoded(reader: Reader, selection: Selection, survey: Survey, tables: Sequence[tuple[str, pa.Table]]) -> Chunk:
    """All the tables of an input, each with the name of its file, as one chunk."""
    if not any(table.num_rows for _, table in tables):
        raise _no_rows(reader)
    for _, table in tables:
        survey.add(table)
    decoder = _decoder(selection, survey)
    chunks, before = [], dict.fromkeys((name for name, _ in tables), 0)
    for name, table in tables:
        chunks.append(decoder.decode(table, name, before[name]))
        before[name] += table.num_rows
    return concatenated(chunks)


def _streamed(reader: Reader, selection: Selection, survey: Survey, rows: int) -> tuple[list[Part], Chunk]:
    """The parts and the first chunk. Columns that the first chunk leaves undecided cost a pass of their own."""
    pieces, columns = reader.pieces(selection, rows), selection.columns
    name, first = next(((p.name, table) for p in pieces for table in p.tables(columns, rows)), ("", None))
    if first is None:
        raise _no_rows(reader)
    survey.add(first)
    if undecided := survey.undecided():
        survey.forget(undecided)
        for piece in pieces:
            for table in piece.tables(undecided, rows):
                survey.add(table)
    decoder = _decoder(selection, survey)
    return [_Streamed(piece, columns, rows, decoder) for piece in pieces], decoder.decode(first, name, 0)


def _no_rows(reader: Reader) -> LmmError:
    return LmmError(f"{reader.name} has a header but no data rows.")


def _decoder(selection: Selection, survey: Survey) -> Decoder:
    request = selection.request
    kinds = {name: tally.kind for name, tally in survey.tallies.items()}
    factors = [n for n in request.either if kinds[n] in (Kind.TEXT, Kind.BOOLEAN) or n in survey.categorical]
    numeric = [name for name in request.either if name not in factors]
    return Decoder(
        numbers=tuple(dict.fromkeys((*request.numbers, *numeric))),
        labels=tuple(dict.fromkeys((*request.labels, *factors))),
        matched=selection.matched,
        could_be_labels=frozenset(numeric).difference(request.numbers),
        kinds=kinds,
        spelling=survey.spelling,
        verbatim=request.verbatim,
    )


def _notes(chunk: Chunk, survey: Survey) -> Iterator[Note]:
    for name, tally in survey.tallies.items():
        if name not in chunk.numbers or not tally.rows.total():
            continue
        if tally.kind in _UNITS:
            yield Note("time_unit", f"Column {name!r} is used as a number, in {_UNITS[tally.kind]}.")
        elif survey.typed and tally.from_text and name in survey.request.either:
            yield Note(
                "text_as_numbers",
                f"Column {name!r} is stored as text but holds numbers, and is used as a number. "
                f"--factor {name} makes it categorical.",
            )
    for name, labels in chunk.labels.items():
        if groups := lookalikes(labels.levels):
            shown = "; ".join(" and ".join(map(repr, group)) for group in groups[:3])
            more = f"; {len(groups) - 3} more such sets" if len(groups) > 3 else ""
            yield Note(
                "similar_labels",
                f"Column {name!r} has labels that differ only in case or form, and are kept apart: {shown}{more}.",
            )


def _summary_row(whole: Chunk) -> Iterator[Note]:
    """A spreadsheet's last row of totals would pass for an observation in a group of its own."""
    for name, labels in whole.labels.items():
        code = int(labels.codes[-1])
        label = labels.levels[code].as_py() if code >= 0 else ""
        if label.casefold().rstrip(":") in _SUMMARIES and code not in labels.codes[:-1]:
            message = f"The last row, {whole.size}, has {label!r} in column {name!r}. Remove it if it is not data."
            yield Note("summary_row", message)
