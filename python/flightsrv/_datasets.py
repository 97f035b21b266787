"""Converts, opens and mixes datasets, and makes their readers."""

import copy
import importlib.util
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, SupportsIndex, TypedDict, overload

from ._arrays import Field, Schema, Target, leaves_of
from ._call_stack import loader_is_calling
from ._client import JSON, TLS, Credentials, Hold, Location, Server, Servers, calls, end_holds_on
from ._convert import paths, upload
from ._convert.progress import is_watched
from ._convert.reading import conversion_options
from ._convert.reading_options import Reading
from ._convert.spark import executors
from ._errors import InputError, NotFoundError
from ._frameworks.numpy import Reader
from ._map import ArrowFunction, Input, MapOptions, PythonFunction, key_of, run_map
from ._read import Feed, History, ReferenceDataset, history_of, indexing, name_of, repeats_of, request, views
from ._read.options import Options, TFOptions, TorchOptions, check_seconds, loader_options, with_keywords
from ._read.position import SharedCursor, saved_state

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._frameworks.tensorflow import TFDataset
    from ._frameworks.torch.dataset import TorchDataset
    from ._frameworks.torch.loader import TorchLoader

_RECONNECT_SECONDS = 30.0
_ONLY_INDEXES = {"row_index": True, "columns": ["_source"], "batch_size": 1, "shuffle": False}


class ReaderFactory:
    """The make_… methods, which a dataset and a mix share."""

    _server: Server
    _description: JSON
    _history: History
    _like: ReferenceDataset | None = None  # the default like= of its readers

    def _feed(self, options: Options, target: Target) -> Feed:
        return Feed(self._server, self._description, options, target)

    def _open_feed(self, options: Options, target: Target) -> Feed:
        if options.like is None:
            options.like = self._like
        feed = self._feed(options, target)
        feed.open(self._history, options.like)
        return feed

    @with_keywords(Options)
    def make_reader(self, options: Options) -> Reader:
        """Returns batches as dicts of NumPy arrays, which JAX takes too."""
        return Reader(self._open_feed(options, Target()))

    @with_keywords(TorchOptions)
    def make_torch_dataloader(self, options: TorchOptions) -> "TorchLoader":
        """Returns a DataLoader of batches as dicts of tensors. It takes DataLoader's options for workers too."""
        dataset = self._torch_dataset(options)
        from ._frameworks.torch.loader import TorchLoader

        return TorchLoader(dataset, **loader_options(options))

    @with_keywords(Options)
    def make_torch_dataset(self, options: Options) -> "TorchDataset":
        """Returns an IterableDataset of whole batches, for a loader of your own with `batch_size=None`."""
        return self._torch_dataset(options)

    def _torch_dataset(self, options: Options) -> "TorchDataset":
        require("torch")
        from ._frameworks.torch.dataset import TorchDataset
        from ._frameworks.torch.tensors import TARGET

        feed = self._open_feed(options, TARGET)
        feed.start_at(feed.cursor.first, SharedCursor)
        return TorchDataset(feed)

    @with_keywords(TFOptions)
    def make_tf_dataset(self, options: TFOptions) -> "TFDataset":
        """Returns a tf.data.Dataset of batches, with known shapes and cardinality."""
        require("tensorflow")
        from ._frameworks.tensorflow import TARGET, TFDataset, check_for_keras

        check_for_keras(options)
        return TFDataset(self._open_feed(options, TARGET), options.output_signature)


def require(framework: str) -> None:
    if importlib.util.find_spec(framework) is None:
        raise ModuleNotFoundError(f"this needs the package {framework}; install it, or use make_reader", name=framework)


class ColumnGroup(NamedTuple):
    """Some of a dataset's columns. Their files may also hold columns that a map has removed or replaced."""

    columns: list[str]
    file_urls: list[str]


