"""Reads chats and their tools from Arrow, as they were written."""

import json
from typing import Any

import pyarrow as pa

from ..._arrays import is_json
from ..._errors import InputError

Message = dict[str, Any]

VARIABLE_COLUMNS = ("tools", "chat_template_kwargs")
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "user": "user", "assistant": "assistant", "system": "system"}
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
    """Drops null keys and gives the reasoning its other names, as Transformers does."""
    message = {key: value for key, value in written.items() if value is not None}
    if "role" not in message and "from" in message:
        if (speaker := message.pop("from")) not in _SHAREGPT_ROLES:
            raise InputError(f"a message is from {speaker!r}; use map to give such messages a role and a content")
        message["role"] = _SHAREGPT_ROLES[speaker]
        if "value" in message:
            message["content"] = message.pop("value")
    if reasoning := [message[key] for key in _REASONING_KEYS if key in message]:
        message = {"thinking": reasoning[0], **message, "reasoning_content": reasoning[0]}
    if "role" not in message or not ("content" in message or message.get("tool_calls")):
        raise InputError(f"a message needs a role, and a content or tool_calls, and one is {written!r:.80}")
    return message
