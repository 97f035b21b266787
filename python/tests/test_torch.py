import multiprocessing
import os
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from harness import Server
from samples import NOON_US, NULLS, TYPES, add_double, ids, rows, take
from torch.utils.data import DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

import flightsrv
from flightsrv import InputError, TransformSpec

pytestmark = [
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
    pytest.mark.filterwarnings("ignore:.*fork"),
    pytest.mark.filterwarnings("ignore:.*set_vital"),
]

WORKERS = [
    {"num_workers": 0},
    {"num_workers": 1},
    {"num_workers": 3},
    {"num_workers": 3, "persistent_workers": True},
    {"num_workers": 2, "multiprocessing_context": "spawn", "persistent_workers": True},
]


def epochs(data, count, **options):
    reader = data.make_reader(**options)
    return [ids(reader) for _ in range(count)]


@pytest.mark.parametrize("workers", WORKERS, ids=str)
def test_workers_change_nothing(numbers, workers):
    options = {"batch_size": 10, "shards": 2, "shard": 1, "transform": add_double}
    expected = epochs(numbers, 8, **options)
    with numbers.make_torch_dataloader(**options, **workers) as loader:
        assert isinstance(loader, DataLoader)
        assert isinstance(loader.dataset, IterableDataset)
        assert len(loader) == 6
        assert ids(take(loader, 2)) == expected[0][:2]
        state = loader.state_dict()
        assert [ids(loader), ids(take(loader, 6)), ids(loader)] == expected[:3]
        loader.set_epoch(7)
        assert ids(loader) == expected[7]
        loader.load_state_dict(state)
        assert (len(loader), loader.steps_left) == (6, 4)
        assert [ids(loader), ids(loader)] == [expected[0][2:], expected[1]]
        for batch in loader:
            batch["x"] += 1
            assert (batch["x"][:, 0, 0] == batch["double"] / 2 + 1).all()
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("workers", WORKERS, ids=str)
def test_workers_change_nothing_in_a_plain_dataloader(numbers, workers):
    dataset = numbers.make_torch_dataset(batch_size=10)
    loader, expected = DataLoader(dataset, batch_size=None, **workers), epochs(numbers, 8, batch_size=10)
    assert len(loader) == 11
    assert ids(take(loader, 1)) == expected[0][:1]
    assert [ids(loader), ids(take(loader, 11)), ids(loader)] == expected[:3]
    assert dataset.epoch == 3
    dataset.set_epoch(7)
    assert ids(loader) == expected[7]


@pytest.mark.parametrize("context", ["spawn", "forkserver"])
def test_workers_that_start_afresh_for_each_epoch(numbers, context):
    options = {"num_workers": 1, "multiprocessing_context": context}
    ours = numbers.make_torch_dataloader(**options)
    assert [ids(ours), ids(DataLoader(ours.dataset, batch_size=None, **options))] == epochs(numbers, 2)
    assert ours.epoch == 2


@pytest.mark.parametrize("options", [{"num_epochs": 3}, {"num_epochs": None}, {"batch_size": 60}], ids=str)
def test_workers_take_turns_across_epochs(numbers, options):
    count = 2 if "batch_size" in options else 12
    reader, dataset = numbers.make_reader(**options), numbers.make_torch_dataset(**options)
    first, second = ids(take(reader, count)), ids(take(reader, count))
    ours = numbers.make_torch_dataloader(num_workers=3, **options)
    assert [ids(take(ours, count)), ids(take(ours, count))] == [first, second]
    plain = DataLoader(dataset, batch_size=None, num_workers=3, generator=torch.Generator())
    for expected in [first, second][: 1 + bool(options.get("num_epochs", 1))]:
        plain.generator.manual_seed(0)  # so the seed cannot tell iterations apart
        assert ids(take(plain, count)) == expected


