"""Data flows one way, and a command loads only what it needs."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "lmmcli"
LAYERS = ["design", "model", "inference", "report", "batch", "api", "cli"]  # each may import the earlier ones
BASES = {"formula": set(), "table": set(), "optimize": set(), "pls": {"optimize"}}
MAY_IMPORT = BASES | {layer: {*BASES, *LAYERS[:at]} for at, layer in enumerate(LAYERS)}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_one_way(layer):
    paths = [PACKAGE / "api.py"] if layer == "api" else [*(PACKAGE / layer).glob("*.py")]
    names = {name for path in paths for name in imports(path)}
    used = {name.split(".")[1] for name in names if name.startswith("lmmcli.")} & MAY_IMPORT.keys()
    assert paths and used - {layer} <= MAY_IMPORT[layer]
    assert layer == "batch" or not {name.split(".")[0] for name in names} & {"dask", "distributed"}


def loaded(*jobs):
    script = f"import sys\nfrom lmmcli.cli.main import exit_status\nassert not any(map(exit_status, {jobs!r}))\n"
    done = subprocess.run([sys.executable, "-c", script + "print(*sys.modules)"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_help_loads_no_numpy():
    assert not loaded(["--help"], ["fit", "--help"], ["batch", "--help"]) & {"numpy", "pyarrow"}


def test_a_plain_fit_loads_no_heavy_library(tmp_path):
    job = [str(ROOT / "examples/data/pastes.csv"), "-f", "strength ~ (1 | batch/cask)", "-o"]
    modules = loaded(*([*job, str(tmp_path / f"fit.{suffix}")] for suffix in ("txt", "json", "csv", "parquet")))
    assert not modules & {"pandas", "matplotlib", "dask", "scipy", "rich"}
