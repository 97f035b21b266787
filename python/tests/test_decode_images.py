"""flightsrv.Image gives the pixels that Pillow and torchvision give."""

import pickle
import random
import re
import sys
import threading

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import torch
from photos import difference, encoded, one_batch, opened, photo
from scipy.stats import ks_2samp
from torchvision.transforms import v2

import flightsrv
from flightsrv import Image
from flightsrv._media import geometry, pictures, resize


def decode(image, file, seed=0):
    """Returns the pixels and the window of one draw."""
    file = np.frombuffer(file, np.uint8)
    pixels, _, window = image.decode_window(file, random.Random(seed), lambda shape: np.empty(shape, image.dtype), {})
    return pixels, window


def upright(file):
    return PIL.ImageOps.exif_transpose(opened(file)).convert("RGB")


def by_torchvision(file, window, interpolation=PIL.Image.BILINEAR):
    left, top, width, height = window.box
    crop = v2.functional.resized_crop(upright(file), top, left, height, width, window.size, interpolation)
    return v2.functional.horizontal_flip(crop) if window.flip else crop


JPEGS = {
    "4:2:0": lambda: encoded(photo(), "JPEG", quality=92),
    "4:4:4": lambda: encoded(photo(), "JPEG", subsampling=0),
    "4:2:2 of odd size": lambda: encoded(photo(333, 251), "JPEG", subsampling=1),
    "progressive": lambda: encoded(photo(), "JPEG", progressive=True),
    "restart markers": lambda: encoded(photo(), "JPEG", restart_marker_blocks=5),
    "progressive with restart markers": lambda: encoded(photo(), "JPEG", progressive=True, restart_marker_rows=1),
    "gray": lambda: encoded(photo().convert("L"), "JPEG"),
    "stored as RGB": lambda: encoded(photo(), "JPEG", keep_rgb=True),
    "CMYK": lambda: encoded(photo().convert("CMYK"), "JPEG"),
    "with a trailer": lambda: encoded(photo(), "JPEG") + b"\0" * 100,
    "with junk before a marker": lambda: encoded(photo(), "JPEG").replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    **{f"orientation {n}": lambda n=n: encoded(photo(), "JPEG", orientation=n) for n in range(1, 9)},
}


@pytest.mark.parametrize("kind", JPEGS)
def test_random_crops_are_torchvisions(kind, monkeypatch):
    file = JPEGS[kind]()
    if kind not in ("CMYK", "with junk before a marker"):
        monkeypatch.delattr(pictures, "_with_pillow")  # it is slower
    for seed in range(12):
        pixels, window = decode(Image(224, crop="random", flip=True), file, seed)
        assert difference(pixels, by_torchvision(file, window)).max() <= 2, window


@pytest.mark.parametrize("uses_pillow", [False, True])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_both_resizers_and_both_filters(monkeypatch, uses_pillow, interpolation):
    monkeypatch.setattr(resize, "_USES_PILLOW", uses_pillow)
    file, kernel = encoded(photo()), PIL.Image.Resampling[interpolation.upper()]
    for seed in range(5):
        pixels, window = decode(Image((96, 160), crop="random", interpolation=interpolation), file, seed)
        assert difference(pixels, by_torchvision(file, window, kernel)).mean() < 0.3


@pytest.mark.parametrize("size", [(1400, 1000), (2000, 3001), (4000, 3000)])
def test_large_jpegs_are_decoded_smaller_and_stay_close(size, monkeypatch):
    import simplejpeg

    file, widths, real = encoded(photo(*size), "JPEG", quality=90), set(), simplejpeg.decode_jpeg
    monkeypatch.setattr(simplejpeg, "decode_jpeg", lambda *a, **k: widths.add(k["buffer"].shape[1]) or real(*a, **k))
    for seed in range(4):
        pixels, window = decode(Image(224, crop="random"), file, seed)
        assert difference(pixels, by_torchvision(file, window)).mean() < 2
    assert min(widths) <= size[0] // 2


