import pickle
import subprocess
import sys

import pytest

from lmmcli.formula import (
    PLACEHOLDER,
    Binary,
    Call,
    Logical,
    Name,
    Number,
    Text,
    deparse,
    locate,
    parse_expression,
    parse_formula,
    quote_name,
)

X = Name("x")


@pytest.mark.parametrize(
    ("rhs", "intercept", "labels"),
    [
        ("(1 | g)", True, []),
        ("(1 | g) - 1", False, []),
        ("-1 + x + (1 | g)", False, ["x"]),
        ("(0 + x | g) + x", True, ["x"]),
        ("(z | g) + x:z + (x + (1 | h))", True, ["x", "x:z"]),
        ("0 + x + 1", True, ["x"]),
        ("x + `x` + I(x^2) + I(x ** 2L)", True, ["x", "I(x^2)"]),
        ("T + pi + diag + offset", True, ["T", "pi", "diag", "offset"]),
        ("größe +\n `2nd id`", True, ["größe", "`2nd id`"]),
    ],
)
def test_fixed_part(rhs, intercept, labels):
    fixed = parse_formula(f"y ~ {rhs}").fixed
    assert (fixed.intercept, [term.label for term in fixed.terms]) == (intercept, labels)


@pytest.mark.parametrize(
    ("group", "names"),
    [
        ("b:a", ["b:a"]),
        ("a/b", ["b:a", "a"]),
        ("a/b/c", ["c:b:a", "b:a", "a"]),
        ("a/(b/c)", ["c:b:a", "b:a", "a"]),
        ("a:b/c", ["c:b:a", "b:a"]),
        ("a/b:c", ["c:b:a", "a"]),
        ("(a + b)/c", ["c:b:a", "b", "a"]),
        ("a * b", ["a", "b", "a:b"]),
        ("factor(a):b", ["factor(a):b"]),
        ("`2nd id`", ["2nd id"]),
        ("a/`g h`", ["`g h`:a", "a"]),
    ],
)
def test_groups_have_lme4s_names_and_order(group, names):
    assert [term.group.name for term in parse_formula(f"y ~ (x | {group})").random] == names


def test_membership():
    (term,) = parse_formula("y ~ (1 | mm(a,b))").random
    assert (term.group.name, term.group.membership) == ("mm(a, b)", True)
    assert [variable.expr for variable in term.group.variables] == [Name("a"), Name("b")]


@pytest.mark.parametrize(
    ("text", "structure", "homogeneous", "label"),
    [
        ("(x|g)", "us", False, "(1 + x | g)"),
        ("us(x - 1|`g h`)", "us", False, "(0 + x | `g h`)"),
        ("(x||g)", "diag", False, "(1 + x || g)"),
        ("diag(x|g)", "diag", False, "diag(1 + x | g)"),
        ("cs(0+f|g, hom=T)", "cs", True, "cs(0 + f | g, hom = TRUE)"),
        ("ar1(0+f|a:b)", "ar1", True, "ar1(0 + f | a:b)"),
        ("ar1(0+f|g, hom=FALSE)", "ar1", False, "ar1(0 + f | g, hom = FALSE)"),
    ],
)
def test_structures(text, structure, homogeneous, label):
    (term,) = parse_formula(f"y ~ {text}").random
    assert (term.structure, term.homogeneous, term.label) == (structure, homogeneous, label)
    assert term.double_bar == ("||" in text)
    assert parse_formula(f"y ~ {label}").random == (term,)


@pytest.mark.parametrize(
    ("text", "expr"),
    [
        ("as.factor(x)", Call("factor", (X,), ())),
        ("log(x, base = 2)", Call("log", (X, Number(2)), ())),
        ("poly(x)", Call("poly", (X, Number(1)), ())),
        ("poly(x, raw = T, degree = 3)", Call("poly", (X, Number(3)), (("raw", Logical(True)),))),
        ("scale(x, TRUE, F)", Call("scale", (X,), (("center", Logical(True)), ("scale", Logical(False))))),
        ('I(x == "a")', Call("I", (Binary("==", X, Text("a")),), ())),
    ],
)
def test_calls_are_canonical_and_labels_are_as_written(text, expr):
    (variable,) = parse_formula(f"y ~ {text}").fixed.variables
    assert (variable.label, variable.expr) == (text, expr)
    assert parse_expression(text) == parse_expression(deparse(expr)) == expr


def test_response_offsets_and_columns():
    formula = parse_formula("y-base ~ x + gone - gone + offset(2*w) + offset(2 * w) + (t | a:b)")
    assert formula.response.label == "y - base"
    assert [(o.label, o.expr) for o in formula.offsets] == [("offset(2 * w)", Binary("*", Number(2), Name("w")))]
    assert formula.columns == ("y", "base", "x", "w", "t", "a", "b")


def test_placeholder_is_a_name_in_the_response():
    response = parse_formula("log({}) ~ x").response
    assert (response.label, response.columns) == ("log({})", (PLACEHOLDER,))


@pytest.mark.parametrize(
    "name", ["x", ".x", "a b", "2nd", "_a", ".1", ".", "TRUE", "if", "a`b", "a\\b", "a\n\x1b", "é"]
)
def test_quoted_names_read_back(name):
    assert parse_expression(quote_name(name)) == Name(name)
    assert quote_name(name).isprintable()
    assert (quote_name(name) == name) == (name in ("x", ".x", "é"))


def test_locate_skips_functions_and_counts_wide_characters():
    assert locate(parse_formula("y ~ log(x) + log"), "log") == "  y ~ log(x) + log\n               ^"
    assert locate(parse_formula("体重 ~ x"), "x").splitlines()[1] == " " * 9 + "^"


def test_formulas_are_values():
    formula = parse_formula("y ~ poly(x, 2) * a + (x | g)")
    assert {formula} == {pickle.loads(pickle.dumps(formula))}


def test_import_needs_no_numpy():
    code = "import sys, lmmcli.formula; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
