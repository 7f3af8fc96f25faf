"""The workers of a Dask cluster that the user started. We only connect to it, and listen on no port."""

import json
import logging
import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

lazy from distributed import KilledWorker

from lmmcli import __version__
from lmmcli.batch.workers import Function, Workers, keep_to_one_thread
from lmmcli.design.passes import in_order
from lmmcli.errors import LmmError

CONNECT_SECONDS = 5
WORKER_SECONDS = 120  # how long a cluster may be without workers
_POLL_SECONDS = 2

_held = threading.local()  # in a worker, each thread has its own copy of the latest function


class Cluster(Workers):
    """`scheduler` is an address or a scheduler file. Dask runs the tasks of a lost worker again on the others."""

    def __init__(self, scheduler: str) -> None:
        super().__init__()
        self.address = _address(scheduler)
        try:
            from distributed import Client  # now, because the import sets the log levels that are changed below
        except ImportError:
            raise LmmError("--scheduler needs lmmfit's extra `cluster`: pip install '.[cluster]' in a clone.") from None
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            self.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)  # each fault is reported once, as an LmmError
        try:
            self.client = Client(self.address, timeout=CONNECT_SECONDS, set_as_default=False, name="lmmfit")
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            self.close()
            raise LmmError(f"Cannot reach a Dask scheduler at {self.address}: {error}.") from None
        self.callback(self.client.close)
        self._slots: list[str] = []  # a worker's address for each of its threads
        self._looked = -float("inf")

    def _results(self, function: Function, items: Sequence[Any]) -> Generator[Any]:
        token, turns = uuid.uuid4().hex, count()
        with self._blamed():
            with warnings.catch_warnings(action="ignore"):  # a task survives lost workers; scattered data would not
                payload = self.client.submit(bytes, pickle.dumps(function), key=f"lmmfit-function-{token}")

            def submit(item: Any) -> Any:
                turn, slots = next(turns), self._living_slots()
                where = {"workers": [slots[turn % len(slots)]], "allow_other_workers": True, "priority": -turn}
                key = f"lmmfit-task-{token}-{turn}"
                return self.client.submit(_run, __version__, token, payload, pickle.dumps(item), key=key, **where)

            for future in in_order(submit, items, lambda: 3 * len(self._slots)):
                result, error = self._awaited(future)
                if error is not None:
                    raise error
                yield result

    def _living_slots(self) -> list[str]:
        deadline = time.monotonic() + WORKER_SECONDS
        while not self._slots or time.monotonic() > self._looked + _POLL_SECONDS:
            self._slots = [worker for worker, threads in self.client.nthreads().items() for _ in range(threads)]
            self._looked = time.monotonic()
            if not self._slots:
                if self._looked > deadline:
                    raise LmmError(f"The Dask scheduler at {self.address} had no workers for {WORKER_SECONDS} s.")
                time.sleep(0.2)
        return self._slots

    def _awaited(self, future: Any) -> Any:
        while True:
            try:
                return future.result(_POLL_SECONDS)
            except TimeoutError:
                self._living_slots()

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker:
            raise LmmError("One task killed several Dask workers in turn; they may need more memory.") from None
        except Exception as error:
            if isinstance(error, ImportError) or "deserialization" in str(error):
                raise LmmError(f"The Dask scheduler and its workers all need lmmfit {__version__}: {error}") from None
            if isinstance(error, OSError | CancelledError) or self.client.status != "running":
                raise LmmError(f"Lost the Dask scheduler at {self.address}.") from None
            raise


def _address(scheduler: str) -> str:
    """Dask itself would wait for ever for a scheduler file that is not there."""
    if ":" in scheduler and not Path(scheduler).is_file():
        return scheduler
    try:
        return str(json.loads(Path(scheduler).read_bytes())["address"])
    except OSError as error:
        reason = f"{error.strerror or error}. An address looks like tcp://HOST:8786"
        raise LmmError(f"Cannot read the scheduler file {scheduler}: {reason}.") from None
    except ValueError, KeyError, TypeError:
        raise LmmError(f"{scheduler} is not a file that `dask scheduler --scheduler-file` wrote.") from None


def _run(version: str, token: str, payload: bytes, item: bytes) -> tuple[Any, LmmError | None]:
    """In a worker. The bytes are what `_results` pickled."""
    if version != __version__:
        return None, LmmError(f"A Dask worker has lmmfit {__version__}, but this is {version}.")
    if getattr(_held, "token", None) != token:
        _held.function, _held.token = pickle.loads(payload), token
        keep_to_one_thread()
    try:
        return _held.function(pickle.loads(item)), None
    except LmmError as error:
        return None, error
