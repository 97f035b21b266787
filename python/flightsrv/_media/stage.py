"""A reader's `decode=`: replaces each batch's files with arrays, and moves their annotations."""

import random
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._arrays import LENGTH, SEED, Batch, Field, Leaf, Schema, Shape, allocate, cells
from .._errors import InputError
from .annotations import Annotator, coordinate_dtype
from .companions import Companions, check_is_no_mask, file_field, find_companions, is_file, is_pixels
from .decoding import Array, Decoding
from .image import Crops, Image
from .threads import Result, Work

NameRow = Callable[[int, str], str]  # describes a row of the batch, with the path of its file in a column


@dataclass
class _Output:
    """A column that is made row by row."""

    source: str
    field: Field
    padded_axes: tuple[int, ...]
    replaced: set[str]  # its source, with its lengths or with the path in a Hugging Face struct

    @property
    def is_static(self) -> bool:
        return None not in self.field.shape

    def fields(self) -> list[Field]:
        is_padded = self.padded_axes and self.field.layout == "padded"
        return [self.field, *[cells.length_field(self.field, len(self.padded_axes))] * bool(is_padded)]


class _Column:
    """An output in one batch. If its shape is static, rows are written straight into its array."""

    def __init__(self, output: _Output, rows: int) -> None:
        self._output, shape = output, tuple(size or 0 for size in output.field.shape)
        self._array = allocate((rows, *shape), output.field.numpy_dtype) if output.is_static else None
        self.cells: list[Any] = [None] * rows

    def new(self, row: int, shape: tuple[int, ...]) -> Array:
        if self._array is None:
            cell = np.empty(shape, self._output.field.numpy_dtype)
        elif (cell := self._array[row]).shape != shape:
            cell.fill(0)
            cell = cell[tuple(map(slice, shape))]
        self.cells[row] = cell
        return cell

    def finish(self) -> Batch:
        name, axes = self._output.field.name, self._output.padded_axes
        if self._array is None:
            return {name: self.cells}
        lengths = {name + LENGTH: cells.lengths_of([cell.shape for cell in self.cells], axes)} if axes else {}
        return {name: self._array} | lengths


@dataclass
class _File:
    """A decoded column, with the columns that belong to it."""

    name: str
    source: str
    decoding: Decoding
    companions: Companions


class MediaStage:
    """It gets the fields in `split` as lists of cells, and leaves each output of dynamic shape as such a list."""

    def __init__(
        self, decode: Mapping[str, Decoding], leaves: list[Leaf], layout: Mapping[str, Any], hidden: Collection[str]
    ) -> None:
        schema = Schema(leaf.field for leaf in leaves if leaf.field.name != SEED)
        self._layout, self._hidden = layout, hidden
        sources = {name: _source(name, decoding, schema) for name, decoding in decode.items()}
        images = {name: decoding for name, decoding in decode.items() if isinstance(decoding, Image)}
        companions = find_companions(images, schema, list(sources.values()))
        self._files = [_File(name, sources[name], decode[name], companions.get(name, Companions())) for name in decode]
        self._outputs: dict[str, _Output] = {}  # by source
        for file in self._files:
            decoding = file.decoding
            self._add(schema[file.source], decoding.dtype, decoding.shape, decoding.padded_axes)
            for mask in map(schema.__getitem__, file.companions.masks):
                assert isinstance(decoding, Image)
                dtype = np.dtype(np.uint8) if is_file(mask) else mask.numpy_dtype
                size, is_padded = decoding.canvas or (None, None), decoding.is_padded
                if mask.name in file.companions.stacks:
                    self._add(mask, dtype, (None, *size), (0, 1, 2) if decoding.canvas is None else (0,))
                else:
                    self._add(mask, dtype, (*size, *mask.shape[2:]), (0, 1) * is_padded)
        if padded := [leaf for leaf in leaves if leaf.padded and leaf.field.name in self.split]:
            raise InputError(f"decode= must see {padded[0].field.name!r} without filler; leave it out of pad=")
        # The number of boxes varies after a crop, even if all stored rows happen to have as many.
        counted = {
            name for f in self._files for boxes, labels in f.companions.per_box.items() for name in (boxes, *labels)
        }
        self.leaves = [_with_any_count(leaf) if leaf.field.name in counted else leaf for leaf in leaves]

    def _add(self, source: Field, dtype: np.dtype[Any], shape: Shape, padded_axes: tuple[int, ...]) -> None:
        name = source.name.removesuffix(".bytes")
        layout: Any = self._layout.get(name, "padded") if padded_axes else "dense"
        if layout == "sparse":
            raise InputError(f'column {name!r} is decoded, so its layout= is "padded" or "ragged"')
        if layout == "ragged":
            shape = tuple(None if axis <= max(padded_axes) else size for axis, size in enumerate(shape))
        field = Field(name, dtype.name, shape, dtype, layout=layout, classes=source.classes)
        replaced = {
            name,
            source.name,
            *[name + LENGTH] * (None in source.shape),
            *[f"{name}.path"] * (name != source.name),
        }
        self._outputs[source.name] = _Output(source.name, field, padded_axes, replaced)

    @property
    def split(self) -> set[str]:
        """The fields that it reads row by row: the files, and the annotations that follow them."""
        return {name for file in self._files for name in (file.source, *file.companions.changed)}

    @property
    def pictures(self) -> set[str]:
        """The images, and the fields that belong to them."""
        images = [file for file in self._files if isinstance(file.decoding, Image)]
        return {name.removesuffix(".bytes") for file in images for name in (file.source, *file.companions.changed)}

    @property
    def fitted(self) -> dict[str, tuple[int, ...]]:
        """The padded axes of each picture that is padded to a static shape."""
        outputs = [output for output in self._outputs.values() if output.field.name in self.pictures]
        return {out.field.name: out.padded_axes for out in outputs if out.is_static and out.padded_axes}

    @property
    def pillow_images(self) -> set[str]:
        return {file.name for file in self._files if isinstance(file.decoding, Image) and file.decoding.pil}

    def fields(self, incoming: list[Field]) -> Iterator[Field]:
        split = self.split
        coordinates = {name for file in self._files for name in file.companions.coordinates}
        for field in incoming:
            if output := self._outputs.get(field.name):
                yield from output.fields()
            elif field.name in split and field.layout == "sparse":
                raise InputError(f'decode= changes {field.name!r}, so its layout= is "padded" or "ragged"')
            elif field.name in coordinates:
                dtype = coordinate_dtype(field.numpy_dtype)
                yield replace(field, dtype=dtype.name, numpy_dtype=dtype)
            elif not self.replaces(field.name):
                yield field

    def replaces(self, name: str) -> bool:
        return name in self._hidden or any(name in output.replaced for output in self._outputs.values())

    def keep(self, needed: Collection[str]) -> list[str]:
        """Drops the work that these fields do not need, and returns the fields that it must get."""
        sources = {out.source for out in self._outputs.values() if any(f.name in needed for f in out.fields())}
        others = [name for name in needed if not self.replaces(name)]
        wanted = {*sources, *others, *(name.removesuffix(LENGTH) for name in others)}
        for file in self._files:
            file.companions = file.companions.narrowed(wanted)
            if isinstance(image := file.decoding, Image) and (image.size or image.flip) and file.source in wanted:
                file.companions.check_is_clear()
        self._files = [file for file in self._files if file.source in wanted or file.companions]
        used = self.split
        self._outputs = {source: output for source, output in self._outputs.items() if source in used}
        return [*others, *used, *(name for file in self._files if file.companions for name in file.companions.size)]

    def work(self, batch: Batch, name_row: NameRow, wrap: Callable[[Batch], Result]) -> Work[Result]:
        seeds = batch[SEED].tolist()
        columns = {source: _Column(output, len(seeds)) for source, output in self._outputs.items()}

        def decode(row: int) -> None:
            crops: Crops = {}
            for file in self._files:
                _decode_row(file, batch, row, random.Random(seeds[row]), crops, columns, name_row)

        def finish() -> Result:
            made: Batch = {}
            for name, value in batch.items():
                if name in columns:
                    made |= columns[name].finish()
                elif not self.replaces(name):
                    made[name] = value
            return wrap(made)

        return Work(len(seeds), decode, finish)


