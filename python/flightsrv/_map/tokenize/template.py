"""Renders a chat template as Transformers does, and records which part of the text each message wrote.

Comparing the texts of longer and longer chats cannot tell that, because many templates rewrite earlier turns. So each
of the template's loops reports its item and how much has been written.
"""

import json
from collections.abc import Callable
from datetime import date
from functools import lru_cache
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from ..._errors import InputError
from .encoders import Span
from .messages import Message


class Rendering:
    """The text of a chat.

    Attributes:
        turns: All that the template wrote for each of the assistant's messages.
        marks: All that it wrote inside `{% generation %}`.
    """

    def __init__(self, source: str, messages: list[Message], variables: dict[str, Any], today: date) -> None:
        self.turns: list[Span] = []
        self._marked: list[tuple[int, str]] = []
        self._open: dict[int, int] = {}  # by loop: where the assistant's message that it is at began
        self._length = 0
        defaults = {"tools": None, "documents": None, "add_generation_prompt": False, "strftime_now": today.strftime}
        blocks = []
        try:
            hooks = {"_on_item": self._on_item, "_on_mark": self._on_mark}
            for block in _compile(source).generate(defaults | variables | hooks, messages=messages):
                blocks.append(block)
                self._length += len(block)
        except Exception as error:
            raise InputError(f"the chat template failed: {error}; mend the chat, or pass chat_template=") from error
        self.text = "".join(blocks)
        self.marks = [(start, start + len(text)) for start, text in self._marked if text]
        if not all(self.text.startswith(text, start) for start, text in self._marked):
            raise InputError("the chat template has {% generation %} inside a macro or a block; move it outside")

    def _on_item(self, loop: int, item: Any) -> None:
        if (start := self._open.pop(loop, self._length)) < self._length:
            self.turns.append((start, self._length))
        if isinstance(item, dict) and item.get("role") == "assistant" and not self._open:
            self._open[loop] = self._length

    def _on_mark(self, caller: Callable[[], str]) -> str:
        text = caller()
        self._marked.append((self._length, text))
        return text


@lru_cache(maxsize=8)
def _compile(source: str) -> jinja2.Template:
    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=[_Marks, loopcontrols])
    environment.filters["tojson"] = _to_json
    environment.globals |= {"raise_exception": _raise, "namespace": _Namespace, "dict": _Dict()}
    tree = _ReportLoops().visit(environment.parse(source))
    return environment.from_string(tree.set_environment(environment))


def _call(hook: str, *arguments: nodes.Expr) -> nodes.Call:
    return nodes.Call(nodes.Name(hook, "load"), list(arguments), [], None, None)


class _ReportLoops(NodeTransformer):
    def visit_Macro(self, macro: nodes.Macro) -> nodes.Node:
        return macro  # its text is written all at once, after its loops

    def visit_For(self, loop: nodes.For) -> list[nodes.Node]:
        self.generic_visit(loop)
        if not isinstance(loop.target, nodes.Name):
            return [loop]

        def report(item: nodes.Expr) -> nodes.Node:
            return nodes.ExprStmt(_call("_on_item", nodes.Const(id(loop)), item)).set_lineno(loop.lineno)

        loop.body.insert(0, report(nodes.Name(loop.target.name, "load")))
        return [loop, report(nodes.Const(None))]


class _Marks(Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.CallBlock(_call("_on_mark"), [], [], body).set_lineno(line)


# A template is code from a stranger. These two keep it from the type `dict` and from setting special attributes.
class _Dict:
    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        return dict(*args, **kwargs)

    def fromkeys(self, *args: Any) -> dict[Any, Any]:
        return dict.fromkeys(*args)


class _Namespace(Namespace):
    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            _raise(f"a namespace cannot have the attribute {name}")
        super().__setitem__(name, value)


def _to_json(value: Any, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
