"""Shared memory changes nothing but the speed."""

import gc
import hashlib
import itertools
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.flight as flight
import pytest
from harness import BINARY, Server, free_addresses, wait_until
from samples import output_of, python, rows
from test_types import random_table

import flightsrv
from flightsrv._read import prefetch as prefetching
from flightsrv._read.pipeline import Pipeline

ROWS, WIDTH, BATCH = 12_800, 1024, 200  # 64 batches of 800 KB, so enough to fill every segment
NOBODY = 65534


def wide_rows(ids):
    return (np.asarray(ids)[:, None] * WIDTH + np.arange(WIDTH)).astype(np.int32)


@contextmanager
def serving(cache, *args, **options):
    with Server(cache, "--log-format", "json", *args, **options) as server:
        ids = np.arange(ROWS)
        server.data = flightsrv.make_converter({"id": ids, "x": wide_rows(ids)}, name="wide", server=server.uri)
        yield server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("cache")) as running:
        yield running


def streams_of(server, epoch):
    """Returns the log's lines. Each test reads an epoch of its own."""

    def found():
        lines = map(json.loads, server.log.read_text().split("\n")[:-1])
        return [line for line in lines if line.get("method") == "DoGet" and line.get("epoch") == epoch]

    wait_until(found)
    return found()


def shared_in(server, epoch):
    return sum(line.get("shared_batches", 0) for line in streams_of(server, epoch))


def segments_of(pid):
    """Returns the address ranges of those that a process maps."""
    lines = [line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if "memfd:flightsrv " in line]
    return [range(*(int(end, 16) for end in line.split()[0].split("-"))) for line in lines]


def is_shared(address):
    return any(address in segment for segment in segments_of("self"))


def check_whole(batches):
    assert sorted(rows(batches)) == list(range(ROWS))
    for batch in batches:
        assert np.array_equal(batch["x"], wide_rows(batch["id"]))


def spelled_out(value):
    if isinstance(value, dict):
        return [(key, spelled_out(member)) for key, member in value.items()]
    if isinstance(value, flightsrv.Ragged):
        return "ragged", spelled_out(value.values), spelled_out(value.offsets)
    if isinstance(value, flightsrv.Sparse):
        return "sparse", spelled_out(value.indices), spelled_out(value.values), tuple(value.dense_shape)
    assert value.flags.writeable
    assert value.flags.aligned
    return value.dtype, value.shape, repr(value.tolist()) if value.dtype == object else value.tobytes()


def random_numbers(rng, count):
    """Returns the kinds of column that are read in place, and their neighbours that have nulls."""
    columns = {"id": np.arange(count)}
    for i in range(rng.choice([3, 30])):
        dtype = rng.choice(["bool", "int8", "uint8", "int16", "uint32", "int64", "float16", "float32", "float64"])
        shape = [(), (), (1,), (3,), (2, 5), None, None][rng.integers(7)]
        lengths = rng.integers(0, rng.choice([2, 9, 300]), count) if shape is None else np.full(count, np.prod(shape))
        offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
        nulls = rng.random(offsets[-1]) < rng.choice([0, 0, 0.001, 0.3])
        column = pa.array(rng.integers(0, 120, offsets[-1]).astype(dtype), mask=nulls)
        for size in reversed(shape or ()):
            column = pa.FixedSizeListArray.from_arrays(column, size)
        columns[f"c{i}"] = pa.ListArray.from_arrays(offsets, column) if shape is None else column
    return pa.table(columns)


