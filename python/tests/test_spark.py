"""Conversions on Spark's executors. Functions that go there are nested, so that Spark sends them whole."""

import datetime as dt
import os
import pickle
import signal
import tempfile
import time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from certificates import Certificates
from cluster import another_host, cluster
from harness import BINARY, Server, ask, free_addresses, wait_until
from manual import Page
from pyspark import TaskContext
from pyspark.ml.linalg import Vectors
from pyspark.mllib.linalg import Vectors as OldVectors
from pyspark.sql import functions as F

import flightsrv
from flightsrv import _client
from flightsrv._convert.spark import drafts, query_plan
from flightsrv._convert.spark import executors as _executors
from flightsrv.spark import SparkDatasetConverter, make_spark_converter

CACHE = SparkDatasetConverter.PARENT_CACHE_DIR_URL_CONF


@pytest.fixture(scope="module")
def spark(tmp_path_factory, running_store, environment):
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as runtime,
        cluster(tmp_path_factory.mktemp("spark"), runtime, running_store.endpoint) as session,
    ):
        yield session


class Cache:
    def __init__(self, url, store=None):
        self.url, self._store = url, store

    def files(self, *folders):
        if self._store:
            return [file for folder in folders for file in self._store.files(f"{self.url}/{folder}")]
        return sorted(file.as_uri() for folder in folders for file in Path(self.url, folder).glob("*"))

    def holds_only(self, *converters):
        """An attempt that is being killed takes its own files back."""
        parts = {url for data in converters for url in data.file_urls}
        wait_until(lambda: set(self.files("parts", "staging", "claims", "units")) == parts)
        assert len(self.files("manifests")) == len({data.id for data in converters})


@pytest.fixture
def local(spark, tmp_path):
    spark.conf.set(CACHE, f"file:{tmp_path}/cache")
    yield Cache(tmp_path / "cache")
    spark.conf.unset(CACHE)


@pytest.fixture(params=["local", "s3"])
def cache(request, spark, local):
    if request.param == "local":
        return local
    store = request.getfixturevalue("store")
    spark.conf.set(CACHE, store.cache.replace("s3:", "s3a:"))
    return Cache(store.cache, store)


@pytest.fixture
def around_tasks(monkeypatch):
    """Has each task run as wrapper(run, batches, partition, attempt)."""

    def install(wrapper):
        def on_executor(*args):
            run = real(*args)
            return lambda batches: wrapper(run, batches, (c := TaskContext.get()).partitionId(), c.attemptNumber())

        monkeypatch.setattr(_executors, "_on_executor", on_executor)

    real = _executors._on_executor
    return install


def rows_of(data, **options):
    with data.make_reader(batch_size=max(len(data), 1), shuffle=False, **options) as reader:
        (batch,) = reader
    return batch


def with_attempts(frame):
    """Gives each attempt other rows, and so other parts."""

    def mark(batches):
        attempt = TaskContext.get().attemptNumber()
        return (batch.append_column("attempt", pa.array(np.full(len(batch), attempt))) for batch in batches)

    return frame.mapInArrow(mark, f"{frame.schema.toDDL()}, attempt long")


def wide(spark, rows, partitions):
    """Has 2 KB in each row, which do not compress."""
    noise = F.transform(F.sequence(F.lit(1), F.lit(256)), lambda i: F.xxhash64("id", i))
    return spark.range(0, rows, 1, partitions).withColumn("x", noise)


def test_no_row_passes_through_the_driver(spark, cache):
    frame = wide(spark, 3000, 4)
    data = make_spark_converter(frame)
    if cache._store:
        assert cache._store.fetched("/parts/") == 0
    assert len(data) == data.dataset_size == 3000
    assert len(data.file_urls) == 4
    cache.holds_only(data)
    got = rows_of(data)
    assert got["id"].tolist() == list(range(3000))
    assert got["x"][7].tolist() == frame.where("id = 7").first().x
    with pytest.raises(Exception, match="maxResultSize"):
        frame.collect()

    data.delete()
    data.delete()
    cache.holds_only()


