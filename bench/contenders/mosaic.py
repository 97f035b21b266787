"""Mosaic Streaming, on uncompressed MDS shards of the default size."""

from collections.abc import Iterator
from dataclasses import dataclass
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


@dataclass
class Order:
    """A batch sampler whose every pass is a new epoch."""

    setting: Setting
    epoch: int = -1

    def __iter__(self) -> Iterator[list[int]]:
        self.epoch += 1
        for rows in self.setting.order(self.epoch):
            yield rows.tolist()


def open_dataset(setting: Setting, workers: int = CORES, stream: bool = False, **options: Any) -> Loader:
    """On local files, its LocalDataset is faster than its StreamingDataset, whose threads follow every row."""
    from streaming import LocalDataset, StreamingDataset
    from torch.utils.data import DataLoader

    size, collate = setting.workload.batch_size, partial(records.Decoder(setting.workload).from_field, "row")
    load = partial(DataLoader, num_workers=workers, persistent_workers=workers > 0, collate_fn=collate)
    if stream:
        loader = load(StreamingDataset(local=str(setting.folder), batch_size=size, shuffle=True, **options), size)
    elif setting.url:
        local, ahead = str(setting.scratch / "shards"), setting.workload.rows
        loader = load(
            StreamingDataset(remote=setting.url, local=local, batch_size=size, shuffle=True, predownload=ahead), size
        )
    else:
        loader = load(LocalDataset(str(setting.folder)), batch_sampler=Order(setting))
    return lambda *_: loader


CONTENDER = Contender(
    "mosaic",
    "Mosaic Streaming",
    "mosaicml-streaming",
    Format("mds", write, "mosaicml-streaming"),
    open_dataset,
    reads_s3=True,
)
