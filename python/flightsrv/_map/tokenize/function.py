"""Tokenizes a batch of documents, chats, prompts with completions, or pairs of answers."""

import datetime
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ..._errors import InputError
from ..._read.vocabulary import VOCABULARY, sample_ids
from .columns import choose_columns, choose_system
from .encoders import CallableEncoder, Encoder, Ids, Span, common_length, flatten
from .messages import VARIABLE_COLUMNS, is_learned, read_chats, read_systems, read_variables, system_message
from .tokenizer import Tokenizer, read_tokenizer

if TYPE_CHECKING:
    from .chat import ChatTemplate

REVISION = 2  # raise it whenever a row's tokens or labels change, so that the cached ones are not used
IGNORED = -100
DATE = datetime.date(2025, 1, 1)  # today's date would give other tokens, and another dataset, each day

Example = tuple[Ids, list[Span]]  # a row's ids, and the spans of them to learn


def tokenizing(
    tokenizer: Any,
    schema: pa.Schema,
    column: str | None = None,
    *,
    prompt: str | None = None,
    completion: str | None = None,
    chosen: str | None = None,
    rejected: str | None = None,
    system: str | bool | None = None,
    max_length: int | None = None,
    chat_template: str | None = None,
    chat_template_kwargs: dict[str, Any] | None = None,
    date: datetime.date = DATE,
    eos_token: str | int | None = None,
    pad_token: str | int | None = None,
    vocab_size: int | None = None,
) -> "Function":
    """Checks the options against the tokenizer and the schema. docs/language-models.md describes them."""
    inputs, are_chats = choose_columns(
        schema, column=column, prompt=prompt, completion=completion, chosen=chosen, rejected=rejected
    )
    if system_column := choose_system(schema, inputs, are_chats, system):
        inputs["system"] = system_column
    for option, value in {"max_length": max_length, "vocab_size": vocab_size}.items():
        if value is not None and (type(value) is not int or value < 2):
            raise InputError(f"{option} must be an integer of at least 2, not {value!r}")
    found = read_tokenizer(tokenizer, vocab_size)

    special = found.special_tokens | {
        k: v for k, v in [("eos_token", eos_token), ("pad_token", pad_token)] if v is not None
    }
    if (end := special.get("eos_token", special.get("sep_token"))) is None:
        raise InputError(
            f"{found.name} does not say which token ends a text; pass eos_token= with that token or its id"
        )
    eos_id, pad_id = found.id_of("eos_token", end), found.id_of("pad_token", special.get("pad_token", end))

    templates = {}
    if are_chats:
        variables = {k: v for k, v in special.items() if isinstance(v, str)} | (chat_template_kwargs or {})
        templates = _templates(found, chat_template, variables, date)
    elif chat_template is not None or chat_template_kwargs:
        raise InputError(
            f"a chat template is for lists of messages, and {list(inputs.values())} hold text; leave it out"
        )
    # Tools that are passed for all rows take the column's place.
    extra = [name for name in VARIABLE_COLUMNS if are_chats and name in schema.names and name not in variables]
    columns = list(dict.fromkeys([*inputs.values(), *extra]))
    parts = {} if "chosen" in inputs else {VOCABULARY: sample_ids(found.encode)}
    return Function(
        f"tokenize with {found.name}", parts, columns, inputs, found.encoder, templates, eos_id, pad_id, max_length
    )


def _templates(
    tokenizer: Tokenizer, given: str | None, variables: dict[str, Any], today: datetime.date
) -> "dict[str, ChatTemplate]":
    """Returns the template for each row, and the one for rows with tools, if that is another."""
    try:
        from .chat import ChatTemplate
    except ImportError as error:
        raise InputError(f"cannot apply a chat template: {error}; pip install jinja2") from error

    own = tokenizer.chat_template if isinstance(tokenizer.chat_template, dict) else {"default": tokenizer.chat_template}
    sources = own if given is None else {"default": own.get(given, given)}
    if "{" not in (sources.get("default") or ""):
        raise InputError(
            f"{tokenizer.name} has no chat template{f' named {given!r}' * (given is not None)}; "
            "pass chat_template= with the text of one, such as another tokenizer's chat_template"
        )
    if isinstance(tokenizer.encoder, CallableEncoder) and tokenizer.encoder.encode([""])[0]:
        raise InputError("the tokenizer adds tokens to each text, as the chat template does; pass one that adds none")
    if not isinstance(today, datetime.date):
        raise InputError(f"date must be a datetime.date, not {today!r}")
    templates = {
        name: ChatTemplate(source, variables, today)
        for name in ("default", "tool_use")
        if (source := sources.get(name))
    }
    # Transformers knows which tokens its tokenizer lacks. For the others, a template would silently leave one out.
    for name in ["eos_token"] if tokenizer.apply_chat_template else ["bos_token", "eos_token"]:
        if name in templates["default"].source and name not in variables:
            raise InputError(f'the chat template writes {name}; pass its text in chat_template_kwargs={{"{name}": …}}')
    templates["default"].check()
    if tokenizer.apply_chat_template and not templates["default"].agrees_with(tokenizer.apply_chat_template):
        raise InputError(f"{tokenizer.name} renders chats with code of its own; call its apply_chat_template in map")
    return templates


