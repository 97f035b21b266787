"""Turns a reader's options into a request. The server checks the values."""

import datetime
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._client import JSON
from .._convert.reading_forms import server_dtype
from .._errors import InputError
from . import views
from .classes import encodings

_ALWAYS = ("batch_size", "epoch", "seed", "shuffle", "shuffle_window", "remainder", "columns", "resume", "batches")
_STAGES = (
    *("ngram", "split", "filter", "balance", "weights", "mix", "mix_by", "epoch_length"),
    *("pack", "max_tokens", "row_index", "transforms", "pad"),
)


def request_of(options: Mapping[str, Any]) -> JSON:
    keys = {key: options[key] for key in _ALWAYS}
    keys |= {key: value for key in _STAGES if (value := options[key]) is not None and value is not False}
    if isinstance(keys["columns"], str):
        keys["columns"] = [keys["columns"]]
    if callable(keys.get("filter")):
        raise InputError('filter= runs on the server, and so takes an expression such as "label == 3", not a function')
    if isinstance(keys["resume"], Mapping) and "epochs_done" in keys["resume"]:
        raise InputError("resume= takes a batch's resume value; give a reader's state to its load_state_dict")
    if "weights" in keys and not isinstance(keys["weights"], str):
        raise InputError("weights= takes the name of a column; add the weights to the frame before converting it")
    if "mix" in keys:
        keys["mix"] = mix_of(keys["mix"])
    return {key: to_json(key, value) for key, value in keys.items()}


def left_padded(request: JSON) -> frozenset[str]:
    """Returns the columns whose filler comes first."""
    pads = {name: pad for name, pad in request.get("pad", {}).items() if pad and pad.get("side") == "left"}
    return frozenset(column for name, pad in pads.items() for column in (name, *(pad.get("with") or ())))


def mix_of(mix: Any) -> list[JSON]:
    """Returns a mix's sources, with each Converter replaced by its id and the keys of its view."""
    sources = []
    for source in sources_of(mix):
        data = source.get("dataset")
        source = to_json("mix", source | {"dataset": getattr(data, "id", data)})
        sources.append(views.restrict(source, getattr(data, "_view", {})))
    return sources


def sources_of(mix: Any) -> list[dict[str, Any]]:
    """Accepts weights by dataset, or a list of dicts."""
    if isinstance(mix, Mapping):
        return [{"dataset": dataset, "weight": weight} for dataset, weight in mix.items()]
    if isinstance(mix, Sequence) and all(isinstance(source, Mapping) for source in mix):
        return [dict(source) for source in mix]
    raise InputError(
        f'a mix is {{a: 0.7, b: 0.3}} or [{{"dataset": a, "weight": 0.7, "filter": …}}, …], not {mix!r:.80}'
    )


def transforms_of(transforms: Any) -> list[Any]:
    """Accepts a list of dicts, or one dict whose keys are the transforms in order."""
    entries = [{key: value} for key, value in transforms.items()] if isinstance(transforms, Mapping) else transforms
    if not isinstance(entries, Sequence) or not all(isinstance(entry, Mapping) for entry in entries):
        raise InputError(
            'transforms= declares changes for the server, as in [{"cast": {"x": "float32"}}]; '
            "to run a function here, pass it as transform="
        )
    return [{key: _argument(key, value) for key, value in entry.items()} for entry in entries]


def _argument(transform: str, value: Any) -> Any:
    if transform == "cast" and isinstance(value, Mapping):
        return {name: server_dtype(dtype) for name, dtype in value.items()}
    if transform == "encode":
        return encodings.by_column(value)
    return [value] if transform in ("drop", "as_bytes") and isinstance(value, str) else value


def to_json(option: str, value: Any) -> Any:
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.date | np.datetime64):
        return str(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): to_json(option, inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(option, inner) for inner in value]
    if isinstance(value, float) and not math.isfinite(value):  # JSON has no NaN or infinity
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"{option}= holds {value!r:.80}; it takes numbers, text, lists and dicts")
