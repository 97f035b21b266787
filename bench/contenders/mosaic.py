"""Mosaic Streaming, on uncompressed MDS shards of the default size."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.contenders import records
from bench.contenders.contender import Contender, Format, Loader, Setting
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


def open_dataset(setting: Setting) -> Loader:
    """On local files, its LocalDataset is faster than its StreamingDataset, whose threads follow every row.

    StreamingDataset's default shuffle mixes 4 million rows at a time, which is all of these.
    """
    from streaming import LocalDataset, StreamingDataset

    if not setting.url:
        return records.torch_loader(setting, LocalDataset(str(setting.folder)), batch_sampler=Order(setting))
    local, size, rows = str(setting.scratch / "shards"), setting.workload.batch_size, setting.workload.rows
    data = StreamingDataset(remote=setting.url, local=local, batch_size=size, shuffle=True, predownload=rows)
    return records.torch_loader(setting, data, batch_size=size)


CONTENDER = Contender(
    "mosaic",
    "Mosaic Streaming",
    "mosaicml-streaming",
    Format("mds", write, "mosaicml-streaming"),
    open_dataset,
    reads_s3=True,
)
