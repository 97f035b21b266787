"""Shapes come from every row, and the schema carries them."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import run, shape_of, snapshot, values, warm

F32 = pa.float32()
FLOATS = pa.list_(F32)


def tensor(kind, *shape):
    return pa.fixed_shape_tensor(kind, shape)


CASES = {
    "equal rows": (pa.array([[0.5] * 10] * 10, FLOATS), [10], None, tensor(F32, 10)),
    "one element": (pa.array([[0.5]] * 3, FLOATS), [1], None, tensor(F32, 1)),
    "odd last row": (pa.array([[0.5] * 10] * 999 + [[0.5] * 11], FLOATS), [None], [11], FLOATS),
    "boxes": (
        pa.array([[[1.0] * 5] * n for n in range(51)], pa.list_(FLOATS)),
        [None, 5],
        [50, 5],
        pa.list_(pa.list_(F32, 5)),
    ),
    "inner varies": (pa.array([[[1], [2, 3]]] * 2, pa.list_(FLOATS)), [2, None], [2, 2], pa.list_(FLOATS, 2)),
    "null row": (pa.array([[1, 2], None], FLOATS), [2], None, pa.list_(F32, 2)),
    "null element": (pa.array([[1, None], [3, 4]], FLOATS), [2], None, pa.list_(F32, 2)),
    "always empty": (pa.array([[], []], FLOATS), [None], [0], FLOATS),
    "always null": (pa.array([None], FLOATS), [None], [0], FLOATS),
    "zero rows": (pa.array([], FLOATS), [None], [0], FLOATS),
    "zero rows, fixed": (pa.array([], pa.list_(F32, 3)), [3], None, tensor(F32, 3)),
    "fixed at zero": (pa.array([[], []], pa.list_(F32, 0)), [0], None, tensor(F32, 0)),
    "unseen inner": (pa.array([[]], pa.list_(pa.list_(F32, 4))), [None, 4], [0, 4], pa.list_(pa.list_(F32, 4))),
    "strings": (pa.array([["a", "b"], ["c", "d"]]), [2], None, pa.list_(pa.string(), 2)),
    "bools": (pa.array([[True], [False]]), [1], None, pa.list_(pa.bool_(), 1)),
    "large list": (pa.array([[1, 2]], pa.large_list(pa.int16())), [2], None, tensor(pa.int16(), 2)),
    "bytes, ragged": (pa.array([[1], [], None], pa.list_(pa.uint8())), [None], [1], pa.list_(pa.uint8())),
    "images of two sizes": (
        pa.array([[[1, 2]], [[3], [4]], None, []], pa.list_(pa.list_(pa.uint8()))),
        [None, None],
        [2, 2],
        pa.list_(pa.list_(pa.uint8())),
    ),
}


@pytest.mark.parametrize(("array", "shape", "most", "kind"), CASES.values(), ids=CASES)
def test_inference(server, array, shape, most, kind):
    description = server.upload(pa.table({"x": array}), chunk=7)
    assert (description["columns"][0]["shape"], description["columns"][0].get("max_shape")) == (shape, most)
    got = server.read(description["id"], batch_size=1)
    field = got.schema.field("x")
    assert (field.type, shape_of(field)) == (kind, shape)
    assert json.loads(field.metadata.get(b"flightsrv.max_shape", b"null")) == most
    assert values(got["x"]) == array.to_pylist()


def test_shapes_are_settled_across_files(cache, tmp_path):
    folder = tmp_path / "rows"
    folder.mkdir()
    for name in "ab":
        pq.write_table(pa.table({"x": pa.array([[1.0] * 10] * 5, FLOATS)}), folder / f"{name}.parquet")
    assert warm(cache, folder)["columns"] == [{"name": "x", "dtype": "float32", "shape": [10]}]
    pq.write_table(pa.table({"x": pa.array([[1.0] * 9], pa.list_(F32, 9))}), folder / "c.parquet")
    assert warm(cache, folder, "--force")["columns"][0]["shape"] == [None]


def test_shapes_inside_structs(server):
    rows = [{"box": [1.0, 2.0], "tags": ["a"] * n} for n in range(3)]
    table = pa.table({"s": rows, "maybe": [*rows[:2], None], "many": [rows[:n] for n in range(3)]})
    got = server.read(server.upload(table, shapes={"many.box": [2, 1]})["id"])
    box, tags = got.schema.field("s").type
    assert (box.type, shape_of(box), shape_of(tags)) == (tensor(pa.float64(), 2), [2], [None])
    assert got.schema.field("maybe").type.field("box").type == pa.list_(pa.float64(), 2)
    assert got.schema.field("many").type.value_type.field("box").type == tensor(pa.float64(), 2, 1)
    assert values(got["maybe"]) == table["maybe"].to_pylist()


def by_upload(server, table):
    return server.upload(table)["id"]


def by_parquet(server, table):
    pq.write_table(table, server.root / "tensor.parquet")
    return server.action("warm", sources=["tensor.parquet"], force=True)["id"]


@pytest.mark.parametrize("convert", [by_upload, by_parquet])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("permutation", [None, [2, 0, 1]])
def test_fixed_shape_tensors(server, convert, dtype, permutation):
    stored = np.arange(5 * 24, dtype=dtype).reshape(5, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.from_numpy_dtype(dtype), [2, 3, 4], permutation=permutation)
    column = pa.ExtensionArray.from_storage(kind, pa.FixedSizeListArray.from_arrays(stored.ravel(), 24))
    got = server.read(convert(server, pa.table({"x": column})))["x"].combine_chunks()
    assert np.array_equal(got.to_numpy_ndarray(), stored.transpose(0, 3, 1, 2) if permutation else stored)


@pytest.mark.parametrize("convert", [by_upload, by_parquet])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_variable_shape_tensors(server, convert, dtype):
    images = [np.arange(3 * h * w, dtype=dtype).reshape(3, h, w) for h, w in [(1, 2), (4, 1), (2, 2)]]
    kind = pa.struct([("data", pa.list_(pa.from_numpy_dtype(dtype))), ("shape", pa.list_(pa.int32(), 3))])
    metadata = {
        "ARROW:extension:name": "arrow.variable_shape_tensor",
        "ARROW:extension:metadata": json.dumps({"uniform_shape": [3, None, None], "permutation": [1, 2, 0]}),
    }
    column = pa.array([{"data": image.ravel(), "shape": image.shape} for image in images], kind)
    got = server.read(convert(server, pa.table([column], pa.schema([pa.field("x", kind, metadata=metadata)]))))
    assert shape_of(got.schema.field("x")) == [None, None, 3]
    assert got["x"].to_pylist() == [image.transpose(1, 2, 0).tolist() for image in images]


@pytest.mark.parametrize("kind", [F32, pa.uint8()])
@pytest.mark.parametrize(
    ("rows", "shape", "want"),
    [
        ([[1, 2, 3, 4]], [2, 2], [[[1, 2], [3, 4]]]),
        ([[1, 2, 3, 4], None], [2, 2], [[[1, 2], [3, 4]], None]),
        ([[1, 2, 3, 4], [], [5, 6]], [None, 2], [[[1, 2], [3, 4]], [], [[5, 6]]]),
        ([[1, 2, 3, 4], [5, 6]], [2, None], [[[1, 2], [3, 4]], [[5], [6]]]),
        ([[1, 2], [3, 4]], [None], [[1, 2], [3, 4]]),
        ([], [8, 8], []),
    ],
)
def test_declared_shapes(server, kind, rows, shape, want):
    got = server.read(server.upload(pa.table({"x": pa.array(rows, pa.list_(kind))}), shapes={"x": shape})["id"])
    assert (shape_of(got.schema.field("x")), values(got["x"])) == (shape, want)


def test_a_row_that_does_not_fit_is_named(cache, tmp_path):
    path = tmp_path / "digits.parquet"
    pq.write_table(pa.table({"pixels": [[1.0] * 64] * 30_000 + [[1.0] * 63]}), path)
    error = run("warm", "--cache", cache, path, "--shape", "pixels=8,8", status=1).stderr
    for part in [str(path), '"pixels"', "row 30000", "(63,)", "(8, 8)"]:
        assert part in error
    assert snapshot(cache) == {}


def test_floats_are_cast_at_any_depth(server):
    table = pa.table({"a": [0.1, None], "b": [[[1e38, float("inf")]], []], "c": [{"d": 2.5}, None], "n": [1, 2]})
    got = server.read(server.upload(table, dtype="float32")["id"])
    assert got.schema.types == [F32, pa.list_(pa.list_(F32, 2)), pa.struct([("d", F32)]), pa.int64()]
    assert got.equals(table.cast(got.schema))
    with pytest.raises(pa.ArrowInvalid, match=r'column "c.d", row 2: 1e\+39 overflows float32'):
        server.upload(pa.table({"c": [None, [], [{"d": [1.0]}, {"d": [None, 1e39]}]]}), dtype="float32")


def test_float16_rounds_as_numpy_does(server):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16)
    exact = halves.astype(np.float64)
    middles = (exact[1:] + exact[:-1]) / 2
    doubles = np.concatenate([exact, middles, np.nextafter(middles, 0), -np.nextafter(middles, np.inf)])
    got = server.read(server.upload(pa.table({"x": doubles}), dtype="float16")["id"])["x"].to_numpy()
    assert got.tobytes() == doubles.astype(np.float16).tobytes()
    assert np.array_equal(server.read(server.upload(pa.table({"x": halves}), dtype="float64")["id"])["x"], exact)
