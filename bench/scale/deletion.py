"""What gc frees in a growing cache, what rm costs in a full one, and who waits for them."""

import hashlib
import json
import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.flight as flight
import pyarrow.fs
from PIL import Image

from bench.memory import allocated_mib, sampling
from bench.proxy import store_proxy
from bench.report import line, verdict
from bench.scale import manifest
from bench.servers import BINARY, bucket, connect, launch, start
from bench.workloads import DATA

DAYS, DAILY_IMAGES, SIDE = 100, 20, 178  # an image of noise has 20 kB
DATASETS = 1000
PARTS, DELAY = 2000, 0.02


def ask(binary: str, *args: object) -> Any:
    return json.loads(subprocess.check_output([binary, *map(str, args), "--json"], stderr=subprocess.DEVNULL))


def serve(binary: str, cache: object, folder: Path, *flags: str) -> list[str]:
    return [binary, "serve", f"--cache={cache}", f"--disk-dir={folder / 'disk'}", "--listen=127.0.0.1:0", *flags]


def act(client: flight.FlightClient, kind: str, **body: object) -> Any:
    (result,) = client.do_action(flight.Action(kind, json.dumps(body).encode()))
    return json.loads(result.body.to_pybytes())


def put(client: flight.FlightClient, number: int, **command: object) -> Any:
    """Uploads one row."""
    table = pa.table({"id": [number]})
    writer, results = client.do_put(
        flight.FlightDescriptor.for_command(json.dumps(command | {"rows": 1})), table.schema
    )
    with writer:
        writer.write_table(table)
        writer.done_writing()
        return json.loads(results.read().to_pybytes())


def daily_images(binary: str, folder: Path) -> None:
    source, cache, total = folder / "images", folder / "daily", 0
    for day in range(DAYS):
        for n, pixels in enumerate(
            np.random.default_rng(day).integers(0, 256, (DAILY_IMAGES, SIDE, SIDE, 3), np.uint8)
        ):
            (path := source / f"class{n % 10}" / f"{day}-{n}.jpg").parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)
            total += path.stat().st_size
        ask(binary, "warm", source, "--cache", cache)

    def size() -> int:
        return sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())

    print(f"{DAILY_IMAGES} images a day for {DAYS} days, {total / 1e6:.0f} MB in all")
    line("the cache", f"{size() / 1e6:,.0f} MB")
    deleted = len(ask(binary, "gc", "--cache", cache)["deleted"])
    line(
        f"after gc has deleted {deleted} datasets",
        f"{size() / 1e6:,.0f} MB, {verdict(size() / total, 3, at_most=True)}",
    )
    ask(binary, "verify", "--cache", cache)


def counts(requests: list[tuple[str, str]], share: int = 1) -> str:
    kinds = Counter("LIST" if "list-type" in path else method for method, path in requests)
    return ", ".join(f"{kinds[kind] / share:,.4g} {kind}" for kind in ("GET", "HEAD", "LIST", "PUT", "DELETE"))


def remove_among_many(binary: str, folder: Path, url: str) -> None:
    cache, counted = f"{url}/many", 24

    def publish(numbers: range, threads: int) -> None:
        # Not servers.connect, which lists every dataset.
        with (
            start(*serve(binary, cache, folder)) as uri,
            flight.connect(uri) as client,
            ThreadPoolExecutor(threads) as pool,
        ):
            list(pool.map(lambda n: put(client, n, name=f"d{n}", fingerprint=f"f{n}"), numbers))

    print(f"Requests in a bucket of {DATASETS:,} small datasets")
    publish(range(DATASETS - counted), 4)
    with store_proxy() as requests:
        publish(range(DATASETS - counted, DATASETS), 1)
        line("publishing one, on average", counts(requests, counted))
        for label, name in [("rm of one (target: under 100 reads)", "d500"), ("rm of another", "d501")]:
            requests.clear()
            if not ask(binary, "rm", name, "--cache", cache, "--disk-dir", folder / name)["deleted"]:
                raise RuntimeError("the dataset stays")
            line(label, counts(requests))


def write_many_parts(binary: str, folder: Path) -> Path:
    """Returns a cache with "large", of many parts, and "other", which is pinned."""
    cache = folder / "parts"
    with connect(*serve(binary, cache, folder)) as client, ThreadPoolExecutor(4) as pool:
        draft = act(client, "begin")
        receipts = list(pool.map(lambda n: put(client, n, partition=n, **draft)["receipt"], range(PARTS)))
        act(client, "commit", name="large", receipts=receipts, **draft)
        act(client, "end", **draft)
        put(client, -1, name="other", pin=True)
    return cache


