"""Masks, boxes and points stay on the object that they mark, in the reader and through `shrink`."""

import numpy as np
import PIL.Image
import pytest
import torch
from layouts import write
from photos import bounds, difference, encoded, one_batch, opened, photo, stored
from torchvision import tv_tensors
from torchvision.ops import box_convert
from torchvision.transforms import v2

import flightsrv
from flightsrv import Image, InputError, make_converter

BOXES = [[10, 20, 50, 60], [130, 70, 190, 110]]  # xyxy; the first is red and the second green


def scene():
    """Returns an upright picture of 200 by 120, and its mask."""
    mask = np.zeros((120, 200), np.uint8)
    for number, (left, top, right, bottom) in enumerate(BOXES, 1):
        mask[top:bottom, left:right] = number
    return PIL.Image.fromarray(np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0]], np.uint8)[mask]), PIL.Image.fromarray(
        mask
    )


def row_of(orientation=None, frame="upright", declared=True):
    picture, mask = scene()
    mask = np.asarray(stored(mask, orientation) if frame == "stored" else mask)
    boxes = np.array([bounds(mask == number) for number in (1, 2)])
    centres = np.concatenate([(boxes[:, :2] + boxes[:, 2:]) / 2, [[2], [2]]], axis=1)
    objects = {"box": boxes.tolist(), "label": [1, 2], "name": ["red", "green"], "centre": centres.tolist()}
    row = {"image": encoded(picture, orientation=orientation), "objects": objects, "path": "scene.png"}
    size = {"height": mask.shape[0], "width": mask.shape[1]} if declared else {}
    return row | size | {"mask": encoded(mask)}


NAMED = {"boxes": "objects.box", "box_format": "xyxy", "points": "objects.centre"}


def check_on_objects(batch, slack=1.6):
    """Returns how many boxes there were."""
    count = 0
    for i, length in enumerate(batch["objects.box_length"]):
        assert batch["objects.label_length"][i] == batch["objects.name_length"][i] == length
        labels = batch["objects.label"][i, :length].tolist()
        assert batch["objects.name"][i, :length].tolist() == [["red", "green"][label - 1] for label in labels]
        for label in (1, 2):
            painted = batch["image"][i, ..., label - 1] > 127
            if "mask" in batch:
                assert (painted != (batch["mask"][i] == label)).mean() < 0.03
            if not painted.any():
                continue
            box = batch["objects.box"][i, labels.index(label)]
            assert difference(box, bounds(painted)).max() <= slack
            x, y, is_visible = batch["objects.centre"][i, labels.index(label)]
            assert (
                painted[min(int(y), len(painted) - 1), min(int(x), painted.shape[1] - 1)] if is_visible else x == y == 0
            )
            count += 1
    return count


@pytest.mark.parametrize("crop", ["random", "center", "fit", "stretch", None])
def test_they_follow_every_crop_and_flip(crop):
    image = Image((48, 64), crop=crop, flip=True, **NAMED) if crop else Image(flip=True, **NAMED)
    batch = one_batch(make_converter([row_of()] * 60), decode={"image": image})
    assert check_on_objects(batch) >= 50
    assert (batch["objects.box_length"].min() < 2) == (crop == "random")
    assert batch["objects.box"].dtype == np.float32
    assert len({box.tobytes() for box in batch["objects.box"]}) > 1


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("frame", ["upright", "stored"])
def test_the_declared_size_tells_which_picture_they_refer_to(orientation, frame):
    data, options = (
        make_converter([row_of(orientation, frame)] * 8),
        {"size": 64, "crop": "random", "flip": True, **NAMED},
    )
    if orientation < 5:  # both pictures have that size
        with pytest.raises(InputError, match=r"scene.png.*exif=True.*exif=False"):
            one_batch(data, decode={"image": Image(**options)})
    else:
        assert check_on_objects(one_batch(data, decode={"image": Image(**options)})) > 4
        assert check_on_objects(one_batch(data.shrink(side=60, workers=0, **NAMED), decode={"image": Image()}), 2) == 16
    assert check_on_objects(one_batch(data, decode={"image": Image(**options, exif=frame == "upright")})) > 4


