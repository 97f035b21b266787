"""The work that goes on beside training. It answers each line of input, which names a function and its arguments."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import flightsrv

ROWS_A_DAY = 50
OUTAGES = ("unavailable", "store_outage", "busy")
ON_THE_BUCKET = ["--cache", os.environ["FLIGHTSRV_CACHE"]]


def command(*words: str | Path) -> dict:
    done = subprocess.run([os.environ["FLIGHTSRV_BINARY"], *words, "--json"], stdout=subprocess.PIPE, check=False)
    result = json.loads(done.stdout)
    if done.returncode:
        error = flightsrv.Error(f"{words[0]}: {result['error']}")
        error.reason = result.get("reason")
        raise error
    return result


def where(day: int) -> list[str]:
    """Commands take turns to work on the bucket and through the replicas."""
    return ON_THE_BUCKET if day % 2 else []


def add(folder: str) -> str:
    return command("warm", folder, *ON_THE_BUCKET)["id"]


def drop(name: str) -> None:
    command("rm", name)


def warm(day: int) -> None:
    """Adds a file to a source, and converts that again."""
    (folder := Path.home() / "daily").mkdir(exist_ok=True)
    ids = np.arange(day * ROWS_A_DAY, (day + 1) * ROWS_A_DAY)
    pq.write_table(pa.table({"id": ids, "text": [f"row {i}" for i in ids]}), folder / f"{day:05}.parquet")
    rows = command("warm", folder, "--name", "daily", *(where(day) or ["--upload"]))["rows"]
    assert rows == ids[-1] + 1, f"day {day} has {rows} rows"


def shout(batch: dict) -> dict:
    return {"loud": [text.upper() for text in batch["text"]]}


def map_and_read(day: int) -> None:
    mapped = flightsrv.open("daily").map(shout, columns="text", name="loud", workers=0)
    with mapped.make_reader(batch_size=1000, epoch=day) as reader:
        rows = [row for batch in reader for row in zip(batch["id"], batch["text"], batch["loud"], strict=True)]
    assert sorted(rows) == [(i, f"row {i}", f"ROW {i}") for i in range((day + 1) * ROWS_A_DAY)], f"day {day} differs"


def rm(day: int, keep: list[str]) -> None:
    """Removes the datasets that have lost their names."""
    for dataset in command("ls", *where(day)):
        if not dataset.get("name") and dataset["id"] not in keep:
            command("rm", dataset["id"], *where(day))


def gc(day: int, *flags: str) -> None:
    command("gc", *flags, *where(day))


def verify() -> None:
    command("verify", *ON_THE_BUCKET)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            answer = {"result": globals()[name](*arguments)}
        except flightsrv.Error as error:
            if not isinstance(error, flightsrv.UnavailableError) and error.reason not in OUTAGES:
                raise
            logging.warning("%s met an outage: %s", name, error)
            answer = {"outage": str(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
