"""Covariance structures: each maps its parameters θ to Λ, with the derivatives of Σ = ΛΛ'.

Every array has a leading axis R. Derivatives and steps are in local coordinates at θ, scaled so that a step of one is
large but sane whatever the data's units. `floor` (R, k) sets that scale: each column's sampling variance in one level.
"""

from abc import ABC, abstractmethod

import numpy as np

from lmmcli.arrays import Array

_NEGLIGIBLE = 1e-4  # a standard deviation, relative to the floor's
_FACES = 4  # how many of a term's least standard deviations are tried at zero


def _snapped(new: Array, old: Array, unit: Array | float) -> Array:
    """A distance from the boundary that collapses in one step, or is negligible, is zero. A wrong guess is undone."""
    return np.where((new < 0.1 * old) | (new < _NEGLIGIBLE * unit), 0.0, new)


class Structure(ABC):
    k: int
    size: int  # free parameters
    width: int  # numbers in θ

    @abstractmethod
    def factor(self, theta: Array) -> Array:
        """Λ: (R, k, k)."""

    @abstractmethod
    def tangents(self, theta: Array, floor: Array) -> Array:
        """∂Σ: (R, size, k, k)."""

    @abstractmethod
    def curvature(self, theta: Array, floor: Array, slope: Array) -> Array:
        """tr(G ∂²Σ) for G = slope: (R, size, size)."""

    @abstractmethod
    def move(self, theta: Array, floor: Array, step: Array) -> Array:
        """θ after a step."""

    @abstractmethod
    def nearest(self, sigma: Array, least: Array) -> Array:
        """A θ whose Σ is like sigma, with variances of at least `least` (R, k)."""

    @abstractmethod
    def bounds(self, theta: Array) -> Array:
        """How many bounds θ is on: (R,)."""

    def start(self, variances: Array) -> Array:
        """A plain θ with these variances (R, k)."""
        return self.nearest(variances[:, None] * np.eye(self.k), 0 * variances)

    def rivals(self, theta: Array, floor: Array, thorough: bool) -> list[Array]:
        """Points, (R, width) each, that local coordinates cannot see from θ. If `thorough`, other likely optima too."""
        return []

    def covariance(self, theta: Array) -> Array:
        factor = self.factor(theta)
        return factor @ factor.mT


class Unstructured(Structure):
    """Any semidefinite Σ. θ holds its eigenvectors U and the roots s of its eigenvalues, largest first.

    A step adds a lower triangle to diag(s). No bound is needed, and at a singular Σ the curvature is that of G on the
    null space, so a false boundary is a saddle point.
    """

    def __init__(self, k: int) -> None:
        self.k, self.size, self.width = k, k * (k + 1) // 2, k * k + k
        self.rows, self.columns = np.tril_indices(k)

    def _split(self, theta: Array) -> tuple[Array, Array]:
        return theta[:, self.k :].reshape(-1, self.k, self.k), theta[:, : self.k]

    def _joined(self, basis: Array, roots: Array) -> Array:
        return np.concatenate([roots, basis.reshape(len(roots), -1)], axis=1)

    def _units(self, roots: Array, floor: Array) -> Array:
        return np.sqrt(roots**2 + floor)[:, self.rows]

    def factor(self, theta: Array) -> Array:
        basis, roots = self._split(theta)
        return basis * roots[:, None]

    def tangents(self, theta: Array, floor: Array) -> Array:
        basis, roots = self._split(theta)
        scale = self._units(roots, floor) * roots[:, self.columns]
        half = (basis.mT[:, self.rows] * scale[..., None])[..., None] * basis.mT[:, self.columns, None]
        return half + half.mT

    def curvature(self, theta: Array, floor: Array, slope: Array) -> Array:
        basis, roots = self._split(theta)
        units = self._units(roots, floor)
        turned = (basis.mT @ slope @ basis)[:, self.rows[:, None], self.rows]
        return 2 * turned * (self.columns[:, None] == self.columns) * units[:, :, None] * units[:, None]

    def move(self, theta: Array, floor: Array, step: Array) -> Array:
        basis, roots = self._split(theta)
        lower = roots[:, None] * np.eye(self.k)
        lower[:, self.rows, self.columns] += step * self._units(roots, floor)
        turn, new, _ = np.linalg.svd(lower)
        new = _snapped(new, roots, np.sqrt(floor))
        order = np.argsort(-new, axis=1, kind="stable")
        return self._joined(np.take_along_axis(basis @ turn, order[:, None], 2), np.take_along_axis(new, order, 1))

    def nearest(self, sigma: Array, least: Array) -> Array:
        values, basis = np.linalg.eigh(sigma)
        values = np.maximum(values[:, ::-1], least)
        return self._joined(basis[..., ::-1], np.sqrt(values))

    def bounds(self, theta: Array) -> Array:
        return (theta[:, : self.k] == 0).sum(axis=1)


