"""What the first release stored opens whole, and gives the same epochs."""

import json
import shutil
from pathlib import Path

import pyarrow.flight as flight
import pytest
from harness import Server, ask, values

FROZEN = Path(__file__).parent / "format1"
ORDERS = Path(__file__).parent / "orders1"


def golden(name):
    return [json.loads(line) for line in (FROZEN / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()]


@pytest.fixture(params=["folder", "bucket"])
def frozen(request, cache, store):
    if request.param == "folder":
        return shutil.copytree(FROZEN / "cache", cache)
    for path in filter(Path.is_file, (FROZEN / "cache").rglob("*")):
        store.write(f"{store.cache}/{path.relative_to(FROZEN / 'cache')}", path.read_bytes())
    return store.cache


def test_its_datasets_open_whole(frozen):
    want = golden("datasets")
    assert ask(frozen, "verify") | {"bytes": 0} == {"datasets": 3, "parts": 9, "bytes": 0, "damage": []}
    assert ask(frozen, "gc")["freed"] == 0
    with Server(frozen) as server:
        for listed, dataset in zip(server.action("ls"), want, strict=True):
            table = server.read(listed["id"])
            assert dataset == {
                "id": listed["id"],
                "name": listed["name"],
                "pinned": listed.get("pinned", False),
                "types": [str(field.type) for field in table.schema],
                "values": json.loads(json.dumps({n: values(table[n]) for n in table.column_names}, default=str)),
            }
        assert server.action("inspect", dataset="rows")["origin"]["sources"] == ["/data/rows"]
    assert [d["names"] for d in ask(frozen, "gc", "--max-size", 0, "--grace", "0s")["deleted"]] == [["packed"]]


def test_lengths_are_read_from_blocks_whose_guides_have_no_checksum_of_their_own(frozen):
    with Server(frozen) as server:
        for dataset in golden("datasets"):
            for name, column in dataset["values"].items():
                if any(isinstance(value, list) for value in column):
                    kept = server.read(dataset["id"], filter=f"len({name}) > 1", row_index=True)["_row"].to_pylist()
                    assert kept == [i for i, value in enumerate(column) if len(value or ()) > 1]


def test_its_tickets_and_resume_points_give_the_same_batches(frozen):
    with Server(frozen) as server:
        for stream in golden("streams"):
            assert [ids for ids, _ in server.steps(**stream["ticket"])] == stream["ids"]
            resumed = stream["ticket"] | {"resume": stream["resume"]}
            assert [ids for ids, _ in server.steps(**resumed)] == stream["ids"][1:]


@pytest.mark.parametrize(("folder", "data"), [("orders1",) * 2, ("orders2", "orders1"), ("orders_version2",) * 2])
def test_a_stored_ticket_of_any_kind_of_plan_gives_the_same_batches(cache, folder, data):
    got, want = {}, {}
    with Server(shutil.copytree(ORDERS.with_name(data) / "cache", cache)) as server:
        for stream in (ORDERS.with_name(folder) / "streams.txt").read_bytes().split(b"\n\n"):
            name, ticket, batches = stream.splitlines()
            reader = server.client.do_get(flight.Ticket(ticket))
            chunks = list(reader)
            got[name] = {column: [values(chunk.data[column]) for chunk in chunks] for column in reader.schema.names}
            got[name]["step"] = [json.loads(chunk.app_metadata.to_pybytes())["step"] for chunk in chunks]
            want[name] = json.loads(batches)
    assert got == want
