"""The usable rows of a source as checked frames, as often as they are needed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.encoding import Encoding
from lmmcli.design.expressions import evaluate
from lmmcli.design.frame import Frame
from lmmcli.design.needs import Needs, predictors
from lmmcli.design.passes import Passes
from lmmcli.design.survey import Census
from lmmcli.errors import LmmError
from lmmcli.formula import PLACEHOLDER, Variable
from lmmcli.table import Chunk, Part

_EXTREME = 1e140


@dataclass(frozen=True)
class Reading:
    """One part of the data with all that it takes to read it, so that a worker can."""

    name: str
    encoding: Encoding
    needs: Needs
    part: Part
    before: int  # rows in earlier parts

    def frames(self) -> Iterator[tuple[Frame, Array | range]]:
        """Each chunk's usable rows, with their positions in the input."""
        before = self.before
        for chunk in self.part.chunks():
            usable = self.needs.usable(chunk)
            frame = with_response(self.encoding, chunk)
            frame = frame if usable is None else frame.take(usable)
            rows = range(before, before + chunk.size) if usable is None else before + usable
            self._check(frame, chunk, rows, before)
            before += chunk.size
            if frame.size:
                yield frame, rows

    def _check(self, frame: Frame, chunk: Chunk, rows: Array | range, before: int) -> None:
        formula = self.encoding.formula
        arrays = [(v, frame.values.get(v.label)) for v in predictors(formula)]
        for variable, values in [(formula.response, frame.y), *arrays, *((v, frame.offset) for v in formula.offsets)]:
            undefined = frame.codes[variable.label] < 0 if values is None and variable.label in frame.codes else False
            if np.any(undefined) or not (values is None or np.isfinite(values).all()):
                self._blame(variable, chunk, np.asarray(rows) - before, before)
        if frame.weights is not None and (bad := np.flatnonzero((frame.weights < 0) | np.isinf(frame.weights))).size:
            raise LmmError(
                f"{self.name}, row {rows[bad[0]] + 1}: the weight {self.encoding.weights} is "
                f"{frame.weights[bad[0]]:g}. Weights must be finite and not negative."
            )

    def _blame(self, variable: Variable, chunk: Chunk, usable: Array, before: int) -> None:
        values = np.atleast_2d(evaluate(variable.expr, chunk, self.encoding.constants))[:, usable]
        if (bad := np.flatnonzero(~np.isfinite(values).all(axis=0))).size:
            row = usable[bad[0]]
            kind = "undefined" if np.isnan(values[:, bad[0]]).any() else "infinite"
            inputs = [f"{name} = {chunk.numbers[name][row]:g}" for name in variable.columns if name in chunk.numbers]
            where = f" ({', '.join(inputs)})" if variable.columns != (variable.label,) else ""
            more = f", and in {len(bad) - 1} more rows" if len(bad) > 1 else ""
            raise LmmError(f"{self.name}, row {before + row + 1}: {variable.label} is {kind}{where}{more}.")


def with_response(encoding: Encoding, chunk: Chunk) -> Frame:
    """A chunk's frame with the formula's response, unless that is a batch's placeholder."""
    frame, response = encoding.frame(chunk), encoding.formula.response
    if PLACEHOLDER in response.columns:
        return frame
    return replace(frame, y=evaluate(response.expr, chunk, encoding.constants)[None])


@dataclass(frozen=True)
class Data:
    passes: Passes
    encoding: Encoding
    needs: Needs
    census: Census

    @cached_property
    def readings(self) -> list[Reading]:
        source, starts = self.passes.source, np.cumsum([0, *self.census.sizes]).tolist()
        return [
            Reading(source.name, self.encoding, self.needs, *pair) for pair in zip(source.parts, starts, strict=False)
        ]

    @cached_property
    def _resident(self) -> list[tuple[Frame, Array | range]]:
        return list(self.readings[0].frames())

    def frames(self) -> Iterator[tuple[Frame, Array | range]]:
        if self.passes.source.resident:
            return iter(self._resident)
        return (pair for reading in self.readings for pair in reading.frames())

    def whole(self) -> Frame:
        """All usable rows at once."""
        frames = [frame for frame, _ in self.frames()]
        return frames[0] if len(frames) == 1 else Frame.joined(frames)

    def sample(self) -> Frame:
        """A few thousand usable rows from all over the data."""
        if self.passes.source.resident:
            self.frames()  # bad values are named here, not met in the sample
        frame = Frame.joined([with_response(self.encoding, chunk) for chunk in self.census.samples])
        arrays = [*frame.values.values(), *(a for a in (frame.y, frame.offset, frame.weights) if a is not None)]
        if not all(np.isfinite(a).all() for a in arrays) or (frame.weights is not None and frame.weights.min() < 0):
            for _ in self.frames():  # raises at the first bad value
                pass
        named = frame.values | ({} if frame.y is None else {self.encoding.formula.response.label: frame.y})
        for label, values in named.items():
            if (size := np.abs(values).max()) > _EXTREME or 0 < size < 1 / _EXTREME:
                fault = "overflow" if size > 1 else "underflow"
                raise LmmError(f"{label} has values of size {size:.0e}, whose squares {fault}; use another unit.")
        return frame
