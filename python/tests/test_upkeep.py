"""What the commands do, from Python."""

import os
import pickle
import subprocess
import sys
from datetime import timedelta

import pytest
from harness import Server, ask, wait_until

import flightsrv
from flightsrv._datasets import quantities


@pytest.fixture(params=["embedded", "server"])
def cache(request, tmp_path):
    if request.param == "embedded":
        yield flightsrv.Cache(tmp_path / "cache")
    else:
        with Server(tmp_path / "cache") as server:
            yield flightsrv.Cache(server=server.uri)


def names(cache):
    return sorted(dataset["name"] for dataset in cache.ls())


def test_each_method_does_what_its_command_does(cache, tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n2\n")
    a = flightsrv.make_converter(tmp_path / "a.csv", cache=cache)
    b = flightsrv.make_converter({"id": [3]}, name="b", cache=cache)
    for command in [["ls"], ["inspect", "a"], ["verify"], ["verify", "b"], ["preload", "a"], ["jobs"], ["version"]]:
        assert getattr(cache, command[0])(*command[1:]) == ask(tmp_path / "cache", *command)
    (job,) = cache.jobs()
    assert cache.jobs(job["id"]) == [job]
    assert flightsrv.open("a", cache=pickle.loads(pickle.dumps(cache))).id == a.id

    assert cache.pin("a")["pinned"]
    with pytest.warns(UserWarning, match="more than max_size"):
        plan = cache.gc(max_size="0B", grace=0, dry_run=True)
    assert ([d["id"] for d in plan["deleted"]], [d["id"] for d in plan["kept"]]) == ([b.id], [a.id])
    assert cache.gc(older_than="1d")["deleted"] == []
    assert names(cache) == ["a", "b"]
    cache.gc(older_than=timedelta(0), grace="0s")
    assert names(cache) == ["a"]

    with pytest.raises(flightsrv.InputError, match="has the name 'a'; remove it by name"):
        cache.rm(a.id)
    assert cache.rm("a")["pinned"]
    assert cache.unpin(a.id)["deleted"]
    assert cache.ls() == []
    with pytest.raises(flightsrv.NotFoundError):
        cache.inspect("a")


def test_a_converter_pins_and_preloads_its_dataset(tmp_path, capsys):
    cache = flightsrv.Cache(tmp_path)
    data = flightsrv.make_converter({"id": [1, 2]}, name="d", cache=cache)
    data.filter("id > 1").pin()
    assert cache.inspect("d")["pinned"]
    data.unpin()
    assert "pinned" not in cache.inspect("d")
    data.preload(progress=True)
    assert "preloading" in capsys.readouterr().err

    assert data[0] == {"id": 1}  # which takes a hold
    cache.rm("d")
    assert cache.ls() == []


@pytest.mark.parametrize("from_file", [False, True])
def test_the_pin_of_a_conversion_moves_with_its_name(cache, tmp_path, from_file):
    for value in (1, 2):
        (tmp_path / "a.csv").write_text(f"id\n{value}\n")
        source = tmp_path / "a.csv" if from_file else {"id": [value]}
        data = flightsrv.make_converter(source, name="nightly", pin=True, cache=cache)
    assert [d["id"] for d in cache.ls() if d.get("pinned")] == [data.id]


def test_damage_and_a_missing_cache_fail_verify(tmp_path):
    with pytest.raises(flightsrv.NotFoundError):
        flightsrv.Cache(tmp_path / "typo").verify()
    cache = flightsrv.Cache(tmp_path / "cache")
    flightsrv.make_converter({"id": [1]}, name="d", cache=cache)
    next((tmp_path / "cache" / "parts").iterdir()).unlink()
    with pytest.raises(flightsrv.Error, match=r"\(in d\)") as caught:
        cache.verify()
    assert caught.value.reason == "damaged"


def test_sizes_and_times():
    sizes = {"2GiB": 2 << 30, "2GB": 2 * 10**9, "1.5 kib": 1536, "7": 7, "7B": 7, 1e3: 1000, 0: 0, None: None}
    assert {text: quantities.size("x", text) for text in sizes} == sizes
    times = {"90s": 90, "1h30m": 5400, "2w": 14 * 86400, "500ms": 0.5, timedelta(days=1): 86400, 3: 3, None: None}
    assert {text: quantities.seconds("x", text) for text in times} == times
    for parse in (quantities.size, quantities.seconds):
        for value in ("", "soon", "-1", "3 days", False, -1, float("nan")):
            with pytest.raises(flightsrv.InputError, match="x= must be"):
                parse("x", value)


def test_an_endpoint_is_a_keyword_and_travels_with_the_converter(store, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    store.write(f"{store.url}/train/a.csv", b"id\n0\n1\n")
    where = {"s3_endpoint": store.endpoint}
    assert flightsrv.make_converter(f"{store.url}/train", name="from a bucket", **where)[1] == {"id": 1}

    where["cache"] = store.cache
    data = flightsrv.make_converter(f"{store.url}/train", **where)
    assert names(flightsrv.Cache(**where)) == ["train"]
    assert flightsrv.open("train", **where).id == data.id
    assert list(flightsrv.mix({"train": 1}, **where).schema) == ["id"]
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer)[1])"
    assert subprocess.check_output([sys.executable, "-c", program], input=pickle.dumps(data)) == b"{'id': 1}\n"


def test_a_relative_path_to_credentials_reaches_the_embedded_server(store, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    keys = {name: os.environ[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    (tmp_path / "keys").write_text("[default]\n" + "".join(f"{name.lower()}={key}\n" for name, key in keys.items()))
    for name in keys:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "keys")
    assert flightsrv.make_converter({"id": [5]}, cache=store.cache)[0] == {"id": 5}


def test_keywords_that_do_not_go_together(tmp_path):
    for options, cause in [
        ({"server": "127.0.0.1:1", "s3_endpoint": "http://127.0.0.1:2"}, "a server reads with its own s3_endpoint"),
        ({"gcs_endpoint": "127.0.0.1:2"}, "is written http://"),
        ({"cache": flightsrv.Cache(tmp_path), "token": "x"}, "give them to flightsrv.Cache"),
    ]:
        with pytest.raises(flightsrv.InputError, match=cause):
            flightsrv.open("d", **options)
    with pytest.raises(TypeError, match="did you mean 's3_endpoint'"):
        flightsrv.Cache(endpoint="http://127.0.0.1:2")


def test_gc_spares_the_superseded_versions_that_a_program_has(tmp_path):
    cache, source = flightsrv.Cache(tmp_path / "cache"), tmp_path / "daily.csv"

    def convert(day, through):
        source.write_text(f"id\n{day}\n")
        return through(source)

    unused = convert(0, lambda source: ask(tmp_path / "cache", "warm", source))
    opened = convert(1, lambda source: flightsrv.make_converter(source, cache=cache))
    convert(2, lambda source: ask(tmp_path / "cache", "warm", source))
    assert [d["id"] for d in cache.gc()["deleted"]] == [unused["id"]]
    assert list(opened.rows()) == [{"id": 1}]
    assert cache.gc(superseded="30d", grace=0)["superseded"] == 1
    wait_until(lambda: cache.gc(superseded=0, grace=0)["deleted"])
    assert names(cache) == ["daily"]
