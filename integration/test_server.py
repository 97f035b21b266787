"""Uploads, actions, bad input, and the life of the server."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.flight as flight
import pytest
from harness import ROOT, Server, command, finish, run, shape_of, snapshot, wait_until

SMALL = pa.table({"id": [1, 2, 3], "x": [[1.0], [2.0], [3.0]]})


def large(rows):
    pixels = np.random.default_rng(0).random((rows, 1024), dtype=np.float32)
    return pa.table({"id": np.arange(rows), "pixels": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels)})


@pytest.fixture(scope="module", autouse=True)
def small(server):
    return server.upload(SMALL, name="small")


@pytest.fixture
def unchanged(server):
    wait_until(lambda: not any(server.cache.glob("leases/*")))  # of calls that an earlier test gave up
    before = snapshot(server.cache)
    yield before
    assert snapshot(server.cache) == before
    assert server.read("small").num_rows == 3


def test_messages_far_over_4_mib_go_both_ways(server):
    table = large(10_000)
    description = server.upload(table)
    assert (description["rows"], description["cached"], description["name"]) == (10_000, False, "")
    (chunk,) = server.get(dataset=description["id"], shuffle=False, batch_size=10_000)
    assert pa.table(chunk.data).equals(table)
    assert server.upload(table, chunk=999) == {**description, "cached": True}


def test_a_path_upload_publishes_at_the_end_of_the_stream(server, small):
    writer, results = server.client.do_put(flight.FlightDescriptor.for_path("by path"), SMALL.schema)
    writer.write_table(SMALL)
    assert finish(writer, results)["id"] == small["id"]
    assert server.action("inspect", dataset="by path") == {**small, "name": "by path"}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"emit_dictionary_deltas": True, "compression": "zstd"},
        {"compression": "lz4"},
        {"use_legacy_format": True, "metadata_version": pa.ipc.MetadataVersion.V4},
    ],
    ids=str,
)
def test_an_upload_may_use_any_option_of_ipc(server, options):
    """Its dictionary grows, and is then replaced."""
    columns = [pa.DictionaryArray.from_arrays([len(words) - 1, 0], list(words)) for words in ("ab", "abc", "yz")]
    batches = [pa.record_batch({"word": column}) for column in columns]
    call = flight.FlightCallOptions(write_options=pa.ipc.IpcWriteOptions(**options))
    writer, results = server.client.do_put(command(rows=6), batches[0].schema, call)
    for batch in batches:
        writer.write_batch(batch)
    assert server.read(finish(writer, results)["id"])["word"].to_pylist() == list("bacazy")


def test_an_upload_may_be_a_schema_alone(server):
    empty = finish(*server.client.do_put(flight.FlightDescriptor.for_path("empty"), SMALL.schema))["id"]
    stream = server.get(dataset=empty)
    assert (stream.schema.names, list(stream), server.info(dataset=empty).total_records) == (["id", "x"], [], 0)


@pytest.mark.parametrize("alone", [False, True])
def test_a_commit_publishes(server, small, alone):
    writer, results = server.client.do_put(command(), SMALL.schema)
    writer.write_with_metadata(SMALL.to_batches()[0], b"" if alone else b'{"commit": true}')
    if alone:
        writer.write_metadata(b'{"commit": true}')
    assert finish(writer, results)["id"] == small["id"]


@pytest.mark.parametrize(
    ("body", "metadata", "cause"),
    [
        ({}, [b""], "not committed"),
        ({}, [b'{"commit": true}', b""], "not committed"),
        ({}, [b'{"commit": false}'], "not committed"),
        ({"rows": 9}, [b""], "1 rows arrived where .rows. promised 9"),
        ({"rows": 1, "shape": {}}, [b""], 'unknown key "shape"'),
        ({"rows": 1, "shapes": {"y": [1]}}, [b""], 'declared for "y"'),
        ({"rows": 1, "dtype": "int8"}, [b""], "int8"),
        ({"rows": 1, "name": "../up"}, [b""], "cannot be a name"),
        ({"rows": 1, "name": "a" * 64}, [b""], "looks like an id"),
    ],
)
@pytest.mark.usefixtures("unchanged")
def test_an_upload_that_is_not_whole_publishes_nothing(server, body, metadata, cause):
    batch = pa.record_batch({"new": [[7]]}, pa.schema([("new", pa.list_(pa.uint8()))]))

    def upload():
        writer, _ = server.client.do_put(command(**{"name": "partial", **body}), batch.schema)
        with writer:
            for each in metadata:
                writer.write_with_metadata(batch, each)

    with pytest.raises(pa.ArrowInvalid, match=cause):
        upload()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (pa.table([[1], [2]], names=["a", "a"]), 'two columns are named "a"'),
        (pa.table({}), "no columns"),
        (pa.table({"u": pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])}), '"u" has the type'),
        (pa.table({"s": pa.array([b"ok", b"\xff"]).view(pa.string())}), 'column "s", row 1: .* is not UTF-8'),
        (pa.table({"t": pa.array([2**62], pa.timestamp("s"))}), 'column "t", row 0: .* overflow'),
        (pa.table({"d": pa.DictionaryArray.from_arrays([5], ["a"], safe=False)}), "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.usefixtures("unchanged")
def test_a_frame_that_cannot_be_stored_is_refused(server, table, cause):
    with pytest.raises(pa.ArrowInvalid, match=cause):
        server.upload(table)


def test_a_killed_uploader_leaves_nothing(server, unchanged):
    script = """
