"""A formula once it is understood: the records that the rest of the package reads."""

from dataclasses import dataclass

from lmmcli.formula.nodes import Expr, Name, walk


@dataclass(frozen=True)
class Variable:
    """A column or a function of columns. `label` is what the user wrote, respaced; `expr` is its canonical form."""

    label: str
    expr: Expr

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.name for node in walk(self.expr) if isinstance(node, Name)))


@dataclass(frozen=True)
class Term:
    """A main effect or an interaction.

    `contrasts[i]` says how `variables[i]` is coded if it is a factor: by contrasts (True), or by an indicator for
    every level (False), which happens when no earlier term holds the rest of this one.
    """

    variables: tuple[Variable, ...]
    contrasts: tuple[bool, ...]

    @property
    def label(self) -> str:
        return ":".join(variable.label for variable in self.variables)


@dataclass(frozen=True)
class Terms:
    """The terms of one model matrix, by degree and then as written."""

    intercept: bool
    terms: tuple[Term, ...]

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term.variables))


@dataclass(frozen=True)
class Group:
    """A grouping factor: the combinations of its variables, or with `membership` the levels that they share."""

    name: str
    variables: tuple[Variable, ...]
    membership: bool


@dataclass(frozen=True)
class RandomTerm:
    """`structure` is "us", "diag", "cs" or "ar1". `double_bar` marks a "diag" that was written with `||`."""

    terms: Terms
    group: Group
    structure: str
    homogeneous: bool
    double_bar: bool

    @property
    def label(self) -> str:
        """The term spelled out, in a form that parses."""
        effects = " + ".join([str(int(self.terms.intercept)), *(term.label for term in self.terms.terms)])
        group = self.group.name if self.group.membership else ":".join(v.label for v in self.group.variables)
        if self.double_bar:
            return f"({effects} || {group})"
        hom = "" if self.homogeneous == (self.structure == "ar1") else f", hom = {str(self.homogeneous).upper()}"
        return f"{'' if self.structure == 'us' else self.structure}({effects} | {group}{hom})"


@dataclass(frozen=True)
class Formula:
    """An offset's `expr` is the argument of offset(). Random terms keep the order in which they were written."""

    text: str
    response: Variable
    fixed: Terms
    offsets: tuple[Variable, ...]
    random: tuple[RandomTerm, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that the model reads, the response's first. A batch's placeholder counts as one."""
        variables = [self.response, *self.fixed.variables, *self.offsets]
        for term in self.random:
            variables += *term.terms.variables, *term.group.variables
        return tuple(dict.fromkeys(column for variable in variables for column in variable.columns))
