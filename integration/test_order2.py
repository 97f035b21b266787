"""Order 2 gives the model's rows on any shards and replicas, and ranks that could disagree on it get an error."""

import hashlib
import itertools
import json
import random
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import model
import numpy as np
import pyarrow as pa
import pyarrow.flight as flight
import pytest
from harness import Server, command, free_addresses, metrics, run

import flightsrv
from flightsrv._client import Server as Target
from flightsrv._convert.spark.drafts import drafting

GOLDEN = Path(__file__).parent.parent / "internal/plan/order/testdata/order2.json"
SIZES = {"big": 144, "middle": 40, "small": 3}  # in blocks


def upload(server, name, blocks, first=0):
    """Makes a dataset with one block for each partition. Returns its ids and its blocks, as the model takes them."""
    rng, ends = random.Random(name), [0]
    with drafting(Target.choose(server.uri, None, 30), {"name": name}) as draft:
        batches = []
        for _ in range(blocks):
            ends.append(ends[-1] + rng.randint(15, 20))
            ids = np.arange(first + ends[-2], first + ends[-1])
            tokens = pa.array([[int(i)] * rng.randint(100, 300) for i in ids], pa.list_(pa.int32()))
            batches.append(pa.record_batch({"id": ids, "tokens": tokens}))
        with ThreadPoolExecutor(4) as pool:
            receipts = list(pool.map(lambda i: draft.put(i, [batches[i]]), range(blocks)))
        found = draft.commit(receipts, None)
    return found, ends


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Is a server, each dataset as the model takes it, and a window of about 18 blocks."""
    cache, sources = tmp_path_factory.mktemp("order2") / "cache", {}
    with Server(cache) as server:
        for i, (name, count) in enumerate(SIZES.items()):
            found, ends = upload(server, name, count, 10_000 * i)
            parts = json.loads((cache / "manifests" / f"{found['id']}.json").read_text())["parts"]
            sizes = [block["bytes"] for part in parts for block in part["blocks"]]
            blocks = list(zip(ends[:-1], ends[1:], sizes, strict=True))
            sources[name] = [{"id": 10_000 * i + row} for row in range(ends[-1])], blocks, []
        yield server, sources, 18 * max(size for *_, size in sources["big"][1])


@contextmanager
def cluster(cache, addresses, *flags, listed=None):
    flags = ["--replica", ",".join(listed or addresses), *flags]
    with ExitStack() as stack:
        yield [stack.enter_context(Server(cache, *flags, listen=address)) for address in addresses]


def ids_of(epoch, batch):
    return [epoch.tables[source][row]["id"] for position, _ in batch for source, row, _ in position.pieces]


def expected(world, shard, shards, **keys):
    """Returns a shard's batches of 8 rows of the big dataset."""
    request = {"seed": 0, "epoch": 0, "shuffle": True, "shuffle_window": world[2]} | keys
    epoch = model.Epoch(request, [world[1]["big"]])
    return [ids_of(epoch, step[shard]) for step in epoch.steps(0, shards, 8, "exact")]


def reader(world, uri, shard=0, shards=4, make="make_reader", **keys):
    keys |= {"batch_size": 8, "remainder": "exact", "columns": ["id"], "shuffle_window": world[2]}
    return getattr(flightsrv.open("big", server=uri), make)(shard=shard, shards=shards, **keys)


def read(batches):
    return [batch["id"].tolist() for batch in batches]


def test_the_model_gives_the_frozen_laps():
    cases = [case for case in json.loads(GOLDEN.read_text()) if case["blocks"] < 1000]  # it is slow on the others
    assert cases
    for case in cases:
        rows, sizes = (
            [1 + model.below(model.derive(key, i), most) for i in range(case["blocks"])]
            for key, most in [(1, case["rows"]), (2, case["bytes"])]
        )
        ends = [0, *itertools.accumulate(rows)]
        blocks, key = list(zip(ends, ends[1:], sizes, strict=False)), model.key_of(ends[-1], 42, 3)
        lanes = model.count_lanes({"order": 2, "shuffle": True, "shuffle_window": case["window"]}, [blocks])
        text = "".join(f"{row}\n" for row in model.laned(range(ends[-1]), blocks, case["window"], lanes, 0, key, key))
        assert (lanes, hashlib.sha256(text.encode()).hexdigest()) == (case["lanes"], case["digest"])


