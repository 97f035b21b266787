import gc
import inspect
import json
import logging
import signal
import threading
import warnings

import numpy as np
import pytest
from harness import Server, free_addresses, wait_until
from samples import ids, output_of, rows, take

import flightsrv
from flightsrv import InputError, UnavailableError


def test_batches_are_a_stock_clients(tmp_path):
    with Server(tmp_path / "cache") as server:
        data = flightsrv.make_converter({"id": np.arange(50)}, server=server.uri)
        for keys in [
            {"seed": 3, "epoch": 2, "shards": 3, "shard": 1},
            {"shuffle": False, "remainder": "drop"},
            {"batches": {"start": 1, "stride": 3, "count": 2}},
            {"resume": server.steps(dataset=data.id, batch_size=5)[2][1]["resume"], "batches": {"start": 1}},
        ]:
            reader, keys = data.make_reader(batch_size=4, **keys), {"remainder": "spread"} | keys
            expected = [batch for batch, _ in server.steps(dataset=data.id, batch_size=4, **keys)]
            assert (len(reader), ids(reader)) == (len(expected), expected)


def test_options_may_be_numpys_numbers(numbers):
    reader = numbers.make_reader(shuffle=np.False_, batches={"start": np.int8(3)}, reconnect_timeout=np.float32(5))
    assert rows(reader) == list(range(96, 103))
    assert json.loads(json.dumps(reader.state_dict()))["shuffle"] is False


def test_arrays_are_shaped_aligned_and_writable(numbers):
    with numbers.make_reader() as reader:
        batches = list(reader)
    assert [batch["x"].shape for batch in batches] == [(32, 2, 3)] * 3 + [(7, 2, 3)]
    for batch in batches:
        assert (batch["x"] == batch["id"][:, None, None]).all()
        for name in ("id", "x", "tokens"):
            assert batch[name].ctypes.data % (64 if batch[name].ndim > 1 else batch[name].itemsize) == 0
            batch[name] += 1


def test_the_epoch_advances_with_its_last_batch(numbers):
    reader = numbers.make_reader()
    epochs = [ids(numbers.make_reader(epoch=epoch)) for epoch in range(6)]
    assert [reader.epoch for _ in reader] == [0, 0, 0, 1]
    assert ids(take(reader, 4)) == epochs[1] != epochs[0]
    assert ids(reader) == epochs[2]
    reader.set_epoch(0)
    assert ids(reader) == epochs[0]

    twice = numbers.make_reader(num_epochs=2)
    assert (len(twice), twice.steps_per_epoch) == (8, 4)
    assert ids(twice) + ids(twice) == [batch for epoch in epochs[:4] for batch in epoch]
    endless = numbers.make_reader(num_epochs=None)
    assert ids(take(endless, 24)) == [batch for epoch in epochs for batch in epoch]
    with pytest.raises(TypeError, match="no length"):
        len(endless)


def test_an_epoch_of_no_batches(numbers):
    reader = numbers.make_reader(batch_size=200, remainder="drop")
    assert (len(reader), list(reader), reader.epoch) == (0, [], 1)
    with pytest.raises(InputError, match="no batches"):
        take(numbers.make_reader(batch_size=200, remainder="drop", num_epochs=None), 1)


@pytest.mark.filterwarnings("error")
def test_a_loop_that_is_left_early_goes_on_to_the_next_epoch(numbers):
    reader = numbers.make_reader(batch_size=10)
    epochs = [ids(numbers.make_reader(batch_size=10, epoch=epoch)) for epoch in range(4)]
    for count, epoch in [(2, 0), (4, 0), (5, 0), (9, 1), (1, 2), (11, 2), (6, 3)]:
        assert ids(take(reader, count)) == epochs[epoch][:count]
    state = reader.state_dict()
    assert (state["epoch"], state["step"], reader.steps_left, reader.epoch) == (3, 6, 5, 4)
    reader.set_epoch(3)
    assert ids(take(reader, 7)) == epochs[3][:7]
    reader.load_state_dict(state)
    assert ids(take(reader, 1)) + ids(reader) == epochs[3][6:7] + epochs[3][6:]

    held = iter(reader)
    take(held, 6)
    reader.set_epoch(4)
    assert ids(reader) == ids(numbers.make_reader(batch_size=10, epoch=4))
    del held
    gc.collect()
    wait_until(lambda: all("flightsrv" not in t.name or t.name == "flightsrv-holds" for t in threading.enumerate()))


def test_an_endless_loop_that_is_left_repeats_no_batch(numbers):
    reader = numbers.make_reader(batch_size=10, num_epochs=None)
    take(reader, 12)
    assert ids(take(reader, 11)) == ids(numbers.make_reader(batch_size=10, epoch=2))


