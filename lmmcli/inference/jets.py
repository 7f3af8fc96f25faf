"""Functions with their first two derivatives, so that the chain rule is written once."""

from dataclasses import dataclass

import numpy as np

from lmmcli.arrays import Array


def outer(a: Array, b: Array) -> Array:
    return a[:, :, None] * b[:, None]


@dataclass(frozen=True)
class Jet:
    value: Array  # (R,)
    gradient: Array  # (R, size)
    hessian: Array  # (R, size, size)

    @staticmethod
    def placed(value: Array, gradient: Array, hessian: Array, start: int, size: int) -> Jet:
        """From the derivatives by the coordinates from `start` on; the others are zero."""
        at = slice(start, start + gradient.shape[1])
        jet = Jet(value, np.zeros((len(value), size)), np.zeros((len(value), size, size)))
        jet.gradient[:, at], jet.hessian[:, at, at] = gradient, hessian
        return jet

    @staticmethod
    def coordinate(value: Array, index: int, size: int) -> Jet:
        return Jet.placed(value, np.ones((1, 1)), np.zeros((1, 1, 1)), index, size)

    def take(self, rows: Array) -> Jet:
        return Jet(self.value[rows], self.gradient[rows], self.hessian[rows])

    def __add__(self, other: Jet | Array | float) -> Jet:
        if isinstance(other, Jet):
            return Jet(self.value + other.value, self.gradient + other.gradient, self.hessian + other.hessian)
        return Jet(self.value + other, self.gradient, self.hessian)

    def __sub__(self, other: Jet | Array | float) -> Jet:
        return self + other * -1.0

    def __mul__(self, other: Jet | Array | float) -> Jet:
        if not isinstance(other, Jet):
            scale = np.reshape(other, (-1, 1))
            return Jet(self.value * other, self.gradient * scale, self.hessian * scale[..., None])
        first, second, mixed = self * other.value, other * self.value, outer(self.gradient, other.gradient)
        return Jet(first.value, first.gradient + second.gradient, first.hessian + second.hessian + mixed + mixed.mT)

    def _through(self, value: Array, first: Array, second: Array) -> Jet:
        scaled = self * first
        return Jet(value, scaled.gradient, scaled.hessian + outer(self.gradient * second[:, None], self.gradient))

    def log(self) -> Jet:
        relative = self * (1 / self.value)
        hessian = relative.hessian - outer(relative.gradient, relative.gradient)
        return Jet(np.log(self.value), relative.gradient, hessian)

    def exp(self) -> Jet:
        value = np.exp(self.value)
        return self._through(value, value, value)

    def __pow__(self, power: float) -> Jet:
        x = self.value
        return self._through(x**power, power * x ** (power - 1), power * (power - 1) * x ** (power - 2))
