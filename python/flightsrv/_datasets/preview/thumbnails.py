"""Makes small `<img>` tags of image files and arrays. Pillow is used if it is installed."""

import base64
import io
import struct
import warnings
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SIDE = 96
_MIN_SIDE = 8  # a smaller array is more likely to be a few numbers than a picture
_MAX_PIXELS = 30_000_000  # more would take too long to decode
_PILLOW_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM")
_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_BROWSER_FORMATS = {_JPEG_START: "jpeg", b"\x89PNG": "png", b"GIF8": "gif"}
_MAX_EMBEDDED = 150_000  # the bytes of a file that the browser is left to decode


def of_file(file: bytes, is_mask: bool) -> str | None:
    """Returns None if the file is not an image that can be shown."""
    try:
        import PIL.Image
        import PIL.ImageOps
    except ImportError:
        kind = next((kind for start, kind in _BROWSER_FORMATS.items() if file.startswith(start)), None)
        return _tag(kind, file, f'height="{_SIDE}"') if kind and len(file) <= _MAX_EMBEDDED else None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if file.startswith(_JPEG_START):  # some cameras leave out the end marker, and a second one does no harm
                file += _JPEG_END
            opened = PIL.Image.open(io.BytesIO(file), formats=_PILLOW_FORMATS)
            width, height = opened.size
            opened.draft(None, (_SIDE, _SIDE))
            if opened.width * opened.height > _MAX_PIXELS:
                return None
            image = PIL.ImageOps.exif_transpose(opened)
            if len(image.getbands()) > 1 or (image.mode == "P" and not is_mask):
                image = image.convert("RGB")
                image.thumbnail((_SIDE, _SIDE))
            has_ids = is_mask and opened.format != "JPEG"
            return _of_pixels(np.atleast_3d(np.asarray(image)), has_ids, f"{opened.format}, {width} x {height}")
    except Exception:  # Pillow raises errors of many kinds for a damaged file
        return None


def of_array(array: NDArray[Any], is_mask: bool) -> str | None:
    """Returns None if the array does not look like a picture."""
    if array.ndim == 2 and (array.dtype == np.uint8 or (is_mask and array.dtype.kind in "biu")):
        pixels = array[..., None]
    elif array.ndim == 3 and array.shape[2] in (1, 3, 4):
        pixels = array[..., :3]
    elif array.ndim == 3 and array.shape[0] in (1, 3):
        pixels = array.transpose(1, 2, 0)
    else:
        return None
    return _of_pixels(pixels, is_mask, f"{array.dtype} {array.shape}") if min(pixels.shape[:2]) >= _MIN_SIDE else None


def _of_pixels(pixels: NDArray[Any], is_mask: bool, title: str) -> str:
    scale = _SIDE / max(pixels.shape[:2])
    height, width = (max(round(side * scale), 1) for side in pixels.shape[:2])
    down, across = ((np.arange(n) + 0.5) * side / n for n, side in zip((height, width), pixels.shape, strict=False))
    pixels = pixels[np.ix_(down.astype(int), across.astype(int))]
    if is_mask and pixels.shape[2] == 1 and pixels.dtype.kind in "biu":
        pixels = _colours(pixels)
    elif pixels.dtype != np.uint8 or (pixels.shape[2] == 1 and pixels.max() < 32):  # ids would all look black
        pixels = _stretched(pixels)
    return _tag("png", _png(np.broadcast_to(pixels, (height, width, 3))), f'title="{title}"')


def _colours(ids: NDArray[Any]) -> NDArray[Any]:
    """Gives each id a bright colour, far from those of the ids next to it. 0 is black."""
    return np.where(ids == 0, 0, 64 + ids.astype(np.int64) * (151, 67, 29) % 191).astype(np.uint8)


def _stretched(pixels: NDArray[Any]) -> NDArray[Any]:
    values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0) / 2  # halved, so that the range is finite
    values -= min(values.min(), 0)
    return np.asarray(values / (values.max() or 1) * 255).astype(np.uint8)


def _png(pixels: NDArray[Any]) -> bytes:
    height, width, _ = pixels.shape
    header = struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)  # 8 bits, RGB
    lines = zlib.compress(b"".join(b"\0" + line.tobytes() for line in pixels))  # each starts with its filter
    chunks = (b"IHDR" + header, b"IDAT" + lines, b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def _tag(kind: str, file: bytes, attributes: str) -> str:
    return f'<img {attributes} style="max-width:none" src="data:image/{kind};base64,{base64.b64encode(file).decode()}">'
