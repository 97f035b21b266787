"""Values come back intact: over Flight, and from the cache's files in other Parquet readers."""

import datetime as dt
import random
import uuid
from decimal import Decimal
from urllib.parse import unquote, urlparse

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
from harness import command, shape_of, values, warm, write_stream

MOMENT = dt.datetime(2024, 2, 29, 23, 59, 58)
ZONED = MOMENT.replace(tzinfo=dt.timezone.utc)


def limits(kind):
    info = np.iinfo(kind.to_pandas_dtype())
    return [int(info.min), int(info.max), 0, 1]


INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
SAMPLES = {
    **{kind: limits(kind) for kind in INTEGERS},
    pa.bool_(): [True, False],
    pa.float16(): [1.5, -65504.0],
    pa.float32(): [0.25, float("inf")],
    pa.float64(): [0.1, -1e308],
    pa.string(): ["", "naïve ✓", "x" * 300],
    pa.large_string(): ["", "large"],
    pa.binary(): [b"", b"\x00\xff"],
    pa.large_binary(): [b"", b"\x01"],
    pa.binary(3): [b"abc", b"\x00\x00\x01"],
    pa.binary(8): [b"12345678"],
    pa.decimal128(38, 9): [Decimal("-12345678901234567890.123456789"), Decimal("0.000000001")],
    pa.decimal128(5, 2): [Decimal("-999.99"), Decimal("0.01")],
    pa.date32(): [dt.date(1, 1, 1), MOMENT.date()],
    pa.time32("ms"): [dt.time(23, 59, 59, 999000)],
    pa.time64("us"): [dt.time(1, 2, 3, 4)],
    pa.timestamp("us"): [MOMENT, dt.datetime(1900, 1, 1)],
    pa.timestamp("ms", "Asia/Kolkata"): [ZONED],
    pa.timestamp("ns", "+02:00"): [ZONED],
    pa.duration("s"): [dt.timedelta(days=-3)],
    pa.duration("us"): [dt.timedelta(microseconds=7)],
    pa.null(): [None],
}
# Parquet has no such types, so a reader of the files gets the same values in a near one.
CHANGED_IN_PARQUET = {
    pa.timestamp("s", "UTC"): [ZONED, dt.datetime(1960, 1, 1, tzinfo=dt.timezone.utc)],
    pa.time32("s"): [dt.time(23, 59, 59)],
    pa.decimal32(9, 2): [Decimal("-1234567.89")],
    pa.decimal64(18, 0): [Decimal(-(10**17))],
}
OTHERS = {
    pa.decimal256(70, 2): [Decimal("-" + "9" * 20), Decimal("0.01")],
    pa.date64(): [MOMENT.date()],
    pa.time64("ns"): [dt.time(1, 2, 3, 4)],
    pa.month_day_nano_interval(): [pa.MonthDayNano([1, -2, 3])],
    pa.uuid(): [uuid.UUID(int=7).bytes],
    pa.map_(pa.string(), pa.list_(pa.int32())): [[("a", [1, 2]), ("b", None)], []],
    pa.struct([pa.field("a", pa.int32(), nullable=False), ("b", pa.string())]): [{"a": 1, "b": None}],
}


def paths(description):
    return [unquote(urlparse(url).path) for url in description["file_urls"]]


def stored(description):
    return pa.concat_tables(pq.read_table(path) for path in paths(description))


@pytest.mark.parametrize("nulls", [False, True])
@pytest.mark.parametrize(("kind", "sample"), {**SAMPLES, **CHANGED_IN_PARQUET, **OTHERS}.items(), ids=str)
def test_a_scalar_keeps_its_type_and_values(server, kind, sample, nulls):
    table = pa.table({"id": range(70), "x": pa.array(((sample + [None] * nulls) * 70)[:70], kind)})
    description = server.upload(table)
    assert description["columns"][1]["shape"] == []

    got = server.read(description["id"], shuffle=True, batch_size=9)
    assert got["x"].type == kind
    order = got["id"].to_pylist()
    assert sorted(order) == list(range(70))
    assert got["x"].to_pylist() == [table["x"][i].as_py() for i in order]

    column = stored(description)["x"]
    if kind in SAMPLES:
        assert column.type == kind
    if kind not in OTHERS or pa.types.is_decimal(kind):
        assert column.to_pylist() == table["x"].to_pylist()


