"""The core of every reader: a shard's epochs, the pipeline for their batches, and the position in them."""

import copy
import json
import math
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from .._arrays import INDEXES, SEED, VALID, Batch, Leaf, Target, check_fits_int32, feeds_jax, jax_narrows, leaves_of
from .._client import JSON, Hold, Server, calls
from .._errors import InputError, warn
from . import views
from .causal_lm import CausalLM, with_token_columns
from .classes import encodings
from .classes.classes import Classes, ServedClasses
from .classes.consistency import History, Record, register
from .classes.like import Reference, for_trial
from .epochs import Epochs
from .features import picked_columns
from .options import DEFAULT_PREFETCH, Options
from .order_choice import Choice, OrderOptions, check_replicas
from .pipeline import Pipeline
from .position import Cursor, Iteration, Position, Step, Steps, TrainerEpochs, rank_check, saved_state
from .prefetch import Prefetch
from .request import request_of, transforms_of
from .row_names import RowNames
from .sharding import Sharding
from .vocabulary import check_vocabularies


class Feed:
    pipeline: Pipeline

    def __init__(self, server: Server, description: JSON, options: Options, target: Target) -> None:
        if options.reconnect_timeout is not None:
            server = replace(server, timeout=options.reconnect_timeout)
        self.sharding = Sharding(options.shard, options.shards, options.process_group)
        self.view: JSON = description.get("view", {})
        transforms = encodings.for_server(server, transforms_of(options.transforms or []), options.fill_nulls)
        request = views.restrict(request_of({**vars(options), "transforms": transforms or None}), self.view)
        request |= {"shard": self.sharding.shard, "shards": self.sharding.shards}
        self._order_options = OrderOptions(options.order, options.replicas)
        request |= self._order_options.to_start(request["resume"])
        if "pack" in request or "max_tokens" in request:  # without these, epochs have one length anyway
            request["equal_epochs"] = True
        if options.decode or options.calls_user:
            request["row_seed"] = True
        if options.decode:  # to name a file that cannot be decoded
            request["row_index"] = True
        if "mix" not in request:
            request["dataset"] = description["id"]
        hidden = _declared_size(request, description) if options.decode else []
        if hidden:
            request["columns"] = [*request["columns"], *hidden]
        check_vocabularies(server, request)
        if options.batch_format:
            request, tokens = with_token_columns(server, description, request, options.calls_user)
        reference = None if options.like is None or options.like is False else Reference(options.like, options)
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
        if options.decode and not options.row_index:
            leaves = [leaf for leaf in leaves if leaf.column not in INDEXES]
        if reference:
            leaves, options = reference.arrange(leaves, options, request)
        is_filtered = any(keys.get("filter") for keys in [request, *request.get("mix", ())])
        widths = reference.widths if reference else None
        batch_format = CausalLM(request, tokens, options.padding_free, target) if options.batch_format else None
        row_names = RowNames(self.epochs.server)
        self.pipeline = Pipeline(leaves, options, target, not is_filtered, widths, batch_format, row_names, hidden)
        arrays = self.pipeline.decode.arrays
        classes = _classes(self.epochs, leaves, arrays.integer_fills)
        self.record = Record(self.epochs.server, description, options, self.pipeline, classes)
        if reference:
            reference.check_vectors(self.record)
        others = encodings.datasets_of(self.epochs.request.get("transforms", ()))
        self.hold = Hold(self.epochs.server, self.epochs.dataset.split(","), others)
        self._is_for_jax = self._checks_integers = False
        added = [VALID] * (options.remainder == "mask") + [SEED] * ("row_seed" in request)
        self.epochs.request["columns"] = [name for name in arrays.columns if name not in added]
        if self.pipeline.joins:
            self.epochs.delegated = self.pipeline.joins.request
        elif fills := arrays.server_fills:
            asked = self.epochs.request.get("transforms") or ()
            self.epochs.delegated = {"transforms": [*asked, {"fill_nulls": fills}]}
        if options.shared_memory:
            self.epochs.shared_pad = [] if request.get("pad") else arrays.paddable
        self.description, self.defaults, self._prefetch = description, options.defaults, options.prefetch
        self.compares_epochs = True  # with the other ranks of a process group
        resume = request["resume"] or None
        self.start_at(Position(description["id"], options.epoch, resume["step"] if resume else 0, resume), Cursor)

    def open(self, history: History, like: Any) -> None:
        """Checks that the feed agrees with earlier readers, and holds its datasets."""
        register(self.record, self.hold, history, like)
        self._begin_reading()

    def _begin_reading(self) -> None:
        self.hold.take()
        self._is_for_jax = self._is_for_jax or feeds_jax(feeds_keras=self.pipeline.picks)
        self._checks_integers = self._is_for_jax and jax_narrows()

    def start_at(self, start: Position, cursor: type[Cursor]) -> None:
        self.cursor = cursor(start, bool(self.epochs.request["shuffle"]), self.epochs.num_epochs)
        self.trainer_epochs = TrainerEpochs(self.cursor)
        self.resumed = start  # where the feed began, or was last restored to
        self._is_restored = start.resume is not None
        self._warned: set[str] = set()
        self._iterations: weakref.WeakSet[Iteration] = weakref.WeakSet()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_iterations", "classes")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _iterations=weakref.WeakSet())

    def with_keys(self, **keys: Any) -> "Feed":
        """Returns a copy at its first epoch, with other request keys. They must not change the columns."""
        feed = copy.copy(self)
        feed.sharding, feed.epochs = copy.copy(self.sharding), self.epochs.with_keys(**keys)
        feed.start_at(self.cursor.first, type(self.cursor))
        return feed

    def sync_shard(self) -> Epochs:
        """Updates the shard from the launcher, and returns its epochs. Call it before using the shard."""
        self.sharding.update()
        self.epochs = self.epochs.with_keys(shard=self.sharding.shard, shards=self.sharding.shards)
        return self.epochs

    def sample(self) -> list[pa.RecordBatch]:
        return self.epochs.sample(self.cursor.next_start)

    def decoded(
        self, start: Position, stop: threading.Event | None, worker: int = 0, workers: int = 1, *, borrows: bool = False
    ) -> Steps:
        """With `borrows`, an array may be a read-only view of its message, and the caller must copy it."""
        if self.pipeline.decode.has_files:
            return self._with_files_decoded(start, stop, worker, workers)
        return self._as_arrays(start, stop, worker, workers, borrows)

    def _with_files_decoded(self, start: Position, stop: threading.Event | None, worker: int, workers: int) -> Steps:
        with closing(self.epochs.read(start, stop, worker, workers)) as stream:
            parts = ((served, partial(Step, after, last=last)) for after, served, last in stream)
            yield from self.pipeline.decode.in_threads(parts, workers)

    def _as_arrays(
        self, start: Position, stop: threading.Event | None, worker: int, workers: int, borrows: bool
    ) -> Steps:
        schema = None
        ring_is_enough = self._prefetch <= DEFAULT_PREFETCH  # a ring keeps that many batches ready
        with closing(self.epochs.read(start, stop, worker, workers)) as stream:
            for after, served, last in stream:
                if served.schema is not schema:
                    schema, decode = served.schema, self.pipeline.arrays_of(served.schema).fit(served.schema)
                    decode = decode.borrowing() if borrows else decode
                is_ready = ring_is_enough and not after.ends_epoch and decode.is_zero_copy(served)
                yield Step(after, decode(served), last, None, is_ready)

    def finished(self, steps: Any, deliver: Callable[[Any], Any] = lambda batch: batch) -> Steps:
        """Transforms decoded steps. `deliver` converts each batch for the framework."""
        computes, finish = self.pipeline.computes, self.pipeline.finish
        self.pipeline.begin()
        with closing(steps):
            for step in steps:
                batch, mismatch = finish(step.batch)
                if self._checks_integers:
                    check_fits_int32(batch)
                yield Step(step.after, deliver(batch), step.last, mismatch, step.next_is_ready and not computes)

    def delivered(self, start: Position, convert: Callable[[Steps], Steps] = lambda steps: steps) -> Iterator[Step]:
        """Prefetches batches. A user's function runs in the caller's thread, because it uses the global generators."""
        stop = threading.Event()
        if self.pipeline.calls_user:
            return convert(self.finished(self.prefetched(self.decoded(start, stop), stop)))
        return self.prefetched(convert(self.finished(self.decoded(start, stop))), stop)

    def prefetched(self, steps: Steps, stop: threading.Event) -> Iterator[Step]:
        return Prefetch(steps, self._prefetch, stop) if self._prefetch else steps

    def warn_about(self, step: Step) -> None:
        if step.mismatch:
            self.warn_once("spec", step.mismatch)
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

    def check_replicas(self, *, is_last: bool = False) -> None:
        """Checks a number of replicas that came from a server. Call it for the last time once all ranks have begun."""
        epochs = self.epochs
        if epochs.choice.is_open and self.sharding.shards > 1:
            check_replicas(epochs.server, epochs.request["replicas"])
            epochs.choice.is_open = not is_last

    def compare_epochs(self, start: Position) -> None:
        self.check_replicas(is_last=True)
        if self.compares_epochs and (group := self.sharding.group) is not None:
            rank_check.compare_epochs(group, self.epochs.request, start)

    def replay(self, epoch: int, step: int, shard: int) -> Batch:
        start, resumed = Position(self.cursor.next_start.dataset, epoch), self.resumed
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
        return self.pipeline.decode_all(served)

    def iterate(self, steps_from: Callable[[Position], Iterator[Step]]) -> Iteration:
        self._begin_reading()
        iteration = Iteration(self, steps_from)
        self._iterations.add(iteration)
        return iteration

    def close(self) -> None:
        for iteration in list(self._iterations):
            iteration.close()
        self.hold.close()

    @cached_property
    def classes(self) -> dict[str, Classes]:
        return {name: served.fetch() for name, served in self.record.used_classes.items()}

    @property
    def _digests(self) -> JSON:
        return {name: served.digest for name, served in self.record.used_classes.items()}

    def save(self, position: Position) -> JSON:
        self.check_replicas()  # a reader that loads the state will not
        name, request = self.description["name"], self.epochs.at(position)
        return saved_state.save(position, name, request, self.view, self.trainer_epochs.latest, self._digests)

    def restore(self, state: Mapping[str, Any]) -> Position:
        """Checks a state, also with the server, and returns its position."""
        position = saved_state.load(state, self.epochs.request, self.view)
        if position.dataset not in (self.description["id"], self.cursor.next_start.dataset):
            self._follow_moved_name(position.dataset, state)
        saved_state.check_classes(state, self._digests)
        self.hold.add(position.dataset.split(","))
        position = replace(position, epochs_done=position.epochs_done % (self.epochs.num_epochs or 1))
        epochs = self._in_order(self.sync_shard(), self._order_options.to_continue(state))
        if "equal_epochs" in epochs.request:  # in a state without the key, epochs keep their own lengths
            epochs = epochs.with_keys(equal_epochs=bool(state.get("equal_epochs")))
        epochs.steps(position)
        self.epochs, self.resumed, self._is_restored = epochs, position, True
        return position

    def _in_order(self, epochs: Epochs, keys: JSON) -> Epochs:
        """Returns the epochs in the order of a saved run."""
        if keys["order"] != 1 and not keys["replicas"]:  # that run's rows did not depend on it
            return epochs.with_keys(order=keys["order"])
        if epochs.choice.is_open and (keys["replicas"] or math.inf) < (count := epochs.request["replicas"]):
            self.warn_once(
                "replicas",
                f"this run began with {keys['replicas']} replicas, and keeps to so many of the {count}; "
                f"to use them all from its next epoch on, give every rank replicas={count}",
            )
        epochs = copy.copy(epochs.with_keys(**keys))
        epochs.choice = Choice(is_open=False)
        return epochs

    @property
    def settled_order(self) -> JSON | None:
        """The keys of the order, unless the ranks may still disagree on them."""
        return None if self.epochs.choice.is_open else {k: self.epochs.request[k] for k in ("order", "replicas")}

    def take_order(self, settled: JSON | None) -> None:
        """Takes the `settled_order` of a copy in another process."""
        if settled:
            self.epochs = self._in_order(self.epochs, settled)

    def _follow_moved_name(self, dataset: str, state: Mapping[str, Any]) -> None:
        name, remedy = state.get("name"), "make the reader from flightsrv.open(state), or start afresh"
        if not name or name != self.description["name"]:
            raise InputError(f"the state is of dataset {dataset}, not of {self.description['id']}; {remedy}")
        earlier, about = self.epochs.server.ask(calls.plan, self.epochs.at(Position(dataset, 0)))
        if not saved_state.columns_agree(earlier, about.get("numberings", ()), self.epochs.schema, self._digests):
            raise InputError(
                f"{name!r} had other types, shapes or classes when the state was saved, as {dataset}; {remedy}"
            )
        warn(
            f"{name!r} has moved since the state was saved; this reader goes on with the earlier dataset {dataset}. "
            "To read the new one, leave the state out and pass epoch="
        )


