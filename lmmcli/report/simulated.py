"""Simulated responses beside the columns that the model reads, as a table that `batch` can fit."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lmmcli.design.survey import take_rows
from lmmcli.errors import LmmError
from lmmcli.model.prepare import Problem
from lmmcli.model.simulate import Draws, Population, check_count, chosen_seed
from lmmcli.model.solution import Solution
from lmmcli.notes import Note
from lmmcli.report.report import Report, make_table
from lmmcli.resources import size_text
from lmmcli.table import Chunk, to_arrow


def response_names(problem: Problem, count: int, prefix: str) -> list[str]:
    """Refuses what cannot be simulated. It needs no fit, so it can come before the search."""
    check_count(count)
    model = problem.model
    rows = problem.data.census.usable if model.spec.totals_by else 64
    if (need := count * (2000 + 24 * (model.design.columns.q + rows))) > problem.settings.max_memory:
        raise LmmError(f"{count:,} responses need about {size_text(need)}, more than --max-memory. Ask for fewer.")
    names = [f"{prefix}{number}" for number in range(1, count + 1)]
    if taken := set(names) & set(problem.data.needs.columns):
        raise LmmError(f"The model reads a column {min(taken)!r} already; choose another --prefix.")
    return names


def simulate_report(solution: Solution, count: int = 1, seed: int | None = None, prefix: str = "sim") -> Report:
    """The table `simulated`, in pieces, with a row for each row that the fit used."""
    model, names = solution.model, response_names(solution.problem, count, prefix)
    seed, notes = chosen_seed(seed)
    scalars = {"formula": model.spec.formula, "method": model.spec.method, "nobs": model.nobs}
    scalars |= {"converged": bool(solution.estimates.optimum.converged[0]), "responses": count, "seed": seed}
    notes = [*solution.notes, *_coding_notes(solution), *notes]
    return Report(scalars, {"simulated": _pieces(solution, names, seed)}, notes)


def _pieces(solution: Solution, names: list[str], seed: int) -> Iterator[pa.Table]:
    data, done = solution.problem.data, 0
    draws = Draws(Population.of(solution), seed, range(len(names)))
    for chunk in data.passes.source.chunks():
        if (usable := data.needs.usable(chunk)) is not None:
            chunk = take_rows(chunk, usable)
        if chunk.size:
            read = {name: _column(chunk, name) for name in data.needs.columns}
            for part, y in draws.responses(data.encoding.frame(chunk)):
                solution.problem.settings.progress("simulating", done := done + y.shape[1], data.census.usable)
                yield make_table(
                    {name: column[part] for name, column in read.items()} | dict(zip(names, y, strict=True))
                )


def _column(chunk: Chunk, name: str) -> pa.Array:
    if name not in chunk.labels:
        return to_arrow(chunk.numbers[name])
    labels = chunk.labels[name]
    levels = pa.concat_arrays([labels.levels, pa.nulls(1, labels.levels.type)])
    return levels.take(to_arrow(np.where(labels.codes < 0, len(labels.levels), labels.codes)))


def _coding_notes(solution: Solution) -> Iterator[Note]:
    """Labels are written as plain text, which loses what a typed input said about them."""
    data = solution.problem.data
    for name, labels in data.census.samples[0].labels.items():
        if name in data.needs.request.either and name not in data.census.samples[0].numbers:
            try:
                data.census.levels[name].cast(pa.float64())
            except pa.ArrowInvalid:
                pass
            else:
                yield Note("coding_lost", f"The labels of {name} look like numbers; refit with --factor {name}.")
            if labels.ordered:
                yield Note(
                    "coding_lost", f"The order of the levels of {name} is not written; --reference sets the first."
                )
