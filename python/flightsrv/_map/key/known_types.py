"""What counts of the types for which pickle fails, leaves something out, or adds what differs between runs.

A type is found by its package and name, so no framework is imported. An entry covers the type's subclasses too.
"""

import hashlib
import io
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .libraries import library_of
from .members import without_caches

Describer = Callable[[Any], Any]

# A call of a Transformers tokenizer leaves its truncation and padding here, and the next call sets them again.
_CALL_STATE = re.compile(r'\A\{"version":"[^"]*","truncation":.*?,"added_tokens":')
_TEXT_OPTIONS = re.compile(r"add_special_tokens|padding|truncation|max_length|stride|pad_to_multiple_of|return_\w+")

_IRRELEVANT = {
    *("logging.Logger", "logging.Handler", "loguru.Logger", "tqdm.tqdm", "rich.Console", "rich.Progress"),
    *("_thread.lock", "_thread.RLock", "torch.device", "jaxlib.Device"),
}
_RANDOM_GENERATORS = {"random.Random", "numpy.Generator", "numpy.RandomState", "numpy.BitGenerator", "torch.Generator"}
_OF_THE_PROCESS = (
    ("sys", "stdout"),
    ("sys", "stderr"),
    ("os", "environ"),  # the variables that a function names count on their own
    # The shared random generators, which are seeded differently in each process.
    ("random", "_inst"),
    ("numpy.random.mtrand", "_rand"),
    ("torch", "default_generator"),
)


class Hashed(NamedTuple):
    """The hash of contents that are too large to copy."""

    digest: bytes


def is_irrelevant(value: Any) -> bool:
    """Returns whether a value only reports progress, takes output, says where work runs or belongs to the process."""
    if any(value is getattr(sys.modules.get(module), name, _IRRELEVANT) for module, name in _OF_THE_PROCESS):
        return True
    if not _IRRELEVANT.isdisjoint(_names_of(type(value))):
        return True
    if not issubclass(type(value), io.IOBase):
        return False
    return str(getattr(value, "mode", "")).startswith(("w", "a", "x")) if value.closed else not value.readable()


def is_random_generator(value: Any) -> bool:
    """Returns whether this is a generator of which every worker would get the same copy."""
    names = set(_names_of(type(value)))
    return bool(names & _RANDOM_GENERATORS) and "random.SystemRandom" not in names and not is_irrelevant(value)


def describer_of(kind: type) -> Describer | None:
    """Returns the function that gives what counts of an instance."""
    return next((_DESCRIBERS[name] for name in _names_of(kind) if name in _DESCRIBERS), None)


def _names_of(kind: type) -> Iterator[str]:
    return (f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__)


def _hashed(buffer: Any) -> Hashed:
    return Hashed(hashlib.sha256(buffer).digest())


def _only(*names: str) -> Describer:
    def describe(value: Any) -> Any:
        is_users_subclass = library_of(type(value).__module__) is None
        return [getattr(value, name, None) for name in names], _state(value) if is_users_subclass else None

    return describe


def _all_but(*names: str) -> Describer:
    return lambda value: _state(value, *names)


def _state(value: Any, *dropped: str) -> dict[str, Any]:
    state = without_caches(type(value), getattr(value, "__dict__", {}))
    return {name: state[name] for name in sorted(state) if name not in dropped}


def _array(array: Any) -> Any:
    plain = np.asarray(array)
    if plain.dtype.names:  # the bytes between fields are not initialized
        contents: Any = [plain[name] for name in plain.dtype.names]
    elif plain.dtype.hasobject:
        contents = plain.ravel().tolist()
    else:
        contents = _hashed(plain.ravel().view(np.uint8))
    extras = _state(array, "_mmap", "filename", "offset", "mode", "_sharedmask")  # a mask counts, a mapped file not
    return str(plain.dtype), plain.shape, contents, extras


def _frame(frame: Any) -> Any:
    """Pickle would give pandas' blocks, which it merges as a frame is used."""
    return frame.index, frame.columns, [column.array for _, column in frame.items()], frame.attrs


