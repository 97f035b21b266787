"""Turns packed or padded tokens into a language model's arguments, under the names that Transformers and TRL use."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._arrays import LENGTH, SEGMENTS, VALID, Batch, Field, Schema, Target
from ..._client import JSON
from ..._errors import InputError
from ..request import left_padded
from .columns import LOSS_MASKS

IGNORED_LABEL = -100


class Setting(int):
    """A plain argument among tensors. It lets a loop call `.to(device)` on every value of a batch."""

    def to(self, *_: Any, **__: Any) -> "Setting":
        return self

    cuda = cpu = pin_memory = to


class CausalLM:
    def __init__(self, request: JSON, tokens: str, padding_free: bool, target: Target) -> None:
        self._tokens, self._target, self.padding_free = tokens, target, padding_free
        self._segments: str | None = request["pack"]["column"] + SEGMENTS if "pack" in request else None
        self._is_left_padded = tokens in left_padded(request)
        self.joins_documents = padding_free or self._segments is not None

    def bind(self, incoming: Schema, calls_user: bool) -> None:
        """Decides the keys from the decoded fields, so that all batches have the same."""
        field = None if calls_user else incoming[self._tokens]
        shape = field.shape if field and not self.padding_free else (None,)
        names = {"input_ids": "int64", "labels": "int64"}
        if self.joins_documents:
            names |= {"position_ids": "int64", "seq_idx": "int32"}
        elif self._is_left_padded or calls_user or "attention_mask" in incoming:  # a row may start with filler
            names |= {"attention_mask": "int64", "position_ids": "int64"}
        else:
            names |= {"attention_mask": "int64"}
        self.schema = Schema(Field(name, dtype, shape, np.dtype(dtype)) for name, dtype in names.items())

    def __call__(self, batch: Any) -> Batch:
        tokens = self._token_ids(batch)
        documents = self._documents(batch, tokens.shape)
        is_token, positions = documents > 0, _positions(documents)
        is_target = is_token & (positions > 0)
        for name in batch.keys() & LOSS_MASKS:
            is_target &= _per_token(batch, name, tokens.shape) != 0
        if VALID in batch:
            is_target &= np.asarray(batch[VALID])[:, None]
        labels = _per_token(batch, "labels", tokens.shape) if "labels" in batch else tokens
        labels = np.where(is_target, labels.astype(np.int64, copy=False), IGNORED_LABEL)
        if self.padding_free:
            tokens, labels, positions = (array[is_token][None] for array in (tokens, labels, positions))
        elif not is_token.all():  # keep the filler's positions within the range that the documents need
            positions %= positions.max(initial=0, where=is_token) + 1
        arrays = {"input_ids": tokens, "labels": labels, "position_ids": positions}
        if not self.joins_documents:
            arrays["attention_mask"] = is_token.astype(np.int64)
            return {name: arrays[name] for name in self.schema}
        arrays["seq_idx"] = (np.cumsum(positions == 0, dtype=np.int32) - 1).reshape(positions.shape)
        return arrays | attention_arguments(positions) if self._target.feeds_transformers else arrays

    def _token_ids(self, batch: Any) -> NDArray[np.int64]:
        tokens = np.asarray(batch.get(self._tokens) if isinstance(batch, Mapping) else None)
        if tokens.ndim != 2 or tokens.dtype.kind not in "iu":
            raise InputError(
                f'batch_format="causal_lm" needs {self._tokens!r} as integers of the shape (rows, tokens); '
                "have the transform return a dict with that"
            )
        return tokens.astype(np.int64, copy=False)

    def _documents(self, batch: Batch, shape: tuple[int, ...]) -> NDArray[Any]:
        """Numbers the documents in each row from 1, with 0 on filler."""
        documents: NDArray[Any]
        if self._segments:
            documents = _per_token(batch, self._segments, shape)
        elif (lengths := batch.get(self._tokens + LENGTH)) is not None:
            documents = np.arange(shape[1]) < np.asarray(lengths)[:, None]
            documents = documents[:, ::-1] if self._is_left_padded else documents
        elif "attention_mask" in batch:
            documents = np.ones(shape, bool)
        else:
            raise InputError(
                f'batch_format="causal_lm" cannot tell tokens from filler; have the transform return '
                f"{self._tokens + LENGTH!r} or an attention_mask too"
            )
        if "attention_mask" in batch:
            documents = documents * (_per_token(batch, "attention_mask", shape) != 0)
        return documents


def _per_token(batch: Batch, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    if (array := np.asarray(batch.get(name))).shape != shape:
        found = f"it has the shape {array.shape}" if name in batch else "it is missing"
        raise InputError(
            f'batch_format="causal_lm" needs {name!r} in the shape of the tokens, {shape}, and {found}; '
            "have the transform return it so"
        )
    return array


def _positions(documents: NDArray[Any]) -> NDArray[np.int64]:
    """Counts from 0 in each document, and in each run of filler."""
    starts = np.ones(documents.shape, bool)
    np.not_equal(documents[:, 1:], documents[:, :-1], out=starts[:, 1:])
    first = np.flatnonzero(starts)
    positions = np.arange(starts.size) - np.repeat(first, np.diff(first, append=starts.size))
    return positions.reshape(starts.shape)


def attention_arguments(positions: NDArray[Any]) -> Batch:
    """Returns what a Transformers model needs, besides position_ids, to keep the documents of a row apart.

    Eager and SDPA attention find the documents from position_ids, but only if there is no cache. FlashAttention does
    so only in a batch of one row, and otherwise needs their bounds.
    """
    bounds = np.append(np.flatnonzero(positions == 0), positions.size).astype(np.int32)
    longest = Setting(np.diff(bounds).max(initial=0))
    return {
        **{"cu_seq_lens_q": bounds, "cu_seq_lens_k": bounds, "max_length_q": longest, "max_length_k": longest},
        "use_cache": Setting(False),
    }
