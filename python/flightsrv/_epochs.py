"""Reads one shard's batches, epoch after epoch, across restarts of the server."""

import json
import threading
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any

import pyarrow as pa

from . import _calls
from ._calls import JSON
from ._cursor import Point
from ._errors import Error, InputError, UnavailableError
from ._server import Patience, Server

Served = tuple[Point, pa.RecordBatch]  # a batch, and the point after it

_SAMPLED_BATCHES = 3


class Epochs:
    """It holds no connection and no place, so it pickles and forks."""

    def __init__(self, server: Server, request: JSON, num_epochs: int | None) -> None:
        self.server, self.num_epochs = server, num_epochs
        self.schema, _ = server.ask(_calls.plan, request)  # so the server has checked every key
        self.request = {key: value for key, value in request.items() if key not in ("resume", "batches")}
        self._selection: Mapping[str, Any] = request.get("batches") or {}
        self._given_resume: JSON | None = request.get("resume")
        self._remaining: dict[str, int] = {}

    def _at(self, point: Point) -> JSON:
        return {**self.request, "dataset": point.dataset, "epoch": point.epoch, "resume": point.resume}

    def steps(self, point: Point) -> range:
        """Returns the numbers of the steps that are left in a point's epoch."""
        key = json.dumps([point.dataset, point.resume])  # without the epoch, since all are of one length
        if key not in self._remaining:
            self._remaining[key] = self.server.ask(_calls.plan, self._at(point))[1]
        total = self._remaining[key] + (point.step if point.resume else 0)
        first, stride = self._selection.get("start") or 0, self._selection.get("stride") or 1
        if self._given_resume and self._given_resume["epoch"] == point.epoch:
            first += self._given_resume["step"]
        chosen = range(first, total, stride)[: self._selection.get("count")]
        return chosen[len(range(first, point.step, stride)) :]

    def whole_epoch(self, point: Point) -> int:
        """Returns the number of batches in each epoch after a point's."""
        return len(self.steps(Point(point.dataset, point.epoch + 1)))

    def end(self, start: Point) -> Point | None:
        """Returns where an iteration from a point ends, unless it is endless."""
        if self.num_epochs is None:
            return None
        return Point(start.dataset, start.epoch + self.num_epochs - start.lap, rolled=True)

    def count(self, start: Point) -> int | None:
        """Returns the number of batches in an iteration from a point, unless it is endless."""
        if (end := self.end(start)) is None:
            return None
        return len(self.steps(start)) + (end.epoch - start.epoch - 1) * self.whole_epoch(start)

    def read(
        self, point: Point, stop: threading.Event, turn: int = 0, workers: int = 1
    ) -> Generator[Served, None, None]:
        """Yields an iteration's batches from the `turn`-th on, and of those every `workers`-th."""
        end = self.end(point)
        while end is None or point.epoch < end.epoch:
            steps = self.steps(point)
            if end is None and not steps and point.step == 0:
                raise InputError("an epoch has no batches, so num_epochs=None would give none; lower batch_size=")
            lap = (point.lap + 1) % (self.num_epochs or 1)
            following = Point(point.dataset, point.epoch + 1, lap=lap, rolled=True)
            with closing(self._stream(point, steps[turn::workers], stop)) as stream:
                for after, batch in stream:
                    yield following if after.step > steps[-1] else after, batch
            point, turn = following, (turn - len(steps)) % workers

    def _stream(self, point: Point, steps: range, stop: threading.Event) -> Generator[Served, None, None]:
        patience = Patience(self.server, stop)
        while steps:
            selection = {"start": steps.start - point.step, "stride": steps.step, "count": len(steps)}
            try:
                with closing(self.server.run(_calls.get, {**self._at(point), "batches": selection})) as stream:
                    for batch, text in stream:
                        metadata = json.loads(text.decode())
                        if not steps or metadata["step"] != steps[0]:
                            raise Error(f"{self.server} sent step {metadata['step']} out of turn")
                        steps, patience.failures = steps[1:], 0
                        yield (
                            Point(point.dataset, point.epoch, metadata["step"] + 1, metadata["resume"], point.lap),
                            batch,
                        )
                if steps:
                    raise UnavailableError(f"the stream ended before step {steps[0]}")
            except UnavailableError as error:
                if steps:
                    patience.wait(error)

    def sample(self, dataset: str) -> list[pa.RecordBatch]:
        """Returns a few batches, the same on every shard."""
        request = {**self._at(Point(dataset, 0)), "shard": 0, "shards": 1, "batches": {"count": _SAMPLED_BATCHES}}
        return [batch for batch, _ in self.server.gather(_calls.get, request)]
