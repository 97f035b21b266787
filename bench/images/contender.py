"""What an image loader must deliver, and how it is timed and checked in its own process."""

import gc
import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import photos
from bench.workloads import DATA

PHOTOS = DATA / "photos"
SIDE, BATCH_SIZE = 224, 64
BATCHES = photos.FILES // BATCH_SIZE
CORES = os.cpu_count() or 1

# Each call gives a new epoch, as pairs of tensors: images with their channels last, and labels.
Loader = Callable[[], Iterable[Sequence[Any]]]
Settings = dict[str, Any]


@dataclass(frozen=True)
class Copy:
    """What it cost to write the files in a loader's own format."""

    seconds: float
    size: int


@dataclass(frozen=True)
class Contender:
    name: str
    package: str
    open: Callable[..., Loader]  # takes what `prepare` made, and one of the settings as keywords
    settings: list[Settings]
    prepare: Callable[[Path], tuple[Any, Copy]] | None = None  # takes an empty folder; without it, `open` gets PHOTOS
    same_files: bool = True  # or else it reads smaller copies
    target: float | None = None


def folder_size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def timed_copy(write: Callable[[Path], Any], folder: Path) -> tuple[Any, Copy]:
    size, began = folder_size(folder), time.perf_counter()
    made = write(folder)
    return made, Copy(time.perf_counter() - began, folder_size(folder) - size)


class Runner:
    """Lives in the contender's process. A request is the name of a method and its arguments."""

    loader: Loader

    def __init__(self, contender: Contender) -> None:
        self.contender = contender
        self.source: Any = PHOTOS
        self.last_order: list[int] = []

    def __call__(self, request: tuple[Any, ...]) -> Any:
        return getattr(self, request[0])(*request[1:])

    def prepare(self, folder: Path) -> Copy | None:
        if self.contender.prepare is None:
            return None
        self.source, copy = self.contender.prepare(folder)
        return copy

    def tune(self) -> list[float]:
        """Returns the rate of one epoch with each of the settings, and keeps the fastest loader, now warmed up."""
        if len(self.contender.settings) > 1:  # or the first of them would pay for loading the libraries
            next(iter(self.contender.open(self.source, **self.contender.settings[0])()))
            gc.collect()
        rates: list[float] = []
        for settings in self.contender.settings:
            loader, self.last_order = self.contender.open(self.source, **settings), []
            rates.append(photos.FILES / self._time_epoch(loader))
            if rates[-1] > max(rates[:-1], default=0):
                self.loader = loader
            del loader
            gc.collect()  # ends the slower loader's workers
        self.last_order = []
        return rates

    def rate(self, min_seconds: float) -> float:
        """Times whole epochs, so that nothing is prefetched before the clock starts or after it stops."""
        epochs, seconds = 1, self._time_epoch(self.loader)
        while seconds < min_seconds:
            epochs, seconds = epochs + 1, seconds + self._time_epoch(self.loader)
        return epochs * photos.FILES / seconds

    def _time_epoch(self, loader: Loader) -> float:
        import torch

        order: list[int] = []
        sample: list[Any] = []
        began = time.perf_counter()
        for images, labels in loader():
            if images.shape != (BATCH_SIZE, SIDE, SIDE, 3) or images.dtype != torch.uint8 or not images.is_contiguous():
                raise RuntimeError(f"a batch is {images.dtype} of {images.shape}, with the strides {images.stride()}")
            order += labels.flatten().tolist()
            sample.append(images.numpy()[len(sample) % BATCH_SIZE, ::8, ::8].copy())
        seconds = time.perf_counter() - began
        check_epoch(order, self.last_order, sample)
        self.last_order = order
        return seconds


def check_epoch(order: list[int], last_order: list[int], sample: list[Any]) -> None:
    """`order` has the epoch's labels, and `sample` has some pixels of one image from each batch."""
    stored = np.repeat(np.arange(photos.CLASSES), photos.FILES_PER_CLASS).tolist()
    if sorted(order) != stored:
        raise RuntimeError("an epoch does not have each file's label once")
    if order in (stored, last_order):
        raise RuntimeError("an epoch was not shuffled anew")
    if any((image == image[0, 0]).all() for image in sample):
        raise RuntimeError("an image has only one colour")
    if len({image.tobytes() for image in sample}) < len(sample):
        raise RuntimeError("two batches have the same pixels")
