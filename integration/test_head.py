"""head and inspect, against NumPy and pyarrow."""

import base64
import json
import re
import textwrap

import numpy as np
import pyarrow as pa
import pytest
from harness import ask, run, shard_table, values

RNG = np.random.default_rng(4)
SHAPES = [(1,), (5,), (3, 4), (2, 3, 2), (1001,), (40, 40), (7, 12, 13), (2, 2, 20, 20)]
ARRAYS = [
    *(RNG.integers(-500, 500, shape).astype(dtype) for shape in SHAPES for dtype in ("uint8", "int64")),
    *(RNG.normal(size=shape).astype(dtype) for shape in SHAPES for dtype in ("float32", "float64")),
    *(np.array(values) for values in ([1.0, 2.0], [0.0], [-0.0, 0.25], [1e8, 2e8], [1e-5, 0], [1.5, 2000.0], [1 / 3])),
    np.array([np.nan, 1.25, -np.inf, np.inf]),
    np.array([np.nan, np.nan]),
    np.array([0.1, 0.3333, 2.5, 0.125], "float16"),
    np.array([2**64 - 1, 0], "uint64"),
]


def head(server, table, *flags):
    return run("head", server.upload(table)["id"], "--server", server.uri, *flags).stdout


def test_tensors_print_as_in_numpy(server):
    columns = {
        f"c{i:02}": pa.FixedShapeTensorArray.from_numpy_ndarray(np.stack([array])) for i, array in enumerate(ARRAYS)
    }
    cells = re.split(r"^  c\d\d  ", head(server, pa.table(columns)), flags=re.MULTILINE)[1:]
    for cell, array in zip(cells, ARRAYS, strict=True):
        expected = np.array2string(array, max_line_width=1000)
        assert textwrap.dedent(" " * 7 + cell) == f"{expected} shape={array.shape} dtype={array.dtype}\n"


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_json_keeps_every_float(server, dtype):
    size = np.dtype(dtype).itemsize
    values = np.arange(1 << 16, dtype="uint16") if size == 2 else np.frombuffer(RNG.bytes(5000 * size), "uint8")
    values = values.view(dtype)
    rows = json.loads(head(server, pa.table({"x": values}), "--json", "-n", 100_000))
    got = np.array([float(row["x"]) for row in rows]).astype(dtype)
    np.testing.assert_array_equal(got, values)
    assert size != 2 or rows[0x7BFF]["x"] == 65504


def test_json_keeps_the_other_types(server):
    table = pa.table(
        {
            "big": pa.array([2**63 - 1, None]),
            "bytes": pa.array([b"\x00\xff", b""]),
            "day": pa.array([0, 19_000], pa.date32()),
            "when": pa.array([1, None], pa.timestamp("ns", "Europe/Paris")),
            "nothing": pa.nulls(2),
            "boxes": [[{"at": [1, 2], "tag": "é"}, None], None],
            "map": pa.array([[("k", [1])], None], pa.map_(pa.string(), pa.list_(pa.int8()))),
        }
    )
    expected = table.drop_columns(["when"]).to_pylist()
    for row, when in zip(expected, ["1970-01-01T00:00:00.000000001Z", None], strict=True):
        row.update(bytes=base64.b64encode(row["bytes"]).decode(), day=row["day"].isoformat(), when=when)
    assert json.loads(head(server, table, "--json")) == json.loads(json.dumps(expected))


def test_json_values_stand_as_they_are(server):
    table = pa.table({"j": pa.array(['{"a":1}', '"Paris"', "[NaN]", None], pa.json_())})
    assert [row["j"] for row in json.loads(head(server, table, "--json"))] == [{"a": 1}, "Paris", "[NaN]", None]


def test_a_ragged_row_has_its_own_shape(server):
    assert "shape=(2, 3) dtype=int64" in head(server, pa.table({"x": [[[1, 2, 3], [4, 5, 6]], [[1]]]}))


