"""The formula's random terms as the engine's components. What other terms or columns make redundant is held at zero."""

from dataclasses import dataclass

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.design import Design
from lmmcli.errors import LmmError
from lmmcli.formula import RandomTerm
from lmmcli.model.generic import check_separable
from lmmcli.notes import Note
from lmmcli.pls.covariance import Component, Covariance
from lmmcli.pls.products import Gram
from lmmcli.pls.structures import make_structure


@dataclass(frozen=True)
class RandomPart:
    """One random term of the formula."""

    term: RandomTerm
    names: list[str]  # of its columns
    factor: int
    component: int | None  # None if another term makes it redundant, and it is held at zero
    to_user: Array  # (its columns, the component's): effects from the component's basis to that of `names`

    @property
    def group(self) -> str:
        return self.term.group.name

    @property
    def parameters(self) -> int:
        return make_structure(self.term.structure, len(self.names), self.term.homogeneous).size


def random_parts(design: Design, gram: Gram) -> tuple[list[RandomPart], Covariance, list[Note]]:
    encoding, notes = design.encoding, []
    terms = encoding.formula.random
    loadings = [design.loadings[f][:, place] for f, place in zip(encoding.factor_of, encoding.places, strict=True)]
    parts: list[RandomPart] = []
    components: list[Component] = []
    for at, (term, f, matrix) in enumerate(zip(terms, encoding.factor_of, encoding.random, strict=True)):
        if not matrix.width:
            raise LmmError(f"The random term {term.label} has no columns.")
        loading, to_user = loadings[at], np.eye(matrix.width)
        if _is_free(term, loading):
            to_user = _whitening(loading, gram.own[f].sum(axis=(0, 3)).astype(float) / gram.count.sum())
            if lost := [name for name, row in zip(matrix.names, to_user, strict=True) if not row.any()]:
                cause = f"In {term.label}, {', '.join(lost)} depends on earlier columns"
                notes.append(Note("redundant_term", f"{cause}, so its variance is held at zero."))
        cover = _covering(at, terms, encoding.factor_of, loadings)
        if cover is not None:
            message = f"{terms[cover].label} can express all that {term.label} can, so the latter is held at zero."
            notes.append(Note("redundant_term", message))
        active = cover is None and to_user.size > 0
        parts.append(RandomPart(term, matrix.names, f, len(components) if active else None, to_user))
        if active:
            structure = make_structure(term.structure, to_user.shape[1], term.homogeneous)
            components.append(Component(f, structure, loading @ to_user))
        if term.double_bar and any(piece.coding for column in matrix.terms for piece in column.pieces):
            notes.append(Note("double_bar_factor", _double_bar_message(term)))
    covariance = Covariance(components)
    for f, grouping in enumerate(encoding.groupings):
        check_separable(gram, covariance, f, grouping.name)
    return parts, covariance, notes


def _is_free(term: RandomTerm, loading: Array) -> bool:
    """Whether a term can have any covariance."""
    return term.structure == "us" or loading.shape[1] == 1


def _whitening(loading: Array, moments: Array) -> Array:
    """The triangle that makes a term's columns orthonormal, without those that depend on earlier ones."""
    columns = np.linalg.cholesky(moments).T @ loading
    kept: list[int] = []
    for j in range(columns.shape[1]):
        if len(kept) < len(columns) and _rank(columns[:, [*kept, j]]) > len(kept):
            kept.append(j)
    triangle = np.zeros((columns.shape[1], len(kept)))
    upper = np.linalg.qr(columns[:, kept]).R
    triangle[kept] = np.linalg.inv(upper * np.sign(upper.diagonal())[:, None])
    return triangle


def _rank(columns: Array) -> int:
    norms = np.linalg.norm(columns, axis=0)
    return int(np.linalg.matrix_rank(columns / np.where(norms > 0, norms, 1), tol=1e-12))


def _covering(at: int, terms: tuple[RandomTerm, ...], factors: list[int], loadings: list[Array]) -> int | None:
    """An unstructured term of the same factor whose columns span this term's. Of two equal terms, the first counts."""
    for other, term in enumerate(terms):
        if other != at and factors[other] == factors[at] and _is_free(term, loadings[other]):
            rank = _rank(loadings[other])
            equal = _rank(loadings[at]) == rank and _is_free(terms[at], loadings[at])
            if rank and _rank(np.hstack([loadings[other], loadings[at]])) == rank and (other < at or not equal):
                return other
    return None


def _double_bar_message(term: RandomTerm) -> str:
    group = term.label.rsplit("|| ", 1)[1]
    pieces = ["(1 | " + group] * term.terms.intercept + [f"(0 + {t.label} | {group}" for t in term.terms.terms]
    return (
        f"{term.label} makes all its columns uncorrelated, a factor's too. lme4 keeps a factor's correlations; "
        f"for that model write {' + '.join(pieces)}."
    )
