"""Offers a server to put a DoGet's batches in shared memory, and reads them from wherever they then come.

docs/protocol.md has the messages.
"""

import hashlib
import json
import math
import os
import secrets
import socket
import struct
import sys
import weakref
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, suppress

import pyarrow as pa

from ..._errors import FORKED, Error
from .. import calls
from ..batches import Lent, Sent, Served
from ..calls import JSON
from ..server import Attempts
from .segments import Segment, process

_MOST_HELD = 12  # segments of one ring
_MOST_MAPPED = 128  # in the process, where each takes a file descriptor; at twice as many no ring begins
_MOST_LEFT_OVER = 64 << 20  # bytes in the segments of ended rings, if those are more than a loop's last batches
_MOST_METADATA = 32 << 10  # that of a mix of the most sources is half of this
_MOST_OFFERED = 4 << 10  # bytes of names to pad; they go in a header, and too large a one ends the connection
_LEAST_SILENCE = 3.0

_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


class RingFailure(Exception):
    """The rest of the stream has to be asked for again, without shared memory."""


class Forked(Exception):
    """The rest of the stream has to be asked for again, in new segments."""


def is_possible() -> bool:
    return sys.platform == "linux" and len(process.segments) < 2 * _MOST_MAPPED


def get(attempts: Attempts, request: JSON, pad: list[str] | None) -> Generator[Served, None, None]:
    """Yields a stream's batches. Unless `pad` is None it makes the offer, and asks for those columns padded."""
    secret = secrets.token_hex(16)
    listener = None if pad is None else _listen(secret)
    offer = listener and json.dumps({"secret": secret, "pad": pad if len(json.dumps(pad)) <= _MOST_OFFERED else []})
    with closing(attempts.run(calls.stream, request, offer)) as call:
        try:
            schema = next(call)  # a server that takes the offer has connected by now
            connection = listener and _accept(listener)
        finally:
            if listener:
                listener.close()
        if connection:
            with connection:
                _limit_waits(connection, max(attempts.silence, _LEAST_SILENCE))  # a retry over gRPC then tells why
                yield from _read(connection, schema)
        for record, metadata in call:
            yield Sent(schema, metadata, record)


def _listen(secret: str) -> socket.socket:
    """Uses an abstract address, which leaves no file."""
    try:
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        _sockets.add(listener)
        listener.bind(f"\0flightsrv-{hashlib.sha256(secret.encode()).hexdigest()[:32]}")
        listener.listen()
    except OSError as error:
        raise RingFailure(error) from None
    listener.setblocking(False)
    return listener


def _accept(listener: socket.socket) -> socket.socket | None:
    """Returns the connection of this user's server, if there is one."""
    refused = False
    try:
        while True:
            connection, _ = listener.accept()
            _sockets.add(connection)
            _, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if user == os.geteuid():
                return connection
            connection.close()
            refused = True
    except BlockingIOError:
        if refused:  # across user namespaces, the server may not have refused us in turn
            raise RingFailure("the server is another user's") from None
        return None
    except OSError as error:
        raise RingFailure(error) from None


def _limit_waits(connection: socket.socket, seconds: float) -> None:
    """Is settimeout, without its second system call for each notice."""
    connection.setblocking(True)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", math.ceil(seconds), 0))


def _read(connection: socket.socket, schema: pa.Schema) -> Iterator[Lent]:
    """Ends when the server leaves the ring, for whatever reason. The DoGet tells that."""
    numbers, pid, forks = struct.Struct(f"<{4 + 2 * len(schema)}I"), os.getpid(), process.forks
    segments: dict[int, Segment] = {}
    freed: deque[int] = deque()
    held = 0

    def check_forks() -> None:
        if process.forks != forks:
            raise Forked if os.getpid() == pid else Error(FORKED)

    try:
        while True:
            check_forks()
            notice, segment = _receive(connection, numbers.size + _MOST_METADATA)
            if not notice:
                return
            fields = numbers.unpack_from(notice)
            number, start, end, rows = fields[:4]
            if segment:
                segments[number] = segment
            answer = None
            if start == 0:
                memory = segments[number].lend(number, freed)
                given_back = [freed.popleft() for _ in range(len(freed))]
                answer, held = bytes([0, *given_back]), held + 1 - len(given_back)
                may_keep = held <= _MOST_HELD and not _is_hoarding()
            check_forks()  # only now is it sure that no child holds what is freed, and that the batch is whole
            if answer:
                with suppress(OSError):  # the server leaves after its last notice
                    connection.send(answer, socket.MSG_NOSIGNAL)
            yield Lent(schema, notice[numbers.size :], memory, start, end, rows, fields[4:], may_keep)
    finally:
        process.left_over.update((id(segment), segment) for segment in segments.values())


def _is_hoarding() -> bool:
    """Tells whether the arrays that the user keeps hold much memory, which may be far more than their own size."""
    sizes = [segment.size for ref in process.left_over.valuerefs() if (segment := ref())]
    return len(process.segments) > _MOST_MAPPED or (len(sizes) > _MOST_HELD // 2 and sum(sizes) > _MOST_LEFT_OVER)


def _receive(connection: socket.socket, most: int) -> tuple[bytes, Segment | None]:
    try:
        try:
            notice, attached, flags, _ = connection.recvmsg(most, socket.CMSG_LEN(4), socket.MSG_CMSG_CLOEXEC)
        except ConnectionResetError:  # the server has left answers unread; its last notices follow
            notice, attached, flags, _ = connection.recvmsg(most, socket.CMSG_LEN(4), socket.MSG_CMSG_CLOEXEC)
        segment = Segment(int.from_bytes(attached[0][2], sys.byteorder)) if attached else None
    except OSError as error:
        raise RingFailure(error) from None
    if flags & _CUT_SHORT:
        raise RingFailure("a notice or its segment was lost, as when the process has too many files open")
    return notice, segment


_CUT_SHORT = int(socket.MSG_TRUNC | socket.MSG_CTRUNC)


def _close_in_child() -> None:
    """Or a server would not learn that the parent has died."""
    for inherited in list(_sockets):
        inherited.close()


os.register_at_fork(after_in_child=_close_in_child)
