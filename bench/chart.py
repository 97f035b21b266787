"""Draws the loaders' rates as an SVG: a line for each loader, and a column of bars for each workload."""

from collections.abc import Iterator
from html import escape

from bench import report
from bench.contenders import LIBRARIES, in_ram, ours
from bench.contenders.contender import DENSE, PADDED, TABULAR, Case

MARGIN, LABEL_WIDTH, COLUMN_WIDTH, BAR_WIDTH, LINE = 20, 190, 225, 155, 22

COLUMNS = {
    DENSE: ("Dense arrays", "784 floats a row"),
    TABULAR: ("A table", "41 columns of numbers"),
    PADDED: ("Tokens, padded", "About 340 a row"),
}
GROUPS = {
    "flightsrv": [ours.READER, ours.GRPC],
    "Libraries that shuffle all rows": [library for library in LIBRARIES if library.shuffles_all],
    "Libraries that shuffle in part": [library for library in LIBRARIES if not library.shuffles_all],
    "The whole table in RAM": [in_ram.NUMPY, in_ram.TUNED_NUMPY],
}
LABELS = {
    ours.READER.key: "Shared memory (default)",
    ours.GRPC.key: "Over gRPC",
    in_ram.NUMPY.key: "NumPy",
    in_ram.TUNED_NUMPY.key: "NumPy, tuned",
}

# The chart has its own background, because it sees only the browser's theme, and the page's may differ.
STYLE = """
text { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.page { fill: #ffffff } .ours { fill: #0969da } .peer { fill: #8c959f } .rule { fill: #d1d9e0 }
.title { font-size: 17px; font-weight: 600 } .heading { font-weight: 600 } .note { font-size: 12px; fill: #59636e }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .ours { fill: #4493f8 } .rule { fill: #3d444d } .note { fill: #9198a1 }
}
"""

Rates = dict[Case, dict[str, float]]  # and then by the loader's key


def text(x: float, y: float, words: str, kind: str = "plain") -> str:
    return f'<text x="{x:.0f}" y="{y + 15:.0f}" class="{kind}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, kind: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{height}" class="{kind}"/>'


def bars(rates: Rates, key: str, y: int) -> Iterator[str]:
    drawn = [contender.key for group in GROUPS.values() for contender in group]
    for column, found in enumerate(rates.values()):
        x = MARGIN + LABEL_WIDTH + column * COLUMN_WIDTH
        width = max(1, BAR_WIDTH * found[key] / max(found.get(other, 0) for other in drawn))
        yield box(x, y + 3, width, 15, "ours" if key in (ours.READER.key, ours.GRPC.key) else "peer")
        yield text(x + width + 6, y, report.figure(found[key] / 1000))


def draw(measured: Rates, hardware: str) -> str:
    rates = {case: measured[case] for case in COLUMNS if case in measured}
    title, width = "Shuffled batches, in thousands of rows a second", 2 * MARGIN + LABEL_WIDTH + 3 * COLUMN_WIDTH
    note = f"Longer is faster. Each column has its own scale. Measured on {hardware}."
    shapes, y = (
        [text(MARGIN, MARGIN, title, "title"), text(MARGIN, MARGIN + LINE, note, "note")],
        MARGIN + 5 * LINE // 2,
    )
    for column, case in enumerate(rates):
        x, (heading, detail) = MARGIN + LABEL_WIDTH + column * COLUMN_WIDTH, COLUMNS[case]
        shapes += [text(x, y, heading, "heading"), text(x, y + 17, detail, "note")]
    y += 2 * LINE
    for heading, group in GROUPS.items():
        timed = [one for one in group if rates and all(one.key in found for found in rates.values())]
        if not timed:
            continue
        shapes += [box(MARGIN, y, width - 2 * MARGIN, 1, "rule"), text(MARGIN, y + 5, heading, "heading")]
        y += LINE + 5
        for one in sorted(timed, key=lambda one: -next(iter(rates.values()))[one.key] * (one in LIBRARIES)):
            shapes += [text(MARGIN + 12, y, LABELS.get(one.key, one.name)), *bars(rates, one.key, y)]
            y += LINE
        y += 7
    size = f'width="{width}" height="{y + MARGIN // 2}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {y + MARGIN // 2}">'
    page = f'<rect {size} rx="6" class="page"/>'
    return "\n".join([head, f"<title>{escape(title)}</title>", f"<style>{STYLE}</style>", page, *shapes, "</svg>\n"])
