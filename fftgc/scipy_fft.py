"""``scipy.fft``, computed by fftgc: ``import fftgc.scipy_fft as fft``, or ``scipy.fft.set_backend`` of it.

The signatures, dtypes and exceptions are SciPy's, and so is the default of one worker. The arrays may also be
CuPy's, dpnp's, torch's or Dask's, and each result is of its input's kind. Long double and the Hankel
transforms are left to SciPy, on the host. SciPy is imported only for what is left to it.
"""

from typing import Any as _Any

from fftgc.api import documentation as _documentation
from fftgc.interop import compat as _compat
from fftgc.interop import scipy_backend as _scipy_backend
from fftgc.interop.compat import Ints as _Ints
from fftgc.interop.compat import Norm as _Norm
from fftgc.interop.scipy_cosine import dct, dctn, dst, dstn, idct, idctn, idst, idstn
from fftgc.numpy_fft import fftshift, ifftshift

_LEFT_TO_SCIPY = ["fht", "ifht"]
_SCIPYS_OWN = [
    "fftfreq",
    "fhtoffset",
    "get_workers",
    "next_fast_len",
    "prev_fast_len",
    "rfftfreq",
    "set_workers",
    "register_backend",
    "set_backend",
    "set_global_backend",
    "skip_backend",
]

__all__ = [
    "dct",
    "dctn",
    "dst",
    "dstn",
    "fft",
    "fft2",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "idct",
    "idctn",
    "idst",
    "idstn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftn",
]
__all__ += _LEFT_TO_SCIPY + _SCIPYS_OWN
__ua_domain__ = "numpy.scipy.fft"

_documented = _documentation.drop_in.but(
    overwrite_x="Whether the memory of x may be used for the result.",
    workers="The most threads to use on the host; -1 is every processor, -2 all but one, and so on. By "
    "default one, or what scipy.fft.set_workers has set.",
    plan="Must be None. To use an fftgc plan p, write p * x.",
)
_from_half = _documented.but(**_documentation.FROM_HALF)
_cosine = _documented.but(
    type="1, 2, 3 or 4.",
    norm='Which direction is scaled, so that the two are inverses: "backward" (the default), "forward", or '
    'with "ortho" both alike.',
    orthogonalize="Whether to weight the end points so that the matrix is orthogonal, up to its scale. By "
    'default, only if norm is "ortho".',
)
_hankel = _documentation.Glossary(
    a="Real samples at logarithmically spaced points, along the last axis.",
    A="The Hankel transform to invert, along the last axis.",
    dln="The step from one point to the next, in the natural logarithm.",
    mu="The order of the Bessel function.",
    offset="The logarithmic offset of the transform's points; fhtoffset gives a good one.",
    bias="The exponent of the power law by which the input is biased.",
)
for _function in dct, dctn, dst, dstn, idct, idctn, idst, idstn:
    _cosine(_function)


def __ua_function__(method: _Any, args: tuple[_Any, ...], kwargs: dict[str, _Any]) -> _Any:
    name = method.__name__
    if name not in __all__:
        return NotImplemented
    function = globals().get(name) or __getattr__(name)
    return _scipy_backend.dispatch(function, name not in _LEFT_TO_SCIPY, method, args, kwargs)


