"""Converts, opens and mixes datasets."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

from .._client import JSON, TLS, Credentials, Endpoints, Location, Server, Servers
from .._convert import paths, tables, upload
from .._convert.pieces import find_pieces
from .._convert.progress import is_watched
from .._convert.reading import conversion_options
from .._convert.reading_options import Reading
from .._convert.spark import executors
from .._errors import Error, InputError, NotFoundError, log
from .._map import convert_pieces
from .._read import ReferenceDataset, request
from .._read.options import check_seconds
from .._read.position import saved_state
from .cache import Cache, server_of
from .converter import Converter
from .mixture import Mixture

if TYPE_CHECKING:
    from typing_extensions import Unpack


def make_converter(
    source: Any,
    *,
    name: str | None = None,
    force: bool = False,
    pin: bool = False,
    shapes: Mapping[str, int | Sequence[int | None]] | None = None,
    dtype: Any = None,
    compression: str | None = None,
    workers: int | None = None,
    server: Servers | None = None,
    cache: Location | Cache | None = None,
    token: str | None = None,
    tls: TLS | None = None,
    progress: bool | None = None,
    reconnect_timeout: float | None = None,
    s3_endpoint: str | None = None,
    gcs_endpoint: str | None = None,
    azure_endpoint: str | None = None,
    **reading: "Unpack[Reading]",
) -> Converter:
    """Converts a source, or finds it already converted.

    Args:
        source: A path, a URL or a glob, or a list of them; a pandas, Polars, Arrow, Hugging Face or
            Spark frame; a dict of arrays; an iterable of rows or of frames; a list of `Piece`s; a Delta, Iceberg or
            Lance table, by its path or opened; or a database, with `query`.
        name: A name by which to open it. Files are named after the first, if that name is free.
        force: Whether to move the name even to an empty dataset, or to one whose types have changed.
        pin: Whether to keep it from `gc`, with a pin that moves when its name does.
        shapes: The shape of one row of a column, with None where rows differ, as in `{"pixels": (8, 8)}`.
        dtype: The type that all floats are cast to, such as "float32".
        compression: "zstd" trades speed for space in the cache.
        workers: How many processes read the pieces. The default is one for each core, and 0 is this process.
        server: A server's URI, or those of its replicas. The default is `FLIGHTSRV_SERVER`, or else an embedded server.
        cache: The embedded server's cache. The default is `FLIGHTSRV_CACHE`, or else in the user's cache directory.
        token: The server's token. The default is in the file `FLIGHTSRV_TOKEN_FILE`, or else `FLIGHTSRV_TOKEN`.
        tls: The certificates for a grpc+tls:// server.
        progress: Whether to show progress on stderr. By default it is shown in a terminal or a notebook.
        reconnect_timeout: How many seconds to wait for a server that does not answer, or for its store. By default,
            30 at first, and 1800 once reading has begun.
        s3_endpoint, gcs_endpoint, azure_endpoint: The URL of a store that is not at its cloud's usual address.
        reading: How the source becomes columns, such as `split`, `types` and `decode`. The manual lists them all.
    """
    endpoints = Endpoints(s3_endpoint=s3_endpoint, gcs_endpoint=gcs_endpoint, azure_endpoint=azure_endpoint)
    where = server_of(server, cache, reconnect_timeout, token, tls, endpoints)
    pieces, source = find_pieces(source)
    given: dict[str, Any] = dict(reading)
    version = given.pop("version", None) if pieces else None  # of their function, as in map
    options = conversion_options(name, force, pin, shapes, dtype, compression, given)
    show = is_watched() if progress is None else progress
    sources = source if isinstance(source, list | tuple) and source else [source]
    like = _reference(where, reading.get("like"))  # before the conversion, which may move its name
    if pieces:
        description = convert_pieces(where, pieces, options, show, workers, version)
    elif workers is not None:
        raise InputError("workers= applies only to a list of pieces; leave it out")
    elif all(isinstance(path, str | os.PathLike) for path in sources):
        description = _convert_paths(where, [os.fspath(path) for path in sources], options, show)
    elif table := tables.opened(sources):
        description = tables.convert(where, table, options, show)
    elif executors.is_spark_frame(source):
        description = executors.convert(where, source, options)
    else:
        description = upload.convert(where, source, options, show)
    if skipped := description.get("skipped"):
        log.warning("flightsrv: rows that cannot be read are left out, %s in all; see skipped_rows", f"{skipped:,}")
    return Converter(where, description, like)


def _convert_paths(server: Server, sources: list[str], options: JSON, show_progress: bool) -> JSON:
    try:
        return paths.convert(server, sources, options, show_progress)
    except Error as error:
        if not (table := tables.found_by(error, server, sources)):
            raise
    return tables.convert(server, table, options, show_progress)


def _reference(server: Server, like: Any) -> ReferenceDataset | None:
    if isinstance(like, str):
        with suppress(NotFoundError):  # the conversion reports it
            like = Converter(server, server.describe(like))
    return like._dataset if isinstance(like, Converter) else None


class _Connection(Endpoints, total=False):
    server: Servers | None
    cache: Location | Cache | None
    token: str | None
    tls: TLS | None
    reconnect_timeout: float | None


@overload
def open(dataset: str, **connection: "Unpack[_Connection]") -> Converter: ...
@overload
def open(dataset: Mapping[str, Any], **connection: "Unpack[_Connection]") -> Converter | Mixture: ...


def open(
    dataset: str | Mapping[str, Any],
    *,
    server: Servers | None = None,
    cache: Location | Cache | None = None,
    token: str | None = None,
    tls: TLS | None = None,
    reconnect_timeout: float | None = None,
    **endpoints: "Unpack[Endpoints]",
) -> Converter | Mixture:
    """Opens a converted dataset by its name, its id, a prefix of six or more digits, or a reader's saved state."""
    where = server_of(server, cache, reconnect_timeout, token, tls, endpoints)
    if isinstance(dataset, os.PathLike):
        raise InputError(f"open takes a dataset's name or id; to read the path {dataset}, use make_converter")
    reference = dataset if isinstance(dataset, str) else saved_state.dataset_of(dataset)
    if not isinstance(dataset, str) and "mix" in dataset:
        return Mixture(where, dataset["mix"], dataset.get("mix_by"))
    view = {} if isinstance(dataset, str) else {"view": dict(dataset.get("view", {}))}
    return Converter(where, where.describe(reference) | view)


