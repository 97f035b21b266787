"""The handle on a converted dataset, and the two ways to get one."""

import importlib.util
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _calls, _paths, _progress, _reading, _state
from ._calls import JSON
from ._column import Target
from ._errors import InputError, NotFoundError
from ._feed import Feed
from ._frames import frame_of
from ._options import Options, TFOptions, TorchOptions, check_seconds, takes
from ._reader import Reader
from ._schema import Field, Schema, leaves_of
from ._server import Location, Server
from ._upload import upload

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._tensorflow import TFDataset
    from ._torch import TorchDataset, TorchLoader

_RECONNECT_SECONDS = 30.0


class Converter:
    """A dataset in a cache. It holds no connection, and it pickles."""

    def __init__(self, server: Server, description: JSON) -> None:
        self._server, self._description = server, description
        served, _ = server.ask(_calls.plan, {"dataset": description["id"], "batch_size": 1, "shuffle": False})
        self._fields: list[Field] = [leaf.field for leaf in leaves_of(served, description)]

    @property
    def id(self) -> str:
        """The hash of the dataset's manifest. It never changes."""
        return str(self._description["id"])

    @property
    def name(self) -> str | None:
        return self._description["name"] or None

    @property
    def cached(self) -> bool:
        """Whether `make_converter` found the work already done."""
        return bool(self._description["cached"])

    @property
    def schema(self) -> Schema:
        return Schema(self._fields)

    @property
    def file_urls(self) -> list[str]:
        """The dataset's Parquet files, in row order."""
        return list(self._description["file_urls"])

    def __len__(self) -> int:
        return int(self._description["rows"])

    def __repr__(self) -> str:
        name = f"{self.name!r} " if self.name else ""
        return f"<flightsrv.Converter {name}{self.id[:12]}, {len(self):,} rows>\n{self.schema!r}"

    def delete(self) -> None:
        """Drops the dataset's name, and its data once no other name or stream holds it. The source stays."""
        reference = self.id
        with suppress(NotFoundError):
            if self.name and self._server.ask(_calls.act, "inspect", {"dataset": self.name})["id"] == self.id:
                reference = self.name
        with suppress(NotFoundError):  # every rank may call it
            self._server.ask(_calls.act, "rm", {"dataset": reference})

    @takes(Options)
    def make_reader(self, options: Options) -> Reader:
        """Returns batches as dicts of NumPy arrays, which JAX takes too."""
        return Reader(Feed(self._server, self._description, options, Target()))

    @takes(TorchOptions)
    def make_torch_dataloader(self, options: TorchOptions) -> "TorchLoader":
        """Returns a DataLoader of batches as dicts of tensors. It takes DataLoader's options for workers too."""
        dataset = self._torch_dataset(options)
        from ._torch import TorchLoader

        return TorchLoader(dataset, **options.for_loader())

    @takes(Options)
    def make_torch_dataset(self, options: Options) -> "TorchDataset":
        """Returns an IterableDataset of whole batches, for a loader of your own with `batch_size=None`."""
        return self._torch_dataset(options)

    def _torch_dataset(self, options: Options) -> "TorchDataset":
        _require("torch")
        from ._rounds import SharedCursor
        from ._torch import TorchDataset
        from ._torch_tensors import TARGET

        return TorchDataset(Feed(self._server, self._description, options, TARGET, SharedCursor))

    @takes(TFOptions)
    def make_tf_dataset(self, options: TFOptions) -> "TFDataset":
        """Returns a tf.data.Dataset of batches, with known shapes and cardinality."""
        _require("tensorflow")
        from ._tensorflow import TARGET, TFDataset

        return TFDataset(Feed(self._server, self._description, options, TARGET), options.output_signature)


def _require(framework: str) -> None:
    if importlib.util.find_spec(framework) is None:
        raise ModuleNotFoundError(f"this needs the package {framework}; install it, or use make_reader", name=framework)


def make_converter(
    source: Any,
    *,
    name: str | None = None,
    shapes: Mapping[str, int | Sequence[int | None]] | None = None,
    dtype: Any = None,
    compression: str | None = None,
    server: str | None = None,
    cache: Location | None = None,
    progress: bool | None = None,
    reconnect_timeout: float = _RECONNECT_SECONDS,
    **reading: "Unpack[_reading.Reading]",
) -> Converter:
    """Converts a source, or finds it already converted.

    Args:
        source: A path, an s3:// URL or a glob, or a list of them; a pandas, Polars, Arrow or Hugging Face frame;
            a dict of arrays; an iterable of rows or of frames; or a database, with `query`.
        name: A name by which to open it. Files are named after the first, if that name is free.
        shapes: The shape of one row of a column, with None where rows differ, as in `{"pixels": (8, 8)}`.
        dtype: The type that all floats are cast to, such as "float32".
        compression: "zstd" trades speed for space in the cache.
        server: A server's URI. The default is `FLIGHTSRV_SERVER`, or else an embedded server.
        cache: The embedded server's cache. The default is `FLIGHTSRV_CACHE`, or else in the user's cache directory.
        progress: Whether to show progress on stderr. The default is to, in a terminal or a notebook.
        reconnect_timeout: How many seconds to wait for a server that does not answer.
        reading: How the source becomes columns, by the names of the command's flags: `columns`, `types`, `stack`,
            `sparse`, `decode`, `resize`, `query` and `query_version`; and for text `format`, `encoding`, `null`,
            `delimiter`, `quote`, `skip`, `header`, `column_names`, `decimal`, `dates` and `keep_empty_rows`.
    """
    where = Server.choose(server, cache, check_seconds(reconnect_timeout))
    options = _conversion(name, shapes, dtype, compression) | _reading.as_json(reading)
    show = _progress.is_watched() if progress is None else progress
    paths = source if isinstance(source, list | tuple) and source else [source]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return Converter(where, _paths.convert(where, [os.fspath(path) for path in paths], options, show))
    with ExitStack() as cleanup:
        return Converter(where, upload(where, frame_of(source, cleanup, show), options, show))


def _conversion(name: str | None, shapes: Any, dtype: Any, compression: str | None) -> JSON:
    options: JSON = {} if compression is None else {"compression": str(compression)}
    if name is not None:
        if not isinstance(name, str) or not name:
            raise InputError(f"name= must be some text, not {name!r}")
        options["name"] = name
    if dtype is not None:
        options["dtype"] = _reading.dtype_name(dtype)
    try:
        for column, shape in (shapes or {}).items():
            sizes = [None if size is None else range(size).stop for size in (shape if np.ndim(shape) else [shape])]
            options.setdefault("shapes", {})[str(column)] = sizes
    except (AttributeError, TypeError):
        raise InputError(f'shapes= must give sizes by column, as in {{"pixels": (8, 8)}}, not {shapes!r}') from None
    return options


def open(
    dataset: str | Mapping[str, Any],
    *,
    server: str | None = None,
    cache: Location | None = None,
    reconnect_timeout: float = _RECONNECT_SECONDS,
) -> Converter:
    """Opens a converted dataset by its name, its id or a prefix of that, or a reader's saved state."""
    where = Server.choose(server, cache, check_seconds(reconnect_timeout))
    if isinstance(dataset, os.PathLike):
        raise InputError(f"open takes a dataset's name or id; to read the path {dataset}, use make_converter")
    reference = dataset if isinstance(dataset, str) else _state.dataset_of(dataset)
    return Converter(where, where.ask(_calls.act, "inspect", {"dataset": reference}))
