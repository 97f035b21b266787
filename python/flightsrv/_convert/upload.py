"""Uploads a frame to a server, unless the server has already converted it."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from .._arrays import is_text, parse_within, to_json
from .._client import JSON, Attempts, Server, calls
from .._errors import NotFoundError, UnavailableError, log
from . import named_files
from .frames.chunks import estimate_bytes, rows_in_chunk
from .frames.frame import Frame, frame_of, has_splits
from .frames.splits import frame_of_split
from .progress import track

_RETRY_BYTES, _MESSAGE_OVERHEAD = 24 << 20, 1 << 10
_MAX_RESTARTS = 3
_NO_ID = "0" * 64
_BROKEN_OFF = "the upload broke off"


class _SourceFailedError(Exception):
    """Wraps an error of the source, so that it is not mistaken for one of Flight."""


def convert(server: Server, source: Any, options: JSON, progress: bool) -> JSON:
    """Converts an in-memory source, and returns the dataset's description."""
    with ExitStack() as cleanup:
        if has_splits(source):
            options = dict(options)
            frame = frame_of_split(source, options.pop("split", None), cleanup, progress)
        else:
            frame = frame_of(source, cleanup, progress)
        frame = with_json(frame, wanted_types(server, options))
        if frame.shapes and options.get("like", "false") == "false" and "columns" not in options:  # those may drop it
            options = options | {"shapes": {**frame.shapes, **options.get("shapes", {})}}
        if "files" in options:
            return named_files.convert(server, frame, options, cleanup, progress)
        command = {**options, "fingerprint": "" if frame.once else _fingerprint(frame, progress)}
        # Even with no fingerprint, this waits for the server and checks the options before any row is consumed.
        with suppress(NotFoundError):
            return _with_skipped_paths(dict(server.ask(calls.act, "lookup", command)), frame)
        if frame.rows is not None:
            command["rows"] = frame.rows

        def upload() -> JSON:
            batches = track(_messages(frame.read()), "uploading", frame.rows, progress)
            return send(server.begun(), command, frame.schema, batches)

        return _with_skipped_paths(upload() if frame.once else restarting(server, upload), frame)


def _with_skipped_paths(description: JSON, frame: Frame) -> JSON:
    """Adds the column `path` to the error of each skipped row, which the server knows only by its number."""
    skipped = description.get("origin", {}).get("skipped")
    if (
        skipped
        and not frame.once
        and frame.schema.names.count("path") == 1
        and is_text(frame.schema.field("path").type)
    ):
        paths = pa.chunked_array([batch["path"] for batch in frame.read()])
        for each in skipped:
            if path := paths[each["row"]].as_py():
                each["error"] = f"{path}: {each['error']}"
    return description


def wanted_types(server: Server, options: JSON) -> dict[str, str]:
    """Returns the dtypes that like= and types= give the columns."""
    like = options.get("like", "false")
    columns = [] if like == "false" else server.describe(like)["columns"]
    inherited = {column["name"]: column["dtype"] for column in columns if not column["shape"]}
    return {**inherited, **options.get("types", {})}


def with_json(frame: Frame, types: dict[str, str]) -> Frame:
    """Serializes the nested columns that should have the type json, because the server cannot."""
    nested = [i for i, field in enumerate(frame.schema) if types.get(field.name) == "json" and field.type.num_fields]

    def rewrite(batch: pa.RecordBatch) -> pa.RecordBatch:
        for i in nested:
            values = (parse_within(value, batch.schema.types[i]) for value in batch[i].to_pylist())
            batch = batch.set_column(i, batch.schema.names[i], to_json(values))
        return batch

    if not nested:
        return frame
    schema = rewrite(pa.RecordBatch.from_pylist([], frame.schema)).schema
    return replace(frame, schema=schema, read=lambda: map(rewrite, frame.read()))


def send(server: Server, command: JSON, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> JSON:
    """Uploads batches, and returns the server's answer. An error of the source is raised unchanged."""
    messages, attempts = _Rewindable(_wrap_errors(_messages(batches))), Attempts(server)
    while True:
        try:
            (answer,) = attempts.run(calls.put, command, schema, inputs=messages)
            return dict(answer)
        except UnavailableError as error:
            if messages.sent is None and error.reason == "store_outage":
                error.args = (f"{_BROKEN_OFF}: {error}; then convert the source again",)
                raise
            if messages.sent is None:
                raise UnavailableError(
                    f"{server} went away during the upload ({error}); convert the source again"
                ) from None
            attempts.wait(error, queue="draft" in command or "source_piece" in command)  # those come many at once
        except _SourceFailedError as wrapper:
            cause = wrapper.args[0]
            break
    raise cause


def restarting(server: Server, upload: Callable[[], JSON]) -> JSON:
    """Runs an upload again from its first row, if the store fails too late for `send` to repeat it."""
    for _ in range(_MAX_RESTARTS):
        try:
            return upload()
        except UnavailableError as error:
            if not str(error).startswith(_BROKEN_OFF):
                raise
            log.warning("flightsrv: the store failed during an upload, which starts again")
        server.begun().has_datasets([_NO_ID])  # waits for the store
    return upload()


class _Rewindable:
    """Keeps the first messages, so that an upload that fails early can be retried."""

    def __init__(self, messages: Iterator[pa.RecordBatch]) -> None:
        self._rest, self._bytes = messages, 0
        self.sent: list[pa.RecordBatch] | None = []

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield from self.sent or ()
        for message in self._rest:
            if self._bytes > _RETRY_BYTES:
                self.sent = None
            elif self.sent is not None:
                self.sent.append(message)
                self._bytes += estimate_bytes(message) + _MESSAGE_OVERHEAD
            yield message


def _wrap_errors(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    try:
        yield from batches
    except Exception as error:
        raise _SourceFailedError(error) from None


def _messages(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Splits large batches, because the server holds each message in memory whole."""
    for batch in batches:
        step = rows_in_chunk(batch.num_rows, estimate_bytes(batch))
        for start in range(0, batch.num_rows, step):
            yield batch.slice(start, step)


class _Hasher(io.RawIOBase):
    def __init__(self) -> None:
        self.hash = hashlib.sha256()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.hash.update(data)
        return len(data)


def _fingerprint(frame: Frame, progress: bool) -> str:
    """Hashes what an upload would send. Equal rows in other batches hash differently, but convert to the same id."""
    hasher = _Hasher()
    with pa.ipc.new_stream(hasher, frame.schema) as writer:
        for batch in track(_messages(frame.read()), "hashing", frame.rows, progress):
            writer.write_batch(batch)
    return hasher.hash.hexdigest()
