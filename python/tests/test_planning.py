"""The stages of an epoch, through the readers."""

import datetime
import json
import pickle
import subprocess
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from samples import NULLS, ids, rows, take

import flightsrv
from flightsrv import InputError, make_converter
from flightsrv._binary import find

PACK = {"column": "tokens", "length": 8}
BUDGET = {"column": "tokens", "budget": 12}


@pytest.fixture(scope="module")
def others():
    """Has ids from 1000, tokens of another dtype, and no x."""
    numbers = np.arange(1000, 1040)
    return make_converter({"id": numbers, "tokens": [np.full(i % 7, i, np.int16) for i in numbers]}, name="others")


def listed(batches):
    return [{name: np.asarray(array).tolist() for name, array in batch.items()} for batch in batches]


@pytest.mark.parametrize(
    "stages",
    [
        {"filter": "id % 3 == 0", "pad": {"tokens": {"multiple": 3, "value": -1}}, "row_index": True},
        {"split": {"column": "id", "fractions": (0.5, 0.5), "index": np.int64(1)}, "weights": "id", "epoch_length": 90},
        {"pack": PACK, "transforms": {"cast": {"tokens": np.int64}, "drop": "x"}},
        {"max_tokens": BUDGET, "remainder": "mask", "pad": {"tokens": {}}},
        {"max_tokens": BUDGET, "weights": "id"},
        {"ngram": {"length": 3, "stride": 2}},
        {"balance": "id", "pack": PACK | {"length": 3, "cut": True}},
    ],
    ids=lambda stages: " ".join(stages),
)
def test_every_framework_gives_the_same_steps_and_resumes_them(numbers, stages):
    options = (
        stages | {"shard": 1, "shards": 2, "num_epochs": 2} | ({} if "max_tokens" in stages else {"batch_size": 4})
    )
    reader = numbers.make_reader(**options)
    length, want = len(reader), listed(reader)
    assert len(want) == length == len(numbers.make_reader(**options | {"shard": 0}))
    stopped = numbers.make_torch_dataloader(**options, num_workers=2)
    assert listed(take(stopped, 3)) == want[:3]
    state = json.loads(json.dumps(stopped.state_dict()))
    stopped.close()
    for resumed in (numbers.make_torch_dataloader(**options), numbers.make_tf_dataset(**options)):
        assert len(resumed) == length
        resumed.load_state_dict(state)
        assert listed(iter(resumed)) == want[3:]


def test_a_padded_column_is_an_array_with_the_servers_lengths(numbers):
    reader = numbers.make_reader(batch_size=3, shuffle=False, pad={"tokens": {"value": -1}}, columns=["tokens"])
    assert listed(take(reader, 1)) == [{"tokens": [[-1, -1], [1, -1], [2, 2]], "tokens_length": [0, 1, 2]}]
    assert [field.batch_shape for field in reader.schema.values()] == [(None, None), (None,)]
    options = {"label": "tokens", "pad": {"tokens": {"length": 4}}, "row_index": True, "remainder": "mask"}
    x, y, weight = next(iter(numbers.make_reader(**options)))
    assert (list(x), y.shape, weight.sum()) == (["id", "x"], (32, 4), 32)
    empty = list(numbers.make_reader(max_tokens=BUDGET, pad={"tokens": {}}, remainder="exact", shards=99, shard=98))
    assert [batch["tokens"].shape for batch in empty] == [(0, 0)]


def test_nulls_that_the_server_removes_are_no_error():
    data = make_converter(NULLS)
    for options, want in [
        ({"filter": "count != null"}, [1, 3]),
        ({"transforms": [{"fill_nulls": {"count": -1, "score": np.nan}}]}, [1, -1, 3]),
    ]:
        assert next(iter(data.make_reader(shuffle=False, **options)))["count"].tolist() == want
    with pytest.raises(InputError, match="column 'n' has nulls"):
        data.make_reader(transforms=[{"rename": {"count": "n"}}])


