"""Streams label-sorted data of ten times the server's memory and disk from a bucket."""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.flight as flight
import pyarrow.parquet as pq

from bench.memory import allocated_mib, sampling
from bench.servers import BINARY, bucket, free_address, launch, warm
from bench.workloads import DATA, dense

MIB = 1 << 20
BUDGET = 256 * MIB  # of memory, and of disk
FILES, FILE_ROWS, LABELS, BATCH = 10, 86_000, 10, 256
DEFAULTS = {"dataset": "sorted", "batch_size": BATCH, "remainder": "exact", "order": 2, "replicas": 1}


def write_source(folder: Path) -> Path:
    folder.mkdir()
    for i in range(FILES):
        ids = np.arange(i * FILE_ROWS, (i + 1) * FILE_ROWS)
        columns = {
            "id": ids,
            "label": ids * LABELS // (FILES * FILE_ROWS),
            **dense(np.random.default_rng(i), FILE_ROWS),
        }
        pq.write_table(pa.table(columns), folder / f"{i}.parquet", use_dictionary=False, row_group_size=FILE_ROWS)
    return folder


def read(uri: str, column: str, **request: Any) -> list[Any]:
    """Returns a column of each batch, over a new connection, as a trainer would use."""
    ticket = flight.Ticket(json.dumps(DEFAULTS | request))
    with flight.connect(uri, generic_options=[("grpc.use_local_subchannel_pool", 1)]) as client:
        return [chunk.data[column].to_numpy().copy() for chunk in client.do_get(ticket)]


def bytes_received(pid: int) -> int:
    """Counts all bytes that the process has read, including HTTP headers."""
    return int(Path(f"/proc/{pid}/io").read_text().split()[1])


def disk_used(folder: Path) -> int:
    total = 0
    for path in list(folder.glob("fetched/*/*")):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def epoch(cache: str, folder: Path, size: int, shards: int, window: int) -> str:
    with tempfile.TemporaryDirectory(dir=folder) as disk:
        budgets = ["--memory", str(BUDGET), "--disk", str(BUDGET), "--disk-dir", disk]
        with (
            launch(BINARY, "serve", "--cache", cache, "--listen", "127.0.0.1:0", *budgets) as (uri, pid),
            sampling(lambda: allocated_mib(pid) * MIB, 0.05) as allocated,
            sampling(lambda: disk_used(Path(disk)), 0.05) as copied,
            ThreadPoolExecutor(shards) as pool,
        ):
            began = time.perf_counter()
            streams = pool.map(lambda i: read(uri, "id", shards=shards, shard=i, shuffle_window=window), range(shards))
            ids = np.concatenate([batch for stream in streams for batch in stream])
            seconds, fetched = time.perf_counter() - began, bytes_received(pid)
    check(ids)
    memory, used = max(allocated) / BUDGET, max(copied) / BUDGET
    rate = size / seconds / 1e6
    return f"fetched {fetched / size:.2f}x, peak memory {memory:.2f}x, peak disk {used:.2f}x, {rate:.0f} MB/s"


def replicated(cache: str, folder: Path, size: int, replicas: int, shards: int, window: int) -> str:
    """Each shard goes to the first location of its endpoint."""
    addresses = [free_address() for _ in range(replicas)]
    with tempfile.TemporaryDirectory(dir=folder) as disk, ExitStack() as stack, ThreadPoolExecutor(shards) as pool:
        serve = ["serve", f"--cache={cache}", f"--replica={','.join(addresses)}", f"--disk-dir={disk}"]
        serve += [f"--memory={BUDGET}", f"--disk={BUDGET}"]
        servers = [stack.enter_context(launch(BINARY, *serve, f"--listen={address}")) for address in addresses]
        request = DEFAULTS | {"shards": shards, "shuffle_window": window, "replicas": replicas}
        with flight.connect(servers[0][0]) as client:
            endpoints = client.get_flight_info(flight.FlightDescriptor.for_command(json.dumps(request))).endpoints
        streams = pool.map(lambda i: read(endpoints[i].locations[0], "id", shard=i, **request), range(shards))
        check(np.concatenate([batch for stream in streams for batch in stream]))
        return f"fetched {sum(bytes_received(pid) for _, pid in servers) / size:.2f}x"


def check(ids: Any) -> None:
    if not np.array_equal(np.sort(ids), np.arange(FILES * FILE_ROWS)):
        raise RuntimeError("an epoch does not hold each row once")


def mixing(uri: str, **request: Any) -> str:
    """The distance is the share of a batch's rows that would have to change for its labels to be even."""
    batches = [batch for n in range(3) for batch in read(uri, "label", columns=["label"], epoch=n, **request)[:-1]]
    counts = np.array([np.bincount(batch, minlength=LABELS) for batch in batches])
    distance = np.abs(counts / BATCH - 1 / LABELS).sum(axis=1).mean() / 2
    seen = np.count_nonzero(counts, axis=1).mean()
    return f"{seen:.1f} of {LABELS} labels in a batch, distance from even {distance:.2f}"


def measure() -> None:
    DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DATA) as name, bucket(Path(name, "store")) as url:
        folder = Path(name)
        source, local = write_source(folder / "sorted"), str(folder / "cache")
        size = warm(source, "--cache", url)[1]["bytes"]
        warm(source, "--cache", local)
        print(f"{size / BUDGET:.1f} times a budget of {BUDGET // MIB} MiB (targets: fetched 1.2, memory 1.25)")
        for where, cache in [("bucket", url), ("local", local)]:
            for shards in (1, 8, 64):
                print(f"  {where:<7}{shards:>3} streams: {epoch(cache, folder, size, shards, BUDGET // 2)}", flush=True)
        for replicas, shards in [(4, 8), (3, 8), (3, 16), (4, 6), (4, 7)]:
            fetched = replicated(url, folder, size, replicas, shards, BUDGET // 2)
            print(f"  {replicas} replicas, {shards:>2} shards: {fetched} (target 1.5)")
        with launch(BINARY, "serve", "--cache", local, "--listen", "127.0.0.1:0") as (uri, _):
            print(f"  not shuffled     {mixing(uri, shuffle=False)}")
            for window in (32, 128, 512, 1024):
                print(f"  window {window:>4} MiB  {mixing(uri, shuffle_window=window * MIB)}")
            print(f"  all at once      {mixing(uri)}", flush=True)
