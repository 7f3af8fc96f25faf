"""Reference values are from lme4's anova() and R's lm()."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv
from scipy import stats

import lmmcli
from lmmcli.model import prepare
from lmmcli.model.settings import Settings
from lmmcli.report.comparison import compare_report
from lmmcli.spec import ModelSpec

SLOPES, INTERCEPTS = "Reaction ~ Days + (Days | Subject)", "Reaction ~ Days + (1 | Subject)"


def run(lmmfit, data, *formulas, options=()):
    return lmmfit("compare", data, *(word for f in formulas for word in ("-f", f)), *options, "--format", "json")


def codes(result):
    return [note["code"] for note in result["notes"]]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(5)
    g, f, x = np.repeat(np.arange(15), 12), np.tile(np.arange(4), 45), rng.normal(size=180)
    y = rng.normal(size=15)[g] + rng.normal(size=60)[4 * g + f] + x * rng.normal(1, 0.5, 15)[g] + rng.normal(size=180)
    columns = {"y": y, "x": x, "z": rng.normal(size=180), "year": 2000 + x, "stamp": 1.7e9 + 1000 * x}
    columns |= {
        "g": g,
        "alias": 99 - g,
        "h": rng.integers(15, size=180),
        "cell": 4 * g + f,
        "f": np.array([*"abcd"])[f],
    }
    return pa.table(columns | {"w": rng.uniform(0.5, 2, 180), "half": g % 2})


def compared(table, *sides, **options):
    report = compare_report(table, [f"y ~ {side}" for side in sides], ModelSpec("", **options), Settings())
    return report, report.tables["models"].to_pylist()


def test_different_means_are_compared_by_ml_in_any_order(lmmfit):
    result = run(lmmfit, "sleepstudy.csv", SLOPES, "Reaction ~ 1 + (Days | Subject)").json
    larger, smaller = result["models"]
    assert (result["method"], codes(result)) == ("ML", ["compared_by_ml"])
    assert (larger["model"], larger["against"], larger["df"], smaller["p"]) == (1, 2, 1, None)
    assert [smaller["aic"], larger["aic"], larger["chisq"]] == pytest.approx([1785.4759, 1763.9393, 23.5365], abs=2e-4)
    assert larger["p"] == pytest.approx(1.22564e-06, rel=1e-4)


def test_equal_spans_are_compared_by_reml_whatever_their_bases(lmmfit):
    result = run(lmmfit, "sleepstudy.csv", SLOPES, "Reaction ~ I(100 * Days + 7) + (1 | Subject)").json
    assert (result["method"], codes(result)) == ("REML", ["compared_by_reml", "boundary_test"])
    assert [row["criterion"] for row in result["models"]] == pytest.approx([1743.6283, 1786.4651], abs=1e-4)
    assert run(lmmfit, "sleepstudy.csv", SLOPES, INTERCEPTS, options=["--ml"]).json["method"] == "ML"


@pytest.mark.parametrize(("option", "expected"), [("--reml", 1893.6636), ("--ml", 1900.2931)])
def test_a_model_without_random_terms_is_least_squares(lmmfit, option, expected):
    plain, mixed = run(lmmfit, "sleepstudy.csv", "Reaction ~ Days", INTERCEPTS, options=[option]).json["models"]
    assert (plain["parameters"], mixed["df"]) == (3, 1)
    assert plain["criterion"] == pytest.approx(expected, abs=1e-4)


def test_least_squares_keeps_its_strata(table):
    report = compare_report(table, ["y ~ factor(half)", "y ~ (1 | g)"], ModelSpec("", variance_by="half"), Settings())
    y, half = table["y"].to_numpy(), table["half"].to_numpy()
    expected = sum(len(part) * (1 + np.log(2 * np.pi * part.var())) for part in (y[half == 0], y[half == 1]))
    assert report.tables["models"]["criterion"][0].as_py() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("small", "large", "df", "boundary"),
    [
        ("x + (1 | g)", "poly(x, 2) + (1 | alias)", 1, False),
        ("x + (1 | g)", "stamp + z + (1 | g)", 1, False),
        ("offset(2 * x) + (1 | g)", "x + (1 | g)", 1, False),
        ("(1 | g)", "(1 | h) + (1 | g)", 1, True),
        ("(1 | g)", "(year || g)", 1, True),
        ("(x || g)", "(stamp | g)", 1, False),
        ("(year || g)", "(x | g)", 1, False),
        ("(1 | g) + (1 | cell)", "(f | g)", 8, False),
        ("(1 | cell)", "diag(0 + f | g)", 3, False),
        ("(1 | g)", "cs(0 + f | g)", 4, True),
        ("(1 | g)", "ar1(0 + f | g)", 1, True),
        ("(1 | cell)", "ar1(0 + f | g)", 1, False),
        ("ar1(0 + f | g)", "ar1(0 + f | g, hom = FALSE)", 3, False),
        ("cs(0 + f | g)", "(0 + f | g)", 5, False),
        ("(1 | g) + (1 | g)", "(x | g)", 2, True),
        ("(1 | mm(g, h))", "(1 | mm(h, g)) + (1 | cell)", 1, True),
    ],
)
def test_nested(table, small, large, df, boundary):
    report, (first, second) = compared(table, large, small, weights="w")
    assert (first["against"], first["df"], second["against"]) == (2, df, None)
    assert first["p"] == pytest.approx(stats.chi2.sf(max(0, second["criterion"] - first["criterion"]), df), abs=1e-4)
    assert ("boundary_test" in [note.code for note in report.notes]) == boundary


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("x + (1 | g)", "z + f + (1 | g)"),
        ("offset(z) + (1 | g)", "x + (1 | g)"),
        ("(1 | g)", "(x | h)"),
        ("(1 | g)", "diag(0 + f | g)"),
        ("(x || g)", "(year || g) + (1 | h)"),
        ("ar1(0 + f | g)", "cs(0 + f | g)"),
        ("x + (1 | g)", "(x | g)"),
        ("(1 | g)", "(1 | mm(g, h)) + (1 | h)"),
    ],
)
def test_not_nested(table, one, other):
    report, rows = compared(table, one, other)
    assert [row["p"] for row in rows] == [None, None]
    assert "not_nested" in [note.code for note in report.notes]


def test_one_model_written_twice_has_no_test(table):
    report, (first, second) = compared(table, "f + (f | g)", "0 + f + (0 + f | alias)", contrast={"f": "sum"})
    assert (second["df"], second["p"]) == (0, None)
    assert first["criterion"] == pytest.approx(second["criterion"], abs=1e-6)
    assert "same_model" in [note.code for note in report.notes]


def test_each_model_is_tested_against_the_largest_within_it(table):
    _, rows = compared(table, "x + z + (1 | g)", "(1 | g)", "f + (1 | g)", "x + (1 | g)", reference={"f": "b"})
    assert [row["against"] for row in rows] == [4, None, 2, 2]


def test_a_known_covariance_goes_to_the_models_that_have_its_group(table, tmp_path):
    matrix = 0.6 ** np.abs(np.subtract.outer(np.arange(15), np.arange(15)))
    csv.write_csv(pa.table({"g": np.arange(15), **{str(j): matrix[j] for j in range(15)}}), path := tmp_path / "k.csv")
    _, rows = compared(table, "(1 | alias)", "(1 | g)", "(1 | g) + (1 | h)", covariance={"g": str(path)})
    assert [row["against"] for row in rows] == [None, None, 2]
    assert rows[1]["criterion"] == pytest.approx(lmmcli.fit(table, "y ~ (1 | g)", covariance={"g": path}).criterion)


def test_all_models_lose_the_rows_that_one_lacks(table):
    gaps = table.set_column(2, "z", pa.array(table["z"].to_numpy(), mask=np.arange(180) < 7))
    report, rows = compared(gaps, "(1 | g)", "z + (1 | g)")
    assert report.scalars["nobs"] == 173
    assert rows[0]["criterion"] == pytest.approx(lmmcli.fit(table[7:], "y ~ (1 | g)", reml=False).criterion)


def test_streamed_rows_give_the_same_comparison(lmmfit, monkeypatch):
    args = "sleepstudy.csv", SLOPES, "Reaction ~ (1 | Subject)", "Reaction ~ Days + (Days || Subject)"
    resident = run(lmmfit, *args, options=["--bootstrap", 30, "--seed", 1]).json["models"]
    monkeypatch.setattr(prepare, "open_source", partial(prepare.open_source, resident_bytes=1, chunk_rows=50))
    streamed = run(lmmfit, *args, options=["--bootstrap", 30, "--seed", 1]).json["models"]
    for name in ("criterion", "against", "p_bootstrap"):
        assert [row[name] or 0 for row in streamed] == pytest.approx([row[name] or 0 for row in resident])


def test_the_simulated_p_value_is_that_of_the_exact_f_test(lmmfit):
    """In a balanced one-way layout the likelihood ratio grows with F."""
    options = ["--bootstrap", 2000, "--seed", 1]
    row = run(lmmfit, "dyestuff.csv", "Yield ~ 1", "Yield ~ (1 | Batch)", options=options).json["models"][1]
    assert row["p_bootstrap"] == pytest.approx(stats.f.sf(4.5983, 5, 24), abs=0.004)
    assert row["p"] > 0.01
    row = run(lmmfit, "dyestuff2.csv", "Yield ~ 1", "Yield ~ (1 | Batch)", options=options).json["models"][1]
    assert (row["p"], row["p_bootstrap"]) == (1, 1)


@pytest.mark.parametrize(
    ("formulas", "options", "status", "message"),
    [
        ([SLOPES], [], 2, "at least two"),
        ([SLOPES, "log(Reaction) ~ (1 | Subject)"], [], 1, "different responses"),
        ([SLOPES, "Reaction ~ (1 | Subject)"], ["--reml"], 1, "Leave out --reml"),
        (["Reaction ~ 1", "Reaction ~ Days"], [], 1, "None of the formulas"),
        ([SLOPES, INTERCEPTS], ["--reference", "Nobody=1"], 1, "Nobody"),
    ],
)
def test_refusals(lmmfit, formulas, options, status, message):
    outcome = run(lmmfit, "sleepstudy.csv", *formulas, options=options)
    assert (outcome.status, outcome.out) == (status, b"")
    assert message in outcome.err
