"""Augmentation follows from the seed, the epoch and the place in the epoch."""

import functools
import random

import albumentations
import numpy as np
import pytest
import torch
from photos import encoded, photo
from torchvision.transforms import v2

import flightsrv
from flightsrv import Image

ROWS = 37
JITTER = v2.Compose([v2.ToImage(), v2.RandomCrop(12), v2.ColorJitter(0.4, 0.4), v2.RandomErasing()])
NOISE = albumentations.Compose([albumentations.RandomRotate90(), albumentations.GaussNoise(p=1)])
OWN = np.random.default_rng(), random.Random(), torch.Generator(), np.random.RandomState()


def draws():
    shared = random.random(), np.random.normal(), torch.rand(()).item()
    return [*shared, OWN[0].random(), OWN[1].random(), torch.rand((), generator=OWN[2]).item(), OWN[3].normal()]


def augment(row):
    return row | {"image": JITTER(NOISE(image=row["image"])["image"]), "draws": draws()}


AUGMENTED = {"decode": {"image": Image(16, crop="random", flip=True)}, "row_transform": augment}


@pytest.fixture(scope="module")
def data():
    lengths = np.random.default_rng(0).integers(1, 9, ROWS)
    files = [encoded(photo(40 + i, 30), "JPEG") for i in range(ROWS)]
    return flightsrv.make_converter({"id": range(ROWS), "image": files, "tokens": [[1] * n for n in lengths]})


def seen(batches):
    """Returns each row's id with all that is random about it."""
    return sorted(
        (int(id), *(np.asarray(batch[name][i]).tobytes() for name in ("image", "draws") if name in batch))
        for batch in batches
        for i, id in enumerate(batch["id"])
    )


@pytest.mark.parametrize("options", [AUGMENTED, {"decode": AUGMENTED["decode"]}], ids=["row_transform", "decode"])
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_pixels_are_identical_after_a_resume_on_other_ranks_and_workers(data, options, context):
    if context == "spawn" and "row_transform" not in options:
        context = None
    unbroken = seen(data.make_torch_dataloader(batch_size=5, num_epochs=2, **options))
    assert len(set(unbroken)) == 2 * ROWS
    batches = []
    for shard in range(2):
        loader = data.make_torch_dataloader(batch_size=3, shard=shard, shards=2, num_epochs=2, **options)
        batches += [batch for _, batch in zip(range(2), loader, strict=False)]
    for shard, workers in enumerate([0, 1 if context == "spawn" else 2, 0]):
        how = {"num_workers": workers, "multiprocessing_context": context if workers else None}
        resumed = data.make_torch_dataloader(
            batch_size=4, shard=shard, shards=3, num_epochs=2, decode_threads=shard + 1, **how, **options
        )
        resumed.load_state_dict(loader.state_dict())
        batches += resumed
    assert seen(batches) == unbroken


def test_every_framework_and_replay_show_the_same_pixels(data):
    reader = data.make_reader(batch_size=8, epoch=3, **AUGMENTED)
    batches = list(reader)
    assert seen(data.make_tf_dataset(batch_size=7, epoch=3, **AUGMENTED)) == seen(batches)
    for step in (0, 4):
        replayed = reader.replay(epoch=3, step=step)
        assert seen([replayed]) == seen([batches[step]])
        assert replayed.keys() - batches[step].keys() == {"_row"}
        assert (replayed["_row"] == replayed["id"]).all()


def test_seeds_epochs_repeats_and_generators_all_differ(data):
    options = {"columns": "id", "row_transform": lambda row: {"draws": draws()}, "shuffle": False}
    readers = [data.make_reader(**options, **keys) for keys in [{}, {"epoch": 1}, {"seed": 1, "epoch_length": 99}]]
    numbers = np.concatenate([batch["draws"] for reader in readers for batch in reader])
    assert len(np.unique(numbers)) == numbers.size == 7 * (2 * ROWS + 99)
    assert np.abs(np.corrcoef(numbers.T) - np.eye(7)).max() < 0.3


@pytest.mark.parametrize(
    "plan",
    [{"max_tokens": {"column": "tokens", "budget": budget}} for budget in (24, 40, 64)]
    + [{"batch_size": 2, "weights": "id"}, {"batch_size": 2, "pack": {"column": "tokens", "length": 16}}],
)
def test_a_draws_seed_does_not_depend_on_the_shards_in_any_plan(data, plan):
    def numbers(shards):
        options = {"columns": ["id", "tokens"], "shards": shards, **plan}
        function = lambda row: {"draw": f"{row['id']} {random.random()}"}  # noqa: E731
        readers = [data.make_reader(shard=shard, row_transform=function, **options) for shard in range(shards)]
        return sorted(draw for reader in readers for batch in reader for draw in batch["draw"])

    assert numbers(1) == numbers(3) == numbers(4)
    assert len({draw.rpartition(" ")[2] for draw in numbers(1)}) == len(numbers(1))


def add_draws(batch):
    return {"id": batch["id"], "draws": np.array([draws() for _ in batch["id"]])}


@pytest.mark.parametrize("method", ["make_reader", "make_torch_dataloader"])
@pytest.mark.parametrize("options", [AUGMENTED, {"transform": add_draws}], ids=["row", "batch"])
def test_the_models_generators_are_left_undisturbed(data, method, options):
    def model_draws(batches):
        for generator in (random, np.random):
            generator.seed(5)
        torch.manual_seed(5)
        return [(random.random(), np.random.normal(), torch.rand(()).item(), torch.get_num_threads()) for _ in batches]

    assert model_draws(getattr(data, method)(batch_size=4, **options)) == model_draws(range(10))


def test_a_batch_transform_resumes_exactly_on_the_same_ranks(data):
    options = {"batch_size": 4, "shards": 2, "transform": add_draws, "num_epochs": 2}
    unbroken = [list(data.make_reader(shard=shard, **options)) for shard in range(2)]
    assert len({row[1] for row in seen(unbroken[0] + unbroken[1])}) == 2 * ROWS
    stopped = data.make_torch_dataloader(shard=1, **options)
    batches = [batch for _, batch in zip(range(3), stopped, strict=False)]
    resumed = data.make_torch_dataloader(shard=1, num_workers=2, **options)
    resumed.load_state_dict(stopped.state_dict())
    assert seen([*batches, *resumed]) == seen(unbroken[1])


@functools.cache
def cached_generator():
    return random.Random()


class Augmenter:
    __slots__ = ("steps",)
    shared = random.Random()

    def __init__(self):
        self.steps = {"noise": [np.random.default_rng()]}

    def __call__(self, row):
        return {
            "id": row["id"],
            "draws": [self.steps["noise"][0].random(), self.shared.random(), cached_generator().random()],
        }


def test_generators_are_found_in_objects_and_classes(data):
    cached_generator()
    first, second = (seen(data.make_reader(columns="id", row_transform=Augmenter())) for _ in range(2))
    assert first == second
