"""Spells out the "encode" of a reader's transforms, so that a ticket never lists many classes."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..._client.calls import JSON
from ..._client.server import Server
from ..._convert.frames.frame import frame_of
from ..._convert.upload import upload
from ..._errors import InputError
from .classes import COLUMN, Classes, ServedClasses

_MOST_LISTED_BYTES = 1 << 20


def by_column(argument: Any) -> Any:
    """Returns the argument of "encode" with a dict of options for each column. The server refuses any other."""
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
    """Returns the other datasets that have some of the classes."""
    encodings = (encoding for entry in transforms for encoding in entry.get("encode", {}).values())
    return {dataset for encoding in encodings for dataset in encoding.get("datasets", ())}


def edited(transforms: list[JSON], edit: Callable[[str, JSON], JSON]) -> list[JSON]:
    """Returns the transforms, with what `edit` makes of each column's name and encoding."""
    return [
        entry | {"encode": {name: edit(name, encoding) for name, encoding in entry["encode"].items()}}
        if isinstance(entry.get("encode"), dict)
        else entry
        for entry in transforms
    ]


def for_server(server: Server, transforms: list[JSON], filled: Any) -> list[JSON]:
    """Replaces the classes that users gave. Their number for nulls counts unless fill_nulls= or a transform has one."""
    fills = [filled, *(entry.get("fill_nulls") for entry in transforms)]
    has_fill = {name for fill in fills if isinstance(fill, Mapping) for name in fill}
    entries: list[JSON] = []
    for entry in transforms:
        if not isinstance(encodings := entry.get("encode"), dict):
            entries.append(entry)
            continue
        entries.append(entry | {"encode": {name: _spelled_out(server, e) for name, e in encodings.items()}})
        nulls = {name: getattr(e.get("classes"), "null", None) for name, e in encodings.items() if name not in has_fill}
        if nulls := {name: null for name, null in nulls.items() if null is not None}:
            entries.append({"fill_nulls": nulls})
    return entries


def _spelled_out(server: Server, encoding: JSON) -> JSON:
    if (given := encoding.get("classes")) is None:
        return encoding
    options = {key: value for key, value in encoding.items() if key != "classes"}
    return of_classes(server, given if isinstance(given, Classes) else Classes(given)) | options


def of_classes(server: Server, classes: Classes) -> JSON:
    """Returns an encoding that numbers values as the classes do."""
    unseen = {} if classes.unseen is None else {"unseen": classes.unseen}
    if isinstance(classes, ServedClasses):
        if server.has_cache_of(classes.server) and server.has_datasets(classes.source.get("datasets", ())):
            return classes.source | unseen
        classes = classes.fetch()
    values = classes._values
    if values.nbytes <= _MOST_LISTED_BYTES:
        return {"classes": values.to_pylist()} | unseen
    if len(pc.unique(values)) < len(values):
        raise InputError('a class in "encode" is listed twice; list it once')
    with ExitStack() as cleanup:
        stored = upload(server, frame_of(pa.table({COLUMN: values}), cleanup, False), {}, False)
    return {"datasets": [stored["id"]], "column": COLUMN, "stored_order": True} | unseen
