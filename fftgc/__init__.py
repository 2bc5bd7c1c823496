"""Fast FFT plans on oneMKL and cuFFT that the garbage collector can manage.

>>> x = np.ones((8, 64), np.complex64)
>>> p = fftgc.plan_fft(x, 1)
>>> np.allclose(p.inv * (p * x), x)
True
"""

import importlib as _importlib
import typing as _typing

from fftgc import backend as _backend
from fftgc import memory
from fftgc.algebra import adjoint, fftdims, inv, ldiv_, mul_
from fftgc.errors import BackendError, BackendUnavailableError, FFTError, OutOfMemoryError
from fftgc.frequencies import fftfreq, fftshift, fftshift_, ifftshift, ifftshift_, next_fast_len, rfftfreq
from fftgc.plans.plan import Plan
from fftgc.queues import continue_on, queue_of
from fftgc.transforms import (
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
    plan_filter,
    plan_ifft,
    plan_ifft_,
    plan_irfft,
    plan_rfft,
    rfft,
)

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
    "fft",
    "fft_",
    "fftdims",
    "fftfreq",
    "fftshift",
    "fftshift_",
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
    "plan_fft",
    "plan_fft_",
    "plan_filter",
    "plan_ifft",
    "plan_ifft_",
    "plan_irfft",
    "plan_rfft",
    "queue_of",
    "rfft",
    "rfftfreq",
]

# SYCL lists its devices once, perhaps before fftgc sees an array. This loads no vendor library.
_backend.load("fftgc_sycl.runtime:expose_cpu_device", "sycl")()


def __getattr__(name: str) -> _typing.Any:
    if name in ("numpy_fft", "scipy_fft"):
        return _importlib.import_module(f"fftgc.{name}")
    raise AttributeError(f"module 'fftgc' has no attribute {name!r}")
