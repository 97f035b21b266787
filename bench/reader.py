"""Times make_reader against a bare pyarrow loop over the same tickets, on a Unix socket."""

import json
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.flight as flight

import flightsrv
from bench.servers import BINARY, start
from bench.workloads import DATA, Workload

Loop = Callable[[int], Iterable[Any]]  # yields the ids of each batch of an epoch


def to_numpy(column: Any) -> Any:
    """Returns a writable array, padded if the rows differ, as a trainer on pyarrow would write it."""
    if isinstance(column, pa.FixedShapeTensorArray):
        return column.to_numpy_ndarray().copy()
    if not isinstance(column, pa.ListArray):
        return column.to_numpy().copy()
    lengths, values = np.diff(column.offsets.to_numpy()), column.values.to_numpy()
    padded = np.zeros((len(column), lengths.max()), values.dtype)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = values
    return padded


def loops(workload: Workload, uri: str) -> dict[str, Loop]:
    data = flightsrv.open(workload.name, server=uri)

    def read(epoch: int) -> Iterator[Any]:
        ticket = json.dumps({"dataset": data.id, "epoch": epoch, "batch_size": workload.batch_size})
        with flight.connect(uri) as client:
            for chunk in client.do_get(flight.Ticket(ticket)):
                yield chunk.data

    def bare(epoch: int) -> Iterator[Any]:
        """Converts no column but the id."""
        return (batch.column(0).to_numpy().copy() for batch in read(epoch))

    def by_hand(epoch: int) -> Iterator[Any]:
        """Makes the arrays that make_reader does."""
        for batch in read(epoch):
            arrays = [to_numpy(column) for column in batch.columns]
            yield arrays[0]

    def ours(**options: Any) -> Loop:
        return lambda epoch: (b["id"] for b in data.make_reader(batch_size=workload.batch_size, epoch=epoch, **options))

    found = {"bare pyarrow": bare, "pyarrow to NumPy": by_hand, "make_reader": ours()}
    if dynamic := [name for name, field in data.schema.items() if None in field.shape]:
        found["make_reader, ragged"] = ours(layout=dict.fromkeys(dynamic, "ragged"))
    return found


def measure(workload: Workload, rounds: int) -> None:
    with (
        tempfile.TemporaryDirectory(dir=DATA) as cache,
        tempfile.TemporaryDirectory() as sockets,
        start(BINARY, "serve", str(workload.file()), "--cache", cache, "--listen", f"unix:{sockets}/socket") as uri,
    ):
        contenders = loops(workload, uri)
        rates: dict[str, list[float]] = {label: [] for label in contenders}
        for epoch in range(rounds + 1):
            for label, loop in contenders.items():
                began = time.perf_counter()
                batches = list(loop(epoch))
                if epoch > 0:  # the first warms up
                    rates[label].append(workload.rows / (time.perf_counter() - began))
                workload.check_epoch(batches)
    print(f"{workload.name}, through the Python package (target 0.9)")
    for label, found in rates.items():
        ratio = median(found) / median(rates["bare pyarrow"])
        spread = f"({min(found):,.0f} to {max(found):,.0f})"
        print(f"  {label:<20}{median(found):>10,.0f} rows/s  {spread}  {ratio:.2f}x", flush=True)
