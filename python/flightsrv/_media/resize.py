"""Resizes part of a picture as Pillow and torchvision do, with antialiasing."""

import math
import platform
from typing import Any, Literal

import numpy as np

from .decoding import Array
from .geometry import Box, Size

Interpolation = Literal["bilinear", "bicubic"]

# cykooz.resizer has Pillow's filters at four times the speed. It has no wheel for Linux on Arm.
_USES_PILLOW = platform.machine() == "aarch64"
LIBRARY = "PIL.Image" if _USES_PILLOW else "cykooz_resizer"

_RADIUS = {"bilinear": 1, "bicubic": 2}


def with_margin(box: Box, size: Size, interpolation: Interpolation) -> Box:
    """Returns a box with the pixels around it that the filter reaches."""
    across = _RADIUS[interpolation] * max(box.width / size[1], 1)
    down = _RADIUS[interpolation] * max(box.height / size[0], 1)
    return Box(box.left - across, box.top - down, box.width + 2 * across, box.height + 2 * down)


def resize(pixels: Array, box: Box, read: Box, size: Size, interpolation: Interpolation) -> Array:
    """Resizes a box of uint8 pixels, of one channel or three. The filter sees only the pixels in `read`."""
    left, top = max(math.floor(read.left), 0), max(math.floor(read.top), 0)
    pixels = pixels[top : math.ceil(read.top + read.height), left : math.ceil(read.left + read.width)]
    height, width, _ = pixels.shape
    left_in, top_in = max(box.left - left, 0), max(box.top - top, 0)
    if size == (box.height, box.width) and left_in % 1 == top_in % 1 == 0:
        return pixels[int(top_in) : int(top_in) + size[0], int(left_in) : int(left_in) + size[1]]
    box = Box(left_in, top_in, _within(left_in, box.width, width), _within(top_in, box.height, height))
    return (_with_pillow if _USES_PILLOW else _with_cykooz)(pixels, box, size, interpolation)


def _within(start: float, length: float, limit: int) -> float:
    """Rounding can put a box's end just beyond the picture, which both libraries refuse."""
    return length if start + length <= limit else limit - start - 1e-9


def _with_cykooz(pixels: Array, box: Box, size: Size, interpolation: Interpolation) -> Array:
    import cykooz_resizer as cykooz

    height, width, channels = pixels.shape
    kind = cykooz.PixelType.U8x3 if channels == 3 else cykooz.PixelType.U8
    kernel = cykooz.FilterType.bilinear if interpolation == "bilinear" else cykooz.FilterType.catmull_rom
    options = cykooz.ResizeOptions(resize_alg=cykooz.ResizeAlg.convolution(kernel), crop_box=cykooz.CropBox(*box))
    resized = cykooz.ImageData(size[1], size[0], kind)
    cykooz.Resizer().resize(cykooz.ImageData(width, height, kind, pixels.tobytes()), resized, options)
    return np.ndarray((*size, channels), np.uint8, resized.get_buffer())


def _with_pillow(pixels: Array, box: Box, size: Size, interpolation: Interpolation) -> Array:
    import PIL.Image

    corners = (box.left, box.top, box.left + box.width, box.top + box.height)
    resized = to_pillow(pixels).resize(size[::-1], PIL.Image.Resampling[interpolation.upper()], corners)
    return np.asarray(resized).reshape(*size, -1)


def to_pillow(pixels: Array) -> Any:
    import PIL.Image

    return PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
