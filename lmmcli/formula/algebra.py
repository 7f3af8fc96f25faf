"""The operators `+ - : * / %in% ^` as operations on ordered sets of terms."""

from collections.abc import Callable, Collection

from lmmcli.formula.functions import variable
from lmmcli.formula.limits import MAX_DEGREE, MAX_STEPS, MAX_TERMS
from lmmcli.formula.nodes import Binary, Expr, Logical, Number, Unary, unwrap
from lmmcli.formula.places import Fault
from lmmcli.formula.terms import Term, Terms, Variable

type Product = frozenset[int]  # the variables of a term, numbered by first appearance
type Sum = dict[Product, None]  # an ordered set


class Budget:
    """The work that one formula may still ask for, shared by all its parts."""

    def __init__(self) -> None:
        self.steps = MAX_STEPS

    def spend(self, steps: int, position: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise Fault(f"the formula expands too far; the limit is {MAX_STEPS:,} terms, repeats included", position)


def expand(expr: Expr, budget: Budget, claim: Callable[[Expr], bool] | None = None) -> Terms:
    """Expand one side of a bar, or the right-hand side of a formula.

    `claim` is offered everything that is simply added, and keeps it out of the terms by returning True.
    """
    expansion = _Expansion(budget, claim)
    products = sorted(expansion.sum(expr, adding=True, alone=True), key=len)
    budget.spend(sum(map(len, products)), expr.position)
    variables = list(expansion.numbers)
    holders = [0] * len(variables)  # for each variable, a bit for each earlier term that has it
    terms = []
    for index, product in enumerate(products):
        members = sorted(product)
        contrasts = tuple(_is_held(product - {member}, holders) for member in members)
        terms.append(Term(tuple(variables[member] for member in members), contrasts))
        for member in members:
            holders[member] |= 1 << index
    return Terms(expansion.intercept, tuple(terms))


def _is_held(margin: Product, holders: list[int]) -> bool:
    """Whether one earlier term has every variable of the margin. The empty margin always counts as held."""
    common = -1
    for member in margin:
        common &= holders[member]
    return common != 0


class _Expansion:
    """In its methods `adding` is False under an odd number of minus signs, and `alone` means only under plus signs."""

    def __init__(self, budget: Budget, claim: Callable[[Expr], bool] | None) -> None:
        self.budget = budget
        self.claim = claim
        self.intercept = True
        self.numbers: dict[Variable, int] = {}

    def sum(self, expr: Expr, adding: bool, alone: bool) -> Sum:
        # A long formula is a tree that leans to the left, so that side is walked in a loop.
        steps: list[tuple[Binary, bool]] = []
        while isinstance(expr, Binary) and expr.op in ("+", "-", ":", "*", "/", "%in%", "^"):
            alone = alone and expr.op in ("+", "-")
            steps.append((expr, alone and expr.op == "+"))
            expr = expr.left
        result = self.operand(expr, adding, alone)
        for node, right_alone in reversed(steps):
            if node.op == "^":
                result = self.power(result, node)
                continue
            right = self.sum(node.right, adding != (node.op == "-"), right_alone)
            self.budget.spend(len(right), node.position)
            if node.op == "+":
                result |= right
            elif node.op == "-":
                for product in right:
                    result.pop(product, None)
            else:
                result = self.combine(result, right, node)
            _check_size(result, node)
        return result

    def operand(self, expr: Expr, adding: bool, alone: bool) -> Sum:
        if alone and self.claim and self.claim(expr):
            return {}
        match expr:
            case Number(0 | 1 as value) | Logical(value):
                self.intercept = bool(value) == adding
                return {}
            case Number():
                raise Fault("the only numbers that are terms are 0 and 1; arithmetic goes inside I()", expr.position)
            case Unary("(" | "+", operand):
                return self.sum(operand, adding, alone)
            case Unary("-", operand):
                self.sum(operand, not adding, alone=False)
                return {}
            case Binary("|" | "||"):
                raise Fault("a random term stands in parentheses and is added, as in y ~ x + (x | g)", expr.position)
            case Unary(op) | Binary(op):
                raise Fault(f"{op} does not combine terms; a calculation goes inside I()", expr.position)
        return {frozenset([self.numbers.setdefault(variable(expr), len(self.numbers))]): None}

    def combine(self, left: Sum, right: Sum, node: Binary) -> Sum:
        if not left or not right:
            raise Fault(f"{node.op} needs a term on each side; arithmetic goes inside I()", node.position)
        if node.op == ":":
            return self.cross(left, right, node)
        if node.op == "*":
            return left | right | self.cross(left, right, node)
        if node.op == "/":
            self.budget.spend(len(left), node.position)
            return left | self.cross([frozenset().union(*left)], right, node)
        return self.cross(left, [frozenset().union(*right)], node)

    def power(self, base: Sum, node: Binary) -> Sum:
        exponent = unwrap(node.right)
        if not (isinstance(exponent, Number) and exponent.value.is_integer() and exponent.value >= 1):
            raise Fault("^ takes a whole number, as in (a + b + c)^2; arithmetic goes inside I()", node.position)
        result = base
        for _ in range(int(exponent.value) - 1):
            previous, result = result, self.cross(base, result, node)
            if list(result) == list(previous):
                break
        return result

    def cross(self, left: Collection[Product], right: Collection[Product], node: Binary) -> Sum:
        self.budget.spend(len(left) * len(right), node.position)
        result: Sum = {}
        for one in left:
            for other in right:
                product = one | other
                if len(product) > MAX_DEGREE:
                    raise Fault(f"an interaction has too many variables; the limit is {MAX_DEGREE}", node.position)
                result[product] = None
            _check_size(result, node)
        return result


def _check_size(products: Sum, node: Binary) -> None:
    if len(products) > MAX_TERMS:
        raise Fault(f"the formula expands to too many terms; the limit is {MAX_TERMS:,}", node.position)
