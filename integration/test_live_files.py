"""Folders that hold deleted, stale or missing files beside the live ones."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from harness import refusal, values, wait_until_settled, warm
from layouts import content, read, read_every_way, run_spark, to_bucket, write


def ids(server, *args):
    return sorted(values(read(server, *args)["id"]))


def rows(*numbers):
    return pa.table({"id": numbers, "day": [n % 2 for n in numbers]})


def assert_refused(server, store, table, kind, partition):
    """Tries each path by which a user may reach the files."""
    links = table.with_name("links")
    links.mkdir()
    files = sorted(table.glob(f"{partition}/*.parquet"))
    (links / "a.parquet").symlink_to(files[0])
    url = to_bucket(store, table)
    for sources in [[table], [table.parent], [table / "**/*.parquet"], [table / partition], files, [links]]:
        assert kind in refusal(server, *sources)
    for source in [url, f"{url}/{partition}", f"{url}/{partition}/*.parquet"]:
        assert kind in refusal(server, source)


def test_a_delta_table(server, store, tmp_path):
    import deltalake

    table = tmp_path / "table"
    deltalake.write_deltalake(table, rows(1, 2), partition_by="day")
    deltalake.write_deltalake(table, rows(3, 4, 5), partition_by="day", mode="overwrite")
    assert_refused(server, store, table, "a Delta table", "day=1")
    assert "a Delta table" in refusal(server, table, "--exclude", "_delta_log")
    write(tmp_path, "other.parquet")
    assert ids(server, tmp_path, "--exclude", "table", "--exclude", "links") == [0]


def test_an_iceberg_table(server, store, tmp_path):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=tmp_path.as_uri())
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", rows(1).schema)
    table.append(rows(1, 2, 3))
    table.overwrite(rows(4, 5))
    assert_refused(server, store, tmp_path / "db" / "t", "an Iceberg table", "data")
    assert values(server.read(server.upload(table.scan().to_arrow_batch_reader().read_all())["id"])["id"]) == [4, 5]


def test_a_hudi_table(server, store, tmp_path):
    table = write(tmp_path / "table", "2024/f1-0_0-1-1_20240101.parquet 2024/f1-0_0-2-2_20240102.parquet")
    write(table, {".hoodie/hoodie.properties": "hoodie.table.type=COPY_ON_WRITE\n"})
    assert_refused(server, store, table, "a Hudi table", "2024")


SINK = """
import os, sys
from pyspark.sql import SparkSession

folder = sys.argv[1]
builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
spark = builder.config("spark.sql.streaming.fileSink.log.compactInterval", "2").getOrCreate()

def drain():
    rows = spark.readStream.schema("id long, day string").option("maxFilesPerTrigger", 1).json(f"{folder}/in")
    writer = rows.writeStream.partitionBy("day").option("checkpointLocation", f"{folder}/checkpoint")
    writer.trigger(availableNow=True).start(f"{folder}/written").awaitTermination()

drain()
# A crash before the last batch was recorded makes Spark write its rows again.
for log in ("checkpoint/commits", "written/_spark_metadata"):
    os.remove(f"{folder}/{log}/2")
    os.remove(f"{folder}/{log}/.2.crc")
