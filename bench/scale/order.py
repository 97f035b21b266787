"""The shuffle beyond one window: how many classes a rank's batch has, and what replicas fetch between them."""

import json
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.flight as flight

from bench import servers
from bench.beyond import bytes_received
from bench.report import line, verdict
from bench.workloads import DATA
from flightsrv._client import Server
from flightsrv._convert.spark.drafts import drafting

# A model of 32 GiB in blocks of 8 MiB: as many blocks, but small ones.
BLOCKS, BLOCK_ROWS, CLASSES, BATCH, STEPS = 4096, 256, 1000, 256, 32
# For fetches, the blocks are large enough that the headers of a request hardly count.
FETCHED_BLOCKS, FETCHED_ROWS, LONGEST = {"web": 320, "books": 192}, 420, 500


def measure() -> None:
    DATA.mkdir(exist_ok=True)
    mixing()
    fetching()


def mixing() -> None:
    print(f"Classes in a rank's batch of {BATCH}: {CLASSES:,} sorted classes, and a window of an eighth")
    with tempfile.TemporaryDirectory(dir=DATA) as cache, _replicas(cache, 1) as ((uri, _),):
        labels = np.arange(BLOCKS * BLOCK_ROWS) * CLASSES // (BLOCKS * BLOCK_ROWS)
        _upload(uri, "sorted", [pa.record_batch({"label": block}) for block in np.split(labels, BLOCKS)])
        window = {"shuffle_window": labels.nbytes // 8}
        line("a full shuffle", _classes(uri, 1))
        for shards in (1, 7, 8, 16, 64):
            second = _classes(uri, shards, order=2, replicas=1, **window)
            line(f"1 server, {shards} ranks", f"{second}; order 1: {_classes(uri, shards, **window)}")
        for replicas, shards in (2, 16), (4, 7), (4, 16), (8, 16):
            line(f"{replicas} replicas, {shards} ranks", _classes(uri, shards, order=2, replicas=replicas, **window))


def _classes(uri: str, shards: int, **keys: Any) -> str:
    """Returns the mean over batches from all through the epoch, of all ranks and of the worst."""
    stride = BLOCKS * BLOCK_ROWS // (shards * BATCH * STEPS)
    request = {"dataset": "sorted", "batch_size": BATCH, "shards": shards, "remainder": "drop", **keys}
    with flight.connect(uri) as client:
        tickets = [json.dumps(request | {"shard": shard, "batches": {"stride": stride}}) for shard in range(shards)]
        means = [np.mean([len(c.data["label"].unique()) for c in client.do_get(flight.Ticket(t))]) for t in tickets]
    return f"{np.mean(means):.0f} (least {min(means):.0f})"


def fetching() -> None:
    print("Fetched by all replicas in an epoch, against the size. Each has a disk of two windows for each source.")
    with tempfile.TemporaryDirectory(dir=DATA) as name, servers.bucket(Path(name, "store")) as url:
        rng = np.random.default_rng(0)
        with _replicas(url, 1) as ((uri, _),):
            sizes = {name: _upload(uri, name, [_texts(rng) for _ in range(n)]) for name, n in FETCHED_BLOCKS.items()}
        window = sizes["web"] // 8
        web: dict[str, Any] = {"dataset": "web"}
        mix: dict[str, Any] = {"mix": [{"dataset": name, "weight": size} for name, size in sizes.items()]}
        pack = {"pack": {"column": "tokens", "length": 2048}, "batch_size": 1}
        kinds: dict[str, dict[str, Any]] = {
            "plain": web | {"batch_size": 32},
            "mix": mix | {"batch_size": 32},
            "pack": web | pack,
            "mix and pack": mix | pack,
            "max_tokens": web | {"max_tokens": {"column": "tokens", "budget": 8192}},
        }
        cases = [("plain", 1, 8), ("plain", 3, 8), ("plain", 4, 13), ("plain", 8, 64)]
        for kind, replicas, shards in [*((kind, 4, 7) for kind in kinds), ("max_tokens", 4, 9), *cases]:
            request = kinds[kind] | {"shards": shards, "shuffle_window": window, "remainder": "spread"}
            sources = len(kinds[kind].get("mix", [web]))
            size = sum(sizes.values()) if sources > 1 else sizes["web"]
            flags = [f"--disk={2 * sources * (window + window // 16)}"]
            second = _fetched(url, replicas, request, flags) / size
            is_compared = (kind, shards) == ("plain", 7)
            first = _fetched(url, replicas, request | {"order": 1}, flags) / size if is_compared else None
            text = verdict(second, 1.5 if replicas > 1 else 1.2, at_most=True)
            line(f"{kind}, {replicas} replicas, {shards} shards", text + (f"; order 1: {first:.2f}x" if first else ""))


def _texts(rng: np.random.Generator) -> pa.RecordBatch:
    ends = np.cumsum(rng.integers(1, LONGEST, FETCHED_ROWS), dtype=np.int32)
    tokens = rng.integers(50_000, size=ends[-1], dtype=np.int32)
    return pa.record_batch({"tokens": pa.ListArray.from_arrays(np.append(np.int32(0), ends), tokens)})


def _fetched(url: str, count: int, request: dict[str, Any], flags: list[str]) -> int:
    """Counts all that fresh replicas read, also to plan. The shards keep in step, as trainers do."""
    with ExitStack() as stack:
        disk = stack.enter_context(tempfile.TemporaryDirectory(dir=DATA))  # or they would find earlier copies
        started = stack.enter_context(_replicas(url, count, f"--disk-dir={disk}", *flags))
        command = flight.FlightDescriptor.for_command(json.dumps(request))
        info = stack.enter_context(flight.connect(started[0][0])).get_flight_info(command)
        own = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]  # little is read ahead
        clients = [stack.enter_context(flight.connect(e.locations[0], generic_options=own)) for e in info.endpoints]
        streams = [client.do_get(endpoint.ticket) for client, endpoint in zip(clients, info.endpoints, strict=True)]
        if sum(chunk.data.num_rows for step in zip(*streams, strict=True) for chunk in step) != info.total_records:
            raise RuntimeError("the epoch is not whole")
        return sum(bytes_received(pid) for _, pid in started)


@contextmanager
def _replicas(cache: str, count: int, *flags: str) -> Iterator[list[tuple[str, int]]]:
    addresses = [servers.free_address() for _ in range(count)]
    serve = [servers.BINARY, "serve", f"--cache={cache}", f"--replica={','.join(addresses)}", *flags]
    with ExitStack() as stack:
        yield [stack.enter_context(servers.launch(*serve, f"--listen={address}")) for address in addresses]


def _upload(uri: str, name: str, blocks: list[pa.RecordBatch]) -> int:
    """Uploads each block as a partition, and returns the dataset's size."""
    with drafting(Server.choose(uri, None, None), {"name": name}) as draft, ThreadPoolExecutor(4) as pool:
        receipts = list(pool.map(lambda i: draft.put(i, [blocks[i]]), range(len(blocks))))
        return int(draft.commit(receipts, lambda receipts, _: receipts)["bytes"])
