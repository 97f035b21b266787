"""What this process may use of the machine."""

import os
from contextlib import suppress


def cores() -> int:
    """Returns this process's share of the cores, since every rank on a machine makes the same call."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as limit:  # a container sees all the host's
        quota, period = map(int, limit.read().split())
        usable = min(usable, -(-quota // period))
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    return max(1, usable // int(ranks) if ranks.isdigit() and int(ranks) else usable)
