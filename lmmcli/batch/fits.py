"""Which fits a batch holds, the rows and the formula of each, and how they are cut into tasks.

Fits are numbered from zero: level by level in the order of first appearance, and within a level column by column.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lmmcli import __version__
from lmmcli.arrays import Array
from lmmcli.design.expressions import roles
from lmmcli.design.needs import needs_of
from lmmcli.design.survey import compacted, take_rows
from lmmcli.errors import LmmError, UsageError
from lmmcli.formula import PLACEHOLDER, Formula, Name, parse_formula, quote_name
from lmmcli.formula.nodes import walk
from lmmcli.inference.methods import check_method
from lmmcli.model.prepare import open_data
from lmmcli.model.settings import Settings
from lmmcli.notes import Note
from lmmcli.report.batch_lines import Contents
from lmmcli.resources import size_text
from lmmcli.spec import ModelSpec
from lmmcli.table import Chunk, Source
from lmmcli.table.decode import concatenated
from lmmcli.table.selection import matching
from lmmcli.table.source import held_in_memory

TASK_RESPONSES = 500
_TASK_CELLS = 1 << 18
_TASK_SECONDS = 0.1  # for one evaluation of all a task's responses; a fit takes a few dozen
_FEW_RESPONSES = 32  # a batch is cut into eight tasks or more, unless they would be smaller than this


@dataclass(frozen=True)
class Task:
    """Responses of one level that are fitted together. They depend on the data alone, so no result on the workers."""

    level: int
    responses: range
    wanted: range  # those of them that this run is to give


@dataclass(frozen=True)
class Level:
    label: str | None  # None without --by
    rows: Array | slice
    size: int


@dataclass(frozen=True)
class Batch:
    spec: ModelSpec
    formula: Formula
    contents: Contents
    settings: Settings  # without a progress callback or a mapper, so that workers can have them
    source: Source  # in memory, without the responses
    columns: dict[str, Array | str]  # each response's values, or why it has none; empty without {}
    by: str | None
    levels: list[Level]
    notes: tuple[Note, ...]

    @cached_property
    def responses(self) -> list[str]:
        return list(self.columns) or [self.formula.response.label]

    def __len__(self) -> int:
        return len(self.levels) * len(self.responses)

    def shard(self, number: int, count: int) -> range:
        """The fits of one of `count` shards, numbered from one."""
        return range(len(self) * (number - 1) // count, len(self) * number // count)

    def tasks(self, fits: range, seconds: float) -> Iterator[Task]:
        """`seconds` is the predicted cost of one evaluation for one response."""
        width = len(self.responses)
        most = min(TASK_RESPONSES, int(_TASK_SECONDS / max(seconds, 1e-9)), max(_FEW_RESPONSES, -(-len(self) // 8)))
        for level in range(fits.start // width, -(-fits.stop // width)):
            step = max(1, min(most, _TASK_CELLS // self.levels[level].size))
            for start in range(0, width, step):
                stop = min(start + step, width)
                if wanted := range(max(start, fits.start - level * width), min(stop, fits.stop - level * width)):
                    yield Task(level, range(start, stop), wanted)

    def rows_of(self, level: Level) -> Source:
        """A level's rows as an input of their own."""
        if isinstance(level.rows, slice):
            return self.source
        chunk = compacted(take_rows(self.source.whole(), level.rows))
        return replace(held_in_memory(self.source, chunk), name=f"{self.source.name} ({self.by} {level.label!r})")

    @cached_property
    def _around_placeholders(self) -> list[str]:
        nodes = [node for node in walk(self.formula.response.expr) if node == Name(PLACEHOLDER)]
        text, pieces, start = self.formula.text, [], 0
        for position in sorted({node.position for node in nodes}):
            pieces.append(text[start:position])
            start = position + len(f"`{PLACEHOLDER}`" if text[position] == "`" else PLACEHOLDER)
        return [*pieces, text[start:]]

    def formula_for(self, response: str) -> str:
        return quote_name(response).join(self._around_placeholders)

    def fingerprint(self) -> str:
        """Eight bytes for the model with its options, then eight for the values that it reads, in hexadecimal."""
        spec, chunk, data = asdict(self.spec), self.source.whole(), hashlib.sha256()
        for option in ("covariance", "variogram"):
            spec[option] = {group: _file_digest(path) for group, path in spec[option].items()}
        model = json.dumps([__version__, spec, asdict(self.contents), self.by], sort_keys=True)
        for name, values in (chunk.numbers | self.columns).items():
            data.update(json.dumps(name).encode())
            data.update(b"" if isinstance(values, str) else np.ascontiguousarray(values).data)
        for name, labels in chunk.labels.items():
            data.update(json.dumps([name, labels.ordered, labels.levels.to_pylist()]).encode())
            data.update(np.ascontiguousarray(labels.codes).data)
        return f"{hashlib.sha256(model.encode()).hexdigest()[:16]}-{data.hexdigest()[:16]}"


