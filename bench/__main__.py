"""Times flightsrv beside its rivals: loaders, images, clients, conversions, plans, crowds, and large data."""

import argparse
import signal
from collections.abc import Callable
from pathlib import Path

from bench import (
    audio_video,
    beyond,
    conversion,
    crowd,
    features,
    felt,
    go_client,
    images,
    loaders,
    memory,
    plans,
    remote,
    report,
    stock_client,
    storage,
    tabular,
    tenfold,
    text,
    tokens,
    trainers,
)
from bench.contenders import CONTENDERS
from bench.scale import deletion, groups, manifest, order, outages, packing, reuse
from bench.workloads import WORKLOADS, Workload

ALL, NUMERIC = tuple(WORKLOADS), ("dense", "tabular", "tokens")

LOADER_PARTS = ("loaders", "felt")
# The parts that run for each of some workloads.
PARTS: dict[str, tuple[Callable[[Workload, int], None], tuple[str, ...]]] = {
    "trainers": (trainers.measure, NUMERIC),
    "server": (stock_client.measure, ALL),
    "remote": (remote.measure, NUMERIC),
    "conversion": (conversion.measure, ALL),
    "tabular": (tabular.measure, ("tabular",)),
    "tenfold": (tenfold.measure, NUMERIC),
    "go": (go_client.measure, NUMERIC),
    "storage": (storage.measure, NUMERIC),
    "crowd": (crowd.measure, NUMERIC),
}
OTHERS: dict[str, Callable[[int], None]] = {
    "images": images.measure,
    "features": features.measure,
    "text": text.measure,
    "tokenize": tokens.measure,
    "audio-video": audio_video.measure,
    "scale": lambda _: text.scale(),
    "stages": plans.measure_stages,
    "planning": plans.measure_planning,
    "beyond": lambda _: beyond.measure(),
    "many-files": groups.measure,
    "reuse": lambda _: reuse.measure(),
    "deletion": lambda _: deletion.measure(),
    "manifest": lambda _: manifest.measure(),
    "large-plans": lambda _: packing.measure(),
    "order": lambda _: order.measure(),
    "outages": lambda _: outages.measure(),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS, action="append", help="run this workload; repeatable")
    known = [*LOADER_PARTS, *PARTS, *OTHERS]
    parser.add_argument("--part", choices=known, action="append", help="run this comparison; repeatable")
    parser.add_argument("--loader", choices=CONTENDERS, action="append", help="time this loader; repeatable")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--chart", type=Path, help="write the loaders' figures to this SVG file")
    args = parser.parse_args()
    parts = args.part or known
    if args.rounds < 1:
        parser.error(f"--rounds must be at least 1, not {args.rounds}")
    if args.chart and "loaders" not in parts:
        parser.error("--chart draws the loaders; add --part loaders")
    if args.chart and not args.chart.parent.is_dir():
        parser.error(f"--chart: {args.chart.parent} is not a directory")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the processes that were started are ended
    memory.keep_freed()
    print(report.hardware())
    print(report.versions())
    print(f"Medians of {args.rounds} interleaved rounds, and their ranges", flush=True)
    contenders = [contender for key, contender in CONTENDERS.items() if key in (args.loader or CONTENDERS)]
    if "loaders" in parts:
        loaders.measure([WORKLOADS[name] for name in args.only or ALL], contenders, args.rounds, args.chart)
    if "felt" in parts:
        for name in filter(NUMERIC.__contains__, args.only or ["dense"]):
            felt.measure(WORKLOADS[name], contenders, args.rounds)
    for part in filter(PARTS.__contains__, parts):
        measure, suited = PARTS[part]
        for name in filter(suited.__contains__, args.only or ALL):
            measure(WORKLOADS[name], args.rounds)
    for part in filter(OTHERS.__contains__, parts):
        OTHERS[part](args.rounds)


if __name__ == "__main__":
    main()