@pytest.mark.parametrize("seed", range(8))
def test_a_run_follows_the_model_through_resumes_on_other_shards_and_with_other_weights(world, seed):
    (server, sources, window), rng = world, random.Random(seed)
    names = [["big"], ["small", "big", "middle"]][seed % 2]
    request = {"seed": seed, "epoch": 2, "shuffle": True, "shuffle_window": window * rng.choice([1, 3])}
    request |= {"columns": ["id"], "epoch_length": rng.choice([1500, 4000])}
    request |= {"mix": [{"dataset": name, "weight": 1} for name in names]} if seed % 2 else {"dataset": "big"}
    replicas = [1, 3, 4, 2][seed // 2]
    epoch = model.Epoch(request | {"order": 2, "replicas": replicas}, [sources[name] for name in names])
    assert epoch.lanes > 3
    start, position = {"replicas": replicas}, 0
    for _ in range(3):
        shards, size, remainder = rng.choice([3, 7, 8, 9]), rng.choice([1, 5, 24]), rng.choice(["repeat", "mask"])
        info = server.info(**request, **start, shards=shards, batch_size=size, remainder=remainder)
        streams = [server.steps(**json.loads(endpoint.ticket.ticket)) for endpoint in info.endpoints]
        steps = epoch.steps(position, shards, size, remainder)
        for shard, stream in enumerate(streams):
            assert [ids for ids, _ in stream] == [ids_of(epoch, step[shard]) for step in steps]
        taken = rng.randint(1, len(steps) // 2)
        (resume,) = {json.dumps(stream[taken - 1][1]["resume"]) for stream in streams}
        start, position = {"resume": json.loads(resume)}, position + taken * shards * size
        if "mix" in request:
            weights = [rng.choice([0, 0.3, 2]), 1, rng.choice([0, 0.3, 2])]
            request["mix"] = [{"dataset": name, "weight": w} for name, w in zip(names, weights, strict=True)]
            epoch.reweigh(weights, position)


@pytest.mark.parametrize(
    "keys", [{}, {"pack": {"column": "tokens", "length": 512}}, {"max_tokens": {"column": "tokens", "budget": 600}}]
)
def test_a_mix_that_is_weighted_by_size_gives_each_row_once(world, keys):
    server, sources, window = world
    mix = [{"dataset": name, "weight": len(rows)} for name, (rows, *_) in sources.items()]
    request = {"mix": mix, "shuffle_window": window, "shards": 3, "remainder": "exact", "columns": ["id"]} | keys
    for replicas in 1, 3:
        info = server.info(**request, replicas=replicas)
        tables = [server.client.do_get(endpoint.ticket).read_all() for endpoint in info.endpoints]
        ids = np.hstack([row for table in tables for row in table["id"].to_pylist()])
        assert sorted(ids) == [row["id"] for rows, *_ in sources.values() for row in rows]
        assert sum(map(len, tables)) == info.total_records


def test_only_a_request_that_names_order_2_or_leaves_it_to_flight_info_gets_it(world):
    server, _, window = world
    request = {"dataset": "big", "shuffle_window": window, "shards": 4, "batch_size": 8, "remainder": "exact"}
    first, second = (expected(world, 0, 4, order=order, replicas=1) for order in (1, 2))
    by_hand = server.steps(**request)
    assert [ids for ids, _ in by_hand] == first != second
    old = by_hand[2][1]["resume"]
    assert not {"version", "replicas"} & old.keys()

    ticket = json.loads(server.info(**request).endpoints[0].ticket.ticket)
    chosen = server.steps(**ticket)
    assert (ticket["order"], ticket["replicas"], [ids for ids, _ in chosen]) == (2, 1, second)
    assert server.steps(**request, resume=chosen[2][1]["resume"]) == chosen[3:]
    assert server.steps(**ticket | {"replicas": 2, "resume": chosen[2][1]["resume"]}) == chosen[3:]
    assert server.steps(**ticket | {"resume": old}) == by_hand[3:]

    stored = {key: value for key, value in ticket.items() if key not in ("order", "replicas")}
    assert server.steps(**json.loads(server.info(**stored).endpoints[0].ticket.ticket)) == by_hand

    one_shard = flight.FlightCallOptions(headers=[(b"flightsrv-one-shard", b"true")])  # as earlier readers ask
    for info in server.info(**request, resume=old), server.client.get_flight_info(command(**request), one_shard):
        assert not {"order", "replicas"} & json.loads(info.endpoints[0].ticket.ticket).keys()
    replay = ["head", "--json", "--server", server.uri, "--step", "1", "--request"]
    for stored, batches in (request, first), (ticket, second):
        rows = json.loads(run(*replay, json.dumps(stored | {"shard": 0, "columns": ["id"]})).stdout)
        assert [row["id"] for row in rows] == batches[1]


def test_within_the_window_the_orders_are_the_same(world):
    request = {"dataset": "middle", "shards": 3, "batch_size": 8, "columns": ["id"]}
    ticket = json.loads(world[0].info(**request, replicas=3).endpoints[0].ticket.ticket)
    assert "replicas" not in ticket
    assert world[0].steps(**ticket) == world[0].steps(**request)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"order": 2}, 'needs "replicas"'),
        ({"replicas": 2}, "is only for"),
        ({"order": 3}, "at most 2"),
        ({"order": 2, "replicas": 0}, "at least 1"),
        ({"resume": {"version": 3}}, "upgrade"),
    ],
)
def test_a_ticket_whose_order_is_unclear_is_refused(world, keys, message):
    with pytest.raises(pa.ArrowInvalid, match=message):
        world[0].steps(dataset="big", shuffle_window=world[2], **keys)


