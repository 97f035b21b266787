"""One rank of a training job. For each line of input it takes a step, and prints what it has read."""

import faulthandler
import json
import logging
import signal
import sys
import zlib

import numpy as np

import flightsrv


def summary(row: dict) -> list:
    """Returns a row's ids, of which a packed row has several, and a checksum of all its columns."""
    checksum = 0
    for name in sorted(row):
        checksum = zlib.crc32(np.ascontiguousarray(row[name]), zlib.crc32(name.encode(), checksum))
    return [np.ravel(row["id"]).tolist(), checksum]


class Loader:
    """A reader, which is iterated epoch after epoch."""

    def __init__(self, weights: dict, options: dict, state: dict | None, **place) -> None:
        if state:
            data = flightsrv.open(state)
        elif len(weights) > 1:
            data = flightsrv.mix({flightsrv.open(name): weight for name, weight in weights.items()})
        else:
            data = flightsrv.open(*weights)
        self.reader = data.make_reader(**options, **place)
        if state:
            self.reader.load_state_dict(state)
        self._batches = iter(self.reader)

    def step(self) -> dict:
        if (batch := next(self._batches, None)) is None:
            self._batches = iter(self.reader)
            batch = next(self._batches)
        rows = [summary({name: column[i] for name, column in batch.items()}) for i in range(len(batch["id"]))]
        return {"rows": rows, "state": self.reader.state_dict()}


def start(readers: dict, states: dict, place: dict) -> tuple[dict[str, Loader], dict]:
    """Returns the loaders and their first step. Like a launcher, it tries again if a job cannot start."""
    while True:
        try:
            loaders = {name: Loader(**reader, state=states.get(name), **place) for name, reader in readers.items()}
            return loaders, {name: loader.step() for name, loader in loaders.items()}
        except flightsrv.UnavailableError:
            logging.exception("could not start")


def close(loaders: dict[str, Loader]) -> None:
    for loader in loaders.values():
        loader.reader.close()


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    faulthandler.register(signal.SIGQUIT)
    loaders: dict[str, Loader] = {}
    for line in sys.stdin:
        if setup := json.loads(line):
            earlier, (loaders, step) = loaders, start(**setup)
            close(earlier)  # only now, so that the datasets stay held
        else:
            step = {name: loader.step() for name, loader in loaders.items()}
        print(json.dumps(step), flush=True)
    close(loaders)


if __name__ == "__main__":
    main()
