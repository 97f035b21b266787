"""Combines the filter and the split of a view with further ones."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from ._calls import JSON
from ._errors import InputError


def checked_filter(expression: Any) -> str:
    if not isinstance(expression, str) or not expression.strip():
        raise InputError(
            f'a filter runs on the server, and so is an expression such as "label == 3", not {expression!r:.80}'
        )
    return expression


def splits(fractions: Any, column: str) -> list[JSON]:
    shares = list(fractions) if isinstance(fractions, Iterable) else []
    if not _are_fractions(shares):
        raise InputError(f"split takes each part's share, adding up to at most 1, as in [0.9, 0.1]; not {fractions!r}")
    return [{"column": column, "fractions": list(map(float, shares)), "index": i} for i in range(len(shares))]


def _are_fractions(shares: Any) -> bool:
    are_numbers = isinstance(shares, list) and all(isinstance(share, numbers.Real) for share in shares)
    return bool(are_numbers and shares and min(shares) >= 0 and sum(shares) <= 1 + 1e-6)


def restrict(keys: JSON, view: JSON) -> JSON:
    """Returns the keys of a request, or of a mix's source, so that they choose only among the rows of a view."""
    keys = dict(keys)
    if "mix" in keys:
        if view:
            raise InputError("mix= on a view is ambiguous; pass the views to flightsrv.mix")
        if "split" in keys and any("split" in source for source in keys["mix"]):
            split = {"split": keys.pop("split")}
            keys["mix"] = [source | restrict(split, source) for source in keys["mix"]]
    if view.get("filter"):
        keys["filter"] = f"({view['filter']}) and ({keys['filter']})" if keys.get("filter") else view["filter"]
    if view.get("split"):
        keys["split"] = _within(keys["split"], view["split"]) if keys.get("split") else view["split"]
    return keys


def _within(inner: Any, outer: JSON) -> Any:
    """Two splits on one column share their hash, so the inner one has to divide the outer one's range of it."""
    if not (isinstance(inner, Mapping) and _are_fractions(inner.get("fractions"))):
        return inner  # the server says what is wrong
    if inner.get("index") not in range(len(inner["fractions"])):
        return inner
    if inner.get("column") != outer["column"]:
        if _has_column(outer.get("within"), inner.get("column")):
            return outer | {"within": _within(inner, outer["within"])}
        return {**inner, "within": outer}
    before, share = outer["fractions"][: outer["index"]], outer["fractions"][outer["index"]]
    total = max(sum(inner["fractions"]), 1)  # rounding must not reach into the next part
    parts = [share * fraction / total for fraction in inner["fractions"]]
    return outer | {"fractions": before + parts, "index": len(before) + inner["index"]}


def _has_column(split: JSON | None, column: Any) -> bool:
    return split is not None and (split["column"] == column or _has_column(split.get("within"), column))
