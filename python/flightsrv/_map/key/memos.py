"""Keeps a function from using what it loaded under another key, such as from a file that has changed since.

A functools.cache cannot be read, so it is emptied. An attribute can, so what it holds counts in the key.
"""

import functools
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from .libraries import is_exported, is_users_function
from .members import has_pickle_hook
from .values import attributes_of

_LRU_CACHE = type(functools.cache(int))


class Memos:
    """The places in this process where a function keeps what it loads on first use."""

    def __init__(self) -> None:
        self._caches: list[Any] = []
        self._owners: dict[int, Any] = {}  # by id
        self._empty: list[tuple[Any, str]] = []  # each owner and attribute that held nothing when the key was made

    def __reduce__(self) -> tuple[Any, ...]:
        return Memos, ()  # a worker's copy of the function has memos of its own

    def note(self, value: Any) -> None:
        kind = type(value)
        if kind is _LRU_CACHE and not is_exported(value, value.__module__, getattr(value, "__qualname__", "")):
            self._caches.append(value)
        elif kind.__dictoffset__ and (_cached_properties(kind) or has_pickle_hook(kind)):
            self._owners[id(value)] = value

    def held(self, written: Collection[str]) -> list[tuple[str, Any]]:
        """Returns the filled attributes that hashing their owner leaves out. Takes those that the function sets."""
        filled = []
        for owner in self._owners.values():
            names = _cached_properties(type(owner))
            if has_pickle_hook(type(owner)):
                pickled = attributes_of(owner)
                names += sorted(name for name in written if name not in names and pickled.get(name) is None)
            for name in names:
                if (value := vars(owner).get(name)) is None:
                    self._empty.append((owner, name))
                else:
                    filled.append((name, value))
        return filled

    @contextmanager
    def emptied(self) -> Iterator[None]:
        """Surrounds the function's calls in this process. Afterwards it has the key that it had before."""
        self._clear()
        try:
            yield
        finally:
            self._clear()

    def _clear(self) -> None:
        for cache in self._caches:
            cache.cache_clear()
        for owner, name in self._empty:
            if name in _cached_properties(type(owner)):
                vars(owner).pop(name, None)
            elif name in vars(owner):
                vars(owner)[name] = None


def _cached_properties(kind: type) -> list[str]:
    members = (member for base in kind.__mro__ for member in vars(base).items())
    return [name for name, m in members if isinstance(m, functools.cached_property) and is_users_function(m.func)]
