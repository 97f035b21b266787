"""Computes the cache key of a function, from its code and from the values and helpers that it uses.

`walk` follows the variables that `bytecode` finds in each function. `values` hashes what they hold, with the special
cases in `known_types`. The walk stops at what `libraries` finds installed, and `files` hashes the files that it names.
"""

from .libraries import is_users_module
from .parts import Key, changes
from .walk import key_of

__all__ = ["Key", "changes", "is_users_module", "key_of"]
