"""Reads a URL with Petastorm or with flightsrv, and prints what came. The two need different environments."""

import importlib
import json
import sys

import numpy as np


def read(package, url, case):
    make_batch_reader = importlib.import_module(package).make_batch_reader
    predicates = importlib.import_module(f"{package}.predicates")
    spec = importlib.import_module(f"{package}.transform").TransformSpec

    def halved(frame):
        return frame.assign(half=frame["id"] / 2)[frame["id"] % 3 > 0]

    arguments = {
        "defaults": {"seed": 1},
        "stored": {"shuffle_row_groups": False},
        "rows shuffled": {"shuffle_rows": True, "seed": 1},
        "patterns": {"schema_fields": ["id", "s.*e$", "absent"]},
        "two epochs": {"num_epochs": 2, "seed": 1},
        # Petastorm's batch reader applies these two only to a partition's key.
        "in a set": {"predicate": predicates.in_negate(predicates.in_set({"b"}, "part"))},
        "split": {"predicate": predicates.in_pseudorandom_split([0.5, 0.5], 1, "part")},
        "partition": {"filters": [("part", "=", "b")]},
        "removed": {"transform_spec": spec(removed_fields=["vector"])},
        "function": {"transform_spec": spec(halved, [("half", np.float64, (), False)], ["word"])},
    }[case]
    rows, dtypes = [], {}
    with make_batch_reader(url, reader_pool_type="dummy", **arguments) as reader:
        fields = sorted(reader.schema.fields)
        for batch in reader:
            columns = batch._asdict()
            dtypes |= {name: array.dtype.name for name, array in columns.items() if array.dtype.kind in "biuf"}
            rows += [dict(zip(columns, row, strict=True)) for row in zip(*(a.tolist() for a in batch), strict=True)]
    return {"fields": fields, "dtypes": dtypes, "rows": rows}


if __name__ == "__main__":
    print(json.dumps({case: read("petastorm", sys.argv[1], case) for case in sys.argv[2:]}))
