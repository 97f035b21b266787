"""Samples what the processes that are never restarted use, and finds growth."""

import threading
from pathlib import Path
from statistics import median

import psutil

from .cluster import RANKS, Cluster
from .job import Job

# How far the median of a run's last quarter may lie above those of its first two
SLACK = {"MiB": 24, "descriptors": 16, "threads": 8, "leases": 30}
LEAST_SECONDS = 480  # a shorter run is still warming up in its second quarter


class Usage:
    def __init__(self) -> None:
        self.samples: dict[tuple[str, str], list[float]] = {}  # by who and unit

    def watch(self, cluster: Cluster, job: Job, stop: threading.Event) -> None:
        while not stop.wait(1):
            if job.size < RANKS:  # a smaller job uses less, so its end would look like growth
                continue
            sample = {("cache", "leases"): len(cluster.leases())}
            for program in cluster.replicas[0], job.ranks[0]:
                process, name = psutil.Process(program.process.pid), program.host.name
                memory = process.memory_info()
                sample[name, "MiB"] = (memory.rss - memory.shared) / 2**20  # without mapped files
                sample[name, "descriptors"] = process.num_fds()
                sample[name, "threads"] = process.num_threads()
            for key, value in sample.items():
                self.samples.setdefault(key, []).append(value)

    def quarters(self, key: tuple[str, str]) -> list[float]:
        values = self.samples[key]
        return [median(values[i * len(values) // 4 : -(-(i + 1) * len(values) // 4)]) for i in range(4)]

    def growing(self) -> list[str]:
        quarters = {key: self.quarters(key) for key in self.samples}
        return [f"{who}'s {unit}" for (who, unit), q in quarters.items() if q[3] > max(q[:2]) + SLACK[unit]]

    def save(self, path: Path) -> None:
        lines = [map(" ".join, self.samples), *zip(*self.samples.values(), strict=False)]
        path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))


def cpu_seconds() -> float:
    """Counts every process of the run, also those that have ended."""
    times = (process.info["cpu_times"] for process in psutil.process_iter(["cpu_times"]))
    return sum(sum(spent[:4]) for spent in times if spent)
