"""Packs sequences in NumPy, into the arrays that flightsrv's `pack` gives."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from bench.arrays import Batch

LENGTH, BATCH_SIZE = 2048, 8


def objects(arrays: list[Any]) -> Any:
    return np.fromiter(arrays, object, len(arrays))


class Packer:
    """Plans an epoch at once, so that a batch is two `concatenate`s and a `repeat`.

    A row ends at the first sequence that does not fit. That is the quickest plan, and leaves more filler than ours.
    """

    def __init__(self, ids: Any, cells: list[Any], lengths: Any) -> None:
        self.ids, self.cells, self.lengths = ids, objects(cells), lengths
        zeros, ramp = np.zeros(LENGTH, np.int32), np.arange(LENGTH, dtype=np.int32)
        self.fillers = objects([zeros[:length] for length in range(LENGTH + 1)])
        self.ramps = objects([ramp[:length] for length in range(LENGTH + 1)])

    def batches(self, order: Any) -> Iterator[Batch]:
        lengths = self.lengths[order]
        offsets = np.concatenate([[0], lengths.cumsum()])
        bounds = row_bounds(offsets)
        ends, counts, gaps = bounds[1:], np.diff(bounds).astype(np.int32), LENGTH - np.diff(offsets[bounds])
        places = np.arange(len(order)) - np.repeat(bounds[:-1], counts)
        ids = np.zeros((len(counts), counts.max()), self.ids.dtype)
        ids[np.repeat(np.arange(len(counts)), counts), places] = self.ids[order]

        # These have an entry for each sequence, and one for the filler at the end of each row.
        tokens = np.insert(self.cells[order], ends, self.fillers[gaps]).tolist()
        positions = np.insert(self.ramps[lengths], ends, self.fillers[gaps]).tolist()
        segments, sizes = np.insert(places + 1, ends, 0).astype(np.int32), np.insert(lengths, ends, gaps).astype(int)

        entries = (bounds + np.arange(len(bounds))).tolist()
        firsts = range(0, len(counts), BATCH_SIZE)
        widths = np.maximum.reduceat(counts, firsts).tolist()
        for (first, last), width in zip(pairwise([*firsts, len(counts)]), widths, strict=True):
            span = slice(entries[first], entries[last])
            yield {
                "id": ids[first:last, :width],
                "id_length": counts[first:last],
                "tokens": np.concatenate(tokens[span]).reshape(-1, LENGTH),
                "tokens_segment_ids": segments[span].repeat(sizes[span]).reshape(-1, LENGTH),
                "tokens_positions": np.concatenate(positions[span]).reshape(-1, LENGTH),
            }


def row_bounds(offsets: Any) -> Any:
    """Returns the first sequence of each row, and then the number of sequences."""
    following = (np.searchsorted(offsets, offsets + LENGTH, "right") - 1).tolist()
    bounds, count = [0], len(offsets) - 1
    while bounds[-1] < count:
        bounds.append(following[bounds[-1]])
    return np.array(bounds)
