"""Reads an iterable of rows. Its types are known only at its end, so it is spooled to disk."""

import dataclasses
import pickle
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from ..._arrays.json_values import has_json
from ..._errors import InputError
from ..progress import track
from .cells import as_numpy, as_type, blaming, from_cells, has_widened_ints, is_tensor
from .chunks import CHUNK_BYTES, conform, unify, weigh

_PLAIN = {int, float, str, bytes, bool, type(None)}
_CHUNK_ROWS = 1 << 14
_FREE_VALUES, _VALUES_PER_KEY = 1 << 22, 256  # they bound the nulls of a chunk
# A field's metadata keeps its unconverted cells under this key. It is random, so that no frame from outside has it.
_WRITTEN = uuid.uuid4().hex.encode()


def chunk_rows(
    source: Iterable[Any], as_batches: Callable[[Any], Iterable[pa.RecordBatch] | None]
) -> Iterator[pa.RecordBatch]:
    """Yields batches whose schemas may differ. An item that `as_batches` takes is a frame of rows."""
    rows: list[dict[str, Any]] = []
    size = 0
    for number, item in enumerate(source):
        batches = None if type(item) is dict else as_batches(item)
        if batches is None:
            rows.append({str(name): _snapshot(value) for name, value in _fields(item, number).items()})
            size += weigh(rows[-1])
        if rows and (batches is not None or size >= CHUNK_BYTES or len(rows) == _CHUNK_ROWS):
            yield _batch(rows)
            rows, size = [], 0
        yield from batches or ()
    if rows:
        yield _batch(rows)


def _fields(row: Any, number: int) -> Mapping[Any, Any]:
    fields: Mapping[Any, Any] = {}
    if isinstance(row, Mapping):
        fields = row
    elif isinstance(row, tuple) and hasattr(row, "_fields"):
        fields = dict(zip(row._fields, row, strict=True))
    elif dataclasses.is_dataclass(row):
        fields = {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    if len(set(map(str, fields))) < len(fields):
        raise InputError(f"row {number} has the keys {list(fields)}; give each a name of its own")
    if not fields:
        raise InputError(
            f"row {number} is a {type(row).__name__} with no named fields; yield dicts, namedtuples or dataclasses, "
            'as in ({"x": x, "y": y} for x, y in rows)'
        )
    return fields


def _snapshot(value: Any) -> Any:
    """Copies what a generator may fill again for its next row."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Mapping):
        return {key: _snapshot(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(value) if _PLAIN.issuperset(map(type, value)) else list(map(_snapshot, value))
    if is_tensor(value):
        array = as_numpy(value)
        return array.copy() if array.ndim else array[()]
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


def _batch(rows: list[dict[str, Any]]) -> pa.RecordBatch:
    names = dict.fromkeys(name for row in rows for name in row)
    if len(names) * len(rows) > _FREE_VALUES + _VALUES_PER_KEY * sum(map(len, rows)):
        raise InputError(
            f"{len(rows):,} rows have {len(names):,} different keys, so nearly every value would be null; "
            'put each row\'s keys under one key, as in ({"values": row} for row in rows)'
        )
    fields, arrays = [], []
    for name in names:
        cells = [row.get(name) for row in rows]
        with blaming(name):
            arrays.append(array := from_cells(cells, name=name))
        # A later chunk may turn the column into JSON, in which an int has to be an int again.
        written = {_WRITTEN: pickle.dumps(cells)} if has_widened_ints(cells, array.type) else None
        fields.append(pa.field(name, array.type, metadata=written))
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


class Spool:
    """Batches in a file that has no name, so that nothing is left if the process is killed."""

    def __init__(self) -> None:
        self.rows = 0
        self.schema = pa.schema([])
        self._count = 0

    def __enter__(self) -> "Spool":
        self._file = tempfile.TemporaryFile()
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def fill(self, batches: Iterable[pa.RecordBatch], progress: bool) -> None:
        fields: dict[str, pa.Field] = {}
        for batch in track(batches, "reading", None, progress):
            if len(set(batch.schema.names)) < batch.num_columns:
                raise InputError(f"a frame has the columns {batch.schema.names}; give each a name of its own")
            for field in batch.schema:
                fields[field.name] = unify(field.name, [fields.get(field.name, field).type, field.type])
            with pa.ipc.new_stream(self._file, batch.schema) as writer:
                writer.write_batch(batch)
            self.rows, self._count = self.rows + batch.num_rows, self._count + 1
        if not fields:
            raise InputError("the source gave no rows, so its columns are unknown; is it an iterator that was used up?")
        self.schema = pa.schema(fields.values())

    def read(self) -> Iterator[pa.RecordBatch]:
        self._file.seek(0)
        for _ in range(self._count):
            (batch,) = pa.ipc.open_stream(self._file)
            yield pa.RecordBatch.from_arrays([_column(batch, field) for field in self.schema], schema=self.schema)


def _column(batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
    index = batch.schema.get_field_index(field.name)
    if index < 0:
        return pa.nulls(batch.num_rows, field.type)
    written = (batch.schema.field(index).metadata or {}).get(_WRITTEN)
    if written and has_json(field.type):
        with blaming(field.name):
            return as_type(pickle.loads(written), field.type)
    return conform(batch.column(index), field)
