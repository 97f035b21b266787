"""Has a reader number its classes and join its features as its reference does: the reader or converter in like=."""

import copy
from dataclasses import dataclass
from typing import Any

from ..._arrays.schema import INDEXES, LENGTH, VALID, Leaf
from ..._client import calls
from ..._client.calls import JSON
from ..._client.server import Server
from ..._errors import InputError, NotFoundError
from ..._transform.features import picked_columns
from ..epochs import Epochs
from ..options import Options
from . import encodings
from .classes import ServedClasses
from .consistency import History, Record


@dataclass(frozen=True)
class Dataset:
    """What like= needs of a converter. Unlike the converter, it never holds the dataset."""

    server: Server
    id: str
    fields: list[str]
    numberings: list[JSON]  # of the labels whose classes are stored
    history: History

    def values_as_classes(self, own: JSON) -> ServedClasses | None:
        """Returns the classes that a reader's encoding would find in this dataset."""
        encoding = own["encoding"]
        column = next((name for name in (encoding.get("column"), own["field"]) if name in self.fields), None)
        if column is None:
            return None
        options = {key: encoding[key] for key in ("with", "stored_order") if key in encoding}
        request = {"dataset": self.id, "batch_size": 1, "shuffle": False, "transforms": [{"encode": {column: options}}]}
        try:
            _, about = self.server.ask(calls.plan, request)
        except NotFoundError:
            raise NotFoundError(
                f"the dataset in like=, {self.id[:12]}, has been deleted, and it had the classes of {column!r}; "
                'convert it again, or give "encode" the classes that were saved from its reader'
            ) from None
        return next(ServedClasses(self.server, found) for found in about["numberings"] if found["name"] == column)


