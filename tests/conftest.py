import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from lmmcli.cli.main import exit_status


@dataclass
class Outcome:
    status: int
    out: bytes
    err: str

    @property
    def text(self):
        return self.out.decode()

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def lmmfit(capfdbinary, monkeypatch):
    """The command line, in this process, from the folder of the classic data sets."""
    monkeypatch.chdir(Path(__file__).parents[1] / "examples" / "data")

    def run(*args):
        status = exit_status([*map(str, args)])
        out, err = capfdbinary.readouterr()
        return Outcome(status, out, err.decode())

    return run