def test_without_a_declared_size_boxes_are_an_error_and_a_mask_tells_by_its_own():
    data = make_converter([row_of(6, "stored", declared=False)])
    with pytest.raises(InputError, match="exif="):
        one_batch(data, decode={"image": Image(**NAMED)})
    batch = one_batch(data, decode={"image": Image()}, columns=["image", "mask"])
    assert (batch["mask"][0] == np.asarray(scene()[1])).all()


@pytest.mark.parametrize("orientation", [3, 6, 8])
@pytest.mark.parametrize("exif", [None, False])
def test_yolos_boxes_refer_to_the_upright_picture(tmp_path, orientation, exif):
    files = {"data.yaml": b"train: images\nnames: [red]", "images/a.png": encoded(scene()[0], orientation=orientation)}
    write(tmp_path, files | {"labels/a.txt": f"0 0.15 {1 / 3} 0.2 {1 / 3}"})
    batch = one_batch(make_converter(tmp_path), decode={"image": Image(exif=exif)})
    box = box_convert(torch.tensor(batch["objects.box"][0, 0]), "xywh", "xyxy")
    assert difference(box, bounds(batch["image"][0, ..., 0] > 0)).max() < 1e-3


def test_a_declared_size_that_is_wrong_is_an_error():
    with pytest.raises(InputError, match="400x120 pixels, but the image is 200x120"):
        one_batch(make_converter([row_of() | {"width": 400}]), decode={"image": Image(32, **NAMED)})


@pytest.mark.parametrize("format", ["xywh", "cxcywh", "normalized_cxcywh", "normalized_xyxy"])
def test_each_format_gives_torchvisions_boxes(format):
    plain, units = format.removeprefix("normalized_"), [[200, 120] * 2, [64, 48] * 2] if "_" in format else [1, 1]
    boxes = box_convert(torch.tensor(BOXES, dtype=torch.float64), "xyxy", plain).numpy() / units[0]
    data = make_converter({"image": [encoded(scene()[0])], "boxes": [boxes]})
    found = one_batch(data, decode={"image": Image((48, 64), crop_fraction=0.8, boxes="boxes", box_format=format)})
    theirs = tv_tensors.BoundingBoxes(np.array(BOXES, float), format="xyxy", canvas_size=(120, 200))
    expected = box_convert(v2.CenterCrop((48, 64))(v2.Resize(60)(theirs)), "xyxy", plain)
    assert difference(found["boxes"][0] * units[1], expected).max() < 1e-4


def test_separate_columns_lose_a_box_only_if_its_labels_are_named():
    rows = {"image": [encoded(scene()[0])] * 2, "boxes": [[[0, 0, 5, 5], [90, 50, 110, 70]], []], "kinds": [[7, 8], []]}
    data, options = make_converter(rows), {"size": 32, "boxes": "boxes", "box_format": "xywh"}
    assert one_batch(data, decode={"image": Image(**options)})["boxes_length"].tolist() == [2, 0]
    _, y = one_batch(data, decode={"image": Image(**options, labels="kinds")}, features="image", label="kinds")
    assert {name: array.tolist() for name, array in y.items()} == {"kinds": [[8], [0]], "kinds_length": [1, 0]}


