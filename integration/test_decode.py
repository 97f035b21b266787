"""Decoded images, compared with what Pillow gives."""

import io
import itertools
import re
import struct
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import converted, encode, refusal, shape_of, values, warm
from PIL import Image, ImageOps, PngImagePlugin

RNG = np.random.default_rng(6)
BLOCKS = Image.fromarray(RNG.integers(0, 256, (6, 7, 4), np.uint8)).resize((45, 37), Image.Resampling.NEAREST)
PHOTO = BLOCKS.convert("RGB")
IDS = RNG.choice(np.array([0, 3, 15, 255], np.uint8), (14, 22))
DEPTH = RNG.integers(0, 1 << 16, (14, 22), np.uint16)
FILL_ORDER, PHOTOMETRIC, ROWS_PER_STRIP, PLANAR, GROUP_3, PREDICTOR, EXTRA = 266, 262, 278, 284, 292, 317, 338


def saved(image, kind="PNG", **options):
    if options.get("save_all"):
        options["append_images"] = [image.rotate(180)]
    image.copy().save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def tiff(mode, compression="raw", tags=None):
    return saved(BLOCKS.convert(mode), "TIFF", compression=compression, tiffinfo=tags or {})


def with_palette(ids):
    image = Image.fromarray(ids)
    image.putpalette(np.random.default_rng(1).bytes(768))
    return image


def small_frame(**options):
    """Returns a GIF whose frame lies at (3, 2) on a screen of 60 by 50."""
    data = saved(BLOCKS.convert("P"), "GIF", **options)
    frame = struct.pack("<cHHHH", b",", 0, 0, *BLOCKS.size)
    return data[:6] + struct.pack("<HH", 60, 50) + data[10:].replace(frame, b",\3\0\2\0" + frame[5:])


def exif(orientation, endian=">"):
    tags = Image.Exif()
    tags[0x0112], tags[0x010F], tags.endian = orientation, "a camera", endian
    return tags.tobytes()


def upright(cell):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(cell)))


def write(folder, name="a", **columns):
    pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    return folder


def assert_as_pillow(server, folder, cases, resize=None):
    """Each case has a name, and an image with how far a value may be from Pillow's."""
    write(folder, x=[*({"bytes": cell, "path": None} for cell, _ in cases.values()), None])
    flags = ["--resize", "{},{}".format(*resize)] if resize else []
    *got, last = values(converted(server, folder, "--decode", "x=rgb", *flags)["x"])
    assert last is None
    for (name, (cell, levels)), pixels in zip(cases.items(), map(np.array, got), strict=True):
        want = upright(cell).convert("RGBA").convert("RGB")
        want = np.array(want.resize(resize[::-1], Image.Resampling.BILINEAR) if resize else want)
        assert pixels.shape == want.shape, name
        assert np.abs(pixels - want).max() <= levels + bool(resize), name