@pytest.mark.parametrize("seed", range(60))
def test_batches_are_those_that_grpc_gives(server, seed):
    rng, epoch = np.random.default_rng(seed), 1000 + seed
    table = random_numbers(rng, 700) if seed % 2 else random_table(seed)
    data = flightsrv.open(server.upload(table)["id"], server=server.uri)
    dynamic = [name for name, field in data.schema.items() if None in field.shape]
    options = {
        "epoch": epoch,
        "batch_size": int(rng.choice([3, 64, 500])),
        "shuffle": bool(rng.random() < 0.8),
        "remainder": str(rng.choice(["repeat", "mask", "exact"])),
        "shards": 3,
        "shard": 2,
        "prefetch": int(rng.choice([0, 2, 5])),
        "layout": {name: str(rng.choice(["padded", "padded", "ragged", "sparse"])) for name in dynamic},
        "fill_nulls": 1,
    }
    shared = list(map(spelled_out, data.make_reader(**options)))
    assert not len(data) or shared_in(server, epoch) == len(shared) > 0
    assert shared == list(map(spelled_out, data.make_reader(**options, shared_memory=False)))


@pytest.mark.parametrize("fill", [None, 0, 7, -0.1, 1e30, -np.inf, 2**63 - 1])
def test_the_server_fills_nulls_as_the_reader_would(server, fill):
    rng, count = np.random.default_rng(0), 20_000
    dtypes = ["int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64"]
    table = pa.table({d: pa.array(rng.integers(0, 99, count).astype(d), mask=rng.random(count) < 0.2) for d in dtypes})
    data = flightsrv.open(server.upload(table)["id"], server=server.uri)
    if fill is None:
        columns = dtypes[5:]
    else:
        columns = dtypes if fill in (0, 7) else ["int64", "uint64"] if isinstance(fill, int) else dtypes[6:]
    reader = data.make_reader(batch_size=count // 2, columns=columns, fill_nulls=fill)
    for step, batch in enumerate(reader):
        expected = reader.replay(epoch=0, step=step)  # it fills them itself
        for name in columns:
            assert is_shared(batch[name].ctypes.data) == (name != "float16")
            np.testing.assert_array_equal(batch[name], expected[name], strict=True)


@pytest.mark.frameworks
def test_encoded_files_come_as_bytes_with_no_copy(server):
    rng = np.random.default_rng(0)
    files = [rng.bytes(size) for size in rng.integers(0, 100_000, 200)]  # enough for the cores to share a batch
    data = flightsrv.open(server.upload(pa.table({"id": range(200), "file": files}))["id"], server=server.uri)
    options = {"batch_size": 64, "transforms": {"as_bytes": "file"}, "layout": {"file": "ragged"}}
    found = {}
    for batch in data.make_reader(**options):
        assert is_shared(batch["file"].values.ctypes.data)
        found |= {i: row.tobytes() for i, row in zip(batch["id"], batch["file"], strict=True)}
    assert found == dict(enumerate(files))
    for batch in data.make_torch_dataloader(**options):
        assert [row.numpy().tobytes() for row in batch["file"].unbind()] == [files[i] for i in batch["id"]]


def test_arrays_lie_where_the_server_put_them(server):
    for batch in server.data.make_reader(batch_size=BATCH, epoch=1):
        assert is_shared(batch["x"].ctypes.data)
        assert batch["x"].ctypes.data % 64 == 0
        assert not is_shared(batch["id"].ctypes.data)  # so that collecting labels holds no segment
    assert shared_in(server, 1) == ROWS // BATCH
    for batch in server.data.make_reader(batch_size=BATCH, epoch=3, shared_memory=False):
        assert not is_shared(batch["x"].ctypes.data)
    assert shared_in(server, 3) == 0


@pytest.mark.frameworks
def test_tensors_lie_there_too(server):
    for batch in server.data.make_torch_dataloader(batch_size=BATCH, epoch=2):
        assert is_shared(batch["x"].data_ptr())
    assert shared_in(server, 2) == ROWS // BATCH


def test_what_is_copied_out_of_a_segment_is_aligned(server, numbers):
    ragged = [batch["tokens"].values for batch in numbers.make_reader(batch_size=5, layout={"tokens": "ragged"})]
    ids = [batch["id"] for batch in list(server.data.make_reader(batch_size=520, epoch=12))]
    assert not any(is_shared(array.ctypes.data) for array in [*ragged, ids[-2]])
    assert {array.ctypes.data % 64 for array in ragged + ids[:-1]} == {0}


def test_more_columns_to_pad_than_a_header_can_name():
    columns = {f"{i:0200}": [[i], [1, 2]] for i in range(400)}
    (batch,) = flightsrv.make_converter(columns, reconnect_timeout=0).make_reader(shuffle=False)
    assert [batch[name].tolist() for name in columns] == [[[i, 0], [1, 2]] for i in range(400)]


@pytest.mark.parametrize("prefetch", [0, 2, 100])
def test_a_list_of_all_batches_is_whole(server, prefetch):
    reader = server.data.make_reader(batch_size=BATCH, epoch=100 + 2 * prefetch, prefetch=prefetch)
    first, second = list(reader), list(reader)
    assert shared_in(server, 100 + 2 * prefetch) > 0
    check_whole(first)
    check_whole(second)


def test_a_view_keeps_what_was_written_to_it_and_the_last_one_unmaps_it(server):
    gc.collect()
    before, kept = len(segments_of("self")), []
    with server.data.make_reader(batch_size=BATCH, epoch=4, num_epochs=3) as reader:
        for step, batch in enumerate(reader):
            assert np.array_equal(batch["x"], wide_rows(batch["id"]))
            batch["x"] *= -1
            if step % 17 == 0:
                kept.append((batch["id"][5], memoryview(batch["x"][5])))
    del batch
    gc.collect()
    assert len(segments_of("self")) == before + len(kept)
    assert np.array_equal([view for _, view in kept], -wide_rows([row for row, _ in kept]))
    del kept
    assert len(segments_of("self")) == before


def test_keeping_a_little_of_every_epoch_holds_only_so_many_segments(server):
    gc.collect()
    before, reader = sum(map(len, segments_of("self"))), server.data.make_reader(batch_size=BATCH, epoch=2000)
    kept = [[batch["x"][:1] for batch in reader if batch["id"][0] % 4 == 0] for _ in range(12)]
    assert sum(map(len, segments_of("self"))) - before < (64 + 32) << 20
    del kept
    assert all(is_shared(batch["x"].ctypes.data) for batch in reader)


def test_threads_can_share_an_iteration(server, request):
    request.addfinalizer(partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-6)
    batches = iter(server.data.make_reader(batch_size=20, epoch=10))
    first = next(batches)["id"].tolist()
    with ThreadPoolExecutor(4) as pool:
        taken = list(pool.map(lambda _: [batch["id"].tolist() for batch in batches], range(4)))
    assert sorted(first + [row for some in taken for ids in some for row in ids]) == list(range(ROWS))


@pytest.mark.parametrize("prefetch", [1, 2])
def test_a_trainer_that_changes_its_pace_gets_each_batch_and_state(server, monkeypatch, prefetch):
    def read(**options):
        reader = server.data.make_reader(batch_size=50, epoch=13, num_epochs=2, **options)
        return [(batch["x"][:, 0].tolist(), reader.state_dict()) for batch in reader]

    expected, rng, threads = read(prefetch=0), np.random.default_rng(0), []
    clock = itertools.accumulate(iter(lambda: float(rng.random() < 0.3), None))
    monkeypatch.setattr(prefetching, "perf_counter", lambda: next(clock))
    finish = Pipeline.finish
    monkeypatch.setattr(Pipeline, "finish", lambda *args: threads.append(threading.get_ident()) or finish(*args))
    assert read(prefetch=prefetch) == expected
    assert sum(a != b for a, b in itertools.pairwise(threads)) > 20


@pytest.mark.parametrize("prefetch", [0, 2])
def test_a_close_at_any_line_does_not_pass_for_the_end_of_the_epoch(server, prefetch):
    traced = ("/cursor.py", "/iteration.py", "/prefetch.py", "/feed.py")

    def close_at(reader, lines):
        def trace(frame, event, _):
            if event == "line" and next(lines) == 0:
                with ThreadPoolExecutor() as pool:
                    pool.submit(reader.close).result()
            return trace if frame.f_code.co_filename.endswith(traced) else None

        return trace

    for line in range(64):
        reader = server.data.make_reader(batch_size=BATCH, epoch=11, prefetch=prefetch)
        batches = iter(reader)
        next(batches)
        sys.settrace(close_at(reader, itertools.count(-line)))
        try:
            with pytest.raises(flightsrv.Error, match="closed"):
                list(batches)
        finally:
            sys.settrace(None)
        assert reader.state_dict()["epoch"] == 11


def test_a_paused_reader_does_not_hold_up_the_largest_batch(tmp_path):
    with serving(tmp_path, "--memory", "64MiB") as small:
        paused = iter(small.data.make_reader(batch_size=BATCH, epoch=1))
        first = next(paused)
        wait_until(lambda: sum(map(len, segments_of(small.process.pid))) > 4 << 20)  # the batch takes 20 of 24 MiB
        assert small.read("wide", batch_size=4700).num_rows == ROWS
        check_whole([first, *paused])


def test_a_fork_shares_no_batch_with_its_child(server):
    code = """
        import os, sys, flightsrv
        batches = iter(flightsrv.open("wide", server=sys.argv[1]).make_reader(batch_size=200, epoch=5))
        held, (wait, go_on) = next(batches), os.pipe()
        ids, was = held["id"].tolist(), held["x"].copy()
        if (child := os.fork()) == 0:
            held["x"][0] = -1
            os.read(wait, 1)
            os._exit(0 if (held["x"][1:] == was[1:]).all() else 1)
        held["x"][1] = -2
        for batch in batches:
            assert (batch["x"][:, 0] == batch["id"] * 1024).all()
            ids += batch["id"].tolist()
        os.write(go_on, b"x")
        print(os.waitpid(child, 0)[1], (held["x"][0] == was[0]).all(), sorted(ids) == list(range(12_800)))
    """
    assert output_of(code, server.uri) == "0 True True"
    wait_until(lambda: shared_in(server, 5) >= ROWS // BATCH)


def traces(pid):
    """Returns the Unix sockets and the shared memory that a process has open."""
    sockets = {f"socket:[{line.split()[6]}]" for line in Path("/proc/net/unix").read_text().splitlines()}
    files = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            files.add(os.readlink(descriptor))
    return {file for file in files if file in sockets or file.startswith(("/memfd:", "/dev/shm/"))}


def test_a_killed_reader_leaves_nothing(server):
    code = """
        import sys, flightsrv
        batches = iter(flightsrv.open("wide", server=sys.argv[1]).make_reader(batch_size=200, epoch=6))
        held = next(batches)
        print(flush=True)
        sys.stdin.read()
    """
    pid = server.process.pid
    before = traces(pid)
    with python(code, server.uri) as reader:
        reader.stdout.readline()
        was_shared = segments_of(reader.pid) and segments_of(pid) and traces(pid) - before
        held = Path(f"/proc/{reader.pid}/maps").read_text(), *traces(reader.pid), *traces(pid)
        reader.kill()
    assert was_shared
    assert not any("/dev/shm/" in each for each in held)  # a file there would outlive it
    wait_until(lambda: not segments_of(pid) and traces(pid) <= before)


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGTERM])
def test_a_reader_outlives_its_server(tmp_path, end):
    before, (address,) = traces("self"), free_addresses(1)
    with serving(tmp_path, "--drain", "0s", listen=address) as first:
        batches = iter(first.data.make_reader(batch_size=BATCH))
        held = [next(batches) for _ in range(3)]
        assert is_shared(held[0]["x"].ctypes.data)
        first.process.send_signal(end)
        first.process.wait()
    with Server(tmp_path, "--log-format", "json", listen=address) as second:
        check_whole(held + list(batches))
        assert shared_in(second, 0) > 0
    del held, batches
    gc.collect()
    wait_until(lambda: traces("self") <= before)


