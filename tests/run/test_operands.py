"""The arrays that a plan holds, which their owner may change between calls."""

import pickle

import numpy as np
import pytest

import fftgc
from support import assert_close, random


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
