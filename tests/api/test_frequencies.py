import numpy as np
import pytest

import fftgc
from support import random


@pytest.mark.parametrize("dims", [None, 0, -1, (2, 0), ()])
@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
def test_shifts(target, name, dims):
    values = random((5, 1, 4), np.float32)
    wanted = values if dims == () else getattr(np.fft, name)(values, dims)
    x, dest = target.put(values), target.put(values * 0)
    np.testing.assert_array_equal(target.get(getattr(fftgc, name)(x, dims)), wanted)
    for out in (dest, x):
        assert getattr(fftgc, name + "_")(out, x, dims) is out
        np.testing.assert_array_equal(target.get(out), wanted)


def test_a_shift_refuses_the_wrong_destination():
    with pytest.raises(ValueError, match="dest must have shape"):
        fftgc.fftshift_(np.empty(3), np.empty(4))
    with pytest.raises(TypeError, match="dest must have dtype"):
        fftgc.fftshift_(np.empty(4), np.empty(4, complex))


@pytest.mark.parametrize("n", [1, 2, 7, 8])
def test_frequencies_take_a_rate(n):
    np.testing.assert_allclose(fftgc.fftfreq(n, 50), np.fft.fftfreq(n, 1 / 50), rtol=1e-15)
    np.testing.assert_allclose(fftgc.rfftfreq(n), np.fft.rfftfreq(n), rtol=1e-15)


def test_next_fast_len():
    smooth = sorted(
        2**a * 3**b * 5**c * 7**d for a in range(12) for b in range(8) for c in range(6) for d in range(5)
    )
    for n in range(1, 2000):
        assert fftgc.next_fast_len(n) == next(m for m in smooth if m >= n)
    assert fftgc.next_fast_len(2**62) == 2**62
    with pytest.raises(ValueError, match="at least 1"):
        fftgc.next_fast_len(0)
    with pytest.raises(TypeError, match="integer"):
        fftgc.next_fast_len(2.5)