def _file_digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise LmmError(f"Cannot read {path}: {error.strerror or error}.") from None


def open_batch(
    data: Any, spec: ModelSpec, patterns: tuple[str, ...], by: str | None, contents: Contents, settings: Settings
) -> Batch:
    formula = parse_formula(spec.formula)
    _check_usage(formula, patterns, by)
    check_method(spec, contents.ddf)
    source = _read(data, formula, spec, patterns, by, settings)
    whole = source.whole()
    columns = {name: whole.faults.get(name) or whole.numbers[name] for name in source.matched}
    design = replace(whole, numbers={name: x for name, x in whole.numbers.items() if name not in columns}, faults={})
    levels, notes = _levels(design, by, source.name) if by else ([Level(None, slice(None), design.size)], ())
    absolute = {  # a worker may have another working directory
        option: {group: str(Path(path).absolute()) for group, path in getattr(spec, option).items()}
        for option in ("covariance", "variogram")
    }
    return Batch(
        replace(spec, covariance=absolute["covariance"], variogram=absolute["variogram"]),
        formula,
        contents,
        Settings(settings.read, settings.factorization, settings.max_memory),
        replace(held_in_memory(source, design), matched=()),
        columns,
        by,
        levels,
        (*source.notes, *notes),
    )


def _check_usage(formula: Formula, patterns: tuple[str, ...], by: str | None) -> None:
    if PLACEHOLDER in roles(formula.response.expr)[1]:
        raise UsageError("{} stands for columns of numbers, so it cannot be compared with text.")
    if patterns and PLACEHOLDER not in formula.response.columns:
        raise UsageError("With --responses, write {} for the response, as in '{} ~ x + (1 | group)'.")
    if not patterns and PLACEHOLDER in formula.response.columns:
        raise UsageError("Say which columns {} stands for, as in --responses 'g*'.")
    if not patterns and not by:
        raise UsageError("A batch needs --responses, --by or both.")


def _read(
    data: Any, formula: Formula, spec: ModelSpec, patterns: tuple[str, ...], by: str | None, settings: Settings
) -> Source:
    needs = needs_of(formula, spec)
    labels = tuple(dict.fromkeys((*needs.request.labels, *filter(None, [by]))))
    request = replace(needs.request, labels=labels, patterns=patterns)
    source = open_data(data, replace(needs, request=request), [formula], settings)
    for pattern in patterns:
        if not matching(source.matched, [pattern]):
            raise LmmError(f"--responses {pattern!r} matches no column of {source.name} that the model leaves free.")
    if source.resident:
        return source
    chunks, size = [], 0
    for chunk in source.chunks():
        chunks.append(chunk)
        size += 8 * chunk.size * len((*request.named, *source.matched))
        if 2 * size > settings.max_memory:
            raise LmmError(
                f"A batch holds its columns in memory, and those of {source.name} need more than the "
                f"{size_text(settings.max_memory)} of --max-memory. Run it on fewer --responses or levels at a time."
            )
    return held_in_memory(source, concatenated(chunks))


def _levels(chunk: Chunk, by: str, name: str) -> tuple[list[Level], tuple[Note, ...]]:
    labels = chunk.labels[by]
    order = np.argsort(labels.codes, kind="stable")
    missing, *groups = np.split(order, np.searchsorted(labels.codes[order], np.arange(len(labels.levels))))
    found = [Level(text, rows, len(rows)) for text, rows in zip(labels.levels.to_pylist(), groups, strict=True)]
    firsts = {int(rows[0]): level for rows, level in zip(groups, found, strict=True) if len(rows)}
    if not firsts:
        raise LmmError(f"--by {by} has no values in {name}.")
    note = Note("rows_dropped", f"Dropped {len(missing)} of {chunk.size} rows for missing values of --by {by}.")
    return [firsts[row] for row in sorted(firsts)], (note,) if len(missing) else ()
