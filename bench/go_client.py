"""Times the Go client: in shared memory against make_reader, and over TCP against raw TCP. goclient/ has its loops."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import flightsrv
from bench import report
from bench.servers import BINARY, start
from bench.workloads import DATA, Workload

PYTHON, SHARED = "make_reader", "Go client, shared memory"
RAW, OVER_TCP = "raw TCP", "Go client, TCP"
GO_CONTENDERS = (SHARED, RAW, "raw TCP, one buffer", OVER_TCP, "Go client, TCP, no Release")
SHARED_TARGET, TCP_TARGETS = 1, {"dense": 0.6}


@contextmanager
def go_program(workload: Workload, uri: str, folder: str) -> Iterator[tuple[int, Callable[[str, int], float]]]:
    """Yields the bytes of an epoch, and a function that gives the seconds that a contender takes for one."""
    subprocess.run(["go", "build", "-o", folder, "./goclient"], cwd=Path(__file__).parent, check=True)
    flags = [f"-server={uri}", f"-dataset={workload.name}", f"-batch-size={workload.batch_size}"]
    with subprocess.Popen(
        [f"{folder}/goclient", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as go:

        def answer() -> str:
            assert go.stdout is not None
            if line := go.stdout.readline():
                return str(line)
            raise RuntimeError("goclient failed")

        def seconds(contender: str, epoch: int) -> float:
            print(epoch, f'"{contender}"', file=go.stdin, flush=True)
            return float(answer())

        yield int(answer()), seconds


def python_seconds(workload: Workload, data: flightsrv.Converter, epoch: int) -> float:
    """Lists stay ragged, as they do in Go. That is also faster than padding them."""
    ragged: dict[str, Any] = {name: "ragged" for name, field in data.schema.items() if None in field.shape}
    began = time.perf_counter()
    ids = [batch["id"].copy() for batch in data.make_reader(batch_size=workload.batch_size, epoch=epoch, layout=ragged)]
    seconds = time.perf_counter() - began
    workload.check_epoch(ids)
    return seconds


def measure(workload: Workload, rounds: int) -> None:
    with (
        tempfile.TemporaryDirectory(dir=DATA) as folder,
        start(BINARY, "serve", str(workload.file()), "--cache", f"{folder}/cache", "--listen", "127.0.0.1:0") as uri,
        go_program(workload, uri, folder) as (size, go_seconds),
    ):
        runs = {PYTHON: partial(python_seconds, workload, flightsrv.open(workload.name, server=uri))}
        runs |= {label: partial(go_seconds, label) for label in GO_CONTENDERS}
        rates: dict[str, list[float]] = {label: [] for label in runs}
        for epoch in range(rounds + 1):
            for label, run in runs.items():
                rates[label] += [size / run(epoch)][:epoch]  # the first round warms up
    print(f"{workload.name}, to the Go client")
    for label, found in rates.items():
        report.line(label, report.gigabytes(found))
    report.ratio("shared memory, against make_reader", rates[SHARED], rates[PYTHON], SHARED_TARGET)
    report.ratio("TCP, against raw TCP", rates[OVER_TCP], rates[RAW], TCP_TARGETS.get(workload.name))
