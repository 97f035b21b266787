"""What the model of test_plans.py leaves out: types and refusals."""

import datetime as dt
import json
import math
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from harness import Server, read_table, shape_of, values

ROWS = pa.table(
    {
        "id": range(6),
        "label": ["a", "a", "b", None, "a", "b"],
        "w": [1.0, 0.0, -1.0, 2.0, None, 1.0],
        "tokens": pa.array([[1], [2, 3], [], [4, 5, 6, 7], None, [300]], pa.list_(pa.int32())),
        "pair": [[i, i] for i in range(6)],
        "grid": [[[1, 2, 3]], [[1], [2]], [], [], [], []],
        "meta": [{"n": i or None, "v": [1, 2, 3, 4]} for i in range(6)],
    }
)
PACK, BUDGET = {"column": "tokens", "length": 4}, {"column": "tokens", "budget": 4}
MIX = [{"dataset": "rows", "weight": 1}, {"dataset": "rows", "weight": 2, "filter": "id > 0"}]


@pytest.fixture(scope="module", autouse=True)
def uploaded(server):
    server.upload(ROWS, name="rows")
    server.upload(pa.table({"id": ["x"], "more": [1]}), name="other")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"mix": MIX, "dataset": "rows"}, '"dataset" and "mix" cannot go together'),
        ({"mix": MIX, "balance": "label"}, "each says how often a row is drawn"),
        ({"weights": "w", "balance": "label"}, "each says how often a row is drawn"),
        ({"pack": PACK, "max_tokens": BUDGET}, "packed rows are all of one length"),
        ({"max_tokens": BUDGET, "batch_size": 2}, "the budget sets the rows"),
        ({"max_tokens": BUDGET, "pad": {"tokens": {"length": 4}}}, "all rows would be of one length"),
        ({"ngram": {"length": 2}, "pack": PACK}, "windows are all of one length"),
        ({"ngram": {"length": 2}, "max_tokens": BUDGET}, "windows are all of one length"),
        ({"pack": PACK, "pad": {"tokens": {}}}, '"pack" fills to their length already'),
        ({"pack": PACK | {"cut": True, "truncate": True}}, "keeps its end"),
        ({"pack": PACK | {"length": 3}}, 'in row 3, "tokens" has a length of 4, and "pack.length" is 3'),
        ({"pack": PACK | {"column": "id"}}, "name a column of sequences"),
        ({"pack": PACK | {"with": ["pair"]}}, 'in row 0, "pair" has 2 elements, and "tokens" has 1'),
        ({"pack": PACK | {"with": ["tokens"]}}, "twice"),
        ({"pack": PACK | {"value": 0.5}}, '"0.5" is not a value of int32'),
        ({"pack": PACK | {"lenght": 3}}, 'unknown key "pack.lenght"'),
        ({"pack": PACK | {"length": 2**31 - 1}}, 'lower "batch_size"'),
        ({"max_tokens": BUDGET | {"budget": 3}}, 'the "filter" len(tokens) <= 3'),
        ({"max_tokens": BUDGET, "pad": {"tokens": {"multiple": 3}}}, "has room for 3"),
        ({"max_tokens": BUDGET | {"multiple": 8}, "filter": "len(tokens) == 0"}, "so none fits"),
        ({"max_tokens": BUDGET | {"multiple": 1}, "pad": {"tokens": {"multiple": 2}}}, "would pass the budget"),
        (
            {
                "max_tokens": BUDGET,
                "pad": {"tokens": {"multiple": 2}},
                "transforms": [{"reshape": {"tokens": [None, 1]}}],
            },
            "from before the reshape",
        ),
        ({"pack": PACK | {"with": 3}}, "give a list of columns"),
        ({"mix": MIX * 2, "filter": f"id in {list(range(25_000))}"}, "counted for each source"),
        ({"pad": {"tokens": {"length": 3}}}, 'in row 3, "tokens" has a length of 4, and the "length" in "pad" is 3'),
        ({"pad": {"grid": {"length": [2, 2]}}}, 'in row 0, "grid" has a length of 3'),
        ({"pad": {"grid": {"length": 3}}}, "takes a list of 2"),
        ({"pad": {"tokens": {"length": 6, "multiple": 4}}}, 'no "multiple" of 4'),
        ({"pad": {"tokens": {"truncate": True}}}, 'no "length"'),
        ({"pad": {"tokens": {"length": 0}}}, "give a whole number above 0"),
        ({"pad": {"tokens": {"size": 1}}}, 'unknown key "pad.size"'),
        ({"pad": {"id": {}}}, "name a column of arrays"),
        ({"pad": {"meta.v": {}}}, "takes only whole columns"),
        ({"pad": {"tokens": {}}, "transforms": [{"rename": {"id": "tokens_length"}}]}, "two columns would be named"),
        ({"balance": "label"}, 'row 3 has no value of "label"'),
        ({"balance": "tokens"}, "name a column of labels"),
        ({"weights": "w"}, "row 2 has -1"),
        ({"weights": "w", "filter": "id > 2"}, "row 4 has no value"),
        ({"weights": "w", "filter": "id == 1"}, "is 0 in all the rows"),
        ({"epoch_length": 0}, "at least 1"),
        ({"weights": "id", "epoch_length": 2**40, "order": 1}, 'afresh with "order" 2'),
        ({"split": {"column": "w", "fractions": [1], "index": 0}}, "name a column of integers or text"),
        ({"split": {"column": "id", "fractions": [80, 20], "index": 0}}, "adding up to at most 1"),
        ({"split": {"column": "id", "fractions": [0.5, 0.5]}}, 'has no "index"'),
        ({"split": {"column": "id", "fractions": [0.5, 0.5], "index": 2}}, "at most 1"),
        ({"split": {"column": "id", "fractions": [0.5, 0.5], "index": 0}, "ngram": {"length": 6}}, "would leak"),
        ({"ngram": {"length": 2, "time": "w"}}, '"time" and "max_gap" together'),
        ({"ngram": {"length": 2, "time": "w", "max_gap": 9}}, "falls at row 1"),
        ({"mix": []}, "draws from no dataset"),
        ({"mix": [{"dataset": "rows"}]}, 'has no "weight"'),
        ({"mix": [{"dataset": "rows", "weight": -1}]}, 'has the "weight" -1'),
        ({"mix": [MIX[0], MIX[1] | {"filter": "id < 0"}]}, "cannot give its share"),
        ({"mix": [MIX[0], {"dataset": "other", "weight": 1}]}, 'column "id" is int64 in the first and string'),
        (
            {"mix": [MIX[0], {"dataset": "other", "weight": 1}], "transforms": [{"drop": ["id"]}]},
            'has no column "label"',
        ),
        ({"mix": [MIX[0], {"dataset": "other", "weight": 1}], "filter": "w > 0"}, 'dataset "other": "filter"'),
        ({"transforms": [{"drop": ["id"], "cast": {}}]}, "has 2 keys"),
        ({"transforms": [{"drop": ROWS.column_names}]}, "drops every column"),
        ({"transforms": [{"rename": {"id": "w"}}]}, "no other column has"),
        ({"transforms": [{"rename": {"id": "n"}}], "columns": ["id"]}, 'unknown column "id"'),
        ({"transforms": [{"cast": {"id": "float"}}]}, '"float" is not a dtype'),
        ({"transforms": [{"cast": {"label": "int32"}}]}, "its values cannot become int32"),
        ({"transforms": [{"reshape": {"pair": [3]}}]}, "2 elements do not make the shape (3,)"),
        ({"transforms": [{"fill_nulls": {"w": "many"}}]}, '"many" is not a value of float64'),
        ({"transforms": [{"as_bytes": ["id"]}]}, "takes only string and binary values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_plan_that_makes_no_sense_is_refused_before_any_batch(server, keys, cause):
    request = keys if "mix" in keys else {"dataset": "rows", **keys}
    with pytest.raises(pa.ArrowInvalid, match=re.escape(cause)):
        server.info(**request)
    with pytest.raises(pa.ArrowInvalid, match=re.escape(cause)):
        server.get(**request).read_chunk()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"transforms": [{"cast": {"tokens": "uint8"}}]}, 'step 2 of shard 0: column "tokens": 300 does not fit uint8'),
        ({"transforms": [{"cast": {"id": "bool"}}]}, "2 is neither 0 nor 1"),
        (
            {"transforms": [{"reshape": {"tokens": [None, 2]}}]},
            'row 0 of the batch: column "tokens" has the shape (1,)',
        ),
        ({"transforms": [{"reshape": {"tokens": [None, 1]}}], "pad": {"tokens": {"length": 3}}}, "has a length of 4"),
        ({"pad": {"grid": {"multiple": 2**30}}}, 'lower "batch_size"'),
    ],
)
def test_a_value_that_does_not_fit_ends_the_stream(server, keys, cause):
    with pytest.raises(pa.ArrowInvalid, match=re.escape(cause)):
        server.read("rows", batch_size=2, **keys)


