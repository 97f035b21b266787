"""Outages of their real length, under default settings: does training go on, what is it told, and how soon?"""

import http.client
import json
import logging
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import numpy as np

import flightsrv
from bench import servers
from bench.report import line
from bench.workloads import DATA

ROWS, WIDTH = 16_000, 1024  # 66 MB, which is twice --disk, so each epoch needs the store
STORE_SECONDS, CREDENTIALS_SECONDS = 90, 25


def measure() -> None:
    print("Outages, under default settings")
    store_outage()
    credentials_outage()
    for trouble in ("drops connections", "is silent"):
        failover(trouble)


def store_outage() -> None:
    """Kills MinIO in the middle of an epoch, and starts it again."""
    with tempfile.TemporaryDirectory(dir=DATA) as name, ExitStack() as store:
        folder, address = Path(name), servers.free_address()
        url = store.enter_context(servers.bucket(folder / "store", address))
        with _dataset(folder, url) as data:

            def restart() -> None:
                store.enter_context(servers.bucket(folder / "store", address))

            _train(f"a store that is down for {STORE_SECONDS} s", data, store.close, STORE_SECONDS, restart)


def credentials_outage() -> None:
    """A container's credential service answers 503, and the credentials that it gave expire."""
    with tempfile.TemporaryDirectory(dir=DATA) as name, servers.bucket(Path(name, "store")) as url:
        cloud = _Cloud()
        settings = {"AWS_ENDPOINT_URL": cloud.url, "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{cloud.url}/credentials"}
        with mock.patch.dict(os.environ, settings, AWS_ACCESS_KEY_ID=""), _dataset(Path(name), url) as data:
            label = f"credentials: 503 for {CREDENTIALS_SECONDS} s"
            _train(label, data, cloud.fail, CREDENTIALS_SECONDS, cloud.is_failing.clear)
        cloud.shutdown()


def failover(trouble: str) -> None:
    """One of two replicas loses its way to the store, in the middle of an epoch."""
    with tempfile.TemporaryDirectory(dir=DATA) as name, servers.bucket(Path(name, "store")) as url:
        cloud = _Cloud()
        with _dataset(Path(name), url) as data, _server(Path(name), url, "--s3-endpoint", cloud.url) as faulty:
            both = flightsrv.open(data.id, server=[faulty, *data._server.uris])
            _train(
                f"a replica whose store {trouble}", both, lambda: setattr(cloud, "trouble", trouble), 0, lambda: None
            )
        cloud.shutdown()


def _server(folder: Path, url: str, *more: str) -> AbstractContextManager[str]:
    flags = ["--cache", url, "--disk", "32MiB", "--disk-dir", str(folder / "disk"), "--listen", "127.0.0.1:0"]
    return servers.start(servers.BINARY, "serve", *flags, *more)


@contextmanager
def _dataset(folder: Path, url: str) -> Iterator[flightsrv.Converter]:
    with _server(folder, url) as uri:
        yield flightsrv.make_converter({"id": np.arange(ROWS), "x": np.ones((ROWS, WIDTH), "f4")}, server=uri)


def _train(
    label: str, data: flightsrv.Converter, begin: Callable[[], None], seconds: float, end: Callable[[], None]
) -> None:
    reader = data.make_reader(batch_size=100, shuffle=False, num_epochs=3)
    batches = iter(reader)
    ids = [next(batches)["id"].copy()]
    begin()
    began, ending, times = time.monotonic(), threading.Timer(seconds, end), []

    class Printer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            print(f"    {time.monotonic() - began:5.1f} s  {record.getMessage()}", flush=True)

    logging.getLogger("flightsrv").addHandler(printer := Printer())
    ending.start()
    try:
        for batch in batches:
            ids.append(batch["id"].copy())
            times.append(time.monotonic() - began)
    except flightsrv.Error as error:
        line(label, f"FAILED after {time.monotonic() - began:.0f} s: {type(error).__name__}: {error}")
    else:
        if not np.array_equal(np.concatenate(ids), np.tile(np.arange(ROWS), 3)):
            raise RuntimeError("the rows differ")
        stall_ends = times[int(np.diff(times, prepend=0).argmax())]
        since = "the outage's end" if seconds else "the fault"
        line(label, f"every row came once; batches went on {stall_ends - seconds:.1f} s after {since}")
    finally:
        logging.getLogger("flightsrv").removeHandler(printer)
        ending.join()
        reader.close()


class _Cloud(ThreadingHTTPServer):
    """Gives credentials that last for two seconds, and passes requests on to MinIO while the latest are valid."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.store = f"http://127.0.0.1:{self.server_port}", os.environ["AWS_ENDPOINT_URL"].split("//")[1]
        self.expires, self.is_failing, self.trouble = 0.0, threading.Event(), ""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def fail(self) -> None:
        self.is_failing.set()
        time.sleep(max(self.expires - time.time(), 0))


class _Handler(BaseHTTPRequestHandler):
    server: _Cloud

    def answer(self) -> None:
        cloud, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers: list[tuple[str, str]] = []
        if cloud.trouble:
            if cloud.trouble == "is silent":
                self.rfile.read(1)  # until the server hangs up
            return
        if self.path == "/credentials" and cloud.is_failing.is_set():
            status, body = 503, b""
        elif self.path == "/credentials":
            cloud.expires = time.time() + 2
            expires = datetime.fromtimestamp(cloud.expires, timezone.utc).isoformat()
            keys = {"AccessKeyId": "dummy", "SecretAccessKey": "dummy-secret", "Expiration": expires}
            status, body = 200, json.dumps(keys).encode()
        elif cloud.is_failing.is_set() and time.time() > cloud.expires:
            status, body = 403, b"<Error><Code>ExpiredToken</Code><Message>The token has expired</Message></Error>"
        else:
            upstream = http.client.HTTPConnection(cloud.store)
            upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            response = upstream.getresponse()
            status, body = response.status, response.read()
            headers = [header for header in response.getheaders() if header[0] != "Transfer-Encoding"]
            upstream.close()
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


if __name__ == "__main__":
    measure()
