"""An Arrow IPC file (Feather) or stream."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from lmmcli.table.labels import with_dictionaries
from lmmcli.table.origin import Origin, blaming
from lmmcli.table.reader import CELL_BYTES, Piece, Reader, regrouped
from lmmcli.table.selection import Selection

_FORMAT = "Arrow (is it complete?)"


class _Batches(NamedTuple):
    """The record batches of a file or a stream."""

    origin: Origin
    header: Sequence[str]
    rows_before: int = 0

    @property
    def name(self) -> str:
        return self.origin.name

    def tables(self, columns: Sequence[str], rows: int) -> Iterator[pa.Table]:
        return map(with_dictionaries, regrouped(self.batches(columns), rows))

    def batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        wanted = set(columns)
        fields = [position for position, column in enumerate(self.header) if column in wanted]
        with blaming(self.name, _FORMAT), self.origin.open() as raw:
            reader = _opened(raw, fields)
            if isinstance(reader, pa.ipc.RecordBatchFileReader):
                reader = map(reader.get_batch, range(reader.num_record_batches))
            for batch in reader:
                batch.validate(full=True)  # the format trusts its writer, and a bad offset would crash us
                yield batch if fields else batch.select([])


class IpcReader(Reader):
    """Neither form states its number of rows, so loading reads until it passes the limit."""

    def __init__(self, origin: Origin) -> None:
        with blaming(origin.name, _FORMAT), origin.open() as raw:
            schema = _opened(raw, []).schema
        self.name, self.schema, self.header = origin.name, schema, schema.names
        self._piece = _Batches(origin, self.header)

    def load(self, selection: Selection, limit: int) -> list[tuple[str, pa.Table]] | None:
        columns, held, size = selection.columns, [], 0
        for batch in self._piece.batches(columns):
            held.append(batch)
            size += batch.num_rows * len(columns) * CELL_BYTES
            if size > limit:
                return None
        return [(self.name, with_dictionaries(pa.Table.from_batches(held)))] if held else []

    def pieces(self, selection: Selection, rows: int) -> Sequence[Piece]:
        return [self._piece]


def _opened(raw: pa.NativeFile, fields: list[int]) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
    """A reader of these fields, or of all if there are none."""
    is_file = raw.read(5) == b"ARROW"
    raw.seek(0)
    opener = pa.ipc.open_file if is_file else pa.ipc.open_stream
    return opener(raw, options=pa.ipc.IpcReadOptions(included_fields=fields))
