"""What a map gives, what it stores, and when it calls its function."""

import datetime
import functools
import json
import sys
import threading
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from harness import ask, run, write_shards
from tqdm import tqdm

import flightsrv


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FLIGHTSRV_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def home(tmp_path_factory, environment):
    return tmp_path_factory.mktemp("map")


@pytest.fixture(scope="module")
def data(home):
    """300 rows in three parts."""
    return flightsrv.make_converter(write_shards(home / "shards", range(3), rows=100), cache=home / "cache")


@pytest.fixture
def own_data(cache, data, home):
    return flightsrv.make_converter(home / "shards", name="data")


@pytest.fixture
def calls(tmp_path):
    """Records the ids that a function gets, in any process."""

    class Calls:
        path = str(tmp_path / "calls")

        def note(self, batch):
            with open(self.path, "a") as file:
                print(*batch["id"], file=file)

        def take(self):
            text = Path(self.path).read_text() if Path(self.path).exists() else ""
            Path(self.path).write_text("")
            return sorted(map(int, text.split()))

    return Calls()


def double(batch):
    return {"twice": [2 * i for i in batch["id"]]}


def column(data, name):
    return [np.asarray(row[name]).tolist() if isinstance(row[name], np.ndarray) else row[name] for row in data]


def stored_bytes(cache):
    return sum(path.stat().st_size for path in (cache / "parts").iterdir())


def here(data, function, **options):
    return data.map(function, **{"workers": 0, "batch_size": 20, **options})


def test_the_function_gets_what_an_index_gives_and_its_columns_are_added(data):
    def describe(batch):
        assert type(batch) is dict
        return {"seen": [repr(dict(zip(batch, row, strict=True))) for row in zip(*batch.values(), strict=True)]}

    mapped = here(data, describe)
    assert list(mapped[0]) == ["id", "x", "word", "seen"]
    assert column(mapped, "seen") == [repr(row) for row in data]
    assert column(mapped, "x") == column(data, "x")


def test_a_hit_calls_nothing_whatever_the_workers(data, calls, home, tmp_path):
    def noted(batch):
        calls.note(batch)
        return double(batch)

    first = data.map(noted, workers=2, batch_size=20)
    assert (first.cached, calls.take()) == (False, list(range(300)))
    again = here(data, noted, name="doubled")
    assert (again.cached, again.id, calls.take()) == (True, first.id, [])
    assert flightsrv.open("doubled", cache=home / "cache").id == first.id
    elsewhere = flightsrv.make_converter(home / "shards", cache=tmp_path / "other")
    assert here(elsewhere, noted).id == first.id


@pytest.mark.parametrize("view", [lambda data: data, lambda data: data.filter("id >= 50 and word != 'w'")])
def test_only_a_new_file_is_mapped(cache, tmp_path, calls, caplog, view):
    def noted(batch):
        calls.note(batch)
        return double(batch)

    def chain(**where):
        data = view(flightsrv.make_converter(tmp_path / "shards", **where))
        return data, here(here(data, noted), lambda batch: {"more": noted(batch)["twice"]})

    write_shards(tmp_path / "shards", [0, 2, 3], rows=100)
    chain()
    calls.take()
    write_shards(tmp_path / "shards", [1], rows=100)
    data, grown = chain()
    new = [i for i in column(data, "id") if 100 <= i < 200]
    assert calls.take() == sorted(2 * new)
    assert f"noted runs on {len(new)} of {len(data)} rows, because its input changed" in caplog.text
    assert column(grown, "more") == [2 * i for i in column(data, "id")]
    assert grown.id == chain(cache=tmp_path / "fresh")[1].id


