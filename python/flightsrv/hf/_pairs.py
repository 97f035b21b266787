"""Prepares preference pairs for TRL's DPOTrainer, as that prepares a `datasets.Dataset` of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._arrays import PAIR_COLUMNS, VALID
from .._datasets import Converter
from .._errors import InputError
from .._frameworks.torch.collators import rows_of
from .._frameworks.torch.dataset import TorchDataset
from .._frameworks.torch.loader import TorchLoader
from .._read import Feed, left_padded, views


@dataclass(frozen=True)
class PairInputs:
    collator: Callable[[list[dict[str, Any]]], Any]
    accepted: frozenset[str] | None  # None keeps every column
    left_padded: frozenset[str]

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        if "completion_mask" in batch and "chosen_ids" not in batch:  # the loader's collate_fn has joined the pairs
            return {name: value for name, value in batch.items() if name != VALID}
        return dict(self.collator(rows_of(batch, self.accepted, self.left_padded)))


def inputs_of(feed: Feed, collator: Any, accepted: frozenset[str] | None, ranks: int) -> PairInputs:
    request = feed.epochs.request
    if "pack" in request or feed.pipeline.format:
        raise InputError("DPOTrainer joins and pads each pair itself; leave out pack= and batch_format=")
    if ranks > 1 and "max_tokens" in request:
        raise InputError(
            "DPOTrainer gathers rewards from batches of one size, and max_tokens= gives others; use batch_size="
        )
    return PairInputs(collator, accepted, left_padded(request))


def check_training(feed: Feed, ranks: int) -> None:
    remainder = feed.epochs.request["remainder"]
    if remainder == "mask":
        raise InputError('DPOTrainer would train on the filler of remainder="mask"; leave remainder= out')
    if remainder == "exact" and ranks > 1:
        raise InputError(
            'DPOTrainer gathers rewards from batches of one size, and remainder="exact" gives others; '
            "leave remainder= out"
        )


def check_tokenized(names: list[str]) -> None:
    if missing := [name for name in PAIR_COLUMNS if name not in names]:
        raise InputError(
            f"TRL does not tokenize a flightsrv dataset, and this one has no {missing[0]} among {names!r:.200}; "
            "pass data.tokenize(tokenizer), or a loader of that"
        )


def without_long_prompts(dataset: Converter | TorchDataset | TorchLoader, args: Any) -> Any:
    """Leaves out the pairs of which the collator's truncation would keep nothing but the prompt."""
    if args.max_length is None or args.truncation_mode != "keep_start":
        return dataset
    fits = f"len(prompt_ids) < {args.max_length}"
    if isinstance(dataset, Converter):
        return dataset.filter(fits)
    feed = dataset._feed
    if all(column["name"] != "prompt_ids" for column in feed.description["columns"]):  # a transform makes it
        return dataset
    filtered = feed.with_keys(**views.restrict({"filter": feed.epochs.request.get("filter")}, {"filter": fits}))
    filtered.cursor.move(feed.cursor.next_start)
    return TorchLoader(TorchDataset(filtered), **dataset._options() if isinstance(dataset, TorchLoader) else {})


def one_by_one(inputs: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Returns a batch for each pair. A collated batch has all the chosen rows, and then all the rejected ones."""
    pairs = count(inputs)
    return [{name: value[i::pairs] for name, value in inputs.items()} for i in range(pairs)]


def count(inputs: Mapping[str, Any]) -> int:
    return len(inputs["input_ids"]) // 2