class Function:
    """Its attributes make the cache key. The slots are only recorded, so a tokenizer counts by its contents alone."""

    __slots__ = ("__dict__", "name", "parts")

    def __init__(
        self,
        name: str,
        parts: dict[str, str],
        columns: list[str],
        inputs: dict[str, str],
        encoder: Encoder,
        templates: "dict[str, ChatTemplate]",
        eos_id: int,
        pad_id: int,
        max_length: int | None,
    ) -> None:
        self.name, self.parts = name, parts
        self.columns, self.inputs, self.revision = columns, inputs, REVISION
        self.tokenizer, self.chat_template = encoder, templates
        self.eos_token, self.pad_token, self.max_length = eos_id, pad_id, max_length

    @property
    def reads_files(self) -> bool:
        return isinstance(self.tokenizer, CallableEncoder)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.name, self.parts = "tokenize", {}
        vars(self).update(state)

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        batch = batch.select(self.columns)
        if "chosen" in self.inputs:
            return self._pairs(batch)
        if "column" in self.inputs and not self.chat_template:
            return self._documents(_texts(batch, self.inputs["column"]))
        answers = self._read(batch, "completion" if "completion" in self.inputs else "column")
        return self._labelled(self._examples(batch, self._read(batch, "prompt"), answers))

    def _read(self, batch: pa.RecordBatch, key: str) -> list[Any]:
        if key not in self.inputs:
            return [[] if self.chat_template else "" for _ in range(len(batch))]
        name = self.inputs[key]
        return read_chats(batch, name) if self.chat_template else list(_texts(batch, name).to_pylist())

    def _around(self) -> tuple[list[int], list[int]]:
        """Returns the ids before and after each text."""
        before, after = self.tokenizer.added
        return before, after if self.eos_token in after else [*after, self.eos_token]

    def _documents(self, texts: pa.Array) -> pa.RecordBatch:
        """Takes no step in Python for each row, which would cost more than the fastest tokenizers do."""
        ids, offsets = self.tokenizer.encode_column(texts)
        before, after = self._around()
        lengths = np.diff(offsets)
        rows = np.flatnonzero(lengths)
        while len(rows := rows[ids[offsets[rows] + lengths[rows] - 1] == self.eos_token]):  # the text has its own end
            lengths[rows] -= 1
            rows = rows[lengths[rows] > 0]
        if self.max_length is not None:
            if (room := self.max_length - len(before) - len(after)) < 1:
                raise InputError(f"max_length={self.max_length} leaves room only for special tokens; raise it")
            lengths = np.minimum(lengths, room)
        if lengths.sum() < len(ids):
            ids = ids[_mask(0, lengths, np.diff(offsets) - lengths)]

        is_text = _mask(len(before), lengths, len(after))
        values = np.empty(len(is_text), self._dtype(0))
        values[is_text] = ids.astype(values.dtype)
        values[~is_text] = np.tile(before + after, len(lengths))
        return self._batch(input_ids=(values, np.append(0, np.cumsum(lengths + len(before) + len(after)))))

    def _examples(self, batch: pa.RecordBatch, prompts: list[Any], answers: list[Any]) -> list[Example]:
        if self.chat_template:
            rendered, systems = [], read_systems(batch, self.inputs.get("system"))
            for system, prompt, answer, variables in zip(systems, prompts, answers, read_variables(batch), strict=True):
                start = system_message(system, prompt + answer) + prompt
                rendered.append(self._template(variables).render(start + answer, variables, len(start)))
            return self.tokenizer.locate([text for text, _ in rendered], [spans for _, spans in rendered])

        before, after = self._around()
        wholes = self.tokenizer.encode([prompt + answer for prompt, answer in zip(prompts, answers, strict=True)])
        examples: list[Example] = []
        for prompt, whole in zip(self.tokenizer.encode(prompts), map(list, wholes), strict=True):
            while whole and whole[-1] == self.eos_token:
                whole.pop()
            ids = [*before, *whole, *after]
            # A token that merges across the seam holds some of the completion, so it is learned.
            examples.append((ids, [(len(before) + common_length(prompt, whole), len(ids))]))
        return examples

    def _template(self, variables: dict[str, Any]) -> "ChatTemplate":
        default = self.chat_template["default"]
        return self.chat_template.get("tool_use", default) if (default.variables | variables).get("tools") else default

    def _labelled(self, examples: list[Example]) -> pa.RecordBatch:
        ids, offsets = flatten([ids[: self.max_length] for ids, _ in examples])
        labels = np.full_like(ids, IGNORED)
        for (_, spans), first, last in zip(examples, offsets[:-1], offsets[1:], strict=True):
            self._check_room(spans[0][0])
            for start, end in spans:
                labels[first:last][start:end] = ids[first:last][start:end]
        return self._batch(input_ids=(ids, offsets), labels=(labels, offsets))

    def _pairs(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        prompts, chosen, rejected = (self._read(batch, key) for key in ("prompt", "chosen", "rejected"))
        for row, pair in enumerate(zip(chosen, rejected, strict=True)):
            if "prompt" not in self.inputs:
                prompts[row] = _shared_prompt(*pair)
            elif not self.chat_template or any(chat[: len(prompts[row])] != prompts[row] for chat in pair):
                continue  # the answers do not repeat the prompt
            chosen[row], rejected[row] = (whole[len(prompts[row]) :] for whole in pair)
        messages = (message for answer in chosen + rejected for message in answer) if self.chat_template else ()
        if any(message["role"] == "assistant" and not is_learned(message) for message in messages):
            raise InputError("pairs have no mask, and an answer has a turn with a weight of 0; use map to drop it")
        columns: dict[str, list[Ids]] = {"prompt_ids": [], "chosen_ids": [], "rejected_ids": []}
        sides = self._examples(batch, prompts, chosen), self._examples(batch, prompts, rejected)
        for (good, good_spans), (bad, bad_spans) in zip(*sides, strict=True):
            length = min(good_spans[0][0], bad_spans[0][0], common_length(good, bad))
            self._check_room(length)
            columns["prompt_ids"].append(good[:length])
            columns["chosen_ids"].append(good[length : self.max_length])
            columns["rejected_ids"].append(bad[length : self.max_length])
        return self._batch(**{name: flatten(rows) for name, rows in columns.items()})

    def _check_room(self, prompt_length: int) -> None:
        if self.max_length is not None and prompt_length >= self.max_length:
            raise InputError(
                f"there is nothing to learn: the prompt has {prompt_length} tokens, "
                f"and max_length is {self.max_length}; raise it"
            )

    def _dtype(self, lowest: int) -> Any:
        highest = max(self.tokenizer.size - 1, self.eos_token, self.pad_token)
        kinds: list[Any] = [np.uint8, np.int8, np.uint16, np.int16, np.int32, np.int64]
        return next(kind for kind in kinds if np.iinfo(kind).min <= lowest and highest <= np.iinfo(kind).max)

    def _batch(self, **columns: tuple[Any, Any]) -> pa.RecordBatch:
        fields, arrays = [], []
        for name, (values, offsets) in columns.items():
            filler = IGNORED if name == "labels" else self.pad_token
            narrow = values.astype(self._dtype(min(filler, 0)), copy=False)
            arrays.append(pa.ListArray.from_arrays(_to_arrow(offsets).cast(pa.int32()), _to_arrow(narrow)))
            metadata = {"flightsrv.served_as": "int64", "flightsrv.filler": str(filler)}
            fields.append(pa.field(name, arrays[-1].type, metadata=metadata))
        return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def _texts(batch: pa.RecordBatch, name: str) -> pa.Array:
    if batch[name].null_count:
        raise InputError(f"column {name!r} is null where it should have text")
    return batch[name]


def _mask(before: Any, inside: Any, after: Any) -> Any:
    """Returns, for each row in turn, that many times False, True and False."""
    counts = np.column_stack(np.broadcast_arrays(before, inside, after))
    return np.tile([False, True, False], len(counts)).repeat(counts.ravel())


def _to_arrow(values: Any) -> pa.Array:
    """Unlike pa.array, it does not import pandas, which would delay each worker."""
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def _shared_prompt(chosen: Sequence[Any], rejected: Sequence[Any]) -> Sequence[Any]:
    """Returns the start that two texts or chats share. A space at its end goes with the next word, as in TRL."""
    shared = chosen[: common_length(chosen, rejected)]
    if chosen == rejected or not shared:
        raise InputError("chosen and rejected must begin with the same prompt and then differ; use map to add it")
    return shared.removesuffix(" ") if isinstance(shared, str) else shared
