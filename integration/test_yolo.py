"""YOLO's label files."""

import io
import json

import pytest
from harness import refusal, run, values, warm
from layouts import read, read_every_way, write
from PIL import Image


def jpeg(orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", (40, 20)).save(buffer := io.BytesIO(), "JPEG", exif=exif)
    return buffer.getvalue()


PHOTO, LINE = jpeg(), "1 0.5 0.25 0.5 0.25\n"
OBJECTS = {"box": [[10, 2.5, 20, 5]], "label": [1]}
NAMES = "names: [cat, dog]\n"


def member(table, name, key):
    return json.loads(table.schema.field("objects").type.field(name).metadata.get(b"flightsrv." + key, "null"))


def test_ultralytics_layout(server, store, tmp_path):
    folder = write(
        tmp_path / "pets",
        {"data.yaml": "path: ../datasets/pets\ntrain: images/train\nval: images/val\ntest:\nnames:\n  1: no\n  0: cat"}
        | {"images/train/a.jpg": PHOTO, "labels/train/a.txt": LINE + "\r\n0.0\t0.5 0.5 1 1", "labels/train.cache": "?"}
        | {"images/train/b.jpg": PHOTO, "images/train/c.jpg": PHOTO, "labels/train/c.txt": ""}
        | {"images/train/turned.jpg": jpeg(6), "labels/train/turned.txt": LINE}
        | {"images/val/a.jpg": PHOTO, "labels/val/a.txt": LINE},
    )
    assert "--split train" in refusal(server, folder)
    table = read_every_way(server, store, folder, "--split", "train")
    assert table.column_names == ["image", "width", "height", "objects", "path"]
    assert values(table["objects"]) == [
        {"box": [[10, 2.5, 20, 5], [0, 0, 40, 20]], "label": [1, 0]},
        *[{"box": [], "label": []}] * 2,
        {"box": [[5, 5, 10, 10]], "label": [1]},
    ]
    assert (values(table["width"]), values(table["height"])) == ([40, 40, 40, 20], [20, 20, 20, 40])
    assert (table["image"][3].as_py(), table["path"][3].as_py()) == (jpeg(6), "images/train/turned.jpg")
    assert member(table, "label", b"classes") == ["cat", "no"]
    assert member(table, "box", b"annotation") == {"kind": "boxes", "format": "xywh", "upright": True}
    assert "warning" not in run("warm", "--cache", server.cache, folder, "--split", "val", "--optional-name").stderr
    assert read(server, folder / "data.yaml", "--split", "train").equals(table)
    assert read(server, folder / "images/train", "--format", "yolo")["objects"].equals(table["objects"])
    assert values(read(server, folder, "--split", "all")["split"]) == ["train"] * 4 + ["validation"]
    assert member(read(server, folder, "--split", "val"), "box", b"shape") == [None, 4]


@pytest.mark.parametrize(
    ("image", "label", "others", "source"),
    [
        (
            "valid/images/a.jpg",
            "valid/labels/a.txt",
            {"data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 2\n" + NAMES}
            | {"train/images/b.jpg": PHOTO, "README.roboflow.txt": "Hello"},
            ". --split val",
        ),
        ("valid/images/a.jpg", "valid/labels/a.txt", {"data.yaml": NAMES}, "valid"),
        ("images/a.jpg", "labels/a.txt", {"classes.txt": "cat\r\ndog\r\n\r\n", "plot.jpg": PHOTO}, "."),
        ("Images/a.jpg", "labels/a.txt", {"classes.txt": "cat\ndog"}, "."),
        ("images/a.jpg", "Labels/a.txt", {"classes.txt": "cat\ndog"}, "."),
        ("a.jpg", "a.txt", {"classes.txt": "\ufeffcat\ndog"}, "."),
        ("obj_train_data/a.jpg", "obj_train_data/a.txt", {"obj.names": "cat\ndog\n", "obj.data": "classes = 2"}, "."),
        (
            "images/a.jpg",
            "labels/a.txt",
            {"pets.yaml": "train: images\nval: images\n" + NAMES, "hyp.yaml": "a: 1"},
            ".",
        ),
        (
            "images/a.jpg",
            "labels/a.txt",
            {"data.yaml": "train: t.txt\nval: v.txt\n" + NAMES, "images/b.jpg": PHOTO}
            | {"t.txt": "./images/b.jpg\n", "v.txt": "data/images/a.jpg\r\n"},
            ". --split val",
        ),
    ],
)
def test_other_tools_layouts(server, tmp_path, image, label, others, source):
    write(tmp_path, {image: PHOTO, label: LINE} | others)
    path, *flags = source.split()
    table = read(server, tmp_path / path, *flags)
    assert (values(table["objects"]), member(table, "label", b"classes")) == ([OBJECTS], ["cat", "dog"])


def test_text_beside_an_image_needs_the_format(server, tmp_path):
    write(tmp_path, {"a.jpg": PHOTO, "a.txt": LINE, "gone.txt": LINE})
    assert "--format yolo" in refusal(server, tmp_path)
    done = run("warm", "--json", "--cache", server.cache, tmp_path, "--format", "yolo", "--optional-name")
    table = server.read(json.loads(done.stdout)["id"])
    assert (values(table["objects"]), member(table, "label", b"classes")) == ([OBJECTS], None)
    assert "gone.txt" in done.stderr


def test_polygons_and_keypoints(server, tmp_path):
    write(tmp_path, {"images/a.jpg": PHOTO, "labels/a.txt": "0 0.25 0.25 0.75 0.25 0.5 1\n" + LINE})
    (objects,) = values(read(server, tmp_path)["objects"])
    assert objects["polygons"] == [[[[10, 5], [30, 5], [20, 20]]], []]
    assert objects["box"] == [[10, 5, 20, 15], *OBJECTS["box"]]

    write(tmp_path, {"labels/a.txt": LINE.strip() + " 0.5 0.5 2 0 0 0"})
    assert "kpt_shape" in refusal(server, tmp_path)
    table = read(server, write(tmp_path, {"data.yaml": NAMES + "kpt_shape: [2, 3]"}))
    assert values(table["objects"]) == [OBJECTS | {"keypoints": [[[20, 10, 2], [0, 0, 0]]]}]
    assert member(table, "keypoints", b"annotation") == {"kind": "points", "upright": True}
    write(tmp_path, {"data.yaml": NAMES + "kpt_shape: [2, 3]\nflip_idx: [1, 0]"})
    assert member(read(server, tmp_path), "keypoints", b"annotation")["pairs"] == [[0, 1]]


def test_labels_and_names_are_part_of_the_key(cache, tmp_path):
    folder = write(tmp_path / "pets", {"images/a.jpg": PHOTO, "images/b.jpg": PHOTO, "labels/a.txt": LINE})
    ids = [warm(cache, folder)["id"]]
    (folder / "labels/a.txt").rename(folder / "labels/b.txt")
    for change in ({}, {"labels/b.txt": "0" + LINE[1:]}, {"classes.txt": "cat"}, {"classes.txt": "dog"}):
        ids.append(warm(cache, write(folder, change), "--force")["id"])
    assert len(set(ids)) == 5


def test_bad_images_are_skipped_and_boxes_are_resized(server, tmp_path):
    write(
        tmp_path,
        {"images/a.jpg": "<html>", "images/b.jpg": PHOTO, "labels/a.txt": "0" + LINE[1:], "labels/b.txt": LINE},
    )
    assert values(read(server, tmp_path, "--on-error", "skip")["objects"]) == [OBJECTS]
    table = read(server, tmp_path, "--on-error", "skip", "--decode", "image", "--resize", "10,20")
    assert values(table["objects"]) == [{"box": [[5, 1.25, 10, 2.5]], "label": [1]}]


def test_like_renumbers_the_classes(server, tmp_path):
    for name, classes in {"a": "cat\ndog", "b": "dog\ncat", "c": "cat\nbee"}.items():
        write(tmp_path / name, {"images/a.jpg": PHOTO, "labels/a.txt": LINE, "classes.txt": classes})
    like = ["--like", warm(server.cache, tmp_path / "a", "--optional-name")["id"]]
    assert values(read(server, tmp_path / "b", *like)["objects"])[0]["label"] == [0]
    assert 'no class "bee"' in refusal(server, tmp_path / "c", *like)
    assert "other classes" in refusal(server, tmp_path)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"labels/a.txt": LINE + "2 0.5 0.5 0.1 0.1"}, 'a.txt": line 2: there is no class 2'),
        ({"labels/a.txt": "0 20 10 4 4"}, "no fraction"),
        ({"labels/a.txt": "0 0,5 0,5 0,1 0,1"}, '"0,5" is not a number'),
        ({"labels/a.txt": "0 nan 0.5 0.1 0.1"}, '"nan" is not a number'),
        ({"labels/a.txt": "0 0.5 0.5 0.1 0.1 0.93"}, "6 numbers"),
        ({"labels/a.txt": "0.5 0.5 0.1 0.1 0"}, "0.5 is no class"),
        ({"data.yaml": NAMES + "nc: 3"}, '"nc" is 3'),
        ({"data.yaml": NAMES + "kpt_shape: [2, 3]\nflip_idx: [1, 1]"}, "flip_idx"),
        ({"data.yaml": ""}, 'neither "names" nor "nc"'),
        ({"data.yaml": "names: [cat"}, "data.yaml"),
        ({"data.yaml": NAMES + "train: [images, more]"}, '"more"'),
        ({"images/a.jpg": PHOTO[:20]}, "header"),
        (
            {"a.json": json.dumps({"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": []})},
            "--format coco or --format yolo",
        ),
    ],
)
def test_bad_input_is_refused(server, tmp_path, files, words):
    write(tmp_path, {"images/a.jpg": PHOTO, "labels/a.txt": LINE, "data.yaml": NAMES} | files)
    assert words in refusal(server, tmp_path)


