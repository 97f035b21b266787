"""Damage, full disks and caches that cannot be written."""

import os
import random
import resource
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from harness import BINARY, Server, ask, run, snapshot, warm, write_shards

REQUEST = {"dataset": "d", "batch_size": 100}


def read_until_error(server, want):
    """Returns the error's text, after checking each batch that came before it."""
    got = []
    try:
        for chunk in server.get(**REQUEST):
            got.append(chunk.data)
            assert chunk.data.equals(want[len(got) - 1])
    except pa.ArrowException as error:
        return str(error)
    assert len(got) == len(want)
    return None


def flipped(data, chance):
    at = chance.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :]


@pytest.mark.parametrize("flags", [[], ["--compression", "zstd"]])
def test_200_flipped_bits_give_no_wrong_row(cache, tmp_path, flags):
    chance, source = random.Random(200), write_shards(tmp_path / "d", range(3), rows=200)
    warm(cache, source, *flags)
    with Server(cache) as server:
        want = [chunk.data for chunk in server.get(**REQUEST)]
        for _ in range(200):
            part = chance.choice(sorted(cache.glob("parts/*")))
            good = part.read_bytes()
            with part.open("r+b") as file:
                file.write(flipped(good, chance))
            if flags:  # or the server's own copies would hide it
                with Server(cache) as fresh:
                    error = read_until_error(fresh, want)
            else:
                error = read_until_error(server, want)
            assert "data loss" in error.lower()
            assert part.name in error
            part.write_bytes(good)
        assert read_until_error(server, want) is None


def test_a_flip_in_any_other_file_changes_no_row_and_no_id(cache, tmp_path):
    chance, source = random.Random(1), write_shards(tmp_path / "d", range(2), rows=200)
    dataset = warm(cache, source)["id"]
    ask(cache, "ls")  # which makes the index
    for folder in ["manifests", "units", "keys", "names", "origins", "index"] * 6:
        path = chance.choice([path for path in sorted(cache.glob(f"{folder}/*")) if path.stat().st_size])
        path.write_bytes(flipped(path.read_bytes(), chance))
        if folder in ("units", "index"):  # which only a conversion looks at
            shutil.rmtree(cache / "keys")
        assert warm(cache, source, "--name", "d")["id"] == dataset
        assert ask(cache, "verify")["damage"] == []
        assert [d["id"] for d in ask(cache, "ls")] == [dataset]


def test_a_flip_during_a_stream_is_caught(cache, tmp_path):
    warm(cache, write_shards(tmp_path / "d", [0], rows=20_000, width=512))
    (part,) = cache.glob("parts/*")
    with Server(cache) as server:
        server.read("d")  # so every page has passed its checksum
        stream = server.get(**REQUEST)
        stream.read_chunk()
        with part.open("r+b") as file:
            file.seek(1 << 20)
            file.write(bytes(1 << 20))
        rest = []
        with pytest.raises(pa.ArrowException, match=part.name):
            rest.extend(chunk.data for chunk in stream)
        assert all(np.array_equal(batch["x"].to_numpy_ndarray()[:, 1], batch["id"].to_numpy() + 1) for batch in rest)


@pytest.mark.parametrize("in_bucket", [False, True])
@pytest.mark.parametrize("harm", ["flip", "cut", "remove"])
@pytest.mark.parametrize("finder", ["stream", "verify"])
def test_warm_rebuilds_what_is_found_damaged(cache, store, tmp_path, in_bucket, harm, finder):
    where, source = store.cache if in_bucket else cache, write_shards(tmp_path / "d", range(3))
    first = warm(where, source)
    url = first["file_urls"][1]
    name, path = url.rpartition("/")[2], Path(url.removeprefix("file://"))
    good = store.read(url) if in_bucket else path.read_bytes()
    bad = {"flip": flipped(good, random.Random(0)), "cut": good[:-1], "remove": None}[harm]
    if in_bucket:
        store.write(url, bad) if bad else store.fs.delete_file(url.removeprefix("s3://"))
    elif bad:
        path.write_bytes(bad)
        os.utime(path, (0, 0))  # as rot leaves it
    else:
        path.unlink()

    with Server(where) as server:
        if finder == "stream":
            with pytest.raises(pa.ArrowException, match=f"(?i)data loss.*{name}.*warm its source again"):
                server.read("d")
        else:
            (damage,) = ask(where, "verify", status=1)["damage"]
            assert (damage["file"], damage["datasets"], damage["names"]) == (f"parts/{name}", [first["id"]], ["d"])
        mended = warm(where, source)
        assert (mended["id"], mended["cached"], mended["reused"]) == (first["id"], False, 2)
        assert server.read("d")["id"].to_pylist() == list(range(3000))
    assert ask(where, "verify")["damage"] == []
    assert warm(where, source)["cached"]


