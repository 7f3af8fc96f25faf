"""Seeded random designs, small and awkward, each both as a table with a formula and as the oracle's problem.

A design is a layout of grouping factors, terms for each factor, and any number of the traits in `TRAITS`.
Labels sort in the order of the oracle's codes, and the oracle's columns are those of R's model matrix.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa

from tests.oracle import Problem, block

# How each factor after the first relates to the others. Seeds take these in turn.
LAYOUTS = (
    (),
    ("crossed",),
    (),
    ("nested",),
    (),
    ("partly crossed",),
    ("nested", "crossed"),
    (),
    ("nested", "nested"),
    (),
    ("crossed", "partly crossed"),
)

# The chance of each trait.
TRAITS = {
    "imbalance": 0.45,
    "outlying groups": 0.25,
    "zero variances": 0.35,
    "perfect correlations": 0.2,
    "uncentred": 0.2,
    "badly scaled": 0.2,
    "large ratio": 0.12,
    "weights": 0.25,
}

# The terms that one factor may have, as (left side, bar), and their relative frequency.
TERMS = (
    ([("1", "|")], 6),
    ([("1 + x1", "|")], 5),
    ([("1 + x1 + x2", "|")], 2),
    ([("1 + x1 + x2 + x3", "|")], 1.5),
    ([("0 + x1", "|")], 0.5),
    ([("1 + x1", "||")], 1.5),
    ([("1 + x1 + x2", "||")], 1),
    ([("1", "|"), ("0 + x1", "|")], 1),
    ([("1 + x1", "|"), ("0 + x2", "|")], 1),
    ([("1", "|"), ("0 + x1 + x2", "|")], 0.5),
    ([("1 + f", "|")], 1),
    ([("0 + f", "|")], 1.5),
)

FIXED = ("1", "1 + x1", "1 + x1", "1 + x1 + x2", "1 + x1 + f", "1 + x1 + x2 + x3", "1 + f")
GROUPS = ("g", "h", "k")


@dataclass(frozen=True)
class Case:
    columns: dict[str, np.ndarray | list[str]]
    formula: str
    weights: str | None
    reml: bool
    problem: Problem  # one block for each term of the formula, in order; `||` gives one diagonal block
    traits: tuple[str, ...]

    def table(self) -> pa.Table:
        return pa.table(self.columns)


def random_design(seed: int) -> Case:
    """A valid model: X has full rank, and [X Z] leaves at least three degrees of freedom for the residual."""
    rng = np.random.default_rng(seed)
    layout = LAYOUTS[seed % len(LAYOUTS)]
    traits = tuple(trait for trait, chance in TRAITS.items() if rng.random() < chance)
    terms = _draw_terms(rng, 1 + len(layout))
    fixed = str(rng.choice(FIXED))
    while True:
        n = int(rng.integers(30, 121))
        groups = _draw_groups(rng, n, layout, "imbalance" in traits)
        standard = _draw_predictors(rng, n)
        if _is_valid(fixed, terms, groups, standard):
            break

    weights = rng.lognormal(0, rng.uniform(0.3, 1.5), n) if "weights" in traits else np.ones(n)
    y = _draw_response(rng, fixed, terms, groups, standard, weights, traits)
    predictors = standard | {name: _change_units(rng, standard[name], traits) for name in ("x1", "x2", "x3")}
    y = _change_units(rng, y, traits)
    columns = {"y": y, **predictors, "f": ["abcd"[code] for code in predictors["f"]]}
    columns |= {name: [f"{name}{code:03}" for code in codes] for name, codes in groups.items()}
    if "weights" in traits:
        columns["w"] = weights * 10.0 ** rng.choice([0, 0, 0, -3, 3])

    blocks = [
        block(groups[group], _matrix(left, predictors), "diag" if bar == "||" else "us") for left, bar, group in terms
    ]
    reml = bool(rng.random() < 0.5)
    return Case(
        columns=columns,
        formula=" + ".join([f"y ~ {fixed}", *(f"({left} {bar} {group})" for left, bar, group in terms)]),
        weights="w" if "weights" in traits else None,
        reml=reml,
        problem=Problem(y, _matrix(fixed, predictors), blocks, weights=columns.get("w"), reml=reml),
        traits=(*dict.fromkeys(layout), *traits),
    )


def _draw_terms(rng, factors):
    """(left side, bar, group) for each term. One factor gets any terms; the others mostly get an intercept."""
    frequency = np.array([count for _, count in TERMS])
    rich = rng.integers(factors)
    terms = []
    for index, group in enumerate(GROUPS[:factors]):
        choice = rng.choice(len(TERMS), p=frequency / frequency.sum()) if index == rich else int(rng.random() < 0.2)
        terms += [(left, bar, group) for left, bar in TERMS[choice][0]]
    return [terms[index] for index in rng.permutation(len(terms))]


def _draw_codes(rng, n, levels, imbalance):
    """Codes that use every level. With imbalance a few levels take most rows, and many are singletons."""
    if not imbalance:
        return rng.permutation(np.arange(n) % levels)
    shares = rng.dirichlet(np.full(levels, rng.choice([0.15, 0.4, 1.0])))
    return rng.permutation(np.append(np.arange(levels), rng.choice(levels, n - levels, p=shares)))


def _draw_groups(rng, n, layout, imbalance):
    def draw_levels(most):
        return round(np.exp(rng.uniform(np.log(2.6), np.log(most + 0.4))))

    factors = [_draw_codes(rng, n, draw_levels(12 if "nested" in layout else 25), imbalance)]
    for relation in layout:
        if relation == "nested":
            parts = rng.integers(2, 4)
            codes = factors[-1] * parts + _draw_codes(rng, n, parts, imbalance)
        elif relation == "crossed":
            codes = _draw_codes(rng, n, draw_levels(15), imbalance)
        else:
            levels = draw_levels(15)
            home = rng.integers(levels, size=n)[factors[0]]
            codes = np.where(rng.random(n) < 0.2, rng.integers(levels, size=n), home)
        factors.append(np.unique(codes, return_inverse=True)[1])
    return dict(zip(GROUPS, factors, strict=False))


def _draw_predictors(rng, n):
    """Predictors near unit scale: a time or a normal, one correlated with it, a skewed one, and a factor."""
    x1 = rng.integers(6, size=n) / 2.0 if rng.random() < 0.3 else rng.normal(size=n)
    x2 = rng.uniform(-1, 1) * x1 + rng.normal(size=n)
    return {"x1": x1, "x2": x2, "x3": rng.exponential(size=n), "f": _draw_codes(rng, n, rng.integers(2, 5), False)}


def _matrix(side, predictors):
    """The model matrix of a side such as `1 + x1 + f`, with treatment coding where there is an intercept."""
    first, *names = side.split(" + ")
    intercept = int(first)
    parts = [np.ones((len(predictors["f"]), intercept))]
    for name in names:
        values = predictors[name]
        parts.append(np.eye(values.max() + 1)[:, intercept:][values] if name == "f" else values[:, None])
    return np.hstack(parts)


def _is_valid(fixed, terms, groups, predictors):
    x = _matrix(fixed, predictors)
    n = len(x)
    zs = [block(groups[group], _matrix(left, predictors)).z.reshape(n, -1) for left, _, group in terms]
    same_grouping = any(
        len(set(zip(a, b, strict=True))) == min(a.max(), b.max()) + 1 for a, b in combinations(groups.values(), 2)
    )
    return (
        all(2 <= codes.max() < 25 for codes in groups.values())
        and not same_grouping
        and all(z.shape[1] < n for z in zs)
        and np.linalg.matrix_rank(x) == x.shape[1]
        and n - np.linalg.matrix_rank(np.hstack([x, *zs])) >= 3
    )


def _draw_response(rng, fixed, terms, groups, predictors, weights, traits):
    x = _matrix(fixed, predictors)
    y = x @ rng.normal(0, 2, x.shape[1]) + rng.normal(size=len(x)) / np.sqrt(weights)
    large = rng.integers(len(terms)) if "large ratio" in traits else None
    for index, (left, bar, group) in enumerate(terms):
        codes, columns = groups[group], _matrix(left, predictors)
        levels, k = codes.max() + 1, columns.shape[1]
        sds = rng.lognormal(-0.4, 0.9, k)
        if "zero variances" in traits:
            sds *= rng.random(k) < 0.4
        if index == large:
            sds[rng.permutation(k)[: rng.integers(1, k + 1)]] = 10 ** rng.uniform(1.3, 3)
        mixing = np.eye(k) if bar == "||" else rng.normal(size=(k, 1 if "perfect correlations" in traits else k + 1))
        root = sds[:, None] * mixing / np.linalg.norm(mixing, axis=1, keepdims=True)
        effects = rng.normal(size=(levels, root.shape[1])) @ root.T
        if "outlying groups" in traits:
            smallest = np.argsort(np.bincount(codes), kind="stable")[: rng.integers(1, 3)]
            effects[smallest] += rng.normal(0, rng.uniform(2, 6), (len(smallest), k))
        y += (columns * effects[codes]).sum(axis=1)
    return y


def _change_units(rng, values, traits):
    if "uncentred" in traits and rng.random() < 0.75:
        values = values + 10 ** rng.uniform(0.5, 3.5)
    if "badly scaled" in traits:
        values = values * 10 ** rng.uniform(-4, 4)
    return values