def test_a_splits_own_classes_are_checked_against_training(server, tmp_path):
    for split, classes in {"train": "cat\ndog", "val": "dog\ncat"}.items():
        write(tmp_path / split, {"images/a.jpg": PHOTO, "labels/a.txt": LINE, "labels/classes.txt": classes})
    assert "--like" in refusal(server, tmp_path / "val")
    assert values(read(server, tmp_path / "val", "--like", "false")["objects"]) == [OBJECTS]


def test_labels_that_are_not_found(server, tmp_path):
    files = {"a/images/a.jpg": PHOTO, "a/labels/a.txt": LINE, "b/images/b.jpg": PHOTO}
    write(tmp_path / "half", files | {"data.yaml": NAMES + "train: [a/images, b/images]"})
    done = run("warm", "--cache", server.cache, tmp_path / "half", "--optional-name")
    assert "no objects: 1, such as" in done.stderr
    write(tmp_path / "named", {"img/a.jpg": PHOTO, "labels/a.txt": LINE, "classes.txt": "cat\ndog"})
    assert "a folder named images" in refusal(server, tmp_path / "named", "--format", "yolo")


def test_several_yaml_files(server, tmp_path):
    for name in "ab":
        write(tmp_path / name, {"images/a.jpg": PHOTO, "labels/a.txt": LINE, "data.yaml": NAMES + "train: images"})
    sources = [tmp_path / name / "data.yaml" for name in "ba"]
    table = read(server, *sources)
    assert (values(table["path"]), values(table["objects"])) == (["b/images/a.jpg", "a/images/a.jpg"], [OBJECTS] * 2)
    assert "only YAML files" in refusal(server, sources[0], tmp_path / "a")
    write(tmp_path, {"a/data.yaml": "names: [dog, cat]\ntrain: images"})
    assert "other classes" in refusal(server, *sources)
