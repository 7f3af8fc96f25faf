"""Learning from the head of a text file where its header is, and what separates cells and decimals."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from lmmcli.errors import LmmError
from lmmcli.notes import Note
from lmmcli.table.origin import Origin, wrong_encoding
from lmmcli.table.records import ReadOptions, Request
from lmmcli.table.selection import matching
from lmmcli.table.spelling import DECIMAL_COMMA, MAYBE_THOUSANDS, Spelling, trimmed

_DELIMITERS = ",\t;| "
_HEAD_BYTES = 1 << 16
_HEADER_ROWS = 200  # how far down the header may be
_SAMPLE_ROWS = 100
_BOM = b"\xef\xbb\xbf"


class Layout(NamedTuple):
    """The shape of a delimited file."""

    delimiter: str
    newline: bytes  # the last byte of a line
    header: Sequence[str]  # one name for each cell of a data row; "" where there is none
    start: int  # the offset of the first byte after the header
    sample: Sequence[Sequence[str]]  # the first data rows, trimmed
    line_bytes: int  # their mean length

    def cells(self, positions: Sequence[int]) -> list[str]:
        return [row[position] for row in self.sample for position in positions]


class _Candidate(NamedTuple):
    """A row that may be the header."""

    score: tuple[int, bool]  # the named columns found, and whether a pattern matches
    delimiter: str
    cells: list[str]
    end: int  # the lines up to and including it


def find_layout(origin: Origin, request: Request, options: ReadOptions) -> Layout:
    """The header is the first row, under any delimiter, that holds the most of the requested names."""
    raw = _head_lines(origin)
    lines = [line.decode(errors="replace") for line in (raw[0].removeprefix(_BOM), *raw[1:])] if raw else []
    if lines and "\0" in lines[0]:
        raise LmmError(wrong_encoding(origin.name))
    best = _best_header(lines, request, options.delimiter)
    if best is None:
        raise LmmError(f"{origin.name} is empty.")
    if best.score[0] < len(request.named):
        _explain_header(origin.name, best, options)
    body = lines[best.end :]
    rows = [cells for cells, _ in islice(_rows(body, best.delimiter), _SAMPLE_ROWS)]
    header = _aligned(best, rows, quoted=bool(body) and body[0].startswith('"'))
    return Layout(
        best.delimiter,
        b"\r" if raw[best.end - 1].endswith(b"\r") else b"\n",
        header,
        sum(map(len, raw[: best.end])),
        [row for row in rows if len(row) == len(header)],
        max(1, sum(map(len, body)) // max(1, len(body))),
    )


def find_decimal(name: str, layout: Layout, positions: Sequence[int]) -> tuple[str | None, list[Note]]:
    """The decimal mark that these columns show in the head, or None if they show none."""
    cells, plain = layout.cells(positions), Spelling(".", ())
    commas = [cell for cell in cells if "," in cell and DECIMAL_COMMA.fullmatch(cell)]
    if not commas and layout.delimiter != ";":
        return ("." if any("." in cell for cell in cells) else None), []
    points = [cell for cell in cells if "." in cell and plain.number(cell) is not None]
    sure_points, sure_commas = (sum(not MAYBE_THOUSANDS.fullmatch(c) for c in group) for group in (points, commas))
    if sure_points or sure_commas:
        return ("," if sure_commas > sure_points else "."), []
    if commas and (points or layout.delimiter != ";"):
        raise LmmError(
            f"{name}: {commas[0]!r} may have a decimal comma or a thousands separator. "
            "Give --decimal ',' for the first; for the second, save the numbers without separators."
        )
    if points:
        message = f"{name}: the point in {points[0]} is read as a decimal mark. --decimal '.' confirms that."
        return ".", [Note("decimal_assumed", message)]
    return ("," if commas else None), []


def _head_lines(origin: Origin) -> list[bytes]:
    """Whole lines from the start of the file: a few at least, however wide they are."""
    size = _HEAD_BYTES
    while True:
        head = origin.head(size)
        lines = head.splitlines(keepends=True)
        if len(head) < size:
            return lines
        if len(lines) > 3:
            return lines[:-1]
        size *= 2


def _rows(lines: Sequence[str], delimiter: str) -> Iterator[tuple[list[str], int]]:
    """The trimmed cells of each row that is not empty, and the lines read so far."""
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        for row in reader:
            if any(cells := list(map(trimmed if '"' in "".join(row) else str.strip, row))):
                yield cells, reader.line_num
    except csv.Error:  # a cell too long for the parser, as a wide line is under the wrong delimiter
        return


def _best_header(lines: Sequence[str], request: Request, delimiter: str | None) -> _Candidate | None:
    named = set(request.named)
    perfect = (len(named), bool(request.patterns))
    found = []
    for mark in delimiter or _DELIMITERS:
        best = None
        for cells, end in islice(_rows(lines, mark), _HEADER_ROWS):
            score = (len(named.intersection(cells)), bool(matching(cells, request.patterns)))
            candidate = _Candidate(score, mark, cells, end)
            if score == perfect and named:
                return candidate
            if best is None or _rank(candidate, named) > _rank(best, named):
                best = candidate
            if score == perfect:
                break
        if best and (mark != " " or delimiter or best.score[0]):  # any sentence has spaces
            found.append(best)
    return max(found, key=lambda candidate: (_rank(candidate, named), len(candidate.cells)), default=None)


def _rank(candidate: _Candidate, named: set[str]) -> tuple[tuple[int, bool], int]:
    """Names in another case break ties, so that the error about them can suggest the right ones."""
    return candidate.score, len({name.casefold() for name in named}.intersection(map(str.casefold, candidate.cells)))


def _explain_header(name: str, best: _Candidate, options: ReadOptions) -> None:
    """Raise if columns are absent because the header itself was misread."""
    if any("\ufffd" in cell for cell in best.cells):
        raise LmmError(wrong_encoding(name))
    if len(best.cells) == 1 and not best.score[0]:
        tried = repr(options.delimiter) if options.delimiter else "a comma, tab, semicolon, bar or space"
        raise LmmError(
            f"{name} has no header with the columns wanted, separated by {tried}. "
            f"It starts with {best.cells[0][:60]!r}. Name its separator with --delimiter."
        )


def _aligned(header: _Candidate, rows: Sequence[Sequence[str]], quoted: bool) -> list[str]:
    """The header fitted to the data rows, which may end in more or fewer delimiters, or start with R's row names."""
    names = header.cells
    widths = {len(row) for row in rows}
    if len(widths) != 1:
        return names
    width = widths.pop()
    if not any(names[width:]) and not any(any(row[len(names) :]) for row in rows):
        return (names + [""] * width)[:width]
    # Unquoted decimal commas also lengthen every row, so between commas a row name must be quoted.
    row_names = len({row[0] for row in rows}) == len(rows) and (quoted or header.delimiter != ",")
    return ["", *names] if width == len(names) + 1 and row_names else names
