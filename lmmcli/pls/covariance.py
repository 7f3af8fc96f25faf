"""All random terms together: from one vector θ to each grouping factor's Λ."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls.structures import Structure


@dataclass(frozen=True)
class Component:
    """One random term. Its columns are its grouping factor's times `loading` (k of the factor, k of the term)."""

    factor: int
    structure: Structure
    loading: Array

    def floor(self, information: Array) -> Array:
        """Each column's sampling variance in one level (R, k), from each factor's information (R, factors)."""
        norms = (self.loading**2).sum(axis=0)
        if self.structure.width > self.structure.size:  # rotating coordinates need one scale for all columns
            norms = np.full_like(norms, norms.mean())
        return 1 / (information[:, self.factor, None] * np.where(norms > 0, norms, 1))


class Covariance:
    def __init__(self, components: list[Component]) -> None:
        self.components = components
        self.factors = max(c.factor for c in components) + 1
        self.places = _slices([c.structure.width for c in components])  # in θ
        self.steps = _slices([c.structure.size for c in components])  # in the local coordinates
        self.width, self.size = self.places[-1].stop, self.steps[-1].stop
        owner = np.repeat([c.factor for c in components], [c.structure.size for c in components])
        self.owned = [np.flatnonzero(owner == f) for f in range(self.factors)]  # each factor's coordinates

    def parts(self, theta: Array) -> Iterator[tuple[Component, Array]]:
        return ((component, theta[:, place]) for component, place in zip(self.components, self.places, strict=True))

    def _by_factor(self, pieces: list[Array], axis: int) -> list[Array]:
        return [
            np.concatenate([piece for c, piece in zip(self.components, pieces, strict=True) if c.factor == f], axis)
            for f in range(self.factors)
        ]

    def lambdas(self, theta: Array) -> list[Array]:
        """Each factor's Λ: (R, k, the columns of all its terms)."""
        return self._by_factor([c.loading @ c.structure.factor(part) for c, part in self.parts(theta)], 2)

    def tangents(self, theta: Array, information: Array) -> list[Array]:
        """Each factor's ∂Σ by the coordinates that it owns: (R, ·, k, k)."""
        own = [c.loading @ c.structure.tangents(t, c.floor(information)) @ c.loading.T for c, t in self.parts(theta)]
        return self._by_factor(own, 1)

    def curvature(self, theta: Array, information: Array, slopes: list[Array]) -> Array:
        """Σ tr(G ∂²Σ) over the factors: (R, size, size)."""
        out = np.zeros((len(theta), self.size, self.size))
        for (c, part), at in zip(self.parts(theta), self.steps, strict=True):
            slope = c.loading.T @ slopes[c.factor] @ c.loading
            out[:, at, at] = c.structure.curvature(part, c.floor(information), slope)
        return out

    def move(self, theta: Array, information: Array, step: Array) -> Array:
        moves = zip(self.parts(theta), self.steps, strict=True)
        return np.hstack([c.structure.move(part, c.floor(information), step[:, at]) for (c, part), at in moves])

    def nearest(self, sigmas: list[Array], least: list[Array]) -> Array:
        """A θ from each term's Σ and least variances."""
        return np.hstack([c.structure.nearest(*pair) for c, *pair in zip(self.components, sigmas, least, strict=True)])

    def start(self, variances: list[Array]) -> Array:
        """A plain θ that gives each term's columns these variances (R, k)."""
        return np.hstack([c.structure.start(own) for c, own in zip(self.components, variances, strict=True)])

    def units(self, count: int) -> list[Array]:
        """For each term, the variances (count, k) at which a column adds as much to a row as the residual does."""
        return [component.floor(np.ones((count, self.factors))) for component in self.components]

    def bounds(self, theta: Array) -> Array:
        """How many bounds θ is on: (R,)."""
        return np.sum([c.structure.bounds(part) for c, part in self.parts(theta)], axis=0)


def _slices(lengths: list[int]) -> list[slice]:
    return [slice(a, b) for a, b in pairwise(np.cumsum([0, *lengths]).tolist())]
