"""Runs a loader in a process of its own, so that it has its own libraries, allocator and threads."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from bench.contenders import CONTENDERS, LANCE, Setting, Turn
from bench.delivery import Delivery, time_batches
from bench.workloads import DATA

LANCE_PYTHON = DATA / "lance-env/bin/python"

# The peers read only local files. These settings keep their libraries off the network.
OFFLINE = {
    **dict.fromkeys(["HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"], "1"),
    "LITDATA_DISABLE_VERSION_CHECK": "1",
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
def spawn(
    name: str, python: Path | str, create: Callable[[], Callable[[Any], Any]], env: dict[str, str] | None = None
) -> Iterator[Callable[[Any], Any]]:
    """Calls `create` in a new process, in the background. Yields a proxy for the function that it returns there."""
    with subprocess.Popen(
        [python, "-m", "bench.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parent.parent,
        env=os.environ | OFFLINE | (env or {}),
    ) as process:

        def send(request: object) -> None:
            assert process.stdin is not None
            os.write(process.stdin.fileno(), pickle.dumps(request))  # small; a buffer would fail again on closing

        def call(request: object) -> Any:
            assert process.stdout is not None
            try:
                send(request)
                return pickle.load(process.stdout)
            except (BrokenPipeError, EOFError):
                raise RuntimeError(f"{name} failed") from None

        try:
            send(create)
            yield call
        finally:
            process.kill()


def _open_timed(contender: str, setting: Setting) -> Callable[[Turn], Delivery]:
    loader = CONTENDERS[contender](setting)
    return lambda turn: time_batches(setting.workload, partial(loader, turn))


def start(contender: str, setting: Setting) -> AbstractContextManager[Callable[[Turn], Delivery]]:
    """Yields a function that runs one turn. The loader opens in the background, so several can open at once."""
    python = LANCE_PYTHON if contender == LANCE else sys.executable
    return spawn(f"{contender} on {setting.workload.name}", python, partial(_open_timed, contender, setting))


def serve() -> None:
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # keeps what libraries print out of the answers
        answer = pickle.load(sys.stdin.buffer)()
        while True:
            pickle.dump(answer(pickle.load(sys.stdin.buffer)), answers)
            answers.flush()


if __name__ == "__main__":
    serve()
