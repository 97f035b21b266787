import collections
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import NOON_US, NULLS, TYPES, add_double, ids, output_of, take

from flightsrv import InputError, TransformSpec, infer_spec, make_converter

pytestmark = pytest.mark.filterwarnings("error:Your input ran out of data")


@pytest.fixture(scope="module")
def tf():
    """Is imported once the environment has told Keras where its settings are."""
    import tensorflow

    return tensorflow


def shapes(tf, signature):
    return tf.nest.map_structure(lambda spec: str(spec.shape), signature)


def test_ten_rows_in_two_partitions(tf, tmp_path):
    for part in range(2):
        pq.write_table(
            pa.table({"v": pa.array([[0.5] * 10] * 5, pa.list_(pa.float32()))}), tmp_path / f"{part}.parquet"
        )
    with make_converter(tmp_path).make_tf_dataset(batch_size=4) as dataset:
        assert isinstance(dataset, tf.data.Dataset)
        assert dataset.element_spec == {"v": tf.TensorSpec((None, 10), tf.float32)}
        assert len(dataset) == dataset.cardinality() == dataset.map(lambda b: b).prefetch(1).cardinality() == 3
        assert [batch["v"].shape for batch in dataset] == [(4, 10), (4, 10), (2, 10)]


def recording(seen):
    def record(batch):
        seen.append(batch["id"].tolist())
        return batch

    return record


@pytest.mark.parametrize("remainder", ["repeat", "mask"])
def test_keras_builds_and_fits_with_no_help(tf, remainder):
    import keras

    data = make_converter(
        {"id": np.arange(10), "x": np.ones((10, 16)), "y": np.ones(10)}, shapes={"x": (4, 4, 1)}, dtype="float32"
    )
    seen, options = [], {"batch_size": 4, "remainder": remainder}
    dataset = data.make_tf_dataset(features="x", label="y", transform=recording(seen), **options)
    seen.clear()
    model = keras.Sequential([keras.layers.Conv2D(2, 3), keras.layers.Flatten(), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(
        dataset, epochs=3, validation_data=data.make_tf_dataset(features="x", label="y"), shuffle=False, verbose=0
    )
    assert (model.optimizer.iterations.numpy(), dataset.epoch) == (9, 3)
    assert seen == ids(data.make_reader(num_epochs=3, **options))
    assert model.predict(data.make_tf_dataset(features="x", shuffle=False), verbose=0).shape == (10, 1)


def test_keras_fits_on_an_endless_pytorch_loader(tf, numbers):
    import keras

    model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1)])
    model.compile("sgd", "mae")
    with numbers.make_torch_dataloader(features="x", label="id", num_epochs=None) as loader:
        model.fit(loader, epochs=2, steps_per_epoch=3, shuffle=False, verbose=0)
    assert model.optimizer.iterations.numpy() == 6


def test_stopping_at_every_step_equals_the_unbroken_run(tf, numbers):
    reader = numbers.make_reader()
    first, second = ids(reader), ids(reader)
    for step in range(4):
        dataset, resumed = numbers.make_tf_dataset(), numbers.make_tf_dataset()
        derived = resumed.map(add_double)
        take(dataset, step)
        resumed.load_state_dict(dataset.state_dict())
        assert (resumed.steps_left, ids(derived), ids(resumed)) == (4 - step, first[step:], second)
    endless = numbers.make_tf_dataset(num_epochs=None)
    assert (endless.cardinality(), ids(endless.take(8))) == (tf.data.INFINITE_CARDINALITY, first + second)


RESUMED_FIT = """
    import warnings, flightsrv, keras, numpy as np
    warnings.simplefilter("ignore")
    data = flightsrv.make_converter({"x": np.ones((10, 1), "f4"), "y": np.eye(10, dtype="f4")})
    reader = data.make_reader(batch_size=4)
    states = [reader.state_dict() for _ in reader]
    seen = [np.sum([b["y"].sum(0) for b in data.make_reader(batch_size=4, batches={"start": n})], 0) for n in (1, 2)]

    def fit(dataset, **options):
        # The bias counts how often each row is trained on.
        model = keras.Sequential([keras.layers.Dense(10, kernel_initializer="zeros")])
        model.compile(keras.optimizers.SGD(1.0), lambda y, predicted: -keras.ops.sum(y * predicted))
        model.fit(dataset, verbose=0, **options)
        return model.get_weights()[1]

    for make in (data.make_tf_dataset, data.make_torch_dataloader):
        for state, rest in zip(states, seen):
            dataset = make(batch_size=4, features="x", label="y")
            dataset.load_state_dict(state)
            np.testing.assert_array_equal(fit(dataset, epochs=3), rest + 2)
            dataset.load_state_dict(state)
            warnings.filterwarnings("error", "Your input ran out")
            np.testing.assert_array_equal(fit(dataset, steps_per_epoch=dataset.steps_left), rest)
            warnings.simplefilter("ignore")
            print(dataset.epoch)
"""


