"""Long tables are formatted by Arrow's kernels, and short ones by Python. Both must read back the same."""

import json
import math
from io import BytesIO

import pyarrow as pa
import pytest

from lmmcli.report.as_json import write_json
from lmmcli.report.report import Report

COLUMNS = {
    "plain": ["a", "é b", ""],
    "escaped": ['say "hi"', "a\\b", "\n\x1b"],
    "gaps": ["a", None, "null"],
    "number": [0.1 + 0.2, None, -1e-300],
    "infinite": [math.inf, math.nan, 2.0],
    "count": [2**60, None, -1],
    "flag": [True, None, False],
    "last": ["x", "y", "z"],
}


@pytest.mark.parametrize("repeats", [1, 12_000])
def test_every_kind_of_cell_reads_back(repeats):
    table = pa.table({name: values * repeats for name, values in COLUMNS.items()})
    write_json(Report({}, {"cells": table}, (), []), stream := BytesIO())
    expected = pa.table(COLUMNS | {"infinite": [None, None, 2.0]}).to_pylist()
    assert json.loads(stream.getvalue())["cells"] == expected * repeats
