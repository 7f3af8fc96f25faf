"""The wall time and peak memory of a command, as a whole process.

A child's peak memory starts at its parent's. So the command is started by a small launcher, which is this file run
as a script, and the caller may hold as much data as it likes.
"""

import json
import os
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

MAXRSS_PER_MIB = 2**20 if sys.platform == "darwin" else 2**10


@dataclass(frozen=True)
class Measurement:
    seconds: float  # the median of the runs
    peak_mib: float  # of the largest single process in any run
    output: str  # the last run's standard output


class CommandFailed(Exception):
    """The command could not start, ran out of time, or ended with a status other than 0."""

    def __init__(self, command: Sequence[str], reason: str) -> None:
        super().__init__(f"{reason}: {shlex.join(command)}")
        self.reason = reason


def measure(command: Sequence[str], runs: int = 1, timeout: float | None = None) -> Measurement:
    """Standard error passes through. A run that takes over `timeout` seconds is killed."""
    seconds, peaks = [], []
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        launcher = [sys.executable, "-I", "-S", __file__, str(report), str(timeout or 0), *command]
        for _ in range(runs):
            output = subprocess.run(launcher, stdout=subprocess.PIPE, text=True, check=True).stdout
            elapsed, peak, failure = json.loads(report.read_text())
            if failure:
                raise CommandFailed(command, failure)
            seconds.append(elapsed)
            peaks.append(peak)
    return Measurement(statistics.median(seconds), max(peaks), output)


def _launch(command: list[str], timeout: float) -> tuple[float, float, str | None]:
    """Return the seconds, the peak MiB, and what went wrong. A timeout of 0 means none."""
    start = time.perf_counter()
    try:
        pid = os.posix_spawnp(command[0], command, os.environ)
    except OSError as error:
        return 0, 0, f"cannot start ({error.strerror})"
    signal.signal(signal.SIGALRM, lambda *_: os.kill(pid, signal.SIGKILL))
    signal.setitimer(signal.ITIMER_REAL, timeout)
    _, status, usage = os.wait4(pid, 0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    seconds = time.perf_counter() - start
    failure = f"over {timeout:g} s" if 0 < timeout <= seconds else f"exit status {os.waitstatus_to_exitcode(status)}"
    return seconds, usage.ru_maxrss / MAXRSS_PER_MIB, failure if status else None


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(_launch(sys.argv[3:], float(sys.argv[2]))))