def test_a_state_that_names_no_order_keeps_order_1_in_later_epochs(world):
    uri = world[0].uri
    old = reader(world, uri, order=1)
    read(itertools.islice(old, 6))
    state = old.state_dict()
    assert not {"order", "replicas"} & state.keys()
    rest = expected(world, 0, 4)[6:]
    for keys, later in ({}, {}), ({"order": 2}, {"order": 2, "replicas": 1}):
        resumed = reader(world, uri, **keys)
        resumed.load_state_dict(state)
        for one in resumed, reader(world, uri, resume=state["resume"], **keys):
            assert (read(one), read(one)) == (rest, expected(world, 0, 4, epoch=1, **later))


def test_a_run_keeps_its_number_of_replicas(world):
    addresses = free_addresses(3)
    with cluster(world[0].cache, addresses[:2]) as (a, b):
        readers = [reader(world, server.uri, shard) for shard, server in enumerate([a, b])]
        fresh = readers[0].state_dict()
        assert fresh == readers[1].state_dict()
        assert (fresh["order"], fresh["replicas"]) == (2, 2)
        read(itertools.islice(readers[0], 6))
        middle = readers[0].state_dict()
    two = [expected(world, 0, 4, order=2, replicas=2, epoch=epoch) for epoch in (0, 1)]
    with cluster(world[0].cache, addresses) as (*_, c):
        assert read(readers[0]) == two[1]
        for state, done in (fresh, 0), (middle, 6):
            resumed = reader(world, c.uri)
            with pytest.warns(UserWarning, match="replicas=3"):
                resumed.load_state_dict(state)
            assert (read(resumed), read(resumed)) == (two[0][done:], two[1])
        moved = reader(world, c.uri, replicas=3)
        moved.load_state_dict(middle)
        assert (read(moved), read(moved)) == (two[0][6:], expected(world, 0, 4, order=2, replicas=3, epoch=1))
        back = reader(world, c.uri, order=1, resume=middle["resume"])
        assert (read(back), read(back)) == (two[0][6:], expected(world, 0, 4, epoch=1))


