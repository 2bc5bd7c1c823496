"""The Fourier transforms and their planners."""

from typing import Any, Never

import numpy as np

from fftgc.api.documentation import ARRAY, DIMS, Dims, Effort, Lengths, Norm, documented
from fftgc.api.keywords import unexpected
from fftgc.plans import build
from fftgc.plans.plan import Plan
from fftgc.run.arguments import integer, integers
from fftgc.transform.recipes import Variant, fourier, real_backward

_FFT = Variant()
_BFFT = Variant(backward=True)
_IFFT = Variant(backward=True, inverse=True)
_FFT_, _BFFT_, _IFFT_ = (variant._replace(inplace=True) for variant in (_FFT, _BFFT, _IFFT))
_RFFT, _BRFFT, _IRFFT = (variant._replace(real=True) for variant in (_FFT, _BFFT, _IFFT))

_complex = documented.but(
    n="The transform's length, to which the input is cut or padded with zeros: an int, or one for each of "
    "dims.",
    modes="Keep only the low frequencies, as many as a signal of this length has: an int, or one for each "
    "of dims.",
    centered="Index len // 2 is the origin, of the input and of the result, as with ifftshift before the "
    "transform and fftshift after it.",
)
_in_place = _complex.but(x="A complex NumPy, CuPy, dpnp or torch array, which the transform overwrites.")
_real = _complex.but(
    x=f"{ARRAY} of real numbers. A result is of the same kind, on the same device.",
    y=f"{ARRAY} with the half spectrum. A result is of the same kind, on the same device.",
    d="The real length of the halved dimension, along which y has d // 2 + 1 bins.",
    dims=f"The dimensions to transform, of which the last given is the halved one: {DIMS}",
)


def _settings(
    variant: Variant, norm: Any = None, n: Any = None, modes: Any = None, centered: Any = False
) -> tuple[Any, ...]:
    """A one-shot skips this in the plain case, since a Python frame is a twentieth of a small transform."""
    if n is None and modes is None and centered is False:
        return variant, norm
    if not isinstance(centered, (bool, np.bool_)):  # torch 2.9 cannot compile a union
        raise TypeError(f"centered must be True or False; got {centered!r}")
    return variant, norm, integers(n, "n"), integers(modes, "modes"), bool(centered)


