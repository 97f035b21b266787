"""Seeds the random generators around a user's function, and then gives the trainer its own states back."""

import os
import random
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from .reachable import reachable
from .torch_guards import checking_torchvision

_LOCK_SECONDS = 10
# The global generators serve one function at a time. tf.data runs readers in threads of its own.
_locks = [threading.RLock()]
os.register_at_fork(after_in_child=lambda: _locks.insert(0, threading.RLock()))


class _Generator(NamedTuple):
    salt: int  # so that no two give the same numbers
    seed: Callable[[int], object]
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]


class Randomness:
    """The global generators, and a function's own. Each step of an Albumentations pipeline has its own."""

    def __init__(self, role: str, function: Callable[..., Any]) -> None:
        self._role, self._function = role, function
        self._own: list[_Generator] = []
        self._calls = 0  # in this iteration
        self._takes_turns = True

    def __reduce__(self) -> Any:
        return Randomness, (self._role, self._function)

    def refresh(self) -> None:
        """Looks for the function's generators again at the next call, since a pipeline may change between epochs."""
        self._calls = 0

    @contextmanager
    def borrowed(self) -> Iterator[Callable[[int], None]]:
        """Yields a function that seeds all the generators."""
        self._calls += 1
        if self._calls <= 2:  # look again after the first call, in which the function may create generators
            found = (_generator(self._role + path, value) for path, value in reachable(self._function))
            self._own = [generator for generator in found if generator]
        shared = {
            "random": random,
            "numpy": np.random,
            "torch": getattr(sys.modules.get("torch"), "default_generator", 0),
        }
        generators = [*filter(None, (_generator(f"{self._role} {name}", g) for name, g in shared.items())), *self._own]

        def seed(number: int) -> None:
            for generator in generators:
                generator.seed(number ^ generator.salt)

        with ExitStack() as stack:
            # If the lock stays taken, its holder is a function that waits for this reader's batch.
            self._takes_turns = self._takes_turns and (lock := _locks[0]).acquire(timeout=_LOCK_SECONDS)
            if self._takes_turns:
                stack.callback(lock.release)
            if self._calls == 1:
                stack.enter_context(checking_torchvision())
            states = [generator.get_state() for generator in generators]
            try:
                yield seed
            finally:
                for generator, state in zip(generators, states, strict=True):
                    generator.set_state(state)


def _generator(path: str, value: Any) -> _Generator | None:
    """A generator is salted with its path, which is the same in every process."""
    kind = type(value)
    methods: Any
    if value is random or (issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom)):
        methods = value.seed, value.getstate, value.setstate
    elif value is np.random or issubclass(kind, np.random.RandomState):
        methods = lambda seed: value.seed(divmod(seed, 2**32)), lambda: value.get_state(legacy=False), value.set_state
    elif issubclass(kind, np.random.Generator):
        bits = value.bit_generator

        def set_state(state: Any) -> None:
            bits.state = state

        methods = lambda seed: set_state(type(bits)(seed).state), lambda: bits.state, set_state
    elif kind is getattr(sys.modules.get("torch"), "Generator", None):
        methods = value.manual_seed, value.get_state, value.set_state
    else:
        return None
    return _Generator(zlib.crc32(path.encode(errors="replace")), *methods)
