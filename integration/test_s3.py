"""Caches and sources in a bucket."""

import io
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.flight as flight
import pyarrow.parquet as pq
import pytest
from harness import Server, ask, command, encode, run, shard_table, warm, write_shards


def as_parquet(table):
    sink = io.BytesIO()
    pq.write_table(table, sink)
    return sink.getvalue()


def disk_bytes(folder):
    sizes = []
    for path in folder.glob("fetched/*/*"):
        with suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
    return sum(sizes)


@pytest.mark.parametrize("flags", [[], ["--compression", "zstd"]])
def test_a_bucket_serves_what_a_folder_does(store, cache, tmp_path, flags):
    source = write_shards(tmp_path / "d", range(3))
    here, there = warm(cache, source), warm(store.cache, source, *flags)
    assert (here["id"] == there["id"]) == (not flags)
    files = [url.removeprefix("s3://") for url in there["file_urls"]]
    assert pq.read_table(files, filesystem=store.fs)["id"].to_pylist() == list(range(3000))
    with Server(cache) as near, Server(store.cache) as far:
        for request in [{}, {"shuffle": True, "shards": 3, "shard": 1}, {"shuffle": True, "shuffle_window": 100_000}]:
            assert far.read("d", batch_size=64, **request).equals(near.read("d", batch_size=64, **request))
    assert store.fetched("/parts/") == there["bytes"]
    with Server(store.cache) as restarted:
        assert restarted.read("d").num_rows == 3000
    assert store.fetched("/parts/") == there["bytes"]


def test_a_plan_fetches_only_its_columns_and_an_epoch_only_its_blocks(store, tmp_path):
    size = warm(store.cache, write_shards(tmp_path / "d", range(10), width=100))["bytes"]
    request = {"dataset": "d", "filter": "id >= 9000", "max_tokens": {"column": "x", "budget": 1000}}
    with Server(store.cache) as server:
        assert server.info(**request).total_records == 1000
        assert 0 < store.fetched("/parts/") < size / 15
        assert sorted(server.read(**request, shuffle=True)["id"].to_pylist()) == list(range(9000, 10_000))
        assert store.fetched("/parts/") < size / 5


def test_every_command_works_on_a_bucket(store, tmp_path):
    source = write_shards(tmp_path / "d", range(2))
    store.write(f"{store.cache}/parts/mine.parquet", b"not ours")
    assert [warm(store.cache, source, "--pin")["cached"] for _ in range(2)] == [False, True]
    assert [(d["name"], d["pinned"]) for d in ask(store.cache, "ls")] == [("d", True)]
    assert ask(store.cache, "head", "d", "-n", 1)[0]["id"] == 0
    assert ask(store.cache, "verify")["parts"] == 2
    assert [job["state"] for job in ask(store.cache, "jobs", "--disk-dir", tmp_path / "elsewhere")] == ["done"]
    assert ask(store.cache, "gc", "--max-size", 0)["kept"][0]["reason"] == "pinned"
    dataset = ask(store.cache, "rm", "d")["id"]
    assert ask(store.cache, "unpin", dataset)["deleted"]
    left = [url.removeprefix(store.cache) for url in store.files(store.cache) if "/jobs/" not in url]
    assert left == ["/flightsrv.json", "/parts/mine.parquet"]


def test_objects_are_found_as_files_are(store, cache, tmp_path):
    texts = {"d/b.csv": 3, "d/a/z.csv": 2, "d/a.csv": 1, "d/[x].csv": 0, "d/a b+c%20.csv": 4, "d/.hid/c.csv": 9}
    texts |= {"d/_SUCCESS": 9, "d/README.md": 9, "d/old/flightsrv.json": 9, "d/old/parts/p.csv": 9, "dd/e.csv": 5}
    for key, number in texts.items():
        store.write(f"{store.url}/{key}", f"n\n{number}\n".encode())
        (tmp_path / "s" / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "s" / key).write_text(f"n\n{number}\n")
    for pattern in ["d", "d/", "d/**", "d*", "d/**/*.csv", "d/?.csv", "d/[x].csv", "d/{a,b}.csv", "*/a", "d/a.csv"]:
        there, here = (warm(cache, f"{top}/{pattern}", "--name", "n") for top in (store.url, tmp_path / "s"))
        assert (there["id"], here["cached"]) == (here["id"], True), pattern
    mixed = warm(cache, f"{store.url}/dd", tmp_path / "s/d/b.csv", f"{store.url.replace('s3:', 's3a:')}/d/a.csv")
    assert (mixed["name"], [row["n"] for row in ask(cache, "head", "dd")]) == ("dd", [5, 3, 1])


