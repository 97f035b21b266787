"""Prepares the "encode" transform for the server. Long lists of classes are uploaded, to keep tickets small."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..._client import JSON, Server
from ..._convert import upload
from ..._errors import InputError
from .classes import CLASS_COLUMN, Classes, ServedClasses

_MAX_LISTED_BYTES = 1 << 20


def by_column(argument: Any) -> Any:
    """Normalizes the argument of "encode" to options by column. The server reports an invalid one."""
    if isinstance(argument, str | list | tuple):
        names = [argument] if isinstance(argument, str) else argument
        return {name: {} for name in names} if all(isinstance(name, str) for name in names) else argument
    if not isinstance(argument, Mapping):
        return argument
    return {
        name: dict(given) if isinstance(given, Mapping) else {} if given is None else {"classes": given}
        for name, given in argument.items()
    }


def datasets_of(transforms: Iterable[JSON]) -> set[str]:
    encodings = (encoding for entry in transforms for encoding in entry.get("encode", {}).values())
    return {dataset for encoding in encodings for dataset in encoding.get("datasets", ())}


def edited(transforms: list[JSON], edit: Callable[[str, JSON], JSON]) -> list[JSON]:
    """Returns the transforms, with each encoding replaced by `edit(column, encoding)`."""
    return [
        entry | {"encode": {name: edit(name, encoding) for name, encoding in entry["encode"].items()}}
        if isinstance(entry.get("encode"), dict)
        else entry
        for entry in transforms
    ]


def for_server(server: Server, transforms: list[JSON], filled: Any) -> list[JSON]:
    """Turns the user's classes into JSON. Their `null` becomes a fill, unless the column already has one."""
    fills = [filled, *(entry.get("fill_nulls") for entry in transforms)]
    has_fill = {name for fill in fills if isinstance(fill, Mapping) for name in fill}
    entries: list[JSON] = []
    for entry in transforms:
        if not isinstance(encodings := entry.get("encode"), dict):
            entries.append(entry)
            continue
        entries.append(entry | {"encode": {name: _resolve_classes(server, e) for name, e in encodings.items()}})
        nulls = {name: getattr(e.get("classes"), "null", None) for name, e in encodings.items() if name not in has_fill}
        if nulls := {name: null for name, null in nulls.items() if null is not None}:
            entries.append({"fill_nulls": nulls})
    return entries


def _resolve_classes(server: Server, encoding: JSON) -> JSON:
    if (given := encoding.get("classes")) is None:
        return encoding
    options = {key: value for key, value in encoding.items() if key != "classes"}
    return _encoding_of(server, given if isinstance(given, Classes) else Classes(given)) | options


def _encoding_of(server: Server, classes: Classes) -> JSON:
    unseen = {} if classes.unseen is None else {"unseen": classes.unseen}
    if isinstance(classes, ServedClasses):
        if server.has_cache_of(classes.server) and server.has_datasets(classes.source.get("datasets", ())):
            return classes.source | unseen
        classes = classes.fetch()
    values = classes._values
    if values.nbytes <= _MAX_LISTED_BYTES:
        return {"classes": values.to_pylist()} | unseen
    if len(pc.unique(values)) < len(values):
        raise InputError('a class in "encode" is listed twice; list it once')
    stored = upload.convert(server, pa.table({CLASS_COLUMN: values}), {}, progress=False)
    return {"datasets": [stored["id"]], "column": CLASS_COLUMN, "stored_order": True} | unseen
