"""Conversions that build on earlier ones, and that race."""

import json
import os
import random
import shutil
import signal
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import BINARY, Server, ask, run, wait_until, warm, write_shards


def start(cache, *args):
    command = [BINARY, *map(str, args), "--json", "--cache", cache]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_only_added_files_are_converted(cache, tmp_path):
    source = write_shards(tmp_path / "d", [1, 3])
    first = warm(cache, source)
    before = {path: path.stat() for path in cache.glob("parts/*")}
    grown = warm(cache, write_shards(source, [0, 2]))
    assert (grown["reused"], grown["cached"], grown["file_urls"][1::2]) == (2, False, first["file_urls"])
    assert all((p.stat().st_ino, p.stat().st_mtime_ns) == (s.st_ino, s.st_mtime_ns) for p, s in before.items())
    assert grown["id"] == warm(tmp_path / "fresh", source)["id"]
    assert "reused" not in warm(cache, source, "--dtype", "float16")
    (source / "001.parquet").unlink()
    assert "reused the conversion of 3 files" in run("warm", source, "--cache", cache).stdout


def small(rows):
    return pa.table({"v": pa.array(rows, pa.list_(pa.list_(pa.uint8())))})


@pytest.mark.parametrize(
    ("old", "new", "reused"),
    [
        ("n\n1\n", "n\n2\n", 1),
        ("n\n1\n", "n\n2.5\n", 0),
        ("n\n007\n", "n\n2\n", 1),
        ("n,m\n1,\n", "m,n\nx,2\n", 0),
        (small([[[1, 2]]]), small([[[3, 4], [5, 6]], None]), 1),
        (small([[[1, 2]]]), small([[[3]]]), 0),
        (small([[[1], [2, 3]]]), small([[[4]]]), 1),
        (small([]), small([[[4]]]), 0),
    ],
)
def test_a_grown_dataset_has_the_id_of_a_fresh_one(cache, tmp_path, old, new, reused):
    (tmp_path / "d").mkdir()
    for name, rows in enumerate([old, new]):
        if isinstance(rows, str):
            (tmp_path / f"d/{name}.csv").write_text(rows)
        else:
            pq.write_table(rows, tmp_path / f"d/{name}.parquet")
        grown = warm(cache, tmp_path / "d", "--force")
    assert (grown["id"], grown.get("reused", 0)) == (warm(tmp_path / "fresh", tmp_path / "d")["id"], reused)
    assert ask(cache, "gc")["leftovers"] == 0


def test_mending_one_file_converts_only_the_rest(cache, tmp_path):
    (tmp_path / "d").mkdir()
    for name in range(9):
        (tmp_path / f"d/{name}.csv").write_text(f"x\n{name}.5\n" if name < 8 else "x\n1e39\n")
    args, four_at_a_time = [tmp_path / "d", "--dtype", "float32"], os.environ | {"GOMAXPROCS": "1"}
    assert "overflows" in run("warm", *args, "--cache", cache, status=1, env=four_at_a_time).stderr
    assert ask(cache, "ls") == []
    (tmp_path / "d/8.csv").write_text("x\n1e9\n")
    assert warm(cache, *args)["reused"] >= 5


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    source = write_shards(folder / "d", range(60), width=256)
    return source, warm(folder / "cache", source)["id"]


def interrupt(cache, source, how):
    """Returns how many of the 60 files were done. On a busy machine the signal can be late, so it tries again."""
    for _ in range(5):
        shutil.rmtree(cache, ignore_errors=True)
        process = start(cache, "warm", source)
        wait_until(lambda: len(list(cache.glob("units/*"))) >= 5)
        process.send_signal(how)
        process.communicate()
        if (done := len(list(cache.glob("units/*")))) < 60:
            return done
    pytest.fail("the signal never stopped the conversion")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_conversion_goes_on(cache, many, how):
    source, dataset = many
    done = interrupt(cache, source, how)
    assert ask(cache, "ls") == []
    assert ask(cache, "gc", "--dry-run")["leftovers"] >= done
    again = warm(cache, source)
    assert (again["id"], again["reused"]) == (dataset, done)


def test_gc_clears_away_a_killed_writer(cache, many):
    interrupt(cache, many[0], signal.SIGKILL)
    for path in [*cache.glob("staging/*.tmp"), *(p for p in cache.glob("leases/*") if not p.stat().st_size)]:
        os.utime(path, (0, 0))  # nothing but their age tells that these are dead
    assert ask(cache, "gc")["freed"] > 0
    assert [path.name for path in cache.rglob("*") if path.is_file() and "index" not in path.parts] == [
        "flightsrv.json"
    ]


@pytest.mark.parametrize("in_bucket", [False, True])
def test_eight_processes_race_while_some_are_killed(cache, store, many, in_bucket, monkeypatch):
    (source, dataset), chance = many, random.Random(8)
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.direct)
    where = store.cache if in_bucket else cache

    def parts():
        return store.files(f"{where}/parts") if in_bucket else list(cache.glob("parts/*"))

    racers = [start(where, "warm", source) for _ in range(8)]
    chance.shuffle(racers)
    for victim, after in zip(racers[:4], [0, 1, 8, 20], strict=True):
        wait_until(lambda after=after: len(parts()) >= after)
        victim.kill()
    for _ in range(3):
        assert ask(where, "gc")["deleted"] == []
    outputs = [racer.communicate() for racer in racers]
    assert [racer.returncode for racer in racers[:2]] == [-signal.SIGKILL] * 2
    assert [racer.returncode for racer in racers[4:]] == [0] * 4, outputs
    assert {json.loads(out)["id"] for out, _ in outputs[4:]} == {dataset}
    assert [(d["name"], d["id"]) for d in ask(where, "ls")] == [("d", dataset)]
    assert (ask(where, "verify")["damage"], len(parts())) == ([], 60)
    with Server(where) as server:
        assert server.read("d", columns=["id"])["id"].to_pylist() == list(range(60_000))
