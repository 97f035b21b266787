"""Finds the Go binary."""

import os
import shutil
import sys
from pathlib import Path

from ._errors import Error

__version__ = "0.1.0"

_FLAGS = ("MEMORY", "DISK", "DISK_DIR", "S3_ENDPOINT", "CONNECTION", "LOG_LEVEL", "ALLOW_LOCAL_USERS")
_PASSED = {f"FLIGHTSRV_{flag}" for flag in _FLAGS}


def _own() -> str | None:
    """Returns the wheel's binary, or that of the checkout which holds this package."""
    package = Path(__file__).resolve().parent
    homes = [package, package.parent.parent] if package.parent.name == "python" else [package]
    return next((str(path) for home in homes if (path := home / "bin" / "flightsrv").is_file()), None)


def find() -> str:
    chosen = os.environ.get("FLIGHTSRV_BINARY")
    if path := shutil.which(chosen or _own() or "flightsrv"):
        return os.path.abspath(path)
    if chosen:
        raise Error(f"FLIGHTSRV_BINARY is {chosen!r}, which is not a program; correct it, or unset it")
    raise Error("the flightsrv binary is missing; install the wheel, run `make build`, or set FLIGHTSRV_BINARY")


def environment() -> dict[str, str]:
    """Returns the variables for a run of it. Those that would stand for other flags are meant for other runs."""
    return {name: value for name, value in os.environ.items() if not name.startswith("FLIGHTSRV_") or name in _PASSED}


def main() -> None:
    """Is the `flightsrv` command that pip installs."""
    if not (path := _own()):
        sys.exit("flightsrv: this installation has no binary; install the wheel again")
    os.execv(path, ["flightsrv", *sys.argv[1:]])
