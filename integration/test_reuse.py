"""What a conversion that adds one file reads: of the cache, and of a remote source on a machine with no index."""

import io
import itertools
import os
import re
import shutil
import time
import zipfile
from email.utils import formatdate

import numpy as np
import pyarrow as pa
import pytest
from harness import Server, ask, run, wait_until, warm, write_shards
from PIL import Image
from sites import Hub, Site

import flightsrv

machines = itertools.count()


@pytest.fixture
def warm_elsewhere(store, tmp_path):
    """Warms the bucket's cache from a new machine, and leaves only that run's requests in the store."""

    def call(*args):
        store.requests.clear()
        return warm(store.cache, *args, "--disk-dir", tmp_path / f"machine{next(machines)}")

    return call


def downloads(store):
    return [path.rpartition("/")[2] for method, path, _ in store.requests if method == "GET" and "/source/" in path]


def memos(store):
    return store.files(f"{store.cache}/memos")


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("damage", ["reported", "missing", "shorter", "modified"])
def test_a_part_is_read_only_if_it_is_suspect(cache, tmp_path, damage):
    source = write_shards(tmp_path / "d", [0])
    warm(cache, source)
    (part,) = cache.glob("parts/*")
    (unit,) = cache.glob("units/*")
    intact = part.read_bytes()
    flip_a_bit(part)
    os.utime(part, (0, 0))
    assert warm(cache, write_shards(source, [1]))["reused"] == 1  # a read would have found the bit

    if damage == "reported":
        run("verify", "--cache", cache, status=1)
    elif damage == "missing":
        part.unlink()
    elif damage == "shorter":
        os.truncate(part, 100)
        os.utime(part, (0, 0))
    else:
        os.utime(part, ns=(0, unit.stat().st_mtime_ns + 1))
    assert warm(cache, write_shards(source, [2]))["reused"] == 1
    assert part.read_bytes() == intact


def test_a_part_that_was_only_touched_is_read_once(cache, tmp_path):
    source = write_shards(tmp_path / "d", [0])
    warm(cache, source)
    (part,) = cache.glob("parts/*")
    (unit,) = cache.glob("units/*")
    os.utime(unit, (0, 0))
    assert warm(cache, write_shards(source, [1]))["reused"] == 1
    assert unit.stat().st_mtime_ns >= part.stat().st_mtime_ns


def test_the_requests_for_one_more_object_do_not_grow_with_the_source(store, warm_elsewhere):
    counts = []
    for first, last in (0, 10), (11, 40):
        for i in range(first, last):
            store.write(f"{store.url}/source/{i:02}.csv", b"n\n%d\n" % i)
        warm_elsewhere(f"{store.url}/source")
        store.write(f"{store.url}/source/{last}.csv", b"n\n%d\n" % last)
        grown = warm_elsewhere(f"{store.url}/source")
        assert (grown["rows"], grown["reused"], downloads(store)) == (last + 1, last, [f"{last}.csv"])
        assert store.fetched("/parts/") == 0
        counts.append(sum("/units/" in path or "/parts/" in path for _, path, _ in store.requests))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("damage", ["missing", "overwritten"])
def test_a_damaged_part_in_a_listed_bucket_is_mended(store, warm_elsewhere, damage):
    for i in range(10):
        store.write(f"{store.url}/source/{i}.csv", b"n\n%d\n" % i)
    part = warm_elsewhere(f"{store.url}/source")["file_urls"][3]
    intact = store.read(part)
    if damage == "missing":
        store.fs.delete_file(part.removeprefix("s3://"))
    else:
        saved = int(time.time())
        wait_until(lambda: time.time() > saved + 1)
        store.write(part, intact[::-1])
    store.write(f"{store.url}/source/new.csv", b"n\n10\n")
    assert warm_elsewhere(f"{store.url}/source")["reused"] == 9
    assert (sorted(downloads(store)), store.read(part)) == (["3.csv", "new.csv"], intact)


def test_an_object_that_is_overwritten_with_the_same_size_is_read_again(store, warm_elsewhere):
    for name, text in ("a", b"n\n1\n"), ("b", b"n\n2\n"), ("a", b"n\n3\n"):
        store.write(f"{store.url}/source/{name}.csv", text)
        warm_elsewhere(f"{store.url}/source")
        assert downloads(store) == [f"{name}.csv"]
    assert ask(store.cache, "head", "source") == [{"n": 3}, {"n": 2}]


def test_a_new_image_downloads_only_its_group(store, warm_elsewhere):
    def add(i):
        pixels = np.random.default_rng(i).integers(0, 256, (200, 200, 3), np.uint8)
        Image.fromarray(pixels).save(png := io.BytesIO(), "PNG", compress_level=0)
        store.write(f"{store.url}/source/{'ab'[i % 2]}/{i}.png", png.getvalue())

    for i in range(40):
        add(i)
    warm_elsewhere(f"{store.url}/source")
    add(40)
    assert warm_elsewhere(f"{store.url}/source")["rows"] == 41
    assert "40.png" in downloads(store)
    assert len(downloads(store)) <= 10