def test_a_task_that_dies_after_or_during_its_upload_adds_nothing(spark, cache, around_tasks):
    staging = [Path(cache.url, "staging"), Path(spark.environment["FLIGHTSRV_DISK_DIR"], "staging")]

    def die_midway(batches):
        for index, batch in enumerate(batches):
            if index == 5:  # over a block has gone up
                wait_until(lambda: any(file for folder in staging for file in folder.rglob("*.staged")))
                os._exit(1)
            yield batch

    def wrapper(run, batches, partition, attempt):
        receipts = list(run(die_midway(batches) if (partition, attempt) == (1, 0) else batches))
        if (partition, attempt) == (0, 0):
            raise RuntimeError("the task fails with its receipt in hand")
        return iter(receipts)

    around_tasks(wrapper)
    data = make_spark_converter(with_attempts(wide(spark, 14_000, 2)))
    got = rows_of(data, columns=["id", "attempt"])
    assert got["id"].tolist() == list(range(14_000))
    assert set(got["attempt"]) == {1}
    cache.holds_only(data)


def test_a_speculative_task_adds_nothing(spark, local, around_tasks, tmp_path):
    def wrapper(run, batches, partition, attempt):
        straggles = (partition, attempt) == (3, 0)
        if partition == 3 and not straggles:
            wait_until((tmp_path / "uploaded").exists)
        receipts = list(run(batches))
        if straggles:
            (tmp_path / "uploaded").touch()
            signal.pause()  # until Spark kills it
        return iter(receipts)

    around_tasks(wrapper)
    with another_host(spark):
        data = make_spark_converter(with_attempts(spark.range(0, 400, 1, 4)))
    got = rows_of(data)
    assert got["id"].tolist() == list(range(400))
    assert set(got["attempt"][300:]) == {1}
    local.holds_only(data)


def test_a_failed_job_publishes_nothing(spark, cache, around_tasks, tmp_path):
    def wrapper(run, batches, partition, attempt):
        receipts = list(run(batches))
        (tmp_path / f"{partition}.uploaded").touch()
        if partition == 2:
            raise RuntimeError("no attempt succeeds")
        return iter(receipts)

    around_tasks(wrapper)
    with pytest.raises(Exception, match="no attempt succeeds"):
        make_spark_converter(spark.range(0, 30, 1, 3))
    assert len(list(tmp_path.glob("*.uploaded"))) >= 2
    cache.holds_only()
    assert cache.files("names", "keys") == []


def test_a_collection_during_the_job_spares_finished_partitions(spark, local, around_tasks):
    command = [str(BINARY), "gc", "--max-size=0", "--grace=0s", f"--cache={local.url}"]

    def wrapper(run, batches, partition, attempt):
        import subprocess

        receipts = list(run(batches))
        subprocess.run(command, check=True, capture_output=True)
        return iter(receipts)

    around_tasks(wrapper)
    assert rows_of(make_spark_converter(spark.range(0, 40, 1, 4)))["id"].tolist() == list(range(40))


def test_the_driver_renews_its_draft_while_no_task_does(tmp_path, monkeypatch):
    monkeypatch.setattr(drafts, "_RENEW_SECONDS", 0.01)
    with drafts.drafting(_client.Server.choose(None, tmp_path, 30), {}) as draft:
        (lease,) = tmp_path.glob(f"leases/{draft.id}.*")
        os.utime(lease, (0, 0))
        wait_until(lambda: lease.stat().st_mtime > 0)
    assert not lease.exists()


