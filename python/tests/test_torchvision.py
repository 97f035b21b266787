"""PyTorch's and torchvision's datasets as sources."""

import io
import json
import pickle
import random
import struct

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset, TensorDataset, random_split
from torchvision import datasets, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import v2

import flightsrv
from flightsrv import InputError, NotFoundError, make_converter


def photo(seed, height=12, width=16):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))


def mask(seed, colours=256):
    image = Image.fromarray(np.random.default_rng(seed).choice(np.uint8([0, 1, 2, 255]), (12, 16)))
    image.putpalette([level for id in range(colours) for level in (id, 128, 0)])
    return image


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def pixels(file):
    return np.array(Image.open(io.BytesIO(file)))


def annotations(data):
    fields = [field for column in data._description["columns"] for field in column.get("fields") or [column]]
    return {field["name"]: field["annotation"] for field in fields if "annotation" in field}


class Rows(Dataset):
    def __init__(self, make, length=3, **attributes):
        self.make, self.length = make, length
        vars(self).update(attributes)

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.make(index)


@pytest.fixture
def pets(tmp_path):
    for i in range(6):
        save(photo(i), tmp_path / "pets" / ["cat", "dog"][i % 2] / f"{i}.{['jpg', 'png'][i // 4]}")
    return tmp_path / "pets"


def test_a_folder_keeps_its_files_and_needs_no_temporary_copy(pets, monkeypatch):
    (pets / "dog/9.jpg").write_bytes(b"never decoded")
    folder = datasets.ImageFolder(pets)
    monkeypatch.setattr("flightsrv._convert.frames.frame.Spool", None)
    data = make_converter(folder)
    paths = ["cat/0.jpg", "cat/2.jpg", "cat/4.png", "dog/1.jpg", "dog/3.jpg", "dog/5.png", "dog/9.jpg"]
    assert list(data) == [{"image": (pets / p).read_bytes(), "label": int("dog" in p), "path": p} for p in paths]
    assert data.schema["label"].classes == ("cat", "dog")
    assert make_converter(folder).cached
    (pets / "dog/9.jpg").unlink()
    with pytest.raises(NotFoundError, match=r"9\.jpg"):
        make_converter(folder)


def test_a_bad_file_is_named(pets):
    (pets / "dog/2.jpg").write_bytes(b"")
    with pytest.raises(InputError, match=r"dog/2\.jpg.*without transform="):
        make_converter(datasets.ImageFolder(pets, v1.Resize(8)), on_error="skip")
    for _ in ("converted", "cached"):
        data = make_converter(datasets.ImageFolder(pets), on_error="skip")
        assert (len(data), data.skipped_rows[4].split(": ")[0]) == (6, "dog/2.jpg")


def test_transforms_that_are_not_random_are_applied(pets):
    folder = datasets.ImageFolder(pets, v2.Compose([v2.Resize(8), v2.CenterCrop(8), v2.ToImage()]))
    data = make_converter(folder)
    assert (list(data.schema), data.schema["label"].classes) == (["image", "label", "path"], ("cat", "dog"))
    assert np.array_equal([row["image"] for row in data], [image for image, _ in folder])

    folder = datasets.ImageFolder(pets, v1.functional.hflip, target_transform=lambda label: 1 - label)
    data = make_converter(folder)
    assert np.array_equal([pixels(row["image"]) for row in data], [image for image, _ in folder])
    assert ([row["label"] for row in data], data.schema["label"].classes) == ([1, 1, 1, 0, 0, 0], None)


def test_subsets_and_concatenations(pets):
    folder = datasets.ImageFolder(pets)
    first, second = random_split(folder, [4, 2], torch.Generator().manual_seed(0))
    joined = Subset(ConcatDataset([second, Subset(folder, []), first]), torch.tensor([5, 0, -4, 1, 0]))
    data = make_converter(joined)
    assert np.array_equal([pixels(row["image"]) for row in data], [image for image, _ in joined])
    assert [row["label"] for row in data] == [label for _, label in joined]
    assert all(row["image"] == (pets / row["path"]).read_bytes() for row in data)
    assert data.schema["label"].classes == ("cat", "dog")

    save(photo(0), pets.parent / "wild/fox/0.jpg")
    with pytest.warns(UserWarning, match="different classes"):
        data = make_converter(folder + datasets.ImageFolder(pets.parent / "wild"))
    assert (len(data), data.schema["label"].classes) == (7, None)


