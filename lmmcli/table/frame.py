"""A table that is already in memory: pyarrow's, pandas', polars', or any that exports an Arrow stream."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from lmmcli.errors import LmmError
from lmmcli.table.labels import with_dictionaries
from lmmcli.table.reader import Piece, Reader
from lmmcli.table.records import Request
from lmmcli.table.selection import Selection, select


class FrameReader(Reader):
    """Only the requested columns are converted, and they are always resident."""

    name = "the table"

    def __init__(self, data: Any, request: Request) -> None:
        if not hasattr(data, "__arrow_c_stream__"):
            raise LmmError(f"The data must be a path, a pyarrow table or a data frame, not {type(data).__name__}.")
        try:
            if not isinstance(data, pa.Table | pa.RecordBatch) and hasattr(data, "columns"):
                keys = {str(key): key for key in data.columns}
                wanted = select(self.name, [str(key) for key in data.columns], request).columns
                used = set(wanted)
                data = data[[key for name, key in keys.items() if name in used]] if used else data
            self._table = data if isinstance(data, pa.Table) else pa.table(data)
        except (pa.ArrowException, OverflowError) as error:
            raise LmmError(f"Cannot read {self.name}: {'; '.join(map(str, error.args))}") from error
        self.schema = self._table.schema
        self.header = [name for name in self._table.column_names if not name.startswith("__index_level_")]

    def load(self, selection: Selection, limit: int) -> list[tuple[str, pa.Table]]:
        return [(self.name, with_dictionaries(self._table.select(selection.columns)))]

    def pieces(self, selection: Selection, rows: int) -> Sequence[Piece]:
        return []
