"""Hugging Face datasets, indexed in the "arrow" format, which is up to four times as fast as the "numpy" one.

`shuffle().iter()` is no faster, `flatten_indices` costs an epoch or more, and an IterableDataset shuffles only within
a buffer.
"""

from functools import partial

from bench.arrays import to_numpy
from bench.contenders import in_ram
from bench.contenders.contender import CORES, JPEGS, MAIN_CASES, RAGGED, Contender, Loader, Setting


def open_dataset(setting: Setting, in_memory: bool = True, workers: int | None = None) -> Loader:
    import datasets

    data = datasets.Dataset.from_file(str(setting.folder / in_ram.FILE), in_memory=in_memory).with_format("arrow")
    if setting.workload.name != "tabular" and not workers:
        return lambda epoch, layout: (
            to_numpy(data[rows.tolist()], layout == "ragged") for rows in setting.order(epoch)
        )

    # Only here does making a batch cost more than sending it from a worker.
    from torch.utils.data import DataLoader

    return lambda epoch, _: DataLoader(
        data,
        sampler=setting.order(epoch),
        batch_size=None,
        num_workers=CORES,
        collate_fn=partial(to_numpy, ragged=False),
        multiprocessing_context="fork",  # so that the workers share the table
    )


CONTENDER = Contender(
    "hugging-face", "Hugging Face", "datasets", in_ram.ARROW, open_dataset, cases=(*MAIN_CASES, RAGGED, *JPEGS)
)
