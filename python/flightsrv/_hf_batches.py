"""Turns a loader's batch into the arguments of a Transformers model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from ._errors import InputError
from ._schema import LENGTH

_IGNORED_LABEL = -100


@dataclass(frozen=True)
class ModelInputs:
    collator: Callable[[list[dict[str, Any]]], Any] | None
    accepted: frozenset[str] | None  # None keeps every column

    def __call__(self, batch: Any) -> Any:
        if not isinstance(batch, Mapping):
            raise InputError(
                f"a Trainer passes a batch's columns to the model by name, and this loader gives a "
                f"{type(batch).__name__}; leave out features= and label=, and have a transform return a dict"
            )
        if self.collator:
            return self.collator(rows_of(batch, self.accepted))
        inputs = _with_padding_marked({name: _as_collated(value) for name, value in batch.items()})
        if "label" in inputs and "labels" not in inputs:
            inputs["labels"] = inputs.pop("label")
        return {name: value for name, value in inputs.items() if self.accepted is None or name in self.accepted}


def _is_padded(name: str, batch: Mapping[str, Any]) -> bool:
    lengths = batch.get(name + LENGTH)
    return name in batch and isinstance(lengths, torch.Tensor) and lengths.ndim == 1


def rows_of(batch: Mapping[str, Any], accepted: frozenset[str] | None = None) -> list[dict[str, Any]]:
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
    """Gives the dtypes that Transformers' default collator makes of Python's numbers. Its losses need them."""
    if isinstance(value, torch.Tensor) and value.dtype in (torch.int8, torch.int16, torch.int32):
        return value.long()
    return value.float() if isinstance(value, torch.Tensor) and value.dtype == torch.float64 else value


def _with_padding_marked(inputs: dict[str, Any]) -> dict[str, Any]:
    """Keeps the model from attending to the zeros that pad a sequence, and from learning them."""

    def is_token(name: str) -> torch.Tensor:
        mask: torch.Tensor = torch.arange(inputs[name].shape[1]) < inputs[name + LENGTH][:, None]
        return mask

    if _is_padded("input_ids", inputs) and "attention_mask" not in inputs:
        inputs["attention_mask"] = is_token("input_ids").long()
    if _is_padded("labels", inputs) and inputs["labels"].ndim == 2:
        inputs["labels"] = inputs["labels"].long().masked_fill(~is_token("labels"), _IGNORED_LABEL)
    return inputs
