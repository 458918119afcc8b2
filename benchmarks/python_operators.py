"""Times Ferry's operators and its import beside PyTorch's and NumPy's, on a GPU."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

# Before the imports that are slow, or may not be installed.
if {"-h", "--help"} & set(sys.argv[1:]):
    print(__doc__)
    sys.exit()

import ferry
import torch
from spread import spread_of

# Ferry's statement, and PyTorch's quickest for the same. A formula that nobody uses would cost
# nothing, so each is computed.
SMALL = {
    "add": ("(a + b).compute()", "a + b"),
    "add_out": ("add(a, b, out=c)", "add(a, b, out=c)"),
    "in_place": ("c += a", "c += a"),
    "scalar": ("(a * 0.5).compute()", "a * 0.5"),
    "tanh": ("tanh(a).compute()", "tanh(a)"),
    "compare": ("(a > b).compute()", "a > b"),
    "broadcast": ("(a + row).compute()", "a + row"),
    "astype": ("a.astype('float16').compute()", "a.half()"),
    "assign": ("c[1:5] = row", "c[1:5] = row"),
    "sum": ("a.sum()", "a.sum()"),
    "mean_rows": ("a.mean(1)", "a.mean(1)"),
    "softmax": ("softmax(a, 1)", "softmax(a, 1)"),
    "matmul": ("a @ b", "a @ b"),
    "zeros": ("zeros_like(a)", "zeros_like(a)"),
}


def report(name: str, ours: Callable[[], float], theirs: Callable[[], float], goal: float) -> None:
    """Each function gives one sample, in seconds. They take turns, and the first two warm up."""
    samples = [(ours(), theirs()) for _ in range(17)][2:]
    a, b = (statistics.median(side) * 1e6 for side in zip(*samples, strict=True))
    ratio = f"{a / b:.2f} ± {spread_of(samples):.0%}"
    print(f"python/{name}: {a:.2f} us, baseline {b:.2f} us, {ratio} times its time (<= {goal})")


def timer(statement: str, names: dict[str, Any], count: int) -> Callable[[], float]:
    """Times `count` runs of a statement, up to the end of the card's work."""
    exec(f"def repeat(c, turns):\n    for _ in turns:\n        {statement}", names)
    repeat = names["repeat"]

    def sample() -> float:
        start = time.perf_counter()
        repeat(names["c"], range(count))
        torch.cuda.synchronize()  # It waits for every stream of the card.
        return (time.perf_counter() - start) / count

    return sample


def names_for(shape: tuple[int, ...]) -> tuple[dict[str, Any], dict[str, Any]]:
    theirs = {name: torch.randn(shape, device="cuda") for name in "abc"}
    theirs["row"] = torch.randn(shape[-1], device="cuda")
    ours = {name: ferry.asarray(x) for name, x in theirs.items()}
    return vars(ferry) | vars(ferry.ops) | ours, vars(torch) | theirs


def import_time(module: str) -> float:
    code = f"from time import perf_counter as now; s = now(); import {module}; print(now() - s)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def main() -> None:
    ours, theirs = names_for((32, 32))
    with torch.inference_mode():
        for name, (own, other) in SMALL.items():
            report(f"small/{name}", timer(own, ours, 2000), timer(other, theirs, 2000), 0.8)
    ours, theirs = names_for((64 << 20,))
    theirs["fused"] = torch.compile(lambda a, b, c: torch.tanh(a * b + c) * 2)
    own = "(tanh(a * b + c) * 2).compute()"
    report("fused", timer(own, ours, 50), timer("fused(a, b, c)", theirs, 50), 1.03)
    report("import", lambda: import_time("ferry"), lambda: import_time("numpy"), 1)


if __name__ == "__main__":
    main()
