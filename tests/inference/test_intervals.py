"""Reference values are from lme4's confint()."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv
from scipy import stats

import lmmcli
from lmmcli.inference import bootstrap
from lmmcli.inference.parameters import variance_parameters
from lmmcli.report.intervals import confint_report
from lmmcli.report.simulated import simulate_report
from tests import oracle
from tests.designs import random_design
from tests.inference import brute

DATA = Path(__file__).parents[2] / "examples" / "data"
SLEEP = ("sleepstudy.csv", "-f", "Reaction ~ Days + (Days | Subject)")
CUTOFF = stats.chi2.ppf(0.95, 1)


def rows_of(fit, *args, **options):
    return confint_report(fit.solution, *args, **options).tables["intervals"].to_pylist()


def limits(rows):
    return {row["parameter"]: [row["lower"], row["upper"]] for row in rows}


def assert_crossings(fit, problem, rows, functions, starts=2):
    for name, bound, rise in brute.rises(problem, fit.criterion, rows, functions, starts):
        assert rise < CUTOFF if bound else rise == pytest.approx(CUTOFF, abs=2e-3), (name, rise)


@pytest.fixture(scope="module")
def small():
    rng = np.random.default_rng(8)
    g, f, x = np.repeat(np.arange(8), 6), np.tile(np.arange(3), 16), rng.normal(size=48)
    y = rng.normal(size=8)[g] + rng.normal(size=24)[3 * g + f] + x + rng.normal(size=48) * (0.3 + 0.3 * (g % 2))
    return {"y": y, "x": x, "g": g, "f": f, "odd": g % 2, "w": rng.uniform(0.5, 2, 48)}


@pytest.mark.parametrize("factorization", ["auto", "dense"])
def test_sleepstudy_has_the_profile_limits_of_lme4(lmmfit, factorization):
    result = lmmfit("confint", *SLEEP, "--factorization", factorization, "--format", "json").json
    expected = {
        "sd_(Intercept)|Subject": [14.3814, 37.7160],
        "sd_Days|Subject": [3.8012, 8.7534],
        "cor_Days.(Intercept)|Subject": [-0.4815, 0.6850],
        "sigma": [22.8983, 28.8580],
        "(Intercept)": [237.6807, 265.1295],
        "Days": [7.3587, 13.5759],
    }
    assert limits(result["intervals"]) == {name: pytest.approx(pair, abs=3e-4) for name, pair in expected.items()}
    assert result["intervals"][0]["estimate"] == pytest.approx(24.7405, abs=1e-3)
    assert [note["code"] for note in result["notes"]] == ["profile_ml"]


@pytest.mark.parametrize("seed", [9, 29, 51, 70])
def test_profile_limits_of_awkward_designs_lie_on_the_cutoff(seed):
    case = random_design(seed)
    fit, problem = lmmcli.fit(case.table(), case.formula, reml=False, weights=case.weights), case.problem
    functions = brute.functions_of(problem, fit.solution.model.parts)
    assert_crossings(fit, replace(problem, reml=False), rows_of(fit), functions)


def test_profiles_of_structures_and_strata(small):
    formula = "y ~ x + cs(0 + f | g, hom = TRUE)"
    fit = lmmcli.fit(pa.table(small), formula, reml=False, factor=["f"], variance_by="odd", weights="w")
    rows = [row | {"lowest": -0.5} for row in rows_of(fit)]
    assert [*limits(rows)] == ["sd|g", "rho|g", "sigma_0|odd", "sigma_1|odd", "(Intercept)", "x"]
    blocks = [oracle.block(small["g"], np.eye(3)[small["f"]], "cs", homogeneous=True)]
    x = np.column_stack([np.ones(48), small["x"]])
    problem = oracle.Problem(small["y"], x, blocks, small["w"], small["odd"], reml=False)
    functions = [brute.sd(0, 0), brute.correlation(0, 0, 1), brute.residual_sd(0), brute.residual_sd(1)]
    assert_crossings(fit, problem, rows, functions, starts=1)


def test_a_variogram_is_profiled_on_the_reml_criterion(small, tmp_path):
    gamma = np.abs(np.subtract.outer(np.arange(8.0), np.arange(8)))
    csv.write_csv(pa.table({"g": np.arange(8), **{str(j): gamma[j] for j in range(8)}}), path := tmp_path / "v.csv")
    fit = lmmcli.fit(pa.table(small), "y ~ (1 | g)", variogram={"g": path})
    walk = np.minimum.outer(np.arange(8.0), np.arange(8))  # a covariance with that variogram
    problem = oracle.Problem(small["y"], np.ones((48, 1)), [oracle.block(small["g"], known=walk)])
    rows = rows_of(fit)
    assert_crossings(fit, problem, rows[:2], [brute.sd(0, 0), brute.residual_sd()])
    assert rows[2] == rows_of(fit, "wald")[2]


@pytest.mark.parametrize("noise", [0.7, 0])
def test_the_residual_variance_may_vanish_beside_a_known_covariance(tmp_path, noise):
    rng = np.random.default_rng(1)
    markers = rng.normal(size=(25, 40))
    known = markers @ markers.T / 40
    csv.write_csv(pa.table({"g": np.arange(25), **{str(j): known[j] for j in range(25)}}), path := tmp_path / "k.csv")
    y = np.linalg.cholesky(known) @ rng.normal(size=25) + noise * rng.normal(size=25)
    fit = lmmcli.fit(pa.table({"y": y, "g": np.arange(25)}), "y ~ (1 | g)", covariance={"g": path}, reml=False)
    problem = oracle.Problem(y, np.ones((25, 1)), [oracle.block(np.arange(25), known=known)], reml=False)
    rows = rows_of(fit)
    assert rows[1]["lower"] == 0
    assert_crossings(fit, problem, rows, [brute.sd(0, 0), brute.residual_sd()])


def test_a_bound_is_reported_as_the_bound():
    found = limits(rows_of(lmmcli.fit(DATA / "dyestuff2.csv", "Yield ~ (1 | Batch)")))
    assert found["sd_(Intercept)|Batch"] == [0, pytest.approx(2.0840, abs=2e-3)]
    found = limits(rows_of(lmmcli.fit(DATA / "oats.csv", "yield ~ nitro + (nitro | Block)"), parameters="random"))
    assert (found["sd_nitro|Block"][0], found["cor_nitro.(Intercept)|Block"]) == (0, [-1, 1])


def test_profiles_do_not_depend_on_a_predictors_origin_or_units():
    table = csv.read_csv(DATA / "sleepstudy.csv")
    table = table.append_column("t", pa.array(1.7e9 + 60.0 * table["Days"].to_numpy()))
    found = limits(rows_of(lmmcli.fit(table, "Reaction ~ t + (t | Subject)")))
    assert 60 * np.array([found["sd_t|Subject"], found["t"]]) == pytest.approx(
        np.array([[3.8012, 8.7534], [7.3587, 13.5759]]), abs=3e-4
    )
    assert found["cor_t.(Intercept)|Subject"] == pytest.approx([-1, -1], abs=1e-10)


def test_two_groups_give_wide_limits(small):
    fit = lmmcli.fit(pa.table(small | {"y": small["y"] + 5 * small["odd"]}), "y ~ (1 | odd)", reml=False)
    problem = oracle.Problem(small["y"] + 5 * small["odd"], np.ones((48, 1)), [oracle.block(small["odd"])], reml=False)
    assert_crossings(fit, problem, rows_of(fit), [brute.sd(0, 0), brute.residual_sd()])
    assert rows_of(fit, level=0.9999)[0]["upper"] > 50 * fit.table("random")["sd"][0].as_py()


def test_wald_limits_in_a_balanced_layout_come_from_the_mean_squares():
    fit = lmmcli.fit(DATA / "dyestuff.csv", "Yield ~ (1 | Batch)")
    found, sides, between, within = limits(rows_of(fit, "wald", 0.9)), np.array([-1, 1]), 11271.5, 2451.25
    variance, error, z = (between - within) / 5, np.sqrt(2 * between**2 / 5 + 2 * within**2 / 24) / 5, 1.644854
    assert found["(Intercept)"] == pytest.approx(1527.5 + sides * stats.t.ppf(0.95, 5) * np.sqrt(between / 30))
    assert found["sigma"] == pytest.approx(np.sqrt(within) * np.exp(sides * z / np.sqrt(48)), rel=1e-5)
    assert found["sd_(Intercept)|Batch"] == pytest.approx(
        np.sqrt(variance * np.exp(sides * z * error / variance)), 1e-5
    )


def test_there_is_no_wald_interval_on_a_bound():
    report = confint_report(lmmcli.fit(DATA / "dyestuff2.csv", "Yield ~ (1 | Batch)").solution, "wald")
    assert report.tables["intervals"]["lower"].to_pylist()[0] is None
    assert "wald_on_bound" in [note.code for note in report.notes]


def assert_quartiles_of_single_fits(data, formula, options, count):
    fit = lmmcli.fit(pa.table(data), formula, **options)
    simulated, values = pa.concat_tables(simulate_report(fit.solution, count, seed=4).tables["simulated"]), []
    for at in range(count):
        again = lmmcli.fit(pa.table(data | {"y": simulated[f"sim{at + 1}"]}), formula, **options).solution.estimates
        values.append([*(each.estimate(again)[0] for each in variance_parameters(again.model)), *again.beta[0]])
    found = limits(rows_of(fit, "bootstrap", 0.5, replicates=count, seed=4))
    quarter = (count + 1) // 4
    np.testing.assert_allclose([*found.values()], np.sort(values, axis=0)[[quarter - 1, -quarter]].T, atol=1e-4)


@pytest.mark.parametrize(
    ("formula", "options", "count"),
    [
        ("y ~ x + offset(w) + (1 | g)", {"weights": "w"}, 67),
        ("y ~ x + (1 | g)", {"variance_by": "odd"}, 11),
        ("y ~ x + (1 | mm(g, f))", {"reml": False}, 11),
    ],
)
def test_the_bootstrap_is_the_fits_of_the_simulated_responses(small, formula, options, count):
    assert_quartiles_of_single_fits(small, formula, options, count)


def test_one_false_optimum_gives_every_refit_the_full_search(monkeypatch):
    monkeypatch.setattr(bootstrap, "_BLOCK", 8)
    runs, run = [], bootstrap._run
    monkeypatch.setattr(bootstrap, "_run", lambda refits, *rest: runs.append(refits.thorough) or run(refits, *rest))
    g = np.repeat(np.arange(5), [60, 60, 1, 1, 1])
    y = np.random.default_rng(1).normal(size=123) + np.array([0, 0, 3, -3, 2])[g]
    assert_quartiles_of_single_fits({"y": y, "g": g}, "y ~ (1 | g)", {"reml": False}, 79)
    assert runs == [False, True]


def test_the_bootstrap_does_not_depend_on_workers(lmmfit):
    args = (
        "confint",
        "dyestuff.csv",
        "-f",
        "Yield ~ (1 | Batch)",
        "--method",
        "bootstrap",
        "-n",
        1200,
        "--format",
        "json",
    )
    alone = lmmfit(*args, "--seed", 2).json["intervals"]
    assert lmmfit(*args, "--seed", 2, "--jobs", 2).json["intervals"] == alone
    assert limits(alone)["sigma"] == pytest.approx(np.sqrt(2451.25 * stats.chi2.ppf([0.025, 0.975], 24) / 24), abs=2)


def test_parameters_can_be_chosen(lmmfit):
    chosen = "--parameter", "fixed", "--parameter", "cor_Days.(Intercept)|Subject"
    rows = lmmfit("confint", *SLEEP, *chosen, "--method", "wald", "--format", "json").json["intervals"]
    assert [*limits(rows)] == ["cor_Days.(Intercept)|Subject", "(Intercept)", "Days"]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--parameter", "days"], 1, "no parameter 'days'"),
        (["--level", "95"], 2, "--level"),
        (["--level", "nan"], 2, "level"),
        (["--robust", "Subject"], 2, "needs --method wald"),
    ],
)
def test_refusals(lmmfit, options, status, message):
    outcome = lmmfit("confint", *SLEEP, *options)
    assert (outcome.status, outcome.out) == (status, b"")
    assert message in outcome.err
