"""Turns a served batch into the trainer's batch: decodes it, transforms it, and picks features and label."""

import copy
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from .._arrays import SEED, VALID, ArraySpec, Batch, Decoder, Leaf, Schema, Target, infer, leaves_of
from .._errors import InputError
from .._media import keeps_lengths
from .._transform import BoundSpec, TransformSpec, WithMask, check_not_padded_twice
from .batch_decoder import BatchDecoder
from .causal_lm import CausalLM
from .features import Picker
from .functions import Randomness, RowTransform
from .jagged import check_not_filled, id_fields
from .joins import ServerJoins
from .options import Options
from .row_names import RowNames

Sampler = Callable[[], list[pa.RecordBatch]]


class Pipeline:
    def __init__(
        self,
        leaves: list[Leaf],
        options: Options,
        target: Target,
        all_rows: bool,
        like: dict[str, int] | None,
        batch_format: CausalLM | None,
        row_names: RowNames,
        hidden: Collection[str],
    ) -> None:
        """`all_rows` is False under a filter, which may exclude a column's nulls.

        `like` has the width of each feature that the reference reader concatenates. The columns in `hidden` are read
        only for `decode=`.
        """
        if options.concat and options.transform is None and not options.row_transform:
            # A null must not reach the model as NaN.
            target = replace(target, null_kinds=target.null_kinds.replace("f", ""), joins=True)
        if jagged := options.jagged:
            target = replace(target, ids=id_fields([jagged] if isinstance(jagged, str) else jagged, leaves))
            check_not_filled(options.fill_nulls, target.ids)
        self.decode = BatchDecoder(leaves, options, target, row_names, hidden)
        incoming = self.decode.fields()
        # A batch transform may resize stored images, and leave lengths that no longer hold.
        sized = self.decode.pictures | (set() if options.batch_function else keeps_lengths(incoming))
        if options.row_transform:
            sized |= set(options.layout or ())
        self._pick = Picker(options, incoming, like, sized)
        transform = TransformSpec() if options.transform is None else options.transform
        if options.row_transform and isinstance(transform, TransformSpec) and transform.func is None:
            transform = copy.copy(transform)
            transform.func = dict  # a spec with a function deduces the fields, which the row transform may change
        self._declared = BoundSpec(transform, incoming) if isinstance(transform, TransformSpec) else None
        self._function: Callable[[Batch], Any] | None = None if isinstance(transform, TransformSpec) else transform
        if options.remainder == "mask":
            self._function = self._function and WithMask(self._function)
            if self._declared and self._declared.func:
                self._declared.func = WithMask(self._declared.func)
        needed = [field.name for field in incoming]
        if self._declared and not options.calls_user:  # no function needs the other fields
            features, labels = self._pick.picked_fields(self._declared.names)
            keys = self._pick.keys(self._declared.names)
            needed = features + keys + labels
        self.incoming = self.decode.keep(needed)
        if all_rows:
            self.decode.arrays.check_nulls()
        self._randomness = Randomness("batch", options.batch_function) if options.batch_function else None
        self._transform_rows = None
        if options.row_transform:
            layout, pillow_images, fitted = options.layout or {}, self.decode.pillow_images, self.decode.fitted
            self._transform_rows = RowTransform(
                options.row_transform, self.incoming, leaves, layout, pillow_images, fitted
            )
        self.picks, self.labels = self._pick.picks, self._pick.labels(self.incoming)
        self._needed = {*needed, VALID}
        self._schema: Schema | None = None
        self.calls_user, self.format = options.calls_user, batch_format
        if batch_format:
            batch_format.bind(self.incoming, self.calls_user)
        if not self.calls_user:
            self.signature(list)  # fail now if the features cannot be concatenated
        self.joins: ServerJoins | None = None
        if not self.calls_user and not self.decode.has_files:
            self.joins = ServerJoins.plan(
                self.decode, self.widths(list) if options.concat else {}, keys, features, labels
            )
        joins_here = (options.concat and not (self.joins and self.joins.has_matrix)) or (jagged and not self.joins)
        self.computes = bool(self.calls_user or joins_here or batch_format)  # there is work after decoding

    @property
    def asked_features(self) -> list[str]:
        """The features in order, as far as they are known without calling the user's function."""
        return self._pick.features(self._declared.names if self._declared else list(self.incoming))

    def begin(self) -> None:
        """Prepares for an iteration."""
        if self._randomness:
            self._randomness.refresh()
        if self._transform_rows:
            self._transform_rows.randomness.refresh()

    def arrays_of(self, schema: pa.Schema) -> Decoder:
        """Returns the decoder of a stream, in which the server may have joined columns."""
        return (self.joins and self.joins.decoder_for(schema)) or self.decode.arrays

    def finish(self, batch: Batch) -> tuple[Any, str | None]:
        """Transforms a decoded batch. Also returns a message if the output differs from the TransformSpec."""
        valid = batch.get(VALID)
        matrix, ids = self.joins.take(batch) if self.joins else (None, None)
        output, mismatch = self._transform(batch)
        return self.format(output) if self.format else self._pick(output, valid, matrix, ids), mismatch

    def decode_all(self, served: pa.RecordBatch) -> Batch:
        """Decodes a batch with any extra columns that it has, up to the batch transform."""
        others = served.drop_columns(self.decode.arrays.columns)
        leaves = leaves_of(others.schema, [])
        # Do not pad the indexes of a packed row, because 0 is a valid index.
        layout: Any = {leaf.column: "ragged" for leaf in leaves if None in leaf.field.shape}
        decode = Decoder(leaves, layout, None, Target())
        decode.keep(field.name for field in decode.fields())
        return decode(others) | self._by_rows(self.decode(served))[0]

    def _by_rows(self, batch: Batch) -> tuple[Batch, list[int]]:
        """Runs any row transform. Also returns the rows' seeds, which the trainer does not get."""
        if not self.decode.has_seeds:
            return batch, []
        seeds, batch = batch[SEED].tolist(), {name: value for name, value in batch.items() if name != SEED}
        return self._transform_rows(batch, seeds) if self._transform_rows else batch, seeds

    def _transform(self, batch: Batch) -> tuple[Any, str | None]:
        batch, seeds = self._by_rows(batch)
        if self._randomness is None:
            return self._by_batch(batch)
        with self._randomness.borrowed() as seed:
            seed(seeds[0] if seeds else 0)  # no other batch of any epoch starts with this draw
            return self._by_batch(batch)

    def _by_batch(self, batch: Batch) -> tuple[Any, str | None]:
        if self._declared is not None:
            return self._declared(batch)
        assert self._function is not None
        if (output := self._function(batch)) is None:
            raise InputError("the transform returned None; have it return the batch")
        return check_not_padded_twice(batch, output), None

    def schema(self, sample: Sampler) -> Schema:
        if self.format:
            return self.format.schema
        if self._declared is None:
            raise InputError(
                "the schema is unknown, since a plain function may return anything; "
                "pass transform=flightsrv.TransformSpec(func) to have the fields deduced"
            )
        if self._schema is None:
            schema = self._declared.schema(lambda: self._infer(sample, lambda batch: self._transform(batch)[0]))
            self._schema = Schema(f for f in schema.values() if self.calls_user or f.name in self._needed)
        return self._schema

    def signature(self, sample: Sampler) -> Any:
        """Returns an ArraySpec for each array that the trainer gets."""
        if self.format:
            return {name: ArraySpec.of_field(field) for name, field in self.format.schema.items()}
        if self._declared is None:
            return self._infer(sample, lambda batch: self.finish(batch)[0])
        if self._declared.checked:
            for served in sample()[:1]:
                if mismatch := self._transform(self.decode(served))[1]:
                    raise InputError(mismatch)
        return self._pick(self._output_specs(sample), ArraySpec("bool", (None,)))

    def widths(self, sample: Sampler) -> dict[str, int]:
        """Returns the width of each feature that concat=True joins, in order."""
        return self._pick.widths(self._output_specs(sample))

    def _output_specs(self, sample: Sampler) -> Any:
        if self._declared is None:
            return self._infer(sample, lambda batch: self._transform(batch)[0])
        return {name: ArraySpec.of_field(field) for name, field in self.schema(sample).items()}

    def _infer(self, sample: Sampler, apply: Callable[[Batch], Any]) -> Any:
        """Runs `apply` on a few batches, and on two made-up ones with the longest and the shortest rows."""
        served = sample()
        inputs = [self.decode(batch) for batch in served]
        dynamic = [
            (f.name, axis) for f in self.incoming.values() for axis, size in enumerate(f.batch_shape) if size is None
        ]
        sizes = {batch[name].shape[axis] for batch in map(self.decode.joined, inputs) for name, axis in dynamic}
        outputs = [apply(batch) for batch in inputs]
        probes_passed = 0
        for rows, longest in [(2, True), (3, False)]:
            try:
                with np.errstate(all="ignore"):
                    output = apply(self.decode.probe(served[0] if served else None, rows, longest))
                infer([*outputs[:1], output])  # raises if the output has another structure
            except Exception:  # a transform may reject made-up rows
                if not served:
                    raise
            else:
                outputs, probes_passed = [*outputs, output], probes_passed + 1
        return infer(outputs, varying_sizes=sizes if probes_passed < 2 else ())
