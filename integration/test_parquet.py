"""Parquet as other programs write it."""

import datetime as dt
import struct
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
from harness import ROOT, converted, refusal, run, values
from layouts import run_spark

SHARED = ROOT.parent / "shared" / "data"
REFUSED = {"int96_from_spark.parquet": "INT96", "uniform_encryption.parquet.encrypted": "encryption"}


def columns(table):
    return {name: values(table[name]) for name in table.column_names}


@pytest.mark.skipif(not SHARED.exists(), reason="the Apache Parquet project's files are not beside the checkout")
def test_the_files_of_many_writers(server):
    paths = sorted((SHARED / "parquet-testing").glob("*.parquet*"))
    assert len(paths) > 60
    for path in paths:
        if path.name in REFUSED:
            assert REFUSED[path.name] in refusal(server, path)
            continue
        got, want = converted(server, path), pq.ParquetFile(path).read()
        assert got.column_names == want.column_names
        for name in want.column_names:  # as text, so that NaN equals NaN
            assert got[name].equals(want[name]) or repr(values(got[name])) == repr(values(want[name])), path.name


WRITERS = {
    "pandas": lambda table, path: table.to_pandas().to_parquet(path, partition_cols=["part"]),
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path, partition_by="part"),
    "duckdb": lambda table, path: duckdb.sql(f"COPY (FROM \"table\") TO '{path}' (FORMAT parquet, PARTITION_BY part)"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_partitioned_folders(server, tmp_path, writer):
    table = pa.table(
        {
            "id": [0, 1, 2],
            "x": [[0.5], [], None],
            "price": [Decimal("1.25"), None, Decimal("-9.99")],
            "time": [dt.datetime(2024, 1, 2, 3, 4, 5, 6)] * 3,
            "part": ["a b/c", "é=1", None],
        }
    )
    WRITERS[writer](table, tmp_path / "out")
    assert columns(converted(server, tmp_path / "out").sort_by("id")) == columns(table)
    (first, *_) = sorted((tmp_path / "out").glob("part=a*/*"))
    assert ("part" in converted(server, first).column_names) == (writer == "polars")  # it keeps the column in the file


@pytest.mark.parametrize("index", [range(10, 13), range(9, 0, -4), [1, 5, 6]])
def test_a_named_index_is_a_column(server, tmp_path, index):
    pd.DataFrame({"v": [1, 2, 3]}, pd.Index(index, name="uid")).to_parquet(tmp_path / "a.parquet", row_group_size=2)
    assert columns(converted(server, tmp_path)) == {"v": [1, 2, 3], "uid": list(index)}
    pq.write_table(pq.read_table(tmp_path / "a.parquet")[1:], tmp_path / "a.parquet")  # its notes are now stale
    assert columns(converted(server, tmp_path)).get("uid") == (None if isinstance(index, range) else index[1:])


def test_json_is_text(server, tmp_path):
    duckdb.sql(f"COPY (SELECT '[1]'::json AS j) TO '{tmp_path}/a.parquet'")
    assert columns(converted(server, tmp_path)) == {"j": ["[1]"]}


def test_what_hugging_face_saves(server, tmp_path):
    import datasets  # it reads its settings now

    def labelled(*names):
        features = datasets.Features(
            {"label": datasets.ClassLabel(names=list(names)), "x": [datasets.Value("int8")]},
        )
        return datasets.Dataset.from_dict({"label": [1, 0], "x": [[1], []]}, features)

    labelled("no", "yes").save_to_disk(tmp_path / "saved")
    datasets.load_from_disk(tmp_path / "saved").map(lambda row: {"label": 0})
    assert list((tmp_path / "saved").glob("cache-*.arrow"))
    labelled("no", "yes").to_parquet(tmp_path / "a.parquet")
    table = converted(server, tmp_path)
    assert values(table["label"]) == [1, 0, 1, 0]
    assert table.schema.field("label").metadata[b"flightsrv.classes"] == b'["no","yes"]'
    labelled("yes", "no").to_parquet(tmp_path / "a.parquet")
    assert 'has the classes "yes, no" in the first and "no, yes" in the second' in refusal(server, tmp_path)


SPARK = """
import datetime as dt, sys
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession

spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
vectors = [Vectors.dense([1, 0, 3]), Vectors.sparse(3, {1: 5}), Vectors.sparse(3, {}), None]
rows = [(i, v, dt.datetime(9999 if i else 2024, 1, 2), [[i], []], 'a "b"', i % 2) for i, v in enumerate(vectors)]
frame = spark.createDataFrame(rows, ["id", "v", "time", "lists", "text", "odd"])
frame.write.partitionBy("odd").parquet(sys.argv[1] + "/new")
spark.conf.set("spark.sql.parquet.writeLegacyFormat", "true")
frame.select("id", "lists").write.option("compression", "lz4").parquet(sys.argv[1] + "/old")
frame.select("id", "text").write.csv(sys.argv[1] + "/csv", header=True, compression="gzip")
"""


def test_what_spark_writes(server, tmp_path):
    run_spark(SPARK, tmp_path)
    assert "pass --type with the column and timestamp" in refusal(server, tmp_path / "new")
    lists = [[[i], []] for i in range(4)]
    assert columns(converted(server, tmp_path / "new", "--type", "time=timestamp").sort_by("id")) == {
        "id": [0, 1, 2, 3],
        "v": [[1, 0, 3], [0, 5, 0], [0, 0, 0], None],
        "time": [dt.datetime(2024, 1, 2), *[dt.datetime(9999, 1, 2)] * 3],
        "lists": lists,
        "text": ['a "b"'] * 4,
        "odd": [0, 1, 0, 1],
    }
    assert values(converted(server, tmp_path / "old")["lists"]) == lists
    assert values(converted(server, tmp_path / "csv")["text"]) == ['a "b"'] * 4


def test_files_of_other_widths_and_columns_are_unified(server, tmp_path):
    def table(n, x, time, price, **more):
        return pa.table({"n": n, "x": x, "time": time, "price": pa.array([Decimal(price)]), **more})

    a = table(np.uint8([255]), [np.float32([0.1])], pa.array([1], "timestamp[ms]"), "-1.5", s=[{"a": 1}])
    b = table(np.int8([-1]), [np.int32([7])], pa.array([1], "timestamp[us]"), "10.25", s=[{"b": "x"}], late=[True])
    pq.write_table(a, tmp_path / "a.parquet")
    feather.write_feather(b.select(b.column_names[::-1]), tmp_path / "b.feather")
    pd.DataFrame({"n": ["no rows"]})[:0].to_parquet(tmp_path / "0.parquet")
    got = converted(server, tmp_path)
    assert got.schema.field("n").type == pa.int16()
    assert columns(got) == {
        "n": [255, -1],
        "x": [[float(np.float32(0.1))], [7.0]],
        "time": [dt.datetime(1970, 1, 1, microsecond=n) for n in (1000, 1)],
        "price": [Decimal("-1.50"), Decimal("10.25")],
        "s": [{"a": 1, "b": None}, {"a": None, "b": "x"}],
        "late": [None, True],
    }
    pq.write_table(pa.table({"n": np.uint64([0, 2**63])}), tmp_path / "d.parquet")
    assert 'd.parquet": column "n", row 1: 9223372036854775808 does not fit int64' in refusal(server, tmp_path)
    pq.write_table(pa.table({"late": ["x"]}), tmp_path / "d.parquet")
    assert f'b.feather" and "{tmp_path}/d.parquet" do not match: column "late"' in refusal(server, tmp_path)


def test_renaming_a_folder_converts_its_file_again(cache, tmp_path):
    (folder := tmp_path / "d" / "k=1").mkdir(parents=True)
    pq.write_table(pa.table({"n": [1]}), folder / "a.parquet")
    for key in ("k=1", "k=2"):
        folder = folder.rename(folder.with_name(key))
        run("warm", "--cache", cache, tmp_path / "d")
        assert f'"k": {key[-1]}' in run("head", "--cache", cache, "d", "--json").stdout


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_page_checksums_are_verified(server, tmp_path, version):
    path, ids = tmp_path / "a.parquet", np.arange(100_000)
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True, "data_page_size": 1 << 16}
    pq.write_table(pa.table({"id": ids}), path, data_page_version=version, **options)
    assert values(converted(server, path)["id"]) == ids.tolist()
    path.write_bytes(path.read_bytes().replace(struct.pack("<q", 77_777), struct.pack("<q", 77_776)))
    assert 'column "id", row group 0: the page at byte' in refusal(server, path)


