"""Many responses on one design, along the engine's response axis.

Whatever might make a response's own fit differ from this one leaves the response out, for a single fit to settle.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.batch.gaps import keeps_structure, levels_present, unexplained_each
from lmmcli.design.conditioning import Conditioner, unexplained
from lmmcli.design.constants import learn_constants
from lmmcli.design.expressions import evaluate
from lmmcli.design.passes import Passes
from lmmcli.design.rank import Sweep, sweep
from lmmcli.errors import LmmError
from lmmcli.formula import PLACEHOLDER, Name
from lmmcli.inference.anova import term_hypotheses
from lmmcli.model.estimates import Estimates
from lmmcli.model.prepare import Model, Problem
from lmmcli.model.solution import lost_digits
from lmmcli.notes import Note
from lmmcli.pls.accumulate import Accumulator, Rows
from lmmcli.pls.products import Gram, Responses
from lmmcli.pls.search import find_optimum
from lmmcli.table.source import held_in_memory

_LEFT = 1e-3  # the share of a response's squares that X must leave, or its shift was poor
_GAP_ENTRIES = 4_000_000  # in the weighted columns of one stack of responses with gaps


@dataclass(frozen=True)
class Stack:
    """Fitted responses."""

    places: Array  # (R,) among those that were given
    estimates: Estimates
    present: Array  # (R, usable rows)
    levels: Array | None  # (R, factors): the levels that each has rows in; None if no response has gaps


class SharedDesign:
    """`problem` is the model of a formula with {}, on data in memory."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.model, self.design = problem, problem.model, problem.model.design
        self.source = problem.data.passes.source
        self.chunk = self.source.whole()
        self.frame, usable = next(problem.data.frames())
        self.usable = np.asarray(usable)
        self.conditioner = Conditioner(self.design.encoding, problem.data.sample())
        self._hypotheses: dict[int, dict[str, Array]] = {}

    def fit(self, columns: Array) -> Iterator[Stack]:
        """From the values of {} in all rows, (R, rows)."""
        y = self._responses(columns)[:, self.usable]
        present = ~np.isnan(columns[:, self.usable])
        sound = (np.abs(y) < 1e100).all(axis=1, where=present) & (present.sum(axis=1) > self.design.columns.p)
        complete = present.all(axis=1)
        groups = [np.flatnonzero(sound & complete)]
        if not (self.model.plan.sparse or self.model.bases):
            gapped = np.flatnonzero(sound & ~complete)
            width = (1 + self.design.columns.dense) * max(k for k, _ in self.design.columns.shapes)
            step = max(1, min(self.model.plan.capacity, _GAP_ENTRIES // (width * self.frame.size)))
            groups += np.array_split(gapped, max(1, -(-len(gapped) // step)))
        for places in filter(len, groups):
            yield from self._fit(places, y[places], present[places])

    def _responses(self, columns: Array) -> Array:
        response = self.design.encoding.formula.response
        if isinstance(response.expr, Name):
            return columns
        out = np.full(columns.shape, np.nan)
        for row, column in zip(out, columns, strict=True):
            chunk = replace(self.chunk, numbers={**self.chunk.numbers, PLACEHOLDER: column})
            with suppress(LmmError):
                constants = learn_constants([response], Passes(held_in_memory(self.source, chunk)))
                row[:] = evaluate(response.expr, chunk, constants)
        return out

    def _fit(self, places: Array, y: Array, present: Array) -> Iterator[Stack]:
        y = np.where(present, y, y.mean(axis=1, where=present, keepdims=True))
        frame = replace(self.frame, y=y)
        rows, observed = self.design.observations(frame)
        shift = self.conditioner.shift(self.design, frame)
        residuals = self.design.residuals(rows, observed, shift)
        model, levels = self.model, None
        if present.all():
            responses = self._products(rows, residuals)
            left, weight = unexplained(self._fixed, responses, self.design.columns.q)[1], model.gram.sums[:, 0]
            good = np.ones(len(y), bool)
        else:
            rows = replace(rows, weights=present * (1.0 if rows.weights is None else rows.weights))
            gram, responses = self._gram(rows, len(y)), self._products(rows, residuals)
            levels = levels_present(rows, gram, present)
            left, weight = unexplained_each(gram, model.gram, responses), gram.sums[:, 0]
            good = keeps_structure(frame, gram, model.gram, present, levels)
        floor = weight * np.maximum(1e-8 * y.std(axis=1), 1e-14 * np.abs(y).max(axis=1)) ** 2
        kept = np.flatnonzero(good & (left > floor) & (left > _LEFT * responses.squares))
        if not len(kept):
            return
        if levels is not None:
            model = model.with_gram(gram.map(lambda array: array[kept]))
        for members, estimates in _solved(model, responses.take(kept), shift[kept]):
            at = kept[members]
            yield Stack(places[at], estimates, present[at], None if levels is None else levels[at])

    @cached_property
    def _fixed(self) -> Sweep:
        return sweep(self.model.gram.fixed()[0])

    def _products(self, rows: Rows, residuals: Array) -> Responses:
        responses = Responses.zeros(len(residuals), self.design.columns)
        rows.add_responses(self.design.columns, residuals, responses)
        return responses

    def hypotheses(self, stack: Stack, type: int) -> dict[str, Array]:
        """The contrasts of the F tests. Those of types 1 and 2 depend on each response's rows."""
        if stack.levels is None:
            if type not in self._hypotheses:
                self._hypotheses[type] = term_hypotheses(self.problem, type)
            return self._hypotheses[type]
        unweighted = replace(self.design.units(self.frame), weights=stack.present.astype(float))
        return term_hypotheses(self.problem, type, self._gram(unweighted, len(stack.places)).fixed())

    def _gram(self, rows: Rows, sets: int) -> Gram:
        sums = Accumulator(self.design.columns, sets)
        sums.add(rows)
        return sums.result()

    def notes(self, name: str, column: Array) -> list[Note]:
        """The model's notes, with this column's gaps among the dropped rows."""
        if not (gap := np.isnan(column)).any():
            return list(self.model.notes)
        census, needs = self.problem.data.census, self.problem.data.needs
        own = replace(
            census,
            usable=census.usable - int(gap[self.usable].sum()),
            incomplete=int((gap | self._incomplete).sum()),
            gaps=Counter({name: int(gap.sum()), **census.gaps}),
        )
        start = len(self.source.notes)
        return [*self.source.notes, *own.notes(needs), *self.model.notes[start + len(census.notes(needs)) :]]

    @cached_property
    def _incomplete(self) -> Array:
        gaps = self.problem.data.needs.gaps(self.chunk).values()
        return np.logical_or.reduce([np.zeros(self.chunk.size, bool), *gaps])


def _solved(model: Model, responses: Responses, shift: Array) -> Iterator[tuple[Array, Estimates]]:
    """The responses that reached a trustworthy optimum, in stacks that one evaluation can carry."""
    objective = model.objective(responses)
    optimum = find_optimum(objective)
    reached = np.flatnonzero(optimum.converged & ~lost_digits(objective, optimum))
    for stack in objective.stacks(len(reached)):
        members = reached[stack]
        estimates = Estimates(model, objective, optimum.take(members), members, shift[members])
        if estimates.degenerate.any():
            members = members[~estimates.degenerate]
            estimates = Estimates(model, objective, optimum.take(members), members, shift[members])
        if len(members):
            yield members, estimates
