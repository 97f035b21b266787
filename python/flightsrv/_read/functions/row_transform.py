"""A reader's `row_transform=`: splits a batch into rows, calls the function on each, and stacks the results."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from ..._arrays import LENGTH, VALID, Batch, Field, Leaf, Ragged, Schema, Sparse, allocate, cells
from ..._errors import InputError
from ..._media import is_picture, to_pillow
from .seeding import Randomness
from .stacking import Stacker
from .torch_guards import one_torch_thread

Row = dict[str, Any]


class RowTransform:
    def __init__(
        self,
        function: Callable[[Row], Any],
        incoming: Schema,
        leaves: list[Leaf],
        layout: Mapping[str, Any],
        pillow_images: Collection[str],
        fitted: Mapping[str, tuple[int, ...]],
    ) -> None:
        """`fitted` has the padded axes of each picture that is padded to a static shape."""
        self._function, self._incoming, self._layout, self._pillow_images = function, incoming, layout, pillow_images
        self.randomness = Randomness("row", function)
        self._structs = {
            leaf.field.name: leaf.column for leaf in leaves if leaf.members and leaf.field.name in incoming
        }
        self._lists = {leaf.column for leaf in leaves if leaf.in_list}  # of structs
        self._fitted = fitted
        self._stackers: dict[str, Stacker] = {}

    def __call__(self, batch: Batch, seeds: list[int]) -> Batch:
        """A column whose rows differ in shape comes as a list of cells."""
        mask = {VALID: batch.pop(VALID)} if VALID in batch else {}
        for name, axes in self._fitted.items():
            batch[name] = list(map(_without_padding, batch[name], batch.pop(name + LENGTH), repeat(axes)))
        columns = {name: self._cells(name, value) for name, value in batch.items() if value is not None}
        outputs = []
        with self.randomness.borrowed() as seed, one_torch_thread():
            for index, number in enumerate(seeds):
                row = self._nest({name: column[index] for name, column in columns.items()})
                seed(number)
                outputs.append(self._flatten(self._function(row)))
        return self._stack(outputs, {name for name, value in batch.items() if isinstance(value, list | Ragged)}) | mask

    def _cells(self, name: str, column: Any) -> Sequence[Any]:
        if name in self._pillow_images:
            return [to_pillow(cell) for cell in column]
        if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind not in "mM":
            return list(column.tolist())
        return [_writable(cell) for cell in (column.to_dense() if isinstance(column, Sparse) else column)]

    def _nest(self, flat: Row) -> Row:
        row: Row = {}
        for name, cell in flat.items():
            parent, key = row, self._structs.get(name, name)
            for member in name[len(key) :].split(".")[1:]:
                parent, key = parent.setdefault(key, {}), member
            parent[key] = cell
        return row | {name: _entries(row[name]) for name in self._lists & row.keys()}

    def _flatten(self, output: Any) -> Row:
        if not isinstance(output, Mapping):
            found = "None" if output is None else f"a {type(output).__name__}"
            raise InputError(
                f'row_transform returned {found}; have it return a dict, as in row | {{"image": changed}}, '
                "and use features= and label= for a tuple, or filter= to leave out rows"
            )
        return {name: cell for key, value in output.items() for name, cell in self._fields(str(key), value)}

    def _fields(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if name in self._incoming and self._incoming[name].dtype == "json":
            yield name, value
        elif isinstance(value, Mapping):
            for key, member in value.items():
                yield from self._fields(f"{name}.{key}", member)
        elif isinstance(value, list) and value and all(isinstance(entry, Mapping) for entry in value):
            keys = dict.fromkeys(key for entry in value for key in entry)
            yield from self._fields(name, {key: [entry.get(key) for entry in value] for key in keys})
        elif name in self._lists and isinstance(value, list) and not value:
            yield from ((field, []) for field, column in self._structs.items() if column == name)
        else:
            yield name, value

    def _stack(self, rows: list[Row], varied: set[str]) -> Batch:
        if not rows:  # the function was not called, so use the fields of an earlier batch
            fields = [s.field for s in self._stackers.values() if s.field] or self._incoming.values()
            return {name: array for field in fields for name, array in cells.join(field, []).items()}
        if differ := next((keys for row in rows if (keys := row.keys() ^ rows[0].keys())), None):
            raise InputError(f"row_transform gives {min(differ)!r} for only some rows; return the same keys for all")
        batch: Batch = {}
        for name in rows[0]:
            values, given = [row[name] for row in rows], self._incoming.get(name)
            if name not in self._stackers:
                # A function usually crops pictures to one size, or moves their axes.
                keeps_layout = (
                    given is not None and name in varied and name not in self._fitted and not is_picture(given)
                )
                self._stackers[name] = Stacker(name, given, keeps_layout, self._layout.get(name))
            refitted = _refitted(given, self._fitted[name], values) if given and name in self._fitted else None
            batch |= refitted or self._stackers[name](values)
        return batch


def _without_padding(picture: Any, lengths: Any, axes: tuple[int, ...]) -> Any:
    sizes = dict(zip(axes, lengths, strict=True))
    return picture[tuple(slice(sizes.get(axis)) for axis in range(picture.ndim))]


def _refitted(field: Field, axes: tuple[int, ...], values: list[Any]) -> Batch | None:
    """Pads pictures to their static shape again, unless the function has made them into something else."""
    pictures = [np.asarray(value) for value in values]
    for picture in pictures:
        limits: Any = zip(picture.shape, field.shape, strict=False)
        fits = all(size <= most if axis in axes else size == most for axis, (size, most) in enumerate(limits))
        if not fits or picture.ndim != len(field.shape):
            return None
    array = allocate((len(pictures), *(size or 0 for size in field.shape)), pictures[0].dtype)
    array.fill(0)
    for row, picture in zip(array, pictures, strict=True):
        row[tuple(map(slice, picture.shape))] = picture
    return {field.name: array, field.name + LENGTH: cells.lengths_of([p.shape for p in pictures], axes)}


def _writable(cell: Any) -> Any:
    """Returns a cell that the function may keep and change. Text becomes lists."""
    if isinstance(cell, list | Ragged):
        return [_writable(part) for part in cell]
    if isinstance(cell, np.ndarray) and cell.dtype.hasobject:
        return cell.tolist()
    return cell.copy() if isinstance(cell, np.ndarray) and cell.base is not None else cell


def _entries(member: Any) -> Any:
    """Turns a dict of lists into a list of dicts."""
    if not isinstance(member, dict):
        return member.tolist() if isinstance(member, np.ndarray) and member.ndim == 1 else member
    return [dict(zip(member, values, strict=True)) for values in zip(*map(_entries, member.values()), strict=True)]
