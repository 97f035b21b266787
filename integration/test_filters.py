"""What filters and splits choose."""

import datetime as dt
import re
from decimal import Decimal

import model
import numpy as np
import pyarrow as pa
import pytest
from harness import encode, warm

DAY = dt.datetime(2024, 3, 1)
TABLE = pa.table(
    {
        "id": range(5),
        "n": pa.array([-7, 0, 3, None, 127], pa.int8()),
        "big": pa.array([0, 2**63, 2**64 - 1, 2**53 + 1, 2**53], pa.uint64()),
        "x": pa.array([0.7, float("nan"), -0.0, None, 2.5], pa.float32()),
        "half": pa.array([0.1, 0.2, 0.3, 0.4, 0.5]).cast(pa.float16()),
        "price": [Decimal("19.99"), Decimal("-0.10"), None, Decimal("0.00"), Decimal("5.00")],
        "flag": [True, False, None, True, False],
        "word": ["é", "", None, "train/a", 'it\'s "x"'],
        "blob": [b"\xc3\xa9", b"", None, b"a", b"abc"],
        "at": pa.array([DAY + dt.timedelta(hours=12 * i) for i in range(5)], pa.timestamp("s", "Europe/Paris")),
        "day": [dt.date(1, 1, 1), dt.date(2024, 3, 1), None, dt.date(2024, 3, 3), dt.date(9999, 12, 31)],
        "clock": [dt.time(hour) for hour in range(10, 15)],
        "took": [dt.timedelta(seconds=45 * i) for i in range(5)],
        "tokens": pa.array([[1, 2], [], None, [3], [4, 5, 6]], pa.list_(pa.int16())),
        "image": pa.array(
            [[[1]], [[1, 2], [3, 4]], None, [[1, 2, 3]], [[1], [2], [3]]], pa.list_(pa.list_(pa.uint8()))
        ),
        "tags": pa.array([[("a", 1)], [], None, [("a", 1), ("b", 2)], []], pa.map_(pa.string(), pa.int8())),
        "meta": [
            {"lang": "en", "at": {"n": 1}},
            None,
            {"lang": None, "at": None},
            {"lang": "de", "at": {"n": 3}},
            {"lang": "en", "at": {"n": None}},
        ],
        "boxes": [[{"w": 1}], [], [], [], []],
        "sepal length": range(5),
        "count": range(5),
        "nothing": [None] * 5,
    }
)


@pytest.fixture(scope="module", autouse=True)
def uploaded(server):
    server.upload(TABLE, name="t")


@pytest.mark.parametrize(
    ("text", "ids"),
    {
        "n == 3": "2",
        "n != 3": "014",
        "not n == 3": "014",
        "!(n < 0) && n <= 3 || id == 0": "012",
        "-7 < n < 127": "12",
        "n > 2.5": "24",
        "n == 300": "",
        "n in [3, -7, 1000]": "02",
        "n not in [3]": "014",
        "not n not in [3]": "2",
        "n in []": "",
        "not -7 < n < 127": "04",
        "not n + 1 > 1 and not (not flag or id > 9)": "0",
        "(not flag) == null": "2",
        "not flag == null": "0134",
        "word == '//' or id == 1": "1",
        "n == null": "3",
        "None != n": "0124",
        "n > 0 or id == 3": "234",
        "not (n > 0 and id < 3)": "0134",
        "n % 4 == 1": "0",
        "n % -4 == -1": "24",
        "id % n == null": "13",
        "id / n > 0.5": "2",
        "-n * 2 - id + 1 == 15": "0",
        "big > 9223372036854775807": "12",
        "big == 9007199254740993": "3",
        "big == 9223372036854775807 + 1": "1",
        "big % 10 == 5": "2",
        "big - 1 < 0": "0",
        "x == 0.7": "0",
        "x >= 0.7": "04",
        "x != x": "1",
        "x in [0, 2.5]": "24",
        "half == 0.3": "2",
        "price == 19.99 or price < 0": "01",
        "flag": "03",
        "not flag": "14",
        "flag == False": "14",
        "word == 'é'": "0",
        "word < 'j'": "14",
        r'word in ["", "it' + "'" + r's \"x\""]': "14",
        "word startsWith 'train/' or word endsWith 'é' or word contains 's '": "034",
        "len(word) == 1": "0",
        "len(blob) == 2": "0",
        "len(tokens) < 2": "13",
        "tokens == null": "2",
        "len(image) > 1": "14",
        "len(tags) == 2": "3",
        "at >= '2024-03-02'": "234",
        "at == '2024-03-01T13:00:00+01:00'": "1",
        "at < '2024-03-01 12:00:00.5'": "01",
        "day > at": "34",
        "day in ['0001-01-01', '9999-12-31']": "04",
        "clock > '12:30'": "34",
        "took >= '1m30s'": "234",
        "meta.lang == 'en'": "04",
        "meta.lang == null": "12",
        "meta == null": "1",
        "meta.at.n > 0": "03",
        "`sepal length` > 3 or count == 0": "04",
        "nothing == null": "01234",
        "nothing > 1 or not nothing == 2": "",
    }.items(),
)
def test_a_filter_keeps_just_the_rows_of_which_it_is_true(server, text, ids):
    assert server.read("t", filter=text, columns=["id"])["id"].to_pylist() == list(map(int, ids))


