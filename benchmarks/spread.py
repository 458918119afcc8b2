"""How much a benchmark's ratio varies between its samples."""

import statistics


def spread_of(samples: list[tuple[float, float]]) -> float:
    """Half the interquartile range of the pairs' ratios, over their median."""
    low, middle, high = statistics.quantiles((a / b for a, b in samples), method="inclusive")
    return (high - low) / 2 / middle
