"""Compares what the ranks have read with the order of model.py and model_tiles.py."""

from collections import Counter

import model
import model_tiles
import numpy as np

from .cluster import REPLICAS, Failure
from .data import Dataset
from .programs.rank import summary


class Checker:
    """Follows one reader of all ranks. It keeps its own place, and takes none from their states."""

    def __init__(self, name: str, datasets: dict[str, Dataset], weights: dict, options: dict) -> None:
        self._name, self._options, self._sources = name, options, [datasets[source] for source in weights]
        self._request = {"shuffle": True, "order": 2, "replicas": REPLICAS} | options
        if len(weights) > 1:
            self._request["mix"] = [{"weight": weight} for weight in weights.values()]
        self._summaries = [[summary(row) for row in source.rows] for source in self._sources]
        self.epoch = self.rows = 0
        self._begin_epoch()

    def _begin_epoch(self) -> None:
        sources = [(source.rows, source.blocks, []) for source in self._sources]
        self._model = model_tiles.epoch_of(self._request | {"epoch": self.epoch}, sources)
        self._done, self._seen = 0, Counter()

    def _expected(self, position: model.Position) -> list:
        pieces = position.pieces
        if not (pack := self._options.get("pack")):
            ((source, row, _),) = pieces
            return self._summaries[source][row]
        rows = [self._sources[source].rows[row] for source, row, _ in pieces]
        tokens = [(token, s, p) for s, row in enumerate(rows, 1) for p, token in enumerate(row["tokens"])]
        tokens, segments, places = np.transpose(tokens + [(0, 0, 0)] * (pack["length"] - len(tokens)))
        columns = {"tokens_segment_ids": segments.astype(np.int32), "tokens_positions": places.astype(np.int32)}
        return summary({"id": [row["id"] for row in rows], "tokens": tokens, **columns})

    def _next_step(self, shards: int) -> list[list[tuple[model.Position, bool]]]:
        """Returns each rank's positions, and whether they are genuine. The model lacks the remainder `spread`."""
        epoch, size, first = self._model, self._options["batch_size"], self._done
        left = len(epoch.positions) - first
        if left <= shards * size:
            is_short = left < shards and "remainder" not in self._options
            return epoch.steps(first, shards, size, "repeat" if is_short else "exact")[0]
        is_spread = left - shards * size < shards and "remainder" not in self._options
        count = size - size // 2 if is_spread else size
        places = [range(first + rank, first + shards * count, shards) for rank in range(shards)]
        if epoch.lanes:
            groups = model.count_groups(epoch.lanes, REPLICAS, shards, size)
            places = model.dealt(first, [count] * shards, epoch.lanes, groups)
        return [[(epoch.positions[place], True) for place in batch] for batch in places]

    def check(self, steps: list[dict]) -> None:
        """Takes each rank's rows and state after one step."""
        shards, where = len(steps), f"{self._name}, epoch {self.epoch}, position {self._done}"
        for rank, (step, batch) in enumerate(zip(steps, self._next_step(shards), strict=True)):
            if step["rows"] != (expected := [self._expected(position) for position, _ in batch]):
                raise Failure(f"{where}: rank {rank} of {shards} read {step['rows']}, not {expected}")
            if step["state"] | {"name": ""} != steps[0]["state"] | {"name": ""}:  # a name may have been removed
                raise Failure(f"{where}: rank {rank} has the state {step['state']}, and rank 0 {steps[0]['state']}")
            for (_, is_genuine), (ids, _) in zip(batch, step["rows"], strict=True):
                self._seen.update(ids if is_genuine else ())
                self._done += is_genuine
                self.rows += len(ids)
        if self._done == len(self._model.positions):
            self._check_coverage()
            self.epoch += 1
            self._begin_epoch()

    def _check_coverage(self) -> None:
        """Needs no model. A lone dataset gives every row once, and a mix repeats none until it has given them all."""
        for source in self._sources:
            counts = {self._seen[row["id"]] for row in source.rows}
            if not (max(counts) - min(counts) <= 1 if "mix" in self._request else counts == {1}):
                raise Failure(f"{self._name}, epoch {self.epoch}: rows came {sorted(counts)} times")
