"""Where results lie, and how much memory a chain takes beside its input and its result."""

import contextlib
import tracemalloc

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from catalog import short_time

import fftgc
from support import double, random


def order(x):
    return np.argsort(np.abs(x.strides)).tolist()


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_a_result_follows_the_memory_order_of_its_input(target, axes):
    x = target.put(random((6, 8, 10), "d")).transpose(axes)
    w = target.put(np.ones(x.shape))
    transform = target.plan_rfft(w, (0, 2), n=12, modes=6)
    for view in x, target.put(random((6, 16, 11), "d"))[:, ::-2, 1:].transpose(axes):
        for y in (
            target.fft(view, 1, centered=True),
            target.dct(view),
            target.convolve(view, w[:2, :2, :2]),
            target.plan_multiply(w, w) * view,
            transform * view,
            transform.power(view),
            transform.inv * (transform * view),
            (transform.H @ transform) * view,
        ):
            assert order(y) == order(x)


@pytest.mark.parametrize("dtype", [*"fd"])
@pytest.mark.parametrize(
    ("shape", "dims"), [((16,), (0,)), ((5, 9), (1,)), ((4, 6, 10), (0, 1, 2)), ((3, 2, 1), (0, 2))]
)
def test_the_padded_in_place_layout(target, shape, dims, dtype):
    values = random(shape, dtype)
    wanted = np.fft.rfftn(double(values), axes=dims)
    spectrum = target.put(np.zeros(wanted.shape, dtype.upper()))
    x = spectrum.view(dtype)[..., : shape[-1]]
    x[...] = target.put(values)
    plan = target.plan_rfft(x, dims)
    for _ in range(2):
        assert plan(x, out=spectrum) is spectrum
        target.check(spectrum, wanted)
        assert plan.inv(spectrum, out=x) is x
        target.check(x, values)


def start_afresh(target, limit):
    """The lowest limit evicts every handle, and starts the peak again."""
    fftgc.memory.set_limit(1, target.device)
    fftgc.memory.set_limit(limit, target.device)


@contextlib.contextmanager
def taking_less_than(nbytes, target):
    """By fftgc's own accounts, and on the host by NumPy's too."""
    start_afresh(target, None)
    tracemalloc.start()
    try:
        yield
        traced = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert max(target.stats().peak_workspace_bytes, traced) < nbytes


def large_batch(target, n, dtype):
    """Rows of ones. A device works in larger tiles than the host, so it needs more of them to show any."""
    nbytes = {"sycl": 64, "cufft": 512}.get(target.name, 16) << 20
    return target.xp.ones((nbytes // (n * np.dtype(dtype).itemsize), n), dtype=dtype)


def test_the_padded_layout_is_not_copied(target):
    spectrum = large_batch(target, 513, np.complex64)
    x = spectrum.view(np.float32)[:, :1024]
    with taking_less_than(spectrum.nbytes // 2, target):
        plan = target.plan_rfft(x, 1, threads=2)
        plan.inv(plan(x, out=spectrum), out=x)
    target.check(x[-2:], np.tile([1, 0], (2, 512)))


def test_a_strided_or_narrow_input_is_not_copied(target):
    out = large_batch(target, 1024, np.complex64)
    narrow = target.xp.ones((len(out), 1025), dtype=np.int16)
    for x in narrow[:, 1:], target.xp.ones((len(out), 1025), dtype=np.complex64)[::-1, 1:]:
        with taking_less_than(out.nbytes // 2, target):
            target.plan_fft(out, 1, threads=2)(x, out=out)
        target.check(out[-1], np.fft.fft(np.ones(1024)))


def test_power_does_not_store_the_spectrum(target):
    x = large_batch(target, 1024, np.complex64)
    out = target.xp.empty(x.shape, dtype=np.float32)
    with taking_less_than(x.nbytes // 2, target):
        target.plan_fft(x, 1, threads=2).power(x, out=out)
    target.check(out[-1], np.fft.fft(np.ones(1024)) ** 2)


def test_an_inverse_with_modes_stores_no_padded_spectrum(target):
    fine = large_batch(target, 1536, np.float32)
    coarse = target.xp.ones((len(fine), 513), dtype=np.complex64)
    with taking_less_than(fine.nbytes // 2, target):
        target.plan_rfft(fine, 1, modes=1024, threads=2).inv(coarse, out=fine)
    target.check(fine[-1], np.fft.irfft(np.ones(513), 1536))


TAPS = random((1, 40), np.float32, 1)
CHAINS = {
    "padded": (lambda t, x: t.plan_rfft(x, 1, n=1500), lambda x: np.fft.rfft(x, 1500)),
    "dct": (lambda t, x: t.plan_dct(x, 1, type=4), lambda x: scipy.fft.dct(x, 4)),
    "convolve": (
        lambda t, x: t.plan_convolve(x, t.put(TAPS), 1),
        lambda x: scipy.signal.fftconvolve(x, double(TAPS), axes=1),
    ),
    "stft": (lambda t, x: t.plan_stft(x, t.put(TAPS[0]), 20), lambda x: short_time(x, TAPS[0], 20)),
    "composition": (
        lambda t, x: t.plan_rfft(x, 1, modes=100) @ t.plan_multiply(x, x) @ t.plan_dst(x, 1),
        lambda x: np.fft.rfft(x * scipy.fft.dst(x))[:, :51],
    ),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_batch_runs_under_a_limit_smaller_than_itself(target, name):
    planner, wanted = CHAINS[name]
    values = random((300, 1000), np.float32)
    x = target.put(values)
    y = planner(target, x) * x
    back = planner(target, x).H * y
    unlimited = target.get(back)
    y[...] = back[...] = 0
    start_afresh(target, limit := 1 << 20)
    plan = planner(target, x)
    target.check(plan(x, out=y), wanted(double(values)))
    target.check(plan.H(y, out=back), unlimited)
    assert plan.workspace_bytes <= limit and target.stats().peak_workspace_bytes <= limit


def test_what_cannot_fit_is_refused_before_anything_is_written(vendor):
    x = vendor.put(np.ones(100003))
    fftgc.memory.set_limit(1 << 16, vendor.device)
    with pytest.raises(fftgc.OutOfMemoryError):
        vendor.dct(x, out=x)
    vendor.check(x, np.ones(100003))
