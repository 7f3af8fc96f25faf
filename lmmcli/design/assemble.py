"""The pass that turns rows into cross-products, repeated until the bases are sound. Once is the rule."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.conditioning import Conditioner, unexplained
from lmmcli.design.data import Data, Reading
from lmmcli.design.design import Design
from lmmcli.design.frame import Frame
from lmmcli.errors import LmmError
from lmmcli.pls.accumulate import Accumulator
from lmmcli.pls.products import Gram, Responses

_SLICE_ENTRIES = 400_000  # numbers in the columns of one slice of rows, so that it stays in cache
_PASSES = 12


@dataclass(frozen=True)
class Products:
    design: Design
    gram: Gram
    responses: Responses  # of y − offset − X·shift; with strata, one for each stratum
    shift: Array  # (R, p)


def slices(design: Design, frame: Frame, responses: int = 1) -> Iterator[Frame]:
    if frame.sets is not None:
        yield frame
        return
    width = design.columns.dense + responses + sum(k for k, _ in design.columns.shapes)
    step = max(4096, _SLICE_ENTRIES // width)
    for start in range(0, frame.size, step):
        yield frame.take(slice(start, start + step))


def accumulate(
    design: Design, shift: Array, frames: Iterable[Frame], dtype: type = np.float64
) -> tuple[Gram, Responses]:
    columns, strata = design.columns, design.encoding.strata
    sets = len(strata.levels) if strata else 1
    sums = Accumulator(columns, sets, dtype)
    responses = Responses.zeros(sets * len(shift), columns, dtype)
    for frame in frames:
        for piece in slices(design, frame, sets * len(shift)):
            rows, y = design.observations(piece)
            sums.add(rows)
            if len(shift):
                rows.add_responses(columns, design.residuals(rows, y, shift).astype(dtype, copy=False), responses)
    return sums.result(), responses


def _accumulate_part(design: Design, shift: Array, dtype: type, reading: Reading) -> tuple[Gram, Responses]:
    return accumulate(design, shift, (frame for frame, _ in reading.frames()), dtype)


def _sum(a: tuple[Gram, Responses], b: tuple[Gram, Responses]) -> tuple[Gram, Responses]:
    return a[0] + b[0], a[1] + b[1]


def cross_products(design: Design, shift: Array, data: Data, dtype: type = np.float64) -> Products:
    if data.passes.source.resident:
        gram, responses = accumulate(design, shift, [data.whole()], dtype)
    else:
        gram, responses = reduce(_sum, data.passes.over(partial(_accumulate_part, design, shift, dtype), data.readings))
    return Products(design, gram, responses, shift)


def assemble(data: Data, conditioner: Conditioner) -> Products:
    """The design and its cross-products, with those of the formula's response if it has one."""
    design, sample = conditioner.start(), conditioner.sample
    shift = conditioner.shift(design, sample)
    for _ in range(_PASSES):
        products = cross_products(design, shift, data)
        if not np.isfinite(products.gram.corner.sum() + products.responses.squares.sum()):
            raise LmmError(f"{data.passes.source.name} has values so large that their squares overflow.")
        revised, solver = conditioner.revise(design, products.gram)
        if revised is not design:
            design, shift = revised, conditioner.shift(revised, sample)
            continue
        if sample.y is None:
            return products
        pooled = replace(
            products.responses, **{k: v.sum(0, keepdims=True) for k, v in vars(products.responses).items()}
        )
        further, left, imprecise = unexplained(solver, pooled, design.columns.q)
        weight = products.gram.count.sum() * conditioner.weights.mean()
        check_response(design, sample.y[0], max(left[0], 0) + 1e-13 * pooled.squares[0], weight, products.gram)
        if not imprecise[0]:
            return products
        shift = shift + further
    raise LmmError(f"The columns of {design.encoding.formula.text} are too close to dependent to tell which to drop.")


def check_response(design: Design, sample: Array, residual_squares: float, weight: float, gram: Gram) -> None:
    """Refuse a response that leaves the variances nothing to explain: its likelihood has no maximum."""
    label, count = design.encoding.formula.response.label, int(gram.count.sum())
    if count <= design.columns.p:
        raise LmmError(f"{label} has {count} usable rows, too few for {design.columns.p} coefficients and a variance.")
    if residual_squares <= weight * max(1e-10 * sample.std(), 2e-15 * np.abs(sample).max()) ** 2:
        if np.ptp(sample) <= 1e-14 * np.abs(sample).max():
            raise LmmError(f"The response {label} is constant, so there is no variance to estimate.")
        raise LmmError(f"The fixed effects fit the response {label} exactly, so there is no variance to estimate.")
