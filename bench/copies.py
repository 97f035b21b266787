"""Keeps each loader's copy of a workload between runs."""

import fcntl
import hashlib
import inspect
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from os import environ
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

from bench.contenders import CONTENDERS
from bench.contenders.contender import Format
from bench.worker import OFFLINE
from bench.workloads import DATA, WORKLOADS, Workload

COPIES = DATA / "copies"


def names_in(code: CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for inner in code.co_consts if isinstance(inner, CodeType) for name in names_in(inner)),
    ]


def recipe(function: FunctionType) -> Iterator[str]:
    """Yields a function's source, and the benchmarks' own functions and constants that it uses."""
    yield inspect.getsource(function)
    names, scope = sorted(set(names_in(function.__code__))), function.__globals__
    modules = [scope[name] for name in names if isinstance(scope.get(name), ModuleType)]
    scopes = [scope, *(vars(module) for module in modules if module.__name__.startswith("bench."))]
    for value in (scope[name] for scope in scopes for name in names if name in scope):
        if isinstance(value, FunctionType) and value.__module__.startswith("bench.") and value is not function:
            yield from recipe(value)
        elif isinstance(value, int | str | tuple | dict):
            yield repr(value)


def key(form: Format, workload: Workload) -> str:
    """Changes with the source file, the batch size, the library's version, and the code that writes the copy."""
    assert form.package is not None
    assert isinstance(form.write, FunctionType)
    source = workload.file().stat()
    facts = [source.st_size, source.st_mtime_ns, workload.batch_size, version(form.package), *recipe(form.write)]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def kept(form: Format, workload: Workload) -> Path:
    folder = COPIES / f"{workload.name}.{form.name}.{key(form, workload)}"
    COPIES.mkdir(exist_ok=True)
    with (COPIES / f".{workload.name}.{form.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"Writing {workload.name} as {form.name}", file=sys.stderr)
            for stale in COPIES.glob(f"{workload.name}.{form.name}.*"):
                shutil.rmtree(stale)
            (partial := folder.with_suffix(".partial")).mkdir()
            command = [sys.executable, "-m", "bench.copies", form.name, workload.name, str(partial)]
            subprocess.run(command, cwd=DATA.parent.parent, env=environ | OFFLINE, check=True)
            partial.rename(folder)
    return folder


@contextmanager
def written(form: Format, workload: Workload) -> Iterator[Path]:
    """Yields the folder of a copy, which has been read once, so that it is in the page cache."""
    if form.package is None:
        with tempfile.TemporaryDirectory(dir=DATA) as name:
            form.write(workload, Path(name))
            yield Path(name)
        return
    folder, buffer = kept(form, workload), bytearray(1 << 20)
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    yield folder


if __name__ == "__main__":  # in a process of its own, which keeps the libraries out of the one that measures
    formats = {contender.format.name: contender.format for contender in CONTENDERS.values()}
    formats[sys.argv[1]].write(WORKLOADS[sys.argv[2]], Path(sys.argv[3]))
