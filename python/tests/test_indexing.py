"""Indexing, assignment and rearranging against NumPy's, on drawn keys and shapes."""

import ferry
import numpy as np
import pytest
from drawing import TYPES, as_tensor, assert_agrees, cases, draw_array, draw_shape, pick


def draw_key(rng, shape, steps=(None, None, 1, 2, 3, 10, -1, -2)):
    def bound(extent):
        return None if rng.random() < 0.5 else int(rng.integers(-extent - 2, extent + 3))

    items = [
        pick(rng, [int, np.int64])(rng.integers(-n, n))
        if n and rng.random() < 0.3
        else slice(bound(n), bound(n), pick(rng, steps))
        for n in shape
    ]
    begin = rng.integers(len(items) + 1)
    end = rng.integers(begin, len(items) + 1)
    items = pick(rng, [items, items[:begin], [*items[:begin], ..., *items[end:]]])
    if rng.random() < 0.3:
        items.insert(rng.integers(len(items) + 1), None)
    return items[0] if len(items) == 1 else tuple(items)


def test_reading(device):
    for rng in cases(device, 1500):
        array = draw_array(rng, draw_shape(rng), pick(rng, TYPES))
        x = as_tensor(rng, array, device)
        for _ in range(2):
            key = draw_key(rng, array.shape)
            array, x = np.asarray(array[key]), x[key]
            assert_agrees(x, array, f"{key}")


@pytest.mark.parametrize("budget", [None, 2048])
def test_writing_through_views(device, budget):
    if budget and device.hardware.backend != "sim":
        pytest.skip("a budget of a few rows is for sim")
    device.set_memory_budget(budget)
    for rng in cases(device, 500):
        array = draw_array(rng, draw_shape(rng, least_axes=1), pick(rng, TYPES))
        x = ferry.asarray(array, device=device)
        for _ in range(4):
            outer = draw_key(rng, array.shape, (None, 2, 3))
            if not isinstance(array[outer], np.ndarray):
                continue
            key = draw_key(rng, array[outer].shape)
            shape = np.shape(array[outer][key])
            value = draw_array(rng, shape[rng.integers(len(shape) + 1) :], array.dtype)
            array[outer][key] = value
            x[outer][key] = pick(rng, [value, as_tensor(rng, value, pick(rng, [device, "cpu"]))])
            if rng.random() < 0.3:
                x[outer].read_write().release()
        assert_agrees(x, array)


def test_an_array_or_a_mask_among_the_indices(device):
    for rng in cases(device, 400):
        array = draw_array(rng, tuple(rng.integers(1, 5, rng.integers(1, 5))), pick(rng, TYPES))
        key = [pick(rng, [0, slice(None), slice(None, None, -1)]) for _ in array.shape]
        axis = rng.integers(array.ndim)
        extent = array.shape[axis]
        chosen = rng.integers(-extent, extent, draw_shape(rng, 2, 1))
        if rng.random() < 0.5:
            chosen = rng.random(array.shape[axis : axis + 2]) < 0.5
        after = key[axis + (chosen.ndim if chosen.dtype == bool else 1) :]
        x = as_tensor(rng, array, device)
        given = pick(rng, [chosen, ferry.asarray(chosen, device=device)])
        assert_agrees(x[(*key[:axis], given, *after)], array[(*key[:axis], chosen, *after)])
        if chosen.dtype == bool:
            x[(*key[:axis], given, *after)] = array[(*key[:axis], chosen, *after)] = 1
            assert_agrees(x, array)


