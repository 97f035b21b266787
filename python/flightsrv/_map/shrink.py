"""`data.shrink`: a map that makes images smaller and upright, and rescales their annotations."""

import hashlib
import io
import json
import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa

from .._arrays import Annotation, Decoder, Leaf, Schema, Target, leaves_of, offsets_of
from .._errors import InputError
from .._media import Image, geometry, to_pillow
from .._media.annotations import Annotator, coordinate_dtype
from .._media.companions import Companions, check_is_no_mask, file_field, find_companions, is_file, is_pixels
from .._media.pictures import open_picture
from .key import Key
from .leaves import with_values

Format = Literal["jpeg", "png", "webp", "raw"]

_REVISION = 1  # raise it when the same options would give other rows
_MARK = b"flightsrv.annotation"


def shrinking(schema: pa.Schema, column: str, side: int, format: Format, quality: int, image: Image) -> "Shrink":
    if type(side) is not int or side < 1:
        raise InputError(f"side= is the length of an image's shorter side, in pixels, not {side!r:.80}")
    if format not in get_args(Format):
        raise InputError(f'format= must be "jpeg", "png", "webp" or "raw", not {format!r:.80}')
    if type(quality) is not int or not 1 <= quality <= 100:
        raise InputError(f"quality= must be from 1 to 100, not {quality!r:.80}")
    leaves = leaves_of(schema, [])
    fields = Schema(leaf.field for leaf in leaves)
    source = file_field(column, fields, "shrink")
    if not (is_file(source) or is_pixels(source)):
        raise InputError(f"column {column!r} is {source.dtype} of shape {source.shape}; give shrink a column of images")
    check_is_no_mask(source, image, "give shrink the column of images")
    companions = find_companions({column: image}, fields, [source.name])[column]
    # A reader trusts the marks, so marked coordinates are rescaled even under boxes=False.
    marked = {f.name: f.annotation for f in fields.values() if f.annotation and f.annotation.kind != "mask"}
    coordinates = (
        marked | companions.coordinates if column == "image" or "image" not in schema.names else companions.coordinates
    )
    companions = replace(companions, coordinates=coordinates, per_box={})
    companions.check_is_clear()
    read = {source.name, *companions.changed, *companions.size, "path"}
    columns = list(dict.fromkeys(leaf.column for leaf in leaves if leaf.field.name in read))
    return Shrink(columns, source.name, side, format, quality, image, companions)


