"""Checks that all ranks of a PyTorch process group read the same epoch, in the same order.

A collective would hang if only one rank iterates. So each rank writes its epoch to the group's store, and reads the
next rank's. Two iterations are compared if they begin after the same number of the group's collectives.
"""

import hashlib
import json
import os
import time
from dataclasses import dataclass
from typing import Any

from ..._client import JSON
from ..._errors import InputError
from .cursor import Position

_ORDER = ("order", "replicas")
_WAIT_SECONDS = 2.0
_MAX_TIMEOUTS = 3  # after this many, a rank stops waiting, so that it is not delayed in every epoch


@dataclass
class _Checks:
    """The checks so far for one request. All readers in the process share it, because a loop may make a new one."""

    collectives: int = -1
    epoch: int = -1
    changes: int = 0  # of the epoch, since the last collective
    timeouts: int = 0


_checks_by_request: dict[str, _Checks] = {}


def compare_epochs(group: Any, request: JSON, start: Position) -> None:
    if not hasattr(group, "get_group_store"):  # before PyTorch 2.6
        return
    shared = {key: value for key, value in request.items() if key not in ("shard", "epoch", "columns", *_ORDER)}
    name = hashlib.sha256(json.dumps(shared, sort_keys=True).encode()).hexdigest()[:16]
    checks, collectives = _checks_by_request.setdefault(name, _Checks()), _collectives(group)
    checks.changes = checks.changes + (start.epoch != checks.epoch) if collectives == checks.collectives else 0
    checks.collectives, checks.epoch = collectives, start.epoch

    store, rank, peer = group.get_group_store(), group.rank(), (group.rank() + 1) % group.size()
    prefix = f"flightsrv/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{name}/{collectives}/{checks.changes}"
    order = ", ".join(f"{key}={request[key]}" for key in _ORDER if request.get(key))
    store.set(f"{prefix}/{rank}", json.dumps([start.epoch, order]))
    deadline, pause = time.monotonic() + _WAIT_SECONDS * (checks.timeouts < _MAX_TIMEOUTS), 0.001
    while not store.check([f"{prefix}/{peer}"]):
        if time.monotonic() >= deadline:
            checks.timeouts += 1
            return
        time.sleep(pause := min(2 * pause, 0.1))
    theirs, their_order = json.loads(store.get(f"{prefix}/{peer}"))
    store.delete_key(f"{prefix}/{peer}")
    if theirs != start.epoch:
        raise InputError(
            f"rank {rank} reads epoch {start.epoch} while rank {peer} reads epoch {theirs}, so rows would be lost and "
            "repeated; load a state or call set_epoch on every rank, and look at batches with replay(), not with a loop"
        )
    if their_order != order:
        raise InputError(
            f"rank {rank} reads with {order} while rank {peer} reads with {their_order}, so rows would be lost and "
            "repeated; load the same state on every rank, or give each the same order= and replicas="
        )


def _collectives(group: Any) -> int:
    try:
        return int(group._get_sequence_number_for_group())
    except (AttributeError, RuntimeError):  # a backend that does not count them
        return 0
