"""Seeded transforms of every recipe, with their values by NumPy and SciPy and places for their arrays."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from interpreter import Pointer, poisoned

from fftgc.layout import Layout, dense_strides
from fftgc.planner.problem import Problem
from fftgc.transform import convolution, recipes
from fftgc.transform.chain import Transform
from fftgc.transform.fourier import Filter
from fftgc.transform.moving import Shift
from fftgc.transform.overlap_save import OverlapSave
from fftgc.transform.recipes import Variant
from fftgc.transform.step import Signal
from fftgc.transform.striping import striped
from support import double, filtered, random, require

LENGTHS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 35]
NORMS = [None, "ortho", "forward"]


class Example(NamedTuple):
    transform: Transform
    scale: complex
    function: Callable  # what it computes, with the scale
    operands: tuple = ()
    has_inverse: bool = True  # such that ``function(inverse(function(x)))`` is ``function(x)``


def some_signal(rng, is_complex=None, most=400):
    while math.prod(shape := tuple(rng.choices(LENGTHS, k=rng.randint(1, 4)))) > most:
        pass
    return Signal.of(shape, rng.random() < 0.5 if is_complex is None else is_complex, rng.random() < 0.8)


def some_dims(rng, x):
    return tuple(rng.sample(range(len(x.shape)), rng.randint(1, len(x.shape))))


def shifted_into(x, axis, length, by=0):
    """Index ``i`` lands on ``i + by`` of that many zeros, or is lost."""
    return np.moveaxis(np.tensordot(np.eye(length, x.shape[axis], -by), x, (1, axis)), 0, axis)


def fourier(rng, signal=None, real=False):
    signal = signal or some_signal(rng, not real)
    dims, norm = some_dims(rng, signal), rng.choice(NORMS)
    backward, centered = not real and rng.random() < 0.3, not real and rng.random() < 0.4
    n = modes = None
    if not backward and rng.random() < 0.4:
        n = tuple(max(1, signal.shape[axis] + rng.randint(-2, 4)) for axis in dims)
    lengths = n or tuple(signal.shape[axis] for axis in dims)
    if not backward and rng.random() < 0.3:
        modes = tuple(rng.randint(1, length) for length in lengths)

    def function(x):
        for axis, length in zip(dims, lengths, strict=True):
            x = shifted_into(x, axis, length, (length // 2 - x.shape[axis] // 2) * centered)
        transform = np.fft.rfftn if real else np.fft.ifftn if backward else np.fft.fftn
        y = transform(np.fft.ifftshift(x, dims) if centered else x, axes=dims, norm=norm)
        y = np.fft.fftshift(y, dims) if centered else y
        for axis, length, m in zip(dims, lengths, modes or (), strict=False):
            if real and axis == dims[-1]:
                y = y.take(range(m // 2 + 1), axis)
            else:
                y = y.take(
                    np.arange(m) - m // 2 + length // 2 if centered else np.r_[: (m + 1) // 2, -(m // 2) : 0],
                    axis,
                )
        return y

    recipe = recipes.fourier(signal, dims, Variant(real, backward, backward), norm, n, modes, centered)
    # Dropping modes spreads a padded signal into its padding, and can leave a bin without its mirror image.
    return Example(*recipe[:2], function, has_inverse=not (modes and (n or (real and len(dims) > 1))))


def real_fourier(rng):
    return fourier(rng, real=True)


def real_backward(rng):
    signal = some_signal(rng, True)
    dims, norm = some_dims(rng, signal), rng.choice(NORMS)
    d = max(1, 2 * signal.shape[dims[-1]] - rng.choice([1, 2]))
    lengths = [*(signal.shape[axis] for axis in dims[:-1]), d]
    recipe = recipes.real_backward(signal, dims, Variant(True, True, True), d, norm)
    return Example(*recipe[:2], lambda y: np.fft.irfftn(y, lengths, dims, norm))


def cosine(rng, signal=None):
    signal = signal or some_signal(rng, most=200)
    dims, norm = some_dims(rng, signal)[:2], rng.choice(NORMS)
    sine, inverse = rng.random() < 0.5, rng.random() < 0.5
    kind = rng.randint(1 if sine or min(signal.shape[axis] for axis in dims) > 1 else 2, 4)
    function = getattr(require("scipy.fft").fft, "i" * inverse + ("dstn" if sine else "dctn"))
    recipe = recipes.cosine(signal, dims, sine, inverse, kind, norm)
    return Example(*recipe[:2], lambda x: function(x, kind, axes=dims, norm=norm))


def multiply(rng, signal=None):
    signal = signal or some_signal(rng, most=150)
    shape = [rng.choice([1, n if n > 1 else 3]) for n in (1, *signal.shape)][rng.choice([0, 1, 1, 1, 2]) :]
    w = np.asarray(2 + np.tanh(random(shape, float)) + 1j * random(shape, float, 1))
    w = (w if (dtype := rng.choice("fdFD")).isupper() else w.real).astype(dtype)
    transform, scale, _ = recipes.multiply(signal, (), w.shape, np.iscomplexobj(w))
    return Example(transform, scale, lambda x: double(w) * x, (w,), transform.output.shape == signal.shape)


def filtering(rng, signal=None):
    signal = signal or some_signal(rng)
    dims = some_dims(rng, signal)
    bins = [
        n // 2 + 1 if axis == dims[-1] and not signal.is_complex else n for axis, n in enumerate(signal.shape)
    ]
    response = random([rng.choice([1, n, n]) for n in bins], signal.as_complex().dtype, 3)
    recipe = convolution.filtering(signal, dims, response.shape)
    return Example(*recipe[:2], lambda x: filtered(x, response, dims), (response,), False)


def line_filter(rng):
    """Along the last axis, whose length can be divided."""
    shape = (*rng.choices([1, 2, 3], k=rng.randint(0, 2)), rng.choice([16, 24, 36, 60, 64, 90, 45]))
    signal, dims = Signal.of(shape, rng.random() < 0.5, rng.random() < 0.8), (len(shape) - 1,)
    bins = shape[-1] if signal.is_complex else shape[-1] // 2 + 1
    response = random([*(rng.choice([1, n]) for n in shape[:-1]), bins], signal.as_complex().dtype, 3)
    recipe = convolution.filtering(signal, dims, response.shape)
    return Example(*recipe[:2], lambda x: filtered(x, response, dims), (response,), False)


def convolved(signal, dims, kernel, mode, plane_bytes=0):
    kernel = kernel.reshape((1,) * (len(signal.shape) - kernel.ndim) + kernel.shape)
    found = convolution.convolution(signal, dims, Signal(kernel.shape, kernel.dtype), mode, True, plane_bytes)
    lengths = [found.kernel.signals[-2].shape[axis] for axis in dims]
    is_complex = found.recipe.transform.output.is_complex
    taps = double(kernel)
    for axis in dims:  # those that reach no kept value are dropped
        taps = taps.take(range(min(each.shape[axis] for each in found.kernel.signals[:-1])), axis)
    taps = np.pad(taps, [(0, n - m) for n, m in zip(found.kernel.signals[-2].shape, taps.shape, strict=True)])
    for step in found.kernel.steps:
        taps = np.roll(taps, step.by, step.axis) if isinstance(step, Shift) else taps
    response = (np.fft.fftn if is_complex else np.fft.rfftn)(taps, lengths, dims).astype(
        found.kernel.output.dtype
    )

    def function(x):
        full = [x.shape[axis] + kernel.shape[axis] - 1 for axis in dims]
        y = np.fft.ifftn(np.fft.fftn(x, full, dims) * np.fft.fftn(double(kernel), full, dims), axes=dims)
        for axis in dims:
            n, m = x.shape[axis], kernel.shape[axis]
            kept = {
                "full": range(n + m - 1),
                "same": range((m - 1) // 2, (m - 1) // 2 + n),
                "valid": range(m - 1, n),
                "causal": range(n),
            }
            y = y.take(kept[mode], axis)
        return y if is_complex else y.real

    return Example(*found.recipe[:2], function, (response,), False)


def convolve(rng):
    signal = some_signal(rng, most=150)
    dims, mode = some_dims(rng, signal)[:2], rng.choice(convolution.MODES)
    shape = [
        rng.randint(1, n if mode == "valid" else 6) if axis in dims else rng.choice([1, n if n > 1 else 2])
        for axis, n in enumerate(signal.shape)
    ]
    return convolved(signal, dims, random(shape, rng.choice("ddD"), 4), mode)


def overlap_save(rng):
    axis, n = rng.randint(0, 1), rng.randint(8400, 9000)
    signal = Signal.of((n, 2) if axis == 0 else (2, n), rng.random() < 0.5, True)
    kernel = random(signal.along(axis, rng.randint(2, 100)), float, 4)
    return convolved(signal, (axis,), kernel, rng.choice(convolution.MODES))


def plane_blocks(rng):
    shape = [rng.randint(70, 120), rng.randint(70, 120)]
    shape.insert(batch := rng.randrange(3), 2)
    dims = tuple(rng.sample([axis for axis in range(3) if axis != batch], 2))
    signal = Signal.of(tuple(shape), rng.random() < 0.5, True)
    kernel = random(
        [rng.choice([1, 2]) if axis == batch else rng.randint(1, 9) for axis in range(3)], float, 4
    )
    example = convolved(signal, dims, kernel, rng.choice(convolution.MODES), 32 << 10)
    assert OverlapSave in map(type, example.transform.steps)
    return example


def short_time(rng):
    signal = some_signal(rng, most=150)
    axis, pad, hop = rng.randrange(len(signal.shape)), rng.choice([0, 0, 2]), rng.randint(1, 5)
    samples = signal.shape[axis] + 2 * pad
    length = rng.randint(1, min(samples, 9))
    n, window = (
        length + rng.choice([0, 0, 3]),
        (1 + np.sin(np.arange(length)) / 2).astype(signal.as_complex(False).dtype),
    )

    def function(x):
        starts = np.arange(0, samples - length + 1, hop)
        frames = shifted_into(x, axis, samples, pad).take(starts[:, None] + np.arange(length), axis)
        frames = frames * double(window).reshape(-1, *[1] * (x.ndim - axis - 1))
        return (np.fft.fft if signal.is_complex else np.fft.rfft)(frames, n, axis + 1)

    return Example(*recipes.short_time(signal, (axis,), length, hop, n, pad)[:2], function, (window,))


def centred(shape, dtype, dims, backward=False):
    variant, fft = Variant(False, backward, backward), np.fft.ifftn if backward else np.fft.fftn
    recipe = recipes.fourier(Signal(shape, np.dtype(dtype)), dims, variant, centered=True)
    return Example(*recipe[:2], lambda x: np.fft.fftshift(fft(np.fft.ifftshift(x, dims), axes=dims), dims))


def centred_lines(rng):
    """Many, of lengths that can be divided."""
    shape = tuple(
        rng.sample([rng.choice([45, 75, 90, 96, 100]), rng.choice([16, 18, 21]), rng.choice([1, 2])], 3)
    )
    dims = tuple([axis for axis, n in enumerate(shape) if n > 21 or rng.random() < 0.5])
    return centred(shape, rng.choice("DDF"), dims, rng.random() < 0.5)


def shifted_filter(rng):
    """Between shifts, of which some cancel."""
    inner = filtering(rng, signal := some_signal(rng))
    axes = rng.choices(range(len(signal.shape)), k=rng.randint(1, 3))
    before = [Shift(axis, rng.randint(1, 5)) for axis in axes]
    after = [Shift(each.axis, -each.by + (rng.random() < 0.2)) for each in rng.sample(before, len(before))]

    def rolled(x, shifts):
        return np.roll(x, [each.by for each in shifts], [each.axis for each in shifts])

    return inner._replace(
        transform=Transform(signal, (*before, *inner.transform.steps, *after)),
        function=lambda x: rolled(inner.function(rolled(x, before)), after),
    )


def composition(rng):
    signal = some_signal(rng, most=100)
    whole = Example(Transform(signal, ()), 1.0, lambda x: x, has_inverse=False)
    for _ in range(rng.randint(2, 3)):
        signal, make = (
            whole.transform.output,
            rng.choice([fourier, fourier, cosine, multiply, multiply, filtering]),
        )
        real = make is fourier and not signal.is_complex and rng.random() < 0.7
        part = fourier(rng, signal, real) if make is fourier else make(rng, signal)
        whole = whole._replace(
            transform=whole.transform.then(part.transform),
            scale=whole.scale * part.scale,
            function=lambda x, first=whole.function, second=part.function: second(first(x)),
            operands=whole.operands + part.operands,
        )
    return whole


RECIPES = [
    fourier,
    real_fourier,
    real_backward,
    cosine,
    multiply,
    filtering,
    line_filter,
    convolve,
    short_time,
    centred_lines,
    shifted_filter,
    composition,
]


class Place(NamedTuple):
    """Where an array lies in its memory."""

    layout: Layout
    offset: int

    @classmethod
    def of(cls, shape, strides, dtype, start=0):
        """Its lowest byte is at ``start``. A real array is aligned if a complex one would be, as on a GPU."""
        layout = Layout.of(shape, strides, dtype)
        offset = start - layout.bounds()[0]
        return cls(
            layout._replace(aligned=not offset % (dtype.itemsize * (1 if dtype.kind == "c" else 2))), offset
        )

    @property
    def end(self):
        return self.offset + self.layout.bounds()[1]

    def array(self, memory):
        return np.ndarray(self.layout.shape, self.layout.dtype, memory, self.offset, self.layout.strides)

    def covers(self, nbytes):
        """For each byte of the memory, whether it is the array's."""
        memory = np.zeros(nbytes, np.uint8)
        self._replace(layout=self.layout._replace(dtype=np.dtype(f"V{self.layout.dtype.itemsize}"))).array(
            memory
        )[...] = np.void(b"\1" * self.layout.dtype.itemsize)
        return memory.astype(bool)


