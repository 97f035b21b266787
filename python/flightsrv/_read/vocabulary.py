"""Refuses a mix whose sources have the tokens of different vocabularies.

`tokenize` records the ids of a few words. All implementations of a vocabulary agree on them, whatever their special
tokens. Two sources conflict only if they agree on none, since a user may have added one of the words as a token.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

from .._client import JSON, Server
from .._errors import InputError, NotFoundError
from .causal_lm import sequences_of
from .repeats import name_of

VOCABULARY = "the vocabulary"  # a label among the parts of a map's key
_WORDS = ("government", "mountain", "yesterday", "umbrella")  # related vocabularies share their commonest words' ids


def sample_ids(encode: Callable[[str], Sequence[int]]) -> str:
    """Returns an id of each word. Start, end and pad tokens do not count, nor how a text's first word is spelled."""
    try:
        around = set(encode("a"))
        return " ".join(str(max(set(encode(f"a {word}")) - around)) for word in _WORDS)
    except Exception:  # a tokenizer of DNA, say, need not know these words
        return ""


def check_vocabularies(server: Server, request: JSON) -> None:
    sources = [server.describe(source["dataset"]) for source in request.get("mix", ())]
    known = [
        (f"{name_of(source)!r} ({function['name']})", ids.split())
        for source in sources
        if "input_ids" in sequences_of(source, request.get("transforms", ()), request["columns"]).values()
        and (function := _maker_of_tokens(server, source))
        and (ids := function["parts"][VOCABULARY])
    ]
    for (one, its_ids), (other, other_ids) in combinations(known, 2):
        if all(a != b for a, b in zip(its_ids, other_ids, strict=True)):
            raise InputError(
                f"the mix's datasets {one} and {other} have input_ids of different vocabularies; "
                "tokenize them all with the model's tokenizer"
            )


def _maker_of_tokens(server: Server, source: JSON) -> JSON | None:
    """Returns the function of the `tokenize` that made input_ids, looking past later maps that left them alone."""
    if not (mapped := source.get("origin", {}).get("map")):
        return None
    if VOCABULARY in mapped["function"].get("parts", {}):
        return dict(mapped["function"])
    try:
        earlier = server.describe(mapped["input"])
    except NotFoundError:
        return None
    return _maker_of_tokens(server, earlier) if _token_files(earlier) == _token_files(source) else None


def _token_files(source: JSON) -> Any:
    groups = (group for group in source.get("groups", ()) if "input_ids" in group["columns"])
    group = next(groups, source)
    return group.get("file_urls") or group.get("unlisted_files")
