"""Draws bandwidth against size.

usage: compare --json | chart.py OUT.svg
"""

import json
import sys

# Before the imports that are slow, or may not be installed.
if {"-h", "--help"} & set(sys.argv[1:]):
    print(__doc__)
    sys.exit()

import matplotlib.pyplot as plt


def main(path: str) -> None:
    results = json.load(sys.stdin)
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for way, style in [("up", "-"), ("down", "--")]:
        rows = [row for row in results["rows"] if row["name"].startswith(f"size/{way}/")]
        sizes = [int(row["name"].rpartition("/")[2]) for row in rows]
        for side, label, colour in [("ferry", "Ferry", "C0"), ("baseline", "pageable copy", "C1")]:
            rates = [size / row[side] / 1e9 for size, row in zip(sizes, rows, strict=True)]
            axes.plot(sizes, rates, style, color=colour, label=f"{label}, {way}")
        pinned = next(row for row in results["rows"] if row["name"] == f"transfer/repeated_{way}")
        rate = 2**28 / pinned["baseline"] / 1e9
        axes.axhline(rate, ls=style, color="grey", lw=1, label=f"pinned copy of 256 MiB, {way}")
    axes.set_xscale("log", base=2)
    axes.set_xticks([4, 2**10, 2**20, 2**30], ["4 B", "1 KiB", "1 MiB", "1 GiB"])
    axes.set(ylabel="GB/s", title=results["hardware"])
    axes.legend(loc="center left")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(sys.argv[1])
