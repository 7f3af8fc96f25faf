"""F tests of the fixed terms.

Satterthwaite's df for several contrasts depend on their basis. So hypotheses are always formed in the standard coding,
where the basis is lmerTest's, and are then carried over to the coding of the fit.
"""

from collections.abc import Mapping

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.design import Design
from lmmcli.errors import LmmError
from lmmcli.formula import Call, Formula, Term
from lmmcli.formula.nodes import walk
from lmmcli.inference.distributions import f_tail
from lmmcli.inference.spans import Standard, independent, product, standard_coding, unweighted_moments
from lmmcli.inference.statistic import Wald
from lmmcli.model.prepare import Problem
from lmmcli.spec import check_choice

TYPES = (1, 2, 3)


def covariates(term: Term, design: Design) -> set[str]:
    """A term's numeric variables, except those of poly() and scale(), which have no origin of their own."""
    return {
        variable.label
        for variable in term.variables
        if variable.label not in design.encoding.codings
        and not any(isinstance(node, Call) and node.function in ("poly", "scale") for node in walk(variable.expr))
    }


def _containing(term: Term, formula: Formula, design: Design) -> list[int]:
    """The terms of X that have all of a term's variables and more, but no further covariate."""
    return [
        at
        for at, other in enumerate(formula.fixed.terms, formula.fixed.intercept)
        if set(term.variables) < set(other.variables) and covariates(term, design) == covariates(other, design)
    ]


def term_hypotheses(problem: Problem, type: int, moments: Array | None = None) -> dict[str, Array]:
    """Each term's independent contrasts (df, p) in the engine's basis. A term that others account for has none.

    Types 1 and 2 depend on the unweighted X'X. Where responses have their own rows, `moments` (R, p, p) gives it in the
    engine's basis, and their contrasts are (R, df, p).
    """
    check_choice("The type", type, TYPES)
    design = problem.model.design
    formula = design.encoding.formula
    terms = dict(enumerate(formula.fixed.terms, formula.fixed.intercept))
    if not design.columns.p or not terms:
        return {term.label: np.zeros((0, design.columns.p)) for term in terms.values()}
    type = 1 if len(terms) == 1 else type
    standard = standard_coding(problem, with_indicators=type == 3)
    owners = standard.matrix.owners
    above = {at: np.isin(owners, _containing(term, formula, design)) for at, term in terms.items()}
    if type == 3:
        found = _marginal(standard, above, formula)
        return {terms[at].label: design.to_engine(contrasts) for at, contrasts in found.items()}
    root = np.linalg.cholesky(unweighted_moments(problem) if moments is None else moments).mT
    images = root @ _in_engine(design, standard.columns)
    out = {}
    for at, term in terms.items():
        before = owners < at if type == 1 else (owners != at) & ~above[at]
        order = np.concatenate([np.flatnonzero(before), np.flatnonzero(owners == at)])
        order = order[independent(standard.columns[:, order])]
        in_turn = type == 1 or bool(above[at].any())
        out[term.label] = _last_columns(images[..., order], int(before[order].sum()), in_turn) @ root
    return out


def _in_engine(design: Design, coordinates: Array) -> Array:
    """Undo `to_user`, in the order in which it is triangular."""
    order = np.argsort(design.order)
    return np.linalg.solve(design.to_user(np.eye(len(order)))[order].T, coordinates)[np.argsort(order)]


def _last_columns(columns: Array, start: int, in_turn: bool) -> Array:
    """The rows that give the coefficients from `start` on: in the whole regression, or each as the last to enter."""
    basis, upper = np.linalg.qr(columns)
    rows, corner = basis.mT[..., start:, :], upper[..., start:, start:]
    return rows / corner.diagonal(0, -2, -1)[..., None] if in_turn else np.linalg.solve(corner, rows)


def _marginal(standard: Standard, above: dict[int, Array], formula: Formula) -> dict[int, Array]:
    """Type 3, on the fit's own coefficients.

    With a parameter for every cell, a term's hypothesis is made of the estimable functions that involve only it and
    the terms that contain it, and that are orthogonal to the hypotheses of those.
    """
    if standard.indicators is None:
        raise LmmError(f"Type 3 needs the terms that the interactions of {formula.text} leave out; add them.")
    kept = independent(standard.columns)
    recoding = np.linalg.inv(standard.columns[:, kept])
    recoding[np.abs(recoding) < 1e-12 * np.abs(recoding).max(axis=1, keepdims=True)] = 0
    functions, aliases = product(recoding, standard.indicators), product(recoding, standard.columns)
    out = {}
    for at, containing in above.items():
        own = standard.matrix.owners == at
        rows = np.concatenate([np.flatnonzero(containing[kept]), np.flatnonzero(own[kept])])
        free, count = _unconfounded(aliases[rows][:, ~(own | containing | kept)], int(containing[kept].sum()))
        cells = free @ functions[rows]
        shares = np.linalg.lstsq(cells[:count].T, cells[count:].T)[0]
        out[at] = (free[count:] - shares.T @ free[:count]) @ recoding[rows]
    return out


def _unconfounded(aliases: Array, count: int) -> tuple[Array, int]:
    """The combinations of some rows that vanish, and how many of them use only the first `count` rows."""
    tied = independent(aliases.T)
    free = np.eye(len(aliases))[~tied]
    free[:, tied] = -np.linalg.lstsq(aliases[tied].T, aliases[~tied].T)[0].T
    return free, int((~tied[:count]).sum())


def f_table(
    method: Wald, hypotheses: Mapping[str, Array], values: Mapping[str, Array] | None = None
) -> dict[str, list[str] | Array]:
    """`values` holds the right-hand sides that are not zero."""
    f, df_den = np.full((2, len(method.beta), len(hypotheses)), np.nan)
    for at, (label, contrasts) in enumerate(hypotheses.items()):
        if contrasts.shape[-2]:
            f[:, at], df_den[:, at] = method.f_test(contrasts, (values or {}).get(label))
    df_num = np.tile(np.array([contrasts.shape[-2] for contrasts in hypotheses.values()], int), (len(f), 1))
    return {"term": list(hypotheses), "f": f, "df_num": df_num, "df_den": df_den, "p": f_tail(f, df_num, df_den)}
