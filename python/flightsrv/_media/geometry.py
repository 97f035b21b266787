"""Where a picture's pixels go: how it is turned upright, and which part of it is kept."""

import math
import random
from typing import NamedTuple

from .decoding import Array

Size = tuple[int, int]  # height and width

_TRIES = 10


class Box(NamedTuple):
    """In pixels, from the top left corner of the top left pixel."""

    left: float
    top: float
    width: float
    height: float


class Turn(NamedTuple):
    """Makes a stored picture upright: first the axes are swapped, and then they are mirrored."""

    swap: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    @classmethod
    def of_exif(cls, orientation: object) -> "Turn":
        return _BY_ORIENTATION.get(orientation, UPRIGHT) if isinstance(orientation, int) else UPRIGHT

    @property
    def inverse(self) -> "Turn":
        return Turn(True, self.mirror_y, self.mirror_x) if self.swap else self

    def size(self, size: Size) -> Size:
        return (size[1], size[0]) if self.swap else size

    def view(self, pixels: Array) -> Array:
        pixels = pixels.swapaxes(0, 1) if self.swap else pixels
        return pixels[:: -1 if self.mirror_y else 1, :: -1 if self.mirror_x else 1]

    def stored_box(self, box: Box, upright: Size) -> Box:
        left = upright[1] - box.left - box.width if self.mirror_x else box.left
        top = upright[0] - box.top - box.height if self.mirror_y else box.top
        return Box(top, left, box.height, box.width) if self.swap else Box(left, top, box.width, box.height)


UPRIGHT = Turn()
_BY_ORIENTATION = {
    2: Turn(mirror_x=True),
    3: Turn(mirror_x=True, mirror_y=True),
    4: Turn(mirror_y=True),
    5: Turn(swap=True),
    6: Turn(swap=True, mirror_x=True),
    7: Turn(swap=True, mirror_x=True, mirror_y=True),
    8: Turn(swap=True, mirror_y=True),
}


class Window(NamedTuple):
    """The part of an upright picture that one draw keeps, and what becomes of it."""

    picture: Size
    box: Box
    size: Size  # to which the box is resized
    flip: bool = False


def random_box(picture: Size, scale: tuple[float, float], ratio: tuple[float, float], draw: random.Random) -> Box:
    """Draws a box with the distribution of torchvision's RandomResizedCrop."""
    height, width = picture
    for _ in range(_TRIES):
        area = height * width * (scale[0] + (scale[1] - scale[0]) * draw.random())
        aspect = ratio[0] * (ratio[1] / ratio[0]) ** draw.random()
        across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < across <= width and 0 < down <= height:
            left, top = int(draw.random() * (width - across + 1)), int(draw.random() * (height - down + 1))
            return Box(left, top, across, down)
    across, down = max(min(width, round(height * ratio[1])), 1), max(min(height, round(width / ratio[0])), 1)
    return Box((width - across) // 2, (height - down) // 2, across, down)


def center_box(picture: Size, size: Size, fraction: float) -> Box:
    """Returns the box that torchvision's Resize and CenterCrop keep, with their rounding."""
    resized = covering(picture, (round(size[0] / fraction), round(size[1] / fraction)))
    down, across = picture[0] / resized[0], picture[1] / resized[1]
    top, left = round((resized[0] - size[0]) / 2), round((resized[1] - size[1]) / 2)
    return Box(left * across, top * down, size[1] * across, size[0] * down)


def covering(picture: Size, size: Size) -> Size:
    """Returns the smallest size of the picture's aspect that covers `size`."""
    height, width = picture
    if size[0] * width >= size[1] * height:
        return size[0], size[0] * width // height
    return size[1] * height // width, size[1]


def fitting(picture: Size, size: Size) -> Size:
    """Returns the largest size of the picture's aspect that fits in `size`."""
    scale = min(size[0] / picture[0], size[1] / picture[1])
    return max(round(picture[0] * scale), 1), max(round(picture[1] * scale), 1)


def has_aspect(size: tuple[int, ...], picture: Size) -> bool:
    """Allows for a copy at another scale, which was rounded to whole pixels."""
    return abs(size[0] * picture[1] - size[1] * picture[0]) < max(*size, *picture)