@pytest.mark.parametrize("size", [(500, 375), (375, 421), (256, 341), (100, 73), (224, 224), (3, 400)])
@pytest.mark.parametrize("orientation", [1, 6])
def test_the_central_crop_is_the_usual_one(size, orientation):
    file = encoded(photo(*size), "JPEG", orientation)
    expected = v2.CenterCrop(224)(v2.Resize(256)(upright(file)))
    assert difference(decode(Image(224), file)[0], expected).max() <= 2


@pytest.mark.parametrize("size", [(375, 500), (40, 900), (900, 40)])
def test_random_boxes_have_torchvisions_distribution(size):
    torch.manual_seed(0)
    theirs, picture = v2.RandomResizedCrop(224), [torch.empty(1, *size)]
    image, boxes = Image(224, crop="random"), [theirs.make_params(picture) for _ in range(1500)]
    expected = np.array([[box[key] for key in geometry.Box._fields] for box in boxes])
    found = np.array([image.window(size, random.Random(seed)).box for seed in range(1500)])
    for measure in [*np.eye(4), [0, 0, 1, -1], [1, 0, 1, 0], [0, 1, 0, 1]]:
        assert ks_2samp(found @ measure, expected @ measure, method="asymp").pvalue > 0.001, measure


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(progressive):
    file = encoded(photo(), "JPEG", progressive=progressive)
    assert difference(decode(Image(), file[:-2])[0], opened(file)).max() == 0
    with pytest.raises(OSError, match="truncated"):
        decode(Image(8, crop_fraction=0.1), file[:-200])


def with_alpha():
    return PIL.Image.merge("RGBA", [*photo(40, 30).split(), photo(40, 30, 1).convert("L")])


FILES = {
    "PNG with alpha": lambda: encoded(with_alpha()),
    "palette": lambda: encoded(photo(40, 30).quantize(9), transparency=bytes(range(9))),
    "1 bit": lambda: encoded(photo(40, 30).convert("1")),
    "GIF": lambda: encoded(photo(40, 30), "GIF", save_all=True, append_images=[photo(40, 30, 1)]),
    "one pixel": lambda: encoded(photo(1, 1), "JPEG"),
    "BigTIFF": lambda: encoded(photo(40, 30), "TIFF", big_tiff=True),
    "two pictures": lambda: encoded(photo(40, 30), "MPO", save_all=True, append_images=[photo(40, 30, 1)]),
    **{name: lambda name=name: encoded(photo(40, 30), name) for name in ("BMP", "AVIF", "JPEG2000", "PPM")},
    **{f"turned {name}": lambda name=name: encoded(photo(40, 30), name, 6) for name in ("PNG", "WEBP", "TIFF", "AVIF")},
}


@pytest.mark.filterwarnings("ignore:Palette images with Transparency")
@pytest.mark.parametrize("kind", FILES)
def test_it_reads_what_pillow_reads(kind):
    file = FILES[kind]()
    assert difference(decode(Image(), file)[0], upright(file)).max() == 0


@pytest.mark.parametrize("format", ["PNG", "TIFF", "JPEG"])
def test_exif_false_gives_the_stored_picture(format):
    stored = photo(40, 30).transpose(PIL.Image.ROTATE_90)
    pixels, _ = decode(Image(exif=False), encoded(photo(40, 30), format, 6))
    assert difference(pixels, opened(encoded(stored, format))).max() == 0


def test_gray_of_16_bits_is_scaled_and_not_clipped():
    levels = np.array([[0, 300, 32768, 65535]], np.uint16)
    assert decode(Image(mode="gray"), encoded(levels))[0].ravel().tolist() == [0, 1, 128, 255]


def test_a_damaged_jpeg_gives_pillows_pixels_or_an_error():
    def or_none(read, file):
        try:
            return np.asarray(read(file))
        except Exception:
            return None

    rng, refused = random.Random(0), 0
    for trial in range(400):
        file = bytearray(encoded(photo(64, 48), "JPEG", progressive=trial % 2))
        for _ in range(3):
            file[rng.randrange(2, len(file))] = rng.choice([0, 0xFF, rng.randrange(256)])
        file = bytes(file[: rng.randrange(len(file))] if trial % 10 == 0 else file)
        ours, expected = or_none(lambda file: decode(Image(), file)[0], file), or_none(upright, file)
        refused += ours is None
        assert np.array_equal(ours, expected), trial
    assert 40 < refused < 300


