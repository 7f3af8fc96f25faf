import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

import lmmcli
from lmmcli.errors import LmmError
from lmmcli.model import simulate
from lmmcli.report.simulated import simulate_report

SLEEP = ("sleepstudy.csv", "-f", "Reaction ~ Days + (Days | Subject)")
N = 60
G, H, SET = np.arange(N) % 6, np.arange(N) // 10, np.arange(N) // 3


@pytest.fixture(scope="module")
def columns():
    rng = np.random.default_rng(3)
    x, effects = rng.normal(size=N), rng.normal(size=(2, 6))
    y = 50 + 2 * effects[0, G] + 2 * effects[0, H] + x * effects[1, G] + rng.normal(size=N) * (1 + H % 2)
    extras = {"w": rng.uniform(0.3, 3, N), "o": rng.normal(size=N), "total": np.bincount(SET, y)[SET]}
    return {"y": y, "x": x, "g": G, "h": H, "odd": H % 2, "set": SET, **extras}


def draws(fit, count, seed=1):
    table = pa.concat_tables(simulate_report(fit.solution, count, seed).tables["simulated"])
    return np.array([table[f"sim{at + 1}"].to_numpy() for at in range(count)])


def assert_normal(y, mean, covariance):
    white = np.linalg.solve(np.linalg.cholesky(covariance), (y - mean).T)
    assert np.abs(white.mean(axis=1)).max() < 4.5 / np.sqrt(len(y))
    assert np.abs(white @ white.T / len(y) - np.eye(len(white))).max() < 5.5 / np.sqrt(len(y))


def parameters(fit):
    estimates = fit.solution.estimates
    return estimates.beta[0], estimates.covariance(fit.solution.model.parts[0])[0]


def test_draws_respect_slopes_weights_strata_and_the_offset(columns):
    fit = lmmcli.fit(pa.table(columns), "y ~ x + offset(o) + (x | g)", weights="w", variance_by="odd")
    (beta, sigma), x = parameters(fit), np.column_stack([np.ones(N), columns["x"]])
    noise = np.array(fit.table("residual")["variance"].to_pylist())[H % 2] / columns["w"]
    assert_normal(draws(fit, 3000), x @ beta + columns["o"], x @ sigma @ x.T * np.equal.outer(G, G) + np.diag(noise))


def test_draws_respect_memberships_and_a_known_covariance(columns, tmp_path):
    known = 0.7 ** np.abs(np.subtract.outer(np.arange(8), np.arange(8)))
    csv.write_csv(pa.table({"id": np.arange(8), **{str(j): known[j] for j in range(8)}}), path := tmp_path / "k.csv")
    fit = lmmcli.fit(pa.table(columns), "y ~ (1 | mm(g, h))", covariance={"mm(g, h)": path})
    (beta, sigma), z = parameters(fit), (np.eye(8)[G] + np.eye(8)[H]) / 2
    assert_normal(draws(fit, 3000), beta, sigma * z @ known @ z.T + fit.sigma2 * np.eye(N))


def test_a_simulated_total_stands_on_each_of_its_rows(columns):
    fit = lmmcli.fit(pa.table(columns), "total ~ offset(o) + (1 | h)", totals_by="set", weights="w")
    (beta, sigma), sums, y = parameters(fit), np.eye(N // 3)[SET].T, draws(fit, 3000)
    units = sigma * np.equal.outer(H, H) + np.diag(fit.sigma2 / columns["w"])
    np.testing.assert_array_equal(y[:, ::3], y[:, 2::3])
    assert_normal(y[:, ::3], sums @ (beta + columns["o"]), sums @ units @ sums.T)


def test_a_draw_depends_only_on_the_seed_and_its_number(monkeypatch, lmmfit):
    fit = lmmcli.fit(*SLEEP[::2])
    few = draws(fit, 2)
    monkeypatch.setattr(simulate, "_SLICE_ENTRIES", 1)
    np.testing.assert_allclose(draws(fit, 5)[:2], few, rtol=1e-13)
    assert not np.allclose(draws(fit, 2, seed=2), few)


def test_a_chosen_seed_is_reported(lmmfit):
    first = lmmfit("simulate", *SLEEP)
    assert first.text.startswith('"Reaction","Days","Subject","sim1"\n249.56,0,"308",')
    assert lmmfit("simulate", *SLEEP, "--seed", first.err.split()[-1].rstrip(".")).out == first.out


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_batch_reads_the_draws_with_their_labels(lmmfit, columns, tmp_path, suffix):
    labels = np.array(["01", "1", "a,b", 'say "x"', "123456789012345678", "é"])[G]
    data = pa.table(columns | {"g": labels, "x": pa.array(columns["x"], mask=np.arange(N) == 4)})
    parquet.write_table(data, source := tmp_path / "data.parquet")
    path = tmp_path / f"draws.{suffix}"
    assert lmmfit("simulate", source, "-f", "log(y) ~ x + (1 | g)", "-n", 3, "--seed", 1, "-o", path).status == 0
    written = csv.read_csv(path) if suffix == "csv" else parquet.read_table(path)
    assert written["g"].to_pylist() == np.delete(labels, 4).tolist()
    assert np.mean(written["sim1"]) == pytest.approx(np.log(50), abs=0.3)
    lines = lmmfit("batch", path, "-f", "{} ~ x + (1 | g)", "--responses", "sim*", "--format", "jsonl").text
    fits = [json.loads(line) for line in lines.splitlines()]
    assert [(fit["nobs"], fit["groups"][0]["levels"]) for fit in fits] == [(N - 1, 6)] * 3


def test_a_factor_that_would_be_read_back_as_numbers_is_noted(columns):
    table = pa.table(columns | {"dose": pa.array((H % 3).astype(str)).dictionary_encode()})
    notes = simulate_report(lmmcli.fit(table, "y ~ dose + (1 | g)").solution, seed=1).notes
    assert next(note.message for note in notes if note.code == "coding_lost").endswith("--factor dose.")


def test_refusals(columns):
    solution = lmmcli.fit(pa.table(columns | {"sim2": columns["x"]}), "y ~ sim2 + (1 | g)").solution
    with pytest.raises(LmmError, match="--prefix"):
        simulate_report(solution, 2)
    with pytest.raises(LmmError, match="--max-memory"):
        simulate_report(solution, 10**12)
