"""WebDataset, with one file for each row. It shuffles the shards, and rows within a buffer."""

import io
import tarfile
from functools import partial
from itertools import islice
from pathlib import Path

from bench.contenders import records
from bench.contenders.contender import CORES, Contender, Format, Loader, Setting
from bench.workloads import DATA, Workload

SHARDS = 16


def write(workload: Workload, folder: Path) -> None:
    """Writes USTAR headers, which are quicker to parse than the PAX ones of its own writer."""
    numbered = enumerate(records.encode(workload))
    for shard in range(SHARDS):
        with tarfile.open(folder / f"{shard:02}.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
            for number, record in islice(numbered, -(-workload.rows // SHARDS)):
                entry = tarfile.TarInfo(f"{number}.row")
                entry.size = len(record)
                archive.addfile(entry, io.BytesIO(record))


def open_dataset(setting: Setting, workers: int = CORES, buffer: int = 5000) -> Loader:
    import webdataset
    from torch.utils.data import DataLoader

    shards = sorted(map(str, setting.folder.glob("*.tar")))[setting.rank :: setting.ranks]
    collate = partial(records.Decoder(setting.workload).from_field, "row")
    data = webdataset.WebDataset(shards, shardshuffle=SHARDS, empty_check=False).shuffle(buffer)
    loader = DataLoader(
        data, setting.workload.batch_size, num_workers=workers, persistent_workers=workers > 0, collate_fn=collate
    )
    return lambda *_: loader


CONTENDER = Contender(
    "webdataset",
    "WebDataset",
    "webdataset",
    Format("tar", write, "pyarrow"),
    open_dataset,
    shuffles_all=False,
    env={"PYTHONPATH": str(DATA / "webdataset")},
)
