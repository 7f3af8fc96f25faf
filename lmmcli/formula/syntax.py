"""Tokens to a tree, with R's operator precedence. What the operators mean is decided later."""

from lmmcli.formula.limits import MAX_NESTING
from lmmcli.formula.nodes import Binary, Call, Expr, Logical, Name, Number, Text, Unary
from lmmcli.formula.places import Fault
from lmmcli.formula.tokens import BACKTICK_HINT, Token, tokenize

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")

_INFIX = {
    **dict.fromkeys(("|", "||"), 1),
    "&": 2,
    **dict.fromkeys(COMPARISONS, 4),
    **dict.fromkeys(("+", "-"), 5),
    **dict.fromkeys(("*", "/"), 6),
    **dict.fromkeys(("%%", "%/%", "%in%"), 7),
    ":": 8,
    "^": 10,
}
_PREFIX = {"!": 3, "-": 9, "+": 9}


def read_expression(text: str) -> Expr:
    reader = _Reader(text)
    expr = reader.expression()
    reader.expect("end")
    return expr


def read_sides(text: str) -> tuple[Expr, Expr]:
    """The trees to the left and to the right of `~`."""
    reader = _Reader(text)
    if reader.next.kind == "~" or all(token.kind != "~" for token in reader.tokens):
        raise Fault("a formula needs a response and then ~, as in y ~ x + (1 | group)", reader.next.position)
    left = reader.expression()
    reader.expect("~")
    right = reader.expression()
    reader.expect("end")
    return left, right


class _Reader:
    """Precedence climbing. A run of left-associative operators is a loop, so its length costs no stack."""

    def __init__(self, text: str) -> None:
        self.tokens = tokenize(text)
        self.index = 0
        self.nesting = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.index]

    def take(self) -> Token:
        self.index += 1
        return self.tokens[self.index - 1]

    def expect(self, kind: str) -> None:
        token = self.take()
        if token.kind == kind:
            return
        if token.kind in ("name", "number", "text", "logical", "("):
            raise Fault(f"an operator such as + is missing here; {BACKTICK_HINT}", token.position)
        advice = {")": "it closes nothing", "=": "equality is written ==", "~": "a formula has one, after the response"}
        hint = f": {advice[token.kind]}" if token.kind in advice else ""
        raise Fault(f"unexpected {token.value!r}{hint}", token.position)

    def close(self, opening: Token) -> None:
        if self.next.kind == "end":
            raise Fault("this ( is never closed", opening.position)
        self.expect(")")

    def expression(self, above: int = 0) -> Expr:
        """Read for as long as the operators bind more tightly than `above`."""
        if self.nesting > MAX_NESTING:
            raise Fault(f"the formula is nested too deeply; the limit is {MAX_NESTING} levels", self.next.position)
        self.nesting += 1
        left = self.operand()
        while (power := _INFIX.get(self.next.kind, 0)) > above:
            token = self.take()
            right = self.expression(power - 1 if token.kind == "^" else power)
            if token.kind in COMPARISONS and self.next.kind in COMPARISONS:
                raise Fault("comparisons cannot be chained; join them with &", self.next.position)
            left = Binary(token.kind, left, right, position=token.position)
        self.nesting -= 1
        return left

    def operand(self) -> Expr:
        kind, value, position = token = self.take()
        if kind == "name":
            return self.call(token) if self.next.kind == "(" else Name(value, position=position)
        if kind == "number":
            return Number(float(value), position=position)
        if kind == "text":
            return Text(value, position=position)
        if kind == "logical":
            return Logical(value == "TRUE", position=position)
        if kind in _PREFIX:
            return Unary(kind, self.expression(_PREFIX[kind]), position=position)
        if kind == "(":
            inner = self.expression()
            self.close(token)
            return Unary("(", inner, position=position)
        found = "the formula ends" if kind == "end" else f"found {value!r}"
        raise Fault(f"expected a column, a number or ( here, but {found}", position)

    def call(self, name: Token) -> Call:
        opening = self.take()
        args: list[Expr] = []
        keywords: list[tuple[str, Expr]] = []
        more = self.next.kind != ")"
        while more:
            if self.next.kind == "name" and self.tokens[self.index + 1].kind == "=":
                keyword = self.take().value
                self.take()
                keywords.append((keyword, self.expression()))
            else:
                args.append(self.expression())
                if keywords:
                    raise Fault("put unnamed arguments before named ones", args[-1].position)
            if more := self.next.kind == ",":
                self.take()
        self.close(opening)
        return Call(name.value, tuple(args), tuple(keywords), position=name.position)
