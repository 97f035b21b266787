"""The stages from a served batch to the trainer's: decode, transform, and pick features and label."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from .._arrays.column import Batch, Target
from .._arrays.decoder import Decoder
from .._arrays.schema import VALID, Leaf, Schema, leaves_of
from .._arrays.spec import Spec, infer
from .._errors import InputError
from .._transform.features import Picker
from .._transform.mask import KeepingMask
from .._transform.transform_spec import Declared, TransformSpec
from .options import Options

Sampler = Callable[[], list[pa.RecordBatch]]


class Pipeline:
    def __init__(
        self, leaves: list[Leaf], options: Options, target: Target, all_rows: bool, joined: dict[str, int] | None
    ) -> None:
        """Unless all rows are read, that a column has nulls does not mean that a batch will.

        `joined` has the features that another reader joins, and their widths.
        """
        if options.concat and options.transform is None:  # a NaN would reach the model
            target = replace(target, null_kinds=target.null_kinds.replace("f", ""), joins=True)
        self.decode = Decoder(leaves, options.layout or {}, options.fill_nulls, target)
        incoming = self.decode.fields()
        self._pick = Picker(options, incoming, joined)
        transform = TransformSpec() if options.transform is None else options.transform
        self._declared = Declared(transform, incoming) if isinstance(transform, TransformSpec) else None
        self._bare: Callable[[Batch], Any] | None = None if isinstance(transform, TransformSpec) else transform
        if options.remainder == "mask":
            self._bare = self._bare and KeepingMask(self._bare)
            if self._declared and self._declared.func:
                self._declared.func = KeepingMask(self._declared.func)
        needed = [field.name for field in incoming]
        if self._declared and not self._declared.func:  # so nothing else is fetched
            needed = self._pick.needs(self._declared.names)
        self.incoming = self.decode.keep(needed)
        if all_rows:
            self.decode.check_nulls()
        self.picks, self.labels = self._pick.picks, self._pick.labels(self.incoming)
        self._needed = {*needed, VALID}
        self._schema: Schema | None = None
        self.computes = self.calls_user or options.concat  # after decoding
        if not self.calls_user:
            self.signature(list)  # so that features which cannot be joined fail now

    @property
    def calls_user(self) -> bool:
        return self._declared is None or self._declared.func is not None

    @property
    def asked_features(self) -> list[str]:
        """The features in order, as far as they are known without calling the user's function."""
        return self._pick.features(self._declared.names if self._declared else list(self.incoming))

    def finish(self, batch: Batch) -> tuple[Any, str | None]:
        """Returns what the trainer gets of a decoded batch, and how that differs from the TransformSpec."""
        valid = batch.get(VALID)
        output, complaint = self._transform(batch)
        return self._pick(output, valid), complaint

    def plainly(self, served: pa.RecordBatch) -> Batch:
        """Decodes a batch that may have more columns than were asked for, and goes no further."""
        others = served.drop_columns(self.decode.columns)
        leaves = leaves_of(others.schema, [])
        # Padding would add zeros to the indexes of a packed row, and 0 is an index too.
        layout: Any = {leaf.column: "ragged" for leaf in leaves if None in leaf.field.shape}
        decode = Decoder(leaves, layout, None, Target())
        decode.keep(field.name for field in decode.fields())
        return decode(others) | self.decode(served)

    def _transform(self, batch: Batch) -> tuple[Any, str | None]:
        if self._declared is not None:
            return self._declared(batch)
        assert self._bare is not None
        if (output := self._bare(batch)) is None:
            raise InputError("the transform returned None; have it return the batch")
        return output, None

    def schema(self, sample: Sampler) -> Schema:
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
        """Returns a Spec for each array that the trainer gets."""
        if self._declared is None:
            return self._infer(sample, lambda batch: self.finish(batch)[0])
        if self._declared.checked:
            for served in sample()[:1]:
                if complaint := self._transform(self.decode(served))[1]:
                    raise InputError(complaint)
        return self._pick(self._specs(sample), Spec("bool", (None,)))

    def joined(self, sample: Sampler) -> dict[str, int]:
        """Returns the features that concat=True lays side by side, in order and with their widths."""
        return self._pick.joined(self._specs(sample))

    def _specs(self, sample: Sampler) -> Any:
        """Returns a Spec for each array that the transform gives."""
        if self._declared is None:
            return self._infer(sample, lambda batch: self._transform(batch)[0])
        return {name: Spec.of_field(field) for name, field in self.schema(sample).items()}

    def _infer(self, sample: Sampler, apply: Callable[[Batch], Any]) -> Any:
        """Tries the transform on a few batches, and on two with the dynamic dimensions at their extremes."""
        served = sample()
        inputs = [self.decode(batch) for batch in served]
        dynamic = [
            (f.name, axis) for f in self.incoming.values() for axis, size in enumerate(f.batch_shape) if size is None
        ]
        sizes = {batch[name].shape[axis] for batch in inputs for name, axis in dynamic}
        outputs = [apply(batch) for batch in inputs]
        probed = 0
        for rows, longest in [(2, True), (3, False)]:
            try:
                with np.errstate(all="ignore"):
                    output = apply(self.decode.probe(served[0] if served else None, rows, longest))
                infer([*outputs[:1], output])  # it fails if the output has another form
            except Exception:  # a transform may refuse rows that are made up
                if not served:
                    raise
            else:
                outputs, probed = [*outputs, output], probed + 1
        return infer(outputs, doubtful=sizes if probed < 2 else ())
