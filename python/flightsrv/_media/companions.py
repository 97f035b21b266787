"""Finds the columns that belong to an image: its masks, boxes and points, and its declared size."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from .._arrays import Annotation, Field, Schema, expand
from .._errors import InputError
from .image import Image

Kind = Literal["masks", "boxes", "points"]

_KINDS: dict[Kind, str] = {"masks": "mask", "boxes": "boxes", "points": "points"}  # by option, as they are marked
_USUAL_NAMES = {
    "masks": {"mask", "masks", "seg", "segmentation", "annotation", "trimap", "depth"},
    "boxes": {"box", "boxes", "bbox", "bboxes", "bndbox"},
    "points": {"keypoints", "points", "landmarks", "polygons", "segmentation"},
}
_PICTURE_NAMES = {"image", "img", *_USUAL_NAMES["masks"]}
_CORNERS = [("xmin", "ymin", "xmax", "ymax"), ("x_min", "y_min", "x_max", "y_max"), ("x1", "y1", "x2", "y2")]


@dataclass
class Companions:
    masks: list[str] = field(default_factory=list)
    coordinates: dict[str, Annotation] = field(default_factory=dict)  # the boxes and the points
    per_box: dict[str, list[str]] = field(default_factory=dict)  # for boxes that may be dropped, what goes with them
    stacks: list[str] = field(default_factory=list)  # the masks that have a first axis of objects
    size: tuple[str, ...] = ()  # the fields of the declared height and width
    unclear: dict[str, str] = field(default_factory=dict)  # fields that look like annotations, each with a remedy

    def __bool__(self) -> bool:
        return bool(self.masks or self.coordinates)

    @property
    def changed(self) -> list[str]:
        labels = (name for names in self.per_box.values() for name in names)
        return list(dict.fromkeys([*self.masks, *self.coordinates, *labels]))

    def narrowed(self, needed: Collection[str]) -> "Companions":
        """Returns those that the needed fields depend on."""
        per_box = {
            boxes: [name for name in labels if name in needed]
            for boxes, labels in self.per_box.items()
            if any(name in needed for name in (boxes, *labels))
        }
        return Companions(
            [name for name in self.masks if name in needed],
            {name: mark for name, mark in self.coordinates.items() if name in needed or name in per_box},
            per_box,
            self.stacks,
            self.size,
            {name: remedy for name, remedy in self.unclear.items() if name in needed},
        )

    def check_is_clear(self) -> None:
        for name, remedy in self.unclear.items():
            raise InputError(f"column {name!r} looks like an annotation, which would no longer fit the image; {remedy}")


def find_companions(images: Mapping[str, Image], schema: Schema, decoded: Collection[str]) -> dict[str, Companions]:
    """`decoded` has the fields of all files that are decoded in their own right."""
    named = {column: {kind: _named(image, kind, schema) for kind in _KINDS} for column, image in images.items()}
    claims = [*decoded, *(name for kinds in named.values() for names in kinds.values() for name in names)]
    if twice := next((name for name in claims if claims.count(name) > 1), None):
        raise InputError(f"column {twice!r} is named twice among the images and their annotations; name it once")
    free = [field for field in schema.values() if field.name not in claims]
    has_main = "image" in schema or "image.bytes" in schema
    found = {}
    for column, image in images.items():
        companions = found[column] = Companions()
        owns_the_rest = column == "image" or not has_main
        for kind, names in named[column].items():
            if owns_the_rest and getattr(image, kind) is not False:
                marked = [field.name for field in free if _is_marked(field, kind)]
                if marked and not has_main and len(images) > 1:
                    raise InputError(f"column {marked[0]!r} belongs to one of the images; give that one {kind}=")
                names = [*names, *marked]
                if getattr(image, kind) is None:
                    companions.unclear |= _look_alikes([field for field in free if not _is_any_marked(field)], kind)
            for name in names:
                _add(companions, kind, schema[name], image)
        _check_options_apply(companions, image)
        companions.per_box = dict(_per_box(companions, image, schema))
        for prefix in (f"{column}_", *[""] * owns_the_rest):
            if all(_is_number(schema.get(prefix + side)) for side in ("height", "width")):
                companions.size = companions.size or (f"{prefix}height", f"{prefix}width")
    return found


def file_field(name: str, schema: Schema, option: str) -> Field:
    """Returns the field of a column's files. Hugging Face stores each in a struct with its path."""
    if f"{name}.bytes" in schema and name not in schema:
        return schema[f"{name}.bytes"]
    if (names := expand([name], schema, option)) != [name]:
        raise InputError(f"{option} names the struct {name!r}; name one of its fields, such as {names[0]!r}")
    return schema[name]


