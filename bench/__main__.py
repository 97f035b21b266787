"""Times flightsrv beside its rivals: loaders, images, clients, conversions, plans, crowds, and large data."""

import argparse
from collections.abc import Callable
from pathlib import Path

from bench import (
    audio_video,
    beyond,
    chart,
    conversion,
    crowd,
    go_client,
    images,
    loaders,
    plans,
    report,
    stock_client,
    storage,
    tenfold,
    text,
    tokens,
    trainers,
    worker,
)
from bench.workloads import WORKLOADS, Workload

ALL, NUMERIC = tuple(WORKLOADS), ("dense", "tabular", "tokens")

# The parts that run for each of some workloads. One may return panels for the chart.
PARTS: dict[str, tuple[Callable[[Workload, int], list[chart.Panel] | None], tuple[str, ...]]] = {
    "loaders": (loaders.measure, ALL),
    "trainers": (trainers.measure, NUMERIC),
    "server": (stock_client.measure, ALL),
    "conversion": (conversion.measure, ALL),
    "tenfold": (tenfold.measure, NUMERIC),
    "go": (go_client.measure, NUMERIC),
    "storage": (storage.measure, NUMERIC),
    "crowd": (crowd.measure, NUMERIC),
}
OTHERS: dict[str, Callable[[int], None]] = {
    "images": images.measure,
    "text": text.measure,
    "tokenize": tokens.measure,
    "audio-video": audio_video.measure,
    "scale": lambda _: text.scale(),
    "stages": plans.measure_stages,
    "planning": plans.measure_planning,
    "beyond": lambda _: beyond.measure(),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS, action="append", help="run this workload; repeatable")
    parser.add_argument("--part", choices=[*PARTS, *OTHERS], action="append", help="run this comparison; repeatable")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--chart", type=Path, help="write the loaders' figures to this SVG file")
    args = parser.parse_args()
    parts = args.part or [*PARTS, *OTHERS]
    if args.rounds < 1:
        parser.error(f"--rounds must be at least 1, not {args.rounds}")
    if args.chart and "loaders" not in parts:
        parser.error("--chart draws the loaders; add --part loaders")
    if args.chart and not args.chart.parent.is_dir():
        parser.error(f"--chart: {args.chart.parent} is not a directory")

    print(report.hardware())
    print(report.versions() + (f"; {worker.lance_versions()}" if "loaders" in parts else ""))
    print(f"Medians of {args.rounds} interleaved rounds, and their ranges", flush=True)
    for part in filter(PARTS.__contains__, parts):
        measure, suited = PARTS[part]
        panels: list[chart.Panel] = []
        for name in filter(suited.__contains__, args.only or ALL):
            panels += measure(WORKLOADS[name], args.rounds) or []
        if panels and args.chart:
            title = f"Thousands of rows a second in a shuffled epoch, on {report.hardware()}"
            args.chart.write_text(chart.draw(title, panels))
    for part in filter(OTHERS.__contains__, parts):
        OTHERS[part](args.rounds)


if __name__ == "__main__":
    main()