def test_the_names_of_objects_give_columns(store, cache):
    pixel = encode(np.zeros((1, 1), np.uint8))
    for key, data in {
        "t/k=1/a.csv": b"n\n1\n",
        "t/k=2/a.csv": b"n\n1\n",
        "i/a/0.png": pixel,
        "i/b/0.png": pixel,
    }.items():
        store.write(f"{store.url}/{key}", data)
    warm(cache, f"{store.url}/t")
    warm(cache, f"{store.url}/i", "--decode", "image")
    assert ask(cache, "head", "t") == [{"n": 1, "k": 1}, {"n": 1, "k": 2}]
    assert [(row["image"], row["label"]) for row in ask(cache, "head", "i")] == [([[[0] * 3]], n) for n in (0, 1)]
    assert warm(cache, f"{store.url}/t/k=*/a.csv", "--name", "n")["cached"]


def test_only_new_objects_are_downloaded(store, tmp_path):
    shards = [as_parquet(shard_table(i)) for i in range(4)]
    for i in range(3):
        store.write(f"{store.url}/d/{i}.parquet", shards[i])
    warm(store.cache, f"{store.url}/d")
    assert store.fetched("/d/") == sum(map(len, shards[:3]))
    store.write(f"{store.url}/d/3.parquet", shards[3])
    grown = warm(store.cache, f"{store.url}/d")
    assert warm(store.cache, f"{store.url}/d", "--disk-dir", tmp_path / "another machine")["cached"]
    assert (grown["reused"], store.fetched("/d/"), store.fetched("/parts/")) == (3, sum(map(len, shards)), 0)
    store.write(f"{store.url}/d/0.parquet", shards[3])
    assert warm(store.cache, f"{store.url}/d")["id"] != grown["id"]
    assert not list(tmp_path.glob("disk/staging/*/*"))


def test_a_server_reads_only_its_own_prefixes(store, cache):
    for folder in ["open", "open-not"]:
        store.write(f"{store.url}/{folder}/a.csv", b"n\n1\n")
    with Server(cache, "--source-root", f"{store.url}/open") as server:
        assert server.action("warm", sources=[f"{store.url}/open/*.csv"])["rows"] == 1
        store.requests.clear()
        for source in ["open-not", "open*", "open/../open-not", "{open,open-not}/a.csv"]:
            with pytest.raises(pa.ArrowException, match=r"source-root|between slashes"):
                server.action("warm", sources=[f"{store.url}/{source}"])
        assert not store.requests


def test_mistakes_are_explained(store, cache):
    for args, changes, cause in [
        (["ls", "--cache", "s3://missing/x"], {}, 'the bucket "missing" does not exist'),
        (["warm", "s3://missing/x", "--cache", cache], {}, 'the bucket "missing" does not exist'),
        (["warm", f"{store.url}/nothing", "--cache", cache], {}, "holds no data file"),
        (["ls", "--cache", store.cache], {"AWS_SECRET_ACCESS_KEY": "wrong"}, "check the AWS credentials"),
        (["ls", "--cache", store.cache], {"AWS_ACCESS_KEY_ID": ""}, "no AWS credentials were found"),
        (["ls", "--cache", "s3://key:hunter2@bucket/x"], {}, "credentials in the AWS settings"),
    ]:
        said = run(*args, status=1, env=os.environ | changes).stderr
        assert cause in said
        assert "hunter2" not in said
    assert "no cache" in run("ls", "--cache", store.cache, "--s3-endpoint", store.direct, status=1).stderr
    assert not any("flightsrv.json" in path and size == 0 for _, path, size in store.requests)


