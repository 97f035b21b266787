"""The request's keys, through a stock pyarrow client."""

import json

import model
import pyarrow as pa
import pyarrow.flight as flight
import pytest
from harness import Server, command

ROWS = 103
REMAINDERS = ["repeat", "drop", "mask", "exact"]


def numbered(rows):
    kind = pa.list_(pa.float32(), 2)
    return pa.table(
        {
            "id": pa.array(range(rows), pa.int64()),
            "pair": pa.array([[i, -i] for i in range(rows)], kind),
            "boxes": pa.array([[[i, i]] * (i % 3) for i in range(rows)], pa.list_(kind)),
        }
    )


@pytest.fixture(scope="module", autouse=True)
def dataset(server):
    return server.upload(numbered(ROWS), name="d")["id"]


def ids(server, **request):
    return [i for batch, _ in server.steps(**{"dataset": "d", **request}) for i in batch]


@pytest.mark.parametrize(("rows", "seed", "epoch"), [(ROWS, 0, 0), (ROWS, 0, 1), (5000, 2**64 - 1, 7)])
def test_the_order_is_the_documented_one(server, rows, seed, epoch):
    dataset = server.upload(numbered(rows))["id"]
    want = model.permuted(range(rows), model.key_of(rows, seed, epoch))
    assert ids(server, dataset=dataset, seed=seed, epoch=epoch) == want


@pytest.mark.parametrize("gather_order", [False, True])
def test_the_seeds_are_the_documented_ones(server, gather_order):
    key, order = model.derive(model.derive(2**64 - 1, -6), 7), ids(server, seed=2**64 - 1, epoch=7)
    want = {id: model.derive(model.derive(key, position), 0) >> 1 for position, id in enumerate(order)}
    request = {"dataset": "d", "seed": 2**64 - 1, "epoch": 7, "row_seed": True, "gather_order": gather_order}
    for shard in range(3):
        ticket = request | {"shards": 3, "shard": shard, "batch_size": 17, "columns": ["id"], "remainder": "spread"}
        rows = server.get(**ticket).read_all().to_pylist()
        assert [row["_seed"] for row in rows] == [want[row["id"]] for row in rows] != []


@pytest.mark.parametrize("remainder", REMAINDERS)
@pytest.mark.parametrize(("shards", "batch_size"), [(1, 10), (4, 5), (3, 34), (8, 200)])
def test_shards_take_turns_and_get_equal_steps(server, remainder, shards, batch_size):
    order = ids(server)
    step_rows = shards * batch_size
    length = {
        "repeat": -(-ROWS // shards) * shards,
        "drop": ROWS // step_rows * step_rows,
        "mask": -(-ROWS // step_rows) * step_rows,
        "exact": ROWS,
    }[remainder]
    info = server.info(dataset="d", shards=shards, batch_size=batch_size, remainder=remainder)
    assert (len(info.endpoints), info.total_records) == (shards, length)
    for shard, endpoint in enumerate(info.endpoints):
        reader = server.client.do_get(endpoint.ticket)
        assert reader.schema.equals(info.schema, check_metadata=True)
        batches = [chunk.data for chunk in reader]
        assert len(batches) == json.loads(info.app_metadata)["steps"] == -(-length // step_rows)
        assert all(batch.num_rows == batch_size for batch in batches[:-1])
        table, positions = pa.Table.from_batches(batches, info.schema), range(shard, length, shards)
        assert table["id"].to_pylist() == [order[p % ROWS] for p in positions]
        if remainder == "mask":
            assert table["_valid"].to_pylist() == [p < ROWS for p in positions]


@pytest.mark.parametrize("keys", [{}, {"shuffle": False}, {"shuffle_window": 500}])
def test_resume_on_other_shards_and_batch_sizes(server, keys):
    seen, resume, step = [], None, 0
    for shards, batch_size, stop in [(2, 4, 3), (5, 3, 2), (3, 7, None)]:
        request = {"dataset": "d", "shards": shards, "batch_size": batch_size, "remainder": "exact", **keys}
        streams = [server.steps(**request, shard=shard, resume=resume) for shard in range(shards)]
        assert json.loads(server.info(**request, resume=resume).app_metadata)["steps"] == len(streams[0])
        for batches in list(zip(*streams, strict=True))[:stop]:
            (metadata,) = {json.dumps(metadata) for _, metadata in batches}
            assert json.loads(metadata)["step"] == step
            seen += [batch[i] for i in range(batch_size) for batch, _ in batches if i < len(batch)]
            resume, step = json.loads(metadata)["resume"], step + 1
    assert seen == ids(server, **keys)
    assert ids(server, resume=resume, **keys) == []


@pytest.mark.parametrize("remainder", REMAINDERS)
def test_the_last_resume_gives_an_empty_stream(server, remainder):
    _, last = server.steps(dataset="d", shards=4, batch_size=10, remainder=remainder)[-1]
    assert ids(server, resume=last["resume"], batch_size=1, remainder=remainder) == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "seed"),
        ({"epoch": 1}, "epoch"),
        ({"shuffle": False}, "shuffle"),
        ({"shuffle_window": 9}, "window"),
    ],
)
def test_resume_is_refused_for_another_order(server, change, cause):
    _, first = server.steps(dataset="d", batch_size=10)[0]
    with pytest.raises(pa.ArrowInvalid, match=cause):
        ids(server, resume=first["resume"], **change)


