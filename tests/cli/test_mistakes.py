"""Slips on the command line get a message that says what to do, and get it before the fit."""

import os
import shutil
import sys

import pytest

SLEEP = ("sleepstudy.csv", "-f", "Reaction ~ Days + (1 | Subject)")
OATS = ("oats.csv", "-f", "yield ~ Variety + nitro + (1 | Block)")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("anvoa", *SLEEP), "Did you mean 'anova'?"),
        (("plot", *SLEEP), "The commands are fit, anova,"),
        ((*SLEEP, "anova"), "The command comes first: lmmfit anova"),
        (("sleepstudy.csv", SLEEP[2]), "the formula in quotes"),
        (("sleepstudy.csv", "-f", "Reaction", "~", "Days"), "the formula in quotes"),
        ((*SLEEP, "--weights", ""), "--weights is empty"),
        ((*SLEEP, "--variance-by", ""), "--variance-by is empty"),
        ((*SLEEP, "-o", ""), "--output is empty"),
        (("fit", "", *SLEEP[1:]), "DATA is empty"),
        ((*SLEEP, "--max-memory", "0"), "not a size"),
        (("simulate", *SLEEP, "--prefix", os.fsdecode(b"\xff")), "--prefix is not text"),
        (("means", *OATS, "--of", "Variety", "--level", "nan"), "between 0 and 1"),
    ],
)
def test_wrong_usage_is_explained(lmmfit, args, message):
    outcome = lmmfit(*args)
    assert outcome.status == 2 and message in outcome.err and not outcome.out


def test_help_is_also_a_word(lmmfit):
    assert lmmfit("help", "anova").text == lmmfit("anova", "--help").text


def test_a_file_may_be_named_like_a_mistyped_command(lmmfit, tmp_path, monkeypatch):
    shutil.copy("sleepstudy.csv", tmp_path / "anvoa")
    monkeypatch.chdir(tmp_path)
    assert lmmfit("anvoa", *SLEEP[1:], "--format", "json").json["nobs"] == 180


@pytest.mark.parametrize("form", ["table", "json", "csv", "parquet"])
def test_a_files_name_need_not_be_utf8(lmmfit, tmp_path, form):
    path = shutil.copy("sleepstudy.csv", tmp_path / os.fsdecode(b"donn\xe9es.csv"))
    outcome = lmmfit(path, *SLEEP[1:], "--format", form)
    assert outcome.status == 0 and b"1786.465" in outcome.out


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("anova", *OATS, "--test", "dose = 0"), "no coefficient 'dose'"),
        (("means", *OATS, "--of", "nitro"), "names the covariate nitro"),
        (("means", *OATS, "--of", "Variety", "--at", "Variety=Rye"), "no level 'Rye'"),
        (("confint", *OATS, "--parameter", "dose"), "no parameter 'dose'"),
        (("simulate", *OATS, "-n", 10**12), "Ask for fewer"),
    ],
)
def test_a_faulty_request_is_refused_before_the_search(lmmfit, args, message):
    outcome = lmmfit(*args, "--verbose")
    assert outcome.status == 1 and message in outcome.err and "optimizing" not in outcome.err


def test_a_closed_standard_output_is_an_error(lmmfit, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        outcome = lmmfit(*SLEEP)
    assert outcome.status == 1 and "standard output is closed" in outcome.err


def test_a_spec_serves_several_commands_and_is_blamed_for_its_values(lmmfit, tmp_path):
    (spec := tmp_path / "model.toml").write_text(f'formula = "{SLEEP[2]}"\njobs = 2\nshow = ["fixed"]\n')
    assert "The --spec file sets" in lmmfit("anova", SLEEP[0], "--spec", spec).err
    assert "169.40" in lmmfit("anova", SLEEP[0], "--spec", spec, "--show", "anova").text


@pytest.mark.parametrize(
    ("command", "table"),
    [
        (("anova",), "anova"),
        (("means", "--of", "Variety"), "means"),
        (("confint", "--method", "wald"), "intervals"),
        (("compare", "-f", "yield ~ nitro + (1 | Block)"), "models"),
    ],
)
def test_an_empty_show_leaves_the_scalars(lmmfit, command, table):
    result = lmmfit(*command, *OATS, "--show", "", "--format", "json").json
    assert result["nobs"] == 72 and table not in result
