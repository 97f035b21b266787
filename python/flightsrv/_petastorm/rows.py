"""Reads a shard's rows as Petastorm does: transforms them first, and then cuts them into batches across epochs."""

import math
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import ArraySpec, Batch, Field, Target, is_within
from .._client import Hold
from .._datasets import Converter
from .._errors import InputError, warn
from .._frameworks.numpy import Reader
from .._read import Feed, Options
from .._transform import TransformSpec, edited_field
from .arguments import Arguments
from .transform import FrameTransform, uneven_rows_error

_FRAME_ROWS = 256  # enough to outweigh pandas' overhead, and few enough to decode as images
_SAMPLE_ROWS = 8
_WORKERS = 4
_MIN_FINISHED_BATCHES = 4
_MAX_EMPTY_EPOCHS = 20  # a shard gets other rows in each epoch, so a few epochs may have none that are kept


class Rows:
    def __init__(self, data: Converter, arguments: Arguments) -> None:
        self._row_groups = data._description.get("row_groups", []) if arguments.keeps_row_groups else None
        self._data, self.arguments, self._is_endless = data, arguments, arguments.num_epochs is None
        self._options = arguments.reader_options([column["name"] for column in data._description["columns"]])
        spec, columns = _without_structs(data, arguments, self._options["columns"])
        self._options["columns"] = columns
        self._structs = tuple(f"{column}." for column in columns if column not in data.schema)
        has_func = spec is not None and spec.func is not None
        stored = [f for f in data.schema.values() if any(is_within(f.name, c) for c in columns)]
        layout = {f.name: "ragged" if has_func else "padded" for f in stored if None in f.shape}
        cells = (f.name for f in stored if has_func and f.shape and f.nulls and not _is_filled(f, arguments.fill_nulls))
        self._target = Target(cells=frozenset(cells), columns_option="schema_fields")
        self._is_padded = bool(layout) and not has_func
        casts = {f.name: "float64" for f in stored if _needs_nan(f, arguments.fill_nulls)}
        self._options |= {
            "layout": layout | {f.name: "padded" for f in stored if f.layout == "sparse"},
            "transforms": [{"cast": casts}] if casts else None,
            "transform": None if has_func else spec,
        }
        self.feed = self._feed(1)  # so that a bad argument fails now
        self.feed.open(data._history, arguments.like)
        self._incoming = Reader(self.feed).schema
        self._transform = FrameTransform(spec, self._incoming) if spec and has_func else None

    def _feed(self, batch_size: int | None, **options: Any) -> Feed:
        options = {**self._options, "batch_size": batch_size, **options}
        feed = self._data._feed(Options(**options).checked(options), self._target)
        feed.epochs = feed.epochs.with_keys(row_groups=self._row_groups)
        feed.compares_epochs = False  # its batches are not the trainer's steps
        return feed

    def _reader(self, batch_size: int | None, **options: Any) -> Reader:
        feed = self._feed(batch_size, **options)
        feed.hold = Hold(feed.epochs.server, ())  # self.feed holds the dataset for all passes
        return Reader(feed)

    def for_namedtuple(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """Leaves out the fields of structs, whose dotted names a namedtuple cannot have."""
        return {name: value for name, value in batch.items() if not name.startswith(self._structs)} or dict(batch)

    def shuffle(self) -> None:
        self._options["shuffle"], self._row_groups = True, None

    @cached_property
    def _total_rows(self) -> int:
        return self._reader(1, shard=0, shards=1).steps_per_epoch

    def _shard_rows(self, shard: int) -> int:
        first = shard if self.arguments.remainder == "exact" else 0
        return len(range(first, self._total_rows, self._options["shards"]))

    def fewest_batches(self, batch_size: int, epochs: int) -> int:
        """Returns the batches of the smallest shard. If a function may drop rows, it returns a small fixed number."""
        most = len(range(0, self._shard_rows(self._options["shards"] - 1) * epochs, batch_size))
        return min(most, _MIN_FINISHED_BATCHES) if self._transform and self._options["shards"] > 1 else most

    def count(self, batch_size: int) -> int | None:
        """Returns the batches in a pass, or None if it is endless or a function may drop rows."""
        if self.arguments.num_epochs is None or self._transform:
            return None
        return len(range(0, self._shard_rows(self._options["shard"]) * self.arguments.num_epochs, batch_size))

    def fields(self) -> list[Field]:
        """Returns a batch's fields. A function is tried on the first rows, which are the same on every shard."""
        if self._transform is None:
            return list(self._incoming.values())
        declared = {field.name: replace(field, layout="dense") for field in self._transform.declared()}
        with self._reader(_SAMPLE_ROWS, shard=0, shards=1, shuffle=False, num_epochs=1, prefetch=0) as reader:
            sample = next(filter(length, map(self._transform, reader)), None)
        if sample is None:
            return list(declared.values())
        return [_as_declared(ArraySpec.of(array).as_field(name), declared.get(name)) for name, array in sample.items()]

    def read(self, batch_size: int | None, epoch: int, for_tensors: bool) -> Generator[Batch, None, None]:
        """Makes one pass, in which only the last batch may be short. With no size, batches are about 1 MiB."""
        if self._is_endless and not self._shard_rows(self._options["shard"]):
            raise InputError("this shard has no rows, so its endless epochs would give none; choose more rows")
        # Rows are padded to the longest in their served batch, so request the final size.
        with self._reader(batch_size if self._is_padded else None, epoch=epoch) as reader, _explaining_casts():
            chunks: Iterable[Batch] = reader
            if self._transform:
                size = max(batch_size or 0, _FRAME_ROWS)
                chunks = (_slice(chunk, at, at + size) for chunk in reader for at in range(0, length(chunk), size))
            with closing(self._transformed(chunks)) as made:
                chunks = map(_in_nanoseconds, made) if for_tensors else made
                yield from chunks if batch_size is None else _cut(chunks, batch_size, self._is_padded)

    def _transformed(self, chunks: Iterable[Batch]) -> Generator[Batch, None, None]:
        """Skips empty results. An endless pass raises if it gets only those, instead of looping forever."""
        max_dropped = _MAX_EMPTY_EPOCHS * self._shard_rows(self._options["shard"]) if self._is_endless else math.inf
        sizes, dropped = deque[int](), 0

        def measured(chunk: Batch) -> Batch:
            sizes.append(length(chunk))
            return chunk

        with closing(self._in_threads(map(measured, chunks))) as made:
            for chunk in made:
                dropped += sizes.popleft()
                if length(chunk):
                    dropped = 0
                    yield chunk
                elif dropped > max_dropped:
                    raise InputError("the transform drops every row, so endless epochs would give none; keep some")

    def _in_threads(self, chunks: Iterable[Batch]) -> Generator[Batch, None, None]:
        """Transforms the chunks in parallel, and keeps their order."""
        transform = self._transform
        if transform is None or self.arguments.reader_pool_type == "dummy":
            for chunk in chunks:  # with map, a StopIteration from the function would end the rows silently
                yield transform(chunk) if transform else chunk
            return
        workers = min(self.arguments.workers_count or _WORKERS, os.cpu_count() or 1)
        pool, pending = ThreadPoolExecutor(workers, "flightsrv-transform"), deque[Future[Batch]]()
        try:
            for chunk in chunks:
                pending.append(pool.submit(transform, chunk))
                if len(pending) > workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _without_structs(
    data: Converter, arguments: Arguments, columns: list[str]
) -> tuple[TransformSpec | None, list[str]]:
    """Returns the transform and the columns to read, without structs and maps, as in Petastorm.

    It keeps those that the user names. A function also receives those that can be decoded.
    """
    given = arguments.transform_spec
    spec = given or TransformSpec()
    named = [getattr(field, "name", field) for field in arguments.schema_fields or ()]
    named += [*spec.removed_fields, *(spec.selected_fields or ()), *(edited_field(f).name for f in spec.edit_fields)]
    unread = [c for c in columns if c not in data.schema and not any(is_within(n, c) for n in named)]
    if spec.func:
        passed = [column for column in unread if not _has_unfilled_nulls(data, column)]
        unread = [column for column in unread if column not in passed]
        if spec.selected_fields is None:
            given = TransformSpec(spec.func, spec.edit_fields, [*spec.removed_fields, *passed])
    if unread in ([], columns):
        return given, columns
    warn(
        f"as in Petastorm, the structs and maps {unread} are left out; "
        "to get their fields from a PyTorch loader, name them in schema_fields="
    )
    return given, [column for column in columns if column not in unread]


def _has_unfilled_nulls(data: Converter, struct: str) -> bool:
    """Returns whether a struct has nulls and an integer field, which cannot represent them."""
    (described,) = (column for column in data._description["columns"] if column["name"] == struct)
    kinds = {field.numpy_dtype.kind for name, field in data.schema.items() if name.startswith(f"{struct}.")}
    return bool((described.get("nulls") or described.get("inner_nulls")) and kinds & set("iub"))


def _needs_nan(field: Field, fill_nulls: Any) -> bool:
    """Petastorm reads through pandas, which turns integers with nulls into floats."""
    is_integer = not field.shape and field.numpy_dtype.kind in "iub"
    return is_integer and bool(field.nulls) and not _is_filled(field, fill_nulls)


def _is_filled(field: Field, fill_nulls: Any) -> bool:
    return field.name in fill_nulls if isinstance(fill_nulls, Mapping) else fill_nulls is not None


@contextmanager
def _explaining_casts() -> Iterator[None]:
    """Explains a failure of the cast that `_needs_nan` adds, which the user did not ask for."""
    try:
        yield
    except InputError as error:
        if error.option == "transforms.cast":
            error.args = (f"an integer column with nulls is read as float64, unless you give fill_nulls=: {error}",)
        raise


def _in_nanoseconds(batch: Batch) -> Batch:
    """Converts all times to nanoseconds as Petastorm does, because tensors have no unit."""
    for name, array in batch.items():
        if array.dtype.kind in "mM":
            with suppress(OverflowError):  # an older NumPy wraps around instead
                batch[name] = array.astype(f"{array.dtype.kind}8[ns]")
            is_exact = np.array_equal(batch[name].astype(array.dtype), array, equal_nan=True)
            if not is_exact or np.datetime_data(batch[name].dtype)[0] != "ns":
                raise InputError(
                    f"{name!r} has a time that does not fit in int64 nanoseconds; change it in a transform, "
                    "or leave it out of schema_fields="
                )
    return batch


def _as_declared(found: Field, declared: Field | None) -> Field:
    """Adds what a sample cannot show: which dimensions vary, and the types of objects."""
    if declared is None or len(declared.shape) != len(found.shape):
        return found
    shape = tuple(None if wanted is None else size for wanted, size in zip(declared.shape, found.shape, strict=True))
    return replace(declared if declared.numpy_dtype == found.numpy_dtype else found, shape=shape)


def length(batch: Batch) -> int:
    return len(next(iter(batch.values())))


def _slice(batch: Batch, start: int, stop: int) -> Batch:
    return {name: array[start:stop] for name, array in batch.items()}


def _cut(chunks: Iterable[Batch], size: int, pad: bool) -> Generator[Batch, None, None]:
    pieces, missing = list[Batch](), size
    for chunk in chunks:
        at, rows = 0, length(chunk)
        while rows - at >= missing:
            yield _join([*pieces, _slice(chunk, at, at + missing)], pad)
            at, pieces, missing = at + missing, [], size
        if at < rows:
            pieces.append(_slice(chunk, at, rows))
            missing -= rows - at
    if pieces:
        yield _join(pieces, pad)


def _join(pieces: list[Batch], pad: bool) -> Batch:
    if len(pieces) == 1:
        return pieces[0]
    if any(piece.keys() != pieces[0].keys() for piece in pieces):
        raise InputError("the transform returns other fields for some rows than for others; give them all the same")
    return {name: _concatenate(name, [piece[name] for piece in pieces], pad) for name in pieces[0]}


def _concatenate(name: str, arrays: list[NDArray[Any]], pad: bool) -> NDArray[Any]:
    shapes = {array.shape[1:] for array in arrays}
    if len(shapes) == 1:
        return np.concatenate(arrays)
    if not pad:
        raise uneven_rows_error(name)
    dtype, at = arrays[0].dtype, 0
    present = (value for array in arrays for value in array.flat if value is not None)
    padding = type(next(present, ""))() if dtype.hasobject else 0  # empty text or bytes, or a decimal zero
    joined = np.full((sum(map(len, arrays)), *np.max(list(shapes), axis=0)), padding, dtype)
    for array in arrays:
        joined[(slice(at, at + len(array)), *map(slice, array.shape[1:]))] = array
        at += len(array)
    return joined