@pytest.mark.parametrize(
    ("column", "dtype", "want"),
    [
        (pa.array([0, 255], pa.uint8()), "float32", [0.0, 255.0]),
        (pa.array([-(2**31), 2**24 + 2], pa.int32()), "float32", [-(2.0**31), 2.0**24 + 2]),
        (pa.array([2**32 - 1, None], pa.uint32()), "int64", [2**32 - 1, None]),
        (pa.array([-3.0, 2.0]), "int8", [-3, 2]),
        (pa.array([0.1, math.inf]), "float16", [np.float16(0.1), math.inf]),
        (pa.array([True, None, False]), "float32", [1.0, None, 0.0]),
        (pa.array([1, 0]), "bool", [True, False]),
        (pa.array([Decimal("-0.10")]), "float64", [-0.1]),
        (pa.array([Decimal("-7.00"), Decimal(2**63 - 1)]), "int64", [-7, 2**63 - 1]),
        (pa.array([dt.date(1970, 1, 3)]), "int64", [2]),
        (pa.array([1500], pa.timestamp("ms")), "timestamp[us]", [dt.datetime(1970, 1, 1, 0, 0, 1, 500_000)]),
        (pa.array(["é", None]), "large_binary", ["é".encode(), None]),
        (pa.array([None, None]), "int32", [None, None]),
    ],
)
def test_a_cast(server, column, dtype, want):
    served = read_table(server, pa.table({"x": column}), transforms=[{"cast": {"x": dtype}}])["x"]
    assert (served.type, served.to_pylist()) == (pa.type_for_alias(dtype), want)


