"""Reads a PyTorch dataset as rows with named fields."""

import json
import sys
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...._arrays import is_json
from ...._client import JSON
from ...._errors import InputError, warn
from .. import hugging_face
from ..cells import is_tensor
from ..instances import is_instance
from ..rows import fields_of
from .randomness import FROZEN, REMEDY, check_repeats, generator_states
from .vision import Part, is_single_mask

_DATA = "torch.utils.data"
# A row is read again, to see if it is random, if it is among the first of its part or at every so many after those.
_FIRST_CHECKS, _CHECK_INTERVAL = 32, 100
_FOLDER_SCHEMA = pa.schema({"image": pa.binary(), "label": pa.int64(), "path": pa.string()})


def is_dataset(source: Any) -> bool:
    """Returns whether it is a PyTorch Dataset, or has only a length and indices like one."""
    if is_instance(source, "datasets", "IterableDataset"):  # it poses as PyTorch's
        return False
    is_map_style = hasattr(source, "__len__") and not hasattr(source, "__iter__")
    # Hugging Face's Dataset gets here after with_transform, which is often random.
    return is_map_style or is_instance(source, _DATA, "Dataset") or is_instance(source, "datasets", "Dataset")


class DatasetRows:
    """The rows of a dataset. Once they have been read, `describe` adds what they showed to their schema."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._parts = {id(part): Part(part) for part in _parts_of(dataset)}
        self._names: list[str] = []
        self._annotations: dict[str, JSON] = {}
        self._largest_label = -1
        self.shapes: dict[str, list[int | None]] = {}
        self._single_masks: set[str] | None = None  # the columns that are a Mask of (1, H, W) in every row

    def known_schema(self) -> pa.Schema | None:
        """Returns the schema of plain image folders, which then need no copy in a temporary file."""
        parts = self._parts.values()
        if not all(part.is_plain_folder and part.dataset.target_transform is None for part in parts):
            return None
        labels = [label for part in parts for _, label in part.dataset.samples]
        if not all(type(label) is int for label in labels):
            return None
        self._largest_label = max(labels, default=-1)
        return self.describe(_FOLDER_SCHEMA)

    def __iter__(self) -> Iterator[Any]:
        if is_instance(self._dataset, _DATA, "IterableDataset") or not hasattr(self._dataset, "__len__"):
            return self._iterate()
        return self._index()

    def _iterate(self) -> Iterator[Any]:
        (part,), states = self._parts.values(), generator_states()
        for number, row in enumerate(self._dataset):
            yield self._note(part, self._named(part, row, number))
        if generator_states() != states:  # it may only have shuffled, and it cannot be read twice to find out
            warn(f"the dataset drew random numbers, {FROZEN}; if it augments its rows, {REMEDY}")

    def _index(self) -> Iterator[Any]:
        length, counts = len(self._dataset), Counter[int]()
        for number in range(length):  # a dataset may never raise IndexError
            dataset, index = _locate(self._dataset, number)
            part, count = self._parts[id(dataset)], counts[id(dataset)]
            counts[id(dataset)] += 1
            row = self._read(part, index, number)
            if not isinstance(row, dict):
                yield row
                continue
            if count < _FIRST_CHECKS or count % _CHECK_INTERVAL == 0:
                check_repeats(partial(self._read, part, index, number), number, max(1, _FIRST_CHECKS // length))
            yield part.with_file(self._note(part, row), index)

    def _read(self, part: Part, index: int, number: int) -> Any:
        return self._named(part, part.read(index), number)

    def _named(self, part: Part, row: Any, number: int) -> Any:
        """Returns a row as a dict, or a frame as it is."""
        if hasattr(row, "__arrow_c_stream__") or is_instance(row, "pandas", "DataFrame"):
            return row
        if not isinstance(row, Mapping) and (is_tensor(row) or isinstance(row, str)):
            row = (row,)
        if not isinstance(row, tuple | list) or hasattr(row, "_fields") or not row:
            return dict(fields_of(row, number))
        self._names = self._names or part.names(row)
        if len(row) != len(self._names):
            raise InputError(
                f"row {number} has {len(row)} values, but the rows before it have {len(self._names)}; "
                "return dicts, whose keys may differ"
            )
        return dict(zip(self._names, row, strict=True))

    def _note(self, part: Part, row: Any) -> Any:
        if isinstance(row, dict):
            self._annotations |= part.annotations(row)
            self.shapes |= part.shapes(row)
            single = {name for name, value in row.items() if is_single_mask(value)}
            self._single_masks = single if self._single_masks is None else self._single_masks & single
            label: Any = row.get("label")
            label = label.tolist() if hasattr(label, "tolist") else label
            if isinstance(label, int):
                self._largest_label = max(self._largest_label, label)
        return row

    def squeeze_masks(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Turns masks of (1, H, W) into (H, W), unless they may be the masks of objects, one for each box."""
        has_boxes = any(mark["kind"] == "boxes" for mark in self._annotations.values())
        for name in () if has_boxes else self._single_masks or ():
            batch = batch.set_column(batch.schema.get_field_index(name), name, batch[name].flatten())
        return batch

    def describe(self, schema: pa.Schema) -> pa.Schema:
        """Adds the names of the classes, and marks the boxes and masks."""
        schema = self.squeeze_masks(pa.RecordBatch.from_pylist([], schema)).schema
        if "image" in schema.names:
            schema = pa.schema([_annotated(field, field.name, self._annotations) for field in schema])
        is_labelled = "label" in schema.names and pa.types.is_integer(schema.field("label").type)
        if is_labelled and (classes := self._classes()):
            return hugging_face.with_features(schema, {"label": {"_type": "ClassLabel", "names": classes}})
        return schema

    def _classes(self) -> Sequence[str] | None:
        found = {part.classes for part in self._parts.values()}
        if len(found - {None}) > 1:
            warn(
                "the joined datasets have different classes, so one label stands for several and gets no name; "
                "give them the same classes, or renumber their labels with target_transform="
            )
        classes = found.pop() if len(found) == 1 else None
        return classes if classes and self._largest_label < len(classes) else None


