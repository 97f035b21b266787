"""Hashes the files and environment variables that a function names."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

_MAX_HASHED_BYTES = 256 << 20  # a larger file counts by its size and time of change
_MAX_PATH = 1024
_FILE_NAME = re.compile(r".*\w\.\w+")
_MODEL_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "adapter_config.json")
# These choose a process's device. They differ between ranks, which must agree on the key.
_PLACEMENT = re.compile(r"(\w+_)?(RANK|WORLD_SIZE|VISIBLE_DEVICES)|SLURM_(LOCAL|PROC)ID")


class Outside:
    """Collects strings, any of which may turn out to be the name of a file or of an environment variable."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # each string, and the variable or function in which it was first seen
        self.written_files: set[str] = set()
        self.written_variables: set[str] = set()
        self.sources: set[str] = set()  # the values of __file__ that were used
        self.reads_environment = False

    def parts(self) -> Iterator[tuple[str, bytes]]:
        names = [name for name in self.names if 0 < len(name) < _MAX_PATH and name.isprintable()]
        folders = [name for name in map(os.path.expanduser, names) if os.path.isdir(name)]
        folders += [os.path.join(os.path.dirname(source), up) for source in self.sources for up in (".", "..")]
        for name in names:
            paths = [os.path.expanduser(name)]
            if self._is_read_variable(name):
                yield f"the environment variable {name}", ascii((name, os.environ[name])).encode()
                paths.append(os.environ[name])
            if name in self.written_files:
                continue
            if _FILE_NAME.fullmatch(name):
                paths += [os.path.join(folder, name.lstrip("/")) for folder in folders]
            if hashes := {digest for path in set(map(os.path.abspath, paths)) for digest in _hashes_at(path)}:
                yield f"a file that {self.names[name]} names", ascii((name, sorted(hashes))).encode()

    def _is_read_variable(self, name: str) -> bool:
        is_ignored = name in self.written_variables or _PLACEMENT.fullmatch(name)
        return self.reads_environment and name in os.environ and not is_ignored


def _hashes_at(path: str) -> list[str]:
    """Returns the hash of a file, or those of a saved model's files. Any other folder may be huge, and has none."""
    if not os.path.isdir(path):
        return [digest] if (digest := _hash_of(path)) else []
    is_model = any(os.path.isfile(os.path.join(path, name)) for name in _MODEL_FILES)
    if not is_model or Path.cwd().is_relative_to(path):  # "." and "/" are more often text than paths
        return []
    return [f"{name} {digest}" for name in os.listdir(path) if (digest := _hash_of(os.path.join(path, name)))]


def _hash_of(path: str) -> str | None:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size == 0 or path.endswith(".log"):
            return None
        if status.st_size > _MAX_HASHED_BYTES:
            return f"{status.st_size} {status.st_mtime_ns}"
        hasher = hashlib.sha256()
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                hasher.update(block)
    except OSError:  # the function cannot read it either
        return None
    return hasher.hexdigest()
