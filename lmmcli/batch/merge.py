"""Reading back the JSON lines of finished runs."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lmmcli.batch.blocks import Block, Tally
from lmmcli.errors import LmmError


@dataclass(frozen=True)
class Written:
    """What a file of a batch's lines holds."""

    path: str
    fingerprint: str
    fits: range
    total: int  # the fits of the whole batch
    tally: Tally

    def blocks(self) -> Iterator[bytes]:
        return _pieces(self.path)


def _pieces(path: str) -> Iterator[bytes]:
    try:
        with open(path, "rb") as file:
            while lines := file.readlines(1 << 22):
                yield b"".join(lines).removesuffix(b"\n") + b"\n"
    except OSError as error:
        raise LmmError(f"Cannot read {path}: {error.strerror or error}.") from None


def survey(path: str) -> Written | None:
    """None for an empty file, which a shard without fits leaves."""
    first: dict[str, Any] = {}
    tally = Tally()
    for line in (line for piece in _pieces(path) for line in piece.splitlines()):
        try:
            record = json.loads(line)
            place = record["batch"]
            first = first or {"id": str(place["id"]), "fit": int(place["fit"]), "of": int(place["of"])}
            follows = place == first | {"fit": first["fit"] + tally.fits}
        except ValueError, KeyError, TypeError:
            follows = False
        if not follows:
            raise LmmError(f"{path}, line {tally.fits + 1}: this is not the next JSON line of one `lmmfit batch`.")
        tally += Tally(1, "error" in record, record.get("converged") is False)
    if not first:
        return None
    return Written(path, first["id"], range(first["fit"] - 1, first["fit"] - 1 + tally.fits), first["of"], tally)


def merged(paths: Sequence[str]) -> Iterator[Block]:
    """The lines of all the shards of one batch, in order. They are checked before the first is given."""
    shards = sorted(filter(None, map(survey, paths)), key=lambda shard: shard.fits.start)
    if not shards:
        raise LmmError("The files to merge hold no fits.")
    done = 0
    for shard in shards:
        if shard.fingerprint != shards[0].fingerprint:
            raise LmmError(f"{shards[0].path} and {shard.path} come from different data, models or options.")
        if shard.fits.start < done:
            raise LmmError(f"{shard.path} repeats fit {shard.fits.start + 1}, which another file holds.")
        _check_reached(done, shard.fits.start, shard.total)
        done = shard.fits.stop
    _check_reached(done, shards[0].total, shards[0].total)
    return (Block(lines, Tally() if at else shard.tally) for shard in shards for at, lines in enumerate(shard.blocks()))


def _check_reached(done: int, wanted: int, total: int) -> None:
    if done < wanted:
        raise LmmError(f"A shard is missing: no file holds fits {done + 1} to {wanted} of {total}.")
