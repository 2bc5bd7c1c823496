"""What each plan should compute, from its definition, in plain NumPy and double precision.

A plan is a list of linear maps, each given with its adjoint, its inverse and the adjoint of that. Nothing
here comes from fftgc's own description of transforms, so that the two cannot share a mistake.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from fftgc.api.frequencies import next_fast_len
from fftgc.cli.links import Data, Link
from fftgc.cli.shapes import Shape

Function = Callable[[np.ndarray], np.ndarray]


class Map(NamedTuple):
    apply: Function
    adjoint: Function
    inverse: Function
    inverse_adjoint: Function


def adjoint(maps: list[Map]) -> list[Map]:
    return [Map(m.adjoint, m.apply, m.inverse_adjoint, m.inverse) for m in reversed(maps)]


def inverse(maps: list[Map]) -> list[Map]:
    """Meaningless for a link that is not ``invertible``."""
    return [Map(m.inverse, m.inverse_adjoint, m.apply, m.adjoint) for m in reversed(maps)]


def evaluate(maps: list[Map], x: np.ndarray, disturb: Function = np.asarray) -> np.ndarray:
    x = x.astype(np.complex128 if x.dtype.kind == "c" else np.float64, copy=False)
    for each in maps:
        x = each.apply(disturb(x))
    return x


def l2_norm(x: np.ndarray) -> float:
    """NumPy's own would start the threads of BLAS, which compete with those under test."""
    parts = x.ravel("K").view(np.float64)
    return math.sqrt(np.einsum("i,i", parts, parts))


def sensitivity(maps: list[Map], x: np.ndarray) -> float:
    """The norm by which the result moves, for each unit of relative rounding error in the steps.

    That is about the result's own norm, unless the result is small through cancellation.
    """
    random, size = np.random.default_rng(0), 1e-8

    def disturb(values: np.ndarray) -> np.ndarray:
        spread = size * l2_norm(values) / math.sqrt(values.size * len(maps))
        return np.asarray(values + spread * random.standard_normal(values.shape))

    exact = evaluate(maps, x)
    return max(l2_norm(evaluate(maps, x, disturb) - exact) for _ in range(3)) / size


def of_chain(chain: Iterable[Link], operands: Iterable[Any]) -> list[Map]:
    maps: list[Map] = []
    before = None
    for link, operand in zip(chain, operands, strict=True):
        values = None if operand is None else evaluate([], operand)
        own = _DEFINITIONS[link.function](link, values, **link.options)
        maps += _widening(before or link.takes, link.takes)
        maps += own if not link.form else adjoint(own) if link.form == "H" else inverse(own)
        maps += [times(link.factor)] * (link.factor != 1)
        before = link.gives
    return maps


def times(w: Any) -> Map:
    return Map(lambda x: x * w, lambda y: y * np.conj(w), lambda y: y / w, lambda x: x / np.conj(w))


def _isometry(apply: Function, back: Function) -> Map:
    return Map(apply, back, back, apply)


def _widening(x: Data, y: Data) -> list[Map]:
    """From real to complex, and to the shape that ``x`` broadcasts to, as far as ``y`` differs."""
    added = len(y.shape) - len(x.shape)
    axes = tuple(axis for axis, n in enumerate(y.shape) if axis < added or n != x.shape[axis - added])
    stretch = _isometry(lambda a: np.broadcast_to(a, y.shape), lambda b: b.sum(axes).reshape(x.shape))
    return [_isometry(lambda a: a + 0j, np.real)] * (y.is_complex > x.is_complex) + [stretch] * bool(axes)


def _picking(axis: int, length: int, places: np.ndarray) -> Map:
    """Element ``i`` of the result is element ``places[i]`` of a line of ``length``; 0 if there is none."""
    (inside,) = np.nonzero((places >= 0) & (places < length))

    def moving(source: np.ndarray, target: np.ndarray, n: int) -> Function:
        def move(x: np.ndarray) -> np.ndarray:
            y = np.zeros((*x.shape[:axis], n, *x.shape[axis + 1 :]), x.dtype)
            y[(slice(None),) * axis + (target,)] = x.take(source, axis)
            return y

        return move

    return _isometry(moving(places[inside], inside, len(places)), moving(inside, places[inside], length))