def test_a_miss_says_what_changed(data, home, caplog):
    def scale(batch):
        return {"scaled": [factor * i for i in batch["id"]]}

    factor = 2
    here(data, scale)
    assert not caplog.text
    factor = 3
    assert here(data, scale)[5]["scaled"] == 15
    here(data, scale, batch_size=7)
    here(here(data, double), scale, batch_size=7)
    here(flightsrv.make_converter({"id": [1]}, cache=home / "cache"), scale)  # other data needs no explanation
    assert [record.getMessage() for record in caplog.records if "scale" in record.getMessage()] == [
        "flightsrv: scale runs on all 300 rows, because the value of factor changed",
        "flightsrv: scale runs on all 300 rows, because its batch_size changed",
        "flightsrv: scale runs on all 300 rows, because its input changed",
    ]


@pytest.mark.parametrize(
    "function",
    [
        lambda batch: {"mean": [float(image.mean()) for image in batch["image"]]},
        lambda batch: batch | {"mean": [float(image.mean()) for image in batch["image"]]},
    ],
)
def test_a_new_column_costs_only_its_own_size_and_keeps_the_order(cache, function):
    images = np.random.default_rng(0).integers(0, 256, (300, 200, 200), np.uint8)
    data = flightsrv.make_converter({"id": np.arange(300), "image": images})
    before = stored_bytes(cache)
    mapped = here(data, function, batch_size=100)
    assert stored_bytes(cache) - before < 10_000
    options = {"batch_size": 32, "seed": 3, "shuffle_window": 9 << 20, "shards": 2, "shard": 1}
    for plain, batch in zip(data.make_reader(**options), mapped.make_reader(**options), strict=True):
        assert batch["id"].tolist() == plain["id"].tolist()
        assert batch["mean"].tolist() == [images[i].mean() for i in batch["id"]]


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_columns_of_several_groups_line_up_in_every_stage(tmp_path, compression):
    data = flightsrv.make_converter(write_shards(tmp_path / "shards", range(3), rows=100), compression=compression)
    tokens = here(data, lambda batch: {"tokens": [[i] * (1 + i % 4) for i in batch["id"]]}, batch_size=7)
    mapped = here(tokens, lambda batch: {"kind": ["ab"[i % 2] for i in batch["id"]]}, columns="id", batch_size=30)
    wanted = [i for i in range(40, 300) if i % 2 and i % 4 > 1]
    assert column(mapped.filter("id >= 40 and kind == 'b' and len(tokens) > 2"), "id") == wanted
    reader = flightsrv.mix({mapped: 1, mapped.filter("id < 10"): 1}).make_reader(
        batch_size=16, columns=["id", "kind", "tokens"], pad={"tokens": {}}, transforms=[{"encode": ["kind"]}]
    )
    for batch in reader:
        assert batch["tokens"][:, 0].tolist() == batch["id"].tolist()
        assert batch["kind"].tolist() == (batch["id"] % 2).tolist()
    packed = mapped.make_reader(pack={"column": "tokens", "length": 16, "value": -1}, columns=["tokens"])
    served = np.concatenate([batch["tokens"].ravel() for batch in packed])
    assert sorted(served[served >= 0]) == [i for i in range(300) for _ in range(1 + i % 4)]


def test_many_narrow_columns_line_up_with_a_mapped_one():
    data = flightsrv.make_converter({name: np.arange(5000) for name in ("id", "a", "b", "c")})
    for batch in here(data, double, batch_size=1000).make_reader(batch_size=10):
        assert batch["twice"].tolist() == (batch["id"] + batch["c"]).tolist()


@pytest.mark.parametrize(
    ("function", "remove", "columns"),
    [
        (lambda batch: {"x": batch["id"], "new": batch["id"]}, (), ["id", "x", "word", "new"]),
        (double, "x", ["id", "word", "twice"]),
        (double, "all", ["twice"]),
        (lambda batch: {}, ["x", "id"], ["word"]),
        (lambda batch: batch | double(batch), ["x"], ["id", "word", "twice"]),
        (lambda batch: {"word": batch["word"]} | double(batch), "all", ["word", "twice"]),
        (lambda batch: {"x": batch["id"]}, ["x"], ["id", "x", "word"]),
    ],
)
def test_which_columns_stay(data, function, remove, columns):
    mapped = here(data, function, remove=remove)
    assert (list(mapped[0]), len(mapped)) == (columns, 300)
    expected = {name: column(data, name) for name in ("id", "x", "word")}
    expected |= function(expected)
    assert {name: column(mapped, name) for name in columns} == {name: expected[name] for name in columns}


