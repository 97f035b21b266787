"""The tf.data.Dataset, and its support for tf.distribute and keras.distribution."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import Any

import numpy as np
import tensorflow as tf

from .._arrays import ArraySpec, Ragged, Sparse, Target, as_array, differences, dtype_name, time_as_int64
from .._arrays.nesting import flatten, map_leaves, rebuild
from .._call_stack import tf_distribute_is_in
from .._errors import InputError
from .._read import BaseReader, Feed, TFOptions, launchers
from .._read.position import Position, Step, Steps

TARGET = Target(decimals=False, null_kinds="f")

_DECLARE_REMEDY = (
    "it was inferred from a few batches, so declare it, with None for a dimension that varies: "
    "pass output_signature=, or transform=flightsrv.TransformSpec(func, edit_fields=[...])"
)


def to_signature(specs: Any) -> Any:
    return map_leaves(_type_spec, specs)


def _type_spec(path: str, spec: ArraySpec) -> Any:
    is_time = spec.dtype.startswith(("datetime64", "timedelta64"))
    name = "string" if spec.dtype == "object" else "int64" if is_time else spec.dtype
    if spec.ragged_rank:
        return tf.RaggedTensorSpec(spec.shape, name, spec.ragged_rank)
    return (tf.SparseTensorSpec if spec.sparse else tf.TensorSpec)(spec.shape, name)


def _spec(path: str, declared: Any) -> ArraySpec:
    is_spec = isinstance(declared, tf.TensorSpec | tf.RaggedTensorSpec | tf.SparseTensorSpec)
    if not is_spec or declared.shape.rank is None:
        raise InputError(f"output_signature= has {declared!r} at {path}; give a tf.TensorSpec of known rank")
    sparse, rank = isinstance(declared, tf.SparseTensorSpec), getattr(declared, "ragged_rank", 0)
    return ArraySpec(dtype_name(declared.dtype), tuple(declared.shape), sparse, rank)


def to_tensor(path: str, value: Any) -> Any:
    if isinstance(value, Ragged):
        offsets = np.asarray(value.offsets, np.int64)
        return tf.RaggedTensor.from_row_splits(to_tensor(path, value.values), offsets, validate=False)
    if isinstance(value, Sparse):
        return tf.SparseTensor(value.indices, to_tensor(path, value.values), value.dense_shape)
    if tf.is_tensor(value):
        return value
    array = as_array(value)
    if array.dtype.kind in "mM":
        array = time_as_int64(path, array)
    try:
        return tf.constant(array.astype(object), tf.string) if array.dtype.kind in "OSUT" else tf.constant(array)
    except (TypeError, ValueError):
        raise InputError(f"{path} holds objects other than text and bytes; convert them in a transform") from None


def as_one_shard(source: Any, shards: int) -> Any:
    """Keeps tf.data from reading ahead, and from sharding the dataset a second time."""
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False  # prefetched batches would count as handed over
    if shards > 1:
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return source.with_options(options)


class _Generator:
    """tf.data calls this for each iteration."""

    def __init__(self, feed: Feed, signature: Any) -> None:
        self._feed, self._declared = feed, signature is not None
        self.signature = signature if self._declared else to_signature(feed.pipeline.signature(feed.sample))
        self._specs = {path: _spec(path, declared) for path, declared in flatten(self.signature)}
        if self._declared:  # fail here, where tf.data does not wrap the error
            for served in feed.sample()[:1]:
                self._convert(feed.pipeline.finish(feed.pipeline.decode(served))[0])
        self._ended_early = False

    def __call__(self, length: int, shards: int) -> Iterator[Any]:
        if self._ended_early:  # repeat() wants more after a short iteration; an empty one stops it
            self._ended_early = False
            return
        epochs = self._feed.sync_shard()
        if length >= 0 and self._feed.sharding.shards != shards:
            raise InputError(
                f"this dataset's length was fixed for {shards} shards, and there are now {self._feed.sharding.shards}; "
                "set up the processes before deriving other datasets from it"
            )
        count = None if length < 0 else epochs.count(self._feed.cursor.next_start)
        if count is not None and count > length:
            raise InputError("the loaded state has longer epochs; load it before deriving other datasets from this one")
        with closing(self._feed.iterate(self._steps)) as batches:
            yield from batches
        self._ended_early = count is not None and 0 < count < length

    def _steps(self, start: Position) -> Iterator[Step]:
        return self._feed.delivered(start, self._to_tensors)

    def _to_tensors(self, steps: Steps) -> Steps:
        with closing(steps):
            for step in steps:
                if step.mismatch:
                    raise InputError(step.mismatch)
                yield Step(step.after, self._convert(step.batch), step.last)

    def _convert(self, batch: Any) -> Any:
        tensors = {path: to_tensor(path, value) for path, value in flatten(batch)}
        if self._feed.pipeline.calls_user or self._declared:
            found = {path: ArraySpec.of(tensor) for path, tensor in tensors.items()}
            if problems := differences(self._specs, found):
                remedy = "correct output_signature=" if self._declared else _DECLARE_REMEDY
                raise InputError(f"a batch does not fit the dataset's signature ({problems}); {remedy}")
        return rebuild(self.signature, (tensors[path] for path in self._specs))


class TFDataset(BaseReader, tf.data.Dataset):  # type: ignore[misc]
    """A tf.data.Dataset of known shapes and cardinality. `make_tf_dataset` makes one."""

    def __init__(self, feed: Feed, signature: Any) -> None:
        self._feed, self._generator = feed, _Generator(feed, signature)
        self._sources: list[Any] = []  # kept alive, because derived datasets still call their generators
        self._build()

    def _build(self) -> None:
        generator, epochs = self._generator, self._feed.sync_shard()
        self._shards = shards = self._feed.sharding.shards
        self._length = tf.data.INFINITE_CARDINALITY if epochs.num_epochs is None else tf.data.UNKNOWN_CARDINALITY
        if epochs.num_epochs is not None and not epochs.steps_vary:
            self._length = self.steps_per_epoch * epochs.num_epochs
        # tf.distribute splits the batches of a derived dataset, so its number of steps is unknown.
        length = -1 if shards > 1 and launchers.tf_workers() else self._length
        source = tf.data.Dataset.from_generator(lambda: generator(length, shards), output_signature=generator.signature)
        if epochs.num_epochs is None:
            source = source.repeat()
        elif length >= 0:  # unlike assert_cardinality, this allows a resumed iteration to be shorter
            source = source.repeat().take(length)
        self._source = as_one_shard(source, shards)
        self._sources.append(self._source)
        tf.data.Dataset.__init__(self, self._source._variant_tensor)

    def _inputs(self) -> list[Any]:
        return [self._source]

    @property
    def _variant_tensor(self) -> Any:
        """Every use of a dataset reads this property, so the shard is updated here."""
        self._feed.sharding.update()
        if self._feed.sharding.shards != self._shards:
            self._build()
        return super()._variant_tensor

    def cardinality(self) -> Any:
        super().cardinality()  # updates the shard
        return tf.constant(self._length, tf.int64)

    @property
    def element_spec(self) -> Any:
        """Reports a static batch size to tf.distribute, which otherwise does not call our `rebatch`."""
        if self._shards > 1 and tf_distribute_is_in("_make_rebatch_fn"):
            return tf.TensorSpec([self._shards])
        return self._source.element_spec

    def rebatch(self, batch_size: Any, *args: Any, **options: Any) -> Any:
        """For tf.distribute, splits each batch among this worker's replicas only, not among all workers."""
        if not tf_distribute_is_in("apply_rebatch"):
            return super().rebatch(batch_size, *args, **options)
        replicas = len(batch_size) // (launchers.tf_workers() or (0, 1))[1]

        def pieces(*batch: Any) -> Any:
            whole = batch if isinstance(self.element_spec, tuple) else batch[0]
            return tf.data.Dataset.range(replicas).map(lambda i: tf.nest.map_structure(_piece(i, replicas), whole))

        return self.flat_map(pieces) if replicas > 1 else self._source

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._build()  # the state may be of an earlier dataset, of another length

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, element_spec={self.element_spec}>"