def _is_plain(dataset: Any, name: str) -> bool:
    """Returns whether it is a Subset or a ConcatDataset that passes rows on unchanged."""
    return (
        is_instance(dataset, _DATA, name) and type(dataset).__getitem__ is getattr(sys.modules[_DATA], name).__getitem__
    )


def _parts_of(dataset: Any) -> list[Any]:
    if _is_plain(dataset, "Subset"):
        return _parts_of(dataset.dataset)
    if _is_plain(dataset, "ConcatDataset"):
        return [part for member in dataset.datasets for part in _parts_of(member)]
    return [dataset]


def _locate(dataset: Any, index: Any) -> tuple[Any, Any]:
    """Returns the part that has a row, and the row's index in it."""
    if _is_plain(dataset, "Subset"):
        inner = dataset.indices[index]
        return _locate(dataset.dataset, inner.item() if isinstance(inner, np.generic) or is_tensor(inner) else inner)
    if _is_plain(dataset, "ConcatDataset"):
        index = range(len(dataset))[index]
        member = bisect_right(dataset.cumulative_sizes, index)
        return _locate(dataset.datasets[member], index - (dataset.cumulative_sizes[member - 1] if member else 0))
    return dataset, index


def _annotated(field: pa.Field, name: str, annotations: Mapping[str, JSON]) -> pa.Field:
    kind = field.type
    if is_json(kind) and (lost := [each for each in annotations if f"{each}.".startswith(f"{name}.")]):
        raise InputError(
            f"{name!r} differs between rows in its keys or its dimensions, so {lost[0]!r} could not follow a crop of "
            "the image; give it the same ones in every row, with empty arrays for a picture without objects"
        )
    if name in annotations:
        return field.with_metadata({"flightsrv.annotation": json.dumps(annotations[name])})
    if pa.types.is_large_list(kind):
        return field.with_type(pa.large_list(_annotated(kind.value_field, name, annotations)))
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct([_annotated(member, f"{name}.{member.name}", annotations) for member in kind]))
    return field
