"""Sends a frame to a server, unless the server has had it before."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from .._arrays.json_values import parse_within, to_json
from .._client import calls
from .._client.calls import JSON
from .._client.server import Attempts, Server
from .._errors import NotFoundError, UnavailableError
from .frames.chunks import rows_in_chunk, weigh
from .frames.frame import Frame, frame_of, has_splits
from .frames.splits import frame_of_split
from .progress import track

_REWINDABLE_BYTES, _BYTES_FOR_A_MESSAGE = 24 << 20, 1 << 10


class _SourceFailedError(Exception):
    """Carries an error of the source past the code that translates Flight's."""


def convert(server: Server, source: Any, options: JSON, progress: bool) -> JSON:
    """Converts anything that `frame_of` reads, or splits of those. Returns the description."""
    with ExitStack() as cleanup:
        if has_splits(source):
            options = dict(options)
            frame = frame_of_split(source, options.pop("split", None), cleanup, progress)
        else:
            frame = frame_of(source, cleanup, progress)
        return upload(server, _with_json(frame, _wanted_types(server, options)), options, progress)


def _wanted_types(server: Server, options: JSON) -> dict[str, str]:
    """Returns the dtypes that like= and types= give the columns."""
    like = options.get("like", "false")
    columns = [] if like == "false" else server.ask(calls.act, "inspect", {"dataset": like})["columns"]
    inherited = {column["name"]: column["dtype"] for column in columns if not column["shape"]}
    return {**inherited, **options.get("types", {})}


def _with_json(frame: Frame, types: dict[str, str]) -> Frame:
    """Writes the dicts and lists of the columns that are to be json as JSON, which the server cannot do."""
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


def upload(server: Server, frame: Frame, options: JSON, progress: bool) -> JSON:
    """Returns the description."""
    fingerprint = "" if frame.once else _fingerprint(frame, progress)
    command = {**options, "fingerprint": fingerprint}
    # Even with no fingerprint, this waits for the server and checks the options before a row is spent.
    with suppress(NotFoundError):
        return dict(server.ask(calls.act, "lookup", command))
    if frame.rows is not None:
        command["rows"] = frame.rows
    return send(server, command, frame.schema, track(_messages(frame.read()), "uploading", frame.rows, progress))


def send(server: Server, command: JSON, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> JSON:
    """Uploads batches, and returns the server's answer. An error of the source stays as it is."""
    messages, attempts = _Rewindable(_guard(_messages(batches))), Attempts(server)
    while True:
        try:
            (answer,) = attempts.run(calls.put, command, schema, inputs=messages)
            return dict(answer)
        except UnavailableError as error:
            if messages.taken is None:
                raise UnavailableError(
                    f"{server} went away during the upload ({error}); convert the source again"
                ) from None
            attempts.wait(error, queue="draft" in command)  # a cluster may have far more tasks than there is room for
        except _SourceFailedError as carrier:
            cause = carrier.args[0]
            break
    raise cause


class _Rewindable:
    """Keeps the first messages, which is all that are spent on a server that is busy or gone."""

    def __init__(self, messages: Iterator[pa.RecordBatch]) -> None:
        self._rest, self._bytes = messages, 0
        self.taken: list[pa.RecordBatch] | None = []

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield from self.taken or ()
        for message in self._rest:
            if self._bytes > _REWINDABLE_BYTES:
                self.taken = None
            elif self.taken is not None:
                self.taken.append(message)
                self._bytes += weigh(message) + _BYTES_FOR_A_MESSAGE
            yield message


def _guard(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    try:
        yield from batches
    except Exception as error:
        raise _SourceFailedError(error) from None


def _messages(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Cuts batches down, since the server holds each message whole."""
    for batch in batches:
        step = rows_in_chunk(batch.num_rows, weigh(batch))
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
    """Hashes all that an upload would send. Equal rows that hash apart still convert to one id."""
    hasher = _Hasher()
    with pa.ipc.new_stream(hasher, frame.schema) as writer:
        for batch in track(_messages(frame.read()), "hashing", frame.rows, progress):
            writer.write_batch(batch)
    return hasher.hash.hexdigest()
