"""Prints the seconds that PyTorch takes for timm's ResNet-18, for resnet_rows.cc.

The arguments are the device, the threads, the batch, and a file to save the weights in. The first
figure is for the model as it is published, and the second for the model frozen by TorchScript,
which folds its normalisations and fuses its layers. Each is for the faster order of memory.
"""

import statistics
import sys
import time
from collections.abc import Callable

# Before the imports that are slow, or may not be installed.
if {"-h", "--help"} & set(sys.argv[1:]):
    print(__doc__)
    sys.exit()

import timm
import torch
from safetensors.torch import save_file

DEVICE, THREADS, BATCH, WEIGHTS = sys.argv[1:]


def seconds(network: Callable[[torch.Tensor], object], images: torch.Tensor) -> float:
    """On a GPU, of a replayed graph."""
    for _ in range(4):
        network(images)
    if DEVICE != "cpu":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            network(images)
    samples = []
    for _ in range(11):
        start = time.perf_counter()
        for _ in range(4):
            network(images) if DEVICE == "cpu" else graph.replay()
        if DEVICE != "cpu":
            torch.cuda.synchronize()
        samples.append((time.perf_counter() - start) / 4)
    return statistics.median(samples)


torch.set_num_threads(int(THREADS))
torch.backends.cudnn.benchmark = True
model = timm.create_model("resnet18", zero_init_last=False).eval()
save_file(model.state_dict(), WEIGHTS)
plain, frozen = [], []
with torch.no_grad():
    for order in torch.contiguous_format, torch.channels_last:
        model = model.to(DEVICE, memory_format=order)
        x = torch.randn(int(BATCH), 3, 224, 224, device=DEVICE).contiguous(memory_format=order)
        plain.append(seconds(model, x))
        frozen.append(seconds(torch.jit.optimize_for_inference(torch.jit.trace(model, x)), x))
print(min(plain), min(frozen))
