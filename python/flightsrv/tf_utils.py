"""Petastorm's adapter for TensorFlow, over a reader from `make_batch_reader`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from ._arrays import ArraySpec, differences
from ._errors import InputError
from ._frameworks.tensorflow import as_one_shard, to_signature, to_tensor
from ._petastorm.reader import BatchReader, checked, named

__all__ = ["make_petastorm_dataset"]


def make_petastorm_dataset(reader: BatchReader) -> Any:
    """Returns a tf.data.Dataset of the reader's batches, as namedtuples. `unbatch()` gives its rows."""
    return _Dataset(checked(reader), None)


class _Dataset(tf.compat.v1.data.Dataset):  # type: ignore[misc]
    """A TensorFlow 1 dataset, like Petastorm's. In a `with`, it stops its reader at the end."""

    def __init__(self, reader: BatchReader, batch_size: int | None) -> None:
        fields = reader._rows.for_namedtuple({field.name: field for field in reader._rows.fields()}).values()
        decimals = {field.name for field in fields if field.dtype.startswith("decimal")}
        specs = {field.name: ArraySpec.of_field(field) for field in fields}
        specs |= {name: replace(specs[name], dtype="float64") for name in decimals}
        specs |= {name: replace(s, dtype=re.sub(r"64\[\w+]$", "64[ns]", s.dtype)) for name, s in specs.items()}

        def generate() -> Iterator[Any]:
            for batch in reader._pass(batch_size):
                batch = reader._rows.for_namedtuple(batch)
                batch |= {name: batch[name].astype(np.float64) for name in decimals & batch.keys()}
                if problems := differences(specs, {name: ArraySpec.of(array) for name, array in batch.items()}):
                    raise InputError(f"a batch differs from the first rows ({problems}); declare it in edit_fields")
                yield named({name: to_tensor(name, batch[name]) for name in specs})

        source = tf.data.Dataset.from_generator(generate, output_signature=named(to_signature(specs)))
        if reader.num_epochs is None:
            source = source.repeat()  # so that Keras knows it is endless
        elif batch_size is not None and (count := reader._rows.count(batch_size)) is not None:
            source = source.apply(tf.data.experimental.assert_cardinality(count))
        self._reader, self._source = reader, as_one_shard(source, reader._rows.arguments.shard_count or 1)
        super().__init__()

    def _as_variant_tensor(self) -> Any:
        return self._source._variant_tensor

    def _inputs(self) -> list[Any]:
        return [self._source]

    @property
    def element_spec(self) -> Any:
        return self._source.element_spec

    def __enter__(self) -> "_Dataset":
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.stop()