def test_a_list_of_structs_with_polygons_and_the_ragged_layout():
    square, corner = [[90, 50], [110, 50], [110, 70], [90, 70]], [[0, 0], [5, 0], [0, 5]]
    objects = [{"bbox": [0, 0, 5, 5], "rings": [corner]}, {"bbox": [90, 50, 20, 20], "rings": [square, square[:3]]}]
    data = make_converter([{"image": encoded(scene()[0]), "objects": objects[n:]} for n in (0, 1)])
    image = Image(120, crop_fraction=1, boxes="objects.bbox", box_format="xywh", points="objects.rings")
    batch = one_batch(data, decode={"image": image}, layout={"objects": "ragged"})
    moved = [[x - 40, y] for x, y in square]
    assert batch["objects.bbox"].tolist() == [[[50, 50, 20, 20]]] * 2
    assert batch["objects.rings"].tolist() == [[[moved, moved[:3]]]] * 2
    assert one_batch(data, decode={"image": image})["objects.rings"][0].tolist() == [[moved, [*moved[:3], [0, 0]]]]


@pytest.mark.parametrize("crop", ["center", "fit", None])
@pytest.mark.parametrize("as_list", [False, True])
def test_each_object_may_have_a_mask(crop, as_list):
    ids = np.asarray(scene()[1])
    objects = [{"boxes": box, "masks": ids == number} for number, box in enumerate(BOXES, 1)]
    targets = [objects[:n] for n in (2, 0, 1)]
    if not as_list:
        targets = [{"boxes": BOXES[:n], "masks": np.stack([ids == 1, ids == 2])[:n]} for n in (2, 0, 1)]
    data = make_converter({"image": [encoded(scene()[0])] * 3, "target": targets})
    named = {"boxes": "target.boxes", "box_format": "xyxy", "masks": "target.masks"}
    size = {"size": 60, "crop": crop} if crop else {}
    size |= {"crop_fraction": 0.6} if crop == "center" else {}  # so the first object is outside
    for source, options in [(data, named), (data.shrink(side=60, workers=0, **named), {})]:
        batch = one_batch(source, decode={"image": Image(flip=True, **size, **options)})
        counts = batch["target.boxes_length"].tolist()
        assert counts == batch["target.masks_length"].reshape(3, -1)[:, 0].tolist()
        assert counts == ([1, 0, 0] if crop == "center" else [2, 0, 1])
        for masks, boxes, count in zip(batch["target.masks"], batch["target.boxes"], counts, strict=True):
            assert all(difference(bounds(masks[i]), boxes[i]).max() <= 1 for i in range(count))


def test_corners_in_four_columns_have_a_remedy_that_works():
    row = {"image": encoded(scene()[0]), "xmin": 10, "ymin": 20, "xmax": 50, "ymax": 60}
    with pytest.raises(InputError, match=r"stack=\{'box': \['xmin', 'ymin', 'xmax', 'ymax'\]\}"):
        make_converter([row]).make_reader(decode={"image": Image(8)})
    data = make_converter([row], stack={"box": ["xmin", "ymin", "xmax", "ymax"]}, boxes="box", box_format="xyxy")
    assert one_batch(data, decode={"image": Image((60, 100), crop="stretch")})["box"].tolist() == [[5, 10, 25, 30]]


def test_shrink_keeps_classes_and_the_pairs_of_points(tmp_path):
    settings = "train: images\nnames: [cat, dog]\nkpt_shape: [2, 3]\nflip_idx: [1, 0]"
    files = {"data.yaml": settings, "images/a.png": encoded(scene()[0])}
    write(tmp_path, files | {"labels/a.txt": "1 0.5 0.5 1 1 0.1 0.5 2 0.7 0.5 2"})
    small = make_converter(tmp_path).shrink(side=60, workers=0)
    assert small.schema["objects.label"].classes == ("cat", "dog")
    for options, flipped in [({}, (30, 90)), ({"point_pairs": []}, (90, 30))]:
        reader = small.make_reader(decode={"image": Image(flip=True, **options)}, num_epochs=12)
        assert {tuple(batch["objects.keypoints"][0, 0, :, 0].round()) for batch in reader} == {(10, 70), flipped}


