"""lme4's formula language: text to terms, with positions for errors. Nothing here evaluates anything."""

from lmmcli.formula.limits import MAX_DEGREE, MAX_DEPTH, MAX_LENGTH, MAX_NESTING, MAX_POLY_DEGREE, MAX_STEPS, MAX_TERMS
from lmmcli.formula.nodes import PLACEHOLDER, Binary, Call, Expr, Logical, Name, Number, Text, Unary
from lmmcli.formula.parse import locate, parse_expression, parse_formula
from lmmcli.formula.spelling import deparse, quote_name
from lmmcli.formula.terms import Formula, Group, RandomTerm, Term, Terms, Variable

__all__ = [
    "MAX_DEGREE",
    "MAX_DEPTH",
    "MAX_LENGTH",
    "MAX_NESTING",
    "MAX_POLY_DEGREE",
    "MAX_STEPS",
    "MAX_TERMS",
    "PLACEHOLDER",
    "Binary",
    "Call",
    "Expr",
    "Formula",
    "Group",
    "Logical",
    "Name",
    "Number",
    "RandomTerm",
    "Term",
    "Terms",
    "Text",
    "Unary",
    "Variable",
    "deparse",
    "locate",
    "parse_expression",
    "parse_formula",
    "quote_name",
]
