"""Looks up the members of objects, classes and modules without running their code."""

import functools
import inspect
from contextlib import suppress
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from .bytecode import Item, Use
from .libraries import is_users_function, library_of

UNDEFINED = NotImplemented  # stands for a name that has no value
_OPAQUE = object()
_PLAIN_LOOKUPS: tuple[Any, ...] = (object.__getattribute__, type.__getattribute__, ModuleType.__getattribute__)
_PICKLE_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")

# These hold where a definition was written, its documentation, or caches that fill as it is used.
_BOOKKEEPING = {
    *("__module__", "__qualname__", "__doc__", "__firstlineno__", "__static_attributes__", "__dict__", "__weakref__"),
    *("__annotations__", "__annotate__", "__annotate_func__", "__annotations_cache__", "__signature__"),
    *("__slotnames__", "_abc_impl", "_value2member_map_", "__pydantic_parent_namespace__"),
    *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__", "__pydantic_decorators__"),
    "__pydantic_setattr_handlers__",
}


def narrow(value: Any, use: Use) -> tuple[Any, int]:
    """Returns the least of a value that decides a use's result, and how many steps of the use's path lead to it.

    So `args.length` does not depend on `args.rank`, and `self.clean` only on what that method uses.
    """
    for taken, step in enumerate(use.path):
        is_written = use.access in ("assign", "update") and taken == len(use.path) - 1
        if isinstance(step, Item):
            member = value.get(step.key, UNDEFINED) if type(value) is dict else _OPAQUE
        else:
            member = _attribute(value, step, is_written)
        if member is _OPAQUE:
            return value, taken
        value = member
        if type(value) is MethodType:  # the rest of the path may apply to a property's result
            return value, taken + 1
    return value, len(use.path)


def _attribute(owner: Any, name: str, is_written: bool) -> Any:
    kind = type(owner)
    if issubclass(kind, ModuleType) and library_of(owner.__name__) is not None:
        return _OPAQUE
    if name == "__doc__":  # left out of a whole definition, but it may be a prompt
        return owner.__doc__
    hooks = ("__getattribute__", "__setattr__") if is_written else ("__getattribute__",)
    if any(type(getattr(kind, hook)) is FunctionType for hook in hooks) or has_pickle_hook(kind):
        return _OPAQUE
    is_class = issubclass(kind, type)
    declared = inspect.getattr_static(owner if is_class else kind, name, None)
    if type(declared) is functools.cached_property and not is_class:
        return _OPAQUE if is_written else _bound(declared.func, owner)
    member = inspect.getattr_static(owner, name, _OPAQUE)
    if member is _OPAQUE:
        is_computed = hasattr(kind, "__getattr__") or "__getattr__" in getattr(owner, "__dict__", ())
        return _OPAQUE if is_computed or kind.__getattribute__ not in _PLAIN_LOOKUPS else UNDEFINED
    if member is not declared or not hasattr(type(member), "__get__"):
        return member
    if type(member) is MemberDescriptorType and not is_class:  # a slot
        return getattr(owner, name, UNDEFINED)
    if type(member) is classmethod and not is_written:
        return _bound(member.__func__, owner if is_class else kind)
    if is_written or is_class:
        return _OPAQUE
    return _bound(member.fget if type(member) is property else member, owner)


def _bound(function: Any, owner: Any) -> Any:
    return MethodType(function, owner) if is_users_function(function) else _OPAQUE


def has_pickle_hook(kind: type) -> bool:
    """Returns whether the user decides what is pickled, and so what a worker's copy of an instance holds."""
    return any(is_users_function(getattr(kind, hook, None)) for hook in _PICKLE_HOOKS)


def members_of(definition: Any) -> dict[str, Any]:
    """Returns what counts of the namespace of a function, class or module."""
    members = dict(vars(definition))
    if isinstance(definition, ModuleType):
        return {name: members[name] for name in sorted(members) if name == "__getattr__" or not name.startswith("__")}
    if "__attrs_attrs__" in members:
        members.pop("__hash__", None)  # its code holds the hash of a string, which differs between processes
    members = {name: member for name, member in members.items() if name not in _BOOKKEEPING}
    if isinstance(definition, type):  # a class may be a schema
        with suppress(NameError):  # Python 3.14 evaluates annotations only now
            members["__annotations__"] = inspect.get_annotations(definition)
    return members


def without_caches(kind: type, state: dict[Any, Any]) -> dict[Any, Any]:
    """Returns an instance's attributes, without cached properties and what functools.update_wrapper copied."""
    cached = {n for base in kind.__mro__ for n, v in vars(base).items() if type(v) is functools.cached_property}
    dropped = cached | _BOOKKEEPING if "__wrapped__" in state else cached
    return {name: value for name, value in state.items() if name not in dropped}


def closure_of(function: FunctionType) -> dict[str, Any]:
    variables = dict.fromkeys(function.__code__.co_freevars, UNDEFINED)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            variables[name] = cell.cell_contents
    return variables


def parameters_of(function: FunctionType, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    """Returns the parameters whose values are known before a call: the defaults, and these arguments."""
    code = function.__code__
    names, rest, named_rest = inspect.getargs(code)
    positional = names[: code.co_argcount]
    known = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    known |= function.__kwdefaults__ or {}
    known |= zip(positional, arguments, strict=False)
    known |= {name: value for name, value in keywords.items() if name in names[code.co_posonlyargcount :]}
    if rest:
        known[rest] = arguments[len(positional) :]
    if named_rest:
        known[named_rest] = {k: value for k, value in keywords.items() if k not in names[code.co_posonlyargcount :]}
    return known
