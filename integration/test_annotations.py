"""The mark on boxes, points and masks that says that they belong to the row's image."""

import json

import pyarrow as pa
import pytest
from harness import read_table, run

KEY = b"flightsrv.annotation"
BOXES = {"kind": "boxes", "format": "xywh", "upright": True}
MASK = {"kind": "mask"}


def marked(name, kind, annotation):
    text = annotation if isinstance(annotation, str) else json.dumps(annotation)
    return pa.field(name, kind, metadata={KEY: text} if annotation else None)


def photos(boxes=BOXES, mask=MASK):
    objects = pa.struct([marked("box", pa.list_(pa.list_(pa.float32())), boxes)])
    rows = {"objects": [{"box": [[1, 2, 3, 4]]}, {"box": [[1, 2, 3, 4]] * 2}], "mask": [b"m", None]}
    return pa.table(rows, pa.schema([("objects", objects), marked("mask", pa.binary(), mask)]))


def marks(table):
    fields = [table.schema.field(0).type.field("box"), table.schema.field(1)]
    return [json.loads(field.metadata.get(KEY, "null")) for field in fields]


@pytest.mark.parametrize(
    "request_",
    [
        {},
        {"transforms": [{"rename": {"objects": "things", "mask": "m"}}]},
        {"transforms": [{"cast": {"objects.box": "float64"}}, {"fill_nulls": {"mask": ""}}]},
    ],
)
def test_a_mark_is_served(server, request_):
    assert marks(read_table(server, photos(), **request_)) == [BOXES, MASK]


def test_a_padded_column_keeps_its_mark(server):
    schema = pa.schema([marked("box", pa.list_(pa.list_(pa.float32())), BOXES)])
    table = read_table(server, pa.table({"box": [[], [[1, 2, 3, 4]]]}, schema), pad={"box": {}})
    assert [KEY in field.metadata for field in table.schema] == [True, False]  # the second has the lengths


def test_a_mark_is_described(server):
    dataset = server.upload(photos())
    assert dataset["columns"][0]["fields"][0]["annotation"] == BOXES
    assert "xywh boxes" in run("inspect", "--cache", server.cache, dataset["id"]).stdout


def test_marks_in_a_mix_and_under_like(server):
    first = server.upload(photos())["id"]

    def mixed(other):
        return server.get(mix=[{"dataset": d, "weight": 1} for d in (first, server.upload(other)["id"])]).read_all()

    def like(other):
        return server.read(server.upload(other, like=first)["id"])

    for join in (mixed, like):
        assert marks(join(photos())) == [BOXES, MASK]
        assert marks(join(photos(None, None))) == [{"kind": "boxes", "format": "xywh"}, MASK]
        with pytest.raises(pa.ArrowInvalid, match="xyxy boxes"):
            join(photos({"kind": "boxes", "format": "xyxy"}))


def test_pairs_under_like(server):
    def tips(**mark):
        field = marked("tips", pa.list_(pa.list_(pa.float32())), {"kind": "points"} | mark)
        return pa.table({"tips": [[[1, 2]] * 3]}, pa.schema([field]))

    first = server.upload(tips(pairs=[[0, 1]]))["id"]
    assert server.upload(tips(), like=first)["columns"][0]["annotation"]["pairs"] == [[0, 1]]
    with pytest.raises(pa.ArrowInvalid, match="a flip swaps"):
        server.upload(tips(pairs=[[0, 2]]), like=first)


@pytest.mark.parametrize(
    "mark",
    ["boxes", {"kind": "boxes"}, {"kind": "lines"}, {"kind": "points", "normalised": True}, BOXES | {"pairs": [[0, 1]]}]
    + [{"kind": "points", "pairs": pairs} for pairs in ([[0]], [[0, 1], [1, 2]], [[-1, 0]])],
)
def test_a_bad_mark_is_refused(server, mark):
    with pytest.raises(pa.ArrowInvalid, match=r"flightsrv\.annotation of column \"objects\.box\""):
        server.upload(photos(mark))
