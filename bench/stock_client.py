"""Times a stock pyarrow client over TCP, against flightsrv and against a pyarrow Flight server."""

import json
import sys
import tempfile
from dataclasses import replace

import pyarrow.flight as flight

from bench import report
from bench.servers import BINARY, connect, epoch_rate, warm
from bench.workloads import DATA, Workload

# For each workload, the batch sizes to run and their targets against the pyarrow server.
TARGETS: dict[str, dict[int, float]] = {
    "dense": {256: 1.1, 32: 1.5},
    "tabular": {4096: 1.5},
    "tokens": {64: 1.5},
    "jpegs": {64: 1.1},
}
FIRST_EPOCH_TARGET = 0.6


def measure(workload: Workload, rounds: int) -> None:
    source = str(workload.file())
    with (
        tempfile.TemporaryDirectory(dir=DATA) as cache,
        connect(sys.executable, "-m", "bench.pyarrow_server", source, "127.0.0.1") as theirs,
    ):
        warm(source, "--cache", cache)
        epoch_rate(theirs, workload, 0)  # its warm-up is not counted
        for batch_size, target in TARGETS[workload.name].items():
            compare(replace(workload, batch_size=batch_size), cache, theirs, rounds, target)


def compare(workload: Workload, cache: str, theirs: flight.FlightClient, rounds: int, target: float) -> None:
    serve = [BINARY, "serve", "--cache", cache, "--listen", "127.0.0.1:0", "--source-root", str(DATA)]
    preload = flight.Action("warm", json.dumps({"sources": [str(workload.file())], "preload": True}).encode())
    first, later, preloaded, rival = [], [], [], []
    for epoch in range(1, rounds + 1):
        with connect(*serve) as ours:
            first.append(epoch_rate(ours, workload, 0))
            later.append(epoch_rate(ours, workload, epoch))
        with connect(*serve) as ours:
            list(ours.do_action(preload))
            preloaded.append(epoch_rate(ours, workload, 0))
        rival.append(epoch_rate(theirs, workload, epoch))
    print(f"{workload.name} in batches of {workload.batch_size}, to a stock pyarrow client")
    report.line("pyarrow server", report.spread(rival))
    report.line("flightsrv", report.spread(later))
    report.line("flightsrv, first epoch", report.spread(first))
    report.ratio("against the pyarrow server", later, rival, target)
    report.ratio("first epoch against later ones", first, later, FIRST_EPOCH_TARGET)
    report.ratio("the same, preloaded", preloaded, later)
