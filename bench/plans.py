"""Times epochs that have a filter, padding, a token budget or packing; and the planning of a large one."""

import json
import tempfile
import time
from dataclasses import replace
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.flight as flight

from bench import report
from bench.memory import allocated_mib, sampling
from bench.servers import BINARY, connect, launch, upload
from bench.workloads import DATA, WORKLOADS

JSON = dict[str, Any]

TOKENS = WORKLOADS["tokens"]
PLANNED_ROWS = 10_000_000
BUDGET = {"max_tokens": {"column": "tokens", "budget": 16_384}}
PACK = {"column": "tokens", "length": 2048}
# Each has about as many tokens in a batch as the plain one.
STAGES: dict[str, JSON] = {
    "plain": {"batch_size": TOKENS.batch_size},
    "filter": {"batch_size": TOKENS.batch_size, "filter": "id % 2 == 0"},
    "pad": {"batch_size": TOKENS.batch_size, "pad": {"tokens": {}}},
    "max_tokens": BUDGET,
    "max_tokens, pad": {**BUDGET, "pad": {"tokens": {}}},
    "pack": {"batch_size": 8, "pack": PACK},
    "pack, cut": {"batch_size": 8, "pack": {**PACK, "cut": True}},
}


def read(client: flight.FlightClient, request: JSON) -> tuple[float, list[pa.Array]]:
    """Returns bytes a second, planning included, and the ids of each batch."""
    kept, size, began = [], 0, time.perf_counter()
    for chunk in client.do_get(flight.Ticket(json.dumps(request))):
        size += chunk.data.get_total_buffer_size()
        kept.append(pa.concat_arrays([chunk.data.column(0)]))  # a copy, so that the batch can be freed
    return size / (time.perf_counter() - began), kept


def check(label: str, ids: list[pa.Array]) -> None:
    found = pa.concat_arrays(ids)
    found = np.asarray(found.flatten() if pa.types.is_list(found.type) else found)
    rows = np.unique(found) if "cut" in label else np.sort(found)
    if not np.array_equal(rows, np.arange(0, TOKENS.rows, 2 if label == "filter" else 1)):
        raise RuntimeError(f"with {label}, an epoch does not have each row once")


def share_of_tokens(client: flight.FlightClient, request: JSON, total: int) -> float:
    stream = client.do_get(flight.Ticket(json.dumps({"dataset": TOKENS.name, **request})))
    columns = (chunk.data["tokens"] for chunk in stream)
    return total / sum(len(getattr(column, "storage", column).values) for column in columns)


def measure_stages(rounds: int) -> None:
    rates: dict[str, list[float]] = {label: [] for label in STAGES}
    with (
        tempfile.TemporaryDirectory(dir=TOKENS.file().parent) as cache,
        connect(BINARY, "serve", str(TOKENS.file()), "--cache", cache, "--listen", "127.0.0.1:0") as client,
    ):
        for epoch in range(rounds + 1):
            for label, keys in STAGES.items():
                rate, ids = read(client, {"dataset": TOKENS.name, "epoch": epoch, **keys})
                check(label, ids)
                rates[label] += [rate] * (epoch > 0)
        total = round(1 / share_of_tokens(client, STAGES["plain"], 1))
        shares = {label: share_of_tokens(client, STAGES[label], total) for label in ("pad", "max_tokens, pad", "pack")}
    print("tokens, with stages (target 0.7)")
    for label, found in rates.items():
        report.line(label, f"{report.gigabytes(found)}  {median(found) / median(rates['plain']):.2f}x")
    print(f"  padding is {1 - shares['pad']:.2%} by batch_size")
    print(f"  padding is {1 - shares['max_tokens, pad']:.2%} by max_tokens (target 5%)")
    print(f"  packed rows are {shares['pack']:.2%} full (target 98%)", flush=True)


def plan(client: flight.FlightClient, pid: int, request: JSON) -> tuple[float, float]:
    """Returns the seconds that planning takes, and the most bytes for each row that it adds to the server's memory."""
    descriptor = flight.FlightDescriptor.for_command(json.dumps({"dataset": "many", "shards": 8, **request}))
    with sampling(lambda: allocated_mib(pid), 0.005) as mib:
        began = time.perf_counter()
        client.get_flight_info(descriptor)
        seconds = time.perf_counter() - began
    return seconds, (max(mib) - mib[0]) * 2**20 / PLANNED_ROWS


def measure_planning(rounds: int) -> None:
    plans = {label: STAGES[label] for label in ("plain", "filter", "max_tokens", "pack", "pack, cut")}
    plans["filter, pack"] = STAGES["pack"] | {"filter": "len(tokens) > 64"}
    found: dict[str, list[tuple[float, float]]] = {label: [] for label in plans}
    reading = []
    DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DATA) as cache:
        serve = [BINARY, "serve", "--cache", cache, "--listen", "127.0.0.1:0"]
        with connect(*serve) as reader:
            upload(reader, replace(TOKENS, name="many", rows=PLANNED_ROWS))
            for epoch in range(rounds + 1):
                began = time.perf_counter()
                read(reader, {"dataset": "many", "epoch": epoch, "shards": 10, **STAGES["plain"]})
                if epoch == 0:  # the first epoch also verifies the checksums
                    continue
                reading.append(time.perf_counter() - began)
                for label, keys in plans.items():
                    with launch(*serve) as (uri, pid), flight.connect(uri) as fresh:
                        fresh.wait_for_available()
                        found[label].append(plan(fresh, pid, {"epoch": epoch, **keys}))
    print(f"planning {PLANNED_ROWS:,} token rows, of which a tenth is read in {median(reading):.2f} s")
    for label, results in found.items():
        seconds, memory = median(s for s, _ in results), max(m for _, m in results)
        ratio = f"{seconds / median(reading):.2f}x (target 1)"
        print(f"  {label:<14}{seconds:>5.2f} s  {ratio}  {memory:.1f} bytes a row (target 16)", flush=True)
