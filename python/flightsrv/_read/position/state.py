"""The saved form of a reader's place. Users keep it in checkpoints, so it is a format."""

import copy
from collections.abc import Mapping
from typing import Any

from ..._client.calls import JSON
from ..._errors import InputError
from .cursor import PAST_THE_END, Point

_FORMAT = 1
_ORDER_KEYS = ("seed", "shuffle", "shuffle_window")


def save(point: Point, name: str, request: JSON, view: JSON, number: int | None, digests: JSON) -> JSON:
    if point.step == PAST_THE_END:
        point = Point(point.dataset, point.epoch + 1, rolled=True)
    return {
        "format": _FORMAT,
        "dataset": point.dataset,
        "name": name,
        "epoch": point.epoch,
        "step": point.step,
        "resume": point.resume and dict(point.resume),
        "epochs_done": point.lap,
        "between_epochs": point.rolled,
        **{key: request[key] for key in _ORDER_KEYS},
        **({"mix": copy.deepcopy(request["mix"])} if "mix" in request else {}),
        **({"view": copy.deepcopy(view)} if view else {}),
        **({"classes": dict(digests)} if digests else {}),
        **({} if number is None else {"trainer_epoch": number}),
        **({"equal_epochs": True} if request.get("equal_epochs") else {}),
    }


def dataset_of(state: Any) -> str:
    kinds: dict[str, Any] = {
        "format": int,
        "dataset": str,
        "epoch": int,
        "step": int,
        "epochs_done": int,
        "resume": Mapping | None,
    }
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


def load(state: Mapping[str, Any], request: JSON, view: JSON) -> Point:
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
    return Point(
        dataset, state["epoch"], state["step"], resume, state["epochs_done"], bool(state.get("between_epochs"))
    )