def test_a_footer_past_its_limits_is_refused(server, tmp_path):
    path = tmp_path / "a.parquet"
    with path.open("wb") as file:
        file.write(b"PAR1\x15")
        file.seek(400 << 20)
        file.write(struct.pack("<I", 300 << 20) + b"PAR1")
    assert "footer is over the limit of 256 MiB" in refusal(server, path)
    claims_a_long_list = b"\x15\x02\x19\xfc\xff\xff\xff\x2f"
    path.write_bytes(b"PAR1" + claims_a_long_list + struct.pack("<I", len(claims_a_long_list)) + b"PAR1")
    assert "footer is damaged" in refusal(server, path)


@pytest.mark.parametrize(
    ("path", "nested"),
    [
        ("t", lambda times: times),
        ("t", lambda times: pa.ListArray.from_arrays([0, 0, len(times)], times)),
        ("t.at", lambda times: pa.StructArray.from_arrays([times], ["at"])),
        ("t.value", lambda times: pa.MapArray.from_arrays([0, len(times)], pa.array(range(len(times))), times)),
    ],
)
def test_int96_times_of_the_whole_range_of_nanoseconds(server, tmp_path, path, nested):
    times = nested(pa.array([-(2**63) + 1, -1766 * 86_400 * 10**9 - 5, -1, 0, None, 2**63 - 1], pa.timestamp("ns")))
    pq.write_table(pa.table({"t": times}), tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    assert converted(server, tmp_path / "a.parquet")["t"].combine_chunks() == times
    late = nested(pa.array([2**63 // 1000 + 1], pa.timestamp("us")))
    pq.write_table(pa.table({"t": late}), tmp_path / "b.parquet", use_deprecated_int96_timestamps=True)
    assert "is beyond timestamp[ns]; pass --type" in refusal(server, tmp_path / "b.parquet")
    assert converted(server, tmp_path / "b.parquet", "--type", f"{path}=timestamp")["t"].combine_chunks() == late


def test_values_of_a_fixed_size_as_deltas(server, tmp_path):
    rows = [{"code": b"a%02d" % (i // 40), "price": Decimal(i - 1500) / 4} if i % 7 else None for i in range(3000)]
    table = pa.table({"c": pa.array(rows, pa.struct({"code": pa.binary(3), "price": pa.decimal128(20, 2)}))})
    pq.write_table(table, tmp_path / "a.parquet", use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    assert "DELTA_BYTE_ARRAY" in pq.read_metadata(tmp_path / "a.parquet").row_group(0).column(1).encodings
    assert values(converted(server, tmp_path)["c"]) == rows


def test_a_row_group_that_denies_its_rows_is_refused(server, tmp_path):
    pq.write_table(pa.table({"n": range(33)}), path := tmp_path / "a.parquet", row_group_size=32)
    before, _, after = path.read_bytes().rpartition(b"\x16\x40\x26")  # its 32 rows, between two other fields
    for rows in (b"\x00", b"\x41"):
        path.write_bytes(before + b"\x16" + rows + b"\x26" + after)
        assert "rows has 32 values" in refusal(server, path)
