"""Uploads in partitions, by a stock client, through two servers of one cache."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest
from harness import Server, command, finish, values


def partition(images, first):
    """Has columns of many kinds beside the one whose rows decide how all are stored."""
    ids = list(range(first, first + len(images)))
    nested = pa.list_(pa.list_(pa.uint8()))

    def sometimes(make, kind=None):
        return pa.array([None if i % 2 else make(i) for i in ids], kind)

    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "image": pa.array(images, nested),
            "inside": pa.array([{"image": image} for image in images], pa.struct({"image": nested})),
            "flag": sometimes(lambda i: i % 4 == 0, pa.bool_()),
            "small": sometimes(lambda i: -i, pa.int16()),
            "pair": pa.array([[i, 0.5] for i in ids], pa.list_(pa.float32(), 2)),
            "words": sometimes(lambda i: ["w" * i, None], pa.list_(pa.string())),
            "price": sometimes(lambda i: Decimal(i) / 4, pa.decimal128(9, 2)),
            "at": sometimes(lambda i: dt.datetime(2024, 1, 1 + i), pa.timestamp("s")),
            "map": sometimes(lambda i: [("k", i)], pa.map_(pa.string(), pa.int32())),
            "nothing": pa.nulls(len(ids)),
        }
    )


def put(server, draft, index, table, **options):
    writer, results = server.client.do_put(command(**draft, partition=index, rows=len(table), **options), table.schema)
    writer.write_table(table)
    return finish(writer, results)["receipt"]


@pytest.fixture(scope="module")
def other(server):
    with Server(server.cache) as running:
        yield running


@pytest.fixture
def draft(server, other):
    yield (begun := server.action("begin"))
    other.action("end", **begun)
    assert not list((server.cache / "claims").glob("*"))


@pytest.mark.parametrize("compression", ["none", "zstd"])
@pytest.mark.parametrize(
    ("images", "rewritten"),
    [
        ([[[[1, 2]], [[3, 4]]], [[[5, 6], [7, 8]], None], [[], None]], None),
        ([[[[1, 2]], [[3, 4]]], [[[5], [7]], None], [[], None]], [0, 1, 2]),
        ([[[[1, 2]], [[3]]], [[[5, 6], [7]], None], [[[8]], [[9]]]], [0, 2]),
        ([[[[1, None]], [[3, 4]]], [None, None], [[[8]], [[]]]], [1, 2]),
    ],
)
def test_partitions_end_in_one_storage(server, other, draft, images, rewritten, compression):
    tables = [partition(rows, 2 * index) for index, rows in enumerate(images)]
    receipts = [put([server, other][i % 2], draft, i, table, compression=compression) for i, table in enumerate(tables)]
    before = server.action("ls")
    answer = other.action("commit", **draft, receipts=receipts, compression=compression)
    assert answer.get("rewrite") == rewritten
    if rewritten:
        assert server.action("ls") == before
        for index in rewritten:
            receipts[index] = server.action("rewrite", **draft, receipt=receipts[index], like=answer["like"])["receipt"]
    first, again = (s.action("commit", **draft, receipts=receipts, compression=compression) for s in (server, other))
    assert first["dataset"]["id"] == again["dataset"]["id"]

    whole = server.upload(pa.concat_tables(tables), compression=compression)
    assert first["dataset"]["columns"] == whole["columns"]
    got, want = server.read(first["dataset"]["id"]), server.read(whole["id"])
    assert values(got["image"]) == [row for rows in images for row in rows]
    assert got.equals(want)


def test_a_commit_takes_each_partition_once_in_its_place(server, other, draft):
    table = pa.table({"n": [1.5]})
    a, b = (put(server, draft, index, table) for index in range(2))
    foreign = put(server, elsewhere := server.action("begin"), 1, pa.table({"n": [2.5]}))
    for body, message in [
        ({"receipts": [b, a]}, "receipt 0 is of partition 1"),
        ({"receipts": [a, a]}, "receipt 1 is of partition 0"),
        ({"receipts": [b]}, "receipt 0 is of partition 1"),
        ({"receipts": [None]}, "there is no receipt"),
        ({"receipts": [a, "../flightsrv.json"]}, "is not a receipt"),
        ({"receipts": [a, foreign]}, "has no receipt"),
        ({"receipts": [a, b], "dtype": "float32"}, "other columns or options"),
        ({"receipts": [a, put(server, draft, 1, pa.table({"n": [1]}))]}, "other columns or options"),
    ]:
        with pytest.raises(pa.ArrowException, match=message):
            other.action("commit", **draft, **body)
    with pytest.raises(pa.ArrowInvalid, match="a rewrite takes"):
        other.action("rewrite", **draft, receipt=a, like=b)
    with pytest.raises(pa.ArrowInvalid, match="go together"):
        server.upload(table, **draft)
    with pytest.raises(pa.ArrowInvalid, match="is not a draft's id"):
        server.action("renew", draft="../x")

    for _ in range(2):
        server.action("end", **elsewhere)
    with pytest.raises(pa.ArrowKeyError, match="it has ended"):
        server.action("renew", **elsewhere)
    published = other.action("commit", **draft, receipts=[a, b, None], name="twice")["dataset"]
    assert (published["name"], server.read("twice")["n"].to_pylist()) == ("twice", [1.5, 1.5])
