"""A reader keeps its dataset in the cache, whatever other processes do."""

import gc
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from harness import BINARY, Server, ask, free_addresses, shard_table, wait_until, warm, write_shards

import flightsrv
from flightsrv import NotFoundError, make_converter
from flightsrv._client import grpc, holds

ROWS = list(range(100))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FLIGHTSRV_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def data(cache):
    return make_converter({"id": ROWS}, name="data")


def leases(cache):
    return sorted((cache / "leases").glob("*.reader"))


def age(files):
    for file in files:
        os.utime(file, (time.time() - 121,) * 2)


def try_to_delete(cache):
    """Does all that would delete a dataset that nothing holds."""
    ask(cache, "gc", "--max-size", 0, "--grace", 0)
    assert not ask(cache, "rm", "data")["deleted"]
    ask(cache, "gc", "--older-than", 0, "--grace", 0)


def ids(batches):
    return sorted(int(id) for batch in batches for id in (batch.id if isinstance(batch, tuple) else batch["id"]))


def frameworks(*case):
    return pytest.param(*case, marks=pytest.mark.frameworks)


@pytest.mark.parametrize(
    "make",
    [
        lambda data: data.make_reader(),
        lambda data: data.filter("id >= 0").make_reader(),
        lambda data: flightsrv.mix({data: 1}).make_reader(),
        frameworks(lambda data: data.make_torch_dataloader(num_workers=2)),
        frameworks(lambda data: data.make_torch_dataset()),
        frameworks(lambda data: data.make_tf_dataset()),
    ],
)
def test_a_reader_holds_from_before_its_first_epoch_until_it_is_closed(cache, data, make):
    with make(data) as reader:
        try_to_delete(cache)
        for _ in range(2):
            assert ids(reader) == ROWS
            ask(cache, "gc", "--max-size", 0, "--grace", 0)
            assert len(leases(cache)) == 1  # workers take none
    wait_until(lambda: not ask(cache, "ls"))  # the server may still be ending the last stream


def test_petastorms_reader_holds_between_its_passes(cache, tmp_path):
    pq.write_table(shard_table(0, rows=100), tmp_path / "data.parquet")
    with flightsrv.make_batch_reader(tmp_path / "data.parquet") as reader:
        assert ids(reader) == ROWS
        try_to_delete(cache)
        reader.reset()
        assert ids(reader) == ROWS
    wait_until(lambda: not ask(cache, "ls"))


class Wrapper:
    def __init__(self, data):
        self.data = data

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        return self.data[index]


@pytest.mark.frameworks
@pytest.mark.parametrize("wrap", [lambda data: data, Wrapper])
def test_a_converter_holds_once_a_loader_has_used_it(cache, data, wrap):
    from torch.utils.data import DataLoader

    assert (len(data), leases(cache)) == (100, [])
    loader = DataLoader(wrap(data), batch_size=50, num_workers=2)
    assert ids(loader) == ROWS
    try_to_delete(cache)
    assert ids(loader) == ROWS
    data.delete()
    wait_until(lambda: not ask(cache, "ls"))


@pytest.mark.parametrize(
    "make", [lambda data: data.make_reader(), frameworks(lambda data: data.make_tf_dataset().take(9))]
)
def test_collection_ends_the_hold(cache, data, make):
    reader = make(data)
    gc.collect()
    try_to_delete(cache)
    assert ids(reader) == ROWS
    del reader
    gc.collect()
    wait_until(lambda: not ask(cache, "ls"))


def test_a_hold_in_a_bucket(store):
    with make_converter({"id": ROWS}, name="data", cache=store.url).make_reader() as reader:
        try_to_delete(store.url)
        assert ids(reader) == ROWS
    wait_until(lambda: not ask(store.url, "ls"))


def test_a_read_only_cache_is_read_without_a_hold():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # where any user can reach it
        (folder := Path(name)).chmod(0o777)
        warm(cache := folder / "cache", write_shards(folder / "data", [0], rows=100))
        for path in [cache, *cache.rglob("*")]:
            path.chmod(0o555)
        with Server(cache, binary=shutil.copy(BINARY, folder), user=65534 if os.geteuid() == 0 else None) as server:
            with flightsrv.open("data", server=server.uri).make_reader() as reader:
                assert (ids(reader), leases(cache)) == (ROWS, [])
            assert "WARN" not in server.log.read_text()


def test_a_closed_reader_holds_again_when_it_is_read(cache, data):
    with data.make_reader() as reader:
        pass
    assert (leases(cache), ids(reader), len(leases(cache))) == ([], ROWS, 1)