def _spectrum(shape: Shape, dims: Shape, real: bool) -> Map:
    """The unnormalised forward transform of a signal of that shape."""
    lengths = [shape[axis] for axis in dims]
    if not real:
        return Map(
            lambda x: np.fft.fftn(x, axes=dims, out=np.empty(shape, complex)),
            lambda y: np.fft.ifftn(y, axes=dims, norm="forward", out=np.empty(shape, complex)),
            lambda y: np.fft.ifftn(y, axes=dims, out=np.empty(shape, complex)),
            lambda x: np.fft.fftn(x, axes=dims, norm="forward", out=np.empty(shape, complex)),
        )
    # The inverse counts twice each bin that stands for its mirror image too. The adjoint does not.
    bins = _along(np.arange(lengths[-1] // 2 + 1), dims[-1], len(shape))
    counts = np.where((bins > 0) & (2 * bins < lengths[-1]), 2.0, 1.0)
    return Map(
        lambda x: np.fft.rfftn(x, axes=dims),
        lambda y: np.fft.irfftn(y / counts, lengths, dims, norm="forward"),
        lambda y: np.fft.irfftn(y, lengths, dims),
        lambda x: np.fft.rfftn(x, axes=dims, norm="forward") * counts,
    )


def _along(values: np.ndarray, axis: int, rank: int) -> np.ndarray:
    return values.reshape(-1, *(1,) * (rank - axis - 1))


def _normalising(norm: str | None, points: int) -> list[Map]:
    return [times(points ** -{"ortho": 0.5, "forward": 1}[norm])] if norm in ("ortho", "forward") else []


def _fourier(
    link: Link,
    _: None,
    dims: Shape,
    norm: str | None = None,
    n: Shape = (),
    modes: Shape = (),
    centered: bool = False,
    d: int = 0,
) -> list[Map]:
    backward, real = link.function in ("ifft", "bfft", "irfft"), "rfft" in link.function
    shape = list((link.output if backward else link.input).shape)
    maps = []
    for axis, length in zip(dims, n, strict=False):
        start = (shape[axis] // 2 - length // 2) * centered
        maps.append(_picking(axis, shape[axis], start + np.arange(length)))
        shape[axis] = length
    maps += [
        _picking(axis, shape[axis], np.fft.ifftshift(np.arange(shape[axis]))) for axis in dims * centered
    ]
    maps.append(_spectrum(tuple(shape), dims, real))
    maps += [_picking(axis, shape[axis], np.fft.fftshift(np.arange(shape[axis]))) for axis in dims * centered]
    maps += _normalising(
        "forward" if link.function == "bfft" else norm, math.prod(shape[axis] for axis in dims)
    )
    for axis, m in zip(dims, modes, strict=False):
        length = shape[axis]
        if real and axis == dims[-1]:
            maps.append(_picking(axis, length // 2 + 1, np.arange(m // 2 + 1)))
        elif centered:
            maps.append(_picking(axis, length, length // 2 - m // 2 + np.arange(m)))
        else:
            maps.append(_picking(axis, length, np.r_[: (m + 1) // 2, length - m // 2 : length]))
    return inverse(maps) if backward else maps


def _cosine(link: Link, _: None, dims: Shape, type: int, norm: str | None) -> list[Map]:
    maps = [
        m for axis in dims for m in _cosine_along(link.input.shape, axis, "dst" in link.function, type, norm)
    ]
    return inverse(maps) if link.function.startswith("i") else maps


def _cosine_along(shape: Shape, axis: int, sine: bool, type: int, norm: str | None) -> list[Map]:
    """``y[k] = 2 sum(x[j] cos(pi (j + a) (k + b) / half))``, or the same with sines.

    That is the spectrum of a symmetric extension of ``x`` with the period ``2 * half``, in which sample ``j``
    lies at ``j + a``. A sample on a mirror is its own image, so it counts half. Swapping ``a`` and ``b``
    gives the transpose, and with those weights the inverse too, but for the factor ``2 * half``.
    """
    n, whole = shape[axis], float(sine)
    half = n + (type == 1) * (1 if sine else -1)
    a, b = {1: (whole, whole), 2: (0.5, whole), 3: (whole, 0.5), 4: (0.5, 0.5)}[type]
    index = _along(np.arange(n), axis, len(shape))

    def sums(x: np.ndarray, a: float, b: float) -> np.ndarray:
        if x.dtype.kind == "c":
            return sums(x.real, a, b) + 1j * sums(x.imag, a, b)
        spectrum = np.fft.fft(x * np.exp(-1j * np.pi * b / half * index), 2 * half, axis)
        spectrum = spectrum[(slice(None),) * axis + (slice(n),)] * np.exp(
            -1j * np.pi * a / half * (index + b)
        )
        return np.asarray(-2 * spectrum.imag if sine else 2 * spectrum.real)

    before, after = (np.where((index + offset) % half == 0, 0.5, 1.0) for offset in (a, b))
    core = Map(
        lambda x: sums(x, a, b),
        lambda y: sums(y, b, a),
        lambda y: sums(y * after, b, a) * before / (2 * half),
        lambda x: sums(x * before, a, b) * after / (2 * half),
    )
    weighed = [times(before**0.5), core, times(after**0.5)] if norm == "ortho" else [times(before), core]
    return weighed + _normalising(norm, 2 * half)


def _multiply(link: Link, w: np.ndarray) -> list[Map]:
    return [*_widening(link.input, link.output), times(w)]


def _filter(link: Link, response: np.ndarray, dims: Shape) -> list[Map]:
    there = _spectrum(link.input.shape, dims, not link.input.is_complex)
    return [there, times(response), *inverse([there])]


def _convolve(link: Link, kernel: np.ndarray, dims: Shape, mode: str) -> list[Map]:
    x, y = link.input, link.output
    kernel = kernel.reshape((1,) * (len(x.shape) - kernel.ndim) + kernel.shape)
    lengths = {axis: next_fast_len(x.shape[axis] + kernel.shape[axis] - 1) for axis in dims}
    response = (np.fft.fftn if y.is_complex else np.fft.rfftn)(kernel, list(lengths.values()), dims)
    maps = _widening(x, y.resized({axis: x.shape[axis] for axis in dims}))
    maps += [_picking(axis, x.shape[axis], np.arange(n)) for axis, n in lengths.items()]
    maps += _filter(link._replace(input=y.resized(lengths)), response, dims)
    for axis, n in lengths.items():
        start = {"same": (kernel.shape[axis] - 1) // 2, "valid": kernel.shape[axis] - 1}.get(mode, 0)
        maps.append(_picking(axis, n, start + np.arange(y.shape[axis])))
    return maps


def _short_time(link: Link, window: np.ndarray, hop: int, dim: int, n: int, pad: int) -> list[Map]:
    x, rank = link.input, len(link.input.shape)
    samples = x.shape[dim] + 2 * pad
    places = hop * np.arange(link.output.shape[dim])[:, None] + np.arange(window.size)
    weights = _along(window, dim + 1, rank + 1)
    coverage = np.bincount(places.ravel(), np.broadcast_to(window**2, places.shape).ravel(), samples)
    shares = _along(np.divide(1, coverage, out=np.zeros(samples), where=coverage > 0), dim, rank)

    def cut(signal: np.ndarray) -> np.ndarray:
        return np.asarray(signal.take(places, dim) * weights)

    def add(frames: np.ndarray) -> np.ndarray:
        signal = np.zeros(x.resized({dim: samples}).shape, frames.dtype)
        np.add.at(signal, (slice(None),) * dim + (places,), frames * weights)  # type: ignore[arg-type]
        return signal

    return [
        _picking(dim, x.shape[dim], np.arange(samples) - pad),
        Map(cut, add, lambda frames: add(frames) * shares, lambda signal: cut(signal * shares)),
        _picking(dim + 1, window.size, np.arange(n)),
        _spectrum(link.output.resized({dim + 1: n}).shape, (dim + 1,), not x.is_complex),
    ]


_DEFINITIONS: dict[str, Callable[..., list[Map]]] = {
    **dict.fromkeys(["fft", "ifft", "bfft", "rfft", "irfft"], _fourier),
    **dict.fromkeys(["dct", "idct", "dst", "idst"], _cosine),
    "multiply": _multiply,
    "filter": _filter,
    "convolve": _convolve,
    "stft": _short_time,
}
