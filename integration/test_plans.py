"""Random combinations of all the stages give what a plain model gives, on any shards and from any resume point."""

import json
import math
import random

import model
import model_tiles
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import Server, shape_of, values, warm

FILTERS = {
    "id % 3 != 0": lambda row: row["id"] % 3 != 0,
    "label in ['a', 'c'] or len(tokens) > 5": lambda row: row["label"] != "b" or len(row["tokens"] or ()) > 5,
    "note != null and not score > 6": lambda row: row["note"] is not None and row["score"] <= 6,
    "len(tokens) <= 6": lambda row: row["tokens"] is not None and len(row["tokens"]) <= 6,
    "id < 0": lambda row: False,
}
LONGEST = 9


def make_rows(rng, count):
    rows, time = [], 0
    for i in range(count):
        tokens = None if rng.random() < 0.05 else [rng.randrange(1, 200) for _ in range(rng.randint(0, LONGEST))]
        time += rng.choice([1, 1, 1, 2, 5])
        rows.append(
            {
                "id": i,
                "series": i // 17,
                "time": time,
                "label": rng.choice("aaaabbc"),
                "score": rng.randrange(1, 10) if i % 11 else 0,
                "note": rng.choice([None, "", "é", "word"]),
                "tokens": tokens,
                "targets": tokens and [-token for token in tokens],
                "grid": [[rng.choice([None, 1, 2, 3]) for _ in range(rng.randint(0, 3))] for _ in range(i % 4)],
                "pixels": [i % 251, 1, 2, 3, 4, 5],
            }
        )
    return rows


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Is a server, and each dataset's rows and blocks. They differ in dtypes and storage, and have many blocks."""
    folder, datasets = tmp_path_factory.mktemp("plans"), {}
    for name, files, token, compression in [
        ("a", 9, pa.int32(), "none"),
        ("b", 3, pa.uint8(), "zstd"),
        ("c", 64, pa.int64(), "none"),
    ]:
        rows = make_rows(random.Random(name), files * 13)
        table = pa.Table.from_pylist(rows)
        for column, kind in [("tokens", pa.list_(token)), ("pixels", pa.list_(pa.uint8()))]:
            table = table.set_column(table.column_names.index(column), column, table[column].cast(kind))
        (folder / name).mkdir()
        for i in range(files):
            pq.write_table(table.slice(13 * i, 13), folder / name / f"{i:02}.parquet")
        found = warm(folder / "cache", folder / name, "--compression", compression)
        manifest = json.loads((folder / "cache" / "manifests" / f"{found['id']}.json").read_text())
        datasets[name] = rows, [(13 * i, 13 * i + 13, p["blocks"][0]["bytes"]) for i, p in enumerate(manifest["parts"])]
    with Server(folder / "cache", "--disk-dir", folder / "disk") as server:
        yield server, datasets


def draw_request(rng):
    def chance(p):
        return rng.random() < p

    request = {
        "seed": rng.randrange(2**64),
        "epoch": rng.randrange(3),
        "shuffle": chance(0.85),
        "row_index": chance(0.5),
    }
    if chance(0.4):
        request["mix"] = [{"dataset": rng.choice("aabbc")} for _ in range(rng.randint(1, 4))]
        for source in request["mix"]:
            source |= {"filter": rng.choice(list(FILTERS)[:-1])} if chance(0.3) else {}
        reweigh(rng, request)
    else:
        request["dataset"] = rng.choice("aaabc")
        request |= rng.choice([{}, {}, {"balance": "label"}, {"weights": "score"}])
    optional = {
        "shuffle_window": 2 ** rng.randint(12, 17) * 3 // 2,
        "filter": rng.choice(list(FILTERS)[: -1 if "mix" in request else None]),
        "split": {"column": "series", "fractions": [0.1, 0.9], "index": 1},
        "epoch_length": rng.choice([1, 7, 150, 900]),
    }
    request |= {key: value for key, value in optional.items() if chance(0.3)}
    pads = {
        "grid": rng.choice([{}, {"length": [3, None], "multiple": [None, 2]}, {"length": [2, 2], "truncate": True}])
    }
    match rng.choice(["rows", "ngram", "pack", "pack", "max_tokens"]):
        case "rows":
            pads["tokens"] = rng.choice(
                [{"value": 7}, {"multiple": 4}, {"length": 12}, {"length": 3, "truncate": True}]
            )
        case "ngram":
            request["ngram"] = {"length": rng.randint(1, 3), "stride": rng.randint(1, 4)}
            request["ngram"] |= {"group": "series"} if "split" in request or chance(0.5) else {}
            request["ngram"] |= {"time": "time", "max_gap": 2} if chance(0.5) else {}
            pads["tokens"] = {"value": 7}
        case "pack":
            how = rng.choice(
                [{"length": 9}, {"length": 30}, {"length": 4, "cut": True}, {"length": 4, "truncate": True}]
            )
            request["pack"] = {"column": "tokens", "value": 255, **how} | (
                {"with": rng.choice([["targets"], {"targets": -100}])} if chance(0.5) else {}
            )
            pads = {"id": {"value": -1}}
        case "max_tokens":
            multiple = rng.choice([1, 3])
            request["max_tokens"] = {"column": "tokens", "budget": rng.choice([9, 40]), "multiple": multiple}
            pads["tokens"] = {"multiple": multiple}
    request["pad"] = {name: pad for name, pad in pads.items() if chance(0.6)}
    transforms = [
        {"fill_nulls": {"note": "none", "grid": 9}},
        {"cast": {"score": "float32", "tokens": "int64"}},
        {"rename": {"label": "class"}},
        {"drop": ["time"]},
        *([] if "pack" in request or "ngram" in request else [{"reshape": {"pixels": [None, 3]}}]),
    ]
    request["transforms"] = rng.sample(transforms, rng.randint(0, 3)) + [{"as_bytes": ["note"]}] * chance(0.3)
    return request


