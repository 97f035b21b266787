"""The options of reading, as Python gives them."""

import io

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from harness import encode
from PIL import Image
from samples import VECTOR

import flightsrv


def first(batches):
    return next(iter(batches))


def vectors(*rows):
    return pa.table({"v": pa.array([row and dict(zip(VECTOR.names, row, strict=True)) for row in rows], VECTOR)})


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
def test_what_pandas_writes_comes_back(tmp_path, separator):
    rng, rows = np.random.default_rng(6), 20_000
    frame = pd.DataFrame({"n": rng.integers(-(2**62), 2**62, rows) >> rng.integers(0, 63, rows)})
    frame["x"] = rng.standard_normal(rows) * 10.0 ** rng.integers(-6, 12, rows)
    frame["text"] = ["".join(rng.choice(list('a é,;|\t"\n'), 9)) + "." for _ in range(rows)]
    frame["array"] = list(rng.integers(0, 99, (rows, 2, 2)) / 4)
    frame.to_csv(tmp_path / "a.csv.gz", sep=separator, index=False, decimal=",."[separator != ";"])
    frame.to_json(tmp_path / "a.json", orient="records", indent=1)
    got = first(flightsrv.make_converter(tmp_path / "a.csv.gz").make_reader(batch_size=rows, shuffle=False))
    assert all(np.array_equal(got[name], np.stack(frame[name])) for name in frame)
    got = first(flightsrv.make_converter(tmp_path / "a.json").make_reader(batch_size=rows, shuffle=False))
    assert all(np.array_equal(got[name], np.stack(frame[name])) for name in ("n", "text", "array"))


def test_options_reach_files_and_frames(tmp_path):
    (tmp_path / "a.txt").write_text("title\n1;2;01/02/2024;-\n")
    options = {"stack": {"x": ["p,1", "p2"]}, "types": {"x": np.uint8}}
    text = {"format": "csv", "skip": 1, "header": False, "column_names": ["p,1", "p2", "day", "z"], "null": "-"}
    with pytest.raises(flightsrv.InputError, match="pass dates='dmy' or dates='mdy'"):
        flightsrv.make_converter(tmp_path / "a.txt", **options, **text)
    for data in [
        flightsrv.make_converter(tmp_path / "a.txt", dates="dmy", **options, **text),
        flightsrv.make_converter({"p,1": [1], "p2": [2.0], "y": [0]}, columns="p*", **options),
    ]:
        batch = first(data.make_reader(columns=["x"]))
        assert (batch["x"].tolist(), batch["x"].dtype) == ([[1, 2]], np.uint8)
    with pytest.raises(flightsrv.InputError, match="header= must be True or False, not 0"):
        flightsrv.make_converter(tmp_path / "a.txt", header=0)
    with pytest.raises(flightsrv.InputError, match="delimiter= does not apply"):
        flightsrv.make_converter({"n": [1]}, delimiter=";")
    with pytest.raises(flightsrv.InputError, match="stack= must be"):
        flightsrv.make_converter({"a": [1], "b": [2]}, stack={"x": {"a", "b"}})
    (tmp_path / "b.csv").write_text("price\n1.5\n")
    priced = flightsrv.make_converter(tmp_path / "b.csv", types={"price": "decimal128(10, 2)"})
    assert [str(price) for price in first(priced.make_reader())["price"]] == ["1.50"]
    with pytest.raises(TypeError, match="'types'"):
        flightsrv.make_converter({"n": [1]}, type={})


@pytest.mark.parametrize(
    "form",
    [tuple, iter, np.array, pd.Series, pa.array, lambda w: map(str, w), lambda w: dict.fromkeys(w).keys()],
    ids=["tuple", "iterator", "numpy", "pandas", "arrow", "map", "keys"],
)
def test_lists_of_words_are_any_iterable(tmp_path, form):
    (tmp_path / "a.csv").write_text("1,2,-999,4\n5,6,7,8\n")
    (tmp_path / "b.csv").write_text("0,0,0,0\n")
    words = {"exclude": ["b.csv"], "column_names": list("pqrs"), "columns": list("pqr"), "null": [-999]}
    options = {key: form(value) for key, value in words.items()}
    data = flightsrv.make_converter(tmp_path, header=False, stack={"x": form(["q", "p"])}, **options)
    assert [(row["x"].tolist(), row["r"], len(row)) for row in data] == [([2, 1], None, 2), ([6, 5], 7, 2)]
    table = vectors((0, 3, [2], [5])).append_column("photo", [[encode(np.zeros((1, 2), np.uint8))]])
    schema = flightsrv.make_converter(table, sparse=form(["v"]), decode=form(["photo"])).schema
    assert (schema["v"].layout, schema["photo"].shape) == ("sparse", (1, 2, 3))


