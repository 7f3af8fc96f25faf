import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import lmmcli
from lmmcli.errors import LmmError, UsageError
from lmmcli.inference.hypotheses import read_hypothesis
from lmmcli.report.anova import anova_report
from tests.inference.test_against_r import TABLE

OATS = ("anova", "oats.csv", "-f", "yield ~ Variety * nitro + (1 | Block/Variety)", "--factor", "nitro")
DATA = {name: np.array(values) for name, values in pyarrow.csv.read_csv(TABLE).to_pydict().items()}


def report(formula, kind, ddf="satterthwaite", columns=None, tests=(), **options):
    return anova_report(lmmcli.fit(pa.table(DATA | (columns or {})), formula, **options).solution, ddf, kind, tests)


def numbers(result):
    return np.array([result.tables["anova"][name].to_pylist() for name in ("f", "df_num", "df_den")], float).T


@pytest.mark.parametrize("ddf", ["satterthwaite", "kenward-roger"])
@pytest.mark.parametrize("kind", [1, 2, 3])
def test_a_split_plot_has_its_classical_strata(lmmfit, kind, ddf):
    rows = lmmfit(*OATS, "--type", kind, "--ddf", ddf, "--format", "json").json["anova"]
    classical = [[1.48534, 2, 10, 0.272387], [37.68565, 3, 45, 2.45771e-12], [0.302824, 6, 45, 0.932199]]
    np.testing.assert_allclose([[row[n] for n in ("f", "df_num", "df_den", "p")] for row in rows], classical, 1e-4)


def test_without_df_there_is_only_f(lmmfit):
    row = lmmfit(*OATS, "--ddf", "none", "--format", "json").json["anova"][0]
    assert row == {"term": "Variety", "f": pytest.approx(1.48534, 1e-5), "df_num": 2, "df_den": None, "p": None}


@pytest.mark.parametrize("kind", [2, 3])
def test_a_nested_factor_is_contained_in_its_interaction(kind):
    nested, crossed = (numbers(report(f"y ~ {fixed} + (1 | g)", kind)) for fixed in ("a / b", "a:b + a"))
    np.testing.assert_allclose(nested, crossed, rtol=1e-6)
    if kind == 3:
        np.testing.assert_allclose(nested[0], numbers(report("y ~ a * b + (1 | g)", 3))[0], rtol=1e-6)


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_f_with_empty_cells_ignores_the_names_of_levels(kind):
    renamed = {name: np.char.replace(DATA[name], "1", "9") for name in "acr"}
    first, second = (numbers(report("y ~ a * r * c + (1 | g)", kind, "kenward-roger", new)) for new in ({}, renamed))
    np.testing.assert_allclose(first, second, rtol=1e-5)


@pytest.mark.parametrize("kind", [2, 3])
def test_a_term_that_others_account_for_has_no_test(kind):
    result = report("y ~ s + g + x + (1 | h)", kind)
    assert numbers(result)[:, 1].tolist() == [0, 6, 1]
    assert "not_testable" in [note.code for note in result.notes]
    np.testing.assert_allclose(numbers(result)[1, 0], numbers(report("y ~ x + s + g + (1 | h)", 1))[2, 0], rtol=1e-6)


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_time_stamps_as_a_covariate(kind):
    stamps = {"x": 1.7e9 + 100 * DATA["x"]}
    plain, far = (report("y ~ a * x + b + (1 | g)", kind, "kenward-roger", new) for new in ({}, stamps))
    np.testing.assert_allclose(numbers(far)[kind > 1 :], numbers(plain)[kind > 1 :], rtol=1e-5)
    assert [note.code for note in far.notes] == ["tested_at_zero"] * (kind > 1)


def test_a_sparse_factor_gives_what_a_dense_one_does():
    site = {"site": np.array([f"s{i % 15:02}" for i in range(len(DATA["y"]))])}
    for kind in (1, 2, 3):
        codings = ({"contrast": {"site": contrast}, "weights": "w"} for contrast in ("treatment", "sum"))
        sparse, dense = (numbers(report("y ~ x + site * c + (1 | g)", kind, columns=site, **own)) for own in codings)
        np.testing.assert_allclose(sparse, dense, rtol=1e-5)


@pytest.mark.parametrize("formula", ["y ~ 1 + (1 | g)", "y ~ 0 + (1 | g)"])
@pytest.mark.parametrize("options", [{"ddf": "kenward-roger"}, {"robust": "g"}], ids=str)
def test_no_terms(formula, options):
    fit = lmmcli.fit(TABLE, formula, **options)
    assert len(fit.table("fixed")) == ("~ 1" in formula)
    assert [note.code for note in anova_report(fit.solution, fit.ddf).notes] == ["no_terms"]


def test_one_equation_is_a_t_test(lmmfit):
    model = ("sleepstudy.csv", "-f", "Reaction ~ Days + (Days | Subject)", "--format", "json")
    days = lmmfit(*model).json["fixed"][1]
    (row,) = lmmfit("anova", *model, "--test", "2 * Days = 20").json["anova"]
    expected = ((days["estimate"] - 10) / days["std_error"]) ** 2, days["df"], 2 * days["estimate"] - 20
    assert (row["f"], row["df_den"], row["estimate"]) == pytest.approx(expected)


def test_equations_can_spell_a_term():
    spelled = report("y ~ a + x + (1 | g)", 2, tests=["aa2 = aa3 = 0", "aa2, aa3; aa2 + aa3"])
    term = numbers(report("y ~ a + x + (1 | g)", 2))[0]
    np.testing.assert_allclose(numbers(spelled), [term, term], rtol=1e-3)


@pytest.fixture(scope="module")
def design():
    data = pa.table(DATA | {"my x": DATA["z"], "twice": 2 * DATA["z"], "c": np.where(DATA["c"] == "c1", -3, -2)})
    return lmmcli.fit(data, "y ~ poly(x, 2) + c * `my x` + twice + (1 | g)", factor="c").solution.model.design


@pytest.mark.parametrize(
    ("text", "weights", "value"),
    [
        ("(Intercept)", [1, 0, 0, 0, 0, 0], 0),
        ("poly(x, 2)1 - `poly(x, 2)2` == 1e-1", [0, 1, -1, 0, 0, 0], 0.1),
        ("-(c-2 + c-2:my x) / 2 = 3 - `my x` * .5", [0, 0, 0, -0.5, 0.5, -0.5], 3),
        ("2*((Intercept)--c-2:`my x`)=4", [2, 0, 0, 0, 0, 2], 4),
    ],
)
def test_reading_equations(design, text, weights, value):
    contrasts, values = read_hypothesis(text, design)
    np.testing.assert_allclose(contrasts, design.to_engine(np.array([weights], float)))
    assert values.tolist() == [value]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("", UsageError, "missing at the end"),
        ("c-2 = = 1", UsageError, "missing before '='"),
        ("(c-2 = 1", UsageError, "not closed"),
        ("2 c-2", UsageError, "an operator is missing"),
        ("c-2 * my x", UsageError, "not linear"),
        ("c-2 / 0", UsageError, "divides by zero"),
        ("1 = 1", UsageError, "says nothing"),
        ("c-2 = 1, 2 * c-2 = 3", UsageError, "contradict"),
        ("c-2 = 0, 1 = 0", UsageError, "contradict"),
        ("Days = 0", LmmError, "no coefficient 'Days'"),
        ("twice = 0", LmmError, "twice was dropped"),
    ],
)
def test_bad_equations(design, text, error, message):
    with pytest.raises(error, match=message):
        read_hypothesis(text, design)
