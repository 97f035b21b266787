"""Picks the features, label and weights from a batch, in the form that Keras's `fit` takes."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays import (
    INDEXES,
    LENGTH,
    VALID,
    ArraySpec,
    Field,
    allocate,
    as_namedtuple,
    copy,
    expand,
    flatten,
    is_within,
)
from .._errors import InputError
from .._transform import check_rows
from .jagged import join_ids
from .options import Options

_EXACT_IN_FLOAT32 = 2**24


class Picker:
    def __init__(self, options: Options, incoming: list[Field], like: dict[str, int] | None, sized: set[str]) -> None:
        """`like` has the width of each feature that the reference reader concatenates.

        The fields in `sized` are images and their annotations, whose lengths are picked with them.
        """
        self._features, self._label, self._concat = options.features, options.label, options.concat
        self._like = like
        if like and self._features is None:
            self._features = list(like)
        self._namedtuples, self._masked = options.namedtuples, options.remainder == "mask"
        self._jagged = list(_listed(options.jagged))
        self._has_features = self._concat or self._features is not None or self._label is not None
        self.picks = self._has_features or bool(self._jagged)
        if self._masked and self.picks and self._label is None and VALID not in _listed(self._features):
            raise InputError(
                f'with remainder="mask" and no label=, nothing would mark the filler; add "{VALID}" to features=, '
                "or leave remainder= out"
            )
        others = [*_listed(self._features), *_listed(self._label)]
        if both := next((a for a in self._jagged for b in others if is_within(a, b) or is_within(b, a)), None):
            raise InputError(f"{both!r} is in jagged=, and in features= or label= too; name it in only one")
        self._indexes = INDEXES if options.row_index else ()
        self._padded = {field.name for field in incoming if field.layout == "padded"}
        self._sized = set() if self._concat else sized
        self._static = {field.name for field in incoming if field.layout == "padded" and None not in field.shape}

    def __call__(self, batch: Any, valid: Any, matrix: Any = None, ids: Any = None) -> Any:
        """Works on a batch of arrays, or of their ArraySpecs. The server may have made the `matrix` and the `ids`."""
        if not self.picks:
            return self._named(batch)
        if not isinstance(batch, Mapping):
            raise InputError(
                f"features= and label= pick from a dict, but the transform returned a {type(batch).__name__}; "
                "return a dict, or leave them out"
            )
        x = self._inputs(batch, matrix, ids)
        if self._label is None:
            return x
        y = self._pick(batch, self._label, "label=")
        if not self._masked:
            return x, self._named(y)
        if isinstance(valid := batch.get(VALID, valid), ArraySpec):
            return x, self._named(y), ArraySpec("float32", (None,))
        check_rows(valid, [label for _, label in flatten(y)])
        return x, self._named(y), np.asarray(valid, np.float32)

    def _inputs(self, batch: Mapping[str, Any], x: Any, ids: Any) -> Any:
        if self._jagged and ids is None:
            ids = join_ids(batch, self.keys(batch))
        if x is None:
            x = self._pick_features(batch)
            if ids is not None and isinstance(x, dict) and not x:
                return ids
            x = _concatenate(self._in_order(x)) if self._concat else self._named(x)
        return x if ids is None else (x, ids)

    def _in_order(self, x: Any) -> Mapping[str, Any]:
        features = x if isinstance(x, dict) else {str(self._features): x}
        if self._like is None:
            return features
        if (widths := _widths(features)) != self._like:
            name = next(name for name in self._like | widths if widths.get(name) != self._like.get(name))
            raise InputError(
                f"this reader joins {widths.get(name, 0)} values of {name!r}, and the one in like= joins "
                f"{self._like.get(name, 0)}; give both the same features= and shapes, or pass like=False"
            )
        return {name: features[name] for name in self._like}

    def widths(self, batch: Mapping[str, Any]) -> dict[str, int]:
        return _widths(self._in_order(self._pick_features(batch)))

    def features(self, fields: list[str]) -> list[str]:
        """Returns the names in features=, or else the default features."""
        return list(_listed(self._features)) or self._all_but(self.labels(fields), fields)

    def _all_but(self, labels: Collection[str], fields: Iterable[str]) -> list[str]:
        taken = {VALID, *self._indexes, *labels, *(f"{name}{LENGTH}" for name in labels if name in self._padded)}
        ids = tuple(f"{name}." for name in self._jagged)
        return [name for name in fields if name not in taken and not f"{name}.".startswith(ids)]

    def keys(self, fields: Iterable[str]) -> list[str]:
        """Returns the fields of jagged=."""
        return expand(self._jagged, fields, "jagged=")

    def labels(self, fields: Iterable[str]) -> set[str]:
        structs = tuple(f"{name}." for name in _listed(self._label))
        return {name for name in fields if f"{name}.".startswith(structs)}

    def picked_fields(self, names: list[str]) -> tuple[list[str], list[str]]:
        """Returns the fields that the trainer gets as features, and as the label."""
        if not self.picks:
            return names, []
        batch = {name: name for name in names}
        x, y = self._pick_features(batch), self._pick(batch, self._label or (), "label=")
        return [name for _, name in flatten(x)], [name for _, name in flatten(y)]

    def _pick_features(self, batch: Mapping[str, Any]) -> Any:
        features = self._features
        if features is None and self._has_features:
            features = self._all_but(expand(_listed(self._label), batch, "label="), batch)
        return self._pick(batch, () if features is None else features, "features=")

    def _pick(self, batch: Mapping[str, Any], names: str | Sequence[str], option: str) -> Any:
        """One name gives its array. A list, the name of a struct, or a name that needs its lengths, gives a dict."""
        picked = {}
        for name in expand(_listed(names), batch, option):
            picked[name] = batch[name]
            if name in self._sized and name + LENGTH in batch:
                picked[name + LENGTH] = batch[name + LENGTH]
        is_one = isinstance(names, str) and names in batch and (len(picked) == 1 or names in self._static)
        return batch[str(names)] if is_one else picked

    def _named(self, batch: Any) -> Any:
        return as_namedtuple(batch) if self._namedtuples and isinstance(batch, Mapping) else batch


def picked_columns(options: Options) -> list[str]:
    """Returns the names in features=, jagged= and label=, without the mask and the lengths, which are not stored."""
    names = dict.fromkeys([*_listed(options.features), *_listed(options.jagged), *_listed(options.label)])
    companions = {VALID, *(name + LENGTH for name in names)}
    return [name for name in names if name not in companions]


def _listed(names: str | Sequence[str] | None) -> Iterable[str]:
    return [names] if isinstance(names, str) else names or ()


def _widths(features: Mapping[str, Any]) -> dict[str, int]:
    if _are_scalars(features):
        return dict.fromkeys(features, 1)
    widths = {}
    for name, value in features.items():
        spec = value if isinstance(value, ArraySpec) else ArraySpec.of(value)
        if spec.sparse or None in spec.shape[1:] or not spec.dtype.startswith(("bool", "int", "uint", "float")):
            raise InputError(
                f"concat=True takes numbers of a static shape, but {name!r} is {spec}; leave it out of features=, "
                'or have transforms= "encode" text or "cast" a time'
            )
        widths[name] = math.prod(size or 0 for size in spec.shape[1:])
    return widths


def _are_scalars(features: Mapping[str, Any]) -> bool:
    return all(type(a) is np.ndarray and a.ndim == 1 and a.dtype.kind in "biuf" for a in features.values())


def _concatenate(features: Mapping[str, Any]) -> Any:
    with np.errstate(over="ignore"):  # _check_fits reports an overflow
        if _are_scalars(features):
            matrix = copy(np.array(list(features.values()), np.float32).T)
        else:
            widths = _widths(features)
            if any(isinstance(value, ArraySpec) for value in features.values()):
                return ArraySpec("float32", (None, sum(widths.values())))
            arrays = [np.asarray(value).reshape(len(value), widths[name]) for name, value in features.items()]
            matrix = allocate((len(arrays[0]), sum(widths.values())), np.dtype(np.float32))
            np.concatenate(arrays, axis=1, out=matrix, casting="unsafe")
    if np.fmax.reduce(np.abs(matrix), axis=None, initial=0) >= _EXACT_IN_FLOAT32:
        for name, value in features.items():
            _check_fits(name, np.asarray(value))
    return matrix


def _check_fits(name: str, values: Any) -> None:
    """Fails if a float overflows or an integer is rounded. The integer may be an id."""
    with np.errstate(all="ignore"):
        joined = values.astype(np.float32)
        if values.dtype.kind == "f":
            changed, remedy = np.isinf(joined) & np.isfinite(values), "scale it in a transform"
        else:
            # The largest integers round up past their type's range, and some CPUs cast that back without a change.
            changed = (joined.astype(values.dtype) != values) | (
                joined >= 2.0 ** (8 * values.itemsize - (values.dtype.kind == "i"))
            )
            remedy = (
                f"pass transforms={ {'encode': name} } for an id, "
                f"or transforms={ {'cast': {name: 'float64'}} } for a quantity that may be rounded"
            )
    if changed.any():
        raise InputError(
            f"concat=True joins features as float32, in which the {values[changed][0]} of {name!r} would become "
            f"{joined[changed][0]:.0f}; {remedy}, or leave it out of features="
        )
