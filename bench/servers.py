"""Starts the servers that are measured."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow.flight as flight

BINARY = str(Path(__file__).parent.parent / "bin" / "flightsrv")


@contextmanager
def start(*command: str) -> Iterator[str]:
    """Starts a server that prints its address, and yields that."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        assert server.stdout is not None
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()


@contextmanager
def connect(*command: str) -> Iterator[flight.FlightClient]:
    with start(*command) as uri, flight.connect(uri) as client:
        client.wait_for_available()
        yield client
