"""The forms that an option of reading can have: what Python code may pass, and how that becomes JSON.

Each name here is a form in internal/wire/options, from which reading_options.py is generated.
"""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, Protocol

import numpy as np
import pyarrow as pa

_ARROW_NAMES = {
    "halffloat": "float16",
    "float": "float32",
    "double": "float64",
    "date32[day]": "date32",
    "date64[ms]": "date64",
    "string_view": "string",
    "binary_view": "binary",
}


def server_dtype(dtype: Any) -> str:
    """Returns the server's name for a dtype: a name, or a type of Python, NumPy, Arrow, PyTorch or TensorFlow."""
    if isinstance(dtype, pa.DataType):
        return _ARROW_NAMES.get(str(dtype), str(dtype))
    with suppress(TypeError, ValueError, SyntaxError):  # NumPy parses a name with a comma as several
        dtype = np.dtype(dtype).name
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.").replace("datetime64", "timestamp")


def _ordered(value: Any) -> list[str]:
    if isinstance(value, set | frozenset | bool | bytes | Mapping):  # a set's order differs between processes
        raise TypeError
    is_one = isinstance(value, str) or not np.iterable(value)
    return [str(word) for word in ([value] if is_one else value)]


def _unordered(value: Any) -> list[str]:
    return sorted(map(str, value)) if isinstance(value, set | frozenset) else _ordered(value)


def _decodings(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return sorted(f"{column}={mode}" for column, mode in value.items())
    return _unordered(value)


def _folders(value: Any) -> list[str]:
    folders = [value] if isinstance(value, str | os.PathLike) else value
    return [os.path.expanduser(folder) for folder in _ordered(folders)]


def _choice(value: Any) -> str:
    if value is not False and not (isinstance(value, str) and value):
        raise TypeError
    return value or "false"


def _size(value: Any) -> list[int]:
    if np.ndim(value) == 0:
        return [operator.index(value)]
    height, width = value
    return [operator.index(height), operator.index(width)]


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):  # pandas has header=0 for "the first line"
        raise TypeError
    return bool(value)


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


_Words = str | Iterable[str]
_Path = str | os.PathLike[str]

# Each has the type that users pass, the function that makes JSON of it, and what an error asks for.
Text = Annotated[str, str, "text"]
Version = Annotated[str | int, str, "text"]
Choice = Annotated[str | Literal[False], _choice, 'a name such as "train", or "all", or False']
Dataset = Annotated[
    _HasId | str | Literal[False], lambda like: _choice(getattr(like, "id", like)), "a dataset, its name, or False"
]
Switch = Annotated[bool, _boolean, "True or False"]
YesNo = Switch
Count = Annotated[int, operator.index, "a whole number"]
Names = Annotated[_Words, _unordered, "a name, or a list of them"]
Repeated = Names
OrderedNames = Annotated[_Words, _ordered, "a name, or a list of them"]
Types = Annotated[
    Mapping[str, Any],
    lambda types: {str(column): server_dtype(dtype) for column, dtype in types.items()},
    'a dict such as {"zip": "string"}',
]
Stacks = Annotated[
    Mapping[str, _Words],
    lambda stacks: {str(name): _ordered(columns) for name, columns in stacks.items()},
    'a dict such as {"pixels": "pixel*"}',
]
Folders = Annotated[
    Mapping[str, _Path | Sequence[_Path]],
    lambda files: {str(column): _folders(folders) for column, folders in files.items()},
    'a dict such as {"file_name": "images"}',
]
Decodings = Annotated[
    _Words | Mapping[str, Literal["rgb", "index"]],
    _decodings,
    'a name, a list of them, or a dict such as {"image": "rgb", "mask": "index"}',
]
Size = Annotated[int | tuple[int, int], _size, "a height and a width, or the shorter side"]
Marks = Annotated[
    _Words | Literal[False],
    lambda names: ["false"] if names is False else _unordered(names),
    "a name, a list of them, or False",
]
