"""Drives the built binary, as a user would."""

import atexit
import io
import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.flight as flight
import pyarrow.parquet as pq
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parent.parent
BINARY = ROOT / "bin" / "flightsrv"


def run(*args, status=0, **options):
    done = subprocess.run([BINARY, *map(str, args)], capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == status, done.stderr
    assert "panic" not in done.stderr
    return done


def warm(cache, *args, **options):
    return json.loads(run("warm", "--json", "--cache", cache, *args, **options).stdout)


def ask(cache, *args, **options):
    """Returns the JSON of a command."""
    return json.loads(run(*args, "--json", "--cache", cache, **options).stdout)


def shard_table(index, rows=1000, width=8):
    """Returns the index-th run of rows, each of whose columns follows from its id."""
    ids = np.arange(index * rows, (index + 1) * rows)
    wide = pa.FixedSizeListArray.from_arrays((ids[:, None] + np.arange(width)).astype(np.float32).ravel(), width)
    return pa.table({"id": ids, "x": wide, "word": [None if i % 7 == 0 else "w" * (i % 5) for i in ids]})


def write_shards(folder, indexes, **size):
    folder.mkdir(exist_ok=True)
    for index in indexes:
        pq.write_table(shard_table(index, **size), folder / f"{index:03}.parquet", use_dictionary=False)
    return folder


def snapshot(cache):
    """Returns every file of a cache with its contents, except for the index and the records of jobs and uses."""
    files = {}
    for path in Path(cache).rglob("*"):
        if path.is_file() and path.parent.name not in ("index", "jobs", "uses"):
            with suppress(FileNotFoundError):  # a server may be tidying up
                files[path] = path.read_bytes()
    return files


def wait_until(condition):
    """Polls until the condition holds, and fails after a minute."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def wait_until_settled(path):
    """Waits until a file is old enough for flightsrv to remember its hash. A test cannot set a file's ctime."""
    wait_until(lambda: time.time() > path.stat().st_ctime + 2.1)


def free_addresses(count):
    """Reserves loopback addresses for servers that cannot use port 0, because they start late or restart.

    Each port stays bound until the tests end, so the kernel gives it to no other socket. Nothing listens on it,
    so a server that sets SO_REUSEADDR can still bind it. macOS allows that only if the first bind is a wildcard.
    """
    addresses = []
    for _ in range(count):
        holder = socket.socket()
        atexit.register(holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("" if sys.platform == "darwin" else "127.0.0.1", 0))
        addresses.append(f"127.0.0.1:{holder.getsockname()[1]}")
    return addresses


def fetch(url, context=None, **headers):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    with direct.open(urllib.request.Request(url, headers=headers)) as response:
        return response.read().decode()


def metrics(server):
    """Returns each metric's sum by its name, and each sample by its name and its labels' values."""
    found = {}
    for family in text_string_to_metric_families(fetch(server.page + "/metrics")):
        for sample in family.samples:
            name = sample.name.removeprefix("flightsrv_")
            found[name] = found.get(name, 0) + sample.value
            found[(name, *sample.labels.values())] = sample.value
    return found


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=50)


def command(**body):
    return flight.FlightDescriptor.for_command(json.dumps(body))


class Server:
    def __init__(self, cache, *args, listen="127.0.0.1:0", binary=BINARY, tls=None, **options):
        self.cache = cache
        handle, path = tempfile.mkstemp(suffix=".log")
        self.log = Path(path)
        with open(handle, "w") as log:
            self.process = subprocess.Popen(
                [binary, "serve", "--cache", cache, "--listen", listen, *map(str, args)],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                **options,
            )
        line = self.process.stdout.readline()
        assert line.startswith("listening on "), self.log.read_text()
        self.uri = line.split()[-1]
        self.page = self.process.stdout.readline().split()[-1] if "--http" in args else None
        self.client = flight.connect(self.uri, **(tls or {}))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.kill()
        self.process.communicate()
        log = self.log.read_text()
        self.log.unlink()
        assert "panic" not in log

    def upload(self, table, chunk=None, **body):
        writer, results = self.client.do_put(command(rows=table.num_rows, **body), table.schema)
        writer.write_table(table, max_chunksize=chunk)
        return finish(writer, results)

    def info(self, **request):
        return self.client.get_flight_info(command(**request))

    def get(self, **request):
        return self.client.do_get(flight.Ticket(json.dumps(request)))

    def read(self, dataset, **request):
        table = self.get(dataset=dataset, **{"shuffle": False, **request}).read_all()
        table.validate(full=True)
        return table

    def steps(self, **request):
        """Returns each batch's ids and metadata."""
        return [(c.data["id"].to_pylist(), json.loads(c.app_metadata.to_pybytes())) for c in self.get(**request)]

    def action(self, kind, **body):
        (result,) = self.client.do_action(flight.Action(kind, json.dumps(body).encode()))
        return json.loads(result.body.to_pybytes())


def finish(writer, results):
    writer.done_writing()
    result = results.read()
    writer.close()
    return json.loads(result.to_pybytes())


def values(array):
    """Like to_pylist, but returns each tensor as nested lists."""
    if isinstance(array, pa.ChunkedArray):
        return [value for chunk in array.chunks for value in values(chunk)]
    return [nest(value, array.type) for value in array.to_pylist()]


def nest(value, kind):
    if value is None:
        return None
    if isinstance(kind, pa.FixedShapeTensorType):
        return fold(value, kind.shape)
    if pa.types.is_struct(kind):
        return {field.name: nest(value[field.name], field.type) for field in kind}
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return [nest(element, kind.value_type) for element in value]
    return value


def fold(flat, shape):
    if len(shape) == 1:
        return flat
    step = len(flat) // max(shape[0], 1)
    return [fold(flat[i * step : (i + 1) * step], shape[1:]) for i in range(shape[0])]


def shape_of(field, key=b"flightsrv.shape"):
    return json.loads(field.metadata[key])


def converted(server, *args):
    """Converts in the server's cache, and returns all the rows."""
    return server.read(warm(server.cache, *args, "--name", "converted", "--force")["id"])


def read_table(server, table, **request):
    """Uploads a table, if one is given, and reads it. Checks that GetSchema agrees with the stream."""
    request = {"dataset": server.upload(table)["id"] if table else None, "shuffle": False} | request
    served = server.read(**request)
    assert server.client.get_schema(command(**request)).schema.equals(served.schema, check_metadata=True)
    return served


def refusal(server, *args):
    return run("warm", "--cache", server.cache, *args, "--name", "refused", status=1).stderr


def encode(pixels, kind="PNG"):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()
