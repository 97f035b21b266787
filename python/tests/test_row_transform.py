"""What a row transform gets, and how its rows become a batch."""

import numpy as np
import pytest
import torch
from photos import difference, encoded, one_batch, photo
from torchvision import transforms as v1
from torchvision.transforms import v2

import flightsrv
from flightsrv import Image, InputError

ROWS = [
    {"id": 0, "text": "a\0", "tokens": [1, 2], "meta": {"w": 0.5, "tags": ["x"]}, "chat": [{"role": "u", "n": 1}]},
    {"id": 1, "text": None, "tokens": [], "meta": {"w": 1.5, "tags": []}, "chat": []},
    {"id": 2, "text": "c", "tokens": [3], "meta": {"w": 2.5, "tags": ["y", "z"]}, "chat": [{"role": "a", "n": 2}] * 2},
]


@pytest.fixture(scope="module")
def data():
    return flightsrv.make_converter(ROWS, types={"id": "uint8", "meta.w": "float32", "tokens": "int16"})


def described(batch):
    return {name: (str(array.dtype), array.tolist()) for name, array in batch.items()}


def test_it_gets_the_rows_that_indexing_gives(data):
    rows = []
    one_batch(data, row_transform=lambda row: rows.append(row) or row)
    assert repr(rows) == repr(list(data))


@pytest.mark.parametrize(
    "options",
    [{}, {"layout": {"tokens": "ragged", "chat": "ragged"}}, {"pad": {"tokens": {"length": 4}}}, {"remainder": "mask"}],
)
@pytest.mark.parametrize("batch_size", [1, 4])
def test_rows_that_are_handed_back_give_the_same_batch(data, options, batch_size):
    options = options | {"batch_size": batch_size}
    found = list(map(described, data.make_reader(row_transform=dict, **options)))
    assert found == list(map(described, data.make_reader(**options)))


def test_new_columns_are_stacked_or_padded(data):
    def function(row):
        row["tokens"] *= 2
        return row | {"eye": torch.eye(2), "pairs": np.ones((row["id"], 2), np.int8), "is_first": row["id"] == 0}

    with pytest.raises(InputError, match=r"'pairs' different shapes.*layout=\{'pairs': 'padded'\}"):
        one_batch(data, row_transform=function)
    reader = data.make_reader(shuffle=False, row_transform=function, layout={"pairs": "padded"})
    (batch,) = reader
    assert batch["tokens"].tolist() == [[2, 4], [0, 0], [6, 0]]
    assert (batch["pairs"].shape, batch["pairs_length"].tolist()) == ((3, 2, 2), [0, 1, 2])
    assert [(reader.schema[name].dtype, reader.schema[name].shape) for name in ("eye", "is_first")] == [
        ("float32", (2, 2)),
        ("bool", ()),
    ]
    assert one_batch(data, row_transform=function, layout={"pairs": "ragged"})["pairs"].lengths.tolist() == [0, 1, 2]


def test_the_order_is_decode_rows_batch_and_features():
    data = flightsrv.make_converter({"image": [encoded(photo(20, 10))] * 2, "label": [3, 4]})
    ((x, y),) = data.make_torch_dataloader(
        decode={"image": Image(4)},
        row_transform=lambda row: {"side": len(row["image"]), "y": row["label"]},
        transform=lambda batch: batch | {"area": batch["side"] ** 2},
        features="area",
        label="y",
        shuffle=False,
    )
    assert (x.tolist(), y.tolist()) == ([16, 16], [3, 4])


def test_an_empty_batch_has_the_columns_of_the_one_before(data):
    options = {"batch_size": 1, "shard": 1, "shards": 2, "remainder": "exact"}
    batches = data.make_reader(row_transform=lambda row: {"x": np.ones(5)}, **options)
    assert [batch["x"].shape for batch in batches] == [(1, 5), (0, 5)]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda row: None, "filter="),
        (lambda row: (1, 2), "features="),
        (lambda row: {f"x{row['id']}": 1}, "only some rows"),
        (lambda row: {"x": np.ones([1] * row["id"])}, "dimensions"),
        (lambda row: {"x": [[1], [2, 3]]}, "different shapes"),
        (lambda row: {"id": row["id"] - 1}, "uint8.*np.int64"),
    ],
)
def test_bad_outputs(data, function, message):
    with pytest.raises(InputError, match=message):
        one_batch(data, row_transform=function)


