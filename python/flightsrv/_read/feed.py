"""What the readers of all frameworks share: a shard's epochs, their pipeline, and a place in them."""

import copy
import threading
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from .._arrays import jax as _jax
from .._arrays.column import Batch, Target
from .._arrays.schema import VALID, Leaf, leaves_of
from .._client import calls
from .._client.calls import JSON
from .._client.holds import Hold
from .._client.server import Server
from .._errors import InputError, warn
from .._transform.features import picked_columns
from . import request as _stages
from . import views
from .classes import encodings
from .classes import like as _like
from .classes.classes import Classes, ServedClasses
from .classes.consistency import History, Record, admit
from .epochs import Epochs
from .options import DEFAULT_PREFETCH, Options
from .pipeline import Pipeline
from .position import rank_check
from .position import state as _state
from .position.cursor import Cursor, Point, Step
from .position.iteration import Iteration
from .position.trainer_epochs import Numbering
from .prefetch import Prefetch
from .sharding import Sharding


class Feed:
    pipeline: Pipeline

    def __init__(
        self, server: Server, description: JSON, options: Options, target: Target, cursor: type[Cursor] = Cursor
    ) -> None:
        if options.reconnect_timeout is not None:
            server = replace(server, timeout=options.reconnect_timeout)
        self.sharding = Sharding(options.shard, options.shards, options.process_group)
        self.view: JSON = description.get("view", {})
        transforms = encodings.for_server(server, _stages.transforms_of(options.transforms or []), options.fill_nulls)
        request = views.restrict(_stages.request_of({**vars(options), "transforms": transforms or None}), self.view)
        request |= {"shard": self.sharding.shard, "shards": self.sharding.shards}
        if "pack" in request or "max_tokens" in request:  # other epochs are of one length anyway
            request["equal_epochs"] = True
        if "mix" not in request:
            request["dataset"] = description["id"]
        reference = None if options.like is None or options.like is False else _like.Reference(options.like, options)
        if options.concat and not (options.features or options.label or (reference and reference.has_features)):
            raise InputError("concat=True joins features; pass features= or label= too")
        if reference:
            self.epochs = _plan_like(reference, server, description, request, options)
        else:
            self.epochs = _plan(server, request, options)
        if "mix" in request:
            if description["id"] not in (None, *self.epochs.dataset.split(",")):
                raise InputError("mix= does not have this dataset among its sources; add it, or use flightsrv.mix")
            name = "" if description["id"] else description["name"]
            description = {"id": self.epochs.dataset, "name": name, "columns": self.epochs.columns}
        leaves = _with_classes(_leaves(self.epochs, description), self.epochs)
        if reference:
            leaves, options = reference.arrange(leaves, options, request)
        is_filtered = any(keys.get("filter") for keys in [request, *request.get("mix", ())])
        widths = reference.widths if reference else None
        self.pipeline = Pipeline(leaves, options, target, all_rows=not is_filtered, joined=widths)
        classes = _classes(self.epochs, leaves, self.pipeline.decode.whole_fills)
        self.record = Record(self.epochs.server, description, options, self.pipeline, classes)
        others = encodings.datasets_of(self.epochs.request.get("transforms", ()))
        self.hold = Hold(self.epochs.server, self.epochs.dataset.split(","), others)
        self._is_for_jax = self._checks_integers = False
        added = [VALID] if options.remainder == "mask" else []
        self.epochs.request["columns"] = [name for name in self.pipeline.decode.columns if name not in added]
        if options.shared_memory:
            self.epochs.pad_if_shared = [] if request.get("pad") else self.pipeline.decode.paddable
        self.description, self.defaults, self._prefetch = description, options.defaults, options.prefetch
        self.compares_epochs = True  # with the other ranks of a process group
        resume = request["resume"] or None
        self._start_at(Point(description["id"], options.epoch, resume["step"] if resume else 0, resume), cursor)

    def open(self, history: History, like: Any) -> None:
        """Makes it a live reader, which agrees with the others and holds its datasets."""
        admit(self.record, self.hold, history, like)
        self._begin_reading()

    def _begin_reading(self) -> None:
        self.hold.take()
        self._is_for_jax = self._is_for_jax or _jax.is_in_use(feeds_keras=self.pipeline.picks)
        self._checks_integers = self._is_for_jax and _jax.is_narrowing()

    def _start_at(self, origin: Point, cursor: type[Cursor]) -> None:
        self.cursor = cursor(origin, bool(self.epochs.request["shuffle"]), self.epochs.num_epochs)
        self.numbering = Numbering(self.cursor)
        self.resumed = origin  # the latest point that an epoch went on from
        self._is_restored = origin.resume is not None
        self._warned: set[str] = set()
        self._iterations: weakref.WeakSet[Iteration] = weakref.WeakSet()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_iterations", "classes")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _iterations=weakref.WeakSet())

    def with_keys(self, **keys: Any) -> "Feed":
        """Returns a feed at its first epoch, with other keys in its request. They must not change the columns."""
        feed = copy.copy(self)
        feed.sharding, feed.epochs = copy.copy(self.sharding), self.epochs.with_keys(**keys)
        feed._start_at(self.cursor.first, type(self.cursor))
        return feed

    def settle(self) -> Epochs:
        """Takes the shard that this process has by now. Call it before anything that depends on the shard."""
        self.sharding.update()
        self.epochs = self.epochs.with_keys(shard=self.sharding.shard, shards=self.sharding.shards)
        return self.epochs

    def sample(self) -> list[pa.RecordBatch]:
        return self.epochs.sample(self.cursor.origin)

    def decoded(
        self, start: Point, stop: threading.Event, turn: int = 0, workers: int = 1
    ) -> Generator[Step, None, None]:
        schema = None
        is_shallow = self._prefetch <= DEFAULT_PREFETCH  # a ring holds at least so many ready
        with closing(self.epochs.read(start, stop, turn, workers)) as stream:
            for after, served, last in stream:
                if served.schema is not schema:
                    schema, decode = served.schema, self.pipeline.decode.fit(served.schema)
                is_ready = is_shallow and not after.rolled and decode.only_points(served)
                yield Step(after, decode(served), last, None, is_ready)

    def finished(self, steps: Any, deliver: Callable[[Any], Any] = lambda batch: batch) -> Generator[Step, None, None]:
        is_idle = not self.pipeline.computes
        with closing(steps):
            for step in steps:
                batch, complaint = self.pipeline.finish(step.batch)
                if self._checks_integers:
                    _jax.check_integers(batch)
                yield Step(step.after, deliver(batch), step.last, complaint, is_idle and step.next_is_ready)

    def ahead(self, steps: Generator[Step, None, None], stop: threading.Event) -> Iterator[Step]:
        return Prefetch(steps, self._prefetch, stop) if self._prefetch else steps

    def warn_of(self, step: Step) -> None:
        if step.complaint:
            self.warn_once("spec", step.complaint)
        if step.last and step.last.filler and self.epochs.request["remainder"] == "spread":
            self.warn_once(
                "filler",
                f"this epoch repeats {step.last.filler} of its rows, since too few are left to give each of "
                f'{self.sharding.shards} shards a last batch; use larger batches, or remainder="mask" to mark them',
            )

    def warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            warn(message)

    def compare_epochs(self, start: Point) -> None:
        if self.compares_epochs and (group := self.sharding.group) is not None:
            rank_check.compare_epochs(group, self.epochs.request, start)

    def replay(self, epoch: int, step: int, shard: int) -> Batch:
        start, resumed = Point(self.cursor.origin.dataset, epoch), self.resumed
        if self._is_restored and epoch < resumed.epoch:
            self.warn_once(
                "replay",
                f"epoch {epoch} came before this reader's state was saved, so the batch is the one of that step "
                "only if that run had the same options and shards throughout",
            )
        elif resumed.resume and resumed.epoch == epoch:
            if step >= resumed.step:
                start = resumed
            elif len(self.epochs.steps(start)) < resumed.step or (
                self.epochs.replay(start, resumed.step - 1)[1]["resume"] != resumed.resume
            ):
                raise InputError(
                    f"step {step} came before this reader resumed, with other shards, batch size or weights; "
                    "replay it from a reader with the options of that run, and the state that it began with"
                )
        served, _ = self.epochs.replay(start, step, shard=shard, row_index=True)
        return self.pipeline.plainly(served)

    def iterate(self, steps_from: Callable[[Point], Iterator[Step]]) -> Iteration:
        self._begin_reading()
        iteration = Iteration(self, steps_from)
        self._iterations.add(iteration)
        return iteration

    def close(self) -> None:
        for iteration in list(self._iterations):
            iteration.close()
        self.hold.release()

    @cached_property
    def classes(self) -> dict[str, Classes]:
        return {name: served.fetch() for name, served in self.record.used_classes.items()}

    @property
    def _digests(self) -> JSON:
        return {name: served.digest for name, served in self.record.used_classes.items()}

    def save(self, point: Point) -> JSON:
        name, request = self.description["name"], self.epochs.at(point)
        return _state.save(point, name, request, self.view, self.numbering.latest, self._digests)

    def restore(self, state: Mapping[str, Any]) -> Point:
        """Returns a state's point, once the server has agreed to go on from it."""
        point = _state.load(state, self.epochs.request, self.view)
        if point.dataset not in (self.description["id"], self.cursor.origin.dataset):
            self._follow_moved_name(point.dataset, state)
        _state.check_classes(state, self._digests)
        self.hold.add(point.dataset.split(","))
        point = replace(point, lap=point.lap % (self.epochs.num_epochs or 1))
        epochs = self.settle()
        if "equal_epochs" in epochs.request:  # a state without the key stands for epochs that keep their own lengths
            epochs = epochs.with_keys(equal_epochs=bool(state.get("equal_epochs")))
        epochs.steps(point)
        self.epochs, self.resumed, self._is_restored = epochs, point, True
        return point

    def _follow_moved_name(self, dataset: str, state: Mapping[str, Any]) -> None:
        name, remedy = state.get("name"), "make the reader from flightsrv.open(state), or start afresh"
        if not name or name != self.description["name"]:
            raise InputError(f"the state is of dataset {dataset}, not of {self.description['id']}; {remedy}")
        then, about = self.epochs.server.ask(calls.plan, self.epochs.at(Point(dataset, 0)))
        is_renumbered = any(
            self._digests.get(n["field"], n["digest"]) != n["digest"] for n in about.get("numberings", ())
        )
        if is_renumbered or any(_meaning(field) != _meaning(self.epochs.schema.field(field.name)) for field in then):
            raise InputError(
                f"{name!r} had other types, shapes or classes when the state was saved, as {dataset}; {remedy}"
            )
        warn(
            f"{name!r} has moved since the state was saved; this reader goes on with the earlier dataset {dataset}. "
            "To read the new one, leave the state out and pass epoch="
        )


