"""Runs a generator in a fresh interpreter, for a forked child whose gRPC is unusable."""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any

import pyarrow as pa

from .._errors import Error

_idle: list["subprocess.Popen[bytes]"] = []  # one takes 0.3 s to start, and rows by index make a call for each batch


def run(function: Callable[..., Iterator[Any]], args: tuple[Any, ...], inputs: Iterable[Any]) -> Iterator[Any]:
    """Yields what `function(*args, inputs=inputs)` yields. Neither an input nor a result may be None."""
    relay, owner, is_reusable = _take(), os.getpid(), False
    assert relay.stdin is not None
    assert relay.stdout is not None
    try:
        with suppress(BrokenPipeError):  # if it has failed, it says why below
            _send(relay.stdin, [(function, args)])
            _send(relay.stdin, inputs)
            _send(relay.stdin, [None])
        for result in _receive(relay.stdout):
            if isinstance(result, Exception):
                raise result
            yield result
        is_reusable = os.getpid() == owner
    finally:
        if is_reusable:
            _idle.append(relay)
        else:
            _close_pipes(relay)
            if os.getpid() == owner:
                relay.kill()
                relay.wait()


def _take() -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        while (relay := _idle.pop()).poll() is not None:
            _close_pipes(relay)
        return relay
    return subprocess.Popen(
        [sys.executable, "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,  # it ends with its pipes, not with a traceback at Ctrl-C
    )


def _close_pipes(relay: "subprocess.Popen[bytes]") -> None:
    for pipe in filter(None, (relay.stdin, relay.stdout)):
        with suppress(BrokenPipeError):
            pipe.close()


def _leave_to_parent() -> None:
    while _idle:
        _close_pipes(_idle.pop())


os.register_at_fork(after_in_child=_leave_to_parent)


def serve() -> None:
    """Makes one call after another, until one fails or its caller has gone."""
    with suppress(BrokenPipeError):
        try:
            while True:
                messages = _receive(sys.stdin.buffer)
                function, args = next(messages)
                _send(sys.stdout.buffer, function(*args, inputs=messages))
                deque(messages, 0)  # the inputs that the call left unread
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
