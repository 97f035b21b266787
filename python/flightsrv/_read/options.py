"""The keyword arguments of the make_… methods, and their checks."""

import functools
import inspect
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

from .._errors import InputError, suggest, warn
from .._media import Decoding
from .._transform import TransformSpec

DEFAULT_PREFETCH = 2

Kind = TypeVar("Kind", bound="Options")


@dataclass(kw_only=True)
class Options:
    # The request's keys. The server checks what is not checked here.
    batch_size: int | None = 32
    epoch: int = 0
    seed: int = 0
    shuffle: bool = True
    shuffle_window: int | None = None
    order: int | None = None
    replicas: int | None = None
    shard: int | None = None
    shards: int | None = None
    remainder: Literal["spread", "repeat", "drop", "mask", "exact"] = "spread"
    columns: str | Sequence[str] | None = None
    resume: Mapping[str, Any] | None = None
    batches: Mapping[str, int | None] | None = None
    ngram: Mapping[str, Any] | None = None
    split: Mapping[str, Any] | None = None
    filter: str | None = None
    balance: str | None = None
    weights: str | None = None
    mix: Mapping[Any, float] | Sequence[Mapping[str, Any]] | None = None
    mix_by: str | None = None
    epoch_length: int | None = None
    pack: Mapping[str, Any] | None = None
    max_tokens: Mapping[str, Any] | None = None
    row_index: bool = False
    transforms: Sequence[Mapping[str, Any]] | Mapping[str, Any] | None = None
    pad: Mapping[str, Mapping[str, Any]] | None = None

    process_group: Any = None
    num_epochs: int | None = 1
    layout: Mapping[str, Literal["padded", "ragged", "sparse"]] | None = None
    fill_nulls: Any = None
    decode: Mapping[str, Decoding] | None = None
    decode_threads: int | None = None
    row_transform: Callable[[dict[str, Any]], Mapping[str, Any]] | None = None
    transform: TransformSpec | Callable[[dict[str, Any]], Any] | None = None
    transform_spec: TransformSpec | None = None
    batch_format: Literal["causal_lm"] | None = None
    padding_free: bool = False
    features: str | Sequence[str] | None = None
    label: str | Sequence[str] | None = None
    concat: bool = False
    jagged: str | Sequence[str] | None = None
    like: Any = None
    namedtuples: bool = False
    prefetch: int = DEFAULT_PREFETCH
    shared_memory: bool = True
    reconnect_timeout: float | None = None

    def checked(self: Kind, given: Iterable[str]) -> Kind:
        """Checks and normalizes the options. `given` names those that the user passed."""
        self.defaults = {"batch_size", "shuffle"}.difference(given)  # a trainer's settings may override these
        if self.max_tokens is not None and "batch_size" in self.defaults:
            self.batch_size = None
            self.defaults.remove("batch_size")
        self.shuffle = True if self.shuffle is None else self.shuffle
        for name, least in _WHOLE_NUMBERS.items():
            if (value := getattr(self, name)) is not None or name in ("epoch", "seed", "prefetch"):
                setattr(self, name, whole_number(name, value, least))
        if self.reconnect_timeout is not None:
            self.reconnect_timeout = check_seconds(self.reconnect_timeout)
        if not isinstance(self.shared_memory, bool):
            raise InputError(f"shared_memory= must be True or False, not {self.shared_memory!r}")
        if self.layout is not None and not (
            isinstance(self.layout, Mapping) and all(v in ("padded", "ragged", "sparse") for v in self.layout.values())
        ):
            raise InputError(f'layout= must map columns to "padded", "ragged" or "sparse", not {self.layout!r}')
        for name in ("columns", "features", "label", "jagged"):
            setattr(self, name, _names(name, getattr(self, name)))
        if self.transform_spec is not None:
            if self.transform is not None:
                raise InputError("transform= and transform_spec= are the same option; pass only transform=")
            warn("transform_spec= is deprecated; pass the same value as transform=", DeprecationWarning)
            self.transform, self.transform_spec = self.transform_spec, None
        if not (self.transform is None or callable(self.transform) or isinstance(self.transform, TransformSpec)):
            raise InputError(
                f"transform= must be a function or a flightsrv.TransformSpec, not {self.transform!r}; "
                "changes that the server is to make go in transforms="
            )
        if not (self.row_transform is None or callable(self.row_transform)):
            raise InputError(f"row_transform= must be a function of one row, not {self.row_transform!r:.80}")
        if self.jagged and self.pack is not None:
            raise InputError("jagged= would take the filler of packed rows for ids; leave out pack=")
        self._check_decode()
        self._check_batch_format()
        return self

    def _check_decode(self) -> None:
        decodings = list(self.decode.values()) if isinstance(self.decode, Mapping) else [None]
        if self.decode is not None and not all(isinstance(decoding, Decoding) for decoding in decodings):
            raise InputError(
                "a reader's decode= gives each column a flightsrv.Image, Audio or Video, "
                f'as in {{"image": flightsrv.Image(224)}}; not {self.decode!r:.80}'
            )
        if self.row_transform is None and any(getattr(decoding, "pil", False) for decoding in decodings):
            raise InputError("pil=True gives Pillow images to a row_transform, and there is none; leave it out")

    def _check_batch_format(self) -> None:
        if self.batch_format is None:
            if self.padding_free:
                raise InputError('padding_free=True is a form of batch_format="causal_lm"; pass that too')
        elif self.batch_format != "causal_lm":
            raise InputError(f'batch_format= must be "causal_lm" or None, not {self.batch_format!r}')
        elif self.layout and not self.calls_user:
            raise InputError("batch_format= chooses the layout; leave out layout=, or use padding_free=True for it")
        elif given := [name for name in _NOT_WITH_A_FORMAT if getattr(self, name)]:
            raise InputError(f"batch_format= gives a dict of only the model's arguments; leave out {given[0]}=")

    @property
    def batch_function(self) -> Callable[[dict[str, Any]], Any] | None:
        return self.transform.func if isinstance(self.transform, TransformSpec) else self.transform

    @property
    def calls_user(self) -> bool:
        """Whether a user's function gets the decoded rows or batches."""
        return self.batch_function is not None or self.row_transform is not None