@pytest.mark.parametrize("repeats", [lambda i: i % 3, lambda i: 100 <= i < 105, lambda i: 0])
def test_a_function_may_return_more_or_fewer_rows(data, repeats):
    mapped = here(data, lambda batch: {"copy": [i for i in batch["id"] for _ in range(repeats(i))]}, remove="all")
    assert column(mapped, "copy") == [i for i in range(300) for _ in range(repeats(i))]


def test_rows_that_do_not_line_up_are_refused_even_from_cached_pieces(data):
    def fewer(batch):
        return {"odd": [i for i in batch["id"] if i % 2]}

    def traded(batch):  # a piece as a whole keeps its number of rows
        return {"moved": batch["id"][1:] if batch["id"][0] % 10 == 0 else [0, *batch["id"]]}

    for function in (fewer, traded):
        for _ in range(2):
            with pytest.raises(flightsrv.InputError, match=r"line up with the column .id.; .*remove=.all."):
                here(data, function, batch_size=5)
            here(data, function, batch_size=5, remove="all")


def test_values_that_are_passed_on_keep_their_dtypes():
    data = flightsrv.make_converter({"a": np.arange(90, dtype=np.int8), "b": np.linspace(0, 1, 90, dtype=np.float32)})
    kept = here(data, lambda batch: {name: values[::2] for name, values in batch.items()})
    assert [field.dtype for field in kept.schema.values()] == ["int8", "float32"]
    wider = here(data, lambda batch: {"a": [2 * a for a in batch["a"]], "b": [b / 3 for b in batch["b"]]})
    assert column(wider, "a") == list(range(0, 180, 2))
    assert column(wider, "b") == [b / 3 for b in column(data, "b")]


@pytest.mark.parametrize("batch_size", [5, 100])
@pytest.mark.parametrize("changed", [0, 157])
def test_a_change_in_place_is_stored_wherever_it_happens(data, changed, batch_size):
    def edit(batch):
        if changed in batch["id"]:
            batch["word"][batch["id"].index(changed)] = "edited"
            batch["x"][batch["id"].index(changed)][2] = -1
        return batch

    words, arrays = column(data, "word"), column(data, "x")
    words[changed], arrays[changed][2] = "edited", -1
    mapped = here(data, edit, batch_size=batch_size)
    assert (column(mapped, "word"), column(mapped, "x")) == (words, arrays)
    assert [group.columns for group in mapped.column_groups] == [["id"], ["x", "word"]]


@pytest.mark.parametrize("where", [lambda i: i < 100, lambda i: i >= 100, lambda i: i % 10 < 5])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        (1, 2.5),
        (None, "text"),
        ([], [1.5]),
        (None, {"a": [1]}),
        ({"a": 1}, {"a": 1, "b": 2}),
        ({"a": 1}, {"a": "text"}),
        ([{"a": 1}], [{"b": 1}]),
        ("text", {"a": 1}),
        (np.ones((2, 2), np.uint8), np.ones((2, 3), np.uint8)),
        (np.ones(2, np.uint8), [None, 1]),
        (np.ones(2, np.float32), np.ones(2, np.float64)),
    ],
    ids=str,
)
def test_batches_and_pieces_may_differ_in_type(data, where, one, other):
    mapped = here(data, lambda batch: {"v": [one if where(i) else other for i in batch["id"]]}, batch_size=5)
    one, other = (value.tolist() if isinstance(value, np.ndarray) else value for value in (one, other))
    assert column(mapped, "v") == [one if where(i) else other for i in range(300)]


