"""Ray Data, with the table in its object store. It shuffles all rows before an epoch, or blocks and a local buffer.

Ray listens on every address, so it runs in a network namespace that has only loopback.
"""

import fcntl
import logging
import socket
import struct
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from bench.arrays import Batch, to_numpy
from bench.contenders import in_ram
from bench.contenders.contender import CORES, Contender, Layout, Loader, Setting

SET_FLAGS, UP = 0x8914, 1
BUFFERED_BATCHES = 16


def start_cluster(setting: Setting) -> None:
    import ray

    with socket.socket() as handle:  # a new namespace has its loopback down
        fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    # Without this file, Ray asks the clouds' metadata services where it runs, even if it reports nothing.
    (Path.home() / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    ray.init(
        "local",
        num_cpus=CORES,
        include_dashboard=False,
        logging_level=logging.ERROR,
        log_to_driver=False,
        _temp_dir=str(setting.scratch),
    )
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)


def batches(shard: Any, options: dict[str, int]) -> Iterator[Batch]:
    return (to_numpy(rows, ragged=False) for rows in shard.iter_batches(batch_format="pyarrow", **options))


def other_rank(shard: Any, options: dict[str, int]) -> None:
    for _ in batches(shard, options):
        pass


def open_dataset(setting: Setting, local: bool = False) -> Loader:
    """Its prefetching threads lower its rate, and raise its median wait for a batch."""
    import ray

    start_cluster(setting)
    table = pa.ipc.open_stream(pa.memory_map(str(setting.folder / in_ram.FILE))).read_all()
    step, size = -(-len(table) // ((8 if local else 2) * CORES)), setting.workload.batch_size
    data = ray.data.from_arrow([table.slice(start, step) for start in range(0, len(table), step)]).materialize()
    options = {"batch_size": size, "prefetch_batches": 0}
    if local:
        options["local_shuffle_buffer_size"] = BUFFERED_BATCHES * size

    def read(epoch: int, _: Layout) -> Iterator[Batch]:
        shard = data.randomize_block_order(seed=epoch) if local else data.random_shuffle(seed=epoch)
        if setting.ranks > 1:
            shard, *others = shard.streaming_split(setting.ranks, equal=True)
            for other in others:
                ray.remote(num_cpus=0)(other_rank).remote(other, options)
        return batches(shard, options)

    return read


CONTENDER = Contender(
    "ray",
    "Ray Data",
    "ray",
    in_ram.ARROW,
    open_dataset,
    starts_ranks=True,
    python=("unshare", "--map-root-user", "--net", sys.executable),
    # The second makes it take loopback for its address.
    env={"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"},
)
LOCAL = replace(
    CONTENDER,
    key="ray-local",
    name="Ray Data, local shuffle",
    open=partial(open_dataset, local=True),
    shuffles_all=False,
)