@pytest.fixture(scope="module")
def pair():
    return flightsrv.make_converter({"image": [encoded(photo(80, 40)), encoded(photo(30, 60, 1))], "label": [0, 1]})


def test_normalizing_and_channels_first(pair):
    plain = one_batch(pair, decode={"image": Image(32, crop="random", flip=True)})["image"]
    expected = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(torch.tensor(plain).permute(0, 3, 1, 2) / 255)
    for channels_first in (True, False):
        image = Image(32, crop="random", flip=True, normalize=True, channels_first=channels_first)
        found = one_batch(pair, decode={"image": image})["image"]
        assert found.dtype == np.float32
        assert difference(found, expected if channels_first else expected.permute(0, 2, 3, 1)).max() < 1e-5
    gray = one_batch(pair, decode={"image": Image(mode="gray", normalize=(0, 1))})["image"]
    assert difference(gray[0, :40, :80, 0] * 255, photo(80, 40).convert("L")).max() < 1e-3


def test_fit_keeps_the_whole_picture_and_pads_it(pair):
    batch = one_batch(pair, decode={"image": Image(20, crop="fit")})
    assert batch["image_length"].tolist() == [[10, 20], [20, 10]]
    expected = np.zeros((2, 20, 20, 3))
    expected[0, :10], expected[1, :, :10] = photo(80, 40).resize((20, 10), 2), photo(30, 60, 1).resize((10, 20), 2)
    assert difference(batch["image"], expected).max() <= 1
    stretched = one_batch(pair, decode={"image": Image(20, crop="stretch")})
    assert stretched.keys() == {"image", "label"}
    assert difference(stretched["image"][0], photo(80, 40).resize((20, 20), 2)).max() <= 1


def test_pictures_of_their_own_sizes_keep_their_lengths(pair):
    x, y = one_batch(pair, decode={"image": Image()}, features="image", label="label")
    assert (x["image"].shape, x["image_length"].tolist(), y.tolist()) == ((2, 60, 80, 3), [[40, 80], [60, 30]], [0, 1])
    ragged = one_batch(pair, decode={"image": Image()}, layout={"image": "ragged"})["image"]
    assert ragged[1].tolist() == np.asarray(photo(30, 60, 1)).tolist()
    assert one_batch(pair, decode={"image": Image(8, crop="fit")}, features="image").shape == (2, 8, 8, 3)
    assert list(one_batch(pair, decode={"image": Image(8, crop="fit")}, features=["image"])) == [
        "image",
        "image_length",
    ]


@pytest.mark.parametrize("shared_memory", [True, False])
def test_files_structs_and_stored_pixels_give_the_same(pair, shared_memory):
    files, options = [row["image"] for row in pair], {"decode": {"image": Image(16, crop="random", flip=True)}}
    expected = one_batch(pair, **options)["image"]
    for column in ([{"bytes": file, "path": None} for file in files], [np.asarray(opened(file)) for file in files]):
        batch = one_batch(flightsrv.make_converter({"image": column}), shared_memory=shared_memory, **options)
        assert list(batch) == ["image"]
        assert (batch["image"] == expected).all()


def test_every_framework_gets_the_same_uint8_tensors(pair):
    options = {"decode": {"image": Image(16, crop="random", flip=True)}, "features": "image", "label": "label"}
    ((expected, _),) = reader = pair.make_reader(**options)
    assert reader.schema["image"].shape == (16, 16, 3)
    ((tensor, _),) = pair.make_torch_dataloader(**options)
    assert tensor.dtype == torch.uint8
    assert (tensor.numpy() == expected).all()
    dataset = pair.make_tf_dataset(**options)
    assert dataset.element_spec[0].shape.as_list() == [None, 16, 16, 3]
    assert [(x.numpy() == expected).all() for x, _ in dataset] == [True]
    ((again, _),) = pickle.loads(pickle.dumps(pair.make_reader(**options)))
    assert (again == expected).all()


