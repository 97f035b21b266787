"""The store and the replicas, and what the other hosts need to reach them."""

import json
import os
import secrets
import shutil
import signal
import ssl
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow.fs
import trustme
from harness import ROOT, fetch
from prometheus_client.parser import text_string_to_metric_families
from store import SETTINGS

from .network import Host, Network

REPLICAS, RANKS = 3, 8
CACHE = "s3://bucket/cache"
DISK_MIB = 80
PATIENCE = 300  # seconds without progress, after which something counts as hung


class Failure(Exception):
    """The product did something wrong."""


def wait_for(condition, what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"waited {PATIENCE} s for {what}")
        time.sleep(0.1)


class Program:
    """A program on a host. It can be stopped and started again, and adds to the host's log."""

    def __init__(self, host: Host, command: list, variables: dict, logs: Path, **pipes) -> None:
        self.host, self.log = host, logs / f"{host.name}.log"
        self._command, self._variables, self._pipes = [*host.prefix, *command], variables, pipes
        self.log.write_text("")
        self.process: subprocess.Popen | None = None
        self.is_meant_to_run = False

    def start(self) -> None:
        with self.log.open("a") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | self._pipes
            self.process = subprocess.Popen(self._command, env=self._variables, start_new_session=True, **options)

    def stop(self, number: int) -> int:
        process, self.is_meant_to_run = self.process, False
        process.send_signal(number)
        return process.wait(PATIENCE)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        process = self.process
        process.send_signal(signal.SIGSTOP)
        yield
        process.send_signal(signal.SIGCONT)

    def failure(self, what: str) -> Failure:
        last_lines = self.log.read_text(errors="replace").splitlines()[-25:]
        return Failure("\n    ".join([f"{self.host.name} {what}. Its log ends:", *last_lines]))


class Service(Program):
    def __init__(self, *arguments, health: str, context: ssl.SSLContext) -> None:
        super().__init__(*arguments)
        self._health, self._context = health, context

    def start(self) -> None:
        """Returns once it is healthy. If it exits first, as while its store is down, it is started again."""
        super().start()
        wait_for(self._is_healthy, f"{self.host.name} to start")
        self.is_meant_to_run = True

    def _is_healthy(self) -> bool:
        if self.process.poll() is not None:
            super().start()
        try:
            fetch(self._health, self._context)
        except OSError:
            return False
        return True


class Cluster:
    def __init__(self, folder: Path, logs: Path) -> None:
        logs.mkdir(parents=True, exist_ok=True)
        self.folder, self.logs, self.network = folder, logs, Network(folder / "delayline")
        self._authority, self._ca = trustme.CA(), folder / "ca.pem"
        self._authority.cert_pem.write_to_path(self._ca)
        self._context = ssl.create_default_context(cafile=self._ca)
        self._tokens = {role: secrets.token_hex(16) for role in ("read", "write")}
        (folder / "tokens").write_text("".join(f"{role} {token} {role}\n" for role, token in self._tokens.items()))

        self.store = self._make_store(self.network.add("store"))
        hosts = [self.network.add(f"replica{i}") for i in range(REPLICAS)]
        self.uris = [f"grpc+tls://{host.address}:8815" for host in hosts]
        self.replicas = [self._make_replica(host) for host in hosts]

    def _home(self, host: Host) -> Path:
        (home := self.folder / host.name).mkdir(exist_ok=True)
        return home

    def _variables(self, host: Host) -> dict:
        home = self._home(host)
        return {"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home, "FLIGHTSRV_RUNTIME_DIR": home}

    def _bucket_variables(self) -> dict:
        return SETTINGS | {"AWS_ENDPOINT_URL": self._endpoint, "SSL_CERT_FILE": self._ca, "FLIGHTSRV_CACHE": CACHE}

    def _certify(self, host: Host) -> tuple[Path, Path]:
        issued, home = self._authority.issue_cert(host.address), self._home(host)
        issued.cert_chain_pems[0].write_to_path(cert := home / "public.crt")  # MinIO needs these names
        issued.private_key_pem.write_to_path(key := home / "private.key")
        return cert, key

    def _make_store(self, host: Host) -> Service:
        self._endpoint, self._bucket = f"https://{host.address}:9000", self._home(host) / "data/bucket"
        self._bucket.mkdir(parents=True)
        cert, _ = self._certify(host)
        minio = shutil.which(ROOT / ".env/bin/minio") or "minio"
        command = [minio, "server", "--quiet", "--address", ":9000", "--certs-dir", cert.parent, self._bucket.parent]
        variables = self._variables(host) | {
            "MINIO_ROOT_USER": SETTINGS["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": SETTINGS["AWS_SECRET_ACCESS_KEY"],
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        health = f"{self._endpoint}/minio/health/cluster"
        return Service(host, command, variables, self.logs, health=health, context=self._context)

    def _make_replica(self, host: Host) -> Service:
        cert, key = self._certify(host)
        command = [self.folder / "flightsrv", "serve", "--listen", ":8815", "--http", ":8080"]
        command += ["--tls-cert", cert, "--tls-key", key, "--tokens", self.folder / "tokens"]
        command += ["--replica", ",".join(self.uris), "--memory", "256MiB", "--disk", f"{DISK_MIB}MiB"]
        variables = self._variables(host) | self._bucket_variables()
        health = f"https://{host.address}:8080/healthz"
        return Service(host, command, variables, self.logs, health=health, context=self._context)

    def client(self, name: str, script: str, role: str) -> Program:
        """Adds a host for a Python program, which talks to us in lines of JSON. Only a writer may use the bucket."""
        host = self.network.add(name)
        variables = self._variables(host) | (self._bucket_variables() if role == "write" else {})
        variables |= {
            "PYTHONPATH": self.folder / "python",
            "OPENBLAS_NUM_THREADS": "1",
            "FLIGHTSRV_BINARY": self.folder / "flightsrv",
            "FLIGHTSRV_SERVER": ",".join(self.uris),
            "FLIGHTSRV_TLS_CA": self._ca,
            "FLIGHTSRV_TOKEN": self._tokens[role],
        }
        command = [sys.executable, self.folder / "programs" / script]
        return Program(host, command, variables, self.logs, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def check_services(self) -> None:
        for service in self.store, *self.replicas:
            process = service.process
            if process.poll() is not None and service.is_meant_to_run and process is service.process:
                raise service.failure(f"exited with {process.returncode}")

    def manifest(self, dataset: str) -> dict:
        bucket = pyarrow.fs.S3FileSystem(
            access_key=SETTINGS["AWS_ACCESS_KEY_ID"],
            secret_key=SETTINGS["AWS_SECRET_ACCESS_KEY"],
            region=SETTINGS["AWS_REGION"],
            endpoint_override=self._endpoint,
            tls_ca_file_path=str(self._ca),
        )
        with bucket.open_input_stream(f"bucket/cache/manifests/{dataset}.json") as file:
            return json.loads(file.read())

    def objects(self, *folders: str) -> list[str]:
        """Lists folders of the cache from MinIO's disk, which works while it is down."""
        walked = (entry for folder in folders for entry in os.walk(self._bucket / "cache" / folder))
        return [os.path.relpath(path, self._bucket / "cache") for path, _, files in walked if "xl.meta" in files]

    def leases(self) -> list[str]:
        return self.objects("leases", "claims", "collectors")

    def metric(self, replica: Service, name: str) -> float:
        url, token = f"https://{replica.host.address}:8080/metrics", self._tokens["read"]
        families = text_string_to_metric_families(fetch(url, self._context, Authorization=f"Bearer {token}"))
        return sum(sample.value for family in families for sample in family.samples if sample.name == name)
