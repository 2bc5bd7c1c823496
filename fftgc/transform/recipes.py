"""The chain and the scale of each public function, from arguments whose types have been checked."""

import math
from typing import NamedTuple

from fftgc.layout import Shape
from fftgc.transform.chain import Transform, converted
from fftgc.transform.cosine import Cosine
from fftgc.transform.fourier import Fourier, RealFourier, forward
from fftgc.transform.frames import WindowedFrames
from fftgc.transform.moving import ResizeSpectrum, Shift, resize
from fftgc.transform.products import Multiply, Stretch
from fftgc.transform.step import Signal, Step, require

Lengths = int | Shape | None


class Recipe(NamedTuple):
    transform: Transform
    scale: float = 1.0
    inplace: bool = False


class Variant(NamedTuple):
    """Which of the Fourier functions it is."""

    real: bool = False
    backward: bool = False
    inverse: bool = False  # it divides by the number of points under the default norm
    inplace: bool = False


def scale_for(norm: str | None, inverse: bool, points: float) -> float:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'norm must be None, "backward", "ortho" or "forward"; got {norm!r}')
    if norm == "ortho":
        # math.sqrt would fix a tracer's symbolic size at its present value.
        return 1 / (math.sqrt(points) if isinstance(points, int | float) else points**0.5)
    return 1 / points if inverse != (norm == "forward") else 1.0


def _for_each(dims: Shape, given: Lengths, name: str) -> dict[int, int]:
    if given is None:
        return {}
    lengths = given if isinstance(given, tuple) else (given,) * len(dims)
    require(
        len(lengths) == len(dims), f"{name} has {len(lengths)} entries for the {len(dims)} of dims {dims}"
    )
    require(all(n > 0 for n in lengths), f"{name} must be at least 1; got {given}")
    return dict(zip(dims, lengths, strict=True))


def fourier(
    x: Signal,
    dims: Shape,
    variant: Variant,
    norm: str | None = None,
    n: Lengths = None,
    modes: Lengths = None,
    centered: bool = False,
) -> Recipe:
    """Any but the backward real transform."""
    if variant.inplace and not x.is_complex:
        raise TypeError("an in-place transform needs a complex array to hold its result")
    if variant.real and x.is_complex:
        raise TypeError(f"a real transform needs real input; got {x.dtype}. Use fft, or pass x.real")
    x = x.as_complex(not variant.real)
    steps: list[Step] = []
    signal = x
    for axis, length in _for_each(dims, n, "n").items():
        steps += resize(x, axis, length, length // 2 - x.shape[axis] // 2 if centered else 0)
        signal = signal.resized(axis, length)
    points, lengths = signal.points(dims), signal.shape
    middles = {axis: lengths[axis] // 2 for axis in dims if centered and lengths[axis] > 1}
    core = forward(signal, dims).but(backward=variant.backward)
    steps += [*(Shift(axis, -by) for axis, by in middles.items()), core]
    steps += [Shift(axis, by) for axis, by in middles.items()]
    spectrum = core.output(signal)
    for axis, m in _for_each(dims, modes, "modes").items():
        require(
            m <= lengths[axis],
            f"modes is {m}, which is more than the length {lengths[axis]} of dimension {axis}",
        )
        if variant.real and axis == dims[-1]:
            steps += resize(spectrum, axis, m // 2 + 1)
        elif centered:
            steps += resize(spectrum, axis, m, m // 2 - lengths[axis] // 2)
        elif m < lengths[axis]:
            steps.append(ResizeSpectrum(axis, m))
    return Recipe(Transform(x, tuple(steps)), scale_for(norm, variant.inverse, points), variant.inplace)


def real_backward(y: Signal, dims: Shape, variant: Variant, d: int, norm: str | None = None) -> Recipe:
    require(dims, "a real transform needs at least one dimension to halve")
    y.points(dims)
    bins = y.shape[dims[-1]]
    if d < 1 or d // 2 + 1 != bins:
        lengths = " or ".join(str(n) for n in (2 * bins - 2, 2 * bins - 1) if n)
        raise ValueError(f"d must be {lengths}, as dimension {dims[-1]} has {bins} bins; got {d}")
    transform = Transform(y.as_complex(), (RealFourier(dims, d, backward=True),))
    return Recipe(transform, scale_for(norm, variant.inverse, transform.gain))


def cosine(
    x: Signal,
    dims: Shape,
    sine: bool,
    inverse: bool,
    type: int,
    norm: str | None,
    orthogonal: bool | None = None,
) -> Recipe:
    skew = int(not (norm == "ortho" if orthogonal is None else orthogonal))
    transform = Transform(x, (Cosine(dims, type, sine, skew),))
    return Recipe(transform.inverse() if inverse else transform, scale_for(norm, inverse, transform.gain))


def stretched(x: Signal, shape: Shape) -> list[Step]:
    return [] if shape == x.shape else [Stretch(shape)]


def multiply(x: Signal, dims: Shape, shape: Shape, is_complex: bool) -> Recipe:
    product = Multiply((1,) * (len(x.shape) - len(shape)) + shape)
    pairs = list(zip((1,) * (len(shape) - len(x.shape)) + x.shape, product.shape, strict=True))
    if not all(1 in (n, m) or n == m for n, m in pairs):
        raise ValueError(f"w of shape {shape} does not broadcast with x of shape {x.shape}")
    result = tuple([m if n == 1 else n for n, m in pairs])
    return Recipe(
        Transform(
            x, (*converted(x, x.as_complex(x.is_complex or is_complex)), *stretched(x, result), product)
        )
    )


def short_time(x: Signal, dims: Shape, length: int, hop: int, n: int | None, pad: int) -> Recipe:
    (axis,) = dims
    samples, n = x.shape[axis] + 2 * pad, length if n is None else n
    require(hop > 0, f"hop must be at least 1; got {hop}")
    require(pad >= 0, f"pad cannot be negative; got {pad}")
    require(length > 0, "the window is empty")
    require(n >= length, f"n is {n}, which is less than the window's length {length}")
    require(
        samples >= length, f"the window has {length} samples, and the signal only {samples} with its padding"
    )
    hop = min(hop, samples)  # the same one frame, which the overlap-add pads to a hop
    frames = Transform(x, (*resize(x, axis, samples, pad), WindowedFrames(axis, samples, length, hop)))
    core = Fourier((axis + 1,)) if x.is_complex else RealFourier((axis + 1,), n)
    return Recipe(frames.followed_by(*resize(frames.output, axis + 1, n), core))
