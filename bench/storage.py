"""What compression and a bucket cost, and what an incremental conversion saves."""

import tempfile
from pathlib import Path
from statistics import median

import pyarrow.parquet as pq

from bench.servers import BINARY, bucket, connect, epoch_rate, warm
from bench.workloads import DATA, Workload

FILES = 20


def measure(workload: Workload, rounds: int) -> None:
    table = pq.read_table(workload.file())
    with tempfile.TemporaryDirectory(dir=DATA) as name, bucket(Path(name, "store")) as url:
        folder, step = Path(name), workload.rows // FILES
        (source := folder / workload.name).mkdir()
        for i in range(FILES):
            if i == FILES - 1:
                warm(source, "--cache", folder / "grown")
            pq.write_table(table.slice(i * step, step), source / f"{i:02}.parquet")
        grown, _ = warm(source, "--cache", folder / "grown")
        caches = {"plain": str(folder / "plain"), "zstd": str(folder / "zstd"), "bucket": url}
        made = {
            k: warm(source, "--cache", c, "--compression", "zstd" if k == "zstd" else "none") for k, c in caches.items()
        }

        first: dict[str, list[float]] = {kind: [] for kind in caches}
        later: dict[str, list[float]] = {kind: [] for kind in caches}
        for epoch in range(1, rounds + 1):
            for kind, cache in caches.items():
                with (
                    tempfile.TemporaryDirectory(dir=folder) as disk,
                    connect(BINARY, "serve", "--cache", cache, "--disk-dir", disk, "--listen", "127.0.0.1:0") as client,
                ):
                    first[kind].append(epoch_rate(client, workload, 0))
                    later[kind].append(epoch_rate(client, workload, epoch))
    print(f"{workload.name}, in {FILES} files, against a plain local cache")
    seconds, plain = made["plain"]
    print(f"  adding the last file takes {grown / seconds:.2f}x of converting all")
    for kind in ("zstd", "bucket"):
        print(
            f"  {kind:<8}size {made[kind][1]['bytes'] / plain['bytes']:.2f}x, "
            f"time to convert {made[kind][0] / seconds:.2f}x, "
            f"rate of 1st epoch {median(first[kind]) / median(first['plain']):.2f}x, "
            f"of later ones {median(later[kind]) / median(later['plain']):.2f}x",
            flush=True,
        )
