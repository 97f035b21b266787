"""Compares what the ranks have read with the order of model.py."""

from collections import Counter

import model
import numpy as np

from .cluster import Failure
from .data import Dataset
from .programs.rank import summary


class Checker:
    """Follows one reader of all ranks. It keeps its own place, and takes none from their states."""

    def __init__(self, name: str, datasets: dict[str, Dataset], weights: dict, options: dict) -> None:
        self._name, self._options, self._sources = name, options, [datasets[source] for source in weights]
        self._request = {"shuffle": True} | options
        if len(weights) > 1:
            self._request["mix"] = [{"weight": weight} for weight in weights.values()]
        self._summaries = [[summary(row) for row in source.rows] for source in self._sources]
        self.epoch = self.rows = 0
        self._begin_epoch()

    def _begin_epoch(self) -> None:
        sources = [(source.rows, source.blocks, []) for source in self._sources]
        self._positions = model.Epoch(self._request | {"epoch": self.epoch}, sources).positions
        self._done, self._seen = 0, Counter()

    def _expected(self, position: int) -> list:
        pieces = self._positions[position % len(self._positions)].pieces
        if not (pack := self._options.get("pack")):
            ((source, row, _),) = pieces
            return self._summaries[source][row]
        rows = [self._sources[source].rows[row] for source, row, _ in pieces]
        tokens = [(token, s, p) for s, row in enumerate(rows, 1) for p, token in enumerate(row["tokens"])]
        tokens, segments, places = np.transpose(tokens + [(0, 0, 0)] * (pack["length"] - len(tokens)))
        columns = {"tokens_segment_ids": segments.astype(np.int32), "tokens_positions": places.astype(np.int32)}
        return summary({"id": [row["id"] for row in rows], "tokens": tokens, **columns})

    def _step_size(self, shards: int) -> int:
        """Returns how many positions the next step takes, with any filler."""
        size, left = self._options["batch_size"], len(self._positions) - self._done
        taken = min(left, shards * size)
        if self._options.get("remainder") == "exact":
            return taken
        return taken - shards * (size // 2) if 0 < left - taken < shards else max(taken, shards)

    def check(self, steps: list[dict]) -> None:
        """Takes each rank's rows and state after one step."""
        shards, where = len(steps), f"{self._name}, epoch {self.epoch}, position {self._done}"
        end = self._done + self._step_size(shards)
        for rank, step in enumerate(steps):
            positions = range(self._done + rank, end, shards)
            if step["rows"] != (expected := [self._expected(position) for position in positions]):
                raise Failure(f"{where}: rank {rank} of {shards} read {step['rows']}, not {expected}")
            if step["state"] | {"name": ""} != steps[0]["state"] | {"name": ""}:  # a name may have been removed
                raise Failure(f"{where}: rank {rank} has the state {step['state']}, and rank 0 {steps[0]['state']}")
            for position, (ids, _) in zip(positions, step["rows"], strict=True):
                self._seen.update(ids if position < len(self._positions) else ())
                self.rows += len(ids)
        self._done = end
        if end >= len(self._positions):
            self._check_coverage()
            self.epoch += 1
            self._begin_epoch()

    def _check_coverage(self) -> None:
        """Needs no model. A lone dataset gives every row once, and a mix repeats none until it has given them all."""
        for source in self._sources:
            counts = {self._seen[row["id"]] for row in source.rows}
            if not (max(counts) - min(counts) <= 1 if "mix" in self._request else counts == {1}):
                raise Failure(f"{self._name}, epoch {self.epoch}: rows came {sorted(counts)} times")
