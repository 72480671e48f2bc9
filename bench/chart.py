"""Draws docs/performance.svg from the last results."""

import html
import json
import math

from bench.measure import RESULTS
from tests.support.site import ROOT

LEFT, WIDTH, ROW = 440, 380, 22
LOWEST, HIGHEST = 0.25, 64


def x_of(ratio: float) -> float:
    return LEFT + WIDTH * math.log(min(max(ratio, LOWEST), HIGHEST) / LOWEST) / math.log(HIGHEST / LOWEST)


def draw() -> None:
    results = json.loads(RESULTS.read_text())
    lines = {line: figures for line, figures in results.items() if figures.get("goal") and "our replay" not in line}
    height = ROW * len(lines) + 60
    parts = [f'<rect width="880" height="{height}" fill="white"/>']
    for ratio in (1, 2, 4, 8, 16, 32):
        parts.append(f'<path d="M{x_of(ratio):.0f} 10V{height - 44}" stroke="#ddd"/>')
        parts.append(f'<text x="{x_of(ratio):.0f}" y="{height - 30}" text-anchor="middle">{ratio}×</text>')
    for row, (line, figures) in enumerate(lines.items()):
        y, end, goal = 14 + ROW * row, x_of(figures["ratio"]), x_of(figures["goal"])
        colour = "#2a7f62" if figures["ratio"] >= figures["goal"] else "#c9822b"
        parts.append(f'<text x="{LEFT - 8}" y="{y + 12}" text-anchor="end">{html.escape(line)}</text>')
        parts.append(f'<rect x="{LEFT}" y="{y}" width="{end - LEFT:.0f}" height="15" fill="{colour}"/>')
        parts.append(f'<path d="M{goal:.0f} {y - 2}v19" stroke="black" stroke-width="2"/>')
        parts.append(f'<text x="{max(end, goal) + 6:.0f}" y="{y + 12}">{figures["ratio"]:.1f}×</text>')
    parts.append(f'<text x="{LEFT}" y="{height - 10}">Times as fast as the peer. A black mark is the goal.</text>')
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 {height}" font-family="sans-serif" font-size="12">'
    )
    (ROOT / "docs" / "performance.svg").write_text("\n".join([start, *parts, "</svg>\n"]))