def test_text_and_binary_become_arrays_of_bytes(server):
    table = pa.table(
        {
            "text": pa.array(["é", None, ""], pa.large_string()),
            "parts": [[b"ab", None], None, [b""]],
            "s": [{"b": b"abcd"}, None, {"b": b"ef"}],
        }
    )
    served = read_table(
        server, table, transforms=[{"as_bytes": ["text", "parts", "s.b"]}, {"reshape": {"s.b": [None, 2]}}]
    )
    assert served.to_pydict() == {
        "text": [[0xC3, 0xA9], None, []],
        "parts": [[[97, 98], None], None, [[]]],
        "s": [{"b": [[97, 98], [99, 100]]}, None, {"b": [[101, 102]]}],
    }
    assert served["text"].type.value_type == pa.uint8()
    fields = [served.schema.field("parts"), served["s"].type.field("b")]
    assert [json.loads(field.metadata[b"flightsrv.max_shape"]) for field in fields] == [[2, None], [None, 2]]

    padded = read_table(server, table, transforms=[{"as_bytes": ["text"]}], pad={"text": {"multiple": 4, "value": 1}})
    assert padded["text"].to_pylist() == [[0xC3, 0xA9, 1, 1], [1] * 4, [1] * 4]
    assert padded["text_length"].to_pylist() == [2, 0, 0]
    assert json.loads(padded.schema.field("text").metadata[b"flightsrv.max_shape"]) == [None]
    with pytest.raises(pa.ArrowInvalid, match="has a length of 2"):
        read_table(server, table, transforms=[{"as_bytes": ["text"]}], pad={"text": {"length": 1}})