@pytest.mark.parametrize(
    ("array", "served"),
    [
        (pa.array(["a", None, "b", "a"]).dictionary_encode(), pa.string()),
        (pa.DictionaryArray.from_arrays([1, 0, None, 1], [None, 2.5]), pa.float64()),
        (pa.RunEndEncodedArray.from_arrays([2, 3, 6], ["a", None, "b"]), pa.string()),
        (pa.array(["short", None, "a string too long to be inlined"], pa.string_view()), pa.string()),
        (pa.array([b"\x00", None, b"z" * 40], pa.binary_view()), pa.binary()),
        (pa.ListViewArray.from_arrays([2, 0, 1], [1, 3, 0], [1, 2, 3]), pa.list_(pa.int64())),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_encodings_are_served_as_their_values(server, array, served):
    got = server.read(server.upload(pa.table({"x": array}), chunk=2)["id"])["x"]
    assert (got.type, got.to_pylist()) == (served, array.to_pylist())


def test_each_batch_may_bring_its_own_dictionary(server):
    table = pa.table(
        {"x": pa.chunked_array([pa.array(words).dictionary_encode() for words in (["a", "b"], ["b", "c"])])}
    )
    assert server.read(server.upload(table)["id"])["x"].to_pylist() == ["a", "b", "b", "c"]


def random_column(rng, depth, pack, fixed):
    """Returns a type and a function that draws one of its values.

    Without pack there are no small integers, whose arrays the cache packs. Without fixed there are
    no fixed-size lists, which pyarrow cannot write to Parquet once they are null.
    """
    nulls = rng.choice([0, 0, 0.2, 0.9])
    form = rng.choice(["leaf", "list", "list", "fixed", "struct", "map"]) if depth else "leaf"
    if form == "leaf":
        kinds = [k for k in SAMPLES if pack or not (k in INTEGERS and k.bit_width < 32)]
        kind = rng.choice(rng.choice([kinds, kinds[:4]]))

        def draw():
            return rng.choice(SAMPLES[kind])
    elif form == "struct":
        members = {f"m{i}": random_column(rng, depth - 1, pack, fixed) for i in range(rng.randint(1, 3))}
        kind = pa.struct([(name, member) for name, (member, _) in members.items()])

        def draw():
            return {name: draw_member() for name, (_, draw_member) in members.items()}
    else:
        element, draw_element = random_column(rng, depth - 1, pack, fixed)
        size = rng.randint(1, 3)
        lengths = [size] if form == "fixed" else rng.choice([[size], [0, 1, 2], [0], [1, 1, 1, 40 // depth**2]])
        if form == "map":
            kind = pa.map_(pa.string(), element)
        else:
            kind = (
                pa.list_(element, size) if form == "fixed" and fixed else rng.choice([pa.list_, pa.large_list])(element)
            )

        def draw():
            drawn = [draw_element() for _ in range(rng.choice(lengths))]
            return [(f"k{i}", value) for i, value in enumerate(drawn)] if form == "map" else drawn

    return kind, lambda: None if rng.random() < nulls else draw()


def random_table(seed, pack=True, fixed=True):
    rng = random.Random(seed)
    rows = rng.choice([0, 1, 7, 200])
    columns = {f"c{i}": random_column(rng, rng.randint(0, 3), pack, fixed) for i in range(4)}
    arrays = {name: pa.array([draw() for _ in range(rows + 3)], kind)[3:] for name, (kind, draw) in columns.items()}
    return pa.table({"id": pa.array(range(rows), pa.int64()), **arrays})


@pytest.mark.parametrize("seed", range(120))
def test_random_schemas_round_trip(server, seed):
    table = random_table(seed)
    dataset = server.upload(table)["id"]
    assert server.upload(table, chunk=3)["id"] == dataset

    got = server.read(dataset, shuffle=True, batch_size=33)
    order = got["id"].to_pylist()
    assert sorted(order) == list(range(table.num_rows))
    for name in table.column_names:
        want = table[name].to_pylist()
        assert values(got[name]) == [want[i] for i in order], table.schema.field(name)
    assert got.schema.equals(server.client.get_schema(command(dataset=dataset)).schema, check_metadata=True)


@pytest.mark.parametrize("seed", range(60))
def test_random_schemas_open_in_pyarrow_and_duckdb(server, seed, tmp_path):
    table = random_table(seed, pack=False, fixed=False)
    description = server.upload(table)
    assert stored(description).to_pylist() == table.to_pylist()

    # DuckDB must make of our file what it makes of pyarrow's.
    pq.write_table(table, tmp_path / "reference.parquet")
    query = "select columns(*)::varchar from read_parquet(?)"
    want = duckdb.execute(query, [str(tmp_path / "reference.parquet")]).fetchall()
    assert duckdb.execute(query, [paths(description)]).fetchall() == want


@pytest.mark.parametrize("seed", range(200, 240))
def test_random_schemas_from_files(server, seed):
    table = random_table(seed, fixed=False)
    writers = {
        "parquet": lambda table, path: pq.write_table(table, path, row_group_size=64),
        "feather": feather.write_feather,
        "arrows": write_stream,
    }
    for extension, write in writers.items():
        path = server.root / f"{seed}.{extension}"
        write(table, path)
        got = server.read(server.action("warm", sources=[str(path)], name="file", force=True)["id"])
        for name in table.column_names:
            assert values(got[name]) == table[name].to_pylist(), (extension, table.schema.field(name))


def test_parquet_gives_back_the_types_that_arrow_wrote(server):
    table = pa.table({str(kind): pa.array([sample[0], None], kind) for kind, sample in SAMPLES.items()})
    pq.write_table(table, server.root / "types.parquet")
    got = server.read(server.action("warm", sources=["types.parquet"])["id"])
    assert got.schema.types == table.schema.types
    assert got.to_pylist() == table.to_pylist()


def test_many_pages_and_blocks(server):
    rng = np.random.default_rng(0)
    rows = 60_000
    offsets = np.concatenate([[0], rng.integers(0, 100, rows).cumsum()]).astype(np.int32)
    table = pa.table(
        {
            "id": np.arange(rows),
            "flag": pa.array(rng.random(rows) < 0.5, mask=rng.random(rows) < 0.1),
            "small": rng.integers(-128, 128, rows, dtype=np.int8),
            "sparse": pa.array(rng.random(rows), mask=rng.random(rows) < 0.5),
            "text": pa.array(["é" * n for n in rng.integers(0, 80, rows)], mask=rng.random(rows) < 0.1),
            "tokens": pa.ListArray.from_arrays(offsets, rng.integers(0, 9999, offsets[-1], dtype=np.int32)),
            "bits": pa.ListArray.from_arrays(offsets, rng.random(offsets[-1]) < 0.5),
        }
    )
    description = server.upload(table)
    assert pq.ParquetFile(paths(description)[0]).num_row_groups > 1
    assert server.upload(table, chunk=777)["id"] == description["id"]
    assert stored(description).equals(table)
    assert duckdb.execute("from read_parquet(?)", [paths(description)]).to_arrow_table().cast(table.schema) == table
    for window in (1 << 30, 9 << 20, 1 << 20):
        got = server.read(description["id"], shuffle=True, shuffle_window=window)
        assert got.sort_by("id").equals(table)


@pytest.mark.parametrize("batch_size", [100, 5000, 200_000])
def test_many_narrow_columns_are_the_rows_that_pyarrow_takes(server, batch_size):
    """Small batches come from bulk gathers and then from a copy by rows, and large ones are shared among the cores."""
    rng, rows = np.random.default_rng(0), 300_000
    columns = {str(kind): rng.integers(*limits(kind)[:2], rows, kind.to_pandas_dtype()) for kind in INTEGERS}
    columns |= {dtype: rng.random(rows).astype(dtype) for dtype in ("float16", "float32", "float64")}
    for dtype, size in [("uint8", 2), ("int16", 4), ("float32", 2), ("uint8", 3)]:
        tensors = rng.integers(0, 100, (rows, size)).astype(dtype)
        columns[f"{size} of {dtype}"] = pa.FixedShapeTensorArray.from_numpy_ndarray(tensors)
    table = pa.table({"id": np.arange(rows), "flag": rng.random(rows) < 0.5, **columns})

    got = server.read(server.upload(table)["id"], shuffle=True, batch_size=batch_size)
    assert np.array_equal(np.sort(got["id"]), table["id"])
    want = table.take(got["id"])
    for name in table.column_names:
        found, taken = (getattr(array, "storage", array) for array in (t[name].combine_chunks() for t in (got, want)))
        assert found.equals(taken), name


def test_a_preload_without_a_server_writes_no_copy_by_rows(cache, tmp_path):
    feather.write_feather(pa.table({name: np.arange(100_000) for name in "abcdefgh"}), tmp_path / "wide.arrow")
    warm(cache, tmp_path / "wide.arrow", "--preload", "--disk-dir", tmp_path / "copies")
    assert not (tmp_path / "copies").exists()


@pytest.mark.parametrize("shape", [(64,), (28, 28), (16, 16, 3)])
def test_uint8_tensors_take_their_raw_size(cache, tmp_path, shape):
    images = np.random.default_rng(0).integers(0, 256, (5000, *shape), dtype=np.uint8)
    column = pa.array(images.ravel())
    for size in reversed(shape):
        column = pa.ListArray.from_arrays(np.arange(0, len(column) + 1, size, dtype=np.int32), column)
    feather.write_feather(pa.table({"image": column}), tmp_path / "images.arrow")

    description = warm(cache, tmp_path / "images.arrow")
    assert sum(path.stat().st_size for path in cache.rglob("*") if path.is_file()) <= 1.02 * images.nbytes

    # The recipe in docs/cache-format.md.
    table = stored(description)
    dtype = table.schema.field("image").metadata[b"flightsrv.dtype"].decode()
    rows = [np.frombuffer(row, dtype).reshape(-1, *shape[1:]) for row in table["image"].to_pylist()]
    assert np.array_equal(rows, images)
    assert duckdb.execute("from read_parquet(?)", [paths(description)]).fetchall() == [(i.tobytes(),) for i in images]


@pytest.mark.parametrize("seed", range(300, 320))
def test_parquet_read_a_column_at_a_time_gives_the_same_id(tmp_path, seed):
    """The least budget leaves a Parquet reader no room, so it spools each column."""
    table = random_table(seed, fixed=False)
    pq.write_table(table, tmp_path / "rows.parquet", row_group_size=90)
    roomy = warm(tmp_path / "a", tmp_path / "rows.parquet")
    assert warm(tmp_path / "b", tmp_path / "rows.parquet", "--memory", "32MiB")["id"] == roomy["id"]


def test_files_may_differ_in_column_order_and_string_width(server):
    pq.write_table(pa.table({"n": [1], "s": ["a"], "l": [[]]}), server.root / "mixed-0.parquet")
    second = pa.table({"l": [[2.5]], "s": pa.array(["b"], pa.large_string()), "n": [None]})
    feather.write_feather(second, server.root / "mixed-1.arrow")
    got = server.read(server.action("warm", sources=["mixed-*"])["id"])
    assert got.to_pydict() == {"n": [1, None], "s": ["a", "b"], "l": [[], [2.5]]}


def test_every_type_keeps_its_id(server):
    """If this changes on purpose, raise the version in convert/convert.go. An upgrade of Arrow must not change it."""
    samples = {**SAMPLES, **CHANGED_IN_PARQUET, **OTHERS}
    samples[pa.list_(pa.uint8())] = [[1, 2]]
    samples[pa.list_(pa.list_(pa.int16()))] = [[[1, 2]], [[3], [4]]]
    columns = [pa.array([*(sample * 2)[:2], None], kind) for kind, sample in samples.items()]
    description = server.upload(pa.table(columns, names=[f"c{i}" for i in range(len(columns))]))
    assert description["id"] == "bd0b17255b1eb58006af3caa8ebafddbd64c7ae56747ac1c179bc7ede506723f"


@pytest.mark.parametrize("seed", range(400, 430))
def test_compression_changes_no_value_and_no_order(server, seed):
    table = random_table(seed)
    plain, packed = server.upload(table), server.upload(table, compression="zstd")
    assert (packed["columns"], packed["origin"]["compression"]) == (plain["columns"], "zstd")
    for window in (2000, 1 << 30):
        request = {"shuffle": True, "shuffle_window": window, "batch_size": 37}
        assert server.read(packed["id"], **request).equals(server.read(plain["id"], **request))
    assert stored(packed).equals(stored(plain))
    assert not table or pq.read_metadata(paths(packed)[0]).row_group(0).column(0).compression == "ZSTD"
    query = "select columns(*)::varchar from read_parquet(?)"
    assert duckdb.execute(query, [paths(packed)]).fetchall() == duckdb.execute(query, [paths(plain)]).fetchall()


@pytest.mark.parametrize("seed", range(500, 540))
def test_random_schemas_go_through_filters_windows_mixes_and_padding(server, seed):
    table = random_table(seed)
    dataset = server.upload(table)["id"]
    plain = server.read(dataset)
    want = {name: values(plain[name]) for name in table.column_names}
    mix = [{"dataset": dataset, "weight": weight} for weight in (1, 2)]
    windows = server.read(None, mix=mix, ngram={"length": 2}, shuffle=True, batch_size=33)
    pairs = values(windows["id"])
    assert len(pairs) == 2 * max(len(table) - 1, 0)
    for name, column in want.items():
        assert values(windows[name]) == [[column[i] for i in pair] for pair in pairs]
        kept = server.read(dataset, filter=f"{name} != null")["id"].to_pylist()
        assert kept == [i for i, value in enumerate(column) if value is not None]
        if shape_of(plain.schema.field(name)) == [None]:
            padded = server.read(dataset, pad={name: {"multiple": 2}}, filter=f"len({name}) > 0", batch_size=33)
            rows = zip(values(padded[name]), values(padded[f"{name}_length"]), strict=True)
            assert [row[:length] for row, length in rows] == [value for value in column if value]
