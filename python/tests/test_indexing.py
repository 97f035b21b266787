"""Rows by index, and views."""

import datetime as dt
import json
import multiprocessing
import os
import pickle
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from harness import Server
from samples import VECTOR, rows, take

import flightsrv
from flightsrv import InputError

CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hé"}]


def plain(value):
    """Shows which lists are arrays, and of what."""
    if isinstance(value, np.ndarray):
        assert value.flags.writeable
        return value.dtype.name, value.shape, value.tolist()
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    return [plain(inner) for inner in value] if isinstance(value, list) else (type(value), value)


def ids_of(data):
    return [row["id"] for row in data]


def test_rows_are_as_they_were_written():
    written = [
        {
            "n": 1,
            "score": 0.5,
            "flag": True,
            "text": "é",
            "file": b"\xff",
            "price": Decimal("1.50"),
            "at": dt.datetime(2020, 1, 2, 3),
            "messages": CHAT,
            "words": ["a", "b"],
            "meta": {"tags": ["x"], "box": np.array([1.0, 2.0]), "inner": {"n": 2}},
            "objects": [{"box": np.array([1, 2], np.int16)}],
            "pixels": np.arange(6, dtype=np.uint8).reshape(2, 3),
            "tokens": np.array([5, 6, 7], np.int32),
            "points": np.ones((3, 2), np.float16),
            "image": np.ones((2, 5), np.float32),
            "jagged": [np.array([1]), np.array([2, 3])],
            "bits": np.array([True, False]),
            "gaps": [1, None],
        },
    ]
    written += [
        written[0]
        | dict.fromkeys(["n", "text", "meta", "tokens", "at"])
        | {"messages": [], "points": np.ones((0, 2), np.float16), "image": np.ones((3, 1), np.float32)}
        | {"jagged": np.array([[4], [5]]), "gaps": np.array([1, 2, 3])}
    ]
    data = flightsrv.make_converter(written, shapes={"points": (None, 2)})
    assert plain(data[0]) == plain(written[0])
    assert plain(data[[1, 0]]) == plain(written[::-1])
    assert plain(data[1]) == plain(written[1])
    assert plain(list(data)) == plain(list(data.rows())) == plain(written)


def test_maps_and_sparse_vectors():
    maps = pa.array([[("a", 1)], None, [("a", 1), ("a", 2)], []], pa.map_(pa.string(), pa.int64()))
    vectors = pa.array([{"type": 0, "size": 2, "indices": [1], "values": [2.0]}] * 3 + [None], VECTOR)
    data = flightsrv.make_converter(pa.table({"map": maps, "v": vectors}), sparse="v")
    assert [row["map"] for row in data] == [{"a": 1}, None, [("a", 1), ("a", 2)], {}]
    assert plain([data[0]["v"], data[3]["v"]]) == plain([np.array([0.0, 2.0]), None])


