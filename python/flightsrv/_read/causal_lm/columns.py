"""Finds the columns that a language model needs, and has the server pack or pad them alike."""

from collections.abc import Mapping
from typing import Any

from ..._client import JSON, Server
from ..._errors import InputError
from ..repeats import name_of

LOSS_MASKS = ("completion_mask", "assistant_masks")  # TRL's, which are 0 on the tokens that are not learned
_PER_TOKEN = ("labels", "attention_mask", *LOSS_MASKS)
_OF_PACKED_ROWS = ("seq_lengths", "position_ids")


def with_token_columns(server: Server, description: JSON, request: JSON, calls_user: bool) -> tuple[JSON, str]:
    """Returns the request, and the name of its tokens. Unless a user's function may want more, it reads only those."""
    transforms = request.get("transforms", ())
    sources = [server.describe(source["dataset"]) for source in request.get("mix", ())] or [description]
    by_source = [sequences_of(source, transforms, request["columns"]) for source in sources]
    stored = {name: column for sequences in by_source for name, column in sequences.items()}
    tokens = _name_of_tokens(request, stored)
    if tokens not in stored:
        if calls_user:
            return request, tokens
        raise InputError(
            f'batch_format="causal_lm" needs a column of token ids, and {tokens!r} is not one that this reader has; '
            'make it with data.tokenize(tokenizer), or have transforms= "rename" yours to input_ids'
        )
    if not calls_user and (found := stored.keys() & _OF_PACKED_ROWS):
        raise InputError(
            f"the column {min(found)} says that each row may hold several documents, which would attend to each "
            "other; store one in each row and pass pack=, or else leave that column out of columns="
        )
    others = [name for name in _PER_TOKEN if name in stored]
    for source, sequences in zip(sources, by_source, strict=True):
        _check_has(source, sequences, others, tokens)
    request = request | ({} if calls_user else {"columns": [tokens, *others]})
    if "pack" in request:
        return request | {"pack": _alike(request["pack"], [stored[name] for name in others])}, tokens
    pads = {name: pad for name, pad in _as_dict(request.get("pad")).items() if name not in others}
    return request | {"pad": pads | {tokens: _alike(pads.get(tokens), others)}}, tokens


def sequences_of(source: JSON, transforms: Any, wanted: list[str] | None) -> dict[str, str]:
    """Returns the stored name of each column that has a list of integers in each row, by its served name."""
    names = {
        column["name"]: column["name"]
        for column in source["columns"]
        if len(column["shape"]) == 1 and column["dtype"].startswith(("int", "uint", "bool"))
    }
    for entry in transforms:
        renamed, dropped = _as_dict(entry.get("rename")), entry.get("drop") or ()
        names = {renamed.get(name, name): stored for name, stored in names.items() if name not in dropped}
    return {name: stored for name, stored in names.items() if wanted is None or name in wanted}


def _name_of_tokens(request: JSON, stored: dict[str, str]) -> str:
    packed, budgeted = (_as_dict(request.get(key)).get("column") for key in ("pack", "max_tokens"))
    if packed is None and "input_ids" in stored:
        return "input_ids"
    column = packed or budgeted or "input_ids"
    return next((name for name, own in stored.items() if own == column), str(column))


def _check_has(source: JSON, sequences: dict[str, str], names: list[str], tokens: str) -> None:
    for name in names:
        if name not in sequences:
            value = f"batch[{tokens!r}]" if name == "labels" else f"[[1] * len(ids) for ids in batch[{tokens!r}]]"
            raise InputError(
                f"the mix's dataset {name_of(source)!r} has no {name}, and another has; add them "
                f"with data.map(lambda batch: {{{name!r}: {value}}}), or leave them out of columns="
            )


def _alike(options: Any, names: list[str]) -> JSON:
    """Adds columns to the "with" of a pack or a pad."""
    options = _as_dict(options)
    given = options.get("with") or {}
    fillers = dict.fromkeys(names, "") | (dict.fromkeys(given, "") if isinstance(given, list) else _as_dict(given))
    return {**options, "with": fillers} if fillers else dict(options)


def _as_dict(option: Any) -> JSON:
    if option is None or isinstance(option, Mapping):
        return dict(option or {})
    raise InputError(
        f"pack=, pad=, max_tokens= and their options take dicts, not {option!r:.80}; "
        'pass one such as pack={"column": "input_ids", "length": 2048}, '
        'or max_tokens={"column": "input_ids", "budget": 8192}'
    )
