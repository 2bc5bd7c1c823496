"""A tiny plan of every kind, beside what NumPy and SciPy make of the same input."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.signal

import fftgc
from support import double, random

W = random((3, 4), np.complex64, 1) + 3
ROW = random((4,), np.float32, 2) + 3
COILS = random((2, 3, 4), np.complex64, 3)
MASK = np.array([True, False, True, True])
KERNEL = random((3,), np.float32, 4)
WINDOW = np.array([0.5, 1, 0.75, 0.25], np.float32)


class Library:
    """Like a ``Target``, for the default backend and any kind of array."""

    def __init__(self, put):
        self.put = put

    def __getattr__(self, function):
        return getattr(fftgc, function)


class Case(NamedTuple):
    shape: tuple
    is_complex: bool
    plan: Callable  # of a target or a library, and an array
    wanted: Callable
    inverse: bool = True  # it has one, which is its pseudo-inverse

    def values(self, seed=0, single=False):
        return random(self.shape, ("fF" if single else "dD")[self.is_complex], seed)

    def planned(self, lib, single=False):
        return self.plan(lib, lib.put(self.values(single=single)))


def centered(transform, x, dims, **options):
    return np.fft.fftshift(transform(np.fft.ifftshift(x, dims), axes=dims, **options), dims)


def low_modes(y, axis, m):
    return y.take(np.r_[: (m + 1) // 2, y.shape[axis] - m // 2 : y.shape[axis]], axis)


def short_time(x, window, hop, dim=-1, n=None, pad=0):
    dim %= x.ndim
    x = np.pad(np.moveaxis(double(x), dim, -1), [(0, 0)] * (x.ndim - 1) + [(pad, pad)])
    frames = np.lib.stride_tricks.sliding_window_view(x, len(window), -1)[..., ::hop, :] * double(window)
    spectra = (np.fft.fft if np.iscomplexobj(x) else np.fft.rfft)(frames, n)
    return np.moveaxis(spectra, (-2, -1), (dim, dim + 1))


def _mri(t, x):
    coils = t.put(COILS.astype(t.plan_fft(x).dtype))
    transform = t.plan_fft(coils, (1, 2), centered=True, norm="ortho")
    return t.plan_multiply(coils, t.put(MASK)) @ transform @ t.plan_multiply(x, coils)


def _poisson(t, x):
    there = t.plan_rfft(x, 1) @ t.plan_dct(x, 0)
    return there.inv @ t.plan_multiply(there * x, t.put(ROW[:3])) @ there


def _poisson_wanted(x):
    return scipy.fft.idct(np.fft.irfft(np.fft.rfft(scipy.fft.dct(x, axis=0)) * ROW[:3], 4), axis=0)


def _twisted(t, x):
    there = t.plan_rfft(x, 1)
    return there.inv @ (1j * t.plan_fft(there * x, 0)) @ there


def _convolved(x, kernel, mode="full"):
    return scipy.signal.fftconvolve(x, double(kernel), mode, axes=-1)


CASES = {
    "padded": Case(
        (2, 3),
        True,
        lambda t, x: t.plan_fft(x, 1, n=5, norm="ortho"),
        lambda x: np.fft.fft(x, 5, norm="ortho"),
    ),
    "modes": Case(
        (3, 6),
        False,
        lambda t, x: t.plan_rfft(x, modes=(3, 4), norm="forward"),
        lambda x: np.fft.rfft2(x, norm="forward")[:, :3],
    ),
    "centered": Case(
        (3, 4), True, lambda t, x: t.plan_ifft(x, centered=True), lambda x: centered(np.fft.ifftn, x, (0, 1))
    ),
    "dct": Case((3, 4), False, lambda t, x: t.plan_dct(x), scipy.fft.dctn),
    "complex idst": Case(
        (2, 3), True, lambda t, x: t.plan_idst(x, 1, type=4), lambda x: scipy.fft.idst(x, 4)
    ),
    "dct 1": Case((2, 5), False, lambda t, x: t.plan_dct(x, 1, type=1), lambda x: scipy.fft.dct(x, 1)),
    "multiply": Case((3, 4), True, lambda t, x: t.plan_multiply(x, t.put(W)), lambda x: W * x),
    "stretch": Case((3, 1), False, lambda t, x: t.plan_multiply(x, t.put(COILS)), lambda x: COILS * x, False),
    "mri": Case(
        (3, 4), True, _mri, lambda x: MASK * centered(np.fft.fftn, COILS * x, (1, 2), norm="ortho"), False
    ),
    "poisson": Case((3, 4), False, _poisson, _poisson_wanted),
    "real into complex": Case(
        (2, 4),
        False,
        lambda t, x: t.plan_fft(x, 1) @ t.plan_multiply(x, t.put(ROW)),
        lambda x: np.fft.fft(ROW * x),
    ),
    "complex factor between real sides": Case(
        (2, 3), False, _twisted, lambda x: np.fft.irfft(1j * np.fft.fft(np.fft.rfft(x), axis=0), 3)
    ),
    "convolve": Case(
        (2, 4),
        False,
        lambda t, x: t.plan_convolve(x, t.put(KERNEL), 1),
        lambda x: _convolved(x, KERNEL[None]),
        False,
    ),
    "bank of kernels": Case(
        (1, 5),
        False,
        lambda t, x: t.plan_convolve(x, t.put(W), 1, mode="valid"),
        lambda x: _convolved(x, W)[:, 3:5],
        False,
    ),
    "stft": Case(
        (9,),
        False,
        lambda t, x: t.plan_stft(x, t.put(WINDOW), 2, n=5, pad=1),
        lambda x: short_time(x, WINDOW, 2, n=5, pad=1),
    ),
    "complex stft": Case(
        (7, 2), True, lambda t, x: t.plan_stft(x, t.put(WINDOW), 3, 0), lambda x: short_time(x, WINDOW, 3, 0)
    ),
}


def examples(target, each, turn):
    """All of them. SYCL's small calls are slow, so it gets every third, and others at each turn."""
    return each[turn % 3 :: 3] if target.name == "sycl" else each


def parts(x):
    """As a real vector, with (re, im) for each complex number."""
    return np.ascontiguousarray(double(x)).reshape(-1).view(np.float64)


def matrix(function, shape, dtype):
    """The real matrix of a function that is linear over the reals."""
    basis = np.eye(parts(np.zeros(shape, dtype)).size).view(double(np.zeros(1, dtype)).dtype)
    return np.array([parts(function(each.reshape(shape).astype(dtype))) for each in basis]).T


def matrix_of(target, plan):
    return matrix(lambda x: target.get(plan * target.put(x)), plan.shape, plan.dtype)


def check_adjoint(target, plan):
    """Its matrix is exactly the transpose. SYCL's small calls are slow, so there one random entry will do."""
    if target.name == "sycl":
        x, y = random(plan.shape, plan.dtype), random(plan.output_shape, plan.output_dtype, 1)
        there, back = parts(target.get(plan * target.put(x))), parts(target.get(plan.H * target.put(y)))
        assert abs(there @ parts(y) - parts(x) @ back) < 1e-14 * np.linalg.norm(there) * np.linalg.norm(y)
        return
    dense = matrix_of(target, plan)
    np.testing.assert_allclose(matrix_of(target, plan.H), dense.T, rtol=0, atol=1e-14 * abs(dense).max())
