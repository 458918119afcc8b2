"""Times the Python module beside PyTorch and safetensors, on a GPU."""

import pathlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable

# Before the imports that are slow, or may not be installed.
if {"-h", "--help"} & set(sys.argv[1:]):
    print(__doc__)
    sys.exit()

import ferry
import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from spread import spread_of


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    kept = work()
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    del kept
    return elapsed


def compare(name: str, ours: Callable[[], object], theirs: Callable[[], object], goal: int) -> None:
    samples = [(seconds(ours), seconds(theirs)) for _ in range(6)][1:]
    a, b = (statistics.median(side) * 1e3 for side in zip(*samples, strict=True))
    ratio = f"{b / a:.2f} ± {spread_of(samples):.0%}"
    print(f"{name}: {a:.1f} ms, baseline {b:.1f} ms, {ratio} times as fast (target {goal})")


def main() -> None:
    gpu = ferry.open("cuda:0")
    array = np.ones(64 << 20, np.float32)
    compare(
        "python/numpy_to_torch",
        lambda: torch.from_dlpack(ferry.from_dlpack(array).read(gpu)),
        lambda: torch.from_numpy(array).cuda(),
        3,
    )
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder) / "model.safetensors"
        # As in a small transformer: 500 MB, in an embedding, matrices and vectors.
        sizes = [38_597_376] + [1_769_472, 589_824, 2_359_296, 2_359_296, *[1536] * 8] * 12
        safetensors.numpy.save_file({str(i): array[:size] for i, size in enumerate(sizes)}, path)
        compare(
            "python/safetensors",
            lambda: [x.read(gpu) for x in ferry.load_safetensors(path)[0].values()],
            lambda: safetensors.torch.load_file(path, device="cuda"),
            2,
        )


if __name__ == "__main__":
    main()
