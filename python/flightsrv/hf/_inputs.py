"""Turns a loader's batch into the arguments of a Transformers model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from .._arrays import LENGTH, SEGMENTS
from .._errors import InputError
from .._frameworks.torch import accelerate
from .._frameworks.torch.collators import is_padded, rows_of
from .._frameworks.torch.tensors import to_tensors
from .._read.causal_lm import IGNORED_LABEL, attention_arguments

_SEGMENTS = "input_ids" + SEGMENTS


@dataclass(frozen=True)
class FormattedInputs:
    """For a loader whose `batch_format` makes the arguments."""

    accepted: frozenset[str] | None  # None if the model takes any keyword
    ignores_repeats: bool  # the rows that are repeated to fill an epoch's last step get no targets

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        if self.ignores_repeats and (genuine := accelerate.active_loader().genuine_rows) is not None:
            batch["labels"][genuine:] = IGNORED_LABEL
        return {name: value for name, value in batch.items() if self.accepted is None or name in self.accepted}


@dataclass(frozen=True)
class ModelInputs:
    collator: Callable[[list[dict[str, Any]]], Any] | None
    accepted: frozenset[str] | None  # None keeps every column
    is_causal: bool  # the model predicts each token from those before it
    left_padded: frozenset[str]
    check_packing: Callable[[], None]  # raises if the model cannot keep the sequences of a row apart

    def __call__(self, batch: Any) -> Any:
        if not isinstance(batch, Mapping):
            raise InputError(
                f"a Trainer passes a batch's columns to the model by name, and this loader gives a "
                f"{type(batch).__name__}; leave out features= and label=, and have a transform return a dict"
            )
        if self.collator:
            inputs = dict(self.collator(rows_of(batch, self.accepted, self.left_padded)))
        else:
            inputs = self._without_collator(batch)
        if _SEGMENTS in batch and not batch.keys() & {"attention_mask", "position_ids"}:
            inputs = self._for_packed(inputs, batch)
        return inputs

    def accepts(self, name: str) -> bool:
        return self.accepted is None or name in self.accepted

    def _without_collator(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        inputs = {name: _as_collated(value) for name, value in batch.items()}
        if "label" in inputs and "labels" not in inputs:
            inputs["labels"] = inputs.pop("label")
        if self.is_causal and "labels" not in inputs and inputs.keys() & {"input_ids" + LENGTH, _SEGMENTS}:
            inputs["labels"] = inputs["input_ids"]
        inputs = _with_padding_marked(inputs, self.left_padded)
        return {name: value for name, value in inputs.items() if self.accepts(name)}

    def _for_packed(self, inputs: dict[str, Any], batch: Mapping[str, Any]) -> dict[str, Any]:
        """Keeps packed sequences apart. A causal model finds them from position_ids, if it gets no attention mask."""
        if _SEGMENTS in inputs and not self.is_causal:  # the model takes the segment ids itself
            return inputs
        positions = batch.get("input_ids_positions")
        if not self.is_causal or positions is None or inputs["input_ids"].shape != positions.shape:
            raise InputError(
                "the model would attend across packed sequences, and to their filler; use max_tokens= in place of "
                f"pack=, or have a transform make its attention_mask and labels from {_SEGMENTS}"
            )
        self.check_packing()
        inputs = {name: value for name, value in inputs.items() if name != "attention_mask"}
        if "labels" in inputs:  # neither filler nor a first token is predicted
            inputs["labels"] = inputs["labels"].long().masked_fill(positions == 0, IGNORED_LABEL)
        return inputs | {"position_ids": positions.long(), **to_tensors(attention_arguments(positions.numpy()))}


def _as_collated(value: Any) -> Any:
    """Casts to the dtypes that Transformers' default collator gives, which its losses need."""
    if isinstance(value, torch.Tensor) and value.dtype in (torch.int8, torch.int16, torch.int32):
        return value.long()
    return value.float() if isinstance(value, torch.Tensor) and value.dtype == torch.float64 else value


def _with_padding_marked(inputs: dict[str, Any], left_padded: frozenset[str]) -> dict[str, Any]:
    """Keeps the model from attending to filler, and from learning it."""

    def is_token(name: str) -> torch.Tensor:
        mask: torch.Tensor = torch.arange(inputs[name].shape[1]) < inputs[name + LENGTH][:, None]
        return mask.flip(1) if name in left_padded else mask

    labels, has_label = inputs.get("labels"), None
    if is_padded("input_ids", inputs) and "attention_mask" not in inputs:
        has_label = is_token("input_ids")
        inputs["attention_mask"] = has_label.long()
    if is_padded("labels", inputs):
        has_label = is_token("labels")
    is_per_token = isinstance(labels, torch.Tensor) and has_label is not None and labels.shape == has_label.shape
    if is_per_token and has_label is not None and not inputs["labels"].is_floating_point():
        inputs["labels"] = inputs["labels"].long().masked_fill(~has_label, IGNORED_LABEL)
    return inputs
