"""Resizing by the shorter side, and the boxes, points and sizes that follow an image."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import converted, encode, refusal, run, shape_of, values
from PIL import Image, ImageOps

RNG = np.random.default_rng(9)
WIDTH, HEIGHT, BOX = 40, 20, [4, 2, 14, 8]
XYXY = ["--boxes=box", "--box-format=xyxy"]


def write(folder, marks=None, **columns):
    table = pa.table(columns)
    for name, mark in (marks or {}).items():
        field = table.field(name).with_metadata({"flightsrv.annotation": json.dumps(mark)})
        table = table.set_column(table.column_names.index(name), field, table[name])
    pq.write_table(table, folder / "a.parquet")
    return folder


def photo(orientation=1):
    """Returns a black picture in whose stored pixels BOX is red."""
    image, tags = Image.new("RGB", (WIDTH, HEIGHT)), Image.Exif()
    image.paste("red", BOX)
    tags[0x0112] = orientation
    image.save(buffer := io.BytesIO(), "PNG", exif=tags)
    return buffer.getvalue()


def upright(orientation):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(photo(orientation))))


def red_box(pixels):
    return list(Image.fromarray(np.array(pixels)[..., 0] > 127).getbbox())


def mark_of(field):
    return json.loads(field.metadata[b"flightsrv.annotation"])


def test_one_number_is_the_shorter_side(server, tmp_path):
    sizes = {(37, 50): (16, 21), (50, 37): (21, 16), (9, 9): (16, 16), (16, 99): (16, 99), (3, 10): (16, 53)}
    photos = [RNG.integers(0, 256, (*size, 3), np.uint8) for size in sizes]
    write(tmp_path, x=[encode(pixels) for pixels in photos], mask=[encode(pixels[..., 0]) for pixels in photos])
    table = converted(server, tmp_path, "--decode=x", "--decode=mask=index", "--resize=16")
    assert shape_of(table.schema.field("x")) == [None, None, 3]
    for pixels, size, x, mask in zip(photos, sizes.values(), values(table["x"]), values(table["mask"]), strict=True):
        image = Image.fromarray(pixels)
        assert np.abs(np.array(image.resize(size[::-1], Image.Resampling.BILINEAR)) - np.array(x)).max() <= 1
        assert mask == np.array(image.resize(size[::-1], Image.Resampling.NEAREST))[..., 0].tolist()
    write(tmp_path, x=[encode(np.zeros((1, 60_000, 3), np.uint8))])
    assert "give --resize a height and a width" in refusal(server, tmp_path, "--decode=x", "--resize=256")


@pytest.mark.parametrize(("resize", "across", "down"), [("10", 0.5, 0.5), ("60,10", 0.25, 3)])
def test_annotations_and_sizes_are_rescaled(server, tmp_path, resize, across, down):
    objects = [{"bbox": BOX, "label": 7}, None, {"bbox": None, "label": 8}, {"bbox": [0, 0, 40, 20], "label": 9}]
    write(
        tmp_path,
        marks={"parts": {"kind": "boxes", "format": "cxcywh", "normalized": True}, "tip": {"kind": "points"}},
        image=[photo(), photo(), None],
        objects=[objects, [], objects],
        parts=[[[0.5, 0.25, 0.5, 0.125]], None, []],
        tip=[[3.0, 5.0], None, [3.0, 5.0]],
        joints=[[8, 4, 2, 0, 0, 0], None, [8, 4, 2, 0, 0, 0]],
        width=[WIDTH, 7, WIDTH],
        height=pa.array([HEIGHT] * 3, pa.uint8()),
    )
    flags = ["--boxes=objects.bbox", "--box-format=xywh", "--points=joints", "--shape=joints=2,3"]
    table = converted(server, tmp_path, "--decode=image", f"--resize={resize}", *flags)
    first, other_size, no_image = table.select(["objects", "parts", "width", "height"]).to_pylist()
    scaled = [None if o is None or not o["bbox"] else list(np.multiply(o["bbox"], [across, down] * 2)) for o in objects]
    assert [o and o["bbox"] for o in first["objects"]] == scaled
    assert (first["parts"], first["objects"][0]["label"]) == ([[0.5, 0.25, 0.5, 0.125]], 7)
    assert (first["width"], first["height"]) == (WIDTH * across, HEIGHT * down)
    assert (other_size["width"], other_size["height"], no_image["objects"]) == (7, HEIGHT, objects)
    assert values(table["tip"]) == [[3 * across, 5 * down], None, [3, 5]]
    assert values(table["joints"])[0] == [[8 * across, 4 * down, 2], [0, 0, 0]]
    assert table.schema.field("joints").type.value_type.value_type == pa.float32()


def test_the_options_mark_columns(server, tmp_path):
    write(tmp_path, image=[photo(6)], **{name: [n] for name, n in zip("abcd", BOX, strict=True)}, tip=[[1, 2]])
    flags = ["--stack=box=a,b,c,d", "--boxes=box", "--points=tip"]
    table = converted(server, tmp_path, *flags, "--box-format=normalized_xyxy")
    assert mark_of(table.schema.field("box")) == {"kind": "boxes", "format": "xyxy", "normalized": True}
    assert (values(table["box"]), table["box"].type.value_type) == ([BOX], pa.int64())
    flags += ["--box-format=xyxy", "--exif=yes"]
    assert mark_of(converted(server, tmp_path, *flags).schema.field("tip")) == {"kind": "points", "upright": True}
    assert values(converted(server, tmp_path, *flags, "--decode=image", "--resize=10")["box"]) == [[2, 1, 7, 4]]


def test_what_looks_like_an_annotation_is_not_left_behind(server, tmp_path):
    write(tmp_path, image=[photo()], box=[BOX], face=[{"landmarks": [[1, 2]]}], points=[3])
    flags = ["--decode=image", "--resize=10"]
    assert "pass --boxes box and their --box-format, or to leave them as they are, --boxes false" in refusal(
        server, tmp_path, *flags
    )
    assert "pass --points face.landmarks" in refusal(server, tmp_path, *flags, *XYXY)
    assert values(converted(server, tmp_path, *flags, "--boxes=false", "--points=false")["box"]) == [BOX]
    assert values(converted(server, tmp_path, "--decode=image")["box"]) == [BOX]


@pytest.mark.parametrize(
    ("columns", "remedy"),
    [
        ({"XMin": [4], "YMin": [2], "XMax": [14], "YMax": [8]}, "--boxes false"),
        ({"face_x1": [[4]], "face_y1": [[2]], "face_x2": [[14]], "face_y2": [[8]]}, "--boxes false"),
        ({"object": [[{"bndbox": {"xmin": "4", "ymin": "2", "xmax": "14", "ymax": "8"}}]]}, "--boxes false"),
        ({"objects": [{"segmentation": [[4, 2, 14, 2, 14, 8]]}]}, "--points false"),
        ({"polygons": ["[[4, 2, 14, 2, 14, 8]]"]}, "--points false"),
        ({"segmentation": [{"counts": "04", "size": [2, 2]}]}, "--points false"),
        ({"masks": [np.ones((2, HEIGHT, WIDTH), bool).tolist()]}, "--columns"),
        ({"ids": [np.ones((HEIGHT, WIDTH), int).tolist()], "marks": {"ids": {"kind": "mask"}}}, "--columns"),
    ],
)
def test_other_forms_of_annotations_are_not_left_behind(server, tmp_path, columns, remedy):
    flags = [write(tmp_path, image=[photo()], attention_mask=[[[1]]], **columns), "--decode=image", "--resize=10"]
    assert remedy in refusal(server, *flags)
    assert converted(server, *flags, *remedy.replace("--columns", "--columns image").split()).num_rows == 1


def test_four_columns_become_a_box(server, tmp_path):
    write(tmp_path, image=[photo()], y_min=[2], x_min=[4], x_max=[14], y_max=[8])
    flags, remedy = (
        ["--decode=image", "--resize=10"],
        "--stack box=x_min,y_min,x_max,y_max, --boxes box and --box-format xyxy",
    )
    assert remedy in refusal(server, tmp_path, *flags)
    assert values(converted(server, tmp_path, *flags, "--stack=box=x_min,y_min,x_max,y_max", *XYXY)["box"]) == [
        [2, 1, 7, 4]
    ]


def test_annotations_that_cannot_follow_are_refused(server, tmp_path):
    flags, small = ["--decode=image", "--resize=10"], encode(np.zeros((4, 4, 3), np.uint8))
    for columns, more, cause in [
        ({"box": [[*BOX, 1]]}, [], "a list of 5 numbers, and a box has 4"),
        ({"box": [[1, None, 3, 4]]}, [], "a coordinate is null"),
        ({"box": ["1 2 3 4"]}, [], "takes lists of numbers"),
        ({"box": [BOX], "width": [80], "height": [40]}, [], "the scale of the boxes is not known"),
        ({"box": [1]}, [], "make one array of its columns with --stack"),
        ({"boxes": [BOX]}, [], 'did you mean "boxes"'),
        ({"box": [BOX], "other": [small]}, ["--decode=other"], "it is not known which the boxes belong to"),
        ({"box": [BOX], "marks": {"box": {"kind": "boxes", "format": "xywh"}}}, [], "holds xywh boxes, and not xyxy"),
        ({"box": [BOX], "width": [WIDTH], "height": pa.array([HEIGHT], pa.int8())}, ["--resize=200"], "int8 cannot"),
    ]:
        assert cause in refusal(server, write(tmp_path, image=[photo()], **columns), *flags, *XYXY, *more)
    for flag, cause in [("--boxes=box", "needs --box-format"), ("--box-format=xyxy", "belongs to no boxes")]:
        assert cause in run("warm", tmp_path, flag, "--cache", server.cache, status=2).stderr


@pytest.mark.parametrize("resize", [[], ["--resize=40"]])
def test_declared_sizes_settle_which_picture_is_meant(server, tmp_path, resize):
    turns, sizes = [5, 6, 7, 8], {"width": [WIDTH] * 4 + [HEIGHT] * 4, "height": [HEIGHT] * 4 + [WIDTH] * 4}
    boxes = np.array([BOX] * 4 + [red_box(upright(n)) for n in turns])
    corner, size, whole = boxes[:, :2], boxes[:, 2:] - boxes[:, :2], np.array(list(sizes.values())).T
    columns = {
        "box": boxes,
        "xywh": np.hstack([corner, size]),
        "cxcywh": np.hstack([(corner + size / 2) / whole, size / whole]),
        "centre": corner + size / 2,
    }
    marks = {
        "xywh": {"kind": "boxes", "format": "xywh"},
        "cxcywh": {"kind": "boxes", "format": "cxcywh", "normalized": True},
    }
    write(tmp_path, marks, image=[photo(n) for n in turns * 2], **{k: v.tolist() for k, v in columns.items()}, **sizes)
    table = converted(server, tmp_path, "--decode=image", *XYXY, "--points=centre", *resize)
    boxes = np.array([red_box(pixels) for pixels in values(table["image"])])
    corner, size, whole = boxes[:, :2], boxes[:, 2:] - boxes[:, :2], [40, 80] if resize else [20, 40]
    assert values(table["box"]) == boxes.tolist()
    assert values(table["xywh"]) == np.hstack([corner, size]).tolist()
    assert values(table["centre"]) == (corner + size / 2).tolist()
    assert np.allclose(values(table["cxcywh"]), np.hstack([(corner + size / 2) / whole, size / whole]))
    assert (set(values(table["width"])), set(values(table["height"]))) == ({whole[0]}, {whole[1]})


def test_otherwise_the_mark_or_the_option_must_say(server, tmp_path):
    def fit(*flags):
        table = converted(server, tmp_path, "--decode=image", "--resize=40", *flags)
        return values(table["box"]) == [red_box(pixels) for pixels in values(table["image"])]

    images, drawn_upright = [photo(n) for n in range(1, 9)], [red_box(upright(n)) for n in range(1, 9)]
    write(tmp_path, image=images, box=[BOX] * 8, width=[WIDTH] * 8, height=[HEIGHT] * 8)  # a mirror keeps the size
    said = refusal(server, tmp_path, "--decode=image", *XYXY)
    assert 'column "box", row 1: its EXIF tag turns the image' in said
    assert "pass --exif yes if to the upright one, or --exif no" in said
    assert fit(*XYXY, "--exif=no")
    write(tmp_path, image=images, box=drawn_upright)
    assert fit(*XYXY, "--exif=yes")
    write(tmp_path, {"box": {"kind": "boxes", "format": "xyxy", "upright": True}}, image=images, box=drawn_upright)
    assert (fit(), fit("--exif=no")) == (True, True)
    write(tmp_path, image=[photo(6), photo(1)], box=[[], [BOX]])  # a row without boxes is not in doubt
    assert converted(server, tmp_path, "--decode=image", *XYXY).num_rows == 2


def test_detection_datasets_are_resized_without_their_bad_files(server, tmp_path):
    files = {"a.png": photo(), "b.png": photo()[:60], "c.png": photo()[:70]}
    objects = {"category_id": 1, "bbox": [4, 2, 10, 6], "segmentation": [[4, 2, 14, 2, 14, 8]], "keypoints": [4, 8, 2]}
    coco = {
        "images": [{"id": n, "file_name": name, "width": WIDTH, "height": HEIGHT} for n, name in enumerate(files)],
        "annotations": [{"id": n, "image_id": n} | objects for n in range(3)],
        "categories": [{"id": 1, "name": "dog"}],
    }
    layouts = {
        "coco": {"annotations.json": json.dumps(coco).encode()},
        "yolo": {"data.yaml": b"names: [dog]"} | {f"labels/{n}.txt": b"0 0.225 0.25 0.25 0.3" for n in "abc"},
    }
    for name, notes in layouts.items():
        for path, data in (notes | {f"images/{file}": data for file, data in files.items()}).items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_bytes(data)
    flags = ["--decode=image", "--resize=10", "--on-error=skip"]
    (row,) = converted(server, tmp_path / "coco", *flags).to_pylist()
    assert (row["width"], row["height"]) == (20, 10)
    got = [np.ravel(row["objects"][name]).tolist() for name in ("box", "keypoints", "polygons")]
    assert got == [[2, 1, 5, 3], [2, 4, 2], [2, 1, 7, 1, 7, 4]]
    (row,) = converted(server, tmp_path / "yolo", *flags).to_pylist()
    assert np.allclose(row["objects"]["box"], [[2, 1, 5, 3]])
