"""Generated formulas and expressions, as R reads them (tests/reference/formula_terms.R)."""

import json
from pathlib import Path

import pytest

from lmmcli.formula import Binary, Unary, deparse, parse_formula
from lmmcli.formula.syntax import read_expression

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "formula_terms.json").read_text())


def grouping(expr):
    if isinstance(expr, Binary):
        return f"[{expr.op} {grouping(expr.left)} {grouping(expr.right)}]"
    if isinstance(expr, Unary):
        return f"[{expr.op} {grouping(expr.operand)}]"
    return deparse(expr)


@pytest.mark.parametrize("case", REFERENCE["formulas"], ids=lambda case: case["rhs"])
def test_terms_have_rs_labels_order_and_coding(case):
    fixed = parse_formula(f"y ~ {case['rhs']}").fixed
    assert fixed.intercept == case["intercept"]
    assert [term.label for term in fixed.terms] == case["labels"]
    assert ["".join("1" if flag else "2" for flag in term.contrasts) for term in fixed.terms] == case["codes"]


@pytest.mark.parametrize("case", REFERENCE["expressions"], ids=lambda case: case["text"])
def test_expressions_have_rs_spelling_and_precedence(case):
    expr = read_expression(case["text"])
    assert deparse(expr) == case["deparsed"]
    assert grouping(expr) == case["grouping"]
