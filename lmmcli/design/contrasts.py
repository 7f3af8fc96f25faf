"""How a factor's levels become columns, with R's names."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.levels import MISSING, UNSEEN
from lmmcli.table import Labels

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def canonical(label: str) -> str:
    """`0.50` and `0.5` are one level of a predictor, as they are when the column is stored as numbers."""
    return f"{float(label):.15g}" if "." in label and _NUMBER.fullmatch(label) else label


def sorted_levels(labels: list[str]) -> list[str]:
    """By value if all are numbers, and otherwise by code point."""
    if all(map(_NUMBER.fullmatch, labels)):
        return sorted(set(map(canonical, labels)), key=lambda label: (float(label), label))
    return sorted(labels)


@dataclass(frozen=True)
class Coding:
    column: str | None  # None for a comparison, whose levels are FALSE and TRUE
    levels: tuple[str, ...]
    contrast: str = "treatment"

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {label: at for at, label in enumerate(self.levels)}

    def position(self, label: str) -> int:
        return self._positions.get(label, self._positions.get(canonical(label), UNSEEN))

    def codes(self, labels: Labels) -> Array:
        return np.array([*map(self.position, labels.levels.to_pylist()), MISSING], np.int32)[labels.codes]

    def is_indicator(self, reduced: bool) -> bool:
        return not reduced or self.contrast == "treatment"

    def suffixes(self, reduced: bool) -> list[str]:
        """What each column adds to the variable's name. `reduced` says that contrasts apply, not indicators."""
        if self.is_indicator(reduced):
            return list(self.levels[reduced:])
        numbers = range(1, len(self.levels))
        if self.contrast == "poly":
            return [{1: ".L", 2: ".Q", 3: ".C"}.get(order, f"^{order}") for order in numbers]
        return [str(number) for number in numbers]

    def columns(self, codes: Array, reduced: bool) -> Array:
        if self.is_indicator(reduced):
            return (codes == np.arange(reduced, len(self.levels))[:, None]).astype(float)
        return self._matrix.take(codes, axis=1)

    @cached_property
    def _matrix(self) -> Array:
        """(levels − 1, levels)."""
        count = len(self.levels)
        if self.contrast == "sum":
            return np.hstack([np.eye(count - 1), -np.ones((count - 1, 1))])
        if self.contrast == "helmert":
            return np.eye(count - 1, count, 1) * np.arange(count) - np.tri(count - 1, count)
        x, rows = np.linspace(-1, 1, count), np.full((count, count), count**-0.5)
        for order in range(1, count):
            row = x * rows[order - 1]
            for _ in range(2):  # a second sweep restores orthogonality at high orders
                row -= (rows[:order] @ row) @ rows[:order]
            rows[order] = row / np.linalg.norm(row)
        return rows[1:]
