"""Lance, which takes sorted rows from one fragment, in threads. Its own samplers shuffle only whole batches."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.arrays import Batch, to_numpy
from bench.contenders.contender import (
    CORES,
    JPEGS,
    MAIN_CASES,
    RAGGED,
    Contender,
    Format,
    Layout,
    Loader,
    Setting,
    in_threads,
)
from bench.workloads import Workload


def write(workload: Workload, folder: Path) -> None:
    """Tabular's columns go in a packed struct, which is one read for a row. Each has the fastest of the formats."""
    import lance

    table = pq.read_table(workload.file()).combine_chunks()
    if workload.name == "tabular":
        structs = table.to_struct_array()
        table = pa.table([structs], pa.schema([pa.field("row", structs.type, metadata={"packed": "true"})]))
    version = "2.0" if workload.name in ("tabular", "jpegs") else "2.1"
    lance.write_dataset(table, folder, data_storage_version=version, max_rows_per_file=len(table))


def open_dataset(setting: Setting, threads: int = 2 * CORES) -> Loader:
    import lance

    data = lance.dataset(setting.url or setting.folder)
    packed = data.schema.names == ["row"]

    def take(rows: Any, layout: Layout) -> Batch:
        found = data.take(pa.array(np.sort(rows)))
        return to_numpy(pa.Table.from_struct_array(found["row"]) if packed else found, layout == "ragged")

    return lambda epoch, layout: in_threads(lambda rows: take(rows, layout), setting.order(epoch), threads)


CONTENDER = Contender(
    "lance",
    "Lance",
    "pylance",
    Format("lance", write, "pylance"),
    open_dataset,
    cases=(*MAIN_CASES, RAGGED, *JPEGS),
    reads_s3=True,
)
