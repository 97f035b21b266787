"""Runs a store, 3 replicas and 8 ranks in network namespaces, through a schedule of faults, and prints a report."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# The run is the first process of its own namespaces. When it ends, the kernel ends all the others and frees the
# network. The run in turn ends with this process, even if that is killed.
ISOLATE = [
    "setpriv",
    "--pdeathsig=KILL",
    "unshare",
    "--map-root-user",
    "--net",
    "--pid",
    "--mount-proc",
    "--kill-child",
]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m hosts", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="chooses the data, the orders and the faults")
    parser.add_argument("--minutes", type=float, default=0, help="default: a short schedule with each fault once")
    parser.add_argument("--fault", nargs=2, metavar=("KIND", "SECONDS"), help='only this, as in "cut store" 150')
    parser.add_argument("--step", type=float, default=0.12, help="the least seconds that a training step takes")
    parser.add_argument("--logs", type=Path, help="a folder in which to keep each host's log, and the samples")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    return parser.parse_args()


def install(folder: Path) -> None:
    """Copies all that the hosts run, so that the checkout may change meanwhile."""
    shutil.copy(ROOT / "bin/flightsrv", folder)
    shutil.copytree(ROOT / "python/flightsrv", folder / "python/flightsrv")
    shutil.copytree(Path(__file__).with_name("programs"), folder / "programs")
    subprocess.run(["go", "build", "-o", folder, "./bench/delayline"], cwd=ROOT, check=True)


def launch() -> int:
    with tempfile.TemporaryDirectory(prefix="flightsrv-hosts-") as folder:
        install(Path(folder))
        command = [*ISOLATE, sys.executable, "-m", "hosts", *sys.argv[1:], "--inside", folder]
        with subprocess.Popen(command, start_new_session=True) as run:
            for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
                signal.signal(number, lambda *_: os.killpg(run.pid, signal.SIGINT))  # it reports, and exits
            return run.wait()


if __name__ == "__main__":
    options = parse()
    if not options.inside:
        sys.exit(launch())
    from .run import main

    main(options)