def _tensor(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    plain = tensor.detach()
    if plain.is_meta:
        contents: Any = None
    elif plain.layout != torch.strided:
        sparse = plain.to_sparse_coo().coalesce()
        contents = str(plain.layout), sparse.indices(), sparse.values()
    elif plain.is_quantized:
        contents = plain.dequantize()
    else:
        dense = plain.cpu().resolve_conj().resolve_neg().contiguous()
        contents = _hashed(dense.as_strided([dense.numel()], [1]).view(torch.uint8).numpy())  # NumPy has no bfloat16
    return str(tensor.dtype), tuple(tensor.shape), contents, _state(tensor, "_is_hf_initialized")


def _module(module: Any) -> Any:
    origin = ("name_or_path", "hf_device_map", "_is_hf_initialized", "_weight_conversions")
    # Importing Lightning makes torch.compile add _compile_kwargs.
    compiled = ("_compiled_call_impl", "_is_torch_compile", "_compile_kwargs")
    state = _state(module, *origin, *compiled, "_output_capturing_hooks_installed")
    for name, hooks in state.items():
        if "_hooks" in name and isinstance(hooks, Mapping):  # their keys count all the hooks in the process
            # Transformers adds these when it is first asked for hidden states.
            state[name] = [hook for hook in hooks.values() if getattr(hook, "__name__", "") != "output_capturing_hook"]
    return state


def _keras_layer(root: Any) -> Any:
    """Pickle would give a saved file, which holds the date, and lacks the code and attributes of the user's layers."""
    described: list[Any] = [root.get_config(), root.get_weights()]
    for layer in root._flatten_layers():
        state = _state(layer, "history", "train_function", "test_function", "predict_function", "stop_predicting")
        is_users = library_of(type(layer).__module__) is None
        attributes = {name: value for name, value in state.items() if is_users and not name.startswith("_")}
        described += [type(layer), attributes, state.get("function"), state.get("activation")]
    return described


def _tokenizer(tokenizer: Any) -> Any:
    """Takes a Transformers tokenizer. Its init_kwargs hold paths, and the others of them are also attributes."""
    files = (name for name in vars(tokenizer) if name.endswith("_file"))
    state = _state(tokenizer, *files, "name_or_path", "files_loaded", "init_kwargs", "deprecation_warnings", "cache")
    if "tokenizers.Tokenizer" in _names_of(type(state.get("_tokenizer"))):
        # The backend has the vocabulary, the merges and the options of each special token.
        backend = _tokenizer_json(state["_tokenizer"].to_str())
        special = {name: token and str(token) for name, token in state.get("_special_tokens_map", {}).items()}
        state |= {"_tokenizer": backend, "_special_tokens_map": special, "_vocab": None, "_merges": None}
        state.pop("_should_update_post_processor", None)
    return dict(sorted(state.items()))


def _tokenizer_json(text: str | bytes) -> Hashed:
    return _hashed(_CALL_STATE.sub("", text).encode() if isinstance(text, str) else text)


def _processor(processor: Any) -> Any:
    """A processor passes on the options of a call that its tokenizer was loaded with."""
    loaded_with = getattr(getattr(processor, "tokenizer", None), "init_kwargs", {})
    return _state(processor), {name: loaded_with[name] for name in sorted(loaded_with) if _TEXT_OPTIONS.fullmatch(name)}


def _gigatoken(tokenizer: Any) -> Any:
    if tokenizer._hf_json is not None:
        return _tokenizer_json(tokenizer._hf_json), tokenizer._named_specials
    # Only the backend knows how it splits text, and it cannot be hashed. So this needs version=.
    return tokenizer.vocab, tokenizer.merges, tokenizer._tiktoken_specials, tokenizer._backend


_DESCRIBERS: dict[str, Describer] = {
    "builtins.method": _only("__func__", "__self__"),
    "builtins.staticmethod": _only("__func__"),
    "builtins.classmethod": _only("__func__"),
    "builtins.property": _only("fget", "fset", "fdel"),
    "builtins.getset_descriptor": _only("__objclass__", "__name__"),
    "builtins.mappingproxy": dict,
    "builtins.dict_keys": list,
    "builtins.dict_values": list,
    "builtins.dict_items": list,
    "builtins.memoryview": lambda view: (view.format, view.shape, view.tobytes()),
    "builtins.weakref": lambda reference: reference(),
    "weakref.ReferenceType": lambda reference: reference(),
    "_collections._tuplegetter": lambda getter: getter.__reduce__()[1][0],
    "collections._tuplegetter": lambda getter: getter.__reduce__()[1][0],
    "dataclasses.Field": _only("name", "type", "default", "default_factory", "metadata"),
    "enum.Enum": _all_but("_inverted_"),
    "functools.cached_property": _only("func"),
    "functools.singledispatchmethod": _only("dispatcher"),
    "pathlib.PurePath": str,
    "re.Pattern": _only("pattern", "flags"),
    "struct.Struct": _only("format"),
    "_struct.Struct": _only("format"),
    "typing.ForwardRef": _only("__forward_arg__"),
    "annotationlib.ForwardRef": _only("__forward_arg__"),
    "regex.Pattern": _only("pattern", "flags", "named_lists"),
    "_regex.Pattern": _only("pattern", "flags", "named_lists"),
    "numpy.ndarray": _array,
    "numpy.vectorize": _all_but("_ufunc", "__doc__", "_doc"),
    "pandas.DataFrame": _frame,
    "scipy._spbase": _all_but("_has_sorted_indices", "_has_canonical_format"),
    "sklearn.BaseEstimator": _all_but("_stop_words_id", "_n_threads"),  # an address, and the machine's cores
    "jaxlib.PjitFunction": _only("__wrapped__"),
    "keras.Layer": _keras_layer,
    "torch.Tensor": _tensor,
    "torch.Module": _module,
    "torch.OptimizedModule": _only("_orig_mod"),
    "torch.DataParallel": _only("module"),
    "torch.DistributedDataParallel": _only("module"),
    "transformers.PreTrainedConfig": _all_but("_name_or_path", "_commit_hash", "transformers_version"),
    "transformers.GenerationConfig": _all_but("_commit_hash", "_original_object_hash", "transformers_version"),
    "transformers.PreTrainedTokenizerBase": _tokenizer,
    "transformers.ProcessorMixin": _processor,
    "transformers.Pipeline": _all_but("call_count"),
    "tokenizers.Tokenizer": lambda tokenizer: (_hashed(tokenizer.to_str().encode()), tokenizer.encode_special_tokens),
    "tiktoken.Encoding": _only("_pat_str", "_mergeable_ranks", "_special_tokens"),
    "sentencepiece.SentencePieceProcessor": lambda model: (model.serialized_model_proto(), _state(model, "this")),
    "gigatoken.Tokenizer": _gigatoken,
    "gigatoken.HFCompat": _all_but("_model_vocab", "_id_to_token"),  # copies of what its tokenizer holds
    "gigatoken.TiktokenCompat": _all_but("_matcher_cache"),
    "flightsrv.Converter": _only("id", "_view"),
}
