"""Checks that the ranks of a process group read the same epoch.

A collective would hang if only one rank iterates. So each rank leaves its epoch in the group's store, and reads
that of the next rank. Two iterations belong together if they follow the same number of the group's collectives.
"""

import hashlib
import json
import os
import time
from dataclasses import dataclass
from typing import Any

from ..._client.calls import JSON
from ..._errors import InputError
from .cursor import Point

_WAIT_SECONDS = 2.0
_MOST_WAITS = 3  # that time out; after these a rank stops waiting, so that it is not delayed in every epoch


@dataclass
class _History:
    """Of this process's iterations over one request, whichever readers made them."""

    collectives: int = -1
    epoch: int = -1
    changes: int = 0  # of the epoch, since the last collective
    waits: int = 0


_histories: dict[str, _History] = {}


def compare_epochs(group: Any, request: JSON, start: Point) -> None:
    if not hasattr(group, "get_group_store"):  # before PyTorch 2.6
        return
    shared = {key: value for key, value in request.items() if key not in ("shard", "epoch", "columns")}
    name = hashlib.sha256(json.dumps(shared, sort_keys=True).encode()).hexdigest()[:16]
    history, collectives = _histories.setdefault(name, _History()), _collectives(group)
    history.changes = history.changes + (start.epoch != history.epoch) if collectives == history.collectives else 0
    history.collectives, history.epoch = collectives, start.epoch

    store, rank, peer = group.get_group_store(), group.rank(), (group.rank() + 1) % group.size()
    prefix = f"flightsrv/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{name}/{collectives}/{history.changes}"
    store.set(f"{prefix}/{rank}", str(start.epoch))
    deadline, pause = time.monotonic() + _WAIT_SECONDS * (history.waits < _MOST_WAITS), 0.001
    while not store.check([f"{prefix}/{peer}"]):
        if time.monotonic() >= deadline:
            history.waits += 1
            return
        time.sleep(pause := min(2 * pause, 0.1))
    theirs = int(store.get(f"{prefix}/{peer}"))
    store.delete_key(f"{prefix}/{peer}")
    if theirs != start.epoch:
        raise InputError(
            f"rank {rank} reads epoch {start.epoch} while rank {peer} reads epoch {theirs}, so rows would be lost and "
            "repeated; load a state or call set_epoch on every rank, and look at batches with replay(), not with a loop"
        )


def _collectives(group: Any) -> int:
    try:
        return int(group._get_sequence_number_for_group())
    except (AttributeError, RuntimeError):  # a backend that does not count them
        return 0