def test_any_kind_of_index(numbers, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert ids_of(numbers) == list(range(103))
    assert [numbers[i]["id"] for i in (0, -1, np.int8(5), np.array(6))] == [0, 102, 5, 6]
    for index in ([3, 1, 3], np.array([3, -102, 3]), (3, 1, 3)):
        assert ids_of(numbers[index]) == ids_of(numbers.__getitems__(index)) == [3, 1, 3]
    assert [ids_of(numbers[index]) for index in (slice(2, 5), slice(None, 99, -2), slice(200, 300), [])] == [
        *([2, 3, 4], [102, 100], [], [])
    ]
    for index in (103, -104, [0, 103]):
        with pytest.raises(IndexError, match="the dataset has 103"):
            numbers[index]
    with pytest.raises(TypeError, match=r"write data\[0\]\['id'\]"):
        numbers["id"]
    for index in (1.0, np.ones(103, bool), None, [[1]]):
        with pytest.raises(TypeError, match="is an integer"):
            numbers[index]


def test_a_batch_of_indices_is_one_call_and_a_long_list_fits_a_servers_limit(tmp_path):
    with Server(tmp_path / "cache") as server:
        data = flightsrv.make_converter({"id": np.arange(200_000)}, server=server.uri)
        assert ids_of(data[::-1]) == list(range(200_000))[::-1]
        data[[5, 150_000, 9]]
        server.action("version")
        assert server.log.read_text().count("DoGet") <= 4 + 1


def fetch_often(data):
    found = [data[i]["id"] for i in range(40)]
    with open(f"/proc/self/task/{os.getpid()}/children") as children:
        return found, len(children.read().split())


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_by_index_while_their_parent_streams(numbers, method):
    large = flightsrv.make_converter({"x": np.zeros((200, 30_000), np.float32)})
    stream = iter(large.make_reader(batch_size=1, shared_memory=False))
    next(stream)
    with multiprocessing.get_context(method).Pool(1) as pool:
        found, helpers = pool.apply(fetch_often, [numbers.filter("id > 2")])
    assert (found, helpers) == (list(range(3, 43)), method == "fork")


@pytest.mark.frameworks
def test_grain_takes_a_converter(numbers):
    import grain

    batches = grain.MapDataset.source(numbers.filter("id < 20")).shuffle(1).map(lambda row: row["x"]).batch(8)
    found = np.concatenate(list(batches.to_iter_dataset()))
    assert (found.shape, sorted(found[:, 0, 0])) == ((20, 2, 3), list(range(20)))


def test_a_filter_gives_a_view(numbers):
    view = pickle.loads(pickle.dumps(numbers.filter("id % 2 == 1 or id == 0").filter("id > 90")))
    assert (len(view), view[1]["id"], ids_of(view)) == (6, 93, list(range(91, 103, 2)))
    assert (view.id, view.schema, "6 of 103 rows" in repr(view)) == (numbers.id, numbers.schema, True)
    assert sorted(rows(view.make_reader())) == ids_of(view)
    assert sorted(rows(view.make_reader(filter="id < 95 or id == 2"))) == [91, 93]
    assert len(flightsrv.make_converter({"a)": [")", "("]}).filter("true").filter("`a)` == ')'")) == 1
    assert (len(numbers.filter("id < 0")), list(numbers.filter("id < 0"))) == (0, [])
    for refused, message in [
        (view.delete, "call delete.. on the dataset"),
        (lambda: view.file_urls, "no files of its own"),
        (lambda: view.filter(lambda row: True), "is an expression"),
        (lambda: view.filter("id < 5) or (id > 5"), "closes nothing"),
        (lambda: view.make_reader(filter="id < 5) or (id > 5"), "closes nothing"),
        (lambda: flightsrv.mix({view: 1}).make_reader(filter="id < 5) or (id > 5"), "filter"),
        (lambda: view.filter("idd > 1"), "did you mean"),
        (lambda: view.split([80, 20]), "adding up to at most 1"),
        (lambda: view.split(0.8), "each part's share"),
        (lambda: view.split([1], column="x"), "integers or text"),
    ]:
        with pytest.raises(InputError, match=message):
            refused()
    assert len(numbers[:]) == 103


@pytest.mark.parametrize(
    "columns", [(None, None), (None, "id"), ("user", None), ("user", "id"), ("id", "user", "id")], ids=str
)
def test_splits_of_splits_share_out_their_rows(columns):
    whole = flightsrv.make_converter({"id": np.arange(8000), "user": np.arange(8000) // 3 + 10_000})
    for column in columns:
        parts = whole.split([0.25, 0.5, 0.25], column=column)
        assert sorted(row for part in parts for row in ids_of(part)) == ids_of(whole)
        assert [len(part) / len(whole) for part in parts] == pytest.approx([0.25, 0.5, 0.25], abs=0.04)
        split = {"column": column or columns[0] or "_row", "fractions": [0.25, 0.5, 0.25], "index": 2}
        assert sorted(rows(whole.make_reader(split=split))) == ids_of(parts[2])
        if "user" in (column, columns[0]) and column != "id":
            assert not {row["user"] for row in parts[0]} & {row["user"] for row in parts[1]}
        whole = parts[1]


def test_a_mix_of_views_draws_only_their_rows(numbers):
    train, test = numbers.split([0.5, 0.5])
    mixed = flightsrv.mix({train: 1, numbers.filter("id == 0"): 0})
    assert set(rows(mixed.make_reader())) == set(ids_of(train))
    split = {"column": "_row", "fractions": [0.5, 0.5], "index": 1}
    assert set(rows(mixed.make_reader(split=split))) == set(ids_of(train.split([0.5, 0.5])[1]))
    reopened = flightsrv.open(json.loads(json.dumps(mixed.make_reader().state_dict())))
    assert set(rows(reopened.make_reader())) == set(ids_of(train))
    state = mixed.make_reader(split=split).state_dict()
    assert rows(flightsrv.open(state).make_reader(split=split)) == rows(mixed.make_reader(split=split))
    with pytest.raises(InputError, match="other views"):
        flightsrv.mix({test: 1, numbers: 0}).make_reader().load_state_dict(state)
    with pytest.raises(TypeError, match="none has an index"):
        mixed[0]


def test_a_state_keeps_its_view(numbers):
    train, test = numbers.split([0.8, 0.2], column="id")
    reader = train.make_reader(batch_size=10)
    between = json.loads(json.dumps(reader.state_dict()))
    take(reader, 2)
    resumed = flightsrv.open(reader.state_dict()).make_reader(batch_size=10)
    resumed.load_state_dict(reader.state_dict())
    assert rows(resumed) == rows(train.make_reader())[20:]
    for other in (numbers, test):
        with pytest.raises(InputError, match="is of a view"):
            other.make_reader().load_state_dict(between)
