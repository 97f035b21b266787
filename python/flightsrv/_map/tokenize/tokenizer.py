"""Reads what we need from a user's tokenizer, without changing it or importing the libraries of the others."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..._errors import InputError
from .encoders import (
    CallableEncoder,
    Encoder,
    GigatokenEncoder,
    Ids,
    TiktokenEncoder,
    TokenizersEncoder,
    TransformersEncoder,
)


@dataclass
class Tokenizer:
    name: str
    encoder: Encoder
    encode: Callable[[str], Ids]  # for a few words, since building the encoder would slow down a cached call
    find_id: Callable[[str], int | None]
    special_tokens: dict[str, Any] = field(default_factory=dict)  # such as {"eos_token": "</s>"}
    chat_template: str | dict[str, str] | None = None
    apply_chat_template: Callable[..., Any] | None = None

    def id_of(self, option: str, token: str | int) -> int:
        found = self.find_id(token) if isinstance(token, str) else token
        if found is None or isinstance(found, bool) or found < 0:
            raise InputError(f"{token!r} is not one token of {self.name}; pass {option}= with a token or its id")
        return int(found)


def read_tokenizer(source: Any, vocab_size: int | None) -> Tokenizer:
    if isinstance(source, str | os.PathLike):
        source = _load(os.fspath(source))
    classes = {f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in type(source).__mro__}
    if "transformers.ProcessorMixin" in classes and hasattr(source, "tokenizer"):
        tokenizer = _from_transformers(source.tokenizer)
        if source.chat_template:
            tokenizer.chat_template = source.chat_template
        return tokenizer
    if "transformers.PreTrainedTokenizerBase" in classes:
        return _from_transformers(source)
    if classes & {"tokenizers.Tokenizer", "tokenizers.BaseTokenizer"}:
        backend = getattr(source, "_tokenizer", source)
        encoder = _rust_encoder(backend, backend.encode_special_tokens)
        return Tokenizer("tokenizers", encoder, lambda text: backend.encode(text).ids, backend.token_to_id)
    if "tiktoken.Encoding" in classes:
        encoder = TiktokenEncoder(source._pat_str, source._mergeable_ranks, source._special_tokens)
        end = {"eos_token": "<|endoftext|>"} if "<|endoftext|>" in source.special_tokens_set else {}
        encode = partial(source.encode, allowed_special="all")
        return Tokenizer(source.name, encoder, encode, lambda token: _only(encode(token)), end)
    if classes & {"gigatoken.Tokenizer", "gigatoken.HFCompat", "gigatoken.TiktokenCompat"}:
        return _from_gigatoken(source)
    return _from_callable(source, vocab_size)


def _load(name: str) -> Any:
    try:
        import transformers

        return transformers.AutoTokenizer.from_pretrained(name)
    except ImportError as error:
        raise InputError(f"cannot load the tokenizer {name!r}: {error}; pip install transformers") from error
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the tokenizer {name!r}; pass a model's name or folder: {error}") from error


def _from_transformers(source: Any) -> Tokenizer:
    subclasses = [base for base in type(source).__mro__ if not base.__module__.startswith("transformers.tokenization_")]
    overrides = any({"__call__", "_encode_plus"} & set(vars(base)) for base in subclasses)
    encoder: Encoder = TransformersEncoder(source)
    if hasattr(source, "backend_tokenizer") and not overrides:
        with suppress(InputError):  # a part of it is written in Python
            encoder = _rust_encoder(source.backend_tokenizer, source.split_special_tokens)

    def encode(text: str) -> Ids:
        is_rust = isinstance(encoder, TokenizersEncoder)
        return list(source.backend_tokenizer.encode(text).ids) if is_rust else encoder.encode([text])[0]

    def find_id(token: str) -> int | None:
        found: int | None = source.convert_tokens_to_ids(token)
        return None if found == source.unk_token_id and token != source.unk_token else found

    name = os.path.basename(source.name_or_path.rstrip("/")) or type(source).__name__
    return Tokenizer(
        name, encoder, encode, find_id, source.special_tokens_map, source.chat_template, source.apply_chat_template
    )


def _rust_encoder(backend: Any, splits_special_tokens: bool) -> Encoder:
    try:
        text = backend.to_str()
    except Exception as error:
        raise InputError(f"cannot copy the tokenizer: {error}; pass a function that encodes a list of texts") from error
    # What comes before is the truncation and the padding of the last call.
    return TokenizersEncoder('{"version":"1.0",' + text[text.index('"added_tokens":') :], splits_special_tokens)


def _from_gigatoken(source: Any) -> Tokenizer:
    inner = getattr(source, "tokenizer", source)
    if (text := inner._hf_json) is None:
        raise InputError(
            "this gigatoken tokenizer cannot be copied, since it was not made from a tokenizer.json; "
            "make it from one, or pass the tiktoken.Encoding"
        )
    # A wrapper's tokens may have been set since it was made.
    named = inner._named_specials | {k: v for k, v in vars(source).items() if k.endswith("_token") and v is not None}
    encoder = GigatokenEncoder(text if isinstance(text, str) else text.decode())
    return Tokenizer("gigatoken", encoder, inner.encode, lambda token: _only(inner.encode(token)), named)


def _from_callable(source: Any, vocab_size: int | None) -> Tokenizer:
    function = getattr(source, "encode_batch", source if callable(source) else getattr(source, "encode", None))
    if not callable(function):
        raise InputError(
            f"a {type(source).__name__} is not a tokenizer; pass one of Transformers, tokenizers, tiktoken or "
            "gigatoken, a model's name, or a function that encodes a list of texts"
        )
    encoder = CallableEncoder(function, vocab_size or 2**31)
    try:
        encoder.encode(["a b", "c"])
    except Exception as error:
        raise InputError(f"the tokenizer must encode a list of texts, and failed on one: {error}") from error
    name = getattr(source, "__name__", type(source).__name__)
    return Tokenizer(
        name, encoder, lambda text: encoder.encode([text])[0], lambda token: _only(encoder.encode([token])[0])
    )


def _only(ids: Any) -> int | None:
    return int(ids[0]) if len(ids) == 1 else None
