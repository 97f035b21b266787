"""Turns Pillow's images into the bytes of files, without changing any pixel."""

import io
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..._errors import InputError
from .instances import is_instance

_PNG_MODES = {"1", "L", "LA", "P", "RGB", "RGBA", "I;16"}
_ORIENTATION = 0x0112


def is_image(value: object) -> bool:
    return is_instance(value, "PIL.Image", "Image")


def encode(image: Any, path: str | os.PathLike[str] | None = None) -> bytes:
    """Returns a lossless file. If the image is still the JPEG at `path`, that is kept: it is several times smaller."""
    if jpeg := _same_jpeg(image, path or getattr(image, "filename", None)):
        return jpeg
    if image.mode == "I" and 0 <= min(extremes := image.getextrema()) <= max(extremes) < 1 << 16:
        image = image.convert("I;16")  # conversion can decode a mask from a PNG, but not from a TIFF of 32 bits
    if image.mode == "P":
        image = _with_full_palette(image)
    file = io.BytesIO()
    try:
        if image.mode in _PNG_MODES:
            image.save(file, "PNG", compress_level=1, exif=b"")
        else:
            image.copy().save(file, "TIFF", compression="tiff_adobe_deflate")  # a copy has no tags of its old file
    except (OSError, ValueError) as error:
        raise InputError(
            f"an image of mode {image.mode} and size {image.size} cannot be stored ({error}); "
            "repair it, or pass numpy.asarray(image) in its place"
        ) from None
    return file.getvalue()


def _with_full_palette(image: Any) -> Any:
    """Pillow saves only as many bits of each id as the palette needs, which would turn a mask's 255 into a class."""
    image, mode = image.copy(), image.palette.mode if image.palette else "RGB"
    image.putpalette(bytes(image.getpalette(mode) or ()).ljust(256 * len(mode), b"\0"), mode)
    return image


def _same_jpeg(image: Any, path: str | os.PathLike[str] | None) -> bytes | None:
    if not path or image.mode not in ("L", "RGB"):
        return None
    with suppress(OSError), sys.modules["PIL.Image"].open(path, formats=["JPEG"]) as original:
        # Decoding would turn a file that has an orientation, but its boxes and masks refer to these pixels.
        is_upright = original.getexif().get(_ORIENTATION, 1) == 1
        is_alike = original.size == image.size and original.mode in ("L", image.mode)
        if is_upright and is_alike and original.convert(image.mode).tobytes() == image.tobytes():
            return Path(path).read_bytes()
    return None
