"""The lines of finished fits, with a count of how they ended."""

from dataclasses import dataclass

from lmmcli.notes import Note


@dataclass(frozen=True)
class Tally:
    fits: int = 0
    failed: int = 0
    unconverged: int = 0

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.fits + other.fits, self.failed + other.failed, self.unconverged + other.unconverged)

    def notes(self) -> list[Note]:
        notes = [
            Note("fits_failed", f"{self.failed:,} of {self.fits:,} fits failed; see `error` in their records."),
            Note("not_converged", f"{self.unconverged:,} of {self.fits:,} fits did not converge."),
        ]
        return [note for note, count in zip(notes, (self.failed, self.unconverged), strict=True) if count]


@dataclass(frozen=True)
class Block:
    """The lines of consecutive fits."""

    lines: bytes
    tally: Tally
    fault: str | None = None  # the error, if they all failed with the same one
