"""Reads one shard's batches from the server, epoch after epoch, and reconnects if it restarts."""

import copy
import json
import threading
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any

import pyarrow as pa

from .._client import JSON, RETRIABLE, Attempts, ServedBatch, Server, calls, ring
from .._errors import Error, InputError, UnavailableError, log
from .order_choice import Choice
from .position import LastStep, Position

_SAMPLED_BATCHES = 3
_parse = json.JSONDecoder().raw_decode  # twice as fast as json.loads

Served = Generator[tuple[Position, ServedBatch, LastStep | None], None, None]


class Epochs:
    """The epochs of one request. It has no connection and no position, so it can be pickled and forked."""

    def __init__(self, server: Server, request: JSON, num_epochs: int | None) -> None:
        self.server, self.num_epochs = server, num_epochs
        self.request = {key: value for key, value in request.items() if key not in ("resume", "batches")}
        self.choice = Choice(is_open=False)
        self.schema, about = self._plan(request)  # the server checks the request here
        self.dataset: str = self.schema.metadata[b"flightsrv.dataset"].decode()  # for a mix, ids joined by commas
        self.columns: list[JSON] | None = about.get("columns")  # None if they are the dataset's
        self.numberings: list[JSON] = about.get("numberings", [])
        if pinned := about["transforms"]:  # with ids for names, so a moved name cannot renumber classes
            entries = zip(request["transforms"], pinned, strict=True)
            self.request["transforms"] = [theirs if "encode" in theirs else ours for ours, theirs in entries]
        self._selection: Mapping[str, Any] = request.get("batches") or {}
        self._given_resume: JSON | None = request.get("resume")
        self.shared_pad: list[str] | None = None  # the columns to pad in shared memory; None turns it off
        self.delegated: JSON = {}  # keys that give the server work which the reader can also do, such as joins
        if self._given_resume and request.get("order", 1) > self._given_resume.get("version", 1):
            self._plan(self.at(Position(self.dataset, request["epoch"])))  # the later epochs need their replicas

    def _plan(self, request: JSON) -> tuple[pa.Schema, JSON]:
        schema, about = self.server.ask(calls.plan, request)
        self.server = self.server.with_replicas(about["replicas"], first=True)
        self.steps_vary: bool = about.get("steps_vary", False)
        self._steps_left: dict[str, int] = {}
        self._routes: dict[str, list[str]] = {}  # by the same keys; a resumed epoch may be dealt for other replicas
        if about["dealt_for"] and self.request["order"] > 1 and not self.request.get("replicas"):
            self.request["replicas"], self.choice = about["dealt_for"], Choice(is_open=True)
        if not request.get("resume") and not request.get("batches"):  # this plan has counted a whole epoch
            start = Position(schema.metadata[b"flightsrv.dataset"].decode(), request["epoch"])
            self._steps_left[self._key(start)] = about["steps"]
        return schema, about

    def with_keys(self, **keys: Any) -> "Epochs":
        """Returns a copy with other request keys. They must not change the columns."""
        if all(self.request.get(key) == value for key, value in keys.items()):
            return self
        other = copy.copy(self)
        other.request = self.request | keys
        other._plan(other.at(Position(self.dataset, self.request["epoch"])))
        return other

    def at(self, position: Position) -> JSON:
        """Returns the request for the batches after a position."""
        pinned: JSON = {"dataset": position.dataset}
        if mix := self.request.get("mix"):
            pinned = {"mix": [s | {"dataset": id} for s, id in zip(mix, position.dataset.split(","), strict=True)]}
        return {**self.request, **pinned, "epoch": position.epoch, "resume": position.resume}

    def steps(self, position: Position) -> range:
        """Returns the steps that are left in a position's epoch."""
        given = self._given_resume
        return self._selected(position, given["step"] if given and given["epoch"] == position.epoch else 0)

    def _key(self, position: Position) -> str:
        """Positions with the same key have as many steps left."""
        return json.dumps([position.dataset, position.resume, position.epoch if self.steps_vary else None])

    def _selected(self, position: Position, counted_from: int) -> range:
        key = self._key(position)
        if key not in self._steps_left:
            _, about = self.server.ask(calls.plan, self.at(position))
            self._steps_left[key], self._routes[key] = about["steps"], about["replicas"]
        total = self._steps_left[key] + (position.step if position.resume else 0)
        first, stride = counted_from + (self._selection.get("start") or 0), self._selection.get("stride") or 1
        chosen = range(first, total, stride)[: self._selection.get("count")]
        return chosen[len(range(first, position.step, stride)) :]

    def whole_epoch(self, position: Position, later: int = 0) -> int:
        """Returns the number of batches in a position's whole epoch, or in a later one."""
        return len(self._selected(Position(position.dataset, position.epoch + later), 0))

    def rows(self, position: Position) -> int:
        """Counts the rows of all shards in a position's epoch, without filler."""
        request = self.at(Position(position.dataset, position.epoch)) | {"shard": 0, "shards": 1}
        return int(self.server.ask(calls.plan, request | {"remainder": "exact"})[1]["rows"])

    def end(self, start: Position) -> Position | None:
        """Returns where an iteration from `start` ends, or None if it is endless."""
        if self.num_epochs is None:
            return None
        return Position(start.dataset, start.epoch + self.num_epochs - start.epochs_done, ends_epoch=True)

    def count(self, start: Position) -> int | None:
        """Returns the batches in an iteration from `start`, or None if it is endless."""
        if (end := self.end(start)) is None:
            return None
        later = range(1, end.epoch - start.epoch)
        if self.steps_vary:
            return len(self.steps(start)) + sum(self.whole_epoch(start, n) for n in later)
        return len(self.steps(start)) + len(later) * self.whole_epoch(start)

    def _next_epoch(self, position: Position) -> Position:
        done = (position.epochs_done + 1) % (self.num_epochs or 1)
        return Position(position.dataset, position.epoch + 1, epochs_done=done, ends_epoch=True)

    def advance(self, position: Position, batches: int) -> Position:
        """Returns the position that many batches later. It reads only the last of them."""
        while batches > 0 and (steps := self.steps(position)):
            if batches < len(steps):
                _, metadata = self.replay(position, steps[batches - 1])
                return _position_after(position, metadata)
            position, batches = self._next_epoch(position), batches - len(steps)
        return position

    def read(self, position: Position, stop: threading.Event | None, worker: int = 0, workers: int = 1) -> Served:
        """Yields every `workers`-th batch of an iteration from number `worker` on, with the position after it."""
        end = self.end(position)
        while end is None or position.epoch < end.epoch:
            steps = self.steps(position)
            if end is None and not steps and position.step == 0:
                raise InputError(
                    "an epoch has no batches, so num_epochs=None would give none; lower batch_size=, or filter less"
                )
            if steps:
                yield from self._stream(position, steps[worker::workers], steps[-1], stop)
            position, worker = self._next_epoch(position), (worker - len(steps)) % workers

    def _stream(self, position: Position, steps: range, last_step: int, stop: threading.Event | None) -> Served:
        server = self.server.with_replicas(self._routes.get(self._key(position), ()), first=True)
        attempts, pad = Attempts(server, stop), self.shared_pad if ring.is_possible() else None
        delegated = self.delegated
        while steps:
            selection = {"start": steps.start - position.step, "stride": steps.step, "count": len(steps)}
            request = {**self.at(position), **delegated, "batches": selection}
            try:
                with closing(ring.get(attempts, request, pad)) as stream:
                    for served in stream:
                        metadata = _parse(served.metadata.decode())[0]
                        if (step := metadata["step"]) != steps.start or not steps:
                            raise Error(f"{self.server} sent step {step} out of order")
                        steps = steps[1:]
                        attempts.note_progress()
                        if step < last_step:
                            yield _position_after(position, metadata), served, None
                        else:
                            last = LastStep(served.rows, metadata.get("filler", 0), metadata.get("genuine", 0))
                            yield self._next_epoch(position), served, last
                if steps:
                    raise UnavailableError(f"the stream ended before step {steps[0]}")
            except ring.Forked:
                pass
            except ring.RingFailure as failure:
                log.info("flightsrv: this epoch goes on without shared memory (%s)", failure)
                pad = None
            except InputError:
                if delegated:
                    delegated = {}
                elif pad:
                    pad = []  # the padding may have made a batch too large
                else:
                    raise
            except RETRIABLE as error:
                if steps:
                    attempts.wait(error)
                    pad = self.shared_pad if ring.is_possible() else None  # a ring also times out in an outage

    def sample(self, start: Position) -> list[pa.RecordBatch]:
        """Returns a few batches, the same on every shard."""
        position = Position(start.dataset, self.request["epoch"])  # the server has planned this epoch already
        request = {**self.at(position), "shard": 0, "shards": 1, "batches": {"count": _SAMPLED_BATCHES}}
        return [batch for batch, _ in self.server.gather(calls.get, request)]

    def replay(self, start: Position, step: int, **keys: Any) -> tuple[pa.RecordBatch, JSON]:
        """Returns the batch of a step at or after `start`, and its metadata."""
        request = {**self.at(start), **keys, "batches": {"start": step - start.step, "count": 1}}
        for batch, text in self.server.gather(calls.get, request):
            return batch, json.loads(text.decode())
        total = start.step + self.server.ask(calls.plan, self.at(start))[1]["steps"]
        raise InputError(f"epoch {start.epoch} has no step {step}: it has {total}, counted from 0")


def _position_after(start: Position, metadata: JSON) -> Position:
    return Position(start.dataset, start.epoch, metadata["step"] + 1, metadata["resume"], start.epochs_done)