def some_order(rng, shape):
    return tuple(rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.4 else range(len(shape)))


def some_place(rng, shape, dtype, start=0):
    """Dense, or else sliced, strided, reversed or misaligned. Either may be transposed."""
    order = some_order(rng, shape)
    if rng.random() < 0.5:
        return Place.of(shape, dense_strides(shape, order, dtype.itemsize), dtype, start)
    steps = [rng.choice([1, 1, 1, -1, 2, -2]) for _ in shape]
    whole = tuple(n * abs(step) + rng.choice([0, 0, 1]) for n, step in zip(shape, steps, strict=True))
    strides = np.multiply(dense_strides(whole, order, dtype.itemsize), steps).tolist()
    return Place.of(shape, strides, dtype, start + rng.choice([0, 0, dtype.itemsize, 1]))


def padded_places(rng, x, y):
    """FFTW's layout for a real transform in place. None unless the signals suit it."""
    real, half = sorted((x, y), key=lambda signal: signal.is_complex)
    if (real.dtype.char, half.dtype.char) not in (("f", "F"), ("d", "D")) or len(x.shape) != len(y.shape):
        return None
    axes = [axis for axis, (n, m) in enumerate(zip(real.shape, half.shape, strict=True)) if n != m]
    if len(axes) != 1:
        return None
    order = sorted(some_order(rng, x.shape), key=lambda axis: axis in axes)
    strides = list(dense_strides(half.shape, tuple(order), half.dtype.itemsize))
    spectrum = Place.of(half.shape, strides, half.dtype)
    strides[axes[0]] = real.dtype.itemsize
    signal = Place.of(real.shape, strides, real.dtype)
    if signal.layout.padded_axis(spectrum.layout) is None:
        return None
    return (spectrum, signal) if x.is_complex else (signal, spectrum)


