"""Records what PyTorch gives for each layer and its gradients, for pytorch_test.cc.

With no options this writes layers.safetensors, which the tests always use. For more and larger
cases, run it with `--out FILE --each 10 --scale 6`, and the tests with FERRY_PYTORCH_LAYERS=FILE.

A case's tensors are named "CASE/NAME", and its metadata is the layer and its options. Inputs are
exact in every floating-point type. "dy" is the given gradient of y, and "dx" the result for x.
"""

import argparse
import random
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn import functional

Tensors = dict[str, torch.Tensor]
# The options, the inputs, and what computes the outputs.
Case = tuple[list[float], Tensors, Callable[[], Tensors]]


def values(*shape: int, unit: float = 1 / 32) -> torch.Tensor:
    return (torch.randint(-64, 65, shape).double() * unit).requires_grad_()


def size(scale: int, most: int = 3) -> int:
    """In a large case, half are multiples of 8, which libraries have other kernels for."""
    count = random.randint(1, most * scale)
    return (count + 7) // 8 * 8 if scale > 1 and random.random() < 0.5 else count


def pair(low: int, high: int) -> list[int]:
    return [random.randint(low, high), random.randint(low, high)]


def convolution(i: int, scale: int) -> Case:
    groups = [1, 2, size(scale) + 2, 1][i % 4]
    inputs, outputs = (1, random.randint(1, 2)) if i % 4 == 2 else (size(scale), size(scale) + 3)
    taps, stride, padding, dilation = pair(1, 3), pair(1, 3), pair(0, 2), pair(1, 2)
    sides = [(t - 1) * d + size(scale) for t, d in zip(taps, dilation, strict=True)]
    t = {
        "x": values(size(min(scale, 2), 2), groups * inputs, *sides),
        "weights": values(groups * outputs, inputs, *taps),
    }
    if i % 3 != 2:
        t["bias"] = values(groups * outputs)

    def run() -> Tensors:
        y = functional.conv2d(
            t["x"], t["weights"], t.get("bias"), stride, padding, dilation, groups
        )
        return {"y": y}

    return [*stride, *padding, *dilation, groups], t, run


