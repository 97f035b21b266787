"""Reads chats and their tools from Arrow, as they were written."""

import json
from typing import Any

import pyarrow as pa

from ..._arrays import is_json
from ..._errors import InputError

Message = dict[str, Any]

VARIABLE_COLUMNS = ("tools", "chat_template_kwargs")
RESULT_ROLES = ("tool", "ipython")
ROLES = ("system", "developer", "user", "assistant", *RESULT_ROLES, "function", "observation", "environment")
_ALIASES = {"human": "user"} | dict.fromkeys(("gpt", "model", "bot", "chatbot", "ai"), "assistant")
# The keys by which a message says whether it is learned, each with the value that means yes.
_LOSS_KEYS = dict.fromkeys(("weight", "train", "training", "loss", "loss_mask", "loss_weight"), 1) | {"masked": 0}
_PARTIAL_LOSS_KEYS = ("train_detail", "training_detail")
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")


def read_chats(batch: pa.RecordBatch, name: str) -> list[list[Message]]:
    chats = _values(batch, name)
    for chat in chats:
        if not chat or not isinstance(chat, list) or not all(isinstance(message, dict) for message in chat):
            raise InputError(f"column {name!r} must hold a list of messages, and has {chat!r:.80}")
    return [[_message(message) for message in chat] for chat in chats]


def read_variables(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """Returns what each row passes to the template beside its messages."""
    tools, options = (
        map(_parsed, _values(batch, name)) if name in batch.schema.names else [None] * len(batch)
        for name in VARIABLE_COLUMNS
    )
    return [
        ({"tools": [_parsed(tool) for tool in its_tools]} if its_tools else {}) | (its_options or {})
        for its_tools, its_options in zip(tools, options, strict=True)
    ]


def read_systems(batch: pa.RecordBatch, name: str | None) -> list[Any]:
    return _values(batch, name) if name else [None] * len(batch)


def system_message(system: Any, chat: list[Message]) -> list[Message]:
    """Returns what to put before a chat so that it begins with the row's system prompt."""
    if not system:
        return []
    if chat[0]["role"] not in ("system", "developer"):
        return [{"role": "system", "content": system}]
    if chat[0].get("content") != system:
        raise InputError(
            f"the chat has a system message, and a column has another, {system!r:.80}; "
            "pass system=False to ignore the column"
        )
    return []


def is_learned(message: Message) -> bool:
    """Returns whether a message is the assistant's, and has no key that takes it out of the loss."""
    is_answer: bool = message["role"] == "assistant"
    parts = content if isinstance(content := message.get("content"), list) else []
    partial = [key for key in _PARTIAL_LOSS_KEYS if message.get(key)]
    partial += [key for part in parts if isinstance(part, dict) for key in _LOSS_KEYS if key in part]
    if partial:
        raise InputError(f"a message is learned whole or not at all, and one has {partial[0]!r}; use map to drop it")
    given = {key: message[key] for key in _LOSS_KEYS if key in message}
    wanted = {value == _LOSS_KEYS[key] for key, value in given.items()}
    if len(wanted) > 1 or any(value not in (0, 1) for value in given.values()):
        raise InputError(
            f"a message is learned or not, and one has {given!r:.80}; use map to give it a weight of 0 or 1"
        )
    if True in wanted and not is_answer:
        raise InputError(
            f"only the assistant's turns are learned, and one of {message['role']!r} has {given}; use map to drop that"
        )
    return is_answer and False not in wanted


def _values(batch: pa.RecordBatch, name: str) -> list[Any]:
    column = batch[name]
    return [_as_written(value, column.type) for value in column.to_pylist()]


def _as_written(value: Any, kind: pa.DataType) -> Any:
    """Leaves out a struct's nulls, which stand for the keys that only other rows have. JSON keeps its own."""
    if isinstance(value, dict):
        return {key: _as_written(item, kind[key].type) for key, item in value.items() if item is not None}
    if isinstance(value, list) and pa.types.is_map(kind):
        return {key: _as_written(item, kind.item_type) for key, item in value}
    if isinstance(value, list):
        item_kind = kind.value_type
        return [_as_written(item, item_kind) for item in value]
    return json.loads(value) if value is not None and is_json(kind) else value


def _parsed(value: Any) -> Any:
    try:
        return json.loads(value or "null") if isinstance(value, str) else value
    except ValueError as error:
        raise InputError(f"text in the columns {VARIABLE_COLUMNS} must be JSON, unlike {value!r:.80}") from error


def _message(written: Message) -> Message:
    """Gives the role its usual name. Drops null keys and gives the reasoning its other names, as Transformers does."""
    message = {key: value for key, value in written.items() if value is not None}
    if "role" not in message and "from" in message:
        if _role(speaker := message.pop("from")) not in ("system", "user", "assistant"):
            raise InputError(f"a message is from {speaker!r}; use map to give such messages a role and a content")
        message["role"] = speaker
        if "value" in message:
            message["content"] = message.pop("value")
    if reasoning := [message[key] for key in _REASONING_KEYS if key in message]:
        message = {"thinking": reasoning[0], **message, "reasoning_content": reasoning[0]}
    if "role" not in message or not ("content" in message or message.get("tool_calls")):
        raise InputError(f"a message needs a role, and a content or tool_calls, and one is {written!r:.80}")
    return message | {"role": _role(message["role"])}


def _role(written: Any) -> str:
    name = str(written).strip().lower()
    return name if name in ROLES else _ALIASES.get(name, str(written))
