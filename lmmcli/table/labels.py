"""Any Arrow column to Labels."""

import string
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from lmmcli.table.arrays import distinct, filled, from_string_bytes, present, string_bytes, to_arrow, to_numpy
from lmmcli.table.records import Labels
from lmmcli.table.spelling import Spelling, trimmed

TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_FEW = 2000  # levels that Python handles in about a millisecond
_HOUR_END = len("2024-01-31 10")


def with_dictionaries(table: pa.Table) -> pa.Table:
    """The table with its plain text encoded, as the readers of CSV and Parquet deliver it."""
    for at, field in enumerate(table.schema):
        if field.type in TEXT_TYPES and table.num_rows:
            table = table.set_column(at, field.name, pa.chunked_array(c.dictionary_encode() for c in table[at].chunks))
    return table


def as_written(column: pa.ChunkedArray) -> Labels:
    """The column's values as text, exactly as they stand."""
    return merged([_encoded(chunk) for chunk in column.chunks])


def to_labels(column: pa.ChunkedArray, spelling: Spelling) -> Labels:
    """The column's labels, trimmed, and with the spellings of a missing label as code -1."""
    labels = as_written(column)
    if _plainly_clean(labels.levels, spelling):
        return labels
    return relabelled(labels, [spelling.label(trimmed(level)) for level in labels.levels.to_pylist()])


def merged(pieces: Sequence[Labels]) -> Labels:
    """The pieces end to end, on one dictionary."""
    if len(pieces) <= 1:
        return pieces[0] if pieces else Labels(np.empty(0, np.int32), to_arrow([]))
    mappings, levels = distinct([piece.levels for piece in pieces])
    codes = np.empty(sum(len(piece.codes) for piece in pieces), np.int32)
    start = 0
    for piece, mapping in zip(pieces, mappings, strict=True):
        _recoded(piece.codes, mapping, out=codes[start : start + len(piece.codes)])
        start += len(piece.codes)
    return Labels(codes, levels, all(piece.ordered for piece in pieces))


def relabelled(labels: Labels, names: Sequence[str | None]) -> Labels:
    """The labels with a new name for each level. Levels of one name merge, and those named None become missing."""
    index = {name: code for code, name in enumerate(dict.fromkeys(name for name in names if name is not None))}
    mapping = np.array([-1 if name is None else index[name] for name in names], np.int32)
    return Labels(_recoded(labels.codes, mapping), to_arrow(list(index)), labels.ordered)


def lookalikes(levels: pa.Array) -> list[list[str]]:
    """The sets of levels that differ only in case or, among few levels, in character width or a final period."""
    if len(levels) > _FEW and not _may_differ_in_case(levels):
        return []
    groups: dict[str, list[str]] = {}
    for level in levels.to_pylist():
        groups.setdefault(unicodedata.normalize("NFKC", level).casefold().removesuffix("."), []).append(level)
    return [sorted(group) for group in groups.values() if len(group) > 1]


def _may_differ_in_case(levels: pa.Array) -> bool:
    offsets, data = string_bytes(levels)
    text = data.tobytes()
    if not text.isascii():
        return True
    if not any(ord(letter) in text and ord(letter.lower()) in text for letter in string.ascii_uppercase):
        return False
    return len(distinct([from_string_bytes(offsets, text.lower())])[1]) < len(levels)


def _recoded(codes: np.ndarray, mapping: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    return np.append(mapping, np.int32(-1)).take(codes, out=out, mode="wrap")


def _plainly_clean(levels: pa.Array, spelling: Spelling) -> bool:
    """Whether their lengths and a few bytes show that no level is padded, missing, a time stamp or a decimal."""
    offsets, data = string_bytes(levels)
    lengths = np.diff(offsets)
    if not lengths.all() or (spelling.decimal == "," and ord(",") in data):
        return False
    first, last = data[offsets[:-1]], data[offsets[1:] - 1]
    printable = (np.minimum(first, last) > ord(" ")) & (np.maximum(first, last) <= ord("~"))
    suspect = ~printable | ((last == ord("0")) & (data[offsets[1:] - np.minimum(lengths, 2)] == ord(".")))
    suspect[lengths > _HOUR_END] |= data[offsets[:-1][lengths > _HOUR_END] + _HOUR_END] == ord(":")
    for text in filter(None, map(str.encode, spelling.no_label)):
        suspect |= (first == text[0]) & (last == text[-1]) & (lengths == len(text))
    return not suspect.any()


def _encoded(array: pa.Array) -> Labels:
    kind = array.type
    if pa.types.is_null(kind):
        return Labels(np.full(len(array), -1, np.int32), to_arrow([]))
    if pa.types.is_boolean(kind):
        return Labels(filled(array, np.int32, -1), to_arrow(["FALSE", "TRUE"]))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_timestamp(kind):
        return _encoded_numbers(array)
    if not pa.types.is_dictionary(kind):
        return _encoded(array.dictionary_encode())
    codes, levels = filled(array.indices, np.int32, -1), array.dictionary
    if levels.null_count or levels.type not in TEXT_TYPES:
        return relabelled(Labels(codes, levels, kind.ordered), _texts(levels))
    levels = levels.cast(pa.string()) if pa.types.is_string_view(levels.type) else levels
    return Labels(codes, from_string_bytes(*string_bytes(levels)), kind.ordered)


def _encoded_numbers(array: pa.Array) -> Labels:
    """Only the distinct values are turned into text."""
    values = to_numpy(array)
    known = present(array) & (values == values)
    if known.all():
        (codes,), levels = distinct([to_arrow(values)])
    else:
        codes = np.full(len(values), -1, np.int32)
        (codes[known],), levels = distinct([to_arrow(values[known])])
    if pa.types.is_integer(array.type) and len(levels) > _FEW:
        return Labels(codes, levels.cast(pa.string()))
    return relabelled(Labels(codes, levels), _texts(levels.view(array.type)))


def _texts(values: pa.Array) -> list[str | None]:
    kind = values.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        texts = [str(int(value)) if value.is_integer() else str(value) for value in to_numpy(values)]
    elif pa.types.is_timestamp(kind):
        texts = np.datetime_as_string(to_numpy(values).view(f"M8[{kind.unit}]")).tolist()
    elif pa.types.is_boolean(kind):
        texts = ["TRUE" if value else "FALSE" for value in to_numpy(values)]
    else:
        return values.cast(pa.string()).to_pylist()
    return [text if known else None for text, known in zip(texts, present(values), strict=True)]