@pytest.fixture(scope="module")
def photos():
    return flightsrv.make_converter({"image": [encoded(photo(40, 30)), encoded(photo(20, 50, 1))], "label": [0, 1]})


@pytest.mark.parametrize(
    ("pipeline", "pil"),
    [
        (v1.Compose([v1.Resize((8, 8)), v1.PILToTensor()]), True),
        (v2.Compose([v2.Resize((8, 8)), v2.ToImage()]), True),
        (v2.Compose([v2.ToImage(), v2.Resize((8, 8))]), False),
    ],
)
def test_torchvision_pipelines(photos, pipeline, pil):
    options = {
        "decode": {"image": Image(pil=pil)},
        "row_transform": lambda row: row | {"image": pipeline(row["image"])},
    }
    images, _ = one_batch(photos, features="image", label="label", **options)
    assert difference(images[1].transpose(1, 2, 0), photo(20, 50, 1).resize((8, 8), 2)).max() <= 1


@pytest.mark.parametrize("decode", [None, {"image": Image(8)}])
def test_a_pipeline_that_would_ignore_the_image_is_an_error(photos, decode):
    flip = v2.Compose([v2.RandomHorizontalFlip(), v2.ToImage()])
    with pytest.raises(InputError, match=r"RandomHorizontalFlip.*pil=True"):
        one_batch(photos, decode=decode, row_transform=lambda row: row | {"image": flip(row["image"])})
    assert not torch.nn.modules.module._global_forward_pre_hooks


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (Image(8, pil=True), {"row_transform": v2.RandomHorizontalFlip()}, "tv_tensors.Mask"),
        (Image(8), {"row_transform": v2.ToImage()}, "tv_tensors.Mask"),
        (Image(8, channels_first=True), {"row_transform": lambda row: v2.ToImage()(row["image"])}, "channels_first"),
        (Image(8), {"transform": lambda batch: v2.RandomInvert()(batch["image"])}, "give it tensors"),
    ],
)
def test_torchvision_may_not_leave_arrays_behind(image, options, message):
    data = flightsrv.make_converter({"image": [encoded(photo(9, 9))], "mask": [np.eye(9, dtype=np.uint8)]})
    with pytest.raises(InputError, match=message):
        one_batch(data, decode={"image": image}, **options)


def test_fitted_pictures_come_without_padding_and_get_new_lengths(photos):
    options = {"decode": {"image": Image(20, crop="fit")}}
    plain = one_batch(photos, **options)["image"]
    batch = one_batch(photos, row_transform=lambda row: {"image": row["image"][1:, ::-1]}, **options)
    assert batch["image_length"].tolist() == [[14, 20], [19, 8]]
    assert (batch["image"][1, :19, :8] == plain[1, 1:, 7::-1]).all()
    assert batch["image"].shape == plain.shape


def test_padded_outputs_keep_their_types_and_lengths(photos):
    def function(row):
        return {"image": v2.ToImage()(row["image"]), "kinds": [7] * (1 - row["label"])}

    options = {
        "layout": {"image": "padded", "kinds": "padded"},
        "features": "image",
        "label": "kinds",
        "shuffle": False,
    }
    batches = list(photos.make_reader(decode={"image": Image()}, row_transform=function, batch_size=1, **options))
    assert [x["image_length"].tolist() for x, _ in batches] == [[[3, 30, 40]], [[3, 50, 20]]]
    assert [described(y) for _, y in batches] == [
        {"kinds": ("int64", [kinds]), "kinds_length": ("int32", [len(kinds)])} for kinds in ([7], [])
    ]


def test_a_spec_selects_a_new_column(data):
    options = {"row_transform": lambda row: row | {"z": 1}, "transform": flightsrv.TransformSpec(selected_fields="z")}
    assert described(one_batch(data, **options)) == {"z": ("int64", [1, 1, 1])}


@pytest.mark.parametrize("workers", [0, 1])
def test_arrays_inside_lists_become_tensors(data, workers):
    def targets(batch):
        return [{"labels": row, "pair": (row, [row]), "name": "x"} for row in batch["tokens"]]

    ((first, *_),) = data.make_torch_dataloader(transform=targets, num_workers=workers)
    assert [type(value) for value in (first["labels"], first["pair"][0], first["pair"][1][0])] == [torch.Tensor] * 3
    assert first["name"] == "x"
