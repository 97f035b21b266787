"""Has a reader number its classes and join its features as another does, and finds live readers that differ."""

import gc
import weakref
from typing import TYPE_CHECKING, Any, cast

from . import _encodings
from ._calls import JSON
from ._classes import clash
from ._epochs import Epochs
from ._errors import InputError
from ._options import Options
from ._schema import INDEXES, VALID, Leaf
from ._server import Server

if TYPE_CHECKING:
    from ._feed import Feed

_compared: "weakref.WeakSet[Feed]" = weakref.WeakSet()


def model_of(like: Any) -> "Feed | None":
    """Returns the feed of the reader that like= gives."""
    if like is None or like is False:
        return None
    # A DataLoader of one's own, and Petastorm's adapters, lie around ours.
    for reader in (like, *(getattr(like, name, None) for name in ("dataset", "reader", "_reader"))):
        feed: Any = getattr(reader, "_feed", None)
        if hasattr(feed, "pipeline"):
            return cast("Feed", feed)
    raise InputError(
        f"like= takes a reader, such as the training one, or False; not {like!r:.80}. "
        "To take a dataset's columns, give like= to make_converter"
    )


def with_classes(server: Server, transforms: list[JSON], model: "Feed") -> list[JSON]:
    """Gives the model's classes to each column that is encoded, and has none of its own."""
    known = model.classes | {classes.numbering["name"]: classes for classes in model.classes.values()}

    def like(name: str, encoding: JSON) -> JSON:
        if name not in known or "classes" in encoding or "datasets" in encoding:
            return encoding
        own = {key: value for key, value in encoding.items() if key not in ("column", "with", "stored_order")}
        return _encodings.of_classes(server, known[name]) | own

    return [
        entry | {"encode": {name: like(name, encoding) for name, encoding in entry["encode"].items()}}
        if isinstance(entry.get("encode"), dict)
        else entry
        for entry in transforms
    ]


def matching(epochs: Epochs, leaves: list[Leaf], options: Options, model: "Feed") -> list[JSON]:
    """Returns the transforms that give stored labels and types the model's meaning, unless they have it already."""
    first, last = _renumbering(epochs, model), _casts(leaves, model) if options.concat else []
    return [*first, *epochs.request.get("transforms", ()), *last] if first or last else []


def _renumbering(epochs: Epochs, model: "Feed") -> list[JSON]:
    encode, dtypes = {}, {}
    for own in epochs.numberings:
        if "stored" in own and (theirs := model.classes.get(own["field"])) and theirs.digest != own["digest"]:
            encode[own["name"]] = _encodings.of_classes(epochs.server, theirs)
            dtypes[own["name"]] = theirs.numbering.get("stored", "int64")
    return [{"encode": encode}, {"cast": dtypes}] if encode else []


def _casts(leaves: list[Leaf], model: "Feed") -> list[JSON]:
    """A feature never becomes an integer, since its fractions fit the joined floats."""
    theirs, dtypes = model.pipeline.incoming, {}
    for field in (leaf.field for leaf in leaves if leaf.field.name in theirs and leaf.field.layout != "sparse"):
        wanted = theirs[field.name]
        kinds = "biuf" if field.name in model.pipeline.labels else "f"
        are_numbers = field.numpy_dtype.kind in "biuf" and wanted.dtype == wanted.numpy_dtype.name
        if are_numbers and wanted.numpy_dtype.kind in kinds and wanted.dtype != field.dtype:
            dtypes[field.name] = wanted.dtype
    return [{"cast": dtypes}] if dtypes else []


def check_beside_others(feed: "Feed", like: Any) -> None:
    """Fails if a live reader of the same columns gives them another meaning."""
    model = model_of(like)
    is_meant = like is False or (model is not None and model not in _compared)
    if is_meant or not (feed.classes or feed.pipeline.joins):
        return
    if _first_difference(feed):
        gc.collect()  # a reader that only a cycle refers to is not live
        if difference := _first_difference(feed):
            raise InputError(
                f"{difference}, so a model would misread one of them; pass like=the_other_reader to match it, "
                "or like=False if they are meant to differ, or close the other if it is no longer used"
            )
    _compared.add(feed)


def _first_difference(feed: "Feed") -> str | None:
    for other in list(_compared):
        if other.hold.is_held and _has_same_columns(feed, other) and (found := _difference(feed, other)):
            name = other.description["name"] or other.description["id"][:12]
            return f"this reader and a live one of {name!r} {found}"
    return None


def _has_same_columns(feed: "Feed", other: "Feed") -> bool:
    """One may lack some, as the rows to predict lack the label."""
    ours, theirs = ({*f.pipeline.incoming} - {VALID, *INDEXES} for f in (feed, other))
    return ours <= theirs or theirs <= ours


def _difference(feed: "Feed", other: "Feed") -> str | None:
    for field, ours in feed.classes.items():
        if (theirs := other.classes.get(field, ours)) != ours and (found := clash(ours, theirs)):
            return f"number the classes of {field!r} differently: {found}"
    if feed.pipeline.joins and other.pipeline.joins and feed.pipeline.asked_order != other.pipeline.asked_order:
        here, there = (list(f.pipeline.joined(f.sample)) for f in (feed, other))
        if here != there and set(here) == set(there):
            at = next(at for at, name in enumerate(here) if name != there[at])
            return f"join their features in another order: feature {at} is {here[at]!r} here, and {there[at]!r} there"
    return None
