"""How readers end an epoch on several shards."""

import numpy as np
import pytest
from samples import ids, rows

import flightsrv
from flightsrv import InputError, TransformSpec

MASKED = {"batch_size": 4, "shards": 3, "remainder": "mask"}


@pytest.fixture(scope="module")
def few():
    return flightsrv.make_converter({"id": np.arange(22), "tokens": [[1] * (1 + i % 3) for i in range(22)]})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options", [{"batch_size": 7}, {"batch_size": 2}, {"max_tokens": {"column": "tokens", "budget": 12}}], ids=str
)
def test_by_default_each_row_comes_once_and_no_batch_is_empty(few, options):
    shards = [ids(few.make_reader(shard=shard, shards=3, **options)) for shard in range(3)]
    assert sorted(row for steps in shards for batch in steps for row in batch) == list(range(22))
    assert len({len(steps) for steps in shards}) == 1
    assert all(batch for steps in shards for batch in steps)


def test_where_that_is_impossible_a_warning_counts_the_repeats(few):
    reader = few.make_reader(batch_size=1, shard=0, shards=3)
    with pytest.warns(UserWarning, match="repeats 2 of its rows") as caught:
        epochs = [rows(reader), rows(reader)]
    assert len(caught) == 1
    assert epochs[0] == rows(few.make_reader(batch_size=1, shard=0, shards=3, remainder="repeat"))


def new_dict(batch):
    return {"y": batch["id"]}


@pytest.mark.parametrize(
    "transform", [new_dict, TransformSpec(new_dict), TransformSpec(new_dict, [("y", np.int64, ())], None, ["y"])]
)
@pytest.mark.filterwarnings("error")
def test_a_mask_survives_a_transform(few, transform):
    batches = [batch for shard in range(3) for batch in few.make_reader(shard=shard, transform=transform, **MASKED)]
    assert sorted(row for batch in batches for row in batch["y"][batch["_valid"]]) == list(range(22))


def test_a_function_may_use_the_mask_itself(few):
    def scored(transform):
        return [batch for shard in range(3) for batch in few.make_reader(shard=shard, transform=transform, **MASKED)]

    assert sum(map(len, scored(lambda batch: batch["id"][batch["_valid"]]))) == 22
    assert sum(batch["w"].sum() for batch in scored(lambda batch: {"w": batch["_valid"] * 1.0})) == 22
    assert sum(batch[-1].sum() for batch in scored(lambda batch: tuple(batch.values()))) == 22
    assert sum(batch[1].sum() for batch in scored(lambda batch: (batch["id"], 1.0 * batch["_valid"]))) == 22
    for transform in (lambda b: {"id": b["id"][b["_valid"]]}, lambda b: {k: b[k] for k in b if b[k].dtype.kind == "i"}):
        assert sorted(row for batch in scored(transform) for row in batch["id"][batch["_valid"]]) == list(range(22))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": lambda batch: (batch["id"],)}, "returns a tuple without the mask"),
        ({"transform": lambda batch: {"id": batch["id"][:2]}}, "changes the number of rows"),
        ({"transform": lambda b: b | {"id": np.tile(b["id"], 2)}, "columns": "id"}, "changes the number of rows"),
        ({"transform": lambda b: {"x": b["id"], "y": b["id"][b["_valid"]][:2]}, "label": "y"}, "number of rows"),
    ],
)
def test_losing_the_mask_is_an_error(few, options, message):
    with pytest.raises(InputError, match=message):
        list(few.make_reader(shard=2, **MASKED, **options))


@pytest.mark.frameworks
def test_a_mask_survives_a_collate_function(few):
    loaders = [few.make_torch_dataloader(shard=shard, collate_fn=new_dict, **MASKED) for shard in range(3)]
    assert sum(int(batch["_valid"].sum()) for loader in loaders for batch in loader) == 22