@pytest.mark.parametrize(
    "function",
    [
        lambda ids: {"v": np.stack([ids, ids], 1)},
        lambda ids: {"v": [(i, i) for i in ids]},
        lambda ids: pd.DataFrame({"v": [[i, i] for i in ids]}),
        lambda ids: pa.table({"v": [[i, i] for i in ids]}),
    ],
)
def test_the_forms_that_a_function_may_return(data, function):
    mapped = here(data, lambda batch: function(batch["id"]))
    assert (mapped.schema["v"].shape, column(mapped, "v")) == ((2,), [[i, i] for i in range(300)])


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda batch: None, {}, "<lambda>, on rows 0 to 19: it returns None; the function gets a batch"),
        (lambda batch: [{"a": 1}], {}, "it returns a list"),
        (lambda batch: {"n": 3}, {}, "'n' is a single int; the function gets a batch"),
        (lambda row: {"m": [{"content": row["word"]}]}, {"remove": "all"}, "holds the whole list of 'word'"),
        (lambda batch: {"a": [i or "" for i in batch["id"]]}, {}, "rows 0 to 1: column 'a': it mixes"),
        (lambda batch: {"a": [1], "b": [1, 2]}, {}, "1 values of 'a', but 2 of 'b'"),
        (lambda batch: {"a": [object for _ in batch["id"]]}, {}, "on row 0: column 'a'"),
        (lambda batch: {"ab"[batch["id"][0] >= 100]: batch["id"]}, {}, "column .a. for only one of rows 0 to 19 and"),
        (lambda batch: {"ab"[batch["id"][0] % 2]: batch["id"]}, {"batch_size": 5}, "'a' for only one of rows 5 to 9"),
        (lambda batch: {"a": [i if i < 200 else "" for i in batch["id"]]}, {}, "as int64 for rows 0 to 19, but as str"),
        (
            lambda batch: {} if 120 in batch["id"] else double(batch),
            {},
            "rows 120 to 139, the function returns more or",
        ),
        (lambda batch: {}, {"remove": "all"}, "returns no column"),
        (lambda batch: batch["nothing"], {"on_error": "skip"}, "every row, and on the first with KeyError: 'nothing'"),
        (double, {"columns": ["idd"]}, "no column 'idd' for columns=; did you mean 'id'"),
        (double, {"remove": "y"}, "no column 'y' for remove="),
        (double, {"batch_size": 0}, "batch_size= must be"),
        (double, {"workers": -1}, "workers= must be"),
        (double, {"on_error": "ignore"}, "on_error= must be"),
        (double, {"executor": "dask", "workers": None}, "executor= is 'dask'"),
        (double, {"name": "a" * 64}, "name="),
        ("double", {}, "map takes a function"),
    ],
)
def test_mistakes_are_named_and_publish_nothing(data, home, function, options, message):
    before = set((home / "cache" / "manifests").iterdir())
    with pytest.raises(flightsrv.InputError, match=message):
        here(data, function, **options)
    assert set((home / "cache" / "manifests").iterdir()) == before


@pytest.mark.parametrize("workers", [0, 1])
def test_an_error_names_the_row_and_skipping_it_keeps_the_finished_pieces(data, calls, workers, home):
    cache = home / "cache"

    def invert(batch):
        calls.note(batch)
        return {"inverse": [1 / ((i - 213) * (i - 214) * (i - 299)) for i in batch["id"]]}

    with pytest.raises(flightsrv.MapError, match=r"invert failed on row 213, with ZeroDivisionError") as caught:
        here(data, invert, workers=workers)
    assert (caught.value.row, type(caught.value.__cause__)) == (213, ZeroDivisionError)
    calls.take()
    mapped = here(data, invert, workers=workers, on_error="skip", name="inverted")
    assert min(calls.take()) == 200
    ids = [i for i in range(300) if i not in (213, 214, 299)]
    assert column(mapped, "id") == ids
    assert column(mapped, "inverse") == invert({"id": ids})["inverse"]
    assert column(mapped, "x") == column(data[ids], "x")
    reopened = flightsrv.open("inverted", cache=cache)
    assert (reopened.skipped, list(reopened.skipped_rows)) == (3, [213, 214, 299])
    assert "row 213: ZeroDivisionError: division by zero" in run("inspect", "inverted", "--cache", cache).stdout
    assert mapped.column_groups[0].file_urls[:2] == data.file_urls[:2]  # only the part that lost rows is copied
    with pytest.raises(flightsrv.MapError):
        here(data, invert)


