"""What a dataset's attributes tell about its rows, by torchvision's conventions."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from ...._client import JSON
from ...._errors import InputError, NotFoundError
from ..instances import is_instance
from ..pillow import encode, is_image
from .names import names_of, numbered
from .objects import CocoObjects, VocObjects

_DATASETS = "torchvision.datasets"
_FILE_LISTS = ("samples", "_samples", "imgs", "images", "_images", "_image_files")
_TV_TENSORS = "torchvision.tv_tensors"
_TARGET_NAMES = {"category": "label", "segmentation": "mask", "semantic": "mask"}


class Part:
    """One dataset, which may be a part of a Subset or a ConcatDataset."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        getter = getattr(type(dataset), "__getitem__", None)
        # A subclass with a __getitem__ of its own may give the attributes another meaning.
        self._is_stock = _is_torchvision(getter)
        self._is_coco = self._is_stock and is_instance(dataset, _DATASETS, "CocoDetection")
        self._is_wrapped = hasattr(type(dataset), "__getattr__") and self._is_stock  # by wrap_dataset_for_transforms_v2
        self._objects = self._find_objects()
        self._has_clips = self._is_stock and hasattr(dataset, "video_clips")
        self._files = self._list_files() if self._is_stock and not self._has_clips else None
        target_types = getattr(dataset, "target_type", getattr(dataset, "_target_types", None))
        self._target_types: list[str] = target_types if self._is_stock and isinstance(target_types, list) else []
        self.is_plain_folder = (
            is_instance(dataset, _DATASETS, "DatasetFolder")
            and getter is sys.modules[_DATASETS].DatasetFolder.__getitem__
            and dataset.transform is None
            and _is_torchvision(dataset.loader)
        )

    def _find_objects(self) -> CocoObjects | VocObjects | None:
        """Returns None unless the targets are a detection dataset's, in a form that no transform has replaced."""
        dataset, transforms = self.dataset, getattr(self.dataset, "transforms", None)
        is_for_images = (
            is_instance(transforms, f"{_DATASETS}.vision", "StandardTransform") and not dataset.target_transform
        )
        if not self._is_stock or not (self._is_wrapped or is_for_images or not transforms):
            return None
        if self._is_coco:
            return CocoObjects(dataset)
        return VocObjects() if is_instance(dataset, _DATASETS, "VOCDetection") else None

    def _list_files(self) -> Sequence[Any] | None:
        dataset = self.dataset
        if self._is_coco:
            return [os.path.join(dataset.root, dataset.coco.imgs[id]["file_name"]) for id in dataset.ids]
        for name in _FILE_LISTS:
            if isinstance(listed := getattr(dataset, name, None), list) and len(listed) == len(dataset):
                files = [entry[0] if isinstance(entry, tuple | list) else entry for entry in listed]
                return files if all(isinstance(file, str | PurePath) for file in files) else None
        return None

    def read(self, index: int) -> Any:
        """Returns a row as the dataset gives it, except that a plain folder's file is not decoded."""
        if not self.is_plain_folder:
            return self._with_targets(self._item(index))
        path, label = self.dataset.samples[index]
        try:
            with open(path, "rb") as file:
                return file.read(), (self.dataset.target_transform or (lambda label: label))(label)
        except FileNotFoundError:
            raise NotFoundError(f"the dataset lists {path}, which is missing; make the dataset again") from None

    def _item(self, index: int) -> Any:
        try:
            return self.dataset[index]
        except OSError as error:
            if self._files is None or error.errno:  # Pillow's errors for a damaged file have no number
                raise
            remedy = "replace the damaged file, or leave its row out with a Subset"
            if is_instance(self.dataset, _DATASETS, "ImageFolder"):
                remedy = (
                    "replace or delete the file, or make the ImageFolder without transform= and loader=, pass "
                    'on_error="skip", and resize as you read, with decode={"image": flightsrv.Image(224)}'
                )
            raise InputError(f"the dataset itself failed to load {self._files[index]} ({error}); {remedy}") from error

    def _with_targets(self, row: Any) -> Any:
        if len(self._target_types) > 1 and isinstance(row[1], tuple):
            return row[0], *row[1]
        if self._objects and len(row) == 2 and self._objects.fits(row[1]):
            return row[0], self._objects.arrange(row[1])
        return row

    def names(self, row: Sequence[Any]) -> list[str]:
        if len(self._target_types) > 1 and len(row) == 1 + len(self._target_types):
            return numbered(["image", *(_TARGET_NAMES.get(kind, kind) for kind in self._target_types)])
        if self._has_clips:
            return ["video", "audio", "label"]
        names = names_of(row, is_instance(self.dataset, _DATASETS, "VisionDataset"))
        return ["image", *names[1:]] if self.is_plain_folder else names

    def with_file(self, row: dict[str, Any], index: int) -> dict[str, Any]:
        """Adds the path of the row's file, and takes the image from that file if it is unchanged."""
        if self._files is None:
            return row
        file = self._files[index]
        if is_image(row.get("image")):
            row["image"] = encode(row["image"], file)
        return row | {"path": PurePath(os.path.relpath(file, self.dataset.root)).as_posix()}

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The name of each label, unless a transform may have changed the labels."""
        is_binary = self._target_types == ["binary-category"]
        classes = getattr(self.dataset, "bin_classes" if is_binary else "classes", None)
        if getattr(self.dataset, "target_transform", None) or not isinstance(classes, list | tuple | np.ndarray):
            return None
        numbers = getattr(self.dataset, "class_to_idx", None)
        if isinstance(numbers, Mapping) and all(isinstance(name, str) and name in numbers for name in classes):
            if sorted(numbers[name] for name in classes) != list(range(len(classes))):
                return None
            classes = sorted(classes, key=numbers.__getitem__)
        # ImageNet has a tuple of synonyms for each class.
        return tuple(", ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in classes)

    def shapes(self, row: Mapping[str, Any]) -> dict[str, list[int | None]]:
        """Returns the shapes to declare, by their dotted names."""
        shape = self._objects.polygon_shape(row.get("target")) if isinstance(self._objects, CocoObjects) else None
        return {"target.polygons": shape} if shape else {}

    def annotations(self, row: Mapping[str, Any]) -> dict[str, JSON]:
        """Returns the fields of a row that belong to its image, by their dotted names."""
        found = {name: mark for column, cell in row.items() for name, mark in _marks(column, cell)}
        if self._objects and not self.dataset.transforms:  # a transform may have moved the picture without them
            found |= {f"target.{key}": mark for key, mark in self._objects.marks.items()}
        return found


def is_single_mask(value: Any) -> bool:
    return is_instance(value, _TV_TENSORS, "Mask") and value.shape[:-2] == (1,)


def _marks(name: str, value: Any) -> Iterator[tuple[str, JSON]]:
    if isinstance(value, Mapping):
        for key, member in value.items():
            yield from _marks(f"{name}.{key}", member)
    elif isinstance(value, list | tuple) and value:
        yield from _marks(name, value[0])
    elif is_instance(value, _TV_TENSORS, "BoundingBoxes") and value.shape[-1] == 4:
        yield name, {"kind": "boxes", "format": value.format.name.lower()}
    elif is_instance(value, _TV_TENSORS, "KeyPoints"):
        yield name, {"kind": "points"}
    elif is_instance(value, _TV_TENSORS, "Mask") or (name == "mask" and is_image(value)):
        yield name, {"kind": "mask"}


def _is_torchvision(function: object) -> bool:
    return str(getattr(function, "__module__", "")).startswith("torchvision.")
