import ferry
import numpy as np
import pytest


def test_a_launch_works_on_the_present_contents(device):
    x, goal = ferry.zeros(4, device=device), ferry.arange(4.0)
    rate, kept = ferry.full((), 0.5), {}

    def step():
        gap = goal - x
        x[...] += gap * rate * np.array([1.0] * 4)
        kept["error"] = abs(goal - x).sum() * 2

    graph = ferry.Graph.capture(device, step)
    assert not x.any()
    graph.launch()
    before = kept["error"] + 0
    rate[...] = 1
    graph.launch(device.new_stream())
    assert (before.item(), kept["error"].item(), x.tolist()) == (6, 0, [0, 1, 2, 3])


def test_an_earlier_result_is_not_computed_again(device):
    x, y = ferry.ones(2, device=device), ferry.zeros(2, device=device)
    doubled = x * 2
    inner = ferry.Graph.capture(device, lambda: ferry.add(y, doubled, out=y))
    outer = ferry.Graph.capture(device, lambda: (inner.launch(), inner.launch()))
    x[...] = 100
    before = y + 1
    outer.launch()
    assert (before.tolist(), y.tolist()) == ([1, 1], [4, 4])


def test_a_failed_capture_leaves_the_tensors_as_they_were(own_sim):
    x, kept = ferry.ones(2, device=own_sim), []

    def step():
        x[...] = 5
        kept.append(x + 1)
        assert "[2]" in repr(x)
        x.numpy()

    with pytest.raises(ferry.InvalidArgumentError, match="capture"):
        ferry.Graph.capture(own_sim, step)
    with pytest.raises(ZeroDivisionError):
        ferry.Graph.capture(own_sim, lambda: 1 / 0)
    with pytest.raises(ferry.UninitializedError, match="capture"):
        kept[0].numpy()
    assert (x + 1).tolist() == [2, 2]


def test_temporaries_share_memory(own_sim):
    x = ferry.full((512, 512), 1 / 512, device=own_sim)

    def powers():
        y = x
        for _ in range(20):
            y = y @ x
        x[...] = y * 2

    ferry.Graph.capture(own_sim, powers).launch()
    assert x[0, 0].item() == 1 / 256 and own_sim.stats().peak_bytes <= 12 * x.nbytes


def test_nothing_is_frozen_unawares(device):
    rows, i, out = ferry.arange(6.0).reshape(3, 2), ferry.asarray(0), ferry.zeros(2)

    def step():
        total = ferry.asarray([10.0, 20.0])
        total += rows[i] + rows[[1, 0], 0]
        out[...] = total

    graph = ferry.Graph.capture(device, step)
    for n in range(3):
        i[...] = n
        graph.launch()
        assert out.tolist() == [12 + 2 * n, 21 + 2 * n]
    for read in (i.item, lambda: np.dot(out, out), lambda: out[out > 0]):
        with pytest.raises(ferry.InvalidArgumentError, match="to Python or NumPy"):
            ferry.Graph.capture(device, read)
