"""How to run a job. Nothing here changes the model."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from lmmcli.design.passes import Mapper
from lmmcli.resources import available_memory
from lmmcli.spec import FACTORIZATIONS, check_choice
from lmmcli.table import ReadOptions

type Progress = Callable[[str, int, int | None], None]  # a phase's name, its steps done, and their total if it is known


def _silent(phase: str, done: int, total: int | None) -> None:
    pass


@dataclass(frozen=True)
class Settings:
    read: ReadOptions = field(default_factory=ReadOptions)
    factorization: str = field(default_factory=lambda: os.environ.get("LMMFIT_FACTORIZATION") or "auto")
    max_memory: int = field(default_factory=available_memory)
    progress: Progress = _silent
    mapper: Mapper = map  # runs the parts of a streamed input, and other independent tasks

    def __post_init__(self) -> None:
        check_choice("The factorization", self.factorization, FACTORIZATIONS)

    def phase(self, name: str) -> None:
        self.progress(name, 0, None)
