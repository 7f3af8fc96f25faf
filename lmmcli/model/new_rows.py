"""Reading rows to predict, with each column in the role that it had in training."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.contrasts import Coding
from lmmcli.design.encoding import Encoding
from lmmcli.design.frame import Frame
from lmmcli.design.levels import MISSING, UNSEEN
from lmmcli.design.needs import Needs, needs_of, predictors
from lmmcli.errors import LmmError, listing
from lmmcli.formula import PLACEHOLDER, Name, Variable
from lmmcli.model.settings import Settings
from lmmcli.spec import ModelSpec
from lmmcli.table import Chunk, MissingColumn, Request, Source, open_source


@dataclass(frozen=True)
class NewRows:
    chunk: Chunk
    frame: Frame  # of all the chunk's rows
    complete: Array  # (n,) whether a row has all that it needs
    before: int  # rows in earlier chunks


def needs_for(encoding: Encoding, keep: tuple[str, ...]) -> Needs:
    """The columns that an encoding reads, without the response."""
    formula = replace(encoding.formula, response=Variable(PLACEHOLDER, Name(PLACEHOLDER)))
    factors = tuple(
        v.expr.name for v in predictors(formula) if isinstance(v.expr, Name) and v.label in encoding.codings
    )
    stratum = encoding.strata.column if encoding.strata else None
    needs = needs_of(formula, ModelSpec(formula.text, weights=encoding.weights, factor=factors, variance_by=stratum))
    if not encoding.groupings:  # for the population, whose slopes' columns may still be needed
        plain = tuple(
            replace(term, group=replace(term.group, variables=(), membership=False)) for term in formula.random
        )
        if plain != formula.random:
            return needs_for(replace(encoding, formula=replace(formula, random=plain)), keep)
    numbers = tuple(dict.fromkeys(needs.request.numbers + needs.request.either))
    return replace(needs, request=Request(numbers, needs.request.labels, verbatim=keep))


def open_new(data: Any, encoding: Encoding, needs: Needs, settings: Settings) -> Source:
    settings.phase("reading")
    try:
        return open_source(data, needs.request, settings.read)
    except MissingColumn as error:
        hint = ""
        if error.column in (encoding.weights, encoding.strata and encoding.strata.column):
            hint = " A prediction interval needs it for each row's residual variance."
        elif any(error.column in grouping.columns for grouping in encoding.groupings):
            hint = " --population predicts without groups."
        raise LmmError(f"{error}{hint}") from None


def new_rows(source: Source, encoding: Encoding, needs: Needs) -> Iterator[NewRows]:
    """Each chunk, checked."""
    before = 0
    for chunk in source.chunks():
        frame, complete = encoding.frame(chunk), np.ones(chunk.size, bool)
        for gap in needs.gaps(chunk).values():
            complete &= ~gap
        for values in (*frame.values.values(), *([] if frame.offset is None else [frame.offset[None]])):
            complete &= np.isfinite(values).all(axis=0)
        for codes in frame.codes.values():
            complete &= codes != MISSING
        rows = NewRows(chunk, frame, complete, before)
        for label, codes in frame.codes.items():
            _check_levels(source.name, rows, encoding.codings[label], codes)
        if encoding.strata and frame.strata is not None:
            _check_levels(source.name, rows, encoding.strata, frame.strata)
        if frame.weights is not None and (bad := np.flatnonzero((frame.weights < 0) | np.isinf(frame.weights))).size:
            weight = f"the weight {encoding.weights} is {frame.weights[bad[0]]:g}"
            raise LmmError(f"{source.name}, row {before + bad[0] + 1}: {weight}. It must be finite and not negative.")
        yield rows
        before += chunk.size


def _check_levels(name: str, rows: NewRows, coding: Coding, codes: Array) -> None:
    if coding.column and (bad := np.flatnonzero((codes == UNSEEN) & rows.complete)).size:
        labels = rows.chunk.labels[coding.column]
        label = labels.levels[int(labels.codes[bad[0]])].as_py()
        known = listing([*map(repr, coding.levels)])
        raise LmmError(
            f"{name}, row {rows.before + bad[0] + 1}: {coding.column} has the level {label!r}, "
            f"which the model was not fitted to. Its levels are {known}."
        )
