"""Draw the README's chart from the table of exact fits in docs/benchmarks.md: `python -m benchmarks.chart`."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"

table = (DOCS / "benchmarks.md").read_text().partition("## Exact fits")[2].partition("\n## ")[0]
rows = re.findall(r"^\| (\w+) \| ([\d, x]+) \| [\d.]+ \| (.+?) \| [\d.]+ \| ([\d.]+)x", table, re.MULTILINE)
figure = Figure((7.5, 3.2), layout="constrained")
ax = figure.add_subplot()
bars = ax.barh([f"{name}, {shape}" for name, shape, *_ in rows], [float(row[3]) for row in rows], color="#0072B2")
ax.bar_label(bars, [f"{ratio}x {peer}" for *_, peer, ratio in rows], padding=4, fontsize="small")
ax.set(xlabel="times faster than the fastest peer", xlim=(0, 40))
ax.invert_yaxis()
ax.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "images/speed.png", dpi=110)
