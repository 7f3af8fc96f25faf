"""Ending promptly on Ctrl-C and SIGTERM.

A Python handler unwinds the job, so that unfinished files are removed, but it cannot run during a call into LAPACK,
which may take minutes. While there is nothing to remove, the signals therefore keep their default action.
"""

import signal
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_handled: list[signal.Signals] = []


def _unwind(number: int, frame: FrameType | None) -> None:
    raise SystemExit(128 + number)


def take_over() -> None:
    """A signal that the parent has set to be ignored, as nohup and background jobs do, stays so."""
    _handled[:] = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    stop_at_once(False)


def stop_at_once(wanted: bool) -> None:
    for number in _handled:
        signal.signal(number, signal.SIG_DFL if wanted else _unwind)
