"""Trees back to text, spelled as in the column names of R's model.matrix."""

import re

from lmmcli.formula.nodes import PLACEHOLDER, Binary, Call, Expr, Logical, Name, Number, Text, Unary

_SYNTACTIC = re.compile(r"(?:[^\W\d_]|\.(?!\d))[\w.]*")
_RESERVED = re.compile(
    r"if|else|repeat|while|function|for|in|next|break|TRUE|FALSE|NULL|Inf|NaN|NA|NA_(?:integer|real|character|complex)_|\."
)
_UNSPACED = ("/", "^", "%%", "%/%", ":")
_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\"}


def deparse(expr: Expr) -> str:
    """Parentheses appear only where the tree has them, and numbers keep 15 significant digits."""
    match expr:
        case Name(name):
            return name if name == PLACEHOLDER else quote_name(name)
        case Number(value):
            return _number(value)
        case Text(value):
            return _quote(value, '"')
        case Logical(value):
            return "TRUE" if value else "FALSE"
        case Call(function, args, keywords):
            named = [f"{quote_name(keyword)} = {deparse(value)}" for keyword, value in keywords]
            return f"{quote_name(function)}({', '.join([*map(deparse, args), *named])})"
        case Unary(op, operand):
            return op + deparse(operand) + (")" if op == "(" else "")
        case Binary(op, left, right):
            return deparse(left) + (op if op in _UNSPACED else f" {op} ") + deparse(right)


def quote_name(name: str) -> str:
    """A column's name as a formula spells it: in backticks unless it is syntactic."""
    return name if _SYNTACTIC.fullmatch(name) and not _RESERVED.fullmatch(name) else _quote(name, "`")


def _quote(text: str, mark: str) -> str:
    return mark + "".join("\\" + char if char == mark else _escape(char) for char in text) + mark


def _escape(char: str) -> str:
    if char in _ESCAPES:
        return _ESCAPES[char]
    if char.isprintable():
        return char
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"


def _number(value: float) -> str:
    """The shorter of the fixed and the scientific form; the fixed one wins a tie."""
    mantissa, exponent = f"{value:.14e}".split("e")
    mantissa = mantissa.rstrip("0")
    decimals = len(mantissa.partition(".")[2]) - int(exponent)
    return min(f"{value:.{max(decimals, 0)}f}", f"{mantissa.rstrip('.')}e{exponent}", key=len)
