"""Seeded arrays for the tests that compare Ferry with NumPy."""

import ferry
import numpy as np
import pytest

TYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()]
TOLERANCES = {2: 4e-3, 4: 2e-5, 8: 1e-12}

needs_numpy_2 = pytest.mark.skipif(
    np.__version__.startswith("1."), reason="Ferry has NumPy 2's rules for the type of a result"
)


def cases(device, count):
    """Generators, each with a seed of its own. A GPU gets fewer, since it compiles for each."""
    share = count // 8 if device.hardware.backend == "cuda" else count
    return (np.random.default_rng(seed) for seed in range(share))


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw_shape(rng, most_axes=4, least_axes=0):
    extents = [0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 7, 9]
    return tuple(pick(rng, extents) for _ in range(rng.integers(least_axes, most_axes + 1)))


def draw_array(rng, shape, dtype, has_extremes=True):
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "f":
        values = np.asarray(rng.normal(0, 4, shape), dtype)
        extremes = np.array([0, -0.0, 0.5, -1.5, 2.5, np.inf, -np.inf, np.nan], dtype)
    else:
        values = np.asarray(rng.integers(-9 if dtype.kind == "i" else 0, 10, shape), dtype)
        limits = np.iinfo(dtype)
        extremes = np.array([limits.min, limits.max, limits.max // 3], dtype)
    if not has_extremes:
        return values
    return np.where(rng.random(shape) < 0.15, rng.choice(extremes, shape), values)


def as_tensor(rng, array, device):
    """The array's values in a tensor, a view with gaps or a transposed view."""
    form = rng.integers(3) if array.ndim else 0
    if form == 1:
        wider = ferry.zeros(
            (*array.shape[:-1], 2 * array.shape[-1] + 1), array.dtype, device=device
        )
        wider[..., 1::2] = array
        return wider[..., 1::2]
    return ferry.asarray(array.T, device=device).T if form else ferry.asarray(array, device=device)


def assert_agrees(tensor, expected, note="", scale=0):
    """`scale` is the size of what was summed."""
    expected, actual = np.asarray(expected), np.asarray(tensor)
    assert (tensor.shape, tensor.dtype) == (expected.shape, expected.dtype.name), note
    if expected.dtype.kind != "f":
        return np.testing.assert_array_equal(actual, expected, err_msg=note)
    tolerance = TOLERANCES[expected.itemsize]
    least = float(np.finfo(expected.dtype).tiny)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * scale + least, err_msg=note)
