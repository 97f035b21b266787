"""The package's version, and where its Go binary is."""

import os
import shutil
import sys
from pathlib import Path

from ._errors import Error

__version__ = "0.1.0"

_FLAGS = ("MEMORY", "DISK", "DISK_DIR", "OUTAGE_WAIT", "CONNECTION", "LOG_LEVEL", "ALLOW_LOCAL_USERS")
_PASSED_VARIABLES = {f"FLIGHTSRV_{flag}" for flag in _FLAGS}


def _bundled() -> str | None:
    """Returns the binary in the wheel, or in the checkout that holds this package."""
    package = Path(__file__).resolve().parent
    homes = [package, package.parent.parent] if package.parent.name == "python" else [package]
    return next((str(path) for home in homes if (path := home / "bin" / "flightsrv").is_file()), None)


def find() -> str:
    chosen = os.environ.get("FLIGHTSRV_BINARY")
    if path := shutil.which(chosen or _bundled() or "flightsrv"):
        return os.path.abspath(path)
    if chosen:
        raise Error(f"FLIGHTSRV_BINARY is {chosen!r}, which is not a program; correct it, or unset it")
    raise Error("the flightsrv binary is missing; install the wheel, run `make build`, or set FLIGHTSRV_BINARY")


def environment() -> dict[str, str]:
    """Returns the environment for the binary, without the FLIGHTSRV_ variables that would set other flags."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("FLIGHTSRV_") or name in _PASSED_VARIABLES
    }


def main() -> None:
    """Runs the binary, as the `flightsrv` command that pip installs."""
    if not (path := _bundled()):
        sys.exit("flightsrv: this installation has no binary; install the wheel again")
    os.execv(path, ["flightsrv", *sys.argv[1:]])
