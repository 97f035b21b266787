"""Petastorm's readers and loaders. A URL stands in for a frame, so none of this needs Spark."""

import datetime as dt
import hashlib
import subprocess
import sys
from decimal import Decimal
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import flightsrv
from flightsrv import InputError, make_batch_reader
from flightsrv.predicates import in_negate, in_pseudorandom_split, in_reduce, in_set
from flightsrv.pytorch import BatchedDataLoader, DataLoader
from flightsrv.spark import make_spark_converter
from flightsrv.transform import TransformSpec
from flightsrv.unischema import UnischemaField

ROWS = 103
ALL = list(range(ROWS))
WORDS = ['a" or true or "', "back\\slash", "line\r\nbreak", "é`'//", None]


def written(folder, **columns):
    folder.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), folder / "part-0.parquet", row_group_size=10)
    return folder.as_uri()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    return written(
        tmp_path_factory.mktemp("rows"), id=ALL, x=[[i + 0.0] * 4 for i in ALL], label=[i % 2 + 0.0 for i in ALL]
    )


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    columns = {
        "id": ALL,
        "the `word`": [WORDS[i % 5] for i in ALL],
        "count": [i if i % 3 else None for i in ALL],
        "flag": [i % 2 == 0 if i % 3 else None for i in ALL],
        "tokens": [[i] * (i % 4) for i in ALL],
        "price": [Decimal(i) / 4 for i in ALL],
        "day": [dt.date(2024, 1, 1) + dt.timedelta(i) for i in ALL],
    }
    return make_spark_converter(written(tmp_path_factory.mktemp("odd"), **columns))


@pytest.fixture(scope="module")
def data(url):
    return make_spark_converter(url)


def ids(batches):
    return [int(i) for batch in batches for i in (batch["id"] if isinstance(batch, dict) else batch.id)]


def epoch(data, **arguments):
    with data.make_torch_dataloader(num_epochs=1, **arguments) as loader:
        return ids(loader)


def test_importing_loads_no_framework():
    program = "import sys, flightsrv; flightsrv.spark.make_spark_converter; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pyspark", "torch", "tensorflow", "pandas"} & set(loaded)


