"""Tells installed libraries from the user's own code, and finds their versions. It imports none of them."""

import functools
import hashlib
import importlib.util
import os
import sys
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES
from itertools import pairwise
from pathlib import Path
from types import FunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import Any

_SITE_FOLDERS = {"site-packages", "dist-packages"}
_OWN_PACKAGE = __name__.partition(".")[0]


def library_of(module: str | None) -> dict[str, str] | None:
    """Returns the version of each distribution that holds a module, or None if the module is the user's.

    The standard library and flightsrv have no version here, so the result for them is empty.
    """
    package = str(module).partition(".")[0]
    if package == _OWN_PACKAGE:
        return {}
    if package == "__main__":
        return None
    if file := _file_of(str(module)) or _file_of(package) or _location_of(package):
        return _library_at(file)
    return {} if package in sys.stdlib_module_names else None


def module_of(definition: FunctionType | type) -> str | None:
    """Returns the module in which a function or class was written. functools.wraps changes only `__module__`."""
    return definition.__globals__.get("__name__") if isinstance(definition, FunctionType) else definition.__module__


def is_users_function(value: Any) -> bool:
    return type(value) is FunctionType and library_of(module_of(value)) is None


def is_compiled(definition: FunctionType | type) -> bool:
    """Returns whether this is a class from an extension, which may name a module that does not exist."""
    methods = (m for m in vars(definition).values() if type(m) in (WrapperDescriptorType, MethodDescriptorType))
    return any(method.__objclass__ is definition for method in methods)


def is_exported(value: Any, module: str | None, name: str) -> bool:
    """Returns whether a library has this very object under this name, which then identifies it."""
    found: Any = sys.modules.get(str(module))
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return (found is value or getattr(found, "__func__", None) is value) and library_of(module) is not None


def is_users_module(module: str | None) -> bool:
    return library_of(module) is None


def _file_of(module: str) -> str | None:
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return file if isinstance(file, str) and os.path.isabs(file) else None


def _location_of(package: str) -> str | None:
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    return spec.origin if spec.has_location else next(iter(spec.submodule_search_locations or ()), None)


@functools.cache
def _library_at(file: str) -> dict[str, str] | None:
    path, searched = Path(file), set(map(os.path.normpath, sys.path))  # Paths compare slowly, for a thousand modules
    for entry, folder in pairwise([path, *path.parents]):
        if folder.name in _SITE_FOLDERS or (str(folder) in searched and _distributions(folder)):
            if owners := _owners(folder, entry.name):
                return owners
            break
    else:
        if path.resolve().is_relative_to(Path(sysconfig.get_path("stdlib")).resolve()):
            return {}
    if file.endswith(tuple(EXTENSION_SUFFIXES)):  # the user's compiled module has no bytecode to read
        return {path.name.partition(".")[0]: hashlib.sha256(path.read_bytes()).hexdigest()}
    return None


def _distributions(folder: Path) -> list[Path]:
    # A project's own folder has an egg-info after an editable install, and its code must count.
    suffixes = (".dist-info", ".egg-info") if folder.name in _SITE_FOLDERS else (".dist-info",)
    return [folder / name for name in sorted(os.listdir(folder)) if name.endswith(suffixes)] if folder.is_dir() else []


@functools.cache
def _owners(folder: Path, entry: str) -> dict[str, str]:
    """Returns the distributions that installed a file or folder. importlib.metadata would read every one's files."""
    package = entry.partition(".")[0].lower()
    installed = _distributions(folder)
    for candidates in ([info for info in installed if package in info.name.lower()], installed):
        if owners := [info for info in candidates if _has_installed(info, entry)]:
            return dict(_name_and_version(info, entry) for info in owners)
    return {}


def _has_installed(info: Path, entry: str) -> bool:
    package = entry.partition(".")[0]
    if record := _read(info / "RECORD"):  # that of an editable install does not list the package
        return record.startswith((f"{entry}/", f"{entry},")) or f"\n{entry}/" in record or f"\n{entry}," in record
    return package in _read(info / "top_level.txt").split() or info.name.lower().startswith(f"{package.lower()}-")


def _name_and_version(info: Path, entry: str) -> tuple[str, str]:
    name, _, version = info.stem.partition("-")
    # What was installed from a folder or from Git can be edited and installed again with the same version.
    if (info / "direct_url.json").exists():
        files = (line for line in _read(info / "RECORD").splitlines() if line.startswith(entry) and ".pyc," not in line)
        version += hashlib.sha256("".join(sorted(files)).encode()).hexdigest()
    return name.lower(), version


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
