"""Petastorm's predicates. The server applies them, as a request's `filter` and `split`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ._errors import InputError
from ._petastorm.filters import Predicate, all_of, as_filter, checked, membership

__all__ = ["in_negate", "in_pseudorandom_split", "in_reduce", "in_set"]


def in_set(inclusion_values: Iterable[Any], predicate_field: str) -> Predicate:
    """Keeps the rows whose field has one of the values. None stands for a null."""
    return Predicate(membership(predicate_field, inclusion_values))


def in_pseudorandom_split(fraction_list: Sequence[float], subset_index: int, predicate_field: str) -> Predicate:
    """Splits the field's values by the fractions, and keeps one part. Petastorm picks the same rows."""
    if subset_index not in range(len(fraction_list)):
        raise InputError(f"subset_index is {subset_index!r}; it must be from 0 to {len(fraction_list) - 1}")
    return Predicate(split={"column": predicate_field, "fractions": list(fraction_list), "index": subset_index})


def in_negate(predicate: Predicate) -> Predicate:
    """Keeps the rows that a predicate leaves out."""
    return Predicate(f"not ({as_filter(checked(predicate), 'in_negate')})")


def in_reduce(predicate_list: Iterable[Predicate], reduce_func: Callable[[Iterable[Any]], bool]) -> Predicate:
    """Keeps the rows that `all`, or `any`, of the predicates keep."""
    predicates = [checked(predicate) for predicate in predicate_list]
    if reduce_func is all:
        return all_of(predicates)
    if reduce_func is any:
        return Predicate(" or ".join(f"({as_filter(p, 'any')})" for p in predicates) or "false")
    raise InputError(f"predicates run on the server, which takes all or any as reduce_func, not {reduce_func!r}")
