"""The options that say how a source becomes columns, as JSON and as the command's flags."""

import csv
import io
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
import pyarrow as pa

from .._client.calls import JSON
from .._errors import InputError, suggest

if TYPE_CHECKING:
    from .._datasets.converter import Converter

Words = str | Iterable[str]


class Reading(TypedDict, total=False):
    exclude: Words
    split: str | Literal[False]
    per_file: bool
    like: "Converter | str | Literal[False]"
    columns: Words
    types: Mapping[str, Any]
    stack: Mapping[str, Words]
    sparse: Words
    decode: Words | Mapping[str, Literal["rgb", "index"]]
    resize: int | tuple[int, int]
    exif: bool
    query: str
    query_version: str | int
    format: Literal["csv", "tsv", "json"]
    encoding: str
    null: Words
    delimiter: str
    quote: Literal["double", "backslash", "none"]
    skip: int
    skip_after_header: int
    skip_footer: int
    header: bool
    column_names: Words
    decimal: Literal[".", ","]
    dates: Literal["dmy", "mdy"]
    keep_empty_rows: bool


_ARROW_NAMES = {
    "halffloat": "float16",
    "float": "float32",
    "double": "float64",
    "date32[day]": "date32",
    "date64[ms]": "date64",
    "string_view": "string",
    "binary_view": "binary",
}


def dtype_name(dtype: Any) -> str:
    """Takes a name, or a type of Python, NumPy, Arrow, PyTorch or TensorFlow."""
    if isinstance(dtype, pa.DataType):
        return _ARROW_NAMES.get(str(dtype), str(dtype))
    with suppress(TypeError, ValueError, SyntaxError):  # NumPy parses a name with a comma as several
        dtype = np.dtype(dtype).name
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.").replace("datetime64", "timestamp")


def _words(value: Any) -> list[str]:
    if isinstance(value, set | frozenset | bool | bytes | Mapping):  # a set's order differs between processes
        raise TypeError
    is_one = isinstance(value, str) or not np.iterable(value)
    return [str(word) for word in ([value] if is_one else value)]


def _unordered(value: Any) -> list[str]:
    return sorted(map(str, value)) if isinstance(value, set | frozenset) else _words(value)


def _decodings(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return sorted(f"{column}={mode}" for column, mode in value.items())
    return _unordered(value)


def _choice(value: Any) -> str:
    if value is not False and not (isinstance(value, str) and value):
        raise TypeError
    return value or "false"


def _size(value: Any) -> list[int]:
    height, width = (value, value) if np.ndim(value) == 0 else value
    return [operator.index(height), operator.index(width)]


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):  # pandas has header=0 for "the first line"
        raise TypeError
    return bool(value)


_NAMES = "a name, or a list of them"
_FORMS: dict[str, tuple[Callable[[Any], Any], str]] = {
    **dict.fromkeys(Reading.__annotations__, (str, "text")),
    **dict.fromkeys(("exclude", "columns", "sparse", "null"), (_unordered, _NAMES)),
    **dict.fromkeys(("per_file", "exif", "header", "keep_empty_rows"), (_boolean, "True or False")),
    **dict.fromkeys(("skip", "skip_after_header", "skip_footer"), (operator.index, "a number of lines")),
    "split": (_choice, 'a name such as "train", or "all", or False'),
    "like": (lambda like: _choice(getattr(like, "id", like)), "a dataset, its name, or False"),
    "decode": (_decodings, 'a name, a list of them, or a dict such as {"image": "rgb", "mask": "index"}'),
    "column_names": (_words, _NAMES),
    "types": (lambda types: {str(k): dtype_name(v) for k, v in types.items()}, 'a dict such as {"zip": "string"}'),
    "stack": (lambda stack: {str(k): _words(v) for k, v in stack.items()}, 'a dict such as {"pixels": "pixel*"}'),
    "resize": (_size, "a height and a width"),
}


def as_json(reading: Mapping[str, Any]) -> JSON:
    options = {}
    for key, value in reading.items():
        if key not in _FORMS:
            raise TypeError(f"make_converter has no argument {key!r}; {suggest(key, _FORMS)}")
        form, expected = _FORMS[key]
        if value is None and key != "header":  # pandas has header=None for "no header"
            continue
        try:
            options[key] = form(value)
        except (AttributeError, TypeError, ValueError):
            raise InputError(f"{key}= must be {expected}, not {value!r}") from None
    return options


def _joined(values: Sequence[Any]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(values)
    return line.getvalue().removesuffix("\r\n")


def as_flags(options: JSON) -> Iterator[str]:
    for key in filter(options.__contains__, _FORMS):
        value = options[key]
        if key in ("types", "stack"):
            values = [f"{name}={v if key == 'types' else _joined(v)}" for name, v in value.items()]
        elif key in ("exclude", "sparse", "decode", "null"):
            values = value
        else:
            values = [_joined(value) if isinstance(value, list) else value] if value != [] else []
        yield from (f"--{'type' if key == 'types' else key.replace('_', '-')}={v}" for v in values)
