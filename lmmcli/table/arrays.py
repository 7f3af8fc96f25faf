"""Arrow arrays to and from numpy, through their buffers: pyarrow's own conversions import pandas."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa


def to_numpy(array: pa.Array) -> np.ndarray:
    """The values of a primitive array, without a copy except for booleans. Null slots hold arbitrary values."""
    kind = array.type
    if pa.types.is_boolean(kind):
        return _bits(array, 1)
    letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
    dtype = np.dtype(f"{letter}{kind.byte_width}")
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def to_arrow(values: np.ndarray | Sequence[str | None]) -> pa.Array:
    """An Arrow array of floats (NaN becomes null), integers, booleans or strings (None becomes null)."""
    if not isinstance(values, np.ndarray):
        return _strings(values)
    if values.dtype.kind in "OUT":
        return _strings(values.tolist())
    data = _bitmap(values) if values.dtype.kind == "b" else pa.py_buffer(np.ascontiguousarray(values))
    validity = _validity(np.isnan(values)) if values.dtype.kind == "f" else None
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def present(array: pa.Array) -> np.ndarray:
    """Which slots are not null."""
    return _bits(array, 0) if array.null_count else np.ones(len(array), bool)


def filled(array: pa.Array, dtype: type, missing: float) -> np.ndarray:
    """The values of a primitive array as `dtype`, with `missing` in the null slots."""
    values: np.ndarray = to_numpy(array).astype(dtype, copy=False)
    return np.where(present(array), values, dtype(missing)) if array.null_count else values


def joined(pieces: Sequence[np.ndarray], dtype: type) -> np.ndarray:
    """The pieces end to end. A single piece is not copied."""
    return pieces[0] if len(pieces) == 1 else np.concatenate([np.empty(0, dtype), *pieces])


def string_bytes(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """(offsets, data) of a string or large string array: string i is data[offsets[i]:offsets[i + 1]]."""
    if not len(array):
        return np.zeros(1, np.int32), np.empty(0, np.uint8)
    dtype = np.dtype(np.int64 if pa.types.is_large_string(array.type) else np.int32)
    _, index, data = array.buffers()
    offsets = np.frombuffer(index, dtype, len(array) + 1, array.offset * dtype.itemsize)
    return offsets - offsets[0], np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]


def from_string_bytes(offsets: np.ndarray, data: np.ndarray | bytes, validity: pa.Buffer | None = None) -> pa.Array:
    """The inverse of `string_bytes`, always as pa.string()."""
    index = pa.py_buffer(offsets.astype(np.int32, copy=False))
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, [validity, index, pa.py_buffer(data)])


def distinct(arrays: Sequence[pa.Array]) -> tuple[list[np.ndarray], pa.Array]:
    """The int32 codes of each array, and the values in order of first appearance. The arrays hold no nulls.

    Unifying dictionaries is the one way to Arrow's hash table that does not import pyarrow.compute. It leaves a lone
    chunk as it is, hence the empty one.
    """
    chunks = [
        pa.DictionaryArray.from_arrays(to_arrow(np.arange(len(array), dtype=np.int32)), array, safe=False)
        for array in (*arrays, arrays[0].slice(0, 0))
    ]
    *unified, empty = pa.chunked_array(chunks).unify_dictionaries().chunks
    return [to_numpy(chunk.indices) for chunk in unified], empty.dictionary


def _strings(values: Sequence[str | None]) -> pa.Array:
    encoded = [b"" if value is None else value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)])
    return from_string_bytes(offsets, b"".join(encoded), _validity(np.array([v is None for v in values], bool)))


def _bits(array: pa.Array, buffer: int) -> np.ndarray:
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)[array.offset // 8 :]
    skip = array.offset % 8
    return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:].view(bool)


def _bitmap(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _validity(missing: np.ndarray) -> pa.Buffer | None:
    return _bitmap(~missing) if missing.any() else None
