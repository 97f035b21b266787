"""Starts the servers that are measured."""

import atexit
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from unittest import mock

import pyarrow.flight as flight

from bench.memory import allocated_mib, sampling
from bench.workloads import Workload

BINARY = str(Path(__file__).parent.parent / "bin" / "flightsrv")


def free_address() -> str:
    """Reserves a loopback address for a server whose address must be known before it starts.

    The port stays bound until the benchmarks end, so the kernel gives it to no other socket. Nothing listens on it,
    so a server that sets SO_REUSEADDR can still bind it. macOS allows that only if the first bind is a wildcard.
    """
    holder = socket.socket()
    atexit.register(holder.close)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("" if sys.platform == "darwin" else "127.0.0.1", 0))
    return f"127.0.0.1:{holder.getsockname()[1]}"


@contextmanager
def launch(*command: str, log: IO[str] | None = None) -> Iterator[tuple[str, int]]:
    """Starts a server that prints its address, and yields that and its process id."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log or subprocess.DEVNULL, text=True) as server:
        assert server.stdout is not None
        try:
            yield server.stdout.readline().split()[-1], server.pid
        finally:
            server.kill()


@contextmanager
def start(*command: str) -> Iterator[str]:
    with launch(*command) as (uri, _):
        yield uri


@contextmanager
def connect(*command: str) -> Iterator[flight.FlightClient]:
    with start(*command) as uri, flight.connect(uri) as client:
        client.wait_for_available()
        yield client


@contextmanager
def bucket(folder: Path, address: str | None = None, prefix: Sequence[str] = ()) -> Iterator[str]:
    """Starts MinIO, by default on loopback, points the processes that follow at it, and yields the URL of a bucket."""
    (folder / "bench").mkdir(parents=True, exist_ok=True)
    address = address or free_address()
    settings = {
        **dict.fromkeys(["AWS_ACCESS_KEY_ID", "MINIO_ROOT_USER"], "dummy"),
        **dict.fromkeys(["AWS_SECRET_ACCESS_KEY", "MINIO_ROOT_PASSWORD"], "dummy-secret"),
        **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull),
        **dict.fromkeys(["MINIO_BROWSER", "MINIO_UPDATE"], "off"),
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "HOME": str(folder.parent),
        "PATH": os.environ["PATH"],
    }
    command = [str(Path(BINARY).parent.parent / ".env/bin/minio"), "server", "--address", address, str(folder)]
    with (
        mock.patch.dict(os.environ, settings, clear=True),
        subprocess.Popen([*prefix, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as minio,
    ):
        try:
            while minio.poll() is None:
                with suppress(OSError), urllib.request.urlopen(f"http://{address}/minio/health/cluster"):
                    break
                time.sleep(0.05)
            yield "s3://bench"
        finally:
            minio.kill()


def timed_warm(*args: object) -> tuple[float, float]:
    """Returns the seconds that a conversion takes, and the most MiB that it has allocated at once."""
    start = time.perf_counter()
    with (
        subprocess.Popen([BINARY, "warm", *map(str, args)], stdout=subprocess.DEVNULL) as process,
        sampling(lambda: allocated_mib(process.pid), 0.02) as mib,
    ):
        if process.wait() != 0:
            raise RuntimeError(f"warm {args[0]} failed")
    return time.perf_counter() - start, max(mib)


def warm(*args: object) -> tuple[float, dict[str, Any]]:
    """Returns the seconds that a conversion took, and the description."""
    began = time.perf_counter()
    description = json.loads(
        subprocess.check_output([BINARY, "warm", "--json", *map(str, args)], stderr=subprocess.DEVNULL)
    )
    return time.perf_counter() - began, description


def upload(client: flight.FlightClient, workload: Workload) -> None:
    """Makes a dataset of any size, without a file and without holding it."""
    command = flight.FlightDescriptor.for_command(json.dumps({"name": workload.name, "rows": workload.rows}))
    pieces = workload.pieces()
    first = next(pieces)
    writer, _ = client.do_put(command, first.schema)
    with writer:
        writer.write_table(first)
        for piece in pieces:
            writer.write_table(piece)


def epoch_rate(client: flight.FlightClient, workload: Workload, epoch: int) -> float:
    """Returns rows a second, after checking that each row came once, and shuffled."""
    ticket = flight.Ticket(json.dumps({"dataset": workload.name, "epoch": epoch, "batch_size": workload.batch_size}))
    start = time.perf_counter()
    batches = [chunk.data.column(0).to_numpy().copy() for chunk in client.do_get(ticket)]
    seconds = time.perf_counter() - start
    workload.check_epoch(batches)
    return workload.rows / seconds
