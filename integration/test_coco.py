"""COCO's JSON, checked against pycocotools."""

import copy
import json

import numpy as np
import pytest
from harness import refusal, run, shape_of, values, warm
from layouts import content, read, read_every_way, write
from pycocotools import mask as masks
from pycocotools.coco import COCO

CATEGORIES = [{"id": 18, "name": "dog"}, {"id": 1, "name": "person"}, {"id": 90, "name": "café"}]
IMAGE = content("a.jpg", 0)


def document(ids, seed=0):
    """The first image has no objects, and the annotations are in no order."""
    rng, annotations = np.random.default_rng(seed), []
    for n in range(4 * len(ids)):
        box = rng.uniform(1, 20, 4).round(2).tolist()
        polygons = [(rng.integers(0, 120, 2 * points) / 4).tolist() for points in rng.integers(3, 6, 1 + n % 2)]
        rle = {"counts": [n, 5, 1195 - n], "size": [30, 40]}
        annotations.append(
            {"id": n, "image_id": int(rng.choice(ids[1:])), "category_id": CATEGORIES[n % 3]["id"], "bbox": box}
            | {"area": n + 0.5, "iscrowd": int(n == 5), "segmentation": rle if n == 5 else polygons}
        )
    images = [{"id": i, "file_name": f"{i:012}.jpg", "width": 40, "height": 30, "license": 1} for i in ids]
    return {"info": {"year": [2017]}, "annotations": annotations, "images": images, "categories": CATEGORIES}


def save(folder, name, images, doc):
    files = {f"{images}/{image['file_name']}": content("a.jpg", n) for n, image in enumerate(doc["images"])}
    return write(folder, files | {name: json.dumps(doc)}) / name


def small(**annotation):
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 2, "height": 2}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 18, "bbox": [0, 0, 1, 2]} | annotation],
        "categories": copy.deepcopy(CATEGORIES),
    }


def member(table, name, key):
    return json.loads(table.schema.field("objects").type.field(name).metadata[b"flightsrv." + key])


def close(got, wanted):
    return np.array_equal(np.ravel(got), np.float32(wanted).ravel())


def test_the_official_layout(server, store, tmp_path):
    folder = tmp_path / "coco"
    path = save(folder, "annotations/instances_train2017.json", "train2017", document([9, 3, 400, 7]))
    save(folder, "annotations/instances_val2017.json", "val2017", document([3, 5], 1))
    write(folder, {"annotations/captions_train2017.json": path.read_text(), "test2017/1.jpg": IMAGE})
    assert "--split train" in refusal(server, folder)
    table = read_every_way(server, store, folder, "--split", "train")
    assert table.column_names == ["image", "width", "height", "image_id", "objects", "path"]
    assert read(server, path).equals(table)
    assert read(server, path, "--format", "coco").equals(table)
    assert member(table, "label", b"classes") == ["person", "dog", "café"]
    assert member(table, "box", b"annotation") == {"kind": "boxes", "format": "xywh"}
    assert member(table, "polygons", b"annotation") == {"kind": "points"}

    coco = COCO(path)
    assert values(table["image_id"]) == coco.getImgIds()
    for row in table.to_pylist():
        (image,), got = coco.loadImgs(row["image_id"]), row["objects"]
        wanted = coco.loadAnns(coco.getAnnIds(image["id"]))
        assert (row["path"], row["width"], row["height"]) == (image["file_name"], 40, 30)
        assert row["image"] == (folder / "train2017" / row["path"]).read_bytes()
        assert close(got["box"], [a["bbox"] for a in wanted])
        assert got["label"] == [sorted(coco.getCatIds()).index(a["category_id"]) for a in wanted]
        assert all(got[key] == [a[key] for a in wanted] for key in ("category_id", "iscrowd", "area"))
        for a, polygons, rle in zip(wanted, got["polygons"], got["rle"], strict=True):
            outline = json.loads(rle) if rle else [np.ravel(polygon).tolist() for polygon in polygons]
            mask = masks.frPyObjects(outline, 30, 40)
            assert (mask if rle else masks.merge(mask)) == coco.annToRLE(a)

    both = read(server, folder, "--split", "all")
    assert values(both["split"]) == ["train"] * 4 + ["validation"] * 2
    assert both["image"][5].as_py() == (folder / "val2017/000000000005.jpg").read_bytes()


def test_roboflows_layout(server, store, tmp_path):
    folder = write(tmp_path / "export", {"README.roboflow.txt": "Hello"})
    for split in ("train", "valid"):
        save(folder, f"{split}/_annotations.coco.json", split, small(segmentation=[]))
    table = read_every_way(server, store, folder, "--split", "val")
    objects = {"box": [[0, 0, 1, 2]], "label": [1], "category_id": [18], "iscrowd": [0], "area": [2]}
    assert values(table["objects"]) == [objects]
    assert shape_of(table.schema.field("objects").type.field("box")) == [None, 4]
    assert read(server, folder / "valid").equals(table)
    assert read(server, folder / "valid", "--decode", "image")["image"].type.shape == [2, 2, 3]


