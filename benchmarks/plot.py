"""Draw the suite's ratios to the tuned peers, from two files that `suite.py --json` wrote.

python benchmarks/plot.py h100.json cpu.json docs/performance.png
"""

import json
import statistics
import sys
from pathlib import Path

from matplotlib.figure import Figure

PANELS = [
    ("H100, against tuned hypre or AmgX", "best tuned", 2.0),
    ("Two CPU cores, against tuned BoomerAMG", "BoomerAMG, tuned", 1.2),
]


def main(gpu: str, cpu: str, picture: str) -> None:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, path, (title, peer, target) in zip(panels, (gpu, cpu), PANELS, strict=True):
        runs = json.loads(Path(path).read_text())
        ratios = {name: run["peers"][peer] / run["total"] for name, run in runs.items()}
        ratios["geometric mean"] = statistics.geometric_mean(ratios.values())
        colours = ["#7fa8cc"] * len(runs) + ["#1f4e79"]
        bars = axes.barh(list(ratios), list(ratios.values()), color=colours)
        axes.bar_label(bars, fmt="%.2f", label_type="center", color="white", weight="bold")
        axes.axvline(1, color="black", linewidth=0.8, zorder=0, label="the peer")
        axes.axvline(target, color="grey", linestyle=":", zorder=0, label="goal for each system")
        axes.set(title=title, xlabel="times as fast, setup and solve")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    panels[1].legend(loc="lower right", frameon=False)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
