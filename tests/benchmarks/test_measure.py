import sys

import pytest

from benchmarks.measure import CommandFailed, measure


def test_peak_memory_is_the_commands_own():
    ballast = b"x" * 2**28
    run = measure([sys.executable, "-c", "print(len(b'x' * 2**26))"])
    assert run.output == f"{2**26}\n"
    assert 64 < run.peak_mib < len(ballast) / 2**20


@pytest.mark.parametrize(
    ("command", "timeout", "reason"),
    [
        ([sys.executable, "-c", "raise SystemExit(3)"], None, "exit status 3"),
        ([sys.executable, "-c", "import time; time.sleep(60)"], 0.1, "over 0.1 s"),
        (["./no-such-program"], None, "cannot start"),
    ],
)
def test_failures_give_their_reason(command, timeout, reason):
    with pytest.raises(CommandFailed, match=reason):
        measure(command, timeout=timeout)
