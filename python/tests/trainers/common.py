"""The data that every trainer is tested on.

A program's training function returns its steps, each as the trainer's epoch and the ids of this rank's rows.
It saves a checkpoint under `folder` after each step, and `resume` is a folder and the number of such a step.
"""

import numpy as np

import flightsrv

ROWS = 49  # with batches of 4 on two ranks, one row is left for the last step
IDS = 200
EPOCHS = 3


def tokens(first, count, longest):
    lengths = np.random.default_rng(first).integers(1, longest + 1, count)
    rows = [np.full(length, first + i + 1, np.int32) for i, length in enumerate(lengths)]
    return flightsrv.make_converter({"id": np.arange(first, first + count), "tokens": rows})


def dataset(rows=ROWS):
    return tokens(0, rows, 9)


def counts(batch):
    """Has a 1 for each id in each row. In a packed row, those are its sequences."""
    ids = batch["tokens"] - 1 if "tokens_segment_ids" in batch else batch["id"][:, None]
    x = np.zeros((len(ids), IDS + 1), np.float32)
    np.put_along_axis(x, ids.astype(np.int64), 1, axis=1)
    return {"x": x[:, :IDS], "y": x[:, :IDS]}


def source(kind):
    """Returns something that makes readers, and their options."""
    if kind == "rows":
        return dataset(), {"batch_size": 4, "transform": counts}
    mix = flightsrv.mix({tokens(0, 90, 4): 0.5, tokens(100, 90, 16): 0.5})
    return mix, {"batch_size": 2, "transform": counts, "pack": {"column": "tokens", "length": 16}, "epoch_length": 60}


def ids_in(x):
    return np.nonzero(np.asarray(x))[1].tolist()
