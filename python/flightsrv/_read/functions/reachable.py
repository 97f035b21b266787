"""Finds the objects that a user's function holds or names, without running any of their code."""

import functools
import gc
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import BuiltinFunctionType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

_MAX_OBJECTS = 20_000
_MAX_MEMBERS = 500  # a larger container holds data, such as a vocabulary
_CACHED_FUNCTION = type(functools.cache(id))
_PLAIN = {str, bytes, int, float, bool, type(None)}
# The code of these is not followed. The attributes of their objects are.
_LIBRARIES = {
    *sys.stdlib_module_names,
    *("albumentations", "cv2", "flightsrv", "jax", "keras", "lightning", "numpy", "pandas", "PIL", "pyarrow"),
    *("pydantic", "scipy", "sklearn", "tensorflow", "torch", "torchvision", "transformers"),
}


def reachable(function: Any) -> Iterator[tuple[str, Any]]:
    """Yields each object once, nearest first, with the path to it."""
    queue, seen = deque([("", function)]), {id(function): function}
    while queue and len(seen) < _MAX_OBJECTS:
        path, value = queue.popleft()
        yield path, value
        for name, member in _members(value):
            if type(member) not in _PLAIN and id(member) not in seen:
                seen[id(member)] = member
                queue.append((f"{path}.{name}", member))
    yield from queue


def _members(value: Any) -> Iterator[tuple[object, Any]]:
    kind = type(value)  # isinstance would run a proxy's code
    if issubclass(kind, dict):
        items = list(dict.items(value)) if dict.__len__(value) <= _MAX_MEMBERS else []
        yield from ((key if type(key) in _PLAIN else "", member) for key, member in items)
    elif issubclass(kind, list | tuple):
        base: Any = list if issubclass(kind, list) else tuple
        yield from enumerate(base.__iter__(value)) if base.__len__(value) <= _MAX_MEMBERS else ()
    elif kind is _CACHED_FUNCTION:
        yield from enumerate(gc.get_referents(value)[:_MAX_MEMBERS])
    elif kind is FunctionType:
        yield from _used_by(value)
    elif kind is MethodType:
        yield from [("self", value.__self__), ("function", value.__func__)]
    elif kind is BuiltinFunctionType:
        yield "self", value.__self__
    elif kind is functools.partial:
        yield from [("function", value.func), *enumerate(value.args), *value.keywords.items()]
    elif kind in (staticmethod, classmethod):
        yield "function", value.__func__
    elif issubclass(kind, type):
        for base in value.__mro__:
            yield from () if _is_library(base.__module__) else list(vars(base).items())
    elif not issubclass(kind, ModuleType) and not str(kind.__module__).startswith("flightsrv"):
        yield from [*_attributes(value).items(), *_slots(value), ("class", kind)]


def _used_by(function: Any) -> Iterator[tuple[object, Any]]:
    yield from [*enumerate(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).items()]
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:  # the variable is not set yet
            continue
    names = [] if _is_library(function.__globals__.get("__name__")) else list(_names(function.__code__))
    values |= {name: function.__globals__[name] for name in names if name in function.__globals__}
    yield from values.items()
    for prefix, value in values.items():
        yield from _named_in(value, prefix, names, depth=3)


def _named_in(module: Any, prefix: str, names: list[str], depth: int) -> Iterator[tuple[object, Any]]:
    """Follows a use such as `project.augment.PIPELINE`."""
    if depth and issubclass(type(module), ModuleType) and not _is_library(_attributes(module).get("__name__")):
        for name, value in [(name, vars(module)[name]) for name in names if name in vars(module)]:
            yield f"{prefix}.{name}", value
            yield from _named_in(value, f"{prefix}.{name}", names, depth - 1)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _attributes(value: Any) -> Mapping[str, Any]:
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def _slots(value: Any) -> Iterator[tuple[str, Any]]:
    for base in type(value).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if type(slot) is MemberDescriptorType:
                with suppress(AttributeError):
                    yield name, slot.__get__(value)


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES
