"""Hashes values by their contents, through pickle's reduce protocol."""

import copyreg
import hashlib
import marshal
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from types import FunctionType, ModuleType
from typing import Any, Protocol

from .known_types import Raw, describer_of

_SCALARS = {type(None), type(...), bool, int, float, complex, str, bytes}
_SMALL = 64  # the strings of a longer list are data, and are not looked up as paths


class Context(Protocol):
    """What is done with the values whose contents are not all in memory."""

    def definition(self, value: Any) -> Any:
        """Returns what stands for a function, class or module."""

    def text(self, value: str) -> str:
        """Returns what stands for a string."""

    def unhashable(self, value: Any, error: Exception) -> Any:
        """Raises an error, or returns what stands for the value."""

    def ordered(self, values: Iterable[Any]) -> list[Any]:
        """Returns the members of a set, in an order that is the same in every process."""


class Hasher:
    """Hashes each object once. It has its own stack, so a deep value cannot reach the recursion limit."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._done: dict[int, tuple[bytes, Any]] = {}  # holds the object, so that its id is not reused

    def digest(self, root: Any) -> bytes:
        stack: list[tuple[Any, Any, Iterator[Any]]] = [(None, hashlib.sha256(), iter([root]))]
        depths: dict[int, int] = {}
        while True:
            owner, hasher, children = stack[-1]
            for value in children:
                if type(value) in _SCALARS:
                    hasher.update(_marshal(self._context.text(value) if type(value) is str else value))
                elif type(value) is Raw:
                    hasher.update(b"R" + value.digest)
                elif id(value) in self._done:
                    hasher.update(b"H" + self._done[id(value)][0])
                elif id(value) in depths:
                    hasher.update(b"C" + _marshal(len(stack) - depths[id(value)]))
                else:
                    depths[id(value)] = len(stack)
                    stack.append((value, hashlib.sha256(), iter(self._children(value))))
                    break
            else:
                stack.pop()
                if not stack:
                    return bytes(hasher.digest())
                del depths[id(owner)]
                self._done[id(owner)] = hasher.digest(), owner
                stack[-1][1].update(b"H" + hasher.digest())

    def _children(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return (kind.__name__, _marshal(value)) if _is_bulk(value) else (kind.__name__, *value)
        if kind is dict:
            return "dict", list(value), list(value.values())
        if issubclass(kind, set | frozenset):
            flat = set(map(type, value)) <= _SCALARS
            members = sorted(value, key=_marshal) if flat else self._context.ordered(value)
            return "set", kind, members, getattr(value, "__dict__", None)
        if issubclass(kind, FunctionType | type | ModuleType):
            return "definition", self._context.definition(value)
        try:
            describe: Callable[[Any], Any] = describer_of(kind) or _reduce
            return "object", kind, describe(value)
        except Exception as error:
            return "unhashable", self._context.unhashable(value, error)


def _marshal(value: Any) -> bytes:
    return marshal.dumps(value, 2)  # later versions mark the strings that are shared or interned


def _is_bulk(values: list[Any] | tuple[Any, ...]) -> bool:
    """Returns whether these are many scalars or rows of scalars, such as a vocabulary or its merges."""
    if len(values) <= _SMALL:
        return False
    kinds = set(map(type, values))
    return kinds <= _SCALARS or (kinds <= {list, tuple} and set(map(type, chain.from_iterable(values))) <= _SCALARS)


def _reduce(value: Any) -> Any:
    reducer = copyreg.dispatch_table.get(type(value))
    reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):  # pickled by name, which says nothing of the code that a wrapper runs
        return reduced.rpartition(".")[2], getattr(value, "__module__", None) and getattr(value, "__wrapped__", None)
    return [list(part) if index in (3, 4) and part is not None else part for index, part in enumerate(reduced)]