@pytest.mark.parametrize(
    ("name", "images"),
    [
        ("annotations/instances_default.json", "images"),
        ("annotations/instances_val.json", "images/val"),
        ("labels.json", "data"),
        ("val.json", "valid_images"),
    ],
)
def test_other_tools_layouts(server, tmp_path, name, images):
    path = save(tmp_path, name, images, small())
    write(tmp_path, {"images/train/a.jpg": content("a.jpg", 9)})
    assert values(read(server, path)["image"]) == [IMAGE]


def test_images_elsewhere_and_changed(cache, server, tmp_path):
    path = save(tmp_path, "a.json", "photos", small())
    assert "--files file_name=images" in refusal(server, path)
    assert read(server, path, "--format", "json").num_rows == 1
    first = warm(cache, path, "--files", "file_name=photos")
    write(tmp_path, {"photos/b.jpg": IMAGE})
    assert warm(cache, path, "--files", "file_name=photos")["cached"]
    write(tmp_path, {"photos/a.jpg": content("a.jpg", 5)})
    assert warm(cache, path, "--files", "file_name=photos")["id"] != first["id"]


def test_keypoints_and_captions(server, tmp_path):
    doc = small(keypoints=[1, 2, 2, 0, 0, 0], num_keypoints=1)
    doc["annotations"].append({"image_id": 1, "category_id": 1, "segmentation": [[1, 1, 4, 1, 2, 3]]})
    table = read(server, save(tmp_path, "people.json", ".", doc))
    (objects,) = values(table["objects"])
    assert objects["keypoints"] == [[[1, 2, 2], [0, 0, 0]], [[0, 0, 0]] * 2]
    assert objects["box"][1] == [1, 1, 3, 2]
    assert (member(table, "keypoints", b"shape"), member(table, "keypoints", b"annotation")["kind"]) == (
        [None, 2, 3],
        "points",
    )
    doc = {"images": doc["images"], "annotations": [{"image_id": 1, "caption": text} for text in ("A dog", "Dogs")]}
    table = read(server, save(tmp_path, "captions.json", ".", doc))
    assert (values(table["captions"]), "objects" in table.column_names) == ([["A dog", "Dogs"]], False)


def test_loose_spellings(server, tmp_path):
    doc = small(image_id="x", category_id=18.0, bbox=["0", 0, 1e0, 2], iscrowd=True, attributes={"occluded": 1})
    doc["images"][0] |= {"id": "x", "width": "2"}
    doc["annotations"].append(doc["annotations"][0] | {"image_id": 7})
    path = save(tmp_path, "a.json", ".", doc)
    path.write_text(json.dumps(doc, indent=1), "utf-16")
    done = run("warm", "--json", "--cache", server.cache, path, "--optional-name")
    assert "attributes" in done.stderr
    assert "the id 7" in done.stderr
    (row,) = server.read(json.loads(done.stdout)["id"]).to_pylist()
    assert (row["image_id"], row["width"], row["objects"]["iscrowd"]) == ("x", 2, [1])


def test_splits_number_their_classes_alike(server, tmp_path):
    save(tmp_path, "train/_annotations.coco.json", "train", small(segmentation={"counts": "04", "size": [2, 2]}))
    save(tmp_path, "test/_annotations.coco.json", "test", small() | {"categories": CATEGORIES[:1]})
    assert "--like" in refusal(server, tmp_path, "--split", "test")
    train = warm(server.cache, tmp_path, "--split", "train", "--optional-name")["id"]
    (objects,) = values(read(server, tmp_path, "--split", "test", "--like", train)["objects"])
    assert (objects["label"], objects["rle"]) == ([1], [""])


def test_a_damaged_split_is_not_left_out(server, tmp_path):
    save(tmp_path, "annotations/instances_train.json", "train", small())
    write(tmp_path, {"annotations/instances_val.json": ""})
    assert "instances_val.json" in refusal(server, tmp_path, "--split", "all")


