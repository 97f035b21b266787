"""Saves a reader's position as JSON. Users keep it in checkpoints, so every earlier form must still load."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from ..._client import JSON
from ..._errors import InputError
from .cursor import PAST_THE_END, Position

_FORMAT = 1
_ORDER_KEYS = ("seed", "shuffle", "shuffle_window")


def save(position: Position, name: str, request: JSON, view: JSON, number: int | None, digests: JSON) -> JSON:
    if position.step == PAST_THE_END:
        position = Position(position.dataset, position.epoch + 1, ends_epoch=True)
    return {
        "format": _FORMAT,
        "dataset": position.dataset,
        "name": name,
        "epoch": position.epoch,
        "step": position.step,
        "resume": position.resume and dict(position.resume),
        "epochs_done": position.epochs_done,
        "between_epochs": position.ends_epoch,
        **{key: request[key] for key in _ORDER_KEYS},
        **{key: request[key] for key in ("order", "replicas") if request["order"] > 1 and request[key]},
        **({"mix": copy.deepcopy(request["mix"])} if "mix" in request else {}),
        **({"mix_by": request["mix_by"]} if "mix_by" in request else {}),
        **({"view": copy.deepcopy(view)} if view else {}),
        **({"classes": dict(digests)} if digests else {}),
        **({} if number is None else {"trainer_epoch": number}),
        **({"equal_epochs": True} if request.get("equal_epochs") else {}),
    }


def dataset_of(state: Any) -> str:
    """Checks the form of a state, and returns its dataset's id."""
    kinds: JSON = dict.fromkeys(("format", "epoch", "step", "epochs_done"), int)
    kinds |= {"dataset": str, "resume": Mapping | None}
    if isinstance(state, Mapping) and isinstance(state.get("format"), int) and state["format"] > _FORMAT:
        raise InputError(f"the state has format {state['format']}, newer than {_FORMAT}; upgrade flightsrv")
    if not isinstance(state, Mapping) or not all(isinstance(state.get(key, ...), kinds[key]) for key in kinds):
        raise InputError(f"{state!r:.80} is not a reader's state; pass on what state_dict() returned, unchanged")
    return str(state["dataset"])


def check_classes(state: Mapping[str, Any], digests: JSON) -> None:
    for field, digest in state.get("classes", {}).items():
        if digests.get(field, digest) != digest:
            raise InputError(
                f"the classes of {field!r} had other numbers when the state was saved; make the reader from "
                'flightsrv.open(state), with the like= or the classes that it had then, or else del state["classes"]'
            )


def columns_agree(earlier: pa.Schema, numberings: Iterable[JSON], schema: pa.Schema, digests: JSON) -> bool:
    """Returns whether the values of an earlier dataset mean the same as the reader's."""
    is_renumbered = any(digests.get(n["field"], n["digest"]) != n["digest"] for n in numberings)
    return not is_renumbered and all(_meaning(field) == _meaning(schema.field(field.name)) for field in earlier)


def _meaning(field: pa.Field) -> list[Any]:
    inner = [_meaning(field.type.field(i)) for i in range(field.type.num_fields)]
    return [field.type, *map((field.metadata or {}).get, (b"flightsrv.classes", b"flightsrv.sparse_size")), *inner]


def load(state: Mapping[str, Any], request: JSON, view: JSON) -> Position:
    dataset = dataset_of(state)
    if any(value != request.get(key) and view != state["view"] for key, value in state.get("view", {}).items()):
        raise InputError(
            f"the state is of a view of the dataset, {state['view']}; make the reader from flightsrv.open(state)"
        )
    sources = zip(state.get("mix", ()), request.get("mix", ()), strict=False)
    if any(saved.get("split") not in (None, source.get("split")) for saved, source in sources):
        raise InputError("the state is of a mix of other views; make the reader from flightsrv.open(state)")
    for key in _ORDER_KEYS:
        if state.get(key) != request[key]:
            raise InputError(
                f"the state was saved with {key}={state.get(key)!r}, not {request[key]!r}; give the reader that"
            )
    resume = state["resume"] and dict(state["resume"])
    return Position(
        dataset, state["epoch"], state["step"], resume, state["epochs_done"], bool(state.get("between_epochs"))
    )