drain()
"""


def test_a_streaming_sink_after_a_replayed_batch(server, store, tmp_path):
    write(tmp_path / "in", {f"{n}.json": json.dumps({"id": n, "day": "a b%"}) for n in range(3)})
    run_spark(SINK, tmp_path)
    sink = (tmp_path / "written").rename(tmp_path / "sink")
    files = sorted(sink.rglob("*.parquet"))
    assert len(files) == 4
    assert sorted(values(read_every_way(server, store, sink)["id"])) == [0, 1, 2]
    for sources in ([sink / "*" / "*.parquet"], [files[0].parent], files):
        assert ids(server, *sources) == [0, 1, 2]

    log = (sink / "_spark_metadata" / "2").read_text()
    (lost,) = [file for file in files if file.name in log]
    lost.unlink()
    assert "which is missing" in refusal(server, sink)
    assert len(ids(server, sink, "--exclude", lost.name)) == 2
    (sink / "_spark_metadata" / "2").write_text(log[:-9])
    assert "cannot be read" in refusal(server, sink)


def test_the_markers_of_databricks(server, store, tmp_path):
    def part(transaction, attempt=0):
        return f"part-00000-tid-{transaction}-uuid-{attempt}-1.c000.snappy.parquet"

    old, overwritten, live, failed_attempt, uncommitted = part(1), part(2), part(3), part(3, 1), part(4)
    table = write(tmp_path / "table", f"{old} {overwritten} {live} {failed_attempt} {uncommitted}")
    write(table, {f"_started_{n}": "" for n in (2, 3, 4)})
    write(table, {"_committed_2": json.dumps({"added": [overwritten], "removed": []})})
    write(table, {"_committed_3": json.dumps({"added": [live], "removed": [overwritten]})})
    assert values(read_every_way(server, store, table)["id"]) == [0, 2]
    assert ids(server, table / "*.parquet") == [0, 2]
    assert "does not list it as live" in refusal(server, table / uncommitted)


def test_what_hugging_face_has_saved_twice(server, store, tmp_path):
    import datasets

    def dataset(*numbers):
        return datasets.Dataset.from_dict({"id": numbers})

    dataset(1, 2, 3, 4).save_to_disk(saved := tmp_path / "saved", num_shards=2)
    dataset(5, 6).save_to_disk(saved)
    assert values(read_every_way(server, store, saved)["id"]) == [5, 6]
    assert ids(server, saved / "*.arrow") == ids(server, *saved.glob("*.arrow")) == [5, 6]
    (saved / "data-00000-of-00001.arrow").unlink()
    assert "data-00000-of-00001.arrow" in refusal(server, saved)

    datasets.DatasetDict(train=dataset(7), stale=dataset(8)).save_to_disk(both := tmp_path / "both")
    datasets.DatasetDict(train=dataset(0, 1, 2), held_out=dataset(9)).save_to_disk(both)
    assert 'the splits "held_out", "train",' in refusal(server, both)
    assert values(read_every_way(server, store, both, "--split", "train")["id"]) == [0, 1, 2]
    assert ids(server, both, "--split", "all") == [0, 1, 2, 9]
    assert ids(server, both / "held_out") == [9]


@pytest.mark.parametrize(
    ("files", "missing"),
    [
        ("train-00000-of-00003.parquet train-00002-of-00003.parquet", "train-00001-of-00003.parquet"),
        ("a-00000-of-00002.csv b-00000-of-00002.csv b-00001-of-00002.csv", "a-00001-of-00002.csv"),
        ("part_1_of_3.jsonl part_2_of_3.jsonl", "part_3_of_3.jsonl"),
        ("a-01-of-02.csv", "a-00-of-02.csv"),
    ],
)
def test_a_missing_shard(server, tmp_path, files, missing):
    write(tmp_path, files)
    every = list(range(len(files.split())))
    for source in (tmp_path, tmp_path / "*of*"):
        assert f'the shard "{missing}" is missing' in refusal(server, source)
    assert ids(server, *(tmp_path / name for name in files.split())) == every
    assert ids(server, tmp_path, "--exclude", missing) == every
    assert ids(server, tmp_path / f"{files.split()[0]}*") == [0]
    write(tmp_path, {missing: content(missing, len(every))})
    assert ids(server, tmp_path) == [*every, len(every)]


def test_names_that_only_look_like_shards(server, tmp_path):
    assert ids(server, write(tmp_path, "week_1_of_2024.csv week_2_of_2024.csv top_10_of_50.csv")) == [0, 1, 2]


def test_a_few_of_many_shards(server, tmp_path):
    write(tmp_path, "c4.00000-of-01024.jsonl c4.00001-of-01024.jsonl")
    assert "1022 shards" in refusal(server, tmp_path)
    assert ids(server, tmp_path / "c4.0000[01]-*") == [0, 1]


def test_a_file_that_was_never_written(server, tmp_path):
    write(write(tmp_path, "a.parquet"), {"b.parquet": b""})
    assert 'b.parquet": it is empty' in refusal(server, tmp_path)
    assert ids(server, tmp_path, "--exclude", "b.parquet") == [0]


def test_different_tables_in_one_folder(server, tmp_path):
    write(tmp_path, {"orders.csv": "id,user,price\n1,2,3\n", "users.csv": "id,name,age\n2,a,4\n"})
    assert "look like different tables" in refusal(server, tmp_path)
    assert ids(server, tmp_path, "--columns", "*") == [1, 2]


def test_shards_of_two_writes(server, tmp_path):
    write(tmp_path, "a/x-00000-of-00001.csv a/x-00000-of-00002.csv a/x-00001-of-00002.csv")
    write(tmp_path, f"b/x-00000-of-00001-{'a' * 16}.csv b/x-00000-of-00001-{'b' * 16}.csv")
    assert "two different writes" in refusal(server, tmp_path / "a")
    assert "two different writes" in refusal(server, tmp_path / "b")
    assert ids(server, tmp_path / "a", "--exclude", "*-of-00001.csv") == [1, 2]
    write(tmp_path, "c/train-00000-of-00009.csv c/test-00000-of-00001.csv")
    assert ids(server, tmp_path / "c", "--split", "test") == [1]


def test_equal_shards_that_link_to_one_blob(server, tmp_path):
    write(tmp_path, {"blobs/0a1b": content(".parquet", 7), "snapshot/c.parquet": content(".parquet", 8)})
    for name, target in [("a", "../blobs/0a1b"), ("b", "../blobs/0a1b"), ("latest", "c.parquet")]:
        (tmp_path / "snapshot" / f"{name}.parquet").symlink_to(target)
    (tmp_path / "again").symlink_to("snapshot")
    assert ids(server, tmp_path / "snapshot", tmp_path / "again") == [7, 7, 8]


def test_a_file_that_is_rewritten_through_a_mapping(server, tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm" if sys.platform == "linux" else None) as in_memory:
        paths = [tmp_path / "x.npy", Path(in_memory) / "x.npy"]
        mappings = [np.lib.format.open_memmap(path, "w+", np.int64, (3,)) for path in paths]
        for mapping in mappings:
            mapping[:] = 1
        wait_until_settled(paths[1])
        for path, mapping in zip(paths, mappings, strict=True):
            assert values(read(server, path)["x"]) == [1, 1, 1]
            mapping[:] = 2
            again = warm(server.cache, path, "--optional-name")
            assert values(server.read(again["id"])["x"]) == [2, 2, 2]
