"""The optional library that draws the HTML report."""

from importlib.util import find_spec

from lmmcli.errors import LmmError


def check_plotting() -> None:
    if find_spec("matplotlib") is None:
        raise LmmError(
            "The report needs matplotlib: install lmmfit's extra `report` (pip install '.[report]' in a clone)."
        )
