"""The keys that trainers need: rows by index, whole row groups, and epochs of one length."""

import json
import random
import re
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import warm

FILES, FILE_ROWS = 60, 100
ROWS = FILES * FILE_ROWS
PACK, BUDGET = {"column": "tokens", "length": 8}, {"column": "tokens", "budget": 8}
WINDOW = 16 << 10


@pytest.fixture(scope="module", autouse=True)
def converted(server):
    """Its files differ in the length of their rows, so that the windows of an epoch do."""
    rng = random.Random(0)
    for file in range(FILES):
        ids = range(file * FILE_ROWS, (file + 1) * FILE_ROWS)
        tokens = [[1] * rng.randint(1, 1 + file % 8) for _ in ids]
        table = pa.table({"id": ids, "tokens": tokens, "label": [len(row) > 3 for row in tokens]})
        pq.write_table(table, server.root / f"{file:02}.parquet")
    warm(server.cache, server.root, "--name", "rows")


def mix(first, second):
    short, long = ({"dataset": "rows", "filter": f"len(tokens) {test} 3"} for test in ("<=", ">"))
    return [short | {"weight": first}, long | {"weight": second}]


def groups(server, **request):
    """Returns the ids of each packed row or budgeted batch, and the resume value after it."""
    size = {"batch_size": 1} if "pack" in request else {}
    steps = server.steps(**request, **size, columns=["id"])
    assert json.loads(server.info(**request, **size).app_metadata)["steps"] == len(steps)
    return [ids[0] if size else ids for ids, _ in steps], [metadata["resume"] for _, metadata in steps]


@pytest.mark.parametrize(
    "keys",
    [
        {"mix": mix(1, 1), "pack": PACK},
        {"mix": mix(1, 1), "pack": PACK | {"cut": True}},
        {"mix": mix(1, 1), "max_tokens": BUDGET},
        {"dataset": "rows", "balance": "label", "pack": PACK},
        {"dataset": "rows", "weights": "id", "max_tokens": BUDGET},
        {"dataset": "rows", "pack": PACK},
    ],
    ids=lambda keys: " ".join(keys),
)
def test_an_epoch_that_draws_is_cut_or_extended_to_the_first(server, keys):
    keys = keys | {"epoch_length": 700, "seed": 1}
    natural = [groups(server, **keys, epoch=epoch)[0] for epoch in range(12)]
    length = len(natural[0])
    assert len(set(map(len, natural))) > 2
    assert "mix" not in keys or min(map(len, natural)) < length < max(map(len, natural))
    assert "steps_vary" not in json.loads(server.info(**keys, equal_epochs=True).app_metadata)
    for epoch, unequal in enumerate(natural):
        equal, resumes = groups(server, **keys, epoch=epoch, equal_epochs=True)
        assert len(equal) == length
        assert len(unequal) < length or equal == unequal[:length]
        for done in (1, length - 1, length):  # the value says how the epoch began, whatever the request does
            assert groups(server, **keys, epoch=epoch, resume=resumes[done - 1])[0] == equal[done:]
    begun = groups(server, **keys, epoch=1)[1][0]
    assert groups(server, **keys, epoch=1, equal_epochs=True, resume=begun)[0] == natural[1][1:]


