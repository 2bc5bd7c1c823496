"""``numpy.fft``, computed by fftgc: ``import fftgc.numpy_fft as fft``.

The signatures, dtypes and exceptions are NumPy's. The arrays may also be CuPy's, dpnp's, torch's or Dask's,
and each result is of its input's kind. Long double is left to NumPy.
"""

from typing import Any as _Any

from numpy.fft import fftfreq, rfftfreq

from fftgc.api import documentation as _documentation
from fftgc.interop import compat as _compat
from fftgc.interop.compat import Ints as _Ints
from fftgc.interop.compat import Norm as _Norm

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_documented = _documentation.drop_in.but(
    out="Where to write the result. It has the result's shape, and a dtype that can hold it."
)
_from_half = _documented.but(**_documentation.FROM_HALF)
_shifting = _documented.but(axes="The axis or axes to shift. None is all of them.")


@_documented
def fft(a: _Any, n: int | None = None, axis: int = -1, norm: _Norm = None, out: _Any = None) -> _Any:
    """The discrete Fourier transform along one axis, which is first cut or zero-padded to ``n``.

    >>> fftgc.numpy_fft.fft([1, 2]).real
    array([ 3., -1.])
    """
    return _compat.numpy_transform("fft", a, n, axis, norm, out)


@_documented
def ifft(a: _Any, n: int | None = None, axis: int = -1, norm: _Norm = None, out: _Any = None) -> _Any:
    """The inverse of ``fft``.

    >>> fftgc.numpy_fft.ifft([3, -1]).real
    array([1., 2.])
    """
    return _compat.numpy_transform("ifft", a, n, axis, norm, out)


@_documented
def rfft(a: _Any, n: int | None = None, axis: int = -1, norm: _Norm = None, out: _Any = None) -> _Any:
    """The ``n // 2 + 1`` bins of a real signal's spectrum that determine the rest.

    >>> fftgc.numpy_fft.rfft(np.ones(8)).shape
    (5,)
    """
    return _compat.numpy_transform("rfft", a, n, axis, norm, out)


@_from_half
def irfft(a: _Any, n: int | None = None, axis: int = -1, norm: _Norm = None, out: _Any = None) -> _Any:
    """The real signal of length ``n`` that has this half spectrum. By default ``n`` is even.

    >>> fftgc.numpy_fft.irfft([4, 0, 0])
    array([1., 1., 1., 1.])
    """
    return _compat.numpy_transform("irfft", a, n, axis, norm, out)


@_from_half
def hfft(a: _Any, n: int | None = None, axis: int = -1, norm: _Norm = None, out: _Any = None) -> _Any:
    """The real spectrum, of length ``n``, of the Hermitian signal whose first half is given.

    >>> fftgc.numpy_fft.hfft([1, 0, 0])
    array([1., 1., 1., 1.])
    """
    return _compat.numpy_transform("hfft", a, n, axis, norm, out)


@_documented
def ihfft(a: _Any, n: int | None = None, axis: int = -1, norm: _Norm = None, out: _Any = None) -> _Any:
    """The inverse of ``hfft``.

    >>> fftgc.numpy_fft.ihfft(np.ones(8)).shape
    (5,)
    """
    return _compat.numpy_transform("ihfft", a, n, axis, norm, out)


@_documented
def fft2(a: _Any, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = None, out: _Any = None) -> _Any:
    """``fftn``, by default over the last two axes.

    >>> fftgc.numpy_fft.fft2(np.ones((3, 2, 2)))[:, 0, 0].real
    array([4., 4., 4.])
    """
    return _compat.numpy_transform("fft2", a, s, axes, norm, out)


@_documented
def ifft2(a: _Any, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = None, out: _Any = None) -> _Any:
    """The inverse of ``fft2``.

    >>> fftgc.numpy_fft.ifft2([[4, 0], [0, 0]])[0].real
    array([1., 1.])
    """
    return _compat.numpy_transform("ifft2", a, s, axes, norm, out)


@_documented
def rfft2(a: _Any, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = None, out: _Any = None) -> _Any:
    """``rfftn``, by default over the last two axes.

    >>> fftgc.numpy_fft.rfft2(np.ones((4, 8))).shape
    (4, 5)
    """
    return _compat.numpy_transform("rfft2", a, s, axes, norm, out)


@_from_half
def irfft2(a: _Any, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = None, out: _Any = None) -> _Any:
    """The inverse of ``rfft2``.

    >>> fftgc.numpy_fft.irfft2(np.ones((4, 5))).shape
    (4, 8)
    """
    return _compat.numpy_transform("irfft2", a, s, axes, norm, out)


@_documented
def fftn(a: _Any, s: _Ints = None, axes: _Ints = None, norm: _Norm = None, out: _Any = None) -> _Any:
    """The transform over ``axes``, by default all, which are first cut or zero-padded to ``s``.

    >>> fftgc.numpy_fft.fftn(np.ones((3, 5)), s=(4, 4), axes=(0, 1)).shape
    (4, 4)
    """
    return _compat.numpy_transform("fftn", a, s, axes, norm, out)


@_documented
def ifftn(a: _Any, s: _Ints = None, axes: _Ints = None, norm: _Norm = None, out: _Any = None) -> _Any:
    """The inverse of ``fftn``.

    >>> fftgc.numpy_fft.ifftn([[4, 0], [0, 0]])[0].real
    array([1., 1.])
    """
    return _compat.numpy_transform("ifftn", a, s, axes, norm, out)


@_documented
def rfftn(a: _Any, s: _Ints = None, axes: _Ints = None, norm: _Norm = None, out: _Any = None) -> _Any:
    """``fftn`` of a real array, keeping half of the last of ``axes``.

    >>> fftgc.numpy_fft.rfftn(np.ones((4, 8)), axes=(1, 0)).shape
    (3, 8)
    """
    return _compat.numpy_transform("rfftn", a, s, axes, norm, out)


@_from_half
def irfftn(a: _Any, s: _Ints = None, axes: _Ints = None, norm: _Norm = None, out: _Any = None) -> _Any:
    """The inverse of ``rfftn``. ``s`` gives the real lengths.

    >>> fftgc.numpy_fft.irfftn(np.ones((4, 5)), s=(4, 9), axes=(0, 1)).shape
    (4, 9)
    """
    return _compat.numpy_transform("irfftn", a, s, axes, norm, out)


@_shifting
def fftshift(x: _Any, axes: int | _Ints = None) -> _Any:
    """Move frequency 0 to the middle of each of ``axes``, by default all.

    >>> fftgc.numpy_fft.fftshift([0, 1, -2, -1])
    array([-2, -1,  0,  1])
    """
    return _compat.shift(x, axes, 1)


@_shifting
def ifftshift(x: _Any, axes: int | _Ints = None) -> _Any:
    """Undo ``fftshift``.

    >>> fftgc.numpy_fft.ifftshift([-1, 0, 1])
    array([ 0,  1, -1])
    """
    return _compat.shift(x, axes, -1)
