"""Reads a function's bytecode in a form that is free of layout, and finds the variables that it uses."""

import dis
import inspect
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

# These vary with line breaks, or with whether a module was imported in the same file or notebook cell.
_PADDING = {"NOP", "EXTENDED_ARG", "NOT_TAKEN", "PUSH_NULL", "PRECALL", "RESUME"}
_SYNONYMS = {
    "LOAD_METHOD": ["LOAD_ATTR"],
    "LOAD_SMALL_INT": ["LOAD_CONST"],
    "LOAD_FAST_CHECK": ["LOAD_FAST"],
    "LOAD_FAST_BORROW": ["LOAD_FAST"],
    "LOAD_FAST_LOAD_FAST": ["LOAD_FAST", "LOAD_FAST"],
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ["LOAD_FAST", "LOAD_FAST"],
    "STORE_FAST_LOAD_FAST": ["STORE_FAST", "LOAD_FAST"],
    "STORE_FAST_STORE_FAST": ["STORE_FAST", "STORE_FAST"],
    "DUP_TOP": ["COPY"],
}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_CLASS_LAYOUT = ("__doc__", "__firstlineno__", "__qualname__")
_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_LOCAL_LOADS = {"LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}


class Step(NamedTuple):
    """An instruction. The argument of a jump is the index of a step."""

    operation: str
    argument: Any


class Item(NamedTuple):
    """A constant subscript, as in `config["length"]`."""

    key: str


@dataclass(frozen=True)
class Use:
    """A constant, or a variable and the attributes and items that are taken from it, as in `args.sizes["train"]`."""

    scope: str  # "constant", "global" or "local"
    name: str  # or the constant
    path: tuple[str | Item, ...]
    is_read: bool  # False for `calls += 1`, which cannot affect a result
    is_discarded: bool  # True for `seen.append(x)`: a call whose result is not used
    end: int  # the index of the next step


class Import(NamedTuple):
    variable: str
    module: str  # with leading dots if it is relative
    member: str | None  # of `from module import member`
    is_top_level: bool  # `import a.b` binds a


class Code:
    """A code object without its file, line numbers and docstring."""

    def __init__(self, code: CodeType) -> None:
        bytecode, offsets, steps = dis.Bytecode(code), [], []
        for instruction in bytecode:
            for step in _steps_of(instruction, code):
                offsets.append(instruction.offset)
                steps.append((step, instruction.opcode in _JUMPS))
                if step.operation == "STORE_NAME" and step.argument in _CLASS_LAYOUT:
                    if steps[-2][0].operation == "LOAD_CONST":
                        del offsets[-2:], steps[-2:]
        self.steps = [Step(s.operation, bisect_left(offsets, s.argument)) if jumps else s for s, jumps in steps]
        self.nested = [Code(step.argument) for step in self.steps if isinstance(step.argument, CodeType)]
        self.free = code.co_freevars
        arguments = code.co_argcount + code.co_kwonlyargcount
        self._signature = code.co_varnames[:arguments], code.co_argcount, code.co_posonlyargcount
        self._flags = code.co_flags & _FLAGS
        self._handlers = [
            (*(bisect_left(offsets, offset) for offset in (entry.start, entry.end, entry.target)), entry.depth)
            for entry in getattr(bytecode, "exception_entries", ())
        ]

    def contents(self) -> list[Any]:
        steps = [f"{operation} {_text(argument)}" for operation, argument in self.steps]
        return [ascii((self._signature, self._flags, self._handlers, steps)), *(c.contents() for c in self.nested)]

    def uses(self) -> Iterator[Use]:
        for index, (operation, argument) in enumerate(self.steps):
            if operation == "LOAD_CONST" and isinstance(argument, str):
                yield Use("constant", argument, (), True, False, index + 1)
            elif operation in _GLOBAL_LOADS:
                yield self._use("global", index)
            elif operation in _LOCAL_LOADS:
                yield self._use("local", index)

    def imports(self) -> Iterator[Import]:
        for index, (operation, name) in enumerate(self.steps):
            if operation != "IMPORT_NAME":
                continue
            level, members = self.steps[index - 2].argument, self.steps[index - 1].argument
            variables = (step.argument for step in self.steps[index:] if step.operation.startswith("STORE_"))
            for member, variable in zip(members or [None], variables, strict=False):
                yield Import(variable, "." * level + name, member, self._at(index + 1).operation.startswith("STORE_"))

    def _at(self, index: int) -> Step:
        return self.steps[min(index, len(self.steps) - 1)]

    def _use(self, scope: str, index: int) -> Use:
        path: list[str | Item] = []
        end = index + 1
        while True:
            step, following = self._at(end), self._at(end + 1)
            if step.operation == "LOAD_ATTR":
                path.append(step.argument)
                end += 1
            elif step.operation == "LOAD_CONST" and type(step.argument) is str and following.operation == "SUBSCRIPT":
                path.append(Item(step.argument))
                end += 2
            else:
                return Use(scope, self.steps[index].argument, tuple(path), True, False, end)


def _steps_of(instruction: dis.Instruction, code: CodeType) -> Iterator[Step]:
    if instruction.opname in _PADDING:
        return
    if instruction.opname == "KW_NAMES":  # dis does not look it up in Python 3.11
        yield Step("KW_NAMES", code.co_consts[instruction.arg or 0])
    elif instruction.opname == "BINARY_SUBSCR" or (instruction.opname, instruction.argrepr) == ("BINARY_OP", "[]"):
        yield Step("SUBSCRIPT", None)
    else:
        operations = _SYNONYMS.get(instruction.opname, [instruction.opname])
        arguments = instruction.argval if len(operations) > 1 else [instruction.argval]
        for operation, argument in zip(operations, arguments, strict=True):
            is_cell = operation == "LOAD_FAST" and argument in code.co_cellvars + code.co_freevars
            yield Step("LOAD_CLOSURE" if is_cell else operation, argument)


def _text(argument: Any) -> str:
    if isinstance(argument, CodeType):
        return "code"
    if isinstance(argument, frozenset):
        return f"{{{', '.join(sorted(map(_text, argument)))}}}"
    return hex(argument) if type(argument) is int else ascii(argument)  # a long int has no decimal text
