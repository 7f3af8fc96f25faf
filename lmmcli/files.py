"""Writing files so that a failure leaves the old one."""

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from lmmcli.errors import LmmError

type StrPath = str | os.PathLike[str]


def _is_stream(path: Path) -> bool:
    """A device or a pipe is written to, not replaced."""
    return (path.exists() and not path.is_file() and not path.is_dir()) or path.parts[:3] in _DESCRIPTORS


_DESCRIPTORS = (("/", "dev", "stdout"), ("/", "dev", "stderr"), ("/", "dev", "fd"))


@contextmanager
def _blamed(path: StrPath) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise LmmError(f"Cannot write {path}: {error.strerror or error}.") from None


def check_outputs(outputs: Iterable[StrPath], inputs: Iterable[StrPath]) -> None:
    """Fail now, not after the fit, if an output cannot be written or would destroy another file of the job."""
    taken = [(Path(path), "an input") for path in inputs]
    for output in map(Path, outputs):
        with _blamed(output):
            if _is_stream(output):
                continue
            for other, role in taken:
                same = output.exists() and other.exists() and output.samefile(other)
                if same or output.resolve() == other.resolve():
                    raise LmmError(f"Cannot write {output}: it is also {role}.")
                if other.is_dir() and output.resolve().is_relative_to(other.resolve()):
                    raise LmmError(f"Cannot write {output}: it would become part of the input {other}.")
            if output.is_dir():
                raise LmmError(f"Cannot write {output}: it is a folder.")
            if output.exists() and not os.access(output, os.W_OK):
                raise LmmError(f"Cannot write {output}: it is read-only.")
            tempfile.TemporaryFile(dir=output.resolve().parent).close()
        taken.append((output, "another output"))


@contextmanager
def atomic_file(path: StrPath) -> Iterator[BinaryIO]:
    """A stream whose content takes the path's place only when all of it is on disk."""
    with _blamed(path):
        if _is_stream(Path(path)):
            with open(path, "ab") as stream:
                yield stream
            return
        target = Path(path).resolve()
        draft = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")
        try:
            with open(draft, "xb") as stream:
                with suppress(FileNotFoundError):
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
