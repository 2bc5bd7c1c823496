"""``convolve`` and ``plan_convolve``, against SciPy's."""

import pickle

import numpy as np
import pytest
import scipy.signal
from catalog import check_adjoint, examples

import fftgc
from support import assert_close, double, random, require

MODES = ["full", "same", "valid", "causal"]


def wanted(x, kernel, dims, mode):
    """SciPy's "same" would crop the other axes too, so ``x`` is broadcast first."""
    kernel = double(kernel).reshape((1,) * (x.ndim - kernel.ndim) + kernel.shape)
    dims = [axis % x.ndim for axis in dims]
    shape = [n if axis in dims or n != 1 else kernel.shape[axis] for axis, n in enumerate(x.shape)]
    x = np.broadcast_to(double(x), shape)
    if mode == "causal":
        return scipy.signal.fftconvolve(x, kernel, "full", dims)[tuple(map(slice, shape))]
    return scipy.signal.fftconvolve(x, kernel, mode, dims)


@pytest.mark.parametrize(
    ("shape", "taps", "dims", "dtypes"),
    [
        ((9,), (4,), (0,), "dd"),
        ((8,), (8,), (0,), "fd"),
        ((1,), (1,), (0,), "Df"),
        ((3, 10), (3,), (-1,), "fD"),
        ((7, 6), (2, 5), (0, 1), "dd"),
        ((7, 1, 6), (3, 2, 1), (2, 0), "FF"),
        ((1, 2, 9), (3, 1, 2), (2,), "dh"),
        ((9, 3), (4, 3), (0,), "Dd"),
    ],
)
def test_values(target, shape, taps, dims, dtypes):
    x, kernel = (
        random(shape, dtypes[0]),
        (4 * random(taps, "D" if dtypes[1] in "FD" else "d", 1)).astype(dtypes[1]),
    )
    arrays = target.put(x), target.put(kernel)
    for mode in examples(target, MODES, sum(taps)):
        y, right = target.convolve(*arrays, dims, mode=mode), wanted(x, kernel, dims, mode)
        assert y.dtype == (dtypes[0].upper() if dtypes[1] in "FD" else dtypes[0])
        target.check(y, right)
        target.check(target.plan_convolve(*arrays, dims, mode=mode) * arrays[0], right)


@pytest.mark.parametrize("mode", ["full", "same", "causal"])
@pytest.mark.parametrize("taps", [6, 11, 30])
def test_a_kernel_longer_than_x(target, mode, taps):
    x, kernel = random((5,), "d"), random((taps,), "d", 1)
    target.check(target.convolve(target.put(x), target.put(kernel), mode=mode), wanted(x, kernel, [0], mode))


