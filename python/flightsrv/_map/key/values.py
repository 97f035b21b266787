"""Hashes values by their contents, through pickle's reduce protocol."""

import copyreg
import functools
import hashlib
import marshal
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, Protocol

from .bytecode import Code
from .known_types import Hashed, describer_of, is_irrelevant
from .libraries import is_exported
from .members import closure_of, members_of, without_caches

_SCALARS = {type(None), type(...), bool, int, float, complex, str, bytes}
_BULK = 64  # a longer list of scalars is hashed in one piece, and its strings are not taken for paths
_BULK_LEVELS = 4


class Context(Protocol):
    """Decides what stands for the values that cannot be hashed by their contents alone."""

    def definition(self, value: Any) -> Any:
        """Takes a function, method, partial, class or module. Returns None to have it hashed as any other object."""

    def library(self, module: str | None) -> bool:
        """Returns whether a module is part of a library, whose version then counts."""

    def text(self, value: str) -> str: ...

    def note_object(self, value: Any) -> None: ...

    def unhashable(self, value: Any, error: Exception) -> Any: ...

    def ordered(self, members: Collection[Any]) -> list[Any]: ...


class Hasher:
    """Hashes each object once. It has its own stack, so a deep value cannot reach the recursion limit."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._done: dict[int, tuple[bytes, Any]] = {}  # holds the object, so that its id is not reused

    def digest(self, root: Any) -> bytes:
        stack: list[tuple[Any, Any, Iterator[Any]]] = [(None, hashlib.sha256(), iter([root]))]
        depths: dict[int, int] = {}  # of the objects on the stack
        while True:
            owner, hasher, children = stack[-1]
            for value in children:
                if type(value) in _SCALARS:
                    hasher.update(_marshal(self._context.text(value) if type(value) is str else value))
                elif type(value) is Hashed:
                    hasher.update(b"#" + value.digest)
                elif id(value) in self._done:
                    hasher.update(b"@" + self._done[id(value)][0])
                elif id(value) in depths:  # a cycle
                    hasher.update(b"^" + _marshal(len(stack) - depths[id(value)]))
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
                stack[-1][1].update(b"@" + hasher.digest())

    def _children(self, value: Any) -> Iterable[Any]:
        """Returns a tag, which is bytes so that it is not taken for a path, and the values that make up this one."""
        kind = type(value)
        if kind is list or kind is tuple:
            is_bulk = len(value) > _BULK and _is_plain(value)
            return (b"bulk", _marshal(value)) if is_bulk else (kind.__name__.encode(), *value)
        if kind is dict:
            return b"dict", list(value if len(value) > _BULK else map(_as_key, value)), list(value.values())
        if issubclass(kind, set | frozenset):
            members = sorted(value, key=_marshal) if _is_plain(value) else self._context.ordered(value)
            return b"set", kind, members, getattr(value, "__dict__", None)
        if issubclass(kind, FunctionType | MethodType | functools.partial | type | ModuleType):
            definition = self._context.definition(value)
            if definition is not None:
                return b"definition", definition
        self._context.note_object(value)
        try:
            return (b"irrelevant",) if is_irrelevant(value) else (b"object", kind, self._contents(value))
        except Exception as error:
            return b"unhashable", self._context.unhashable(value, error)

    def _contents(self, value: Any) -> Any:
        if type(value) is BuiltinFunctionType and is_exported(value, value.__module__, value.__name__):
            self._context.library(value.__module__)
            return f"{value.__module__} {value.__name__}".encode()  # pybind11's cannot be reduced
        if describe := describer_of(type(value)):
            return describe(value)
        reduced = _reduce(value)
        if not isinstance(reduced, str):
            return reduced
        # It is pickled by name. That identifies a library's object, but not a wrapper of the user's code.
        module = getattr(value, "__module__", None)
        if hasattr(value, "__wrapped__") or (not self._context.library(module) and hasattr(value, "__dict__")):
            return members_of(value)
        return ascii((module, reduced)).encode()


def attributes_of(value: Any) -> dict[str, Any]:
    """Returns the attributes through which an object is hashed, if it is hashed through any."""
    try:
        state = None if describer_of(type(value)) else _reduce(value)[2]
    except Exception:  # hashing the object itself reports it
        return {}
    return state if type(state) is dict and all(type(name) is str and name.isidentifier() for name in state) else {}


def _reduce(value: Any) -> Any:
    reducer = copyreg.dispatch_table.get(type(value))
    reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return reduced
    create, arguments, state, items, pairs, set_state = (*reduced, None, None, None, None)[:6]
    if type(state) is dict:
        state = without_caches(type(value), state) or None
    return create, arguments, state, list(items or ()), list(pairs or ()), set_state


def _as_key(key: Any) -> Any:
    """Hides a key such as "model", which is not a path. One in capitals may name an environment variable."""
    return Hashed(_marshal(key)) if type(key) is str and key.isidentifier() and not key.isupper() else key


def _marshal(value: Any) -> bytes:
    return marshal.dumps(value, 2)  # later versions mark the strings that are shared or interned


def _is_plain(values: Collection[Any]) -> bool:
    """Returns whether these are scalars, or rows of them in a few levels of lists, tuples and dicts."""
    for _ in range(_BULK_LEVELS):
        kinds = set(map(type, values))
        if kinds <= _SCALARS:
            return True
        if not kinds <= _SCALARS | {list, tuple, dict}:
            return False
        rows = {id(row): row for row in values if type(row) not in _SCALARS}.values()
        values = [*chain.from_iterable(rows), *chain.from_iterable(row.values() for row in rows if type(row) is dict)]
    return False


def in_stable_order(members: Collection[Any]) -> list[Any]:
    """Sorts the members of a set in a way that depends on neither their addresses nor PYTHONHASHSEED."""
    return sorted(members, key=lambda member: Hasher(_Shallow()).digest(member))


class _Shallow:
    """Hashes enough of a value to sort it, records nothing, and does not enter sets that may lead back to it."""

    def definition(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return value.__name__, Code(value.__code__).text(), value.__defaults__, closure_of(value)
        return value.__name__ if isinstance(value, type | ModuleType) else None

    def library(self, module: str | None) -> bool:
        return True

    def text(self, value: str) -> str:
        return value

    def note_object(self, value: Any) -> None:
        pass

    def unhashable(self, value: Any, error: Exception) -> Any:
        return type(value).__name__

    def ordered(self, members: Collection[Any]) -> list[Any]:
        return [len(members)]