class Diagonal(Structure):
    """Independent columns. θ holds their standard deviations, or the one that they share."""

    def __init__(self, k: int, homogeneous: bool = False) -> None:
        self.k = k
        self.owner = np.ones((1, k)) if homogeneous else np.eye(k)  # which columns each standard deviation scales
        self.size = self.width = len(self.owner)

    def _pooled(self, by_column: Array) -> Array:
        return by_column @ self.owner.T / self.owner.sum(axis=1)

    def pooled_floor(self, floor: Array) -> Array:
        return 1 / self._pooled(1 / floor)

    def factor(self, theta: Array) -> Array:
        return (theta @ self.owner)[:, None] * np.eye(self.k)

    def tangents(self, theta: Array, floor: Array) -> Array:
        rate = 2 * theta * np.sqrt(theta**2 + self.pooled_floor(floor))
        return rate[..., None, None] * (self.owner[:, None] * np.eye(self.k))

    def curvature(self, theta: Array, floor: Array, slope: Array) -> Array:
        bend = 2 * (theta**2 + self.pooled_floor(floor)) * (slope.diagonal(0, 1, 2) @ self.owner.T)
        return bend[:, None] * np.eye(self.size)

    def move(self, theta: Array, floor: Array, step: Array) -> Array:
        floor = self.pooled_floor(floor)
        return _snapped(np.abs(theta + step * np.sqrt(theta**2 + floor)), theta, np.sqrt(floor))

    def nearest(self, sigma: Array, least: Array) -> Array:
        return np.sqrt(self._pooled(np.maximum(sigma.diagonal(0, 1, 2), least)))

    def bounds(self, theta: Array) -> Array:
        return (theta == 0).sum(axis=1)