def test_types_may_be_arrows():
    floats = {"float16": pa.float16(), "float32": pa.float32(), "float64": pa.float64()}
    for name, kind in floats.items():
        assert flightsrv.make_converter({"x": np.float32([1])}, dtype=kind).schema["x"].dtype == name
    renamed = {"date32": pa.date32(), "date64": pa.date64(), "string": pa.string_view(), "binary": pa.binary_view()}
    others = [
        *[pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)],
        *[pa.bool_(), pa.string(), pa.large_string(), pa.binary(), pa.large_binary()],
        *[pa.time32("s"), pa.time64("ns"), pa.timestamp("ms"), pa.duration("us"), pa.month_day_nano_interval()],
        *[pa.binary(2), pa.timestamp("us", "Europe/Oslo"), pa.decimal128(10, 2), pa.decimal256(50, 2)],
    ]
    cases = [*floats.items(), *renamed.items(), *((str(kind), kind) for kind in others)]
    types = {f"c{i}": kind for i, (_, kind) in enumerate(cases)}
    data = flightsrv.make_converter(pa.table(dict.fromkeys(types, pa.nulls(1))), types=types)
    assert [field.dtype for field in data.schema.values()] == [name for name, _ in cases]
    with pytest.raises(flightsrv.InputError, match='there is no type "list<item: int8>"'):
        flightsrv.make_converter({"x": [[1]]}, types={"x": pa.list_(pa.int8())})


def test_the_remedies_of_decoding_are_keywords():
    ids, tags = np.uint8([[0, 3], [15, 255], [0, 0]]), Image.Exif()
    tags[0x0112] = 6
    Image.new("RGB", (2, 3)).save(photo := io.BytesIO(), "JPEG", exif=tags)
    source = {"photo": [photo.getvalue()], "mask": [encode(ids)]}
    with pytest.raises(
        flightsrv.InputError, match=r"decode={'mask': 'index'} to keep the ids, or decode={'mask': 'rgb'}"
    ):
        flightsrv.make_converter(source, decode="mask", resize=4)
    with pytest.raises(flightsrv.InputError, match="pass exif=False"):
        flightsrv.make_converter(source, decode={"photo": "rgb", "mask": "index"})
    (row,) = flightsrv.make_converter(source, decode={"photo": "rgb", "mask": "index"}, exif=False)
    assert (row["photo"].shape, row["mask"].tolist()) == ((3, 2, 3), ids.tolist())


def test_bad_files_are_skipped():
    good = encode(np.zeros((4, 6, 3), np.uint8))
    rows = {"image": [{"bytes": data, "path": f"{n}.png"} for n, data in enumerate([good, good[:44], good])]}
    source = datasets.Dataset.from_dict(rows | {"n": range(3)}).cast_column("image", datasets.Image())
    with pytest.raises(flightsrv.InputError, match="leave out such rows with on_error='skip'"):
        flightsrv.make_converter(source, decode="image")
    for options in ({}, {}, {"decode": "image"}):
        data = flightsrv.make_converter(source, on_error="skip", **options)
        assert ([row["n"] for row in data], data.skipped) == ([0, 2], 1)
        assert data.skipped_rows == {1: 'column "image", file "1.png": the PNG image is damaged: it is cut short'}
    assert data.map(lambda batch: {"m": batch["n"]}, columns=["n"], workers=0).skipped_rows == {}