def reweigh(rng, request):
    weights = [rng.choice([0, 0.1, 0.7, 1, 3]) for _ in request["mix"]]
    weights[rng.randrange(len(weights))] = 1
    request["mix"] = [source | {"weight": weight} for source, weight in zip(request["mix"], weights, strict=True)]
    return weights


def served_rows(epoch, position):
    """Returns the rows that one position gives, before transforms and padding."""
    request = epoch.request

    def stored(source, i):
        indexes = {"_row": i} | ({"_source": source} if "mix" in request else {})
        return epoch.tables[source][i] | (indexes if request["row_index"] else {})

    rows = [stored(source, i) for source, i, _ in position.pieces]
    if ngram := request.get("ngram"):
        ((source, first, _),) = position.pieces
        return [{name: [stored(source, first + i)[name] for i in range(ngram["length"])] for name in rows[0]}]
    if not (pack := request.get("pack")):
        return rows
    packed = {name: [row[name] for row in rows] for name in rows[0]}
    kept, room = [], pack["length"]  # each token's segment, position and index in its sequence
    for segment, (row, (*_, skip)) in enumerate(zip(rows, position.pieces, strict=True), 1):
        taken = range(skip, len(row["tokens"] or ()))[:room]
        kept += [(segment, place, i) for place, i in enumerate(taken)]
        room -= max(len(taken), 1)
    spare = pack["length"] - len(kept)
    fillers = dict.fromkeys(pack["with"], 0) if isinstance(pack.get("with"), list) else pack.get("with", {})
    for name, filler in ({"tokens": 255} | fillers).items():
        packed[name] = [rows[s - 1][name][i] for s, _, i in kept] + [filler] * spare
    packed["tokens_segment_ids"] = [segment for segment, *_ in kept] + [0] * spare
    packed["tokens_positions"] = [place for _, place, _ in kept] + [0] * spare
    return [packed]


def filled(value, rank, filler):
    if rank == 0:
        return filler if value is None else value
    return [filled(inner, rank - 1, filler) for inner in value or ()]


def as_bytes(value):
    if isinstance(value, list):
        return list(map(as_bytes, value))
    return None if value is None else list(value.encode())


def transformed(row, transforms, outer):
    for transform in transforms:
        if "fill_nulls" in transform:
            row = row | {"note": filled(row["note"], outer, "none"), "grid": filled(row["grid"], outer + 2, 9)}
        elif "rename" in transform:
            row = {"class" if name == "label" else name: value for name, value in row.items()}
        elif "drop" in transform:
            row = {name: value for name, value in row.items() if name != "time"}
        elif "reshape" in transform:
            row = row | {"pixels": [row["pixels"][:3], row["pixels"][3:]]}
        elif "as_bytes" in transform:
            row = row | {"note": as_bytes(row["note"])}
    return row


