"""Several servers of one cache in a bucket."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.flight as flight
import pytest
from harness import Server, command, finish, free_addresses, metrics, run, shard_table, wait_until, warm, write_shards

import flightsrv
from flightsrv._convert.spark.drafts import drafting


@contextmanager
def replicas(cache, count, *flags):
    addresses = free_addresses(count)
    flags = ["--replica", ",".join(addresses), "--http", "127.0.0.1:0", *flags]
    with ExitStack() as stack:
        servers = [stack.enter_context(Server(cache, *flags, listen=address)) for address in addresses]
        yield {server.uri: server for server in servers}


def test_a_replica_is_killed_in_mid_epoch(store, tmp_path):
    rows, shards = 24_000, 3
    source = write_shards(tmp_path / "d", range(2), rows=rows // 2, width=1024)  # more than can be on its way
    warm(store.cache, source, "--s3-endpoint", store.direct)
    with replicas(store.cache, 3, "--s3-endpoint", store.direct) as servers:
        first, *others = servers.values()
        data = flightsrv.open("d", server=first.uri, reconnect_timeout=5)
        keys = {"batch_size": 50, "shards": shards}
        readers = [data.make_reader(shard=i, columns=["id", "x"], prefetch=0, **keys) for i in range(shards)]
        got = [[] for _ in readers]
        for step, batches in enumerate(zip(*readers, strict=True)):
            for ids, batch in zip(got, batches, strict=True):
                assert np.array_equal(batch["x"][:, 1023], batch["id"] + 1023)
                ids += batch["id"].tolist()
            if step == 3:
                assert [metrics(server)["streams"] for server in servers.values()] == [1, 1, 1]
                first.process.kill()
        assert sum(metrics(server)["sent_rows_total"] for server in others) > rows * 2 / 3  # so the kill cut a stream
        assert sorted(row for ids in got for row in ids) == list(range(rows))
        for shard, ids in enumerate(got):
            assert ids == others[0].read("d", shuffle=True, shard=shard, columns=["id"], **keys)["id"].to_pylist()

        # What was opened through the dead one goes on working, and so does a list that starts with it.
        assert len(list(pickle.loads(pickle.dumps(data)).make_reader(columns=["id"], batch_size=rows))) == 1
        assert len(flightsrv.open("d", server=[first.uri, others[1].uri], reconnect_timeout=0)) == rows
        assert "24,000" in run("ls", "--server", ",".join(servers), "--wait", "0").stdout
        for server in others:
            server.process.kill()
            server.process.wait()
        with pytest.raises(flightsrv.UnavailableError, match=f"each of .*{others[1].uri[7:]}"):
            flightsrv.open("d", server=list(servers), reconnect_timeout=0)


def test_replicas_share_the_fetching_of_a_dataset_beyond_its_window(store, tmp_path):
    rows = 32 * 250
    source = write_shards(tmp_path / "d", range(32), rows=250, width=256)
    size = warm(store.cache, source, "--s3-endpoint", store.direct)["bytes"]
    with replicas(store.cache, 4) as servers:
        request = {"dataset": "d", "shards": 8, "batch_size": 20, "shuffle_window": size // 4, "remainder": "exact"}
        infos = [server.info(**request) for server in servers.values()]
        assert len({info.serialize() for info in infos}) == 1

        def read(endpoint):
            with flight.connect(endpoint.locations[0]) as client:
                return client.do_get(endpoint.ticket).read_all()["id"].to_pylist()

        store.requests.clear()
        with ThreadPoolExecutor(8) as pool:
            assert sorted(row for ids in pool.map(read, infos[0].endpoints) for row in ids) == list(range(rows))
        assert 0.9 * size < store.fetched("/parts/") <= 1.5 * size
        assert [metrics(server)["sent_rows_total"] for server in servers.values()] == [rows / 4] * 4
        assert sum(metrics(server)["fetched_bytes_total"] for server in servers.values()) == store.fetched("/parts/")


def test_a_replica_that_cannot_be_reached_is_done_without(cache, tmp_path):
    warm(cache, write_shards(tmp_path / "d", [0]))
    with Server(cache, "--replica", f"unix:{tmp_path}/nothing") as server:
        assert server.action("replicas") == [f"grpc+unix://{tmp_path}/nothing"]
        data = flightsrv.open("d", server=server.uri, reconnect_timeout=0)
        assert len(list(data.make_reader(columns=["id"], batch_size=100))) == 10
        assert len(json.loads(run("head", "d", "--json", "--server", server.uri, "--wait", "0").stdout)) == 5
    assert "is not a server's address" in run("serve", "--cache", cache, "--replica", "nowhere", status=2).stderr


def test_every_replica_is_tried_however_long_the_others_take(cache, tmp_path, monkeypatch):
    warm(cache, write_shards(tmp_path / "d", [0]))
    monkeypatch.setattr(flightsrv._client.attempts, "_AVOID_SECONDS", 0)  # as when each is silent for long
    with Server(cache, *(f"--replica=unix:{tmp_path}/{n}" for n in range(5))) as server:
        data = flightsrv.open("d", server=server.uri, reconnect_timeout=0)
        assert len(list(data.make_reader(columns=["id"], batch_size=100))) == 10


def test_an_upload_goes_on_to_another_replica(cache):
    with replicas(cache, 2) as servers:
        first = next(iter(servers.values()))

        def batches():
            yield from shard_table(0).to_batches()
            first.process.kill()
            first.process.wait()
            yield from shard_table(1).to_batches()

        once = pa.RecordBatchReader.from_batches(shard_table(0).schema, batches())
        data = flightsrv.make_converter(once, server=list(servers), reconnect_timeout=0)
        (batch,) = data.make_reader(columns=["id"], shuffle=False, batch_size=5000)
        assert batch["id"].tolist() == list(range(2000))


def test_partitions_queue_at_a_busy_server(cache):
    table = shard_table(0, rows=10)
    with Server(cache, "--max-uploads=1", "--http", "127.0.0.1:0") as server, ThreadPoolExecutor() as pool:
        writer, results = server.client.do_put(command(rows=10), table.schema)
        writer.write_table(table)
        wait_until(lambda: metrics(server)["received_bytes_total"] > 0)
        with drafting(flightsrv._client.server.Server.choose(server.uri, None, 0), {}) as draft:
            receipt = pool.submit(draft.put, 0, table.to_batches())
            wait_until(lambda: metrics(server).get(("calls_total", "ResourceExhausted", "DoPut"), 0) > 3)
            assert finish(writer, results)["id"] == draft.commit([receipt.result()], None)["id"]


@pytest.mark.parametrize("fault", ["store", "credentials", "tokens", "cache"])
def test_a_replica_with_a_fault_of_its_own_is_passed_over(store, tmp_path, fault):
    warm(store.cache, write_shards(tmp_path / "d", [0]))
    (tmp_path / "tokens").write_text("read a-token-of-its-own\n")
    (address,) = free_addresses(1)
    flags = ["--replica", address, *["--tokens", tmp_path / "tokens"] * (fault == "tokens")]
    with (
        Server(tmp_path / "empty" if fault == "cache" else store.cache, *flags, listen=address) as faulty,
        Server(store.cache, "--replica", address, "--s3-endpoint", store.direct) as sound,
    ):
        store.refusal = lambda *_: {"store": 400, "credentials": 403}.get(fault)
        both = f"{faulty.uri},{sound.uri}"
        assert len(json.loads(run("head", "d", "--json", "--server", both, "--wait", "0").stdout)) == 5
        data = flightsrv.open("d", server=both, reconnect_timeout=0)
        assert len(list(data.make_reader(columns=["id"], batch_size=100))) == 10
        with pytest.raises((flightsrv.NotFoundError, flightsrv.DeniedError)):
            flightsrv.open("absent", server=both)
