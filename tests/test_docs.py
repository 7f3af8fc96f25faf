"""The manual's commands run, and it names every option and note."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from lmmcli.cli.main import COMMANDS, main

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
MANUAL = "".join(PAGES.values())


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def shell(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-euo", "pipefail", "-c", script]
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "examples").parent


def test_the_readme_shows_a_real_result(clone):
    command, shown = next(block for block in blocks(README, "console") if block.startswith("$ lmmfit")).split("\n", 1)
    assert shell(command.removeprefix("$ "), clone) == shown


def test_the_readmes_commands_run(clone):
    assert "Golden Rain - Victory" in shell("".join(blocks(README, "sh")), clone)
    assert {"intervals.csv", "report.html", "predictions.parquet"} <= {path.name for path in clone.iterdir()}


@pytest.mark.parametrize("name", ["structures", "kinship", "membership", "totals", "variances"])
def test_the_examples_of_models_run(name, clone):
    assert "fit by REML (converged" in shell(f"examples/{name}.sh", clone)


def test_the_python_page_runs(clone, monkeypatch):
    monkeypatch.chdir(clone / "examples" / "data")
    exec(*blocks(PAGES[ROOT / "docs" / "python.md"], "python"), names := {})
    sizes = [len(names[name]) for name in ("fixed", "tests", "pairs", "intervals", "predictions", "models")]
    assert sizes == [4, 2, 3, 7, 72, 2]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_option_is_documented_and_the_help_is_short(name, lmmfit):
    options = [p for p in main.get_command(click.Context(main), name).params if isinstance(p, click.Option)]
    flags = [flag for option in options for flag in (*option.opts, *option.secondary_opts)]
    assert [flag for flag in flags if not re.search(rf"[` ]{flag}\b(?!-)", MANUAL)] == []
    text = lmmfit(name, "--help").text
    assert len(text.splitlines()) <= 60 and "Example:" in text.split("\n\n")[-1]


def test_each_note_is_documented():
    source = "".join(path.read_text() for path in (ROOT / "lmmcli").rglob("*.py"))
    codes = set(re.findall(r'Note\(\s*"(\w+)"', source))
    assert len(codes) > 30 and {code for code in codes if f"`{code}`" not in MANUAL} == set()


def test_links_lead_somewhere():
    links = [(page, link) for page, text in PAGES.items() for link in re.findall(r"\]\(([^)#:]+)[)#]", text)]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []


def test_shell_completion_offers_commands_and_options(tmp_path):
    def complete(words):
        variables = f"_LMMFIT_COMPLETE=bash_complete COMP_WORDS='{words}' COMP_CWORD={len(words.split()) - 1}"
        return {line.split(",")[1] for line in shell(f"{variables} lmmfit", tmp_path).split()}

    assert complete("lmmfit co") >= {"compare", "confint"}
    assert complete("lmmfit data.csv --form") == {"--formula", "--format"}