def test_a_subclass_is_read_through_its_own_getitem(pets):
    class Reversed(datasets.ImageFolder):
        def __getitem__(self, index):
            return super().__getitem__(5 - index)

    data = make_converter(Reversed(pets))
    assert (list(data.schema), [row["label"] for row in data]) == (["image", "label"], [1, 1, 1, 0, 0, 0])


def test_mnist_and_cifar(tmp_path, monkeypatch):
    digits = np.random.default_rng(0).integers(0, 256, (5, 28, 28), np.uint8)
    (raw := tmp_path / "MNIST/raw").mkdir(parents=True)
    for split in ("train", "t10k"):
        (raw / f"{split}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 0x803, 5, 28, 28) + digits.tobytes())
        (raw / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 0x801, 5) + bytes([3, 1, 4, 1, 5]))
    data = make_converter(datasets.MNIST(tmp_path), decode={"image": "index"})
    assert np.array_equal([row["image"] for row in data], digits)
    assert data.schema["label"].classes[data[0]["label"]] == "3 - three"

    planes = np.random.default_rng(0).integers(0, 256, (2, 3, 32, 32), np.uint8)
    (raw := tmp_path / "cifar-10-batches-py").mkdir()
    (raw / "test_batch").write_bytes(pickle.dumps({"data": planes.reshape(2, -1), "labels": [1, 0]}))
    (raw / "batches.meta").write_bytes(pickle.dumps({"label_names": ["plane", "car"]}))
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)  # it knows the real files' checksums
    data = make_converter(datasets.CIFAR10(tmp_path, train=False), decode="image")
    assert np.array_equal([row["image"] for row in data], planes.transpose(0, 2, 3, 1))
    assert data.schema["label"].classes == ("plane", "car")


@pytest.fixture
def voc(tmp_path):
    root, sideways = tmp_path / "VOCdevkit/VOC2012", Image.Exif()
    sideways[0x0112] = 6
    (root / "Annotations").mkdir(parents=True)
    for i in range(2):
        save(photo(i), root / f"JPEGImages/{i}.jpg", exif=sideways if i else b"")
        save(mask(i), root / f"SegmentationClass/{i}.png")
        box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax><ymax>8</ymax></bndbox>"
        objects = f"<object><name>cat</name>{box}</object>" * (i + 1)
        (root / f"Annotations/{i}.xml").write_text(f"<annotation><filename>{i}.jpg</filename>{objects}</annotation>")
    for task in ("Main", "Segmentation"):
        (root / "ImageSets" / task).mkdir(parents=True)
        (root / "ImageSets" / task / "train.txt").write_text("0\n1\n")
    return tmp_path


def test_segmentation_keeps_ids_and_never_turns_a_photo_from_its_mask(voc):
    source = datasets.VOCSegmentation(voc)
    data = make_converter(source)
    assert (list(data.schema), annotations(data)) == (["image", "mask", "path"], {"mask": {"kind": "mask"}})
    assert data[0]["image"] == (voc / data[0]["path"]).read_bytes()
    decoded = make_converter(source, decode={"image": "rgb", "mask": "index"})
    assert np.array_equal(decoded[1]["image"], source[1][0])
    assert np.array_equal([row["mask"] for row in decoded], [mask(0), mask(1)])


def flipped(data, **options):
    """Returns a batch of all rows, in which the last is flipped."""
    reader = data.make_reader(
        shuffle=False, seed=0, num_epochs=16, decode={"image": flightsrv.Image(flip=True)}, **options
    )
    last = pixels(data[len(data) - 1]["image"])
    return next(batch for batch in reader if np.array_equal(batch["image"][-1], last[:, ::-1]))


