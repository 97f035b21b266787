"""A cache as a whole: what it holds, and its upkeep."""

from collections.abc import Mapping
from contextlib import closing
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from .._client import JSON, TLS, Attempts, Endpoints, Location, Server, Servers, calls, end_holds_on
from .._convert.progress import Stages, is_watched
from .._errors import Error, InputError, UnavailableError, warn
from .._read.options import check_seconds
from . import quantities

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Cache:
    """A cache, or a server's. Each method does what the command of its name does, and returns what `--json` prints.

    A `dataset` is a name, an id, or the first six or more digits of an id.

    Args:
        cache, server, token, tls, reconnect_timeout, endpoints: As for `make_converter`.
    """

    def __init__(
        self,
        cache: "Location | Cache | None" = None,
        *,
        server: Servers | None = None,
        token: str | None = None,
        tls: TLS | None = None,
        reconnect_timeout: float | None = None,
        **endpoints: "Unpack[Endpoints]",
    ) -> None:
        self._server = server_of(server, cache, reconnect_timeout, token, tls, endpoints)

    def __repr__(self) -> str:
        return f"<flightsrv.Cache {', '.join(self._server.uris) or self._server.cache}>"

    def ls(self) -> list[JSON]:
        """Describes every dataset: its `name`, `id`, `rows`, `bytes` and `columns`."""
        return list(self._server.ask(calls.act, "ls", {}))

    def inspect(self, dataset: str) -> JSON:
        """Describes one dataset, with its `origin` and its files."""
        return self._act("inspect", dataset=_reference(dataset))

    def pin(self, dataset: str) -> JSON:
        """Keeps a dataset from `gc`, even if it loses its names."""
        return self._act("pin", dataset=_reference(dataset))

    def unpin(self, dataset: str) -> JSON:
        """Drops a dataset's pins. If `rm` was waiting for that, the dataset is deleted."""
        return self._act("unpin", dataset=_reference(dataset))

    def rm(self, dataset: str) -> JSON:
        """Drops a name, and its dataset once no other name, pin or process holds it. The source stays."""
        removal = self._act("rm", dataset=_reference(dataset))
        if not removal.get("kept_by"):
            end_holds_on(self._server, removal["id"])
        elif not removal["name"]:
            raise InputError(f"dataset {removal['id'][:12]} has the name {removal['kept_by'][0]!r}; remove it by name")
        return removal

    def preload(self, dataset: str, *, progress: bool | None = None) -> JSON:
        """Fetches and checks a dataset, so that its first epoch is a warm one."""
        return follow(self._server, "preload", _reference(dataset), progress)

    def verify(self, dataset: str | None = None, *, progress: bool | None = None) -> JSON:
        """Checks every byte of the cache, or of one dataset. Damage is an Error whose `reason` is "damaged"."""
        result = follow(self._server, "verify", "" if dataset is None else _reference(dataset), progress)
        if result["damage"]:
            error = Error("; ".join(map(_describe_damage, result["damage"])))
            error.reason = "damaged"
            raise error
        return result

    def gc(
        self,
        *,
        max_size: int | str | None = None,
        older_than: float | str | timedelta | None = None,
        superseded: float | str | timedelta | None = None,
        grace: float | str | timedelta | None = None,
        dry_run: bool = False,
    ) -> JSON:
        """Deletes what crashed conversions have left, and superseded datasets that were never streamed.

        With a limit, it also evicts datasets, with their names.

        Args:
            max_size: Evicts the least recently used datasets until the rest fit, as in "500GiB" or a number of bytes.
            older_than: Evicts those that have not been used for so long, as in "30d" or a number of seconds.
            superseded: Evicts those that have been superseded, and not used, for so long. Their checkpoints are lost.
            grace: How long after a stream's end its dataset is not evicted. The default is two minutes.
            dry_run: Only reports what would be deleted.
        """
        limit = quantities.size("max_size", max_size)
        age, grace = quantities.seconds("older_than", older_than), quantities.seconds("grace", grace)
        superseded = quantities.seconds("superseded", superseded)
        result = self._act(
            "gc", max_size=limit, older_than=age, superseded=superseded, grace=grace, dry_run=bool(dry_run)
        )
        if limit is not None and result["bytes"] > limit:
            warn(f"what has to stay takes {result['bytes']:,} bytes, which is more than max_size")
        return result

    def jobs(self, job: str = "", *, limit: int = 20) -> list[JSON]:
        """Lists recent conversions, newest first, or the one with an id."""
        return list(self._server.ask(calls.act, "jobs", {"job": job, "limit": limit}))

    def cancel(self, job: str) -> JSON:
        """Ends a job that a server is running, for all who wait on it. Its `state` says how it ended."""
        return self._act("cancel", job=job)

    def version(self) -> JSON:
        """Identifies the server's build. It raises UnavailableError if no server answers."""
        return self._act("version")

    def _act(self, action: str, **body: Any) -> JSON:
        return dict(self._server.ask(calls.act, action, {k: v for k, v in body.items() if v is not None}))


def server_of(
    server: Servers | None,
    cache: Location | Cache | None,
    timeout: float | None,
    token: str | None,
    tls: TLS | None,
    endpoints: Mapping[str, object],
) -> Server:
    """Returns the server that the keywords of a connection stand for."""
    if not isinstance(cache, Cache):
        return Server.choose(server, cache, None if timeout is None else check_seconds(timeout), token, tls, endpoints)
    if any(value is not None for value in (timeout, server, token, tls, *endpoints.values())):
        raise InputError("a Cache has its own server, credentials, endpoints and timeout; give them to flightsrv.Cache")
    return cache._server


def follow(server: Server, action: str, dataset: str, progress: bool | None) -> JSON:
    """Runs a long action. It always asks for progress, since pyarrow notices Ctrl-C only between replies."""
    attempts = Attempts(server)
    with closing(Stages(is_watched() if progress is None else progress)) as stages:
        while True:
            try:
                for reply in attempts.run(calls.act, action, {"dataset": dataset, "progress": True}):
                    stages.show(reply.get("progress"))
                    if "warning" in reply:
                        warn(reply["warning"])
                return dict(reply)
            except UnavailableError as error:
                attempts.wait(error)


def _reference(dataset: object) -> str:
    if not (isinstance(dataset, str) and dataset):
        raise InputError(f"give a dataset's name or id, such as data.id, not {dataset!r:.60}")
    return dataset


def _describe_damage(damage: JSON) -> str:
    affected = damage.get("names") or [id[:12] for id in damage.get("datasets", [])]
    return f"{damage['problem']} (in {', '.join(affected)})" if affected else str(damage["problem"])
