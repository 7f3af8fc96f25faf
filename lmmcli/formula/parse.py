"""The entry points: text in, and either a checked result or a FormulaError out."""

from itertools import pairwise

from lmmcli.formula.algebra import Budget, expand
from lmmcli.formula.bars import random_terms
from lmmcli.formula.functions import bind, canonical, variable
from lmmcli.formula.limits import MAX_TERMS
from lmmcli.formula.nodes import PLACEHOLDER, Call, Expr, Name, walk
from lmmcli.formula.places import Fault, point, pointing_at
from lmmcli.formula.syntax import read_expression, read_sides
from lmmcli.formula.terms import Formula, RandomTerm, Variable
from lmmcli.formula.tokens import tokenize


def parse_formula(text: str) -> Formula:
    budget = Budget()
    offsets: list[Variable] = []
    random: list[RandomTerm] = []

    def claim(expr: Expr) -> bool:
        if isinstance(expr, Call) and expr.function == "offset":
            argument = variable(bind(expr, ("object",))["object"], numeric=True)
            offsets.append(Variable(f"offset({argument.label})", argument.expr))
            return True
        found = random_terms(expr, budget)
        random.extend(found)
        if len(random) > MAX_TERMS:
            raise Fault(f"the formula has too many random terms; the limit is {MAX_TERMS:,}", expr.position)
        return bool(found)

    with pointing_at(text):
        left, right = read_sides(text)
        response = variable(left, numeric=True)
        for node in walk(right):
            if isinstance(node, Name) and node.name == PLACEHOLDER:
                raise Fault(f"{PLACEHOLDER} stands for a batch's response, so it belongs before ~", node.position)
        fixed = expand(right, budget, claim)
        for predictor in (*fixed.variables, *(slope for term in random for slope in term.terms.variables)):
            if predictor.expr == response.expr:
                raise Fault(f"the response {response.label} cannot also be a predictor", predictor.expr.position)
    return Formula(text, response, fixed, tuple(dict.fromkeys(offsets)), tuple(random))


def parse_expression(text: str) -> Expr:
    """One variable, such as `poly(x, 2)` or `log(y) - base`, checked and in canonical form."""
    with pointing_at(text):
        return canonical(read_expression(text))


def locate(formula: Formula, column: str) -> str:
    """Two lines: the formula, and a caret under the column's first use (under the start if it has none)."""
    uses = (
        token.position
        for token, following in pairwise(tokenize(formula.text))
        if token.kind == "name" and token.value == column and following.kind not in ("(", "=")
    )
    return point(formula.text, next(uses, 0))
