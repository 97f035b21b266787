"""Mosaic Streaming, on uncompressed MDS shards of the default size."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from bench.contenders import records
from bench.contenders.contender import CORES, Contender, Format, Loader, Setting
from bench.workloads import Workload


def write(workload: Workload, folder: Path) -> None:
    from streaming import MDSWriter

    with MDSWriter(out=str(folder), columns={"row": "bytes"}) as writer:
        for record in records.encode(workload):
            writer.write({"row": record})


def open_dataset(setting: Setting, workers: int = CORES, algo: str = "naive", **options: Any) -> Loader:
    """Its default shuffle, py1e, spreads each shard over a range of rows. `naive` shuffles them all."""
    import torch.distributed
    from streaming import StreamingDataset
    from torch.utils.data import DataLoader

    if setting.ranks > 1:
        os.environ |= dict.fromkeys(["RANK", "LOCAL_RANK"], str(setting.rank))
        os.environ |= dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(setting.ranks))
        meeting = (setting.scratch / "ranks").as_uri()
        torch.distributed.init_process_group("gloo", meeting, rank=setting.rank, world_size=setting.ranks)
    size = setting.workload.batch_size
    data = StreamingDataset(
        remote=setting.url,
        local=str(setting.scratch / "shards" if setting.url else setting.folder),
        batch_size=size,
        shuffle=True,
        shuffle_algo=algo,
        **options,
    )
    collate = partial(records.Decoder(setting.workload).from_field, "row")
    loader = DataLoader(data, size, num_workers=workers, persistent_workers=workers > 0, collate_fn=collate)
    return lambda *_: loader


CONTENDER = Contender(
    "mosaic",
    "Mosaic Streaming",
    "mosaicml-streaming",
    Format("mds", write, "mosaicml-streaming"),
    open_dataset,
    reads_s3=True,
    env={"GLOO_SOCKET_IFNAME": "lo"},
)
