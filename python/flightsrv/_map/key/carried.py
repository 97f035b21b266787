"""Refuses a function whose own code carries state from one batch to the next.

Each worker, and each rerun after a crash, would start from the same state, and so repeat the values.
"""

import io
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable, Iterator
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any, NamedTuple

from ..._errors import InputError
from .bytecode import Code, Item, Use
from .known_types import is_irrelevant, is_random_generator
from .libraries import is_users_function
from .members import narrow

_RESTARTS = {"seed", "manual_seed", "set_state", "setstate", "seek", "clear", "execute"}  # the last of a cursor
_ADVANCES = {"__next__", "send", "read", "readline"}
_ADDERS = {"add", "append", "extend", "update"}
_IMPLICIT_METHODS = {"__call__", "__getitem__", "forward", "call"}
_TABLES = (list, dict, Counter, defaultdict, OrderedDict)
_NUMBER = 'add "_row" to columns=, and number the rows with batch["_row"]'
_SEED = 'add "_row" to columns=, and make a generator in the function, as with np.random.default_rng(batch["_row"])'
_DEDUPLICATE = "return the value as a column, and compare the rows after the map"
_ENCODE = "fill it before the map, or return the values and read them with encode="


class _Effect(NamedTuple):
    """What one use does with a piece of state."""

    state: Hashable
    reads: bool
    change: str = ""  # with a slot for the name
    remedy: str = ""


class CarriedState:
    """Collects what the user's code does with each generator, iterator, counter and growing collection."""

    def __init__(self) -> None:
        self._changes: dict[Hashable, tuple[str, str]] = {}  # what the code does to it, and the remedy
        self._read: set[Hashable] = set()
        self._restarted: set[Hashable] = set()
        self._instances: dict[type, Any] = {}
        self._attributes: set[str | Item] = set(_IMPLICIT_METHODS)

    def note_object(self, value: Any) -> None:
        """Takes an object that is hashed whole. The walk then visits its methods without knowing `self`."""
        self._instances.setdefault(type(value), value)

    def note_path(self, use: Use) -> None:
        self._attributes.update(use.path)

    def note_use(self, function: FunctionType, use: Use, start: Any) -> None:
        value, taken = narrow(start, use)
        method = use.path[taken] if taken < len(use.path) else None
        if type(value) in (MethodType, BuiltinMethodType, MethodWrapperType):
            value, method = value.__self__, value.__name__
        name = ".".join([use.name, *(step for step in use.path[:taken] if isinstance(step, str))])
        if (place := _variable(function, use, start) if type(value) in (int, float) else id(value)) is None:
            return
        for effect in _effects(place, value, method, use):
            if effect.change:
                self._changes.setdefault(
                    effect.state, (f"{function.__name__} {effect.change.format(name)}", effect.remedy)
                )
            if effect.reads:
                self._read.add(effect.state)
            if use.change == "reset" or method in _RESTARTS:
                self._restarted.add(effect.state)

    def refuse(self) -> None:
        self._note_methods()
        for state, (change, remedy) in self._changes.items():
            if state in self._read and state not in self._restarted:
                raise InputError(
                    f"{change}, so a batch depends on those before it. Each worker, and each rerun after a crash, "
                    f"would start again and repeat the values; {remedy}. If it only serves a log, leave it out"
                )

    def _note_methods(self) -> None:
        """Notes what each whole object's methods do with `self`, if the code names those methods anywhere."""
        for kind, instance in self._instances.items():
            # The members are copied first, because a Protocol check in the loop can add __annotations__ to the class.
            for name, method in [member for base in kind.__mro__ for member in vars(base).items()]:
                if name in self._attributes and is_users_function(method) and method.__code__.co_argcount:
                    for use in Code(method.__code__).uses_of(method.__code__.co_varnames[0]):
                        self.note_use(method, use, instance)


def _effects(place: Hashable, value: Any, method: object, use: Use) -> Iterator[_Effect]:
    reads = use.access in ("read", "lookup", "size") and method not in _ADDERS
    if _draws(value):
        yield _Effect(place, reads, "draws from the random generator {}", _SEED)
    elif _advances(value, method):
        yield _Effect(place, reads, "advances the iterator {}", _NUMBER)
    elif type(value) is set and method == "add":
        yield _Effect(place, reads, "adds to the set {} and reads it", _DEDUPLICATE)
    elif type(value) in (int, float, *_TABLES) and use.change == "add":
        yield _Effect(place, reads, "updates the counter {} and reads it", _NUMBER)
    else:
        yield _Effect(place, reads)
    # A table may grow as a cache of results. Only its size and its positions show what came before.
    if type(value) in _TABLES:
        is_filled = type(value) is defaultdict and use.access == "lookup"
        grows = is_filled or method in {*_ADDERS, "setdefault"} or (use.access == "update" and not use.change)
        change = "adds to {} and uses its size" if grows else ""
        yield _Effect((place, "size"), use.access == "size" or method == "index", change, _ENCODE)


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