@pytest.mark.parametrize(("memory", "batch_size", "some_are_shared"), [("32MiB", 1000, False), ("64MiB", 800, True)])
def test_with_too_little_memory_the_batches_come_over_grpc(tmp_path, memory, batch_size, some_are_shared):
    with serving(tmp_path, "--memory", memory) as small:
        check_whole(list(small.data.make_reader(batch_size=batch_size)))
        (line,) = streams_of(small, 0)
    assert "no memory" in line["not_shared"]
    assert (line["shared_batches"] > 0) == some_are_shared


def test_a_process_that_runs_out_of_files_goes_on_over_grpc(server):
    code = """
        import contextlib, os, resource, sys, flightsrv
        batches = iter(flightsrv.open("wide", server=sys.argv[1]).make_reader(batch_size=200, epoch=7, prefetch=0))
        held, files = [next(batches)], []
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        with contextlib.suppress(OSError):
            while True:
                files.append(open(os.devnull))
        del files[:4]
        held += batches
        print(sorted(row for batch in held for row in batch["x"][:, 0] // 1024) == list(range(12_800)))
    """
    assert output_of(code, server.uri) == "True"
    wait_until(lambda: any("shared_batches" not in line for line in streams_of(server, 7)))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a process as another user")
def test_the_server_of_another_user_shares_nothing():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, NOBODY, NOBODY)
        with serving(Path(folder, "cache"), binary=shutil.copy(BINARY, folder), user=NOBODY, cwd=folder) as theirs:
            check_whole(list(theirs.data.make_reader(batch_size=BATCH)))
            wait_until(lambda: any("another user" in line.get("not_shared", "") for line in streams_of(theirs, 0)))
            assert shared_in(theirs, 0) == 0