import sys, pyarrow as pa, pyarrow.flight as flight
table = pa.table({"n": pa.array(range(3_000_000))})
writer, _ = flight.connect(sys.argv[1]).do_put(flight.FlightDescriptor.for_path("killed"), table.schema)
writer.write_table(table, max_chunksize=100_000)
input()
"""
    with subprocess.Popen([sys.executable, "-c", script, server.uri], stdin=subprocess.PIPE) as uploader:
        wait_until(lambda: any((server.cache / "staging").iterdir()))
        uploader.kill()
    wait_until(lambda: snapshot(server.cache) == unchanged and not any((server.cache / "staging").iterdir()))


@pytest.mark.parametrize(
    ("ticket", "error", "cause"),
    [
        ({"dataset": "nope"}, pa.ArrowKeyError, '"nope"'),
        ({"dataset": "f" * 64}, pa.ArrowKeyError, "not in the cache"),
        ({"dataset": "../flightsrv.json"}, pa.ArrowKeyError, "no dataset"),
        ({"dataset": "é" * 100_000}, pa.ArrowKeyError, "no dataset"),
        ({}, pa.ArrowInvalid, '"dataset" is missing'),
        ({"dataset": "small", "columns": ["y"]}, pa.ArrowInvalid, 'unknown column "y"; the columns are id, x'),
        ({"dataset": "small", "columns": ["x", "x"]}, pa.ArrowInvalid, "twice"),
        ({"dataset": "small", "batchsize": 1}, pa.ArrowInvalid, 'unknown key "batchsize"'),
        ({"dataset": "small", "shards": 2, "shard": 2}, pa.ArrowInvalid, '"shard" is 2, which is out of range'),
        ({"dataset": "small", "resume": {}}, pa.ArrowInvalid, "resume"),
        ({"dataset": "small", "batch_size": 2**31 - 1, "remainder": "mask"}, pa.ArrowInvalid, 'lower "batch_size"'),
        (b'{"dataset": ', pa.ArrowInvalid, "malformed JSON"),
        (b"\xff\x00", pa.ArrowInvalid, "malformed JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.usefixtures("unchanged")
def test_a_bad_request_names_its_cause(server, ticket, error, cause):
    body = ticket if isinstance(ticket, bytes) else json.dumps(ticket).encode()
    for call in (server.client.get_flight_info, server.client.get_schema):
        with pytest.raises(error, match=cause):
            call(flight.FlightDescriptor.for_command(body))
    with pytest.raises(error, match=cause):
        server.client.do_get(flight.Ticket(body)).read_all()


def test_a_long_error_keeps_its_start_and_its_end(server):
    """pyarrow takes 8 KiB of metadata, in which each of these letters takes six bytes."""
    wide = server.upload(pa.table({"é" * 200 + f"{i:02}": [0] for i in range(40)}))["id"]
    with pytest.raises(pa.ArrowInvalid, match=r'unknown column "y"; the columns are é.* … .*é29 and 10 more'):
        server.read(wide, columns=["y"])


def test_criteria_are_refused_rather_than_ignored(server):
    assert [b"small"] in [info.descriptor.path for info in server.client.list_flights()]
    with pytest.raises(pa.ArrowInvalid, match="no criteria"):
        list(server.client.list_flights(b"small"))


def test_the_warm_action(server):
    assert {action.type for action in server.client.list_actions()} > {"warm", "inspect", "lookup", "rm", "pin", "jobs"}
    (server.root / "pairs.jsonl").write_text('{"p": [1.5, 2]}\n')
    body = {"sources": [str(server.root / "*.jsonl")], "name": "p", "shapes": {"p": [2, 1]}, "dtype": "float32"}
    first = server.action("warm", **body)
    assert (first["cached"], first["columns"]) == (False, [{"name": "p", "dtype": "float32", "shape": [2, 1]}])
    assert server.action("warm", **body) == {**first, "cached": True}
    with pytest.raises(pa.ArrowKeyError, match="does not exist"):
        server.action("warm", sources=["absent.csv"])
    with pytest.raises(pa.ArrowKeyError, match='unknown action "chill"'):
        server.action("chill")


@pytest.mark.usefixtures("unchanged")
def test_the_warm_action_stays_under_its_roots(server):
    outside = Path(f"{server.root}-private")
    outside.mkdir()
    (outside / "secret.csv").write_text("a\n1\n")
    links = server.root / "links"
    links.mkdir()
    (links / "file.csv").symlink_to(outside / "secret.csv")
    (server.root / "door").symlink_to(outside)
    for source in [
        outside,
        outside / "absent.csv",
        f"file://{outside}/secret.csv",
        f"../{outside.name}/secret.csv",
        server.root.parent / "*" / "secret.csv",
        "links",
        "links/*.csv",
        "door/secret.csv",
        "door/*",
    ]:
        with pytest.raises(flight.FlightUnauthorizedError, match="--source-root"):
            server.action("warm", sources=[str(source)])


def test_without_a_root_the_warm_action_reads_nothing(cache):
    with Server(cache) as server, pytest.raises(flight.FlightUnauthorizedError, match="--source-root"):
        server.action("warm", sources=[str(ROOT / "examples" / "figures.jsonl")])


def test_sigterm_lets_a_stream_finish(cache):
    with Server(cache, "--drain", "60s") as server:
        reader = server.get(dataset=server.upload(large(20_000))["id"], batch_size=100)
        reader.read_chunk()
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "draining" in server.log.read_text())
        assert reader.read_all().num_rows == 19_900
        assert server.process.wait(60) == 0


def test_a_stream_that_outlasts_the_drain_ends_in_an_error(cache):
    with Server(cache, "--drain", "100ms") as server:
        reader = server.get(dataset=server.upload(large(40_000), chunk=1000)["id"], batch_size=100)
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == 0
        with pytest.raises(flight.FlightError):
            reader.read_all()


def test_a_unix_socket_is_reused_after_a_kill(cache, tmp_path_factory):
    socket = tmp_path_factory.mktemp("s") / "a b"
    for _ in range(2):
        with Server(cache, listen=f"unix:{socket}") as server:
            assert server.uri == f"grpc+unix://{socket.parent}/a%20b"
            assert server.upload(SMALL)["id"] in run("ls", "--json", "--server", server.uri).stdout


def python(*args):
    return subprocess.run([sys.executable, *args], check=True, capture_output=True, text=True, timeout=60).stdout


def test_the_example_and_the_logged_snippet_run(cache):
    with Server(cache, ROOT / "examples" / "figures.jsonl") as server:
        assert python(ROOT / "examples" / "read_epoch.py", server.uri).splitlines() == [
            f"shard {shard}, step {step}: pixels ({rows}, 8, 8)"
            for shard in (0, 1)
            for step, rows in enumerate([32, 28])
        ]
        wait_until(lambda: "print(" in server.log.read_text())
        snippet = server.log.read_text().split("from Python:")[1].split("\ntime=")[0]
        assert python("-c", snippet) == "120 ['id', 'label', 'pixels', 'lit']\n"


DIGITS = ROOT.parent / "shared" / "data" / "digits.parquet"


@pytest.mark.skipif(not DIGITS.exists(), reason="the UCI digits are not beside the checkout")
def test_two_shards_of_the_digits(cache):
    with Server(cache, DIGITS) as server:
        info = server.info(dataset="digits", shards=2, batch_size=32, remainder="exact")
        assert shape_of(info.schema.field("pixels")) == [64]
        shards = [server.client.do_get(endpoint.ticket).read_all() for endpoint in info.endpoints]
        assert [shard["pixels"].combine_chunks().to_numpy_ndarray().shape for shard in shards] == [(899, 64), (898, 64)]
        assert sorted(pa.concat_tables(shards)["id"].to_pylist()) == list(range(1797))


def test_damaged_counts_never_end_the_server(server):
    """Sets each word of a file in turn to a huge count, which a trusting reader would allocate."""
    table = pa.table({"l": [[1.0]] * 9, "v": pa.array(["a long string, in its own buffer"] * 9, pa.string_view())})
    path, refused = server.root / "damaged.arrow", 0
    for new_writer in (pa.ipc.new_file, pa.ipc.new_stream):
        with new_writer(path, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
            writer.write_table(table)
        good = path.read_bytes()
        for at in range(0, len(good), 4):
            path.write_bytes(good[:at] + b"\xff\xff\xff\x7f" + good[at + 4 :])
            try:
                assert server.action("warm", sources=[str(path)])["rows"] == 9
            except pa.ArrowInvalid:
                refused += 1
    assert refused > 100


def test_open_uploads_hold_up_neither_each_other_nor_a_warm(cache):
    with Server(cache, "--memory", "32MiB", "--source-root", ROOT / "examples") as server:
        uploads = [server.client.do_put(command(rows=3), SMALL.schema) for _ in range(3)]
        for writer, _ in uploads:
            writer.write_table(SMALL)
        assert server.action("warm", sources=["figures.jsonl"])["rows"] == 120
        assert [finish(*upload)["rows"] for upload in reversed(uploads)] == [3, 3, 3]


def test_a_running_server_stops_writing_to_an_upgraded_cache(cache):
    with Server(cache, ROOT / "examples" / "figures.jsonl", "--source-root", ROOT / "examples") as server:
        (cache / "flightsrv.json").write_text('{"format": 2}')
        with pytest.raises(pa.ArrowInvalid, match="upgrade"):
            server.action("warm", sources=["figures.jsonl"], name="new")
        with pytest.raises(pa.ArrowInvalid, match="upgrade"):
            server.upload(SMALL)
