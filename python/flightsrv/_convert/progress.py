"""A line of progress on stderr."""

import sys
import time
from collections.abc import Iterable, Iterator

import pyarrow as pa

_REDRAW_SECONDS = 0.2


def is_watched() -> bool:
    """Reports whether a person sees stderr as it is written."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def track(batches: Iterable[pa.RecordBatch], verb: str, total: int | None, show: bool) -> Iterator[pa.RecordBatch]:
    if not show:
        yield from batches
        return
    rows, width, started, drawn = 0, 0, time.monotonic(), float("-inf")
    try:
        for batch in batches:
            yield batch
            rows += batch.num_rows
            if (now := time.monotonic()) - drawn >= _REDRAW_SECONDS or rows == total:
                of = f" of {total:,}" if total else ""
                line = f"{verb} {rows:,}{of} rows, {rows / max(now - started, 1e-3):,.0f} rows/s"
                print("\r" + line.ljust(width), end="", file=sys.stderr, flush=True)
                drawn, width = now, max(width, len(line))
    finally:
        if width:
            print("\r" + " " * width + "\r", end="", file=sys.stderr, flush=True)
