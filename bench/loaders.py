"""Times shuffled NumPy batches from flightsrv, from other libraries, and from a table in the trainer's RAM."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from os import environ
from pathlib import Path

from bench import chart, entrant, report
from bench.contenders import CONTENDERS, IN_RAM, LIBRARIES, ours, ray
from bench.contenders.contender import CASES, DENSE, MAIN_CASES, PACKED, PADDED, TABULAR, Case, Contender
from bench.contenders.in_ram import NUMPY, PYARROW, TUNED_NUMPY, TUNED_PYARROW
from bench.race import Race, Result
from bench.workloads import Workload

# Whom flightsrv is held against: the fastest of each group.
RIVALS: dict[str, tuple[Sequence[Contender], dict[Case, float]]] = {
    "The best library": (LIBRARIES, dict.fromkeys(MAIN_CASES, 3)),
    "The best library that shuffles all rows": ([library for library in LIBRARIES if library.shuffles_all], {}),
    NUMPY.name: ([NUMPY], {DENSE: 1, PADDED: 1.5, PACKED: 1.5}),
    TUNED_NUMPY.name: ([TUNED_NUMPY], {TABULAR: 1.3}),
    "pyarrow in RAM, plain or tuned": ([PYARROW, TUNED_PYARROW], {}),
}

Results = dict[Case, dict[str, Result]]  # and then by the loader's key


def versions(contenders: Sequence[Contender]) -> str:
    """Fails with a remedy if a library is missing."""
    found = []
    for library in (contender for contender in contenders if contender in LIBRARIES and contender != ray.LOCAL):
        script = f"import importlib.metadata as m; print(m.version({library.package!r}), end='')"
        try:
            version = subprocess.check_output(
                [*library.python, "-c", script], env={**environ, **library.env}, text=True
            )
        except (OSError, subprocess.CalledProcessError):
            raise SystemExit(f"{library.name} cannot run; use make bench, or choose others with --loader") from None
        found.append(f"{library.name} {version}")
    return ", ".join(found)


def run(workload: Workload, contenders: Sequence[Contender], rounds: int) -> Iterator[tuple[Case, dict[str, Result]]]:
    cases = [case for case in CASES if case.workload == workload.name]
    able = [contender for contender in contenders if set(cases) & set(contender.cases)]
    with ExitStack() as stack:
        settings = [stack.enter_context(entrant.prepared(contender, workload)) for contender in able]
        entrants = [stack.enter_context(entrant.start(*pair)) for pair in zip(able, settings, strict=True)]
        for case in cases:
            if racing := [one for one in entrants if case in one.contender.cases]:
                print(f"Timing {case.title}", file=sys.stderr)
                race = Race(racing, case.layout)
                race.warm_up()
                yield case, race.run(rounds)


def shuffle(contender: Contender, results: Sequence[Result]) -> str:
    least, most = (f"{min(1, pick(result.mixing for result in results)):.0%}" for pick in (min, max))
    return f"{'Yes' if contender.shuffles_all else 'No'}: {least}" + f" to {most}" * (most != least)


def rate_range(result: Result) -> str:
    rates = [report.figure(rate / 1000) for rate in sorted(result.epoch_rates)]
    return f"{rates[0]} to {rates[-1]} ({len(rates)})" if rates else "No whole epoch"


def show_loaders(title: str, results: Results, cell: Callable[[Result], str], with_shuffle: bool = False) -> None:
    rows = []
    for key, contender in CONTENDERS.items():
        if own := [found[key] for found in results.values() if key in found]:
            cells = [cell(found[key]) if key in found else "" for found in results.values()]
            rows.append([contender.name, *[shuffle(contender, own)] * with_shuffle, *cells])
    report.table(title, ["Loader", *["Shuffles all rows"] * with_shuffle, *(case.title for case in results)], rows)


def against(found: dict[str, Result], rivals: Sequence[Contender], target: float | None) -> str:
    timed = [rival for rival in rivals if rival.key in found]
    if not timed or ours.READER.key not in found:
        return ""
    best = max(timed, key=lambda rival: found[rival.key].rate)
    notes = [best.name] * (best not in IN_RAM) + ([f"target {target:g}"] if target else [])
    ratio = report.marked(found[ours.READER.key].rate / found[best.key].rate, target)
    return f"{ratio} ({'; '.join(notes)})" if notes else ratio


def show(results: Results) -> None:
    show_loaders("Thousands of rows a second", results, lambda result: report.figure(result.rate / 1000), True)
    rows = [
        [label, *(against(found, rivals, targets.get(case)) for case, found in results.items())]
        for label, (rivals, targets) in RIVALS.items()
    ]
    header = ["Against", *(case.title for case in results)]
    report.table("flightsrv's rate as a multiple of others'", header, [row for row in rows if any(row[1:])])
    show_loaders("CPU seconds for a GB", results, lambda result: report.figure(result.cpu_per_gigabyte))
    show_loaders("The slowest and the fastest of whole epochs, and their number", results, rate_range)


def measure(workloads: Sequence[Workload], contenders: Sequence[Contender], rounds: int, svg: Path | None) -> None:
    print(versions(contenders), flush=True)
    found = dict(pair for workload in workloads for pair in run(workload, contenders, rounds))
    results = {case: found[case] for case in CASES if case in found}
    show(results)
    if svg:
        rates = {case: {key: result.rate for key, result in found.items()} for case, found in results.items()}
        svg.write_text(chart.draw(rates, report.hardware()))
