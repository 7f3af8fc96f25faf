"""The functions that a formula may call: their arguments are checked, and each call gets one canonical shape.

I(e)   factor(column)   log(e)   log(e, base)   sqrt(e) and the like
scale(e) with optional Logical keywords center and scale
poly(e, degree) with a whole Number as degree and an optional Logical keyword raw
"""

from lmmcli.formula.limits import MAX_DEPTH, MAX_POLY_DEGREE
from lmmcli.formula.nodes import Binary, Call, Expr, Logical, Name, Number, Text, Unary, unwrap
from lmmcli.formula.places import Fault
from lmmcli.formula.spelling import deparse, quote_name
from lmmcli.formula.syntax import COMPARISONS
from lmmcli.formula.terms import Variable

STRUCTURES = ("us", "diag", "cs", "ar1")

_PARAMETERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("I", "abs", "as.factor", "cos", "exp", "factor", "log10", "log1p", "log2", "sin", "sqrt"), ("x",)),
    "log": ("x", "base"),
    "poly": ("x", "degree", "raw"),
    "scale": ("x", "center", "scale"),
}
_WHOLE_VARIABLES = ("as.factor", "factor", "poly")
_PLACES = {
    "offset": "is added to the fixed part, as in y ~ x + offset(z)",
    "mm": "is a whole grouping factor, as in (1 | mm(a, b))",
    **{name: f"is added to the formula as a random term, as in y ~ x + {name}(0 + f | g)" for name in STRUCTURES},
}


def variable(expr: Expr, *, numeric: bool = False) -> Variable:
    """With `numeric` the result must be one number for each row, which rules out factor() and poly()."""
    checked = canonical(expr, depth=int(numeric))
    result = Variable(deparse(expr), checked)
    if not result.columns:
        raise Fault(f"{result.label} uses no column of the data", expr.position)
    return result


def canonical(expr: Expr, depth: int = 0) -> Expr:
    if depth > MAX_DEPTH:
        raise Fault(f"too many operations in one variable; the limit is {MAX_DEPTH}", expr.position)
    match expr:
        case Text():
            raise Fault('quoted text can only be compared, as in I(arm == "b"); names go in backticks', expr.position)
        case Call():
            return _call(expr, depth)
        case Unary(op, operand):
            return Unary(op, canonical(operand, depth + 1), position=expr.position)
        case Binary(":" | "%in%" | "||" as op):
            raise Fault(f"{op} has no meaning in arithmetic", expr.position)
        case Binary(op, left, right):
            if not (op in COMPARISONS and isinstance(left, Text)):
                left = canonical(left, depth + 1)
            if not (op in COMPARISONS and isinstance(right, Text)):
                right = canonical(right, depth + 1)
            return Binary(op, left, right, position=expr.position)
    return expr


def bind(call: Call, parameters: tuple[str, ...]) -> dict[str, Expr]:
    """Match arguments to parameters, by name and then by position. Only the first parameter is required."""
    bound: dict[str, Expr] = {}
    takes = f"it takes {', '.join(parameters)}"
    for keyword, value in call.keywords:
        if keyword not in parameters:
            hint = "equality is written ==" if call.function == "I" else takes
            raise Fault(f"{call.function}() has no argument {quote_name(keyword)}; {hint}", value.position)
        if keyword in bound:
            raise Fault(f"{keyword} is given twice", value.position)
        bound[keyword] = value
    free = [parameter for parameter in parameters if parameter not in bound]
    if len(call.args) > len(free):
        raise Fault(f"too many arguments for {call.function}(); {takes}", call.args[len(free)].position)
    bound.update(zip(free, call.args, strict=False))
    if parameters[0] not in bound:
        raise Fault(f"{call.function}() is missing its first argument", call.position)
    return bound


def logical(expr: Expr, parameter: str) -> Logical:
    """T and F abbreviate TRUE and FALSE only here: anywhere else they name columns."""
    if isinstance(expr, Name) and expr.name in ("T", "F"):
        return Logical(expr.name == "T", position=expr.position)
    if not isinstance(expr, Logical):
        raise Fault(f"{parameter} must be TRUE or FALSE", expr.position)
    return expr


def _call(call: Call, depth: int) -> Call:
    function, position = call.function, call.position
    if function in _PLACES:
        raise Fault(f"{function}() cannot stand here; it {_PLACES[function]}", position)
    if function not in _PARAMETERS:
        known = ", ".join(sorted([*_PARAMETERS, *_PLACES], key=str.lower))
        raise Fault(f"unknown function {quote_name(function)}(); the known ones are {known}", position)
    if function in _WHOLE_VARIABLES and depth:
        raise Fault(f"{function}() must be a whole predictor, not a response or part of a calculation", position)
    bound = bind(call, _PARAMETERS[function])
    if function == "I" and call.keywords:
        raise Fault("I() takes no named argument; equality is written ==", position)
    args = [canonical(bound["x"], depth + 1)]
    if function in ("factor", "as.factor"):
        function, args = "factor", [unwrap(args[0])]
        if not isinstance(args[0], Name):
            raise Fault(f"{call.function}() takes the name of a column", args[0].position)
    elif function == "poly":
        args.append(_degree(bound.get("degree", Number(1.0, position=position))))
    elif "base" in bound:
        args.append(canonical(bound["base"], depth + 1))
    flags = tuple((name, logical(bound[name], name)) for name in ("center", "scale", "raw") if name in bound)
    return Call(function, tuple(args), flags, position=position)


def _degree(expr: Expr) -> Number:
    if not (isinstance(expr, Number) and expr.value.is_integer() and 1 <= expr.value <= MAX_POLY_DEGREE):
        raise Fault(f"the degree of poly() must be a whole number from 1 to {MAX_POLY_DEGREE}", expr.position)
    return expr