@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_keras_loses_no_row_after_a_resume(backend):
    assert output_of(RESUMED_FIT, env={**os.environ, "KERAS_BACKEND": backend}).split() == ["1"] * 4


def test_features_without_a_label_need_a_word_on_the_order(tf, numbers):
    with pytest.raises(InputError, match="pass shuffle=False to predict"):
        numbers.make_tf_dataset(features="id")
    stored, shuffled = (np.concatenate(list(numbers.make_tf_dataset(features="id", shuffle=s))) for s in (False, True))
    assert stored.tolist() == sorted(shuffled) != shuffled.tolist()


def test_a_dataset_follows_a_launcher_that_comes_later(tf, numbers, monkeypatch):
    dataset, expected = numbers.make_tf_dataset(), ids(numbers.make_reader(shard=1, shards=2))
    too_early = dataset.map(add_double)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert (dataset.map(add_double).cardinality(), len(dataset), ids(dataset)) == (2, 2, expected)
    with pytest.raises(tf.errors.InvalidArgumentError, match="before deriving"):
        list(too_early)


REPLICAS = """
    import flightsrv, numpy as np, tensorflow as tf
    cpu, = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy, lists = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), [[i] * (i % 3) for i in range(14)]
    data = flightsrv.make_converter({"id": np.arange(14), "r": lists, "s": lists})
    dataset = data.make_tf_dataset(
        batch_size=4, shard=0, shards=2, shuffle=False, label="id", layout={"r": "ragged", "s": "sparse"}
    )
    for batch in strategy.experimental_distribute_dataset(dataset):
        for x, y in strategy.experimental_local_results(batch):
            assert x["r"].to_list() == [lists[i] for i in y] == tf.RaggedTensor.from_sparse(x["s"]).to_list()
            print(*y.numpy(), end=";")
"""


def test_a_shards_batch_is_split_among_the_workers_own_replicas():
    assert output_of(REPLICAS) == "0 2;4 6;8;10 12;"


def test_what_each_type_becomes(tf):
    (batch,) = make_converter(TYPES).make_tf_dataset(shuffle=False)
    assert {name: (tensor.dtype.name, tensor.numpy().tolist()) for name, tensor in batch.items()} == {
        "text": ("string", ["é".encode(), b""]),
        "bytes": ("string", [b"\x00\xff", b""]),
        "decimal": ("float64", [0.1, -12.34]),
        "timestamp": ("int64", [NOON_US] * 2),
        "date": ("int64", [2, -1]),
        "time": ("int64", [1, 2]),
        "duration": ("int64", [3, 4]),
        "bool": ("bool", [True, False]),
        "half": ("float16", [0.5, 1.0]),
        **{f"uint{bits}": (f"uint{bits}", [2**bits - 1, 0]) for bits in (8, 16, 32, 64)},
    }
    with pytest.raises(InputError, match=r"'word' has nulls.*fill_nulls"):
        make_converter(NULLS).make_tf_dataset(fill_nulls=0)
    (batch,) = make_converter(NULLS).make_tf_dataset(shuffle=False, fill_nulls={"count": 0, "word": "?"})
    assert (batch["count"].dtype, batch["word"][1]) == (tf.int64, b"?")


