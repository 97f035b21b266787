"""The stages from a served batch to the trainer's: decode, transform, and pick features and label."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ._arrays import allocate, copy
from ._column import Batch, Target
from ._decode import Decoder
from ._errors import InputError
from ._options import Options
from ._schema import LENGTH, VALID, Leaf, Schema, expand
from ._spec import Spec, as_namedtuple, flatten, infer
from ._transform import Declared, TransformSpec

Sampler = Callable[[], list[pa.RecordBatch]]


class Pipeline:
    def __init__(self, leaves: list[Leaf], options: Options, target: Target) -> None:
        self.decode = Decoder(leaves, options.layout or {}, options.fill_nulls, target)
        self._features, self._label, self._concat = options.features, options.label, options.concat
        self._namedtuples, self._masked = options.namedtuples, options.remainder == "mask"
        self._picks = self._features is not None or self._label is not None
        if self._masked and self._picks and self._label is None and VALID not in _listed(self._features):
            raise InputError(
                f'with remainder="mask" and no label=, nothing would mark the filler; add "{VALID}" to features=, '
                'or use remainder="exact"'
            )
        incoming = self.decode.fields()
        self._padded = {field.name for field in incoming if field.layout == "padded"}
        transform = TransformSpec() if options.transform is None else options.transform
        self._declared = Declared(transform, incoming) if isinstance(transform, TransformSpec) else None
        self._bare = None if isinstance(transform, TransformSpec) else transform
        needed = [field.name for field in incoming]
        if self._declared and not self._declared.func:  # so nothing else is fetched
            needed = self._declared.names
            if self._picks:
                needed = [name for _, name in flatten(self._split({name: name for name in needed}))]
        self._incoming = self.decode.keep(needed)
        self._needed = needed
        self._schema: Schema | None = None
        if not self.calls_user:
            self.signature(list)  # so that features which cannot be joined fail now

    @property
    def calls_user(self) -> bool:
        return self._declared is None or self._declared.func is not None

    def finish(self, batch: Batch) -> tuple[Any, str | None]:
        """Returns what the trainer gets of a decoded batch, and how that differs from the TransformSpec."""
        valid = batch.get(VALID)
        output, complaint = self._transform(batch)
        return self.pack(output, valid), complaint

    def _transform(self, batch: Batch) -> tuple[Any, str | None]:
        if self._declared is not None:
            return self._declared(batch)
        assert self._bare is not None
        if (output := self._bare(batch)) is None:
            raise InputError("the transform returned None; have it return the batch")
        return output, None

    def pack(self, batch: Any, valid: Any) -> Any:
        """Picks features and label, from arrays or from their Specs."""
        if not self._picks:
            return self._named(batch)
        if not isinstance(batch, Mapping):
            raise InputError(
                f"features= and label= pick from a dict, but the transform returned a {type(batch).__name__}; "
                "return a dict, or leave them out"
            )
        x, *y = self._split(batch)
        x = _concatenate(x if isinstance(x, dict) else {str(self._features): x}) if self._concat else self._named(x)
        if not y:
            return x
        return (x, self._named(*y), _weights(batch.get(VALID, valid))) if self._masked else (x, self._named(*y))

    def _split(self, batch: Mapping[str, Any]) -> tuple[Any, ...]:
        features = self._features
        if features is None:
            labels = expand(_listed(self._label), batch, "label=")
            taken = {VALID, *labels, *(f"{name}{LENGTH}" for name in labels if name in self._padded)}
            features = [name for name in batch if name not in taken]
        x = _pick(batch, features, "features=")
        return (x,) if self._label is None else (x, _pick(batch, self._label, "label="))

    def _named(self, batch: Any) -> Any:
        return as_namedtuple(batch) if self._namedtuples and isinstance(batch, Mapping) else batch

    def schema(self, sample: Sampler) -> Schema:
        if self._declared is None:
            raise InputError(
                "the schema is unknown, since a plain function may return anything; "
                "pass transform=flightsrv.TransformSpec(func) to have the fields deduced"
            )
        if self._schema is None:
            schema = self._declared.schema(lambda: self._infer(sample, lambda batch: self._transform(batch)[0]))
            self._schema = Schema(f for f in schema.values() if self.calls_user or f.name in (*self._needed, VALID))
        return self._schema

    def signature(self, sample: Sampler) -> Any:
        """Returns a Spec for each array that the trainer gets."""
        if self._declared is None:
            return self._infer(sample, lambda batch: self.finish(batch)[0])
        if self._declared.checked:
            for served in sample()[:1]:
                if complaint := self._transform(self.decode(served))[1]:
                    raise InputError(complaint)
        specs = {name: Spec.of_field(field) for name, field in self.schema(sample).items()}
        return self.pack(specs, Spec("bool", (None,)))

    def _infer(self, sample: Sampler, apply: Callable[[Batch], Any]) -> Any:
        """Tries the transform on a few batches, and on two with the dynamic dimensions at their extremes."""
        served = sample()
        inputs = [self.decode(batch) for batch in served]
        dynamic = [
            (f.name, axis) for f in self._incoming.values() for axis, size in enumerate(f.batch_shape) if size is None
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


def _listed(names: str | Sequence[str] | None) -> Iterable[str]:
    return [names] if isinstance(names, str) else names or ()


def _pick(batch: Mapping[str, Any], names: str | Sequence[str], option: str) -> Any:
    """One name gives its array. A list, or the name of a struct, gives a dict."""
    if isinstance(names, str) and names in batch:
        return batch[names]
    return {name: batch[name] for name in expand(_listed(names), batch, option)}


def _weights(valid: Any) -> Any:
    return Spec("float32", (None,)) if isinstance(valid, Spec) else np.asarray(valid, np.float32)


def _concatenate(features: Mapping[str, Any]) -> Any:
    """Lays the features side by side, as one matrix of float32."""
    arrays = list(features.values())
    if all(type(array) is np.ndarray and array.ndim == 1 and array.dtype.kind in "biuf" for array in arrays):
        return copy(np.array(arrays, np.float32).T)
    widths = []
    for name, value in features.items():
        spec = value if isinstance(value, Spec) else Spec.of(value)
        if spec.sparse or None in spec.shape[1:] or not spec.dtype.startswith(("bool", "int", "uint", "float")):
            raise InputError(
                f"concat=True takes numbers of a static shape, but {name!r} is {spec}; leave it out of features="
            )
        widths.append(math.prod(size or 0 for size in spec.shape[1:]))
    if any(isinstance(value, Spec) for value in features.values()):
        return Spec("float32", (None, sum(widths)))
    arrays = [
        np.asarray(value).reshape(len(value), width) for value, width in zip(features.values(), widths, strict=True)
    ]
    matrix = allocate((len(arrays[0]), sum(widths)), np.dtype(np.float32))
    return np.concatenate(arrays, axis=1, out=matrix, casting="unsafe")
