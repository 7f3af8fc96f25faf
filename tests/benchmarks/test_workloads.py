import pyarrow.parquet
import pytest

from benchmarks.workloads import WORKLOADS, write
from lmmcli.formula import PLACEHOLDER, parse_formula


@pytest.mark.parametrize("name", [name for name in WORKLOADS if name != "insteval"])
def test_a_workload_has_the_columns_of_its_model(name, tmp_path):
    rows = write(tmp_path, name, scale=0.002)
    table = pyarrow.parquet.ParquetFile(tmp_path / f"{name}.parquet").read()
    workload = WORKLOADS[name]
    assert table.num_rows == rows > 0
    assert {*parse_formula(workload.formula).columns, workload.weights} - {PLACEHOLDER, None} <= {*table.column_names}
