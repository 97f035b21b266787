"""Plans packed epochs of 100 million and of 10 billion documents.

The datasets are scale models: a manifest lists a few real parts again and again, each time under another hash. The
server reads, checks and packs every listed block, but finds it in the page cache. So the bytes that it reads are given.
"""

import json
import math
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.flight as flight

from bench.memory import allocated_mib, sampling
from bench.servers import BINARY, connect, launch, upload
from bench.workloads import DATA, WORKLOADS, Workload

JSON = dict[str, Any]

LENGTH = 2048
STAGES: dict[str, JSON] = {
    "pack": {"batch_size": 8, "pack": {"column": "tokens", "length": LENGTH}},
    "max_tokens": {"max_tokens": {"column": "tokens", "budget": 16_384}},
    "filter": {"batch_size": 64, "filter": "id % 2 == 0"},
    "balance": {"batch_size": 64, "balance": "label"},
}


def documents(rng: np.random.Generator, rows: int) -> dict[str, object]:
    return WORKLOADS["tokens"].columns(rng, rows) | {"label": rng.zipf(1.5, rows).clip(1, 1000).astype(np.int32)}


def sentences(rng: np.random.Generator, rows: int) -> dict[str, object]:
    offsets = np.concatenate([[0], rng.integers(1, 17, rows).cumsum()]).astype(np.int32)
    tokens = pa.ListArray.from_arrays(offsets, rng.integers(0, 50_000, offsets[-1], dtype=np.int32))
    return {"tokens": tokens, "label": rng.zipf(1.5, rows).clip(1, 1000).astype(np.int32)}


DOCUMENTS = Workload("documents", 390_625, 64, documents)  # of 1.4 KB each
SENTENCES = Workload("sentences", 2_500_000, 64, sentences)  # so short that 100 million fit one shuffle window


@dataclass(frozen=True)
class Model:
    cache: Path
    rows: int
    lengths: Any  # of the real rows


def make_model(cache: Path, workload: Workload, rows: int) -> Model:
    """Uploads the workload, and lists its parts until they have at least so many rows."""
    with connect(BINARY, "serve", "--cache", str(cache), "--listen", "127.0.0.1:0") as client:
        upload(client, workload)
    times = 8 * math.ceil(rows / workload.rows / 8)
    parts = times * len(list((cache / "parts").iterdir()))
    command = [
        "go",
        "run",
        "./scalemodel",
        f"-cache={cache}",
        f"-from={workload.name}",
        "-name=model",
        f"-parts={parts}",
    ]
    subprocess.run([*command, f"-unpaged={rows < 2**32}"], cwd=Path(__file__).parent.parent, check=True)
    lengths = np.concatenate([piece["tokens"].combine_chunks().value_lengths() for piece in workload.pieces()])
    return Model(cache, times * workload.rows, lengths)


@dataclass(frozen=True)
class Server:
    client: flight.FlightClient
    pid: int
    model: Model

    def usage(self) -> tuple[float, int]:
        """Returns the CPU seconds so far, and the bytes read."""
        stat = Path(f"/proc/{self.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(stat[11]) + int(stat[12])) / 100, int(Path(f"/proc/{self.pid}/io").read_text().split()[1])

    def start(self, label: str, request: JSON) -> flight.FlightInfo:
        """Prints what it takes to get an epoch's length, and its first batch."""
        asked = {"dataset": "model", "shards": 8, "row_index": True} | request
        (cpu, read), began = self.usage(), time.perf_counter()
        with sampling(lambda: allocated_mib(self.pid), 0.01) as mib:
            info = self.client.get_flight_info(flight.FlightDescriptor.for_command(json.dumps(asked)))
            stream = self.client.do_get(info.endpoints[0].ticket)
            stream.read_chunk()
            stream.cancel()
        seconds, (cpu_after, read_after) = time.perf_counter() - began, self.usage()
        work = f"{cpu_after - cpu:7.2f} s of CPU  {(read_after - read) / 1e6:8,.0f} MB read"
        print(f"    {label:<26}{seconds:7.2f} s  {work}  {max(mib):6,.0f} MiB, from {mib[0]:,.0f}", flush=True)
        return info


@contextmanager
def serve(model: Model, binary: str) -> Iterator[Server]:
    """Starts a server with the default memory, and has it open the manifest, which has a benchmark of its own."""
    command = binary, "serve", "--cache", str(model.cache), "--listen", "127.0.0.1:0"
    with launch(*command) as (uri, pid), flight.connect(uri) as client:
        client.get_schema(flight.FlightDescriptor.for_path("model"))
        yield Server(client, pid, model)


def check_rows(server: Server, info: flight.FlightInfo, stage: str) -> None:
    """Reads some steps from the start, the middle and the end of the epoch, and checks each row against its index."""
    model, steps = server.model, json.loads(info.app_metadata)["steps"]
    ticket, found = json.loads(info.endpoints[0].ticket.ticket), []
    for start in 0, steps // 2, steps - 201:
        asked = ticket | {"batches": {"start": start, "count": 200}}
        table = server.client.do_get(flight.Ticket(json.dumps(asked))).read_all().combine_chunks()
        rows, ids = (table[name].chunk(0) for name in ("_row", "id"))
        rows, ids = (np.asarray(column.flatten() if stage == "pack" else column) for column in (rows, ids))
        if stage == "pack":
            segments = table["tokens_segment_ids"].chunk(0)
            tokens = int(np.count_nonzero(getattr(segments, "storage", segments).flatten()))
        else:
            tokens = len(table["tokens"].chunk(0).flatten())
        if not np.array_equal(ids, rows % len(model.lengths)) or tokens != model.lengths[ids].sum():
            raise RuntimeError(f"with {stage}, the steps from {start} do not have the rows that they name")
        found.append(rows)
    rows = np.concatenate(found)
    if stage != "balance" and len(np.unique(rows)) < len(rows):
        raise RuntimeError(f"with {stage}, a row came twice")
    full = model.lengths.mean() * model.rows / (info.total_records * LENGTH)
    density = f"; packed rows are {full:.2%} full" if stage == "pack" else ""
    print(f"    {steps:,} steps; checked {len(rows):,} rows, {np.mean(rows >= 2**32):.0%} beyond 2^32{density}")


def measure_model(model: Model, stage: str, binary: str = BINARY, together: bool = True) -> None:
    request = STAGES[stage]
    print(f"  {stage}")
    shutil.rmtree(model.cache / "plans", ignore_errors=True)
    with serve(model, binary) as server:
        check_rows(server, server.start("first start", request), stage)
        server.start("next epoch", request | {"epoch": 1})
    with serve(model, binary) as server:
        server.start("later start, another seed", request | {"seed": 1})
    if together:
        shutil.rmtree(model.cache / "plans", ignore_errors=True)
        with serve(model, binary) as first, serve(model, binary) as second, ThreadPoolExecutor() as pool:
            list(pool.map(lambda server: server.start("first start, of 2 replicas", request), (first, second)))


def measure(before: str | None = None) -> None:
    """Compares with the binary `before`, if one is given, where that can plan the epoch."""
    DATA.mkdir(exist_ok=True)
    for workload, rows in (SENTENCES, 10**8), (DOCUMENTS, 10**8), (DOCUMENTS, 10**10):
        with tempfile.TemporaryDirectory(dir=DATA) as cache:
            model = make_model(Path(cache), workload, rows)
            for binary in [BINARY] + [before] * (before is not None and rows < 2**32):
                print(f"{rows:,} {workload.name}, by {binary}")
                for stage in STAGES:
                    measure_model(model, stage, str(binary), together=rows < 2**32)
