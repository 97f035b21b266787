"""A proxy in front of a store, which counts its requests and can delay them."""

import http.client
import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock


class _Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_: object) -> None:
        """The benchmarks kill its clients."""


@contextmanager
def store_proxy(delay: float = 0) -> Iterator[list[tuple[str, str]]]:
    """Points the processes that follow at a proxy of `servers.bucket`. Yields the methods and paths of its requests."""
    requests, store = [], os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")

    class Relay(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def relay(self) -> None:
            requests.append((self.command, self.path))
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            time.sleep(delay)
            with closing(http.client.HTTPConnection(store)) as upstream:
                headers = {name: value for name, value in self.headers.items() if name != "Expect"}
                upstream.request(self.command, self.path, body, headers)
                answer = upstream.getresponse()
                content = answer.read()
            self.send_response_only(answer.status)
            for name, value in ({"Content-Length": str(len(content))} | dict(answer.getheaders())).items():
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    with (
        _Proxy(("127.0.0.1", 0), Relay) as proxy,
        mock.patch.dict(os.environ, AWS_ENDPOINT_URL=f"http://127.0.0.1:{proxy.server_port}"),
    ):
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield requests
        finally:
            proxy.shutdown()
