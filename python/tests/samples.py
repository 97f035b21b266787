"""Data and helpers that several tests share. Spawned workers import this too."""

import datetime
import os
import subprocess
import sys
import textwrap
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

NOON = datetime.datetime(2020, 1, 2, 12)
NOON_US = 1_577_966_400_000_000

TYPES = pa.table(
    {
        "text": ["é", ""],
        "bytes": [b"\x00\xff", b""],
        "decimal": pa.array([Decimal("0.10"), Decimal("-12.34")], pa.decimal128(6, 2)),
        "timestamp": pa.array([NOON, NOON], pa.timestamp("us", "UTC")),
        "date": [datetime.date(1970, 1, 3), datetime.date(1969, 12, 31)],
        "time": pa.array([1, 2], pa.time32("s")),
        "duration": pa.array([3, 4], pa.duration("ms")),
        "bool": [True, False],
        "half": pa.array([0.5, 1.0]).cast(pa.float16()),
        **{f"uint{bits}": pa.array([2**bits - 1, 0], f"uint{bits}") for bits in (8, 16, 32, 64)},
    }
)

VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)

NULLS = pa.table({"count": [1, None, 3], "score": [0.5, None, 1.5], "word": ["a", None, "c"]})


def ids(batches):
    return [
        batch["id"].numpy().tolist() if hasattr(batch["id"], "numpy") else batch["id"].tolist() for batch in batches
    ]


def rows(batches):
    return [row for batch in ids(batches) for row in batch]


def take(iterable, count):
    batches = iter(iterable)
    return [next(batches) for _ in range(count)]


def table_of(data):
    """Returns a dataset's rows as lists, with ragged columns as they are."""
    layout = {name: "ragged" for name, field in data.schema.items() if None in field.shape}
    (batch,) = data.make_reader(batch_size=len(data), shuffle=False, layout=layout)
    return {name: array.tolist() for name, array in batch.items()}


def add_double(batch):
    return {**batch, "double": batch["id"] * 2}


def python(code, *args, **options):
    """Starts a program, whose stdin and stdout are pipes. It heeds SIGINT even if the tests' shell does not."""
    prelude = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code), *map(str, args)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)


def output_of(code, *args, **options):
    with python(code, *args, **options) as program:
        try:
            out, _ = program.communicate(timeout=200)
        finally:
            program.kill()
    assert program.returncode == 0
    return out.strip()


def servers_of(cache):
    """Returns the process ids of the embedded servers of one of the tests' own caches."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            words = Path("/proc", pid, "cmdline").read_bytes().split(b"\0")
        except OSError:
            continue
        if words[1:3] == [b"serve", os.fsencode(f"--cache={cache}")]:
            found.append(int(pid))
    return found
