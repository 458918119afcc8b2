"""Prints the seconds that eager PyTorch takes for each line of FERRY_CASES, as cases.cc names them.

usage: baselines.py DEVICE THREADS

Where PyTorch has several calls for the work, the fastest counts.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

# Before the imports that are slow, or may not be installed.
if {"-h", "--help"} & set(sys.argv[1:]):
    print(__doc__)
    sys.exit()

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


def time_images(operation: str, random: Callable[..., torch.Tensor], sizes: list[int]) -> float:
    def images(*shape: int) -> torch.Tensor:
        order = torch.channels_last if sizes[3] else torch.contiguous_format
        return random(*shape).contiguous(memory_format=order)

    batch, channels, side = sizes[:3]
    x, is_gradient = images(batch, channels, side, side), operation.endswith("gradient")
    aten = torch.ops.aten
    if operation.startswith("convolution"):
        window, stride, outputs, groups, dilation, tf32 = sizes[4:]
        torch.backends.cudnn.allow_tf32 = tf32 == 1
        weights, bias = images(outputs, channels // groups, window, window), random(outputs)
        steps = [stride] * 2, [window // 2 * dilation] * 2, [dilation] * 2
        forward = partial(torch.conv2d, x, weights, bias, *steps, groups)
        if not is_gradient:
            return seconds(forward)
        given = images(*forward().shape), x, weights, [outputs], *steps, False, [0, 0], groups
        return seconds(partial(aten.convolution_backward.default, *given, [True] * 3))
    if "pool" in operation:
        is_maximum, is_whole = operation.startswith("max"), sizes[4] == 0
        window = sizes[4] or side
        steps = [window] * 2, [sizes[5] or side] * 2, [0 if is_whole else (window - 1) // 2] * 2
        y, places = aten.max_pool2d_with_indices(x, *steps)
        calls: list[Work]
        if is_gradient and is_maximum:
            backward = aten.max_pool2d_with_indices_backward.default
            calls = [partial(backward, y, x, *steps, [1, 1], False, places)]
        elif is_gradient:
            calls = [partial(aten.avg_pool2d_backward.default, y, x, *steps, False, True, None)]
            if is_whole:
                dx = torch.empty_like(x)
                calls.append(partial(torch.div, y.expand_as(x), side * side, out=dx))
        else:
            calls = [partial(torch.max_pool2d if is_maximum else functional.avg_pool2d, x, *steps)]
            if is_whole:
                calls.append(partial(x.amax if is_maximum else x.mean, (2, 3)))
        return min(seconds(call) for call in calls)
    dy = images(*x.shape)
    if operation.startswith("local_response"):
        if DEVICE == "cpu":  # Which has no kernel for bfloat16.
            x, dy = x.float(), dy.float()
        if not is_gradient:
            return seconds(partial(functional.local_response_norm, x, 5))
        with torch.inference_mode(False):
            x = x.clone().requires_grad_()
            y = functional.local_response_norm(x, 5)
            return seconds(partial(torch.autograd.grad, y, x, dy.clone(), retain_graph=True))
    gain, bias, mean, variance = (torch.rand(channels, device=DEVICE) + 0.5 for _ in range(4))
    times = []
    for uses_cudnn in True, False:
        options = gain, bias, mean, variance, operation != "batch_norm_inference", 0.1, 1e-5
        call: Work = partial(torch.batch_norm, x, *options, uses_cudnn)
        if is_gradient:
            _, *saved, reserve, way = torch._batch_norm_impl_index(x, *options, uses_cudnn)
            known = way, x, dy, gain, mean, variance, *saved, True, 1e-5, [True] * 3, reserve
            call = partial(aten._batch_norm_impl_index_backward.default, *known)
        with torch.backends.cudnn.flags(enabled=uses_cudnn):
            times.append(seconds(call))
    return min(times)


def time_recurrent(trains: bool, dtype: torch.dtype, sizes: list[int]) -> float:
    steps, batch, inputs, width, layers, directions, cell, tf32 = sizes
    torch.backends.cudnn.allow_tf32 = tf32 == 1
    relu = partial(torch.nn.RNN, nonlinearity="relu")
    kinds: list[Callable[..., torch.nn.Module]] = [relu, torch.nn.RNN, torch.nn.LSTM, torch.nn.GRU]
    network = kinds[cell](inputs, width, layers, bidirectional=directions == 2).to(DEVICE, dtype)
    x = torch.randn(steps, batch, inputs, dtype=dtype, device=DEVICE, requires_grad=trains)
    if not trains:
        with torch.inference_mode():
            return seconds(partial(network.eval(), x))
    dy, wanted = torch.randn_like(network(x)[0]), [x, *network.parameters()]
    return seconds(lambda: torch.autograd.grad(network(x)[0], wanted, dy))


def time_case(operation: str, dtype: torch.dtype, sizes: list[int]) -> float:
    def random(*shape: int) -> torch.Tensor:
        return torch.randn(shape, dtype=dtype, device=DEVICE)

    if operation == "attention":
        return time_attention(random, sizes)
    if operation.startswith(("convolution", "batch_norm", "local_response")) or "pool" in operation:
        return time_images(operation, random, sizes)
    if operation.startswith("recurrent"):
        with torch.inference_mode(False):
            return time_recurrent(operation != "recurrent", dtype, sizes)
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
    mask, squares, step = b > 0, c * c, torch.tensor(10.0, device=DEVICE)
    usual = {"lr": 1e-3, "weight_decay": 0, "maximize": False}
    of_sgd = {"momentum": 0.9, "nesterov": False, "is_first_step": False}
    of_adam = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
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
        "dropout": [lambda: torch.dropout(a, 0.25, True)],
        "dropout_gradient": [lambda: aten.native_dropout_backward.default(a, mask, 4 / 3)],
        "embedding_gradient": [
            lambda: aten.embedding_dense_backward.default(a, ids, rows, -1, False),
            lambda: y.zero_().index_add_(0, ids, a),
        ],
        "sgd": [
            lambda: y.add_(torch.add(a, b, alpha=0.9, out=b), alpha=-1e-3),
            lambda: torch._fused_sgd_([y], [a], [b], dampening=0, **usual, **of_sgd),
        ],
        "adam": [
            lambda: torch._fused_adam_([y], [a], [b], [squares], [], [step], **usual, **of_adam)
        ],
    }
    return min(seconds(call) for call in calls[operation])


torch.set_num_threads(int(sys.argv[2]))
torch.backends.cudnn.benchmark = True
# Or else it copies a recurrent layer's weights at every call.
torch.backends.cudnn.CUDNN_TENSOR_DTYPES.add(torch.bfloat16)
with torch.inference_mode():
    for line in os.environ["FERRY_CASES"].splitlines():
        name, type_name, *numbers = line.split()
        print(time_case(name, getattr(torch, type_name), [int(x) for x in numbers]), flush=True)
