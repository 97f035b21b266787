"""What a PyTorch trainer pays for workers, and for rows by index."""

import tempfile
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import flightsrv
from bench import report
from bench.workloads import DATA, Workload

INDEXED_BATCHES, INDEXED_BATCH_SIZE = 200, 32


def _same(batch: Any) -> Any:
    return batch


def _epoch_rate(workload: Workload, loader: Iterable[Any]) -> float:
    began = time.perf_counter()
    ids = [batch["id"].numpy().copy() for batch in loader]
    seconds = time.perf_counter() - began
    workload.check_epoch(ids)
    return workload.rows / seconds


def _index_rate(workload: Workload, dataset: Any, seed: int) -> float:
    batches = np.random.default_rng(seed).integers(0, workload.rows, (INDEXED_BATCHES, INDEXED_BATCH_SIZE)).tolist()
    began = time.perf_counter()
    for indices in batches:
        if [row["id"] for row in dataset.__getitems__(indices)] != indices:
            raise RuntimeError("other rows came than were asked for")
    return INDEXED_BATCHES * INDEXED_BATCH_SIZE / (time.perf_counter() - began)


def measure(workload: Workload, rounds: int) -> None:
    import datasets
    from torch.utils.data import DataLoader

    source = workload.file()
    with tempfile.TemporaryDirectory(dir=DATA) as folder:
        data, size = flightsrv.make_converter(source, cache=f"{folder}/cache"), workload.batch_size
        theirs = datasets.Dataset.from_parquet(str(source), cache_dir=f"{folder}/datasets").with_format("numpy")
        plain = data.make_torch_dataset(batch_size=size, transform=_same)
        loaders: dict[str, Iterable[Any]] = {
            "no workers": data.make_torch_dataloader(batch_size=size),
            "num_workers=2": data.make_torch_dataloader(batch_size=size, num_workers=2),
            "2 workers and a transform": data.make_torch_dataloader(batch_size=size, num_workers=2, transform=_same),
            "the same in PyTorch's own loader": DataLoader(plain, batch_size=None, num_workers=2),
        }
        runs: dict[str, Callable[[int], float]] = {
            **{name: lambda _, loader=loader: _epoch_rate(workload, loader) for name, loader in loaders.items()},
            "by index": lambda seed: _index_rate(workload, data, seed),
            "by index from Hugging Face": lambda seed: _index_rate(workload, theirs, seed),
        }
        rates: dict[str, list[float]] = {name: [] for name in runs}
        for number in range(rounds + 1):
            for name, run in runs.items():
                rates[name] += [run(number)][:number]  # the first round warms up
    print(f"{workload.name}, in PyTorch")
    for name, values in rates.items():
        report.line(name, report.spread(values))
    without, idle, ours, stock, indexed, hugging_face = rates.values()
    report.ratio("num_workers=2 against none", idle, without, 0.8)
    report.ratio("with a transform, against PyTorch's loader", ours, stock)
    report.ratio("by index, against Hugging Face", indexed, hugging_face)
