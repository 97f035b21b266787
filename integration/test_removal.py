import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from harness import run, warm


def test_rm_drops_names_and_then_the_data(cache, tmp_path):
    source = tmp_path / "a.csv"
    source.write_text("x\n1\n")
    short = warm(cache, source)["id"][:12]
    warm(cache, source, "--name", "b")
    assert "has the names a, b; remove it by name" in run("rm", short, "--cache", cache, status=1).stderr
    assert run("rm", "a", "--cache", cache).stdout == f"removed a; dataset {short} stays, under the name b\n"
    assert json.loads(run("rm", "b", "--json", "--cache", cache).stdout)["deleted"]
    assert "no dataset has the name" in run("rm", "b", "--cache", cache, status=1).stderr
    assert not list(cache.glob("parts/*"))
    assert not warm(cache, source)["cached"]


def test_a_running_stream_outlives_rm(server):
    rows = 4_000_000  # more than the connection buffers
    dataset = server.upload(pa.table({"id": np.arange(rows)}), name="doomed")["id"]
    stream = server.get(dataset="doomed", batch_size=10_000)
    first = stream.read_chunk().data
    assert server.action("rm", dataset="doomed") == {"id": dataset, "name": "doomed", "deleted": False}
    assert len(np.unique(np.concatenate([first["id"], stream.read_all()["id"]]))) == rows
    with pytest.raises(pa.ArrowKeyError, match="not in the cache"):
        server.info(dataset=dataset)
    assert "(deleted)" not in Path(f"/proc/{server.process.pid}/maps").read_text()


def test_lookup_stands_in_for_a_repeated_upload(server):
    uploaded = server.upload(pa.table({"x": [0.5, None]}), fingerprint="f", dtype="float32")
    assert uploaded["columns"][0]["nulls"] == 1
    found = server.action("lookup", fingerprint="f", dtype="float32", name="found")
    assert found == {**uploaded, "name": "found", "cached": True}
    assert server.action("rm", dataset="found")["deleted"]
    for body in [{"fingerprint": "f", "dtype": "float32"}, {"fingerprint": "f"}, {}]:
        with pytest.raises(pa.ArrowKeyError, match="upload the rows"):
            server.action("lookup", **body)


def test_an_optional_name_is_left_to_its_holder(cache, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "train.csv").write_text(f"x\n{folder}\n")
    names = [warm(cache, tmp_path / folder / "train.csv", "--optional-name")["name"] for folder in "aba"]
    assert names == ["train", "", "train"]
