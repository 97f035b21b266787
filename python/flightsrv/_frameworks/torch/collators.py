"""Gives Transformers' and TRL's collators rows. Given a padded batch, they would take its filler for tokens."""

import functools
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from ..._arrays import LENGTH
from ..._errors import InputError
from ..._read import Feed, left_padded
from ..._transform import WithMask, check_not_padded_twice


def takes_rows(collate: Any) -> bool:
    """Returns whether a collate_fn is one of Transformers' or TRL's, or is derived from one."""
    while isinstance(collate, functools.partial):
        collate = collate.func
    modules = (str(getattr(owner, "__module__", "")) for owner in (collate, *type(collate).__mro__))
    return any(module.startswith(("transformers.", "trl.")) for module in modules)


def for_feed(collate: Callable[[Any], Any], feed: Feed) -> Callable[[Any], Any]:
    """Returns a collate_fn as a function of the feed's batches."""
    request = feed.epochs.request
    if takes_rows(collate) and feed.pipeline.format:
        raise InputError("batch_format= gives the model's arguments already; leave out collate_fn=")
    if takes_rows(collate) and "pack" in request and not feed.pipeline.calls_user:
        raise InputError(
            "this collate_fn would take each packed row for one sequence, and its filler for tokens; "
            'pass batch_format="causal_lm" in its place, or leave out pack='
        )
    return WithMask(_Collate(collate, left_padded(request)))


@dataclass(frozen=True)
class _Collate:
    function: Callable[[Any], Any]
    left_padded: frozenset[str]

    def __call__(self, batch: Any) -> Any:
        if not (takes_rows(self.function) and isinstance(batch, Mapping)):
            return check_not_padded_twice(batch, self.function(batch))
        # A collator of tokens makes a tensor of every column, and so fails on the text that they came from.
        names = [name for name in batch if "input_ids" not in batch or isinstance(batch[name], torch.Tensor)]
        try:
            return self.function(rows_of(batch, names, self.left_padded))
        except ValueError as error:
            if not (is_padded("labels", batch) and "labels" in str(error)):
                raise
            raise InputError(
                'this collate_fn cannot pad labels; pass batch_format="causal_lm" in its place, '
                "or use transformers.DataCollatorForSeq2Seq"
            ) from error


def is_padded(name: str, batch: Mapping[str, Any]) -> bool:
    lengths = batch.get(name + LENGTH)
    return name in batch and isinstance(lengths, torch.Tensor) and lengths.ndim == 1


def rows_of(batch: Mapping[str, Any], kept: Container[str] | None, left: Container[str]) -> list[dict[str, Any]]:
    """Returns the rows as a collator takes them: without padding, and with token ids as lists."""
    columns = {}
    for name, column in batch.items():
        is_lengths = name.endswith(LENGTH) and is_padded(name.removesuffix(LENGTH), batch)
        if is_lengths or (kept is not None and name not in kept):
            continue
        cells = list(column.unbind() if isinstance(column, torch.Tensor) else column)
        if is_padded(name, batch):
            lengths = zip(cells, batch[name + LENGTH].tolist(), strict=True)
            cells = [cell[max(len(cell) - n, 0) :] if name in left else cell[:n] for cell, n in lengths]
        columns[name] = [cell.tolist() if isinstance(cell, torch.Tensor) and cell.ndim < 2 else cell for cell in cells]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
