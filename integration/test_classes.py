"""How the encode transform numbers the classes of a column."""

import json

import numpy as np
import pyarrow as pa
import pytest
from harness import read_table, values

ROWS = pa.table({"id": range(6), "label": ["a", "a", "b", None, "a", "b"]})


def classes_of(field):
    return json.loads(field.metadata[b"flightsrv.classes"])


def test_classes_are_numbered_over_all_rows_of_all_sources(server):
    served = read_table(server, ROWS, filter="id > 1", transforms=[{"rename": {"label": "y"}}, {"encode": ["y"]}])
    assert (served["y"].type, served["y"].to_pylist()) == (pa.int64(), [1, None, 0, 1])
    assert classes_of(served.schema.field("y")) == ["a", "b"]

    filled = [{"fill_nulls": {"label": "A"}}, {"encode": ["label"]}, {"cast": {"label": "uint8"}}]
    served = read_table(server, ROWS, ngram={"length": 2, "stride": 2}, transforms=filled)
    assert (values(served["label"]), classes_of(served.schema.field("label"))) == ([[1, 1], [2, 0], [1, 2]], [*"Aab"])

    nested, filled = pa.table({"s": [{"w": "x"}, None]}), [{"fill_nulls": {"s": ""}}, {"encode": ["s.w"]}]
    assert values(read_table(server, nested, transforms=filled)["s"]) == [{"w": 1}, {"w": 0}]

    server.upload(ROWS, name="rows")
    server.upload(pa.table({"more": [1]}), name="other")
    more = server.upload(pa.table({"label": ["", "é", "b"]}))["id"]
    mix = [{"dataset": name, "weight": 1} for name in ("rows", "other", more)]
    plain, served = (
        read_table(server, None, mix=mix, columns=["label"], transforms=t) for t in ([], [{"encode": ["label"]}])
    )
    assert (classes := classes_of(served.schema.field("label"))) == ["", "a", "b", "é"]
    assert [None if n is None else classes[n] for n in values(served["label"])] == values(plain["label"])


def test_a_large_shuffled_column_is_encoded_as_numpy_does(server):
    words = np.random.default_rng(3).integers(0, 3000, 400_000).astype(str)
    table = pa.table({"s": pa.StructArray.from_arrays([words], ["word"])})
    served = read_table(
        server, table, transforms=[{"encode": ["s.word"]}], shuffle=True, row_index=True, batch_size=300_000
    )
    classes, numbers = np.unique(words, return_inverse=True)
    assert classes_of(served.schema.field("s").type.field("word")) == classes.tolist()
    assert np.array_equal(served["s"].combine_chunks().field("word"), numbers[served["_row"]])


def test_classes_that_are_listed(server):
    table = pa.table({"tags": [["y", None, "x"], None, []], "long": ["x", "x" * 99, "x"]})
    served = read_table(server, table, transforms=[{"encode": {"tags": ["y", "z", "x"]}}])
    assert (values(served["tags"]), classes_of(served.schema.field("tags"))) == ([[0, None, 2], None, []], [*"yzx"])
    for encode, cause in [
        ({"long": ["x"]}, 'column "long" has "xxxxxx+", which is not among its classes'),
        ({"long": ["x", "x"]}, 'the class "x" is listed twice'),
        ({"long": {"unseen": 1}}, 'the number of one of its classes; give "next" or -1'),
        ({"long": {"unseen": "last"}}, 'give an integer, or "next"'),
        ({"long": {"unknown": 1}}, 'unknown key "transforms.encode.unknown"; the keys are classes, datasets'),
        ({"long": {"classes": ["x"], "column": "tags"}}, '"classes" lists them all'),
        ({"long": {"column": "tag"}}, 'no stored column "tag" .* did you mean "tags"'),
        ({"long": ["x", None]}, "give a list of columns, or the classes of each"),
        ("tags", "give a list of columns, or the classes of each"),
    ]:
        with pytest.raises(pa.ArrowInvalid, match=cause):
            read_table(server, table, transforms=[{"encode": encode}])
    with pytest.raises(pa.ArrowInvalid, match="takes only text and integers"):
        read_table(server, pa.table({"x": [0.5]}), transforms=[{"encode": ["x"]}])


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([7, -3, None, 2**40]), [1, 0, None, 2]),
        (pa.array([2**64 - 1, 0], pa.uint64()), [1, 0]),
        (pa.array([["y", None, "x"], None, []]), [[1, None, 0], None, []]),
        (pa.array([[300, 2], [2], []], pa.list_(pa.int16())), [[1, 0], [0], []]),
        (pa.array([[[9, 4]], [[4], None]], pa.list_(pa.list_(pa.uint8()))), [[[1, 0]], [[0], None]]),
        (pa.array([[5, 1], [1, 8]], pa.list_(pa.int64(), 2)), [[1, 0], [0, 2]]),
        (pa.nulls(2), [None, None]),
    ],
)
def test_classes_are_found_in_integers_and_in_arrays(server, column, expected):
    assert values(read_table(server, pa.table({"x": column}), transforms=[{"encode": ["x"]}])["x"]) == expected


def test_a_ticket_points_at_the_classes_of_another_dataset(server):
    keys = np.random.default_rng(5).permutation(200_000).astype(str)
    train = server.upload(pa.table({"key": keys}), name="keys")["id"]
    test = server.upload(pa.table({"s": [[{"key": keys[0]}, {"key": "new"}]]}))["id"]
    encoding = {"datasets": ["keys"], "column": "key", "unseen": "next"}
    info = server.info(dataset=test, transforms=[{"encode": {"s.key": encoding}}])
    ticket = info.endpoints[0].ticket
    assert train in ticket.ticket.decode()
    assert len(ticket.ticket) + len(info.app_metadata) + len(info.schema.serialize()) < 3000

    pages = server.client.do_action(("classes", json.dumps({"datasets": [train], "column": "key"}).encode()))
    classes = [key for page in pages for key in json.loads(page.body.to_pybytes())["classes"]]
    assert classes == sorted(keys)
    assert values(server.client.do_get(ticket).read_all()["s"]) == [[{"key": classes.index(keys[0])}, {"key": 200_000}]]
