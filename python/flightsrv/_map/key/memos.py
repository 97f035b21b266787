"""Handles the places where a function keeps what it loads on first use, such as a model.

What a place holds before a map counts in the key, and the map leaves nothing there. So a function never uses what it
loaded under another key, such as from a file that has changed since.
"""

import functools
import gc
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import PurePath
from typing import Any

from ..._errors import InputError
from .libraries import is_exported, is_users_function, is_users_module
from .members import has_pickle_hook
from .values import attributes_of

_LRU_CACHE = type(functools.cache(int))
_IMMUTABLE = (type(None), bool, int, float, complex, str, bytes, re.Pattern, Enum, PurePath)
_ABSENT = object()


class Memos:
    """The caches, attributes and global variables that a function may fill in this process."""

    def __init__(self) -> None:
        self._caches: dict[int, Any] = {}  # by id
        self._owners: dict[int, Any] = {}  # by id, the instances of the user's classes
        self.attributes: set[str] = set()  # that the function assigns, on any object
        self.variables: list[tuple[dict[str, Any], str]] = []  # the same for globals, each with its namespace

    def __reduce__(self) -> tuple[Any, ...]:
        return Memos, ()  # a worker's copy of the function has memos of its own

    def note(self, value: Any) -> None:
        kind = type(value)
        if kind is _LRU_CACHE and not is_exported(value, value.__module__, getattr(value, "__qualname__", "")):
            self._caches[id(value)] = value
        elif kind.__dictoffset__ and not issubclass(kind, type) and is_users_module(kind.__module__):
            self._owners[id(value)] = value

    def held(self) -> list[tuple[str, Any]]:
        """Returns the filled attributes that hashing their owner leaves out."""
        filled = []
        for owner in self._owners.values():
            names = _cached_properties(type(owner))
            if has_pickle_hook(type(owner)):
                pickled = attributes_of(owner)
                names += sorted(name for name in self.attributes if name not in names and pickled.get(name) is None)
            filled += [(name, vars(owner)[name]) for name in names if vars(owner).get(name) is not None]
        return filled

    def refuse_filled_caches(self) -> None:
        """What a functools.cache holds cannot be sent to workers, so a change to it would be lost."""
        for cache in self._caches.values():
            if not _are_immutable(_results(cache)):
                name = getattr(cache, "__name__", "the cached function")
                raise InputError(
                    f"{name} has cached an object already, and a map would load a new one, without your changes to "
                    f"it; have the function use that object through a variable, or first call {name}.cache_clear()"
                )

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Surrounds the function's calls in this process. Afterwards it has the key that it had before."""
        places = list(self.variables)
        for owner in self._owners.values():
            places += [(vars(owner), name) for name in (*self.attributes, *_cached_properties(type(owner)))]
        before = [namespace.get(name, _ABSENT) for namespace, name in places]
        self._clear_caches()
        try:
            yield
        finally:
            self._clear_caches()
            for (namespace, name), value in zip(places, before, strict=True):
                if value is _ABSENT:
                    namespace.pop(name, None)
                else:
                    namespace[name] = value

    def _clear_caches(self) -> None:
        for cache in self._caches.values():
            cache.cache_clear()


def _cached_properties(kind: type) -> list[str]:
    members = (member for base in kind.__mro__ for member in vars(base).items())
    return [name for name, m in members if isinstance(m, functools.cached_property) and is_users_function(m.func)]


def _results(cache: Any) -> Iterable[Any]:
    """Only the garbage collector sees them: in a dict, or for a bounded cache, each after its arguments."""
    referents = [each for each in gc.get_referents(cache) if not isinstance(each, type) and each is not vars(cache)]
    if cache.cache_parameters()["maxsize"] is None:
        return next(each for each in referents if type(each) is dict).values()
    return referents[1 : 2 * cache.cache_info().currsize : 2]


def _are_immutable(values: Iterable[Any]) -> bool:
    return all(_are_immutable(v) if isinstance(v, tuple | frozenset) else isinstance(v, _IMMUTABLE) for v in values)