def mix(
    sources: Mapping[Any, float] | Sequence[Mapping[str, Any]],
    *,
    by: str | None = None,
    server: Servers | None = None,
    cache: Location | Cache | None = None,
    token: str | None = None,
    tls: TLS | None = None,
    reconnect_timeout: float | None = None,
    **endpoints: "Unpack[Endpoints]",
) -> Mixture:
    """Mixes datasets of one cache, so that each gives its share throughout an epoch.

    Args:
        sources: Weights by dataset, as in `{web: 0.7, "books": 0.3}`; or a list of dicts, each with a `dataset`, a
            `weight` and perhaps a `filter`. A dataset is a Converter, a view, a name or an id.
        by: A column of sequences, such as "input_ids". The weights are then shares of its tokens, among the rows that
            pass all filters and splits. By default they are shares of the rows.
        server, cache, token, tls, reconnect_timeout, endpoints: As for `make_converter`. The default server is the
            Converters'.
    """
    listed = request.sources_of(sources)
    timeout = None if reconnect_timeout is None else check_seconds(reconnect_timeout)
    servers = [source["dataset"]._server for source in listed if isinstance(source.get("dataset"), Converter)]
    if not servers or server is not None or cache is not None or endpoints:
        return Mixture(server_of(server, cache, timeout, token, tls, endpoints), listed, by)
    known = servers[0].credentials
    credentials = Credentials.of(token or known.token, tls or known.tls)
    return Mixture(replace(servers[0], timeout=timeout, credentials=credentials), listed, by)
