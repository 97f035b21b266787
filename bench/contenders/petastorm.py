"""Petastorm's batch reader, on plain Parquet. It shuffles the row groups, and rows within a group."""

import time
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bench.arrays import Batch
from bench.contenders import records
from bench.contenders.contender import CORES, Contender, Format, Layout, Loader, Setting
from bench.workloads import DATA, Workload

GROUP_BYTES = 32 << 20  # the default of its Spark converter


def write(workload: Workload, folder: Path) -> None:
    """A row group holds whole batches. Rows with lists are records, since it reads only lists of one length, slowly."""
    table = pq.read_table(workload.file())
    if any(pa.types.is_nested(field.type) for field in table.schema):
        table = pa.table({"row": pa.array(records.encode(workload), pa.binary())})
    group = GROUP_BYTES * len(table) // table.nbytes // workload.batch_size * workload.batch_size
    pq.write_table(table, folder / "rows.parquet", group, compression="none", use_dictionary=False)


def open_dataset(setting: Setting) -> Loader:
    """Its threads are faster than its processes."""
    from petastorm import make_batch_reader  # type: ignore[import-not-found]

    size, decode = setting.workload.batch_size, records.Decoder(setting.workload)
    shard = {"cur_shard": setting.rank, "shard_count": setting.ranks} if setting.ranks > 1 else {}

    def read(epoch: int, _: Layout) -> Iterator[Batch]:
        with make_batch_reader(
            setting.folder.as_uri(),
            workers_count=CORES,
            results_queue_size=2,
            shuffle_rows=True,
            seed=None if shard else epoch + 1,
            **shard,
        ) as reader:
            time.sleep(0.002)  # if asked while it hands out the row groups, it can take the epoch to have ended
            for group in reader:
                columns = group._asdict()
                for start in range(0, len(group[0]), size):
                    batch = {name: column[start : start + size] for name, column in columns.items()}
                    yield decode(batch["row"]) if "row" in batch else batch

    return read


CONTENDER = Contender(
    "petastorm",
    "Petastorm",
    "petastorm",
    Format("petastorm", write, "pyarrow"),
    open_dataset,
    shuffles_all=False,
    python=(str(DATA.parent.parent / ".env/petastorm/bin/python"),),
)
