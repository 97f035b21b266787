"""Builds the Dockerfile with buildah, and runs the image's binary as its user. `make test-image` runs this.

It needs no container engine and no registry. An image made from this machine's files stands in for `golang`,
and buildah isolates each command with a chroot.
"""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from certificates import Certificates
from harness import ROOT

import flightsrv

USER = 65532
TOKEN = "a-token-for-the-image"


def output(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options).strip()


class Buildah:
    """Keeps its images in a folder of its own."""

    def __init__(self, folder):
        self.command = ["buildah", "--storage-driver=vfs", f"--root={folder}/images", f"--runroot={folder}/run"]

    def __call__(self, *words):
        return output(*self.command, *words)


def make_base(buildah, name):
    """Makes an image with what the Dockerfile uses of `golang`. Returns the flags that mount Go and its caches."""
    container = buildah("from", "scratch")
    root = Path(buildah("mount", container))
    programs = [f"/bin/{program}" for program in ("sh", "mkdir", "cp")]
    libraries = re.findall(r"(/\S+) \(0x", output("ldd", *programs))
    for path in {*programs, *libraries, "/etc/ssl/certs/ca-certificates.crt"}:
        (copy := root / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    (root / "tmp").mkdir()
    variables = ["PATH=/usr/local/go/bin:/bin", "GOMODCACHE=/modules", "GOCACHE=/compiled", "GOPROXY=off"]
    buildah("config", *(f"--env={variable}" for variable in variables), container)
    buildah("commit", "--quiet", container, f"localhost/{name}")
    go, modules, compiled = output("go", "env", "GOROOT", "GOMODCACHE", "GOCACHE").splitlines()
    return [f"--volume={go}:/usr/local/go:ro", f"--volume={modules}:/modules:ro", f"--volume={compiled}:/compiled"]


class Container:
    def __init__(self, buildah, image):
        self.buildah, self.name = buildah, buildah("from", "--pull-never", image)
        self.root = Path(buildah("mount", self.name))
        self.config = json.loads(buildah("inspect", "--type=image", image))["OCIv1"]["config"]
        self.files = {str(path.relative_to(self.root)) for path in self.root.rglob("*") if path.is_file()}

    def command(self, *words, flags=()):
        """Buildah applies the image's user and variables, but not its entry point."""
        run = [*self.buildah.command, "run", "--isolation=chroot", "--cap-drop=all", *flags, self.name]
        return [*run, *self.config["Entrypoint"], *(words or self.config["Cmd"])]


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    assert not output("ip", "route"), "run this with `make test-image`, which leaves it no network"
    output("ip", "link", "set", "lo", "up")
    folder = tmp_path_factory.mktemp("image")
    buildah = Buildah(folder)
    mounts = make_base(buildah, re.match(r"FROM (\S+)", (ROOT / "Dockerfile").read_text())[1])
    buildah("build", "--isolation=chroot", "--pull-never", *mounts, "--tag=flightsrv", ROOT)
    return Container(buildah, "localhost/flightsrv")


def test_it_holds_only_the_binary_and_the_authorities(container):
    assert container.files == {"bin/flightsrv", "etc/ssl/certs/ca-certificates.crt"}


def test_it_does_not_serve_without_tls_and_tokens(container):
    done = subprocess.run(container.command(), capture_output=True, text=True, timeout=120)
    assert done.returncode
    assert "--insecure" in done.stderr


def test_it_warms_and_serves_as_its_user(container, tmp_path):
    source = ROOT / "examples/figures.jsonl"
    output(*container.command("warm", "/sources/figures.jsonl", flags=[f"--volume={source.parent}:/sources:ro"]))
    assert {path.stat().st_uid for path in (container.root / "data/cache").rglob("*")} == {USER}

    certificates = Certificates(secrets := tmp_path / "secrets")
    (secrets / "tokens").write_text(f"read {TOKEN}\n")
    files = {"TLS_CERT": "cert.pem", "TLS_KEY": "key.pem", "TOKENS": "tokens"}
    flags = [f"--volume={secrets}:/secrets:ro", *(f"--env=FLIGHTSRV_{k}=/secrets/{v}" for k, v in files.items())]
    with subprocess.Popen(container.command(flags=flags), stdout=subprocess.PIPE, text=True) as running:
        assert running.stdout.readline().startswith("listening on grpc+tls://")
        (server,) = (p for p in psutil.Process(running.pid).children(recursive=True) if p.name() == "flightsrv")
        try:
            assert server.uids() == server.gids() == (USER,) * 3
            uri, tls = "grpc+tls://127.0.0.1:8815", flightsrv.TLS(ca=certificates.ca)
            with flightsrv.open("figures", server=uri, token=TOKEN, tls=tls).make_reader() as reader:
                read = {i: label for batch in reader for i, label in zip(batch["id"], batch["label"], strict=True)}
            assert read == {row["id"]: row["label"] for row in map(json.loads, source.read_text().splitlines())}
            check = ["health", "--server", uri, "--tls-ca", "/secrets/ca.pem"]
            assert output(*container.command(*check, flags=flags)) == "serving"
        finally:
            server.send_signal(signal.SIGTERM)
    assert running.returncode == 0
