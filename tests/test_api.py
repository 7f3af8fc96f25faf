from dataclasses import FrozenInstanceError

import pandas
import polars
import pyarrow.csv
import pytest

import lmmcli

FORMULA = "weight ~ Treatment * sex + Lsize + (1 | Litter)"
JOB = ("ratpupweight.csv", "-f", FORMULA, "--format", "json")


@pytest.mark.parametrize("read", [str, pyarrow.csv.read_csv, pandas.read_csv, polars.read_csv])
def test_paths_tables_and_frames_give_the_commands_fit(read, lmmfit):
    fit, result = lmmcli.fit(read("ratpupweight.csv"), FORMULA), lmmfit(*JOB).json
    assert fit.criterion == pytest.approx(result["criterion"]) and fit.nobs == result["nobs"]
    for name in ("fixed", "random", "modes"):
        assert fit.table(name).to_pylist() == [pytest.approx(row) for row in result[name]]


def test_inference_is_the_commands(lmmfit):
    fit = lmmcli.fit("ratpupweight.csv", FORMULA)
    smaller = "weight ~ Lsize + (1 | Litter)"
    pairs = [
        (fit.anova(3), ("anova", "--type", 3)),
        (
            fit.means("Treatment", at={"Lsize": [10, 14]}, pairs=True),
            ("means", "--of", "Treatment", "--at", "Lsize=10,14", "--pairs"),
        ),
        (fit.confint("bootstrap", replicates=40, seed=1), ("confint", "--method", "bootstrap", "-n", 40, "--seed", 1)),
        (fit.simulate(2, seed=1), ("simulate", "-n", 2, "--seed", 1)),
        (lmmcli.compare("ratpupweight.csv", [FORMULA, smaller]), ("compare", "-f", smaller)),
    ]
    for ours, (command, *options) in pairs:
        theirs = lmmfit(command, *JOB, *options).json
        assert ours.tables and all(table.to_pylist() == theirs[name] for name, table in ours.tables.items())


def test_a_fit_is_immutable_and_mistakes_are_errors(lmmfit):
    fit = lmmcli.fit("ratpupweight.csv", FORMULA)
    with pytest.raises(FrozenInstanceError):
        fit.ddf = "none"
    for mistake in (
        lambda: fit.table("fxied"),
        lambda: fit.anova(4),
        lambda: fit.confint(level=95),
        lambda: fit.means("sex", level=95),
    ):
        with pytest.raises(lmmcli.LmmError):
            mistake()