def _leaves(epochs: Epochs, description: JSON) -> list[Leaf]:
    return leaves_of(epochs.schema, epochs.columns or description["columns"])


def _with_classes(leaves: list[Leaf], epochs: Epochs) -> list[Leaf]:
    """Adds the classes that a schema does not list: integers, and those that are too many."""
    served = {numbering["field"]: ServedClasses(epochs.server, numbering) for numbering in epochs.numberings}
    return [
        replace(leaf, field=replace(leaf.field, classes=served[leaf.field.name].for_schema()))
        if leaf.field.name in served and not leaf.field.classes
        else leaf
        for leaf in leaves
    ]


def _classes(epochs: Epochs, leaves: list[Leaf], fills: dict[str, int]) -> dict[str, ServedClasses]:
    """Returns each field's classes, with the number that the server or else the reader gives to its nulls."""
    listed = {leaf.field.name: leaf.field.classes for leaf in leaves if isinstance(leaf.field.classes, tuple)}
    return {
        n["field"]: ServedClasses(epochs.server, {"null": fills.get(n["field"])} | n, listed.get(n["field"]))
        for n in epochs.numberings
    }


def _meaning(field: pa.Field) -> list[Any]:
    """Returns all that says what a field's values stand for."""
    inner = [_meaning(field.type.field(i)) for i in range(field.type.num_fields)]
    return [field.type, *map((field.metadata or {}).get, (b"flightsrv.classes", b"flightsrv.sparse_size")), *inner]


def _plan_like(
    reference: _like.Reference, server: Server, description: JSON, request: JSON, options: Options
) -> Epochs:
    asked = request.get("transforms", [])
    tried = _like.for_trial(asked)
    trial = _plan(server, request | {"transforms": tried} if tried else request, options)
    transforms = reference.transforms(trial, _leaves(trial, description), asked, options)
    return trial if transforms == tried else _plan(server, request | {"transforms": transforms}, options)


def _plan(server: Server, request: JSON, options: Options) -> Epochs:
    """The sources of a mix may differ in the columns that features= and label= leave out."""
    try:
        return Epochs(server, request, options.num_epochs)
    except InputError:
        if "mix" not in request or not options.features or options.columns or options.transform:
            raise
    columns = picked_columns(options)
    if any("." in name for name in columns):  # those of a struct's fields, unless a column has such a name
        with suppress(InputError):
            structs = list(dict.fromkeys(name.partition(".")[0] for name in columns))
            return Epochs(server, request | {"columns": structs}, options.num_epochs)
    return Epochs(server, request | {"columns": columns}, options.num_epochs)
