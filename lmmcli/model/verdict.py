"""What a user should know about an optimum: where it is singular, and whether it was reached."""

from dataclasses import replace

import numpy as np

from lmmcli.arrays import Array
from lmmcli.formula import Formula, RandomTerm, Terms
from lmmcli.model.estimates import Estimates
from lmmcli.model.terms import RandomPart
from lmmcli.notes import Note

_TERM, _FORMULA = 45, 75  # a longer term or formula, in characters, is not spelled out


def verdict_notes(estimates: Estimates, at: int) -> list[Note]:
    """The notes on one of the responses."""
    model, optimum, notes = estimates.model, estimates.optimum, []
    level = []
    if estimates.singular[at] or optimum.flat[at].any():
        for number, part in enumerate(model.parts):
            if part.component is None:
                continue
            theta = optimum.theta[at : at + 1, model.covariance.places[part.component]]
            bounded = model.covariance.components[part.component].structure.bounds(theta)[0]
            if bounded:
                notes.append(Note("singular", _singular_message(estimates, number, theta)))
            vacuous = bounded and part.term.structure in ("cs", "ar1")  # ρ means nothing without variances
            if optimum.flat[at, model.covariance.steps[part.component]].sum() > 0.05 and not vacuous:
                level.append(_brief(part.term))
    if estimates.noiseless[at]:
        notes.append(Note("singular", "Singular fit: the residual variance is zero, to the precision of the search."))
    elif level:
        message = (
            f"The data cannot tell the variances of {' and '.join(level)} from other terms: other values fit as well."
        )
        notes.append(Note("not_identified", message))
    if not optimum.converged[at]:
        message = f"The search ended with a decrease of {optimum.decrease[at]:.2g} in the criterion still expected."
        notes.append(Note("not_converged", message))
    return notes


def _brief(term: RandomTerm) -> str:
    if len(term.label) <= _TERM or len(term.terms.terms) < 2:
        return term.label
    return f"({term.terms.terms[0].label} + ... | {term.group.name})"


def _singular_message(estimates: Estimates, number: int, theta: Array) -> str:
    model = estimates.model
    part, formula = model.parts[number], model.design.encoding.formula
    assert part.component is not None
    term, component = part.term, model.covariance.components[part.component]
    factor, label = part.to_user @ component.structure.factor(theta)[0], _brief(part.term)
    if not factor.any():
        return f"Singular fit: {label} has no variance." + _advice(formula, number, None, "The same fit")
    owners = model.design.encoding.random[number].owners - term.terms.intercept
    if zero := [name for name, row in zip(part.names, factor, strict=True) if not row.any()]:
        alive = set(owners[factor.any(axis=1)])
        kept = Terms(-1 in alive, tuple(t for j, t in enumerate(term.terms.terms) if j in alive))
        numeric = len(owners) == len(term.terms.terms) + term.terms.intercept
        advice = (
            _advice(formula, number, replace(term, terms=kept), "The same fit")
            if numeric and term.structure == "diag"
            else ""
        )
        return f"Singular fit: in {label}, {', '.join(zero)} {'has' if len(zero) == 1 else 'have'} no variance.{advice}"
    if term.structure != "us":
        return f"Singular fit: the correlation in {label} is at its bound, {theta[0, -1]:.3g}."
    rank = int(np.count_nonzero(factor.any(axis=0)))
    if len(factor) == 2:
        collapse = f"the correlation of {' and '.join(part.names)} is {'+' if factor[0] @ factor[1] > 0 else '-'}1"
    else:
        collapse = f"the covariance has rank {rank} of {len(factor)}, and {_null_direction(part, factor, rank)}"
    simpler = _strongest(term, owners, np.linalg.norm(factor, axis=1), rank)
    return f"Singular fit: in {label}, {collapse}." + _advice(formula, number, simpler, "A simpler model")


def _null_direction(part: RandomPart, factor: Array, rank: int) -> str:
    """The first of the term's effects that the earlier ones determine, with the combination if that is short."""
    sd = np.linalg.norm(factor, axis=1)
    weights = np.linalg.svd((factor / sd[:, None])[: rank + 1])[0][:, -1]
    *earlier, last = np.flatnonzero(np.abs(weights) > 1e-3)
    if len(earlier) > 2:
        return f"{part.names[last]} and the effects before it are collinear"
    weights = weights / sd[: rank + 1]
    others = (
        f" {'-' if w < 0 else '+'} {abs(w):.3g}*{part.names[j]}" for j in earlier for w in [weights[j] / weights[last]]
    )
    return f"{part.names[last]}{''.join(others)} has no variance"


def _strongest(term: RandomTerm, owners: Array, sd: Array, rank: int) -> RandomTerm:
    """Drop slopes, those of the highest degree and least variance first, until at most `rank` effects are left."""
    slopes, left = dict(enumerate(term.terms.terms)), len(owners)
    for j in sorted(slopes, key=lambda j: (-len(slopes[j].variables), sd[owners == j].max(initial=0))):
        if left > rank:
            left -= int(np.count_nonzero(owners == j))
            del slopes[j]
    return replace(term, terms=Terms(term.terms.intercept or not slopes, tuple(slopes.values())))


def _advice(formula: Formula, number: int, simpler: RandomTerm | None, lead: str) -> str:
    """The whole formula, or only what changes if that would be long."""
    random = [*formula.random[:number], *([simpler] if simpler else []), *formula.random[number + 1 :]]
    if not random:
        return " The fit is that of ordinary least squares."
    fixed = [term.label for term in formula.fixed.terms] + [offset.label for offset in formula.offsets]
    if not (formula.fixed.intercept and fixed):
        fixed.insert(0, str(int(formula.fixed.intercept)))
    whole = f"{formula.response.label} ~ {' + '.join([*fixed, *(term.label for term in random)])}"
    if len(whole) <= _FORMULA:
        return f" {lead}: {whole}"
    return f" {lead} has {simpler.label} in its place." if simpler else f" {lead} results without it."
