"""The cosine and sine transforms of ``fftgc.scipy_fft``."""

from typing import Any

from fftgc.interop.compat import Ints, Norm, scipy_cosine


def dct(
    x: Any,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Any:
    """The discrete cosine transform along one axis, which is first cut or zero-padded to ``n``."""
    return scipy_cosine("dct", x, type, n, axis, norm, overwrite_x, workers, orthogonalize)


def dctn(
    x: Any,
    type: int = 2,
    s: Ints = None,
    axes: Ints = None,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    orthogonalize: bool | None = None,
) -> Any:
    """The discrete cosine transform over ``axes``, which are first cut or zero-padded to ``s``."""
    return scipy_cosine("dctn", x, type, s, axes, norm, overwrite_x, workers, orthogonalize)


def idct(
    x: Any,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Any:
    """The inverse of ``dct``."""
    return scipy_cosine("idct", x, type, n, axis, norm, overwrite_x, workers, orthogonalize)


def idctn(
    x: Any,
    type: int = 2,
    s: Ints = None,
    axes: Ints = None,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Any:
    """The inverse of ``dctn``."""
    return scipy_cosine("idctn", x, type, s, axes, norm, overwrite_x, workers, orthogonalize)


def dst(
    x: Any,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Any:
    """The discrete sine transform along one axis, which is first cut or zero-padded to ``n``."""
    return scipy_cosine("dst", x, type, n, axis, norm, overwrite_x, workers, orthogonalize)


def dstn(
    x: Any,
    type: int = 2,
    s: Ints = None,
    axes: Ints = None,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Any:
    """The discrete sine transform over ``axes``, which are first cut or zero-padded to ``s``."""
    return scipy_cosine("dstn", x, type, s, axes, norm, overwrite_x, workers, orthogonalize)


def idst(
    x: Any,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Any:
    """The inverse of ``dst``."""
    return scipy_cosine("idst", x, type, n, axis, norm, overwrite_x, workers, orthogonalize)


def idstn(
    x: Any,
    type: int = 2,
    s: Ints = None,
    axes: Ints = None,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Any:
    """The inverse of ``dstn``."""
    return scipy_cosine("idstn", x, type, s, axes, norm, overwrite_x, workers, orthogonalize)


for _function in (dct, dctn, dst, dstn, idct, idctn, idst, idstn):
    _function.__module__ = "fftgc.scipy_fft"