def pad_column(rows, name, pad, window, dynamic):

    def listed(sizes):
        return sizes if isinstance(sizes, list) else [sizes] * dynamic

    def lists(value, sizes):
        return (
            [value or []] if not sizes else [x for inner in (value or [])[: sizes[0]] for x in lists(inner, sizes[1:])]
        )

    def padded(value, sizes):
        if not sizes:
            return value
        kept = [padded(inner, sizes[1:]) for inner in (value or [])[: sizes[0]]]
        return kept + [padded(None if sizes[1:] else pad.get("value", 0), sizes[1:])] * (sizes[0] - len(kept))

    values = [value for row in rows for value in (row[name] if window else [row[name]])]
    sizes, lengths = [], [[] for _ in values]
    for fixed, multiple in zip(listed(pad.get("length")), listed(pad.get("multiple")), strict=True):
        longest = [min(max(map(len, lists(value, sizes)), default=0), fixed or 99) for value in values]
        sizes.append(fixed or -(-max(longest, default=0) // (multiple or 1)) * (multiple or 1))
        lengths = [[*before, n] for before, n in zip(lengths, longest, strict=True)]
    columns = {
        name: [padded(v, sizes) for v in values],
        f"{name}_length": [n if dynamic > 1 else n[0] for n in lengths],
    }
    for i, row in enumerate(rows):
        row |= {key: column[i * window : (i + 1) * window] if window else column[i] for key, column in columns.items()}


def expected_batch(epoch, batch, remainder):
    request = epoch.request
    outer = int("ngram" in request or "pack" in request)
    rows = [
        transformed(row, request["transforms"], outer) | ({"_valid": genuine} if remainder == "mask" else {})
        for position, genuine in batch
        for row in served_rows(epoch, position)
    ]
    for name, pad in request["pad"].items():
        pad_column(rows, name, pad, request.get("ngram", {}).get("length"), 1 + (name == "grid"))
    return rows


def rows_of(batch):
    batch.validate(full=True)
    columns = {name: values(batch[name]) for name in batch.schema.names}
    for field in batch.schema:
        level, bounds = columns[field.name], field.metadata.get(b"flightsrv.max_shape")
        for size, bound in zip(shape_of(field), json.loads(bounds) if bounds else shape_of(field), strict=True):
            most = math.inf if bound is None and field.name == "note" else bound
            assert all(len(value) == size or (size is None and len(value) <= most) for value in level if value)
            level = [inner for value in level for inner in value or ()]
    return [{name: column[i] for name, column in columns.items()} for i in range(batch.num_rows)]


@pytest.mark.parametrize("seed", range(190))
def test_any_plan_gives_what_the_model_gives(world, seed):
    (server, datasets), rng = world, random.Random(seed)
    request = draw_request(rng) | rng.choice([{"order": 1}, {"order": 2, "replicas": rng.choice([1, 2, 3, 5])}])
    while seed >= 150 and not (request.get("order") == 2 and request.keys() & {"pack", "max_tokens"}):  # tiles
        request = draw_request(rng) | {"order": 2, "replicas": rng.choice([1, 2, 3]), "shuffle_window": 6144}
    sources = [
        (
            *datasets[source["dataset"]],
            [FILTERS[text] for text in (request.get("filter"), source.get("filter")) if text],
        )
        for source in request.get("mix", [{"dataset": request.get("dataset")}])
    ]
    if len({bool(model.chosen(rows, request, tests)) for rows, _, tests in sources}) == 2:
        with pytest.raises(pa.ArrowInvalid, match="cannot give its share"):
            server.info(**request | {"mix": [source | {"weight": 1} for source in request["mix"]]})
        return
    epoch, resume, position, step = model_tiles.epoch_of(request, sources), None, 0, 0
    for leg in range(3):
        shards, remainder = rng.choice([1, 2, 3, 8]), rng.choice(["repeat", "drop", "mask", "exact"])
        size = 1 if "max_tokens" in request else rng.choice([1, 4, 25])
        asked = request | {"shards": shards, "remainder": remainder, "resume": resume}
        info = server.info(**asked, **({} if "max_tokens" in request else {"batch_size": size}))
        steps = epoch.steps(position, shards, size, remainder)
        assert json.loads(info.app_metadata)["steps"] == len(steps)

        streams = [list(server.client.do_get(endpoint.ticket)) for endpoint in info.endpoints]
        assert sum(chunk.data.num_rows for stream in streams for chunk in stream) == info.total_records
        points = []
        for i, (batches, *chunks) in enumerate(zip(steps, *streams, strict=True)):
            (metadata,) = {chunk.app_metadata.to_pybytes() for chunk in chunks}
            points.append(json.loads(metadata))
            assert points[-1]["step"] == step + i
            for batch, chunk in zip(batches, chunks, strict=True):
                assert chunk.data.schema.equals(info.schema, check_metadata=True)
                assert rows_of(chunk.data) == expected_batch(epoch, batch, remainder), (leg, i)
        if not steps:
            return

        taken = rng.randint(1, len(steps) if leg else len(steps) // 2 + 1)
        resume, step = points[taken - 1]["resume"], step + taken
        position = len(epoch.positions) if taken == len(steps) else position + taken * shards * size
        if "mix" in request and rng.random() < 0.7:
            epoch.reweigh(reweigh(rng, request), position)
