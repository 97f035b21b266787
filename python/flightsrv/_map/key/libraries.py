"""Tells installed libraries from the user's own code, and finds their versions."""

import functools
import hashlib
import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

_SITE_FOLDERS = {"site-packages", "dist-packages"}
_OWN_PACKAGE = __name__.partition(".")[0]


def library_of(module: str | None) -> dict[str, str] | None:
    """Returns the versions of the distributions that hold a module, or None for the user's code. It imports nothing.

    The standard library and flightsrv have no version here.
    """
    package = str(module).partition(".")[0]
    if package == _OWN_PACKAGE:
        return {}
    if package == "__main__":
        return None
    # A namespace package has no file, and its modules may come from several distributions.
    file = _file_of(str(module)) or _file_of(package) or _location_of(package)
    return {} if file is None and package in sys.stdlib_module_names else _library_at(file) if file else None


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
    return spec and (spec.origin if spec.has_location else next(iter(spec.submodule_search_locations or ()), None))


@functools.cache
def _library_at(file: str) -> dict[str, str] | None:
    path = Path(file)
    for folder in path.parents:
        if folder.name in _SITE_FOLDERS or (folder in map(Path, sys.path) and _distributions(folder)):
            return _owners(folder, path.relative_to(folder).parts[0]) or None
    standard = (Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "platstdlib"))
    return {} if any(map(path.resolve().is_relative_to, standard)) else None


@functools.cache
def _distributions(folder: Path) -> list[Path]:
    # A project's own folder has an egg-info after an editable install, and its code must count.
    suffixes = (".dist-info", ".egg-info") if folder.name in _SITE_FOLDERS else (".dist-info",)
    return [folder / name for name in sorted(os.listdir(folder)) if name.endswith(suffixes)] if folder.is_dir() else []


@functools.cache
def _owners(folder: Path, entry: str) -> dict[str, str]:
    """Returns the distributions that installed a file or folder. importlib.metadata takes up to a second for that."""
    package, distributions = entry.partition(".")[0], _distributions(folder)
    owners = [info for info in distributions if info.stem.partition("-")[0].lower() == package.lower()]
    owners = owners or [info for info in distributions if _has_installed(info, entry)]
    return dict(_name_and_version(info, entry) for info in owners)


def _has_installed(info: Path, entry: str) -> bool:
    if packages := _read(info / "top_level.txt").split():
        return entry.partition(".")[0] in packages
    record = "\n" + _read(info / "RECORD")
    return f"\n{entry}/" in record or f"\n{entry}," in record


def _name_and_version(info: Path, entry: str) -> tuple[str, str]:
    name, _, version = info.stem.partition("-")
    if (info / "direct_url.json").exists():  # installed from a folder or from Git, so edits keep the version
        version += hashlib.sha256("".join(sorted(_sources(info, entry))).encode()).hexdigest()
    return name.lower(), version


def _sources(info: Path, entry: str) -> Iterator[str]:
    lines = _read(info / "RECORD").splitlines()
    return (line for line in lines if line.startswith(entry) and not re.search(r"\.pyc,", line))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