def test_a_new_archive_downloads_no_other(store, warm_elsewhere):
    for i in range(2):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr(f"{i}.csv", f"n\n{i}\n")
        store.write(f"{store.url}/source/{i}.zip", packed.getvalue())
        assert warm_elsewhere(f"{store.url}/source")["rows"] == i + 1
        assert set(downloads(store)) == {f"{i}.zip"}


def test_a_memo_gives_no_access_outside_a_source_root(store, warm_elsewhere):
    store.write(f"{store.url}/source/a.csv", b"n\n1\n")
    warm_elsewhere(f"{store.url}/source")
    with Server(store.cache, "--source-root", f"{store.url}/other") as server:
        assert "--source-root" in run("warm", f"{store.url}/source", "--server", server.uri, status=1).stderr


def test_a_map_of_a_grown_dataset_requests_only_its_new_piece(store, tmp_path):
    for indexes in range(12), [12]:
        warm(store.cache, write_shards(tmp_path / "d", indexes))
        known = {url.removeprefix("s3:/") for url in store.files(store.cache) if "/units/" in url}
        store.requests.clear()
        flightsrv.open("d", cache=store.cache).map(lambda batch: {"zero": [0] * 1000}, batch_size=1000, workers=0)
    assert len(known) == 25
    assert not known & {path.partition("?")[0] for _, path, _ in store.requests}


def test_a_list_of_signed_urls_grows_and_stores_no_secret(store, warm_elsewhere):
    with Site() as site:
        site.tagged = {f"/data/{i}.csv": b"n\n" + b"%d\n" % i * 500 for i in range(3)}
        for count in 1, 2, 3:
            site.downloads.clear()
            urls = [f"{site.url}/data/{i}.csv?X-Amz-Signature=SECRET{count}" for i in range(count)]
            assert warm_elsewhere(*urls, "--name", f"of{count}")["rows"] == 500 * count
            assert site.downloads == [f"/data/{count - 1}.csv"]
    for url in memos(store):
        with pa.input_stream(pa.py_buffer(store.read(url)), "zstd") as memo:
            assert not re.search(rb"SECRET|127\.0\.0\.1", memo.read())


def test_a_new_commit_on_the_hub_downloads_only_its_new_file(warm_elsewhere, monkeypatch):
    files = {"README.md": "A card", "train-0.csv": "n\n0\n"}
    with Hub() as hub:
        for name, value in hub.settings.items():
            monkeypatch.setenv(name, value)
        hub.commit("me/data", files)
        warm_elsewhere("hf://datasets/me/data")
        hub.commit("me/data", files | {"train-1.csv": "n\n1\n"})
        hub.downloads.clear()
        assert warm_elsewhere("hf://datasets/me/data")["rows"] == 2
        assert hub.downloads == ["train-1.csv"]


def test_memos_are_merged_survive_damage_and_go_with_their_datasets(cache, store):
    ids = []
    for i in range(10):
        store.write(f"{store.url}/source/{i}.csv", b"n\n%d\n" % i)
        shutil.rmtree(cache / "index", ignore_errors=True)
        store.requests.clear()
        ids.append(warm(cache, f"{store.url}/source")["id"])
        assert downloads(store) == [f"{i}.csv"]
    assert len(list(cache.glob("memos/*"))) == 2

    flip_a_bit(min(cache.glob("memos/*"), key=lambda path: path.stat().st_size))
    store.write(f"{store.url}/source/new.csv", b"n\n10\n")
    shutil.rmtree(cache / "index")
    store.requests.clear()
    assert warm(cache, f"{store.url}/source")["rows"] == 11
    assert sorted(downloads(store)) == ["9.csv", "new.csv"]

    ask(cache, "gc")
    assert list(cache.glob("memos/*"))
    ask(cache, "gc", "--max-size", 0)
    assert not list(cache.glob("memos/*"))


class Imitation(Site):
    """An S3 store with one object, whose ETag and time need not follow its bytes."""

    def __init__(self, data, etag, modified):
        super().__init__()
        self.data, self.etag, self.modified = data, etag, modified

    def answer(self, request, path):
        request.reply(200, self.data, ETag=self.etag, Last_Modified=formatdate(self.modified, usegmt=True))


@pytest.mark.parametrize(
    ("etag", "change"),
    [('"1"', "time"), (f'"{"0" * 32}-1"', "time"), ('W/"1"', "nothing"), ("", "nothing"), (f'"{"a" * 32}"', "store")],
)
def test_an_etag_that_may_repeat_does_not_stand_for_the_bytes(cache, etag, change):
    with Imitation(b"n\n1\n", etag, 1e9) as first, Imitation(b"n\n2\n", etag, 1e9) as second:
        warm(cache, "s3://bucket/a.csv", "--s3-endpoint", first.url)
        first.data, first.modified = second.data, 1e9 + (change == "time")
        warm(cache, "s3://bucket/a.csv", "--s3-endpoint", (second if change == "store" else first).url)
    assert ask(cache, "head", "a") == [{"n": 2}]