def test_a_retry_maps_only_the_pieces_that_skipped_rows(data, calls):
    def fetch(batch):
        calls.note(batch)
        if 7 in batch["id"] or (sys.getrecursionlimit() == outage and 250 in batch["id"]):
            raise OSError
        return {"text": ["\ud800" if i == 8 else "fine" for i in batch["id"]]}

    outage = sys.getrecursionlimit()
    assert list(here(data, fetch, on_error="skip").skipped_rows) == [7, 8, 250]
    calls.take()
    try:
        sys.setrecursionlimit(outage + 1)
        hit = here(data, fetch, on_error="skip")
        assert (hit.cached, hit.skipped, calls.take()) == (True, 3, [])
        retried = here(data, fetch, on_error="retry")
    finally:
        sys.setrecursionlimit(outage)
    assert set(calls.take()) == {*range(20), *range(240, 260)}
    assert column(retried, "id") == [i for i in range(300) if i not in (7, 8)]
    assert here(data, fetch, on_error="skip").id == retried.id


@pytest.mark.parametrize(
    "join",
    [
        lambda ids, _: ids + [9],  # noqa: RUF005
        lambda ids, _: [9] + ids[:1],  # noqa: RUF005
        lambda ids, other: ids + other["ids"],
        lambda ids, _: sum([ids], []),  # noqa: RUF017
    ],
)
def test_tokens_are_never_added_up_in_place_of_being_joined(join):
    data = flightsrv.make_converter({"ids": [[1, 2], [3]], "other": [{"ids": [4, 5]}, {"ids": [6]}]})
    with pytest.raises(flightsrv.InputError, match=r"to join them, write \[\*a, \*b\]"):
        here(data, lambda batch: {"v": list(map(join, *batch.values()))}, on_error="skip")
    mapped = here(data, lambda batch: {"v": [[*ids + 1, ids.sum(), np.add(ids, ids)[0]] for ids in batch["ids"]]})
    assert column(mapped, "v") == [[2, 3, 3, 2], [4, 3, 6]]


@pytest.mark.parametrize("columns", ["_row", ["id", "_row"]])
def test_a_function_gets_each_rows_index_even_where_the_input_repeats(columns):
    data = flightsrv.make_converter({"id": np.arange(400)}).filter("id >= 100")
    same = here(data, lambda batch: {"id": [0] * len(batch["id"])})
    numbered = here(same, lambda batch: batch | {"index": list(batch["_row"])}, columns=columns)
    assert list(numbered) == [{"id": 0, "index": i} for i in range(300)]
    assert column(here(same, double), "twice") == [0] * 300  # these pieces all have one key


def test_a_slow_map_after_a_quick_one_still_has_many_pieces():
    data = here(flightsrv.make_converter({"id": np.arange(900)}), double, batch_size=1000, remove="all")
    slow = here(data, lambda batch: {"v": batch["twice"]}, batch_size=4)
    assert [len(group.file_urls) for group in slow.column_groups] == [1, 8]


def test_an_option_of_hugging_faces_names_its_replacement(data):
    with pytest.raises(TypeError, match="no argument 'num_proc'; pass workers="):
        data.map(double, num_proc=2)


def test_an_error_of_a_whole_batch_blames_no_row(data):
    def limited(batch):
        if len(batch["id"]) > 10:
            raise RuntimeError("out of memory")
        return double(batch)

    with pytest.raises(flightsrv.MapError, match=r"rows 0 to 19, .*lower batch_size=") as caught:
        here(data, limited)
    assert caught.value.row is None