def test_the_defaults_are_full_over_every_axis(target):
    x, kernel = np.arange(12).reshape(3, 4), np.array([[True, False], [True, True]])
    target.check(target.convolve(target.put(x), target.put(kernel)), scipy.signal.convolve2d(x, kernel))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shape", "taps", "dim", "dtype"), [((1, 20011), (2, 33), 1, "f"), ((9000, 3), (6, 1), 0, "D")]
)
def test_a_short_kernel_on_a_long_signal(target, shape, taps, dim, dtype, mode):
    x, kernel = random(shape, dtype), random(taps, dtype, 1)
    plan = target.plan_convolve(target.put(x), target.put(kernel), dim, mode=mode)
    assert plan.dims == (dim,) and "512" in plan.explain()  # the blocks of overlap-save
    target.check(plan * target.put(x), wanted(x, kernel, [dim], mode))
    y, m = random(plan.output_shape, dtype, 2), taps[dim]
    start = m - 1 - {"same": (m - 1) // 2, "valid": m - 1}.get(mode, 0)
    correlated = wanted(y, np.flip(kernel, dim).conj(), [dim], "full").take(
        start + np.arange(shape[dim]), dim
    )
    correlated = correlated.sum(0, keepdims=True) if shape[0] == 1 else correlated
    for adjoint in plan.H, pickle.loads(pickle.dumps(plan.H)):
        target.check(adjoint * target.put(y), correlated)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("taps", [1, 2, 9, 128])
def test_a_long_signal_ends_anywhere_in_a_block(taps, mode):
    kernel = random((taps,), "d", 1)
    for n in 18 * 384, 24 * 384, 24 * 384 + 1, 18 * 504 - 8, 18 * 504, 18 * 512, 9001:
        x = random((2, 2 * n), "d")[:, ::-2]
        right = wanted(x, kernel, [1], mode)
        out = np.zeros((right.shape[1] + 2, 2)).T
        fftgc.convolve(x, kernel, 1, mode=mode, out=out[:, 1:-1])
        assert_close(out, np.pad(right, ((0, 0), (1, 1))))


def test_the_host_filters_a_long_signal_without_a_copy_of_it():
    require("native")
    x, kernel = random((3_000_001,), "f"), random((300,), "f", 1)
    plan = fftgc.plan_convolve(x, kernel, mode="same", threads=2)
    assert_close(plan * x, wanted(x, kernel, [0], "same"))
    assert plan.workspace_bytes < x.nbytes // 20


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", "fD")
def test_a_small_kernel_on_large_images(target, dtype, mode):
    """A GPU takes these in blocks."""
    x, kernel = random((2, 500, 611), dtype), random((2, 7, 12), dtype, 1)
    plan = target.plan_convolve(target.put(x), target.put(kernel), (1, 2), mode=mode)
    target.check(plan * target.put(x), expected := wanted(x, kernel, [1, 2], mode))
    assert ("frames of" in plan.explain()) == (target.name == "cufft")
    back = pickle.loads(pickle.dumps(plan.H)) * target.put(expected.astype(dtype))
    assert np.isclose(np.vdot(double(x), target.get(back)), np.vdot(expected, expected), 1e-6)


@pytest.mark.parametrize("mode", MODES)
def test_the_adjoint_is_exact_and_there_is_no_inverse(target, mode):
    for x, kernel in (random((1, 5), "d"), random((2, 2), "D")), (random((3, 3), "d"), random((2, 3), "d")):
        dims = 1 if x.shape[0] == 1 else None
        plan = target.plan_convolve(target.put(x), target.put(kernel), dims, mode=mode)
        check_adjoint(target, plan)
        with pytest.raises(TypeError, match="no inverse"):
            _ = plan.inv


def test_the_plan_takes_the_kernel_at_planning_and_the_one_shot_at_each_call(target):
    x, taps = random((2, 9), "d"), random((3,), "d", 1)
    kernel = target.put(taps)
    plan = target.plan_convolve(target.put(x), kernel, 1)
    for factor in 1, 2, 4, 8:
        target.check(target.convolve(target.put(x), kernel, 1), factor * wanted(x, taps, [1], "full"))
        kernel *= 2
        target.check(plan * target.put(x), wanted(x, taps, [1], "full"))


@pytest.mark.parametrize("length", [12, 40000])
def test_out_may_be_x_or_hold_the_kernel(target, length):
    values, taps = random((2, length), "d"), random((5,), "d", 1)
    x, right = target.put(values), wanted(values, taps, [1], "same")
    assert target.convolve(x, target.put(taps), 1, mode="same", out=x) is x
    target.check(x, right)
    x[0, :5] = target.put(taps)
    target.check(target.convolve(target.put(values), x[0, :5], 1, mode="same", out=x), right)


def test_empty_batches(target):
    none, one = target.put(np.ones((0, 6))), target.put(np.ones((1, 3)))
    assert target.convolve(none, one, 1).shape == target.convolve(one, none, 1).shape == (0, 8)
    plan = target.plan_convolve(one, none, 1)
    target.check(plan.H * (plan * one), np.zeros((1, 3)))


@pytest.mark.parametrize(
    ("error", "words", "taps", "options"),
    [
        (ValueError, "no longer than x", (1, 7), {"mode": "valid"}),
        (ValueError, "mode", (1, 1), {"mode": "circular"}),
        (TypeError, "mode", (1, 1), {"mode": None}),
        (ValueError, "trailing", (1,), {"dims": 0}),
        (ValueError, "more dimensions", (1, 1, 1), {}),
        (ValueError, "broadcast", (3, 1), {"dims": 1}),
        (ValueError, "length 0", (1, 0), {}),
    ],
)
def test_bad_arguments(target, error, words, taps, options):
    x, kernel = target.put(np.ones((4, 6))), target.put(np.full(taps, 2.0))
    with pytest.raises(error, match=words):
        target.convolve(x, kernel, out=x, **options)
    with pytest.raises(error, match=words):
        target.plan_convolve(x, kernel, **options)
    target.check(x, np.ones((4, 6)))
