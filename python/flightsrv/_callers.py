"""Tells from the stack what a framework is doing, where it has no way to say.

If a framework renames these functions, the answers become no, and only a safeguard is lost.
"""

import inspect
from collections.abc import Iterator
from types import FrameType


def _frames_of(package: str) -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        if str(frame.f_globals.get("__name__")).startswith(package):
            yield frame
        frame = frame.f_back


def keras_is_peeking() -> bool:
    """Keras drops the batches that it builds a model from. They may be the last of a resumed epoch."""
    return any(frame.f_code.co_name in ("_symbolic_build", "get_tf_dataset") for frame in _frames_of("keras."))


def keras_is_asking() -> bool:
    return any(_frames_of("keras."))


def loader_batches_again() -> bool:
    return any(frame.f_locals.get("auto_collation") for frame in _frames_of("torch.utils.data._utils.fetch"))
