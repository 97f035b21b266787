"""Walks the dicts, tuples and namedtuples around the arrays of a batch."""

import functools
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._errors import InputError
from .schema import INDEXES, VALID


def flatten(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each array in nested dicts and tuples, with a path such as `[0]['x']`."""
    if isinstance(tree, Mapping):
        for key, child in tree.items():
            yield from flatten(child, f"{path}[{key!r}]" if path else repr(key))
    elif isinstance(tree, tuple):
        labels = [f".{name}" for name in getattr(tree, "_fields", ())] or [f"[{i}]" for i in range(len(tree))]
        for label, child in zip(labels, tree, strict=True):
            yield from flatten(child, path + label)
    else:
        yield path or "the batch", tree


def rebuild(tree: Any, leaves: Iterator[Any]) -> Any:
    """Returns the same nesting around other leaves, given in the order of `flatten`."""
    if isinstance(tree, Mapping):
        return {key: rebuild(child, leaves) for key, child in tree.items()}
    if isinstance(tree, tuple):
        children = [rebuild(child, leaves) for child in tree]
        return type(tree)(*children) if hasattr(tree, "_fields") else tuple(children)
    return next(leaves)


def map_leaves(function: Callable[[str, Any], Any], tree: Any) -> Any:
    return rebuild(tree, (function(path, leaf) for path, leaf in flatten(tree)))


@functools.cache
def _batch_class(names: tuple[str, ...]) -> Any:
    def reduce(self: tuple[Any, ...]) -> Any:  # pickle cannot find a generated class by its name
        return as_namedtuple, (dict(zip(names, self, strict=True)),)

    try:
        return type("Batch", (namedtuple("Batch", names),), {"__slots__": (), "__reduce__": reduce})
    except ValueError as error:
        raise InputError(f"namedtuples=True cannot name these fields ({error}); rename them, or use dicts") from None


def as_namedtuple(batch: Mapping[str, Any]) -> Any:
    """Uses one class for each set of fields. Our own fields lose their underscore, which namedtuple forbids."""
    names = tuple(name[1:] if name == VALID or name in INDEXES else name for name in batch)
    return _batch_class(names)(*batch.values())
