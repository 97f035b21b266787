"""A store that fails, and a disk that another program fills.

The store here says 404 to everything, as a proxy does that has lost it, because that is noticed without retries.
internal/storage tests the other ways to fail, and bench/scale/outages.py runs outages of their real length.
"""

import json
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.flight as flight
import pytest
from harness import BINARY, Server, fetch, free_addresses, metrics, run, shard_table, wait_until, warm, write_shards

import flightsrv

ROWS = 12_000
WIDE = {"id": np.arange(ROWS), "x": np.zeros((ROWS, 1024))}  # 98 MB, so that an epoch cannot be fetched ahead
SMALL_DISK = ["--disk", "32MiB", "--http", "127.0.0.1:0"]


def lose(store):
    store.refusal = lambda *_: 404


def lose_at_next_part(store):
    store.refusal = lambda method, path: lose(store) or 404 if method == "PUT" and "/parts/" in path else None


def restore(store):
    store.refusal = lambda *_: None


def ids(batches):
    return [int(id) for batch in batches for id in batch["id"]]


@pytest.fixture
def background(store):
    with ThreadPoolExecutor(8) as pool:
        yield pool.submit
        restore(store)


def test_streams_wait_for_the_store_and_all_say_so(store, background, caplog):
    with Server(store.cache, *SMALL_DISK) as server:
        data = flightsrv.make_converter(WIDE, server=server.uri, name="d")
        order = {"shuffle": False, "batch_size": 100}
        ours = [iter(data.make_reader(**order, num_epochs=2, shared_memory=shared)) for shared in (True, False)]
        stock = ({"id": chunk.data["id"].to_numpy()} for chunk in server.get(dataset="d", **order))
        firsts = [ids([next(batches)]) for batches in [*ours, stock]]
        lose(store)
        rests = [background(ids, batches) for batches in [*ours, stock]]
        row, plan = background(lambda: data[7]["id"]), background(server.info, dataset="d", **order)
        upload = background(server.upload, shard_table(0))

        wait_until(lambda: caplog.text.count(f"for the store behind the server at {server.uri}: {store.url[:11]}") >= 3)
        wait_until(lambda: "waiting for the store of s3://bucket" in server.log.read_text())
        assert metrics(server)["outage_seconds", "store"] > 0
        assert "Waiting for the store of s3://bucket" in fetch(server.page)
        assert not any(work.done() for work in [*rests, row, plan, upload])
        restore(store)

        epoch = list(range(ROWS))
        assert [first + rest.result() for first, rest in zip(firsts, rests, strict=True)] == [epoch * 2] * 2 + [epoch]
        assert (row.result(), plan.result().total_records, upload.result()["rows"]) == (7, ROWS, 1000)
        assert "going on, after waiting" in caplog.text
        wait_until(lambda: "no longer waiting for the store" in server.log.read_text())
        assert metrics(server)["outage_seconds"] == 0
    assert not store.files(f"{store.cache}/damaged")


LOADER = """
import sys, flightsrv
data = flightsrv.open("d", server=sys.argv[1])
with data.make_torch_dataloader(batch_size=10, num_workers=1, num_epochs=1) as loader:
    for epoch in range(2):
        print(sum(len(batch["id"]) for batch in loader), flush=True)
        sys.stdin.readline()
"""


def test_the_workers_of_the_next_epoch_wait(store):
    with Server(store.cache) as server:
        flightsrv.make_converter({"id": np.arange(50)}, server=server.uri, name="d")
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen([sys.executable, "-c", LOADER, server.uri], text=True, bufsize=1, **pipes) as trainer:
            assert trainer.stdout.readline() == "50\n"
            lose(store)
            trainer.stdin.write("\n")
            assert any("waiting up to 1800 s for the store" in line for line in trainer.stderr)
            restore(store)
            assert trainer.communicate("\n")[0] == "50\n"


