"""Finds which instruction takes a value from the stack, and from that, whether a string may be used as a path."""

from typing import Any, Literal, NamedTuple

# "key" is `x[s]`, `{s: 1}` or `x == s`. "prefix" is `join(s, x)`, `s / x` or `f"{s}/{x}"`. "created" is `makedirs(s)`.
Role = Literal["key", "prefix", "created", "whole"]

_KEY_TAKERS = {"SUBSCRIPT", "STORE_SUBSCR", "COMPARE_OP", "CONTAINS_OP", "BUILD_CONST_KEY_MAP", "IMPORT_NAME"}
_KEYWORD_CALLS = {"CALL_KW", "CALL_FUNCTION_KW"}
_FORMATS = {"FORMAT_VALUE", "FORMAT_SIMPLE", "CONVERT_VALUE"}
_JOINERS = {"join", "joinpath", "Path", "PurePath", "str", "fspath", "abspath", "expanduser", "resolve"}
_CREATORS = {"makedirs", "mkdir", "mkdtemp", "TemporaryDirectory", "NamedTemporaryFile", "SummaryWriter"}


class Step(NamedTuple):
    """An instruction. The argument of a jump is the index of a step."""

    operation: str
    argument: Any


class Operands:
    """It ignores jumps, so a conditional expression may hide the instruction. The role is then "whole"."""

    def __init__(self, steps: list[Step], depths: list[int]) -> None:
        self._steps, self._depths = steps, depths  # of the stack, after each step

    def taker(self, index: int) -> int:
        """Returns the step that takes the value which this step leaves."""
        later = range(index + 1, len(self._steps))
        return next((i for i in later if self._depths[i] <= self._depths[index]), index)

    def role(self, index: int, method: object = None) -> Role:
        """Takes the step that leaves a value, or else one of its methods."""
        if method in _CREATORS:
            return "created"
        taker = self.taker(index)
        if taker == index:
            return "whole"
        operation, argument = self._steps[taker]
        is_last = taker == index + 1
        callee = self._callee(taker) if operation.startswith("CALL") else None
        is_key = operation == "BUILD_MAP" and (self._depths[taker - 1] - self._depths[index]) % 2 == 1
        is_first = callee in ("get", "pop") and self._depths[taker - 1] - self._depths[index] == argument - 1
        if is_key or is_first or (is_last and operation in _KEY_TAKERS | _KEYWORD_CALLS):
            return "key"
        if callee in _CREATORS:
            return "created"
        if operation in _FORMATS:
            return self.role(taker)
        if operation == "BUILD_STRING" and not is_last:
            return "prefix" if str(self._steps[index + 1].argument).startswith("/") else "whole"
        if operation in ("ADD", "DIVIDE", "BUILD_STRING") or callee in _JOINERS:
            return self.role(taker) if is_last else "prefix"
        if operation == "LOAD_ATTR" and argument in _CREATORS:
            return "created"
        return self._role_of_variable(taker) if operation == "STORE_FAST" else "whole"

    def _role_of_variable(self, store: int) -> Role:
        load = "LOAD_FAST", self._steps[store].argument
        roles = {self.role(i) for i in range(store, len(self._steps)) if self._steps[i] == load}
        order: tuple[Role, ...] = "created", "whole", "prefix", "key"
        return next((role for role in order if role in roles), "whole")

    def _callee(self, call: int) -> Any:
        """Returns the last name of what is called, such as "join" for os.path.join."""
        index = next((i + 1 for i in reversed(range(call)) if self._depths[i] < self._depths[call]), 0)
        while index < call and self._steps[index + 1].operation == "LOAD_ATTR":
            index += 1
        return name if isinstance(name := self._steps[index].argument, str) else None