def test_types_vectors_and_partitions_that_show_little(spark, local):
    at = dt.datetime(2024, 1, 2, 3, 4, 5, tzinfo=dt.timezone.utc)
    partitions = [
        [(0, Vectors.dense([1, 0, 3]), OldVectors.dense([1, 2]), 0.1, [0.5], "a", Decimal("1.25"), at, (1, "x"))],
        [],
        [(1, Vectors.sparse(3, {1: 5}), OldVectors.sparse(2, {}), 0.2, [1.5, 2.5], "é", Decimal("-9.99"), at, (2, ""))],
        [(2, *[None] * 8)],
    ]
    rows = spark.sparkContext.parallelize(partitions, 4).flatMap(lambda rows: rows)
    frame = spark.createDataFrame(rows, ["id", "v", "old", "a.b", "list", "the text", "price", "at", "s"])
    data = make_spark_converter(frame)
    assert [(f.dtype, f.shape) for f in map(data.schema.get, ["v", "old", "a.b", "list"])] == [
        *[("float32", (3,)), ("float32", (2,)), ("float32", ()), ("float32", (None,))]
    ]
    got = rows_of(data, fill_nulls={"v": -1, "old": -1, "a.b": -1, "s._1": -1})
    assert {name: array.tolist() for name, array in got.items()} == {
        "id": [0, 1, 2],
        "v": [[1, 0, 3], [0, 5, 0], [-1] * 3],
        "old": [[1, 2], [0, 0], [-1] * 2],
        "a.b": [np.float32(0.1), np.float32(0.2), -1],
        "list": [[0.5, 0], [1.5, 2.5], [0, 0]],
        "list_length": [1, 2, 0],
        "the text": ["a", "é", None],
        "price": [Decimal("1.25"), Decimal("-9.99"), None],
        "at": [at.replace(tzinfo=None)] * 2 + [None],
        "s._1": [1, 2, -1],
        "s._2": ["x", "", None],
    }
    assert pq.read_table(data.file_urls[1])["id"].to_pylist() == [1]

    kept = flightsrv.make_converter(frame.select("id", "v"), cache=local.url, sparse="v", name="kept")
    assert (type(kept), kept.name, kept.schema["v"].dtype) == (flightsrv.Converter, "kept", "float64")
    assert rows_of(kept)["v"].to_dense().tolist() == [[1, 0, 3], [0, 5, 0], [0, 0, 0]]

    empty = make_spark_converter(frame.limit(0))
    assert (len(empty), list(empty.schema)) == (0, list(data.schema))
    assert list(empty.make_torch_dataloader(num_epochs=1)) == []