def _decode_row(
    file: _File,
    batch: Batch,
    row: int,
    draw: random.Random,
    crops: Crops,
    columns: Mapping[str, _Column],
    name_row: NameRow,
) -> None:
    name, decoding, companions = file.name, file.decoding, file.companions
    cell, new = batch[file.source][row], partial(columns[file.source].new, row)
    if cell is None or (cell.ndim > 1 and not cell.size):
        raise InputError(
            f"{name_row(row, name)} has no {name!r}; leave out such rows with filter={file.source + ' != null'!r}"
        )
    try:
        if not isinstance(decoding, Image):
            decoding.decode(cell, draw, new)
            return
        _, tag, window = decoding.decode_window(cell, draw, new, crops)
        if not companions:
            return
        values = {other: batch[other][row] for other in (*companions.changed, *companions.size)}
        annotator = Annotator(decoding, companions, tag, window, values)
        for moved, value in annotator.coordinates().items():
            batch[moved][row] = value
        for source in companions.masks:
            name = source.removesuffix(".bytes")
            mask = annotator.mask(source)
            if source in companions.stacks and decoding.canvas:  # only its first axis is padded in the batch
                mask = np.pad(mask, [(0, 0), *((0, n) for n in np.subtract(decoding.canvas, mask.shape[1:]))])
            columns[source].new(row, mask.shape)[...] = mask
    except InputError as error:  # it has a remedy of its own
        raise InputError(f"cannot decode the {name!r} of {name_row(row, name)}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        remedy = (
            'replace the file, or convert with exclude= for it; on_error="skip" there leaves out most damaged files'
        )
        cause = str(error).rstrip(".") or type(error).__name__
        raise InputError(f"cannot decode the {name!r} of {name_row(row, name)}: {cause}; {remedy}") from error


def _with_any_count(leaf: Leaf) -> Leaf:
    field = leaf.field
    bounds: Any = field.max_shape or (None if None in field.shape else field.shape)
    return replace(leaf, field=replace(field, shape=(None, *field.shape[1:]), max_shape=bounds))


def _source(name: str, decoding: Decoding, schema: Schema) -> str:
    field = file_field(name, schema, "decode=")
    if isinstance(decoding, Image):
        check_is_no_mask(field, decoding, "leave it out of decode=")
    if is_file(field) or (isinstance(decoding, Image) and is_pixels(field)):
        return field.name
    kinds = "the bytes of one file" + ", or uint8 pixels of height, width and channels," * isinstance(decoding, Image)
    remedy = f"; if it names files, convert with files={ {name: 'FOLDER'} }" * (field.dtype == "string")
    raise InputError(
        f"column {field.name!r} is {field.dtype} of shape {field.shape}, but {type(decoding).__name__} takes "
        f"{kinds} in each row{remedy}"
    )
