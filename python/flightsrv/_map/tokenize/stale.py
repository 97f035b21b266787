"""Finds the input's columns that would pass for a description of the new tokens."""

from collections.abc import Iterable

from ..._client import JSON
from ..._errors import InputError
from ..._read.causal_lm import LOSS_MASKS
from .function import Function

_OF_TOKENS = ("attention_mask", "position_ids", "token_type_ids", "special_tokens_mask", "offset_mapping")
_OF_THE_LOSS = ("labels", *LOSS_MASKS)


def with_stale_columns(remove: str | Iterable[str], columns: list[JSON], function: Function) -> str | Iterable[str]:
    """Returns `remove` with the columns that belong to other tokens. Raises for those that may mean more."""
    if "chosen" in function.inputs or not isinstance(remove, Iterable | None):
        return remove  # pairs leave input_ids as it is
    if isinstance(remove, str) and remove == "all":
        return remove
    removed = [remove] if isinstance(remove, str) else list(remove or ())
    kept = {column["name"]: column for column in columns if column["name"] not in removed}
    lists = [name for name, c in kept.items() if c["shape"] and c["dtype"].startswith(("int", "uint", "bool"))]
    stale = [name for name in lists if name in _OF_TOKENS]
    makes_labels = bool(function.chat_template) or "completion" in function.inputs
    if makes_labels and any(column["name"] == "input_ids" for column in columns):
        stale += [name for name in lists if name in _OF_THE_LOSS]  # the new labels take their place
    unclear = [name for name in lists if name in (*_OF_THE_LOSS, "seq_lengths") and name not in stale]
    if makes_labels and "labels" in kept and "labels" not in lists:
        unclear.append("labels")
    if unclear:
        name = unclear[0]
        raise InputError(
            f"the column {name!r} is not about the new tokens, and a language model needs that name for them; "
            f"pass remove={[*removed, *unclear]}, or rename it first with "
            f"data.map(lambda batch: {{'old_{name}': batch[{name!r}]}}, remove={name!r})"
        )
    return [*removed, *stale]
