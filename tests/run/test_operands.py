"""The arrays that a plan holds, which their owner may change between calls."""

import pickle

import numpy as np
import pytest

import fftgc
from support import assert_close, random, require


@pytest.mark.parametrize("dtype", [np.longdouble, np.clongdouble])
def test_a_long_double_array_is_held_like_any_other(dtype):
    x, w = random(6), np.arange(1, 7).astype(dtype)
    plan = fftgc.plan_fft(x) @ fftgc.plan_multiply(x, w)
    for _ in range(3):
        w *= 2
        assert_close(plan * x, np.fft.fft(x * w))
    assert_close(pickle.loads(pickle.dumps(plan)) * x, np.fft.fft(x * w))


def test_an_array_that_has_become_complex_cannot_multiply_a_real_signal():
    x, w = np.ones(6), np.ones(6)
    plan = fftgc.plan_multiply(x, w)
    assert_close(plan * x, x)
    w.dtype = np.complex64
    with pytest.raises(TypeError, match="now has dtype complex64"):
        plan * x


def test_an_array_that_has_been_reshaped_is_refused():
    x, w = np.ones((4, 4)), random((4, 1), float)
    plan = fftgc.plan_multiply(x, w)
    assert_close(plan * x, w * x)
    w.shape = 1, 4
    with pytest.raises(ValueError, match=r"now has shape \(1, 4\)"):
        plan * x


def test_a_gradient_has_the_values_of_the_forward_pass():
    torch = require("torch")
    x, w = torch.ones(6, dtype=torch.float64, requires_grad=True), np.full(6, 2.0)
    y = fftgc.plan_multiply(x, w) * x
    w[:] = 5
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [2] * 6


def test_a_changing_complex_factor_beside_a_real_side_commits_once(target):
    values = random((6, 16), float)
    x = target.put(values)
    transform, product = target.plan_fft(x + 0j), target.plan_multiply(x, x)
    commits = []
    for k in range(4):
        plan = ((1 + k * 1j) * transform) @ product
        target.check(plan * x, (1 + k * 1j) * np.fft.fftn(values**2))
        commits.append(target.stats().commits)
    assert len(set(commits)) == 1