def test_delete_ends_the_holds_of_its_own_process_with_the_last_name(cache, data, tmp_path):
    reader = data.make_reader()
    make_converter({"id": ROWS}, cache=tmp_path / "another").delete()
    make_converter({"id": ROWS}, name="alias").delete()
    assert len(leases(cache)) == 1
    data.delete()
    assert ask(cache, "ls") == []
    with pytest.raises(NotFoundError):
        list(reader)


RANK = """
import pickle, sys
reader = pickle.load(sys.stdin.buffer)
print(flush=True)
sys.stdin.read()
print(sum(len(batch["id"]) for batch in reader))
"""


@pytest.mark.parametrize("is_killed", [False, True])
def test_another_rank_holds_a_pickled_reader_until_it_exits(cache, data, is_killed):
    with subprocess.Popen([sys.executable, "-c", RANK], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as rank:
        pickle.dump(data.make_reader(), rank.stdin)
        rank.stdin.flush()
        rank.stdout.readline()
        data.delete()
        if is_killed:
            rank.kill()
            rank.wait()
            assert ask(cache, "gc")["deleted"] == []
            age(leases(cache))
            assert [gone["id"] for gone in ask(cache, "gc")["deleted"]] == [data.id]
        else:
            assert rank.communicate()[0] == b"100\n"
    wait_until(lambda: not ask(cache, "ls"))
    assert leases(cache) == []


EXIT = """
import sys, flightsrv
readers = [flightsrv.open("data", server=sys.argv[1]).make_reader() for _ in range(50)]
print(flush=True)
sys.stdin.read()
"""


def test_a_frozen_server_does_not_hold_up_an_exit(cache, data):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with Server(cache) as server, subprocess.Popen([sys.executable, "-c", EXIT, server.uri], **pipes) as rank:
        rank.stdout.readline()
        server.process.send_signal(signal.SIGSTOP)
        try:
            rank.communicate(timeout=30)  # a wait for each reader would take far longer
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert rank.returncode == 0


def test_renewals_outlast_a_restart_and_leave_forks_fast(cache, monkeypatch):
    monkeypatch.setattr(holds, "_RENEW_SECONDS", 0.001)
    monkeypatch.setattr(holds, "_renewer", holds._Renewer())
    (address,) = free_addresses(1)
    with Server(cache, listen=address) as server:
        reader = make_converter({"id": ROWS}, name="data", server=server.uri).make_reader()
    try_to_delete(cache)
    (lease,) = leases(cache)
    age([lease])
    with Server(cache, listen=address) as server, reader:
        server.client.close()  # which would keep gRPC running
        wait_until(lambda: time.time() - lease.stat().st_mtime < 60)

        def train():
            assert not grpc._state.needs_relay
            assert ids(reader) == ROWS

        for _ in range(5):
            child = multiprocessing.get_context("fork").Process(target=train)
            child.start()
            child.join()
            assert (child.exitcode, leases(cache)) == (0, [lease])


def test_a_token_that_only_reads_holds_against_another_replica(cache, tmp_path):
    token = "r" * 32
    (tokens := tmp_path / "tokens").write_text(f"read {token}\n")
    tokens.chmod(0o600)
    with Server(cache, "--tokens", tokens) as first, Server(cache, "--max-size", 1, "--grace", 0) as second:
        make_converter({"id": ROWS}, name="data")
        with flightsrv.open("data", server=first.uri, token=token).make_reader() as reader:
            for seed in range(2):  # the newest is spared anyway
                second.upload(shard_table(seed), name=f"other{seed}")
            wait_until(lambda: "other0" not in {found["name"] for found in second.action("ls")})
            assert not second.action("rm", dataset="data")["deleted"]
            assert ids(reader) == ROWS
        wait_until(lambda: [found["name"] for found in second.action("ls")] == ["other1"])


def test_a_reader_holds_the_earlier_dataset_that_its_state_leads_to(cache, data):
    state = data.make_reader().state_dict()
    reader = make_converter({"id": np.arange(5)}, name="data").make_reader()
    with pytest.warns(UserWarning, match="has moved"):
        reader.load_state_dict(state)
    wait_until(lambda: len(leases(cache)) == 2)
    assert not ask(cache, "rm", data.id)["deleted"]
    assert ids(reader) == ROWS


def test_a_reader_holds_the_dataset_that_has_its_classes(cache, data):
    with data.make_reader(transforms={"encode": "id"}) as train:
        test = make_converter({"id": [7, 3]}).make_reader(transforms={"encode": "id"}, like=train)
    data.delete()
    ask(cache, "gc")
    assert (ids(test), len(ask(cache, "ls"))) == ([3, 7], 2)
