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
from urllib.parse import unquote

from .. import _binary
from .._client import calls, failures
from .._client.calls import JSON
from .._client.server import Server, local_path
from .._errors import Error, NotFoundError, warn
from . import reading

_DATABASE = re.compile(r"(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
_PASSWORD = re.compile(r"(://[^/:]*):((?:(?!\?\w+=).)*)@|(?<=[?&])password=([^&]*)&?", re.DOTALL)


def convert(server: Server, sources: Sequence[str], options: JSON, progress: bool) -> JSON:
    """Returns the description. A remote server is sent the files, if they are here."""
    paths = [source if source.startswith(("sqlite:", "sql:")) else local_path(source) or source for source in sources]
    if not server.uris:
        return _warm([f"--cache={server.cache}"], {}, paths, options, progress)
    if "query" in options or any(_DATABASE.match(source) or source.startswith("sql:") for source in sources):
        return _warm_there(server, paths, options)
    if all(map(local_path, sources)):
        where = [f"--server={','.join(server.uris)}", f"--wait={min(server.timeout, 1e9):f}s", "--upload"]
        with suppress(NotFoundError):
            return _warm(where, server.credentials.for_command(), paths, options, progress)
    try:
        return _warm_there(server, sources, options)
    except Error as error:
        has_url = any("://" in source for source in sources)  # which may hold a password
        if isinstance(error, ConnectionError) or has_url:
            raise
        raise type(error)(f"{', '.join(sources)} is not on this machine, and {server} says: {error}") from None


def _warm_there(server: Server, sources: Sequence[str], options: JSON) -> JSON:
    description, warnings = server.ask(calls.warm, {"sources": sources, "optional_name": True, **options})
    for warning in warnings:
        warn(failures.in_our_terms(warning))
    return dict(description)


def _warm(where: Sequence[str], variables: dict[str, str], paths: Sequence[str], options: JSON, progress: bool) -> JSON:
    flags = [f"--{key}={options[key]}" for key in ("name", "force", "dtype", "compression") if key in options]
    flags += [f"--shape={column}={json.dumps(shape)}" for column, shape in options.get("shapes", {}).items()]
    flags += reading.as_flags(options)
    # Any user of this machine can see a command line.
    shown, passwords = zip(*map(_split_password, paths), strict=True)
    environment = _binary.environment() | variables | ({"PGPASSWORD": unquote(passwords[0])} if passwords[0] else {})
    command = [_binary.find(), "warm", "--json", "--optional-name", *where, *flags, "--", *shown]
    # The command draws its progress only on a terminal.
    ours, theirs = pty.openpty() if progress else os.pipe()
    with tempfile.TemporaryFile() as out, open(ours, "rb", buffering=0) as errors:
        try:
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=theirs, env=environment)
        finally:
            os.close(theirs)
        try:
            lines = _follow(errors.fileno())
        except BaseException:
            child.terminate()  # it clears away what it has written
            raise
        finally:
            child.wait()
        out.seek(0)
        if child.returncode != 0:
            raise failures.of_command(out.read(), lines, child.returncode)
        for line in lines:
            if found := re.search(r"(?:^warning: |level=WARN msg=)(.*)", line):
                warn(failures.in_our_terms(found[1]))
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


def _split_password(source: str) -> tuple[str, str | None]:
    """Returns a database's URL without its password, and that password, still percent-encoded."""
    if not _DATABASE.match(source) or not (found := _PASSWORD.search(source)):
        return source, None
    rest = source[: found.start()] + (f"{found[1]}@" if found[1] else "") + source[found.end() :]
    return rest.rstrip("?&"), found[2] if found[1] else found[3]
