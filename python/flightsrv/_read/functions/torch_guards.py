"""Keeps PyTorch and torchvision from giving a row transform wrong pixels without an error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ..._errors import InputError
from .reachable import reachable

_TAKE_ARRAYS = ("Compose", "Identity", "Lambda", "ToImage", "ToPILImage", "ToTensor")  # among torchvision's transforms


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Sums depend on the number of threads, and a DataLoader's workers have one."""
    torch: Any = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else 1
    if threads > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)


@contextmanager
def refusing_ignored_images(function: Callable[..., Any]) -> Iterator[None]:
    """torchvision's v2 transforms return NumPy arrays and bytes as they are, so nothing would be augmented."""

    def check(transform: Any, inputs: tuple[Any, ...]) -> None:
        values = [v for value in inputs for v in (value.values() if isinstance(value, dict) else [value])]
        is_ignored = any(isinstance(v, bytes) or (isinstance(v, np.ndarray) and v.ndim > 1) for v in values)
        if is_ignored and not any(hasattr(v, "detach") or hasattr(v, "getbands") for v in values):
            raise InputError(
                f"torchvision's {type(transform).__name__} takes neither NumPy arrays nor files; "
                'pass decode={"image": flightsrv.Image(pil=True)} for Pillow images, or start with v2.ToImage()'
            )

    with ExitStack() as hooks:
        for _, value in reachable(function) if "torchvision" in sys.modules else ():
            kind = type(value)
            is_transform = str(kind.__module__).startswith("torchvision.transforms") and hasattr(kind, "forward")
            if is_transform and kind.__name__ not in _TAKE_ARRAYS:
                hooks.enter_context(value.register_forward_pre_hook(check))
        yield