def pool(i: int, scale: int, is_maximum: bool) -> Case:
    taps, stride = pair(2, 4), pair(1, 3)
    padding = [random.randint(0, t // 2) for t in taps]
    x = values(2, size(scale), *(t + size(scale, 4) for t in taps), unit=1)
    x = (x / 16).round().detach().requires_grad_()  # So that many are equal.
    round_up, count_padding = i % 2 == 1, i % 4 < 2
    if i % 5 == 4:
        whole = functional.adaptive_max_pool2d if is_maximum else functional.adaptive_avg_pool2d
        return [0] * 8, {"x": x}, lambda: {"y": whole(x, 1)}

    def run() -> Tensors:
        if is_maximum:
            return {"y": functional.max_pool2d(x, taps, stride, padding, ceil_mode=round_up)}
        return {"y": functional.avg_pool2d(x, taps, stride, padding, round_up, count_padding)}

    return [*taps, *stride, *padding, round_up, count_padding], {"x": x}, run


def batch_norm(i: int, scale: int) -> Case:
    channels, training = size(scale) + 1, i % 3 != 1
    rest = [[size(scale), size(scale) + 1], [3, 2], [], [size(scale)]][i % 4]
    t = {name: values(channels) for name in ("gain", "bias")}
    t["x"] = values(size(scale) + 3, channels, *rest)
    t["mean"], t["variance"] = values(channels).detach(), values(channels).detach().abs() + 0.25

    def run() -> Tensors:
        mean, variance = t["mean"].clone(), t["variance"].clone()
        y = functional.batch_norm(
            t["x"], mean, variance, t["gain"], t["bias"], training, 0.25, 1e-3
        )
        return {"y": y, "new_mean": mean, "new_variance": variance}

    return [training, 0.25, 1e-3], t, run


def local_response_norm(i: int, scale: int) -> Case:
    x, count = values(2, size(scale) + 3, size(scale), size(scale)), [5, 2, 4, 1, 9][i % 5]
    return (
        [count, 0.5, 0.75, 2],
        {"x": x},
        lambda: {"y": functional.local_response_norm(x, count, 0.5, 0.75, 2)},
    )


def embedding(_: int, scale: int) -> Case:
    table = values(size(scale) + 2, size(scale))
    ids = torch.randint(len(table), (size(scale), 4))
    return [], {"table": table, "ids": ids}, lambda: {"y": functional.embedding(ids, table)}


def recurrent(i: int, scale: int, cell: int) -> Case:
    layers, both, has_biases = 1 + i % 2, i % 4 in (1, 2), i % 3 != 2
    inputs, width, batch = size(scale), size(scale, 2) + 1, size(scale, 2)
    kind = [torch.nn.RNN, torch.nn.RNN, torch.nn.LSTM, torch.nn.GRU][cell]
    more = {"nonlinearity": "relu"} if cell == 0 else {}
    network = kind(inputs, width, layers, bias=has_biases, bidirectional=both, **more).double()
    t = {"x": values(size(scale) + (i % 5 != 4), batch, inputs)}
    for index, weights in enumerate(network.all_weights):
        for name, weight in zip(("input", "hidden", "ib", "hb"), weights, strict=False):
            weight.data.copy_(values(*weight.shape, unit=1 / 128 if scale == 1 else 1 / 512))
            t[f"{name}{index}"] = weight
    states = [] if i % 3 == 0 else ["h", "c"] if cell == 2 else ["h"]
    t |= {name: values(layers * (1 + both), batch, width) for name in states}

    def run() -> Tensors:
        y, last = network(t["x"], (t["h"], t["c"]) if "c" in t else t.get("h"))
        return {"y": y} | (
            {"last_h": last[0], "last_c": last[1]} if cell == 2 else {"last_h": last}
        )

    return [cell, both], t, run


def optimiser(i: int, scale: int, is_adam: bool) -> Case:
    shape, decay, other = (size(scale), 3), [0, 0.125][i % 2], i % 4 >= 2
    t = {name: values(*shape).detach() for name in ("x", "slope0", "slope1", "slope2")}

    def run() -> Tensors:
        x = t["x"].clone()
        if is_adam:
            adam = torch.optim.AdamW if other else torch.optim.Adam
            steps: torch.optim.Optimizer = adam([x], 0.25, weight_decay=decay)
        else:
            steps = torch.optim.SGD([x], 0.25, 0.9, weight_decay=decay, nesterov=other)
        for step in range(3):
            x.grad = t[f"slope{step}"].clone()
            steps.step()
        return {"y": x}

    return [0.25, decay, other], t, run


LAYERS: list[tuple[str, Callable[[int, int], Case]]] = [
    ("convolution", convolution),
    ("max_pool", lambda i, scale: pool(i, scale, True)),
    ("average_pool", lambda i, scale: pool(i, scale, False)),
    ("batch_norm", batch_norm),
    ("local_response_norm", local_response_norm),
    ("embedding", embedding),
    ("recurrent", lambda i, scale: recurrent(i, scale, 0)),
    ("recurrent", lambda i, scale: recurrent(i + 1, scale, 1)),
    ("recurrent", lambda i, scale: recurrent(i, scale, 2)),
    ("recurrent", lambda i, scale: recurrent(i + 1, scale, 3)),
    ("sgd", lambda i, scale: optimiser(i, scale, False)),
    ("adam", lambda i, scale: optimiser(i, scale, True)),
]


def record(inputs: Tensors, run: Callable[[], Tensors]) -> Tensors:
    outputs = run()
    given = {name: values(*y.shape) for name, y in outputs.items() if y.requires_grad}
    if given:
        torch.autograd.backward([outputs[name] for name in given], list(given.values()))
    inputs = inputs | {"d" + name: dy for name, dy in given.items()}
    outputs |= {"d" + name: x.grad for name, x in inputs.items() if x.grad is not None}
    return outputs | {name: x.half() if x.is_floating_point() else x for name, x in inputs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default=Path(__file__).with_name("layers.safetensors"))
    parser.add_argument("--each", type=int, default=5)
    parser.add_argument("--scale", type=int, default=1)
    arguments = parser.parse_args()
    random.seed(1)
    torch.manual_seed(1)
    tensors: Tensors = {}
    metadata: dict[str, str] = {}
    for layer, draw in LAYERS:
        for i in range(arguments.each):
            options, inputs, run = draw(i, arguments.scale)
            case = str(len(metadata))
            metadata[case] = " ".join([layer, *(str(float(option)) for option in options)])
            for name, x in record(inputs, run).items():
                tensors[f"{case}/{name}"] = x.detach().contiguous().clone()
    save_file(tensors, arguments.out, metadata)


if __name__ == "__main__":
    main()
