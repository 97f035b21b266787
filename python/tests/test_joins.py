"""`concat=True` and `jagged=`. The server joins the columns, unless a function such as `dict` comes first."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pytest
from harness import Server

import flightsrv
from flightsrv import InputError, make_converter
from flightsrv._read import features

pytestmark = pytest.mark.filterwarnings("ignore:this epoch repeats")

NUMBERS = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
NUMBERS += ["float16", "float32", "float64"]
INTEGERS = NUMBERS[1:9]


def values(rng, dtype, count, nulls):
    if dtype.startswith("float"):
        drawn = np.where(rng.random(count) < 0.05, rng.choice([np.nan, np.inf, -0.0], count), rng.normal(0, 99, count))
    else:  # float32 holds even the large ones
        bits = 1 if dtype == "bool" else np.iinfo(dtype).bits - 1
        drawn = rng.integers(-(2 ** min(bits, 24)) * dtype.startswith("int"), 2 ** min(bits, 24), count)
        drawn <<= rng.integers(0, max(bits - 24, 1), count)
    return pa.array(drawn.astype(dtype), mask=rng.random(count) < nulls)


def some_null(rng, count, nulls):
    return pa.array(rng.random(count) < nulls)


def static_column(rng, rows, nulls, depth=0):
    """Numbers, within up to three fixed-size lists and structs."""
    form = rng.choice(["scalar", "scalar", "array", "struct"]) if depth < 3 else "scalar"
    if form == "scalar":
        return values(rng, rng.choice(NUMBERS), rows, nulls)
    if form == "struct":
        members = [static_column(rng, rows, nulls, depth + 1) for _ in "ab"]
        return pa.StructArray.from_arrays(members, list("ab"), mask=some_null(rng, rows, nulls))
    size = int(rng.choice([1, 3, 70, 600] if depth == 0 else [1, 2]))
    inner = static_column(rng, rows * size, nulls, depth + 1)
    return pa.FixedSizeListArray.from_arrays(inner, size, mask=some_null(rng, rows, nulls))


def id_column(rng, rows, nulls):
    form, dtype = rng.choice(["scalar", "list", "list", "pair", "member"]), rng.choice(INTEGERS[: rng.integers(3, 9)])
    if form == "scalar":
        return values(rng, dtype, rows, nulls)
    if form == "pair":
        return pa.FixedSizeListArray.from_arrays(
            values(rng, dtype, 2 * rows, nulls), 2, mask=some_null(rng, rows, nulls)
        )
    offsets = np.cumsum([0, *rng.integers(0, 5, rows)], dtype=np.int32)
    inner = values(rng, dtype, offsets[-1], nulls)
    if form == "member":
        inner = pa.StructArray.from_arrays([inner], ["id"], mask=some_null(rng, len(inner), nulls))
    return pa.ListArray.from_arrays(offsets, inner, mask=some_null(rng, rows, nulls))


def ids_in(value):
    inner = value.values() if isinstance(value, dict) else value
    return [] if value is None else [value] if isinstance(value, int) else [n for part in inner for n in ids_in(part)]


@pytest.fixture
def from_server(monkeypatch):
    """Gives a reader's batches, and fails if the reader joins any itself."""

    def read(reader):
        with monkeypatch.context() as patch:
            patch.delattr(features, "_concatenate")
            patch.delattr(features, "join_ids")
            return list(reader)

    return read


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, flightsrv.KeyedJagged):
        assert ours.keys == theirs.keys
        assert_same((ours.values, ours.lengths), (theirs.values, theirs.lengths))
    elif isinstance(ours, list | tuple):
        for a, b in zip(ours, theirs, strict=True):
            assert_same(a, b)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)
        assert np.array_equal(np.signbit(ours), np.signbit(theirs))
        assert ours.flags.writeable


def random_options(rng):
    return {
        "batch_size": int(rng.choice([7, 100, 1000])),
        "remainder": str(rng.choice(["spread", "mask", "exact"])),
        "shared_memory": bool(rng.integers(3)),
        "shards": 3,
        "shard": 2,
        "label": "y",
        "like": False,
    }


