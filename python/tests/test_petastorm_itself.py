"""Holds the Petastorm layer to what Petastorm does with the same files."""

import itertools
import json
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import ROOT
from petastorm_job import read

GROUP = 10
IN_ORDER = ["defaults", "stored", "patterns", "two epochs", "in a set", "split", "partition", "removed", "function"]

pytestmark = pytest.mark.filterwarnings("ignore:as in Petastorm")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    for part, ids in [("a", range(40)), ("b", range(40, 95))]:
        columns = {
            "id": pa.array(ids, pa.int32()),
            "score": pa.array([i / 4 for i in ids], pa.float32()),
            "flag": [i % 2 == 0 for i in ids],
            "word": [f"w{i % 5}" for i in ids],
            "vector": [[i, -i] for i in ids],
            "pair": [{"n": i} if i % 7 else None for i in ids],
            "pairs": [[{"n": i}] * (i % 2) for i in ids],
        }
        (folder / f"part={part}").mkdir()
        pq.write_table(pa.table(columns), folder / f"part={part}" / "0.parquet", row_group_size=GROUP)
    return folder.as_uri()


@pytest.fixture(scope="module")
def theirs(url):
    job = Path(__file__).with_name("petastorm_job.py")
    command = [ROOT / ".env/petastorm/bin/python", job, url, *IN_ORDER, "rows shuffled"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


def row_groups(result):
    """Returns the runs of rows that come from one row group and rise."""
    ids = [row["id"] for row in result["rows"]]
    breaks = [i for i in range(1, len(ids)) if ids[i] // GROUP != ids[i - 1] // GROUP or ids[i] < ids[i - 1]]
    return [result["rows"][start:end] for start, end in itertools.pairwise([0, *breaks, len(ids)])]


def by_id(groups):
    return sorted(groups, key=lambda rows: rows[0]["id"])


@pytest.mark.parametrize("case", IN_ORDER)
def test_the_same_fields_and_row_groups_come(url, theirs, case):
    ours = read("flightsrv", url, case)
    assert (ours["fields"], ours["dtypes"]) == (theirs[case]["fields"], theirs[case]["dtypes"])
    assert by_id(row_groups(ours)) == by_id(row_groups(theirs[case]))


def test_the_same_arguments_shuffle(url, theirs):
    stored = theirs["stored"]["rows"]
    assert read("flightsrv", url, "stored")["rows"] == stored
    assert read("flightsrv", url, "defaults")["rows"] != stored != theirs["defaults"]["rows"]
    for result in (read("flightsrv", url, "rows shuffled"), theirs["rows shuffled"]):
        assert len(row_groups(result)) > 30
        assert sorted(result["rows"], key=lambda row: row["id"]) == stored