def test_a_view_is_mapped_with_every_kind_of_column():
    ids = np.arange(120)
    table = {
        "id": ids,
        "flag": [None if i % 3 else i % 2 == 0 for i in ids],
        "image": [np.full((i % 3 + 1, i % 2 + 1), i, np.uint8) for i in ids],
        "fixed": [None if i == 7 else np.full((2, 2), i, np.float16) for i in ids],
        "nested": [{"a": [i] * (i % 2), "b": {"c": str(i)}} for i in range(120)],
        "free": [{str(i % 3): i} for i in range(120)],
        "when": [datetime.datetime(2020, 1, 1 + i % 9, tzinfo=datetime.timezone.utc) for i in range(120)],
        "price": [Decimal(i) / 4 for i in range(120)],
        "pairs": pa.array([[("k", i)] for i in range(120)], pa.map_(pa.string(), pa.int8())),
        "nothing": [None] * 120,
    }
    data = flightsrv.make_converter(table)
    for view in [*data.split([0.7, 0.3]), data.filter("id == 7"), data.filter("id < 0")]:
        mapped = here(view, double)
        assert [repr(row) for row in mapped] == [repr(row | {"twice": 2 * row["id"]}) for row in view]
        for name, field in view.schema.items():
            assert (mapped.schema[name].dtype, mapped.schema[name].shape) == (field.dtype, field.shape)


def test_a_view_keeps_its_classes(tmp_path):
    for i, name in enumerate(["cat", "dog", "dog"]):
        (tmp_path / "pets" / name).mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / "pets" / name / f"{i}.npy", np.zeros(2))
    dogs = flightsrv.make_converter(tmp_path / "pets", per_file=True).filter("label == 1")
    assert here(dogs, lambda batch: {"y": batch["label"]}).schema["label"].classes == ("cat", "dog")


def test_check_finds_what_the_key_cannot(data, calls, monkeypatch):
    def outside(batch):
        calls.note(batch)
        return {"v": [i + 0.5 * (i >= sys.getswitchinterval() * 1000) for i in batch["id"]]}

    def centred(batch):
        return {"v": np.array(batch["id"]) - np.mean(batch["id"])}

    interval = sys.getswitchinterval()
    try:
        sys.setswitchinterval(1)
        here(data, outside, check=True)
        assert len(calls.take()) == 300
        assert here(data, outside, check=True).cached
        assert len(calls.take()) == 12
        sys.setswitchinterval(0.05)
        with pytest.raises(flightsrv.InputError, match=r"in row 140, 'v' was 140.0 and is now 140.5\. .*version="):
            here(data, outside, check=True)
        assert here(data, outside, check=True, version=2)[140]["v"] == 140.5
    finally:
        sys.setswitchinterval(interval)
    for function, remove in [(centred, ()), (lambda batch: {"v": batch["id"][10::2]}, "all")]:
        assert [here(data, function, remove=remove, check=True).cached for _ in range(2)] == [False, True]


def test_workers_see_the_users_modules_as_this_process_does(data, tmp_path, monkeypatch):
    (tmp_path / "my_settings.py").write_text("OFFSET = 0\ndef shift(i):\n    return i + OFFSET\n")
    monkeypatch.syspath_prepend(tmp_path)
    import my_settings

    my_settings.OFFSET = 1000
    (tmp_path / "my_settings.py").write_text("def shift(i):\n    return -1\n")

    @functools.cache
    def model():
        return my_settings.shift

    mapped = data.map(lambda batch: {"v": list(map(model(), batch["id"]))}, workers=1)
    assert column(mapped, "v") == list(range(1000, 1300))

    def importing(batch):
        import my_settings

        return {"v": [my_settings.OFFSET] * len(batch["id"])}

    (tmp_path / "my_settings.py").write_text("OFFSET = 7\n")
    with pytest.raises(flightsrv.InputError, match=r"not the same in a worker \(the value of my_settings.OFFSET"):
        data.map(importing, workers=1)
    my_settings.OFFSET = 7
    assert data.map(importing, workers=1)[0]["v"] == 7


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("memo", ["cache", "cached_property"])
def test_what_was_loaded_from_an_older_file_is_not_used(data, tmp_path, memo, workers):
    path = tmp_path / "offset.txt"
    path.write_text("0")

    class Holder:
        @functools.cached_property
        def offset(self):
            return int(path.read_text())

    holder, load = Holder(), functools.cache(lambda: int(path.read_text()))
    function = {"cache": lambda batch: {"v": [load()]}, "cached_property": lambda batch: {"v": [holder.offset]}}[memo]
    for offset, is_cached in [(1, False), (2, False), (2, True)]:
        load()  # as a user tries it out
        path.write_text(str(offset))
        mapped = data.map(function, remove="all", workers=workers, check=True)
        assert (mapped[0]["v"], mapped.cached) == (offset, is_cached)