@pytest.mark.parametrize("workers", WORKERS[:1] + WORKERS[2:4], ids=str)
def test_a_stateful_dataloader_resumes_at_every_step(numbers, workers):
    def make():
        return StatefulDataLoader(numbers.make_torch_dataset(batch_size=21), batch_size=None, **workers)

    expected, loader = epochs(numbers, 3, batch_size=21), make()
    assert ids(loader) == expected[0]
    states = [pickle.dumps(loader.state_dict()) for _ in loader] + [pickle.dumps(loader.state_dict())]
    for step, state in enumerate(states[:-1], 1):
        loader = make()
        loader.load_state_dict(pickle.loads(state))
        assert [ids(loader), ids(loader)] == [expected[1][step:], expected[2]]
    loader = make()
    loader.load_state_dict(pickle.loads(states[-1]))  # saved after the loop
    assert ids(loader) == expected[2]


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_stateful_dataloader_resumes_on_other_world_sizes(numbers, num_workers):
    state, seen = None, []
    for shards, steps in [(2, 3), (3, 1), (1, 0), (2, 1), (1, 7)]:
        saved = []
        for shard in range(shards):
            dataset = numbers.make_torch_dataset(batch_size=6, shard=shard, shards=shards, remainder="exact")
            loader = StatefulDataLoader(dataset, batch_size=None, num_workers=num_workers)
            loader.load_state_dict(pickle.loads(state) if state else {})
            seen += rows(take(loader, steps))
            saved.append(pickle.dumps(loader.state_dict()))
        state = saved[-1]
    assert sorted(seen) == list(range(103))


@pytest.mark.parametrize("workers", WORKERS[:1] + WORKERS[2:4], ids=str)
def test_a_plain_dataloader_that_is_left_early_goes_on_to_the_next_epoch(numbers, workers):
    loader = DataLoader(numbers.make_torch_dataset(batch_size=2), batch_size=None, **workers)
    expected = epochs(numbers, 3, batch_size=2)
    assert [ids(take(loader, count)) for count in (4, 20, 20, 1)] == [
        *(expected[0][:4], expected[0][:20], expected[1][:20], expected[2][:1])
    ]


def test_the_sampler_counts_from_the_place_that_the_user_chose(numbers):
    def firsts(counts):
        return [loader.sampler.set_epoch(count) or ids(take(loader, 1))[0] for count in counts]

    expected, loader = [steps[0] for steps in epochs(numbers, 9)], numbers.make_torch_dataloader(epoch=1)
    assert firsts([0, 1, 4, 0]) == [expected[epoch] for epoch in (1, 2, 5, 1)]
    loader.set_epoch(7)
    assert firsts([1, 2]) == expected[7:9]


def test_without_a_function_to_run_there_are_no_workers(numbers):
    batches = iter(numbers.make_torch_dataloader(num_workers=2, persistent_workers=True, pin_memory=False))
    seen = take(batches, 1)
    assert not multiprocessing.active_children()
    assert ids([*seen, *batches]) == ids(numbers.make_reader())


def wide(batch):
    x = np.repeat(batch["id"][:, None], 500 + batch["id"][0] * 50, axis=1)
    return batch | {"c": x, "f": np.asfortranarray(x), "strided": x[:, ::-2], "tensor": torch.tensor(x).T}


def of_tensors(batch):
    more = {"half": batch["c"].bfloat16(), "sparse": batch["c"].to_sparse(), "one": batch["id"][0]}
    return batch | more | {"none": batch["c"][:0], "list": [batch["f"] > 50], "column": batch["c"][:1, 0]}


@pytest.mark.parametrize(
    "options", [{}, {"collate_fn": of_tensors, "prefetch_factor": 1}], ids=["transform", "collate"]
)
def test_a_workers_batches_cross_whole_and_are_the_trainers_to_keep(numbers, options):
    def descriptors():
        return len(os.listdir("/proc/self/fd"))

    expected = list(numbers.make_torch_dataloader(batch_size=3, transform=wide, collate_fn=options.get("collate_fn")))
    batches = iter(numbers.make_torch_dataloader(batch_size=3, transform=wide, num_workers=2, **options))
    kept, before = take(batches, 1), descriptors()
    kept += take(batches, len(expected) - 1)
    assert descriptors() <= before
    torch.testing.assert_close(kept, expected, rtol=0, atol=0)


def test_attributes_that_are_set_on_a_loader_count(numbers):
    loader = numbers.make_torch_dataloader(batch_size=60, transform=lambda _: os.getenv("MARK", ""), num_workers=1)
    loader.worker_init_fn = lambda worker: os.environ.update(MARK=f"worker {worker}")
    assert list(loader) == ["worker 0"] * 2
    loader.num_workers = 0
    assert list(loader) == [""] * 2


