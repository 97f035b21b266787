"""Refuses a function whose own code carries state from one batch to the next.

Each worker, and each rerun after a crash, would start from the same state, and so repeat the values.
"""

import io
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

from ..._errors import InputError
from .bytecode import Code, Item, Use
from .known_types import is_irrelevant, is_random_generator
from .libraries import is_users_function
from .members import narrow

_RESTARTS = {"seed", "manual_seed", "set_state", "setstate", "seek", "execute"}
_ADVANCES = {"__next__", "send", "read", "readline"}
_IMPLICIT_METHODS = {"__call__", "__getitem__", "forward", "call"}
_NUMBER = 'add "_row" to columns=, and number the rows with batch["_row"]'
_SEED = 'add "_row" to columns=, and make a generator in the function, as with np.random.default_rng(batch["_row"])'
_DEDUPLICATE = "return the value as a column, and compare the rows after the map"


class CarriedState:
    """Collects what the user's code does with each generator, iterator and counter."""

    def __init__(self) -> None:
        self._changes: dict[Hashable, tuple[str, str]] = {}  # what the code does to it, and the remedy
        self._read: set[Hashable] = set()
        self._restarted: set[Hashable] = set()
        self._instances: dict[type, Any] = {}
        self._attributes: set[str | Item] = set(_IMPLICIT_METHODS)

    def note_object(self, value: Any) -> None:
        """Takes an object that is hashed whole. Its methods are then visited without knowing `self`."""
        self._instances.setdefault(type(value), value)

    def note_path(self, use: Use) -> None:
        self._attributes.update(use.path)

    def note_use(self, function: FunctionType, use: Use, start: Any) -> None:
        value, taken = narrow(start, use)
        method = use.path[taken] if taken < len(use.path) else None
        if type(value) in (MethodType, BuiltinMethodType, MethodWrapperType):
            value, method = value.__self__, value.__name__
        name = ".".join([use.name, *(step for step in use.path[:taken] if isinstance(step, str))])
        place: Hashable = id(value)
        change, reads = None, use.access in ("read", "lookup")
        if _draws(value):
            change = f"draws from the random generator {name}", _SEED
        elif _advances(value, method):
            change = f"advances the iterator {name}", _NUMBER
        elif type(value) is set:
            reads &= method not in ("add", "update")
            change = (f"adds to the set {name} and reads it", _DEDUPLICATE) if method == "add" else None
        elif type(value) in (int, float, list, dict, Counter, defaultdict):
            place = _variable(function, use, start) if type(value) in (int, float) else place
            reads &= method not in ("append", "extend", "update")
            change = (f"updates the counter {name} and reads it", _NUMBER) if use.change == "add" else None
        if place is None:
            return
        if change:
            self._changes.setdefault(place, (f"{function.__name__} {change[0]}", change[1]))
        if reads:
            self._read.add(place)
        if use.change == "reset" or method in _RESTARTS or method == "clear":
            self._restarted.add(place)

    def refuse(self) -> None:
        for kind, instance in self._instances.items():
            for name, method in (member for base in kind.__mro__ for member in vars(base).items()):
                if name in self._attributes and is_users_function(method) and method.__code__.co_argcount:
                    for use in Code(method.__code__).uses_of(method.__code__.co_varnames[0]):
                        self.note_use(method, use, instance)
        for place, (change, remedy) in self._changes.items():
            if place in self._read and place not in self._restarted:
                raise InputError(
                    f"{change}, so a batch depends on those before it. Each worker, and each rerun after a crash, "
                    f"would start again and repeat the values; {remedy}"
                )


def _draws(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return bool(value) and all(map(is_random_generator, value.values() if type(value) is dict else value))
    return is_random_generator(value)


def _advances(value: Any, method: object) -> bool:
    if not issubclass(type(value), Iterator) or is_irrelevant(value):
        return False
    # A file that is passed on is most often read by position, as an archive is.
    return method in _ADVANCES or (method is None and not issubclass(type(value), io.IOBase))


def _variable(function: FunctionType, use: Use, start: Any) -> Hashable:
    """Identifies where a number is kept. Returns None for a parameter, which starts anew in each call."""
    if use.path:
        owner, _ = narrow(start, use._replace(path=use.path[:-1], access="read"))
        return id(vars(owner) if isinstance(owner, ModuleType) else owner), use.path[-1]
    if use.scope == "global":
        return id(function.__globals__), use.name
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    return id(cells[use.name]) if use.name in cells else None