def test_without_a_shuffle_each_loop_starts_over(numbers):
    reader = numbers.make_reader(batch_size=10, shuffle=False)
    assert rows(take(reader, 5)) == rows(take(reader, 5)) == list(range(50))
    reader.load_state_dict(reader.state_dict())
    assert rows(take(reader, 5)) + rows(reader) == [*range(50, 100), *range(103)]


def test_a_peek_from_inside_the_loop_leaves_its_state_alone(numbers, recwarn):
    reader = numbers.make_reader(batch_size=10)
    batches = iter(reader)
    reader.set_epoch(0)
    for step, _ in enumerate(batches, 1):
        if 1 < step < 11:
            take(reader, 1)
            assert (reader.state_dict()["step"], reader.steps_left) == (step, 11 - step)
    assert (reader.epoch, reader.steps_left, len(recwarn)) == (1, 11, 0)


def test_a_state_from_before_what_was_read_ahead(numbers):
    reader = numbers.make_reader(num_epochs=2)
    states = [reader.state_dict(), *(reader.state_dict() for _ in reader)]
    assert [reader.state_dict(after=count) for count in range(9)] == states
    with pytest.raises(InputError, match="from 0 to 8"):
        reader.state_dict(after=9)


def test_a_closed_or_failed_iteration_does_not_pass_for_a_finished_one(numbers):
    with numbers.make_reader() as reader:
        closed = iter(reader)
        next(closed)
    failed = iter(numbers.make_reader(transform=lambda batch: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        next(failed)
    for batches in (closed, failed):
        with pytest.raises(flightsrv.Error, match="closed, or has failed"):
            next(batches)


def test_it_reads_ahead_but_only_so_far(numbers, monkeypatch):
    made, reader = [], numbers.make_reader(batch_size=1, prefetch=3, shared_memory=False)
    monkeypatch.setattr(reader._feed.pipeline, "finish", lambda batch: (made.append(1) or batch, None))
    batches = iter(reader)
    next(batches)
    wait_until(lambda: len(made) == 4)
    assert reader.state_dict()["step"] == 1
    reader.close()
    assert len(made) == 4


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_epochs": 3, "batch_size": 40},
        {"shards": 3, "shard": 2, "remainder": "exact", "batch_size": 17},
        {"remainder": "drop", "prefetch": 0, "seed": 2**64 - 1},
        {"batches": {"start": 1, "stride": 2, "count": 4}},
    ],
    ids=str,
)
def test_stopping_at_every_step_equals_the_unbroken_run(numbers, options):
    options = {"batch_size": 10, **options}
    unbroken = numbers.make_reader(**options)
    first, second = ids(unbroken), ids(unbroken)
    state = numbers.make_reader(**options).state_dict()
    for step in range(len(first) + 1):
        reader = numbers.make_reader(**options)
        reader.load_state_dict(json.loads(json.dumps(state)))
        assert (len(reader), ids(reader)) == (len(first[step:] or second), first[step:] or second)
        reader.load_state_dict(state)
        take(reader, 1)
        state = reader.state_dict()
        assert len(json.dumps(state)) < 500


@pytest.mark.parametrize("seed", range(5))
def test_a_state_loads_on_other_world_sizes_again_and_again(numbers, seed):
    random, state, seen = np.random.default_rng(seed), None, []
    while state is None or state["epoch"] == 0:
        shards, batch_size, steps = random.integers(1, 6, 3)
        readers = [
            numbers.make_reader(shards=shards, shard=shard, batch_size=batch_size, remainder="exact")
            for shard in range(shards)
        ]
        for reader in readers:
            if state:
                reader.load_state_dict(state)
            seen += rows(take(reader, min(steps, len(reader))))
        state = readers[0].state_dict()
        assert all(reader.state_dict() == state for reader in readers)
    assert sorted(seen) == list(range(103))


@pytest.mark.parametrize("step", range(1, 9))
def test_set_epoch_keeps_the_place_of_a_loaded_state(numbers, step):
    def train(reader, first_epoch):
        for epoch in range(first_epoch, 3):
            reader.set_epoch(epoch)
            for batch in reader:
                yield batch["id"].tolist(), epoch, reader.state_dict()

    unbroken = list(train(numbers.make_reader(), 0))
    _, epoch, state = unbroken[step - 1]
    reader = numbers.make_reader()
    reader.load_state_dict(state)
    assert list(train(reader, epoch)) == unbroken[step:]