def test_a_reader_that_refuses_its_server_loses_no_batch(server, monkeypatch):
    """Across user namespaces, only one side may take the other for a stranger."""
    monkeypatch.setattr(os, "geteuid", lambda: NOBODY - 1)
    batches = list(server.data.make_reader(batch_size=BATCH, epoch=8))
    check_whole(batches)
    assert not any(is_shared(batch["x"].ctypes.data) for batch in batches)


def offering(server, offer, **request):
    options = flight.FlightCallOptions(headers=[(b"flightsrv-shared-memory", offer.encode())])
    return server.client.do_get(flight.Ticket(json.dumps({"dataset": "wide", **request})), options).read_all()


def test_an_offer_from_out_of_reach_changes_nothing(server):
    assert offering(server, '{"secret": "elsewhere", "pad": ["x"]}', epoch=9) == server.read(
        "wide", epoch=9, shuffle=True
    )
    wait_until(lambda: any("not on this host" in line.get("not_shared", "") for line in streams_of(server, 9)))


def test_a_notice_that_cannot_be_sent_leaves_its_batch_to_grpc(server):
    options = flight.FlightCallOptions(headers=[(b"flightsrv-shared-memory", b'{"secret": "deaf"}')])
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(f"\0flightsrv-{hashlib.sha256(b'deaf').hexdigest()[:32]}")
        listener.listen()
        stream = server.client.do_get(flight.Ticket(json.dumps({"dataset": "wide", "batch_size": BATCH})), options)
        with listener.accept()[0] as ring:
            for _ in range(5):  # as far as the server runs ahead
                assert ring.recv(1 << 16)
            ring.shutdown(socket.SHUT_RD)
            ring.send(b"\0")
            rest = stream.read_all()
    assert rest == server.read("wide", batch_size=BATCH, shuffle=True).slice(5 * BATCH)
    wait_until(lambda: any("sendmsg" in line.get("not_shared", "") for line in streams_of(server, 0)))


@pytest.mark.parametrize("offer", ["yes", "{}", '{"secret": 1}', '{"secret": "s", "pad": "x"}'])
def test_a_malformed_offer_is_refused(server, offer):
    with pytest.raises(pa.ArrowInvalid, match="flightsrv-shared-memory must be JSON"):
        offering(server, offer)


def test_the_option_is_checked(server):
    with pytest.raises(flightsrv.InputError, match="shared_memory= must be True or False, not 'no'"):
        server.data.make_reader(shared_memory="no")
