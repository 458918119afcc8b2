"""Draws the tutorial's last steps on two devices, from the file that FERRY_TRACE wrote."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

STEPS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    events = json.loads(options.trace.read_text())
    devices = {
        event["pid"]: event["args"]["name"].removesuffix(" streams")
        for event in events
        if event["name"] == "process_name" and event["args"]["name"].endswith(" streams")
    }
    work = [event for event in events if event["ph"] == "X" and event["pid"] in devices]
    # The device that was used last of all is used only in that part of the tutorial.
    kernels = [event for event in work if event["pid"] == max(devices) and event["cat"] == "launch"]
    begin, end = sorted(event["ts"] for event in kernels)[-STEPS - 2 :: STEPS]

    lanes: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for event in work:
        if event["ts"] + event["dur"] > begin and event["ts"] < end:
            what = event["args"].get("route", "kernel").replace("->", "to")
            lane = lanes.setdefault((devices[event["pid"]], what), [])
            lane.append((event["ts"] - begin, event["dur"]))

    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(8, 2.8), layout="constrained")
    order = sorted(lanes)
    for row, (device, what) in enumerate(order):
        colour = "C0" if what == "kernel" else "C1"
        axes.broken_barh(lanes[device, what], (row - 0.35, 0.7), color=colour)
    labels = [f"relax on {on}" if what == "kernel" else f"copy {what}" for on, what in order]
    axes.set_yticks(range(len(order)), labels)
    axes.invert_yaxis()
    axes.set(xlabel="µs", xlim=(0, end - begin))
    figure.savefig(options.picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