class Correlated(Structure):
    """Σ = S R(ρ) S. θ holds the standard deviations and then ρ. A subclass gives R and the range of ρ.

    Locally ρ is a sine, and unequal standard deviations are squares (their signs would change the correlations), so
    that no coordinate has a bound.
    """

    def __init__(self, k: int, homogeneous: bool) -> None:
        self.k, self.scales = k, Diagonal(k, homogeneous)
        self.size = self.width = self.scales.size + 1
        self.power = 1 if homogeneous else 2
        self.lags = np.abs(np.arange(k)[:, None] - np.arange(k))
        self.middle, self.radius = (1 + self.lowest) / 2, (1 - self.lowest) / 2

    @property
    @abstractmethod
    def lowest(self) -> float:
        """The least ρ; the greatest is one."""

    @abstractmethod
    def correlation(self, rho: Array) -> tuple[Array, Array, Array]:
        """R and its first two derivatives, (R, k, k), at ρ of shape (R, 1, 1)."""

    def _sine(self, theta: Array) -> Array:
        sine = np.clip((theta[:, -1] - self.middle) / self.radius, -1, 1)
        return np.where(theta[:, -1] == self.lowest, -1, np.where(theta[:, -1] == 1, 1, sine))

    def _unit(self, theta: Array, floor: Array) -> Array:
        return np.sqrt(theta[:, :-1] ** 2 + self.scales.pooled_floor(floor))

    def _native(self, theta: Array) -> tuple[Array, Array, Array, Array]:
        """The columns' standard deviations, and R with its derivatives."""
        return theta[:, :-1] @ self.scales.owner, *self.correlation(theta[:, -1, None, None])

    def chain(self, theta: Array, floor: Array) -> tuple[Array, Array]:
        """The first and second derivatives of θ by its local coordinates."""
        unit, sine = self._unit(theta, floor), self._sine(theta)[:, None]
        first, second = (unit, 0 * unit) if self.power == 1 else (np.sqrt(theta[:, :-1] * unit), unit / 2)
        return np.hstack([first, self.radius * np.sqrt(1 - sine**2)]), np.hstack([second, -self.radius * sine])

    def _native_tangents(self, theta: Array) -> Array:
        sd, correlation, rate, _ = self._native(theta)
        half = self.scales.owner[:, :, None] * (correlation * sd[:, None])[:, None]
        return np.concatenate([half + half.mT, (sd[:, :, None] * rate * sd[:, None])[:, None]], axis=1)

    def factor(self, theta: Array) -> Array:
        sd, correlation, _, _ = self._native(theta)
        values, basis = np.linalg.eigh(correlation)
        return sd[:, :, None] * basis * np.sqrt(np.where(values > 1e-14 * self.k, values, 0))[:, None]

    def tangents(self, theta: Array, floor: Array) -> Array:
        return self._native_tangents(theta) * self.chain(theta, floor)[0][..., None, None]

    def curvature(self, theta: Array, floor: Array, slope: Array) -> Array:
        sd, correlation, rate, bend = self._native(theta)
        owner, (first, second) = self.scales.owner, self.chain(theta, floor)
        native = np.empty((len(theta), self.size, self.size))
        native[:, :-1, :-1] = 2 * owner @ (slope * correlation) @ owner.T
        native[:, -1, :-1] = native[:, :-1, -1] = 2 * np.einsum("rab,rb->ra", slope * rate, sd) @ owner.T
        native[:, -1, -1] = np.einsum("ra,rab,rb->r", sd, slope * bend, sd)
        gradient = np.einsum("rjab,rab->rj", self._native_tangents(theta), slope)
        return native * first[:, :, None] * first[:, None] + (gradient * second)[:, None] * np.eye(self.size)

    def move(self, theta: Array, floor: Array, step: Array) -> Array:
        unit, root = self._unit(theta, floor), 1 / self.power
        sd = np.abs(theta[:, :-1] ** root + step[:, :-1] * unit**root * root) ** self.power
        old, sine = self._sine(theta), np.sin(np.arcsin(self._sine(theta)) + step[:, -1])
        inside = _snapped(np.sqrt(1 - np.abs(sine)), np.sqrt(1 - np.sign(sine) * old), 1.0) > 0
        rho = np.where(inside, self.middle + self.radius * sine, np.where(sine > 0, 1.0, self.lowest))
        return np.column_stack([_snapped(sd, theta[:, :-1], np.sqrt(self.scales.pooled_floor(floor))), rho])

    def nearest(self, sigma: Array, least: Array) -> Array:
        sd = self.scales.nearest(sigma, least)
        spread = sd @ self.scales.owner
        pairs = self.correlation(np.zeros((1, 1, 1)))[1][0]  # the entries of R that equal ρ
        scale = np.einsum("ra,ab,rb->r", spread, pairs, spread)
        rho = (sigma * pairs).sum(axis=(1, 2)) / np.where(scale > 0, scale, 1)
        return np.column_stack([sd, np.clip(rho, 0.9 * self.lowest, 0.9)])

    def bounds(self, theta: Array) -> Array:
        return (theta[:, :-1] == 0).sum(axis=1) + (np.abs(self._sine(theta)) == 1)

    def start(self, variances: Array) -> Array:
        """Not at ρ = 0, where a term with one row in each cell cannot be told from the residual."""
        return np.column_stack([self.scales.start(variances), np.full(len(variances), 0.5)])

    def rivals(self, theta: Array, floor: Array, thorough: bool) -> list[Array]:
        """Where standard deviations vanish ρ has no gradient, yet its value decides whether they should grow.

        Unequal ones enter Σ linearly, so each can also have an optimum of its own at zero.
        """
        own, unit = theta[:, :-1], np.sqrt(self.scales.pooled_floor(floor))
        if (own > 0).all() and not thorough:
            return []
        sd = np.clip(own, 0.3 * unit, unit if thorough else np.inf)
        starts = [np.column_stack([sd, np.full(len(sd), rho)]) for rho in (0.98 * self.lowest, 0.0, 0.98)]
        if thorough and self.power == 2:
            order = np.argsort(np.where(own > 0, own / unit, np.inf), axis=1)
            starts += [np.where(np.arange(self.size) == j[:, None], 0, theta) for j in order.T[:_FACES]]
        return starts


class CompoundSymmetry(Correlated):
    @property
    def lowest(self) -> float:
        return -1 / (self.k - 1)

    def correlation(self, rho: Array) -> tuple[Array, Array, Array]:
        rate = np.ones_like(rho) * (self.lags > 0)
        return np.eye(self.k) + rho * rate, rate, 0 * rate


class Autoregressive(Correlated):
    @property
    def lowest(self) -> float:
        return -1.0

    def correlation(self, rho: Array) -> tuple[Array, Array, Array]:
        lags = self.lags
        return rho**lags, lags * rho ** np.maximum(lags - 1, 0), lags * (lags - 1) * rho ** np.maximum(lags - 2, 0)


def make_structure(name: str, k: int, homogeneous: bool) -> Structure:
    if k == 1 or name == "diag":
        return Diagonal(k, homogeneous)
    if name == "us":
        return Unstructured(k)
    return {"cs": CompoundSymmetry, "ar1": Autoregressive}[name](k, homogeneous)
