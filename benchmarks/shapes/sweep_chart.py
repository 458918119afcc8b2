"""Draws each case's ratio in sweeps, with a panel for each.

usage: sweep_chart.py OUT.svg TITLE MEAN_TARGET WORST_TARGET SWEEP.txt [TITLE ...]

SWEEP.txt is what `sweep` printed. A target of 0 is not drawn.
"""

import statistics
import sys
from pathlib import Path

# Before the imports that are slow, or may not be installed.
if {"-h", "--help"} & set(sys.argv[1:]):
    print(__doc__)
    sys.exit()

import matplotlib.pyplot as plt

LOWEST = 1 / 32
TYPES = [("float32", "C0", -0.17), ("bfloat16", "C1", 0.17)]


def cases_in(path: str) -> list[tuple[str, str, float]]:
    """The operation, type and ratio of each. The printed ratio has too few digits."""
    lines = [line.split() for line in Path(path).read_text().splitlines()[2:-1]]
    return [(words[0], words[1], float(words[-3]) / float(words[-2])) for words in lines]


def main(path: str, arguments: list[str]) -> None:
    panels = [arguments[i : i + 4] for i in range(0, len(arguments), 4)]
    operations = sorted({case[0] for panel in panels for case in cases_in(panel[3])})
    plt.rcParams.update({"svg.fonttype": "none", "font.size": 9})
    figure, grid = plt.subplots(
        1, len(panels), figsize=(10, 6.5), sharey=True, squeeze=False, layout="constrained"
    )
    for axes, (title, mean_target, worst_target, file) in zip(grid[0], panels, strict=True):
        cases = cases_in(file)
        for dtype, colour, shift in TYPES:
            own = [case for case in cases if case[1] == dtype]
            ratios = [max(ratio, LOWEST) for _, _, ratio in own]
            rows = [operations.index(name) + shift for name, _, _ in own]
            axes.plot(ratios, rows, ".", color=colour, label=dtype)
        mean = statistics.geometric_mean(case[2] for case in cases)
        axes.axvline(mean, color="black", lw=1, label="geometric mean")
        for target, style, label in [
            (mean_target, "--", "its"),
            (worst_target, ":", "each case's"),
        ]:
            if float(target) > 0:
                axes.axvline(float(target), color="C3", ls=style, lw=1, label=f"{label} target")
        axes.set_xscale("log", base=2)
        axes.set_xticks([LOWEST, 1 / 4, 1 / 2, 1, 2, 4], ["≤ 1/32", "1/4", "1/2", "1", "2", "4"])
        axes.set(title=title, xlabel="Ferry's time over the baseline's")
        axes.grid(axis="y", color="0.92")
    grid[0][0].set_yticks(range(len(operations)), operations)
    grid[0][0].invert_yaxis()
    figure.legend(*grid[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
