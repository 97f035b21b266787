"""The Flight calls. Each is a generator whose results pickle, so that a relay process can run it too."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.flight as flight

from . import failures

JSON = dict[str, Any]

# The client waits for an outage, not the server, because pyarrow notices neither Ctrl-C nor a stop within a call.
_NO_WAIT = (b"flightsrv-no-wait", b"true")


@dataclass(eq=False)
class Connection:
    """All the gRPC objects of one call, and the batches that it is to send."""

    client: flight.FlightClient
    headers: list[tuple[bytes, bytes]]
    inputs: Iterator[pa.RecordBatch]
    streams: list[Any] = field(default_factory=list)
    timeout: float | None = None

    @property
    def options(self) -> flight.FlightCallOptions:
        return flight.FlightCallOptions(headers=[*self.headers, failures.HEADER, _NO_WAIT], timeout=self.timeout)


Call = Callable[..., Iterator[Any]]


def act(connection: Connection, kind: str, body: JSON, deadline: float | None = None) -> Iterator[JSON]:
    """Yields an action's results. The deadline is on the clock of `time.monotonic`."""
    if deadline is not None:
        connection.timeout = max(deadline - time.monotonic(), 0)
    for result in connection.client.do_action(flight.Action(kind, json.dumps(body).encode()), connection.options):
        yield json.loads(result.body.to_pybytes())


def warm(connection: Connection, body: JSON) -> Iterator[JSON]:
    """Yields the job as it ended, and then {"dataset": description}.

    It asks for progress only to let Ctrl-C in, which pyarrow does not notice while it waits.
    """
    job, description = deque(act(connection, "warm", {**body, "progress": True}), 2)
    yield job
    yield {"dataset": description}


def classes(connection: Connection, source: JSON) -> Iterator[pa.Array]:
    """Yields each page as an array, since millions of Python objects would take far more memory."""
    for page in act(connection, "classes", source):
        yield class_array(page["classes"])


def class_array(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except OverflowError:
        return pa.array(values, pa.uint64())


def plan(connection: Connection, request: JSON) -> Iterator[tuple[pa.Schema, JSON]]:
    """Yields the schema, and the metadata: the `steps` of each shard, the `rows` of all, and this one's `replicas`.

    In its `transforms`, each dataset that supplies classes is given by its id, not by its name. `dealt_for` is the
    number of replicas that the rows are dealt for, if they depend on it.
    """
    connection.headers.append((b"flightsrv-one-shard", b"true"))
    info = connection.client.get_flight_info(_command(request), connection.options)
    replicas = [location.uri.decode() for location in info.endpoints[0].locations]
    ticket = json.loads(info.endpoints[0].ticket.ticket)
    more = {"replicas": replicas, "rows": info.total_records, "transforms": ticket.get("transforms")}
    more["dealt_for"] = ticket.get("replicas")
    yield info.schema, json.loads(info.app_metadata) | more


def _command(body: JSON) -> flight.FlightDescriptor:
    return flight.FlightDescriptor.for_command(json.dumps(body))


def get(connection: Connection, request: JSON) -> Iterator[tuple[pa.RecordBatch, bytes]]:
    """Yields each batch with its metadata."""
    return islice(stream(connection, request, None), 1, None)


def stream(connection: Connection, request: JSON, offer: str | None) -> Iterator[Any]:
    """Yields the schema, and then what `get` does. `offer` asks the server to use shared memory."""
    if offer:
        connection.headers.append((b"flightsrv-shared-memory", offer.encode()))
    connection.streams.append(connection.client.do_get(flight.Ticket(json.dumps(request)), connection.options))
    yield connection.streams[0].schema
    while True:
        try:
            chunk = connection.streams[0].read_chunk()
        except StopIteration:
            return
        yield chunk.data, chunk.app_metadata.to_pybytes()


def put(connection: Connection, command: JSON, schema: pa.Schema) -> Iterator[JSON]:
    """Yields the description. Unless the inputs end without an error, nothing is published."""
    writer, results = connection.client.do_put(_command(command), schema, connection.options)
    try:
        for batch in connection.inputs:
            writer.write_batch(batch)
    except BaseException:
        with suppress(pa.ArrowException):  # the server says that there was no commit
            writer.close()
        raise
    try:
        writer.write_metadata(b'{"commit":true}')
        writer.done_writing()
        description = results.read()
    finally:
        writer.close()  # raises the server's error, if there is one
    yield json.loads(description.to_pybytes())