class Converter(ReaderFactory):
    """A dataset in a cache, or a view of some of its rows. It has no connection, and can be pickled.

    It is a map-style dataset: `len(data)` counts its rows, and `data[i]` is one of them. Once it is indexed, it holds
    its dataset as a reader does.
    """

    def __init__(self, server: Server, description: JSON, like: ReferenceDataset | None = None) -> None:
        self._view: JSON = description.get("view", {})  # the keys of a request that choose its rows
        self._request = {"dataset": description["id"], **self._view}
        served, about = server.ask(calls.plan, self._request | {"batch_size": 1, "shuffle": False})
        self._server, self._description = server.with_replicas(about["replicas"], first=False), description
        self._rows: int = about["steps"]  # each step has one row
        self._hold = Hold(self._server, [self.id])
        self._fields: list[Field] = [leaf.field for leaf in leaves_of(served, description["columns"])]
        self._input = Input(self._server, self._request, served, self._rows, description.get("origin", {}))
        self._history, self._like = history_of(self._server, self.id), like
        names = [field.name for field in self._fields]
        self._dataset = ReferenceDataset(self._server, self.id, names, about.get("numberings", []), self._history)

    @property
    def id(self) -> str:
        """The hash of the dataset's manifest. It never changes."""
        return str(self._description["id"])

    @property
    def name(self) -> str | None:
        return self._description["name"] or None

    @property
    def cached(self) -> bool:
        """Whether `make_converter` or `map` found the work already done."""
        return bool(self._description["cached"])

    @property
    def skipped(self) -> int:
        """How many rows its map left out under `on_error="skip"`."""
        return int(self._description.get("skipped", 0))

    @property
    def skipped_rows(self) -> dict[int, str]:
        """The error of each of the first thousand of those rows, by its index in the map's input."""
        rows = self._description.get("origin", {}).get("map", {}).get("skipped", ())
        return {row["row"]: row.get("error", "") for row in rows}

    @property
    def schema(self) -> Schema:
        return Schema(self._fields)

    @property
    def file_urls(self) -> list[str]:
        """The dataset's Parquet files, in row order."""
        groups = self.column_groups
        if "file_urls" not in self._description:
            raise InputError("a map has stored this dataset's columns apart; column_groups lists the files of each")
        return groups[0].file_urls

    @property
    def column_groups(self) -> list[ColumnGroup]:
        """The Parquet files of each group of columns. Every group has all the rows, in the same order."""
        self._refuse_view("has no files of its own; ask the dataset that it was made from")
        if "groups" not in self._description:
            return [ColumnGroup(self._input.schema.names, list(self._description["file_urls"]))]
        return [ColumnGroup(list(group["columns"]), list(group["file_urls"])) for group in self._description["groups"]]

    def __len__(self) -> int:
        if loader_is_calling():  # only its workers may index, and they rely on this process's hold
            self._hold.take()
        return self._rows

    @overload
    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]: ...

    @overload
    def __getitem__(self, index: slice | Iterable[SupportsIndex]) -> list[dict[str, Any]]: ...

    def __getitem__(self, index: Any) -> Any:
        """Returns a row as it was written, or a list of rows for a slice or a list of indices.

        Scalars are Python values, arrays of numbers are NumPy arrays, and structs are dicts.
        """
        indices, is_one = indexing.indices_of(index, self._rows)
        self._hold.take()
        rows = indexing.fetch(self._server, self._request, indices)
        return rows[0] if is_one else rows

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[dict[str, Any]]:
        """Fetches the rows of a batch in one call. PyTorch's DataLoader uses it."""
        return self[list(indices)]

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yields every row in stored order, whatever this process's rank."""
        return indexing.scan(self._server, self._request)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self.rows()

    def filter(self, expression: str) -> "Converter":
        """Returns a view of the rows that pass an expression, such as "lang == 'en'". Nothing is copied."""
        return self._with_view({"filter": views.checked_filter(expression)})

    def split(self, fractions: Sequence[float], *, column: str | None = None) -> list["Converter"]:
        """Returns a view for each fraction, as in `train, test = data.split([0.9, 0.1])`. No row is in two.

        Args:
            fractions: Each part's approximate share of the rows.
            column: A key of integers or text. Rows with the same key stay together, and keep their part when the
                dataset grows. The default is the row's index, or the column of an earlier split.
        """
        column = column or self._view.get("split", {}).get("column", "_row")
        return [self._with_view({"split": split}) for split in views.splits(fractions, column)]

    def map(
        self,
        fn: Callable[[dict[str, list[Any]]], Any],
        columns: str | Iterable[str] | None = None,
        remove: str | Iterable[str] = (),
        batch_size: int = 1000,
        workers: int | None = None,
        version: str | int | None = None,
        check: bool = False,
        on_error: Literal["raise", "skip"] = "raise",
        executor: Any = None,
        name: str | None = None,
        progress: bool | None = None,
    ) -> "Converter":
        """Runs a function over the rows once, and returns the result as a dataset. A second call finds it cached.

        Args:
            fn: It gets a dict with a list for each column, and returns a dict of columns to add or replace. It may
                return more or fewer rows, if no input column is kept.
            columns: The columns that it gets. The default is all.
            remove: The input columns to drop, or "all".
            batch_size: The most rows that it gets at once.
            workers: How many processes run it. The default is one for each core, and 0 is this process.
            version: Part of the cache key. It stands for whatever the function uses that cannot be hashed.
            check: Whether to compare a few rows of a cached result with what the function gives now.
            on_error: "skip" leaves out the rows on which it fails.
            executor: "ray", "spark", a SparkSession or an executor of concurrent.futures, to run it there.
            name: A name by which to open the result.
            progress: Whether to show progress on stderr. By default it is shown in a terminal or a notebook.
        """
        if not callable(fn):
            raise InputError(f"map takes a function of a batch, not {fn!r:.80}")
        options = MapOptions(columns, remove, batch_size, workers, on_error, executor, name, progress, check)
        function = PythonFunction(fn, {column["name"]: column for column in self._description["columns"]})
        return Converter(self._server, run_map(self._input, function, key_of(fn, version), options), self._like)

    def tokenize(
        self,
        tokenizer: Any,
        column: str | None = None,
        *,
        remove: str | Iterable[str] = (),
        batch_size: int = 1000,
        workers: int | None = None,
        version: str | int | None = None,
        check: bool = False,
        on_error: Literal["raise", "skip"] = "raise",
        executor: Any = None,
        name: str | None = None,
        progress: bool | None = None,
        **options: Any,
    ) -> "Converter":
        """Maps text to `input_ids`, and chats to `input_ids` and `labels`.

        Args:
            tokenizer: A Transformers tokenizer or its name, or one of tokenizers, tiktoken or gigatoken.
            column: The column of text or of messages. It is found by itself where that is not ambiguous.
            remove, batch_size, workers, version, check, on_error, executor, name, progress: As for `map`.
            options: Such as `max_length` and `chat_template`. The manual lists them all.
        """
        from ._map.tokenize import tokenizing

        function = tokenizing(tokenizer, self._input.schema, column, **options)
        key = replace(key_of(function, version), name=function.name)
        how = MapOptions(function.columns, remove, batch_size, workers, on_error, executor, name, progress, check)
        return Converter(self._server, run_map(self._input, ArrowFunction(function), key, how), self._like)

    def _with_view(self, keys: JSON) -> "Converter":
        return type(self)(self._server, self._description | {"view": views.restrict(keys, self._view)}, self._like)

    def _refuse_view(self, reason: str) -> None:
        if self._view:
            raise InputError(f"this is a view of some of a dataset's rows, and {reason}")

    def __repr__(self) -> str:
        name = f"{self.name!r} " if self.name else ""
        whole = f" of {self._description['rows']:,}" if self._view else ""
        view = f", {self._view}" if self._view else ""
        return f"<flightsrv.Converter {name}{self.id[:12]}, {len(self):,}{whole} rows{view}>\n{self.schema!r}"

    def delete(self) -> None:
        """Drops the dataset's name, and its data once no other name or process holds it. The source stays."""
        self._refuse_view("takes no space; to delete all the rows, call delete() on the dataset that it was made from")
        reference = self.id
        with suppress(NotFoundError):
            if self.name and self._server.describe(self.name)["id"] == self.id:
                reference = self.name
        with suppress(NotFoundError):  # every rank may call it
            if self._server.ask(calls.act, "rm", {"dataset": reference}).get("kept_by"):
                return
        end_holds_on(self._server, self.id)


