"""warm, ls and inspect, and what they leave in the cache."""

import hashlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess

import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
from harness import BINARY, ROOT, Server, ask, run, snapshot, wait_until_settled, warm, write_stream


@pytest.fixture
def prices(tmp_path):
    path = tmp_path / "prices.2024.csv"
    path.write_text("id,price\n1,2.5\n2,3\n")
    return path


def test_warm_ls_and_inspect(cache, prices):
    first = warm(cache, prices)
    assert (first["name"], first["rows"], first["cached"]) == ("prices", 2, False)
    assert hashlib.sha256((cache / "manifests" / f"{first['id']}.json").read_bytes()).hexdigest() == first["id"]
    before = {path: path.stat().st_ino for path in (cache / "parts").iterdir()}
    assert warm(cache, prices) == {**first, "cached": True}
    assert {path: path.stat().st_ino for path in (cache / "parts").iterdir()} == before

    for reference in ("prices", first["id"], first["id"][:6]):
        assert json.loads(run("inspect", reference, "--json", "--cache", f"file:{cache}").stdout) == first
    assert re.search(r"price +float64 +\(None,\)", run("inspect", "prices", "--cache", f"file://{cache}").stdout)
    environment = {**os.environ, "FLIGHTSRV_CACHE": str(cache)}
    assert re.search(rf"prices +{first['id'][:12]} +2 ", run("ls", env=environment).stdout)
    assert [d["id"] for d in json.loads(run("ls", "--json", env=environment).stdout)] == [first["id"]]


def test_the_id_depends_on_neither_path_nor_threads_nor_memory(tmp_path, big):
    copy = shutil.copy(big, tmp_path / "elsewhere")
    one = warm(tmp_path / "a", big, "--memory", "32MiB", env={**os.environ, "GOMAXPROCS": "1"})
    many = warm(tmp_path / "b", copy, env={**os.environ, "GOMAXPROCS": "8"})
    assert one["id"] == many["id"]
    assert len(one["file_urls"]) > 1
    assert pa.concat_tables(pq.read_table(url) for url in one["file_urls"]).equals(pq.read_table(big))


@pytest.mark.parametrize("settled", [False, True])
def test_a_change_that_keeps_size_and_time_converts_again(cache, prices, settled):
    if settled:
        wait_until_settled(prices)
    first, before = warm(cache, prices), prices.stat()
    prices.write_text(prices.read_text().replace("2.5", "9.5"))
    os.utime(prices, ns=(before.st_atime_ns, before.st_mtime_ns))
    second = warm(cache, prices)
    assert not second["cached"]
    assert second["id"] != first["id"]
    assert pq.read_table(second["file_urls"][0])["price"].to_pylist() == [9.5, 3]


def test_a_moved_cache_still_has_its_conversions(cache, prices, tmp_path):
    first = warm(cache, prices)
    second = warm(cache.rename(tmp_path / "moved here"), prices)
    assert (second["id"], second["cached"]) == (first["id"], True)
    assert "/moved%20here/parts/" in second["file_urls"][0]


def test_racing_processes_beside_a_server_agree(cache, prices):
    with Server(cache) as server:
        args = [BINARY, "warm", "--json", "--cache", cache, prices]
        racers = [subprocess.Popen(args, stdout=subprocess.PIPE) for _ in range(6)]
        (dataset,) = {json.loads(racer.communicate()[0])["id"] for racer in racers}
        assert server.read("prices").schema.metadata[b"flightsrv.dataset"] == dataset.encode()


def test_a_newer_cache_is_refused(cache, prices):
    warm(cache, prices)
    assert json.loads((cache / "flightsrv.json").read_text()) == {"format": 1}
    (cache / "flightsrv.json").write_text('{"format": 2}')
    before = snapshot(cache)
    for args in (["ls"], ["warm", prices], ["serve", "--listen", "127.0.0.1:0"]):
        assert "upgrade flightsrv" in run(*args, "--cache", cache, status=1).stderr
    assert snapshot(cache) == before


