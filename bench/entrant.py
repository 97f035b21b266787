"""Starts a loader, and handles all of its processes as one: the trainer, its workers, and its server."""

import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import psutil  # type: ignore[import-untyped]

from bench import copies, worker
from bench.contenders import ours
from bench.contenders.contender import Contender, Setting
from bench.delivery import Delivery, Trainer, Turn
from bench.servers import BINARY
from bench.workloads import Workload

# Depending on where the heap happens to end, glibc returns each freed batch to the kernel. That halves NumPy's rate.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(256 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}


@dataclass
class Entrant:
    """Its processes are stopped between its turns, so that it neither reads ahead nor disturbs the others."""

    contender: Contender
    setting: Setting
    worker: worker.Worker
    stopped: list[psutil.Process] = field(default_factory=list)

    def processes(self) -> list[psutil.Process]:
        trainer = psutil.Process(self.worker.process.pid)
        return [trainer, *trainer.children(recursive=True)]

    def take(self, turn: Turn) -> Delivery:
        each(self.stopped, psutil.Process.resume)
        given: Delivery = self.worker(turn)
        each(self.stopped, psutil.Process.suspend)  # at once, since finding new ones takes a while
        self.stopped = self.processes()
        each(self.stopped, psutil.Process.suspend)
        return given

    def children_cpu_seconds(self) -> float:
        """Counts all but the trainer's own process, and includes those that have ended."""
        trainer, *others = (process.cpu_times() for process in self.processes())
        return float(trainer.children_user + trainer.children_system + sum(sum(times[:4]) for times in others))

    def missed_shared_memory(self, batches: int) -> bool:
        """flightsrv falls back to gRPC silently, so only its server's log shows which was timed."""
        if sys.platform != "linux" or self.contender not in (ours.READER, ours.TORCH) or self.setting.server:
            return False
        each(self.stopped, psutil.Process.resume)
        time.sleep(0.1)  # the server may have been stopped before it logged the last stream
        each(self.stopped, psutil.Process.suspend)
        logs = "".join(path.read_text() for path in self.setting.scratch.glob("flightsrv-*/*.log"))
        return sum(map(int, re.findall(r"shared_batches\W+(\d+)", logs))) < batches

    def end(self) -> None:
        """Kills the processes but for Python's resource tracker, which removes their shared memory and then ends."""
        processes = self.stopped  # which are no longer the trainer's children if it has died
        with suppress(psutil.NoSuchProcess):
            processes = list({*processes, *self.processes()})
        each(
            processes,
            lambda one: one.resume() if "multiprocessing.resource_tracker" in " ".join(one.cmdline()) else one.kill(),
        )


def each(processes: list[psutil.Process], act: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            act(process)


@contextmanager
def prepared(contender: Contender, workload: Workload) -> Iterator[Setting]:
    """Writes the loader's copy, unless it is there, and makes its scratch folder, whose path is short for sockets."""
    with copies.written(contender.format, workload) as folder, tempfile.TemporaryDirectory(prefix="b") as scratch:
        yield Setting(workload, folder, Path(scratch))


def environment(setting: Setting) -> dict[str, str]:
    scratch = ["HOME", "TMPDIR", "XDG_CACHE_HOME", "FLIGHTSRV_RUNTIME_DIR"]
    env = dict.fromkeys(scratch, str(setting.scratch)) | {"FLIGHTSRV_BINARY": BINARY, "FLIGHTSRV_LOG_LEVEL": "info"}
    env["PYTHONWARNINGS"] = "ignore:resource_tracker,ignore::FutureWarning"
    if setting.ranks == 1:  # several ranks are for measuring memory, which this would raise
        env |= KEEP_FREED_MEMORY
    if setting.url:  # as servers.bucket sets them
        env |= {name: os.environ[name] for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
        env |= {"S3_ENDPOINT_URL": env["AWS_ENDPOINT_URL"], "AWS_ALLOW_HTTP": "true"}
        env |= dict.fromkeys(["AWS_REGION", "AWS_DEFAULT_REGION"], "us-east-1")
    return env


@contextmanager
def start(contender: Contender, setting: Setting, env: Mapping[str, str] | None = None) -> Iterator[Entrant]:
    """The loader opens in the background, so several can open at once."""
    name, env = f"{contender.name} on {setting.workload.name}", {**environment(setting), **contender.env, **(env or {})}
    with worker.spawn(name, contender.python, partial(Trainer, contender, setting), env) as process:
        entrant = Entrant(contender, setting, process)
        try:
            yield entrant
        finally:
            entrant.end()