def test_by_default_batches_of_32_run_on_through_endless_epochs(data, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with data.make_torch_dataloader() as loader:
        batches = [*islice(loader, 4), *islice(loader, 6)]
    assert {(batch["x"].shape, batch["x"].dtype) for batch in batches} == {((32, 4), torch.float32)}
    assert all((batch["x"][:, 3] == batch["id"]).all() for batch in batches)
    first, second = ids(batches)[:ROWS], ids(batches)[ROWS : 2 * ROWS]
    assert sorted(first) == sorted(second) == ALL
    assert ALL != first != second
    with pytest.raises(flightsrv.Error, match="has stopped"):
        iter(loader)


def test_seeds_and_shuffles(data):
    assert epoch(data, seed=1) == epoch(data, seed=1, batch_size=7, workers_count=2) != epoch(data, seed=2)
    assert epoch(data) != epoch(data)
    assert epoch(data, shuffle_row_groups=False, prefetch=3) == ALL
    assert epoch(data, shuffle_row_groups=False, shuffle_rows=True) != ALL
    assert epoch(data, shuffle_row_groups=False, shuffling_queue_capacity=50) != ALL

    loader = data.make_torch_dataloader(50, 2, seed=1)
    peeked, first, second = next(iter(loader)), list(loader), list(loader)
    assert [len(batch["id"]) for batch in first] == [50, 50, 50, 50, 6]
    assert len(loader) == 5
    assert ids([peeked]) == ids(first[:1])
    assert ids(first) != ids(second)
    assert sorted(ids(first)) == sorted(ids(second)) == sorted(ALL * 2)


def test_shards_share_every_row_once(data):
    shards = [epoch(data, cur_shard=shard, shard_count=3) for shard in range(3)]
    assert sorted(i for shard in shards for i in shard) == ALL
    for remainder, steps in [("exact", [2, 1, 1]), ("repeat", [2, 2, 2])]:
        loaders = [data.make_torch_dataloader(34, 1, cur_shard=r, shard_count=3, remainder=remainder) for r in range(3)]
        assert [len(loader) for loader in loaders] == [len(ids(loader)[::34]) for loader in loaders] == steps

    uneven = [data.make_torch_dataloader(17, 1, cur_shard=shard, shard_count=2) for shard in range(2)]
    first, second = ([i for loader in uneven for i in ids(islice(loader, 3))] for _ in range(2))
    assert first != second
    assert len(set(first)) == len(set(second)) == ROWS - 1
    with pytest.raises(InputError, match="this shard has no rows"):
        next(iter(data.make_torch_dataloader(cur_shard=1, shard_count=2, predicate=in_set([1], "id"))))


def test_predicates(odd):
    def chosen(predicate=None, **arguments):
        return sorted(epoch(odd, predicate=predicate, schema_fields=["id"], **arguments))

    for index, word in enumerate(WORDS):
        assert chosen(in_set([word], "the `word`")) == ALL[index::5]
        assert chosen(in_negate(in_set([word], "the `word`"))) == [i for i in ALL if i % 5 != index]
    assert chosen(in_set(np.arange(-5, 5), "count")) == [1, 2, 4]
    assert chosen(in_set([], "count")) == []
    assert chosen(in_set([True], "flag"))[:3] == [2, 4, 8]
    assert chosen(in_set([dt.date(2024, 1, 3), np.datetime64("2024-01-05")], "day")) == [2, 4]
    assert chosen(in_reduce([in_set([1], "id"), in_set([Decimal("0.75")], "price")], any)) == [1, 3]
    assert chosen(filters=[[("id", ">=", 101)], [("id", "<", 3), ("id", "not in", [1])]]) == [0, 2, 101, 102]

    low = [i for i in ALL if int(hashlib.md5(str(i).encode()).hexdigest(), 16) % sys.maxsize < 0.3 * sys.maxsize]
    first, second = (in_pseudorandom_split([0.3, 0.7], index, "id") for index in range(2))
    assert chosen(first) == low
    assert chosen(second) == [i for i in ALL if i not in low]
    assert chosen(in_reduce([first, in_set(range(50), "id")], all), filters=[("id", "!=", low[0])]) == [
        i for i in low[1:] if i < 50
    ]
    for make in (lambda: in_negate(first), lambda: in_reduce([first, second], all), lambda: in_reduce([], min)):
        with pytest.raises(InputError):
            make()


def test_a_transform_gets_a_pandas_frame_and_may_drop_rows(data):
    def transform(frame):
        assert isinstance(frame, pd.DataFrame)
        frame["image"] = frame["x"].map(lambda x: x.reshape(2, 2) / 2)
        frame["label"] = frame["label"].astype(int)
        return frame[frame["id"] % 3 > 0]

    fields = [UnischemaField("image", np.float64, (2, 2), None, False), ("label", np.int32, (), False)]
    with data.make_torch_dataloader(20, 1, transform_spec=TransformSpec(transform, fields, ["x"])) as loader:
        batches = list(loader)
    assert sorted(ids(batches)) == [i for i in ALL if i % 3]
    assert [len(batch["id"]) for batch in batches] == [20, 20, 20, 8]
    assert [(name, tensor.dtype, tensor.shape) for name, tensor in batches[0].items()] == [
        *[("id", torch.int64, (20,)), ("image", torch.float64, (20, 2, 2)), ("label", torch.int32, (20,))]
    ]
    assert (batches[1]["image"][:, 1, 1] * 2 == batches[1]["id"]).all()

    only = TransformSpec(selected_fields=["label", "id"])
    assert list(next(iter(data.make_torch_dataloader(transform_spec=only)))) == ["label", "id"]


def test_shards_stay_in_one_order_when_a_function_makes_them_uneven(tmp_path):
    data = make_spark_converter(written(tmp_path, id=np.arange(400)))
    specs = [TransformSpec(lambda frame: frame[frame["id"] < 200]), TransformSpec(lambda frame: frame)]
    loaders = [
        data.make_torch_dataloader(10, 1, cur_shard=shard, shard_count=2, transform_spec=spec)
        for shard, spec in enumerate(specs)
    ]
    assert 4 < len(list(zip(*loaders, strict=False))) < 20  # the second is left unfinished
    ids = [int(row) for loader in loaders for batch in loader for row in batch["id"]]
    assert len(set(ids)) == len(ids)
    assert set(ids) >= set(range(200))


def test_shards_share_the_shard_seed_whatever_their_own(data):
    shards = [epoch(data, cur_shard=rank, shard_count=4, seed=rank, shard_seed=42) for rank in range(4)]
    assert sorted(row for shard in shards for row in shard) == ALL


@pytest.mark.parametrize("spec", [None, TransformSpec(lambda frame: frame)])
def test_times_are_nanoseconds_in_tensors(tmp_path, spec):
    columns = {"day": [dt.date(1970, 1, 2)], "at": pa.array([5], pa.timestamp("us")), "never": [dt.date(9999, 12, 31)]}
    data, want = make_spark_converter(written(tmp_path, **columns)), [86_400 * 10**9, 5000]
    arguments = {"batch_size": 1, "transform_spec": spec, "schema_fields": ["day", "at"]}
    assert [int(column[0]) for column in next(iter(data.make_torch_dataloader(**arguments))).values()] == want
    with data.make_tf_dataset(**arguments) as dataset:
        assert [int(column[0]) for column in next(iter(dataset))] == want
    with pytest.raises(InputError, match="'never' has a time that does not fit"):
        next(iter(data.make_torch_dataloader(transform_spec=spec)))


def test_a_function_can_drop_null_arrays_and_structs(tmp_path):
    even, ragged = [[1, 2], None, [3, 4], [5, 6]], [[1.0], [1.0], None, []]
    data = make_spark_converter(written(tmp_path, id=range(4), even=even, ragged=ragged, pair=[{"p": 1}] * 4))
    spec = TransformSpec(lambda frame: frame.dropna(), removed_fields=["ragged", "pair"])
    (batch,) = data.make_torch_dataloader(num_epochs=1, shuffle_row_groups=False, transform_spec=spec)
    assert {name: column.tolist() for name, column in batch.items()} == {"id": [0, 3], "even": [[1, 2], [5, 6]]}
    with pytest.raises(InputError, match=r"fill_nulls=.'even': 0., or leave it out of schema_fields="):
        data.make_torch_dataloader()


def test_an_integer_that_its_nulls_would_round_names_the_remedy(tmp_path):
    url = written(tmp_path, big=[2**60 + 1, None])
    with pytest.raises(InputError, match=r"unless you give fill_nulls=.*big"):
        next(make_batch_reader(url))
    assert sorted(next(make_batch_reader(url, fill_nulls=0)).big) == [0, 2**60 + 1]


def test_a_function_can_neither_end_a_pass_nor_spin_it(data):
    with pytest.raises(RuntimeError, match="StopIteration"):
        epoch(data, transform_spec=TransformSpec(lambda _: next(iter([]))), reader_pool_type="dummy")
    with pytest.raises(InputError, match="drops every row"):
        next(iter(data.make_torch_dataloader(transform_spec=TransformSpec(lambda frame: frame[:0]))))


def test_threads_keep_the_order_of_a_long_transform(tmp_path):
    same = TransformSpec(lambda frame: frame)
    long = make_spark_converter(written(tmp_path, id=np.arange(5000)))
    assert epoch(long, transform_spec=same, shuffle_row_groups=False, batch_size=33) == list(range(5000))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (TransformSpec(lambda frame: dict(frame)), "return the pandas frame"),
        (TransformSpec(lambda frame: frame, [("new", np.int32, (), False)]), r"declares \['new'\]"),
        (TransformSpec(lambda frame: frame, [("x", np.float32, (2, 2), False)]), r"the shape \(4,\), not \(2, 2\)"),
        (TransformSpec(lambda frame: frame.assign(id=0.5), [("id", np.int32, (), False)]), "that are not int32"),
        (TransformSpec(lambda frame: frame.assign(x=frame["id"].map(np.zeros))), "differ in shape"),
    ],
)
def test_a_transform_is_held_to_its_spec(data, spec, message):
    with pytest.raises(InputError, match=message):
        epoch(data, transform_spec=spec)


