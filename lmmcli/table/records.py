"""What a caller asks of a table, and what it gets back."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class ReadOptions:
    """The options that settle what a file leaves ambiguous."""

    delimiter: str | None = None
    decimal: str | None = None
    na: tuple[str, ...] = ()
    encoding: str | None = None


@dataclass(frozen=True)
class Request:
    """The columns wanted, by role. A column may have several roles."""

    numbers: tuple[str, ...] = ()  # must be numeric, boolean or temporal
    labels: tuple[str, ...] = ()  # as text, whatever they hold
    either: tuple[str, ...] = ()  # numbers if numeric or temporal, else labels
    patterns: tuple[str, ...] = ()  # globs; the matching columns that have no other role are numbers
    verbatim: tuple[str, ...] = ()  # as text, exactly as written, to be copied to the output

    @property
    def named(self) -> tuple[str, ...]:
        """Each column that is asked for by name, once."""
        return tuple(dict.fromkeys((*self.numbers, *self.either, *self.labels, *self.verbatim)))


@dataclass(frozen=True)
class Labels:
    """A categorical column: row i has the label levels[codes[i]]."""

    codes: np.ndarray  # int32; -1 is missing
    levels: pa.Array  # pa.string(), unique and without nulls; some may be unused
    ordered: bool = False  # the levels are in an order that the input declared


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows. The arrays may be cached or belong to the caller's table, so nobody writes to them."""

    size: int
    numbers: dict[str, np.ndarray]  # float64; NaN is missing
    labels: dict[str, Labels]
    faults: dict[str, str]  # why a column matched by a pattern is absent from `numbers`
    verbatim: dict[str, Labels] = field(default_factory=dict)