def is_file(field: Field) -> bool:
    return "binary" in field.dtype and not field.shape


def is_pixels(field: Field) -> bool:
    return field.dtype == "uint8" and len(field.shape) > 1 and field.shape[2:] in [(), (1,), (2,), (3,), (4,)]


def is_picture(field: Field) -> bool:
    """Returns whether a field holds images or masks that differ in height and width."""
    has_channels = len(field.shape) == 3 and any(size in (1, 3, 4) for size in field.shape[::2])
    return field.shape.count(None) == 2 and (has_channels or is_pixels(field) or looks_like(field, "masks"))


def keeps_lengths(fields: Collection[Field]) -> set[str]:
    """Returns the stored fields whose filler a model could take for pixels or for objects."""
    boxes = [f.name for f in fields if f.annotation or (f.shape == (None, 4) and looks_like(f, "boxes"))]
    structs = tuple(name.rpartition(".")[0] + "." for name in boxes if "." in name)
    pictures = [f.name for f in fields if is_picture(f) and (len(f.shape) == 3 or _last_word(f) in _PICTURE_NAMES)]
    return {f.name for f in fields if f.name in pictures or f.name in boxes or f.name.startswith(structs)}


def looks_like(field: Field, kind: Kind) -> bool:
    word, is_numeric = _last_word(field), field.numpy_dtype.kind in "biuf"
    if is_file(field):
        return kind == "masks" and word in _USUAL_NAMES[kind]
    if word not in _USUAL_NAMES[kind] or not (is_numeric or field.dtype == "json"):
        return False
    if word == "segmentation" and (field.numpy_dtype.kind in "fO") != (kind == "points"):  # polygons have fractions
        return False
    if kind == "masks":
        return len(field.shape) > 1 and "attention" not in field.name
    return bool(field.shape) or not is_numeric


def _last_word(field: Field) -> str:
    """Ignores Hugging Face's struct, and the extension in a WebDataset's names."""
    return re.split("[._]", field.name.lower().removesuffix(".bytes").removesuffix(".png"))[-1]


def check_is_no_mask(field: Field, image: Image, remedy: str) -> None:
    if image.masks is not False and _is_marked(field, "masks"):
        raise InputError(
            f"column {field.name!r} holds masks, whose ids would be blended; {remedy}, since masks follow their image "
            "by themselves, or pass masks=False to treat it as a picture"
        )


def _look_alikes(fields: list[Field], kind: Kind) -> dict[str, str]:
    leave = f"or pass {kind}=False to leave it as it is"
    with_format = ' and its box_format=, such as "xywh"' * (kind == "boxes")
    found = {
        f.name: f"pass {kind}={f.name.removesuffix('.bytes')!r}{with_format}, {leave}"
        for f in fields
        if looks_like(f, kind)
    }
    names = {field.name.lower(): field.name for field in fields}
    for corners in _CORNERS if kind == "boxes" else ():
        for prefix in [name.removesuffix(corners[0]) for name in names if name.endswith(corners[0])]:
            if all(prefix + corner in names for corner in corners):
                parts = [names[prefix + corner] for corner in corners]
                remedy = f'convert with stack={ {"box": parts} }, boxes="box" and box_format="xyxy", {leave}'
                found |= dict.fromkeys(parts, remedy)
    return found


def _named(image: Image, option: str, schema: Schema) -> list[str]:
    names = getattr(image, option) or []
    return [file_field(name, schema, f"{option}=").name for name in ([names] if isinstance(names, str) else names)]


def _is_marked(field: Field, kind: Kind) -> bool:
    if field.annotation:
        return field.annotation.kind == _KINDS[kind]
    return kind == "masks" and field.name in ("mask", "mask.bytes") and (is_file(field) or len(field.shape) in (2, 3))