def test_a_flip_swaps_left_and_right_points():
    data = make_converter({"image": [encoded(scene()[0])] * 20, "eyes": [[[80, 9], [110, 10], [99, 50]]] * 20})
    eyes = one_batch(data, decode={"image": Image(flip=True, points="eyes", point_pairs=[(0, 1)])})["eyes"]
    assert {str(row.astype(int).tolist()) for row in eyes} == {
        "[[80, 9], [110, 10], [99, 50]]",
        "[[90, 10], [120, 9], [101, 50]]",
    }


def test_masks_keep_their_ids_in_every_form():
    picture, mask = scene()
    ids, palette = np.asarray(mask) * 100, mask.point(lambda n: n * 100).convert("P")
    palette.putpalette([7] * 768)
    forms = [encoded(palette), encoded(np.stack([ids] * 3, axis=2)), ids.astype(np.int64), encoded(ids[::2, ::2])]
    expected = np.asarray(PIL.Image.fromarray(ids).resize((50, 30), PIL.Image.NEAREST))
    for form in forms:
        data = make_converter({"image": [encoded(picture)], "classes": [form]})
        batch = one_batch(data, decode={"image": Image((30, 50), crop="stretch", masks="classes")})
        assert batch["classes"].dtype == getattr(form, "dtype", np.uint8)
        assert (batch["classes"][0] == expected).all()


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (encoded(photo(200, 120)), "colours"),
        (encoded(photo(200, 120), "JPEG"), "JPEG"),
        (encoded(np.eye(9) > 0), "9x9"),
    ],
    ids=["colours", "JPEG", "size"],
)
def test_a_mask_without_exact_ids_is_an_error(mask, cause):
    data = make_converter({"image": [encoded(scene()[0])], "mask": [mask]})
    with pytest.raises(InputError, match=cause):
        one_batch(data, decode={"image": Image(8)})
    assert one_batch(data, decode={"image": Image(8, masks=False)})["mask"][0] == mask


def test_boxes_that_are_not_named_are_an_error_only_if_they_are_read():
    data = make_converter([row_of()])
    for attempt in (lambda: data.make_reader(decode={"image": Image(8)}), data.shrink):
        with pytest.raises(InputError, match=r"boxes='objects.box'.*boxes=False"):
            attempt()
    with pytest.raises(InputError, match="box_format="):
        data.make_reader(decode={"image": Image(8, boxes="objects.box")})
    assert one_batch(data, decode={"image": Image(8, boxes=False)})["objects.box"][0].tolist() == BOXES
    x, y = one_batch(data, decode={"image": Image(8)}, features="image", label="mask")
    assert (x.shape, y.shape) == ((1, 8, 8, 3), (1, 8, 8))


def test_all_images_of_a_row_get_one_crop_at_any_scale():
    ramps = PIL.Image.merge("RGB", [PIL.Image.linear_gradient("L").rotate(angle) for angle in (0, 90, 0)])
    data = make_converter(
        [{"small": encoded(ramps.resize((60, 40))), "large": encoded(ramps.resize((240, 160)))}] * 400
    )
    batch = one_batch(data, decode=dict.fromkeys(["small", "large"], Image(8, crop="random", flip=True)))
    assert difference(batch["small"], batch["large"]).max() <= 3
    assert len({pixels.tobytes() for pixels in batch["large"]}) > 390


def test_a_mask_is_not_decoded_as_a_picture_or_left_behind():
    data = make_converter([row_of()])
    for attempt in (lambda: data.make_reader(decode={"mask": Image(8)}), lambda: data.shrink("mask")):
        with pytest.raises(InputError, match="blended"):
            attempt()
    files = make_converter({"image": [row_of()["image"]], "annotation": [{"bytes": row_of()["mask"], "path": None}]})
    with pytest.raises(InputError, match="masks='annotation'"):
        files.make_reader(decode={"image": Image(8)})
    assert one_batch(files, decode={"image": Image(8, masks="annotation")})["annotation"].shape == (1, 8, 8)


def test_a_webdatasets_mask_is_not_left_behind():
    data = make_converter({"jpg": [row_of()["image"]], "seg.png": [row_of()["mask"]]})
    with pytest.raises(InputError, match=r"masks='seg.png'"):
        data.make_reader(decode={"jpg": Image(8)})


