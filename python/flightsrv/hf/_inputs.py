"""Turns a loader's batch into the arguments of a Transformers model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from .._arrays import LENGTH
from .._errors import InputError

_IGNORED_LABEL = -100
_SEGMENTS = "input_ids_segment_ids"


@dataclass(frozen=True)
class ModelInputs:
    collator: Callable[[list[dict[str, Any]]], Any] | None
    accepted: frozenset[str] | None  # None keeps every column
    is_causal: bool  # the model predicts each token from those before it

    def __call__(self, batch: Any) -> Any:
        if not isinstance(batch, Mapping):
            raise InputError(
                f"a Trainer passes a batch's columns to the model by name, and this loader gives a "
                f"{type(batch).__name__}; leave out features= and label=, and have a transform return a dict"
            )
        inputs = dict(self.collator(_rows(batch, self.accepted))) if self.collator else self._without_collator(batch)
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
        return {name: value for name, value in _with_padding_marked(inputs).items() if self.accepts(name)}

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
        inputs = {name: value for name, value in inputs.items() if name != "attention_mask"}
        if "labels" in inputs:  # neither filler nor a first token is predicted
            inputs["labels"] = inputs["labels"].long().masked_fill(positions == 0, _IGNORED_LABEL)
        return inputs | {"position_ids": positions.long()}


def _is_padded(name: str, batch: Mapping[str, Any]) -> bool:
    lengths = batch.get(name + LENGTH)
    return name in batch and isinstance(lengths, torch.Tensor) and lengths.ndim == 1


def _rows(batch: Mapping[str, Any], accepted: frozenset[str] | None) -> list[dict[str, Any]]:
    """Returns the rows as a collator takes them: without padding, and with token ids as lists."""
    columns = {}
    for name, column in batch.items():
        is_lengths = name.endswith(LENGTH) and _is_padded(name.removesuffix(LENGTH), batch)
        if is_lengths or (accepted is not None and name not in accepted):
            continue
        cells = list(column.unbind() if isinstance(column, torch.Tensor) else column)
        if _is_padded(name, batch):
            cells = [cell[:length] for cell, length in zip(cells, batch[name + LENGTH].tolist(), strict=True)]
        columns[name] = [cell.tolist() if isinstance(cell, torch.Tensor) and cell.ndim < 2 else cell for cell in cells]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _as_collated(value: Any) -> Any:
    """Casts to the dtypes that Transformers' default collator gives, which its losses need."""
    if isinstance(value, torch.Tensor) and value.dtype in (torch.int8, torch.int16, torch.int32):
        return value.long()
    return value.float() if isinstance(value, torch.Tensor) and value.dtype == torch.float64 else value


def _with_padding_marked(inputs: dict[str, Any]) -> dict[str, Any]:
    """Keeps the model from attending to the zeros that pad a sequence, and from learning them."""

    def is_token(name: str) -> torch.Tensor:
        mask: torch.Tensor = torch.arange(inputs[name].shape[1]) < inputs[name + LENGTH][:, None]
        return mask

    labels, has_label = inputs.get("labels"), None
    if _is_padded("input_ids", inputs) and "attention_mask" not in inputs:
        has_label = is_token("input_ids")
        inputs["attention_mask"] = has_label.long()
    if _is_padded("labels", inputs):
        has_label = is_token("labels")
    is_per_token = isinstance(labels, torch.Tensor) and has_label is not None and labels.shape == has_label.shape
    if is_per_token and has_label is not None and not inputs["labels"].is_floating_point():
        inputs["labels"] = inputs["labels"].long().masked_fill(~has_label, _IGNORED_LABEL)
    return inputs
