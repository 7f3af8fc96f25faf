"""The model's variables, evaluated on some rows."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from lmmcli.arrays import Array


@dataclass(frozen=True)
class Frame:
    """The rows are the last axis of every array."""

    size: int
    values: dict[str, Array]  # numeric variables by label: (columns, n)
    codes: dict[str, Array]  # factors by label
    groups: dict[str, Array]  # each grouping factor's levels: (n,), or (members, n)
    offset: Array | None = None
    weights: Array | None = None
    strata: Array | None = None  # the level of --variance-by
    sets: Array | None = None  # the level of --totals-by
    y: Array | None = None  # (R, n), NaN where a response of a batch is missing

    def take(self, index: Array | slice) -> Frame:
        size = len(range(self.size)[index]) if isinstance(index, slice) else len(index)
        return Frame(size, *(_taken(getattr(self, field.name), index) for field in fields(self)[1:]))

    @staticmethod
    def joined(frames: list[Frame]) -> Frame:
        parts = (_joined([getattr(frame, field.name) for frame in frames]) for field in fields(Frame)[1:])
        return Frame(sum(frame.size for frame in frames), *parts)


def _taken(part: Any, index: Array | slice) -> Any:
    if isinstance(part, dict):
        return {name: _taken(array, index) for name, array in part.items()}
    if part is None:
        return None
    return part[..., index] if isinstance(index, slice) else part.take(index, axis=-1)


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {name: _joined([part[name] for part in parts]) for name in parts[0]}
    return None if parts[0] is None else np.concatenate(parts, axis=-1)
