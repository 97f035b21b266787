"""Converts files, folders and globs."""

import codecs
import errno
import json
import os
import pty
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from . import _binary, _calls, _embedded
from ._calls import JSON
from ._errors import Error, InputError, NotFoundError, warn
from ._frames import Frame
from ._server import Server, local_path
from ._upload import upload


def convert(server: Server, sources: Sequence[str], options: JSON, progress: bool) -> JSON:
    """Returns the description. A remote server is sent the files, if they are here."""
    paths = [local_path(source) or source for source in sources]
    if server.uri is None:
        return _warm(server.cache, paths, options, progress)
    with tempfile.TemporaryDirectory(prefix="flightsrv-") as scratch:
        try:
            local = _warm(scratch, paths, options, progress) if all(map(local_path, sources)) else None
        except NotFoundError:
            local = None
        if local is None:
            return _warm_there(server, sources, options)
        try:
            return upload(server, _stored(replace(server, uri=None, cache=scratch), local), options, progress)
        finally:
            _embedded.release(scratch)


def _warm_there(server: Server, sources: Sequence[str], options: JSON) -> JSON:
    try:
        description: JSON = server.ask(_calls.act, "warm", {"sources": sources, **options})
    except Error as error:
        if isinstance(error, ConnectionError):
            raise
        raise type(error)(f"{', '.join(sources)} is not on this machine, and {server} says: {error}") from None
    return description


def _stored(server: Server, description: JSON) -> Frame:
    request = {"dataset": description["id"], "shuffle": False}
    schema, _ = server.ask(_calls.plan, request)
    return Frame(
        schema,
        lambda: (batch for batch, _ in server.run(_calls.get, request)),
        rows=description["rows"],
        fingerprint=description["id"],
    )


def _warm(cache: str, paths: Sequence[str], options: JSON, progress: bool) -> JSON:
    flags = [f"--{key}={options[key]}" for key in ("name", "dtype") if key in options]
    flags += [f"--shape={column}={json.dumps(shape)}" for column, shape in options.get("shapes", {}).items()]
    command = [_binary.find(), "warm", "--json", "--optional-name", f"--cache={cache}", *flags, "--", *paths]
    # The command draws its progress only on a terminal.
    ours, theirs = pty.openpty() if progress else os.pipe()
    with tempfile.TemporaryFile() as out, open(ours, "rb", buffering=0) as errors:
        try:
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=theirs)
        finally:
            os.close(theirs)
        try:
            lines = _follow(errors.fileno())
        except BaseException:
            child.terminate()  # it clears away what it has written
            raise
        finally:
            child.wait()
        if child.returncode != 0:
            raise _failure(lines, child.returncode)
        for line in lines:
            if found := re.search(r"level=WARN msg=(.*)", line):
                warn(found[1])
        out.seek(0)
        description: JSON = json.load(out)
        return description


def _follow(stream: int) -> list[str]:
    """Returns the lines of the child's stderr, and passes on the progress drawn between them."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    lines, pending = [], ""
    try:
        while data := os.read(stream, 1 << 16):
            *whole, pending = (pending + decoder.decode(data)).split("\n")
            lines += [line.rstrip("\r").rpartition("\r")[2] for line in whole]
            if pending.startswith("\r"):
                with suppress(ValueError):  # stderr is closed
                    print(pending, end="", file=sys.stderr, flush=True)
                pending = "\r"
    except OSError as error:
        if error.errno != errno.EIO:  # how a terminal ends
            raise
    return lines


def _failure(lines: list[str], status: int) -> Error:
    _, said, message = "\n".join(lines).partition("flightsrv: ")
    if not said:
        return Error(f"flightsrv warm ended with status {status}: {' '.join(lines)[-2000:]}")
    message = _calls.in_our_terms(message.partition("\nRun '")[0])
    return (NotFoundError if message.endswith(("does not exist", "holds no data file")) else InputError)(message)