def _declared_size(request: JSON, description: JSON) -> list[str]:
    """Returns the images' width and height if `columns=` leaves them out, because annotations are checked with them."""
    if not request["columns"] or "mix" in request:
        return []
    stored, transforms = [column["name"] for column in description["columns"]], json.dumps(request.get("transforms"))
    names = [name for name in ("width", "height") if name in stored and f'"{name}"' not in transforms]
    return [name for name in names if name not in request["columns"]]


def _leaves(epochs: Epochs, description: JSON) -> list[Leaf]:
    return leaves_of(epochs.schema, epochs.columns or description["columns"])


def _with_classes(leaves: list[Leaf], epochs: Epochs) -> list[Leaf]:
    """Adds the classes that the served schema omits: integers, and very long lists."""
    served = {numbering["field"]: ServedClasses(epochs.server, numbering) for numbering in epochs.numberings}
    return [
        replace(leaf, field=replace(leaf.field, classes=served[leaf.field.name].for_schema()))
        if leaf.field.name in served and not leaf.field.classes
        else leaf
        for leaf in leaves
    ]


def _classes(epochs: Epochs, leaves: list[Leaf], fills: dict[str, int]) -> dict[str, ServedClasses]:
    """Returns each field's classes, with the number that the server or the reader gives to its nulls."""
    listed = {leaf.field.name: leaf.field.classes for leaf in leaves if isinstance(leaf.field.classes, tuple)}
    return {
        n["field"]: ServedClasses(epochs.server, {"null": fills.get(n["field"])} | n, listed.get(n["field"]))
        for n in epochs.numberings
    }


def _plan_like(reference: Reference, server: Server, description: JSON, request: JSON, options: Options) -> Epochs:
    """Plans once to learn the fields, and again with the transforms that match them to the reference."""
    asked = request.get("transforms", [])
    tried = for_trial(asked)
    trial = _plan(server, request | {"transforms": tried} if tried else request, options)
    transforms = reference.transforms(trial, _leaves(trial, description), asked, options)
    return trial if transforms == tried else _plan(server, request | {"transforms": transforms}, options)


def _plan(server: Server, request: JSON, options: Options) -> Epochs:
    """If a mix fails, tries again with only features= and label=, because its sources may differ in other columns."""
    try:
        return Epochs(server, request, options.num_epochs)
    except InputError:
        if (
            "mix" not in request
            or not options.features
            or options.columns
            or options.transform
            or options.row_transform
        ):
            raise
    columns = picked_columns(options)
    if any("." in name for name in columns):  # a dotted name is usually a struct's field
        with suppress(InputError):
            structs = list(dict.fromkeys(name.partition(".")[0] for name in columns))
            return Epochs(server, request | {"columns": structs}, options.num_epochs)
    return Epochs(server, request | {"columns": columns}, options.num_epochs)