def test_a_state_reopens_its_dataset_by_id(numbers):
    reader = flightsrv.make_converter({"id": np.arange(70)}, name="moving", force=True).make_reader()
    take(reader, 1)
    state, rest = reader.state_dict(), ids(reader)[1:]
    moved = flightsrv.make_converter({"id": np.arange(9)}, name="moving").make_reader()
    with pytest.warns(UserWarning, match="has moved"):
        moved.load_state_dict(state)
    reopened = flightsrv.open(state).make_reader()
    reopened.load_state_dict(state)
    assert ids(moved) == ids(reopened) == rest

    for other, bad, message in [
        (numbers.make_reader(), state, r"flightsrv\.open\(state\)"),
        (flightsrv.make_converter({"id": [0.5]}, name="moving", force=True).make_reader(), state, "other types"),
        (flightsrv.open(state).make_reader(seed=1), state, "saved with seed=0, not 1"),
        (reopened, {"model": state}, "not a reader's state"),
        (reopened, {**state, "format": 2}, "upgrade flightsrv"),
        (reopened, {**state, "resume": {**state["resume"], "position": 99}}, "past the epoch"),
    ]:
        with pytest.raises(InputError, match=message):
            other.load_state_dict(bad)


def test_a_state_of_format_1_still_loads():
    data = flightsrv.make_converter({"id": np.arange(10)})
    resume = {"id": data.id, "epoch": 1, "seed": 7, "order": "global", "position": 4, "step": 1}
    state = {"format": 1, "dataset": data.id, "name": "", "epoch": 1, "step": 1, "resume": resume, "epochs_done": 0}
    state |= {"between_epochs": False, "seed": 7, "shuffle": True, "shuffle_window": None}
    reader = data.make_reader(seed=7)
    reader.load_state_dict(state)
    assert reader.state_dict() == state
    assert rows(reader) == rows(data.make_reader(seed=7, epoch=1))[4:]


def test_features_and_label(numbers):
    def first(**options):
        return take(numbers.make_reader(batch_size=60, shuffle=False, **options), 2)[1]

    x, y = first(features="x", label="id")
    assert (x.shape, y.tolist()) == ((43, 2, 3), list(range(60, 103)))
    assert list(first(features=["tokens_length", "x"], label="id")[0]) == ["tokens_length", "x"]
    assert list(first(label="id")[0]) == ["x", "tokens", "tokens_length"]
    assert list(first(label="tokens")[0]) == ["id", "x"]
    assert first(features="x").shape == (43, 2, 3)
    x, _ = first(features=["x", "id"], label="id", concat=True)
    assert (x.dtype, x[0].tolist()) == (np.float32, [60] * 7)
    *_, weight = first(features="x", label="id", remainder="mask")
    assert (weight.dtype, weight.tolist()) == (np.float32, [1] * 43 + [0] * 17)
    assert first(namedtuples=True, remainder="mask")._fields == ("id", "x", "tokens", "tokens_length", "valid")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batchsize": 1}, "no option 'batchsize'; did you mean 'batch_size'"),
        ({"drop_last": True}, 'use remainder="drop"'),
        ({"batch_size": 0}, "batch_size= must be an integer of at least 1, not 0"),
        ({"num_epochs": 1.5}, "not 1.5"),
        ({"remainder": "pad"}, 'remainder= is "pad"'),
        ({"columns": ["y"]}, 'unknown column "y"'),
        ({"features": "token"}, "features= names 'token', which is not a field; did you mean 'tokens'"),
        ({"layout": {"tokens": "jagged"}}, "not {'tokens': 'jagged'}"),
        ({"layout": {"y": "ragged"}}, "layout= names 'y'"),
        ({"features": "x", "remainder": "mask"}, "nothing would mark the filler"),
        ({"features": ["tokens"], "concat": True}, "numbers of a static shape"),
        ({"shards": 2}, "pass shard= too"),
        ({"process_group": 0}, "must be a PyTorch process group"),
        ({"process_group": 0, "shards": 1}, "leave out shard= and shards="),
        ({"shard": 1}, "pass shards= too"),
        ({"shard": 2, "shards": 2}, "out of range"),
    ],
    ids=str,
)
def test_bad_options_fail_when_the_reader_is_made(numbers, options, message):
    with pytest.raises((InputError, TypeError), match=message):
        numbers.make_reader(**options)


