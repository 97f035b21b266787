"""Writes folders of source files, and converts them by each way that a source can take."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import encode, run, warm


def content(name, number):
    """Returns a file of the kind that its name says, whose only value is the number."""
    buffer = io.BytesIO()
    match name[name.rindex(".") :]:
        case ".parquet":
            pq.write_table(pa.table({"id": [number]}), buffer)
        case ".npy":
            np.save(buffer, [number])
        case ".png" | ".jpg":
            return encode(np.full((2, 2), number, np.uint8))
        case ".jsonl":
            return b'{"id": %d}\n' % number
        case _:
            return b"id\n%d\n" % number
    return buffer.getvalue()


def write(folder, files):
    """Takes bytes or text by path; or paths with spaces between them, which get their places as content."""
    if isinstance(files, str):
        files = {name: content(name, number) for number, name in enumerate(files.split())}
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


def run_spark(program, folder):
    """Gives the program the folder as its argument."""
    env = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable, "TZ": "UTC"}
    if (java := Path(sys.prefix, "lib", "jvm")).exists():
        env["JAVA_HOME"] = str(java)
    done = subprocess.run([sys.executable, "-c", program, folder], env=env, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


def to_bucket(store, folder):
    for path in folder.rglob("*"):
        if path.is_file():
            store.write(f"{store.url}/{folder.name}/{path.relative_to(folder)}", path.read_bytes())
    return f"{store.url}/{folder.name}"


def read(server, *args):
    """Converts without a name, so that no conversion stands in the way of the next."""
    return server.read(warm(server.cache, *args, "--optional-name")["id"])


def read_every_way(server, store, folder, *flags):
    """Returns the rows of a folder, which must be the same from a bucket and from an upload."""
    here = warm(server.cache, folder, *flags, "--optional-name")["id"]
    assert warm(server.cache.with_name(folder.parent.name), to_bucket(store, folder), *flags)["id"] == here
    sent = run("warm", "--server", server.uri, "--upload", folder, *flags, "--optional-name", "--json")
    assert json.loads(sent.stdout)["id"] == here
    return server.read(here)


def classes_of(table, column="label"):
    return json.loads(table.schema.field(column).metadata[b"flightsrv.classes"])
