"""Finds each loader's best settings, times all of them in turn, and prints a Markdown table."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from bench import photos, report, worker
from bench.images.contender import BATCH_SIZE, PHOTOS, SIDE, Contender, Copy, Runner, Settings, folder_size
from bench.images.ours import OURS
from bench.images.peers import PEERS
from bench.workloads import DATA

PEERS_ENV = DATA / "images-env"
ROUND_SECONDS = 2  # at least, for each loader


@dataclass
class Entry:
    contender: Contender
    call: Callable[[tuple[Any, ...]], Any]
    copy: Copy | None
    settings: Settings
    rates: list[float] = field(default_factory=list)


def peer_versions() -> dict[str, str]:
    if not (PEERS_ENV / "ready").exists():
        raise SystemExit("The image loaders' environment is missing; run the benchmarks with make bench")
    command = [str(PEERS_ENV / "bin/python"), "-m", "pip", "list", "--format=json", "--disable-pip-version-check"]
    return {package["name"]: package["version"] for package in json.loads(subprocess.check_output(command))}


def describe(settings: Settings) -> str:
    return ", ".join(f"{value} {name}" for name, value in settings.items()) or "defaults"


def enter(contender: Contender, stack: ExitStack) -> Entry:
    python, env = Path(sys.executable), {"TQDM_DISABLE": "1"}
    if contender in PEERS:
        python = PEERS_ENV / "bin/python"
    if contender.package == "spdl":
        env["LD_LIBRARY_PATH"] = str(PEERS_ENV / "lib")  # for FFmpeg
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=DATA, ignore_cleanup_errors=True)))
    call = stack.enter_context(worker.spawn(contender.name, python, partial(Runner, contender), env))
    copy = call(("prepare", folder))
    os.sync()  # or what follows would share the machine with the writing of this copy
    trials = call(("tune",))
    for settings, rate in zip(contender.settings, trials, strict=True):
        report.line(f"{contender.name}: {describe(settings)}", f"{rate:>11,.0f} images/s in a first epoch")
    return Entry(contender, call, copy, contender.settings[trials.index(max(trials))])


def table(entries: list[Entry]) -> str:
    peers = [entry for entry in entries if entry.contender in PEERS and entry.contender.same_files]
    best = max(peers, key=lambda entry: median(entry.rates))
    head = ["Loader", "Images a second", f"Against {best.contender.name}", "Target", "Settings", "Its copy"]
    rows = [head]
    for entry in entries:
        rate, target = median(entry.rates), entry.contender.target
        ratio = rate / median(best.rates)
        rows.append(
            [
                entry.contender.name,
                f"{rate:,.0f} ({min(entry.rates):,.0f}\N{EN DASH}{max(entry.rates):,.0f})",
                f"**{ratio:.2f}**" if target and ratio < target else f"{ratio:.2f}",
                f"{target:g}" if target else "",
                describe(entry.settings),
                f"{entry.copy.size / 1e6:,.0f} MB in {entry.copy.seconds:.1f} s" if entry.copy else "",
            ]
        )
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def measure(rounds: int) -> None:
    versions = peer_versions()
    photos.write_class_folders(PHOTOS)
    size = folder_size(PHOTOS) / photos.FILES
    print(f"{photos.FILES:,} JPEGs of {size / 1e3:.0f} KB on average, to batches of {BATCH_SIZE} crops of {SIDE}")
    packages = dict.fromkeys(["torch", *(peer.package for peer in PEERS)])
    print(", ".join(f"{name} {versions.get(name, 'is not installed')}" for name in packages), flush=True)
    with ExitStack() as stack:
        entries = [enter(contender, stack) for contender in OURS + [peer for peer in PEERS if peer.package in versions]]
        for _ in range(rounds):
            for entry in entries:
                entry.rates.append(entry.call(("rate", ROUND_SECONDS)))
    print(f"\n{table(entries)}\n", flush=True)
