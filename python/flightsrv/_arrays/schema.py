"""The schema that users see: a name, a dtype and a shape for each array of a batch."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from .._client import JSON
from .._errors import InputError, printable, suggest
from .containers import Shape
from .json_values import is_json

ArrayLayout = Literal["dense", "padded", "ragged", "sparse"]

VALID = "_valid"
SEED = "_seed"
LENGTH = "_length"
SEGMENTS = "_segment_ids"
INDEXES = ("_row", "_source", "_row_length", "_source_length")  # in packed rows, the indexes are lists and have lengths


@dataclass(frozen=True)
class Annotation:
    """Says that a field belongs to the row's image, and so is cropped and flipped with it."""

    kind: str
    """ "boxes", "points" or "mask"."""
    format: str | None = None
    """For boxes: "xywh", "xyxy" or "cxcywh"."""
    normalized: bool = False
    """Whether coordinates are fractions of the picture's size, not pixels."""
    upright: bool = False
    """Whether they are known to refer to the picture after its EXIF orientation is applied."""
    pairs: Sequence[Sequence[int]] = ()
    """For points: the indexes of those that change places in a flip."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "pairs", tuple(map(tuple, self.pairs)))  # so that it can be hashed


@dataclass(frozen=True)
class Field:
    """One array of a batch. A field of a struct has a dotted name, such as `objects.box`."""

    name: str
    dtype: str
    shape: Shape
    """One row's dimensions, with None where rows differ."""
    numpy_dtype: np.dtype[Any]
    _: KW_ONLY
    max_shape: tuple[int, ...] | None = None
    mean_length: float | None = None
    """The mean size of a row's first dimension, over the stored rows that are not null."""
    nulls: int = 0
    layout: ArrayLayout = "dense"
    classes: Sequence[Any] | None = None
    """The name of each value of a label."""
    filler: int | None = None
    """The default value for padding and packing, such as a tokenizer's pad id."""
    annotation: Annotation | None = None

    @property
    def batch_shape(self) -> Shape:
        return (None, *self.shape)


class Schema(Mapping[str, Field]):
    """Fields by name, in order."""

    def __init__(self, fields: Iterable[Field]) -> None:
        self._fields: dict[str, Field] = {}
        for field in fields:
            if self._fields.setdefault(field.name, field) is not field:
                raise InputError(f"two arrays would be named {field.name!r}; rename a column, or leave it out")

    def __getitem__(self, name: str) -> Field:
        if name not in self._fields:
            raise KeyError(f"no field is named {name!r}; {suggest(name, self)}")
        return self._fields[name]

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        names = {name: name if name.isprintable() else repr(name) for name in self}
        name_width = max(map(len, names.values()), default=0)
        dtype_width = max((len(field.dtype) for field in self.values()), default=0)
        lines = [
            f"{names[name]:<{name_width}}  {field.dtype:<{dtype_width}}  {field.batch_shape}"
            + (f" {field.layout}" if field.layout != "dense" else "")
            + (f", at most {(None, *field.max_shape)}" if field.max_shape else "")
            + (f", {field.nulls:,} null" if field.nulls else "")
            for name, field in self.items()
        ]
        if len(lines) > 40:
            lines[20:-10] = [f"… {len(lines) - 30:,} more"]
        return "\n".join(map(printable, lines))


def is_within(field: str, name: str) -> bool:
    """Returns whether `name` is the field itself, or a struct that contains it."""
    return f"{field}.".startswith(f"{name}.")


def expand(names: Iterable[str], known: Iterable[str], option: str) -> list[str]:
    """Returns the fields that an option names. A struct's name stands for all of its fields."""
    keys = dict.fromkeys(known)
    found = []
    for name in names:
        matches = [name] if name in keys else [key for key in keys if str(key).startswith(f"{name}.")]
        if not matches:
            raise InputError(f"{option} names {name!r}, which is not a field; {suggest(name, map(str, keys))}")
        found += matches
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class Leaf:
    """A field, and where its values are in a served batch."""

    field: Field
    column: str
    members: tuple[int, ...]  # the index to follow in each struct on the way down
    kind: pa.DataType  # of the values
    padded: bool = False  # by the server, so all rows of a batch have one shape
    in_list: bool = False  # its column is a list of structs