class Mixture(ReaderFactory):
    """Datasets that are read as one, each with its share of the rows or tokens. `flightsrv.mix` makes one."""

    def __init__(self, server: Server, sources: list[JSON], by: str | None = None) -> None:
        self._sources, self._names, self._by = [], [], by
        for source in request.mix_of(sources):
            found = server.describe(source["dataset"])
            self._sources.append(source | {"dataset": found["id"]})
            self._names.append(name_of(found))
        self._description = {"id": None, "name": " + ".join(self._names)}
        # The sources may differ in columns that a reader will leave out.
        with self._naming_sources():
            _, about = server.ask(calls.plan, {"mix": self._sources, **({"mix_by": by} if by else {}), **_ONLY_INDEXES})
        self._draws: list[JSON] = about["sources"]
        self._server, self._rows = server.with_replicas(about["replicas"], first=False), about["steps"]
        self._history = history_of(self._server, ",".join(source["dataset"] for source in self._sources))

    @property
    def schema(self) -> Schema:
        """The columns of the mixed rows. It raises if a source lacks any of them."""
        served, about = self._server.ask(calls.plan, {"mix": self._sources, "batch_size": 1, "shuffle": False})
        return Schema(leaf.field for leaf in leaves_of(served, about["columns"]))

    @property
    def repeats(self) -> dict[str, float]:
        """How many times a row of each source is read on average, in an epoch of the default length."""
        return repeats_of(self._names, self._draws)

    def __len__(self) -> int:
        """The rows that the sources have together, which is the default `epoch_length`."""
        return int(self._rows)

    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError("a mix draws its rows anew in each epoch, so none has an index; use make_torch_dataloader")

    def __repr__(self) -> str:
        shares = (f"{name!r}: {source['weight']:g}" for name, source in zip(self._names, self._sources, strict=True))
        by, width = f" by {self._by}" if self._by else "", max(map(len, self.repeats))
        lines = (
            f"{name:<{width}}  {draws['rows']:>13,} rows, read {times:,.2f} times in an epoch"
            for (name, times), draws in zip(self.repeats.items(), self._draws, strict=True)
        )
        return "\n".join([f"<flightsrv.Mixture {{{', '.join(shares)}}}{by}, {len(self):,} rows>", *lines])

    def _feed(self, options: Options, target: Target) -> Feed:
        if options.mix is not None or options.mix_by is not None:
            raise InputError("this is a mix already; for other weights, make another with flightsrv.mix")
        options = copy.copy(options)  # unlike `replace`, this keeps `defaults`
        options.mix, options.mix_by = self._sources, self._by
        with self._naming_sources():
            return super()._feed(options, target)

    @contextmanager
    def _naming_sources(self) -> Iterator[None]:
        """Puts the sources' names into an error, since the server knows them only by their ids."""
        try:
            yield
        except InputError as error:
            for name, source in zip(self._names, self._sources, strict=True):
                error.args = (str(error).replace(f'"{source["dataset"]}"', f'"{name}"'),)
            raise


