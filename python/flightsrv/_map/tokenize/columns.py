"""Finds the columns to tokenize, and tells text from chats."""

import pyarrow as pa

from ..._arrays import is_json
from ..._errors import InputError, suggest

_FORMS = [("column",), ("prompt", "completion"), ("chosen", "rejected"), ("prompt", "chosen", "rejected")]
_SYSTEM_COLUMNS = ("system", "system_prompt", "system_message")


def choose_columns(schema: pa.Schema, **named: str | None) -> tuple[dict[str, str], bool]:
    """Returns the column for each keyword of one form, and whether they hold chats."""
    chosen = {key: name for key, name in named.items() if name is not None} or _detect(schema)
    if not any(set(form) == set(chosen) for form in _FORMS):
        raise InputError("pass column=, or prompt= and completion=, or chosen= and rejected= with an optional prompt=")
    for name in chosen.values():
        if name not in schema.names:
            raise InputError(f"there is no column {name!r}; {suggest(name, schema.names)}")
        if _kind(schema, name) is None:
            raise InputError(
                f"column {name!r} is {schema.field(name).type}; "
                "name a column of text, or of lists of messages with a role and a content"
            )
    if len(kinds := {_kind(schema, name) for name in chosen.values()}) > 1:
        raise InputError(f"the columns {list(chosen.values())} mix text and chats; use map to make them of one kind")
    return chosen, kinds == {"chat"}


def choose_system(schema: pa.Schema, inputs: dict[str, str], are_chats: bool, system: str | bool | None) -> str | None:
    """Returns the column of system prompts, if there is one."""
    if system is False or (system is None and not are_chats and "column" in inputs):  # a document has no prompt
        return None
    if system is not None and system not in schema.names:
        raise InputError(f"there is no column {system!r} for system=; {suggest(str(system), schema.names)}")
    names = [str(system)] if system else [n for n in _SYSTEM_COLUMNS if n in schema.names and n not in inputs.values()]
    if names and not are_chats:
        raise InputError(
            f"only chats take a system prompt, and {list(inputs.values())} hold text; "
            f"use map to make them chats, or pass system=False to ignore the column {names[0]!r}"
        )
    if len(names) > 1:
        raise InputError(f"say which of {names} has the system prompts: pass system= with its name, or system=False")
    return names[0] if names else None


def _detect(schema: pa.Schema) -> dict[str, str]:
    kinds = {name: kind for name in schema.names if (kind := _kind(schema, name))}
    found = [{"column": name} for name in ("text", "messages", "conversations") if name in kinds]
    if {"prompt", "completion"} <= set(kinds):
        found.append({"prompt": "prompt", "completion": "completion"})
    if {"chosen", "rejected"} <= set(kinds):
        # Pairs of whole chats often come with their first message again, as text.
        repeats_prompt = (kinds.get("prompt"), kinds["chosen"]) == ("text", "chat")
        names = ["prompt"] * ("prompt" in kinds and not repeats_prompt) + ["chosen", "rejected"]
        found.append({name: name for name in names})
    is_guess = not found and len(schema) > 1  # the only column of text may be an id, or half of each example
    found = found or [{"column": name} for name in kinds]
    if not found:
        raise InputError(f"no column holds text or chats; the columns are {schema.names!r:.200}")
    if len(found) > 1 or is_guess:
        choices = (", ".join(f"{key}={name!r}" for key, name in form.items()) for form in found)
        others = f"; to use another of {schema.names!r:.200}, make it text with map" * (len(found) == 1)
        raise InputError(f"say what to tokenize: pass {', or '.join(choices)}{others}")
    return found[0]


def _kind(schema: pa.Schema, name: str) -> str | None:
    kind = schema.field(name).type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return "text"
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        kind = kind.value_type
        if pa.types.is_struct(kind) and {"role", "from"} & {field.name for field in kind}:
            return "chat"
    return "chat" if is_json(kind) else None  # messages that differ in their keys