def test_a_spawned_worker_goes_by_its_trainers_process_group(numbers, monkeypatch):
    def pickled_in_a_group(make):
        with monkeypatch.context() as patch:
            for name, answer in [("is_initialized", True), ("get_rank", 1), ("get_world_size", 2)]:
                patch.setattr(torch.distributed, name, lambda answer=answer: answer)
            return DataLoader(pickle.loads(pickle.dumps(make())), batch_size=None, num_workers=1)

    early, expected = numbers.make_torch_dataset(), ids(numbers.make_reader(shard=1, shards=2))
    assert ids(pickled_in_a_group(lambda: early)) == expected
    monkeypatch.setenv("RANK", "0")  # of the node, which starts a rank for each device
    monkeypatch.setenv("WORLD_SIZE", "1")
    assert ids(pickled_in_a_group(numbers.make_torch_dataset)) == expected


def test_misuse_of_a_plain_dataloader_is_refused(numbers):
    dataset = numbers.make_torch_dataset()
    with pytest.raises(InputError, match="batch_size=None"):
        list(DataLoader(dataset))
    list(DataLoader(dataset, batch_size=None, num_workers=1))
    with pytest.raises(InputError, match=r"save dataset\.epoch and resume with set_epoch"):
        dataset.state_dict()
    resumed = numbers.make_torch_dataset()
    resumed.set_epoch(dataset.epoch)
    assert ids(resumed) == ids(numbers.make_reader(epoch=1))


def test_forking_right_after_a_call_never_hangs(numbers):
    expected = ids(numbers.make_reader(batch_size=200))
    for _ in range(30):
        loader = numbers.make_torch_dataloader(batch_size=200, num_workers=1, timeout=60)
        assert (len(loader), ids(loader)) == (1, expected)


@pytest.mark.parametrize("prefetch", [0, 2])
def test_forking_while_the_parent_reads_another_stream(numbers, prefetch):
    large = flightsrv.make_converter({"id": np.arange(200), "x": np.zeros((200, 30_000), np.float32)})
    other = iter(large.make_reader(batch_size=4, prefetch=prefetch))
    seen = take(other, 3)
    assert ids(numbers.make_torch_dataloader(num_workers=2, timeout=60)) == ids(numbers.make_reader())
    assert ids([*seen, *other]) == ids(large.make_reader(batch_size=4))


def test_forking_while_the_program_has_a_flight_client_of_its_own(tmp_path):
    with Server(tmp_path / "cache") as server:
        data = flightsrv.make_converter({"id": np.arange(70)}, server=server.uri)
        assert ids(data.make_torch_dataloader(num_workers=2, timeout=60)) == ids(data.make_reader())

        def child():
            made = flightsrv.make_converter({"id": np.arange(2_000_000)}, server=server.uri, name="forked")
            assert len(rows(made.make_reader(batch_size=500_000))) == 2_000_000
            with pytest.raises(InputError, match="does not fit"):
                flightsrv.make_converter({"x": np.zeros((2_000_000, 2))}, shapes={"x": 3}, server=server.uri)
            with pytest.raises(flightsrv.Error, match="began before a fork"):
                next(inherited)

        inherited = iter(data.make_reader(batch_size=1))
        next(inherited)
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert (process.exitcode, len(list(inherited))) == (0, 69)
        assert server.action("inspect", dataset="forked")["rows"] == 2_000_000


def test_what_each_type_becomes():
    (batch,) = flightsrv.make_converter(TYPES).make_torch_dataloader(shuffle=False)
    assert (batch.pop("text"), batch.pop("bytes")) == (["é", ""], [b"\x00\xff", b""])
    assert {name: (tensor.dtype, tensor.tolist()) for name, tensor in batch.items()} == {
        "decimal": (torch.float64, [0.1, -12.34]),
        "timestamp": (torch.int64, [NOON_US] * 2),
        "date": (torch.int64, [2, -1]),
        "time": (torch.int64, [1, 2]),
        "duration": (torch.int64, [3, 4]),
        "bool": (torch.bool, [True, False]),
        "half": (torch.float16, [0.5, 1.0]),
        "uint8": (torch.uint8, [255, 0]),
        "uint16": (torch.int32, [2**16 - 1, 0]),
        "uint32": (torch.int64, [2**32 - 1, 0]),
        "uint64": (torch.uint64, [2**64 - 1, 0]),
    }
    (batch,) = flightsrv.make_converter(NULLS).make_torch_dataloader(shuffle=False, fill_nulls={"count": 0})
    assert (batch["count"].tolist(), batch["score"][1].isnan(), batch["word"]) == ([1, 0, 3], True, ["a", None, "c"])
    with pytest.raises(InputError, match=r"'when' has nulls.*fill_nulls"):
        flightsrv.make_converter({"when": np.array([0, "NaT"], "M8[s]")}).make_torch_dataloader()


