"""Detects this process's rank, and the number of ranks, from whatever launched it."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from .._errors import InputError


class World(NamedTuple):
    rank: int
    size: int
    launcher: str


# The innermost launcher comes first, since srun may start torchrun.
_VARIABLES = [
    ("torchrun", "RANK", "WORLD_SIZE"),
    ("Horovod", "HOROVOD_RANK", "HOROVOD_SIZE"),
    ("Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MVAPICH", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("MPI", "PMI_RANK", "PMI_SIZE"),
]
_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # Slurm's step ids for batch scripts and interactive shells start here


def detect() -> World | None:
    return next(chain(_from_frameworks(), _from_environment()), None)


def torch_distributed() -> Any:
    distributed = sys.modules.get("torch.distributed")
    return distributed if distributed and distributed.is_available() and distributed.is_initialized() else None


def keras_distribution() -> Any:
    """Returns the current distribution, if it spans processes."""
    api = getattr(sys.modules.get("keras"), "distribution", None)
    distribution = api and api.distribution()
    return distribution if getattr(distribution, "num_processes", 1) > 1 else None


def tf_workers() -> tuple[int, int] | None:
    """Returns this worker's index and the number of workers, if TF_CONFIG describes synchronous training."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster, task = config.get("cluster", {}), config.get("task", {})
        tasks = [(kind, i) for kind in ("chief", "worker") for i in range(len(cluster.get(kind, ())))]
        if "ps" in cluster or task.get("type") not in ("chief", "worker"):
            return None
        return tasks.index((task["type"], int(task.get("index", 0)))), len(tasks)
    except (AttributeError, TypeError, ValueError):
        raise InputError("TF_CONFIG does not name this task in a cluster; correct it, or pass shards=1") from None


def _from_frameworks() -> Iterator[World]:
    if distribution := keras_distribution():
        yield World(distribution.data_shard_id, distribution.num_data_shards, "keras.distribution")
    if distributed := torch_distributed():
        yield World(distributed.get_rank(), distributed.get_world_size(), "torch.distributed")
    if getattr(sys.modules.get("jax.distributed"), "is_initialized", bool)():
        yield World(sys.modules["jax"].process_index(), sys.modules["jax"].process_count(), "jax.distributed")
    if "tensorflow" in sys.modules and (workers := tf_workers()):
        yield World(*workers, "TF_CONFIG")
    train = sys.modules.get("ray.train")
    if train and sys.modules["ray"].is_initialized():
        with suppress(RuntimeError):  # outside a training function
            context = train.get_context()
            if (context.get_world_size() or 1) > 1:
                yield World(context.get_world_rank(), context.get_world_size(), "Ray Train")


def _from_environment() -> Iterator[World]:
    variables = list(_VARIABLES)
    # A batch script also has SLURM_PROCID and SLURM_NTASKS, but runs as one process.
    step = os.environ.get("SLURM_STEP_ID") or os.environ.get("SLURM_STEPID", "")
    if step.isdecimal() and int(step) < _FIRST_SPECIAL_STEP:
        variables += [("Slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"), ("Slurm", "SLURM_PROCID", "SLURM_NTASKS")]
    for launcher, rank_name, size_name in variables:
        rank, size = os.environ.get(rank_name), os.environ.get(size_name)
        if rank and size:
            if not (rank.isdecimal() and size.isdecimal() and int(rank) < int(size)):
                raise InputError(
                    f"{rank_name}={rank!r} and {size_name}={size!r} are not a rank and a size; "
                    "correct them, or pass shards=1"
                )
            yield World(int(rank), int(size), launcher)