@pytest.mark.parametrize(
    ("text", "cause"),
    {
        "wrod == 'a'": 'unknown column "wrod"; did you mean "word"?',
        "word == en": 'unknown column "en"',
        "'word' == 'en'": "compares two constants",
        "'word' not in ['en']": "compares two constants",
        "'word' != null": "compares two constants",
        "'word' contains 'é'": "compares two constants",
        "id < 10 // 2": "// and /* are not supported",
        "abs(" + "0<(" * 60 + "id" + ")<1" * 60 + ")": "is not supported",
        "word > 3": "the left is text and the right is an integer",
        "n in ['a']": "the left is an integer and the right is text",
        "tokens == 1": "the left is an array",
        "n": "is an integer, not true or false",
        "n = 3": "at character 3; a filter has ==",
        "n is null": "test for a null with x == null",
        "n > null": "is never true",
        "n in [null]": 'a list holds "null"',
        "1 in tokens": "the right is no list",
        "len(n) > 1": '"n" has no length',
        "boxes.w == 1": "a row has many values",
        "at > 'March'": 'write one such as "2024-03-01"',
        "big * big > 0": "in row 1 its integers overflow",
        "all(1..1000000000, # > 0)": "is not supported",
        "word matches '(a+)+'": "is not supported",
        " or ".join(["n == 1"] * 200): "over 512 terms",
        "(" * 50_000 + "n": "nesting",
        "n in [" + "1," * 200_000 + "]": "over 256 KiB",
    }.items(),
    ids=lambda value: value[:30],
)
def test_a_bad_filter_names_its_cause(server, text, cause):
    with pytest.raises(pa.ArrowInvalid, match=re.escape(cause)):
        server.info(dataset="t", filter=text)


def test_a_class_is_chosen_by_its_name(server, tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "0.png").write_bytes(encode(np.zeros((2, 2), np.uint8)))
    dataset = warm(server.cache, tmp_path, "--name", "pets")["id"]
    assert server.read(dataset, filter="label == 'dog'")["label"].to_pylist() == [1]
    with pytest.raises(pa.ArrowInvalid, match='has no class "dogs"; did you mean "dog"'):
        server.info(dataset=dataset, filter="label in ['dogs']")


def test_a_long_list_is_one_term(server):
    assert server.info(dataset="t", filter=f"id in {list(range(3, 20_000))}").total_records == 2


def test_matching_nothing_gives_an_empty_epoch_with_the_schema(server):
    for keys in [{}, {"balance": "id", "epoch_length": 9}, {"max_tokens": {"column": "tokens", "budget": 9}}]:
        table = server.read("t", filter="id < 0", shards=2, remainder="repeat", **keys)
        assert (table.num_rows, table.schema) == (0, server.read("t").schema)


@pytest.mark.parametrize("fractions", [[0.8, 0.2], [0.1, 0, 0.2, 0.7], [0.3]])
def test_a_split_is_petastorms(server, fractions):
    keys = {
        "signed": pa.array([-(2**63), None, *range(-499, 499)]),
        "unsigned": pa.array(range(2**64 - 1000, 2**64), pa.uint64()),
        "text": pa.array(["", None, *(f"é{i // 2}" for i in range(998))]),
    }
    server.upload(pa.table(keys), name="keys")
    for name, column in keys.items():
        found = []
        for index in range(len(fractions)):
            split = {"column": name, "fractions": fractions, "index": index}
            part = server.read("keys", split=split)[name].to_pylist()
            assert part == [key for key in column.to_pylist() if model.in_split(key, split)]
            found += part
        assert len(found) == 1000 if len(fractions) > 1 else 250 < len(found) < 350
