"""Builds the Go binary into the wheel."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The binary is static, so it qualifies for the oldest tag of each platform.
PLATFORMS = {
    "linux/amd64": "manylinux2014_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux2014_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
}


class GoBinary(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("go"):
            raise RuntimeError("building flightsrv needs Go on the PATH; install Go, or install a flightsrv wheel")
        platform = "/".join(self._go("env", "GOOS", "GOARCH").split())
        if platform not in PLATFORMS:
            raise RuntimeError(f"flightsrv does not run on {platform}; it needs one of {', '.join(PLATFORMS)}")
        self._scratch = tempfile.TemporaryDirectory()
        binary = Path(self.root, "bin", "flightsrv") if version == "editable" else Path(self._scratch.name, "flightsrv")
        self._go("build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", str(binary), "./cmd/flightsrv")
        if version != "editable":
            notices = Path(self._scratch.name, "notices")
            notices.write_bytes(subprocess.check_output(["bash", "scripts/notices"], cwd=self.root))
            build_data["extra_metadata"][str(notices)] = "THIRD_PARTY_NOTICES"
            build_data["force_include"][str(binary)] = "flightsrv/bin/flightsrv"
            build_data.update(pure_python=False, tag=f"py3-none-{PLATFORMS[platform]}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()

    def _go(self, *args: str) -> str:
        return subprocess.check_output(["go", *args], cwd=self.root, env={**os.environ, "CGO_ENABLED": "0"}, text=True)
