"""Decides which files, folders and environment variables a function names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator

from .files import hash_file, hash_folder, hash_matches
from .operands import Role

_MAX_PATH = 1024
_JOINED_LEVELS = 2  # as in join(ROOT, "models", "small")
_FILE_NAME = re.compile(r".*\w\.\w+")
_PATTERN = re.compile(r"[\w./~=*-]*\*[\w./=*-]*\.\w+")  # with a suffix, so that few regular expressions match
# These choose a process's device. They differ between ranks, which must agree on the key.
_PLACEMENT = re.compile(r"(\w+_)?(RANK|WORLD_SIZE|VISIBLE_DEVICES)|SLURM_(LOCAL|PROC)ID")


class Outside:
    """Collects strings, any of which may turn out to be a path or the name of an environment variable."""

    def __init__(self) -> None:
        self._subjects: dict[str, str] = {}  # each string, and the variable or function in which it was first seen
        self._roles: defaultdict[str, set[Role]] = defaultdict(set)
        self.written_files: set[str] = set()
        self.written_variables: set[str] = set()
        self.sources: set[str] = set()  # the values of __file__ that were used
        self.reads_environment = False

    def note(self, text: str, subject: str, role: Role) -> None:
        if 0 < len(text) < _MAX_PATH and text.isprintable():
            self._subjects.setdefault(text, subject)
            self._roles[text].add("whole" if role == "key" and _FILE_NAME.fullmatch(text) else role)

    def parts(self) -> Iterator[tuple[str, bytes]]:
        names = [name for name, roles in self._roles.items() if roles != {"key"}]
        outputs = self.written_files.union(name for name in names if "created" in self._roles[name])
        skipped = {form for name in outputs for form in (name.strip("/"), _absolute(name))}
        roots = self._roots(names)
        for name, subject in self._subjects.items():
            hashes = []
            if self._is_read_variable(name):
                yield f"the environment variable {name}", ascii((name, os.environ[name])).encode()
                path = _absolute(os.environ[name])
                hashes += hash_file(path) + hash_folder(path, skipped)
            if self._roles[name] != {"key"} and name not in outputs:
                hashes += self._hashes(name, roots, skipped)
            if hashes:
                yield f"a file that {subject} names", ascii((name, sorted(set(hashes)))).encode()

    def _roots(self, names: list[str]) -> set[str]:
        """Returns the folders to which the function may join another of its strings."""
        roots = set(filter(os.path.isdir, map(_absolute, names))) - {"/"}
        roots |= {_absolute(os.path.join(source, up)) for source in self.sources for up in ("..", "../..")}
        prefixes = [name for name in names if "prefix" in self._roles[name]]
        for _ in range(_JOINED_LEVELS):
            roots |= {path for name in prefixes for path in _joined(roots, name) if os.path.isdir(path)}
        return roots

    def _hashes(self, name: str, roots: set[str], skipped: set[str]) -> Iterator[str]:
        """A folder that is only a prefix does not count: the function writes there, or reads what its rows name."""
        for path in {_absolute(name)} | _joined(roots, name):
            yield from hash_file(path)
            if "whole" in self._roles[name] and path not in skipped and os.path.isdir(path):
                yield from hash_folder(path, skipped)
        if _PATTERN.fullmatch(name):
            is_tail = name.startswith(("*", "/*"))
            for pattern in _joined(roots, name) | (set() if is_tail else {_absolute(name)}):
                yield from hash_matches(pattern)

    def _is_read_variable(self, name: str) -> bool:
        is_ignored = name in self.written_variables or _PLACEMENT.fullmatch(name)
        return self.reads_environment and name in os.environ and not is_ignored


def _absolute(name: str) -> str:
    return os.path.abspath(os.path.expanduser(name))


def _joined(roots: set[str], name: str) -> set[str]:
    return {os.path.abspath(os.path.join(root, name.lstrip("/"))) for root in roots if name.strip("./")}
