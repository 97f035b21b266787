"""Opens image files: ordinary JPEG files with libjpeg-turbo, and all others with Pillow."""

import io
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._errors import InputError
from .decoding import Array
from .framing import Picture, Pixels
from .geometry import UPRIGHT, Size, Turn

_ORIENTATION = 0x0112
_FRAMES = (0xC0, 0xC1, 0xC2)  # baseline, extended and progressive
_APP1, _SCAN, _END = 0xE1, 0xDA, b"\xff\xd9"
_MAX_JPEG_PIXELS = 80_000_000  # Pillow checks larger ones against its limit
_MIN_REDUCED_WIDTH = 64  # below this, the size of the result does not tell simplejpeg which scale is meant
# libjpeg's smaller scales use another filter. If ours then shrinks this much more, the difference is about one level.
_SHRINK_AFTER_REDUCING = 1.5


def open_picture(file: Array, mode: str, exif: bool) -> tuple[Picture, Turn]:
    """Takes a file's bytes, or stored pixels. Also returns its EXIF orientation, which applies only under `exif`."""
    if file.ndim > 1:
        return Pixels(_in_mode(file, mode)), UPRIGHT
    data = bytearray(file.data)
    picture = _Jpeg.open(data, mode) or _with_pillow(data, mode)
    return picture if exif else replace(picture, turn=UPRIGHT), picture.turn


@dataclass(slots=True)
class _Jpeg:
    data: bytearray
    height_at: int
    mode: str
    size: Size
    turn: Turn
    has_end: bool

    @classmethod
    def open(cls, data: bytearray, mode: str) -> "_Jpeg | None":
        """Returns None unless the file is a JPEG of 8 bits, in gray or three colours."""
        at, frame, has_tags = 2, 0, False
        if not data.startswith(b"\xff\xd8"):
            return None
        while at + 10 < len(data) and data[at] == 0xFF and (marker := data[at + 1]) != _SCAN:
            frame, has_tags = at if marker in _FRAMES else frame, has_tags or marker == _APP1
            at += 2 + (data[at + 2] << 8 | data[at + 3])
        if not frame or data[at : at + 2] != b"\xff\xda":
            return None
        size = (data[frame + 5] << 8 | data[frame + 6], data[frame + 7] << 8 | data[frame + 8])
        if data[frame + 4] != 8 or data[frame + 9] not in (1, 3) or not 0 < math.prod(size) <= _MAX_JPEG_PIXELS:
            return None
        turn = _turn_of(_open(data)) if has_tags else UPRIGHT
        return cls(data, frame + 5, mode, size, turn, has_end=data.rfind(_END, at) >= 0)

    def pixels(self, bottom: float, shrink: float) -> tuple[Array, int]:
        import simplejpeg

        height, width = self.size
        reduced = 1
        while reduced < 8 and shrink >= 2 * reduced * _SHRINK_AFTER_REDUCING and width >= _MIN_REDUCED_WIDTH:
            reduced *= 2
        # No well-kept wheel decodes a region. But with a smaller height in the header, the decoder stops there.
        # The rows above must be parsed in any case, and that is most of their cost.
        rows = min(height, math.ceil(bottom) + 4 * reduced)  # a row's colours depend on the next few
        if not self.has_end:  # only decoding all of it tells whether pixels are missing too
            rows = height
        self._set_height(rows)
        shape = (-(-rows // reduced), -(-width // reduced), 3 if self.mode == "rgb" else 1)
        smallest = {"min_height": shape[0], "min_width": shape[1]} if reduced > 1 else {}
        pixels = np.empty(shape, np.uint8)
        try:
            simplejpeg.decode_jpeg(
                self.data if self.has_end else self.data + _END, self.mode, buffer=pixels, **smallest
            )
        except ValueError as error:
            # Stopping early is reported, after all pixels are written. strict=False would hide real damage too.
            if rows == height or "extraneous bytes before marker" not in str(error):
                self._set_height(height)  # Pillow reads rare kinds, or says what is wrong
                return _with_pillow(self.data, self.mode).array, 1
        return pixels, reduced

    def _set_height(self, rows: int) -> None:
        self.data[self.height_at : self.height_at + 2] = rows.to_bytes(2, "big")


def _open(data: Any) -> Any:
    import PIL.Image

    try:
        image = PIL.Image.open(io.BytesIO(data))
    except PIL.UnidentifiedImageError:
        found = f"it starts with {bytes(data[:16])!r}" if len(data) else "it is empty"
        raise ValueError(f"it is not in a format that Pillow reads; {found}") from None
    if image.format == "EPS":
        raise ValueError("it is a PostScript program, which is not run")
    return image


def _turn_of(image: Any) -> Turn:
    try:
        return Turn.of_exif(image.getexif().get(_ORIENTATION))
    except Exception:  # damaged tags do not harm the pixels
        return UPRIGHT


def _load(data: Any) -> tuple[Any, Turn, Turn]:
    """Returns the decoded image, its turn, and the turn that gives its pixels as they are stored."""
    image = _open(data)
    before = _turn_of(image) if image.format == "TIFF" else UPRIGHT  # Pillow turns these as it loads them
    image.load()
    return image, _turn_of(image) if before == UPRIGHT else before, before.inverse


def _with_pillow(data: Any, mode: str) -> Pixels:
    image, turn, to_stored = _load(data)
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):  # convert() would clip these
        pixels = _in_mode((np.asarray(image) >> 8).astype(np.uint8), mode)
    elif image.mode in ("I", "F"):
        raise InputError("its pixels have 32 bits, and no known range; scale them to 8 bits in a map")
    else:
        image.info.pop("transparency", None)  # alpha is dropped, so this would only cause a warning
        pixels = np.asarray(image.convert("RGB" if mode == "rgb" else "L")).reshape(image.height, image.width, -1)
    return Pixels(to_stored.view(pixels), turn)


def _in_mode(pixels: Array, mode: str) -> Array:
    import PIL.Image

    pixels = pixels.reshape(*pixels.shape[:2], -1)
    if pixels.shape[2] > 4:
        raise ValueError(f"its shape {pixels.shape} is not height, width and up to four channels")
    if pixels.shape[2] < 3:
        return pixels[..., :1] if mode == "gray" else np.repeat(pixels[..., :1], 3, axis=2)
    if mode == "gray":
        return np.asarray(PIL.Image.fromarray(pixels).convert("L"))[..., None]
    return pixels[..., :3]


def open_mask(file: Array, exif: bool = True) -> Pixels:
    """Returns a mask's ids, by the rules of the conversion's mode "index"."""
    if file.ndim > 1:
        return Pixels(file)
    image, turn, to_stored = _load(file)
    ids = np.asarray(image)
    if image.format in ("JPEG", "MPO"):
        raise InputError("it is a JPEG, which holds no exact ids; save the masks as PNG, or pass masks=False")
    if ids.ndim == 3:
        if ids.shape[2] >= 3 and (ids[..., :3] != ids[..., :1]).any():
            raise InputError("it has colours and no palette, so it holds no ids; map the colours to ids first")
        ids = ids[..., 0]
    if ids.dtype.kind == "f" or ids.min() < 0 or ids.max() > 255:
        raise InputError(
            'its values do not fit in uint8; convert the column with the decode= mode "index" and a wider type'
        )
    return Pixels(to_stored.view(ids.astype(np.uint8, copy=False)), turn if exif else UPRIGHT)
