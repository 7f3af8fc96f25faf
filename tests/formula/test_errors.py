import random

import pytest

from lmmcli.errors import FormulaError
from lmmcli.formula import MAX_DEGREE, MAX_DEPTH, MAX_LENGTH, MAX_NESTING, deparse, parse_expression, parse_formula


def names(count, operator="+"):
    return operator.join(f"x{i}" for i in range(count))


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("@", "needs a response"),
        ("@~ x", "needs a response"),
        ("y ~ x +@", "the formula ends"),
        ("y ~ x + @(1 | g", "never closed"),
        ("y ~ x@)", "closes nothing"),
        ("y ~ @`x", "never closed"),
        ("y ~ dose @mg", "backticks"),
        ("y ~ a@$b", "backticks"),
        ("y ~ x @~ z", "has one"),
        ("y ~ @.", "list the columns"),
        ("y ~ @ns(x)", "log1p, log2"),
        ("y ~ x + @2", "0 and 1"),
        ("y ~ 1 @* x", "a term on each side"),
        ("y ~ x@^z", "whole number"),
        ("y ~ x @> 1", "inside I"),
        ("y ~ I(0 < x @< 1)", "chained"),
        ("y ~ I(a = @1)", "=="),
        ("y ~ I(a@:b)", "no meaning"),
        ("y ~ @I(2)", "no column"),
        ("y ~ @'x'", "backticks"),
        ("y ~ I(2 * @poly(x, 2))", "whole predictor"),
        ("@factor(y) ~ x", "whole predictor"),
        ("y ~ poly(x, @26)", "1 to 25"),
        ("y ~ factor(a @+ b)", "name of a column"),
        ("y ~ sqrt(x, @2)", "too many"),
        ("y ~ @log()", "missing"),
        ("y ~ scale(x, center = @3)", "TRUE or FALSE"),
        ("y ~ x:@offset(z)", "added to the fixed part"),
        ("y ~ x + 1 @| g", "in parentheses"),
        ("y ~ x * (1 @| g)", "is added"),
        ("y ~ x - (1 @| g)", "is added"),
        ("y ~ (0 @| g)", "no effects"),
        ("y ~ (1 | @log(g))", "grouping factor"),
        ("y ~ (1 | @mm(a))", "two or more"),
        ("y ~ (1 | a:@mm(b, c))", "whole grouping factor"),
        ("y ~ cs(x @|| g)", "single bar"),
        ("y ~ us(x | g, hom = @TRUE)", "equal variances"),
        ("y ~ x + @{}", "before ~"),
        ("y ~ x + @y", "also be a predictor"),
    ],
)
def test_errors_give_the_cause_and_the_place(marked, words):
    text = marked.replace("@", "")
    with pytest.raises(FormulaError, match=words) as caught:
        parse_formula(text)
    assert str(caught.value).split("\n")[1:] == [f"  {text}", " " * (2 + marked.index("@")) + "^"]


@pytest.mark.parametrize(
    "rhs",
    [
        pytest.param("x" * MAX_LENGTH, id="length"),
        pytest.param("(" * 5000 + "x" + ")" * 5000, id="parentheses"),
        pytest.param("-" * 5000 + "x", id="signs"),
        pytest.param("x" + "^2" * 5000, id="powers"),
        pytest.param(f"I({names(5000)})", id="depth"),
        pytest.param(f"({names(26)})^26", id="power"),
        pytest.param(names(26, "*"), id="product"),
        pytest.param(names(MAX_DEGREE + 1, ":"), id="degree"),
        pytest.param(f"({names(2000)}):({names(2000)})", id="steps"),
        pytest.param(f"(1 | {names(13, '*')}) + (1 | {names(13, '*')})", id="random terms"),
    ],
)
def test_limits_are_refused_in_a_short_message(rhs):
    with pytest.raises(FormulaError, match="the limit is") as caught:
        parse_formula(f"y ~ {rhs}")
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize(
    ("rhs", "count"),
    [
        pytest.param(names(2000), 2000, id="sum"),
        pytest.param(f"({names(100)})^2", 5050, id="pairs"),
        pytest.param("(a + b + c)^1e9", 7, id="idle power"),
        pytest.param(f"I({names(MAX_DEPTH)})", 1, id="depth"),
        pytest.param("abs(" * MAX_NESTING + "x" + ")" * MAX_NESTING, 1, id="nesting"),
    ],
)
def test_large_formulas_within_the_limits_parse_hash_and_compare(rhs, count):
    formula = parse_formula(f"y ~ {rhs}")
    assert len(formula.fixed.terms) == count
    assert {formula} == {parse_formula(f"y ~ {rhs}")}


def test_fuzzed_formulas_parse_or_raise_a_printable_formula_error():
    seeds = [
        "log ( y ) ~ a * b + poly ( x , 2 , raw = TRUE ) + ( x | a / b ) - 1",
        "{} ~ ( a + b + c ) ^ 2 + I ( x > 1 & f == 'u' ) + offset ( - z ) + ( 0 + x || g : h )",
        "y ~ scale ( x , center = F ) %in% factor ( k ) + cs ( f | mm ( a , `b c` ) , hom = T )",
    ]
    pieces = [*" ".join(seeds).split(), *"`'\"\\.!%\x00\x1b\n\u202e\ud800²٣体", "1e999", "`\\U00110000`", "'\\x1b'"]
    rng, parsed = random.Random(1), 0
    for _ in range(5000):
        words = rng.choice(seeds).split()
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(words))
            words[start : start + rng.randint(0, 2)] = rng.choices(pieces, k=rng.randint(0, 2))
        try:
            formula = parse_formula(rng.choice(["", " "]).join(words))
        except FormulaError as error:
            assert [line.isprintable() for line in str(error).split("\n")] == [True] * 3
        else:
            parsed += 1
            assert all(parse_expression(deparse(v.expr)) == v.expr for v in formula.fixed.variables)
    assert parsed > 200
