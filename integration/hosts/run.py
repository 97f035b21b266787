"""One run: starts the hosts, trains through a schedule of faults, and checks what is left at the end."""

import itertools
import os
import queue
import shutil
import signal
import socket
import sys
import threading
import time
import traceback
from argparse import Namespace
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

from store import SETTINGS

from . import data, report
from .check import Checker
from .cluster import Cluster, Failure, wait_for
from .faults import Fault, Schedule
from .job import Job
from .upkeep import Upkeep
from .usage import LEAST_SECONDS, Usage, cpu_seconds


class Run:
    def __init__(self, options: Namespace) -> None:
        folder, seed = options.inside, options.seed
        self._options, self._seconds, self._began = options, options.minutes * 60, time.monotonic()
        self._rounds: list[report.Round] = []
        self._usage, self._stop = Usage(), threading.Event()
        self._outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

        self._cluster = cluster = Cluster(folder, options.logs or folder / "logs")
        cluster.store.start()
        self._upkeep, datasets, self._ids = Upkeep(cluster), {}, {}
        for name, rows in data.write(folder / "sources", seed).items():
            self._ids[name] = self._upkeep.do("add", str(folder / "sources" / name))
            datasets[name] = data.Dataset(rows, data.blocks_of(cluster.manifest(self._ids[name])))
        shutil.rmtree(folder / "sources")
        for replica in cluster.replicas:
            replica.start()
        readers = data.readers(seed)
        self._job = Job(cluster, readers, {name: Checker(name, datasets, **spec) for name, spec in readers.items()})

    def train(self) -> None:
        self._job.step()
        self._upkeep.do("drop", "notes")  # from here on, only the ranks' holds keep it from gc
        tasks = [
            self._take_steps,
            self._inflict_faults,
            lambda: self._upkeep.work([self._ids["notes"]], 20 if self._seconds else 5, self._stop),
            lambda: self._usage.watch(self._cluster, self._job, self._stop),
        ]
        for task in tasks:
            threading.Thread(target=self._attempt, args=[task], daemon=True).start()
        for _ in tasks:
            if error := self._outcomes.get():
                self._cluster.check_services()  # a crash would be the cause
                raise error

    def _attempt(self, task: Callable[[], None]) -> None:
        try:
            self._outcomes.put(task())
        except Exception as error:
            self._outcomes.put(error)

    def _take_steps(self) -> None:
        due = time.monotonic()
        while not self._stop.wait(due - time.monotonic()):
            due = time.monotonic() + self._options.step
            self._job.step()
            self._cluster.check_services()

    def _schedule(self) -> Iterable[list[Fault]]:
        schedule, end = Schedule(self._options.seed), time.monotonic() + self._seconds
        if fault := self._options.fault:
            return [[schedule.draw(fault[0], float(fault[1]))]]
        if self._seconds:
            return itertools.takewhile(lambda _: time.monotonic() < end, schedule.endless())
        return schedule.short()

    def _inflict_faults(self) -> None:
        for faults in self._schedule():
            self._rounds.append(self._inflict(faults))
        self._stop.set()

    def _inflict(self, faults: list[Fault]) -> report.Round:
        print(f"{time.strftime('%T')} {' and '.join(map(str, faults))}", file=sys.stderr)
        began = time.monotonic()
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda fault: fault.inflict(self._cluster, self._job), faults))
        healed = time.monotonic()
        # Batches that were sent ahead can hide a fault until an epoch ends, which takes up to 63 steps on 8 ranks.
        self._job.wait_for_steps(100 if self._seconds or self._options.fault else 12)
        return report.Round(faults, began, healed, time.monotonic())

    def check_what_is_left(self) -> None:
        cluster = self._cluster
        if self._seconds >= LEAST_SECONDS and (growing := self._usage.growing()):
            raise Failure(f"these have grown: {', '.join(growing)}")
        self._job.finish()
        wait_for(lambda: not any(cluster.metric(r, "flightsrv_streams") for r in cluster.replicas), "streams to end")
        wait_for(self._collects_leases, "gc to delete the leases")
        self._upkeep.do("verify")
        cluster.check_services()
        for replica in cluster.replicas:
            if replica.stop(signal.SIGTERM) or "panic" in replica.log.read_text():
                raise replica.failure("has panicked, or did not exit cleanly")

    def _collects_leases(self) -> bool:
        """A short run does not wait for the holds that could not be released, which take 2 minutes to expire."""
        self._upkeep.do("gc", 0, "--grace=0s")
        if left := [name for name in self._cluster.leases() if self._seconds or not name.endswith(".reader")]:
            print(f"{time.strftime('%T')} waiting for {len(left)} leases, such as {left[0]}", file=sys.stderr)
            time.sleep(5)
        return not left

    def print_report(self) -> None:
        job, upkeep, seconds = self._job, self._upkeep, time.monotonic() - self._began
        cores = cpu_seconds() / seconds
        print(f"Seed {self._options.seed}: {len(job.step_ends):,} steps in {seconds:.0f} s, on {cores:.2f} cores.")
        print(f"warm, map, rm and gc each ran {upkeep.days} times. Outages made {upkeep.outages} of their calls fail.")
        read = [[name, checker.epoch, f"{checker.rows:,}"] for name, checker in job.checkers.items()]
        print("", report.table(["Reader", "Whole epochs", "Rows checked"], *read), sep="\n")
        print("", report.stalls(self._rounds, job.step_ends), "", report.resources(self._usage), "", sep="\n")
        self._usage.save(self._cluster.logs / "usage.csv")

    def log_stacks(self) -> None:
        for program in *self._cluster.replicas, *self._job.ranks:
            if program.is_meant_to_run:
                program.process.send_signal(signal.SIGQUIT)
        time.sleep(1)


def main(options: Namespace) -> NoReturn:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would ignore it
    socket.setdefaulttimeout(30)
    os.environ |= SETTINGS
    run, verdict = None, "passed"
    try:
        run = Run(options)
        run.train()
        run.check_what_is_left()
    except KeyboardInterrupt:
        verdict = "interrupted"
    except Exception as error:
        verdict = f"FAILED: {error if isinstance(error, Failure) else traceback.format_exc()}"
    if run:
        run.print_report()
    print(verdict, flush=True)
    if run and verdict.startswith("FAILED"):
        run.log_stacks()
    os._exit(verdict != "passed")  # threads may be in the middle of a fault
