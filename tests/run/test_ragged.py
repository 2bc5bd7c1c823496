"""Small one-shots on NumPy arrays share one handle between batch sizes."""

import sys

import numpy as np
import pytest
import scipy.fft

import fftgc
from fftgc import memory, numpy_fft, scipy_fft
from fftgc.cli import problems
from fftgc.planner import bare, schedule
from fftgc.planner.problem import Problem
from fftgc.transform.chain import Transform
from fftgc.transform.fourier import Fourier, RealFourier
from fftgc.transform.step import Signal
from support import Target, all_strategies, assert_close, double, random, require

ROWS = [5, 6, 7, 8, 9, 15, 16, 17, 31, 33, 47, 65, 100, 129, 255, 257]
CALLS = {
    "fft": (lambda t, x: t.fft(x, -1), lambda x: np.fft.fft(x)),
    "ifft": (lambda t, x: t.ifft(x, 1, norm="ortho"), lambda x: np.fft.ifft(x, axis=1, norm="ortho")),
    "fft2": (lambda t, x: t.fft(x, range(1, x.ndim)), lambda x: np.fft.fftn(x, axes=range(1, x.ndim))),
    "padded": (lambda t, x: t.fft(x, -1, n=70), lambda x: np.fft.fft(x, 70)),
    "centered": (
        lambda t, x: t.fft(x, -1, centered=True),
        lambda x: np.fft.fftshift(np.fft.fft(np.fft.ifftshift(x, -1)), -1),
    ),
    "rfft": (lambda t, x: t.rfft(x.real.copy(), -1), lambda x: np.fft.rfft(x.real)),
    "real to fft": (lambda t, x: t.fft(x.real.copy(), 1), lambda x: np.fft.fft(x.real, axis=1)),
    "irfft": (
        lambda t, x: t.irfft(x, 2 * x.shape[-1] - 1, -1),
        lambda x: np.fft.irfft(x, 2 * x.shape[-1] - 1),
    ),
    "dct": (lambda t, x: t.dct(x.real.copy(), -1), lambda x: scipy.fft.dct(x.real)),
    "in place": (lambda t, x: t.fft_(x.copy(), -1), lambda x: np.fft.fft(x)),
}


@pytest.fixture(params=["mkl", "native"])
def host(request):
    require(request.param)
    return Target(request.param)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("call", CALLS)
def test_any_number_of_rows(host, call, dtype):
    ours, reference = CALLS[call]
    for row in (2,), (7,), (64,), (101,), (360,), (2062,), (6, 10), (33, 4):
        block = random((ROWS[-1], *row), dtype)
        for rows in ROWS + ROWS[::-3]:
            assert_close(ours(host, block[:rows]), reference(double(block[:rows])))


def test_nothing_is_written_past_the_last_row(host):
    x = random((200, 48), np.complex64)
    for rows in ROWS[:-2]:
        out = np.full((rows + 40, 48), 7, np.complex64)
        target = out[:rows]
        assert host.fft(x[:rows], 1, out=target) is target
        assert_close(target, np.fft.fft(double(x[:rows])))
        assert (out[rows:] == 7).all()


@pytest.mark.parametrize("function", [lambda x: fftgc.fft(x, 1), numpy_fft.fft, scipy_fft.fft, scipy_fft.dct])
def test_a_new_batch_size_commits_nothing(function):
    require("native")
    x = random((300, 64), float)
    function(x[:17])
    commits = memory.stats().commits
    for rows in range(18, 300):
        if rows & (rows - 1):
            function(x[:rows])
    assert memory.stats().commits == commits


def test_the_bits_do_not_depend_on_what_ran_before(host):
    x = random((300, 100), np.complex64)
    memory.reclaim()
    first = [host.fft(x[:rows], 1) for rows in ROWS]
    for cache in None, 0:
        memory.reclaim()
        memory.set_cache_limit(cache)
        for rows, wanted in zip(ROWS[::-1], first[::-1], strict=True):
            assert np.array_equal(host.fft(x[:rows], 1), wanted)
            assert np.array_equal(host.fft(x[:rows], 1, out=np.empty_like(wanted)), wanted)


def test_errors_name_the_array_itself():
    x = random((37, 64))
    fftgc.fft(x, 1)
    with pytest.raises(ValueError, match=r"out must have shape \(37, 64\); got \(36, 64\)"):
        fftgc.fft(x, 1, out=np.empty((36, 64), complex))
    with pytest.raises(ValueError, match=r"\(37, 0\)"):
        fftgc.fft(x[:, :0].copy(), 1)
    with pytest.raises(ValueError, match="read-only"):
        fftgc.fft_(np.frombuffer(x.tobytes(), complex).reshape(x.shape), 1)
    with pytest.raises(TypeError, match="threads"):
        fftgc.fft(x, 1, threads=True)


def test_an_out_that_overlaps_or_is_strided(host):
    values = random((40, 64))
    wanted, block = np.fft.fft(values[:37]), values.copy()
    host.fft(values[:37], 1)
    assert_close(host.fft(block[:37], 1, out=block[3:]), wanted)
    assert_close(host.fft(values[:37], 1, out=np.empty((64, 37), complex).T), wanted)


@pytest.mark.parametrize("name", ["mkl", "native", "portable"])
def test_the_short_cut_gives_the_planners_own_schedule(name):
    rules, found = require(name).rules, 0
    for seed in range(300):
        x = problems.workload(seed).input
        axis, is_complex, backward = seed % len(x.shape), seed % 3 > 0, seed % 5 > 2
        signal, n = Signal.of(x.shape, is_complex, x.double), x.shape[axis]
        transform = Transform(
            signal, (Fourier((axis,), backward) if is_complex else RealFourier((axis,), n),)
        )
        transform = transform.inverse() if backward else transform
        overlap = "same" if is_complex and seed % 7 == 0 else "none"
        problem = Problem.dense(transform, overlap=overlap, threads=1 + seed % 2, once=seed % 4 > 1)
        for strategy in all_strategies(rules)[:4]:
            if (quick := bare.bare_schedule(problem, rules, strategy)) is not None:
                assert quick == schedule.cheapest(problem, rules, strategy), problem
                found += 1
    assert found > 600


def test_a_repeated_call_just_over_the_size_plans_nothing(host):
    x = random((100, 512), np.complex128)
    host.fft(x, (1,))
    called = []
    sys.setprofile(lambda frame, event, argument: called.append(frame.f_code.co_name))
    try:
        host.fft(x, (1,))
    finally:
        sys.setprofile(None)
    assert "fft" in called
    assert "schedule" not in called