@pytest.mark.parametrize(("shard", "shards", "count"), [(0, 1, 3), (0, 4, 1), (3, 4, 0)])
def test_layouts(tf, shard, shards, count):
    lists, deep = [[b"a", b"b"], [], [b"c"]], [[[[1, 2]], []], [], [[[3, 4], [5, 6]]]]
    data = make_converter({"p": lists, "r": lists, "s": lists, "deep": deep, "n": [1, None, 3]})
    layout = {"r": "ragged", "deep": "ragged", "s": "sparse", "n": "sparse"}
    dataset = data.make_tf_dataset(shuffle=False, layout=layout, shard=shard, shards=shards, remainder="exact")
    assert dataset.element_spec == {
        "p": tf.TensorSpec((None, None), tf.string),
        "p_length": tf.TensorSpec((None,), tf.int32),
        "r": tf.RaggedTensorSpec((None, None), tf.string),
        "s": tf.SparseTensorSpec((None, None), tf.string),
        "deep": tf.RaggedTensorSpec((None, None, None, 2), tf.int64, ragged_rank=2),
        "n": tf.SparseTensorSpec((None, 1), tf.int64),
    }
    (batch,) = dataset
    padded = [[b"a", b"b"], [b"", b""], [b"c", b""]][:count]
    assert batch["p"].numpy().tolist() == tf.sparse.to_dense(batch["s"]).numpy().tolist() == padded
    assert (batch["r"].to_list(), batch["deep"].to_list()) == (lists[:count], deep[:count])
    assert (batch["n"].dense_shape.numpy().tolist(), batch["n"].indices.shape) == ([count, 1], ((count + 1) // 2, 2))


@pytest.fixture(scope="module")
def one_long_row():
    """In stored order, the first batches agree on a length that the last does not have."""
    return make_converter({"x": np.ones((201, 4), np.float32), "t": [[1] * 4] * 200 + [[1] * 20]})


def only_full_batches(batch):
    assert len(batch["x"]) in (32, 9)
    return batch["t"], np.ones((len(batch["x"]), 5))


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (lambda b: (b["x"], {"t": (b["t"],)}), ("(None, 4)", {"t": ("(None, None)",)})),
        (lambda b: np.pad(b["t"], [(0, 0), (0, -b["t"].shape[1] % 8)]), "(None, None)"),
        (lambda b: b["t"][:, :3], "(None, None)"),
        (lambda b: np.resize(b["t"], (len(b["t"]), 4)), "(None, 4)"),
        (lambda b: (b["x"] @ b["x"].T, b["x"].sum()), ("(None, None)", "()")),
        (only_full_batches, ("(None, None)", "(None, 5)")),
        (TransformSpec(lambda b: {"u": b["t"], "x": b["x"]}), {"u": "(None, None)", "x": "(None, 4)"}),
    ],
)
def test_a_dimension_is_fixed_only_if_it_cannot_vary(tf, one_long_row, transform, expected):
    dataset = one_long_row.make_tf_dataset(transform=transform, shuffle=False)
    assert shapes(tf, dataset.element_spec) == expected
    assert infer_spec(one_long_row.make_reader(transform=transform, shuffle=False)) == dataset.element_spec
    assert len(list(dataset)) == 7


def test_a_batch_that_breaks_the_signature_says_how_to_declare_it(tf, numbers):
    def transform(batch):
        return {"wide": np.zeros((len(batch["id"]), 2 if batch["id"].max() < 100 else 3), np.float32)}

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"'wide' is float32 \(7, 3\).*pass output_signature="):
        list(numbers.make_tf_dataset(transform=transform, shuffle=False))
    signature = {"wide": tf.TensorSpec((None, None))}
    assert len(list(numbers.make_tf_dataset(transform=transform, shuffle=False, output_signature=signature))) == 4
    with pytest.raises(InputError, match="correct output_signature="):
        numbers.make_tf_dataset(output_signature=signature)


def test_a_difference_from_a_declared_spec_is_an_error(tf, numbers):
    with pytest.raises(InputError, match=r"mismatched: 'double' is int64 \(32,\), not int32 \(None,\)"):
        numbers.make_tf_dataset(transform=TransformSpec(add_double, [("double", np.int32, (), False)]))
    late = TransformSpec(lambda batch: batch if len(batch["id"]) == 32 else add_double(batch), removed_fields=["x"])
    with pytest.raises(tf.errors.InvalidArgumentError, match="extra: 'double'"):
        list(numbers.make_tf_dataset(transform=late))


def test_a_declared_spec_gives_the_signature(tf, numbers):
    def transform(batch):
        return {"flat": batch["x"].reshape(-1, 6), "again": batch["tokens"]}

    spec = TransformSpec(
        transform,
        [("flat", "float32", (6,), False), ("again", np.int32, (None,), False)],
        selected_fields=["flat", "again"],
    )
    dataset = numbers.make_tf_dataset(transform=spec, layout={"tokens": "ragged"}, namedtuples=True)
    assert tuple(dataset.element_spec) == (tf.TensorSpec((None, 6)), tf.RaggedTensorSpec((None, None), tf.int32))
    assert {type(batch) for batch in dataset} == {type(dataset.element_spec)}


def test_a_transforms_own_namedtuples_share_one_class(tf, numbers):
    dataset = numbers.make_tf_dataset(transform=lambda b: collections.namedtuple("Pair", "x y")(b["x"], b["id"]))
    assert len({type(batch) for batch in dataset}) == 1


def test_infer_spec(tf):
    def batch(n):
        return {"a": np.zeros((4, n, 3), np.uint8), "b": (["w"] * 4, tf.ragged.constant([[1] * n])), "c": 1.5}

    assert infer_spec(map(batch, [1, 2])) == {
        "a": tf.TensorSpec((None, None, 3), tf.uint8),
        "b": (tf.TensorSpec((None,), tf.string), tf.RaggedTensorSpec((None, None), tf.int32)),
        "c": tf.TensorSpec((), tf.float64),
    }
    for batches, message in [
        ([], "no batches"),
        ([np.zeros(2), np.zeros((2, 2))], r"the batch is float64 \(2, 2\), not float64"),
        ([{"a": 1}, {"b": 1}], "missing: 'a'; extra: 'b'"),
    ]:
        with pytest.raises(InputError, match=message):
            infer_spec(batches)