def test_help_shows_the_options(numbers):
    assert inspect.signature(numbers.make_torch_dataloader).parameters["batch_size"].default == 32


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("RANK=1 WORLD_SIZE=2 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_NTASKS=1", (1, 2)),
        ("HOROVOD_RANK=2 HOROVOD_SIZE=3", (2, 3)),
        ("OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4", (3, 4)),
        ("PMI_RANK=4 PMI_SIZE=5", (4, 5)),
        ("SLURM_STEP_ID=0 SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=6 SLURM_NTASKS=64", (5, 6)),
        ("SLURM_PROCID=0 SLURM_NTASKS=8", None),
        ("SLURM_STEP_ID=4294967290 SLURM_PROCID=0 SLURM_NTASKS=8", None),
    ],
)
def test_the_launcher_gives_rank_and_size(numbers, monkeypatch, caplog, variables, expected):
    shard, shards = expected or (0, 1)
    wanted = ids(numbers.make_reader(shard=shard, shards=shards))
    for pair in variables.split():
        monkeypatch.setenv(*pair.split("="))
    with caplog.at_level(logging.INFO, "flightsrv"):
        assert ids(numbers.make_reader()) == ids(numbers.make_reader()) == wanted
    assert len(caplog.records) == (expected is not None)


def test_a_given_shard_is_warned_of_only_if_no_mesh_has_it(numbers, monkeypatch):
    monkeypatch.setenv("RANK", "5")
    monkeypatch.setenv("WORLD_SIZE", "8")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(rows(numbers.make_reader(shards=1))) == 103
        assert len(rows(numbers.make_reader(shards=8))) == 13
        for shard, shards in [(5, 8), (2, 4), (1, 4), (1, 2), (0, 2)]:
            numbers.make_reader(shard=shard, shards=shards)
    for shard, shards in [(0, 3), (0, 8), (3, 4)]:
        with pytest.warns(UserWarning, match=f"shard {shard} of {shards}, though torchrun makes this rank 5 of 8"):
            numbers.make_reader(shard=shard, shards=shards)


def test_a_reader_follows_a_launcher_that_comes_later(numbers, monkeypatch):
    early, expected = numbers.make_reader(), ids(numbers.make_reader(shard=1, shards=2))
    assert (len(early), len(take(early, 1))) == (4, 1)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert (len(early), ids(early)) == (2, expected)


def large(server, **options):
    """Returns a reader of far more than a connection buffers."""
    data = flightsrv.make_converter({"id": np.arange(400), "x": np.zeros((400, 30_000), np.float32)}, server=server.uri)
    return data.make_reader(batch_size=4, **options)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_it_goes_on_when_the_server_restarts(tmp_path, caplog, how):
    (address,) = free_addresses(1)
    with Server(tmp_path / "cache", "--drain", "0s", listen=address) as server:
        expected = ids(large(server, num_epochs=2))
        batches = iter(large(server, num_epochs=2))
        seen = ids(take(batches, 5))
        server.process.send_signal(how)
        server.process.wait()
    rest = threading.Thread(target=lambda: seen.extend(ids(batches)))
    rest.start()
    wait_until(lambda: "does not answer" in caplog.text)
    with Server(tmp_path / "cache", listen=address):
        rest.join()
    assert seen == expected


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_server_that_stays_away_is_an_error_that_loses_nothing(tmp_path, how):
    (address,) = free_addresses(1)
    with Server(tmp_path / "cache", listen=address) as server:
        expected, reader, seen = ids(large(server)), large(server, reconnect_timeout=0.5), []
        batches = iter(reader)
        seen += ids(take(batches, 5))
        server.process.send_signal(how)
        with pytest.raises(UnavailableError, match=rf"{server.uri} has not answered for 0\.5 s"):
            seen.extend(batch["id"].tolist() for batch in batches)
    with Server(tmp_path / "cache", listen=address):
        reader.load_state_dict(reader.state_dict())
        assert seen + ids(reader) == expected


def test_nothing_piles_up_over_50_epochs():
    program = """
        import flightsrv, numpy as np, os, pyarrow as pa, sys, threading
        data = flightsrv.make_converter({"x": np.ones((1000, 2000), "f4"), "t": [[1] * (i % 99) for i in range(1000)]})
        reader = data.make_reader()
        for epoch in range(55):
            next(iter(reader))
            sum(batch["x"].sum() for batch in reader)
            if epoch in (4, 54):
                resident = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
                print(resident, pa.total_allocated_bytes(), sys.getallocatedblocks(), threading.active_count())
    """
    early, late = (np.array(line.split(), int) for line in output_of(program).splitlines())
    assert (late - early <= [40e6, 0, 1000, 0]).all()  # malloc settles within a tenth of the 400 MB read


def test_exiting_mid_epoch_is_clean(numbers, capfd):
    program = "import flightsrv, sys; it = iter(flightsrv.open(sys.argv[1]).make_reader(num_epochs=None)); next(it)"
    output_of(program, numbers.id)
    assert capfd.readouterr().err == ""