def test_a_function_with_its_own_progress_bar_runs_in_workers(data):
    def counted(batch):
        bar.update()
        return double(batch)

    with tqdm(total=3) as bar:
        assert data.map(counted, workers=1)[3]["twice"] == 6


def test_what_cannot_go_to_a_worker_runs_here(data):
    lock = threading.Lock()

    def locked(batch):
        with lock:
            return double(batch)

    with pytest.raises(flightsrv.InputError, match="workers=0"):
        data.map(locked, version=1)
    assert here(data, locked, version=1)[3]["twice"] == 6


def test_duckdb_reads_the_groups_side_by_side(data):
    mapped = here(here(data, double, remove="x"), lambda batch: {"word": ["same"] * len(batch["id"])})
    with pytest.raises(flightsrv.InputError, match="column_groups"):
        _ = mapped.file_urls
    tables = [f"(SELECT {', '.join(names)} FROM read_parquet({urls}))" for names, urls in mapped.column_groups]
    rows = duckdb.sql(f"SELECT id, word, twice FROM {' POSITIONAL JOIN '.join(tables)}").fetchall()
    assert rows == [(i, "same", 2 * i) for i in range(300)]
    alone = here(data, double, remove="all")
    assert duckdb.read_parquet(alone.file_urls).fetchall() == [(2 * i,) for i in range(300)]


def test_a_mapped_dataset_outlives_its_input_and_tells_of_it(own_data, cache):
    data = own_data
    mapped = here(here(data.filter("id < 250"), double), lambda batch: {"v": batch["twice"]}, name="mapped")
    for other in ask(cache, "ls"):
        if other["id"] != mapped.id:
            run("rm", other["name"] or other["id"], "--cache", cache)
    run("gc", "--cache", cache)
    assert (ask(cache, "verify")["damage"], column(mapped, "v")) == ([], list(range(0, 500, 2)))
    lines = run("inspect", "mapped", "--cache", cache).stdout.splitlines()
    assert lines[2].startswith("mapped by <lambda>, with the key ")
    assert f"from id, x, word of data ({data.id[:12]}) where id < 250" in lines[3]
    assert "shards (3 files" in lines[4]
    assert json.loads((cache / "manifests" / f"{mapped.id}.json").read_text())["format"] == 2


def test_a_damaged_piece_is_mapped_again_alone(own_data, cache, calls):
    data = own_data

    def noted(batch):
        calls.note(batch)
        return double(batch)

    mapped = here(data, noted)
    calls.take()
    Path(mapped.column_groups[1].file_urls[2].removeprefix("file://")).write_bytes(b"rot")
    assert "run the map that made it" in run("verify", "--cache", cache, status=1).stdout
    assert (here(data, noted).id, calls.take()) == (mapped.id, list(range(40, 60)))
    assert column(mapped, "twice") == list(range(0, 600, 2))


def test_progress_counts_rows(data, capsys):
    here(data, double, progress=True, version="shown")
    assert "double:" in capsys.readouterr().err
    here(data, double, progress=True, version="shown")
    assert not capsys.readouterr().err
