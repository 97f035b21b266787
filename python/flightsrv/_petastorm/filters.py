"""Translates Petastorm's predicates and filters into a request's `filter` and `split`."""

import datetime
import decimal
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._client import JSON
from .._errors import InputError

_COMPARISONS = {"=": "==", **{operator: operator for operator in ("==", "!=", "<", "<=", ">", ">=")}}


@dataclass(frozen=True)
class Predicate:
    """The rows that pass a filter and are in a split. The filter is never null, so it can be negated."""

    filter: str | None = None
    split: JSON | None = None


def checked(predicate: Any) -> Predicate:
    if not isinstance(predicate, Predicate):
        raise InputError(
            f"predicates run on the server, which cannot call {predicate!r:.80}; use those of "
            "flightsrv.predicates, or drop the rows in the function of a transform_spec"
        )
    return predicate


def all_of(predicates: list[Predicate]) -> Predicate:
    splits = [p.split for p in predicates if p.split]
    if len(splits) > 1:
        raise InputError("only one in_pseudorandom_split can apply; give it a fraction for each part")
    return Predicate(" and ".join(f"({p.filter})" for p in predicates if p.filter) or None, *splits)


def as_filter(predicate: Predicate, within: str) -> str:
    if predicate.split:
        raise InputError(f"in_pseudorandom_split cannot go inside {within}; choose the part by its own fractions")
    return predicate.filter or "true"


def membership(column: str, values: Iterable[Any]) -> str:
    """Returns a filter that is true or false even for a null, like Python's `in`."""
    values, name = list(values), _name(column)
    literals = sorted({_literal(v) for v in values if v is not None and v == v})  # NaN matches nothing
    null_test = f"{name} == null or" if any(value is None for value in values) else f"{name} != null and"
    return f"{null_test} {name} in [{','.join(literals)}]" if literals else f"{null_test} false"


def from_filters(filters: Any) -> Predicate:
    """Accepts pyarrow's form: a list of conditions that must all hold, or several such lists as alternatives."""
    try:
        groups = [filters] if isinstance(filters[0][0], str) else filters
        alternatives = [[(column, operator, value) for column, operator, value in group] for group in groups]
    except (LookupError, TypeError, ValueError):
        raise InputError(f"filters= must be a list such as [('year', '>=', 2020)], not {filters!r:.80}") from None
    return Predicate(" or ".join(" and ".join(f"({_condition(*c)})" for c in group) for group in alternatives))


def _condition(column: str, operator: str, value: Any) -> str:
    if operator in ("in", "not in"):
        return f"{operator.removesuffix('in')}({membership(column, value)})"
    if operator not in _COMPARISONS:
        raise InputError(f"filters= has the operator {operator!r}; use {', '.join(_COMPARISONS)}, in or not in")
    return f"{_name(column)} {_COMPARISONS[operator]} {_literal(value)}"


def _name(column: str) -> str:
    if not isinstance(column, str):
        raise InputError(f"a predicate's field must be a column's name, not {column!r:.80}")
    return "`" + column.replace("`", "``") + "`"


def _literal(value: Any) -> str:
    if isinstance(value, np.datetime64):
        value = str(value)
    elif isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, decimal.Decimal):
        value = float(value)
    elif isinstance(value, datetime.date | datetime.time):
        value = value.isoformat()
    if isinstance(value, bytes) and value.decode(errors="replace").encode() == value:
        value = value.decode()
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return json.dumps(value, ensure_ascii=False)  # a filter has JSON's quotes and escapes
    raise InputError(f"a predicate cannot test for {value!r:.80}; it takes finite numbers, text, dates and times")
