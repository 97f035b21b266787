"""Opens a scale model of 100 TB: 448,000 hard links to a few real parts, each under a hash of its own."""

import json
import os
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.flight as flight

import flightsrv
from bench.memory import allocated_mib, sampling
from bench.report import line, spread, verdict
from bench.servers import BINARY, free_address, launch, warm
from bench.workloads import DATA

PARTS, DAILY_PARTS = 448_000, 400  # of 225 MB on average, so a day adds 90 GB
FILES = 7  # each gives a part or two, and ext4 allows 65,000 links to one
BATCH, STREAMS = 256, 9
OPEN_SECONDS, OPEN_MIB, STREAM_MS = 2, 256, 50


def write_source(folder: Path) -> Path:
    """Each file has about 250 MB. The rows' lengths drift, so a block has from 1,000 to 30,000."""
    folder.mkdir()
    random, first = np.random.default_rng(0), 0
    schema = pa.schema({"id": pa.int64(), "data": pa.binary()})
    for i in range(FILES):
        with pa.ipc.new_file(folder / f"{i}.arrow", schema) as writer:
            for _ in range(random.integers(23, 27)):
                mean = int(2 ** random.uniform(8, 13))
                ends = np.cumsum([0, *random.integers(0, 2 * mean, 10_300_000 // mean)], dtype=np.int32)
                buffers = [None, pa.py_buffer(ends), pa.py_buffer(random.bytes(int(ends[-1])))]
                data = pa.Array.from_buffers(pa.binary(), len(ends) - 1, buffers)
                writer.write(pa.record_batch([np.arange(first, first + len(data)), data], schema))
                first += len(data)
    return folder


def publish(program: Path, cache: Path, name: str, parts: int, *flags: str) -> str:
    """Returns what it cost."""
    pages = set(cache.glob("pages/*"))
    child = subprocess.Popen([program, f"-cache={cache}", "-from=real", f"-name={name}", f"-parts={parts}", *flags])
    with sampling(lambda: allocated_mib(child.pid), 0.05) as memory:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError("the model was not published")
    added = [path.stat().st_size for path in set(cache.glob("pages/*")) - pages]
    cost = f"{max(memory):.0f} MiB, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"
    return f"{cost}; {len(added):,} new pages of {sum(added) / 1e6:.1f} MB"


def build(folder: Path) -> tuple[Path, Path]:
    cache, program = folder / "cache", folder / "scalemodel"
    subprocess.run(["go", "build", "-o", program, "./scalemodel"], cwd=Path(__file__).parent.parent, check=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        warm(write_source(Path(name, "real")), "--cache", str(cache), "--name", "real")
    line("publishing 100 TB", publish(program, cache, "huge", PARTS))
    line("and again, after a day's growth", publish(program, cache, "huge", PARTS + DAILY_PARTS))
    return program, cache


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


class Model:
    """A new server of the model. Row i has the id of the real dataset's row i modulo its length."""

    def __init__(self, uri: str, page: str, client: flight.FlightClient, name: str) -> None:
        self.uri, self.page, self.client, self.name = uri, page, client, name
        (real,) = client.do_action(flight.Action("inspect", b'{"dataset": "real"}'))
        self.real_rows = json.loads(real.body.to_pybytes())["rows"]

    def check(self, rows: Any, ids: Any) -> None:
        if len(rows) == 0 or not np.array_equal(np.asarray(rows) % self.real_rows, ids):
            raise RuntimeError("the model gave wrong rows")

    def request(self, **keys: Any) -> str:
        return json.dumps({"dataset": self.name, "batch_size": BATCH, "row_index": True, **keys})

    def info(self) -> flight.FlightInfo:
        return self.client.get_flight_info(flight.FlightDescriptor.for_command(self.request()))

    def first_batch(self, **keys: Any) -> None:
        stream = self.client.do_get(flight.Ticket(self.request(**keys)))
        batch = stream.read_chunk().data
        stream.cancel()
        self.check(batch["_row"], batch["id"])

    def python_reader(self) -> None:
        with flightsrv.open(self.name, server=self.uri).make_reader(batch_size=BATCH, row_index=True) as reader:
            batch = next(iter(reader))
            self.check(batch["_row"], batch["id"])

    def python_rows(self) -> None:
        data = flightsrv.open(self.name, server=self.uri)
        rows: list[int] = np.random.default_rng(0).integers(0, len(data), BATCH).tolist()
        self.check(rows, [row["id"] for row in data[rows]])

    def command(self, *args: str) -> None:
        subprocess.run([BINARY, *args, "--server", self.uri], check=True, stdout=subprocess.DEVNULL)

    def status_page(self) -> None:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.page) as response:
            if self.name not in response.read().decode():
                raise RuntimeError("the status page does not list the model")


@contextmanager
def serve(cache: Path, name: str) -> Iterator[tuple[Model, list[float]]]:
    """Also yields samples of the server's memory."""
    http = free_address()
    with (
        launch(BINARY, "serve", f"--cache={cache}", "--listen=127.0.0.1:0", f"--http={http}") as (uri, pid),
        flight.connect(uri) as client,
        sampling(lambda: allocated_mib(pid), 0.01) as memory,
    ):
        yield Model(uri, f"http://{http}/", client, name), memory


def within(value: float, target: float) -> str:
    return verdict(value / target, 1, at_most=True)


def measure_opening(cache: Path) -> None:
    ways: dict[str, Callable[[Model], object]] = {
        "GetFlightInfo": Model.info,
        "DoGet, to its first batch in order 1": lambda model: model.first_batch(order=1),
        "DoGet, to its first batch in order 2": lambda model: model.first_batch(order=2, replicas=1),
        "Python's open, and a reader's first batch": Model.python_reader,
        f"Python's open, and {BATCH} rows by index": Model.python_rows,
        "ls": lambda model: model.command("ls"),
        "inspect": lambda model: model.command("inspect", model.name),
        "the status page": Model.status_page,
    }
    print(f"The first call to a new server (targets: {OPEN_SECONDS} s, {OPEN_MIB} MiB)")
    for label, way in ways.items():
        with serve(cache, "huge") as (model, memory):
            took = seconds(lambda: way(model))  # noqa: B023, as it is called at once
        line(
            label, f"{took:5.2f} s {within(took, OPEN_SECONDS)}, {max(memory):3.0f} MiB {within(max(memory), OPEN_MIB)}"
        )


def measure_streams(cache: Path, name: str) -> None:
    """Unless it is said, each stream reads other blocks. So it loads its pages, and maps and checks its parts."""
    with serve(cache, name) as (model, memory):
        steps, places = json.loads(model.info().app_metadata)["steps"], count(1)
        kinds: dict[str, Callable[[], dict[str, Any]]] = {
            "not shuffled": lambda: {"shuffle": False},
            "order 1": lambda: {"order": 1},
            "order 2": lambda: {"order": 2, "replicas": 1},
            "order 2, a batch that was read before": lambda: {"order": 2, "replicas": 1, "batches": {"start": 0}},
            "order 2, each in a new epoch": lambda: {"order": 2, "replicas": 1, "epoch": next(places)},
        }

        def stream(keys: dict[str, Any]) -> float:
            keys = {"batches": {"start": steps * next(places) // 100}} | keys
            time.sleep(0.1)  # for the last stream to end
            return 1000 * seconds(lambda: model.first_batch(**keys))

        for label, keys in kinds.items():
            times = [stream(keys()) for _ in range(STREAMS + 1)][1:]  # the first may compute the epoch's tape
            line(label, f"{spread(times, 'ms')}  {within(median(times), STREAM_MS)}")
    line("the server's peak memory", f"{max(memory):11.0f} MiB  {within(max(memory), OPEN_MIB)}")


def measure() -> None:
    DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DATA) as folder:
        program, cache = build(Path(folder))
        measure_opening(cache)
        publish(program, cache, "unpaged", PARTS // 10, "-unpaged")
        for name, title in [("huge", "100 TB"), ("unpaged", "10 TB with a manifest of format 1")]:
            print(f"Streams of {title}, to their first batches of {BATCH} rows (target: {STREAM_MS} ms)")
            measure_streams(cache, name)
