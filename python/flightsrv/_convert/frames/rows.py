"""Reads an iterable of rows. It is spooled to disk, because its types are known only at its end."""

import dataclasses
import errno
import os
import pickle
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

import pyarrow as pa

from ..._arrays import has_json
from ..._errors import DiskFullError, InputError
from .cells import as_numpy, as_type, column_errors, from_cells, has_widened_ints, is_tensor
from .chunks import CHUNK_BYTES, cast_chunk, estimate_bytes, unify
from .pillow import encode, is_image

_PLAIN = {int, float, str, bytes, bool, type(None)}
_CHUNK_ROWS = 1 << 14
_FREE_CELLS, _CELLS_PER_VALUE = 1 << 22, 256  # these limit the nulls that missing keys add to a chunk
# The metadata key for a field's pickled cells. It is random, so that a user's frame cannot supply a pickle.
_CELLS_KEY = uuid.uuid4().hex.encode()


class NoColumnsError(InputError):
    """A source is so empty that it does not even name its columns."""


def chunk_rows(
    source: Iterable[Any], as_batches: Callable[[Any], Iterable[pa.RecordBatch] | None]
) -> Iterator[pa.RecordBatch]:
    """Yields batches, whose schemas may differ. `as_batches` reads an item that is a frame, or returns None."""
    rows: list[dict[str, Any]] = []
    size = 0
    for number, item in enumerate(source):
        batches = None if type(item) is dict else as_batches(item)
        if batches is None:
            rows.append({str(name): snapshot(value) for name, value in fields_of(item, number).items()})
            size += estimate_bytes(rows[-1])
        if rows and (batches is not None or size >= CHUNK_BYTES or len(rows) == _CHUNK_ROWS):
            yield _batch(rows)
            rows, size = [], 0
        yield from batches or ()
    if rows:
        yield _batch(rows)


def fields_of(row: Any, number: int) -> Mapping[Any, Any]:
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


def snapshot(value: Any) -> Any:
    """Copies a value, because a generator may reuse its memory for the next row. An image becomes a file."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Mapping):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(value) if _PLAIN.issuperset(map(type, value)) else list(map(snapshot, value))
    if is_image(value):
        return encode(value)
    if is_tensor(value):
        array = as_numpy(value)
        return array.copy() if array.ndim else array[()]
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


def _batch(rows: list[dict[str, Any]]) -> pa.RecordBatch:
    names = dict.fromkeys(name for row in rows for name in row)
    if len(names) * len(rows) > _FREE_CELLS + _CELLS_PER_VALUE * sum(map(len, rows)):
        raise InputError(
            f"{len(rows):,} rows have {len(names):,} different keys, so nearly every value would be null; "
            'put each row\'s keys under one key, as in ({"values": row} for row in rows)'
        )
    fields, arrays = [], []
    for name in names:
        cells = [row.get(name) for row in rows]
        with column_errors(name):
            arrays.append(array := from_cells(cells, name=name))
        # A later chunk may turn the column into JSON, which needs the original ints.
        original = {_CELLS_KEY: pickle.dumps(cells)} if has_widened_ints(cells, array.type) else None
        fields.append(pa.field(name, array.type, metadata=original))
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


class Spool:
    """Writes batches to a file, and reads them back in one schema that fits them all."""

    def __init__(self, batches: Iterable[pa.RecordBatch], file: IO[bytes]) -> None:
        self._file, self._count, self.rows = file, 0, 0
        fields: dict[str, pa.Field] = {}
        for batch in batches:
            if len(set(batch.schema.names)) < batch.num_columns:
                raise InputError(f"a frame has the columns {batch.schema.names}; give each a name of its own")
            for field in batch.schema:
                fields[field.name] = unify(field.name, [fields.get(field.name, field).type, field.type])
            self._write(batch)
            self.rows, self._count = self.rows + batch.num_rows, self._count + 1
        if not fields:
            raise NoColumnsError(
                "the source gave no rows, so its columns are unknown; is it an iterator that was used up?"
            )
        self.schema = pa.schema(fields.values())

    def _write(self, batch: pa.RecordBatch) -> None:
        try:
            with pa.ipc.new_stream(self._file, batch.schema) as writer:
                writer.write_batch(batch)
            self._file.flush()
            self._check_room()
        except OSError as cause:
            with suppress(OSError):  # a later close would fail on the unwritten bytes, and hide this error
                self._file.close()
            if cause.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise DiskFullError(
                f"the rows do not fit in a temporary file in {tempfile.gettempdir()} ({cause.strerror}); "
                "make room there, or start Python with TMPDIR set to a folder on a larger disk"
            ) from None

    def _check_room(self) -> None:
        """Stops at nine tenths of the free space, so that an endless source does not fill the disk."""
        disk, used = os.fstatvfs(self._file.fileno()), self._file.tell()
        if disk.f_blocks and used > 9 * disk.f_bavail * disk.f_frsize:
            raise OSError(errno.ENOSPC, f"they have not ended after {used >> 20:,} MiB, and the disk is nearly full")

    def read(self) -> Iterator[pa.RecordBatch]:
        self._file.seek(0)
        for _ in range(self._count):
            (batch,) = pa.ipc.open_stream(self._file)
            yield pa.RecordBatch.from_arrays([_read_column(batch, field) for field in self.schema], schema=self.schema)


def _read_column(batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
    index = batch.schema.get_field_index(field.name)
    if index < 0:
        return pa.nulls(batch.num_rows, field.type)
    original = (batch.schema.field(index).metadata or {}).get(_CELLS_KEY)
    if original and has_json(field.type):
        with column_errors(field.name):
            return as_type(pickle.loads(original), field.type)
    return cast_chunk(batch.column(index), field)
