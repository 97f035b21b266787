"""Runs the services of docker-compose.yml as plain processes, with its commands and settings.

A container has ports and folders of its own. Here each of those is swapped for a free port on
loopback or a temporary folder, and nothing else changes.
"""

import json
import os
import re
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from harness import BINARY, ROOT, fetch, wait_until

import flightsrv

PATH = f"{ROOT / '.env/bin'}{os.pathsep}{os.environ['PATH']}"
DOCKERFILE = (ROOT / "Dockerfile").read_text()
GRPC_OFFSET = 10_000  # SeaweedFS takes this port too, for each that it is given


@pytest.fixture(scope="module")
def services():
    command = ["docker-compose", "config", "--format", "json"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"PATH": PATH}, capture_output=True, check=True)
    assert not done.stderr
    return json.loads(done.stdout)["services"]


def test_nothing_is_published_beyond_loopback_or_runs_as_root(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == ["65532:65532"]
    assert not any("user" in service for service in services.values())


def test_the_build_context_holds_all_that_the_binary_is_made_of():
    command = ["go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", "./cmd/flightsrv"]
    folders = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    needed = {f"!{Path(folder).relative_to(ROOT.resolve()).parts[0]}" for folder in folders}
    assert set((ROOT / ".dockerignore").read_text().split()) == {"*", "!go.mod", "!go.sum", *needed}


class Ports(dict):
    """Gives a free port for each service and port of its container."""

    def __missing__(self, key):
        for port in range(10_000 + os.getpid() % 1000 * 10, 22_000):  # below those that the kernel hands out
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                socket.create_server(("127.0.0.1", port + GRPC_OFFSET)).close()
                if port not in self.values():
                    return self.setdefault(key, port)
        raise AssertionError("no port is free")


class Container:
    def __init__(self, name, services, ports, folder):
        self.name, self.service, self.ports, self.folder = name, services[name], ports, folder / name
        (self.folder / "data").mkdir(parents=True)
        self.published = {
            port["published"]: ports[other, str(port["target"])]
            for other, service in services.items()
            for port in service.get("ports", [])
        }
        self.paths = {"/data": self.folder / "data", "/bin/flightsrv": BINARY}
        self.paths |= {v["target"]: v["source"] for v in self.service.get("volumes", []) if v["type"] == "bind"}
        self.entrypoint, settings = ["weed"], {}
        if "build" in self.service:
            self.entrypoint = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.MULTILINE)[1])
            settings = dict(pair.split("=") for pair in re.search(r"^ENV (.*)", DOCKERFILE, re.MULTILINE)[1].split())
        self.environment = {"PATH": PATH, "HOME": str(self.folder)} | {
            key: self.place(value, from_host=key == "FLIGHTSRV_REPLICA")
            for key, value in (settings | self.service["environment"]).items()
        }

    def place(self, text, *, from_host=False):
        def port(match):
            host = match[1] if match[1] == "store" else self.name
            return f"127.0.0.1:{self.published[match[2]] if from_host else self.ports[host, match[2]]}"

        text = re.sub(r"(store|127\.0\.0\.1|0\.0\.0\.0):(\d+)", port, text.replace("$$", "$"))
        text = re.sub(r"(?<=\.port=)\d+", lambda match: str(self.ports[self.name, match[0]]), text)
        text = re.sub(f"(^|=)({'|'.join(self.paths)})", lambda match: f"{match[1]}{self.paths[match[2]]}", text)
        return text.replace("0.0.0.0", "127.0.0.1")

    def start(self, cleanup):
        command = [self.place(word) for word in self.entrypoint + self.service["command"]]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, env=self.environment, cwd=self.folder, stdout=log, stderr=log)
        cleanup.callback(self.process.wait)
        cleanup.callback(self.process.kill)

    def is_healthy(self):
        kind, *words = (self.place(word) for word in self.service["healthcheck"]["test"])
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        return subprocess.run(command, env=self.environment, capture_output=True).returncode == 0


def test_the_services_come_up_and_serve(services, tmp_path):
    ports = Ports()
    containers = {name: Container(name, services, ports, tmp_path) for name in services}
    store, warm, *replicas = (containers.pop(name) for name in ("store", "warm", "replica-a", "replica-b"))
    assert not containers
    with ExitStack() as cleanup:
        cleanup.callback(remove_sockets, ports)
        assert not store.is_healthy()
        store.start(cleanup)
        wait_until(store.is_healthy)
        assert warm.service["depends_on"]["store"]["condition"] == "service_healthy"
        warm.start(cleanup)
        assert warm.process.wait() == 0, (warm.folder / "log").read_text()
        for replica in replicas:
            assert replica.service["depends_on"]["warm"]["condition"] == "service_completed_successfully"
            replica.start(cleanup)
        wait_until(lambda: store.is_healthy() and all(replica.is_healthy() for replica in replicas))

        assert all("figures" in fetch(f"http://127.0.0.1:{store.published[port]}") for port in ("8080", "8081"))
        data = flightsrv.open("figures", server=f"grpc://127.0.0.1:{store.published['8815']}")

        def epoch():
            readers = [data.make_reader(shards=2, shard=shard, columns=["id"]) for shard in (0, 1)]
            return sorted(row for reader in readers for batch in reader for row in batch["id"])

        assert epoch() == list(range(120))
        replicas[0].process.terminate()
        assert replicas[0].process.wait() == 0
        assert not replicas[0].is_healthy()
        assert epoch() == list(range(120))
    assert all('"method":"DoGet"' in (replica.folder / "log").read_text() for replica in replicas)


def remove_sockets(ports):
    """SeaweedFS puts them in /tmp, whatever it is told."""
    for port in ports.values():
        for path in [
            *Path("/tmp").glob(f"seaweedfs-*-{port}.sock"),
            *Path("/tmp").glob(f"seaweedfs-*-{port + GRPC_OFFSET}.sock"),
        ]:
            path.unlink()