def test_empty_and_masked_batches(pair):
    options = {"decode": {"image": Image(8, crop="fit")}, "shard": 2, "shards": 3, "batch_size": 2}
    (empty,) = pair.make_reader(remainder="exact", **options)
    assert (empty["image"].shape, empty["image_length"].shape) == ((0, 8, 8, 3), (0, 2))
    (masked,) = pair.make_reader(remainder="mask", **options)
    assert list(masked) == ["image", "image_length", "label", "_valid"]


def test_the_threads_end_with_the_loop():
    data = flightsrv.make_converter({"image": [encoded(photo(8, 8))] * 200})
    with data.make_reader(decode={"image": Image(4)}, batch_size=2, decode_threads=3) as reader:
        batches = iter(reader)
        next(batches)
        assert any("decode" in thread.name for thread in threading.enumerate())
    assert not any("decode" in thread.name for thread in threading.enumerate())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"<html>404</html>", "starts with b'<html>"),
        (encoded(photo(), "JPEG")[:9000], "truncated"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 8\n%%EndComments\n", "PostScript"),
    ],
    ids=["empty", "page", "cut short", "program"],
)
def test_a_bad_file_is_named(content, cause):
    rows = {"image": [encoded(photo(8, 8)), content], "label": [0, 1], "path": ["a/good.png", "b/bad.jpg"]}
    data, good = flightsrv.make_converter(rows), flightsrv.make_converter({key: rows[key][:1] for key in rows})
    for source in (data, data.filter("label == 1"), flightsrv.mix({good: 1, data: 9})):
        reader = source.make_reader(decode={"image": Image(4)}, columns=["image", "label"], num_epochs=5)
        with pytest.raises(flightsrv.InputError, match=rf"row 1 .*'b/bad.jpg'.*{re.escape(cause)}.*on_error="):
            list(reader)


@pytest.mark.parametrize("cells", [[b"x", None], [{"bytes": b"x", "path": ""}, None]], ids=["bytes", "struct"])
def test_a_null_has_a_remedy_that_works(cells):
    file = encoded(photo(8, 8))
    data = flightsrv.make_converter({"image": [file if cells[0] == b"x" else {"bytes": file, "path": ""}, None]})
    with pytest.raises(flightsrv.InputError, match="row 1") as error:
        one_batch(data, decode={"image": Image(4)})
    remedy = re.search("filter='(.*)'", str(error.value))[1]
    assert len(one_batch(data, decode={"image": Image(4)}, filter=remedy)["image"]) == 1


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"size": 0}, "size="),
        ({"size": (1, 2, 3)}, "size="),
        ({"size": 8, "crop": "middle"}, "crop="),
        ({"crop": "random"}, "size="),
        ({"size": 8, "scale": (0.5, 1)}, 'crop="random"'),
        ({"size": 8, "crop": "random", "scale": (0.5, 2)}, "scale="),
        ({"normalize": ((124, 116, 104), (58, 57, 57))}, "from 0 to 1"),
        ({"normalize": True, "mode": "gray"}, "normalize="),
        ({"flip": 0.5}, "flip="),
        ({"box_format": "coco"}, "xywh"),
    ],
)
def test_bad_options(options, named):
    with pytest.raises(flightsrv.InputError, match=named):
        Image(**options)


@pytest.mark.parametrize(
    ("decode", "named"),
    [("image", "flightsrv.Image"), ({"img": Image()}, "did you mean"), ({"label": Image()}, "int64")],
)
def test_bad_columns(pair, decode, named):
    with pytest.raises(flightsrv.InputError, match=named):
        pair.make_reader(decode=decode)


def test_a_missing_codec_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "simplejpeg", None)
    with pytest.raises(ModuleNotFoundError, match=r"flightsrv\[image\]"):
        Image(224)


def test_a_seeds_crop_does_not_change_between_releases():
    window = Image(224, crop="random", flip=True).window((375, 500), random.Random(1))
    assert (window.box, window.flip) == (geometry.Box(17, 1, 433, 372), True)