def test_nulls_and_rows_of_other_lengths(odd):
    batches = list(odd.make_torch_dataloader(10, 2, shuffle_row_groups=False))
    seam = batches[10]
    assert ids([seam]) == [100, 101, 102, *range(7)]
    assert [row[:n].tolist() for row, n in zip(seam["tokens"], seam["tokens_length"], strict=True)] == [
        [i] * (i % 4) for i in ids([seam])
    ]
    np.testing.assert_equal(seam["count"][:4].numpy(), [100, 101, np.nan, np.nan])
    np.testing.assert_equal(seam["flag"][:3].numpy(), [1, 0, np.nan])
    filled = next(iter(odd.make_torch_dataloader(2, shuffle_row_groups=False, fill_nulls={"count": -1})))
    assert (filled["count"].dtype, filled["count"].tolist()) == (torch.int64, [-1, 1])

    def pad(frame):
        return frame.fillna(0).assign(tokens=[np.pad(row, (0, 3 - len(row))) for row in frame["tokens"]])

    arguments = {"schema_fields": ["tok.*", "count"], "shuffle_row_groups": False}
    batch = next(iter(odd.make_torch_dataloader(3, transform_spec=TransformSpec(pad), **arguments)))
    assert {name: tensor.tolist() for name, tensor in batch.items()} == {
        "count": [0, 1, 2],
        "tokens": [[0, 0, 0], [1, 0, 0], [2, 2, 0]],
    }

    spec = TransformSpec(lambda frame: frame[4:].assign(again=frame["the `word`"].tolist()[4:]))
    batch = next(iter(odd.make_torch_dataloader(3, 1, transform_spec=spec, **arguments | {"schema_fields": ["the.*"]})))
    assert batch["the `word`"] == batch["again"] == [None, *WORDS[:2]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cur_shard": 0}, "give both"),
        ({"cur_shard": 2, "shard_count": 2}, "count shards from 0"),
        ({"schema_fields": ["labels"]}, "did you mean 'label'"),
        ({"schema_fields": "id"}, "must be a list"),
        ({"predicate": lambda row: True}, "flightsrv.predicates"),
        ({"predicate": in_set([1], "idd")}, "did you mean"),
        ({"filters": [("id", "~", 1)]}, "the operator '~'"),
        ({"cache_type": "local-disk"}, "cache_type='local-disk' is not supported"),
        ({"rowgroup_selector": object()}, "choose rows with predicate="),
        ({"storage_options": {"key": "hidden"}}, "^storage_options= is not supported"),
        ({"transform_spec": len}, "must be a flightsrv.TransformSpec"),
        ({"num_epochs": 0}, "at least 1"),
        ({"shufle_rows": True}, "did you mean 'shuffle_rows'"),
    ],
)
def test_what_cannot_be_honoured_is_an_error(data, arguments, message):
    with pytest.raises((InputError, TypeError), match=message):
        data.make_torch_dataloader(**arguments)


