"""Runs a generator in a fresh interpreter, for a forked child whose gRPC is unusable."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any

import pyarrow as pa

from ._errors import Error


def run(function: Callable[..., Iterator[Any]], args: tuple[Any, ...], inputs: Iterable[Any]) -> Iterator[Any]:
    """Yields what `function(*args, inputs=inputs)` yields. Neither an input nor a result may be None."""
    relay = subprocess.Popen(
        [sys.executable, "-c", "from flightsrv._relay import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,  # it ends with its pipes, not with a traceback at Ctrl-C
    )
    assert relay.stdin is not None
    assert relay.stdout is not None
    owner = os.getpid()
    try:
        with suppress(BrokenPipeError), relay.stdin as pipe:  # if it has failed, it says why below
            _send(pipe, [(function, args)])
            _send(pipe, inputs)
            _send(pipe, [None])
        for result in _receive(relay.stdout):
            if isinstance(result, Exception):
                raise result
            yield result
    finally:
        relay.stdout.close()
        if os.getpid() == owner:
            relay.kill()
            relay.wait()


def serve() -> None:
    messages = _receive(sys.stdin.buffer)
    with suppress(BrokenPipeError):
        try:
            function, args = next(messages)
            _send(sys.stdout.buffer, function(*args, inputs=messages))
            _send(sys.stdout.buffer, [None])
        except Error as error:
            _send(sys.stdout.buffer, [error])
    os._exit(0)  # with no second try to flush a broken pipe


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Sends a batch as IPC, since pickle would send all of the buffers that it is a slice of."""
        if not isinstance(value, pa.RecordBatch):
            return NotImplemented
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, value.schema) as writer:
            writer.write_batch(value)
        return _read_batch, (sink.getvalue(),)


def _read_batch(data: pa.Buffer) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()


def _send(pipe: IO[bytes], messages: Iterable[Any]) -> None:
    for message in messages:
        _Pickler(pipe, pickle.HIGHEST_PROTOCOL).dump(message)
        pipe.flush()


def _receive(pipe: IO[bytes]) -> Iterator[Any]:
    try:
        while (message := pickle.load(pipe)) is not None:
            yield message
    except (EOFError, pickle.UnpicklingError):
        raise Error("the process that relays Flight calls after a fork has died; use the spawn start method") from None