def test_boxes_follow_a_resized_image():
    source = {"image": [encode(np.zeros((20, 30, 3), np.uint8))], "boxes": [[[2, 4, 6, 8]]], "width": [30]}
    with pytest.raises(flightsrv.InputError, match=r"boxes=\['boxes'\] and their box_format=.*boxes=False"):
        flightsrv.make_converter(source, decode="image", resize=10)
    (row,) = flightsrv.make_converter(source, decode="image", resize=10, boxes="boxes", box_format="xywh")
    assert (row["image"].shape, row["boxes"].dtype, row["boxes"].tolist()) == ((10, 15, 3), "float32", [[1, 2, 3, 4]])
    (row,) = flightsrv.make_converter(source, decode="image", resize=(10, 10), boxes=False)
    assert row["boxes"].tolist() == source["boxes"][0]


def test_images_of_a_folder_and_of_hugging_face(tmp_path):
    paths = [tmp_path / name / "0.png" for name in ("cat", "dog")]
    for i, path in enumerate(paths):
        path.parent.mkdir()
        Image.new("RGB", (3 + i, 5), (i, 20, 30)).save(path)
    hub = datasets.Dataset.from_dict({"image": list(map(str, paths))}).cast_column("image", datasets.Image())
    assert flightsrv.make_converter(tmp_path).schema["label"].classes == ("cat", "dog")
    assert flightsrv.make_converter(hub, decode="image").schema["image"].shape == (5, None, 3)
    hub.save_to_disk(saved := tmp_path / ".saved")
    for source in (tmp_path, hub, saved):
        batch = first(flightsrv.make_converter(source, decode="image", resize=(2, 6)).make_reader(shuffle=False))
        assert batch["image"].tolist() == [[[[i, 20, 30]] * 6] * 2 for i in range(2)]


def test_a_sparse_column_in_every_framework():
    import jax  # not above, or every reader of this module would be taken to feed JAX

    table = vectors((1, None, None, [1.0, 0, 0, 4]), (0, 4, [1, 3], [5.0, 6]), (0, 4, [], []), None)
    data = flightsrv.make_converter(table, sparse="v", dtype="float32")
    want = [[1, 0, 0, 4], [0, 5, 0, 6], [0] * 4, [0] * 4]
    assert (data.schema["v"].shape, data.schema["v"].dtype, data.schema["v"].layout) == ((4,), "float32", "sparse")
    sparse = first(data.make_reader(shuffle=False, transform=lambda batch: batch))["v"]
    assert (sparse.values.tolist(), jax.device_get(sparse.to_jax().todense()).tolist()) == ([1, 4, 5, 6], want)
    assert first(data.make_torch_dataloader(shuffle=False))["v"].to_dense().tolist() == want
    dataset = data.make_tf_dataset(shuffle=False, transform=lambda batch: batch)
    assert dataset.element_spec["v"] == tf.SparseTensorSpec([None, 4], tf.float32)
    assert tf.sparse.to_dense(first(dataset)["v"]).numpy().tolist() == want
    dense = first(data.make_reader(shuffle=False, layout={"v": "padded"}))
    np.testing.assert_equal(dense, {"v": [*want[:3], [np.nan] * 4]})


def test_wide_and_broken_vectors(tmp_path):
    wide = vectors((0, 1 << 30, [7], [1.0]))
    assert first(flightsrv.make_converter(wide, sparse="v").make_reader())["v"].shape == (1, 1 << 30)
    for table, options, message in [
        (wide, {}, "pass sparse="),
        (vectors((0, 4, [], []), (0, 4, [4], [1.0])), {}, 'column "v", row 1: the index 4'),
        (vectors((0, 4, [], []), (1, None, None, [1.0])), {"sparse": "v"}, "row 1: its size is 1"),
    ]:
        with pytest.raises(flightsrv.InputError, match=message):
            flightsrv.make_converter(table, **options)
    for size in (4, 5):
        pq.write_table(vectors((0, size, [1], [1.0])), tmp_path / f"{size}.parquet")
        assert flightsrv.make_converter(tmp_path / f"{size}.parquet", sparse="v").schema["v"].shape == (size,)
    with pytest.raises(flightsrv.InputError, match=r'size 4 in .*4.parquet", and of 5 in'):
        flightsrv.make_converter(tmp_path, sparse="v")
