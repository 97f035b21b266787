"""Finds the parts of a rendered chat that the assistant generates."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

from ..._errors import InputError
from .encoders import Span, common_length
from .messages import RESULT_ROLES, ROLES, Message, is_learned
from .template import Rendering

_USE_MARKS = (
    "pass chat_template= with {% generation %} and {% endgeneration %} around what the assistant writes, "
    "such as TRL's training template for this model"
)
_PIECE = re.compile(r"<[^<>]*>|\w+|.", re.DOTALL)  # so that <think> and </think> have no start in common

# Short chats, from whose text a template's habits are read.
_QUESTION = {"role": "user", "content": "Question9"}
_ANSWER = {"role": "assistant", "content": "Answer9"}
_TOOL = {"name": "tool9", "description": "A tool.", "parameters": {"type": "object", "properties": {}}}
_RESULT = {"role": "tool", "name": "tool9", "tool_call_id": "call12345", "content": "Result9"}


@dataclass
class ChatTemplate:
    source: str
    variables: dict[str, Any]
    today: date
    _formats: dict[str, "_Format"] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_formats": {}}

    def check(self) -> None:
        """Raises if the assistant's turns cannot be found in a simple chat."""
        self._format({}).check()

    def agrees_with(self, apply_chat_template: Any) -> bool:
        """Returns whether a tokenizer's own method gives our text for a simple chat."""
        if "strftime_now" in self.source:
            return True  # its date cannot be set
        chat = self._format({}).adapt([_QUESTION, _ANSWER])
        theirs = apply_chat_template(chat, chat_template=self.source, tokenize=False, **self.variables)
        return bool(theirs == Rendering(self.source, chat, self.variables, self.today).text)

    def render(self, messages: list[Message], variables: dict[str, Any], first: int = 0) -> tuple[str, list[Span]]:
        """Returns the text, and the spans to learn, which are in the messages from `first` on."""
        form, variables = self._format(variables), self.variables | variables
        rendering = Rendering(self.source, form.adapt(messages), variables, self.today)
        text, spans = rendering.text, form.learned(rendering)
        self._check_roles(form, messages, variables, text)
        if variables.get("tools") or any(m["role"] in RESULT_ROLES or m.get("tool_calls") for m in messages):
            self._check_tools(form, messages, variables)
        if "function_call" not in self.source and any("function_call" in message for message in messages):
            raise InputError("the chat template leaves out function_call; use map to turn it into tool_calls")

        wanted = [is_learned(message) and i >= first for i, message in enumerate(messages)]
        answers = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
        if not all(wanted[i] for i in answers):
            if len(rendering.turns) != len(answers):
                raise InputError("the chat template joins or drops turns, so those to learn are unknown; join them")
            for i, (start, end) in zip(answers, rendering.turns, strict=True):
                spans = spans if wanted[i] else _without(spans, start, end)
            if answers[0] < first:  # a template's marks may cover more than the turns
                ends = (start for i, (start, _) in zip(answers, rendering.turns, strict=True) if i >= first)
                spans = _without(spans, 0, next(ends, len(text)))
        if not spans or not any(wanted):
            raise InputError(
                "there is nothing to learn: no message with the role 'assistant' follows the prompt, "
                "or all have a weight of 0"
            )
        return text, spans

    def _check_roles(self, form: "_Format", messages: list[Message], variables: dict[str, Any], text: str) -> None:
        """Raises for a role that may be the assistant under another name, or whose message the template drops."""
        for i, message in enumerate(messages):
            role, content = message["role"], message.get("content")
            if role not in ROLES and not (form.is_marked and re.search(f"['\"]{re.escape(role)}['\"]", self.source)):
                raise InputError(
                    f"a message has the role {role!r}, so it is unknown whether to learn it; "
                    "use map to make it 'system', 'user', 'assistant' or 'tool'"
                )
            if role in ("user", "assistant", *RESULT_ROLES) or (isinstance(content, str) and content.strip() in text):
                continue
            labelled = [*messages[:i], message | {"content": "label9"}, *messages[i + 1 :]]  # it may only be reworded
            if "label9" not in Rendering(self.source, form.adapt(labelled), variables, self.today).text:
                raise InputError(
                    f"the chat template leaves out a message of {role!r}; "
                    "use map to join it to the user's, or pass a chat_template= that writes it"
                )

    def _check_tools(self, form: "_Format", messages: list[Message], variables: dict[str, Any]) -> None:
        """Renders the chat with a label in each tool, call and result, to see where the template puts them.

        Many templates ignore them, and a model would learn to answer with nothing where it should call a tool.
        """
        labels: list[tuple[str, str]] = []

        def label(kind: str) -> str:
            labels.append((kind, f"label{len(labels)}x9"))
            return labels[-1][1]

        messages = [message.copy() for message in messages]
        for message in messages:
            if message.get("tool_calls"):
                message["tool_calls"] = [_renamed(call, label("tool calls")) for call in message["tool_calls"]]
            if message["role"] in RESULT_ROLES:
                message["content"] = label("tool results")
        tools = [_renamed(tool, label("tools")) for tool in variables.get("tools") or []]
        rendering = Rendering(self.source, form.adapt(messages), variables | {"tools": tools or None}, self.today)
        learned = "".join(rendering.text[start:end] for start, end in form.learned(rendering))
        for kind, text in labels:
            if text not in rendering.text:
                ignore = ', or chat_template_kwargs={"tools": None}' * (kind == "tools")
                raise InputError(f"the chat template leaves out {kind}; pass a chat_template= that writes them{ignore}")
            if kind == "tool results" and text in learned:
                raise InputError(f"the chat template writes tool results in the assistant's turn; {_USE_MARKS}")

    def _format(self, variables: dict[str, Any]) -> "_Format":
        # A variable such as enable_thinking changes the header. Tools do not.
        variables = {name: value for name, value in (self.variables | variables).items() if name != "tools"}
        if (key := repr(variables)) not in self._formats:
            if len(self._formats) == 64:
                self._formats.clear()
            self._formats[key] = _Format(self.source, variables, self.today)
        return self._formats[key]


