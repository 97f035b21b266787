"""Times `concat=True` and `jagged=` against joining plain batches in the trainer, and against NumPy in RAM."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import flightsrv
from bench import report
from bench.workloads import DATA, WORKLOADS, Workload

DENSE, SINGLE, LISTS = ([f"{kind}{i}" for i in range(count)] for kind, count in [("d", 13), ("s", 18), ("m", 8)])
WARM_UP = 3  # epochs, in which the server copies the narrow columns by rows

Batch = tuple[Any, ...]  # the rows' ids, the matrix, and perhaps the values and the lengths of the jagged ids


def clicks(rng: np.random.Generator, rows: int) -> dict[str, object]:
    """As many features as Criteo's click logs have. Eight of the 26 keys have lists, of 0 to 8 ids."""
    columns: dict[str, object] = {name: rng.random(rows, dtype=np.float32) for name in DENSE}
    columns |= {name: rng.integers(0, 1 << 20, rows) for name in SINGLE}
    for name in LISTS:
        offsets = np.concatenate([[0], rng.integers(0, 9, rows).cumsum()]).astype(np.int32)
        columns[name] = pa.ListArray.from_arrays(offsets, rng.integers(0, 1 << 20, offsets[-1]))
    return columns


CLICKS = Workload("clicks", 500_000, 4096, clicks)


class InRAM:
    """Holds the matrix and the single ids joined already, so that one call takes a batch of each."""

    def __init__(self, workload: Workload, features: list[str], is_jagged: bool) -> None:
        table = pq.read_table(workload.file())
        self._size, self._rng = workload.batch_size, np.random.default_rng(0)
        self._matrix = np.stack([table[name].to_numpy() for name in features], axis=1, dtype=np.float32)
        self._single = np.stack([table[name].to_numpy() for name in SINGLE], axis=1) if is_jagged else None
        lists = [table[name].combine_chunks() for name in LISTS if is_jagged]
        if lists:  # one array has the ids of all keys, and a row has the start and the length of each of its lists
            self._values = np.concatenate([column.values.to_numpy() for column in lists])
            lengths = np.stack([np.diff(column.offsets.to_numpy()) for column in lists])
            starts = lengths.cumsum(dtype=np.int32).reshape(lengths.shape) - lengths
            self._lists = np.concatenate([starts, lengths]).T.copy()

    def __iter__(self) -> Iterator[Batch]:
        order = self._rng.permutation(len(self._matrix))
        return (self.take(order[start : start + self._size]) for start in range(0, len(order), self._size))

    def take(self, rows: Any) -> Batch:
        if self._single is None:
            return rows, self._matrix.take(rows, axis=0)
        starts, lengths = self._lists.take(rows, axis=0).T.reshape(2, -1)
        ends, singles = lengths.cumsum(), len(SINGLE) * len(rows)
        values = np.empty(singles + ends[-1], np.int64)
        values[:singles].reshape(len(SINGLE), -1)[...] = self._single.take(rows, axis=0).T
        self._values.take(
            np.arange(ends[-1]) + np.repeat(starts + lengths - ends, lengths), out=values[singles:], mode="clip"
        )
        return rows, self._matrix.take(rows, axis=0), values, np.concatenate([np.ones(singles, np.int32), lengths])


def _by_server(reader: Iterable[Any], is_jagged: bool) -> Iterator[Batch]:
    for x, rows in reader:
        yield (rows, x[0], x[1].values, x[1].lengths) if is_jagged else (rows, x)


def _by_trainer(reader: Iterable[Any], features: list[str], is_jagged: bool) -> Iterator[Batch]:
    """It does not check for integers that are rounded, as the server does."""
    for batch in reader:
        rows, matrix = batch["id"], np.array([batch[name] for name in features], np.float32).T.copy()
        if not is_jagged:
            yield rows, matrix
            continue
        values = np.concatenate([*(batch[name] for name in SINGLE), *(batch[name].values for name in LISTS)])
        lengths = [np.ones(len(SINGLE) * len(rows), np.int32), *(batch[name].lengths for name in LISTS)]
        yield rows, matrix, values, np.concatenate(lengths, dtype=np.int32)


def _epoch(workload: Workload, batches: Iterable[Batch], truth: InRAM) -> tuple[float, float]:
    """Returns rows a second, and the trainer's CPU for a batch in µs. It checks all ids, and one whole batch."""
    ids, began, cpu = [], time.perf_counter(), time.process_time()
    for number, batch in enumerate(batches):
        ids.append(batch[0].copy())
        if number == workload.batches // 2:
            kept = batch
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    workload.check_epoch(ids)
    if not all(np.array_equal(a, b) for a, b in zip(kept, truth.take(kept[0]), strict=True)):
        raise RuntimeError(f"{workload.name}: a batch does not hold its rows' features")
    return workload.rows / seconds, 1e6 * cpu / workload.batches


def _compare(workload: Workload, features: list[str], is_jagged: bool, rounds: int) -> None:
    ram, size = InRAM(workload, features, is_jagged), workload.batch_size
    with tempfile.TemporaryDirectory(dir=DATA) as folder:
        data = flightsrv.make_converter(workload.file(), cache=folder)
        keys = SINGLE + LISTS if is_jagged else None
        joined = data.make_reader(batch_size=size, features=features, concat=True, jagged=keys, label="id")
        plain = data.make_reader(batch_size=size, layout={name: "ragged" for name in LISTS if is_jagged})
        epochs: dict[str, Callable[[], Iterable[Batch]]] = {
            "joined by the server": lambda: _by_server(joined, is_jagged),
            "joined in the trainer": lambda: _by_trainer(plain, features, is_jagged),
            "NumPy in RAM, joined beforehand": lambda: ram,
        }
        with joined, plain:
            runs = [[_epoch(workload, epoch(), ram) for epoch in epochs.values()] for _ in range(WARM_UP + rounds)][
                WARM_UP:
            ]
    print(f"{workload.name}, as a matrix{' and jagged ids' * is_jagged}")
    rates, cpus = np.transpose(runs).tolist()
    for name, rate, cpu in zip(epochs, rates, cpus, strict=True):
        report.line(name, report.spread(rate))
        report.line("  the trainer's CPU for a batch", report.spread(cpu, "µs"))
    report.ratio("against joining in the trainer", rates[0], rates[1], 1.2)
    report.ratio("against NumPy in RAM", rates[0], rates[2])


def measure(rounds: int) -> None:
    tabular = WORKLOADS["tabular"]
    _compare(tabular, pq.read_schema(tabular.file()).names[1:], False, rounds)
    _compare(CLICKS, DENSE, True, rounds)
