"""What every command does around its own work: resources, early checks, progress, and writing the result."""

import os
import platform
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, BinaryIO

lazy import pyarrow

from lmmcli import __version__
from lmmcli.cli import signals
from lmmcli.cli.options import FORMATS, check_values
from lmmcli.cli.progress import ProgressDisplay
from lmmcli.cli.runtime import configure
from lmmcli.errors import LmmError, UsageError
from lmmcli.files import atomic_file, check_outputs
from lmmcli.notes import Note
from lmmcli.resources import available_memory, available_threads
from lmmcli.spec import ModelSpec
from lmmcli.terminal import legible, wrapped
lazy from lmmcli.api import Fit
lazy from lmmcli.inference.methods import check_method, check_problem
lazy from lmmcli.model.prepare import Problem, prepare
lazy from lmmcli.model.settings import Settings
lazy from lmmcli.model.solution import solve
lazy from lmmcli.report.as_json import write_json
lazy from lmmcli.report.as_table import write_csv, write_parquet
lazy from lmmcli.report.as_text import write_text
lazy from lmmcli.report.report import Report
lazy from lmmcli.table import ReadOptions
lazy from lmmcli.table.origin import SPILLS

INCOMPLETE = 3  # the exit status when results are written but a fit did not converge or failed
_SUFFIXES = {
    ".txt": "table",
    ".json": "json",
    ".jsonl": "jsonl",
    ".csv": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_LONG_CALLS = ("decomposing", "optimizing")
_INPUTS = ("data", "model", "spec")
_OUTPUTS = ("output", "save", "report")


def _recorded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _recorded(item) for key, item in value.items()}
    return legible(value) if isinstance(value, str) else value


class Job(ExitStack):
    """A context for one command, made from all its options. Files that it opens appear only if it succeeds."""

    def __init__(self, options: dict[str, Any], formats: tuple[str, ...] = FORMATS) -> None:
        super().__init__()
        check_values(options)
        self.options = options
        self.output = None if options["output"] == "-" else options["output"]
        if not self.output and sys.stdout is None:
            raise LmmError("Cannot write the result: standard output is closed. Add -o FILE.")
        self.format = self._format(formats)
        self.threads = options["threads"] or available_threads()
        inputs = [options.get(name) for name in _INPUTS]
        inputs += [*options.get("covariance", {}).values(), *options.get("variogram", {}).values()]
        outputs = [options.get(name) for name in _OUTPUTS]
        check_outputs(
            (path for path in outputs if path and path != "-"), (path for path in inputs if path and path != "-")
        )
        self.progress = self.enter_context(ProgressDisplay(options["quiet"], options["verbose"]))
        self.settings = self._settings()

    def _format(self, formats: tuple[str, ...]) -> str:
        suffix = Path(self.output or "").suffix.lower()
        if not self.options["format"] and suffix and _SUFFIXES.get(suffix) not in formats:
            known = ", ".join(suffix for suffix, name in _SUFFIXES.items() if name in formats)
            raise UsageError(f"The suffix of {self.output} is none of {known}; add --format.")
        chosen = self.options["format"] or _SUFFIXES.get(suffix, formats[0])
        if chosen == "parquet" and not self.output and sys.stdout.isatty():
            raise UsageError("Parquet is not for a terminal; add -o FILE.parquet.")
        return chosen

    def _settings(self) -> Settings:
        configure(self.threads, forced=bool(self.options["threads"]))
        pyarrow.set_cpu_count(self.threads)
        options = self.options
        read = ReadOptions(options["delimiter"], options["decimal"], options["na"], options["encoding"])
        return Settings(read, options["factorization"], options["max_memory"] or available_memory(), self.progress)

    def spec(self, formula: str | None = None) -> ModelSpec:
        given: dict[str, Any] = {field.name: self.options.get(field.name) for field in fields(ModelSpec)}
        given.update(formula=formula or given["formula"], reml=given["reml"] is not False)
        return ModelSpec(**given)

    def prepare(self) -> Problem:
        """All but the search, so that a command can check its request against the model first."""
        check_method(spec := self.spec(), ddf := self.options.get("ddf", "none"))
        problem = prepare(self.options["data"], spec, replace(self.settings, progress=self._fitting))
        if not self.options.get("dry_run"):
            check_problem(problem, ddf)
        return problem

    def fit(self, problem: Problem) -> Fit:
        fit = Fit(solve(problem), self.options.get("ddf", "none"))
        self.settings.phase("summarizing")
        signals.stop_at_once(False)
        return fit

    def _fitting(self, phase: str, done: int, total: int | None) -> None:
        if phase != self.progress.state[0]:
            signals.stop_at_once(phase in _LONG_CALLS and not SPILLS)
        self.progress(phase, done, total)

    def provenance(self) -> dict[str, Any]:
        """The versions and the options in force."""
        libraries = [name for name in ("numpy", "scipy", "pyarrow", "sksparse") if name in sys.modules]
        versions = {name: getattr(sys.modules[name], "__version__", None) for name in libraries}
        return {
            "versions": {"lmmfit": __version__, "python": platform.python_version(), **versions},
            "options": _recorded(self.options)
            | {"format": self.format, "threads": self.threads, "max_memory": self.settings.max_memory},
        }

    @contextmanager
    def stream(self) -> Iterator[BinaryIO]:
        """Where the result goes."""
        if self.output:
            yield self.enter_context(atomic_file(self.output))
            return
        if sys.stdout.isatty():
            self.progress.hide()
        try:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # what is buffered has nowhere to go
            if not isinstance(error, BrokenPipeError):
                raise LmmError(f"Cannot write the result: {error.strerror or error}.") from None

    def shown(self, report: Report) -> Report:
        """With only the tables that --show names."""
        show = self.options["show"]
        return report if show is None else replace(report, tables={name: report.tables[name] for name in show})

    def write(self, report: Report) -> None:
        """The result in the chosen format, and its notes on standard error."""
        self.settings.phase("writing")
        writer = {"table": write_text, "json": write_json, "csv": write_csv, "parquet": write_parquet}[self.format]
        with self.stream() as stream:
            writer(replace(report, scalars={**report.scalars, **self.provenance()}), stream)
        self.tell(report.notes)

    def tell(self, notes: Iterable[Note]) -> None:
        self.progress.hide()
        if not self.options["quiet"]:
            for note in notes:
                print(wrapped(f"Note: {note.message}"), file=sys.stderr)
