"""Describes a served row for an error message, with the path of its file."""

from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from .._client import ServedBatch, Server
from .._errors import Error
from . import indexing

_PATH_COLUMNS = ("path", "file_name", "filename", "__key__")


@dataclass(frozen=True)
class RowNames:
    """Fetches the row again, because a reader seldom asks for the paths."""

    server: Server

    def __call__(self, served: ServedBatch, row: int, column: str) -> str:
        record: pa.RecordBatch = served.record
        datasets = served.schema.metadata[b"flightsrv.dataset"].decode().split(",")
        source = record["_source"][row].as_py() if len(datasets) > 1 else 0
        index = record["_row"][row].as_py()
        name = f"row {index}" + f" of the mix's source {source}" * (len(datasets) > 1)
        with suppress(Error):
            (stored,) = indexing.fetch(self.server, {"dataset": datasets[source]}, [index])
            own = stored[column].get("path") if isinstance(stored.get(column), dict) else None
            paths = [own, *map(stored.get, (f"{column}_path", f"{column}_file_name", *_PATH_COLUMNS))]
            name += next((f" ({path!r})" for path in paths if isinstance(path, str)), "")
        return name
