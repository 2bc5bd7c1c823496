"""On a Dask array, every kind of plan stays lazy and is right."""

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from catalog import CASES, KERNEL, WINDOW, Library, W, short_time

import fftgc
from support import assert_close, double, random, require


@pytest.fixture
def lazy():
    """Makes Dask arrays, and fails the test if anything computes one but ``check``."""
    dask = require("dask")
    import dask.array as da

    with dask.config.set(scheduler=lambda *args, **options: pytest.fail("it was computed")):
        yield lambda x, chunks=2: da.from_array(x, chunks)


def check(y, wanted):
    assert (y.shape, type(y).__module__.partition(".")[0]) == (wanted.shape, "dask")
    result = y.compute(scheduler="synchronous")
    assert result.dtype == y.dtype
    assert_close(result, wanted)


@pytest.mark.parametrize("name", CASES)
def test_every_plan(lazy, name):
    case = CASES[name]
    plan = -2 * case.planned(Library(np.array), single=True)
    for each in plan, plan.H, *([plan.inv] if case.inverse else []):
        x = random(each.shape, each.dtype)
        assert (each * lazy(x)).dtype == each.output_dtype
        check(each * lazy(x), each * x)
        check(each.power(lazy(x)), each.power(x))


def test_the_one_shots(lazy):
    x = random((5, 9000), "d")
    chunked = lazy(x, (2, 4000))
    check(fftgc.idct(chunked, type=3, norm="ortho"), scipy.fft.idctn(x, 3, norm="ortho"))
    check(fftgc.rfft(chunked, n=(6, 100), modes=(6, 20)), np.fft.rfft2(x, (6, 100))[:, :11])
    check(fftgc.fft(chunked, centered=True), np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(x))))
    check(
        fftgc.convolve(chunked, KERNEL, 1, mode="same"),
        scipy.signal.fftconvolve(x, double(KERNEL)[None], "same"),
    )
    check(fftgc.plan_convolve(chunked, W) * chunked, scipy.signal.fftconvolve(x, double(W)))
    check(fftgc.stft(chunked, WINDOW, 2), short_time(x, WINDOW, 2))
    with pytest.raises(TypeError, match="Dask"):
        fftgc.dct(chunked, out=chunked)


def test_a_lazy_kernel_or_window(lazy):
    x = random((3, 20), "d")
    check(fftgc.convolve(lazy(x), lazy(W), 1), scipy.signal.fftconvolve(x, double(W), axes=1))
    check(fftgc.stft(lazy(x), lazy(WINDOW), 3), short_time(x, WINDOW, 3))


def test_a_lazy_w(lazy):
    values = random((3, 4))
    x, w = lazy(values), lazy(W, 3)
    plan = fftgc.plan_fft(x) @ fftgc.plan_multiply(x, w)
    check(plan * x, np.fft.fft2(W * values))
    check(plan.inv * x, np.fft.ifft2(values) / W)
    for refused in lambda: fftgc.plan_multiply(values, w), lambda: plan * values:
        with pytest.raises(TypeError, match="lazy"):
            refused()
