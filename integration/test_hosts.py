"""Runs the short schedule of `hosts`, and shows that its checks can fail."""

import copy
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from harness import ROOT, Server, warm
from hosts import data
from hosts.check import Checker
from hosts.cluster import REPLICAS, Failure
from hosts.faults import KINDS
from hosts.programs.rank import Loader, summary
from hosts.usage import Usage

SHARDS = 3


def start(tmp_path):
    (tmp_path / "tmp").mkdir()
    command = [sys.executable, "-m", "hosts", "--step", "0.05", "--logs", tmp_path / "logs"]
    variables = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=ROOT / "integration", env=variables, **pipes)


@pytest.mark.timeout(900)
def test_every_row_is_right_through_every_kind_of_fault(tmp_path):
    with start(tmp_path) as run:
        try:
            report, progress = run.communicate()
        finally:
            run.terminate()
    assert run.returncode == 0, progress + report
    rows = [[cell.strip() for cell in line.split("|")] for line in report.splitlines() if line.startswith("| ")]
    counts = {name: count for _, name, count, *_ in rows}
    assert all(int(counts[name]) >= 1 for name in [*KINDS, *data.readers(0)]), report


def test_an_interrupted_run_leaves_nothing(tmp_path):
    with start(tmp_path) as run:
        assert "freeze replica" in run.stderr.readline()
        processes = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(signal.SIGINT)
        assert run.communicate()[0].endswith("interrupted\n")
    assert len(processes) > 12
    assert not any(process.is_running() for process in processes)
    assert not any((tmp_path / "tmp").iterdir())


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Is small datasets, and for each reader the steps that the ranks took in its first epoch."""
    folder, datasets, epochs = tmp_path_factory.mktemp("checker"), {}, {}
    with pytest.MonkeyPatch.context() as patch, Server(folder / "cache") as server:
        patch.setattr(data, "IMAGES", 97)  # the last step would have one row, so `spread` moves some to it
        patch.setenv("FLIGHTSRV_SERVER", server.uri)
        for name, rows in data.write(folder, 0).items():
            manifest = server.cache / "manifests" / f"{warm(server.cache, folder / name)['id']}.json"
            datasets[name] = data.Dataset(rows, data.blocks_of(json.loads(manifest.read_text())))
        for name, reader in data.readers(0).items():
            loaders = [
                Loader(**reader, state=None, shard=shard, shards=SHARDS, replicas=REPLICAS) for shard in range(SHARDS)
            ]
            epochs[name] = [[loader.step() for loader in loaders] for _ in range(loaders[0].reader.steps_per_epoch)]
            for loader in loaders:
                loader.reader.close()
    return datasets, epochs


def check(datasets, name, steps):
    checker = Checker(name, datasets, **data.readers(0)[name])
    for step in steps:
        checker.check(step)
    return checker


MISTAKES = {
    "a lost step": lambda steps: steps.pop(1),
    "a repeated step": lambda steps: steps.insert(1, steps[1]),
    "a lost row": lambda steps: steps[-1][0]["rows"].pop(),
    "swapped ranks": lambda steps: steps[1].reverse(),
    "an epoch in the same order": lambda steps: steps.extend(steps),
    "another state": lambda steps: steps[1][2]["state"].update(step=0),
}


@pytest.mark.parametrize("name", data.readers(0))
def test_the_checker_accepts_only_the_right_rows(recorded, name):
    datasets, epochs = recorded
    assert check(datasets, name, epochs[name]).epoch == 1
    for mistake in MISTAKES.values():
        mistake(steps := copy.deepcopy(epochs[name]))
        with pytest.raises(Failure, match=f"{name}, epoch"):
            check(datasets, name, steps)


def test_the_checker_notices_one_wrong_bit(recorded):
    datasets, epochs = recorded
    steps = copy.deepcopy(epochs["plain"])
    rows = steps[2][1]["rows"]
    row = copy.deepcopy(datasets["images"].rows[rows[0][0][0]])
    assert rows[0] == summary(row)
    row["pixels"][-1] ^= 1
    rows[0] = summary(row)
    with pytest.raises(Failure, match="position 48: rank 1"):
        check(datasets, "plain", steps)


def test_a_leak_is_told_from_warming_up_and_from_bursts():
    usage, times = Usage(), range(3600)
    usage.samples = {
        ("leaky", "descriptors"): [30 + second // 90 for second in times],
        ("warming", "MiB"): [min(second, 600) for second in times],
        ("bursty", "leases"): [500 if second % 600 > 500 else 30 for second in times],
    }
    assert usage.growing() == ["leaky's descriptors"]
