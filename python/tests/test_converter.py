import collections
import dataclasses
import datetime
import os
import pickle
import signal
import socket
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from harness import Server, run
from samples import output_of, python, table_of

import flightsrv
from flightsrv import InputError, NotFoundError, make_converter

COLUMNS = {"id": [1, 2], "x": [[[1.5, 2.0]], [[3.0, 4.0]]], "tokens": [[7], [8, 9]], "word": ["a", "b"]}
TABLE = pa.table(COLUMNS)
ROWS = TABLE.to_pylist()
Row = collections.namedtuple("Row", COLUMNS)
Record = dataclasses.make_dataclass("Record", list(COLUMNS))


def hugging_face(**format):
    import datasets

    features = {**datasets.Features.from_arrow_schema(TABLE.schema), "x": datasets.Array2D((1, 2), "float64")}
    backwards = datasets.Dataset.from_list(ROWS[::-1] * 2, datasets.Features(features))
    return backwards.select([1, 0]).with_format(**format)


def tensors():
    import torch

    return {**COLUMNS, "id": torch.tensor([1, 2]), "x": [torch.tensor(x, requires_grad=True) for x in COLUMNS["x"]]}


def reused_buffers():
    row = {"x": np.zeros((1, 2)), "tokens": []}
    for source in ROWS:
        row["x"][:], row["tokens"][:] = source["x"], source["tokens"]
        row.update(id=source["id"], word=source["word"])
        yield row


SOURCES = {
    "table": lambda: TABLE,
    "record batch": lambda: TABLE.to_batches()[0],
    "reader": lambda: TABLE.to_reader(max_chunksize=1),
    "arrow dataset": lambda: pyarrow.dataset.dataset(TABLE),
    "duckdb": lambda: duckdb.from_arrow(TABLE),
    "pandas of lists": lambda: pd.DataFrame(COLUMNS, index=[5, 3]),
    "pandas of arrays": lambda: pd.DataFrame({**COLUMNS, "x": list(np.array(COLUMNS["x"]))}),
    "pandas with an index": lambda: pd.DataFrame(COLUMNS).astype({"word": "category"}).set_index("id"),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars arrays": lambda: pl.DataFrame({**COLUMNS, "x": np.array(COLUMNS["x"])}).lazy(),
    "hugging face": hugging_face,
    "hugging face as torch": lambda: hugging_face(type="torch"),
    "hugging face stream": lambda: hugging_face().to_iterable_dataset(),
    "dict of lists": lambda: COLUMNS,
    "dict of arrays": lambda: {**COLUMNS, "x": np.asfortranarray(COLUMNS["x"], ">f8"), "word": np.array(["a", "b"])},
    "dict of tensors": tensors,
    "rows": lambda: ROWS,
    "namedtuples": lambda: (Row(**row) for row in ROWS),
    "dataclasses": lambda: (Record(**row) for row in ROWS),
    "rows in reused buffers": reused_buffers,
    "frames": lambda: [pd.DataFrame([ROWS[0]]), pa.Table.from_pylist(ROWS[1:])],
}


@pytest.mark.parametrize(
    "kind",
    [pytest.param(k, marks=pytest.mark.frameworks) if "hugging face" in k or "tensors" in k else k for k in SOURCES],
)
def test_every_kind_of_source(kind):
    data = make_converter(SOURCES[kind]())
    assert table_of(data) == COLUMNS
    assert {name: field.shape for name, field in data.schema.items()} == {
        "id": (),
        "x": (1, 2),
        "tokens": (None,),
        "word": (),
    }
    assert data.name is None


@pytest.mark.frameworks
def test_a_hugging_face_transform_is_applied():
    dataset = hugging_face().with_transform(lambda batch: {"next": [i + 1 for i in batch["id"]]})
    assert table_of(make_converter(dataset)) == {"next": [2, 3]}


@pytest.mark.frameworks
def test_tensors_that_numpy_cannot_view_become_float32():
    import ml_dtypes
    import torch

    want = [[0.5, 0.0], [-2.0, 448.0]]
    plain = torch.tensor(want)
    for x in [
        plain.bfloat16().requires_grad_(),
        plain.to(torch.float8_e4m3fn),
        plain.to_sparse(),
        torch.nested.nested_tensor(list(plain), layout=torch.jagged),
        np.array(want, ml_dtypes.bfloat16),  # as JAX and TensorFlow give it
        np.array(want, ml_dtypes.float8_e5m2),
    ]:
        for source in ({"x": x}, {"x": [x[0], x[1]]}, [{"x": x[0]}, {"x": x[1]}], [{"x": list(x[i])} for i in (0, 1)]):
            data = make_converter(source)
            assert (table_of(data), data.schema["x"].dtype) == ({"x": want}, "float32"), x


