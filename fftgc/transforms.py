"""The transforms and their planners.

Arguments that they all share:

``dims``
    An int or an iterable of ints; None is all dimensions. Real transforms halve the last one given.
``out``
    Where to write the result. It has exactly the result's shape and dtype, and may overlap the input.
``threads``
    How many threads to use on the host. By default, as many as the process may use.
``backend``
    "mkl", "portable", "mkl_fft", "sycl" or "cufft". By default the array decides.
``effort``
    "estimate" picks a route by rule; "measure" times the candidates once and remembers the fastest.

A planner uses only the shape, dtype, layout and device of its array, and never reads, writes or keeps it.
"""

from typing import Any, Literal

from fftgc.plans import build
from fftgc.plans.arguments import Dims, integer
from fftgc.plans.build import Kind
from fftgc.plans.plan import Plan

Effort = Literal["estimate", "measure"]

_FFT = Kind()
_BFFT = Kind(backward=True)
_IFFT = Kind(backward=True, normalised=True)
_FFT_, _BFFT_, _IFFT_ = (kind._replace(inplace=True) for kind in (_FFT, _BFFT, _IFFT))
_RFFT, _BRFFT, _IRFFT = (kind._replace(real=True) for kind in (_FFT, _BFFT, _IFFT))


def fft(
    x: Any,
    dims: Dims = None,
    *,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Any:
    """The discrete Fourier transform of ``x`` along ``dims``, by default all of them.

    >>> fftgc.fft([1, 2]).real
    array([ 3., -1.])
    """
    return build.transform(_FFT, x, None, dims, out, threads, backend, effort)


def ifft(
    x: Any,
    dims: Dims = None,
    *,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Any:
    """The inverse of ``fft``.

    >>> fftgc.ifft([3, -1]).real
    array([1., 2.])
    """
    return build.transform(_IFFT, x, None, dims, out, threads, backend, effort)


def bfft(
    x: Any,
    dims: Dims = None,
    *,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Any:
    """``ifft`` without its division by the number of points transformed.

    >>> fftgc.bfft([3, -1]).real
    array([2., 4.])
    """
    return build.transform(_BFFT, x, None, dims, out, threads, backend, effort)


def fft_(
    x: Any,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Any:
    """Overwrite the complex array ``x`` with its ``fft``, and return ``x``.

    >>> x = np.array([1, 2], complex)
    >>> fftgc.fft_(x) is x, x.real
    (True, array([ 3., -1.]))
    """
    return build.transform(_FFT_, x, None, dims, None, threads, backend, effort)


def ifft_(
    x: Any,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Any:
    """Overwrite the complex array ``x`` with its ``ifft``, and return ``x``.

    >>> fftgc.ifft_(np.array([3, -1], complex)).real
    array([1., 2.])
    """
    return build.transform(_IFFT_, x, None, dims, None, threads, backend, effort)


def bfft_(
    x: Any,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Any:
    """Overwrite the complex array ``x`` with its ``bfft``, and return ``x``.

    >>> fftgc.bfft_(np.array([3, -1], complex)).real
    array([2., 4.])
    """
    return build.transform(_BFFT_, x, None, dims, None, threads, backend, effort)


def rfft(
    x: Any,
    dims: Dims = None,
    *,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Any:
    """The half spectrum of the real ``x``: the last of ``dims`` goes from ``n`` to ``n // 2 + 1``.

    >>> fftgc.rfft(np.ones((3, 8))).shape
    (3, 5)
    """
    return build.transform(_RFFT, x, None, dims, out, threads, backend, effort)


def irfft(
    y: Any,
    d: int,
    dims: Dims = None,
    *,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Any:
    """The inverse of ``rfft``. ``d`` is the real length of the halved dimension.

    >>> fftgc.irfft([4, 0, 0], 4)
    array([1., 1., 1., 1.])
    """
    return build.transform(_IRFFT, y, integer(d, "d"), dims, out, threads, backend, effort)


def brfft(
    y: Any,
    d: int,
    dims: Dims = None,
    *,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Any:
    """``irfft`` without its division by the number of points transformed.

    >>> fftgc.brfft([4, 0, 0], 4)
    array([4., 4., 4., 4.])
    """
    return build.transform(_BRFFT, y, integer(d, "d"), dims, out, threads, backend, effort)


def plan_fft(
    x: Any,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan for ``fft`` of arrays like ``x``.

    >>> p = fftgc.plan_fft(np.empty(2, complex))
    >>> (p * np.array([1, 2])).real
    array([ 3., -1.])
    """
    return build.plan(_FFT, x, None, dims, threads, backend, effort)


def plan_ifft(
    x: Any,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan for ``ifft`` of arrays like ``x``.

    >>> (fftgc.plan_ifft(np.empty(2, complex)) * np.array([3, -1])).real
    array([1., 2.])
    """
    return build.plan(_IFFT, x, None, dims, threads, backend, effort)


def plan_bfft(
    x: Any,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan for ``bfft`` of arrays like ``x``.

    >>> (fftgc.plan_bfft(np.empty(2, complex)) * np.array([3, -1])).real
    array([2., 4.])
    """
    return build.plan(_BFFT, x, None, dims, threads, backend, effort)


def plan_fft_(
    x: Any,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan for ``fft_`` of arrays like ``x``.

    >>> x = np.array([1, 2], complex)
    >>> fftgc.plan_fft_(x) * x is x, x.real
    (True, array([ 3., -1.]))
    """
    return build.plan(_FFT_, x, None, dims, threads, backend, effort)


def plan_ifft_(
    x: Any,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan for ``ifft_`` of arrays like ``x``.

    >>> x = np.array([3, -1], complex)
    >>> (fftgc.plan_ifft_(x) * x).real
    array([1., 2.])
    """
    return build.plan(_IFFT_, x, None, dims, threads, backend, effort)


def plan_bfft_(
    x: Any,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan for ``bfft_`` of arrays like ``x``.

    >>> x = np.array([3, -1], complex)
    >>> (fftgc.plan_bfft_(x) * x).real
    array([2., 4.])
    """
    return build.plan(_BFFT_, x, None, dims, threads, backend, effort)


def plan_rfft(
    x: Any,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan for ``rfft`` of arrays like ``x``.

    >>> p = fftgc.plan_rfft(np.empty((3, 8), np.float32), 1)
    >>> p.output_shape, p.output_dtype
    ((3, 5), dtype('complex64'))
    """
    return build.plan(_RFFT, x, None, dims, threads, backend, effort)


def plan_irfft(
    y: Any,
    d: int,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan for ``irfft`` of arrays like ``y``.

    >>> fftgc.plan_irfft(np.empty(5, complex), 9).output_shape
    (9,)
    """
    return build.plan(_IRFFT, y, integer(d, "d"), dims, threads, backend, effort)


def plan_brfft(
    y: Any,
    d: int,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan for ``brfft`` of arrays like ``y``.

    >>> fftgc.plan_brfft(np.empty(3, complex), 4) * np.array([4, 0, 0])
    array([4., 4., 4., 4.])
    """
    return build.plan(_BRFFT, y, integer(d, "d"), dims, threads, backend, effort)


def plan_filter(
    x: Any,
    response: Any,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan ``f`` for which ``f * x`` is ``ifft(response * fft(x))``, fused where that is faster.

    ``response`` is copied. It has ``x.ndim`` dimensions, each 1 or the spectrum's length, or fewer if
    ``dims`` are the trailing ones. For real ``x`` the spectrum is the half spectrum and the result is real.

    >>> x = np.array([1.0, 3.0])
    >>> fftgc.plan_filter(x, [1, 0]) * x
    array([2., 2.])
    """
    return build.plan_filter(x, response, dims, threads, backend, effort)
