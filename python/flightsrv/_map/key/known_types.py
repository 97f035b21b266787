"""What counts of the types for which pickle fails, leaves something out, or adds what differs between runs."""

import hashlib
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

Describer = Callable[[Any], Any]


class Raw(NamedTuple):
    """The hash of contents that are too large to copy."""

    digest: bytes


def describer_of(kind: type) -> Describer | None:
    """Returns the function that gives what counts of an instance. Types are found by name, so none is imported."""
    names = (f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__)
    return next((_DESCRIBERS[name] for name in names if name in _DESCRIBERS), None)


def _raw(buffers: Iterable[Any]) -> Raw:
    hasher = hashlib.sha256()
    for buffer in buffers:
        hasher.update(buffer)
    return Raw(hasher.digest())


def _nothing(value: Any) -> None:
    return None


def _attributes(*names: str) -> Describer:
    return lambda value: [getattr(value, name, None) for name in names]


def _without(state: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: state[name] for name in sorted(state) if name not in names}


def _all_but(*names: str) -> Describer:
    return lambda value: _without(vars(value), *names)


def _array(array: Any) -> Any:
    plain = np.asarray(array)
    if plain.dtype.hasobject or plain.dtype.kind == "T":
        contents: Any = plain.tolist()
    else:
        contents = _raw([np.ascontiguousarray(plain).reshape(-1).view(np.uint8)])
    return str(plain.dtype), plain.shape, contents


def _tensor(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if tensor.is_meta:
        return str(tensor.dtype), tuple(tensor.shape)
    flat = tensor.detach().resolve_conj().resolve_neg().contiguous().reshape(-1)
    return str(tensor.dtype), tuple(tensor.shape), _raw([flat.cpu().view(torch.uint8).numpy()])


def _backend(tokenizer: Any) -> Raw:
    text = tokenizer.to_str()
    return _raw([text[text.index('"added_tokens":') :].encode()])


def _tokenizer(tokenizer: Any) -> Any:
    state = _without(vars(tokenizer), "name_or_path", "deprecation_warnings", "init_kwargs", "vocab_file")
    if hasattr(state.get("_tokenizer"), "to_str"):
        state["_tokenizer"] = _backend(state["_tokenizer"])
    return state


_DESCRIBERS: dict[str, Describer] = {
    "builtins.method": _attributes("__func__", "__self__"),
    "builtins.staticmethod": _attributes("__func__"),
    "builtins.classmethod": _attributes("__func__"),
    "builtins.property": _attributes("fget", "fset", "fdel"),
    "builtins.mappingproxy": dict,
    "builtins.getset_descriptor": _attributes("__name__"),
    "_collections._tuplegetter": _nothing,
    "collections._tuplegetter": _nothing,
    "functools.cached_property": _attributes("func"),
    "enum.Enum": _attributes("_name_", "_value_"),
    "logging.Logger": _nothing,
    "tqdm.tqdm": _nothing,
    "os._Environ": _nothing,
    "numpy.ndarray": _array,
    "torch.Tensor": _tensor,
    "torch.device": _nothing,
    "transformers.PreTrainedTokenizerBase": _tokenizer,
    "tiktoken.Encoding": _attributes("_pat_str", "_mergeable_ranks", "_special_tokens"),
    "gigatoken.Tokenizer": _attributes("_hf_json", "_named_specials"),
    "flightsrv.Converter": _attributes("id", "_view"),
}
