"""Where in a recording a clip is taken."""

import math
import numbers
import random
from typing import Literal, get_args

from .._errors import InputError

Clip = Literal["start", "center", "random"]


def check_clip(owner: str, clip: object) -> None:
    if clip not in get_args(Clip):
        raise InputError(f'{owner}\'s clip= must be "start", "center" or "random", not {clip!r:.80}')


def check_positive(owner: str, name: str, value: object, *, whole: bool) -> None:
    is_number = isinstance(value, numbers.Integral if whole else numbers.Real) and not isinstance(value, bool)
    if not (is_number and 0 < float(value) < math.inf):  # type: ignore[arg-type]
        raise InputError(f"{owner}'s {name}= must be a {'whole ' * whole}number above 0, not {value!r:.80}")


def share_of(clip: Clip, draw: random.Random) -> float:
    """Returns how far the clip is from the earliest place to the latest: at least 0, and less than 1."""
    return draw.random() if clip == "random" else 0.5 if clip == "center" else 0.0


def first_of(share: float, total: int, wanted: int) -> int:
    """Returns the index at which a clip starts. Each possible one has an equal range of shares."""
    return int(share * (max(total - wanted, 0) + 1))
