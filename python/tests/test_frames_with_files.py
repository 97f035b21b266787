"""Frames and paths whose columns name files."""

from pathlib import Path

import pandas as pd
import pytest

import flightsrv


@pytest.fixture
def scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scans").mkdir()
    for n in range(3):
        (tmp_path / "scans" / f"{n}.dcm").write_bytes(b"scan %d" % n)
    return tmp_path / "scans"


@pytest.mark.parametrize(
    "ids", [[2, None, 0], ["2", None, "0.dcm"], [Path("2.dcm"), None, "0"], pd.Categorical(["2", None, "0"])]
)
def test_a_frame_reads_in_its_files(scans, ids):
    frame = pd.DataFrame({"id": ids, "y": [1, 2, 3]})
    data = flightsrv.make_converter(frame, files={"id": "scans"})
    assert [(row["file"], row["path"]) for row in data] == [(b"scan 2", "2.dcm"), (None, None), (b"scan 0", "0.dcm")]
    assert not data.name
    assert flightsrv.make_converter(frame, files={"id": scans}).cached
    (scans / "0.dcm").write_bytes(b"again")
    assert flightsrv.make_converter(frame, files={"id": scans})[2]["file"] == b"again"


def test_a_missing_file_names_its_row(scans):
    with pytest.raises(flightsrv.InputError, match=r"the frame: row 1: .*scans/7"):
        flightsrv.make_converter({"id": [0, 7]}, files={"id": scans})


def test_a_path_takes_the_option(scans):
    (scans.parent / "scans.csv").write_text("id,y\n1,5\n")
    assert flightsrv.make_converter("scans.csv", files={"id": [scans]})[0]["file"] == b"scan 1"
