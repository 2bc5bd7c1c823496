"""Fast FFT plans on oneMKL and cuFFT that the garbage collector can manage.

>>> x = np.ones((8, 64), np.complex64)
>>> p = fftgc.plan_fft(x, 1)
>>> np.allclose(p.inv * (p * x), x)
True
"""

import importlib as _importlib
import typing as _typing

from fftgc import memory
from fftgc.api.algebra import adjoint, fftdims, inv, ldiv_, mul_
from fftgc.api.cosine import dct, dst, idct, idst, plan_dct, plan_dst, plan_idct, plan_idst
from fftgc.api.fourier import (
    bfft,
    bfft_,
    brfft,
    fft,
    fft_,
    ifft,
    ifft_,
    irfft,
    plan_bfft,
    plan_bfft_,
    plan_brfft,
    plan_fft,
    plan_fft_,
    plan_ifft,
    plan_ifft_,
    plan_irfft,
    plan_rfft,
    rfft,
)
from fftgc.api.frequencies import fftfreq, fftshift, fftshift_, ifftshift, ifftshift_, next_fast_len, rfftfreq
from fftgc.api.products import convolve, plan_convolve, plan_filter, plan_multiply
from fftgc.api.queues import continue_on, queue_of
from fftgc.api.short_time import plan_stft, stft
from fftgc.devices.sycl_runtime import expose_cpu_device as _expose_cpu_device
from fftgc.errors import BackendError, BackendUnavailableError, FFTError, OutOfMemoryError
from fftgc.interop.thread_limits import register as _register_with_threadpoolctl
from fftgc.plans.plan import Plan
from fftgc.registry import register_with_torch as _register_with_torch

__version__ = "0.1.0"
__all__ = [
    "BackendError",
    "BackendUnavailableError",
    "FFTError",
    "OutOfMemoryError",
    "Plan",
    "adjoint",
    "bfft",
    "bfft_",
    "brfft",
    "continue_on",
    "convolve",
    "dct",
    "dst",
    "fft",
    "fft_",
    "fftdims",
    "fftfreq",
    "fftshift",
    "fftshift_",
    "idct",
    "idst",
    "ifft",
    "ifft_",
    "ifftshift",
    "ifftshift_",
    "inv",
    "irfft",
    "ldiv_",
    "memory",
    "mul_",
    "next_fast_len",
    "plan_bfft",
    "plan_bfft_",
    "plan_brfft",
    "plan_convolve",
    "plan_dct",
    "plan_dst",
    "plan_fft",
    "plan_fft_",
    "plan_filter",
    "plan_idct",
    "plan_idst",
    "plan_ifft",
    "plan_ifft_",
    "plan_irfft",
    "plan_multiply",
    "plan_rfft",
    "plan_stft",
    "queue_of",
    "rfft",
    "rfftfreq",
    "stft",
]

_register_with_torch()
# SYCL lists its devices once, perhaps before fftgc sees an array. This loads no vendor library.
_expose_cpu_device()
_register_with_threadpoolctl(__version__)


def __getattr__(name: str) -> _typing.Any:
    if name in ("numpy_fft", "scipy_fft", "torch_fft"):
        return _importlib.import_module(f"fftgc.{name}")
    raise AttributeError(f"module 'fftgc' has no attribute {name!r}")
