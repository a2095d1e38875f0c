"""Draw the ratios of the first table that `benchmarks.speed` printed into a Markdown file.

Usage: python -m benchmarks.chart TABLE.md OUT.svg
"""

import re
import sys
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.timing import save_figure


def parse_ratios(markdown: str) -> dict[str, float]:
    table = markdown.partition("| Work | ir-engine | Peer | Ratio |")[2].partition("\n\n")[0]
    rows = re.findall(r"^\| (\w[^|]*) \|.*\| ([\d.]+)x \|$", table, re.MULTILINE)
    return {task.replace("`", ""): float(ratio) for task, ratio in rows}


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    ratios = parse_ratios(Path(sys.argv[1]).read_text(encoding="utf-8"))
    figure = Figure(figsize=(7.2, 2.8), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(ratios), list(ratios.values())), fmt="%.1fx", padding=3)
    axes.axvline(1, color="black", linewidth=1, linestyle="--")
    axes.invert_yaxis()
    axes.set_xlabel("Times as fast as the fastest peer (dashed: equal)")
    axes.spines[["top", "right"]].set_visible(False)
    save_figure(figure, Path(sys.argv[2]))


if __name__ == "__main__":
    main()