def test_a_bucket_that_refuses_writes_is_served(store, tmp_path):
    source = write_shards(tmp_path / "d", range(2))
    warm(store.cache, source)
    store.refusal = lambda method, _: method in ("PUT", "DELETE") and 403
    with Server(store.cache) as server:
        assert server.read("d").num_rows == 2000
        assert "WARN" not in server.log.read_text()
    assert warm(store.cache, source)["cached"]
    assert "read-only" in run("rm", "d", "--cache", store.cache, status=1).stderr


def test_an_outage_is_no_damage_and_a_stream_resumes(store, tmp_path):
    warm(store.cache, write_shards(tmp_path / "d", range(2)))
    with Server(store.cache) as server:
        store.refusal = lambda _, path: "/parts/" in path and 400
        with pytest.raises(flight.FlightUnavailableError, match="the store fails"):
            server.read("d")
        store.refusal = lambda *_: None
        assert server.read("d").num_rows == 2000
    assert not store.files(f"{store.cache}/damaged")


def test_a_bad_copy_is_fetched_again(store, tmp_path):
    warm(store.cache, write_shards(tmp_path / "d", range(3)))
    with Server(store.cache) as server:
        want = server.read("d", shuffle=True)
    flipped, cut, emptied = tmp_path.glob("disk/fetched/0/*")
    flipped.write_bytes(b"PAR1?" + flipped.read_bytes()[5:])
    os.truncate(cut, 1000)
    os.truncate(emptied, 0)
    with Server(store.cache) as server:
        assert server.read("d", shuffle=True).equals(want)
    with Server(store.cache) as server:
        server.info(dataset="d")
        shutil.rmtree(tmp_path / "disk")
        assert server.read("d", shuffle=True).equals(want)
    assert not store.files(f"{store.cache}/damaged")


def test_ten_times_memory_and_disk(store, tmp_path):
    budget, window, rows = 32 << 20, 16 << 20, 8 * 10_300
    source = write_shards(tmp_path / "d", range(8), rows=10_300, width=1024)
    size = warm(store.cache, source, "--s3-endpoint", store.direct)["bytes"]
    assert size > 10 * budget
    with Server(store.cache, "--memory", budget, "--disk", budget) as server:
        with pytest.raises(pa.ArrowException, match=f'"shuffle_window" of at most {window} .16 MiB., or raise'):
            server.info(dataset="d")
        assert server.client.get_schema(command(dataset="d")).schema.names == ["id", "x", "word"]

        assert "only its start is preloaded" in run("preload", "d", "--server", server.uri).stderr
        store.requests.clear()

        def read(**request):
            ids = []
            for chunk in server.get(dataset="d", shuffle_window=window, batch_size=128, remainder="exact", **request):
                ids.append(chunk.data["id"].to_numpy())
                assert np.array_equal(chunk.data["x"].to_numpy_ndarray()[:, 1023], ids[-1] + 1023)
                assert disk_bytes(tmp_path / "disk") <= budget * 1.01
                last = json.loads(chunk.app_metadata.to_pybytes())
            return np.concatenate(ids), last["resume"]

        whole, _ = read()
        assert sorted(whole) == list(range(rows))
        assert 0.9 * size < store.fetched("/parts/") <= 1.2 * size

        _, resume = read(batches={"start": 580, "count": 1})
        store.requests.clear()
        with ThreadPoolExecutor(4) as pool:
            rests = list(pool.map(lambda shard: read(resume=resume, shards=4, shard=shard)[0], range(4)))
        assert all(np.array_equal(rest, whole[581 * 128 + shard :: 4]) for shard, rest in enumerate(rests))
        assert store.fetched("/parts/") < size / 3


def test_a_preloaded_dataset_is_not_fetched_again(store, tmp_path):
    size = warm(store.cache, write_shards(tmp_path / "d", range(3)))["bytes"]
    with Server(store.cache) as server:
        assert (server.action("preload", dataset="d")["rows"], store.fetched("/parts/")) == (3000, size)
        assert (server.read("d", shuffle=True).num_rows, store.fetched("/parts/")) == (3000, size)


def test_warming_reads_no_other_names(store, tmp_path):
    source = write_shards(tmp_path / "d", [0])
    for name in "abc":
        store.requests.clear()
        warm(store.cache, source, "--name", name, "--pin")
    assert len({path.partition("?")[0] for _, path, _ in store.requests if "/names/" in path}) == 1
