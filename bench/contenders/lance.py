"""Lance, which takes sorted rows from one fragment, in threads. Its own samplers shuffle only whole batches."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.arrays import Batch, to_numpy
from bench.contenders import records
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
    """Each workload has the fastest of the format's versions and layouts. All but tokens are one read for a row."""
    import lance

    table, version = pq.read_table(workload.file()).combine_chunks(), "2.2"
    if workload.name == "dense":
        structs = table.to_struct_array()
        table, version = (
            pa.table([structs], pa.schema([pa.field("row", structs.type, metadata={"packed": "true"})])),
            "2.0",
        )
    elif workload.name == "tabular":
        table = pa.table(
            {"record": pa.array(records.encode(workload), pa.binary(records.fixed_part(table.schema).itemsize))}
        )
    elif workload.name == "jpegs":
        zipped = {"lance-encoding:structural-encoding": "fullzip", "lance-encoding:compression": "none"}
        table, version = (
            pa.table(table.columns, pa.schema(field.with_metadata(zipped) for field in table.schema)),
            "2.1",
        )
    lance.write_dataset(table, folder, data_storage_version=version, max_rows_per_file=len(table))


def open_dataset(setting: Setting) -> Loader:
    import lance

    data = lance.dataset(setting.url or setting.folder)
    names, decode = data.schema.names, records.Decoder(setting.workload)

    def take(rows: Any, layout: Layout) -> Batch:
        found = data.take(pa.array(np.sort(rows)))
        if names == ["record"]:
            return decode.from_column(found["record"])
        return to_numpy(pa.Table.from_struct_array(found["row"]) if names == ["row"] else found, layout == "ragged")

    return lambda epoch, layout: in_threads(lambda rows: take(rows, layout), setting.order(epoch), 2 * CORES)


CONTENDER = Contender(
    "lance",
    "Lance",
    "pylance",
    Format("lance", write, "pylance"),
    open_dataset,
    cases=(*MAIN_CASES, RAGGED, *JPEGS),
    reads_s3=True,
)