def test_cells_of_different_shapes_keep_their_dtype():
    images = [np.full((h, w, 3), h, np.uint8) for h, w in [(1, 2), (3, 1)]]
    data = make_converter(pd.DataFrame({"image": [*images, np.nan]}))
    field = data.schema["image"]
    assert (field.dtype, field.shape, field.max_shape, field.nulls) == ("uint8", (None, None, 3), (3, 2, 3), 1)
    assert table_of(data)["image"] == [image.tolist() for image in images] + [[]]


def test_types_come_from_all_rows():
    count = 40_000  # several chunks
    last = {"number": 0.5, "late": "here", "list": [1], "big": 2**64 - 1, "box": {"a": 1, "b": "b"}}
    early = {"number": 1, "list": [], "big": 1, "box": {"a": 0}}
    found = table_of(make_converter([early] * count + [last]))
    assert {name: (values[0], values[-1]) for name, values in found.items()} == {
        "number": (1.0, 0.5),
        "list": ([], [1]),
        "big": (1, 2**64 - 1),
        "box": ({"a": 0}, {"a": 1, "b": "b"}),
        "late": (None, "here"),
    }


def test_a_large_array_goes_in_pieces():
    pixels = np.random.default_rng(0).integers(0, 255, (3000, 64, 64), np.uint8)
    (batch,) = make_converter({"pixels": pixels}).make_reader(batch_size=3000, shuffle=False)
    np.testing.assert_array_equal(batch["pixels"], pixels, strict=True)


def test_views_convert_as_their_values_do(monkeypatch):
    monkeypatch.setattr("flightsrv._convert.frames.chunks.CHUNK_BYTES", 1000)
    words = [None if i == 7 else "w" * i for i in range(40)]

    def table(text, data, lists):
        deep = pa.struct({"a": pa.list_(pa.list_(text, 2))})
        return pa.table(
            {
                "text": pa.array(words, text),
                "bytes": pa.array(words, data),
                "lists": pa.array([list(range(i % 6)) for i in range(40)], lists(pa.int64())),
                "deep": pa.array([{"a": [[word, "b"]]} for word in words], deep),
                "map": pa.array([[("k", word)] for word in words], pa.map_(text, text)),
            }
        )

    views = table(pa.string_view(), pa.binary_view(), pa.list_view)
    expected = table_of(make_converter(table(pa.string(), pa.binary(), pa.list_)))
    for source in (views, views.to_reader(), {name: views[name] for name in views.column_names}, [views]):
        assert table_of(make_converter(source)) == expected


NANOS = pd.Timestamp("2020-01-01 00:00:00.123456789")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, np.float16(0.75)], [0, 0.75]),
        ([np.array([0.75, 1.5], "f2"), [0, 0]], [[0.75, 1.5], [0, 0]]),
        ([np.int8(-1), np.uint8(255), np.array(3)], [-1, 255, 3]),
        ([np.ma.masked, 0.5, pd.NA], [np.nan, 0.5, np.nan]),
        (np.array(["a\0b"]), ["a\0b"]),
        (np.array([1, 2], "M8[10s]"), np.array([10, 20], "M8[s]")),
        (np.array([1], "m8[h]"), np.array([3600], "m8[s]")),
        ([np.datetime64("2020-02"), None], np.array(["2020-02-01", "NaT"], "M8[D]")),
        ([NANOS, pd.NaT], np.array([NANOS.asm8, "NaT"], "M8[ns]")),
        ([pd.Timedelta(1234)], np.array([1234], "m8[ns]")),
        (pd.Series(pd.period_range("2020-02", periods=1, freq="M")), np.array(["2020-02-01"], "M8[s]")),
    ],
)
def test_values_that_arrow_alone_would_change(values, expected):
    (batch,) = make_converter({"v": values}).make_reader(shuffle=False)
    np.testing.assert_array_equal(batch["v"], expected)


def test_a_map_style_dataset_ends_at_its_length():
    class Squares:
        def __len__(self):
            return 3

        def __getitem__(self, i):
            assert i < 3
            return {"square": i * i}

    assert table_of(make_converter(Squares())) == {"square": [0, 1, 4]}


