"""Element-wise operations against NumPy's, on drawn shapes, strides and types."""

import operator

import ferry
import ml_dtypes
import numpy as np
import pytest
from drawing import (
    TYPES,
    as_tensor,
    assert_agrees,
    cases,
    draw_array,
    draw_shape,
    needs_numpy_2,
    pick,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ARITHMETIC = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift".split()
OPERATORS = [getattr(operator, name) for name in [*ARITHMETIC, *"lt le gt ge eq ne".split()]]
UFUNCS = [np.maximum, np.minimum, np.logical_and, np.logical_or, np.logical_xor]
FUNCTIONS = """abs negative positive sign sqrt exp log log2 log10 sin cos tan tanh isnan isinf
    isfinite logical_not""".split()
NUMBERS = [True, 0, 2, 3, -1, 200, 2**40, 2**63, -(2**70), 0.5, 2.0, -0.1, float("inf")]


def part_of(rng, shape):
    """A shape that broadcasts to this one."""
    return tuple(1 if rng.random() < 0.3 else n for n in shape[rng.integers(len(shape) + 1) // 2 :])


def draw_operand(rng, shape, device):
    """An operand for NumPy, and the same for Ferry."""
    form = rng.random()
    if form < 0.25:
        return (pick(rng, NUMBERS),) * 2
    array = draw_array(rng, () if form < 0.35 else part_of(rng, shape), pick(rng, TYPES))
    return array, array[()] if form < 0.45 else as_tensor(rng, array, device)


def check(function, arrays, operands):
    note = f"{function.__name__} of {arrays!r}"
    try:
        expected = function(*arrays)
    except (TypeError, OverflowError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else OverflowError):
            function(*operands)
    except ValueError:
        pass  # A negative power of an integer, which a device cannot refuse.
    else:
        assert_agrees(function(*operands), expected, note)


@needs_numpy_2
def test_two_operands_broadcast_and_promote(device):
    for rng in cases(device, 4000):
        shape = draw_shape(rng)
        array = draw_array(rng, part_of(rng, shape), pick(rng, TYPES))
        pairs = [(array, as_tensor(rng, array, device)), draw_operand(rng, shape, device)]
        arrays, operands = zip(*pairs[:: pick(rng, [1, -1])], strict=True)
        function = pick(rng, OPERATORS + UFUNCS)
        # NumPy gives up on these, or takes a short cut for the operator that its function does not.
        is_huge = any(type(x) is int and not -(2**63) <= x < 2**63 for x in arrays)
        if is_huge and (function in UFUNCS[2:] or array.dtype == bool):
            continue
        check(np.power if function is operator.pow else function, arrays, operands)


@needs_numpy_2
def test_one_operand(device):
    for rng in cases(device, 1200):
        array = draw_array(rng, draw_shape(rng), pick(rng, TYPES))
        rounding = [np.floor, np.ceil, np.trunc, np.rint] if array.dtype.kind == "f" else []
        function = pick(rng, [getattr(np, name) for name in FUNCTIONS] + rounding + [np.invert])
        check(function, [array], [as_tensor(rng, array, device)])


@needs_numpy_2
def test_a_fused_formula_rounds_and_wraps_as_separate_steps_do(device):
    def larger(x, y):
        return np.maximum(x, y) + False  # Of two zeros, either may win.

    steps = [operator.add, operator.mul, operator.truediv, operator.lt, larger, np.where]
    for rng in cases(device, 1000):
        shape = draw_shape(rng, 3)
        arrays = [draw_array(rng, part_of(rng, shape), pick(rng, TYPES)) for _ in range(3)]
        tensors = [as_tensor(rng, array, device) for array in arrays]
        for _ in range(5):
            step = pick(rng, steps)
            chosen = [-1, *rng.integers(len(arrays), size=2 if step is np.where else 1)]
            arrays.append(np.asarray(step(*(arrays[i] for i in chosen))))
            tensors.append(
                (ferry.where if step is np.where else step)(*(tensors[i] for i in chosen))
            )
        assert tensors[-1].dtype == arrays[-1].dtype
        np.testing.assert_array_equal(tensors[-1].numpy(), arrays[-1])


@needs_numpy_2
def test_in_place_operators(device):
    for rng in cases(device, 800):
        array = draw_array(rng, draw_shape(rng, least_axes=1), pick(rng, TYPES))
        x = as_tensor(rng, array, device)
        other, operand = draw_operand(rng, array.shape, device)
        name = pick(rng, [name for name in ARITHMETIC if name != "pow"])
        function = getattr(operator, "i" + name.rstrip("_"))
        if type(other) is int and abs(other) >= 2**63:
            continue
        check(function, [array, other], [x, operand])
        assert_agrees(x, array)


def test_astype_between_any_two(device):
    for rng in cases(device, 600):
        source, target = pick(rng, TYPES), pick(rng, TYPES)
        array = draw_array(rng, draw_shape(rng), source, source.kind != "f" or target.kind in "fb")
        array = abs(array) if source.kind == "f" and target.kind == "u" else array
        assert_agrees(
            as_tensor(rng, np.asarray(array), device).astype(target), array.astype(target)
        )


def test_matmul(device):
    for rng in cases(device, 500):
        batch, (m, k, n) = draw_shape(rng, 2), draw_shape(rng, 3, 3)
        left = pick(rng, [(k,), (m, k), (*part_of(rng, batch), m, k)])
        right = pick(rng, [(k,), (k, n), (*part_of(rng, batch), k, n)])
        types = [pick(rng, TYPES), pick(rng, TYPES)] if rng.random() < 0.5 else [TYPES[-2]] * 2
        a, b = (draw_array(rng, s, t, False) for s, t in zip((left, right), types, strict=True))
        product = as_tensor(rng, a, device) @ as_tensor(rng, b, device)
        assert_agrees(product, a @ b, f"{a!r} @ {b!r}", scale=50)


def test_a_large_matrix_is_shared_by_a_batch(own_sim):
    rng = np.random.default_rng(1)
    a, b = rng.random((2, 1, 200, 100)), rng.random((40, 100, 3))
    x, y = ferry.asarray(a, device=own_sim), ferry.asarray(b, device=own_sim)
    assert_agrees(x @ y, a @ b)
    assert own_sim.stats().peak_bytes < 4 * a.nbytes


def test_out_may_be_an_input(device):
    a = np.arange(8.0).reshape(2, 2, 2)
    x = ferry.asarray(a, device=device)
    assert ferry.matmul(x, x, out=x) is x
    x[0] @= x[0].T
    assert ferry.add(x[:, 0], 1, out=x[:, :, 1]).shape == (2, 2)
    a = a @ a
    a[0] = a[0] @ a[0].T
    a[:, :, 1] = a[:, 0] + 1
    assert_agrees(x, a)


def test_bfloat16(device):
    array = np.array([1, 3.140625, -2e30], ml_dtypes.bfloat16)
    x = ferry.asarray(array, device=device)
    assert (x * 2.5).dtype == "bfloat16" and (x + np.float16(1)).dtype == "float32"
    assert np.array_equal((x * x[1] + x).numpy(), array * array[1] + array)


def test_bad_operands_are_named():
    x = ferry.ones((2, 3), "int32")
    for action, error, text in [
        (lambda: x + ferry.ones(2), ferry.InvalidShapeError, r"\[2, 3\] and \[2\]"),
        (lambda: x @ x, ferry.InvalidShapeError, "matmul"),
        (lambda: x + "text", TypeError, "unsupported operand"),
        (lambda: ferry.add(x, [None]), TypeError, "numbers"),
        (lambda: x**-1, ValueError, "negative powers"),
        (lambda: ferry.add(x, 0.5, out=x), TypeError, "float64 cannot be stored as int32"),
        (lambda: ferry.add(x, 1, out=x[0]), ValueError, r"out has \[3\]"),
        (lambda: ferry.add(x, 1, out=np.ones((2, 3))), TypeError, "ferry.Tensor"),
        (lambda: ferry.add(x, 1, stream=3), TypeError, "Stream"),
        (lambda: ferry.ones(1, "complex64") * 2, ValueError, "complex64"),
    ]:
        with pytest.raises(error, match=text):
            action()
    assert x.tolist() == [[1, 1, 1]] * 2