@pytest.mark.parametrize("seed", range(8))
def test_new_weights_bring_their_own_length(server, seed):
    rng = random.Random(seed)
    keys = {"pack": PACK | {"cut": seed % 2 == 0}, "epoch_length": 1500, "equal_epochs": True, "seed": seed}
    resume, done = None, 0
    for _ in range(4):
        keys["mix"] = mix(rng.choice([0.1, 1, 5]), 1)
        length = len(groups(server, **keys)[0])
        rest, resumes = groups(server, **keys, epoch=2, resume=resume)
        assert len(rest) == max(length - done, 0)
        if len(rest) < 2:
            break
        assert groups(server, **keys, epoch=2, resume=resumes[-1])[0] == []
        taken = rng.choice([1, len(rest) // 2, len(rest) - 1])
        resume, done = resumes[taken - 1], done + taken
        assert groups(server, **keys, epoch=2, resume=resume)[0] == rest[taken:]


@pytest.mark.parametrize("grouping", [{"pack": PACK}, {"max_tokens": BUDGET}], ids=lambda keys: " ".join(keys))
def test_a_lone_dataset_keeps_every_row_in_epochs_of_one_length(server, grouping):
    keys = {"dataset": "rows", "shuffle_window": WINDOW, "order": 1, **grouping}  # under order 2 they never vary
    natural = [len(groups(server, **keys, epoch=epoch)[0]) for epoch in range(8)]
    assert len(set(natural)) > 1
    firsts = set()
    for epoch in range(8):
        equal, resumes = groups(server, **keys, epoch=epoch, equal_epochs=True)
        assert len(equal) == natural[0] + natural[0] // 256 + 1
        assert all(equal)
        assert sorted(row for group in equal for row in group) == list(range(ROWS))
        assert groups(server, **keys, epoch=epoch, resume=resumes[99])[0] == equal[100:]
        firsts.add(tuple(map(tuple, equal[:9])))
    assert len(firsts) == 8


def test_a_step_tells_its_filler(server):
    keys = {"dataset": "rows", "filter": "id < 22", "shuffle": False, "shards": 3, "batch_size": 4}
    last = [server.steps(**keys, shard=shard, gather_order=True)[-1] for shard in range(3)]
    assert [ids for ids, _ in last] == [[12, 13, 14, 15], [16, 17, 18, 19], [20, 21, 0, 1]]
    assert {(metadata["filler"], metadata["genuine"]) for _, metadata in last} == {(2, 10)}
    assert server.steps(**keys, remainder="spread")[-1][1].keys() == {"step", "resume"}


def test_rows_come_as_they_are_listed(server):
    wanted = random.Random(0).choices(range(ROWS // 2), k=50)
    assert server.read("rows", rows=wanted, batch_size=7)["id"].to_pylist() == wanted
    ((chosen, _),) = server.steps(dataset="rows", rows=wanted, filter="id % 2 == 1")
    assert chosen == [2 * index + 1 for index in wanted]
    assert server.steps(dataset="rows", rows=[]) == []


def test_splits_nest_and_apply_to_one_source_of_a_mix(server):
    def ids(**keys):
        return set(server.get(**keys).read_all()["id"].to_pylist())

    outer = {"column": "id", "fractions": [0.5, 0.5], "index": 1}
    inner = {"column": "_row", "fractions": [0.3, 0.4], "index": 1}
    both = ids(dataset="rows", split=inner | {"within": outer})
    assert both < ids(dataset="rows", split=outer)
    assert len(both) == pytest.approx(ROWS * 0.5 * 0.4, rel=0.1)  # though the two columns hold the same keys
    assert ids(mix=[{"dataset": "rows", "weight": 1, "split": outer}], split=inner) == both


@pytest.mark.parametrize(("sizes", "size"), [([250] * 24, 250), ([], FILE_ROWS)])
def test_row_groups_are_shuffled_as_wholes(server, sizes, size):
    orders = []
    for epoch in range(2):
        keys = {"row_groups": sizes, "shuffle": True, "epoch": epoch, "filter": "id % 50 != 7"}
        ids = server.read("rows", **keys)["id"].to_pylist()
        orders.append(list(Counter(row // size for row in ids)))
        assert ids == [row for group in orders[-1] for row in range(group * size, (group + 1) * size) if row % 50 != 7]
    assert sorted(orders[0]) == list(range(ROWS // size)) != orders[0] != orders[1]


def nested(depth):
    return {"column": "id", "fractions": [1], "index": 0, "within": nested(depth - 1)} if depth else None


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"rows": [ROWS]}, f"has the index {ROWS}, and there are {ROWS} rows"),
        ({"rows": [None]}, "has a null"),
        ({"rows": [-1]}, "has the index -1"),
        ({"rows": [0], "filter": "id < 0"}, "there are 0 rows"),
        ({"rows": [0], "shuffle": True}, 'leave "shuffle" out'),
        ({"rows": [0], "pack": PACK}, "just as they are listed"),
        ({"row_groups": [ROWS - 1]}, "does not add up"),
        ({"row_groups": [ROWS + 1, -1]}, "does not add up"),
        ({"row_groups": [], "pack": PACK}, "keeps its rows"),
        ({"split": nested(1) | {"within": {"column": "id", "fractions": [1]}}}, 'has no "index"'),
        ({"split": nested(9)}, "more than 8 splits"),
        ({"split": nested(200)}, "objects within each other"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_makes_no_sense_is_refused(server, keys, cause):
    with pytest.raises(pa.ArrowInvalid, match=re.escape(cause)):
        server.info(dataset="rows", **keys)
