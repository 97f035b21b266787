"""Draws the loaders' rates as an SVG, with a panel of bars for each workload."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

COLUMNS, PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, LINE, MARGIN = 2, 430, 150, 200, 20, 16

# The chart has its own background, because it sees only the browser's theme, and the page's may differ.
STYLE = """
text { font: 12px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.page { fill: #ffffff } .ours { fill: #0969da } .peer { fill: #8c959f }
.title { font-size: 14px; font-weight: 600 } .missed { fill: #cf222e; font-weight: 600 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .ours { fill: #4493f8 } .missed { fill: #ff7b72 }
}
"""


@dataclass(frozen=True)
class Panel:
    title: str
    rates: dict[str, float]
    verdicts: list[str]

    @property
    def height(self) -> int:
        return (len(self.rates) + len(self.verdicts) + 2) * LINE


def text(x: float, y: float, words: str, kind: str = "plain", anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y + 14:.0f}" class="{kind}" text-anchor="{anchor}">{escape(words)}</text>'


def draw_panel(panel: Panel, x: int, y: int) -> Iterator[str]:
    yield text(x, y, panel.title, "title")
    for label, rate in panel.rates.items():
        y += LINE
        width = max(1, BAR_WIDTH * rate / max(panel.rates.values()))
        kind = "ours" if label.startswith("flightsrv") else "peer"
        yield text(x + LABEL_WIDTH - 8, y, label, anchor="end")
        yield f'<rect x="{x + LABEL_WIDTH}" y="{y + 3}" width="{width:.1f}" height="14" class="{kind}"/>'
        yield text(x + LABEL_WIDTH + width + 6, y, f"{rate / 1000:,.0f}")
    for verdict in panel.verdicts:
        y += LINE
        yield text(x, y + 2, verdict, "missed" if "MISSED" in verdict else "plain")


def draw(title: str, panels: Sequence[Panel]) -> str:
    shapes, y = [text(MARGIN, MARGIN, title)], MARGIN + 3 * LINE // 2
    for first in range(0, len(panels), COLUMNS):
        row = panels[first : first + COLUMNS]
        for column, panel in enumerate(row):
            shapes += draw_panel(panel, MARGIN + column * PANEL_WIDTH, y)
        y += max(panel.height for panel in row)
    size = f'width="{COLUMNS * PANEL_WIDTH + MARGIN}" height="{y}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {COLUMNS * PANEL_WIDTH + MARGIN} {y}">'
    page = f'<rect {size} rx="6" class="page"/>'
    return "\n".join([head, f"<title>{escape(title)}</title>", f"<style>{STYLE}</style>", page, *shapes, "</svg>\n"])