def some_rows(rng, transform, source):
    """To stripe a response into, whether or not that suits the filter. 0 for none."""
    taker, shape = (
        [step for step in transform.steps if step.takes_operand][source.operand],
        transform.sources[source],
    )
    options = [rows for rows in range(2, min(shape[-1] // 2, 40) + 1) if shape[-1] % rows < 2]
    return (
        rng.choice(options)
        if isinstance(taker, Filter | OverlapSave) and options and rng.random() < 0.5
        else 0
    )


class Call:
    """A transform with seeded places for its arrays. The input and the result are in one memory."""

    def __init__(self, rng, transform, operands, converts=True):
        x, y = transform.input, transform.output
        wish = rng.choice(["apart", "apart", "in place", "in place", "tangled"])
        # A real input is read as it is by a complex transform, and a single one by a double transform.
        narrower = [dtype for dtype in map(np.dtype, "fdF") if np.can_cast(dtype, x.dtype)]
        self.src = some_place(
            rng, x.shape, rng.choice(narrower) if converts and rng.random() < 0.15 else x.dtype
        )
        if wish == "in place" and x == y:
            self.src = self.dst = some_place(rng, *x)
        elif wish == "in place" and (padded := padded_places(rng, x, y)):
            self.src, self.dst = padded
        else:
            start = rng.randrange(self.src.end) if wish == "tangled" else self.src.end + 15
            self.dst = some_place(rng, *y, start // 16 * 16)
        self.nbytes = max(self.src.end, self.dst.end) + 64

        self.operands, layouts = [], []
        for source, shape in transform.sources.items():
            values = operands[source.operand]
            values = np.reshape(source.derivation(values) if source.derivation else values, shape)
            if rows := some_rows(rng, transform, source):
                values = striped(values, rows)
            place = Place(Layout.dense(values.shape, values.dtype), 0)
            place = some_place(rng, shape, values.dtype) if rng.random() < 0.3 and not rows else place
            place.array(memory := poisoned(place.end))[...] = values
            memory.flags.writeable = False
            self.operands.append(Pointer(memory, place.offset))
            layouts.append(place.layout)

        overlap = self.src.layout.overlap(self.dst.layout, self.dst.offset - self.src.offset)
        threads, once = rng.choice([1, 1, 3]), rng.random() < 0.2
        self.problem = Problem(
            transform, self.src.layout, self.dst.layout, tuple(layouts), overlap, threads, once
        )

    def run(self, interpreter, rules, schedule, x, scale):
        """The result. No other byte may change, except those of an input that the result overlaps."""
        memory = poisoned(self.nbytes)
        self.src.array(memory)[...] = x
        before = memory.copy()
        ends = Pointer(memory, self.src.offset), Pointer(memory, self.dst.offset)
        interpreter(rules, *ends, scale, self.operands).run(schedule)
        free = self.dst.covers(self.nbytes)
        if self.problem.overlap == "padded":
            free |= self.src.covers(self.nbytes)
        assert (memory == before)[~free].all()
        return self.dst.array(memory)
