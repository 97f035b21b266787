import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from harness import Server, ask, run, wait_until, warm


def test_rm_drops_names_and_then_the_data(cache, tmp_path):
    source = tmp_path / "a.csv"
    source.write_text("x\n1\n")
    short = warm(cache, source)["id"][:12]
    warm(cache, source, "--name", "b")
    assert "has the names a, b; remove it by name" in run("rm", short, "--cache", cache, status=1).stderr
    assert run("rm", "a", "--cache", cache).stdout == f"removed a; dataset {short} stays, under the name b\n"
    assert json.loads(run("rm", "b", "--json", "--cache", cache).stdout)["deleted"]
    assert "no dataset has the name" in run("rm", "b", "--cache", cache, status=1).stderr
    assert not list(cache.glob("parts/*"))
    assert not warm(cache, source)["cached"]


def test_a_running_stream_outlives_rm(server):
    rows = 4_000_000  # more than the connection buffers
    dataset = server.upload(pa.table({"id": np.arange(rows)}), name="doomed")["id"]
    stream = server.get(dataset="doomed", batch_size=10_000)
    first = stream.read_chunk().data
    assert server.action("rm", dataset="doomed") == {"id": dataset, "name": "doomed", "deleted": False}
    assert len(np.unique(np.concatenate([first["id"], stream.read_all()["id"]]))) == rows
    with pytest.raises(pa.ArrowKeyError, match="not in the cache"):
        server.info(dataset=dataset)
    assert "(deleted)" not in Path(f"/proc/{server.process.pid}/maps").read_text()


def test_lookup_stands_in_for_a_repeated_upload(server):
    uploaded = server.upload(pa.table({"x": [0.5, None]}), fingerprint="f", dtype="float32")
    assert uploaded["columns"][0]["nulls"] == 1
    found = server.action("lookup", fingerprint="f", dtype="float32", name="found")
    assert found == {**uploaded, "name": "found", "cached": True}
    assert server.action("rm", dataset="found")["deleted"]
    for body in [{"fingerprint": "f", "dtype": "float32"}, {"fingerprint": "f"}, {}]:
        with pytest.raises(pa.ArrowKeyError, match="upload the rows"):
            server.action("lookup", **body)


def test_an_optional_name_is_left_to_its_holder(cache, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "train.csv").write_text(f"x\n{folder}\n")
    names = [warm(cache, tmp_path / folder / "train.csv", "--optional-name")["name"] for folder in "aba"]
    assert names == ["train", "", "train"]


def table(seed, rows=100_000):
    return pa.table({"id": np.arange(rows) + seed})


def names(server):
    return [d["name"] for d in server.action("ls")]


def test_a_server_evicts_the_least_recently_used(cache):
    with Server(cache, "--max-size", "2.5MB", "--grace", "0s") as server:
        for seed, name in enumerate("abc"):
            server.upload(table(seed), name=name)
        server.action("pin", dataset="a")
        server.read("b")
        server.upload(table(3), name="d")
        wait_until(lambda: names(server) == ["a", "b", "d"])
        server.upload(table(4, rows=400_000), name="huge")  # its user must get the chance to read it
        wait_until(lambda: names(server) == ["a", "huge"])
        wait_until(lambda: "cannot be kept within its size limit" in server.log.read_text())


@pytest.mark.parametrize("in_bucket", [False, True])
def test_another_process_spares_what_a_server_reads(cache, store, in_bucket):
    where = store.cache if in_bucket else cache

    def kept(*flags):
        return [d["reason"] for d in ask(where, "gc", "--max-size", 0, *flags)["kept"]]

    with Server(where) as server:
        server.upload(table(0, rows=4_000_000), name="d")
        stream = server.get(dataset="d", batch_size=10_000)
        stream.read_chunk()
        assert kept("--grace", "0s") == ["in_use"]
        assert stream.read_all().num_rows == 3_990_000
        assert kept() == ["recent"]
        assert (kept("--grace", "0s"), names(server)) == ([], [])


def test_a_moved_name_disturbs_no_epoch(cache):
    with Server(cache) as server:
        old = server.upload(table(0, rows=4_000_000), name="d")["id"]
        request = {"dataset": "d", "batch_size": 10_000}
        stream = server.get(**request)
        resume = json.loads(stream.read_chunk().app_metadata.to_pybytes())["resume"]
        server.upload(table(1), name="d")
        rest = stream.read_all()
        assert ask(cache, "gc", "--grace", "0s")["deleted"] == []
        with pytest.raises(pa.ArrowInvalid, match=old):
            server.get(**request, resume=resume).read_all()
        assert server.get(**request | {"dataset": old}, resume=resume).read_all().equals(rest)
        assert rest.num_rows == 3_990_000


def test_gc_finishes_an_rm_whose_reader_was_killed(cache):
    with Server(cache) as server:
        server.upload(table(0, rows=4_000_000), name="d")
        stream = server.get(dataset="d", batch_size=10_000)
        stream.read_chunk()
        assert not ask(cache, "rm", "d")["deleted"]
        server.process.kill()
    assert [d["reason"] for d in ask(cache, "gc")["deleted"]] == ["removed"]
    assert not list(cache.glob("parts/*"))


def test_gc_deletes_the_copies_of_a_killed_server(cache, tmp_path):
    with Server(cache, "--disk-dir", tmp_path / "disk") as server:
        server.upload(table(0), name="d", compression="zstd")
        server.read("d")
    assert list(tmp_path.glob("disk/**/*.copy"))
    ask(cache, "gc", "--disk-dir", tmp_path / "disk")
    assert not list(tmp_path.glob("disk/**/*.copy"))