def test_files_that_may_repeat_images_are_refused(server, tmp_path):
    paths = [save(tmp_path, name, ".", small()) for name in ("v1.json", "v2.json")]
    assert "several COCO files" in refusal(server, tmp_path)
    assert "two rows" in refusal(server, *paths)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda doc: doc["annotations"][0].update(bbox=[1, 2, 3, 4, 5]), 'annotations[0]: its "bbox" has 5'),
        (lambda doc: doc["annotations"][0].update(bbox=[1, 2, None, 4]), "null is not a number"),
        (lambda doc: doc["annotations"][0].update(category_id=2), '"category_id" 2'),
        (lambda doc: doc["annotations"][0].update(image_id=2), '"image_id"'),
        (lambda doc: doc["annotations"][0].update(segmentation=[[1, 2, 3]]), '"segmentation"'),
        (lambda doc: doc["annotations"][0].update(segments_info=[]), "panoptic"),
        (lambda doc: doc["images"].append(doc["images"][0]), "both have the id 1"),
        (lambda doc: doc["images"].append({"id": 2, "file_name": "b.jpg"}), 'images[1]: it names "b.jpg"'),
        (lambda doc: doc["images"].append({"id": 2, "file_name": "../a.jpg"}), "outside the folder"),
        (lambda doc: doc["categories"].append({"id": 1, "name": "cat"}), '"person" and "cat"'),
        (lambda doc: json.dumps(doc)[:-9], "ends too early"),
        (lambda doc: f"{json.dumps(doc)}\n" * 2, "--format json"),
    ],
)
def test_a_bad_file_is_refused(server, tmp_path, change, words):
    doc = small()
    write(tmp_path, {"a.json": change(doc) or json.dumps(doc), "a.jpg": IMAGE})
    assert words in refusal(server, tmp_path / "a.json")


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        (["nose left_eye right_eye Ear-Right Ear-Left"], [[1, 2], [3, 4]]),
        (["REye tail LEye paw_l paw_r"] * 2, [[0, 2], [3, 4]]),
        (["left_eye nose ear tail paw"], None),
        (["a b c l_eye r_eye", "l_eye r_eye a b c"], None),
    ],
)
def test_keypoints_are_paired_by_their_names(server, tmp_path, names, pairs):
    doc = small(keypoints=[1, 1, 2] * 5)
    for category, text in zip(doc["categories"], names, strict=False):
        category["keypoints"] = text.split()
    assert member(read(server, save(tmp_path, "a.json", ".", doc)), "keypoints", b"annotation").get("pairs") == pairs


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("annotations/instances_{}2017.json", "annotations/instances_val2017.json"),
        ("{}/_annotations.coco.json", "val"),
        ("{0}/annotations/{0}.json", "val"),
    ],
)
def test_a_splits_own_path_is_checked_against_training(server, tmp_path, name, source):
    for split, categories in {"train": CATEGORIES, "val": CATEGORIES[:1]}.items():
        save(tmp_path, name.format(split), split, small() | {"categories": categories})
    assert "--like" in refusal(server, tmp_path / source)
    assert "--like" in refusal(server, tmp_path, "--split", "all")
    assert values(read(server, tmp_path / source, "--like", "false")["objects"])[0]["label"] == [0]
    train = warm(server.cache, tmp_path / name.format("train"), "--optional-name")["id"]
    assert [o["label"] for o in values(read(server, tmp_path, "--split", "all", "--like", train)["objects"])] == [
        [1]
    ] * 2


def test_like_between_coco_and_yolo(server, tmp_path):
    coco = save(tmp_path / "c", "a.json", ".", small(keypoints=[1, 1, 2]))
    yolo = write(tmp_path / "y", {"images/a.jpg": IMAGE, "labels/a.txt": "0 0.5 0.5 1 1"})

    def like(source):
        return ["--like", warm(server.cache, source, "--optional-name")["id"]]

    assert 'no class names for "objects.label"' in refusal(server, coco, *like(yolo))
    write(yolo, {"classes.txt": "dog\nperson"})
    assert values(read(server, coco, *like(yolo))["objects"]) == [{"box": [[0, 0, 1, 2]], "label": [0]}]
    table = read(server, yolo, *like(coco))
    assert (table.column_names, values(table["image_id"])) == (read(server, coco).column_names, [-1])
    assert values(table["objects"]) == [
        {"box": [[0, 0, 2, 2]], "label": [1], "category_id": [-1], "iscrowd": [0], "area": [4]}
        | {"keypoints": [[[0, 0, 0]]]}
    ]


def test_a_list_of_images_is_not_enough(server, tmp_path):
    record = json.dumps({"images": small()["images"], "question": "Why?"})
    write(tmp_path, {"lines.json": f"{record}\n{record}", "one.json": record, "a.jpg": IMAGE})
    assert values(read(server, tmp_path / "lines.json")["question"]) == ["Why?"] * 2
    assert "COCO" not in refusal(server, tmp_path / "one.json")
    assert values(read(server, tmp_path / "one.json", "--format", "coco")["image"]) == [IMAGE]
    save(tmp_path / "both", "train.json", "train", small())
    save(tmp_path / "both", "test.json", "test", {"images": small()["images"]})
    assert read(server, tmp_path / "both", "--split", "all").num_rows == 2


def test_unlisted_images_are_counted(server, tmp_path):
    save(tmp_path, "train.json", "images", document([1, 2]))
    save(tmp_path, "val.json", "images", document([3, 4]))
    write(tmp_path, "images/x.jpg images/y.jpg images/z.jpg")
    done = run("warm", "--cache", server.cache, tmp_path, "--split", "val", "--optional-name")
    assert "does not list are left out: 3," in done.stderr
