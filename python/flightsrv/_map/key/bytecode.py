"""Reads a function's bytecode in a form that is free of layout, and finds the variables that it uses."""

import dis
import inspect
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType
from typing import Any, Literal, NamedTuple

from .operands import Operands, Step

# These vary with line breaks, or with whether a module was imported in the same file or notebook cell.
_PADDING = {"NOP", "EXTENDED_ARG", "NOT_TAKEN", "PUSH_NULL", "PRECALL", "RESUME"}
_SYNONYMS = {
    "BINARY_SUBSCR": ["SUBSCRIPT"],
    "BINARY_ADD": ["ADD"],
    "BINARY_TRUE_DIVIDE": ["DIVIDE"],
    "DUP_TOP": ["COPY"],
    "DUP_TOP_TWO": ["COPY_TWO"],
    "LOAD_METHOD": ["LOAD_ATTR"],
    "LOAD_SMALL_INT": ["LOAD_CONST"],
    "LOAD_FAST_CHECK": ["LOAD_FAST"],
    "LOAD_FAST_BORROW": ["LOAD_FAST"],
    "LOAD_FAST_LOAD_FAST": ["LOAD_FAST", "LOAD_FAST"],
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ["LOAD_FAST", "LOAD_FAST"],
    "STORE_FAST_LOAD_FAST": ["STORE_FAST", "LOAD_FAST"],
    "STORE_FAST_STORE_FAST": ["STORE_FAST", "STORE_FAST"],
}
_OPERATORS = {"[]": "SUBSCRIPT", "+": "ADD", "/": "DIVIDE"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_CLASS_LAYOUT = ("__doc__", "__firstlineno__", "__qualname__")
_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_LOCAL_LOADS = {"LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_JOINS = ("CALL", "ADD", "DIVIDE", "BINARY_", "BUILD_STRING", "SUBSCRIPT")
_WRITE_MODE = re.compile(r"[wax][bt]?\+?")


class Item(NamedTuple):
    """A constant subscript, as in `config["length"]`."""

    key: str


# "assign" is `x.a = 1`. "update" is `x += 1`, `x.a += 1`, `x[i] += 1` or `x[i] = 1`. "output" is `open(x, "w")`.
# "lookup" is `x[i]` or `i in x`. "size" is `len(x)`. "read" is anything else.
Access = Literal["assign", "update", "output", "lookup", "size", "read"]


class Use(NamedTuple):
    """A constant, or a variable with the attributes and items that are taken from it, as in `args.sizes["train"]`."""

    scope: Literal["constant", "global", "local"]
    name: Any  # or the constant
    path: tuple[str | Item, ...]
    access: Access
    tail: str = ""  # the constant text that is joined to it, if it is a path
    is_key: bool = False  # as in `batch[x]`
    change: Literal["add", "reset"] | None = None  # `x += 1` or `x = x + 1`; `x = 0`


class Import(NamedTuple):
    variable: str
    module: str  # with leading dots if it is relative
    member: str | None  # of `from module import member`
    binds_package: bool  # `import a.b` binds a


class Code:
    """A code object without its file, line numbers and docstring."""

    def __init__(self, code: CodeType) -> None:
        bytecode = dis.Bytecode(code)
        found: list[tuple[dis.Instruction, Step, int]] = []
        depth = 0
        for instruction in bytecode:
            depth += dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
            steps = list(_steps_of(instruction, code))
            for index, step in enumerate(steps):  # one instruction may load or store two variables
                found.append(
                    (instruction, step, depth - sum(1 if "LOAD" in op else -1 for op, _ in steps[index + 1 :]))
                )
            is_layout = instruction.opname == "STORE_NAME" and instruction.argval in _CLASS_LAYOUT
            if is_layout and found[-2][1].operation == "LOAD_CONST":
                del found[-2:]
        offsets = [instruction.offset for instruction, _, _ in found]
        self._steps = [
            Step(step.operation, bisect_left(offsets, step.argument)) if instruction.opcode in _JUMPS else step
            for instruction, step, _ in found
        ]
        self._operands = Operands(self._steps, [depth for _, _, depth in found])
        self._handlers = [
            (*(bisect_left(offsets, offset) for offset in (entry.start, entry.end, entry.target)), entry.depth)
            for entry in getattr(bytecode, "exception_entries", ())
        ]
        self._signature = inspect.getargs(code), code.co_argcount, code.co_posonlyargcount, code.co_flags & _FLAGS
        self._opens_files = "open" in code.co_names
        self.nested = [Code(step.argument) for step in self._steps if isinstance(step.argument, CodeType)]
        self.free = code.co_freevars

    def text(self) -> str:
        """Returns text that differs whenever what the code does differs."""
        steps = [(operation, _text(argument)) for operation, argument in self._steps]
        return ascii((self._signature, self._handlers, steps, [code.text() for code in self.nested]))

    def uses(self) -> Iterator[Use]:
        """Yields the uses in this code, but not those in nested code."""
        loads = Counter(step.argument for step in self._steps if step.operation in _GLOBAL_LOADS | _LOCAL_LOADS)
        updates = Counter(
            store.argument
            for step, store in pairwise(self._steps)
            if step.operation.startswith("INPLACE_") and store.operation in ("STORE_GLOBAL", "STORE_DEREF")
        )
        for index, (operation, name) in enumerate(self._steps):
            if operation == "LOAD_CONST":
                yield Use("constant", name, (), self._access(index + 1)[0], *self._as_path(index, index + 1))
            elif operation in _GLOBAL_LOADS | _LOCAL_LOADS:
                path, end = self._path(index + 1)
                access, target = ("update", ()) if loads[name] == updates[name] else self._access(end)
                change = self._change(index, end, access)
                if access == "read":
                    access = "update" if change else "size" if self._operands.is_measured(index, end) else "read"
                scope: Any = "global" if operation in _GLOBAL_LOADS else "local"
                yield Use(scope, name, path + target, access, *self._as_path(index, end), change)
            elif operation == "STORE_GLOBAL" or (operation == "STORE_DEREF" and name in self.free):
                before = self._steps[index - 1].operation
                change = (
                    "reset" if before == "LOAD_CONST" else "add" if before.startswith(("INPLACE_", "ADD")) else None
                )
                yield Use("global" if operation == "STORE_GLOBAL" else "local", name, (), "assign", change=change)

    def _as_path(self, start: int, end: int) -> tuple[str, bool]:
        return self._operands.tail(start, end), self._operands.is_key(start, end)

    def uses_of(self, variable: str) -> Iterator[Use]:
        """Yields the uses of a local variable, also in nested code."""
        yield from (use for use in self.uses() if use.scope == "local" and use.name == variable)
        for inner in self.nested:
            yield from inner.uses_of(variable) if variable in inner.free else ()

    def _change(self, start: int, end: int, access: Access) -> Literal["add", "reset"] | None:
        """Returns how the code changes the value that a span of steps loads, or a member of that value."""
        if access == "assign":
            return "reset" if self._steps[start - 1].operation == "LOAD_CONST" else None
        if access == "update":
            return "add" if any(operation.startswith("COPY") for operation, _ in self._steps[end : end + 2]) else None
        taker = self._operands.taker(end)
        loads, stores = self._steps[start:end], self._steps[taker + 1 :][: end - start]
        is_stored = [step.argument for step in loads] == [step.argument for step in stores]
        is_sum = self._steps[taker].operation == "ADD" and is_stored and stores[-1].operation.startswith("STORE_")
        return "add" if is_sum and stores[-1].operation != "STORE_FAST" else None

    def imports(self) -> Iterator[Import]:
        for index, (operation, name) in enumerate(self._steps):
            if operation == "IMPORT_NAME":
                level, members = (step.argument for step in self._steps[index - 2 : index])
                variables = (step.argument for step in self._steps[index:] if step.operation.startswith("STORE_"))
                binds_package = self._steps[index + 1].operation.startswith("STORE_")
                for member, variable in zip(members or [None], variables, strict=False):
                    yield Import(variable, "." * level + name, member, binds_package)

    def _path(self, index: int) -> tuple[tuple[str | Item, ...], int]:
        """Returns the attributes and items that the steps from an index take, and the index of the step after them."""
        path: list[str | Item] = []
        while True:
            match self._steps[index : index + 2]:
                case [("LOAD_ATTR", name), *_]:
                    path.append(name)
                    index += 1
                case [("LOAD_CONST", str(key)), ("SUBSCRIPT", _)]:
                    path.append(Item(key))
                    index += 2
                case _:
                    return tuple(path), index

    def _access(self, index: int) -> tuple[Access, tuple[str | Item, ...]]:
        """Returns what the steps from an index do with the value before them, and which member of it they write."""
        match self._steps[index : index + 3]:
            case [("STORE_ATTR", name), *_]:
                return "assign", (name,)
            case [("LOAD_CONST", str(key)), ("STORE_SUBSCR", _), *_]:
                return "assign", (Item(key),)
            case [("COPY", 1 | None), ("LOAD_ATTR", name), _]:
                return "update", (name,)
            case [("LOAD_CONST", str(key)), ("COPY_TWO", _), _]:
                return "update", (Item(key),)
            case [("LOAD_CONST" | "LOAD_FAST", _), ("STORE_SUBSCR" | "COPY_TWO", _), *_]:
                return "update", ()
            case [("CONTAINS_OP", _), *_] | [("LOAD_FAST", _), ("SUBSCRIPT", _), _]:
                return "lookup", ()
            case [("LOAD_CONST", str(mode)), *_] if self._is_write_mode(mode):
                return "output", ()
            # The end of a path that is being joined, as in open(os.path.join(folder, "log.txt"), "a").
            case [(join, _), ("LOAD_CONST", str(mode)), _] if self._is_write_mode(mode):
                return ("output" if join.startswith(_JOINS) else "read"), ()
        return "read", ()

    def _is_write_mode(self, text: str) -> bool:
        return self._opens_files and bool(_WRITE_MODE.fullmatch(text))


def _steps_of(instruction: dis.Instruction, code: CodeType) -> Iterator[Step]:
    """Yields an instruction in the terms that all versions of Python share."""
    name, argument = instruction.opname, instruction.argval
    if name in _PADDING:
        return
    if name == "KW_NAMES":  # dis does not look it up in Python 3.11
        argument = code.co_consts[instruction.arg or 0]
    elif name == "BINARY_OP" and instruction.argrepr in _OPERATORS:
        name = _OPERATORS[instruction.argrepr]
    elif name == "BINARY_OP" and instruction.argrepr.endswith("="):
        name = "INPLACE_OP"
    elif (name, argument) == ("COPY", 2):
        name = "COPY_TWO"
    operations = _SYNONYMS.get(name, [name])
    for operation, each in zip(operations, argument if len(operations) > 1 else [argument], strict=True):
        is_cell = operation == "LOAD_FAST" and each in code.co_cellvars + code.co_freevars
        yield Step("LOAD_CLOSURE" if is_cell else operation, each)


def _text(argument: Any) -> str:
    if isinstance(argument, CodeType):
        return "code"
    if isinstance(argument, frozenset):
        return f"{{{', '.join(sorted(map(_text, argument)))}}}"
    return hex(argument) if type(argument) is int else ascii(argument)  # a very long int has no decimal text