def leaves_of(schema: pa.Schema, columns: list[JSON]) -> list[Leaf]:
    """Flattens a served schema. The lists around a struct become dimensions of each of its fields."""
    described = {column["name"]: column for column in columns}
    leaves = []
    for field in schema:
        metadata = field.metadata or {}
        rank = len(json.loads(metadata.get(b"flightsrv.shape", b"[]")))
        for leaf in _walk(field, described.get(field.name, {}), (), (), (), ()):
            padded = b"flightsrv.padded" in metadata and None not in leaf.field.shape[rank:]
            leaves.append(replace(leaf, padded=padded, in_list=rank == 1 and bool(leaf.members)))
    return leaves


def _walk(
    field: pa.Field, described: JSON, names: tuple[str, ...], members: tuple[int, ...], shape: Shape, bounds: Any
) -> Iterator[Leaf]:
    metadata, nulls = field.metadata or {}, described.get("nulls", 0)
    own = json.loads(metadata.get(b"flightsrv.shape", b"[]"))
    names, shape = (*names, field.name), (*shape, *own)
    bounds = (*bounds, *json.loads(metadata.get(b"flightsrv.max_shape", json.dumps(own))))
    kind = field.type
    if size := metadata.get(b"flightsrv.sparse_size"):
        kind, name = kind.field("values").type.value_type, ".".join(names)
        sparse = Field(name, _dtype_name(kind), (int(size),), _numpy_dtype(kind), nulls=nulls, layout="sparse")
        yield Leaf(sparse, names[0], (*members, 1), kind)
        return
    while not is_json(kind) and _is_wrapper(kind):
        kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind.value_type
    if pa.types.is_map(kind):
        children, shape, bounds = [kind.key_field, kind.item_field], (*shape, None), (*bounds, None)
    elif pa.types.is_struct(kind):
        children = list(kind)
    else:
        max_shape = bounds if None in shape and None not in bounds else None
        classes = tuple(json.loads(metadata.get(b"flightsrv.classes", b"[]"))) or None
        filler = json.loads(metadata.get(b"flightsrv.filler", b"null"))
        plain = Field(".".join(names), _dtype_name(kind), shape, _numpy_dtype(kind), nulls=nulls, filler=filler)
        if mark := metadata.get(b"flightsrv.annotation"):
            plain = replace(plain, annotation=Annotation(**json.loads(mark)))
        histograms = [h for h in described.get("lengths", ()) if h["dim"] == 0 and len(shape) == len(own)]
        mean = histograms[0]["sum"] / sum(histograms[0]["counts"]) if histograms else shape[0] if shape else None
        yield Leaf(replace(plain, max_shape=max_shape, mean_length=mean, classes=classes), names[0], members, kind)
        return
    inner = described.get("fields") or [{}] * len(children)
    for i, child in enumerate(children):
        yield from _walk(child, inner[i], names, (*members, i), shape, bounds)


def _is_wrapper(kind: pa.DataType) -> bool:
    return bool(isinstance(kind, pa.BaseExtensionType) or pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind))


def _dtype_name(kind: pa.DataType) -> str:
    if is_json(kind):
        return "json"
    if pa.types.is_floating(kind):
        return f"float{kind.bit_width}"
    return f"date{kind.bit_width}" if pa.types.is_date(kind) else str(kind)


def _numpy_dtype(kind: pa.DataType) -> np.dtype[Any]:
    types = pa.types
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return np.dtype(_dtype_name(kind))
    if types.is_timestamp(kind):
        return np.dtype(f"datetime64[{kind.unit}]")
    if types.is_date(kind):
        return np.dtype("datetime64[D]" if types.is_date32(kind) else "datetime64[ms]")
    if types.is_time(kind) or types.is_duration(kind):
        return np.dtype(f"timedelta64[{kind.unit}]")
    return np.dtype(np.float64 if types.is_null(kind) else object)