@pytest.mark.parametrize("resize", [None, (16, 60)])
def test_pixels_are_pillows(server, tmp_path, resize):
    kinds = [
        *[(mode, "PNG", {}, 0) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        *[(mode, "PNG", {"transparency": 0}, 0) for mode in ("L", "P", "1")],
        *[("RGB", "PNG", {"save_all": True, "default_image": default}, 0) for default in (False, True)],
        *[("RGB", "JPEG", {"subsampling": n}, 4) for n in (0, 1, 2)],
        *[("RGB", "JPEG", {option: True}, 4) for option in ("progressive", "keep_rgb", "restart_marker_rows")],
        ("L", "JPEG", {}, 1),
        ("CMYK", "JPEG", {}, 3),
        ("RGB", "MPO", {"save_all": True}, 4),
        *[(mode, "GIF", {}, 0) for mode in ("RGB", "L", "1")],
        ("P", "GIF", {"transparency": 3, "comment": "x", "loop": 0}, 0),
        ("RGB", "GIF", {"save_all": True}, 0),
        *[(mode, "BMP", {}, 0) for mode in ("RGB", "RGBA", "L", "P", "1")],
        ("RGB", "TIFF", {"save_all": True}, 0),
        ("RGBA", "WEBP", {"lossless": True}, 0),
        *[(mode, "WEBP", {}, 4) for mode in ("RGB", "RGBA")],
    ]
    cases = {str(kind): (saved(BLOCKS.convert(kind[0]), kind[1], **kind[2]), kind[3]) for kind in kinds}
    compressions, tags = ["raw", "tiff_lzw", "tiff_adobe_deflate", "packbits"], [{}, {FILL_ORDER: 2, ROWS_PER_STRIP: 5}]
    for kind in [
        *itertools.product(["1", "L", "P", "RGB"], compressions, tags),
        *itertools.product(["1"], ["raw", "group3", "group4"], [*tags, {PHOTOMETRIC: 0}]),
        *itertools.product(["L", "RGB", "RGBA"], compressions[1:3], [{PREDICTOR: 2}]),
        ("L", "raw", {PHOTOMETRIC: 0}),
        ("RGBA", "raw", {}),
    ]:
        cases[str(kind)] = tiff(*kind), 0
    alpha = struct.pack("<HHI", EXTRA, 3, 1)
    cases["premultiplied"] = tiff("RGBA").replace(alpha + b"\2", alpha + b"\1"), 0
    cases["a narrow JPEG"] = saved(PHOTO.resize((4, 7)), "JPEG"), 4
    cases["a small frame"] = small_frame(), 0
    cases["a small frame with transparency"] = small_frame(transparency=3, optimize=False), 0
    assert_as_pillow(server, tmp_path, cases, resize)


def segments(jpeg):
    """Yields the marker and the bytes of each segment. A scan's include its data."""
    starts = [m.start() for m in re.finditer(rb"\xff[\xc0-\xcf\xd8-\xfe]", jpeg)]
    for start, end in itertools.pairwise([*starts, len(jpeg)]):
        yield jpeg[start + 1], jpeg[start:end]


def sampled(*factors, **options):
    """Returns a JPEG with sampling factors that Pillow does not write. Each plane has the scans of a gray one."""
    (width, height), (across, down) = PHOTO.size, np.max(factors, axis=0)
    frame, scans = struct.pack(">HBHHB", 17, 8, height, width, 3), b""
    for n, (plane, (h, v)) in enumerate(zip(PHOTO.convert("YCbCr").split(), factors, strict=True), 1):
        frame += bytes([n, h << 4 | v, 0])
        gray = saved(plane.resize((-(-width * h // across), -(-height * v // down))), "JPEG", **options)
        for marker, part in segments(gray):
            if marker in (0xC4, 0xDA, 0xDB, 0xDD):
                scans += part[:5] + bytes([n]) + part[6:] if marker == 0xDA else part
    return b"\xff\xd8\xff" + (b"\xc2" if options.get("progressive") else b"\xc0") + frame + scans + b"\xff\xd9"


def test_unusual_jpegs_are_decoded(server, tmp_path):
    cases, restarts = {}, {"progressive": True, "restart_marker_blocks": 2}
    for n, options in itertools.product((0, 1, 2), [{}, restarts]):
        cases["RGB", n, bool(options)] = saved(PHOTO, "JPEG", subsampling=n, **options)
        inks = cases["CMYK", n, bool(options)] = saved(PHOTO.convert("CMYK"), "JPEG", subsampling=n, **options)
        cases["no Adobe marker", n, bool(options)] = inks.replace(b"Adobe", b"Other")
        if n:
            transform = inks.index(b"Adobe") + 11
            cases["YCCK", n, bool(options)] = inks[:transform] + b"\2" + inks[transform + 1 :]
    for luma in [(3, 1), (1, 3), (3, 2), (1, 4), (2, 4)]:
        cases[luma] = sampled(luma, (1, 1), (1, 1))
    cases["finer colours"] = sampled((1, 1), (2, 2), (2, 2), **restarts)
    cases["unequal colours"] = sampled((2, 2), (2, 1), (1, 2))
    plain = saved(PHOTO, "JPEG")
    cases["Motion JPEG"] = b"".join(part for marker, part in segments(plain) if marker != 0xC4)
    cases["junk"] = b"\xff\xd8" + b"junk\xff\0\xff".join(
        part for _, part in segments(saved(PHOTO, "JPEG", **restarts)[2:])
    )
    cases["junk before restarts"] = saved(PHOTO, "JPEG", **restarts).replace(b"\xff\xd1", b"ab\xff\xff\xd1")
    cases["zeros for an end marker"] = plain[:-2] + bytes(16)
    cases["sideways"] = saved(PHOTO, "JPEG", exif=exif(6), **restarts)
    assert_as_pillow(server, tmp_path, {name: (cell, 4) for name, cell in cases.items()})


@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 1}, {"progressive": True}])
def test_a_jpeg_needs_its_pixels_but_no_end_marker(server, tmp_path, options):
    whole = saved(PHOTO, "JPEG", **options)
    (got,) = values(converted(server, write(tmp_path, x=[whole[:-2]]), "--decode=x")["x"])
    assert np.abs(np.array(got) - np.array(upright(whole))).max() <= 4
    for length in (len(whole) - 3, len(whole) - 200, whole.rindex(b"\xff\xda"), 100):
        with pytest.raises(OSError, match=r"(?i)truncated|cannot"):
            upright(whole[:length])
        assert "it is cut short" in refusal(server, write(tmp_path, x=[whole[:length]]), "--decode=x")


def test_unusual_files_of_other_formats_are_decoded(server, tmp_path):
    png, strips = saved(PHOTO), {ROWS_PER_STRIP: 16}
    cases = {mode: (saved(BLOCKS.convert(mode), "TIFF", big_tiff=True, tiffinfo=strips), 0) for mode in "1LP"}
    cases["BigTIFF"] = saved(PHOTO, "TIFF", big_tiff=True, exif=exif(6)), 0
    cases["inks"] = saved(Image.frombytes("CMYK", BLOCKS.size, BLOCKS.tobytes()), "TIFF", compression="tiff_lzw"), 1
    cases["padding"] = tiff("RGBX"), 0
    for mode in ("L", "RGB", "YCbCr"):
        cases["JPEG in TIFF", mode] = tiff(mode, "jpeg", strips), 4
    cases["animated WebP"] = saved(PHOTO, "WEBP", save_all=True), 4
    cases["animated WebP with alpha"] = saved(BLOCKS, "WEBP", save_all=True, lossless=True), 0
    cases["a PNG without its end"] = png[:-12], 0
    cases["a PNG with a wrong checksum"] = png[:-16] + bytes(4) + png[-12:], 0
    assert_as_pillow(server, tmp_path, cases)
    for name in ["animated WebP", ("JPEG in TIFF", "L")]:
        assert "lossy compression" in refusal(server, write(tmp_path, x=[cases[name][0]]), "--decode=x=index")


RARE = {
    **{mode: lambda mode=mode: tiff(mode) for mode in ("LA", "I", "F", "YCbCr")},
    "PA": lambda: saved(PHOTO.convert("P").convert("PA"), "TIFF"),
    "zstd": lambda: tiff("RGB", "zstd"),
    "planar": lambda: tiff("RGB", "raw", {PLANAR: 2}),
    "an idle predictor": lambda: tiff("RGB", "packbits", {PREDICTOR: 2}),
    "two-dimensional Group 3": lambda: tiff("1", "group3", {GROUP_3: 1}),
    "AVIF": lambda: saved(PHOTO, "AVIF"),
    "a GIF of two palettes": lambda: saved(PHOTO.convert("L"), "GIF", include_color_table=True),
}


def test_rare_kinds_are_refused_until_saved_again(server, tmp_path):
    again = {}
    for name, make in RARE.items():
        assert "; save it again" in refusal(server, write(tmp_path, x=[make()]), "--decode", "x=rgb"), name
        again[name] = saved(upright(make()).convert("RGB")), 0
    assert_as_pillow(server, tmp_path, again)


def png_text(keyword, text, method="add_text", **options):
    getattr(info := PngImagePlugin.PngInfo(), method)(keyword, text, **options)
    return saved(PHOTO, pnginfo=info)


@pytest.mark.parametrize("resize", [None, (16, 24)])
def test_photos_come_upright(server, tmp_path, resize):
    cases = {}
    for n in range(10):  # 0 and 9 mean nothing
        for kind, options, levels in [
            ("JPEG", {}, 4),
            ("PNG", {}, 0),
            ("WEBP", {"lossless": True}, 0),
            ("TIFF", {}, 0),
        ]:
            cases[kind, n] = saved(PHOTO, kind, exif=exif(n, "<>"[n % 2]), **options), levels
    for xmp in [b'<x tiff:Orientation="6"/>', b"<tiff:Orientation>7</tiff:Orientation>"]:
        cases["JPEG", xmp] = saved(PHOTO, "JPEG", xmp=xmp), 4
        cases["EXIF before XMP", xmp] = saved(PHOTO, "JPEG", xmp=xmp, exif=exif(1)), 4
        cases["WEBP", xmp] = saved(PHOTO, "WEBP", xmp=xmp), 4
        cases["TIFF", xmp] = saved(PHOTO, "TIFF", tiffinfo={700: xmp}), 0
        for method, packed in itertools.product(["add_text", "add_itxt"], [False, True]):
            cases[method, packed, xmp] = png_text("XML:com.adobe.xmp", xmp.decode(), method, zip=packed), 0
    cases["ImageMagick"] = png_text("Raw profile type exif", f"\nexif\n  54\n{exif(8).hex()}\n", zip=True), 0
    plain, chunk = saved(PHOTO), b"eXIf" + exif(6)[6:]
    late = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    cases["after the pixels"] = plain[:-12] + late + plain[-12:], 0
    cases["damaged"] = saved(PHOTO, "JPEG", exif=b"Exif\0\0MM\0*\xff\xff"), 4
    assert_as_pillow(server, tmp_path, cases, resize)


def test_exif_no_keeps_photos_as_stored(server, tmp_path):
    write(tmp_path, x=[saved(PHOTO, kind, exif=exif(n)) for kind in ("PNG", "TIFF") for n in range(1, 9)])
    assert values(converted(server, tmp_path, "--decode=x", "--exif=no")["x"]) == [np.array(PHOTO).tolist()] * 16
    assert "name their column with --decode" in refusal(server, tmp_path, "--exif=yes")


def test_a_mask_stays_on_its_photo(server, tmp_path):
    photo, flags = PHOTO.resize(IDS.shape[::-1]), ["--decode=photo", "--decode=mask=index"]
    turned, sideways = np.rot90(IDS, -1), saved(photo, exif=exif(6))
    write(tmp_path, photo=[sideways] * 3, mask=[encode(turned), saved(Image.fromarray(IDS), exif=exif(6)), None])
    assert values(converted(server, tmp_path, *flags)["mask"]) == [turned.tolist()] * 2 + [None]

    write(tmp_path, photo=[saved(photo), sideways], mask=[{"bytes": encode(IDS), "path": "a.png"}] * 2)
    said = refusal(server, tmp_path, *flags, "--resize=8")
    assert 'column "mask", row 1: the mask fits "photo" only as they are stored' in said
    assert "pass --exif no" in said
    table = converted(server, tmp_path, *flags, "--exif", "no")
    assert (values(table["photo"])[1], values(table["mask"])[1]) == (np.array(photo).tolist(), IDS.tolist())


def test_petastorms_cells_stay_as_stored(server, tmp_path):
    table = pa.table({"mask": [saved(Image.fromarray(IDS), exif=exif(6))]})
    pq.write_table(table, tmp_path / "a.parquet")
    field = b"(Vmask\ncnumpy\nuint8\n(I14\nI22\ntccodecs\nCompressedImageCodec\nI00\nt."  # as a pickle
    with pq.ParquetWriter(tmp_path / "_common_metadata", table.schema) as writer:
        writer.add_key_value_metadata({"dataset-toolkit.unischema.v1": field})
    for flags in ([], ["--decode=mask"]):
        assert values(converted(server, tmp_path, *flags)["mask"]) == [IDS.tolist()]
    assert "looks like masks" in refusal(server, tmp_path, "--decode=mask", "--resize=7,11")
    halved = converted(server, tmp_path, "--decode=mask=index", "--resize=7,11")
    assert values(halved["mask"]) == [IDS[1::2, 1::2].tolist()]


@pytest.mark.parametrize("resize", [None, (7, 11), (21, 33), (49, 3), (1, 77)])
def test_index_keeps_ids(server, tmp_path, resize):
    images = [with_palette(IDS), Image.fromarray(IDS), Image.fromarray(IDS > 3)]
    narrow = [saved(image, kind) for image in images for kind in ("PNG", "TIFF", "BMP", "GIF")]
    narrow += [saved(images[2], "TIFF", compression="group4"), saved(with_palette(IDS & 3), bits=2)]
    narrow += [saved(image, transparency=3) for image in images[:2]] + [saved(images[0], exif=exif(5))]
    narrow += [saved(images[1].convert(mode)) for mode in ("LA", "RGB")] + [saved(images[1], "WEBP", lossless=True)]
    narrow += [encode(IDS.astype(np.uint16)), small_frame()]
    columns = {"narrow": narrow, "wide": [encode(DEPTH), encode(DEPTH, "TIFF"), *narrow[2:]]}
    flags = ["--decode=narrow=index", "--decode=wide=index", "--type=wide=int64"]
    flags += ["--resize={},{}".format(*resize)] if resize else []
    table = converted(server, write(tmp_path, **columns), *flags)
    for name, cells in columns.items():
        for row, (cell, got) in enumerate(zip(cells, values(table[name]), strict=True)):
            want = upright(cell).resize(resize[::-1], Image.Resampling.NEAREST) if resize else upright(cell)
            assert got == np.atleast_3d(want)[..., 0].astype(int).tolist(), (name, row)
    assert shape_of(table.schema.field("narrow")) == list(resize or [None, None])


def test_what_holds_no_ids_is_refused(server, tmp_path):
    for cell, cause in [(encode(IDS, "JPEG"), "lossy compression"), (saved(PHOTO), "colours and no palette")]:
        assert cause in refusal(server, write(tmp_path, x=[cell]), "--decode=x=index")
        assert converted(server, tmp_path, "--decode=x=rgb").num_rows == 1
    assert "which uint8 cannot hold" in refusal(server, write(tmp_path, x=[encode(DEPTH)]), "--decode=x=index")
    assert values(converted(server, tmp_path, "--decode=x=index", "--type=x=uint16")["x"]) == [DEPTH.tolist()]


CELLS = {
    "p": saved(with_palette(IDS)),
    "g": encode(IDS),  # a gray mask
    "0": encode(IDS * 0),  # an empty one
    "c": saved(PHOTO, "JPEG"),
    "x": encode(DEPTH.astype(np.uint8), "BMP"),  # a gray photo, with a palette of grays
}


@pytest.mark.parametrize(
    ("rows", "refused", "refused_if_resized"),
    [
        ("p", True, True),
        ("ggp", True, True),
        ("ppc", True, True),
        ("000g", False, True),
        ("pgccc", False, False),
        ("xxp", False, False),
    ],
)
def test_masks_are_not_altered_unasked(server, tmp_path, rows, refused, refused_if_resized):
    (whole := tmp_path / "whole").mkdir()
    (apart := tmp_path / "apart").mkdir()
    write(whole, x=[CELLS[row] for row in rows])
    for i, row in enumerate(rows):
        write(apart, str(i), x=[CELLS[row]])
    for folder, flags in itertools.product([whole, apart, apart], [[], ["--resize=5"]]):  # the files are reused at last
        if refused_if_resized if flags else refused:
            assert "pass --decode x=index to keep the ids, or --decode x=rgb" in refusal(
                server, folder, "--decode=x", *flags
            )
        else:
            assert warm(server.cache, folder, "--decode=x", *flags, "--name=photos")["rows"] == len(rows)


def test_modes_are_checked(server, tmp_path):
    write(tmp_path, **{"a=b": [CELLS["g"]], "c=index": [CELLS["g"]]})
    table = converted(server, tmp_path, "--decode=a=b", "--decode=c=index=index")
    assert [shape_of(field) for field in table.schema] == [[14, 22, 3], [14, 22]]
    assert "the modes of --decode are rgb and index" in refusal(server, tmp_path, "--decode=a=b=ids")
    assert "in two ways" in refusal(server, tmp_path, "--decode=a=b=rgb", "--decode=a=b=index")
    assert 'there is no column "d"' in refusal(server, tmp_path, "--decode=d=index")


def test_images_that_are_refused(server, tmp_path):
    (tmp_path / "a.png").write_bytes(encode(DEPTH))
    assert "16 bits of gray" in refusal(server, tmp_path, "--decode", "image")
    wide = converted(server, tmp_path, "--decode", "image", "--type", "image=uint16")
    assert np.array(values(wide["image"]))[0, ..., 1].tolist() == DEPTH.tolist()

    header = b"IHDR" + struct.pack(">IIBBBBB", 50_000, 50_000, 8, 2, 0, 0, 0)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)))
    assert "50000 by 50000 pixels" in refusal(server, tmp_path, "--decode", "image", "--resize", "8")
    (tmp_path / "b.png").write_bytes(encode(np.zeros((200_000, 1), np.uint8)))
    assert "a smaller width" in refusal(server, tmp_path / "b.png", "--decode", "image", "--resize", "224,224")
    assert "only binary values can be decoded" in refusal(server, tmp_path, "--decode", "path")
    assert 'did you mean "image"' in refusal(server, tmp_path, "--decode", "imag")
