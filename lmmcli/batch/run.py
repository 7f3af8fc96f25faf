"""Running a batch: each task becomes a block of JSON lines, wherever the mapper puts it."""

from collections.abc import Iterator
from typing import Any

from lmmcli.batch.blocks import Block, Tally
from lmmcli.batch.fits import Batch, Task
from lmmcli.batch.level import LevelFitter
from lmmcli.errors import LmmError
from lmmcli.model.settings import Settings
from lmmcli.report import batch_lines


class Fitter:
    """The function that workers get. It keeps the model of the latest level."""

    def __init__(self, batch: Batch, fingerprint: str) -> None:
        self.batch, self.fingerprint = batch, fingerprint
        self._latest: LevelFitter | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Fitter, (self.batch, self.fingerprint)

    def _at(self, level: int) -> LevelFitter:
        if self._latest is None or self._latest.number != level:
            self._latest = LevelFitter(self.batch, level)
        return self._latest

    def checked_cost(self) -> float:
        """The predicted seconds of an evaluation. A model that fails in the same way in every level is an error."""
        faults = set()
        for level in map(self._at, range(len(self.batch.levels))):
            if not isinstance(level.problem, str):
                return level.problem.model.plan.seconds
            faults.add(level.general(level.problem))
            if len(faults) > 1:
                return 0.0
        raise LmmError(faults.pop())

    def __call__(self, task: Task) -> Block:
        batch, level = self.batch, self._at(task.level)
        outcomes, first, total = level.outcomes(task), task.level * len(batch.responses), len(batch)
        lines = [
            batch_lines.line(batch.responses[at], level.level.label, one.members, self.fingerprint, first + at, total)
            for at, one in zip(task.wanted, outcomes, strict=True)
        ]
        errors = [one.error for one in outcomes]
        tally = Tally(len(lines), len(errors) - errors.count(None), sum(not one.converged for one in outcomes))
        return Block("".join(lines).encode(), tally, errors[0] if len(set(errors)) == 1 else None)


def run_batch(batch: Batch, fingerprint: str, fits: range, settings: Settings, done: int = 0) -> Iterator[Block]:
    """The blocks of some fits in order, but for the first `done`. A fault common to the whole batch is raised."""
    fitter = Fitter(batch, fingerprint)
    settings.progress("fitting", done, len(fits))
    tasks = list(batch.tasks(fits[done:], fitter.checked_cost()))
    held: list[Block] = []
    alike = len(fits) - done == len(batch)  # whether all fits of the whole batch may yet fail with one error
    for block in settings.mapper(fitter, tasks):
        done += block.tally.fits
        settings.progress("fitting", done, len(fits))
        held.append(block)
        alike = alike and block.fault is not None and block.fault == held[0].fault
        if not alike:
            yield from held
            held = []
    if held:
        raise LmmError(held[0].fault)