def __getattr__(name: str) -> _Any:
    if name in _LEFT_TO_SCIPY:
        return globals().setdefault(name, _hankel(_compat.left_to_scipy(name, __name__)))
    if name in _SCIPYS_OWN:
        return _compat.from_scipy(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


@_documented
def fft(
    x: _Any,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """The discrete Fourier transform along one axis, which is first cut or zero-padded to ``n``.

    >>> fftgc.scipy_fft.fft([1, 2]).real
    array([ 3., -1.])
    """
    return _compat.scipy_transform("fft", x, n, axis, norm, overwrite_x, workers, plan)


@_documented
def ifft(
    x: _Any,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """The inverse of ``fft``.

    >>> fftgc.scipy_fft.ifft([3, -1]).real
    array([1., 2.])
    """
    return _compat.scipy_transform("ifft", x, n, axis, norm, overwrite_x, workers, plan)


@_documented
def rfft(
    x: _Any,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """The ``n // 2 + 1`` bins of a real signal's spectrum that determine the rest.

    >>> fftgc.scipy_fft.rfft(np.ones(8)).shape
    (5,)
    """
    return _compat.scipy_transform("rfft", x, n, axis, norm, overwrite_x, workers, plan)


@_from_half
def irfft(
    x: _Any,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """The real signal of length ``n`` that has this half spectrum. By default ``n`` is even.

    >>> fftgc.scipy_fft.irfft([4, 0, 0])
    array([1., 1., 1., 1.])
    """
    return _compat.scipy_transform("irfft", x, n, axis, norm, overwrite_x, workers, plan)


@_from_half
def hfft(
    x: _Any,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """The real spectrum, of length ``n``, of the Hermitian signal whose first half is given.

    >>> fftgc.scipy_fft.hfft([1, 0, 0])
    array([1., 1., 1., 1.])
    """
    return _compat.scipy_transform("hfft", x, n, axis, norm, overwrite_x, workers, plan)


@_documented
def ihfft(
    x: _Any,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """The inverse of ``hfft``.

    >>> fftgc.scipy_fft.ihfft(np.ones(8)).shape
    (5,)
    """
    return _compat.scipy_transform("ihfft", x, n, axis, norm, overwrite_x, workers, plan)


@_documented
def fft2(
    x: _Any,
    s: _Ints = None,
    axes: _Ints = (-2, -1),
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """``fftn``, by default over the last two axes.

    >>> fftgc.scipy_fft.fft2(np.ones((3, 2, 2)))[:, 0, 0].real
    array([4., 4., 4.])
    """
    return _compat.scipy_transform("fft2", x, s, axes, norm, overwrite_x, workers, plan)


@_documented
def ifft2(
    x: _Any,
    s: _Ints = None,
    axes: _Ints = (-2, -1),
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """The inverse of ``fft2``.

    >>> fftgc.scipy_fft.ifft2([[4, 0], [0, 0]])[0].real
    array([1., 1.])
    """
    return _compat.scipy_transform("ifft2", x, s, axes, norm, overwrite_x, workers, plan)


@_documented
def rfft2(
    x: _Any,
    s: _Ints = None,
    axes: _Ints = (-2, -1),
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """``rfftn``, by default over the last two axes.

    >>> fftgc.scipy_fft.rfft2(np.ones((4, 8))).shape
    (4, 5)
    """
    return _compat.scipy_transform("rfft2", x, s, axes, norm, overwrite_x, workers, plan)


@_from_half
def irfft2(
    x: _Any,
    s: _Ints = None,
    axes: _Ints = (-2, -1),
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """The inverse of ``rfft2``.

    >>> fftgc.scipy_fft.irfft2(np.ones((4, 5))).shape
    (4, 8)
    """
    return _compat.scipy_transform("irfft2", x, s, axes, norm, overwrite_x, workers, plan)


@_from_half
def hfft2(
    x: _Any,
    s: _Ints = None,
    axes: _Ints = (-2, -1),
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """``hfftn``, by default over the last two axes.

    >>> fftgc.scipy_fft.hfft2(np.ones((4, 5))).shape
    (4, 8)
    """
    return _compat.scipy_transform("hfft2", x, s, axes, norm, overwrite_x, workers, plan)


@_documented
def ihfft2(
    x: _Any,
    s: _Ints = None,
    axes: _Ints = (-2, -1),
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """The inverse of ``hfft2``.

    >>> fftgc.scipy_fft.ihfft2(np.ones((4, 8))).shape
    (4, 5)
    """
    return _compat.scipy_transform("ihfft2", x, s, axes, norm, overwrite_x, workers, plan)


@_documented
def fftn(
    x: _Any,
    s: _Ints = None,
    axes: _Ints = None,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """The transform over ``axes``, by default all, which are first cut or zero-padded to ``s``.

    >>> fftgc.scipy_fft.fftn(np.ones((3, 5)), s=(4, 4), axes=(0, 1)).shape
    (4, 4)
    """
    return _compat.scipy_transform("fftn", x, s, axes, norm, overwrite_x, workers, plan)


@_documented
def ifftn(
    x: _Any,
    s: _Ints = None,
    axes: _Ints = None,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """The inverse of ``fftn``.

    >>> fftgc.scipy_fft.ifftn([[4, 0], [0, 0]])[0].real
    array([1., 1.])
    """
    return _compat.scipy_transform("ifftn", x, s, axes, norm, overwrite_x, workers, plan)


@_documented
def rfftn(
    x: _Any,
    s: _Ints = None,
    axes: _Ints = None,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """``fftn`` of a real array, keeping half of the last of ``axes``.

    >>> fftgc.scipy_fft.rfftn(np.ones((4, 8)), axes=(1, 0)).shape
    (3, 8)
    """
    return _compat.scipy_transform("rfftn", x, s, axes, norm, overwrite_x, workers, plan)


@_from_half
def irfftn(
    x: _Any,
    s: _Ints = None,
    axes: _Ints = None,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """The inverse of ``rfftn``. ``s`` gives the real lengths.

    >>> fftgc.scipy_fft.irfftn(np.ones((4, 5)), s=(4, 9), axes=(0, 1)).shape
    (4, 9)
    """
    return _compat.scipy_transform("irfftn", x, s, axes, norm, overwrite_x, workers, plan)


@_from_half
def hfftn(
    x: _Any,
    s: _Ints = None,
    axes: _Ints = None,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """The real spectrum of a Hermitian array, given half of the last of ``axes``.

    >>> fftgc.scipy_fft.hfftn(np.ones((2, 4, 5))).shape
    (2, 4, 8)
    """
    return _compat.scipy_transform("hfftn", x, s, axes, norm, overwrite_x, workers, plan)


@_documented
def ihfftn(
    x: _Any,
    s: _Ints = None,
    axes: _Ints = None,
    norm: _Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: _Any = None,
) -> _Any:
    """The inverse of ``hfftn``.

    >>> fftgc.scipy_fft.ihfftn(np.ones((2, 4, 8))).shape
    (2, 4, 5)
    """
    return _compat.scipy_transform("ihfftn", x, s, axes, norm, overwrite_x, workers, plan)
