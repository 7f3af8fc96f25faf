"""What all pools of workers share."""

import os
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any

lazy import pyarrow
lazy from threadpoolctl import ThreadpoolController

type Function = Callable[[Any], Any]


class Workers(ExitStack):
    """A context whose `map` serves as `Settings.mapper`. Leaving it stops whatever is still running."""

    def map(self, function: Function, items: Sequence[Any]) -> Iterator[Any]:
        """The results in order, computed a few ahead of the reader. Each worker gets the function once."""
        return self.enter_context(closing(self._results(function, items)))

    @abstractmethod
    def _results(self, function: Function, items: Sequence[Any]) -> Generator[Any]: ...


def keep_to_one_thread() -> None:
    """Limit this worker's libraries: those that are loaded, and through the environment those that load later."""
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    for library in ThreadpoolController().lib_controllers:
        if library.num_threads != 1:  # setting it would start OpenBLAS's threads again after a fork
            library.set_num_threads(1)
    pyarrow.set_cpu_count(1)
