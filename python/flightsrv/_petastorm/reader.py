"""Petastorm's reader of Parquet, and the passes that it and its adapters make over the rows."""

import math
import os
import threading
import weakref
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from types import SimpleNamespace
from typing import Any

from .._arrays.column import Batch
from .._arrays.nesting import as_namedtuple
from .._client.credentials import TLS
from .._client.server import Location, Servers
from .._datasets.converter import Converter, make_converter
from .._errors import Error, InputError
from ..unischema import UnischemaField
from .arguments import Arguments
from .row_groups import row_groups_of
from .rows import Rows


class _Pass:
    """An iterator that any thread may advance or close, as tf.data's do."""

    def __init__(self, batches: Generator[Batch, None, None]) -> None:
        self._batches, self._lock = batches, threading.Lock()
        self.broken = False

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Batch:
        with self._lock:
            if self.broken:  # and its end must not pass for the end of the rows
                raise Error("this pass over the rows was stopped, or has failed; start another")
            self.broken = True
            batch = next(self._batches, None)
            self.broken = False
        if batch is None:
            raise StopIteration
        return batch

    def close(self) -> None:
        with self._lock:
            self.broken = True
            self._batches.close()


class BatchReader:
    """An iterator of namedtuples of NumPy arrays. `make_batch_reader` makes one."""

    batched_output = is_batched_reader = True
    ngram = None

    def __init__(self, data: Converter, arguments: Arguments) -> None:
        self._rows, self.num_epochs = Rows(data, arguments), arguments.num_epochs
        self._feed = self._rows.feed
        self.last_row_consumed = self.stopped = False
        self._epoch = 0  # that the next pass starts with
        self._own: _Pass | None = None
        self._endless: dict[tuple[int | None, bool], _Pass] = {}
        self._passes: weakref.WeakSet[_Pass] = weakref.WeakSet()

    @property
    def schema(self) -> Any:
        """Has `fields`, a UnischemaField for each name, and each of those as an attribute."""
        fields = {f.name: UnischemaField(f.name, f.numpy_dtype.type, f.shape) for f in self._rows.fields()}
        return SimpleNamespace(**{**fields, "fields": fields})

    def _pass(self, batch_size: int | None, for_tensors: bool = True) -> _Pass:
        """An endless pass goes on where it was left. Any other starts anew, in a new order once one has ended."""
        if self.stopped:
            raise Error("the reader has stopped; read inside its with block")
        if self.num_epochs is not None:
            made = _Pass(self._finite(batch_size, self.num_epochs, for_tensors))
        elif (kind := (batch_size, for_tensors)) not in self._endless or (made := self._endless[kind]).broken:
            made = self._endless[kind] = _Pass(self._rows.read(batch_size, 0, for_tensors))
        self._passes.add(made)
        return made

    def _finite(self, batch_size: int | None, epochs: int, for_tensors: bool) -> Generator[Batch, None, None]:
        """Counts as ended with its last batch, since Keras and others ask for no more.

        The last of the smallest shard counts too. Ranks that all stop there must all go on to one new order.
        """
        start, left = self._epoch, self._rows.fewest(batch_size, epochs) if batch_size else math.inf
        with closing(self._rows.read(batch_size, start, for_tensors)) as batches:
            following = next(batches, None)
            while (batch := following) is not None:
                following, left = next(batches, None), left - 1
                if following is None or left == 0:
                    self._epoch = start + epochs
                yield batch

    def __iter__(self) -> "BatchReader":
        return self

    def __next__(self) -> Any:
        if self._own is None or self.stopped:
            self._own = self._pass(None, for_tensors=False)
        batch = next(self._own, None)
        if batch is None:
            self.last_row_consumed = True
            raise StopIteration
        return named(self._rows.for_namedtuple(batch))

    next = __next__

    def reset(self) -> None:
        """Starts the epochs again, once they have ended."""
        if self._own is not None and not self.last_row_consumed:
            raise Error("the reader has rows left, and so cannot be reset; read to its end, or make another")
        self._own, self.last_row_consumed = None, False

    def stop(self) -> None:
        """Ends its hold, and every pass, also those of a loader or a dataset that was made from the reader."""
        self.stopped = True
        for made in list(self._passes):
            made.close()
        self._feed.close()

    def join(self) -> None:
        """Has nothing to wait for after `stop`."""

    def __enter__(self) -> "BatchReader":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def named(batch: Mapping[str, Any]) -> Any:
    try:
        return as_namedtuple(batch)
    except InputError:
        raise InputError(
            f"a namedtuple cannot have all of the fields {list(batch)!r:.300}; "
            "give the columns Python names, select a struct's fields as columns, or leave some out with schema_fields="
        ) from None


def checked(reader: Any) -> BatchReader:
    if not isinstance(reader, BatchReader):
        raise InputError(f"the reader must come from flightsrv.make_batch_reader, not be a {type(reader).__name__}")
    return reader


def make_batch_reader(
    dataset_url_or_urls: Location | Sequence[Location],
    schema_fields: Sequence[Any] | None = None,
    reader_pool_type: str = "thread",
    workers_count: int | None = None,
    *,
    server: Servers | None = None,
    cache: Location | None = None,
    token: str | None = None,
    tls: TLS | None = None,
    types: Mapping[str, Any] | None = None,
    **arguments: Any,
) -> BatchReader:
    """Converts existing Parquet, or finds that done, and reads it with Petastorm's arguments and defaults.

    Args:
        dataset_url_or_urls: A path, a file: or s3:// URL, or a list of them.
        schema_fields: Regular expressions, one of which a column's whole name must match.
        reader_pool_type: "dummy" runs a transform in the caller's thread.
        workers_count: A hint of how many threads run a transform.
        server: As for `make_converter`.
        cache: Likewise.
        token: Likewise.
        tls: Likewise.
        types: Likewise.
        arguments: `num_epochs` (1; None is endless), `seed`, `shuffle_row_groups`, `shuffle_rows`, `cur_shard` and
            `shard_count`, `predicate`, `filters` and `transform_spec`, whose function gets a pandas frame.
    """
    given = {"schema_fields": schema_fields, "reader_pool_type": reader_pool_type, "workers_count": workers_count}
    wanted = Arguments.of(given | arguments)
    urls: Any = dataset_url_or_urls if isinstance(dataset_url_or_urls, list | tuple) else [dataset_url_or_urls]
    if not urls or not all(isinstance(url, str | os.PathLike) for url in urls):
        raise InputError(f"make_batch_reader takes a URL or a list of them, not {dataset_url_or_urls!r:.80}")
    data = make_converter(urls, server=server, cache=cache, token=token, tls=tls, types=types or {})
    if wanted.keeps_row_groups:
        data._description["row_groups"] = row_groups_of(urls, len(data))
    return BatchReader(data, wanted)