def test_a_batch_reader_and_its_loaders(url):
    with make_batch_reader(url, ["id", "x"], cache_type="null") as reader:
        assert reader.schema.x == reader.schema.fields["x"] == UnischemaField("x", np.float64, (4,))
        first = list(reader)
        assert first[0]._fields == ("id", "x")
        assert (reader.last_row_consumed, list(reader)) == (True, [])
        reader.reset()
        assert sorted(ids(first)) == sorted(ids([next(reader)])) == ALL
        with pytest.raises(flightsrv.Error, match="read to its end"):
            reader.reset()
    with pytest.raises(flightsrv.Error, match="has stopped"):
        next(reader)

    def stored():
        return make_batch_reader([f"{url}/part-0.parquet"], shuffle_row_groups=False)

    with DataLoader(stored(), batch_size=10) as loader:
        assert ids(loader) == ALL
    assert next(iter(DataLoader(stored(), 2, collate_fn=lambda rows: [row["id"] for row in rows]))) == [0, 1]
    assert next(iter(BatchedDataLoader(stored(), 2, transform_fn=len))) == {"id": 2, "x": 2, "label": 2}


def test_one_row_group_keeps_its_order(tmp_path):
    pq.write_table(pa.table({"id": ALL}), tmp_path / "0.parquet")
    assert ids(make_batch_reader(tmp_path)) == epoch(make_spark_converter(tmp_path)) == ALL
    assert ids(DataLoader(make_batch_reader(tmp_path), 10, shuffling_queue_capacity=20)) != ALL


def test_a_struct_is_left_out_unless_it_is_named(tmp_path):
    url = written(tmp_path, id=[1, 2], pair=[{"n": 3}, {"n": 4}])
    with pytest.warns(
        UserWarning,
        match=r"\[.pair.\] are left out; .* name them in schema_fields",
    ):
        assert next(make_batch_reader(url))._fields == ("id",)
    (batch,) = DataLoader(make_batch_reader(url, ["id", "pair"]), 2)
    assert batch["pair.n"].tolist() == [3, 4]
    assert next(make_batch_reader(url, ["id", "pair"]))._fields == ("id",)
    spec = TransformSpec(lambda frame: frame.assign(n=frame["pair.n"]))
    assert next(make_batch_reader(url, transform_spec=spec))._fields == ("id", "n")


