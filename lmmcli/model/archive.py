"""A zip file of one JSON document and .npy arrays, read without trusting any of it."""

import json
import os
import zipfile
from math import prod
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from lmmcli.arrays import Array
from lmmcli.table.arrays import from_string_bytes, string_bytes

_DOCUMENT = "model.json"
_TYPES = {"f": "<f8", "i": "<i8", "u": "|u1", "b": "|b1"}  # by numpy's kind


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def label_arrays(name: str, labels: pa.Array) -> dict[str, Array]:
    return dict(zip((f"{name}/offsets", f"{name}/utf8"), string_bytes(labels), strict=True))


def write_archive(stream: BinaryIO, document: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Uncompressed and undated, so that equal models give equal files."""
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, indent=1))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                plain = np.ascontiguousarray(array, _TYPES[array.dtype.kind])
                npy.write_array(member, plain, (1, 0), allow_pickle=False)


class Archive:
    """Its methods raise ValueError for what is not as expected. Nothing read is larger than the file."""

    def __init__(self, stream: BinaryIO) -> None:
        self.size = stream.seek(0, os.SEEK_END)
        self.archive = zipfile.ZipFile(stream)
        self.members = {member.filename: member for member in self.archive.infolist()}

    def _member(self, name: str) -> zipfile.ZipInfo:
        require(name in self.members, f"{name} is missing")
        member = self.members[name]
        plain = member.compress_type == zipfile.ZIP_STORED and not member.flag_bits & 1
        require(plain, f"{name} is compressed or encrypted")
        require(member.file_size == member.compress_size <= self.size, f"{name} has an impossible size")
        return member

    def document(self) -> Any:
        return json.loads(self.archive.read(self._member(_DOCUMENT)))

    def array(self, name: str, kind: str, *shape: int | None) -> Array:
        """None in the shape stands for any length."""
        member = self._member(f"{name}.npy")
        with self.archive.open(member) as stream:
            content = stream.read()  # whole, so that the checksum is verified before the header is parsed
            stream.seek(0)
            require(npy.read_magic(stream) == (1, 0), f"{name} is not an array")
            found, by_columns, dtype = npy.read_array_header_1_0(stream)
            start = stream.tell()
        require(dtype.str == _TYPES[kind] and not by_columns, f"{name} has the wrong type")
        fits = len(found) == len(shape) and all(b in (a, None) for a, b in zip(found, shape, strict=True))
        require(fits and prod(found) * dtype.itemsize == len(content) - start, f"{name} has the wrong shape")
        array = np.frombuffer(content, dtype, offset=start).reshape(found).copy()
        require(kind != "f" or np.isfinite(array).all(), f"{name} is not finite")
        return array

    def indices(self, name: str, length: int | None, end: int) -> Array:
        array = self.array(name, "i", length)
        require(not len(array) or (array.min() >= 0 and array.max() < end), f"{name} is out of range")
        return array

    def labels(self, name: str) -> pa.Array:
        text = self.array(f"{name}/utf8", "u", None)
        offsets = self.indices(f"{name}/offsets", None, len(text) + 1)
        require(len(offsets) > 1 and offsets[-1] == len(text), f"{name} is cut short")
        labels = from_string_bytes(offsets, text)
        labels.validate(full=True)
        return labels
