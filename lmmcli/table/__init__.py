"""Files, streams and data frames to typed columns. docs/input.md gives the rules."""

from lmmcli.table.arrays import to_arrow, to_numpy
from lmmcli.table.matrix import read_matrix
from lmmcli.table.records import Chunk, Labels, ReadOptions, Request
from lmmcli.table.selection import MissingColumn
from lmmcli.table.source import Part, Source, open_source

__all__ = [
    "Chunk",
    "Labels",
    "MissingColumn",
    "Part",
    "ReadOptions",
    "Request",
    "Source",
    "open_source",
    "read_matrix",
    "to_arrow",
    "to_numpy",
]
