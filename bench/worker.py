"""Runs a loader in a process of its own, so that it has its own libraries, allocator and threads."""

import ctypes
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.workloads import DATA

PR_SET_CHILD_SUBREAPER = 36

# These settings keep the peers' libraries off the network.
OFFLINE = {
    **dict.fromkeys(["HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"], "1"),
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    **dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "dummy"),
    **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull),
    **dict.fromkeys(
        ["AWS_ENDPOINT_URL", "S3_ENDPOINT_URL", "AWS_METADATA_ENDPOINT", "HF_ENDPOINT"], "http://127.0.0.1:1"
    ),
    "HF_HOME": str(DATA / "huggingface"),
    "AWS_EC2_METADATA_DISABLED": "true",
    "GCE_METADATA_HOST": "127.0.0.1:1",
}


@dataclass(frozen=True)
class Worker:
    """A proxy for a function in another process."""

    name: str
    process: "subprocess.Popen[bytes]"

    def send(self, request: object) -> None:
        assert self.process.stdin is not None
        try:
            os.write(self.process.stdin.fileno(), pickle.dumps(request))  # small; a buffer would fail again on closing
        except BrokenPipeError:
            raise RuntimeError(f"{self.name} failed") from None

    def receive(self) -> Any:
        assert self.process.stdout is not None
        try:
            return pickle.load(self.process.stdout)
        except EOFError:
            raise RuntimeError(f"{self.name} failed") from None

    def __call__(self, request: object) -> Any:
        self.send(request)
        return self.receive()


@contextmanager
def spawn(
    name: str,
    python: Path | str | Sequence[str],
    create: Callable[[], Callable[[Any], Any]],
    env: Mapping[str, str] | None = None,
) -> Iterator[Worker]:
    """Calls `create` in a new process, in the background. Yields a proxy for the function that it returns there."""
    with subprocess.Popen(
        [*([python] if isinstance(python, Path | str) else python), "-m", "bench.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parent.parent,
        env={**os.environ, **OFFLINE, **(env or {})},
    ) as process:
        try:
            worker = Worker(name, process)
            worker.send(create)
            yield worker
        finally:
            process.kill()


def serve() -> None:
    if sys.platform == "linux":  # so that a server that detaches itself is still among this process's children
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # keeps what libraries print out of the answers
        answer = pickle.load(sys.stdin.buffer)()
        while True:
            pickle.dump(answer(pickle.load(sys.stdin.buffer)), answers)
            answers.flush()


if __name__ == "__main__":
    serve()
