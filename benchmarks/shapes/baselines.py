"""Prints the seconds that eager PyTorch takes for each line of FERRY_CASES, as cases.cc names them.

Where PyTorch has several calls for the work, the fastest counts.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Work = Callable[[], object]
DEVICE = sys.argv[1]


def seconds(work: Work) -> float:
    """By the method of main.cc."""

    def sample(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            work()
        if DEVICE != "cpu":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    sample(2)
    count = max(1, min(200, int(0.004 / sample(2))))
    return statistics.median(sample(count) for _ in range(5))


def time_attention(random: Callable[..., torch.Tensor], sizes: list[int]) -> float:
    heads, key_heads, queries, keys, depth = sizes
    q = random(1, heads, queries, depth)
    k, v = random(1, key_heads, keys, depth), random(1, key_heads, keys, depth)
    attend = partial(functional.scaled_dot_product_attention, is_causal=queries == keys)
    calls: list[Work] = [partial(attend, q, k, v, enable_gqa=heads != key_heads)]
    if queries != keys:  # With no mask, the heads of a group are simply more queries.
        calls.append(partial(attend, q.view(1, key_heads, -1, depth), k, v))
    elif heads != key_heads:  # The kernel for float32 has no groups.
        calls.append(
            lambda: attend(q, *(x.repeat_interleave(heads // key_heads, 1) for x in (k, v)))
        )
    times = [seconds(call) for call in calls]
    if DEVICE != "cpu" and q.dtype != torch.float32:
        with sdpa_kernel(
            [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION], set_priority=True
        ):
            times += [seconds(call) for call in calls]
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            times += [seconds(call) for call in calls]
    return min(times)


def time_case(operation: str, dtype: torch.dtype, sizes: list[int]) -> float:
    def random(*shape: int) -> torch.Tensor:
        return torch.randn(shape, dtype=dtype, device=DEVICE)

    if operation == "attention":
        return time_attention(random, sizes)
    rows, n = sizes[:2]
    if operation == "rotary":  # As transformers does it, with the tables made beforehand.
        x, cos, sin = random(rows, 8, n), random(rows, 1, n), random(rows, 1, n)
        low, high = x[..., : n // 2], x[..., n // 2 :]
        return seconds(lambda: (x * cos).addcmul_(torch.cat((-high, low), -1), sin))
    a = random(rows, n)
    if operation == "linear":
        return seconds(partial(functional.linear, a, random(sizes[2], n), random(sizes[2])))

    b, c, y, row, bias = random(rows, n), random(rows, n), random(rows, n), random(n), random(n)
    half, turned, across = y.half(), a.t(), y.view(n, rows)
    ids, labels = (torch.randint(below, (rows,), device=DEVICE) for below in (rows, n))
    parts = [random(rows, n // 2), random(rows, n - n // 2)]
    _, mean, scale = torch.native_layer_norm(a, [n], row, bias, 1e-5)
    aten = torch.ops.aten
    calls: dict[str, list[Work]] = {
        "formula": [lambda: torch.addcmul(c, a, b, out=y).tanh_()],
        "add_row": [lambda: torch.add(a, row, out=y)],
        "gelu": [
            lambda: functional.gelu(a, approximate="tanh"),
            lambda: functional.gelu(a, approximate="tanh", out=y),
        ],
        "cast": [lambda: half.copy_(a)],
        "transpose": [lambda: across.copy_(turned)],
        "uniform": [y.uniform_],
        "normal": [y.normal_],
        "sum": [a.sum],
        "sum_rows": [lambda: a.sum(1)],
        "mean_columns": [lambda: a.mean(0)],
        "max_rows": [lambda: a.amax(1)],
        "argmax_rows": [lambda: a.argmax(1)],
        "cumulative_sum": [lambda: torch.cumsum(a, 1, out=y)],
        "softmax": [lambda: torch.softmax(a, 1), lambda: torch.softmax(a, 1, out=y)],
        "softmax_gradient": [lambda: torch._softmax_backward_data(a, b, 1, dtype, grad_input=y)],
        "layer_norm": [lambda: torch.layer_norm(a, [n], row, bias)],
        "layer_norm_gradient": [
            lambda: aten.native_layer_norm_backward.default(
                b, a, [n], mean, scale, row, bias, [True] * 3
            )
        ],
        "rms_norm": [lambda: torch.rms_norm(a, [n], row, 1e-5)],
        "cross_entropy": [lambda: functional.cross_entropy(a, labels)],
        "embedding": [lambda: torch.index_select(a, 0, ids, out=y)],
        "scatter_add": [lambda: y.index_add_(0, ids, a)],
        "concatenate": [lambda: torch.cat(parts, 1, out=y)],
        "pad": [lambda: torch.constant_pad_nd(a, (1, 1))],
    }
    return min(seconds(call) for call in calls[operation])


torch.set_num_threads(int(sys.argv[2]))
with torch.inference_mode():
    for line in os.environ["FERRY_CASES"].splitlines():
        name, type_name, *numbers = line.split()
        print(time_case(name, getattr(torch, type_name), [int(x) for x in numbers]), flush=True)
