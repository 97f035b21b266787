"""Runs a loader in a process of its own, so that it has its own libraries, allocator and threads."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench.contenders import CONTENDERS, LANCE, Setting, Turn
from bench.delivery import Delivery, time_batches
from bench.workloads import DATA

LANCE_PYTHON = DATA / "lance-env/bin/python"

# The peers read only local files. These settings keep their libraries off the network.
OFFLINE = {
    **dict.fromkeys(["HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE"], "1"),
    **dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "dummy"),
    "HF_HOME": str(DATA / "huggingface"),
    "AWS_ENDPOINT_URL": "http://127.0.0.1:0",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def lance_versions() -> str:
    if not LANCE_PYTHON.exists():
        raise SystemExit("Lance's environment is missing; run the benchmarks with make bench")
    script = "import lance, pyarrow; print(f'Lance {lance.__version__}, with pyarrow {pyarrow.__version__}')"
    return subprocess.check_output([LANCE_PYTHON, "-c", script], env=os.environ | OFFLINE, text=True).strip()


@contextmanager
def start(contender: str, setting: Setting) -> Iterator[Callable[[Turn], Delivery]]:
    """Yields a function that runs one turn. The loader opens in the background, so several can open at once."""
    command = [str(LANCE_PYTHON) if contender == LANCE else sys.executable, "-m", "bench.worker"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parent.parent,
        env=os.environ | OFFLINE,
    ) as process:

        def send(request: object) -> None:
            assert process.stdin is not None
            os.write(process.stdin.fileno(), pickle.dumps(request))  # small; a buffer would fail again on closing

        def take(turn: Turn) -> Delivery:
            assert process.stdout is not None
            try:
                send(turn)
                delivered: Delivery = pickle.load(process.stdout)
            except (BrokenPipeError, EOFError):
                raise RuntimeError(f"{contender} failed on {setting.workload.name}") from None
            return delivered

        try:
            send((contender, setting))
            yield take
        finally:
            process.kill()


def serve() -> None:
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # keeps what libraries print out of the answers
        contender, setting = pickle.load(sys.stdin.buffer)
        loader = CONTENDERS[contender](setting)
        while True:
            pickle.dump(time_batches(setting.workload, partial(loader, pickle.load(sys.stdin.buffer))), answers)
            answers.flush()


if __name__ == "__main__":
    serve()