def _piece(index: Any, pieces: int) -> Callable[[Any], Any]:
    def cut(tensor: Any) -> Any:
        shape = tensor.bounding_shape() if isinstance(tensor, tf.RaggedTensor) else tf.shape(tensor, tf.int64)
        start, end = shape[0] * index // pieces, shape[0] * (index + 1) // pieces
        if not isinstance(tensor, tf.SparseTensor):
            return tensor[start:end]
        origin = tf.concat([[start], tf.zeros_like(shape[1:])], 0)
        return tf.sparse.slice(tensor, origin, tf.concat([[end - start], shape[1:]], 0))

    return cut


def check_for_keras(options: TFOptions) -> None:
    """Rejects options that would mislead `predict`, and adapts the rest to a keras.distribution."""
    if options.features is not None and options.label is None and "shuffle" in options.defaults:
        raise InputError(
            "features= without label= is what predict takes, and shuffled predictions would not match the rows; "
            "pass shuffle=False to predict, or shuffle=True to train without labels"
        )
    if (distribution := launchers.keras_distribution()) is None:
        return
    if options.remainder == "spread":  # Keras joins the batches of all processes, so they must have one size
        options.remainder = "repeat" if options.label is None else "mask"
    if distribution.auto_shard_dataset:
        raise InputError(
            "this dataset is one shard already, and Keras would drop most of it by sharding it again; "
            "make the distribution with auto_shard_dataset=False"
        )
