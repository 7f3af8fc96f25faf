"""New responses from a fitted model, with new random effects and residuals.

Each replicate has its own generator, so it depends on nothing but the seed and its number.
"""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.data import Reading
from lmmcli.design.design import Design
from lmmcli.design.frame import Frame
from lmmcli.design.totals import Totals
from lmmcli.errors import UsageError
from lmmcli.model.prepare import Model
from lmmcli.model.solution import Solution
from lmmcli.notes import Note
from lmmcli.pls.accumulate import Rows

_SLICE_ENTRIES = 1_000_000  # of the responses on one slice of rows


def chosen_seed(seed: int | None) -> tuple[int, list[Note]]:
    """The seed to use, with a note if the user gave none."""
    if seed is None:
        seed = secrets.randbelow(2**31)
        return seed, [Note("seed_chosen", f"To repeat these draws, add --seed {seed}.")]
    if seed < 0:
        raise UsageError(f"The seed must not be negative, but is {seed}.")
    return seed, []


def check_count(count: int) -> None:
    if count < 1:
        raise UsageError(f"The number of simulated responses must be at least 1, not {count}.")


def row_slices(frame: Frame, responses: int) -> list[slice]:
    """Slices on which so many responses take little memory. Totals are never parted."""
    step = frame.size if frame.sets is not None else max(64, _SLICE_ENTRIES // responses)
    return [slice(start, start + step) for start in range(0, frame.size, step)]


def shared_rows(designs: Sequence[Design], readings: Sequence[Sequence[Reading]], width: int) -> Iterator[list[Rows]]:
    """The same observations under several models, in slices that suit so many responses."""
    streams = ((frame for reading in parts for frame, _ in reading.frames()) for parts in readings)
    frames: tuple[Frame, ...]
    for frames in zip(*streams, strict=True):
        for part in row_slices(frames[0], width + max(design.columns.dense for design in designs)):
            yield [design.observations(frame.take(part))[0] for design, frame in zip(designs, frames, strict=True)]


def random_part(design: Design, rows: Rows, effects: list[Array]) -> Array:
    """Zb (R, n), for each factor's effects (R, k, levels)."""
    return sum((rows.block_times(f, effects[f]) for f in range(design.columns.factors)), np.zeros(len(rows)))


def on_levels(model: Model, f: int, effects: Array) -> Array:
    """A factor's effects (..., k, ·), from the basis of its known covariance to the levels that have rows."""
    return effects @ model.bases[f].loadings[: model.design.columns.shapes[f][1]].T if f in model.bases else effects


@dataclass(frozen=True)
class Population:
    """The fitted distribution, in the engine's bases."""

    model: Model
    beta: Array  # (p,)
    roots: list[Array]  # of each factor's covariance, (k, k); symmetric, so that rounding cannot turn the draws
    variances: Array  # of each stratum's residual

    @staticmethod
    def of(solution: Solution) -> Population:
        estimates, sigma2 = solution.estimates, solution.estimates.sigma2[0]
        parts = (np.linalg.svd(lam[0], full_matrices=False) for lam in estimates.point.lambdas)
        roots = [(basis * scales * np.sqrt(sigma2)) @ basis.T for basis, scales, _ in parts]
        return Population(solution.model, estimates.engine_beta[0], roots, estimates.ratios[0] * sigma2)


class Draws:
    """Some replicates. Their effects are drawn now, and their residuals as the rows come, once and in order."""

    def __init__(self, population: Population, seed: int, numbers: range) -> None:
        self.population, model = population, population.model
        self.generators = [np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(at,))) for at in numbers]
        columns = model.gram.columns
        normal = self._normal(columns.q)
        self.effects = [on_levels(model, f, root @ columns.view(normal, f)) for f, root in enumerate(population.roots)]

    def _normal(self, size: int) -> Array:
        out = np.empty((len(self.generators), size))
        for generator, row in zip(self.generators, out, strict=True):
            generator.standard_normal(out=row)
        return out

    def deviations(self, rows: Rows) -> Array:
        """Zb + ε on the next observations: (R, n)."""
        weights = np.ones((1, 1)) if rows.weights is None else rows.weights
        residuals = self._normal(len(rows)) / np.sqrt((1 / self.population.variances) @ weights)
        return random_part(self.population.model.design, rows, self.effects) + residuals

    def responses(self, frame: Frame) -> Iterator[tuple[slice, Array]]:
        """The responses (R, n) on slices of the next frame, with the offset. A total stands on each of its rows."""
        design = self.population.model.design
        for part in row_slices(frame, len(self.generators)):
            piece = frame.take(part)
            rows, less_offset = design.observations(replace(piece, y=np.zeros((1, piece.size))))
            y = self.deviations(rows) - design.residuals(rows, less_offset, self.population.beta[None])
            yield part, y if piece.sets is None else y[:, Totals(piece).sets]