def test_the_wait_has_a_limit_and_ends_with_a_drain(store, background, tmp_path):
    warm(store.cache, write_shards(tmp_path / "d", [0]))
    with Server(store.cache, "--outage-wait", "100ms") as brief, Server(store.cache, *SMALL_DISK) as patient:
        reader = flightsrv.open("d", server=brief.uri).make_reader(columns=["id"], reconnect_timeout=0.1)
        assert brief.read("d") == patient.read("d")
        lose(store)
        with pytest.raises(flightsrv.UnavailableError, match=r"0\.1 s for the store behind .*s3://bucket") as caught:
            list(reader)
        assert caught.value.reason == "store_outage"
        with pytest.raises(flight.FlightUnavailableError, match=r"100ms for the store of s3://bucket.*--outage-wait"):
            brief.read("d")
        waiting = background(patient.read, "d")
        wait_until(lambda: metrics(patient)["streams"] == 1)
        patient.process.terminate()
        with pytest.raises(flight.FlightUnavailableError, match="shutting down"):
            waiting.result()


def test_only_a_server_that_has_been_read_from_gets_the_long_wait(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(flightsrv._client.attempts, "_START_SECONDS", 0.2)
    (address,) = free_addresses(1)
    with pytest.raises(flightsrv.UnavailableError, match=r"not answered for 0\.2 s"):
        flightsrv.open("d", server=address)
    with Server(tmp_path / "cache", listen=address):
        data = pickle.dumps(flightsrv.make_converter({"id": [4, 5]}, server=address))
    monkeypatch.setattr(flightsrv._client.attempts, "_in_use", set())  # as in a new worker
    with ThreadPoolExecutor() as pool:
        rows = pool.submit(lambda: ids(pickle.loads(data).make_reader(shuffle=False)))
        wait_until(lambda: "does not answer; trying for up to 1800 s" in caplog.text)
        with Server(tmp_path / "cache", listen=address):
            assert rows.result() == [4, 5]


def test_a_hold_that_lapsed_is_taken_again(store, monkeypatch):
    monkeypatch.setattr(flightsrv._client.holds, "_RENEW_SECONDS", 0.05)
    with Server(store.cache) as server, flightsrv.make_converter({"id": [1]}, server=server.uri).make_reader():
        lose(store)
        wait_until(lambda: "waiting for the store" in server.log.read_text())
        for lease in store.files(f"{store.cache}/leases"):
            store.fs.delete_file(lease.removeprefix("s3://"))
        restore(store)
        wait_until(lambda: any(".reader" in lease for lease in store.files(f"{store.cache}/leases")))


def test_an_upload_that_the_store_has_dropped_is_sent_again(store, tmp_path):
    answers = [404]
    store.refusal = lambda method, path: answers.pop() if answers and method == "PUT" and "/parts/" in path else None
    assert (warm(store.cache, write_shards(tmp_path / "d", [0]))["rows"], answers) == (1000, [])


@pytest.mark.parametrize("ending", ["the store is back", "Ctrl-C"])
def test_a_conversion_waits(store, tmp_path, ending):
    warm(store.cache, write_shards(tmp_path / "first", [0]))
    lose_at_next_part(store)
    command = [BINARY, "warm", "--json", "--cache", store.cache, write_shards(tmp_path / "d", [1, 2])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert "waiting up to 30m0s for the store of s3://bucket" in process.stderr.readline()
        if ending == "Ctrl-C":
            process.send_signal(signal.SIGINT)
            assert json.loads(process.communicate()[0])["error"] == "interrupted"
        else:
            restore(store)
            result = json.loads(process.communicate()[0])
            assert result.get("rows") == 2000, result
            run("verify", "--cache", store.cache)


def test_a_map_waits(store, background, caplog):
    data = flightsrv.make_converter({"id": np.arange(100)}, cache=store.cache)
    lose_at_next_part(store)
    mapped = background(data.map, lambda batch: {"twice": [2 * id for id in batch["id"]]}, workers=0)
    wait_until(lambda: "for the store behind the embedded server" in caplog.text or mapped.done())
    restore(store)
    assert [row["twice"] for row in mapped.result()] == list(range(0, 200, 2))
    assert "going on" in caplog.text


def test_an_upload_starts_again(store, background, caplog, monkeypatch):
    monkeypatch.setattr(flightsrv._convert.upload, "_RETRY_BYTES", -1)  # as if it were too large to keep
    monkeypatch.setattr(flightsrv._convert.upload, "_MAX_RESTARTS", 1)
    lose_at_next_part(store)
    converted = background(flightsrv.make_converter, {"id": np.arange(100)}, cache=store.cache)
    wait_until(lambda: "for the store behind the embedded server" in caplog.text or converted.done())
    restore(store)
    assert ids(converted.result().make_reader(shuffle=False)) == list(range(100))
    assert "which starts again" in caplog.text


@pytest.mark.parametrize(
    "work",
    [
        "list(data.make_reader())",
        "list(data.make_reader(prefetch=0))",
        "data[0]",
        "flightsrv.make_converter([flightsrv.Piece('a', lambda: {'id': [6]})], cache=sys.argv[1])",
    ],
)
def test_ctrl_c_ends_a_wait(store, work):
    flightsrv.make_converter({"id": [4, 5]}, cache=store.cache, name="d")
    store.refusal = lambda _, path: lose(store) or 404 if "/parts/" in path else None
    program = f"import flightsrv, sys; data = flightsrv.open('d', cache=sys.argv[1]); {work}"
    with subprocess.Popen([sys.executable, "-c", program, store.cache], stderr=subprocess.PIPE, text=True) as process:
        assert "waiting up to 1800 s for the store" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate()[1]


def test_an_embedded_server_that_dies_in_an_outage_is_started_again(store, background, caplog):
    data = flightsrv.make_converter({"id": [4, 5]}, cache=store.cache)
    store.refusal = lambda *_: 400  # at its start, a 404 would mean an empty cache
    uri = flightsrv._client.embedded.ensure(store.cache, data._server.variables())
    Path(uri.removeprefix("grpc+unix://")).unlink()
    rows = background(lambda: ids(data.make_reader(shuffle=False)))
    wait_until(lambda: "for the store behind the embedded server" in caplog.text or rows.done())
    assert "did not start" in caplog.text
    restore(store)
    assert rows.result() == [4, 5]


FULL_DISK = """
import logging, os, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import flightsrv
from harness import Server, metrics, wait_until, warm
from test_outages import ROWS, WIDE, ids

cache, source, disk = sys.argv[1], sys.argv[2], Path(os.environ["FLIGHTSRV_DISK_DIR"])
disk.mkdir()
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "none", disk], check=True)
said = []
logging.getLogger("flightsrv").addFilter(lambda record: said.append(record.getMessage()))

def fill(leave=0):
    system = os.statvfs(disk)
    with open(disk / "other", "ab") as file:
        if (size := system.f_bavail * system.f_frsize - leave) > 0:
            os.posix_fallocate(file.fileno(), file.tell(), size)

def read(server, **options):
    return ids(flightsrv.open("d", server=server.uri).make_reader(shuffle=False, batch_size=100, **options))

warm(cache, source)  # so there is an index
assert list(disk.glob("index/*/*.sst"))
with Server(cache, "--http", "127.0.0.1:0") as server, ThreadPoolExecutor() as pool:
    flightsrv.make_converter(WIDE, server=server.uri, name="d")
    assert len(server.read("d", batch_size=100, batches={"count": 60})) == 6000
    fill()
    assert read(server) == list(range(ROWS))  # in the room of its own copies
    assert not said and warm(cache, source)["cached"]

    wait_until(lambda: fill() or metrics(server)["copies_bytes"] == 0)  # the other program takes all that is freed
    fill()
    try:
        sys.exit(f"{len(read(server, reconnect_timeout=0))} rows came")
    except flightsrv.DiskFullError as error:
        assert str(disk) in str(error)
    with Server(cache) as restarted:
        reads = [pool.submit(read, server), pool.submit(read, restarted)]
        stock = pool.submit(server.read, "d", batch_size=100)
        wait_until(lambda: sum("for room on the disk of" in line for line in said) >= 2)
        wait_until(lambda: "waiting for room on the disk" in server.log.read_text())
        assert metrics(server)["outage_seconds", "disk"] > 0
        (disk / "other").unlink()
        assert [rows.result() for rows in reads] == [stock.result()["id"].to_pylist()] * 2 == [list(range(ROWS))] * 2
    wait_until(lambda: read(server) and metrics(server)["copies_bytes"] > 98e6)
"""


def test_a_disk_that_another_program_fills(store, tmp_path):
    source = write_shards(tmp_path / "source", [0])
    store.write(url := f"{store.url}/source.parquet", (source / "000.parquet").read_bytes())
    command = ["unshare", "--map-root-user", "--mount", sys.executable, "-c", FULL_DISK, store.cache, url]
    subprocess.run(command, cwd=BINARY.parent.parent / "integration", check=True, timeout=240)
