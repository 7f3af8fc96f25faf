"""What scale() and poly() learn. As in R, they see every row that has their argument, even one that is dropped."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.expressions import Constants, chebyshev, degree, evaluate, flag, learned_calls
from lmmcli.design.passes import Passes
from lmmcli.errors import LmmError
from lmmcli.formula import Call, Expr, Variable, deparse
from lmmcli.table import Part


def learn_constants(variables: list[Variable], passes: Passes) -> dict[str, Array]:
    constants: dict[str, Array] = {}
    for call in dict.fromkeys(call for variable in variables for call in learned_calls(variable.expr)):
        summaries = np.vstack(list(passes.map(partial(_summaries, call.args[0], constants))))
        constants[deparse(call)] = (
            _scale(call, summaries) if call.function == "scale" else _poly(call, summaries, constants, passes)
        )
    return constants


def _finite_values(expr: Expr, constants: Constants, part: Part) -> Iterator[Array]:
    for chunk in part.chunks():
        values = evaluate(expr, chunk, constants)
        if len(values := values[np.isfinite(values)]):
            yield values


def _summaries(expr: Expr, constants: Constants, part: Part) -> Array:
    """Each chunk's count, mean, variance, least and greatest value."""
    rows = [(len(x), x.mean(), x.var(), x.min(), x.max()) for x in _finite_values(expr, constants, part)]
    return np.reshape(rows, (-1, 5))


def _scale(call: Call, summaries: Array) -> Array:
    counts, means, variances, lows, highs = summaries.T
    if not len(counts):
        return np.array([0.0, 1.0])  # no row is usable, which has its own error
    centre = np.average(means, weights=counts) if flag(call, "center", True) else 0.0
    if not flag(call, "scale", True):
        return np.array([centre, 1.0])
    if lows.min() == highs.max() and (flag(call, "center", True) or lows[0] == 0):
        raise LmmError(f"{deparse(call)} is undefined: {deparse(call.args[0])} has the same value in every row.")
    return np.array([centre, np.sqrt(counts @ (variances + (means - centre) ** 2) / max(1, counts.sum() - 1))])


def _poly(call: Call, summaries: Array, constants: Constants, passes: Passes) -> Array:
    """The range, and the matrix that makes its Chebyshev polynomials orthonormal."""
    order, low, high = degree(call), summaries[:, 3].min(initial=np.inf), summaries[:, 4].max(initial=-np.inf)
    if low < high:
        triangles = passes.map(partial(_triangle, call.args[0], constants, low, high, order))
        upper = _upper(np.vstack(list(triangles)))
        if len(upper) > order and np.abs(upper.diagonal()).min() > 1e-12 * abs(upper[0, 0]):
            mixing = np.linalg.inv(upper * np.sign(upper.diagonal())[:, None]).T[1:]
            return np.concatenate([[low, high], mixing.ravel()])
    raise LmmError(f"{deparse(call)} needs more than {order} distinct values of {deparse(call.args[0])}.")


def _triangle(expr: Expr, constants: Constants, low: float, high: float, order: int, part: Part) -> Array:
    upper: Array = np.zeros((0, order + 1))
    for values in _finite_values(expr, constants, part):
        upper = _upper(np.vstack([upper, chebyshev(values, low, high, order).T]))
    return upper


def _upper(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, mode="r"))
