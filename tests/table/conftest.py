import math

import pytest

from lmmcli.table import ReadOptions, Request, open_source


def _columns(chunk):
    numbers = {name: [None if math.isnan(v) else v for v in values.tolist()] for name, values in chunk.numbers.items()}
    levels = {name: [*labels.levels.to_pylist(), None] for name, labels in chunk.labels.items()}
    return numbers | {name: [levels[name][code] for code in labels.codes] for name, labels in chunk.labels.items()}


@pytest.fixture
def columns():
    """A chunk as plain lists, with None for a missing value."""
    return _columns


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(params=["resident", "streamed"])
def opened(request):
    """Opens an input, once in memory and once streamed in chunks of a few rows."""
    limits = {"resident_bytes": 0, "chunk_rows": 3} if request.param == "streamed" else {}

    def opened(data, numbers="", either="", labels="", patterns="", **options):
        wanted = Request(*(tuple(names.split()) for names in (numbers, labels, either, patterns)))
        return open_source(data, wanted, ReadOptions(**options), **limits)

    return opened


@pytest.fixture
def read(opened):
    return lambda *args, **kwargs: _columns(opened(*args, **kwargs).whole())