class _Format:
    """How a template takes a message's content, and how it begins and ends the assistant's turns."""

    def __init__(self, source: str, variables: dict[str, Any], today: date) -> None:
        self._source, self._variables, self._today = source, variables, today
        self.is_marked = re.search(r"\{%[-+]?\s*generation\s*[-+]?%\}", source) is not None
        self._takes_parts = self._takes([_as_parts(_QUESTION), _as_parts(_ANSWER)])
        self._needs_parts = self._takes_parts and not self._takes([_QUESTION, _ANSWER])

        rendering = self._render([_QUESTION, _ANSWER] * 2)
        turns = [rendering.text[start:end] for start, end in rendering.turns]
        endings = [turn.partition(_ANSWER["content"])[2].rstrip() for turn in turns if _ANSWER["content"] in turn]
        if not self.is_marked and len(endings) != 2:
            raise InputError(f"cannot find the assistant's turns in the chat template; {_USE_MARKS}")
        if not self.is_marked and not all(endings):
            raise InputError(
                "the chat template has no token that ends the assistant's turn, so a model cannot learn to stop; "
                f"{_USE_MARKS}"
            )
        eos = variables.get("eos_token") or ""
        self._endings = [ending for ending in [*endings, eos] if ending]
        self._after_eos = endings[0].partition(eos)[2] if eos and endings else ""  # such as the user's header
        self._header = self._header_after([_QUESTION]) if endings else []

    def check(self) -> None:
        """Raises if a simple chat shows that the loss would have too much or too little."""
        rendering = self._render([_QUESTION, _ANSWER] * 2)
        text, spans = rendering.text, self.learned(rendering)
        if not spans or text[slice(*spans[-1])].endswith(_ANSWER["content"]):
            raise InputError("the chat template's marks must cover the assistant's text and its end token; move them")
        if self.is_marked:
            return
        start, end = spans[0]
        turn, rest = text[start:end], text[end:].lstrip()
        if start == rendering.turns[0][0] and not turn.lstrip().startswith(_ANSWER["content"]):
            raise InputError(f"the chat template's generation prompt is not how its turns begin; {_USE_MARKS}")
        ends_with_eos = turn.endswith(self._variables.get("eos_token", ()))
        if _QUESTION["content"] in turn or (rest.startswith(_QUESTION["content"]) and not ends_with_eos):
            raise InputError(f"the chat template begins the user's turn within the assistant's; {_USE_MARKS}")

    def adapt(self, messages: list[Message]) -> list[Message]:
        """Returns the messages with their content as text or as parts, if the template takes only one of those."""
        adapted = []
        for message in messages:
            if not isinstance(parts := message.get("content", ""), str) and message["role"] not in RESULT_ROLES:
                kinds = ("text", "thinking") if self._takes_parts else ("text",)
                if not isinstance(parts, list) or not all(
                    isinstance(p, dict) and p.get("type") in kinds for p in parts
                ):
                    raise InputError(f"only text can be tokenized, and a message has {parts!r:.80}")
                if not self._takes_parts:
                    message = message | {"content": "".join(part["text"] for part in parts)}
            adapted.append(_as_parts(message) if self._needs_parts else message)
        return adapted

    def learned(self, rendering: Rendering) -> list[Span]:
        """Returns the assistant's turns or the marks, with no header, and up to the end of their end-of-turn token."""
        text = rendering.text
        headers = [(start, self._skip_header(text, start)) for start, _ in rendering.turns]
        spans = []
        for start, end in _joined(rendering.marks) if self.is_marked else rendering.turns:
            start = next((after for before, after in headers if before <= start < after), start)
            turn = text[start:end].rstrip()
            if turn.endswith(tuple(self._endings)) or not self.is_marked:
                end = start + len(turn.removesuffix(self._after_eos))
            else:
                end += next((len(ending) for ending in self._endings if text.startswith(ending, end)), 0)
            if start < end:
                spans.append((start, end))
        return spans

    def _skip_header(self, text: str, start: int) -> int:
        """Returns the end of what the turn has in common with the prompt that asks for it."""
        ends = []
        for pieces in (self._header, self._header_after_tool):
            end = start
            for piece in pieces:
                if not text.startswith(piece, end):
                    break
                end += len(piece)
            ends.append(end)
        return max(ends)

    def _header_after(self, prompt: list[Message], **variables: Any) -> list[str]:
        """Returns the pieces that a model is given of its turn."""
        asked = self._render(prompt, add_generation_prompt=True, **variables).text
        answered = self._render([*prompt, _ANSWER], **variables)
        if not answered.turns:
            return []
        start, last = answered.turns[-1][0], prompt[-1]["content"]
        if "add_generation_prompt" not in self._source:
            return _PIECE.findall(answered.text[start:].partition(_ANSWER["content"])[0].rstrip(" "))
        between, asked = answered.text[:start].rpartition(last)[2], asked.rpartition(last)[2]
        return _PIECE.findall(asked[common_length(between, asked) :])

    @cached_property
    def _header_after_tool(self) -> list[str]:
        for arguments in ({"a": 1}, '{"a": 1}'):  # some templates take only an object, and some only its text
            call = {"id": "call12345", "type": "function", "function": {"name": "tool9", "arguments": arguments}}
            chat: list[Message] = [_QUESTION, {"role": "assistant", "content": "", "tool_calls": [call]}, _RESULT]
            with suppress(InputError):
                return self._header_after(chat, tools=[{"type": "function", "function": _TOOL}])
        return []

    def _render(self, messages: list[Message], **variables: Any) -> Rendering:
        return Rendering(self._source, self.adapt(messages), self._variables | variables, self._today)

    def _takes(self, messages: list[Message]) -> bool:
        try:
            text = Rendering(self._source, messages, self._variables, self._today).text
        except InputError:
            return False
        prints_parts = re.search("Answer9['\"]}", text)
        return _QUESTION["content"] in text and _ANSWER["content"] in text and not prints_parts


def _as_parts(message: Message) -> Message:
    content = message.get("content")
    return message | {"content": [{"type": "text", "text": content}]} if isinstance(content, str) else message


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in spans:
        joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, end))
    return joined


def _without(spans: list[Span], start: int, end: int) -> list[Span]:
    pieces = (piece for first, last in spans for piece in ((first, min(last, start)), (max(first, end), last)))
    return [(first, last) for first, last in pieces if first < last]


def _renamed(tool: dict[str, Any], name: str) -> dict[str, Any]:
    return tool | ({"function": _renamed(tool["function"], name)} if "function" in tool else {"name": name})
