"""Converts files, folders, globs and queries."""

import json
import os
import re
import tempfile
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from subprocess import PIPE, Popen

from .. import _binary
from .._client import JSON, Server, calls, failures, local_path, start_timeout
from .._errors import Error, InputError, NotFoundError, UnavailableError, log, warn
from . import progress

_DATABASE = re.compile(r"(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?://|sql:", re.IGNORECASE)


def convert(server: Server, sources: Sequence[str], options: JSON, show_progress: bool) -> JSON:
    """Returns the description. A remote server is sent the files, if they are on this machine."""
    request = {"sources": list(map(_expanded, sources)), "optional_name": True, **options}
    if not server.uris:
        return _convert_here([f"--cache={server.cache}"], server.variables(), request, show_progress)
    if "query" in options or any(map(_DATABASE.match, sources)):
        return _convert_on(server, request)
    if all(map(local_path, sources)):
        flags = [f"--server={','.join(server.uris)}", f"--wait={min(start_timeout(server), 1e9):f}s"]
        try:
            return _convert_here(flags, server.variables(), request, show_progress)
        except NotFoundError as error:
            if error.option == "like":  # it is not the source that is missing
                raise
        except UnavailableError as error:
            error.args = (f"{error}, or give a longer reconnect_timeout=",)
            raise
    try:
        return _convert_on(server, request | {"sources": sources})
    except Error as error:
        has_url = any("://" in source for source in sources)  # which may hold a password
        if not (has_url or error.option == "like" or isinstance(error, UnavailableError)):
            error.args = (f"{', '.join(sources)} is not on this machine, and {server} says: {error}",)
        raise


def refusal_here(server: Server, source: str) -> Error:
    """Returns this machine's error for a version of a source, which says whether it is a table. No row is read."""
    request = {"sources": [_expanded(source)], "version": "0"}
    with tempfile.TemporaryDirectory() as cache:
        try:
            _convert_here([f"--cache={cache}"], server.variables(), request, show_progress=False)
        except Error as error:
            return error
    return InputError("it is not a table")


def _expanded(source: str) -> str:
    path = None if source.startswith(("sqlite:", "sql:")) else local_path(source)
    if path and re.search("[\udc80-\udcff]", path):  # bytes that are not UTF-8, which JSON cannot carry
        return Path(path).absolute().as_uri()
    return path or source


def _convert_on(server: Server, request: JSON) -> JSON:
    return _result(server.gather(calls.warm, request), show_progress=False)


def _convert_here(flags: list[str], variables: dict[str, str], request: JSON, show_progress: bool) -> JSON:
    with closing(_run_binary(flags, variables, request)) as replies:
        return _result(replies, show_progress)


def _run_binary(flags: list[str], variables: dict[str, str], request: JSON) -> Generator[JSON, None, None]:
    """Converts in a child process, which has this process's folder and credentials. The embedded server may not.

    The request goes to stdin, since other users can see a command line, and a URL may hold a password.
    """
    command, environment = [_binary.find(), "warm-json", *flags], _binary.environment() | variables
    try:
        body = json.dumps(request, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise InputError("an option has text that is not valid Unicode; give it as UTF-8") from None
    with tempfile.TemporaryFile() as stderr:
        with Popen(command, stdin=PIPE, stdout=PIPE, stderr=stderr, env=environment) as child:
            assert child.stdin is not None
            assert child.stdout is not None
            try:
                with suppress(BrokenPipeError), child.stdin:
                    child.stdin.write(body)
                yield from map(json.loads, child.stdout)
            except BaseException:
                child.terminate()  # it deletes what it has written
                child.stdout.read()
                raise
        if child.returncode:
            stderr.seek(0)
            raise Error(f"flightsrv ended with status {child.returncode}: {os.fsdecode(stderr.read(2000))}")


def _result(replies: Iterable[JSON], show_progress: bool) -> JSON:
    """Shows a conversion's progress and warnings, and returns its description."""
    description: JSON = {}
    warnings: dict[str, None] = {}
    with closing(progress.Stages(show_progress)) as stages:
        for reply in replies:
            if "failure" in reply:
                raise failures.from_json(reply["failure"])
            if job := reply.get("job"):
                stages.show(job.get("progress"))
                warnings |= dict.fromkeys(map(failures.spell, job.get("warning_texts", [])))
            elif "msg" in reply:  # a line of the log
                line = ": ".join(reply[key] for key in ("msg", "error") if key in reply)
                if "outage" in reply:  # it is of no use afterwards
                    log.warning("flightsrv: %s", line)
                else:
                    warnings[line] = None
            else:
                description = reply["dataset"]
    for warning in warnings:
        warn(warning)
    return description