def first_batch(client: flight.FlightClient) -> float:
    began = time.perf_counter()
    stream = client.do_get(flight.Ticket(b'{"dataset": "other"}'))
    ids, seconds = stream.read_chunk().data["id"].to_pylist(), time.perf_counter() - began
    if ids != [-1] or stream.read_all().num_rows:
        raise RuntimeError("the stream has wrong rows")
    return seconds


def copy_to_bucket(cache: Path, url: str) -> None:
    store = pyarrow.fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1")
    files = [path for path in cache.rglob("*") if path.is_file() and path.parent.name != "index"]

    def copy(path: Path) -> None:
        with store.open_output_stream(f"{url.removeprefix('s3://')}/{path.relative_to(cache)}") as out:
            out.write(path.read_bytes())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(copy, files))


def during_deletion(binary: str, folder: Path, cache: str, how: str) -> None:
    commands = {
        "rm": [binary, "rm", "large", f"--cache={cache}"],
        "gc": [binary, "gc", "--max-size=0", f"--cache={cache}"],
        "eviction": serve(binary, cache, folder, "--max-size=10KiB"),
    }
    with store_proxy(DELAY) as requests, connect(*serve(binary, cache, folder)) as client:

        def parts_deleted() -> int:
            return sum(method == "DELETE" and "/parts/" in path for method, path in requests)

        usual = median(first_batch(client) for _ in range(3))
        began, waits = time.perf_counter(), []
        with subprocess.Popen(commands[how], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as deleter:
            try:
                while parts_deleted() < PARTS:
                    if deleter.poll() is not None and parts_deleted() < PARTS:
                        raise RuntimeError(f"{how} has left parts")
                    waits.append(first_batch(client))
            finally:
                deleter.kill()
        took = time.perf_counter() - began
    line(f"{how}, which takes {took:.1f} s", f"{median(waits):.2f} s, at most {max(waits):.2f} s; else {usual:.2f} s")


def others_streams(binary: str, folder: Path, url: str) -> None:
    cache = write_many_parts(binary, folder)
    print(f"Another dataset's first batches while {PARTS:,} parts are deleted, at {1000 * DELAY:.0f} ms a request")
    for how in ("rm", "gc", "eviction"):
        copy_to_bucket(cache, f"{url}/{how}")
        during_deletion(binary, folder, f"{url}/{how}", how)


def write_units(cache: Path) -> None:
    """Gives each part a unit, as a conversion of as many files would."""
    for name in os.listdir(cache / "parts"):
        part = name.removesuffix(".parquet")
        body = json.dumps({"parts": [{"sha256": part}], "notes": None})
        (cache / "units" / part).write_text(f"{hashlib.sha256((part + body).encode()).hexdigest()}\n{body}")


def memory_at_scale(cache: Path, folder: Path) -> None:
    """Takes the cache of `manifest.build`, and deletes its models."""

    def measure_command(*args: str) -> None:
        began = time.perf_counter()
        with (
            subprocess.Popen([BINARY, *args, f"--cache={cache}"], stdout=subprocess.DEVNULL) as process,
            sampling(lambda: allocated_mib(process.pid), 0.02) as mib,
        ):
            if process.wait() != 0:
                raise RuntimeError(f"{args[0]} failed")
        line(" ".join(args), f"{max(mib):.0f} MiB, {time.perf_counter() - began:.1f} s")

    print(f"Upkeep of a cache with a model of 100 TB, in {manifest.PARTS:,} parts")
    write_units(cache)
    measure_command("rm", "real")
    measure_command("gc", "--superseded=0s")
    with (
        launch(*serve(BINARY, cache, folder, "--max-size=1GiB", "--grace=0s")) as (uri, pid),
        flight.connect(uri) as client,
        sampling(lambda: allocated_mib(pid), 0.02) as mib,
    ):
        put(client, 0, name="newest")  # the janitor spares the dataset that was used last
        while any(cache.glob("pages/*")) or any(cache.glob("collectors/*")):
            time.sleep(1)
    line("a server that evicts it", f"{max(mib):.0f} MiB")


@contextmanager
def scratch() -> Iterator[Path]:
    DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DATA) as name:
        yield Path(name)


def measure(binary: str = BINARY) -> None:
    with scratch() as folder:
        daily_images(binary, folder)
    with scratch() as folder, bucket(folder / "store") as url:
        remove_among_many(binary, folder, url)
        others_streams(binary, folder, url)
    with scratch() as folder:
        _, cache = manifest.build(folder)
        memory_at_scale(cache, folder)
