"""Choosing the reader for an input, by its content. Each reader but that of text is imported only when needed."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from lmmcli.errors import LmmError, UsageError
from lmmcli.table.delimited import DelimitedReader
from lmmcli.table.origin import Origin, blaming, open_origin
from lmmcli.table.reader import Reader
from lmmcli.table.records import ReadOptions, Request
lazy from lmmcli.table.frame import FrameReader
lazy from lmmcli.table.ipc import IpcReader
lazy from lmmcli.table.parquet import ParquetReader, open_folder

_DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}
_FOREIGN = {
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"X\n\x00\x00": "an R object",
    b"RDX3\n": "an R workspace",
    b"$FL2": "an SPSS file",
    b"<stata_dta>": "a Stata file",
    b"FEA1": "a Feather file of version 1",
    b"SQLite format": "an SQLite database",
}


def open_reader(data: Any, request: Request, options: ReadOptions, memory: int) -> Reader:
    """`memory` bounds the bytes of a pipe or a compressed file that are kept in memory."""
    options = _checked(options)
    if not isinstance(data, str | os.PathLike):
        return FrameReader(data, request)
    path = os.fspath(data)
    if path != "-" and os.path.isdir(path):
        return open_folder(path)
    origin = open_origin(path, memory)
    with blaming(origin.name):
        reader = _file_reader(origin, request, options, memory)
    reader.files = (Path(path),) if path != "-" and os.path.isfile(path) else ()
    return reader


def _file_reader(origin: Origin, request: Request, options: ReadOptions, memory: int) -> Reader:
    magic = origin.head(16)
    if re.match(rb"PAR1[^\t -~]", magic):  # and not a header that starts with the gene PAR1
        return ParquetReader(origin.name, [(origin, {})])
    if magic.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        return IpcReader(origin)
    for prefix, what in _FOREIGN.items():
        if magic.startswith(prefix):
            raise LmmError(f"{origin.name} is {what}. Save the table as CSV or Parquet.")
    return DelimitedReader(
        origin.transcoded(options.encoding, memory) if options.encoding else origin, request, options
    )


def _checked(options: ReadOptions) -> ReadOptions:
    if options.decimal not in (None, ".", ","):
        raise UsageError(f"--decimal must be '.' or ',', not {options.decimal!r}.")
    if options.delimiter is None:
        return options
    delimiter = _DELIMITER_NAMES.get(options.delimiter, options.delimiter)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise UsageError(f"--delimiter must be one ASCII character, 'tab' or 'space', not {options.delimiter!r}.")
    return replace(options, delimiter=delimiter)
