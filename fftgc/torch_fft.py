"""``torch.fft``, computed by fftgc: ``import fftgc.torch_fft as fft``.

The names, signatures, dtypes and exceptions are torch's. Half precision, devices other than the CPU and CUDA,
and an ``out`` that would have to be resized or converted are left to torch. A new result is contiguous.
"""

from collections.abc import Sequence as _Sequence

from torch import Tensor
from torch.fft import fftfreq, fftshift, ifftshift, rfftfreq

from fftgc.api.documentation import drop_in as _drop_in
from fftgc.interop.compat import Norm as _Norm
from fftgc.interop.torch.compat import torch_transform as _transform

__all__ = [
    "Tensor",
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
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
    "rfftfreq",
    "rfftn",
]

_Ints = _Sequence[int] | int | None
_documented = _drop_in.but(
    input="A tensor. Integers and booleans become torch's default dtype.",
    n="The length of the whole signal. The input is cut, or padded with zeros, to suit it. By default that "
    "is the input's, or if the input is a half of m values, 2 * (m - 1).",
    s="For each of dim, the length of the whole signal. The input is cut, or padded with zeros, to suit it. "
    "By default, or where it is -1, that is the input's, or for a half of m values, 2 * (m - 1).",
    dim="The dimension to transform.",
    out="Where to write the result.",
)
_documented_nd = _documented.but(
    dim="The dimensions to transform. None is all of them, or the last len(s). Only the last is ever halved."
)


def _laid_out(result: Tensor, out: Tensor | None) -> Tensor:
    """Models call ``view`` on the transform of a transposed tensor, which torch gives in rows."""
    return result.contiguous() if out is None else result


@_documented
def fft(
    input: Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """The discrete Fourier transform along one dimension."""
    return _laid_out(_transform("fft", input, n, dim, norm, out), out)


@_documented
def ifft(
    input: Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """The inverse of ``fft``."""
    return _laid_out(_transform("ifft", input, n, dim, norm, out), out)


@_documented
def rfft(
    input: Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """The ``n // 2 + 1`` bins of a real signal's spectrum that determine the rest."""
    return _laid_out(_transform("rfft", input, n, dim, norm, out), out)


@_documented
def irfft(
    input: Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """The real signal of length ``n`` that has this half spectrum."""
    return _laid_out(_transform("irfft", input, n, dim, norm, out), out)


@_documented
def hfft(
    input: Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """The real spectrum, of length ``n``, of the Hermitian signal whose first half is given."""
    return _laid_out(_transform("hfft", input, n, dim, norm, out), out)


@_documented
def ihfft(
    input: Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """The inverse of ``hfft``."""
    return _laid_out(_transform("ihfft", input, n, dim, norm, out), out)


@_documented_nd
def fft2(
    input: Tensor, s: _Ints = None, dim: _Ints = (-2, -1), norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """``fftn``, by default over the last two dimensions."""
    return _laid_out(_transform("fft2", input, s, dim, norm, out), out)


@_documented_nd
def ifft2(
    input: Tensor, s: _Ints = None, dim: _Ints = (-2, -1), norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """``ifftn``, by default over the last two dimensions."""
    return _laid_out(_transform("ifft2", input, s, dim, norm, out), out)


@_documented_nd
def rfft2(
    input: Tensor, s: _Ints = None, dim: _Ints = (-2, -1), norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """``rfftn``, by default over the last two dimensions."""
    return _laid_out(_transform("rfft2", input, s, dim, norm, out), out)


@_documented_nd
def irfft2(
    input: Tensor, s: _Ints = None, dim: _Ints = (-2, -1), norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """``irfftn``, by default over the last two dimensions."""
    return _laid_out(_transform("irfft2", input, s, dim, norm, out), out)


@_documented_nd
def hfft2(
    input: Tensor, s: _Ints = None, dim: _Ints = (-2, -1), norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """``hfftn``, by default over the last two dimensions."""
    return _laid_out(_transform("hfft2", input, s, dim, norm, out), out)


@_documented_nd
def ihfft2(
    input: Tensor, s: _Ints = None, dim: _Ints = (-2, -1), norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """``ihfftn``, by default over the last two dimensions."""
    return _laid_out(_transform("ihfft2", input, s, dim, norm, out), out)


@_documented_nd
def fftn(
    input: Tensor, s: _Ints = None, dim: _Ints = None, norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """``fft`` over several dimensions, by default all."""
    return _laid_out(_transform("fftn", input, s, dim, norm, out), out)


@_documented_nd
def ifftn(
    input: Tensor, s: _Ints = None, dim: _Ints = None, norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """``ifft`` over several dimensions, by default all."""
    return _laid_out(_transform("ifftn", input, s, dim, norm, out), out)


@_documented_nd
def rfftn(
    input: Tensor, s: _Ints = None, dim: _Ints = None, norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """``rfft`` over several dimensions, by default all."""
    return _laid_out(_transform("rfftn", input, s, dim, norm, out), out)


@_documented_nd
def irfftn(
    input: Tensor, s: _Ints = None, dim: _Ints = None, norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """``irfft`` over several dimensions, by default all."""
    return _laid_out(_transform("irfftn", input, s, dim, norm, out), out)


@_documented_nd
def hfftn(
    input: Tensor, s: _Ints = None, dim: _Ints = None, norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """``hfft`` over several dimensions, by default all."""
    return _laid_out(_transform("hfftn", input, s, dim, norm, out), out)


@_documented_nd
def ihfftn(
    input: Tensor, s: _Ints = None, dim: _Ints = None, norm: _Norm = None, *, out: Tensor | None = None
) -> Tensor:
    """``ihfft`` over several dimensions, by default all."""
    return _laid_out(_transform("ihfftn", input, s, dim, norm, out), out)
