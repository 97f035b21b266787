"""Runs a generator in a new interpreter, for a forked child that cannot use gRPC."""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from .._errors import Error


class RelayPool:
    """Reuses relay processes, because one takes 0.3 s to start and indexing makes a call for each batch."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []

    def run(self, function: Callable[..., Iterator[Any]], args: Any, inputs: Iterable[Any]) -> Iterator[Any]:
        """Yields what `function(*args, inputs=inputs)` yields. No input or result may be None."""
        relay, owner, is_reusable = self._take(), os.getpid(), False
        assert relay.stdin is not None
        assert relay.stdout is not None
        try:
            with suppress(BrokenPipeError):  # the relay's error is read below
                _send(relay.stdin, chain([(function, args)], inputs, [None]))
            for result in _receive(relay.stdout):
                if isinstance(result, Exception):
                    raise result
                yield result
            is_reusable = os.getpid() == owner
        finally:
            if is_reusable:
                self._idle.append(relay)
            else:
                _close_pipes(relay)
                if os.getpid() == owner:
                    relay.kill()
                    relay.wait()

    def _take(self) -> "subprocess.Popen[bytes]":
        with suppress(IndexError):
            while (relay := self._idle.pop()).poll() is not None:
                _close_pipes(relay)
            return relay
        return subprocess.Popen(
            [sys.executable, "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # so Ctrl-C does not reach it; it exits when its pipes close
        )

    def close_idle(self) -> None:
        while self._idle:
            _close_pipes(self._idle.pop())


def _close_pipes(relay: "subprocess.Popen[bytes]") -> None:
    for pipe in filter(None, (relay.stdin, relay.stdout)):
        with suppress(BrokenPipeError):
            pipe.close()


def serve() -> None:
    """The relay's main loop. It ends when a call fails or the caller is gone."""
    with suppress(BrokenPipeError):
        try:
            while True:
                messages = _receive(sys.stdin.buffer)
                function, args = next(messages)
                _send(sys.stdout.buffer, function(*args, inputs=messages))
                deque(messages, 0)  # skip the unread inputs
                _send(sys.stdout.buffer, [None])
        except Error as error:
            _send(sys.stdout.buffer, [error])
    os._exit(0)  # a normal exit would flush the broken pipe again


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Sends a batch as IPC, because pickling a slice would send its whole buffers."""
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