def test_histograms_count_each_list_once(server):
    lengths = RNG.integers(0, 900, 30_000)  # several blocks
    offsets = np.concatenate([[0], lengths.cumsum()])
    tokens = pa.ListArray.from_arrays(offsets, np.zeros(offsets[-1], "int16"))
    tokens = pa.chunked_array([tokens, pa.array([[1, None], None], tokens.type)])  # the null element restarts it
    lengths = np.append(lengths, 2)
    (histogram,) = server.upload(pa.table({"tokens": tokens}), chunk=1000)["columns"][0]["lengths"]
    assert histogram == {
        "dim": 0,
        "min": 0,
        "max": 899,
        "sum": lengths.sum(),
        "start": 0,
        "width": 128,
        "counts": np.bincount(lengths // 128).tolist(),
    }


def test_inspect_counts_nulls_inside_arrays(server):
    dataset = server.upload(pa.table({"x": [[[1, None], None], None, [[None]]]}))["id"]
    assert "  1, and 3 inside arrays\n" in run("inspect", dataset, "--server", server.uri).stdout


def test_a_step_is_replayed_as_its_trainers_got_it(server, tmp_path):
    server.upload(shard_table(0, rows=200), name="replayed")
    keys = {"dataset": "replayed", "epoch": 3, "seed": 5, "shards": 3, "batch_size": 4, "filter": "id % 5 > 0"}
    steps = [server.steps(**keys, shard=shard) for shard in range(3)]
    flags = ["replayed", *(f"--{key.replace('_', '-')}={value}" for key, value in keys.items() if key != "dataset")]

    def head(*args):
        return ask(server.cache, "head", "--columns", "id", *args)

    assert head(*flags, "--step", 9) == [{"id": i, "_shard": shard} for shard in range(3) for i in steps[shard][9][0]]
    assert head(*flags, "--step", 9, "--shard", 2, "--row-index") == [{"id": i, "_row": i} for i in steps[2][9][0]]
    assert [row["id"] for row in head(*flags, "-n", 6)] == (steps[0][0][0] + steps[0][1][0])[:6]
    assert head("replayed", "--filter", "id > 7", "-n", 2) == [{"id": 8}, {"id": 9}]

    resumed = keys | {"resume": steps[0][4][1]["resume"], "shards": 1, "batch_size": 7}
    (tmp_path / "request.json").write_text(json.dumps(resumed))
    request = ["--request", f"@{tmp_path / 'request.json'}"]
    assert [row["id"] for row in head(*request, "--step", 6)] == server.steps(**resumed)[1][0]
    for args, status, cause in [
        ([*request, "--step", 4], 1, 'step 4 lies before the request\'s "resume"'),
        ([*flags, "--step", 14], 1, "epoch 3 has no step 14: it has 14"),
        (["replayed", "--request", "[]"], 2, "is no JSON object"),
        (["replayed", "--request", '{"filtre": 1}'], 2, 'unknown key "filtre"'),
        (["replayed", "--shard", 1], 2, "--shard is 1, which is out of range"),
        (["replayed", "--step", 0], 0, "give the trainer's --batch-size"),
    ]:
        assert cause in run("head", "--cache", server.cache, *args, status=status).stderr


@pytest.mark.parametrize(
    "stages",
    [
        {
            "filter": "id > 4",
            "split": {"column": "id", "fractions": [0.8], "index": 0},
            "pad": {"tokens": {"length": 5}},
        },
        {"balance": "label", "transforms": [{"cast": {"id": "int16"}}, {"rename": {"label": "y"}}]},
        {"weights": "id", "epoch_length": 300, "pack": {"column": "tokens", "length": 6}},
        {"max_tokens": {"column": "tokens", "budget": 8}, "batch_size": None},
        {"dataset": None, "mix": [{"dataset": "staged", "weight": w} for w in (1, 3)], "row_index": True},
        {"ngram": {"length": 3, "stride": 2}},
    ],
    ids=" ".join,
)
def test_every_stage_is_replayed_through_the_go_client_as_a_stock_one_gets_it(server, stages):
    table = {"id": range(90), "label": [i % 7 // 5 for i in range(90)], "tokens": [[i] * (i % 5) for i in range(90)]}
    server.upload(pa.table(table), name="staged")
    request = {"dataset": "staged", "epoch": 3, "shards": 2, "shard": 1, "batch_size": 3} | stages
    batch = list(server.get(**request))[4].data
    shown = json.loads(
        run("head", "--json", "--server", server.uri, "--request", json.dumps(request), "--step", 4).stdout
    )
    assert {name: [row[name] for row in shown] for name in shown[0]} == {
        n: values(batch[n]) for n in batch.schema.names
    }
