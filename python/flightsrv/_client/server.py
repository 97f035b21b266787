"""Which server to call."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, unquote

from .._errors import InputError, NotFoundError, UnavailableError
from . import calls, endpoints
from .attempts import RETRIABLE, Attempts, start_timeout
from .credentials import TLS, Credentials

Location = str | os.PathLike[str]
Servers = str | Sequence[str]

_READING_CALLS = (calls.plan, calls.get, calls.classes)


@dataclass(frozen=True)
class Server:
    """A server or its replicas, in the order to try them in; or else the embedded server of a cache.

    It holds no connection.
    """

    uris: tuple[str, ...]
    cache: str
    timeout: float | None  # None for the default, which is longer once reading has begun
    credentials: Credentials = field(default_factory=Credentials)
    endpoints: Mapping[str, str] = field(default_factory=dict, hash=False)  # by keyword, such as s3_endpoint
    has_begun: bool = field(default=False, compare=False)  # so its address is right, and it is worth a long wait

    @classmethod
    def choose(
        cls,
        server: Servers | None,
        cache: Location | None,
        timeout: float | None,
        token: str | None = None,
        tls: TLS | None = None,
        given_endpoints: Mapping[str, object] | None = None,
    ) -> "Server":
        """Applies the command line's defaults."""
        if server is not None and cache is not None:
            raise InputError("give server= or cache=, not both: a server has a cache of its own")
        if cache is None and (server := server or os.environ.get("FLIGHTSRV_SERVER")):
            listed = (str(uri).strip() for uri in (server.split(",") if isinstance(server, str) else server))
            uris = tuple(map(_as_uri, listed))
            if any("@" in uri and "+unix:" not in uri for uri in uris):
                raise InputError("a server's URI takes no user or password; give a token as token=")
            return cls(uris, "", timeout, Credentials.of(token, tls), endpoints.choose(given_endpoints or {}, True))
        if cache == "":
            raise InputError("cache= is empty; give a folder, or leave it out")
        cache = cache or os.environ.get("FLIGHTSRV_CACHE") or _default_cache()
        cache = os.path.realpath(path) if (path := local_path(cache)) else os.fspath(cache)
        return cls((), cache, timeout, endpoints=endpoints.choose(given_endpoints or {}, False))

    def __str__(self) -> str:
        if len(self.uris) > 1:
            return f"the server at {self.uris[0]} or one of its replicas"
        return f"the server at {self.uris[0]}" if self.uris else f"the embedded server of {self.cache}"

    def has_cache_of(self, other: "Server") -> bool:
        if self.uris:
            return bool(set(self.uris) & set(other.uris))
        return self.cache == other.cache and ("://" not in self.cache or self.endpoints == other.endpoints)

    def variables(self) -> dict[str, str]:
        """Returns the variables with which the binary reaches this server, or opens its cache."""
        return self.credentials.for_command() if self.uris else endpoints.as_variables(self.endpoints)

    def describe(self, dataset: str) -> calls.JSON:
        return dict(self.ask(calls.act, "inspect", {"dataset": dataset}))

    def has_datasets(self, ids: Iterable[str]) -> bool:
        try:
            return all(map(self.describe, ids))
        except NotFoundError:
            return False

    def begun(self) -> "Server":
        """Returns the server for work that has begun, which by default waits far longer."""
        return replace(self, has_begun=True)

    def with_replicas(self, replicas: Iterable[str], *, first: bool) -> "Server":
        """Adds replicas that a plan names. If any known replica uses TLS, those without it are ignored."""
        needs_tls = any(uri.startswith("grpc+tls:") for uri in self.uris)
        named = [uri for uri in replicas if self.uris and (uri.startswith("grpc+tls:") or not needs_tls)]
        uris = tuple(dict.fromkeys([*named, *self.uris] if first else [*self.uris, *named]))
        return replace(self.begun(), uris=uris)

    def gather(self, call: calls.Call, *args: Any) -> list[Any]:
        """Returns the results of a call that is safe to repeat."""
        only_reads = call in _READING_CALLS or args[0] in ("inspect", "hold", "release")
        attempts = Attempts(self if only_reads else replace(self, timeout=start_timeout(self)))
        retriable = RETRIABLE if only_reads else (UnavailableError,)
        while True:
            try:
                return list(attempts.run(call, *args))
            except retriable as error:
                attempts.wait(error)

    def ask(self, call: calls.Call, *args: Any) -> Any:
        (result,) = self.gather(call, *args)
        return result


def _as_uri(address: str) -> str:
    """Takes the forms that `--server` does."""
    if address.startswith("unix:"):
        return f"grpc+unix://{quote(os.path.abspath(address.removeprefix('unix:').removeprefix('//')))}"
    return address if "://" in address else f"grpc://{address}"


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