def test_a_mix_resumes_with_other_weights_and_shards(numbers, others):
    mixed = pickle.loads(pickle.dumps(flightsrv.mix({numbers: 1, "others": 1})))
    assert (len(mixed), "'others': 1" in repr(mixed)) == (143, True)
    with pytest.raises(InputError, match='dataset "others" has no column "x"'):
        mixed.make_reader()
    first = mixed.make_reader(batch_size=10, columns="id")
    before = rows(take(first, 4))
    state = json.loads(json.dumps(first.state_dict()))
    assert sum(row >= 1000 for row in before) == 20

    reopened = flightsrv.open(state).make_reader(batch_size=10, columns="id")
    reopened.load_state_dict(state)
    assert before + rows(reopened) == rows(numbers.make_reader(mix={numbers: 1, others: 1}, columns="id"))
    after = []
    for shard in range(3):
        sources = [{"dataset": numbers, "weight": 0.8}, {"dataset": others.id, "weight": 0.2}]
        reader = flightsrv.mix(sources).make_reader(columns="id", shard=shard, shards=3, remainder="exact")
        reader.load_state_dict(state)
        after += rows(reader)
    assert sum(row >= 1000 for row in after) in (20, 21)
    assert Counter(Counter(before + after).values()) in ({1: 141, 2: 1}, {1: 143})
    with pytest.raises(InputError, match=r"flightsrv.open\(state\)"):
        numbers.make_reader().load_state_dict(state)


def test_a_mix_goes_back_to_a_dataset_whose_name_has_moved(others):
    make_converter({"id": [1, 2, 3], "tokens": [[1], [], []]}, name="moving-part")
    mixed = flightsrv.mix({"moving-part": 1, others: 9})
    assert (mixed.schema["tokens"].dtype, mixed.schema["tokens"].max_shape) == ("int64", (6,))
    first = mixed.make_reader(batch_size=4)
    take(first, 2)
    state = first.state_dict()
    make_converter({"id": [7, 8], "tokens": [[1], []]}, name="moving-part")
    reader = flightsrv.mix({"moving-part": 1, others: 9}).make_reader(batch_size=4)
    with pytest.warns(Warning, match="has moved"):
        reader.load_state_dict(state)
    assert reader.state_dict() == state
    assert ids(reader) == ids(mixed.make_reader(batch_size=4))[2:]


def test_a_state_is_refused_once_the_classes_have_other_numbers():
    def reader(words):
        return make_converter({"s": [{"word": word} for word in words]}, name="words").make_reader(
            transforms={"encode": "s.word"}
        )

    state = reader(["cat", "dog"]).state_dict()
    grown = reader(["cat", "dog", "ant"])
    assert grown.schema["s.word"].classes == ("ant", "cat", "dog")
    with pytest.raises(InputError, match=r"or classes when the state was saved.*flightsrv.open\(state\)"):
        grown.load_state_dict(state)


def test_features_choose_among_the_columns_of_a_mix(numbers, others):
    mixed = flightsrv.mix({numbers: 1, others: 1})
    x, y = next(iter(mixed.make_reader(features=["tokens", "tokens_length"], label="id")))
    assert x["tokens"].sum(axis=1).tolist() == (y * x["tokens_length"]).tolist()
    with pytest.raises(InputError, match='"others" has no column "x"'):
        mixed.make_reader(label="id")
    with pytest.raises(InputError, match='did you mean "tokens"'):
        mixed.make_reader(features="tokns")
    nested = flightsrv.mix({make_converter({"m": [{"k": 7}], name: [0]}): 1 for name in "ab"})
    assert [batch.tolist() for batch in nested.make_reader(features="m.k")] == [[7, 7]]
    assert [numbers.schema[name].mean_length for name in ("id", "x", "tokens")] == [None, 2, 203 / 103]


def test_a_missing_label_does_not_pass_for_a_class():
    data = make_converter({"s": ["cat", None, "dog"]})
    with pytest.raises(InputError, match=r"pass fill_nulls={'s': -1}"):
        data.make_reader(transforms={"encode": "s"}, fill_nulls=0)


def test_nulls_are_settled_in_one_round():
    day = datetime.date(2020, 1, 2)
    data = make_converter({"a": [1, None], "b": [True, None], "c": [0.5, None], "d": [day, None]})
    with pytest.raises(InputError, match=r"and so does 'b'; pass fill_nulls={'a': 0, 'b': 0}"):
        data.make_reader()
    with pytest.raises(InputError, match=r"pass transforms={'cast': {'a': 'float32'}} too"):
        data.make_reader(fill_nulls={"a": 0.5})
    joined = {"features": ["a", "c"], "concat": True, "shuffle": False}
    for chosen in (None, "a != 0 or a == null"):
        with pytest.raises(InputError, match=r"'c' has nulls.* pass fill_nulls={'c': 0}"):
            list(data.make_reader(**joined, filter=chosen, fill_nulls={"a": 0}))
    for fill in (0, np.nan):
        (x,) = data.make_reader(**joined, fill_nulls={"a": 0, "c": fill})
        np.testing.assert_array_equal(x, [[1, 0.5], [0, fill]])
    (days,) = data.make_reader(features="d", fill_nulls={"d": "2020-01-02"})
    assert days.tolist() == [day, day]


