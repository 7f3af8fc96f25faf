"""Random terms: `(x | g)`, `(x || g)` and `cs(x | g, hom = TRUE)`, with their grouping factors."""

from lmmcli.formula.algebra import Budget, expand
from lmmcli.formula.functions import STRUCTURES, bind, logical, variable
from lmmcli.formula.nodes import Binary, Call, Expr, Name, Unary, unwrap, walk
from lmmcli.formula.places import Fault
from lmmcli.formula.spelling import deparse
from lmmcli.formula.terms import Group, RandomTerm, Variable


def random_terms(expr: Expr, budget: Budget) -> list[RandomTerm]:
    """The random terms that `expr` stands for: none if it is something else, and several for `(1 | a/b)`."""
    if isinstance(expr, Call) and expr.function in STRUCTURES:
        return _structured(expr, budget)
    if isinstance(expr, Unary) and isinstance(bar := unwrap(expr), Binary) and bar.op in ("|", "||"):
        return _terms(bar, "diag" if bar.op == "||" else "us", False, budget)
    return []


def _structured(call: Call, budget: Budget) -> list[RandomTerm]:
    structure = call.function
    bound = bind(call, ("term", "hom"))
    bar = unwrap(bound["term"])
    if not (isinstance(bar, Binary) and bar.op == "|"):
        raise Fault(f"{structure}() takes a term with a single bar, as in {structure}(0 + f | g)", bar.position)
    homogeneous = logical(bound["hom"], "hom").value if "hom" in bound else structure == "ar1"
    if homogeneous and structure == "us":
        raise Fault("us() cannot have equal variances; diag(), cs() and ar1() can", bound["hom"].position)
    return _terms(bar, structure, homogeneous, budget)


def _terms(bar: Binary, structure: str, homogeneous: bool, budget: Budget) -> list[RandomTerm]:
    terms = expand(bar.left, budget)
    if not terms.intercept and not terms.terms:
        raise Fault("this random term has no effects: nothing is left before the bar", bar.position)
    groups = _groups(unwrap(bar.right), budget)
    budget.spend(len(groups) * len(terms.terms), bar.position)
    return [RandomTerm(terms, group, structure, homogeneous, bar.op == "||") for group in groups]


def _groups(expr: Expr, budget: Budget) -> list[Group]:
    if isinstance(expr, Call) and expr.function == "mm":
        return [_membership(expr)]
    nested = False
    for node in walk(expr):
        match node:
            case Binary("/"):
                nested = True
            case Name() | Binary(":" | "+" | "*" | "%in%") | Unary("(") | Call("factor" | "as.factor" | "mm"):
                pass
            case _:
                raise Fault("a grouping factor is a column, a:b, a/b, factor(a) or mm(a, b)", node.position)
    # lme4 lists nested factors from the inside out, and names them so: a/b is b:a and then a.
    step = -1 if nested else 1
    return [_group(term.variables[::step]) for term in expand(expr, budget).terms[::step]]


def _group(variables: tuple[Variable, ...]) -> Group:
    if len(variables) == 1 and isinstance(variables[0].expr, Name):
        return Group(variables[0].expr.name, variables, False)
    return Group(":".join(member.label for member in variables), variables, False)


def _membership(call: Call) -> Group:
    if call.keywords or len(call.args) < 2 or not all(isinstance(arg, Name) for arg in call.args):
        raise Fault("mm() takes the names of two or more columns, as in mm(a, b)", call.position)
    return Group(deparse(call), tuple(map(variable, call.args)), True)