@_complex
def fft(
    x: Any,
    dims: Dims = None,
    *,
    norm: Norm = None,
    n: Lengths = None,
    modes: Lengths = None,
    centered: bool = False,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Any:
    """The discrete Fourier transform of ``x`` along ``dims``, by default all of them.

    >>> fftgc.fft([1, 2]).real
    array([ 3., -1.])
    """
    if unknown:
        raise unexpected(fft, unknown)
    is_plain = n is None and modes is None and centered is False
    settings = (_FFT, norm) if is_plain else _settings(_FFT, norm, n, modes, centered)
    return build.once(fourier, settings, x, dims, out, (threads, backend, effort))


@_complex
def ifft(
    x: Any,
    dims: Dims = None,
    *,
    norm: Norm = None,
    centered: bool = False,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Any:
    """The inverse of ``fft``.

    >>> fftgc.ifft([3, -1]).real
    array([1., 2.])
    """
    if unknown:
        raise unexpected(ifft, unknown)
    settings = (_IFFT, norm) if centered is False else _settings(_IFFT, norm, centered=centered)
    return build.once(fourier, settings, x, dims, out, (threads, backend, effort))


@_complex
def bfft(
    x: Any,
    dims: Dims = None,
    *,
    centered: bool = False,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Any:
    """``ifft`` without its division by the number of points transformed.

    >>> fftgc.bfft([3, -1]).real
    array([2., 4.])
    """
    if unknown:
        raise unexpected(bfft, unknown)
    settings = (_BFFT, None) if centered is False else _settings(_BFFT, centered=centered)
    return build.once(fourier, settings, x, dims, out, (threads, backend, effort))


@_in_place
def fft_(
    x: Any,
    dims: Dims = None,
    *,
    norm: Norm = None,
    centered: bool = False,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Any:
    """Overwrite the complex array ``x`` with its ``fft``, and return ``x``.

    >>> x = np.array([1, 2], complex)
    >>> fftgc.fft_(x) is x, x.real
    (True, array([ 3., -1.]))
    """
    if unknown:
        raise unexpected(fft_, unknown)
    settings = (_FFT_, norm) if centered is False else _settings(_FFT_, norm, centered=centered)
    return build.once(fourier, settings, x, dims, None, (threads, backend, effort))


@_in_place
def ifft_(
    x: Any,
    dims: Dims = None,
    *,
    norm: Norm = None,
    centered: bool = False,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Any:
    """Overwrite the complex array ``x`` with its ``ifft``, and return ``x``.

    >>> fftgc.ifft_(np.array([3, -1], complex)).real
    array([1., 2.])
    """
    if unknown:
        raise unexpected(ifft_, unknown)
    settings = (_IFFT_, norm) if centered is False else _settings(_IFFT_, norm, centered=centered)
    return build.once(fourier, settings, x, dims, None, (threads, backend, effort))


@_in_place
def bfft_(
    x: Any,
    dims: Dims = None,
    *,
    centered: bool = False,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Any:
    """Overwrite the complex array ``x`` with its ``bfft``, and return ``x``.

    >>> fftgc.bfft_(np.array([3, -1], complex)).real
    array([2., 4.])
    """
    if unknown:
        raise unexpected(bfft_, unknown)
    settings = (_BFFT_, None) if centered is False else _settings(_BFFT_, centered=centered)
    return build.once(fourier, settings, x, dims, None, (threads, backend, effort))


@_real
def rfft(
    x: Any,
    dims: Dims = None,
    *,
    norm: Norm = None,
    n: Lengths = None,
    modes: Lengths = None,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Any:
    """The half spectrum of the real ``x``: the last of ``dims`` goes from ``n`` to ``n // 2 + 1``.

    >>> fftgc.rfft(np.ones((3, 8))).shape
    (3, 5)
    """
    if unknown:
        raise unexpected(rfft, unknown)
    settings = (_RFFT, norm) if n is None and modes is None else _settings(_RFFT, norm, n, modes)
    return build.once(fourier, settings, x, dims, out, (threads, backend, effort))


@_real
def irfft(
    y: Any,
    d: int,
    dims: Dims = None,
    *,
    norm: Norm = None,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Any:
    """The inverse of ``rfft``.

    >>> fftgc.irfft([4, 0, 0], 4)
    array([1., 1., 1., 1.])
    """
    if unknown:
        raise unexpected(irfft, unknown)
    return build.once(
        real_backward, (_IRFFT, integer(d, "d"), norm), y, dims, out, (threads, backend, effort)
    )


@_real
def brfft(
    y: Any,
    d: int,
    dims: Dims = None,
    *,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Any:
    """``irfft`` without its division by the number of points transformed.

    >>> fftgc.brfft([4, 0, 0], 4)
    array([4., 4., 4., 4.])
    """
    if unknown:
        raise unexpected(brfft, unknown)
    return build.once(real_backward, (_BRFFT, integer(d, "d")), y, dims, out, (threads, backend, effort))


@_complex
def plan_fft(
    x: Any,
    dims: Dims = None,
    *,
    norm: Norm = None,
    n: Lengths = None,
    modes: Lengths = None,
    centered: bool = False,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``fft`` of arrays like ``x``.

    >>> p = fftgc.plan_fft(np.empty(2, complex))
    >>> (p * np.array([1, 2])).real
    array([ 3., -1.])
    """
    if unknown:
        raise unexpected(plan_fft, unknown)
    return build.plan(fourier, _settings(_FFT, norm, n, modes, centered), x, dims, (threads, backend, effort))


@_complex
def plan_ifft(
    x: Any,
    dims: Dims = None,
    *,
    norm: Norm = None,
    centered: bool = False,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``ifft`` of arrays like ``x``.

    >>> (fftgc.plan_ifft(np.empty(2, complex)) * np.array([3, -1])).real
    array([1., 2.])
    """
    if unknown:
        raise unexpected(plan_ifft, unknown)
    return build.plan(fourier, _settings(_IFFT, norm, centered=centered), x, dims, (threads, backend, effort))


@_complex
def plan_bfft(
    x: Any,
    dims: Dims = None,
    *,
    centered: bool = False,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``bfft`` of arrays like ``x``.

    >>> (fftgc.plan_bfft(np.empty(2, complex)) * np.array([3, -1])).real
    array([2., 4.])
    """
    if unknown:
        raise unexpected(plan_bfft, unknown)
    return build.plan(fourier, _settings(_BFFT, centered=centered), x, dims, (threads, backend, effort))


@_in_place
def plan_fft_(
    x: Any,
    dims: Dims = None,
    *,
    norm: Norm = None,
    centered: bool = False,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``fft_`` of arrays like ``x``.

    >>> x = np.array([1, 2], complex)
    >>> fftgc.plan_fft_(x) * x is x, x.real
    (True, array([ 3., -1.]))
    """
    if unknown:
        raise unexpected(plan_fft_, unknown)
    return build.plan(fourier, _settings(_FFT_, norm, centered=centered), x, dims, (threads, backend, effort))


@_in_place
def plan_ifft_(
    x: Any,
    dims: Dims = None,
    *,
    norm: Norm = None,
    centered: bool = False,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``ifft_`` of arrays like ``x``.

    >>> x = np.array([3, -1], complex)
    >>> (fftgc.plan_ifft_(x) * x).real
    array([1., 2.])
    """
    if unknown:
        raise unexpected(plan_ifft_, unknown)
    return build.plan(
        fourier, _settings(_IFFT_, norm, centered=centered), x, dims, (threads, backend, effort)
    )


@_in_place
def plan_bfft_(
    x: Any,
    dims: Dims = None,
    *,
    centered: bool = False,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``bfft_`` of arrays like ``x``.

    >>> x = np.array([3, -1], complex)
    >>> (fftgc.plan_bfft_(x) * x).real
    array([2., 4.])
    """
    if unknown:
        raise unexpected(plan_bfft_, unknown)
    return build.plan(fourier, _settings(_BFFT_, centered=centered), x, dims, (threads, backend, effort))


@_real
def plan_rfft(
    x: Any,
    dims: Dims = None,
    *,
    norm: Norm = None,
    n: Lengths = None,
    modes: Lengths = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``rfft`` of arrays like ``x``.

    >>> p = fftgc.plan_rfft(np.empty((3, 8), np.float32), 1)
    >>> p.output_shape, p.output_dtype
    ((3, 5), dtype('complex64'))
    """
    if unknown:
        raise unexpected(plan_rfft, unknown)
    return build.plan(fourier, _settings(_RFFT, norm, n, modes), x, dims, (threads, backend, effort))


@_real
def plan_irfft(
    y: Any,
    d: int,
    dims: Dims = None,
    *,
    norm: Norm = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``irfft`` of arrays like ``y``.

    >>> fftgc.plan_irfft(np.empty(5, complex), 9).output_shape
    (9,)
    """
    if unknown:
        raise unexpected(plan_irfft, unknown)
    return build.plan(real_backward, (_IRFFT, integer(d, "d"), norm), y, dims, (threads, backend, effort))


@_real
def plan_brfft(
    y: Any,
    d: int,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``brfft`` of arrays like ``y``.

    >>> fftgc.plan_brfft(np.empty(3, complex), 4) * np.array([4, 0, 0])
    array([4., 4., 4., 4.])
    """
    if unknown:
        raise unexpected(plan_brfft, unknown)
    return build.plan(real_backward, (_BRFFT, integer(d, "d")), y, dims, (threads, backend, effort))