def test_a_graph_of_tensorflow_1_iterates(data):
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default(), data.make_tf_dataset(ROWS) as dataset, tf.Session() as session:
        assert (dataset.output_types.x, dataset.output_shapes.x.as_list()) == (tf.float32, [None, 4])
        initializable = dataset.make_initializable_iterator()
        session.run(initializable.initializer)
        derived = dataset.unbatch().batch(ROWS).make_one_shot_iterator()
        for iterator in (dataset.make_one_shot_iterator(), initializable, derived):
            assert sorted(session.run(iterator.get_next()).id) == ALL


def test_a_data_loader_fn_makes_the_loader(data):
    with data.make_torch_dataloader(10, 1, shuffling_queue_capacity=5, data_loader_fn=BatchedDataLoader) as loader:
        assert (type(loader), loader.batch_size, loader.shuffling_queue_capacity) == (BatchedDataLoader, 10, 5)
        assert sorted(ids(loader)) == ALL
    assert loader.reader.stopped


def test_tensorflow_gets_namedtuples_and_keras_trains(data, odd, url):
    import keras
    import tensorflow as tf

    from flightsrv.tf_utils import make_petastorm_dataset

    model = keras.Sequential([keras.Input((2, 2)), keras.layers.Flatten(), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    spec = TransformSpec(lambda f: f.assign(x=[x.reshape(2, 2) for x in f["x"]]), [("x", np.float32, (2, 2), False)])
    with data.make_tf_dataset(transform_spec=spec) as dataset:
        assert dataset.element_spec._fields == ("id", "label", "x")
        assert dataset.element_spec.x == tf.TensorSpec((None, 2, 2), tf.float32)
        assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY
        assert sorted(ids(dataset.take(4))[:ROWS]) == ALL
        model.fit(dataset.map(lambda row: (row.x, row.label)), steps_per_epoch=len(data) // 32, epochs=2, verbose=0)
    assert model.optimizer.iterations == 6

    with odd.make_tf_dataset(50, num_epochs=1, schema_fields=["id", "price", "tokens"]) as dataset:
        assert len(dataset) == 3
        assert sorted(ids(dataset)) == ALL
        assert all((batch.price.numpy() * 4 == batch.id.numpy()).all() for batch in dataset)
    with pytest.raises(InputError, match="give the columns Python names"):
        odd.make_tf_dataset()
    with make_batch_reader(url) as reader:
        assert sorted(ids(make_petastorm_dataset(reader).unbatch().batch(7))) == ALL


def test_a_dataset_outlives_its_process_and_another_process_cannot_delete_it(tmp_path):
    url, cache = written(tmp_path / "rows", id=ALL), str(tmp_path / "cache")
    ours = make_spark_converter(url, compression_codec="GZIP", dtype=None, cache=cache)
    program = f"""if True:
        from flightsrv.spark import make_spark_converter
        theirs = make_spark_converter({url!r}, 1024, "snappy", None, cache={cache!r})
        assert theirs.id == {ours.id!r} and theirs.cached
        theirs.delete()
        theirs.delete()
        print(make_spark_converter({url!r}, cache={cache!r}).id)
    """
    left = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.strip()
    assert len(flightsrv.open(left, cache=cache)) == ROWS
    assert sorted(epoch(ours)) == ALL
    ours.delete()
    with pytest.raises(flightsrv.NotFoundError, match="convert its source again"):
        epoch(ours)
    assert pq.read_table(tmp_path / "rows").num_rows == ROWS
    with pytest.raises(InputError, match="compression_codec='rar' is unknown"):
        make_spark_converter(url, compression_codec="rar")


def test_bytes_are_padded_with_bytes_where_two_epochs_meet(tmp_path):
    pq.write_table(pa.table({"files": [[b"a"], [b"b", b"c"], [b"d"]]}), tmp_path / "0.parquet")
    with DataLoader(make_batch_reader(tmp_path, num_epochs=2, shuffle_row_groups=False), 2) as loader:
        assert [batch["files"] for batch in loader][1] == [[b"d", b""], [b"a", b""]]
