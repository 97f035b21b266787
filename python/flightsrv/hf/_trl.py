"""Passes our datasets through the constructors of TRL's trainers, which accept only a `datasets.Dataset`."""

from typing import Any

from .._datasets import Converter
from .._errors import InputError
from .._frameworks.torch.dataset import TorchDataset
from .._frameworks.torch.loader import TorchLoader
from . import _pairs

_MASKS = {"completion_mask", "assistant_masks"}
_INSTEAD = {  # of the options that TRL applies while it prepares a dataset
    "assistant_only_loss": "since the labels of data.tokenize(tokenizer) cover only the assistant's turns",
    "packing": 'and give the loader pack= and batch_format="causal_lm"',
}
_MARK = "_flightsrv_dataset"


def is_ours(dataset: Any) -> bool:
    return isinstance(dataset, Converter | TorchDataset | TorchLoader) or hasattr(dataset, _MARK)


def derives_from(trainer: type, name: str) -> bool:
    return any(base.__name__ == name and base.__module__.startswith("trl.") for base in trainer.__mro__)


def prepare_pairs(dataset: Any, args: Any) -> Any:
    """Takes one of our datasets or its placeholder, and returns the same kind."""
    ours = getattr(dataset, _MARK, dataset)
    if (names := _columns(ours)) is not None:
        _pairs.check_tokenized(names)
    prepared = _pairs.without_long_prompts(ours, args)
    if ours is dataset:
        return prepared
    setattr(dataset, _MARK, prepared)
    return dataset


class Placeholders:
    """Wraps each of our datasets in a `datasets.Dataset` that has the same columns."""

    def __init__(self, trainer: type, args: Any) -> None:
        self._is_needed = any(base.__module__.startswith("trl.") for base in trainer.__mro__)
        self._is_sft = derives_from(trainer, "SFTTrainer")
        self._unapplied = [name for name in _INSTEAD if getattr(args, name, False)]

    def wrap(self, value: Any) -> Any:
        if self._is_needed and type(value) is dict and any(map(is_ours, value.values())):
            return {name: self.wrap(dataset) for name, dataset in value.items()}
        if not self._is_needed or not is_ours(value):
            return value
        import datasets

        for option in self._unapplied:
            raise InputError(f"TRL does not apply {option} to a flightsrv dataset; leave it out, {_INSTEAD[option]}")
        names = _columns(value)
        if self._is_sft and names is not None:
            _check_tokenized(names)
        placeholder = datasets.Dataset.from_dict({name: [[0]] for name in names or ["input_ids"]})
        setattr(placeholder, _MARK, value)
        return placeholder

    def unwrap(self, value: Any) -> Any:
        if type(value) is dict:
            return {name: self.unwrap(dataset) for name, dataset in value.items()}
        return getattr(value, _MARK, value)


def _columns(dataset: Any) -> list[str] | None:
    """Returns None if a user's function determines the columns."""
    has_function = not isinstance(dataset, Converter) and dataset._feed.pipeline.calls_user
    return None if has_function or getattr(dataset, "_has_function", False) else list(dataset.schema)


def _check_tokenized(names: list[str]) -> None:
    if "input_ids" not in names:
        raise InputError(
            f"TRL does not tokenize a flightsrv dataset, and this one has no input_ids among {names!r:.200}; "
            "pass data.tokenize(tokenizer), or a loader of that"
        )
    if "labels" not in names and (masks := _MASKS.intersection(names)):
        raise InputError(
            f"TRL does not apply {min(masks)} to a flightsrv dataset, so every token would be trained on; "
            "add a column labels, with -100 where the mask is 0"
        )
