"""flightsrv.Image."""

import numbers
import random
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from .._arrays import Shape
from .._errors import InputError
from . import resize
from .decoding import Array, Decoding, NewArray, require
from .framing import Framing
from .geometry import Box, Turn, Window, has_aspect
from .pictures import open_picture

Columns = str | Sequence[str] | Literal[False] | None
Crops = dict[tuple[float, ...], Window]  # the first random crop in a row, by its scale and ratio

BOX_FORMATS = ("xywh", "xyxy", "cxcywh")


@dataclass(frozen=True)
class Image(Framing, Decoding):
    """Decodes a column of images in the reader, as in `decode={"image": Image(224, crop="random", flip=True)}`.

    Args:
        size: The result's side, or its (height, width). None keeps each picture whole, at its own size.
        crop: "center" is the usual crop for evaluation, and "random" is torchvision's RandomResizedCrop. "fit" keeps
            the whole picture and its aspect, and pads it. "stretch" keeps the whole picture, but not its aspect.
        flip: Whether to mirror half of the draws from left to right.
        scale, ratio: For "random", the range of the crop's share of the area, and of its width by its height.
        crop_fraction: For "center", the share of the shorter side that is kept.
        interpolation: "bilinear" or "bicubic". Both antialias.
        mode: "rgb" gives three channels, and "gray" one.
        normalize: (mean, std) for pixels from 0 to 1, or True for ImageNet's. The result is float32, not uint8.
        channels_first: Whether to give (channels, height, width), not (height, width, channels).
        pil: Whether `row_transform` gets a Pillow image, not an array.
        masks, boxes, points: The columns that get the same crop and flip. By default they are those that the dataset
            marks as such, and the column "mask". False names none.
        box_format: "xywh", "xyxy" or "cxcywh", with the prefix "normalized_" if they are fractions of the picture.
        labels: Columns with a value for each box. A box outside the crop is then dropped, with its values. The other
            fields of the boxes' struct count as such by themselves.
        point_pairs: The indexes of points that change places in a flip, such as the left and the right eye.
            By default they are those that the dataset names.
        exif: True says that annotations refer to the upright picture. False leaves the picture as it is stored.
    """

    size: int | tuple[int, int] | None = None
    _: KW_ONLY
    pil: bool = False
    masks: Columns = None
    boxes: Columns = None
    points: Columns = None
    box_format: str | None = None
    labels: Columns = None
    point_pairs: Sequence[tuple[int, int]] | None = None
    exif: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("masks", "boxes", "points", "labels"):
            self._check(name, _are_columns(getattr(self, name)), "a column, a list of columns, or False")
        known = [None, *BOX_FORMATS, *(f"normalized_{name}" for name in BOX_FORMATS)]
        self._check("box_format", self.box_format in known, f"one of {', '.join(map(repr, known[1:]))}")
        self._check("point_pairs", _are_pairs(self.point_pairs or ()), "pairs of indexes, as in [(1, 2), (3, 4)]")
        self._check("exif", self.exif is None or isinstance(self.exif, bool), "True, False or None")
        self._check("pil", isinstance(self.pil, bool), "True or False")
        if self.pil and (self.normalize is not False or self.channels_first):
            raise InputError("a Pillow image cannot be normalized or have its channels first; leave out one of them")
        require("image", "PIL.Image", "simplejpeg", resize.LIBRARY)

    @property
    def shape(self) -> Shape:
        return self.picture_shape(self.canvas)

    @property
    def padded_axes(self) -> tuple[int, ...]:
        return self.picture_padded_axes

    def decode(self, file: Array, draw: random.Random, new: NewArray) -> Array:
        return self.decode_window(file, draw, new, {})[0]

    def decode_window(
        self, file: Array, draw: random.Random, new: NewArray, crops: Crops
    ) -> tuple[Array, Turn, Window]:
        """Also returns the file's EXIF orientation and the window, which the image's annotations need."""
        picture, tag = open_picture(file, self.mode, self.exif is not False)
        window = self.window(picture.turn.size(picture.size), draw)
        if self.crop == "random":
            window = _like(window, crops.setdefault((*self.scale, *self.ratio), window))
        out = new(self.picture_shape(window.size))
        self.render(picture, window, out)
        return out, tag, window


def _like(window: Window, first: Window) -> Window:
    """Takes the box of a row's first image. A copy at another scale would otherwise round to another one."""
    if window.picture == first.picture or not has_aspect(window.picture, first.picture):
        return window
    down, across = (ours / theirs for ours, theirs in zip(window.picture, first.picture, strict=True))
    left, top, width, height = first.box
    return window._replace(box=Box(left * across, top * down, width * across, height * down))


def _are_columns(value: object) -> bool:
    return value is None or value is False or (isinstance(value, Sequence) and all(isinstance(n, str) for n in value))


def _are_pairs(pairs: object) -> bool:
    return isinstance(pairs, Sequence) and all(
        isinstance(pair, Sequence) and len(pair) == 2 and all(isinstance(i, numbers.Integral) for i in pair)
        for pair in pairs
    )
