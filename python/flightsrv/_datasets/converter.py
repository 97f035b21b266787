"""A dataset, or a view of one: its rows, its views and its maps."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple, NoReturn, SupportsIndex, overload

from .._arrays import Field, Schema, leaves_of
from .._call_stack import loader_is_calling
from .._client import JSON, Hold, Server, calls, end_holds_on
from .._errors import InputError, NotFoundError
from .._map import ArrowFunction, Input, MapOptions, PythonFunction, key_of, refuse_keywords, run_map
from .._map.key.files import hash_path
from .._media import Columns, Image
from .._read import ReferenceDataset, history_of, indexing, vectors_of, views
from .cache import follow
from .preview.table import table_html
from .reader_factory import ReaderFactory

_IMAGES_AT_ONCE = 32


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
        served, about = server.ask(calls.plan, self._request | {"batch_size": 1, "shuffle": False, "order": 2})
        self._server, self._description = server.with_replicas(about["replicas"], first=False), description
        self._rows: int = about["steps"]  # each step has one row
        self._hold = Hold(self._server, [self.id])
        self._fields: list[Field] = [leaf.field for leaf in leaves_of(served, description["columns"])]
        self._input = Input(self._server, self._request, served, self._rows, description.get("origin", {}))
        self._history, self._like = history_of(self._server, self.id), like
        names = [field.name for field in self._fields]
        numberings, vectors = about.get("numberings", []), vectors_of(description)
        self._dataset = ReferenceDataset(self._server, self.id, names, numberings, self._history, vectors)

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
        """How many rows its conversion or map left out under `on_error="skip"`."""
        return int(self._description.get("skipped", 0))

    @property
    def skipped_rows(self) -> dict[int, str]:
        """The error of each of the first thousand of those rows, by its index in the source or the map's input."""
        rows = (origin := self._description.get("origin", {})).get("map", origin).get("skipped", ())
        return {row["row"]: row.get("error", "") for row in rows}

    @property
    def schema(self) -> Schema:
        return Schema(self._fields)

    @property
    def file_urls(self) -> list[str]:
        """The dataset's Parquet files, in row order."""
        groups = self.column_groups
        if "groups" in self._description:
            raise InputError("a map has stored this dataset's columns apart; column_groups lists the files of each")
        return groups[0].file_urls

    @property
    def column_groups(self) -> list[ColumnGroup]:
        """The Parquet files of each group of columns. Every group has all the rows, in the same order."""
        self._refuse_view("has no files of its own; ask the dataset that it was made from")
        groups = self._description.get("groups") or [self._description | {"columns": self._input.schema.names}]
        return [ColumnGroup(list(group["columns"]), self._files_of(i, group)) for i, group in enumerate(groups)]

    def _files_of(self, index: int, group: JSON) -> list[str]:
        if "file_urls" in group:
            return list(group["file_urls"])
        urls: list[str] = []
        query = {"dataset": self.id, "group": index}
        while "next" in (found := self._server.ask(calls.act, "files", query)):
            urls += found["file_urls"]
            query["cursor"] = found["next"]
        return urls + list(found["file_urls"])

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
        on_error: Literal["raise", "skip", "retry"] = "raise",
        executor: Any = None,
        name: str | None = None,
        progress: bool | None = None,
        **others: NoReturn,
    ) -> "Converter":
        """Runs a function over the rows once, and returns the result as a dataset. A second call finds it cached.

        Args:
            fn: It gets a dict with a list for each column, and returns a dict of columns to add or replace. It may
                return more or fewer rows, if no input column is kept.
            columns: The columns that it gets. The default is all. "_row" gives it each row's index.
            remove: The input columns to drop, or "all".
            batch_size: The most rows that it gets at once.
            workers: How many processes run it. The default is one for each core, and 0 is this process.
            version: Part of the cache key. It stands for whatever the function uses that cannot be hashed.
            check: Whether to compare a few rows of a cached result with what the function gives now.
            on_error: "skip" leaves out the rows on which it fails, and "retry" first tries again those that were.
            executor: "ray", "spark", a SparkSession or an executor of concurrent.futures, to run it there.
            name: A name by which to open the result.
            progress: Whether to show progress on stderr. By default it is shown in a terminal or a notebook.
        """
        refuse_keywords(others)
        if not callable(fn):
            raise InputError(f"map takes a function of a batch, not {fn!r:.80}")
        options = MapOptions(columns, remove, batch_size, workers, on_error, executor, name, progress, check)
        function = PythonFunction(fn, {column["name"]: column for column in self._description["columns"]})
        key = key_of(fn, version, self._input.schema.names)
        return Converter(self._server, run_map(self._input, function, key, options), self._like)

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
        on_error: Literal["raise", "skip", "retry"] = "raise",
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
        from .._map.tokenize import tokenizing, with_stale_columns

        function = tokenizing(tokenizer, self._input.schema, column, **options)
        key = key_of(function, version, function.columns, hash_path if function.reads_files else None)
        key = replace(key, name=function.name, parts=key.parts | function.parts)
        remove = with_stale_columns(remove, self._description["columns"], function)
        how = MapOptions(function.columns, remove, batch_size, workers, on_error, executor, name, progress, check)
        return Converter(self._server, run_map(self._input, ArrowFunction(function), key, how), self._like)

    def shrink(
        self,
        column: str = "image",
        side: int = 256,
        *,
        format: Literal["jpeg", "png", "webp", "raw"] = "jpeg",
        quality: int = 90,
        mode: Literal["rgb", "gray"] = "rgb",
        masks: Columns = None,
        boxes: Columns = None,
        box_format: str | None = None,
        points: Columns = None,
        exif: bool | None = None,
        workers: int | None = None,
        on_error: Literal["raise", "skip", "retry"] = "raise",
        executor: Any = None,
        name: str | None = None,
        progress: bool | None = None,
    ) -> "Converter":
        """Returns a dataset with smaller images, which decode faster. A second call finds it cached.

        Args:
            column: The column of images.
            side: The most pixels on an image's shorter side. A smaller image keeps its size.
            format: How larger images are encoded again. "raw" stores the pixels of all images.
            quality: For "jpeg" and "webp", from 1 to 100.
            mode, masks, boxes, box_format, points, exif: As for `flightsrv.Image`. The annotations are rescaled.
            workers, on_error, executor, name, progress: As for `map`.
        """
        from .._map.shrink import shrinking

        image = Image(mode=mode, masks=masks, boxes=boxes, box_format=box_format, points=points, exif=exif)
        function = shrinking(self._input.schema, column, side, format, quality, image)
        how = MapOptions(function.columns, (), _IMAGES_AT_ONCE, workers, on_error, executor, name, progress)
        return Converter(self._server, run_map(self._input, ArrowFunction(function), function.key, how), self._like)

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

    def _repr_html_(self) -> str:
        """Shows the first rows in a notebook."""
        title = repr(self).partition(">\n")[0].removeprefix("<")
        return table_html(self._server, self._request, self._description, self._fields, self._rows, title)

    def pin(self) -> None:
        """Keeps the dataset from `gc`, even if it loses its names. A view pins all the rows."""
        self._server.ask(calls.act, "pin", {"dataset": self.id})

    def unpin(self) -> None:
        """Drops the dataset's pins."""
        self._server.ask(calls.act, "unpin", {"dataset": self.id})

    def preload(self, *, progress: bool | None = None) -> None:
        """Fetches and checks the dataset, so that its first epoch is a warm one. A view preloads all the rows."""
        follow(self._server, "preload", self.id, progress)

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