def test_a_fresh_run_fails_while_the_replicas_lists_differ(world):
    addresses, cache = free_addresses(3), world[0].cache
    with cluster(cache, addresses[:1], listed=addresses[:2]) as (a,):
        early = iter(reader(world, a.uri))
        next(early)  # the other replica is away, and so cannot differ
        with cluster(cache, addresses[1:2], listed=addresses) as (b,):
            for server in a, b:
                for use in lambda r: next(iter(r)), lambda r: r.state_dict():
                    with pytest.raises(flightsrv.InputError, match="give every rank replicas=3"):
                        use(reader(world, server.uri))
                assert read(reader(world, server.uri, replicas=3)) == expected(world, 0, 4, order=2, replicas=3)
            with pytest.raises(flightsrv.InputError, match="ranks may disagree"):  # with one that began meanwhile
                read(early)


def test_a_loaders_workers_keep_the_order_of_their_state_in_later_epochs(world):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def loader(**keys):
        dataset = reader(world, world[0].uri, make="make_torch_dataset", **keys)
        return StatefulDataLoader(dataset, batch_size=None, num_workers=2)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torchdata's own
        for keys in {"order": 1}, {"order": 2, "replicas": 2}:
            saved, resumed = loader(**keys), loader()
            read(itertools.islice(saved, 7))
            resumed.load_state_dict(saved.state_dict())
            assert read(resumed) == expected(world, 0, 4, **keys)[7:]
            assert read(resumed) == expected(world, 0, 4, epoch=1, **keys)


def test_replicas_fetch_at_most_one_and_a_half_datasets(world, store, tmp_path_factory):
    local, _, window = world
    with ThreadPoolExecutor(4) as pool:
        files = [path for path in local.cache.rglob("*") if path.is_file() and path.parent.name != "leases"]
        list(pool.map(lambda f: store.write(f"{store.cache}/{f.relative_to(local.cache)}", f.read_bytes()), files))
    sizes = {name: local.action("inspect", dataset=name)["bytes"] for name in ("big", "middle")}
    mix = {"mix": [{"dataset": name, "weight": size} for name, size in sizes.items()]}
    pack, budget = {"column": "tokens", "length": 512}, {"column": "tokens", "budget": 600}

    def rows(endpoint):
        with flight.connect(endpoint.locations[0]) as client:
            return client.do_get(endpoint.ticket).read_all().num_rows

    for replicas, shards, keys in [
        (4, 7, {"dataset": "big", "batch_size": 4}),
        (3, 7, mix | {"batch_size": 4}),
        (3, 5, {"dataset": "big", "batch_size": 1, "pack": pack}),
        (4, 7, {"dataset": "big", "max_tokens": budget, "remainder": "spread"}),
    ]:
        flags = ["--s3-endpoint", store.direct, "--http", "127.0.0.1:0", "--disk-dir", tmp_path_factory.mktemp("disk")]
        with cluster(store.cache, free_addresses(replicas), *flags) as servers, ThreadPoolExecutor(shards) as pool:
            info = servers[0].info(shards=shards, shuffle_window=window, **keys)
            assert sum(pool.map(rows, info.endpoints)) == info.total_records
            size = sum(sizes.values()) if "mix" in keys else sizes["big"]
            fetched = [metrics(server)["fetched_bytes_total"] for server in servers]
            assert 0.8 * size < sum(fetched) <= 1.5 * size, keys
            assert min(fetched) > size / 10