@pytest.mark.parametrize("num_workers", [0, 1])
@pytest.mark.parametrize(("shard", "shards", "count"), [(0, 1, 3), (0, 4, 1), (3, 4, 0)])
def test_layouts(num_workers, shard, shards, count):
    lists, deep = [[1, 2], [], [3]], [[[1], []], [], [[2, 3]]]
    data = flightsrv.make_converter({"p": lists, "r": lists, "s": lists, "deep": deep, "n": [1, None, 3]})
    layout = {"r": "ragged", "deep": "ragged", "s": "sparse", "n": "sparse"}
    options = {"shard": shard, "shards": shards, "remainder": "exact", "num_workers": num_workers}
    (batch,) = data.make_torch_dataloader(shuffle=False, layout=layout, **options)
    padded = [[1, 2], [0, 0], [3, 0]][:count]
    assert [batch[name].ndim for name in ("p", "r", "s", "n", "deep")] == [2, 2, 2, 2, 3]
    assert (batch["p"].tolist(), batch["p_length"].tolist()) == (padded, [2, 0, 1][:count])
    assert (batch["r"].layout, batch["r"].size(0)) == (torch.jagged, count)
    assert (batch["r"].values().tolist(), batch["r"].offsets().tolist()) == (
        [value for row in lists[:count] for value in row],
        [0, 2, 2, 3][: count + 1],
    )
    assert (batch["s"].layout, batch["s"].to_dense().tolist()) == (torch.sparse_coo, padded)
    assert (batch["n"].shape, batch["n"].values().tolist()) == ((count, 1), [1, 3][: (count + 1) // 2])
    assert batch["deep"].tolist() == deep[:count]


def test_a_transform_may_return_views_and_tensors(numbers):
    def transform(batch):
        return batch["x"][:, ::-1], {"ones": np.broadcast_to(1, batch["id"].shape), "t": torch.tensor(batch["id"])}

    ((flipped, rest),) = take(numbers.make_torch_dataloader(transform=transform), 1)
    rest["ones"][0] = 5
    assert (flipped.shape, rest["ones"][:2].tolist(), rest["t"].shape) == ((32, 2, 3), [5, 1], (32,))


def test_workers_give_one_warning_and_one_namedtuple_class(numbers):
    spec = TransformSpec(add_double, removed_fields=["x"])
    loader = numbers.make_torch_dataloader(transform=spec, namedtuples=True, num_workers=2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert len({type(batch) for batch in [*loader, *loader]}) == 1
    assert sum("extra: 'double'" in str(warning.message) for warning in caught) == 1


def test_an_error_in_a_worker_reaches_the_trainer(numbers):
    with pytest.raises(InputError, match="returned None"):
        list(numbers.make_torch_dataloader(transform=lambda batch: None, num_workers=1))


GLOO_JOB = """
import sys, flightsrv, numpy as np, torch, torch.distributed as dist
rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method="file://" + sys.argv[2], rank=rank, world_size=2)
data = flightsrv.make_converter({"id": np.arange(1003), "x": np.ones((1003, 4), "f4")})
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
loader = data.make_torch_dataloader(batch_size=167, num_workers=2)
for epoch in range(2):
    for batch in loader:
        model(batch["x"]).sum().backward()
        print(*batch["id"].tolist())
dist.destroy_process_group()
"""


def test_a_two_process_gloo_job_ends(tmp_path):
    # 1,003 rows are 502 and 501, which without a remainder would be four batches and three.
    command = [sys.executable, "-c", GLOO_JOB]
    options = {"stdout": subprocess.PIPE, "text": True, "env": {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}}
    ranks = [subprocess.Popen([*command, str(rank), tmp_path / "store"], **options) for rank in range(2)]
    try:
        outputs = [rank.communicate(timeout=200)[0].splitlines() for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert [rank.returncode for rank in ranks] == [0, 0]
    steps = [[line for line in output if line[0].isdigit()] for output in outputs]
    assert [len(lines) for lines in steps] == [8, 8]
    seen = [int(word) for lines in steps for line in lines[:4] for word in line.split()]
    assert (len(seen), set(seen)) == (1003, set(range(1003)))