class Reference:
    """The records of a reader or of a converter's readers, the latest first; and for what they lack, the dataset."""

    def __init__(self, like: Any, options: Options) -> None:
        dataset = getattr(like, "_dataset", like)
        self._dataset = dataset if isinstance(dataset, Dataset) else None
        feed: Any = None if self._dataset else _feed_of(like)
        self._records: list[Record] = self._dataset.history.records if self._dataset else [feed.record]
        self._joining = next((record for record in self._records if record.features and options.concat), None)
        self.widths = self._joining.widths if self._joining else None  # of the features that it joins, in order
        self.has_features = bool(self._joining or self._dataset)
        if feed and self._joining and not self.widths:
            self.widths = feed.pipeline.joined(feed.sample)

    def transforms(self, trial: Epochs, leaves: list[Leaf], asked: list[JSON], options: Options) -> list[JSON]:
        """Returns the asked transforms with the reference's classes, and more that match stored labels and types.

        The trial is a plan of the asked ones. It tells each encoding's stored column and served name.
        """
        encoded = {own["name"]: own for own in trial.numberings if "stored" not in own}

        def with_classes(name: str, encoding: JSON) -> JSON:
            if name not in encoded or _has_classes(encoding):
                return encoding
            unseen = {"unseen": encoding["unseen"]} if "unseen" in encoding else {}
            return {"classes": self._classes_to_encode(encoded[name]), **unseen}

        transforms = [*self._renumbering(trial), *encodings.edited(asked, with_classes), *self._casts(leaves)]
        return encodings.for_server(trial.server, transforms, options.fill_nulls)

    def _classes(self, own: JSON) -> ServedClasses | None:
        """Finds them by the name that the field is served under, or else by the one that it is encoded under."""
        known = [classes for record in self._records for classes in record.classes.values()]
        if self._dataset:
            known += [ServedClasses(self._dataset.server, stored) for stored in self._dataset.numberings]
        keys = ("field", "field"), ("name", "name"), ("name", "field"), ("field", "name")
        return next((c for ours, theirs in keys for c in known if own[ours] == c.numbering[theirs]), None)

    def _classes_to_encode(self, own: JSON) -> ServedClasses:
        if (classes := self._classes(own)) is None and self._dataset:
            classes = self._dataset.values_as_classes(own)
        if classes is None:
            raise InputError(
                f"like= has no classes for {own['field']!r}, which this reader encodes; encode it there too, "
                'or "rename" it to the name that it has there. If only this dataset has it, '
                f"give it classes of its own, as in {{'encode': {{{own['name']!r}: {{'datasets': [data.id]}}}}}}"
            )
        return classes

    def _renumbering(self, trial: Epochs) -> list[JSON]:
        encode, dtypes = {}, {}
        for own in trial.numberings:
            theirs = self._classes(own) if "stored" in own else None
            if theirs is not None and (theirs.digest != own["digest"] or theirs.null is not None):
                encode[own["name"]] = {"classes": theirs}
                dtypes[own["name"]] = theirs.numbering.get("stored", "int64")
        return [{"encode": encode}, {"cast": dtypes}] if encode else []

    def _casts(self, leaves: list[Leaf]) -> list[JSON]:
        """A feature never becomes an integer, since its fractions fit the joined floats."""
        if not (theirs := self._joining):
            return []
        dtypes = {}
        for field in (leaf.field for leaf in leaves if leaf.field.layout != "sparse"):
            wanted = theirs.dtypes.get(field.name, field.dtype)
            may_change = field.numpy_dtype.kind in "biuf" and (field.name in theirs.labels or "float" in wanted)
            if may_change and wanted != field.dtype:
                dtypes[field.name] = wanted
        return [{"cast": dtypes}] if dtypes else []

    def arrange(self, leaves: list[Leaf], options: Options, request: JSON) -> tuple[list[Leaf], Options]:
        """Puts the fields and features= in the reference's order, where that is all that is known of its features."""
        if self.widths or not options.concat:
            return leaves, options
        if theirs := self._joining:
            order = theirs.features
            lists_the_same = isinstance(options.features, list) and {*options.features} == {*order}
            if lists_the_same or (options.features is None and theirs.lists_features):
                options = copy.copy(options)
                options.features = order
        elif self._dataset and options.features is None and options.columns is None:
            order = _renamed(self._dataset.fields, request.get("transforms", ()))
        else:
            return leaves, options
        ranks = {name + suffix: rank for suffix in (LENGTH, "") for rank, name in enumerate(order)}
        if options.features is None and options.transform is None:  # so that a test set's id is no feature
            kept = {*ranks, VALID, *INDEXES, *picked_columns(options)}
            leaves = [leaf for leaf in leaves if leaf.field.name in kept or leaf.column in kept]
        return sorted(leaves, key=lambda leaf: ranks.get(leaf.field.name, len(order))), options


def for_trial(transforms: list[JSON]) -> list[JSON]:
    """Leaves `unseen` out where the classes are to be the reference's, since it may not suit a column's own."""

    def without_unseen(_: str, encoding: JSON) -> JSON:
        return {key: value for key, value in encoding.items() if key != "unseen" or _has_classes(encoding)}

    return encodings.edited(transforms, without_unseen)


def _has_classes(encoding: JSON) -> bool:
    return "classes" in encoding or "datasets" in encoding


def _feed_of(like: Any) -> Any:
    # A DataLoader of one's own, and Petastorm's adapters, lie around ours.
    for reader in (like, *(getattr(like, name, None) for name in ("dataset", "reader", "_reader"))):
        if hasattr(feed := getattr(reader, "_feed", None), "record"):
            return feed
    if hasattr(like, "element_spec"):
        raise InputError("like= takes what make_tf_dataset returned; pass the dataset from before .prefetch or .map")
    raise InputError(f"like= takes the training reader, its converter, or False; not {like!r:.80}")


def _renamed(fields: list[str], transforms: list[JSON]) -> list[str]:
    for names in (entry["rename"] for entry in transforms if "rename" in entry):
        parts = ((field, *field.partition(".")) for field in fields)
        fields = [names.get(field, names.get(column, column) + dot + inside) for field, column, dot, inside in parts]
    return fields
