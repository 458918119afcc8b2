"""Prints the seconds that PyTorch takes for the rows of ops_rows.cc, in their order."""

import statistics
import sys
import time
from collections.abc import Callable

# Before the imports that are slow, or may not be installed.
if {"-h", "--help"} & set(sys.argv[1:]):
    print(__doc__)
    sys.exit()

import torch
from cuda_graph import captured


def report(count: int, work: Callable[[], object]) -> None:
    samples = []
    for _ in range(12):
        start = time.perf_counter()
        for _ in range(count):
            work()
        torch.cuda.synchronize()
        samples.append((time.perf_counter() - start) / count)
    print(statistics.median(samples[1:]), flush=True)


def step_as_a_graph() -> Callable[[], object]:
    layers = torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10)
    network = torch.nn.Sequential(*layers).cuda()
    optimiser = torch.optim.SGD(network.parameters(), lr=0.01)
    batch, labels = torch.rand(64, 64, device="cuda"), torch.full((64,), 3, device="cuda")

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(batch), labels).backward()
        optimiser.step()

    graph = captured(step)
    # The graph holds only addresses, so the default argument keeps the tensors alive.
    return lambda kept=(network, batch, labels): graph.replay()  # type: ignore[misc]


a, b, c, out = (torch.rand(16384, 4096, device="cuda") for _ in range(4))
report(20, lambda: out.add_(a, alpha=0.5))
report(20, a.sum)
report(20, lambda: torch.softmax(a, -1))
fused = torch.compile(lambda a, b, c: torch.tanh(a * b + c) * 2)
report(20, lambda: fused(a, b, c))
report(200, step_as_a_graph())
