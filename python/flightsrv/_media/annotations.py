"""Gives one row's masks, boxes and points the turn, the crop and the flip of its image."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Annotation
from .._errors import InputError
from .companions import Companions
from .decoding import Array
from .framing import Pixels
from .geometry import UPRIGHT, Turn, Window, has_aspect
from .image import Image
from .pictures import open_mask


def coordinate_dtype(stored: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float64 if stored == np.float64 else np.float32)


@dataclass
class Annotator:
    """`row` has the cells of the companions."""

    image: Image
    companions: Companions
    tag: Turn  # the file's EXIF orientation
    window: Window
    row: Mapping[str, Any]
    _is_kept: Array | None = None  # for each box, once `coordinates` has dropped those outside the crop

    def mask(self, name: str) -> Array:
        """Returns the mask at the window's size. Each pixel is the nearest, so ids are never blended."""
        cell = self.row[name]
        if name in self.companions.stacks:
            is_for_each_box = self._is_kept is not None and len(cell) == len(self._is_kept)
            cell = np.asarray(cell)[self._is_kept] if is_for_each_box else np.asarray(cell)
            if not len(cell):
                return np.empty((0, *self.window.size), cell.dtype)
            return self._resized(name, Pixels(cell.transpose(1, 2, 0))).transpose(2, 0, 1)
        if cell is None or not np.size(cell):
            raise InputError(f"it has no {name!r}; leave that column out, or pass masks=False")
        return self._resized(name, open_mask(cell, self.image.exif is not False))

    def _resized(self, name: str, mask: Pixels) -> Array:
        picture, box, size, flip = self.window
        ids = (mask.turn if mask.turn != UPRIGHT else self._turn(name, mask=mask)).view(mask.array)
        if not has_aspect(ids.shape[:2], picture):
            raise InputError(
                f"its {name!r} is {ids.shape[1]}x{ids.shape[0]} pixels, and the image is {picture[1]}x{picture[0]}; "
                "correct the mask, or pass masks=False if it does not belong to the image"
            )
        down = _nearest(box.top, box.height, size[0], ids.shape[0] / picture[0])
        across = _nearest(box.left, box.width, size[1], ids.shape[1] / picture[1])
        return ids.take(down, 0, mode="clip").take(across[::-1] if flip else across, 1, mode="clip")

    def coordinates(self) -> dict[str, Any]:
        """Returns the boxes and the points, and the fields that lose values with the boxes outside the crop."""
        cells = {}
        for name, mark in self.companions.coordinates.items():
            move = self._boxes if mark.kind == "boxes" else self._points
            cells[name] = _each_array(self.row[name], move, name, mark)
        for boxes, labels in self.companions.per_box.items() if self.image.cuts else ():
            corners = _to_corners(cells[boxes], self.companions.coordinates[boxes].format)
            is_gone = (corners[:, 1] <= corners[:, 0]).any(axis=1)
            self._is_kept = ~is_gone
            for name in (boxes, *labels):
                cell = cells.get(name, self.row[name])
                if len(cell) == len(is_gone):
                    kept = np.flatnonzero(~is_gone)
                    cells[name] = cell[kept] if isinstance(cell, np.ndarray) else [cell[i] for i in kept]
                elif len(cell) and name.rpartition(".")[0] != (boxes.rpartition(".")[0] or None):
                    raise InputError(
                        f"it has {len(is_gone)} boxes, but {len(cell)} values of {name!r}; leave that out of labels="
                    )
        return cells

    def _boxes(self, boxes: Array, name: str, mark: Annotation) -> Array:
        corners = self._move(_to_corners(boxes, mark.format), name, mark)
        corners.sort(axis=-2)  # a turn or a flip swaps corners
        if self.image.cuts:
            corners = corners.clip(0, self.window.size[::-1])
        return _from_corners(corners / self._unit(mark), mark.format)

    def _points(self, points: Array, name: str, mark: Annotation) -> Array:
        moved, xy = points.copy(), self._move(points[..., :2], name, mark)
        moved[..., :2] = xy / self._unit(mark)
        if points.shape[-1] == 3:  # with a visibility of 0, a point has no place
            is_outside = ((xy < 0) | (xy > self.window.size[::-1])).any(axis=-1) & self.image.cuts
            moved[is_outside | (points[..., 2] == 0)] = 0
        if self.window.flip and mark.pairs:
            first, second = np.array(mark.pairs).T
            moved[..., [*first, *second], :] = moved[..., [*second, *first], :]
        return moved

    def _unit(self, mark: Annotation) -> Any:
        return (self.image.canvas or self.window.size)[::-1] if mark.normalized else 1

    def _move(self, xy: Array, name: str, mark: Annotation) -> Array:
        """Returns the pixel coordinates in the result."""
        picture, box, size, flip = self.window
        turn = self._turn(name, is_upright=mark.upright)
        if not mark.normalized and (declared := self._declared()) not in (None, picture, self.tag.size(picture)):
            raise InputError(
                f"its {name!r} refer to a picture of {declared[1]}x{declared[0]} pixels, but the image is "
                f"{picture[1]}x{picture[0]}; correct the columns {' and '.join(self.companions.size)}, or drop them"
            )
        xy = (xy[..., ::-1] if turn.swap else xy) * (picture[::-1] if mark.normalized else 1)
        xy = np.where((turn.mirror_x, turn.mirror_y), picture[::-1] - xy, xy)
        xy = (xy - (box.left, box.top)) * size[::-1] / (box.width, box.height)
        if flip:
            xy[..., 0] = size[1] - xy[..., 0]
        return xy

    def _declared(self) -> Any:
        sides = [self.row[name] for name in self.companions.size]
        return tuple(map(int, sides)) if sides and all(side is not None and side > 0 for side in sides) else None

    def _turn(self, name: str, mask: Pixels | None = None, is_upright: bool = False) -> Turn:
        """Returns the turn that makes an annotation fit the decoded picture."""
        if self.image.exif is False:
            return self.tag.inverse if is_upright else UPRIGHT
        if self.tag == UPRIGHT or self.image.exif or is_upright:
            return UPRIGHT
        stored, upright = self.tag.size(self.window.picture), self.window.picture
        if stored != upright and (size := mask.size if mask else self._declared()):
            fits = [has_aspect(size, each) if mask else size == each for each in (stored, upright)]
            if fits[0] != fits[1]:
                return self.tag if fits[0] else UPRIGHT
        raise InputError(
            f"the image has an EXIF orientation, and {name!r} may refer to the upright picture or to the stored one "
            "(the columns width and height tell which only if they are read, and the turn swaps them); "
            "pass exif=True for the upright one, or exif=False for the stored one"
        )


def _each_array(cell: Any, move: Callable[[Array, str, Annotation], Array], name: str, mark: Annotation) -> Any:
    if not isinstance(cell, np.ndarray):
        return [_each_array(part, move, name, mark) for part in cell]
    moved = move(cell.astype(np.float64), name, mark) if cell.size else cell
    return moved.astype(coordinate_dtype(cell.dtype))


def _to_corners(boxes: Array, format: str | None) -> Array:
    """Returns the top left and the bottom right point of each box."""
    first, second = boxes[..., :2], boxes[..., 2:]
    if format == "cxcywh":
        first = first - second / 2
    return np.stack([first, second if format == "xyxy" else first + second], axis=-2)


def _from_corners(corners: Array, format: str | None) -> Array:
    low, high = corners[..., 0, :], corners[..., 1, :]
    pair = (low, high) if format == "xyxy" else ((low + high) / 2 if format == "cxcywh" else low, high - low)
    return np.concatenate(pair, axis=-1)


def _nearest(start: float, length: float, count: int, scale: float) -> Array:
    return ((start + (np.arange(count) + 0.5) * (length / count)) * scale).astype(np.intp)
