import json
from pathlib import Path

import pytest

from lmmcli.cli.main import exit_status
from tests.batch.tables import genes, write


@pytest.fixture
def data(tmp_path: Path) -> str:
    return write(tmp_path / "genes.csv", genes(8))


@pytest.fixture
def run(capfdbinary):
    """Run `lmmfit batch` in this process. Return the exit status, standard output and standard error."""

    def run(*args):
        status = exit_status(["batch", *map(str, args), *["--jobs", "1"] * (not {"--jobs", "--scheduler"} & {*args})])
        out, err = capfdbinary.readouterr()
        return status, out, " ".join(err.decode().split())

    return run


@pytest.fixture
def lines(run):
    def lines(*args, status=0):
        actual, out, err = run(*args)
        assert actual == status, err
        return [json.loads(line) for line in out.splitlines()]

    return lines