def test_the_declared_size_is_read_even_if_columns_leaves_it_out():
    batch = one_batch(
        make_converter([row_of(6, "stored")]), decode={"image": Image(**NAMED)}, columns=["image", "objects"]
    )
    assert check_on_objects(batch) == 2
    assert "width" not in batch


def test_boxes_cannot_be_left_behind_by_shrink():
    small = make_converter([row_of()]).shrink(side=60, workers=0, boxes=False)
    with pytest.raises(InputError, match="200x120 pixels, but the image is 100x60"):
        one_batch(small, decode={"image": Image(**NAMED)})
    marked = make_converter([row_of()], **NAMED).shrink(side=60, workers=0, boxes=False)
    assert check_on_objects(one_batch(marked, decode={"image": Image()}), slack=2) == 2


def test_stored_images_and_boxes_keep_their_lengths_as_features_and_label():
    rows = {
        "image": [np.ones((2, 3, 3), np.uint8), np.ones((4, 1, 3), np.uint8)],
        "boxes": [np.ones((1, 4)), np.ones((2, 4))],
    }
    x, y = one_batch(make_converter(rows), features="image", label="boxes")
    assert (x["image_length"].tolist(), y["boxes_length"].tolist()) == ([[2, 3], [4, 1]], [1, 2])


@pytest.mark.parametrize("format", ["jpeg", "png", "webp", "raw"])
def test_shrink_rescales_and_marks_the_annotations(format):
    small = make_converter([row_of(), row_of(6)]).shrink("image", side=60, format=format, workers=0, **NAMED)
    assert [(row["width"], row["height"], row["path"]) for row in small] == [(100, 60, "scene.png")] * 2
    assert small[0]["objects"]["box"].tolist() == (np.array(BOXES) / 2).tolist()
    assert small.schema["objects.box"].annotation == flightsrv.Annotation("boxes", "xyxy", upright=True)
    reader = small.make_reader(decode={"image": Image(48, crop="random", scale=(0.5, 1), flip=True)}, num_epochs=10)
    assert sum(check_on_objects(batch, slack=2.5) for batch in reader) > 15


def test_shrink_is_cached_and_leaves_small_files_alone():
    files = [encoded(photo(), "JPEG", quality=95), encoded(photo(90, 60)), None, encoded(photo(90, 60), orientation=6)]
    data = make_converter({"image": [file and {"bytes": file, "path": "p"} for file in files], "id": range(4)})
    small = data.shrink("image", side=256, workers=2)
    assert (small.cached, data.shrink("image", side=256).cached, data.shrink(side=255, workers=0).cached) == (0, 1, 0)
    large, kept, missing, turned = (row["image"] and row["image"]["bytes"] for row in small)
    assert difference(opened(large), v2.Resize(256)(opened(files[0]))).mean() < 4
    assert (kept, missing, opened(turned).size, opened(turned).getexif()) == (files[1], None, (90, 60), {})
    raw = data.shrink("image", side=256, format="raw", workers=0)
    assert difference(raw[0]["image"], v2.Resize(256)(opened(files[0]))).max() <= 1
    assert [(row["image"] is None, row["image_path"]) for row in raw][1:3] == [(False, "p"), (True, None)]
    orders = [[batch["id"].tolist() for batch in d.make_reader(columns="id", num_epochs=3)] for d in (data, small, raw)]
    assert orders[0] == orders[1] == orders[2]


def test_shrink_names_or_skips_a_bad_file():
    data = make_converter({"image": [encoded(photo(9, 9)), b"nothing"], "path": ["a.png", "b.png"]})
    with pytest.raises(flightsrv.MapError, match=r"row 1.*'b.png'"):
        data.shrink(workers=0)
    kept = data.shrink(workers=0, on_error="skip")
    assert (len(kept), "b.png" in kept.skipped_rows[1]) == (1, True)
