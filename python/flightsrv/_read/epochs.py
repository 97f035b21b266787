"""Reads one shard's batches, epoch after epoch, across restarts of the server."""

import copy
import json
import threading
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any

import pyarrow as pa

from .._client import calls
from .._client.batches import Served
from .._client.calls import JSON
from .._client.server import PASSABLE, Attempts, Server
from .._client.shared_memory import ring
from .._errors import Error, InputError, UnavailableError, log
from .position.cursor import LastStep, Point

_SAMPLED_BATCHES = 3
_parse = json.JSONDecoder().raw_decode  # in half the time of json.loads


class Epochs:
    """It holds no connection and no place, so it pickles and forks."""

    def __init__(self, server: Server, request: JSON, num_epochs: int | None) -> None:
        self.server, self.num_epochs = server, num_epochs
        self.schema, about = self._plan(request)  # so the server has checked every key
        self.dataset: str = self.schema.metadata[b"flightsrv.dataset"].decode()  # the ids of a mix have commas between
        self.columns: list[JSON] | None = about.get("columns")  # unless they are the dataset's
        self.numberings: list[JSON] = about.get("numberings", [])
        self.request = {key: value for key, value in request.items() if key not in ("resume", "batches")}
        if pinned := about["transforms"]:  # or a name that moves would change the numbers between two epochs
            entries = zip(request["transforms"], pinned, strict=True)
            self.request["transforms"] = [theirs if "encode" in theirs else ours for ours, theirs in entries]
        self._selection: Mapping[str, Any] = request.get("batches") or {}
        self._given_resume: JSON | None = request.get("resume")
        self.pad_if_shared: list[str] | None = None  # None keeps the batches out of shared memory

    def _plan(self, request: JSON) -> tuple[pa.Schema, JSON]:
        schema, about = self.server.ask(calls.plan, request)
        self.server = self.server.knowing(about["replicas"], first=True)
        self.vary: bool = about.get("steps_vary", False)
        self._remaining: dict[str, int] = {}
        return schema, about

    def with_keys(self, **keys: Any) -> "Epochs":
        """Returns the epochs of a request that differs in some keys. They must not change the columns."""
        if all(self.request.get(key) == value for key, value in keys.items()):
            return self
        other = copy.copy(self)
        other.request = self.request | keys
        other._plan(other.at(Point(self.dataset, self.request["epoch"])))
        return other

    def at(self, point: Point) -> JSON:
        """Returns the request for what follows a point."""
        pinned: JSON = {"dataset": point.dataset}
        if mix := self.request.get("mix"):
            pinned = {"mix": [s | {"dataset": id} for s, id in zip(mix, point.dataset.split(","), strict=True)]}
        return {**self.request, **pinned, "epoch": point.epoch, "resume": point.resume}

    def steps(self, point: Point) -> range:
        """Returns the numbers of the steps that are left in a point's epoch."""
        given = self._given_resume
        return self._selected(point, given["step"] if given and given["epoch"] == point.epoch else 0)

    def _selected(self, point: Point, counted_from: int) -> range:
        key = json.dumps([point.dataset, point.resume, point.epoch if self.vary else None])
        if key not in self._remaining:
            self._remaining[key] = self.server.ask(calls.plan, self.at(point))[1]["steps"]
        total = self._remaining[key] + (point.step if point.resume else 0)
        first, stride = counted_from + (self._selection.get("start") or 0), self._selection.get("stride") or 1
        chosen = range(first, total, stride)[: self._selection.get("count")]
        return chosen[len(range(first, point.step, stride)) :]

    def whole_epoch(self, point: Point, later: int = 0) -> int:
        """Returns the number of batches in all of a point's epoch, or of a later one."""
        return len(self._selected(Point(point.dataset, point.epoch + later), 0))

    def rows(self, point: Point) -> int:
        """Returns the rows that all shards together have in a point's epoch, without filler."""
        request = self.at(Point(point.dataset, point.epoch)) | {"shard": 0, "shards": 1}
        return int(self.server.ask(calls.plan, request | {"remainder": "exact"})[1]["rows"])

    def end(self, start: Point) -> Point | None:
        """Returns where an iteration from a point ends, unless it is endless."""
        if self.num_epochs is None:
            return None
        return Point(start.dataset, start.epoch + self.num_epochs - start.lap, rolled=True)

    def count(self, start: Point) -> int | None:
        """Returns the number of batches in an iteration from a point, unless it is endless."""
        if (end := self.end(start)) is None:
            return None
        later = range(1, end.epoch - start.epoch)
        rest = sum(self.whole_epoch(start, n) for n in later) if self.vary else len(later) * self.whole_epoch(start)
        return len(self.steps(start)) + rest

    def _following(self, point: Point) -> Point:
        return Point(point.dataset, point.epoch + 1, lap=(point.lap + 1) % (self.num_epochs or 1), rolled=True)

    def advance(self, point: Point, batches: int) -> Point:
        """Returns the point that lies so many batches after another. It reads only the last of them."""
        while batches > 0 and (steps := self.steps(point)):
            if batches < len(steps):
                _, metadata = self.replay(point, steps[batches - 1])
                return _point_after(point, metadata)
            point, batches = self._following(point), batches - len(steps)
        return point

    def read(
        self, point: Point, stop: threading.Event, turn: int = 0, workers: int = 1
    ) -> Generator[tuple[Point, Served, LastStep | None], None, None]:
        """Yields an iteration's batches from the `turn`-th on, every `workers`-th, and the point after each."""
        end = self.end(point)
        while end is None or point.epoch < end.epoch:
            steps = self.steps(point)
            if end is None and not steps and point.step == 0:
                raise InputError(
                    "an epoch has no batches, so num_epochs=None would give none; lower batch_size=, or filter less"
                )
            following = self._following(point)
            with closing(self._stream(point, steps[turn::workers], stop)) as stream:
                for metadata, served in stream:
                    if metadata["step"] < steps[-1]:
                        yield _point_after(point, metadata), served, None
                    else:
                        last = LastStep(served.rows, metadata.get("filler", 0), metadata.get("genuine", 0))
                        yield following, served, last
            point, turn = following, (turn - len(steps)) % workers

    def _stream(self, point: Point, steps: range, stop: threading.Event) -> Generator[tuple[JSON, Served], None, None]:
        attempts, pad = Attempts(self.server, stop), self.pad_if_shared if ring.is_possible() else None
        while steps:
            selection = {"start": steps.start - point.step, "stride": steps.step, "count": len(steps)}
            try:
                with closing(ring.get(attempts, {**self.at(point), "batches": selection}, pad)) as stream:
                    for served in stream:
                        metadata = _parse(served.metadata.decode())[0]
                        if not steps or metadata["step"] != steps[0]:
                            raise Error(f"{self.server} sent step {metadata['step']} out of turn")
                        steps = steps[1:]
                        attempts.note_headway()
                        yield metadata, served
                if steps:
                    raise UnavailableError(f"the stream ended before step {steps[0]}")
            except ring.Forked:
                pass
            except ring.RingFailure as failure:
                log.info("flightsrv: this epoch goes on without shared memory (%s)", failure)
                pad = None
            except InputError:
                if not pad:
                    raise
                pad = []  # its filler may be what made a batch too large
            except PASSABLE as error:
                if steps:
                    attempts.wait(error)

    def sample(self, start: Point) -> list[pa.RecordBatch]:
        """Returns a few batches, the same on every shard."""
        point = Point(start.dataset, self.request["epoch"])  # which is planned already
        request = {**self.at(point), "shard": 0, "shards": 1, "batches": {"count": _SAMPLED_BATCHES}}
        return [batch for batch, _ in self.server.gather(calls.get, request)]

    def replay(self, start: Point, step: int, **keys: Any) -> tuple[pa.RecordBatch, JSON]:
        """Returns one batch of those that follow a point, and its metadata."""
        request = {**self.at(start), **keys, "batches": {"start": step - start.step, "count": 1}}
        for batch, text in self.server.gather(calls.get, request):
            return batch, json.loads(text.decode())
        total = start.step + self.server.ask(calls.plan, self.at(start))[1]["steps"]
        raise InputError(f"epoch {start.epoch} has no step {step}: it has {total}, counted from 0")


def _point_after(start: Point, metadata: JSON) -> Point:
    return Point(start.dataset, start.epoch, metadata["step"] + 1, metadata["resume"], start.lap)
