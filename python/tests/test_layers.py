"""Each binding passes its arguments to the right place. The C++ tests check the operations."""

import ferry
import numpy as np
import pytest
from drawing import assert_agrees
from ferry import ops

rng = np.random.default_rng(1)


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def standardised(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def assert_gradients(forward, inputs, dy, gradients):
    """Compares each with a finite difference in a random direction."""
    for i, gradient in enumerate(gradients):
        way = rng.normal(size=inputs[i].shape)
        low, high = (
            (forward(*inputs[:i], inputs[i] + step * way, *inputs[i + 1 :]) * dy).sum().item()
            for step in (-1e-6, 1e-6)
        )
        assert (gradient * way).sum().item() == pytest.approx((high - low) / 2e-6, 1e-5, 1e-7)


@pytest.fixture
def draw(device):
    def arrays_and_tensors(*shapes):
        arrays = [rng.normal(size=shape) for shape in shapes]
        return arrays, [ferry.asarray(array, device=device) for array in arrays]

    return arrays_and_tensors


def test_rows(draw):
    (x, w, b, g), (X, W, B, G) = draw((3, 4), (5, 4), 5, 4)
    labels = [1, 0, 3]
    for result, expected in [
        (ops.linear(X, W, B, activation="relu", transposed=True), np.maximum(x @ w.T + b, 0)),
        (ops.linear(X, W.T, accumulate=True, out=ferry.ones((3, 5))), x @ w.T + 1),
        (ops.softmax(X, axis=0), softmax(x, 0)),
        (ops.log_softmax(X), np.log(softmax(x))),
        (ops.layer_norm(X, G, W[0], epsilon=0.1), standardised(x, 1, 0.1) * g + w[0]),
        (ops.rms_norm(X, G, epsilon=0.1), x / np.sqrt((x * x).mean(1, keepdims=True) + 0.1) * g),
        (ops.cross_entropy(X, labels), -np.log(softmax(x))[range(3), labels].mean()),
        (ops.embedding(W, [labels]), w[np.array([labels])]),
        (ops.sigmoid(X) + ops.relu(X), 1 / (1 + np.exp(-x)) + np.maximum(x, 0)),
        (X.clip(-0.5, G), np.clip(x, -0.5, g)),
    ]:
        assert_agrees(result, expected, scale=10)
        assert result.device == X.device


def test_gradients_of_rows(draw):
    _, (x, gain, bias, dy) = draw((3, 4), 4, 4, (3, 4))
    ids = ferry.asarray([2, 0, 2])
    for forward, inputs, gradients in [
        (ops.layer_norm, [x, gain, bias], ops.layer_norm_gradient(x, gain, dy)),
        (lambda x: ops.softmax(x, 0), [x], [ops.softmax_gradient(ops.softmax(x, 0), dy, 0)]),
        (ops.log_softmax, [x], [ops.log_softmax_gradient(ops.log_softmax(x), dy)]),
        (ops.gelu, [x], [ops.activation_gradient("gelu", x, dy)]),
        (lambda x: ops.embedding(x, ids), [x], [ops.embedding_gradient(ids, dy, 3)]),
        (lambda x: ops.dropout(x, 0.5, 7), [x], [ops.dropout(dy, 0.5, 7)]),
    ]:
        assert_gradients(forward, inputs, dy, gradients)
    assert_gradients(
        lambda x: ops.cross_entropy(x, ids), [x], 1, [ops.cross_entropy_gradient(x, ids)]
    )


def test_blas(draw):
    (a, b, x, y), (A, B, X, Y) = draw((3, 4), (3, 2), 3, 4)
    assert_agrees(ops.gemm(A, B, transpose_a=True, alpha=2), 2 * a.T @ b, scale=10)
    assert_agrees(ops.gemv(A, X, transpose=True, beta=3, out=Y.copy()), a.T @ x + 3 * y, scale=10)
    band = np.diag(b[:, 1]) + np.diag(b[1:, 0], -1)
    assert_agrees(ops.gbmv(B, 1, X), band @ x, scale=10)
    assert_agrees(ops.nrm2(A) + ops.asum(X), np.linalg.norm(a) + abs(x).sum())
    ops.axpy(2, A[0], Y)
    ops.swap(X, Y[1:])
    ops.scatter_add(B[:2, 0], 0, [2, 2], X)
    assert_agrees(X, (2 * a[0] + y)[1:] + [0, 0, b[:2, 0].sum()], scale=10)


def test_attention(draw):
    (q, k, v), (Q, K, V) = draw((2, 3, 4), (2, 3, 4), (2, 3, 4))
    scores = np.where(np.tri(3), q @ k.swapaxes(1, 2) / 2, -np.inf)
    expected = (softmax(scores) @ v).swapaxes(0, 1)
    assert_agrees(ops.attention(Q, K, V, causal=True).transpose(1, 0, 2), expected, scale=10)
    tokens = [x.transpose(1, 0, 2) for x in (Q, K, V)]
    keys, values = ferry.zeros((2, 5, 2, 4))
    assert_agrees(ops.cached_attention(*tokens, keys, values, 0), expected, scale=10)
    assert_agrees(values[:3], v.swapaxes(0, 1))
    qkv = ferry.stack(tokens, 1).reshape(3, -1)
    joined = ops.causal_attention(qkv, 2, ferry.zeros((5, 16)), 0)
    assert_agrees(joined, expected.reshape(3, 8), scale=10)
    turned = ops.rotary(ferry.asarray([[1.0, 0]], device=Q.device), [2])
    assert_agrees(turned, [[np.cos(2), np.sin(2)]], scale=1)


def test_images(draw):
    (x, w, b, _), (X, W, B, G) = draw((2, 2, 4, 6), (2, 2, 1, 1), 2, 2)
    channels = (slice(None), None, None)
    mixed = np.einsum("nchw,oc->nohw", x[:, :, ::2], w[..., 0, 0]) + b[channels]
    assert_agrees(
        ops.convolution(X, W, B, stride=(2, 1), activation="tanh"), np.tanh(mixed), scale=10
    )
    assert_agrees(ops.max_pool(X, 2), x.reshape(2, 2, 2, 2, 3, 2).max((3, 5)))
    assert_agrees(ops.average_pool(X), x.mean((2, 3), keepdims=True), scale=1)
    one = ferry.ones((1, 1, 1, 1))
    assert ops.average_pool(one, 2, padding=1).item() == 0.25
    assert ops.average_pool(one, 2, padding=1, count_padding=False).item() == 1
    assert_agrees(ops.local_response_norm(X, 1, alpha=2, beta=1, k=3), x / (3 + 2 * x * x))
    mean, variance = ferry.zeros(2), ferry.ones(2)
    normal = ops.batch_norm(X, [1.0, 1], B, mean, variance, training=True, momentum=1, epsilon=0.1)
    assert_agrees(normal, standardised(x, (0, 2, 3), 0.1) + b[channels], scale=10)
    assert_agrees(mean, x.mean((0, 2, 3)), scale=1)

    for forward, inputs, backward in [
        (ops.convolution, [X, W, B], lambda dy: ops.convolution_gradient(X, W, dy)),
        (lambda x: ops.max_pool(x, 2), [X], lambda dy: [ops.max_pool_gradient(X, dy, 2)]),
        (ops.average_pool, [X], lambda dy: [ops.average_pool_gradient(X, dy)]),
        (ops.local_response_norm, [X], lambda dy: [ops.local_response_norm_gradient(X, dy)]),
        (
            lambda *all: ops.batch_norm(*all, training=True),
            [X, G, B],
            lambda dy: ops.batch_norm_gradient(X, G, dy, training=True),
        ),
    ]:
        dy = rng.normal(size=forward(*inputs).shape)
        assert_gradients(forward, inputs, dy, backward(dy))
    out = ferry.empty_like(W)
    some = ops.convolution_gradient(X, W, X, wanted=(False, True, False), out=(None, out, None))
    assert some[0] is None and some[1] is out


def test_recurrent(draw):
    (x, wi, wh), (X, WI, WH) = draw((1, 2, 3), (4, 3), (4, 4))
    y, hidden, cell = ops.recurrent(X, [(WI, WH)], cell="tanh")
    assert_agrees(hidden, np.tanh(x @ wi.T), scale=1)
    assert cell is None and y.shape == (1, 2, 4)

    _, inputs = draw((3, 2, 3), (1, 2, 2), (1, 2, 2), (8, 3), (8, 2), 8, 8)
    tape, dy = ops.RecurrentTape(), rng.normal(size=(3, 2, 2))

    def forward(x, hidden, cell, *weights, tape=None):
        return ops.recurrent(x, [weights], hidden, cell, tape=tape)[0]

    forward(*inputs, tape=tape)
    assert_gradients(forward, inputs, dy, ops.recurrent_gradient(tape, dy))


def test_optimisers(draw):
    (g, p), (G, P) = draw(4, 4)
    velocity, mean, mean_square = ferry.zeros((3, 4), device=G.device)
    ops.sgd(G, P, velocity, 0.1, weight_decay=0.5)
    p = p - 0.1 * (g + 0.5 * p)
    ops.adam(G, P, mean, mean_square, ferry.asarray(0.02) / 2, 1, epsilon=0)
    assert_agrees(P, p - 0.01 * np.sign(g), scale=1)


def test_random_numbers_are_the_same_everywhere(device):
    for draw, mean in [(ops.uniform, 0.5), (ops.normal, 0)]:
        x = draw((100, 100), 5, device=device)
        assert x.device == device and np.array_equal(x, draw((100, 100), ferry.asarray(5)))
        assert abs(x.mean().item() - mean) < 0.05
