"""Prints figures in one form: medians with their ranges, and ratios beside their targets."""

import os
import platform
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from statistics import median


def spread(values: Sequence[float], unit: str = "rows/s", digits: int = 0) -> str:
    return f"{median(values):>11,.{digits}f} {unit}  ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def gigabytes(rates: Sequence[float]) -> str:
    return spread([rate / 1e9 for rate in rates], "GB/s", 2)


def verdict(ratio: float, target: float | None = None, *, at_most: bool = False) -> str:
    if target is None:
        return f"{ratio:.2f}x"
    met = ratio <= target if at_most else ratio >= target
    return f"{ratio:.2f}x  (target {'at most ' * at_most}{target:g}: {'met' if met else 'MISSED'})"


def line(label: str, text: str) -> None:
    print(f"  {label:<46}{text}", flush=True)


def ratio_line(label: str, text: str) -> None:
    line(label, " " * 7 + text)


def ratio(
    label: str, ours: Sequence[float], theirs: Sequence[float], target: float | None = None, *, at_most: bool = False
) -> None:
    ratio_line(label, verdict(median(ours) / median(theirs), target, at_most=at_most))


def figure(value: float) -> str:
    """Keeps two significant digits, and all of the whole part."""
    return f"{value:,.{0 if value >= 9.95 else 1 if value >= 0.995 else 2}f}"


def marked(ratio: float, target: float | None, *, at_most: bool = False) -> str:
    """Returns a ratio as Markdown, in bold if it misses its target."""
    missed = target is not None and (ratio > target if at_most else ratio < target)
    return f"**{ratio:.2f}**" if missed else f"{ratio:.2f}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints Markdown."""
    lines = ["| " + " | ".join(row) + " |" for row in (header, *rows)]
    print("", title, "", lines[0], "|---" * len(header) + "|", *lines[1:], sep="\n", flush=True)


def hardware() -> str:
    processor = platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(text.partition(":")[2].strip() for text in lines if text.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{os.cpu_count()} cores of {processor}, {memory:.0f} GiB, {platform.system()}"


def versions() -> str:
    go = subprocess.check_output(["go", "env", "GOVERSION"], text=True).strip().replace("go", "Go ")
    packages = (f"{name} {version(name)}" for name in ("numpy", "pyarrow", "datasets"))
    return ", ".join([go, f"Python {platform.python_version()}", *packages])
