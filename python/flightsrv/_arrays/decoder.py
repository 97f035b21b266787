"""Decodes a served batch into a dict of NumPy arrays."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from .._client import GrpcBatch, ServedBatch, SharedBatch
from .._errors import InputError
from . import dtypes
from .dtypes import NO_FILL
from .field_decoder import Batch, CellDecoder, FieldDecoder, FileDecoder, IdDecoder, SparseDecoder, SplitDecoder, Target
from .schema import SEED, VALID, ArrayLayout, Field, Leaf, Schema, expand

_MIN_GROUP_SIZE = 8
_MAX_ZERO_COPY_FIELDS = 128  # viewing more fields takes longer than passing a batch between threads


class _Group:
    """Decodes many scalar fields of one dtype in one call, because a call for each would dominate the time."""

    def __init__(self, decoders: list[FieldDecoder], indexes: dict[str, int]) -> None:
        self.decoders = decoders
        self._names = [decoder.name for decoder in decoders]
        self._indexes = [indexes[name] for name in self._names]
        self._null_to_nan = decoders[0].fills_with_nan

    def decode(self, served: pa.RecordBatch, batch: Batch) -> None:
        try:
            tensor = served.select(self._indexes).to_tensor(null_to_nan=self._null_to_nan, row_major=False)
        except (pa.ArrowTypeError, pa.ArrowNotImplementedError):  # a null that needs a fill, or an extension type
            for decoder, index in zip(self.decoders, self._indexes, strict=True):
                decoder.decode(served.column(index), batch)
        else:
            batch.update(zip(self._names, map(np.array, tensor.to_numpy().T), strict=True))


class StreamDecoder:
    def __init__(self, decoders: list[FieldDecoder], schema: pa.Schema) -> None:
        self._decoders, self._schema = decoders, schema
        indexes = {name: index for index, name in enumerate(schema.names)}
        self._placed = [(decoder, indexes[decoder.leaf.column], decoder.can_view) for decoder in decoders]
        # For batches of the same sizes, the plan adds the shape of each array that is only a view.
        self._sizes: tuple[int, int, bool] | None = None
        self._plan: list[tuple[FieldDecoder, int, bool, tuple[int, ...] | None]] = []
        alike: dict[object, list[FieldDecoder]] = {}
        for decoder in decoders:
            is_alike = decoder.fills_with_nan if decoder.leaf.field.nulls else not decoder.borrows
            if decoder.is_numeric_scalar and is_alike:
                alike.setdefault((decoder.dtype, decoder.fills_with_nan), []).append(decoder)
        self._groups = [_Group(group, indexes) for group in alike.values() if len(group) >= _MIN_GROUP_SIZE]
        self._grouped = {decoder for group in self._groups for decoder in group.decoders}
        self._singles = [(decoder, index) for decoder, index, _ in self._placed if decoder not in self._grouped]
        self._keys = dict.fromkeys(field.name for decoder in decoders for field in decoder.fields())
        self._is_zero_copy = len(decoders) <= _MAX_ZERO_COPY_FIELDS and all(d.is_zero_copy for d in decoders)

    def borrowing(self) -> "StreamDecoder":
        """Returns a decoder that makes no copy only to own an array, for a caller that copies all arrays anyway."""
        return StreamDecoder([decoder.as_borrowing() for decoder in self._decoders], self._schema)

    def is_zero_copy(self, served: ServedBatch) -> bool:
        return self._is_zero_copy and isinstance(served, SharedBatch) and served.may_view

    def __call__(self, served: ServedBatch) -> Batch:
        batch: Batch = self._keys.copy()  # fixes the order of the fields
        groups, singles = self._groups, self._singles
        if isinstance(served, SharedBatch) and served.rows:
            groups, singles = self._decode_shared(served, batch)
        if groups or singles:
            record = served.record
            for group in groups:
                group.decode(record, batch)
            for decoder, index in singles:
                decoder.decode(record.column(index), batch)
        return batch

    def _decode_shared(self, shared: SharedBatch, batch: Batch) -> tuple[list[_Group], list[tuple[FieldDecoder, int]]]:
        """Decodes the fields that can be viewed in place, and returns the others."""
        buffers, memory, left = shared.buffers, shared.memory, []
        if (sizes := (shared.rows, len(memory), shared.may_view)) != self._sizes:
            self._sizes, self._plan = sizes, [(d, i, can, d.viewed_shape(shared)) for d, i, can in self._placed]
        for decoder, index, can_view, shape in self._plan:
            if shape and (last := buffers[2 * index + 1]):
                batch[decoder.name] = np.ndarray(shape, decoder.dtype, memory, last)
            elif can_view and (first := buffers[2 * index]):
                decoder.decode_shared(shared, first, buffers[2 * index + 1], batch)
            else:
                left.append((decoder, index))
        if len(left) < _MIN_GROUP_SIZE:
            return [], left
        groups = [group for group in self._groups if any(batch[decoder.name] is None for decoder in group.decoders)]
        return groups, [(decoder, index) for decoder, index in left if decoder not in self._grouped]


class Decoder:
    def __init__(
        self,
        leaves: list[Leaf],
        layout: Mapping[str, ArrayLayout],
        fill_nulls: Any,
        target: Target,
        split: Collection[str] = (),
    ) -> None:
        """The fields in `split` come as lists of cells. `fields` describes them as they are once joined."""
        names = [leaf.field.name for leaf in leaves if leaf.field.name != SEED]
        chosen = _by_field(layout, names, "layout=")
        self._decoders = [_decoder_for(leaf, chosen.get(leaf.field.name), target, split) for leaf in leaves]
        fills = _by_field(fill_nulls, names, "fill_nulls=") if isinstance(fill_nulls, Mapping) else {}
        for decoder in self._decoders:
            field = decoder.leaf.field
            wanted = fills.get(field.name, None if field.classes else fill_nulls)  # a general 0 would be a class
            if (fill := dtypes.checked_fill(wanted, decoder.leaf.kind, decoder.dtype)) is not NO_FILL:
                decoder.fill = fill
            elif decoder.name in fills:
                remedy = f"; for a fraction or NaN, pass transforms={ {'cast': {decoder.name: 'float32'}} } too"
                raise InputError(
                    f"fill_nulls= gives {wanted!r} for {field.name!r}, which is not a {field.dtype} value"
                    + remedy * (decoder.dtype.kind in "biu" and isinstance(wanted, float))
                )

    def fields(self) -> list[Field]:
        return [field for decoder in self._decoders for field in decoder.fields()]

    def keep(self, names: Iterable[str]) -> Schema:
        """Drops the decoders that these fields do not need, and returns the schema that is left."""
        wanted = {*names, VALID}
        self._decoders = [d for d in self._decoders if any(field.name in wanted for field in d.fields())]
        return Schema(self.fields())

    def check_nulls(self) -> None:
        """Fails now, on every rank, if a later batch would fail on a null."""
        if failing := [decoder for decoder in self._decoders if decoder.has_unfilled_nulls]:
            raise failing[0].null_error(failing[1:])

    @property
    def fills(self) -> dict[str, Any]:
        """The values that replace nulls, for each field that has one."""
        return {decoder.name: decoder.fill for decoder in self._decoders if decoder.fill is not NO_FILL}

    @property
    def server_fills(self) -> dict[str, str]:
        """The server's `fill_nulls` for the columns that can then be viewed in place."""
        return {decoder.name: str(decoder.fill) for decoder in self._decoders if decoder.is_fillable}

    @property
    def integer_fills(self) -> dict[str, int]:
        """The integers that replace nulls, by field."""
        return {d.name: int(d.fill) for d in self._decoders if isinstance(d.fill, int | float) and d.fill % 1 == 0}

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(decoder.leaf.column for decoder in self._decoders))

    @property
    def paddable(self) -> list[str]:
        return [decoder.name for decoder in self._decoders if decoder.is_paddable]

    def fit(self, schema: pa.Schema) -> StreamDecoder:
        decoders = []
        for decoder in self._decoders:
            is_padded = decoder.is_paddable and b"flightsrv.padded" in (schema.field(decoder.name).metadata or {})
            decoders += decoder.as_padded() if is_padded else [decoder]
        return StreamDecoder(decoders, schema)

    def __call__(self, record: pa.RecordBatch) -> Batch:
        return self.fit(record.schema)(GrpcBatch(record.schema, b"", record))

    def probe(self, served: pa.RecordBatch | None, rows: int, longest: bool) -> Batch:
        """Makes up a batch from the values in `served`, with every dynamic dimension at its longest or at 1."""
        batch: Batch = {}
        for decoder in self._decoders:
            values: Any = ()
            if served is not None:
                nested = decoder.nest(served.column(decoder.leaf.column))
                values = nested.values if nested.missing is None else nested.values[~nested.missing]
            decoder.arrange(decoder.make_up(values, rows, longest), batch)
        return batch


def _decoder_for(leaf: Leaf, layout: ArrayLayout | None, target: Target, split: Collection[str]) -> FieldDecoder:
    if leaf.field.layout == "sparse":
        return SparseDecoder(leaf, layout or "sparse", target)
    kind = CellDecoder if leaf.field.name in target.cells and not leaf.members else FieldDecoder
    if leaf.field.name in target.ids:
        kind = IdDecoder
    if leaf.field.name in split and layout != "sparse":
        kind = SplitDecoder if leaf.field.shape else FileDecoder
    return kind(leaf, layout or ("padded" if leaf.padded or None in leaf.field.shape else "dense"), target)


def _by_field(option: Mapping[str, Any], names: list[str], what: str) -> dict[str, Any]:
    """Expands the names of structs in an option. A field's own entry overrides its struct's."""
    return {field: option[name] for name in sorted(option, key=str) for field in expand([name], names, what)}
