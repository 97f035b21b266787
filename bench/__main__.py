"""Times shuffled epochs to pyarrow, make_reader and the Go client, conversions, and data beyond the budgets."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from statistics import median

import pyarrow.flight as flight

from bench import beyond, go_client, reader, storage
from bench.servers import BINARY, allocated_kib, connect, epoch_rate
from bench.workloads import DATA, WORKLOADS, Workload

MEMORY_MIB = 128


def convert(workload: Workload, cache: str) -> str:
    start = time.perf_counter()
    command = [BINARY, "warm", str(workload.file()), "--cache", cache, "--memory", f"{MEMORY_MIB}MiB"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        peak = 0
        while process.poll() is None:
            peak = max(peak, allocated_kib(process.pid))
            time.sleep(0.02)
    if process.returncode != 0:
        raise RuntimeError(f"{workload.name}: warm failed")
    return f"{time.perf_counter() - start:.1f} s, peak memory {peak / 1024 / MEMORY_MIB:.2f}x of {MEMORY_MIB} MiB"


def measure(workload: Workload, rounds: int) -> None:
    source = str(workload.file())
    with tempfile.TemporaryDirectory(dir=DATA) as cache:
        print(f"{workload.name}\n  conversion          {convert(workload, cache)}")
        first, later, preloaded, rival = [], [], [], []
        serve = [BINARY, "serve", "--cache", cache, "--listen", "127.0.0.1:0", "--source-root", str(DATA)]
        preload = flight.Action("warm", json.dumps({"sources": [source], "preload": True}).encode())
        with connect(sys.executable, "-m", "bench.pyarrow_server", source) as theirs:
            epoch_rate(theirs, workload, 0)  # its warm-up is not counted
            for epoch in range(1, rounds + 1):
                with connect(*serve) as ours:
                    first.append(epoch_rate(ours, workload, 0))
                    later.append(epoch_rate(ours, workload, epoch))
                with connect(*serve) as ours:
                    list(ours.do_action(preload))
                    preloaded.append(epoch_rate(ours, workload, 0))
                rival.append(epoch_rate(theirs, workload, epoch))
    for label, rates in [("pyarrow take", rival), ("flightsrv", later), ("flightsrv, 1st epoch", first)]:
        print(f"  {label:<20}{median(rates):>10,.0f} rows/s  ({min(rates):,.0f} to {max(rates):,.0f})")
    print(f"  against pyarrow     {median(later) / median(rival):.2f}x  (target 1)")
    print(f"  1st against later   {median(first) / median(later):.2f}x  (target 0.5)")
    print(f"  1st after --preload {median(preloaded) / median(later):.2f}x", flush=True)


PARTS = {"server": measure, "reader": reader.measure, "go": go_client.measure, "storage": storage.measure}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS, action="append", help="run this workload; repeatable")
    parser.add_argument("--part", choices=[*PARTS, "beyond"], action="append", help="run this comparison; repeatable")
    parser.add_argument("--rounds", type=int, default=11)
    args = parser.parse_args()
    print(f"{os.cpu_count()} cores; medians of {args.rounds} interleaved rounds")
    parts = args.part or [*PARTS, "beyond"]
    for name in args.only or WORKLOADS:
        for part in filter(PARTS.__contains__, parts):
            PARTS[part](WORKLOADS[name], args.rounds)
    if "beyond" in parts:
        beyond.measure()


if __name__ == "__main__":
    main()