def test_wide_rows_keep_their_values_through_a_cast_a_mix_and_windows(server):
    images = np.random.default_rng(0).integers(0, 256, (300, 50, 70), np.uint8)
    dataset = server.upload(pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(images)}))["id"]
    mix = [{"dataset": dataset, "weight": weight} for weight in (1, 2)]
    transforms = [{"cast": {"x": "float32"}}, {"reshape": {"x": [2, None]}}]
    served = read_table(server, None, mix=mix, ngram={"length": 2}, transforms=transforms, row_index=True, shuffle=True)
    rows = np.array(values(served["_row"]))
    got = served["x"].combine_chunks().to_numpy_ndarray()
    assert got.dtype == np.float32
    assert np.array_equal(got, images[rows].reshape(598, 2, 3500))


def test_filling_nulls_makes_tensors_and_reaches_inside_structs(server):
    table = pa.table(
        {
            "v": pa.array([[1, None], None], pa.list_(pa.float32(), 2)),
            "s": [{"n": None, "t": "a"}, None],
            "at": [None, dt.date(2020, 1, 1)],
            "price": [Decimal("1.50"), None],
            "flag": [None, False],
            "zoned": pa.array([None, 0], pa.timestamp("s", "UTC")),
        }
    )
    fills = {"v": "-inf", "s.n": 2**62 + 1, "at": "2024-03-01", "price": -0.25, "flag": True, "zoned": "1970-01-02"}
    served = read_table(server, table, transforms=[{"cast": {"s.n": "int64"}}, {"fill_nulls": fills}])
    assert served["v"].type == pa.fixed_shape_tensor(pa.float32(), [2])
    assert {name: values(served[name]) for name in served.column_names} == {
        "v": [[1, -math.inf], [-math.inf, -math.inf]],
        "s": [{"n": 2**62 + 1, "t": "a"}, None],
        "at": [dt.date(2024, 3, 1), dt.date(2020, 1, 1)],
        "price": [Decimal("1.50"), Decimal("-0.25")],
        "zoned": [dt.datetime(1970, 1, day, tzinfo=dt.UTC) for day in (2, 1)],
        "flag": [True, False],
    }


@pytest.mark.parametrize("value", [1.239, 10, "1e999999999", "1/2"])
def test_a_decimal_is_filled_only_with_what_it_can_hold(server, value):
    with pytest.raises(pa.ArrowInvalid, match="is not a value of decimal128"):
        read_table(server, pa.table({"x": [Decimal("1.50"), None]}), transforms=[{"fill_nulls": {"x": value}}])


def test_transforms_apply_in_order_and_columns_name_the_result(server):
    transforms = [{"rename": {"id": "w", "w": "id"}}, {"reshape": {"w": [1], "meta.v": [2, 2]}}, {"drop": ["label"]}]
    served = read_table(server, ROWS, transforms=transforms, pad={"tokens": {}}, columns=["tokens", "w", "meta"])
    assert served.column_names == ["tokens", "w", "meta", "tokens_length"]
    assert (values(served["w"])[1], values(served["meta"])[1]) == ([1], {"n": 1, "v": [[1, 2], [3, 4]]})


def test_padding_takes_any_elements_and_a_fixed_length_makes_a_tensor(server):
    table = pa.table(
        {
            "image": pa.array([[[[1, 2]], [[3, 4]]], [[[5, 6], [7, 8]]]], pa.list_(pa.list_(pa.list_(pa.uint8())))),
            "words": [["a"], ["b", None]],
            "boxes": [[], [{"at": [1, 2], "name": "x"}]],
            "even": [[1], [2]],
        }
    )
    pad = {"image": {"length": [2, 2], "value": 9}, "words": {"value": "<pad>"}, "boxes": {}, "even": {"length": 2}}
    served = read_table(server, table, pad=pad)
    assert served["image"].type == pa.fixed_shape_tensor(pa.uint8(), [2, 2, 2])
    assert shape_of(served.schema.field("words")) == [None]
    assert {name: values(served[name])[0] for name in served.column_names} == {
        **{"image": [[[1, 2], [9, 9]], [[3, 4], [9, 9]]], "image_length": [2, 1]},
        **{"words": ["a", "<pad>"], "words_length": 1},
        **{"boxes": [{"at": [0, 0], "name": ""}], "boxes_length": 0},
        **{"even": [1, 0], "even_length": 1},
    }
    assert read_table(server, ROWS, pad={"tokens": {"length": 2}}, filter="len(tokens) <= 2").num_rows == 4


