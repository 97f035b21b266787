"""head and inspect, against NumPy and pyarrow."""

import base64
import json
import re
import textwrap

import numpy as np
import pyarrow as pa
import pytest
from harness import run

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
