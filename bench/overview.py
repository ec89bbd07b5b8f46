#!/usr/bin/env python3
"""Draws the README's chart from the two-thread figures in the manual's tables."""

import re
from itertools import takewhile
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"


def column(page: str, table: str, name: str) -> list[float]:
    """The last number of each cell under `name`, in the table whose head holds `table`."""
    lines = (DOCS / page).read_text().splitlines()
    start = next(i for i, line in enumerate(lines) if line.startswith("|") and table in line)
    head, _, *rows = (
        [cell.strip() for cell in line.split("|")] for line in takewhile(bool, lines[start:])
    )
    cells = [row[head.index(name)] for row in rows if row[1] != "Geometric mean"]
    return [float(re.findall(r"[\d.]+", cell)[-1]) for cell in cells]


def main() -> None:
    copies = [column("performance.md", "HPTT", name) for name in ("plait", "PyTorch", "NumPy")]
    leads = {
        "Copies, casts and fills\nPyTorch or NumPy": [
            own / max(peers) for own, *peers in zip(*copies, strict=True)
        ],
        "Arithmetic\nPyTorch or NumPy": column("performance.md", "plait, us", "Lead"),
        "Reading a prompt\nllama.cpp": column("model-speed.md", "Peak MB", "A prompt of 512"),
        "Decoding\nllama.cpp": column("model-speed.md", "Peak MB", "Decoding 128"),
        "ONNX models\nONNX Runtime": column("onnx.md", "Peak MB", "Lead"),
    }
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panel = figure.subplots()
    panel.axvline(1, color="#8a6d3b")
    for row, values in enumerate(leads.values()):
        mean = geometric_mean(values)
        panel.plot(values, [row] * len(values), "o", color="#1b6ca8", alpha=0.4)
        panel.plot(mean, row, "|", color="black", markersize=16, markeredgewidth=2)
        panel.annotate(
            f"{mean:.1f}x", (mean, row), (4, 7), textcoords="offset points", weight="bold"
        )
    panel.set_xscale("log")
    ticks = [0.5, 1, 2, 5, 10, 20, 50]
    panel.set_xticks(ticks, ["level" if tick == 1 else f"{tick}x" for tick in ticks])
    panel.set_yticks(range(len(leads)), [name.replace("\n", "\nbeside ") for name in leads])
    panel.set_ylim(len(leads) - 0.5, -0.7)
    panel.set_xlabel(
        "Speed over the faster peer's. A dot is a workload, a bar their geometric mean"
    )
    panel.set_title("Two threads of an AMD EPYC (Zen 3, AVX2)", fontsize=11)
    panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "overview.png", dpi=100)


if __name__ == "__main__":
    main()
