"""Reads a DoGet stream through a ring of shared memory, or over gRPC if the server declines the ring.

docs/protocol.md describes the messages.
"""

import hashlib
import json
import math
import os
import secrets
import socket
import struct
import sys
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing

import pyarrow as pa

from ..._errors import FORKED, Error
from .. import calls
from ..attempts import Attempts
from ..batches import GrpcBatch, ServedBatch, SharedBatch
from ..calls import JSON
from .segments import Segment, process

_MAX_HELD = 12  # segments of one ring that the user holds
_MAX_MAPPED = 128  # segments in the process, each with an open file; at twice this, no new ring starts
_MAX_LEFTOVER_BYTES = 64 << 20  # in the segments of ended rings
_MAX_METADATA = 32 << 10  # twice what the largest mix needs
_MAX_PAD_BYTES = 4 << 10  # the names to pad go in a header, and too large a header closes the connection
_MIN_TIMEOUT = 3.0
_TRUNCATED = int(socket.MSG_TRUNC | socket.MSG_CTRUNC)
_ONE_FILE = socket.CMSG_LEN(4)
_WAIT = int(getattr(socket, "MSG_CMSG_CLOEXEC", 0))  # only Linux has it
_POLL = _WAIT | int(socket.MSG_DONTWAIT)
# Waking a reader can cost the server a third as much as making a small batch. So a reader that has caught up sleeps
# briefly before it blocks, and then usually finds several batches.
_NAP_SECONDS = 50e-6
_MAX_NAP_BYTES = 1 << 20  # after a larger batch, the server would soon have to wait for the reader


class RingFailure(Exception):
    """The rest of the stream must be requested again, without shared memory."""


class Forked(Exception):
    """The process forked, so the rest of the stream must be requested again, in new segments."""


def is_possible() -> bool:
    return sys.platform == "linux" and len(process.segments) < 2 * _MAX_MAPPED


def get(attempts: Attempts, request: JSON, pad: list[str] | None) -> Generator[ServedBatch, None, None]:
    """Yields a stream's batches. `pad` lists the columns to pad in shared memory; None turns shared memory off."""
    secret = secrets.token_hex(16)
    listener = None if pad is None else _listen(secret)
    offer = listener and json.dumps({"secret": secret, "pad": pad if len(json.dumps(pad)) <= _MAX_PAD_BYTES else []})
    with closing(attempts.run(calls.stream, request, offer)) as call:
        try:
            schema = next(call)  # a server that accepts the offer has connected by now
            connection = listener and _accept(listener)
        finally:
            if listener:
                listener.close()
        if connection:
            with connection:
                _set_timeout(connection, max(attempts.silence, _MIN_TIMEOUT))  # after a timeout, gRPC reports the cause
                yield from _read(connection, schema)
        for record, metadata in call:
            yield GrpcBatch(schema, metadata, record)


def _listen(secret: str) -> socket.socket:
    """Listens on an abstract address, which leaves no file."""
    try:
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        process.sockets.add(listener)
        listener.bind(f"\0flightsrv-{hashlib.sha256(secret.encode()).hexdigest()[:32]}")
        listener.listen()
    except OSError as error:
        raise RingFailure(error) from None
    listener.setblocking(False)
    return listener


def _accept(listener: socket.socket) -> socket.socket | None:
    """Returns the server's connection, if it has connected and runs as this user."""
    refused = False
    try:
        while True:
            connection, _ = listener.accept()
            process.sockets.add(connection)
            _, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if user == os.geteuid():
                return connection
            connection.close()
            refused = True
    except BlockingIOError:
        if refused:  # across user namespaces, the server may still use the ring
            raise RingFailure("the server is another user's") from None
        return None
    except OSError as error:
        raise RingFailure(error) from None


def _set_timeout(connection: socket.socket, seconds: float) -> None:
    """Works like settimeout, but avoids its extra system call on each receive."""
    connection.setblocking(True)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", math.ceil(seconds), 0))


def _read(connection: socket.socket, schema: pa.Schema) -> Iterator[SharedBatch]:
    """Yields batches until the server closes the ring. Any error of the server arrives on the DoGet."""
    header, pid, forks = struct.Struct(f"<{4 + 2 * len(schema)}I"), os.getpid(), process.forks
    segments: dict[int, Segment] = {}
    freed: deque[int] = deque()
    held = start = end = 0
    unpack, size = header.unpack_from, header.size
    try:
        while process.forks == forks:
            notice, segment = _receive(connection, size + _MAX_METADATA, 0 < end - start <= _MAX_NAP_BYTES)
            if not notice:
                return
            fields = unpack(notice)
            number, start, end, rows = fields[:4]
            if segment:
                segments[number] = segment
            if start == 0:
                memory = segments[number].view(number, freed)
                answer = bytearray(1)
                while freed:
                    answer.append(freed.popleft())
                held += 2 - len(answer)
                may_view = held <= _MAX_HELD and not _holds_too_much()
            if process.forks != forks:  # a child may hold the freed segments, and the batch may be incomplete
                break
            if start == 0:
                try:  # noqa: SIM105 (suppress is slower)
                    connection.send(answer, socket.MSG_NOSIGNAL)
                except OSError:  # the server closes after its last notice
                    pass
            yield SharedBatch(schema, notice[size:], memory, start, end, rows, fields[4:], may_view)
        raise Forked if os.getpid() == pid else Error(FORKED)
    finally:
        process.leftover.update((id(segment), segment) for segment in segments.values())


def _holds_too_much() -> bool:
    """Returns whether the user's arrays keep too much memory mapped. Each keeps its whole segment."""
    if len(process.segments) > _MAX_MAPPED:
        return True
    if len(process.leftover) <= _MAX_HELD // 2:
        return False
    return sum(segment.size for ref in process.leftover.valuerefs() if (segment := ref())) > _MAX_LEFTOVER_BYTES


def _receive(connection: socket.socket, max_bytes: int, naps: bool) -> tuple[bytes, Segment | None]:
    try:
        try:
            notice, attached, flags, _ = connection.recvmsg(max_bytes, _ONE_FILE, _POLL if naps else _WAIT)
        except BlockingIOError:
            if not naps:  # the timeout
                raise
            time.sleep(_NAP_SECONDS)
            return _receive(connection, max_bytes, naps=False)
        except ConnectionResetError:  # the server closed with answers unread; its last notices can still be read
            notice, attached, flags, _ = connection.recvmsg(max_bytes, _ONE_FILE, _WAIT)
        segment = Segment(int.from_bytes(attached[0][2], sys.byteorder)) if attached else None
    except OSError as error:
        raise RingFailure(error) from None
    if flags & _TRUNCATED:
        raise RingFailure("a notice or its segment was lost, as when the process has too many files open")
    return notice, segment