def test_masks_and_zero_bytes_survive():
    data = make_converter({"m": np.ma.array([1, 2], mask=[0, 1]), "b": np.array([b"a\0b", b"c"])})
    (batch,) = data.make_reader(shuffle=False, fill_nulls=-1)
    assert (batch["m"].tolist(), batch["b"].tolist()) == ([1, -1], [b"a\0b", b"c"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"a": [1, 2], "b": [1]}, "'a' has 2 rows, but 'b' has 1"),
        ({"a": 3}, "column 'a': it is a int"),
        ({"a": [1, "x"]}, "column 'a': it mixes values of the kinds number and text"),
        ({"a": [True, 0.5]}, "bool and number"),
        ({"a": [datetime.date.min, datetime.datetime.max]}, "date and datetime"),
        ({"a": [2**60 + 1, 0.5]}, "column 'a'"),
        ({"a": np.array([1j])}, "column 'a'"),
        ({"a": [object()]}, "column 'a'"),
        ({"a": [NANOS, NANOS.tz_localize("UTC")]}, "times that have a zone"),
        ({"a": [datetime.time(tzinfo=datetime.timezone.utc)]}, "cannot keep its zone"),
        ([pa.table({"a": [Decimal("0.1")]}), pa.table({"a": [0.5]})], "some rows are decimal"),
        ([{1: 0, "1": 0}], "a name of its own"),
        (pl.DataFrame({"a": [1]}, {"a": pl.Int128}), "column 'a'"),
        ([{"a": 2**60 + 1}] * 20_000 + [{"a": 0.5}], "column 'a'"),
        ([pa.table({"a": [1]}), pa.table({"a": ["x"]})], "some rows are int64 and others string"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), '"a"'),
        ([(1, 2)], "row 0 is a tuple with no named fields"),
        (np.zeros((2, 2)), "pass a dict of arrays"),
        ([], "gave no rows"),
        ({}, "no columns"),
        (None, "NoneType is not a source"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_source_is_explained(source, message):
    with pytest.raises(InputError, match=message):
        make_converter(source)


def test_shapes_dtype_and_repr():
    data = make_converter(
        {"pixels": np.zeros((1200, 4)), "t": [[1]] * 1200},
        shapes={"pixels": (2, 2), "t": [None]},
        dtype=np.float32,
        name="n",
    )
    assert (len(data), data.schema["pixels"].shape, data.schema["pixels"].batch_shape) == (1200, (2, 2), (None, 2, 2))
    assert repr(data).splitlines() == [
        f"<flightsrv.Converter 'n' {data.id[:12]}, 1,200 rows>",
        "pixels  float32  (None, 2, 2)",
        "t       int64    (None, None), at most (None, 1)",
    ]
    assert flightsrv.open("n").id == flightsrv.open(data.id[:9]).id == data.id
    assert pq.read_table(data.file_urls[0]).num_rows == 1200
    with pytest.raises(InputError, match=r'^upload: column "pixels", row 0: .* where rows differ$'):
        make_converter({"pixels": np.zeros((400_000, 4))}, shapes={"pixels": (3, 3)})
    with pytest.raises(NotFoundError, match=r"^no dataset has the name or id"):
        flightsrv.open("nothing")


def test_the_same_frame_is_not_uploaded_again_by_a_new_process(capfd):
    program = """
        import flightsrv, numpy, pandas, sys
        frame = pandas.DataFrame({"x": list(numpy.eye(int(sys.argv[1]))), "w": "word"})
        data = flightsrv.make_converter(frame, progress=True)
        print(data.cached, data.id)
    """
    runs = [(*output_of(program, size).split(), capfd.readouterr().err) for size in (31, 31, 32)]
    assert [(cached, "uploading" in shown) for cached, _, shown in runs] == [
        ("False", True),
        ("True", False),
        ("False", True),
    ]
    assert runs[0][1] == runs[1][1] != runs[2][1]
    assert "/31.0 " in runs[0][2].split("uploading:")[1]


def test_it_pickles_to_another_process(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(make_converter(TABLE, cache=tmp_path / "cache")))
    program = "import pickle, sys; print(len(list(pickle.load(open(sys.argv[1], 'rb')).make_reader(batch_size=1))))"
    assert output_of(program, tmp_path / "pickle") == "2"


@pytest.mark.parametrize("failure", [KeyboardInterrupt, pa.ArrowInvalid, RuntimeError])
@pytest.mark.parametrize("wrap", [iter, lambda batches: pa.RecordBatchReader.from_batches(TABLE.schema, batches)])
def test_a_failed_upload_publishes_nothing(tmp_path, failure, wrap):
    def batches():
        yield from TABLE.to_batches()
        raise failure("the source broke")

    with pytest.raises(failure, match="the source broke"):
        make_converter(wrap(batches()), name="broken", cache=tmp_path)
    assert not list(tmp_path.glob("*/*"))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_upload_publishes_nothing(tmp_path, how):
    program = """
        import flightsrv, pyarrow as pa, sys
        batch = pa.record_batch({"x": range(1000)})
        def batches():
            yield batch
            print("under way", flush=True)
            while True:
                yield batch
        flightsrv.make_converter(pa.RecordBatchReader.from_batches(batch.schema, batches()), server=sys.argv[1])
    """
    with Server(tmp_path / "cache") as server:
        with python(program, server.uri) as uploader:
            uploader.stdout.readline()
            uploader.send_signal(how)
        assert uploader.returncode != 0
        server.process.terminate()
        server.process.wait()
    assert not list(server.cache.glob("*/*"))


def test_paths_are_converted_in_the_callers_directory(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("-a $(b).csv").write_text("x\n1\n")
    Path("parts").mkdir()
    for name, value in [("1.csv", 2), ("2.csv", 3)]:
        Path("parts", name).write_text(f"x\n{value}\n")
    first = make_converter("-a $(b).csv", progress=True)
    assert (first.name, first.cached, table_of(first)) == ("-a $(b)", False, {"x": [1]})
    assert "%" in capsys.readouterr().err
    assert make_converter(Path("-a $(b).csv")).cached
    for source in ["parts", "parts/*.csv", ["parts/1.csv", Path("parts/2.csv")], (tmp_path / "parts").as_uri()]:
        assert table_of(make_converter(source)) == {"x": [2, 3]}
    assert capsys.readouterr().err == ""

    Path("parts", "_3.csv").write_text("x\n4\n")
    with pytest.warns(UserWarning, match="left out"):
        make_converter("parts")
    with pytest.raises(NotFoundError, match=r"missing\.csv"):
        make_converter("missing.csv", progress=True)
    with pytest.raises(InputError, match=r"use float16, float32 or float64$"):
        make_converter("parts", dtype="int8")


def test_two_files_of_one_name_both_convert(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "twin.csv").write_text(f"x\n{folder}\n")
    a, b = (make_converter(tmp_path / folder / "twin.csv") for folder in "ab")
    assert (a.name, table_of(a), b.name, table_of(b)) == ("twin", {"x": ["a"]}, None, {"x": ["b"]})


def test_local_files_are_uploaded_to_a_server(tmp_path, monkeypatch):
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "there.csv").write_text("x\n1\n")
    pq.write_table(TABLE, tmp_path / "here.parquet")
    before = set(Path(os.environ["FLIGHTSRV_RUNTIME_DIR"]).glob("*/*.lo*"))
    with Server(tmp_path / "cache", "--source-root", tmp_path / "root") as server:
        monkeypatch.setenv("FLIGHTSRV_SERVER", server.uri.removeprefix("grpc://"))
        options = {"shapes": {"x": (None, 2)}, "dtype": "float32", "name": "sent"}
        data = make_converter(tmp_path / "here.parquet", **options)
        assert (table_of(data), data.schema["x"].shape, data.schema["x"].dtype) == (COLUMNS, (None, 2), "float32")
        assert server.action("inspect", dataset="sent")["id"] == data.id
        assert make_converter(tmp_path / "here.parquet", **options).cached
        assert table_of(make_converter("there.csv")) == {"x": [1]}
        with pytest.warns(UserWarning, match="matches"):
            make_converter("there.csv", exclude="none*")
        with pytest.raises(NotFoundError, match="not on this machine"):
            make_converter("nowhere.csv")
    assert set(Path(os.environ["FLIGHTSRV_RUNTIME_DIR"]).glob("*/*.lo*")) == before
    assert make_converter(tmp_path / "here.parquet", cache=tmp_path / "cache", **options).cached
    with pytest.raises(flightsrv.UnavailableError, match="reconnect_timeout"):
        make_converter(tmp_path / "here.parquet", server=f"grpc+unix://{tmp_path}/none", reconnect_timeout=0.1)


def test_a_server_on_this_host_is_reached_as_the_command_reaches_it(tmp_path, monkeypatch):
    with socket.socket() as deaf, Server(tmp_path) as server:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("no_grpc_proxy", "")
        data = make_converter(TABLE, server=server.uri, reconnect_timeout=0)
    address = f"unix:{os.environ['FLIGHTSRV_RUNTIME_DIR']}/own.sock"
    with Server(tmp_path, listen=address):
        assert table_of(flightsrv.open(data.id, server=address, reconnect_timeout=0)) == COLUMNS


def test_delete_spares_the_source_and_other_names(tmp_path):
    source, cache = tmp_path / "rows.parquet", tmp_path / "cache"
    pq.write_table(TABLE, source)
    before = source.read_bytes()
    data, alias = make_converter(source, cache=cache), make_converter(source, name="alias", cache=cache)
    data.delete()
    assert table_of(alias) == COLUMNS
    moved = make_converter({"y": [1]}, name="alias", cache=cache)
    alias.delete()
    alias.delete()
    assert source.read_bytes() == before
    assert flightsrv.open("alias", cache=cache).id == moved.id
    assert len(list(cache.glob("parts/*"))) == 1
    with pytest.raises(NotFoundError, match="convert its source again"):
        data.make_reader()


def test_the_default_cache_is_the_commands(tmp_path, monkeypatch):
    monkeypatch.delenv("FLIGHTSRV_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    assert make_converter(TABLE).id[:12] in run("ls").stdout
