"""Names the values of a row that is a tuple, by what they are."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..cells import as_numpy, is_tensor
from ..instances import is_instance
from ..pillow import is_image

_TV_TENSORS = {"Image": "image", "Video": "video", "Mask": "mask", "BoundingBoxes": "boxes", "KeyPoints": "points"}


def names_of(row: Sequence[Any], is_vision: bool) -> list[str]:
    first, *others = row
    names = [_tv_name(first) or _input_name(first, is_vision)]
    for place, value in enumerate(others, 1):
        image = first if names[0] == "image" else None
        names.append(_tv_name(value) or _target_name(value, image, place == len(others)))
    return numbered(names)


def numbered(names: Sequence[str]) -> list[str]:
    """Makes names unique, as in `image` and `image_2`."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return unique


def _tv_name(value: Any) -> str | None:
    return next(
        (name for kind, name in _TV_TENSORS.items() if is_instance(value, "torchvision.tv_tensors", kind)), None
    )


def _input_name(value: Any, is_vision: bool) -> str:
    if isinstance(value, str):
        return "text"
    shape: Sequence[int] = getattr(value, "shape", ())
    has_channels = len(shape) == 3 and (is_vision or bool({shape[0], shape[-1]} & {1, 3}))
    return "image" if is_image(value) or has_channels else "input"


def _target_name(value: Any, image: Any, is_last: bool) -> str:
    if is_image(value):
        # Two gray pictures and then a label are a pair, not a picture and its mask.
        is_like_input = not is_last and value.mode == getattr(image, "mode", None)
        is_mask = image is not None and len(value.getbands()) == 1 and value.mode != "F" and not is_like_input
        return "mask" if is_mask else "target" if is_last and image is not None else "image"
    if isinstance(value, str):
        return "text"
    if isinstance(value, int | np.integer | np.bool_):
        return "label"
    if is_tensor(value) and (array := as_numpy(value)).dtype.kind in "biu":
        if array.ndim == 0:
            return "label"
        if image is not None and array.shape[:-2] in ((), (1,)) and array.shape[-2:] in _sizes(image):
            return "mask"
    return "target" if is_last else _input_name(value, False)


def _sizes(image: Any) -> list[tuple[int, ...]]:
    """Returns what an image's height and width may be, since its channels may come first or last."""
    return [image.size[::-1]] if is_image(image) else [tuple(image.shape[:2]), tuple(image.shape[-2:])]