@dataclass(frozen=True)
class Shrink:
    columns: list[str]
    source: str
    side: int
    format: Format
    quality: int
    image: Image
    companions: Companions

    @property
    def key(self) -> Key:
        """Leaves out the versions of Python and of the codecs, so that an upgrade does not encode everything again."""
        options = [self.source, self.side, self.format, self.quality, self.image.mode, self.image.exif]
        annotations = [self.companions.masks, self.companions.coordinates, self.companions.size]
        text = json.dumps(["shrink", _REVISION, options, annotations], default=asdict)
        digest = hashlib.sha256(text.encode()).hexdigest()
        return Key(digest, "shrink", {"an option": digest[:12]})

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        leaves = {leaf.field.name: leaf for leaf in leaves_of(batch.schema, [])}
        split, sizes = [self.source, *self.companions.changed], self.companions.size
        cells = Decoder([leaves[name] for name in (*split, *sizes)], {}, 0, Target(), split)(batch)
        rows = []
        for index in range(batch.num_rows):
            try:
                rows.append(self._row({name: cells[name][index] for name in (*split, *sizes)}))
            except Exception as error:
                if "path" not in leaves or isinstance(error, MemoryError):
                    raise
                raise ValueError(f"{batch['path'][index].as_py()!r}: {error}") from error
        changed = {leaves[name].column for name in (*split, *sizes)}
        batch = batch.select([name for name in batch.schema.names if name in changed])
        for name in sizes:
            batch = with_values(batch, leaves[name], np.array([row[name] for row in rows], cells[name].dtype), {})
        for name, mark in self.companions.coordinates.items():
            dtype = coordinate_dtype(leaves[name].field.numpy_dtype)
            values = np.concatenate([np.empty(0, dtype), *_flat([row[name] for row in rows])])
            batch = with_values(batch, leaves[name], values, _metadata(mark))
        for name in (self.source, *self.companions.masks):
            batch = self._with_pictures(batch, leaves[name], [row[name] for row in rows])
        return batch

    def _row(self, row: dict[str, Any]) -> dict[str, Any]:
        image, companions, file = self.image, self.companions, row[self.source]
        if file is None or (file.ndim > 1 and not file.size):
            if companions:
                raise ValueError("it has no image, so its annotations cannot be rescaled")
            return row | {self.source: None}
        picture, tag = open_picture(file, image.mode, image.exif is not False)
        whole = picture.turn.size(picture.size)
        size = geometry.covering(whole, (self.side, self.side)) if min(whole) > self.side else whole
        window = geometry.Window(whole, geometry.Box(0, 0, whole[1], whole[0]), size)
        pixels = np.empty(image.picture_shape(size), np.uint8)
        image.render(picture, window, pixels)
        annotator = Annotator(image, companions, tag, window, row)
        made = row | annotator.coordinates()
        for name in companions.masks:
            is_null = name not in companions.stacks and (row[name] is None or not row[name].size)
            mask = None if is_null else annotator.mask(name)
            is_encoded = mask is not None and row[name].ndim == 1 and self.format != "raw"
            made[name] = _encode(mask, "png") if is_encoded else mask
        # Without coordinates the declared size stays, so that a reader refuses any boxes that still refer to it.
        if companions.coordinates and tuple(row[name] for name in companions.size) in (whole, tag.size(whole)):
            made |= dict(zip(companions.size, size, strict=True))
        if self.format == "raw":
            made[self.source] = pixels
        elif size == whole and file.ndim == 1 and tag == geometry.UPRIGHT:
            made[self.source] = file.tobytes()  # encoding it again would only lose quality
        else:
            made[self.source] = _encode(pixels, self.format, quality=self.quality)
        return made

    def _with_pictures(self, batch: pa.RecordBatch, leaf: Leaf, cells: list[Any]) -> pa.RecordBatch:
        name = leaf.field.name
        is_mask = name != self.source
        metadata = _metadata(Annotation("mask")) if is_mask else {}
        is_encoded = self.format != "raw" and (is_file(leaf.field) or not is_mask)  # an array of ids stays one
        if is_encoded and is_file(leaf.field):
            return with_values(batch, leaf, pa.array(cells, pa.binary()), metadata)
        cells = [part for cell in cells for part in cell] if leaf.in_list else cells
        array = pa.array(cells, pa.binary()) if is_encoded else _as_lists(cells, name not in self.companions.stacks)
        if name != f"{leaf.column}.bytes":
            return with_values(batch, leaf, array, metadata)
        if "path" in batch[leaf.column].type.names:  # the pixels replace Hugging Face's struct, so keep its path
            batch = batch.append_column(f"{leaf.column}_path", batch[leaf.column].field("path"))
        field = pa.field(leaf.column, array.type, metadata=metadata)
        return batch.set_column(batch.schema.get_field_index(leaf.column), field, array)


def _as_lists(cells: list[Any], has_channels: bool) -> pa.Array:
    """Keeps the channels static. A list for each pixel would take the server several times as long to store."""
    arrays = [cell for cell in cells if cell is not None]
    if not arrays:
        return pa.nulls(len(cells))
    values, rank = pa.array(np.concatenate([array.reshape(-1) for array in arrays])), arrays[0].ndim
    if rank == 3 and has_channels:
        values, rank = pa.FixedSizeListArray.from_arrays(values, arrays[0].shape[2]), 2
    for axis in range(rank - 1, 0, -1):
        sizes = np.repeat([array.shape[axis] for array in arrays], [math.prod(array.shape[:axis]) for array in arrays])
        values = pa.LargeListArray.from_arrays(offsets_of(sizes), values)
    lengths = offsets_of([0 if cell is None else len(cell) for cell in cells])
    return pa.LargeListArray.from_arrays(lengths, values, mask=pa.array([cell is None for cell in cells]))


def _encode(pixels: Any, format: str, **options: Any) -> bytes:
    file = io.BytesIO()
    to_pillow(pixels).save(file, format, **options)
    return file.getvalue()


def _flat(cell: Any) -> list[Any]:
    return [cell.reshape(-1)] if isinstance(cell, np.ndarray) else [array for part in cell for array in _flat(part)]


def _metadata(mark: Annotation) -> dict[bytes, str]:
    keys = asdict(replace(mark, upright=True))
    return {_MARK: json.dumps({key: value for key, value in keys.items() if value})}
