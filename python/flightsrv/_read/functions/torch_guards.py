"""Keeps PyTorch and torchvision from giving a user's function wrong pixels without an error."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ..._arrays import flatten
from ..._errors import InputError

_PASS_ON = ("Compose", "Identity", "Lambda")
_CONVERTERS = ("ToImage", "ToPILImage", "ToTensor")
_WRAP = "wrap masks in tv_tensors.Mask and boxes in tv_tensors.BoundingBoxes, or leave the crop and flip to decode="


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
def checking_torchvision() -> Iterator[None]:
    """torchvision's v2 transforms return NumPy arrays and bytes as they are, so those would not be augmented."""
    thread = threading.get_ident()

    def check(module: Any, inputs: tuple[Any, ...]) -> None:
        if threading.get_ident() == thread and type(module).__module__.startswith("torchvision.transforms.v2"):
            _check_inputs(type(module), [value for _, value in flatten(inputs)])

    with ExitStack() as stack:
        if "torchvision" in sys.modules:
            stack.enter_context(sys.modules["torch"].nn.modules.module.register_module_forward_pre_hook(check))
        yield


def _check_inputs(transform: type, values: list[Any]) -> None:
    name, shapes = transform.__name__, [v.shape for v in values if isinstance(v, np.ndarray) and v.ndim > 1]
    has_picture = any(hasattr(value, "detach") or hasattr(value, "getbands") for value in values)
    if name in _PASS_ON:
        return
    if name in _CONVERTERS:
        if any(len(shape) == 2 for shape in shapes) and (has_picture or any(len(shape) == 3 for shape in shapes)):
            raise InputError(f"torchvision's {name} would make images of the masks and boxes too; {_WRAP}")
        if any(len(shape) == 3 and shape[0] in (1, 3) and shape[2] > 4 for shape in shapes):
            raise InputError(f"torchvision's {name} takes arrays with their channels last; leave out channels_first=")
    elif not has_picture and (shapes or any(isinstance(value, bytes) for value in values)):
        raise InputError(
            f"torchvision's {name} takes neither NumPy arrays nor files; give it tensors, or for a row_transform pass "
            'decode={"image": flightsrv.Image(pil=True)}'
        )
    elif shapes and transform.__module__.endswith("_geometry"):
        raise InputError(f"torchvision's {name} would move the image, but not the NumPy arrays beside it; {_WRAP}")
