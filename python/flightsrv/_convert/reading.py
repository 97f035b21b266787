"""Checks the keywords that say how a source becomes columns, and turns them into JSON."""

from collections.abc import Mapping
from typing import Any

from .._client.calls import JSON
from .._errors import InputError, suggest
from .reading_forms import dtype_name
from .reading_options import Reading

__all__ = ["Reading", "as_json", "dtype_name"]


def as_json(reading: Mapping[str, Any]) -> JSON:
    options, forms = {}, Reading.__annotations__
    for key, value in reading.items():
        if key not in forms:
            raise TypeError(f"make_converter has no argument {key!r}; {suggest(key, forms)}")
        if value is None and key != "header":  # pandas has header=None for "no header"
            continue
        to_json, expected = getattr(forms[key], "__metadata__", (str, "text"))  # a Literal has none
        try:
            options[key] = to_json(value)
        except (AttributeError, TypeError, ValueError):
            raise InputError(f"{key}= must be {expected}, not {value!r}") from None
    return {key: value for key, value in options.items() if value not in ([], {})}
