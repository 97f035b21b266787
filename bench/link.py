"""Two network namespaces, joined by a link with a delay. Neither has any other route."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from bench.workloads import DATA

NEAR, FAR = "192.0.2.1", "192.0.2.2"
DELAY_MS = 2  # in each direction
# The delay line copies each packet twice. Large ones leave most of the CPU to what is measured.
MTU = 65_000
PROGRAM = DATA / "delayline"
PROBE_BYTES = 256 << 20


def run_isolated(code: str) -> None:
    """Runs Python code in a new network namespace, where it may call `far_host`."""
    root = Path(__file__).parent.parent
    subprocess.run(["go", "build", "-o", PROGRAM, "./bench/delayline"], cwd=root, check=True)
    subprocess.run(["unshare", "--map-root-user", "--net", sys.executable, "-c", code], cwd=root, check=True)


@contextmanager
def _held_open(*command: str | Path) -> Iterator[int]:
    """Starts a program that prints a line when it is ready, and ends with its input. Yields its process id."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        if not process.stdout.readline():
            raise RuntimeError(f"{command[0]} did not start")
        yield process.pid


@contextmanager
def far_host() -> Iterator[list[str]]:
    """Yields the words to put before a command, so that it runs at the far end of the link."""
    if subprocess.check_output(["ip", "route"]):
        raise RuntimeError("the link needs an empty network namespace; start it with run_isolated")
    with ExitStack() as stack:
        namespace = stack.enter_context(_held_open("unshare", "--net", "sh", "-c", "echo; exec cat"))
        stack.enter_context(_held_open(PROGRAM, f"-delay={DELAY_MS}ms"))
        far = ["nsenter", f"--target={namespace}", "--net"]
        subprocess.run(["ip", "link", "set", "far", "netns", str(namespace)], check=True)
        for prefix, name, address in ([], "near", NEAR), (far, "far", FAR):
            steps = f"link set lo up\naddress add {address}/30 dev {name}\nlink set {name} up mtu {MTU} txqueuelen 4096"
            subprocess.run([*prefix, "ip", "-batch", "-"], input=steps, text=True, check=True)
        yield far


def probe(far: list[str]) -> tuple[float, float]:
    """Returns the seconds of a round trip, and the bytes a second of one bare TCP connection."""
    with socket.create_server((NEAR, 0)) as listener:
        command = [*far, sys.executable, "-m", "bench.link", str(listener.getsockname()[1])]
        with subprocess.Popen(command), listener.accept()[0] as connection:
            round_trip = median(_fetch(connection, 1) for _ in range(50))
            return round_trip, PROBE_BYTES / median(_fetch(connection, PROBE_BYTES) for _ in range(3))


def _fetch(connection: socket.socket, size: int) -> float:
    buffer, began = bytearray(min(size, 1 << 20)), time.perf_counter()
    connection.sendall(size.to_bytes(8, "little"))
    while size:
        if not (received := connection.recv_into(buffer)):
            raise RuntimeError("the far end hung up")
        size -= received
    return time.perf_counter() - began


def _answer_probe(port: int) -> None:
    piece = memoryview(bytes(1 << 20))
    with socket.create_connection((NEAR, port)) as connection:
        while size := int.from_bytes(connection.recv(8, socket.MSG_WAITALL), "little"):
            for sent in range(0, size, len(piece)):
                connection.sendall(piece[: size - sent])


if __name__ == "__main__":
    _answer_probe(int(sys.argv[1]))
