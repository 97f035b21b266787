"""Grain, on an uncompressed ArrayRecord file with one record in each group, as it advises for random access."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from bench.arrays import Batch
from bench.contenders import records
from bench.contenders.contender import CORES, Contender, Format, Loader, Setting
from bench.workloads import Workload

FILE = "rows.array_record"


def write(workload: Workload, folder: Path) -> None:
    from array_record.python.array_record_module import ArrayRecordWriter  # type: ignore[import-untyped]

    writer = ArrayRecordWriter(str(folder / FILE), "group_size:1,uncompressed")
    for record in records.encode(workload):
        writer.write(record)
    writer.close()


def read_batch(source: Any, decode: records.Decoder, rows: list[int]) -> Batch:
    return decode(source.__getitems__(rows))


def open_dataset(setting: Setting) -> Loader:
    """One iterator gives all epochs, so that the workers start once. Threads only slow them."""
    import grain  # type: ignore[import-untyped]
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    source = grain.sources.ArrayRecordDataSource(str(setting.folder / FILE), {"index_storage_option": "in_memory"})
    decode, size = records.Decoder(setting.workload), setting.workload.batch_size
    at_once = setting.workload.name == "tabular"  # only large batches are read faster in one call
    rows = grain.MapDataset.range(len(source)) if at_once else grain.MapDataset.source(source)
    epoch = rows.shuffle(seed=0)[setting.rank :: setting.ranks].batch(size, batch_fn=list)
    epoch = epoch.map(partial(read_batch, source, decode) if at_once else decode)
    data = epoch.repeat().to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    batches = iter(data.mp_prefetch(grain.MultiprocessingOptions(CORES, per_worker_buffer_size=2)))

    def read(*_: object) -> Iterator[Batch]:
        for _step in range(len(epoch)):
            yield next(batches)

    return read


CONTENDER = Contender("grain", "Grain", "grain", Format("array-record", write, "array-record"), open_dataset)