@dataclass(kw_only=True)
class TorchOptions(Options):
    # These are passed on to DataLoader.
    num_workers: int = 0
    persistent_workers: bool = False
    prefetch_factor: int | None = None
    pin_memory: bool = False
    timeout: float = 0
    collate_fn: Callable[[Any], Any] | None = None
    worker_init_fn: Callable[[int], None] | None = None
    multiprocessing_context: Any = None
    generator: Any = None


def loader_options(holder: object) -> dict[str, Any]:
    return {name: getattr(holder, name) for name in TorchOptions.__annotations__}


@dataclass(kw_only=True)
class TFOptions(Options):
    output_signature: Any = None


_WHOLE_NUMBERS = {
    **dict.fromkeys(["epoch", "seed", "shard", "prefetch"], 0),
    **dict.fromkeys(["batch_size", "shuffle_window", "shards", "num_epochs", "epoch_length", "decode_threads"], 1),
    **dict.fromkeys(["order", "replicas"], 1),
}
_NOT_WITH_A_FORMAT = ("features", "label", "concat", "jagged", "namedtuples", "ngram", "row_index")
_EQUIVALENTS = {  # of other loaders' options
    "drop_last": 'remainder="drop"',
    "drop_remainder": 'remainder="drop"',
    "cur_shard": "shard=",
    "shard_count": "shards=",
    "rank": "shard=",
    "world_size": "shards=",
    "shuffling_queue_capacity": "nothing in its place: every epoch is shuffled whole",
    "schema_fields": "columns=",
    "predicate": "filter= or split=",
    "sparse_features": "jagged=",
    "dense_features": "features= with concat=True",
    "sampler": "balance= or weights=",
}


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name}= must be an integer of at least {least}, not {value!r}")
    return int(value)


def check_seconds(value: Any) -> float:
    if not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise InputError(f"reconnect_timeout= must be a number of seconds, not {value!r}")
    return float(value)


def _names(option: str, value: Any) -> str | list[str] | None:
    if value is None or isinstance(value, str):
        return value
    names = list(value) if hasattr(value, "__iter__") and not isinstance(value, set | frozenset) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"{option}= must be a name or a list of names, not {value!r}")
    return names


P = ParamSpec("P")
Self = TypeVar("Self")
Result = TypeVar("Result")


def with_keywords(
    kind: Callable[P, Kind],
) -> Callable[[Callable[[Self, Kind], Result]], Callable[Concatenate[Self, P], Result]]:
    """Makes a method that takes an options object take its fields as keywords, also for type checkers and `help`."""
    keywords = inspect.signature(kind).parameters

    def decorate(method: Callable[[Self, Kind], Result]) -> Callable[Concatenate[Self, P], Result]:
        @functools.wraps(method)
        def call(self: Self, /, *args: P.args, **options: P.kwargs) -> Result:
            if args:
                raise TypeError(f"{method.__name__} takes only keywords, as in batch_size=32")
            for name in options.keys() - keywords.keys():
                remedy = f"use {_EQUIVALENTS[name]}" if name in _EQUIVALENTS else suggest(name, keywords)
                raise TypeError(f"{method.__name__} has no option {name!r}; {remedy}")
            return method(self, kind(*args, **options).checked(options))

        own = inspect.signature(method)
        call.__dict__["__signature__"] = own.replace(parameters=[own.parameters["self"], *keywords.values()])
        return call

    return decorate