def test_a_mix_unifies_types_shapes_and_structs(server):
    a = pa.table({"x": pa.array([[1, 2]], pa.list_(pa.uint16())), "s": [{"p": 1}], "e": [[]], "only": ["a"]})
    b = pa.table({"s": [{"q": "z", "p": 0.5}], "x": pa.array([[-3]], pa.list_(pa.int8())), "e": [[[True]]]})
    mix = [{"dataset": server.upload(table)["id"], "weight": 1} for table in (a, b)]
    served = read_table(server, None, mix=mix, columns=["x", "s", "e", "only"], row_index=True)
    assert served.schema.metadata[b"flightsrv.dataset"].decode().split(",") == [source["dataset"] for source in mix]
    assert (served["x"].type, shape_of(served.schema.field("x"), b"flightsrv.max_shape")) == (pa.list_(pa.int32()), [2])
    assert sorted(served.to_pylist(), key=lambda row: row["_source"]) == [
        {"x": [1, 2], "s": {"p": 1.0, "q": None}, "e": [], "only": "a", "_row": 0, "_source": 0},
        {"x": [-3], "s": {"p": 0.5, "q": "z"}, "e": [[True]], "only": None, "_row": 0, "_source": 1},
    ]


@pytest.mark.parametrize(
    ("times", "gap"),
    [
        (pa.array([0, 1001, 2003, 2004, None, 2005, 2005], pa.timestamp("ms")), 1.001),
        (pa.array([2**62, 2**62 + 1, 2**62 + 3, 2**62 + 4, None, 2**62 + 5, 2**62 + 6]), 1),
        (pa.array([-1.0, -0.5, 0.25, 0.5, math.nan, 0.75, 1]), 0.5),
        *((pa.array([0.7, 0.8, 1.0, 1.1, 1.3, 99.8, 99.9], kind), 0.1) for kind in (pa.float32(), pa.float64())),
    ],
)
def test_a_window_breaks_at_a_gap_and_at_an_unknown_time(server, times, gap):
    served = read_table(
        server, pa.table({"id": range(7), "t": times}), ngram={"length": 2, "time": "t", "max_gap": gap}
    )
    assert served["id"].type == pa.fixed_shape_tensor(pa.int64(), [2])
    assert values(served["id"]) == [[0, 1], [2, 3], [5, 6]]


@pytest.mark.parametrize("grouping", [{"max_tokens": BUDGET | {"budget": 400}}, {"pack": PACK | {"length": 400}}])
def test_grouping_repeats_no_row_before_its_source_is_exhausted(server, grouping):
    dataset = server.upload(pa.table({"id": range(300), "tokens": [[0] * (1 + i % 40) for i in range(300)]}))["id"]
    mix = [{"dataset": dataset, "weight": 1, "filter": text} for text in ("id < 100", "id >= 100")]
    for keys, sources in [({"dataset": dataset}, [range(300)]), ({"mix": mix}, [range(100), range(100, 300)])]:
        served = [ids for batch, _ in server.steps(**keys, **grouping, epoch_length=1200) for ids in batch]
        served = np.hstack(served).tolist()
        for source in sources:
            drawn = [row for row in served if row in source]
            assert all(sorted(drawn[at : at + len(source)]) == list(source) for at in range(0, len(drawn), len(source)))


def test_batches_under_a_budget_keep_a_mixs_ratio_in_any_stretch(server):
    short, long = (
        server.upload(pa.table({"id": [n] * 4000, "tokens": [[0] * (n + i % n) for i in range(4000)]}))
        for n in (10, 150)
    )
    mix = [{"dataset": source["id"], "weight": 1} for source in (short, long)]
    batches = [ids for ids, _ in server.steps(mix=mix, max_tokens=BUDGET | {"budget": 2048}, columns=["id"])]
    ahead = np.cumsum([ids.count(10) - len(ids) / 2 for ids in batches])
    assert np.ptp(ahead) < 2 * max(map(len, batches))