@pytest.mark.parametrize("seed", range(30))
def test_the_servers_matrix_is_the_readers(seed, from_server):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([2, 200, 2000]))
    columns = {f"c{i}": static_column(rng, rows, rng.choice([0, 0, 0.3])) for i in range(rng.integers(1, 9))}
    columns |= {f"s{i}": values(rng, rng.choice(NUMBERS), rows, rng.choice([0, 0.3])) for i in range(rng.integers(20))}
    table = pa.table(columns | {"y": np.arange(rows)})
    data = make_converter(table)
    if seed % 3 == 0 and rows > 2:
        data = flightsrv.mix({data: 2, make_converter(table.slice(rows // 2)): 1})
    options = random_options(rng) | {"concat": True, "fill_nulls": 1}
    if seed % 2:
        options["features"] = [str(name) for name in rng.permutation([*columns, "y"])]
    assert_same(from_server(data.make_reader(**options)), list(data.make_reader(**options, transform=dict)))


@pytest.mark.parametrize("seed", range(30))
def test_jagged_ids_come_key_after_key(seed, from_server):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([2, 40, 900]))
    columns = {f"c{i}": id_column(rng, rows, rng.choice([0, 0, 0.3])) for i in range(rng.integers(1, 6))}
    table = pa.table(columns | {"x": rng.random(rows), "y": np.arange(rows)})
    data, stored, keys = (
        make_converter(table),
        table.to_pydict(),
        [str(name) for name in rng.permutation(list(columns))],
    )
    if seed % 3 == 0:
        data = flightsrv.mix({data: 2, make_converter(table, compression="zstd"): 1})
    options = random_options(rng) | {"jagged": keys, "concat": True, "fill_nulls": 0}
    batches = from_server(data.make_reader(**options))
    assert batches
    for (x, ids), y, *_ in batches:
        lists = [ids_in(stored[key][row]) for key in keys for row in y]
        assert [key.removesuffix(".id") for key in ids.keys] == keys
        assert (ids.values.tolist(), ids.lengths.tolist()) == (ids_in(lists), [len(each) for each in lists])
        assert x.tolist() == [[np.float32(stored["x"][row])] for row in y]
    assert_same(batches, list(data.make_reader(**options, transform=dict)))


def test_a_large_batch_is_joined_in_pieces(from_server):
    rng = np.random.default_rng(0)
    columns = {
        "wide": rng.random((60, 20_001)),
        "n": values(rng, "int8", 60, 0.5),
        "ids": rng.integers(0, 9, (60, 5001)),
    }
    data = make_converter(columns | {"id": np.arange(60, dtype=np.int16)})
    options = {"features": ["n", "wide"], "concat": True, "jagged": ["id", "ids"], "fill_nulls": -1, "batch_size": 50}
    assert_same(from_server(data.make_reader(**options)), list(data.make_reader(**options, transform=dict)))


def test_a_table_that_is_kept_by_rows_is_joined_alike(from_server):
    """The server copies so large a table by rows during its first epochs."""
    rng = np.random.default_rng(0)
    columns = {f"{dtype} {nulls}": values(rng, dtype, 80_000, nulls) for nulls in (0, 0.2) for dtype in NUMBERS}
    data = make_converter(columns)
    options = {"label": "uint8 0", "jagged": ["int16 0.2", "int64 0", "uint64 0.2"], "concat": True}
    options |= {"fill_nulls": 1, "batch_size": 5000, "num_epochs": 4, "like": False}
    assert_same(from_server(data.make_reader(**options)), list(data.make_reader(**options, transform=dict)))


@pytest.fixture
def clicks():
    return make_converter(
        {
            "age": [30.5, None, 50.0],
            "user": pa.array([7, None, 9], pa.int16()),
            "tags": [["b", "a"], None, ["c"]],
            "y": [0, 1, 0],
        }
    )


CLICKS = {"shuffle": False, "transforms": {"encode": "tags"}, "fill_nulls": 0}


def test_the_forms_of_a_batch(clicks, from_server):
    (ids,) = from_server(clicks.make_reader(**CLICKS, jagged=["user", "tags"]))
    assert (ids.keys, ids.values.tolist(), ids.lengths.tolist()) == (
        ("user", "tags"),
        [7, 9, 1, 0, 2],
        [1, 0, 1, 2, 0, 1],
    )
    assert (ids.values.dtype, ids.lengths.dtype) == (np.int64, np.int32)
    assert_same(pickle.loads(pickle.dumps(ids)), ids)
    (((x, user), y),) = from_server(clicks.make_reader(**CLICKS, features=["age"], jagged="user", label="y"))
    assert (x["age"].tolist(), user.values.dtype, y.tolist()) == ([30.5, 0, 50], np.int32, [0, 1, 0])
    ((user, y),) = from_server(clicks.make_reader(**CLICKS, columns=["user", "y"], jagged="user", label="y"))
    assert user.values.tolist() == [7, 9]


def test_a_function_gets_the_ids_as_lists_and_may_make_others(clicks):
    def by_batch(batch):
        user = batch["user"]
        return batch | {"user": flightsrv.Ragged(user.values % 2, user.offsets), "twice": np.stack([batch["y"]] * 2, 1)}

    def by_row(row):
        return row | {"user": row["user"] % 2, "twice": [row["y"]] * 2}

    for function in ({"transform": by_batch}, {"row_transform": by_row}):
        (ids,) = clicks.make_reader(**CLICKS, **function, jagged=["user", "tags", "twice"])
        assert ids.values.tolist() == [1, 1, 1, 0, 2, 0, 0, 1, 1, 0, 0]
        assert ids.lengths.tolist() == [1, 0, 1, 2, 0, 1, 2, 2, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jagged": "age"}, "takes integers and lists of them, but 'age' is float64"),
        ({"jagged": "tags", "transforms": None}, "encode"),
        ({"jagged": "usr"}, "jagged= names 'usr'"),
        ({"jagged": "tags", "pad": {"tags": {}}}, "filler of 'tags'"),
        ({"jagged": "tags", "pack": {"column": "tags", "length": 4}}, "filler of packed rows"),
        ({"jagged": "user", "label": "user"}, "name it in only one"),
        ({"jagged": "user", "fill_nulls": {"user": 0}}, "transforms={'fill_nulls': {'user': 0}}"),
        ({"jagged": "user", "remainder": "mask"}, "nothing would mark the filler"),
    ],
)
def test_bad_options_fail_when_the_reader_is_made(clicks, options, message):
    with pytest.raises(InputError, match=message):
        clicks.make_reader(**CLICKS | options)


def test_an_id_that_int64_cannot_hold_is_an_error():
    with pytest.raises(InputError, match=f"the id {2**63} of 'id'"):
        list(make_converter({"id": np.uint64([1, 2**63])}).make_reader(jagged="id"))


def test_the_batches_before_a_bad_row_come_once_and_then_the_readers_error():
    reader = make_converter({"n": [*range(50), 2**24 + 1]}).make_reader(
        features="n", concat=True, shuffle=False, batch_size=5
    )
    seen = []
    with pytest.raises(InputError, match="concat=True joins features as float32, in which the 16777217 of 'n'"):
        seen.extend(n for x in reader for n in x[:, 0])
    assert seen == list(range(50))


def test_stages_and_fills_come_before_the_join(from_server):
    data = make_converter({"a": [0.5, None], "tokens": [[4], [5, 6, 7]], "city": ["b", "a"], "t": [True, None]})
    options = {"pad": {"tokens": {"length": 2, "truncate": True}}, "transforms": {"encode": "city"}, "shuffle": False}
    options |= {"features": ["tokens_length", "tokens", "city", "a", "t", "_row"], "concat": True, "row_index": True}
    (x,) = from_server(data.make_reader(**options, fill_nulls={"a": np.nan, "t": 0}))
    np.testing.assert_array_equal(x, [[1, 4, 0, 1, 0.5, 1, 0], [2, 5, 6, 0, np.nan, 0, 1]])


def test_the_reader_joins_what_only_it_has():
    data = make_converter({"tokens": [[4], [5, 6]], "_concat": [8, 9]})
    options = {"concat": True, "shuffle": False, "like": False, "batch_size": 3}
    (x,) = data.make_reader(**options, features=["tokens_length", "_valid"], remainder="mask", columns="tokens")
    assert x.tolist() == [[1, 1], [2, 1], [1, 0]]
    assert next(iter(data.make_reader(**options, features="_concat"))).tolist() == [[8], [9]]


def test_states_and_replays_do_not_depend_on_who_joins(numbers, from_server):
    options = {"features": ["x", "id"], "concat": True, "jagged": "tokens", "batch_size": 10, "like": False}
    theirs, ours = numbers.make_reader(**options, transform=dict), numbers.make_reader(**options)
    batches = iter(theirs)
    next(batches)
    ours.load_state_dict(theirs.state_dict())
    rest = from_server(ours)
    assert_same(rest, list(batches))
    assert ours.replay(epoch=0, step=1)["id"].tolist() == rest[0][0][:, -1].tolist()
    assert list(ours.schema) == ["id", "x", "tokens"]


@pytest.mark.frameworks
def test_jax_takes_the_ids_and_tensorflow_refuses_them(numbers):
    import jax

    ids = next(iter(numbers.make_reader(jagged=["id", "tokens"])))
    assert jax.jit(lambda ids: ids.lengths.sum())(ids) == len(ids.values)
    with pytest.raises(InputError, match='the layout "ragged"'):
        numbers.make_tf_dataset(jagged="id")


def test_a_stock_client_gets_the_joined_columns(tmp_path):
    request = {
        "dataset": "d",
        "shuffle": False,
        "concat": {"x": {"columns": ["b", "a"], "fill_nulls": {"b": -1}}},
        "jagged": {"ids": {"columns": ["user", "items"]}},
    }
    columns = {"a": [1, 2], "b": [0.5, None], "user": [7, 8], "items": [[], [3, 4, 5]], "y": [0, 1]}
    with Server(tmp_path) as server:
        make_converter(columns, name="d", server=server.uri)
        info = server.client.get_flight_info(pa.flight.FlightDescriptor.for_command(json.dumps(request)))
        (batch,) = server.client.do_get(info.endpoints[0].ticket).read_all().to_batches()
    batch.validate(full=True)
    assert (batch.schema, batch.schema.names) == (info.schema, ["y", "x", "ids", "ids_length"])
    assert batch["x"].to_numpy_ndarray().tolist() == [[0.5, 1], [-1, 2]]
    assert batch["ids"].to_pylist() == [[7, 8], [3, 4, 5]]
    assert batch["ids_length"].to_numpy_ndarray().ravel().tolist() == [1, 1, 0, 3]
