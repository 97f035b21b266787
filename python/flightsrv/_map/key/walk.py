"""Follows a function to the values, helpers and classes that it uses."""

import functools
import inspect
from collections import deque
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from ..._errors import InputError
from .bytecode import Code
from .libraries import library_of
from .parts import Key, Parts
from .values import Hasher

_CLASS_NOISE = {"__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "_abc_impl", "__slotnames__"}


def key_of(function: Any, version: str | int | None = None) -> Key:
    """Returns the key of a callable. With a version, what cannot be hashed counts by the name of its type."""
    walk = _Walk(version is not None)
    walk.add("version=", version)
    if not isinstance(function, FunctionType):
        for name, value in getattr(function, "__dict__", {}).items():
            walk.add(f"the value of {name}", value)
    walk.add("the function", function)
    while walk.queue:
        walk.visit(walk.queue.popleft())
    while isinstance(function, functools.partial):
        function = function.func
    return walk.parts.key(getattr(function, "__name__", type(function).__name__))


class _Walk:
    def __init__(self, lenient: bool) -> None:
        self.parts, self.queue, self._lenient, self._label = Parts(), deque[Any](), lenient, ""
        self._hasher = Hasher(self)

    def add(self, label: str, value: Any) -> None:
        self._label = label
        self.parts.add(label, self._hasher.digest(value))

    def definition(self, value: Any) -> Any:
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        if (library := library_of(module)) is None:
            self.queue.append(value)
            return value.__name__
        for name, version in library.items():
            self.parts.add(f"the version of {name}", version.encode())
        return module, getattr(value, "__qualname__", None)

    def text(self, value: str) -> str:
        return value

    def unhashable(self, value: Any, error: Exception) -> Any:
        if self._lenient:
            return type(value).__name__
        raise InputError(f"cannot hash {self._label}, which holds a {type(value).__name__}; pass version=") from error

    def ordered(self, values: Iterable[Any]) -> list[Any]:
        return sorted(values, key=Hasher(_Walk(True)).digest)

    def visit(self, value: Any) -> None:
        if isinstance(value, FunctionType):
            code = Code(value.__code__)
            self.add(f"the code of {value.__name__}", (code.contents(), value.__defaults__, value.__kwdefaults__))
            for name, cell in zip(code.free, value.__closure__ or (), strict=True):
                self.add(f"the value of {name}", cell.cell_contents)
            codes = [code]
            for code in codes:
                codes += code.nested
                for use in code.uses():
                    if use.scope == "global" and use.name in value.__globals__ and not use.name.startswith("__"):
                        self.add(f"the value of {use.name}", value.__globals__[use.name])
        else:
            members = {k: v for k, v in vars(value).items() if k not in _CLASS_NOISE}
            if inspect.ismodule(value):
                members = {k: v for k, v in members.items() if not k.startswith("__")}
            self.add(f"the code of {value.__name__}", (members, getattr(value, "__bases__", None)))
