"""The bytes of an input, in a form that can be read again and again."""

import atexit
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple
lazy import lzma
lazy import shutil
lazy import tempfile

import pyarrow as pa

from lmmcli.errors import LmmError, UsageError
from lmmcli.terminal import legible

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"} | {
    b"BZh%d" % level: "bz2" for level in range(1, 10)
}
_XZ = b"\xfd7zXZ\x00"
SPILLS: list[Path] = []  # temporary copies of long streams, removed at the exit
_COPY_BYTES = 1 << 22


@contextmanager
def blaming(name: str, what: str = "") -> Iterator[None]:
    """Turn a failure to read into an error that names the input."""
    try:
        yield
    except UnicodeError as error:
        raise LmmError(wrong_encoding(name)) from error
    except MemoryError:
        raise
    except (OSError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or "; ".join(map(str, error.args))
        raise LmmError(f"Cannot read {name}{what and f' as {what}'}: {' '.join(reason.split())}") from error


def wrong_encoding(name: str) -> str:
    return (
        f"{name} is not text in the expected encoding (UTF-8 by default). "
        "Name its encoding with --encoding, such as cp1252 or utf-16."
    )


class Origin(NamedTuple):
    """Seekable, uncompressed bytes: those of a regular file, or a copy of what a stream gave."""

    name: str
    content: Path | bytes

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    def open(self) -> pa.NativeFile:
        return pa.BufferReader(self.content) if isinstance(self.content, bytes) else pa.OSFile(bytes(self.content))

    def head(self, size: int) -> bytes:
        with io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content.open("rb") as file:
            return file.read(size)

    def mapped(self) -> pa.Buffer:
        """All the bytes, without a copy."""
        if isinstance(self.content, bytes):
            return pa.py_buffer(self.content)
        with pa.memory_map(bytes(self.content)) as file:
            return file.read_buffer()

    def transcoded(self, encoding: str, memory: int) -> Origin:
        """The same text in UTF-8."""
        try:
            "".encode(encoding)
        except LookupError:
            raise UsageError(f"--encoding {encoding} is not a known encoding. Try cp1252 or utf-16.") from None
        with self.open() as file:
            return _copied(self.name, pa.transcoding_input_stream(file, encoding, "utf-8"), memory)


def open_origin(path: str, memory: int) -> Origin:
    """The bytes of a file, a pipe or "-". A copy of over `memory` bytes goes to a temporary file."""
    name = "standard input" if path == "-" else legible(path)
    with blaming(name):
        if path == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise LmmError("Nothing is piped to standard input. Pipe a table in, or name a file.")
            origin = _copied(name, sys.stdin.buffer, memory)
        elif (target := Path(path).resolve()).is_file():
            origin = Origin(name, target)
        else:
            with open(path, "rb") as pipe:
                origin = _copied(name, pipe, memory)
        return _decompressed(origin, memory)


def _decompressed(origin: Origin, memory: int) -> Origin:
    magic = origin.head(len(_XZ))
    if magic == _XZ:
        try:
            with origin.open() as file, lzma.open(file) as stream:
                return _copied(origin.name, stream, memory)
        except (lzma.LZMAError, EOFError) as error:
            raise LmmError(f"Cannot read {origin.name}: {error}") from error
    for prefix, codec in _CODECS.items():
        if magic.startswith(prefix):
            with pa.CompressedInputStream(origin.open(), codec) as stream:
                return _copied(origin.name, stream, memory)
    return origin


def _copied(name: str, stream: IO[bytes] | Any, memory: int) -> Origin:
    held = io.BytesIO()
    while block := stream.read(_COPY_BYTES):
        held.write(block)
        if held.tell() > memory:
            return Origin(name, _spilled(held, stream))
    return Origin(name, held.getvalue())


def _spilled(held: io.BytesIO, rest: IO[bytes]) -> Path:
    with tempfile.NamedTemporaryFile(prefix="lmmfit-", delete=False) as file:
        path = Path(file.name)
        SPILLS.append(path)
        atexit.register(path.unlink, missing_ok=True)
        file.write(held.getbuffer())
        shutil.copyfileobj(rest, file, _COPY_BYTES)
    return path
