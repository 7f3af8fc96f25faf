"""Evaluating a formula's variables on a chunk, from a fixed list of operations."""

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from lmmcli.arrays import Array
from lmmcli.formula import Binary, Call, Expr, Logical, Name, Number, Text, Unary, deparse
from lmmcli.formula.nodes import unwrap, walk
from lmmcli.table import Chunk

type Constants = Mapping[str, Array]  # what each call of scale() and poly() learned from the training rows, by its text

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_LOGIC = {"&": np.logical_and, "|": np.logical_or}
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_OPERATORS: dict[str, Any] = {**_ARITHMETIC, "%%": np.mod, "%/%": np.floor_divide, **_COMPARISONS, **_LOGIC}
_FUNCTIONS = {name: getattr(np, name) for name in ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos")}


def is_logical(expr: Expr) -> bool:
    match expr:
        case Call("I", (inner,)) | Unary("(", inner):
            return is_logical(inner)
        case Binary(op):
            return op in _COMPARISONS or op in _LOGIC
    return isinstance(expr, Logical) or (isinstance(expr, Unary) and expr.op == "!")


def _text_comparison(expr: Expr) -> tuple[str, Callable[[str], bool]] | None:
    """The column that a comparison with text reads, and its test of a label."""
    if isinstance(expr, Binary) and expr.op in _COMPARISONS:
        compare = _COMPARISONS[expr.op]
        match unwrap(expr.left), unwrap(expr.right):
            case Name(name), Text(text):
                return name, lambda label: compare(label, text)
            case Text(text), Name(name):
                return name, lambda label: compare(text, label)
    return None


def roles(expr: Expr) -> tuple[list[str], list[str]]:
    """The columns that an expression reads as numbers, and as labels."""
    numbers = [node.name for node in walk(expr) if isinstance(node, Name)]
    labels = [found[0] for node in walk(expr) if (found := _text_comparison(node))]
    for name in labels:
        numbers.remove(name)
    return numbers, labels


def learned_calls(expr: Expr) -> Iterator[Call]:
    """The calls that need constants, inner ones first."""
    for node in reversed(list(walk(expr))):
        if isinstance(node, Call) and node.function in ("scale", "poly") and not flag(node, "raw", False):
            yield node


def flag(call: Call, keyword: str, default: bool) -> bool:
    value = dict(call.keywords).get(keyword)
    return value.value if isinstance(value, Logical) else default


def degree(expr: Expr) -> int:
    """The degree of a call of poly(); zero for anything else."""
    match expr:
        case Call("poly", (_, Number(value))):
            return int(value)
    return 0


def chebyshev(x: Array, low: float, high: float, order: int) -> Array:
    """The polynomials up to that order on [low, high], a well-conditioned basis: (order + 1, n)."""
    rows = [np.ones_like(x), (2 * x - (low + high)) / (high - low)]
    while len(rows) <= order:
        rows.append(2 * rows[1] * rows[-1] - rows[-2])
    return np.array(rows)


def evaluate(expr: Expr, chunk: Chunk, constants: Constants) -> Array:
    """The values as floats: (n,), or (degree, n) for poly(). The caller looks for those that are not finite."""
    with np.errstate(all="ignore"):
        result = _value(expr, chunk, constants)
    return result if result.shape[-1:] == (chunk.size,) else result * np.ones(chunk.size)


def _value(node: Expr, chunk: Chunk, constants: Constants) -> Array:
    value = partial(_value, chunk=chunk, constants=constants)
    if found := _text_comparison(node):
        labels = chunk.labels[found[0]]
        return np.array([*map(found[1], labels.levels.to_pylist()), np.nan], float)[labels.codes]
    match node:
        case Name(name):
            return chunk.numbers[name]
        case Number(constant) | Logical(constant):
            return np.array(float(constant))
        case Unary("-", operand):
            return -value(operand)
        case Unary("!", operand):
            return _decided(np.equal, value(operand), np.array(0.0))
        case Unary(_, operand) | Call("I", (operand,)):
            return value(operand)
        case Binary(op, left, right) if op in _COMPARISONS or op in _LOGIC:
            return _decided(_OPERATORS[op], value(left), value(right))
        case Binary(op, left, right):
            return _OPERATORS[op](value(left), value(right))
        case Call("log", (operand, base)):
            return np.log(value(operand)) / np.log(value(base))
        case Call("scale", (operand,)):
            centre, spread = constants[deparse(node)]
            return (value(operand) - centre) / spread
        case Call("poly", (operand, _)) if flag(node, "raw", False):
            return value(operand) ** np.arange(1.0, degree(node) + 1)[:, None]
        case Call("poly", (operand, _)):
            low, high, *mixing = constants[deparse(node)]
            return np.reshape(mixing, (degree(node), -1)) @ chebyshev(value(operand), low, high, degree(node))
        case Call(function, (operand,)) if function in _FUNCTIONS:
            return _FUNCTIONS[function](value(operand))
    return np.array(np.nan)  # text that is compared with something other than a column


def _decided(test: Callable[[Array, Array], Array], left: Array, right: Array) -> Array:
    """A truth value as 0 or 1, which stays undefined where an operand is."""
    return np.where(np.isnan(left) | np.isnan(right), np.nan, test(left, right))
