"""Which server to call, and how long to wait for it."""

import os
import sys
import threading
import time
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from . import _calls, _embedded, _grpc
from ._errors import InputError, UnavailableError, log

Location = str | os.PathLike[str]

_LONGEST_SILENCE = 30.0


@dataclass(frozen=True)
class Server:
    """A server at a URI, or else the embedded server of a cache. It holds no connection."""

    uri: str | None
    cache: str
    timeout: float

    @classmethod
    def choose(cls, server: str | None, cache: Location | None, timeout: float) -> "Server":
        """Applies the command line's defaults."""
        if server is not None and cache is not None:
            raise InputError("give server= or cache=, not both: a server has a cache of its own")
        if cache is None and (server := server or os.environ.get("FLIGHTSRV_SERVER")):
            return cls(server if "://" in server else f"grpc://{server}", "", timeout)
        if cache == "":
            raise InputError("cache= is empty; give a folder, or leave it out")
        cache = cache or os.environ.get("FLIGHTSRV_CACHE") or _default_cache()
        return cls(None, os.path.realpath(path) if (path := local_path(cache)) else os.fspath(cache), timeout)

    def __str__(self) -> str:
        return f"the server at {self.uri}" if self.uri else f"the embedded server of {self.cache}"

    def run(self, call: _calls.Call, *args: Any, inputs: Iterable[pa.RecordBatch] = ()) -> Generator[Any, None, None]:
        """Makes one attempt at a call."""
        uri = self.uri or _embedded.ensure(self.cache)
        return _grpc.run(uri, min(self.timeout / 2, _LONGEST_SILENCE), call, *args, inputs=inputs)

    def gather(self, call: _calls.Call, *args: Any) -> list[Any]:
        """Returns the results of a call that is safe to repeat."""
        patience = Patience(self, threading.Event())
        while True:
            try:
                return list(self.run(call, *args))
            except UnavailableError as error:
                patience.wait(error)

    def ask(self, call: _calls.Call, *args: Any) -> Any:
        (result,) = self.gather(call, *args)
        return result


class Patience:
    """Spaces out the attempts to reach a server, and ends them."""

    def __init__(self, server: Server, stop: threading.Event) -> None:
        self._server, self._stop = server, stop
        self.failures, self._deadline = 0, 0.0

    def wait(self, error: UnavailableError) -> None:
        """Returns when it is time to try again. Set `failures` to 0 after a success."""
        server, now = self._server, time.monotonic()
        self.failures += 1
        if self.failures == 1:
            self._deadline = now + server.timeout
            return
        if self.failures == 2:
            log.warning("flightsrv: %s does not answer; trying for up to %g s", server, server.timeout)
        if now >= self._deadline or self._stop.wait(min(0.02 * 2 ** min(self.failures, 6), self._deadline - now)):
            raise UnavailableError(
                f"{server} has not answered for {server.timeout:g} s ({error}); check that it is running, "
                "or give a longer reconnect_timeout="
            ) from None


def local_path(location: Location) -> str | None:
    """Returns the path that a path or a file: URL stands for, and None for any other URL."""
    text = os.fspath(location)
    if text.startswith("file:"):
        path = text.removeprefix("file:")
        path = path[2:].removeprefix("localhost") if path.startswith("//") else path
        return unquote(path) if path.startswith("/") else None
    scheme, is_url, _ = text.partition("://")
    return None if is_url and "/" not in scheme else os.path.expanduser(text)


def _default_cache() -> str:
    if sys.platform == "darwin":
        return "~/Library/Caches/flightsrv"
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "flightsrv")
