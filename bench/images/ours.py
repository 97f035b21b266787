"""flightsrv's ways of loading images."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.images.contender import BATCH_SIZE, CORES, PHOTOS, SIDE, Contender, Copy, Loader, timed_copy

SHRUNK_SIDE = 256


def convert(folder: Path) -> tuple[Any, Copy]:
    import flightsrv

    return timed_copy(lambda cache: flightsrv.make_converter(PHOTOS, cache=cache), folder)


def shrink(folder: Path, **options: Any) -> tuple[Any, Copy]:
    data, _ = convert(folder)
    return timed_copy(lambda _: data.shrink("image", side=SHRUNK_SIDE, **options), folder)


def _open(data: Any, **options: Any) -> Loader:
    loader = data.make_torch_dataloader(batch_size=BATCH_SIZE, **options)
    return lambda: ((batch["image"], batch["label"]) for batch in loader)


def open_decoding(data: Any) -> Loader:
    import flightsrv

    return _open(data, decode={"image": flightsrv.Image(SIDE, crop="random", flip=True)})


def open_pillow(data: Any, workers: int) -> Loader:
    from PIL import Image
    from torchvision.transforms import v2

    augment = v2.Compose([v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()])

    def decode(row: dict[str, Any]) -> dict[str, Any]:
        return row | {"image": np.asarray(augment(Image.open(io.BytesIO(row["image"])).convert("RGB")))}

    return _open(data, row_transform=decode, num_workers=workers, persistent_workers=True)


OURS = [
    Contender("flightsrv", "flightsrv", open_decoding, [{}], convert, target=1.5),
    Contender("flightsrv, shrunk JPEGs", "flightsrv", open_decoding, [{}], shrink, same_files=False, target=3.5),
    Contender(
        "flightsrv, shrunk raw",
        "flightsrv",
        open_decoding,
        [{}],
        partial(shrink, format="raw"),
        same_files=False,
        target=6,
    ),
    Contender("flightsrv, Pillow in `row_transform`", "flightsrv", open_pillow, [{"workers": CORES}], convert),
]
