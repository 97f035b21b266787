"""Combines a view's filter and split with further ones."""

import numbers
import re
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any

from .._client import JSON
from .._errors import InputError

_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`""")


def checked_filter(expression: Any) -> str:
    if not isinstance(expression, str) or not expression.strip():
        raise InputError(
            f'a filter runs on the server, and so is an expression such as "label == 3", not {expression!r:.80}'
        )
    # It will be put in parentheses next to the view's filter, so it must not be able to close them.
    depths = accumulate({"(": 1, ")": -1}.get(character, 0) for character in _QUOTED.sub("", expression))
    if min(depths, default=0) < 0:
        raise InputError(f"the filter {expression!r:.80} has a ) that closes nothing; remove it")
    return expression


def splits(fractions: Any, column: str) -> list[JSON]:
    shares = list(fractions) if isinstance(fractions, Iterable) else []
    are_numbers = all(isinstance(share, numbers.Real) for share in shares)
    if not (shares and are_numbers and min(shares) >= 0 and sum(shares) <= 1 + 1e-6):
        raise InputError(f"split takes each part's share, adding up to at most 1, as in [0.9, 0.1]; not {fractions!r}")
    return [{"column": column, "fractions": list(map(float, shares)), "index": i} for i in range(len(shares))]


def restrict(keys: JSON, view: JSON) -> JSON:
    """Returns the keys of a request or of a mix's source, limited to the rows of a view."""
    keys = dict(keys)
    if view and "mix" in keys:
        raise InputError("mix= on a view is ambiguous; pass the views to flightsrv.mix")
    if outer := view.get("filter"):
        keys["filter"] = f"({outer}) and ({checked_filter(keys['filter'])})" if keys.get("filter") else outer
    if outer := view.get("split"):
        keys["split"] = _within(keys.get("split"), outer)
    return keys


def _within(split: Any, outer: JSON) -> Any:
    if isinstance(split, Mapping):
        return {**split, "within": _within(split.get("within"), outer)}
    return outer if split is None else split  # the server reports an invalid split
