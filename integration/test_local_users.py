"""What other users of the machine can reach: a server without tokens, and a cache's files."""

import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from certificates import Certificates
from harness import BINARY, Server, fetch, run, shard_table, warm, write_shards

import flightsrv

OWNER, STRANGER, NOBODY = 61_001, 61_002, 65_534
TOKEN = "secret-for-reading"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a process as another user")

# It prints what each way in gives: "ok", or the refusal.
VISIT = """
import http.client, json, os, sys, encodings.idna
import pyarrow as pa, pyarrow.flight as flight
uri, page, user, token = sys.argv[1:]
schema = pa.schema([("id", pa.int64())])
if user:
    os.setuid(int(user))
client, headers = flight.connect(uri), {"authorization": "Bearer " + token}
options = flight.FlightCallOptions(headers=[(k.encode(), v.encode()) for k, v in headers.items()])

def get(path):
    connection = http.client.HTTPConnection(page.removeprefix("http://"))
    connection.request("GET", path, headers=headers)
    reply = connection.getresponse()
    if reply.status != 200:
        raise PermissionError(reply.read().decode())

calls = {
    "get": lambda: client.do_get(flight.Ticket('{"dataset": "d"}'), options).read_all(),
    "list": lambda: list(client.list_flights(options=options)),
    "put": lambda: client.do_put(flight.FlightDescriptor.for_path("new"), schema, options)[0].close(),
    "rm": lambda: list(client.do_action(flight.Action("rm", b'{"dataset": "d"}'), options)),
    **{path: lambda path=path: get(path) for path in ("/", "/metrics", "/healthz")},
}
outcomes = dict.fromkeys(calls, "ok")
for name, call in calls.items():
    try:
        call()
    except (flight.FlightUnauthorizedError, PermissionError) as error:
        outcomes[name] = str(error)
print(json.dumps(outcomes))
"""


def refusals(server, user=""):
    command = [sys.executable, "-c", VISIT, server.uri, server.page, str(user), TOKEN]
    return {call: text for call, text in json.loads(subprocess.check_output(command)).items() if text != "ok"}


def check_closed(refused):
    assert set(refused) == {"get", "list", "put", "rm", "/", "/metrics"}
    assert all("--allow-local-users" in text for text in refused.values())


@pytest.fixture
def folder():
    """Any user can reach it, and the copy of the binary in it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o777)
        shutil.copy(BINARY, name)
        yield Path(name)


def serving(folder, *flags, **options):
    source = write_shards(folder / "d", [0])
    options = {"binary": folder / "flightsrv", "umask": 0} | options  # with this umask, all may open a Unix socket
    return Server(folder / "cache", source, "--http", "127.0.0.1:0", *flags, **options)


@needs_root
@pytest.mark.parametrize(
    ("listen", "owner"), [("127.0.0.1:0", OWNER), ("[::1]:0", NOBODY), ("unix:{}/socket", OWNER)], ids=str
)
def test_a_server_admits_only_its_user_and_root(folder, listen, owner):
    with serving(folder, listen=listen.format(folder), user=owner) as server:
        check_closed(refusals(server, STRANGER))
        health = [folder / "flightsrv", "health", "--server", server.uri]
        assert subprocess.check_output(health, user=STRANGER) == b"serving\n"
        assert server.read("d").num_rows == 1000
        assert "Datasets" in fetch(server.page)
        assert refusals(server, owner) == {}


@needs_root
def test_other_users_get_in_by_the_flag_a_token_or_a_certificate(folder):
    with serving(folder, "--allow-local-users") as server:
        assert refusals(server, STRANGER) == {}
    (folder / "tokens").write_text(f"write {TOKEN}")
    with serving(folder, "--tokens", folder / "tokens") as server:
        assert refusals(server, STRANGER) == {}
    certificates = Certificates(folder / "certificates")
    for flags, status in [([], 1), (["--client-ca", certificates.ca], 0)]:  # TLS alone identifies no one
        with serving(folder, *certificates.serving, *flags) as server:
            ls = [
                folder / "flightsrv",
                "ls",
                "--server",
                server.uri,
                "--tls-ca",
                certificates.ca,
                *certificates.showing,
            ]
            done = subprocess.run(ls, user=STRANGER, capture_output=True, text=True)
            assert (done.returncode, "--allow-local-users" in done.stderr) == (status, status == 1)


def test_a_caller_whose_user_is_unknown_is_refused(folder):
    """In this user namespace, every user shows as nobody. The test needs no root."""
    wrapper = folder / "unshared"
    wrapper.write_text(f'#!/bin/sh\nexec unshare --user {folder}/flightsrv "$@"')
    wrapper.chmod(0o755)
    with serving(folder, binary=wrapper) as server:
        check_closed(refusals(server))
        assert run("health", "--server", server.uri).stdout == "serving\n"
        with pytest.raises(flightsrv.DeniedError, match="cannot tell which user"):
            flightsrv.open("d", server=server.uri)
    with serving(folder, "--allow-local-users", binary=wrapper) as server:
        assert refusals(server) == {}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_root_of_a_new_cache_is_private(tmp_path, monkeypatch):
    source = write_shards(tmp_path / "d", [0])
    warm(tmp_path / "above/files", source, umask=0o022)
    assert (mode(tmp_path / "above"), mode(tmp_path / "above/files")) == (0o755, 0o700)
    with Server(tmp_path / "uploads", umask=0) as server:
        server.upload(shard_table(0))
    monkeypatch.delenv("FLIGHTSRV_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    flightsrv.make_converter(shard_table(0))
    assert mode(tmp_path / "uploads") == mode(tmp_path / "flightsrv") == 0o700


def test_a_folder_that_exists_keeps_its_permissions(cache, tmp_path):
    cache.mkdir()
    cache.chmod(0o2775)
    warm(cache, write_shards(tmp_path / "d", [0]), umask=0o002)
    assert {mode(path) for path in [cache, *cache.rglob("*")] if path.is_dir()} == {0o2775}
    assert {mode(path) for path in cache.glob("parts/*")} == {0o664}


def test_what_is_kept_of_a_bucket_on_the_local_disk_is_private(store, tmp_path):
    with Server(store.cache, write_shards(tmp_path / "d", [0]), umask=0) as server:
        server.read("d")
        files = [path for path in (tmp_path / "disk").rglob("*") if path.is_file() and "index" not in path.parts]
        assert {mode(path) for path in files} == {0o600}
        assert {mode(path) for path in (tmp_path / "disk").iterdir()} == {0o700}


@needs_root
def test_a_user_with_no_home_takes_no_one_elses_folder_for_copies(cache, tmp_path):
    source, homeless = write_shards(tmp_path / "d", [0]), {"TMPDIR": str(tmp_path)}
    warm(cache, source, env=homeless)
    assert mode(tmp_path / "flightsrv-copies-0") == 0o700
    os.chown(tmp_path / "flightsrv-copies-0", STRANGER, STRANGER)
    assert "--disk-dir" in run("ls", "--cache", cache, env=homeless, status=1).stderr
    run("ls", "--cache", cache, "--disk-dir", tmp_path / "mine", env=homeless)
