from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from scipy import stats

import lmmcli
from lmmcli.report.anova import anova_report
from lmmcli.report.means import means_report
from lmmcli.table import open_source
from tests.inference.test_against_r import TABLE
from tests.inference.test_anova import DATA

OATS = ("means", "oats.csv", "-f", "yield ~ Variety + sqrt(nitro) + (1 | Block/Variety)")


def test_the_command(lmmfit):
    options = ("--of", "Variety,nitro", "--at", "nitro=0,0.25", "--at", "Variety=Victory, Golden Rain", "--pairs")
    result = lmmfit(*OATS, *options, "--level", 0.9, "--format", "json").json
    labels = ["Victory 0", "Golden Rain 0", "Victory 0.25", "Golden Rain 0.25"]
    assert [row["label"] for row in result["means"]] == labels
    first = result["contrasts"][0]
    assert (first["label"], first["estimate"]) == ("Victory 0 - Golden Rain 0", pytest.approx(-6.875))
    quantile = stats.studentized_range.ppf(0.9, 4, 10) / 2**0.5
    assert first["df"] == pytest.approx(10, 1e-4)
    assert (first["upper"] - first["estimate"]) / first["std_error"] == pytest.approx(quantile, 1e-4)


def test_the_text_says_where_the_means_stand(lmmfit):
    assert "At: nitro = 0.3\n" in lmmfit(*OATS, "--of", "Variety").text


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("--of", "Block"), 1, "not among the fixed predictors"),
        (("--of", "nitro"), 1, "give its values with --at"),
        (("--of", "Variety,Variety"), 2, "each once"),
        (("--of", "Variety", "--at", "nitro=much"), 2, "not a finite number"),
        (("--of", "Variety", "--at", "nitro=-1"), 1, "sqrt(nitro) is not finite"),
        (("--of", "Variety", "--at", "Variety=Rye"), 1, "no level 'Rye'"),
        (("--of", "Variety", "--level", "nan"), 2, "level"),
    ],
)
def test_refusals(lmmfit, options, status, message):
    outcome = lmmfit(*OATS, *options)
    assert (outcome.status, outcome.out) == (status, b"")
    assert message in " ".join(outcome.err.split())


def test_means_over_an_empty_cell_are_marked():
    report = means_report(lmmcli.fit(TABLE, "y ~ a * e + (1 | g)").solution, "satterthwaite", "a", pairs=True)
    assert report.tables["means"]["estimable"].to_pylist() == [True, False, True]
    assert report.tables["contrasts"]["estimable"].to_pylist() == [False, True, False]
    assert {note.code for note in report.notes} == {"columns_dropped", "averaged_interaction", "not_estimable"}


def test_covariates_stand_at_their_means_in_the_rows_used():
    y = np.where(DATA["x"] > 4, np.nan, DATA["y"])
    fit = lmmcli.fit(pa.table(DATA | {"y": y, "twice": 2 * DATA["x"]}), "y ~ a + x + twice + (1 | g)")
    intercept, *_, slope = fit.table("fixed")["estimate"].to_pylist()
    found = means_report(fit.solution, "none", "a").tables["means"]["estimate"][0].as_py()
    assert found == pytest.approx(intercept + slope * DATA["x"][DATA["x"] <= 4].mean())
    assert not any(means_report(fit.solution, "none", "a", {"x": 1}).tables["means"]["estimable"].to_pylist())


def test_many_factors_need_no_full_grid():
    rng = np.random.default_rng(1)
    factors = {f"f{i}": rng.choice(list("abc"), len(DATA["y"])) for i in range(30)}
    fit = lmmcli.fit(pa.table(DATA | factors), f"y ~ {' + '.join(factors)} + (1 | g)")
    beta = np.array(fit.table("fixed")["estimate"].to_pylist())
    found = means_report(fit.solution, "satterthwaite", "f0").tables["means"]["estimate"].to_pylist()
    np.testing.assert_allclose(found, beta[0] + np.append(0, beta[1:3]) + beta[3:].sum() / 3)


@pytest.mark.parametrize("options", [{}, {"ddf": "kenward-roger"}, {"robust": "g"}, {"variance_by": "c"}], ids=str)
def test_differences_from_the_first_level_are_the_coefficients(options):
    fit = lmmcli.fit(TABLE, "y ~ h + (x | g)", **options)
    pairs = means_report(fit.solution, fit.ddf, "h", pairs=True).tables["contrasts"].slice(0, 5)
    for name in ("std_error", "df"):
        np.testing.assert_allclose(pairs[name].to_pylist(), fit.table("fixed")[name].to_pylist()[1:], rtol=1e-8)


def test_streamed_rows_give_the_same(tmp_path, monkeypatch):
    """Covariates' means, dropped columns, unweighted moments and clusters each read the rows again."""
    table = pa.table(DATA)
    for part in range(3):
        pyarrow.parquet.write_table(table.slice(50 * part, 50), tmp_path / f"{part}.parquet")

    def results():
        fit = lmmcli.fit(tmp_path, "y ~ a * e + x + k + (x | g)", robust="g", weights="w", reference={"a": "a3"})
        means = means_report(fit.solution, fit.ddf, "a").tables["means"]
        columns = means["estimate"], means["std_error"], anova_report(fit.solution).tables["anova"]["f"]
        return fit.solution.problem.data.passes.source.resident, np.array(
            [x for c in columns for x in c.to_pylist()], float
        )

    resident, expected = results()
    monkeypatch.setattr("lmmcli.model.prepare.open_source", partial(open_source, resident_bytes=0))
    still_resident, found = results()
    assert resident and not still_resident
    np.testing.assert_allclose(found, expected, rtol=1e-5)