def test_partitions_that_store_small_integers_differently_are_not_computed_again(spark, cache, around_tasks, tmp_path):
    def wrapper(run, batches, partition, attempt):
        def counted():
            for batch in batches:
                if batch.num_columns > 1:
                    (tmp_path / f"{partition}.computed").touch(exist_ok=False)
                yield batch

        return run(counted())

    around_tasks(wrapper)
    frame = spark.range(0, 6, 1, 3).selectExpr(
        "id",
        "array_repeat(array_repeat(tinyint(id), int(id div 2) + 1), 2) AS image",
        "array(smallint(id), IF(id = 5, NULL, 1S)) AS holes",
        "rand() AS noise",
    )
    data = make_spark_converter(frame, compression_codec="snappy")
    got = rows_of(data, layout={"image": "ragged"}, fill_nulls=-1)
    assert got["image"].tolist() == [[[i] * (i // 2 + 1)] * 2 for i in range(6)]
    assert got["holes"].tolist() == [[i, -1 if i == 5 else 1] for i in range(6)]
    cache.holds_only(data)


def test_a_frame_is_converted_again_unless_its_rows_are_sure_to_be_the_same(spark, local, tmp_path, monkeypatch):
    jobs, run = [], _executors.run_tasks
    monkeypatch.setattr(_executors, "run_tasks", lambda *args: jobs.append(args) or run(*args))
    monkeypatch.setattr(query_plan, "_MIN_AGE_SECONDS", 0)
    (folder := tmp_path / "the rows").mkdir()

    def converted(**options):
        jobs.clear()
        data = make_spark_converter(spark.read.parquet(str(folder)).where("n > 0").repartition(2), **options)
        return sorted(rows_of(data)["n"]), len(jobs), data

    pq.write_table(pa.table({"n": [1.0, 2.0]}), folder / "a.parquet")
    assert converted()[:2] == ([1, 2], 1)
    assert converted()[:2] == ([1, 2], 0)
    assert converted(dtype=None)[:2] == ([1, 2], 1)
    converted()[2].delete()
    assert converted()[:2] == ([1, 2], 1)
    before = (folder / "a.parquet").stat()
    pq.write_table(pa.table({"n": [3.0, 4.0]}), folder / "a.parquet")
    os.utime(folder / "a.parquet", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert converted()[:2] == ([3, 4], 1)
    pq.write_table(pa.table({"n": [5.0]}), folder / "b.parquet")
    assert converted()[:2] == ([3, 4, 5], 1)

    def is_reused(frame):
        first, second = (query_plan.fingerprint(frame.toDF(*frame.columns), frame.columns) for _ in range(2))
        return first == second != ""

    ids = spark.range(3)
    assert is_reused(ids.join(spark.read.parquet(str(folder))).groupBy("id").count().orderBy("id"))
    assert not is_reused(ids.select(F.rand()))
    assert not is_reused(ids.select(F.current_timestamp()))
    assert not is_reused(ids.select(F.udf(lambda n: time.time(), "double")("id")))
    assert not is_reused(ids.select(F.expr("reflect('java.lang.System', 'nanoTime')")))
    assert not is_reused(spark.sql(f"SELECT id, (SELECT max(n) FROM parquet.`{folder}`) AS most FROM range(3)"))
    assert not is_reused(spark.createDataFrame(spark.sparkContext.range(3).map(lambda n: (n,)), "n long"))

    # Files that only Hadoop reaches are looked at through Hadoop.
    spark._jsc.hadoopConfiguration().set("fs.viewfs.mounttable.default.link./mounted", folder.as_uri())
    mounted = spark.read.parquet("viewfs:///mounted")
    assert is_reused(mounted)
    known = query_plan.fingerprint(mounted, ["n"])
    pq.write_table(pa.table({"n": [6.0]}), folder / "b.parquet")
    assert query_plan.fingerprint(mounted, ["n"]) != known
    assert sorted(rows_of(make_spark_converter("viewfs:///mounted"))["n"]) == [3, 4, 6]


def test_a_program_of_petastorms_trains_on_the_executors(spark, local):
    frame = spark.range(0, 50, 1, 2).withColumn("label", F.col("id") / 2).orderBy(F.desc("id"))
    data = pickle.loads(pickle.dumps(make_spark_converter(frame, parquet_row_group_size_bytes=1 << 20)))
    assert rows_of(data)["id"].tolist() == list(range(49, -1, -1))

    def train(rank):
        def loader(reader, batch_size, shuffling_queue_capacity):
            return reader

        with data.make_torch_dataloader(num_epochs=1, cur_shard=rank, shard_count=2, data_loader_fn=loader) as reader:
            return [(int(i), float(label)) for batch in reader for i, label in zip(*batch, strict=True)]

    assert sorted(spark.sparkContext.range(2, numSlices=2).flatMap(train).collect()) == [(i, i / 2) for i in range(50)]


def test_frames_that_spark_takes_for_equal_stay_apart(spark, local):
    terms = spark.range(1, 2, 1, 1).selectExpr("id * 1e16 AS a", "id * -1e16 AS b", "double(id) AS c")
    sums = [make_spark_converter(terms.selectExpr(f"{sum} AS y")) for sum in ("(a + b) + c", "a + (b + c)")]
    assert [rows_of(data)["y"].tolist() for data in sums] == [[1], [0]]
    assert len({make_spark_converter(terms.select("c").toDF(name)).name for name in "xy"}) == 2


def test_a_name_moves_to_an_empty_frame_only_by_force(spark, local):
    make_spark_converter(spark.range(0, 3, 1, 1), name="nightly")
    with pytest.raises(flightsrv.InputError, match=r"no rows.*force=True"):
        make_spark_converter(spark.range(0, 0, 1, 1), name="nightly")
    assert len(flightsrv.open("nightly", cache=local.url)) == 3
    make_spark_converter(spark.range(0, 0, 1, 1), name="nightly", force=True)
    assert len(flightsrv.open("nightly", cache=local.url)) == 0


def test_replicas_take_the_place_of_a_shared_cache(spark, local, tmp_path):
    certificates, token = Certificates(tmp_path / "certificates"), "secret-for-writing"
    (tmp_path / "tokens").write_text(f"write {token}\n")
    addresses = free_addresses(2)
    flags = [*certificates.serving, "--tokens", tmp_path / "tokens", "--replica", ",".join(addresses)]
    with (
        Server(tmp_path / "served", *flags, listen=addresses[0]) as one,
        Server(tmp_path / "served", *flags, listen=addresses[1]) as other,
    ):
        where = {"server": one.uri, "token": token, "tls": flightsrv.TLS(ca=certificates.ca)}
        data = make_spark_converter(spark.range(0, 10, 1, 4), **where)
        assert next(iter(data.make_reader(shuffle=False)))["id"].tolist() == list(range(10))
        assert other.log.read_text().count("method=DoPut code=OK") == 2
    assert [found["id"] for found in ask(tmp_path / "served", "ls")] == [data.id]
    assert not local.url.exists()


def test_bad_frames_and_rows_are_named(spark, local):
    ids = spark.range(0, 4, 1, 2)
    for frame, options, message in [
        (ids, {"shapes": {"idd": 3}}, 'no such column; did you mean "id"'),
        (ids.select("id", "id"), {}, 'two columns are named "id"'),
        (ids.selectExpr("make_interval(1) AS span"), {}, "cast it, or drop it"),
        (spark.readStream.format("rate").load(), {}, "a streaming frame has no last row"),
        (ids.rdd, {}, "make a pyspark.sql.DataFrame of it"),
        (
            ids.selectExpr("array_repeat(id, IF(id = 3, 1, 2)) AS x"),
            {"shapes": {"x": 2}},
            r'^partition 1: .*column "x", row 1: its shape \(1,\) does not fit',
        ),
    ]:
        with pytest.raises(flightsrv.InputError, match=message):
            make_spark_converter(frame, **options)
    local.holds_only()
    spark.conf.set(CACHE, "dbfs:/cache")
    with pytest.raises(flightsrv.InputError, match="a cache is a folder"):
        make_spark_converter(ids)


def test_executors_that_lack_the_cache_or_the_package_say_so(spark, local, tmp_path, monkeypatch):
    environment = spark.sparkContext.environment
    (elsewhere := tmp_path / "flightsrv").write_text(f'#!/bin/sh\nexec {BINARY} "$@" --cache={tmp_path}/other\n')
    elsewhere.chmod(0o755)
    monkeypatch.setitem(environment, "FLIGHTSRV_BINARY", str(elsewhere))
    with pytest.raises(flightsrv.InputError, match="a folder that every machine mounts at one path"):
        make_spark_converter(spark.range(0, 1, 1, 1))

    (tmp_path / "flightsrv.py").write_text("raise ModuleNotFoundError('No module named flightsrv')")
    monkeypatch.setitem(environment, "PYTHONPATH", str(tmp_path))
    with pytest.raises(flightsrv.Error, match=r"^the executors need flightsrv .* has none .*; install it"):
        make_spark_converter(spark.range(0, 1, 1, 1))
    local.holds_only()


def test_the_manual(spark, local, store):
    frame = spark.range(100)
    with Page("spark") as page:
        names = page.python({"s3://bucket/cache": store.cache}, spark=spark, df=frame, flightsrv=flightsrv)
    assert (len(names["converter"]), names["converter"].id) == (100, names["data"].id)
    with Page("petastorm") as page:
        names = page.python({"/data/cache": local.url}, spark=spark, df=frame)
    assert names["batch"]["id"].shape == (36,)
    assert local.files("manifests") == []


def test_a_map_runs_on_the_executors(spark, cache):
    def where(batch):
        return {"twice": [2 * i for i in batch["id"]], "parent": [os.getppid()] * len(batch["id"])}

    data = flightsrv.make_converter({"id": np.arange(400)}, cache=cache.url)
    mapped = data.map(where, batch_size=100, executor=spark)
    assert [(row["id"], row["twice"]) for row in mapped] == [(i, 2 * i) for i in range(400)]
    assert not {row["parent"] for row in mapped} & {os.getpid(), os.getppid()}
    assert data.map(where, batch_size=100, executor="spark").cached


def test_an_error_of_a_map_on_spark_names_the_row(spark, local):
    def invert(batch):
        return {"inverse": [1 / (i - 77) for i in batch["id"]]}

    data = flightsrv.make_converter({"id": np.arange(100)}, cache=local.url)
    with pytest.raises(flightsrv.MapError, match="invert failed on row 77, with ZeroDivisionError"):
        data.map(invert, executor=spark)
    assert list(data.map(invert, executor=spark, on_error="skip").skipped_rows) == [77]
