"""Prints the seconds that PyTorch at its best takes for a token of GPT-2, for language_rows.cc.

The step is written by hand, keeps its keys and values in a static cache, is compiled, and is
replayed as one CUDA graph. The arguments are the length of the prompt and the tokens that follow.
"""

import statistics
import sys
import time

# Before the imports that are slow, or may not be installed.
if {"-h", "--help"} & set(sys.argv[1:]):
    print(__doc__)
    sys.exit()

import torch
from cuda_graph import captured
from torch.nn import functional

PROMPT, TOKENS = map(int, sys.argv[1:])
LAYERS, WIDTH, HEADS, WORDS, CAPACITY = 12, 768, 12, 50257, PROMPT + TOKENS
torch.set_default_device("cuda")
torch.set_grad_enabled(False)


def dense(inputs: int, outputs: int) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.randn(outputs, inputs) * 0.02, torch.randn(outputs) * 0.02


def norm() -> tuple[torch.Tensor, torch.Tensor]:
    return torch.ones(WIDTH), torch.zeros(WIDTH)


words, places = torch.randn(WORDS, WIDTH) * 0.02, torch.randn(1024, WIDTH) * 0.02
SHAPES = (WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)
layers = [[norm(), norm(), *(dense(*shape) for shape in SHAPES)] for _ in range(LAYERS)]
caches = [[torch.zeros(HEADS, CAPACITY, WIDTH // HEADS) for _ in "kv"] for _ in range(LAYERS)]
final, rows = norm(), torch.arange(CAPACITY)
token, position = torch.zeros(1, dtype=torch.long), torch.zeros(1, dtype=torch.long)


def step() -> None:
    x = words[token] + places[position]
    hidden = rows > position
    for (first, second, qkv, out, up, down), (keys, values) in zip(layers, caches, strict=True):
        mixed = functional.linear(functional.layer_norm(x, (WIDTH,), *first), *qkv)
        q, k, v = mixed.view(3, HEADS, 1, -1)
        keys[:, position], values[:, position] = k, v
        scores = ((q * keys).sum(-1) / 8).masked_fill(hidden, -torch.inf)
        mixed = (scores.softmax(-1)[..., None] * values).sum(1).view(1, WIDTH)
        x = x + functional.linear(mixed, *out)
        inner = functional.linear(functional.layer_norm(x, (WIDTH,), *second), *up)
        x = x + functional.linear(functional.gelu(inner, approximate="tanh"), *down)
    token.copy_(functional.linear(functional.layer_norm(x, (WIDTH,), *final), words).argmax(-1))
    position.add_(1)


# With this tuning, products of one row become kernels that fuse with their neighbours.
compiled = torch.compile(step, fullgraph=True, options={"coordinate_descent_tuning": True})
graph = captured(compiled)
samples = []
for _ in range(11):
    position.fill_(PROMPT)
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(TOKENS):
        graph.replay()
        token.item()
    samples.append((time.perf_counter() - start) / TOKENS)
print(statistics.median(samples))
