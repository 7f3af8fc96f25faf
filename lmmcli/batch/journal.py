"""The finished lines of a run, kept beside its output until that is complete.

The first line of the file says which run it belongs to. Each entry is a line of a checksum and counts, then the JSON
lines themselves. Whatever follows the last sound entry is the remains of an interrupted write.
"""

import json
import os
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
lazy import fcntl

from lmmcli.batch.blocks import Block, Tally
from lmmcli.errors import LmmError

_SYNC_SECONDS = 5  # a killed process loses nothing that was written; a power cut loses at most this much


class Journal:
    """A context that removes the file on success, or if it holds nothing."""

    def __init__(self, output: str, fingerprint: str, fits: range, resume: bool) -> None:
        target = Path(output).resolve()
        self.path = target.with_name(f"{target.name}.journal")
        self.tally, self._synced = Tally(), time.monotonic()
        header = {"lmmfit_journal": fingerprint, "fits": [fits.start, fits.stop]}
        with self._blamed():
            self.file = open(self.path, "a+b")  # noqa: SIM115 (closed by __exit__)
            try:
                self._lock()
                self.found = self._open(header, resume)
            except BaseException:
                self.file.close()
                raise

    def _lock(self) -> None:
        if sys.platform != "win32":
            try:
                fcntl.lockf(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError, PermissionError:
                raise LmmError(f"Another lmmfit is writing {self.path}.") from None
            except OSError:
                pass  # some network file systems have no locks

    def _open(self, header: dict[str, Any], resume: bool) -> bool:
        """Leave the file ready for appending. Return whether an earlier run had begun it."""
        line = json.dumps(header).encode() + b"\n"
        self.file.seek(0)
        first, mark = self.file.readline(1000), line[: line.index(b":")]
        if not (first.startswith(mark) or mark.startswith(first.rstrip(b"\0"))):
            raise LmmError(f"{self.path} is in the way: it is not a journal of lmmfit's.")
        found = first.endswith(b"\n")
        if not (found and resume):
            self.file.truncate(0)
            self._write(line)
            return found
        try:
            earlier = json.loads(first)
            same_fits = earlier["fits"] == header["fits"]
            check_same(earlier["lmmfit_journal"], header["lmmfit_journal"], same_fits, self.path)
        except ValueError, KeyError:
            raise LmmError(f"{self.path} is damaged. Leave out --resume to start again.") from None
        end = len(first)
        for block in self.blocks():
            self.tally += block.tally
            end = self.file.tell()
        self.file.truncate(end)
        return True

    def add(self, block: Block) -> None:
        counts = b"%d %d %d %d\n" % (len(block.lines), block.tally.fits, block.tally.failed, block.tally.unconverged)
        with self._blamed():
            self._write(b"%d %b%b" % (zlib.crc32(block.lines, zlib.crc32(counts)), counts, block.lines))
        self.tally += block.tally

    def _write(self, entry: bytes) -> None:
        self.file.write(entry)
        self.file.flush()
        if time.monotonic() > self._synced + _SYNC_SECONDS:
            os.fsync(self.file.fileno())
            self._synced = time.monotonic()

    def blocks(self) -> Iterator[Block]:
        """The sound entries, from the first."""
        with self._blamed():
            end = self.file.seek(0, os.SEEK_END)
            self.file.seek(0)
            self.file.readline()
            while True:
                checksum, _, counts = self.file.readline(100).partition(b" ")
                words = [checksum, *counts.split()]
                if len(words) != 5 or not all(word.isdigit() for word in words):
                    return
                lines = self.file.read(min(int(words[1]), end))
                if zlib.crc32(lines, zlib.crc32(counts)) != int(checksum):
                    return
                yield Block(lines, Tally(*map(int, words[2:])))

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LmmError(f"Cannot keep the journal {self.path}: {error.strerror or error}.") from None

    def __enter__(self) -> Journal:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> None:
        with self._blamed():
            self.file.close()
            if kind is None or not self.tally.fits:
                self.path.unlink(missing_ok=True)


def check_same(earlier: str, fingerprint: str, same_fits: bool, path: Path | str) -> None:
    if earlier.split("-")[0] != fingerprint.split("-")[0]:
        change = "the model, an option or lmmfit's version has changed"
    elif earlier != fingerprint:
        change = "the data have changed"
    elif not same_fits:
        change = "--shard has changed"
    else:
        return
    raise LmmError(f"Cannot resume from {path}: {change}. Leave out --resume to start again.")
