"""Decides which shard a reader reads."""

import functools
from typing import Any

from .._errors import InputError, log, warn
from . import launchers
from .launchers import World


class Sharding:
    """A shard that the user gave is fixed. Otherwise it follows the launcher, which may start after the reader."""

    def __init__(self, shard: int | None, shards: int | None, process_group: Any) -> None:
        self._is_given = (shard, shards, process_group) != (None, None, None)
        self._group: Any = None
        self._is_fixed = self._is_given
        if process_group is not None:
            if (shard, shards) != (None, None):
                raise InputError("process_group= says which shard this is; leave out shard= and shards=")
            self._group = _as_group(process_group)
            self.shard, self.shards = self._group.rank(), self._group.size()
        else:
            self.shard, self.shards = _complete(shard, shards) if self._is_given else (0, 1)
            self.update()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_group": None}

    def update(self) -> None:
        if not self._is_fixed and (world := launchers.detect()):
            self.shard, self.shards = world.rank, world.size
            _log_once(world)

    def fix(self, world: World | None = None) -> None:
        """Stops following the launcher. `world` sets the shard, unless the user gave one."""
        if world and not self._is_given:
            self.shard, self.shards = world.rank, world.size
        self._is_fixed = True

    @property
    def group(self) -> Any:
        """The PyTorch process group whose ranks are the shards, if there is one."""
        distributed = launchers.torch_distributed()
        if distributed is None or self.shards == 1:
            return None
        if self._group is not None:
            return self._group
        return distributed.group.WORLD if distributed.get_world_size() == self.shards else None


def _as_group(given: Any) -> Any:
    if hasattr(given, "get_group"):
        if given.ndim != 1:
            raise InputError(
                f"process_group= is a mesh of {given.ndim} dimensions, {given.mesh_dim_names}; "
                'pass its data-parallel one, as in mesh["dp"]'
            )
        given = given.get_group()
    if not all(callable(getattr(given, name, None)) for name in ("rank", "size")):
        raise InputError(
            f"process_group= must be a PyTorch process group that this rank is in, or a device mesh, not {given!r:.80}"
        )
    return given


def _complete(shard: int | None, shards: int | None) -> tuple[int, int]:
    """Fills in from the launcher what the user left out."""
    if shards == 1:  # every rank reads everything
        return shard or 0, 1
    world = launchers.detect()
    if shards is None:
        if world is None and shard:
            raise InputError(f"shard={shard} is given, and no launcher tells the number of shards; pass shards= too")
        shards = world.size if world else 1
    if shard is None:
        if world is None or world.size != shards:
            found = f"{world.launcher} has {world.size} ranks" if world else "no launcher tells which this is"
            raise InputError(f"shards={shards} is given, but {found}; pass shard= too")
        shard = world.rank
    if world and not _is_mesh_coordinate(shard, shards, world):
        warn(
            f"reading shard {shard} of {shards}, though {world.launcher} makes this rank {world.rank} of {world.size}; "
            "leave out shard= and shards= to follow it"
        )
    return shard, shards


def _is_mesh_coordinate(shard: int, shards: int, world: World) -> bool:
    """Returns whether the shard is this rank's index along one dimension of some mesh of all ranks."""
    strides = (stride for stride in range(1, world.size + 1) if world.size % (stride * shards) == 0)
    return any(world.rank // stride % shards == shard for stride in strides)


@functools.cache
def _log_once(world: World) -> None:
    log.info("reading shard %d of %d, as %s says", *world)