def test_voc_detection(voc):
    for keys in (None, "all"):
        data = make_converter(datasets.wrap_dataset_for_transforms_v2(datasets.VOCDetection(voc), keys))
        assert data[1]["target"]["boxes"].tolist() == [[1, 2, 9, 8]] * 2
        assert annotations(data) == {"boxes": {"kind": "boxes", "format": "xyxy"}}

    (voc / "VOCdevkit/VOC2012/Annotations/0.xml").write_text("<annotation><owner>me</owner></annotation>")
    source = datasets.VOCDetection(voc)
    data = make_converter(source)
    assert [json.loads(row["target"]["annotation"]) for row in data] == [each["annotation"] for _, each in source]
    batch = flipped(data)
    assert batch["target.boxes_length"].tolist() == [0, 2]
    assert batch["target.boxes"][1].tolist() == [[7, 2, 15, 8]] * 2
    assert list(batch["target.names"][1]) == ["cat", "cat"]
    assert annotations(make_converter(datasets.VOCDetection(voc, transform=v1.Resize(6)))) == {}


RLE = {"size": [12, 16], "counts": [10, 5, 177]}


@pytest.fixture
def coco(tmp_path):
    """Its first picture has no objects."""
    extras = [{"segmentation": [[1, 1, 5, 1, 5, 5]], "keypoints": [3, 4, 2]}, {"segmentation": RLE}]
    objects = [
        {"id": i, "image_id": 2, "category_id": 7, "bbox": [1, 2, 3.5, 4 + i], "area": 1, "iscrowd": i} | extra
        for i, extra in enumerate(extras)
    ]
    for i in (1, 2):
        save(photo(i), tmp_path / f"{i}.jpg")
    images = [{"id": i, "file_name": f"{i}.jpg"} for i in (1, 2)]
    (tmp_path / "a.json").write_text(json.dumps({"images": images, "annotations": objects}))
    return datasets.CocoDetection(tmp_path, tmp_path / "a.json")


def test_coco_detection(coco, tmp_path):
    data = make_converter(coco)
    assert data[0] == {"image": (tmp_path / "1.jpg").read_bytes(), "target": [], "path": "1.jpg"}
    assert [each["rle"] for each in data[1]["target"]] == ["", json.dumps(RLE)]
    assert data.schema["target.polygons"].shape == (None, None, None, 2)
    batch = flipped(data)
    assert batch["target.bbox"][1].tolist() == [[11.5, 2, 3.5, 4], [11.5, 2, 3.5, 5]]
    assert batch["target.polygons"][1, 0].tolist() == [[[15, 1], [11, 1], [11, 5]]]
    assert batch["target.keypoints"][1].tolist() == [[[13, 4, 2]], [[0, 0, 0]]]
    assert len(make_converter(Subset(coco, [0]))) == 1
    assert list(make_converter(coco, columns=["path"]).schema) == ["path"]


@pytest.mark.parametrize(
    ("keys", "marked"),
    [(None, "boxes"), (["boxes", "labels", "masks"], "boxes masks"), ("all", "bbox boxes masks polygons")],
)
@pytest.mark.parametrize("chunk_rows", [1, 2])
def test_wrapped_coco_detection(coco, keys, marked, chunk_rows, monkeypatch):
    monkeypatch.setattr("flightsrv._convert.frames.rows._CHUNK_ROWS", chunk_rows)
    data = make_converter(datasets.wrap_dataset_for_transforms_v2(coco, keys))
    assert sorted(annotations(data)) == marked.split()
    assert keys != "all" or data.schema["target.polygons"].shape == (None, None, None, 2)
    (batch,) = data.make_reader(columns=["target"], shuffle=False)
    assert batch["target.labels_length"].tolist() == [0, 2]
    assert batch["target.boxes"][1].tolist() == [[1, 2, 4.5, 6], [1, 2, 4.5, 7]]


def test_the_masks_of_objects_follow_a_flip(coco):
    source = datasets.wrap_dataset_for_transforms_v2(coco, ["boxes", "labels", "masks"])
    batch = flipped(make_converter(source))
    assert np.array_equal(batch["target.masks"][1], source[1][1]["masks"].flip(-1))
    assert batch["target.boxes"][1, 0].tolist() == [11.5, 2, 15, 6]
    assert not batch["target.masks"][0].any()