def test_indexes_are_named_and_replayed_without_filler(numbers):
    batch = next(iter(numbers.make_reader(row_index=True, namedtuples=True)))
    assert batch.row.tolist() == batch.id.tolist()
    batch = numbers.make_reader(pack=PACK).replay(epoch=0, step=0)
    assert batch["_row"].tolist() == [row[:n].tolist() for row, n in zip(batch["id"], batch["id_length"], strict=True)]


def test_epochs_have_one_length_unless_an_old_state_says_otherwise(numbers, others):
    mixed = flightsrv.mix({numbers: 1, others: 1})
    options = {"pack": PACK, "batch_size": 1, "epoch_length": 50, "columns": ["tokens"]}
    reader, dataset = mixed.make_reader(**options), mixed.make_tf_dataset(**options)
    old = {key: value for key, value in reader.state_dict().items() if key != "equal_epochs"}
    assert {len(list(batches)) for batches in [reader, dataset] * 6} == {len(reader)} == {int(dataset.cardinality())}

    lengths = []
    reader.load_state_dict(old)
    for _ in range(6):
        lengths.append(len(reader))
        assert reader.steps_per_epoch == len(list(reader)) == lengths[-1]
        reader.load_state_dict(reader.state_dict())
    assert len(set(lengths)) > 1
    dataset.load_state_dict(old)
    assert [sum(1 for _ in dataset) for _ in range(6)] == lengths


def test_a_step_is_replayed_from_python_and_from_the_command(numbers):
    options = {"batch_size": 4, "shards": 2, "seed": 9, "filter": "id > 2"}
    epochs = [ids(numbers.make_reader(**options, shard=shard, epoch=3)) for shard in range(2)]
    loader = numbers.make_torch_dataloader(**options, shard=0, features="id")
    batch = loader.replay(epoch=3, step=7)
    assert batch["_row"].tolist() == batch["id"].tolist() == epochs[0][7]
    assert loader.replay(epoch=3, step=7, shard=1)["id"].tolist() == epochs[1][7]
    with pytest.raises(InputError, match="epoch 3 has no step 13: it has 13"):
        loader.replay(epoch=3, step=13)

    loader.set_epoch(3)
    take(loader, 5)
    same, other = (numbers.make_reader(**options | {"shard": 0, "shards": shards}) for shards in (2, 3))
    for reader in (same, other):
        reader.load_state_dict(loader.state_dict())
    want = ids(other)[1]
    assert other.replay(epoch=3, step=6)["id"].tolist() == want
    head = [find(), "head", "--json", "--request", json.dumps(other.request), "--shard", "0", "--step"]
    later = json.loads(subprocess.check_output([*head, "1", "--epoch", "4"]))
    assert [row["id"] for row in later] == ids(other)[1]
    assert [row["id"] for row in json.loads(subprocess.check_output([*head, "6"]))] == want
    assert same.replay(epoch=3, step=1)["id"].tolist() == epochs[0][1]
    with pytest.raises(InputError, match="came before this reader resumed"):
        other.replay(epoch=3, step=1)
    with pytest.warns(Warning, match="only if that run had the same options"):
        other.replay(epoch=2, step=1)


def test_a_gap_may_be_a_timedelta():
    data = make_converter(pa.table({"id": range(4), "at": pa.array([0, 60, 180, 200], pa.timestamp("s"))}))
    for gap in (datetime.timedelta(minutes=1), np.timedelta64(1, "m")):
        reader = data.make_reader(ngram={"length": 2, "time": "at", "max_gap": gap}, shuffle=False)
        assert rows(reader) == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"filter": lambda row: True}, "not a function"),
        ({"filter": "idd > 1"}, 'did you mean "id"'),
        ({"weights": np.ones(103)}, "takes the name of a column"),
        ({"transforms": print}, "pass it as transform="),
        ({"transform": [{"drop": ["x"]}]}, "go in transforms="),
        ({"max_tokens": BUDGET, "batch_size": 32}, "the budget sets the rows"),
        ({"pad": {"tokens": {"value": {1}}}}, "pad= holds"),
        ({"mix": {"others": 1}}, "does not have this dataset"),
        ({"mix": ["others"]}, "a mix is"),
    ],
)
@pytest.mark.usefixtures("others")
def test_a_bad_stage_is_refused_when_the_reader_is_made(numbers, options, cause):
    with pytest.raises(InputError, match=cause):
        numbers.make_reader(**options)
