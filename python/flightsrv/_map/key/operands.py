"""Finds what the code does next with a value that it has loaded."""

from typing import Any, NamedTuple

_KEY_TAKERS = {"SUBSCRIPT", "STORE_SUBSCR", "COMPARE_OP", "CONTAINS_OP", "BUILD_CONST_KEY_MAP", "IMPORT_NAME"}
_KEYWORD_CALLS = {"CALL_KW", "CALL_FUNCTION_KW"}
_CALLS = {"CALL", "CALL_FUNCTION", "CALL_METHOD"}


class Step(NamedTuple):
    """An instruction. The argument of a jump is the index of a step."""

    operation: str
    argument: Any


class Operands:
    """Answers for a value that the steps from `start` up to `end` load.

    Code that it does not recognise gets the answer that makes more count in the key.
    """

    def __init__(self, steps: list[Step], depths: list[int]) -> None:
        self._steps, self._depths = steps, depths  # of the stack, after each step

    def taker(self, end: int) -> int:
        """Returns the step that takes the value from the stack. It ignores jumps."""
        later = range(end, len(self._steps))
        return next((i for i in later if self._depths[i] <= self._depths[end - 1]), end - 1)

    def is_key(self, start: int, end: int) -> bool:
        """Recognises `x[value]`, `x == value`, `x.get(value)` and `{value: x}`."""
        taker = self.taker(end)
        if self._steps[taker].operation == "BUILD_MAP":
            return (self._depths[taker - 1] - self._depths[end - 1]) % 2 == 1
        is_looked_up = self._steps[start - 1] in (("LOAD_ATTR", "get"), ("LOAD_ATTR", "pop"))
        return is_looked_up or self._steps[end].operation in _KEY_TAKERS | _KEYWORD_CALLS

    def is_measured(self, start: int, end: int) -> bool:
        """Recognises `len(value)`."""
        return self._steps[start - 1].argument == "len" and self._steps[end].operation in _CALLS

    def tail(self, start: int, end: int) -> str:
        """Returns the constant text that is joined to a path, such as "/a/b" for `join(value, "a", "b")`."""
        callee, tail = self._steps[start - 1].argument, ""
        while True:
            match self._steps[end : end + 2]:
                case [("LOAD_CONST", str(text)), ("DIVIDE", _)]:
                    tail, end = f"{tail}/{text}", end + 2
                case [("LOAD_CONST", str(text)), ("ADD", _)]:
                    tail, end = tail + text, end + 2
                case [("FORMAT_VALUE" | "FORMAT_SIMPLE", _), ("LOAD_CONST", str(text))] if text.startswith("/"):
                    return tail + text
                case [("LOAD_CONST", str(text)), (after, _)] if callee == "join" and after in _CALLS | {"LOAD_CONST"}:
                    tail, end = f"{tail}/{text}", end + 1
                case [(call, 1), _] if callee == "Path" and call in _CALLS:
                    callee, end = None, end + 1
                case _:
                    return tail
