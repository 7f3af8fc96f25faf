"""Progress on standard error: a live line on a terminal once a job has run for a second, and --verbose's times."""

import os
import sys
import threading
import time
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn

_PATIENCE = 1.0  # seconds


class ProgressDisplay:
    """A progress callback, to be used as a context manager."""

    def __init__(self, quiet: bool, verbose: bool) -> None:
        self.verbose = verbose
        self.state: tuple[str, int, int | None] = ("starting", 0, None)
        self.began = self.phase_began = time.perf_counter()
        self.finished = threading.Event()
        live = not (quiet or verbose) and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self.thread = threading.Thread(target=self._show, daemon=True) if live else None

    def __call__(self, phase: str, done: int, total: int | None) -> None:
        if phase != self.state[0]:
            self._end_phase()
        self.state = (phase, done, total)

    def _end_phase(self) -> None:
        now = time.perf_counter()
        if self.verbose:
            steps = f"  ({self.state[1]} steps)" if self.state[1] else ""
            print(f"{self.state[0]:<14}{now - self.phase_began:8.3f} s{steps}", file=sys.stderr)
        self.phase_began = now

    def _show(self) -> None:
        if self.finished.wait(_PATIENCE):
            return
        console = Console(stderr=True, markup=False, emoji=False)
        columns = TextColumn("{task.description}", markup=False), BarColumn(20)
        with Progress(*columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False) as bar:
            console.show_cursor(True)  # a signal may end the process without any tidying
            task = bar.add_task("", total=None)
            while not self.finished.is_set():
                phase, done, total = self.state
                steps = f" {done:,}/{total:,}" if total else f" (step {done})" if done else ""
                bar.tasks[0].total = total
                text = f"{time.perf_counter() - self.began:.0f} s {phase}{steps}"
                bar.update(task, description=text, completed=done, refresh=True)
                self.finished.wait(0.2)

    def hide(self) -> None:
        """Take the live line off the terminal, before results go there."""
        self.finished.set()
        if self.thread:
            self.thread.join()

    def __enter__(self) -> ProgressDisplay:
        if self.thread:
            self.thread.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self.hide()
        self._end_phase()
