"""Captures a step of PyTorch in a CUDA graph, for the baseline scripts beside this module."""

from collections.abc import Callable

import torch


def captured(step: Callable[[], object]) -> torch.cuda.CUDAGraph:
    """Runs `step` three times first, so that no compiling or first allocation is captured."""
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        for _ in range(3):
            step()
        torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph
