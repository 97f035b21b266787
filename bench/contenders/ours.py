"""flightsrv with its defaults, and so with the server that the package starts."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bench import packing
from bench.contenders.contender import CASES, MAIN_CASES, Contender, Format, Layout, Loader, Setting
from bench.workloads import Workload


def write(workload: Workload, folder: Path) -> None:
    from bench.servers import warm

    warm(workload.file(), "--cache", folder)


def open_dataset(setting: Setting) -> Any:
    import flightsrv

    if setting.server:
        return flightsrv.open(setting.workload.name, server=setting.server)
    return flightsrv.open(setting.workload.name, cache=setting.url or setting.folder)


def open_reader(setting: Setting, method: str = "make_reader", **options: Any) -> Loader:
    data, size = open_dataset(setting), setting.workload.batch_size
    lists = [name for name, field in data.schema.items() if None in field.shape]
    files = [name for name, field in data.schema.items() if field.dtype == "binary"]
    layouts: dict[Layout, dict[str, Any]] = {
        "plain": {"batch_size": size},
        "ragged": {"batch_size": size, "layout": dict.fromkeys(lists + files, "ragged")},
        "packed": {"batch_size": packing.BATCH_SIZE, "pack": {"column": "tokens", "length": packing.LENGTH}},
    }
    if files:
        layouts["ragged"]["transforms"] = {"as_bytes": files}
    options |= {"shard": setting.rank, "shards": setting.ranks}
    readers: dict[Layout, Any] = {}

    def read(epoch: int, layout: Layout) -> Any:
        if layout not in readers:  # like a trainer, it keeps one for all epochs
            readers[layout] = getattr(data, method)(**layouts[layout], **options)
        readers[layout].set_epoch(epoch)
        return readers[layout]

    return read


CACHE = Format("flightsrv", write, package=None)
READER = Contender("flightsrv", "flightsrv", "flightsrv", CACHE, open_reader, cases=CASES, reads_s3=True)
GRPC = replace(READER, key="grpc", name="flightsrv, over gRPC", open=partial(open_reader, shared_memory=False))
TORCH = replace(
    READER,
    key="torch",
    name="flightsrv, in PyTorch",
    open=partial(open_reader, method="make_torch_dataloader"),
    cases=MAIN_CASES,
)
