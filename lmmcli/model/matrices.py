"""The files of --covariance and --variogram, matched to a grouping factor's levels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.encoding import Encoding
from lmmcli.design.levels import UNSEEN, Grouping, positions
from lmmcli.errors import LmmError
from lmmcli.model.settings import Settings
from lmmcli.pls.known import IndefiniteError, LevelBasis, change_gram, level_basis
from lmmcli.pls.products import Gram
from lmmcli.resources import size_text
from lmmcli.spec import ModelSpec
from lmmcli.table import read_matrix, to_arrow


def check_known(spec: ModelSpec, encoding: Encoding) -> None:
    groupings = {grouping.name: grouping for grouping in encoding.groupings}
    for option, files in (("--covariance", spec.covariance), ("--variogram", spec.variogram)):
        for name in files:
            if name not in groupings:
                raise LmmError(f"{option} names {name!r}, but the grouping factors are {', '.join(groupings)}.")
            if groupings[name].keys is not None:
                raise LmmError(f"{option} cannot label the interaction {name}; group by one id column instead.")
    for term in encoding.formula.random:
        if term.group.name in spec.variogram:
            if not (spec.reml and encoding.formula.fixed.intercept):
                raise LmmError("--variogram fixes only the covariance of contrasts, so it needs REML and an intercept.")
            if unmatched := {t.label for t in term.terms.terms} - {t.label for t in encoding.formula.fixed.terms}:
                raise LmmError(f"With --variogram, the random slope {min(unmatched)} must be a fixed effect too.")


def known_bases(
    spec: ModelSpec, encoding: Encoding, gram: Gram, settings: Settings
) -> tuple[dict[int, LevelBasis], tuple[Grouping, ...]]:
    """Each such factor's basis, and the groupings with the matrices' further levels after their own."""
    bases, groupings = {}, list(encoding.groupings)
    for f, grouping in enumerate(encoding.groupings):
        if path := spec.covariance.get(grouping.name) or spec.variogram.get(grouping.name):
            settings.phase("decomposing")
            matrix, groupings[f] = _aligned(str(path), grouping, settings)
            if variogram := grouping.name in spec.variogram:
                _centre(matrix, str(path))
            counts = level_weights(gram, f)
            try:
                bases[f] = level_basis(matrix, np.maximum(counts, 1e-12 * counts.max()))
            except IndefiniteError:
                fault = "not positive semidefinite"
                if variogram:
                    fault = "no variogram: some contrast has a negative variance"
                raise LmmError(f"The matrix in {path} is {fault}.") from None
    return bases, tuple(groupings)


def level_weights(gram: Gram, f: int) -> Array:
    """(levels,): the weights under which the loadings of a factor's basis must be orthogonal."""
    return np.einsum("saam->m", gram.own[f]).astype(float)


def in_bases(gram: Gram, bases: Mapping[int, LevelBasis]) -> Gram:
    for f, basis in bases.items():
        gram = change_gram(gram, f, basis)
    return gram


def _aligned(path: str, grouping: Grouping, settings: Settings) -> tuple[Array, Grouping]:
    labels, matrix = read_matrix(path, settings.read)
    matrix = matrix.T if matrix.flags.f_contiguous else matrix
    if (need := 40 * matrix.size) > settings.max_memory:
        raise LmmError(f"Decomposing the matrix in {path} needs about {size_text(need)}, more than --max-memory.")
    gap = np.abs(matrix - matrix.T)
    if gap.max() > 1e-6 * np.abs(matrix).max():
        first, second = (labels[int(at)].as_py() for at in np.unravel_index(gap.argmax(), gap.shape))
        raise LmmError(f"The matrix in {path} is not symmetric: its entries for {first!r} and {second!r} differ.")
    del gap
    found = positions(grouping.dictionaries[0], labels)
    if (absent := np.flatnonzero(found == UNSEEN)).size:
        shown = ", ".join(repr(grouping.dictionaries[0][int(at)].as_py()) for at in absent[:5])
        raise LmmError(f"The matrix in {path} lacks {len(absent)} of the levels of {grouping.name}: {shown}.")
    order = np.concatenate([found, np.setdiff1d(np.arange(len(labels)), found)])
    return matrix[order].take(order, axis=1), replace(grouping, dictionaries=(labels.take(to_arrow(order)),))


def _centre(matrix: Array, path: str) -> None:
    """From a variogram γ to the covariance −γ/2 of the levels' deviations from their mean, in place."""
    if np.abs(matrix.diagonal()).max() > 1e-9 * np.abs(matrix).max():
        raise LmmError(f"The matrix in {path} is no variogram: its diagonal is not zero.")
    matrix -= matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    matrix *= -0.5
