"""Columns of tokens: stored narrow, served wide, and filled with their own filler."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flightsrv

ROWS = [[1, 65535, 3], [4], [5, 6]]


def narrow(rows=ROWS, dtype="uint16", **keys):
    keys = {"served_as": "int64", "filler": "9"} | keys
    field = pa.field("ids", pa.list_(pa.type_for_alias(dtype)), metadata={f"flightsrv.{k}": v for k, v in keys.items()})
    return pa.table([rows], pa.schema([field]))


def first(data, **options):
    return next(iter(data.make_reader(shuffle=False, **options)))


def test_narrow_tokens_are_read_wide():
    data = flightsrv.make_converter(narrow())
    assert (data.schema["ids"].dtype, data.schema["ids"].filler) == ("int64", 9)
    assert data[0]["ids"].dtype == np.int64
    assert [row["ids"].tolist() for row in data] == ROWS
    stored = pq.read_table(data.file_urls[0].removeprefix("file://"))["ids"]
    assert len(stored[0].as_py()) == 3 * 2
    assert first(data, batch_size=3)["ids"].tolist() == [[1, 65535, 3], [4, 9, 9], [5, 6, 9]]
    assert first(data, batch_size=3, pad={"ids": {"value": 0}})["ids"][1].tolist() == [4, 0, 0]
    assert first(data, pack={"column": "ids", "length": 7})["ids"].tolist() == [[1, 65535, 3, 5, 6, 4, 9]]
    assert first(data, pack={"column": "ids", "length": 7, "value": -100})["ids"][0, -1] == -100


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_narrow_tokens_mix_with_plain_ones(dtype):
    plain = flightsrv.make_converter(
        pa.table({"ids": pa.array([[-7], [70000, 1]], pa.list_(pa.type_for_alias(dtype)))})
    )
    ids = first(flightsrv.mix({plain: 1, flightsrv.make_converter(narrow()): 1}), batch_size=4)["ids"]
    assert ids.dtype == np.int64
    assert sorted(ids.tolist()) == [[-7, 9, 9], [1, 65535, 3], [4, 9, 9], [70000, 1, 9]]


def test_like_takes_the_served_dtype_and_the_filler():
    train = flightsrv.make_converter(narrow())
    for source in ({"ids": [[70000], [1, 2]]}, narrow([[70000], [1, 2]], "uint32")):
        assert first(flightsrv.make_converter(source, like=train), batch_size=2)["ids"].tolist() == [[70000, 9], [1, 2]]


def test_types_decide_the_served_dtype():
    assert flightsrv.make_converter(narrow(), types={"ids": "int32"})[0]["ids"].dtype == np.int32
    assert flightsrv.make_converter(narrow(), types={"ids": "float32"}).schema["ids"].filler is None


@pytest.mark.parametrize(
    "keys",
    [{"served_as": "int16"}, {"served_as": "float64"}, {"filler": "x"}, {"served_as": "uint32", "filler": "-100"}],
)
def test_bad_metadata_is_refused(keys):
    with pytest.raises(flightsrv.InputError, match=rf"flightsrv\.{list(keys)[-1]}"):
        flightsrv.make_converter(narrow(**keys))