def make_converter(
    source: Any,
    *,
    name: str | None = None,
    force: bool = False,
    shapes: Mapping[str, int | Sequence[int | None]] | None = None,
    dtype: Any = None,
    compression: str | None = None,
    server: Servers | None = None,
    cache: Location | None = None,
    token: str | None = None,
    tls: TLS | None = None,
    progress: bool | None = None,
    reconnect_timeout: float = _RECONNECT_SECONDS,
    **reading: "Unpack[Reading]",
) -> Converter:
    """Converts a source, or finds it already converted.

    Args:
        source: A path, an s3:// URL or a glob, or a list of them; a pandas, Polars, Arrow, Hugging Face or
            Spark frame; a dict of arrays; an iterable of rows or of frames; or a database, with `query`.
        name: A name by which to open it. Files are named after the first, if that name is free.
        force: Whether to move the name even to an empty dataset, or to one whose types have changed.
        shapes: The shape of one row of a column, with None where rows differ, as in `{"pixels": (8, 8)}`.
        dtype: The type that all floats are cast to, such as "float32".
        compression: "zstd" trades speed for space in the cache.
        server: A server's URI, or those of its replicas. The default is `FLIGHTSRV_SERVER`, or else an embedded server.
        cache: The embedded server's cache. The default is `FLIGHTSRV_CACHE`, or else in the user's cache directory.
        token: The server's token. The default is in the file `FLIGHTSRV_TOKEN_FILE`, or else `FLIGHTSRV_TOKEN`.
        tls: The certificates for a grpc+tls:// server.
        progress: Whether to show progress on stderr. By default it is shown in a terminal or a notebook.
        reconnect_timeout: How many seconds to wait for a server that does not answer.
        reading: How the source becomes columns, such as `split`, `types` and `decode`. The manual lists them all.
    """
    where = Server.choose(server, cache, check_seconds(reconnect_timeout), token, tls)
    options = conversion_options(name, force, shapes, dtype, compression, dict(reading))
    show = is_watched() if progress is None else progress
    sources = source if isinstance(source, list | tuple) and source else [source]
    like = _reference(where, reading.get("like"))  # before the conversion, which may move its name
    if all(isinstance(path, str | os.PathLike) for path in sources):
        description = paths.convert(where, [os.fspath(path) for path in sources], options, show)
    elif executors.is_spark_frame(source):
        description = executors.convert(where, source, options)
    else:
        description = upload.convert(where, source, options, show)
    return Converter(where, description, like)