@pytest.mark.parametrize(("counts", "shape"), [([1, 1], (12, 16)), ([1, 2], (None, 12, 16))])
def test_a_mask_loses_its_first_axis_only_if_that_is_always_1(counts, shape):
    masks = [tv_tensors.Mask(np.stack([mask(i)] * count)) for i, count in enumerate(counts)]
    data = make_converter(Rows(lambda i: (photo(i), masks[i]), 2))
    assert (data.schema["mask"].shape, annotations(data)) == (shape, {"mask": {"kind": "mask"}})
    assert np.array_equal(data[1]["mask"], masks[1].squeeze(0))


def test_boxes_never_lose_their_mark_silently():
    boxes = tv_tensors.BoundingBoxes([0, 0, 1, 1], format="xyxy", canvas_size=(12, 16))
    with pytest.raises(InputError, match=r"'target\.boxes' could not follow"):
        make_converter(Rows(lambda i: (photo(i), {"id": i} | ({"boxes": boxes} if i else {}))))
    assert annotations(make_converter(Rows(lambda i: (photo(i), {"boxes": boxes if i else boxes[:0]}))))


def test_several_targets_are_columns(tmp_path):
    root = tmp_path / "oxford-iiit-pet"
    for i, name in enumerate(["pug_1", "sphynx_1"]):
        save(photo(i), root / f"images/{name}.jpg")
        save(mask(i), root / f"annotations/trimaps/{name}.png")
    (root / "annotations/trainval.txt").write_text("pug_1 1 2 1\nsphynx_1 2 1 1\n")
    data = make_converter(datasets.OxfordIIITPet(tmp_path, target_types=["segmentation", "category"]))
    assert (list(data.schema), data.schema["label"].classes) == (["image", "mask", "label", "path"], ("Pug", "Sphynx"))
    data = make_converter(datasets.OxfordIIITPet(tmp_path, target_types="binary-category"))
    assert [data.schema["label"].classes[row["label"]] for row in data] == ["Dog", "Cat"]


GRAY = photo(0).convert("L")