def test_resume_after_the_name_has_moved(server):
    old = server.upload(numbered(20), name="moving")["id"]
    ticket = server.info(dataset="moving").endpoints[0].ticket
    _, first = server.steps(dataset="moving", batch_size=5)[0]
    server.upload(numbered(21), name="moving")
    with pytest.raises(pa.ArrowInvalid, match=old):
        server.steps(dataset="moving", resume=first["resume"])
    assert len(ids(server, dataset=old, resume=first["resume"])) == 15
    assert server.client.do_get(ticket).read_all().num_rows == 20


@pytest.mark.parametrize(
    ("batches", "picked"),
    [
        ({"start": 1, "stride": 3}, slice(1, None, 3)),
        ({"start": 4, "count": 2}, slice(4, 6)),
        ({"start": 0, "stride": 1, "count": None}, slice(None)),
        ({"count": 0}, slice(0)),
        ({"start": 2**63 - 1, "stride": 2**63 - 1}, slice(0)),
    ],
)
def test_batches_picks_steps(server, batches, picked):
    want = server.steps(dataset="d", batch_size=10)[picked]
    assert server.steps(dataset="d", batch_size=10, batches=batches) == want
    assert json.loads(server.info(dataset="d", batch_size=10, batches=batches).app_metadata)["steps"] == len(want)


def test_columns_are_chosen_and_ordered(server):
    got = server.read("d", shuffle=True, columns=["boxes", "id"])
    assert (got.column_names, got["id"].to_pylist()) == (["boxes", "id"], ids(server))


@pytest.mark.parametrize("rows", [0, 3])
@pytest.mark.parametrize("remainder", REMAINDERS)
def test_fewer_rows_than_shards_keep_the_schema(server, rows, remainder):
    request = {"dataset": server.upload(numbered(rows))["id"], "shards": 8, "batch_size": 2, "remainder": remainder}
    schema = server.client.get_schema(command(**request)).schema
    assert schema.field("pair").type == pa.fixed_shape_tensor(pa.float32(), [2])
    sizes = []
    for shard in range(8):
        reader = server.get(**request, shard=shard)
        assert reader.schema.equals(schema, check_metadata=True)
        batches = [chunk.data for chunk in reader]
        for batch in batches:
            batch.validate(full=True)
        sizes.append([batch.num_rows for batch in batches])
    want = {"repeat": [[1]] * 8, "drop": [[]] * 8, "mask": [[2]] * 8, "exact": [[1]] * 3 + [[0]] * 5}
    assert sizes == (want[remainder] if rows else [[]] * 8)


def test_a_ticket_spells_out_every_default(server, dataset):
    ticket = json.loads(server.info(dataset=dataset[:10], shards=2).endpoints[1].ticket.ticket)
    assert 20_000 < ticket.pop("batch_size") < 50_000  # about 1 MiB of 28-byte rows
    assert ticket == {
        "dataset": dataset,
        "epoch": 0,
        "seed": 0,
        "shuffle": True,
        "shuffle_window": 16 << 30,
        "order": 2,
        "shards": 2,
        "shard": 1,
        "remainder": "repeat",
        "resume": None,
        "batches": {"start": 0, "stride": 1, "count": None},
        "columns": ["id", "pair", "boxes"],
    }


def test_a_path_is_the_whole_dataset_in_stored_order(server, dataset):
    path = flight.FlightDescriptor.for_path("d")
    (listed,) = [info for info in server.client.list_flights() if info.descriptor == path]
    for info in (listed, server.client.get_flight_info(path)):
        assert info.total_records == ROWS
        assert info.schema.metadata == {b"flightsrv.dataset": dataset.encode()}
        assert info.schema.equals(server.client.get_schema(path).schema, check_metadata=True)
        assert server.client.do_get(info.endpoints[0].ticket).read_all()["id"].to_pylist() == list(range(ROWS))


def test_a_ticket_survives_a_restart_and_a_moved_cache(cache, tmp_path):
    with Server(cache) as first:
        first.upload(numbered(50), name="d")
        ticket = first.info(dataset="d", epoch=3, shards=2, batch_size=8).endpoints[1].ticket
        want = first.client.do_get(ticket).read_all()
    with Server(cache.rename(tmp_path / "moved")) as second:
        assert second.client.do_get(ticket).read_all().equals(want, check_metadata=True)