def test_rearranging(device):
    for rng in cases(device, 150):
        array = draw_array(rng, draw_shape(rng, least_axes=2), pick(rng, TYPES))
        x, axes = as_tensor(rng, array, device), rng.permutation(array.ndim).tolist()
        axis, shape = axes[0], [array.shape[i] for i in axes]
        assert_agrees(x.T, array.T)
        assert_agrees(x.transpose(*axes), array.transpose(*axes))
        assert_agrees(x.mT, array.swapaxes(-1, -2))
        assert_agrees(x.reshape(shape), array.reshape(shape))
        assert_agrees(x.ravel(), array.ravel())
        assert_agrees(x.squeeze(), array.squeeze())
        assert_agrees(ferry.flip(x, axis), np.flip(array, axis))
        assert_agrees(ferry.stack([x, array], axis), np.stack([array] * 2, axis))
        assert_agrees(ferry.concat([x, x > 0], axis=axis), np.concatenate([array, array > 0], axis))
        assert_agrees(ferry.broadcast_to(x, (2, *x.shape)), np.stack([array] * 2))
        assert_agrees(
            ferry.ops.pad(x, (1, 2), constant_values=1), np.pad(array, (1, 2), constant_values=1)
        )
        order = np.argsort(array, axis)
        assert_agrees(ferry.take_along_axis(x, order, axis), np.take_along_axis(array, order, axis))


def test_assignment_converts_overlaps_and_swaps(device):
    x = ferry.arange(6, device=device)
    x[1:] = x[:-1]
    x[0], x[5] = x[5], x[0]
    x[2:4] += 10
    x[4] = 7.9
    x[:2] = [[4, 5]]
    x[::-1] = x
    assert x.tolist() == [0, 7, 12, 11, 5, 4]
    assert x.reshape(-1, 3).shape == (2, 3) and x.reshape(shape=(3, -1)).shape == (3, 2)


def test_an_axis_may_be_longer_than_the_budget(own_sim):
    own_sim.set_memory_budget("256K")
    x = ferry.arange(100_003, device=own_sim)
    assert_agrees(x[::-1], np.arange(100_003)[::-1])
    assert x[x > 100_000].tolist() == x[[-2, -1]].tolist() == [100_001, 100_002]


def test_several_arrays_and_assignment_through_them(device):
    array = np.arange(12.0).reshape(3, 4)
    x, labels = ferry.asarray(array, device=device), ferry.asarray([3, 0, 1], device=device)
    before = x * 1
    for y in (array, x):
        y[np.arange(3), labels] -= 100
        y[y > 6] *= 2
        y[[0, 2], ::2] = [1, -1]
        y[:, ::2].ravel()[:] = 0
    assert_agrees(x, array)
    assert x.device == x[labels % 3, labels].device == device and before.min().item() == 0


def test_types_that_ferry_only_carries(device):
    array = np.arange(6).reshape(2, 3) * (1 + 2j)
    x = ferry.asarray(array, device=device)
    x[0, ::2] = array[0, ::2] = 5j
    assert np.array_equal(x[::-1, 1:], array[::-1, 1:]) and x[1, 1].item() == 4 + 8j


def test_bad_keys_are_named():
    x = ferry.zeros((2, 3), "uint8")
    for action, error, text in [
        (lambda: x[2], IndexError, "index 2 is out of bounds for axis 0"),
        (lambda: x[0, -(10**30)], IndexError, "axis 1"),
        (lambda: x[0, 0, 0], IndexError, "too many"),
        (lambda: x[..., ...], IndexError, "ellipsis"),
        (lambda: x[0.5], IndexError, "0.5"),
        (lambda: x[[0, 2]], IndexError, "out of bounds"),
        (lambda: x[[0], [3]], IndexError, "out of bounds"),
        (lambda: ferry.flip(x).__setitem__(0, 1), ValueError, "flip"),
        (lambda: x[[True]], IndexError, "mask"),
        (lambda: x[::0], ValueError, "zero"),
        (lambda: x.reshape(-1, 4), ValueError, "-1"),
        (lambda: x.reshape(-1, -1), ValueError, "only one"),
        (lambda: x.__setitem__(0, [1, 2]), ValueError, "broadcast"),
        (lambda: x.__setitem__(0, 256), OverflowError, "uint8"),
        (lambda: x.__setitem__(0, float("nan")), ValueError, "NaN"),
        (lambda: x[::-1].__setitem__(0, 1), ValueError, "negative step"),
    ]:
        with pytest.raises(error, match=text):
            action()
    assert not x.any()
