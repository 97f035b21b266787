"""The options that Image and Video share: which part of a picture is kept, and in what form."""

import numbers
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol, get_args

import numpy as np

from .._arrays import Shape
from .._errors import InputError
from . import geometry
from .decoding import Array
from .geometry import UPRIGHT, Box, Size, Turn, Window
from .resize import Interpolation, resize, with_margin

Crop = Literal["center", "random", "fit", "stretch"]

_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Picture(Protocol):
    """A picture whose pixels may not be decoded yet."""

    @property
    def size(self) -> Size:
        """As it is stored."""

    @property
    def turn(self) -> Turn: ...

    def pixels(self, bottom: float, shrink: float) -> tuple[Array, int]:
        """Returns at least the rows above `bottom`, as (height, width, channels), and how many times smaller they are.

        `shrink` is how many times smaller the caller will make them.
        """


@dataclass(frozen=True)
class Pixels:
    """A picture that is decoded already."""

    array: Array
    turn: Turn = UPRIGHT

    @property
    def size(self) -> Size:
        return self.array.shape[0], self.array.shape[1]

    def pixels(self, bottom: float, shrink: float) -> tuple[Array, int]:
        return self.array, 1


@dataclass(frozen=True, kw_only=True)
class Framing:
    size: int | tuple[int, int] | None = None
    crop: Crop = "center"
    flip: bool = False
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    crop_fraction: float = 0.875
    interpolation: Interpolation = "bilinear"
    mode: Literal["rgb", "gray"] = "rgb"
    normalize: bool | tuple[float | Sequence[float], float | Sequence[float]] = False
    channels_first: bool = False

    def __post_init__(self) -> None:
        self._check("size", self.size is None or _is_size(self.size), "a number of pixels, or (height, width)")
        for name, choices in [("crop", get_args(Crop)), ("interpolation", get_args(Interpolation))]:
            self._check(name, getattr(self, name) in choices, " or ".join(f'"{choice}"' for choice in choices))
        self._check("mode", self.mode in ("rgb", "gray"), '"rgb" or "gray"')
        for name in ("flip", "channels_first"):
            self._check(name, isinstance(getattr(self, name), bool), "True or False")
        self._check("scale", _is_range(self.scale) and self.scale[1] <= 1, "the least and most area, as in (0.08, 1)")
        self._check("ratio", _is_range(self.ratio), "the least and most width by height, as in (0.75, 1.33)")
        self._check("crop_fraction", _is_range((self.crop_fraction, 1)), "above 0, and at most 1")
        for name, crop in [("scale", "random"), ("ratio", "random"), ("crop_fraction", "center")]:
            if self.crop != crop and not np.array_equal(getattr(self, name), getattr(Framing, name)):
                raise InputError(f'{name}= is for crop="{crop}"; pass that too, or leave it out')
        if self.size is None and self.crop != "center":
            raise InputError(f'crop="{self.crop}" needs the size of the result; pass one, such as size=224')
        if self.normalize is not False:
            _ = self._normalization

    def _check(self, name: str, is_good: bool, expected: str) -> None:
        if not is_good:
            raise InputError(f"{type(self).__name__}'s {name}= must be {expected}, not {getattr(self, name)!r:.80}")

    @cached_property
    def _normalization(self) -> tuple[Array, Array]:
        """The factor and the offset of each channel."""
        try:
            pair: Any = _IMAGENET if self.normalize is True else self.normalize
            mean, std = (np.broadcast_to(np.array(values, float), self.channels) for values in pair)
            is_good = bool(((abs(mean) <= 1) & (std > 0) & (std <= 1)).all())
        except (TypeError, ValueError):
            is_good = False
        self._check(
            "normalize",
            is_good,
            "(mean, std) for pixels from 0 to 1, each a number or one for each channel"
            + ", or True for ImageNet's" * (self.mode == "rgb"),
        )
        return (1 / (255 * std)).astype(np.float32), (-mean / std).astype(np.float32)

    @property
    def channels(self) -> int:
        return 3 if self.mode == "rgb" else 1

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8 if self.normalize is False else np.float32)

    @cached_property
    def canvas(self) -> Size | None:
        """The height and width in a batch, if they are fixed."""
        if self.size is None:
            return None
        height, width = np.broadcast_to(self.size, 2).tolist()
        return height, width

    @property
    def is_padded(self) -> bool:
        return self.size is None or self.crop == "fit"

    @property
    def cuts(self) -> bool:
        """Whether part of the picture may be left out."""
        return self.size is not None and self.crop in ("center", "random")

    def picture_shape(self, size: tuple[Any, Any] | None) -> tuple[Any, ...]:
        shape: Shape = size or (None, None)
        return (self.channels, *shape) if self.channels_first else (*shape, self.channels)

    @property
    def picture_padded_axes(self) -> tuple[int, ...]:
        return () if not self.is_padded else (1, 2) if self.channels_first else (0, 1)

    def window(self, picture: Size, draw: random.Random) -> Window:
        """Chooses the crop and the flip for an upright picture of this size."""
        flip = draw.random() < 0.5 and self.flip  # drawn first and always, so that the crop does not depend on flip=
        box, size = Box(0, 0, picture[1], picture[0]), self.canvas
        if size is None:
            size = picture
        elif self.crop == "random":
            box = geometry.random_box(picture, self.scale, self.ratio, draw)
        elif self.crop == "center":
            box = geometry.center_box(picture, size, self.crop_fraction)
        elif self.crop == "fit":
            size = geometry.fitting(picture, size)
        return Window(picture, box, size, flip)

    def render(self, picture: Picture, window: Window, out: Array) -> None:
        """Writes a window of a picture to `out`, which has the shape `picture_shape(window.size)`."""
        # Resize as stored, and turn only the result, which is smaller.
        turn = picture.turn
        box, size = turn.stored_box(window.box, window.picture), turn.size(window.size)
        # torchvision resizes after a random crop and before a central one, so only there do outside pixels count.
        read = with_margin(box, size, self.interpolation) if self.crop == "center" else box
        pixels, reduced = picture.pixels(read.top + read.height, min(box.height / size[0], box.width / size[1]))
        if reduced > 1:
            box, read = (Box(*(value / reduced for value in each)) for each in (box, read))
        resized = resize(pixels, box, read, size, self.interpolation)
        self._write(Turn(turn.swap, turn.mirror_x != window.flip, turn.mirror_y).view(resized), out)

    def _write(self, pixels: Array, out: Array) -> None:
        if self.normalize is False and not self.channels_first and pixels.strides[1] == self.channels:
            out[...] = pixels
            return
        # NumPy is several times faster on whole planes than with the channels as its inner loop.
        for channel in range(self.channels):
            plane = out[channel] if self.channels_first else out[..., channel]
            if self.normalize is False:
                plane[...] = pixels[..., channel]
            else:
                factor, offset = self._normalization
                np.add(pixels[..., channel].astype(np.float32) * factor[channel], offset[channel], out=plane)


def _is_size(size: Any) -> bool:
    sides = size if isinstance(size, Sequence) and len(size) == 2 else [size]
    return all(isinstance(side, numbers.Integral) and not isinstance(side, bool) and int(side) > 0 for side in sides)


def _is_range(pair: Any) -> bool:
    if not (isinstance(pair, Sequence) and len(pair) == 2 and all(isinstance(n, numbers.Real) for n in pair)):
        return False
    return bool(0 < pair[0] <= pair[1] < np.inf)