@pytest.mark.parametrize(
    ("row", "names"),
    [
        ((torch.ones(4), torch.tensor(1)), "input label"),
        ((torch.ones(4), 0.5), "input target"),
        ([np.ones(4), np.ones(2), np.int8(1)], "input input_2 label"),
        ((torch.ones(3, 5, 6), torch.ones(5, 6, dtype=torch.long)), "image mask"),
        (
            (torch.ones(3, 5, 6), tv_tensors.BoundingBoxes([0, 0, 1, 1], format="xyxy", canvas_size=(5, 6))),
            "image boxes",
        ),
        ((photo(0), GRAY, 1), "image mask label"),
        ((GRAY, GRAY, True), "image image_2 label"),
        ((photo(0), photo(1)), "image target"),
        ((photo(0), "a cat"), "image text"),
        (("good", 1), "text label"),
        (photo(0), "image"),
        ({"x": photo(0), "y": float("nan")}, "x y"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_values_are_named_by_what_they_are(row, names):
    assert list(make_converter(Rows(lambda _: row)).schema) == names.split()


def test_tensors_and_streams():
    class Stream(IterableDataset):
        def __init__(self, noise):
            self.noise = noise

        def __iter__(self):
            return ((torch.tensor([i + self.noise()]), i) for i in range(3))

    tensors = make_converter(TensorDataset(torch.arange(3.0)[:, None], torch.arange(3)))
    assert [(row["input"].tolist(), row["label"]) for row in tensors] == [([0], 0), ([1], 1), ([2], 2)]
    assert make_converter(Stream(lambda: 0.0)).id == tensors.id
    with pytest.warns(UserWarning, match="drew random numbers"):
        make_converter(Stream(random.random))
    with pytest.raises(InputError, match="row 1 has 2 values"):
        make_converter(Rows(lambda i: (0,) * (i + 1)))


@pytest.mark.parametrize(
    ("attributes", "classes"),
    [
        ({"classes": ["a", "b", "c"]}, ("a", "b", "c")),
        ({"classes": [("crane",), ("hen", "fowl"), ("crane",)]}, ("crane", "hen, fowl", "crane")),
        ({"classes": ["a", "b", "c"], "class_to_idx": {"a": 2, "b": 0, "c": 1}}, ("b", "c", "a")),
        ({"classes": ["a", "b"]}, None),
        ({"classes": 3}, None),
    ],
)
def test_classes_are_named_only_if_they_fit(attributes, classes):
    assert make_converter(Rows(lambda i: (0.5, i), **attributes)).schema["label"].classes == classes


@pytest.mark.parametrize(
    "image",
    [
        *(photo(0).convert(mode) for mode in ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "F", "I"]),
        mask(0, colours=3),
        Image.fromarray(np.uint16([[0, 65535]])),
        Image.fromarray(np.int32([[0, 300]])),
        Image.fromarray(np.int32([[-1, 1 << 20]])),
    ],
    ids=lambda image: image.mode,
)
def test_images_in_rows_lose_nothing(image):
    (row,) = make_converter([{"image": image, "views": [{"left": image}]}])
    assert row["views"] == [{"left": row["image"]}]
    assert np.array_equal(pixels(row["image"]), image)
    if image.mode == "P":
        assert Image.open(io.BytesIO(row["image"])).getpalette()[:9] == image.getpalette()[:9]


def test_an_open_jpeg_is_kept_only_while_it_is_unchanged(pets):
    same, changed = Image.open(pets / "cat/0.jpg"), Image.open(pets / "cat/0.jpg")
    changed.putpixel((0, 0), (1, 2, 3))
    data = make_converter([{"image": same}, {"image": changed}])
    assert data[0]["image"] == (pets / "cat/0.jpg").read_bytes()
    assert np.array_equal(pixels(data[1]["image"]), changed)


def own_flip(generator):
    return lambda image: v1.functional.hflip(image) if generator.random() < 0.5 else image


@pytest.mark.parametrize(
    "transform",
    [
        v1.RandomResizedCrop(8),
        v2.Compose([v2.ToImage(), v2.RandomErasing(p=1e-9)]),
        lambda image: image.rotate(90 * (np.random.rand() < 1e-9)),
        own_flip(random.Random(0)),
    ],
    ids=["crop", "seldom", "numpy", "own generator"],
)
def test_a_random_transform_is_refused(pets, transform):
    augmented = datasets.ImageFolder(pets, transform)
    for source in (augmented, Subset(augmented, [0]), Rows(lambda i: {"x": transform(photo(i))})):
        with pytest.raises(InputError, match=r"draws random numbers.*row_transform="):
            make_converter(source)
    with pytest.raises(InputError, match="draws random numbers"):
        make_converter(ConcatDataset([datasets.ImageFolder(pets)] * 9 + [augmented]))
    assert len(make_converter({"image": x, "label": y} for x, y in augmented)) == 6


def test_a_random_transform_of_hugging_face_is_refused():
    import datasets

    source = datasets.Dataset.from_dict({"x": [1.0]}).with_transform(lambda batch: {"x": [random.random()]})
    with pytest.raises(InputError, match="draws random numbers"):
        make_converter(source)


def test_randomness_that_follows_from_the_index_is_allowed():
    def seeded(index):
        torch.manual_seed(index)
        return torch.rand(2), index

    assert len(make_converter(Rows(seeded))) == len(make_converter(datasets.FakeData(3, (3, 4, 4)))) == 3


def test_the_reader_augments_images_together_with_their_masks_and_boxes(voc):
    decode = {"image": flightsrv.Image(flip=True)}
    source = datasets.VOCSegmentation(voc)
    boxed = datasets.wrap_dataset_for_transforms_v2(datasets.VOCDetection(voc))
    readers = [make_converter(each).make_reader(shuffle=False, num_epochs=8, decode=decode) for each in (source, boxed)]
    flips = set()
    for masks, boxes in zip(*readers, strict=True):
        flips.add(is_flipped := not np.array_equal(masks["image"][1], source[1][0]))
        assert np.array_equal(masks["mask"][1], np.array(mask(1))[:, :: -1 if is_flipped else 1])
        assert boxes["target.boxes"][1, 0].tolist() == ([7, 2, 15, 8] if is_flipped else [1, 2, 9, 8])
    assert flips == {False, True}