def _is_any_marked(field: Field) -> bool:
    return any(_is_marked(field, kind) for kind in _KINDS)


def _is_number(field: Field | None) -> bool:
    return field is not None and not field.shape and field.numpy_dtype.kind in "iuf"


def _add(companions: Companions, kind: Kind, field: Field, image: Image) -> None:
    name, mark, is_numeric = field.name, field.annotation, field.numpy_dtype.kind in "biuf"
    found = f"column {name!r} is {field.dtype} of shape {field.shape}"
    if kind == "masks":
        if not is_file(field) and not (is_numeric and len(field.shape) in (2, 3)):
            raise InputError(f"{found}, but masks= takes image files, or arrays of two or three dimensions")
        companions.masks.append(name)
        if len(field.shape) == 3 and field.shape[2] not in (1, 2, 3, 4):  # so few are channels, not a width
            companions.stacks.append(name)
        return
    sizes = (4,) if kind == "boxes" else (2, 3)
    is_empty = bool(field.max_shape and 0 in field.max_shape)  # no row has any, so the last dimension is not known
    if not is_empty and (not is_numeric or not field.shape or field.shape[-1] not in sizes):
        raise InputError(
            f"{found}, but {kind}= takes numbers with a last dimension of {' or '.join(map(str, sizes))}; "
            f"give it that with transforms={ {'reshape': {name: [None, sizes[-1]]}} }, or in a map"
        )
    mark = mark if mark and mark.kind == kind else Annotation(kind)
    if kind == "boxes" and image.box_format:
        normalized, _, format = image.box_format.rpartition("_")
        given = Annotation(kind, format, bool(normalized), mark.upright)
        if mark.format and given != mark:
            stored = "normalized_" * mark.normalized + mark.format
            raise InputError(f"column {name!r} is stored with the box_format {stored!r}; leave box_format= out")
        mark = given
    elif kind == "boxes" and not mark.format:
        raise InputError(
            f'boxes= needs the box_format= of {name!r}: "xywh" as in COCO, "xyxy" as in torchvision and VOC, '
            'or "normalized_cxcywh" as in YOLO'
        )
    count = field.shape[-2] if len(field.shape) > 1 else None  # it varies in polygons, which have no left and right
    if kind == "points" and image.point_pairs is not None and count is not None:
        if not all(0 <= index < count for pair in image.point_pairs for index in pair):
            raise InputError(f"column {name!r} has {count} points, so point_pairs= takes indexes from 0 to {count - 1}")
        mark = replace(mark, pairs=image.point_pairs)
    companions.coordinates[name] = mark


def _check_options_apply(companions: Companions, image: Image) -> None:
    kinds = {mark.kind for mark in companions.coordinates.values()}
    for option, kind in [("box_format", "boxes"), ("labels", "boxes"), ("point_pairs", "points")]:
        if getattr(image, option) and kind not in kinds:
            raise InputError(f"{option}= is for {kind}, and the image has none; name their column in {kind}=")
    if image.point_pairs and not any(mark.pairs for mark in companions.coordinates.values()):
        raise InputError("point_pairs= is for a fixed number of points, and this image's vary; leave it out")


def _per_box(companions: Companions, image: Image, schema: Schema) -> Iterator[tuple[str, list[str]]]:
    """A box can be dropped only if it is known which other fields must lose their value too."""
    labels, taken = _named(image, "labels", schema), set(companions.masks)
    for name in labels:
        if not schema[name].shape:
            raise InputError(f"labels= takes lists with a value for each box, and column {name!r} is not one")
    for name, mark in companions.coordinates.items():
        if mark.kind != "boxes" or name in taken or len(schema[name].shape) != 2 or image.labels is False:
            continue
        struct = name.rpartition(".")[0]
        fields = [f.name for f in schema.values() if struct and f.name.startswith(f"{struct}.") and f.name != name]
        others = [other for other in dict.fromkeys([*fields, *labels]) if other not in taken]
        if struct or others:
            taken.update(others)
            counts = [(None,), schema[name].shape[:1]]
            yield name, [other for other in others if other in labels or schema[other].shape[:1] in counts]