def _reference(server: Server, like: Any) -> ReferenceDataset | None:
    if isinstance(like, str):
        with suppress(NotFoundError):  # the conversion reports it
            like = Converter(server, server.describe(like))
    return like._dataset if isinstance(like, Converter) else None


class _Connection(TypedDict, total=False):
    server: Servers | None
    cache: Location | None
    token: str | None
    tls: TLS | None
    reconnect_timeout: float


@overload
def open(dataset: str, **connection: "Unpack[_Connection]") -> Converter: ...
@overload
def open(dataset: Mapping[str, Any], **connection: "Unpack[_Connection]") -> Converter | Mixture: ...


def open(
    dataset: str | Mapping[str, Any],
    *,
    server: Servers | None = None,
    cache: Location | None = None,
    token: str | None = None,
    tls: TLS | None = None,
    reconnect_timeout: float = _RECONNECT_SECONDS,
) -> Converter | Mixture:
    """Opens a converted dataset by its name, its id, a prefix of six or more digits, or a reader's saved state."""
    where = Server.choose(server, cache, check_seconds(reconnect_timeout), token, tls)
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
    cache: Location | None = None,
    token: str | None = None,
    tls: TLS | None = None,
    reconnect_timeout: float = _RECONNECT_SECONDS,
) -> Mixture:
    """Mixes datasets of one cache, so that each gives its share throughout an epoch.

    Args:
        sources: Weights by dataset, as in `{web: 0.7, "books": 0.3}`; or a list of dicts, each with a `dataset`, a
            `weight` and perhaps a `filter`. A dataset is a Converter, a view, a name or an id.
        by: A column of sequences, such as "input_ids". The weights are then shares of its tokens, among the rows that
            pass all filters and splits. By default they are shares of the rows.
        server, cache, token, tls, reconnect_timeout: As for `make_converter`. The default server is the Converters'.
    """
    listed, timeout = request.sources_of(sources), check_seconds(reconnect_timeout)
    servers = [source["dataset"]._server for source in listed if isinstance(source.get("dataset"), Converter)]
    if not servers or server is not None or cache is not None:
        return Mixture(Server.choose(server, cache, timeout, token, tls), listed, by)
    known = servers[0].credentials
    credentials = Credentials.of(token or known.token, tls or known.tls)
    return Mixture(replace(servers[0], timeout=timeout, credentials=credentials), listed, by)
