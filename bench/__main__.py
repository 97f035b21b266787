"""Times shuffled epochs to pyarrow, make_reader and the Go client, conversions, plans, crowds, and large data."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from statistics import median

import pyarrow.flight as flight

from bench import beyond, crowd, go_client, plans, reader, storage, text
from bench.servers import BINARY, connect, epoch_rate, timed_warm
from bench.workloads import DATA, WORKLOADS, Workload

MEMORY_MIB = 128


def convert(workload: Workload, cache: str) -> str:
    seconds, peak = timed_warm(workload.file(), "--cache", cache, "--memory", f"{MEMORY_MIB}MiB")
    return f"{seconds:.1f} s, peak memory {peak / MEMORY_MIB:.2f}x of {MEMORY_MIB} MiB"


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


PARTS = {
    "server": measure,
    "reader": reader.measure,
    "go": go_client.measure,
    "storage": storage.measure,
    "crowd": crowd.measure,
}
OTHERS: dict[str, Callable[[int], None]] = {
    "text": text.measure,
    "scale": lambda _: text.scale(),
    "stages": plans.measure_stages,
    "planning": plans.measure_planning,
    "beyond": lambda _: beyond.measure(),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS, action="append", help="run this workload; repeatable")
    parser.add_argument("--part", choices=[*PARTS, *OTHERS], action="append", help="run this comparison; repeatable")
    parser.add_argument("--rounds", type=int, default=11)
    args = parser.parse_args()
    print(f"{os.cpu_count()} cores; medians of {args.rounds} interleaved rounds")
    parts = args.part or [*PARTS, *OTHERS]
    for name in args.only or WORKLOADS:
        for part in filter(PARTS.__contains__, parts):
            PARTS[part](WORKLOADS[name], args.rounds)
    for part in filter(OTHERS.__contains__, parts):
        OTHERS[part](args.rounds)


if __name__ == "__main__":
    main()
