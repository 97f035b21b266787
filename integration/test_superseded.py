"""What becomes of the versions that a growing source leaves behind."""

import numpy as np
import pytest
from harness import Server, ask, encode, run, warm


def grow(folder, day):
    random = np.random.default_rng(day)
    for n in range(5):
        (folder / f"class{n}").mkdir(parents=True, exist_ok=True)
        (folder / f"class{n}" / f"{day}.jpg").write_bytes(
            encode(random.integers(0, 256, (180, 180, 3), np.uint8), "JPEG")
        )
    return folder


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_a_plain_gc_keeps_a_growing_folder_small(cache, tmp_path):
    ids = [warm(cache, grow(tmp_path / "pets", day))["id"] for day in range(12)]
    assert {d["id"] for d in ask(cache, "ls") if "superseded" in d} == set(ids[:-1])
    assert run("ls", "--cache", cache).stdout.count(", superseded 20") == 11
    assert run("gc", "--dry-run", "--cache", cache).stdout.count("superseded; frees") == 11
    assert size(cache) > 3 * size(tmp_path / "pets")
    assert [(d["id"], d["reason"]) for d in ask(cache, "gc")["deleted"]] == [(i, "superseded") for i in ids[:-1]]
    assert size(cache) < 1.5 * size(tmp_path / "pets")
    assert ask(cache, "verify")["datasets"] == 1


@pytest.mark.parametrize("use", ["epoch", "by index", "opened"])
def test_a_version_that_was_used_goes_only_when_asked(cache, tmp_path, use):
    first = warm(cache, grow(tmp_path / "pets", 0))["id"]
    with Server(cache) as server:
        if use == "opened":
            server.info(dataset="pets")
        else:
            assert server.read("pets", **({"rows": [3]} if use == "by index" else {})).num_rows > 0
    warm(cache, grow(tmp_path / "pets", 1))
    assert "includes 1 superseded dataset" in run("gc", "--grace", "0s", "--cache", cache).stdout
    assert ask(cache, "gc", "--superseded", "30d", "--grace", "0s")["deleted"] == []
    with Server(cache) as server:
        assert [d["id"] for d in server.action("gc", superseded=0, grace=0)["deleted"]] == [first]
        assert server.read("pets").num_rows == 10


def test_rm_in_a_bucket_reads_little_of_the_other_datasets(store, tmp_path):
    with Server(store.cache, "--source-root", tmp_path) as server:
        for n in range(40):
            (tmp_path / f"d{n}.csv").write_text(f"x\n{n}\n")
            server.action("warm", sources=[f"d{n}.csv"])
    store.requests.clear()
    assert ask(store.cache, "rm", "d7")["deleted"]
    assert sum(method in ("GET", "HEAD") for method, _, _ in store.requests) < 80
    assert len(store.files(f"{store.cache}/parts")) == ask(store.cache, "verify")["parts"] == 39
