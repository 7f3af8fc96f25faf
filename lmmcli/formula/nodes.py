"""The expression tree. `position` is the offset in the text of a node's own token, and never affects equality."""

from collections.abc import Iterator
from dataclasses import dataclass, field

PLACEHOLDER = "{}"  # the name that stands for each response of a batch


@dataclass(frozen=True)
class Node:
    position: int = field(default=0, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Name(Node):
    name: str


@dataclass(frozen=True)
class Number(Node):
    value: float


@dataclass(frozen=True)
class Text(Node):
    value: str


@dataclass(frozen=True)
class Logical(Node):
    value: bool


@dataclass(frozen=True)
class Call(Node):
    function: str
    args: tuple[Expr, ...]
    keywords: tuple[tuple[str, Expr], ...] = ()


@dataclass(frozen=True)
class Unary(Node):
    """`op` is `-`, `+`, `!`, or `(` for parentheses."""

    op: str
    operand: Expr


@dataclass(frozen=True)
class Binary(Node):
    op: str
    left: Expr
    right: Expr


type Expr = Name | Number | Text | Logical | Call | Unary | Binary


def walk(expr: Expr) -> Iterator[Expr]:
    """Yield every node, parents first and then left to right, at any depth."""
    stack = [expr]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, Binary):
            stack += node.right, node.left
        elif isinstance(node, Unary):
            stack.append(node.operand)
        elif isinstance(node, Call):
            stack += reversed([*node.args, *(value for _, value in node.keywords)])


def unwrap(expr: Expr) -> Expr:
    """Remove the parentheses around a whole expression."""
    while isinstance(expr, Unary) and expr.op == "(":
        expr = expr.operand
    return expr