def test_warm_notices_a_part_that_was_written_to(cache, tmp_path):
    source = write_shards(tmp_path / "d", [0])
    warm(cache, source)
    (part,) = cache.glob("parts/*")
    for data, cached in [(part.read_bytes(), True), (flipped(part.read_bytes(), random.Random(0)), False)]:
        part.write_bytes(data)
        os.utime(part, (2**32, 2**32))
        assert warm(cache, source)["cached"] == cached


def test_an_upload_mends_its_dataset(server):
    table = pa.table({"mended": np.arange(100)})
    part = Path(server.upload(table, name="u", fingerprint="u")["file_urls"][0].removeprefix("file://"))
    part.write_bytes(flipped(part.read_bytes(), random.Random(0)))
    assert len(server.action("verify", dataset="u")["damage"]) == 1
    with pytest.raises(pa.ArrowKeyError, match="upload the rows"):
        server.action("lookup", fingerprint="u")
    assert not server.upload(table, name="u", fingerprint="u")["cached"]
    assert server.read("u")["mended"].equals(table["mended"])


@pytest.mark.parametrize("corrupt", [False, True])
def test_the_index_is_rebuilt(cache, tmp_path, corrupt):
    source = write_shards(tmp_path / "d", [0])
    warm(cache, source, "--pin")
    before = [ask(cache, command) for command in ("ls", "jobs")]
    for path in (cache / "index").iterdir():
        path.write_bytes(os.urandom(100)) if corrupt else path.unlink()
    assert [ask(cache, command) for command in ("ls", "jobs")] == before
    assert (cache / "index/MANIFEST").read_bytes().startswith(b"Bdgr")
    assert warm(cache, source)["cached"]


def test_a_full_disk_fails_one_conversion(cache, tmp_path):
    source = write_shards(write_shards(tmp_path / "d", range(5)), [5], rows=20_000, width=256)
    with Server(cache, "--source-root", tmp_path) as server:
        server.upload(pa.table({"id": [1]}), name="before")
        before = snapshot(cache)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (12 << 20, 12 << 20))
        with pytest.raises(pa.ArrowException, match=r"the disk is full.*make room"):
            server.action("warm", sources=[str(source)])
        assert snapshot(cache) == before
        assert server.read("before").num_rows == server.upload(pa.table({"id": [2]}))["rows"] == 1


@pytest.mark.parametrize("flags", [[], ["--compression", "zstd"]])
def test_a_read_only_cache_is_served(flags):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # where any user can reach it
        folder = Path(name)
        folder.chmod(0o777)
        cache, source = folder / "cache", write_shards(folder / "d", range(2))
        warm(cache, source, *flags)
        for path in [cache, *cache.rglob("*")]:
            path.chmod(0o555)
        before = {path: path.stat().st_mtime_ns for path in cache.rglob("*")}
        options = {"binary": shutil.copy(BINARY, folder), "user": 65534 if os.geteuid() == 0 else None}
        with Server(cache, "--source-root", source, "--disk-dir", folder / "disk", **options) as server:
            assert server.read("d", shuffle=True).num_rows == 2000
            assert "already cached" in run("warm", source, *flags, "--server", server.uri).stdout
            assert server.action("verify")["damage"] == []
            assert len(server.action("gc", max_size=0, dry_run=True)["deleted"]) == 1
            assert "WARN" not in server.log.read_text()
            for command in [["rm", "d"], ["gc", "--max-size", "0"], ["pin", "d"], ["warm", source / "000.parquet"]]:
                assert "cache" in run(*command, "--server", server.uri, status=1).stderr
        assert before == {path: path.stat().st_mtime_ns for path in cache.rglob("*")}
