"""Hugging Face datasets, indexed in the "arrow" format, which is up to four times as fast as the "numpy" one.

`shuffle().iter()` is no faster, `flatten_indices` costs an epoch or more, and an IterableDataset shuffles only within
a buffer.
"""

import pyarrow as pa

from bench.arrays import to_numpy
from bench.contenders import in_ram, records
from bench.contenders.contender import JPEGS, MAIN_CASES, RAGGED, Contender, Loader, Setting


def open_dataset(setting: Setting) -> Loader:
    """One rank holds the table in RAM, which is faster. Several share its mapped file. Workers only slow it."""
    import datasets

    if setting.workload.name == "tabular":  # it slices each column for each row, so one column is far faster than 41
        table = pa.table({"record": pa.array(records.encode(setting.workload), pa.binary())})
        data, decode = datasets.Dataset(table, fingerprint="0").with_format("arrow"), records.Decoder(setting.workload)
        return lambda epoch, _: (decode.from_column(data[rows.tolist()]["record"]) for rows in setting.order(epoch))
    path = str(setting.folder / in_ram.FILE)
    data = datasets.Dataset.from_file(path, in_memory=setting.ranks == 1).with_format("arrow")
    return lambda epoch, layout: (to_numpy(data[rows.tolist()], layout == "ragged") for rows in setting.order(epoch))


CONTENDER = Contender(
    "hugging-face", "Hugging Face", "datasets", in_ram.ARROW, open_dataset, cases=(*MAIN_CASES, RAGGED, *JPEGS)
)
