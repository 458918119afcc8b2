"""Reductions against NumPy's, on drawn shapes, axes, strides and types."""

import ferry
import numpy as np
import pytest
from drawing import TYPES, as_tensor, assert_agrees, cases, draw_array, draw_shape, pick

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def draw_axes(rng, rank, is_single):
    if rank == 0 or rng.random() < 0.25:
        return None
    axes = [int(axis - rank * rng.integers(2)) for axis in rng.permutation(rank)]
    return axes[0] if is_single or rng.random() < 0.5 else tuple(axes[: rng.integers(rank + 1)])


@pytest.mark.parametrize("name", "sum mean max min argmax argmin any all var std prod".split())
def test_along_any_axes(device, name):
    for rng in cases(device, 250):
        dtype = pick(rng, TYPES)
        is_exact = name not in ("mean", "var", "std") and (name != "prod" or dtype.kind != "f")
        array = draw_array(rng, draw_shape(rng), dtype, is_exact)
        if name == "prod" and dtype.kind == "f":
            array = np.asarray(1 + array / 100, dtype)
        options = {
            "axis": draw_axes(rng, array.ndim, "arg" in name),
            "keepdims": rng.random() < 0.5,
        }
        x = as_tensor(rng, array, device)
        try:
            expected = getattr(np, name)(array, **options)
        except ValueError:
            with pytest.raises(ValueError, match="no values"):
                getattr(ferry, name)(x, **options)
            continue
        if dtype == np.float16 and expected.dtype == dtype:  # NumPy rounds on the way.
            expected = getattr(np, name)(array.astype(float), **options).astype(dtype)
        # NumPy's functions call the methods.
        reduce = getattr(pick(rng, [ferry, np]), name)
        assert_agrees(reduce(x, **options), expected, f"{array!r} {options}", scale=50)


def test_cumulative_sum(device):
    for rng in cases(device, 200):
        array = draw_array(rng, draw_shape(rng), pick(rng, TYPES), False)
        axis = draw_axes(rng, array.ndim, True)
        expected = np.cumsum(array, axis, dtype=float if array.dtype.kind == "f" else None)
        expected = expected.astype(np.cumsum(array).dtype)
        assert_agrees(as_tensor(rng, array, device).cumsum(axis), expected, scale=50)
    assert ferry.cumulative_sum([1, 2], include_initial=True).tolist() == [0, 1, 3]


def test_options(device):
    array = np.array([[100, 100, 100], [1, 2, 4]], np.int8)
    x, out = ferry.asarray(array, device=device), ferry.empty(3, "float32")
    assert_agrees(x.sum(1, dtype="int8"), array.sum(1, dtype="int8"))
    assert_agrees(ferry.var(x + 1e9, 1, correction=1), np.var(array + 1e9, 1, ddof=1), scale=1)
    assert_agrees(ferry.vecdot(x * 1.0, x[1]), array * 1.0 @ array[1])
    assert ferry.mean(x, axis=0, out=out) is out and out.tolist() == [50.5, 51, 52]
    for axis, text in [(2, "no axis 2"), ((0, -2), "twice")]:
        with pytest.raises(ferry.InvalidShapeError, match=text):
            x.sum(axis)


@pytest.mark.parametrize("name", ["sum", "prod", "var", "std", "cumulative_sum"])
def test_complex_numbers_are_refused(name):
    with pytest.raises(ferry.InvalidArgumentError, match="complex128"):
        getattr(ferry, name)(np.array([1 + 2j, 3j]))
