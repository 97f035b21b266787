"""Columns of tokens: how they are stored, padded, budgeted and mixed."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flightsrv

ROWS = [[1, 65535, 3], [4], [5, 6]]


def narrow(rows=ROWS, dtype="uint16", **keys):
    keys = {"served_as": "int64", "filler": "9"} | keys
    field = pa.field("ids", pa.list_(pa.type_for_alias(dtype)), metadata={f"flightsrv.{k}": v for k, v in keys.items()})
    return pa.table([rows], pa.schema([field]))


def first(data, **options):
    return next(iter(data.make_reader(shuffle=False, **options)))


def test_narrow_tokens_are_read_wide():
    data = flightsrv.make_converter(narrow())
    assert (data.schema["ids"].dtype, data.schema["ids"].filler) == ("int64", 9)
    assert data[0]["ids"].dtype == np.int64
    assert [row["ids"].tolist() for row in data] == ROWS
    stored = pq.read_table(data.file_urls[0].removeprefix("file://"))["ids"]
    assert len(stored[0].as_py()) == 3 * 2
    assert first(data, batch_size=3)["ids"].tolist() == [[1, 65535, 3], [4, 9, 9], [5, 6, 9]]
    assert first(data, batch_size=3, pad={"ids": {"value": 0}})["ids"][1].tolist() == [4, 0, 0]
    assert first(data, pack={"column": "ids", "length": 7})["ids"].tolist() == [[1, 65535, 3, 5, 6, 4, 9]]
    assert first(data, pack={"column": "ids", "length": 7, "value": -100})["ids"][0, -1] == -100


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_narrow_tokens_mix_with_plain_ones(dtype):
    plain = flightsrv.make_converter(
        pa.table({"ids": pa.array([[-7], [70000, 1]], pa.list_(pa.type_for_alias(dtype)))})
    )
    ids = first(flightsrv.mix({plain: 1, flightsrv.make_converter(narrow()): 1}), batch_size=4)["ids"]
    assert ids.dtype == np.int64
    assert sorted(ids.tolist()) == [[-7, 9, 9], [1, 65535, 3], [4, 9, 9], [70000, 1, 9]]


def test_like_takes_the_served_dtype_and_the_filler():
    train = flightsrv.make_converter(narrow())
    for source in ({"ids": [[70000], [1, 2]]}, narrow([[70000], [1, 2]], "uint32")):
        assert first(flightsrv.make_converter(source, like=train), batch_size=2)["ids"].tolist() == [[70000, 9], [1, 2]]


def test_types_decide_the_served_dtype():
    assert flightsrv.make_converter(narrow(), types={"ids": "int32"})[0]["ids"].dtype == np.int32
    assert flightsrv.make_converter(narrow(), types={"ids": "float32"}).schema["ids"].filler is None


@pytest.mark.parametrize(
    "keys",
    [{"served_as": "int16"}, {"served_as": "float64"}, {"filler": "x"}, {"served_as": "uint32", "filler": "-100"}],
)
def test_bad_metadata_is_refused(keys):
    with pytest.raises(flightsrv.InputError, match=rf"flightsrv\.{list(keys)[-1]}"):
        flightsrv.make_converter(narrow(**keys))


# Padding


def tokens(**more):
    return flightsrv.make_converter({"input_ids": [[1, 2, 3], [4], [5, 6]], **more})


@pytest.mark.parametrize("dtype", ["int64", "uint16"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shared_memory": False},
        {"pad": {"labels": {}}},
        {"columns": "labels"},
        {"pad": {"input_ids": {"with": ["labels"]}}},
    ],
)
def test_labels_are_filled_with_what_a_loss_ignores(dtype, options):
    data = tokens(labels=pa.array([[0, 2, 3], [4], [5, 0]], pa.list_(pa.type_for_alias(dtype))))
    assert first(data, **options)["labels"].tolist() == [[0, 2, 3], [4, -100, -100], [5, 0, -100]]
    packed = first(data, pack={"column": "input_ids", "length": 7, "with": ["labels"]})
    assert packed["labels"].tolist() == [[0, 2, 3, 5, 0, 4, -100]]


def test_other_labels_are_filled_as_before():
    boxes = flightsrv.make_converter({"areas": [[1, 2], [3]], "labels": [[1, 2], [3]]})
    assert first(boxes)["labels"].tolist() == [[1, 2], [3, 0]]
    classes = tokens(labels=np.eye(3, dtype=np.uint8))
    assert first(classes)["labels"].dtype == np.uint8
    renamed = first(tokens(tags=[[1], [2, 3], []]), transforms={"rename": {"tags": "labels"}})
    assert renamed["labels"].tolist() == [[1, -100], [2, 3], [-100, -100]]
    assert first(tokens(labels=[[1], [2, 3], []]), pad={"labels": {"value": 0}})["labels"][0].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({}, [[1, 2, 3], [4, 9, 9], [5, 6, 9]]),
        ({"side": "left"}, [[1, 2, 3], [9, 9, 4], [9, 5, 6]]),
        ({"max_length": 8}, [[1, 2, 3], [4, 9, 9], [5, 6, 9]]),
        ({"max_length": 2, "truncate": True, "side": "left"}, [[1, 2], [9, 4], [5, 6]]),
        ({"max_length": 8, "multiple": 4}, [[1, 2, 3, 9], [4, 9, 9, 9], [5, 6, 9, 9]]),
    ],
)
def test_padding_takes_a_side_a_mask_and_a_limit(options, ids):
    data = tokens(labels=[[1, 2, 3], [4], [5, 6]])
    batch = first(data, pad={"input_ids": {"value": 9, "mask": "attention_mask", "with": ["labels"], **options}})
    is_token = np.not_equal(ids, 9)
    assert batch["input_ids"].tolist() == ids
    assert batch["attention_mask"].tolist() == is_token.astype(int).tolist()
    assert batch["labels"].tolist() == np.where(is_token, ids, -100).tolist()
    assert batch["input_ids_length"].tolist() == is_token.sum(1).tolist()


def test_each_dynamic_dimension_is_padded_on_the_left():
    data = flightsrv.make_converter({"x": [[[1, 2], [3]], [[4]]]})
    batch = first(data, pad={"x": {"side": "left", "mask": "is_x"}})
    assert batch["x"].tolist() == [[[1, 2], [0, 3]], [[0, 0], [0, 4]]]
    assert np.array_equal(batch["is_x"], batch["x"] > 0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pad": {"input_ids": {"side": "left"}}}, "would not line up"),
        ({"pad": {"input_ids": {"side": "top"}}}, '"left" or "right"'),
        ({"pad": {"input_ids": {"max_length": 2}}}, 'in row 0.*"max_length"'),
        ({"pad": {"input_ids": {"max_length": 4, "length": 4}}}, "both"),
        ({"pad": {"input_ids": {"with": ["labels"]}}}, "in row 1.*one for each token"),
        ({"pad": {"input_ids": {"with": ["labels"]}, "labels": {}}}, "twice"),
        ({"pad": {"input_ids": {"mask": "labels"}}}, "two columns"),
        ({"transforms": {"cast": {"labels": "uint8"}}}, "padded with -100"),
        ({"max_tokens": {"column": "input_ids", "with": ["labels"], "budget": 5}}, "in row 0.*6 tokens together"),
        ({"mix_by": "input_ids"}, "there is none"),
    ],
)
def test_bad_padding_is_refused_before_the_first_batch(options, cause):
    with pytest.raises(flightsrv.InputError, match=cause):
        tokens(labels=[[1, 2, 3], [4, 4], [5, 6]]).make_reader(**options)


# Token budgets


@pytest.mark.parametrize("pad", [{}, {"multiple": 8}, {"max_length": 16, "truncate": True}])
def test_a_budget_spans_columns(pad):
    lengths = np.random.default_rng(0).integers(0, 50, (2, 500))
    columns = {name: [[1] * n for n in row] for name, row in zip("ab", lengths, strict=True)}
    reader = flightsrv.make_converter({"id": np.arange(500), **columns}).make_reader(
        max_tokens={"column": "a", "with": ["b"], "budget": 400}, pad={"a": pad, "b": pad}
    )
    epochs = [list(reader), list(reader)]
    assert len(epochs[0]) == len(epochs[1])
    for batches in epochs:
        sizes = [batch["a"].size + batch["b"].size for batch in batches]
        assert 300 < np.mean(sizes) < max(sizes) <= 400
        assert sorted(np.concatenate([batch["id"] for batch in batches])) == [*range(500)]


def test_a_budget_counts_truncated_rows():
    data = flightsrv.make_converter({"ids": [[1] * (100 + i) for i in range(12)]})

    def reader(max_length):
        pad = {"ids": {"max_length": max_length, "truncate": True}}
        return data.make_reader(max_tokens={"column": "ids", "budget": 40}, pad=pad)

    assert [batch["ids"].shape for batch in reader(10)] == [(4, 10)] * 3
    begun = reader(10)
    next(iter(begun))
    with pytest.raises(flightsrv.InputError, match="another"):
        reader(20).load_state_dict(begun.state_dict())


# Mixes


@pytest.fixture(scope="module")
def corpora():
    """Each row of `web` repeats the token 1, and of `books` 2. A good row of `web` is long."""

    def corpus(name, token, lengths):
        rows = {"input_ids": [[token] * n for n in lengths], "good": [n > 20 for n in lengths]}
        return flightsrv.make_converter(rows, name=name)

    return corpus("web-text", 1, [4, 4, 4, 40] * 500), corpus("book-text", 2, [90, 110] * 200)


def share_of_web(batches):
    _, web, books = sum(np.bincount(batch["input_ids"].ravel(), minlength=3) for batch in batches)
    return web / (web + books)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"filter": "good"},
        {"filter": "good", "pack": {"column": "input_ids", "length": 64, "cut": True}},
        {"pack": {"column": "input_ids", "length": 32, "truncate": True}},
        {"max_tokens": {"column": "input_ids", "budget": 512}},
        {"pad": {"input_ids": {"max_length": 32, "truncate": True}}},
    ],
)
def test_a_mix_sets_shares_of_the_tokens(corpora, options):
    web, books = corpora
    reader = flightsrv.mix({web: 0.7, books: 0.3}, by="input_ids").make_reader(**options)
    assert share_of_web(reader) == pytest.approx(0.7, abs=0.01)


def test_shares_of_the_tokens_follow_views_and_a_sources_filter(corpora):
    web, books = corpora
    half, _ = web.split([0.5, 0.5])
    for source in ({"dataset": half.filter("good")}, {"dataset": web, "filter": "not good"}):
        mixed = flightsrv.mix([source | {"weight": 7}, {"dataset": books, "weight": 3}], by="input_ids")
        assert share_of_web(mixed.make_reader()) == pytest.approx(0.7, abs=0.01)


def test_a_mix_of_tokens_resumes(corpora):
    web, books = corpora
    options = {"filter": "good", "epoch_length": 4000, "pack": {"column": "input_ids", "length": 64, "cut": True}}
    reader = flightsrv.mix({web: 0.7, books: 0.3}, by="input_ids").make_reader(**options)
    batches = iter(reader)
    next(batches)
    state = json.loads(json.dumps(reader.state_dict()))
    same = flightsrv.open(state).make_reader(**options)
    same.load_state_dict(state)
    assert [batch["input_ids"].tolist() for batch in same] == [batch["input_ids"].tolist() for batch in batches]
    other = flightsrv.mix({web: 0.2, books: 0.8}, by="input_ids").make_reader(**options)
    other.load_state_dict(state)
    assert share_of_web(other) == pytest.approx(0.2, abs=0.01)


def test_repeats_are_known_before_the_first_batch(corpora):
    web, books = corpora
    mixed = flightsrv.mix({web: 1, books: 1})
    assert mixed.repeats == {"web-text": 0.6, "book-text": 3}
    assert "read 3.00 times" in repr(mixed)
    reader = flightsrv.mix({web: 0.7, books: 0.3}, by="input_ids").make_reader(
        filter="good", epoch_length=3000, num_epochs=2, row_index=True
    )
    repeats = reader.repeats
    drawn = np.bincount(np.concatenate([batch["_source"] for batch in reader]))
    assert list(repeats.values()) == pytest.approx(drawn / [500, 400], abs=0.01)
    assert len(flightsrv.mix(dict.fromkeys(web.split([0.5, 0.5]), 1)).repeats) == 2


def test_a_mapped_source_goes_by_the_name_of_its_input(corpora):
    web, books = (data.map(lambda batch: {"n": batch["good"]}, workers=0) for data in corpora)
    mixed = flightsrv.mix({web.map(lambda batch: {"n": [False] * len(batch["n"])}, workers=0): 1, books: 1})
    assert list(mixed.repeats) == list(mixed.make_reader().repeats) == ["web-text", "book-text"]


def test_a_mix_by_a_column_without_tokens_is_refused(corpora):
    web, _ = corpora
    with pytest.raises(flightsrv.InputError, match=r"web-text.*column of sequences"):
        flightsrv.mix({web: 1}, by="good")
    with pytest.raises(flightsrv.InputError, match="empty in all"):
        flightsrv.mix({tokens(x=[[1], [], []]).filter("len(x) == 0"): 1}, by="x")
