"""Datasets whose manifests have pages."""

import shutil
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.flight as flight
import pyarrow.parquet as pq
import pytest
from harness import ROOT, Server, ask, run

import flightsrv

FROZEN = Path(__file__).parent / "format3" / "cache"
IDS = list(range(200))
PARTS = 20_008  # more than a description lists


@pytest.fixture(params=["folder", "bucket"])
def frozen(request, cache, store):
    if request.param == "folder":
        return shutil.copytree(FROZEN, cache)
    for path in filter(Path.is_file, FROZEN.rglob("*")):
        store.write(f"{store.cache}/{path.relative_to(FROZEN)}", path.read_bytes())
    return store.cache


def test_a_copy_of_the_frozen_cache_opens_whole(frozen):
    assert ask(frozen, "verify")["damage"] == []
    assert ask(frozen, "gc")["freed"] == 0
    with Server(frozen) as server:
        assert server.read("mapped").to_pydict() == {"id": IDS, "triple": [3 * i for i in IDS]}
        shuffled = server.read("mapped", shuffle=True, shuffle_window=500, batch_size=16, filter="triple > 29")
        assert shuffled["id"].to_pylist() != IDS[10:]
        assert shuffled.sort_by("id").to_pydict() == {"id": IDS[10:], "triple": [3 * i for i in IDS[10:]]}
    assert ask(frozen, "rm", "mapped")["deleted"]
    assert ask(frozen, "gc")["freed"] == 0
    assert ask(frozen, "verify") | {"bytes": 0} == {
        "datasets": 1,
        "parts": len(ask(frozen, "inspect", "rows")["file_urls"]),
        "bytes": 0,
        "damage": [],
    }


def test_pages_go_with_their_last_dataset(cache):
    shutil.copytree(FROZEN, cache)
    urls = ask(cache, "inspect", "rows")["file_urls"]
    assert pa.concat_tables(map(pq.read_table, urls))["id"].to_pylist() == IDS
    for name in ("rows", "mapped"):
        ask(cache, "rm", name)
    assert [*cache.glob("pages/*"), *cache.glob("parts/*")] == []


def test_a_damaged_page_is_named(cache):
    shutil.copytree(FROZEN, cache)
    page = min(cache.glob("pages/*"))
    page.write_bytes(page.read_bytes()[::-1])
    parts = sorted(cache.glob("parts/*"))
    (damage,) = ask(cache, "verify", status=1)["damage"]
    assert damage["file"] == f"pages/{page.name}"
    assert page.name in run("gc", "--cache", cache, status=1).stderr
    assert sorted(cache.glob("parts/*")) == parts
    with Server(cache) as server, pytest.raises(flight.FlightError, match=page.name):
        server.read("mapped")


def test_a_dataset_of_many_parts_is_listed_and_read(cache, tmp_path):
    shutil.copytree(FROZEN, cache)
    program = tmp_path / "scalemodel"
    subprocess.run(["go", "build", "-o", program, "./bench/scalemodel"], cwd=ROOT, check=True)
    subprocess.run([program, f"-cache={cache}", "-from=rows", "-name=many", f"-parts={PARTS}"], check=True)
    described = ask(cache, "inspect", "many")
    assert "file_urls" not in described
    assert described["unlisted_files"]["count"] == PARTS
    urls = ask(cache, "inspect", "many", "--files")["file_urls"]
    assert len(set(urls)) == PARTS
    assert urls[-1] in run("inspect", "many", "--files", "--cache", cache).stdout

    with Server(cache) as server:
        data = flightsrv.open("many", server=server.uri)
        assert data.file_urls == urls
        rows = [len(data) - 1, 0, len(data) // 2]
        assert data[rows] == [{"id": row % 200} for row in rows]


def test_a_paged_dataset_is_mapped(cache):
    with Server(shutil.copytree(FROZEN, cache)) as server:
        data = flightsrv.open("mapped", server=server.uri)
        mapped = data.map(lambda batch: {"sum": [i + 1 for i in batch["triple"]]}, batch_size=200, workers=0)
        assert mapped.column_groups[:2] == data.column_groups
        assert list(mapped) == [{"id": i, "triple": 3 * i, "sum": 3 * i + 1} for i in IDS]
