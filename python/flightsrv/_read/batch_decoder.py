"""Decodes served batches into arrays, and then their files as `decode=` asks."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from .._arrays import SEED, VALID, Batch, Decoder, Field, Leaf, Schema, Target, cells, is_within
from .._client import GrpcBatch, ServedBatch
from .._machine import cores
from .._media import MediaStage, NameRow, Work, in_threads
from .options import Options
from .row_names import RowNames

Result = TypeVar("Result")

_MAX_THREADS = 16  # more would mostly wait for the GIL


class BatchDecoder:
    """Its batches keep the rows' seeds. For a row transform, they have lists of cells in place of padded arrays."""

    def __init__(
        self, leaves: list[Leaf], options: Options, target: Target, row_names: RowNames, hidden: Collection[str]
    ) -> None:
        layout, decode = dict(options.layout or {}), options.decode or {}
        layout |= dict.fromkeys(target.ids, "ragged")
        self._media = media = MediaStage(decode, leaves, layout, hidden) if decode else None
        self._row_names, self._threads = row_names, options.decode_threads
        self._keeps_cells = bool(options.row_transform)
        self.has_seeds = bool(decode or options.calls_user)
        self.pictures, self.pillow_images = (media.pictures, media.pillow_images) if media else (set(), set())
        leaves, split = (media.leaves, media.split) if media else (leaves, set())
        layout = {name: form for name, form in layout.items() if not (media and media.replaces(name))}
        if options.row_transform:  # its new columns may have layouts too
            split |= {leaf.field.name for leaf in leaves if None in leaf.field.shape and not leaf.padded} - target.ids
            layout = {name: layout[name] for name in layout if any(is_within(f.field.name, name) for f in leaves)}
        self.leaves, self._layout, self._fill_nulls, self._target = leaves, layout, options.fill_nulls, target
        self.arrays = Decoder(leaves, layout, options.fill_nulls, target, split)
        self._fields = {field.name: field for field in self.fields()}

    def arrays_with(self, leaves: list[Leaf], layout: dict[str, Any]) -> Decoder:
        """Returns a new decoder of all the fields and of further ones, for a reader that splits none into cells."""
        return Decoder(self.leaves + leaves, self._layout | layout, self._fill_nulls, self._target)

    @property
    def has_files(self) -> bool:
        return self._media is not None

    @property
    def fitted(self) -> dict[str, tuple[int, ...]]:
        return self._media.fitted if self._media else {}

    def fields(self) -> list[Field]:
        fields = [field for field in self.arrays.fields() if not (self.has_seeds and field.name == SEED)]
        return list(self._media.fields(fields)) if self._media else fields

    def keep(self, names: list[str]) -> Schema:
        """Drops the work that these fields do not need, and returns the schema that is left."""
        self.arrays.keep([*(self._media.keep(names) if self._media else names), VALID, *[SEED] * self.has_seeds])
        return Schema(self.fields())

    def __call__(self, record: pa.RecordBatch) -> Batch:
        if self._media is None:
            return self.arrays(record)
        batches: list[Batch] = list(self.in_threads([(GrpcBatch(record.schema, b"", record), dict)], workers=1))
        return batches[0]

    def in_threads(
        self, parts: Iterable[tuple[ServedBatch, Callable[[Batch], Result]]], workers: int
    ) -> Generator[Result, None, None]:
        """Each served batch comes with a function that wraps its result. `workers` processes share the cores."""

        def works() -> Iterator[Work[Result]]:
            schema = None
            for served, wrap in parts:
                if served.schema is not schema:
                    schema, decode = served.schema, self.arrays.fit(served.schema)
                yield self._work(decode(served), partial(self._row_names, served), wrap)

        return in_threads(works(), self._threads or min(max(cores() // workers, 1), _MAX_THREADS))

    def _work(self, batch: Batch, name_row: NameRow, wrap: Callable[[Batch], Result]) -> Work[Result]:
        assert self._media is not None
        return self._media.work(batch, name_row, lambda made: wrap(made if self._keeps_cells else self.joined(made)))

    def joined(self, batch: Batch) -> Batch:
        """Gives each list of cells its field's layout."""
        arrays: Batch = {}
        for name, value in batch.items():
            if isinstance(value, list):
                arrays |= cells.join(self._fields[name], value)
            elif value is not None:  # None holds the place of lengths
                arrays[name] = value
        return arrays

    def probe(self, served: pa.RecordBatch | None, rows: int, longest: bool) -> Batch:
        """Makes up a batch, as `Decoder.probe` does."""
        batch = self.arrays.probe(served, rows, longest)
        if self._media is None:
            return batch
        (batch,) = in_threads([self._work(batch, lambda *_: "a made-up row", lambda made: made)], 1)
        return batch
