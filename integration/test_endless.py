"""Sources that never end, and lines that are too long."""

import gzip
import json
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pyarrow.parquet as pq
import pytest
from harness import BINARY, ROOT, run, wait_until, warm
from sites import Site

COUNT = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
ROWS = COUNT + "SELECT i, printf('%10000d', i) AS text FROM n"


def bounded():
    """Keeps a limit that does not work from filling the machine."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.execute("CREATE TABLE t (x)")
    return tmp_path / "a.db"


class Endless(Site):
    def answer(self, request, path):
        request.send_response(200)
        request.end_headers()
        for _ in range(2000):
            request.wfile.write(b"1,2\n" * 2**16)


def on_small_disk(disk, *command):
    """Runs a command while a folder is a disk of 64 MiB. Returns its errors, and the KiB that it leaves there."""
    disk.mkdir()
    script = 'mount -t tmpfs -o size=64m tmpfs "$0" && ! TMPDIR=$0 "$@" && df -k --output=used "$0"'
    isolated = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, disk, *command]
    done = subprocess.run(isolated, capture_output=True, text=True, timeout=120, preexec_fn=bounded)
    assert done.returncode == 0, done.stderr
    return done.stderr, int(done.stdout.split()[-1])


@pytest.mark.parametrize("query", [ROWS, ROWS + " ORDER BY -i"], ids=["rows", "sort"])
def test_an_endless_query_stops_at_half_of_the_disk(database, tmp_path, query):
    disk = tmp_path / "disk"
    errors, left = on_small_disk(disk, BINARY, "warm", database, "--query", query, "--cache", disk / "cache")
    assert "half of the disk's free space" in errors
    assert "LIMIT" in errors
    assert left < 100


def test_an_endless_download_stops_at_half_of_the_disk(tmp_path):
    disk = tmp_path / "disk"
    with Endless() as site:
        errors, left = on_small_disk(disk, BINARY, "warm", f"{site.url}/a.csv", "--cache", disk / "cache")
    assert "has not ended after 32 MiB" in errors
    assert left < 100


GENERATOR = """
import flightsrv, itertools, sys
flightsrv.make_converter(({"text": "x" * 100_000} for _ in itertools.count()), cache=sys.argv[1])
"""
UPLOAD = """
import sys, pyarrow as pa
from harness import Server, command
batch = pa.record_batch({"text": ["x" * 100_000]})
with Server(sys.argv[1]) as server:
    writer, _ = server.client.do_put(command(name="endless"), batch.schema)
    with writer:
        for _ in range(10_000):
            writer.write_batch(batch)
"""


@pytest.mark.parametrize("program", [GENERATOR, UPLOAD], ids=["generator", "upload"])
def test_an_endless_upload_stops_before_the_disk_is_full(tmp_path, monkeypatch, program):
    monkeypatch.chdir(ROOT / "integration")
    errors, left = on_small_disk(tmp_path / "disk", sys.executable, "-c", program, tmp_path / "disk/cache")
    assert "not ended after" in errors
    assert left < 100


@pytest.mark.parametrize(
    ("query", "flag", "small", "large"),
    [
        (ROWS + " LIMIT 4000", "--disk", "32MiB", "64MiB"),
        (f"SELECT length(json_group_array(text)) AS n FROM ({ROWS} LIMIT 8000)", "--memory", "64MiB", "512MiB"),
    ],
    ids=["disk", "memory"],
)
def test_a_large_query_runs_once_its_limit_is_raised(cache, database, query, flag, small, large):
    assert f"raise {flag}" in run("warm", database, "--query", query, "--cache", cache, flag, small, status=1).stderr
    assert warm(cache, database, "--query", query, flag, large)["rows"] > 0


def test_an_endless_aggregate_ends_with_an_error(cache, database):
    query = f"SELECT json_group_array(text) FROM ({ROWS})"  # it would ignore a failed allocation
    done = run("warm", database, "--query", query, "--cache", cache, "--memory", "64MiB", status=1, preexec_fn=bounded)
    assert "raise --memory" in done.stderr


def test_a_query_that_gives_no_more_rows_can_be_interrupted(cache, database):
    query = COUNT + "SELECT i, printf('%10000d', i) AS text FROM n WHERE i <= 1024"
    command = [BINARY, "warm", database, "--query", query, "--cache", cache]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: any(path.stat().st_size > 10_000_000 for path in cache.glob("staging/*")))
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 1
        finally:
            process.kill()
    assert not list(cache.glob("staging/*"))


@pytest.mark.parametrize(
    ("name", "start", "filler", "flags"),
    [
        ("a.csv", b"a,b\n1,", b"x", []),
        ("a.csv", b'a,b\n1,2\n3,"', b"4,5\n", []),
        ("a.csv", b"a,b\n1,2\n3,4\n5,6\n7,", b"x", ["--on-error", "skip"]),
        ("a.csv", b"a,b\n1,2\n3,4\n5,6\n7,", b"x", ["--skip-footer", 1]),
        ("a.jsonl", b'{"a":"b"}\n{"a":"', b"x", []),
        ("a.json", b'[{"a":[1]},\n{"a":[', b"1,\n", []),
        ("a.json", b'{"data":[{"a":"b"},\n{"a":"', b"x", []),
        ("a.txt", b"one\n\n", b"line\n", ["--format", "paragraphs"]),
        ("a.svm", b"1 1:1\n1 ", b"1:1 ", []),
    ],
)
def test_a_long_record_is_refused_without_being_held(cache, tmp_path, name, start, filler, flags):
    (source := tmp_path / f"{name}.gz").write_bytes(gzip.compress(start) + gzip.compress(filler * 2**20) * 300)
    limit = 256 * 2**20  # the record alone would take that much

    def confine():
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    done = run("warm", source, "--cache", cache, "--memory", "64MiB", *flags, status=1, preexec_fn=confine)
    assert "the record is longer than the limit of 256 MiB" in done.stderr


LONG = 'a "b",\n{c} ' * 900_000  # it is looked ahead of twice
QUOTED, AS_JSON = '"' + LONG.replace('"', '""') + '"', json.dumps(LONG)


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("a.csv", f"n,text\n1,{QUOTED}\n2,end\n", []),
        ("a.jsonl", f'{{"text":{AS_JSON}}}\n{{"text":"end"}}', []),
        ("a.json", f'[{{"text":{AS_JSON}}},{{"text":"end"}}]', []),
        ("a.json", f'{{"data":[{{"text":{AS_JSON}}},{{"text":"end"}}]}}', []),
        ("a.txt", f"{LONG}\n\nend\n", ["--format", "paragraphs"]),
    ],
    ids=["csv", "lines", "array", "document", "paragraphs"],
)
@pytest.mark.parametrize("temporary", ["", "missing"])
def test_a_long_record_within_the_limit_is_read(cache, tmp_path, monkeypatch, name, text, flags, temporary):
    monkeypatch.setenv("TMPDIR", str(tmp_path / temporary))
    (source := tmp_path / name).write_text(text)
    (url,) = warm(cache, source, *flags)["file_urls"]
    assert pq.read_table(url)["text"].to_pylist() == [LONG, "end"]
