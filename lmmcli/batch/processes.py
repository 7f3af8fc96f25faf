"""Worker processes on this machine. They talk through pipes, and listen on no port."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from threadpoolctl import threadpool_limits

from lmmcli.batch.workers import Function, Workers, keep_to_one_thread
from lmmcli.design.passes import in_order
from lmmcli.errors import LmmError


class Processes(Workers):
    """Each map starts its own processes. A fork costs milliseconds, and shares the function's data without a copy."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def _results(self, function: Function, items: Sequence[Any]) -> Generator[Any]:
        count = min(self.count, len(items))
        with threadpool_limits(1), ExitStack() as stack:  # also when alone, so that sums round alike
            if count < 2:
                yield from map(function, items)
                return
            threads = stack.enter_context(ThreadPoolExecutor(count))  # each waits for one worker's answer
            idle: SimpleQueue[Connection] = SimpleQueue()
            for _ in range(count):
                idle.put(_start(function, stack))
            futures = in_order(lambda item: threads.submit(_ask, idle, item), items, lambda: 4 * count)
            for future in stack.enter_context(closing(futures)):
                yield future.result()


def _start(function: Function, stack: ExitStack) -> Connection:
    forkable = sys.platform == "linux" and "sksparse" not in sys.modules  # CHOLMOD's OpenMP hangs after a fork
    context: Any = multiprocessing.get_context("fork" if forkable else "spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(function, theirs), daemon=True)
    with theirs:
        try:
            process.start()
        except OSError as error:
            raise LmmError(f"Cannot start a worker process: {error.strerror or error}. Try fewer --jobs.") from None
    stack.callback(process.join)
    stack.callback(process.kill)
    return ours


def _ask(idle: SimpleQueue[Connection], item: Any) -> Any:
    pipe = idle.get()
    try:
        pipe.send(item)
        result, error = pipe.recv()
    except EOFError, OSError:
        raise LmmError("A worker process was killed, perhaps for lack of memory. Try fewer --jobs.") from None
    finally:
        idle.put(pipe)
    if error is not None:
        raise error
    return result


def _serve(function: Function, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    keep_to_one_thread()
    gc.freeze()
    gc.enable()
    with suppress(EOFError, OSError):
        while True:
            item = pipe.recv()
            try:
                pipe.send((function(item), None))
            except Exception as error:
                if not isinstance(error, LmmError):
                    error.add_note(f"In a worker: {traceback.format_exc()}")
                pipe.send((None, error))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
