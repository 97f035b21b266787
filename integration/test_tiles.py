"""Epochs that are planned by tiles give what the model gives, and their plans are saved in the cache."""

import itertools
import json
import random
import shutil
from types import SimpleNamespace

import model_tiles
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import Server, run, warm

FILES, FILE_ROWS = 64, 250
PACK = {"pack": {"column": "tokens", "length": 16}}
CUT = {"pack": {"column": "tokens", "length": 16, "cut": True}}
BUDGET = {"max_tokens": {"column": "tokens", "budget": 24, "multiple": 1}}
FILTERS = {"id % 3 > 0 and label != 2": lambda row: row["id"] % 3 > 0 and row["label"] != 2}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Is a cache, and the rows and blocks of its dataset, which is sorted by label."""
    folder, rng = tmp_path_factory.mktemp("tiles"), random.Random(0)
    rows = [
        {"id": i, "label": int((i / 400) ** 0.5), "w": rng.choice([0, 0.1, 3]), "tokens": [1] * rng.randint(0, 12)}
        for i in range(FILES * FILE_ROWS)
    ]
    (folder / "d").mkdir()
    table = pa.Table.from_pylist(rows)
    for i in range(FILES):
        pq.write_table(table.slice(i * FILE_ROWS, FILE_ROWS), folder / "d" / f"{i:02}.parquet")
    manifest = json.loads(
        (folder / "cache/manifests" / f"{warm(folder / 'cache', folder / 'd')['id']}.json").read_text()
    )
    sizes = [block["bytes"] for part in manifest["parts"] for block in part["blocks"]]
    assert len(sizes) == FILES
    return folder / "cache", rows, [(i * FILE_ROWS, (i + 1) * FILE_ROWS, size) for i, size in enumerate(sizes)]


@pytest.fixture(scope="module")
def server(stored, tmp_path_factory):
    with Server(shutil.copytree(stored[0], tmp_path_factory.mktemp("served") / "cache")) as running:
        yield running


@pytest.fixture
def cache(stored, tmp_path):
    return shutil.copytree(stored[0], tmp_path / "cache")


def request_of(stored, **keys):
    window = sum(size for *_, size in stored[2]) // 4
    return {
        "dataset": "d",
        "order": 2,
        "replicas": 1,
        "shuffle": True,
        "shuffle_window": window,
        "seed": 7,
        "epoch": 1,
    } | keys


def groups_of(server, request):
    """Returns the ids of each packed row or batch, in the order of their positions."""
    if "pack" in request:
        return server.get(**request, batch_size=4096, columns=["id"]).read_all()["id"].to_pylist()
    return [chunk.data["id"].to_pylist() for chunk in server.get(**request, columns=["id"])]


def modelled(stored, request):
    tests = [FILTERS[request["filter"]]] if "filter" in request else []
    assert model_tiles.is_tiled(request, [(*stored[1:], tests)])
    epoch = model_tiles.Epoch(request, [(*stored[1:], tests)])
    return [[row for _, row, _ in position.pieces] for position in epoch.positions]


@pytest.mark.parametrize(
    "keys",
    [
        PACK,
        CUT | {"replicas": 2},
        BUDGET | {"filter": next(iter(FILTERS))},
        PACK | {"replicas": 3, "epoch_length": 20_000, "split": {"column": "id", "fractions": [0.5, 0.5], "index": 1}},
        PACK | {"balance": "label", "equal_epochs": True},
        BUDGET | {"weights": "w", "replicas": 2, "epoch_length": 9000},
    ],
)
def test_tiles_give_what_the_model_gives(stored, server, keys):
    request = request_of(stored, **keys)
    assert groups_of(server, request) == modelled(stored, request)


def test_a_tile_of_several_pools_gives_what_the_model_gives(server):
    lengths = np.random.default_rng(0).integers(1, 9, 2**18 + 9)
    offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    table = pa.table(
        {"id": np.arange(len(lengths)), "tokens": pa.ListArray.from_arrays(offsets, np.zeros(offsets[-1], np.int8))}
    )
    found = server.upload(table)
    manifest = json.loads((server.cache / "manifests" / f"{found['id']}.json").read_text())
    ((block,),) = (part["blocks"] for part in manifest["parts"])
    stored = None, [{"tokens": range(n)} for n in lengths.tolist()], [(0, len(lengths), block["bytes"])]
    request = request_of(stored, dataset=found["id"], pack={"column": "tokens", "length": 64})
    assert groups_of(server, request) == modelled(stored, request)


@pytest.mark.parametrize("keys", [{"shuffle": False}, {"shuffle_window": 2**30}])
def test_a_long_epoch_is_tiled_within_its_window_too(stored, server, keys):
    request = request_of(stored, **PACK, **keys)
    first = server.get(**request, epoch_length=2**40, batch_size=100, batches={"count": 1}).read_all()["id"].to_pylist()
    source = model_tiles.Epoch(request | {"epoch_length": 1}, [(*stored[1:], [])]).sources[0]
    assert first == [[row for _, row, _ in group] for group in source.lap(0, source.count(1))[:100]]


@pytest.mark.parametrize("keys", [PACK, BUDGET, {"max_tokens": {"column": "tokens", "with": ["again"], "budget": 40}}])
def test_every_epoch_has_each_row_once_in_as_many_steps(stored, server, keys):
    tokens = [row["tokens"] for row in stored[1][:3000]]
    table = pa.table({"id": range(len(tokens)), "tokens": tokens, "again": tokens[::-1]})
    dataset = server.upload(table)["id"] if "with" in keys.get("max_tokens", {}) else "d"
    request = request_of(stored, **keys, dataset=dataset, shuffle_window=10_000)
    epochs = [groups_of(server, request | {"epoch": epoch, "seed": epoch}) for epoch in range(2)]
    for groups in epochs:
        assert sorted(row for group in groups for row in group) == list(
            range(len(stored[1] if dataset == "d" else table))
        )
    assert len(epochs[0]) == len(epochs[1])
    first, second = ({frozenset(group) for group in groups if len(group) > 2} for groups in epochs)
    assert len(first & second) < len(first) / 10
    assert "steps_vary" not in json.loads(server.info(**request).app_metadata)


def test_tiles_pack_as_densely_and_mix_as_well_as_order_1(stored, server):
    request = request_of(stored, **PACK)
    tiled = groups_of(server, request)
    listed = groups_of(server, {key: value for key, value in request.items() if key != "replicas"} | {"order": 1})

    def blocks_in_a_batch(groups):
        batches = (groups[i : i + 16] for i in range(0, len(groups), 16))
        return np.mean([len({row // FILE_ROWS for group in batch for row in group}) for batch in batches])

    assert len(tiled) <= len(listed)
    assert blocks_in_a_batch(tiled) >= 0.9 * blocks_in_a_batch(listed)


def test_balance_of_a_long_epoch_draws_each_class_equally(stored, server):
    request = request_of(stored, balance="label", epoch_length=2**23 + 1, columns=["label"], batch_size=2**16)
    counts = np.bincount(server.get(**request).read_all()["label"])
    tiles = 5
    assert counts.sum() == 2**23 + 1
    assert np.abs(counts - counts.mean()).max() <= 2 * tiles

    epoch = SimpleNamespace(
        request=request, seed=7, epoch=1, lanes=1, length=2**23 + 1, blocks=[stored[2]], is_windowed=lambda _: True
    )
    tape = model_tiles.Source(epoch, 0, *stored[1:], []).tape(0, epoch.length)
    first = server.get(**request | {"columns": ["id"], "batches": {"count": 1}}).read_all()["id"].to_pylist()
    assert first == [row for ((_, row, _),) in itertools.islice(tape, 2**16)]


def test_tiles_that_outgrow_the_disk_are_refused(tmp_path):
    (tmp_path / "d").mkdir()
    for i in range(40):
        table = pa.table({"tokens": [[i] * (1 + row % 2) for row in range(1000)], "wide": [bytes(1000)] * 1000})
        pq.write_table(table, tmp_path / "d" / f"{i:02}.parquet")
    warm(tmp_path / "cache", tmp_path / "d", "--compression", "zstd")
    with Server(tmp_path / "cache", "--disk", "32MiB", "--disk-dir", tmp_path / "disk") as small:
        request = {"dataset": "d", "shuffle_window": 8 << 20}
        assert small.info(**request, **BUDGET).total_records == 40_000
        with pytest.raises(pa.ArrowInvalid, match="lower the budget"):
            small.info(**request, max_tokens={"column": "tokens", "budget": 2000})


def test_a_bad_row_is_named_before_the_first_batch(stored, server):
    bad = [row["id"] for row in stored[1] if len(row["tokens"]) > 11 and row["id"] >= 9000]
    request = request_of(stored, pack={"column": "tokens", "length": 11}, filter=f"id >= 9000 and id <= {bad[0]}")
    with pytest.raises(pa.ArrowInvalid, match=f"in row {bad[0]}, "):
        server.info(**request)


def test_a_split_by_row_counts_the_rows_of_the_dataset(stored, server):
    def chosen(column):
        split = {"column": column, "fractions": [0.1, 0.9], "index": 0}
        return groups_of(server, request_of(stored, **PACK, split=split))

    assert chosen("_row") == chosen("id")


@pytest.mark.parametrize(
    "keys", [PACK, {"balance": "label", **PACK}, {"filter": "id % 2 == 0", "order": 1, "replicas": None}]
)
def test_a_later_server_reads_no_row_to_plan(stored, cache, keys):
    request = request_of(stored, **keys)
    with Server(cache) as first:
        planned = first.info(**request)
    (cache / "parts").rename(cache / "away")
    with Server(cache) as later:
        other = {} if "balance" in keys else {"seed": 8, "epoch": 5}
        assert later.info(**request | other).app_metadata == planned.app_metadata
        with pytest.raises(pa.ArrowException):  # another request does need them
            later.info(**request | {"filter": "id > 5"})


def test_a_damaged_plan_is_made_again_and_goes_with_its_dataset(stored, cache):
    request = request_of(stored, **PACK)
    with Server(cache) as first:
        groups = groups_of(first, request)
    (plan,) = (cache / "plans").iterdir()
    good = plan.read_bytes()
    plan.unlink()
    plan.write_bytes(good.replace(b'"groups":[', b'"groups":[1'))
    with Server(cache) as later:
        assert groups_of(later, request) == groups
    assert plan.read_bytes() == good
    run("rm", "d", "--cache", cache)
    assert not list((cache / "plans").iterdir())
