"""Linear hypotheses on the coefficients, read from text such as `2 * a - b = 1, c = d`."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.design import Design
from lmmcli.errors import LmmError, UsageError
from lmmcli.inference.spans import independent

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(?![\w.])", re.ASCII)
_OPERATOR = re.compile(r"==|[-+*/()=,;]")
_WORD = re.compile(r"`[^`]*`|.[^\s\-+*/=,;]*", re.DOTALL)
_DEEPEST = 100

type Token = str | float | int  # an operator, a number, or a column of X


def _tokens(text: str, names: Sequence[str]) -> Iterator[Token]:
    """The longest name that fits comes first, so names may hold spaces, brackets and operators."""
    spellings = {s: at for at, name in enumerate(names) for s in (name.replace("`", ""), f"`{name}`", name)}
    longest = sorted(spellings, key=len, reverse=True)
    while text := text.lstrip():
        name = next((s for s in longest if text.startswith(s) and not re.match(r"[\w.:]", text[len(s) :])), None)
        if name is not None:
            yield spellings[name]
            text = text[len(name) :]
        elif match := _NUMBER.match(text) or _OPERATOR.match(text):
            yield float(match[0]) if match.re is _NUMBER else {"==": "=", ";": ","}.get(match[0], match[0])
            text = text[match.end() :]
        else:
            word = _WORD.findall(text)[0].strip("`")
            shown = get_close_matches(word, names, 8, 0) if len(names) > 12 else names
            listed = f"{'The nearest are' if len(names) > 12 else 'The coefficients are'} {', '.join(shown) or 'none'}"
            raise LmmError(f"--test: the model has no coefficient {word!r}. {listed}.")


class _Reader:
    """An expression's value is a vector: a weight for each column, and then a constant."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self.text, self.size = text, len(names) + 1
        self.tokens = list(_tokens(text, names))[::-1]
        if self.tokens.count("(") > _DEEPEST:
            raise self.fault("it has too many parentheses")

    def fault(self, reason: str) -> UsageError:
        return UsageError(f"Cannot read --test {self.text!r}: {reason}.")

    def take(self, *operators: str) -> Token | None:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in operators else None

    def equations(self) -> Iterator[Array]:
        """Vectors that are zero under the hypothesis. An expression that stands alone is set to zero."""
        while True:
            sides = [self.sum()]
            while self.take("="):
                sides.append(self.sum())
            yield from (sides if len(sides) == 1 else -np.diff(sides, axis=0))
            if not self.tokens:
                return
            if not self.take(","):
                raise self.fault("an operator is missing, or a parenthesis is unmatched")

    def sum(self) -> Array:
        value = self.product()
        while self.tokens and self.tokens[-1] in ("+", "-"):
            value = value + self.product()
        return value

    def product(self) -> Array:
        value = self.signed()
        while operator := self.take("*", "/"):
            other = self.signed()
            if operator == "*" and not value[:-1].any():
                value, other = other, value
            if other[:-1].any():
                raise self.fault("it is not linear in the coefficients")
            value = value * other[-1] if operator == "*" else value / other[-1]
        return value

    def signed(self) -> Array:
        sign = 1
        while operator := self.take("+", "-"):
            sign = -sign if operator == "-" else sign
        if self.take("("):
            value = self.sum()
            if not self.take(")"):
                raise self.fault("a parenthesis is not closed")
            return sign * value
        token = self.tokens.pop() if self.tokens else ""
        if isinstance(token, str):
            raise self.fault(f"a coefficient or a number is missing {f'before {token!r}' if token else 'at the end'}")
        value = np.zeros(self.size)
        if isinstance(token, int):
            value[token] = 1
        else:
            value[-1] = token
        return sign * value


def read_hypothesis(text: str, design: Design) -> tuple[Array, Array]:
    """Independent contrasts (q, p) in the engine's basis, and the values (q,) that they should have."""
    names = design.encoding.fixed.names
    reader = _Reader(text, names)
    with np.errstate(all="ignore"):
        rows = np.array(list(reader.equations()))
    if not np.isfinite(rows).all():
        raise reader.fault("it divides by zero, or a number is too large")
    weights, values = rows[:, :-1], -rows[:, -1]
    if dropped := [names[at] for at in np.flatnonzero(weights.any(axis=0) & ~design.kept)]:
        raise LmmError(f"--test: {dropped[0]} was dropped from the model, because it depends on earlier columns.")
    if not weights.any():
        raise reader.fault("it says nothing about a coefficient")
    needed = independent(weights.T)
    if independent(rows.T).sum() > needed.sum():
        raise reader.fault("its equations contradict each other")
    return design.to_engine(weights[needed][:, design.kept]), values[needed]