def test_a_null_of_a_static_shape_counts_in_full_against_a_budget(server):
    dataset = server.upload(pa.table({"id": range(9), "tokens": [[1, 2], *[None] * 8]}))["id"]
    assert sorted(len(ids) for ids, _ in server.steps(dataset=dataset, max_tokens=BUDGET)) == [1, 2, 2, 2, 2]


def test_what_does_not_fit_in_memory_is_refused_at_once(cache):
    with Server(cache, "--memory", "64MiB") as small:
        small.upload(pa.table({"id": np.arange(500_000), "x": np.ones(500_000, np.uint8)}), name="d")
        for keys, cause in [
            ({"balance": "id"}, '"balance" has found'),
            ({"weights": "x", "epoch_length": 8 * 10**6}, "planning this epoch takes at least"),
            ({"weights": "x", "epoch_length": 3 * 10**6, "batch_size": 400_000}, 'lower "batch_size"'),
        ]:
            with pytest.raises(pa.ArrowInvalid, match=cause):
                small.info(dataset="d", **keys)
        assert small.read("d", weights="x", batch_size=400_000).num_rows == 500_000


STAGED = {
    "filter": "id != 3",
    "split": {"column": "id", "fractions": [1.0], "index": 0},
    "balance": "label",
    "epoch_length": 20,
    "pack": PACK,
}


def test_a_resume_value_holds_only_for_its_choice_of_rows(server):
    keys = {"dataset": "rows", "batch_size": 1, **STAGED}
    resume = server.steps(**keys)[0][1]["resume"]
    others = {"filter": "id < 3", "balance": "id", "epoch_length": 21, "pack": PACK | {"cut": True}, "split": None}
    for key, other in others.items():
        with pytest.raises(pa.ArrowInvalid, match=f'saved with (another|the) "{key}"'):
            server.info(**keys | {key: other}, resume=resume)
    plain = server.steps(dataset="rows", batch_size=1)[0][1]["resume"]
    with pytest.raises(pa.ArrowInvalid, match='saved without "filter"'):
        server.info(dataset="rows", filter="id > 0", resume=plain)
    changed = {"pack": PACK | {"value": 1}, "transforms": [{"drop": ["w"]}], "row_index": True, "columns": ["id"]}
    assert server.steps(**keys | changed, resume=resume) == server.steps(**keys)[1:]


def test_a_mix_resumes_on_its_own_datasets_and_a_made_up_phase_is_refused(server):
    resume = server.steps(mix=MIX, batch_size=2)[0][1]["resume"]
    with pytest.raises(pa.ArrowInvalid, match=resume["id"][:16]):
        server.info(mix=[MIX[0], {"dataset": "other", "weight": 1}], columns=["w"], resume=resume)
    for phase in [{"taken": [0]}, {"taken": [-1, 0]}, {"taken": [9, 9]}, {"shares": [0, 0]}, {"position": 1}]:
        with pytest.raises(pa.ArrowInvalid, match="pass that on unchanged"):
            server.info(mix=MIX, resume=resume | {"mix": resume["mix"] | phase})


def test_no_cast_rounds_an_integer_unasked(server):
    table = pa.table({"id": [2**24, 2**24 + 2, 2**24 + 1], "small": pa.array([1, 2048, 2049], pa.int16())})
    for cast, cause in [({"id": "float32"}, "16777217 would become 16777216"), ({"small": "float16"}, "2049 would")]:
        with pytest.raises(pa.ArrowInvalid, match=f'{cause}.* "cast" it to float64 first'):
            read_table(server, table, transforms=[{"cast": cast}])
    served = read_table(server, table, transforms=[{"cast": {"id": "float64"}}, {"cast": {"id": "float32"}}])
    assert served["id"].to_pylist() == [2**24, 2**24 + 2, 2**24]


def test_rows_without_a_key_are_split_by_their_index(server):
    table, split = pa.table({"id": range(1000)}), {"fractions": [0.3, 0.7], "index": 1}
    by_key, by_row = (read_table(server, table, split=split | {"column": name})["id"] for name in ("id", "_row"))
    assert by_row == by_key
    assert 650 < len(by_row) < 750