@pytest.mark.parametrize("keep", [0.5, -8, -1])
@pytest.mark.parametrize(
    ("name", "write"), [("a.parquet", pq.write_table), ("a.arrow", feather.write_feather), ("a.arrows", write_stream)]
)
def test_a_truncated_file_is_refused(cache, tmp_path, name, write, keep):
    path = tmp_path / name
    write(pa.table({"n": range(1000)}), path)
    data = path.read_bytes()
    path.write_bytes(data[: keep if keep < 0 else int(len(data) * keep)])
    assert f'"{path}": it is truncated' in run("warm", path, "--cache", cache, status=1).stderr
    assert snapshot(cache) == {}


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.csv", "a.jsonl", "a.npy", "a.npz", "a.tar", "a.wav"])
@pytest.mark.parametrize("data", [b"", b"\x89PNG\r\n\x1a\n" + bytes(range(256))])
def test_a_foreign_file_is_refused(cache, tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert name in run("warm", tmp_path / name, "--cache", cache, status=1).stderr
    assert snapshot(cache) == {}


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        (["chill"], 2, "chill"),
        (["warm"], 2, "SOURCE"),
        (["inspect"], 2, "DATASET"),
        (["ls", "--wide"], 2, "--wide"),
        (["warm", "a.csv", "--shape", "x"], 2, "COLUMN=DIMENSIONS"),
        (["warm", "a.csv", "--shape", "x=2,b"], 2, '"b" is not a dimension'),
        (["warm", "a.csv", "--dtype", "int8"], 2, "float32"),
        (["warm", "a.csv", "--memory", "lots"], 2, "512MiB"),
        (["warm", "a.csv", "--name", "a/b"], 2, "cannot be a name"),
        (["serve", "--listen", "8815"], 2, "HOST:PORT"),
        (["serve", "--name", "a"], 2, "SOURCE"),
        (["warm", "absent.csv"], 1, "does not exist"),
        (["warm", "*.absent"], 1, "no data file"),
        (["warm", "*.csv", "--shape", "cost=2"], 1, "the columns are id, price"),
        (["warm", "*.csv", "--shape", "price=2"], 1, "not arrays"),
        (["inspect", "absent"], 1, '"absent"'),
    ],
)
def test_exit_status(cache, prices, args, status, cause):
    done = run(*args, "--cache", cache, status=status, cwd=prices.parent)
    assert cause in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("args", "status", "code"),
    [
        (["ls", "--wide"], 2, "InvalidArgument"),
        (["inspect"], 2, "InvalidArgument"),
        (["inspect", "absent"], 1, "NotFound"),
        (["warm", "absent.csv"], 1, "NotFound"),
        (["warm", "*.csv", "--shape", "price=2"], 1, "InvalidArgument"),
        (["warm", "-f", "absent.yaml"], 1, "InvalidArgument"),
        (["ls", "--cache", "ftp://nowhere"], 1, "InvalidArgument"),
        (["ls", "--server", "unix:none", "--wait", "0"], 1, "Unavailable"),
        (["ls", "--server", "unix:none", "--token-file", "absent"], 1, "InvalidArgument"),
    ],
)
def test_a_failure_is_a_json_document_too(cache, prices, args, status, code):
    done = run(*args, "--json", status=status, cwd=prices.parent, env=os.environ | {"FLIGHTSRV_CACHE": str(cache)})
    message = done.stderr.splitlines()[0].removeprefix("flightsrv: ")
    failure = json.loads(done.stdout)
    assert (failure["error"], failure["code"], failure.get("retry", False)) == (message, code, code == "Unavailable")


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    """A small file with so many rows that its conversion lasts for many redraws of the progress bar."""
    path = tmp_path_factory.mktemp("slow") / "slow.parquet"
    rows = pa.table({"x": pa.repeat(pa.scalar(0, pa.int8()), 10_000_000)})
    pq.write_table(pa.concat_tables([rows] * 30), path, write_statistics=False)
    return path


def on_terminal(*args):
    ours, theirs = pty.openpty()
    process = subprocess.Popen([BINARY, *args], stdout=subprocess.PIPE, stderr=theirs)
    os.close(theirs)
    screen = b""
    while b"rows/s" not in screen:
        screen += os.read(ours, 4096)
    return process, ours, screen.decode(errors="replace")


def test_a_terminal_shows_progress_and_ctrl_c_leaves_nothing(cache, slow):
    process, terminal, screen = on_terminal("warm", slow, "--cache", cache)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    os.close(terminal)
    assert re.search(r"converting [\d,]+ rows, [\d,]+ rows/s, \w+ left", screen)
    assert process.returncode == 1
    assert snapshot(cache).keys() <= {cache / "flightsrv.json"}  # which marks a cache, and comes with its first part


def test_ctrl_c_ends_a_whole_list(cache, slow, tmp_path):
    entries = [
        {"name": f"d{bits}", "sources": str(slow), "options": {"dtype": f"float{bits}"}} for bits in (16, 32, 64)
    ]
    (tmp_path / "list.yaml").write_text(json.dumps(entries))
    process, terminal, screen = on_terminal("warm", "-f", tmp_path / "list.yaml", "--cache", cache)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[0] == b""
    os.close(terminal)
    assert "d16: converting" in screen
    assert (process.returncode, snapshot(cache)) == (1, {})


def test_every_command_has_an_example_and_json():
    commands = re.findall(r"^  (\w+)  ", run("--help").stdout.partition("Available Commands:")[2], re.MULTILINE)
    assert len(commands) > 10
    for command in set(commands) - {"help"}:
        text = run(command, "--help").stdout
        assert re.search(rf"Examples:\n.*flightsrv {command}", text)
        assert ("--json" in text and "--server" in text) == (command not in ("serve", "completion"))


def test_the_binary_and_the_package_have_one_version():
    version = json.loads(run("version", "--json").stdout)["version"]
    assert f'__version__ = "{version}"' in (ROOT / "python" / "flightsrv" / "_binary.py").read_text()


def test_a_path_of_the_wrong_form_is_the_callers_fault(cache, tmp_path):
    (file := tmp_path / "file").touch()
    assert ask(cache, "warm", file / "a.csv", status=1)["code"] == "NotFound"
    assert ask(cache, "warm", tmp_path / ("a" * 300), status=1)["code"] == "InvalidArgument"
    assert ask(file, "ls", status=1)["code"] == "InvalidArgument"
