"""WebDataset, with one file for each row. It shuffles the shards, and rows within a buffer."""

import io
import tarfile
from itertools import islice
from pathlib import Path

from bench.contenders import records
from bench.contenders.contender import Contender, Format, Loader, Setting
from bench.workloads import DATA, Workload

SHARDS, BUFFERED_ROWS = 16, 5000


def write(workload: Workload, folder: Path) -> None:
    """Writes USTAR headers, which are quicker to parse than the PAX ones of its own writer."""
    numbered = enumerate(records.encode(workload))
    for shard in range(SHARDS):
        with tarfile.open(folder / f"{shard:02}.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
            for number, record in islice(numbered, -(-workload.rows // SHARDS)):
                entry = tarfile.TarInfo(f"{number}.row")
                entry.size = len(record)
                archive.addfile(entry, io.BytesIO(record))


def open_dataset(setting: Setting) -> Loader:
    import webdataset

    shards = sorted(map(str, setting.folder.glob("*.tar")))[setting.rank :: setting.ranks]
    data = webdataset.WebDataset(shards, shardshuffle=SHARDS, empty_check=False).shuffle(BUFFERED_ROWS)
    return records.torch_loader(setting, data, batch_size=setting.workload.batch_size)


CONTENDER = Contender(
    "webdataset",
    "WebDataset",
    "webdataset",
    Format("tar", write, "pyarrow"),
    open_dataset,
    shuffles_all=False,
    env={"PYTHONPATH": str(DATA / "webdataset")},
)
