"""Filters, and linear convolution as a filter between padding and cropping."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

from fftgc.factors import next_smooth
from fftgc.layout import Shape
from fftgc.transform.chain import Transform, converted
from fftgc.transform.fourier import Filter, forward
from fftgc.transform.moving import Shift, resize
from fftgc.transform.overlap_save import Blocks, OverlapSave
from fftgc.transform.recipes import Recipe, stretched
from fftgc.transform.step import Signal, Step, require

MODES = ("full", "same", "valid", "causal")
_SHORTEST_BLOCK = 512  # shorter ones cost more in their handling than they save in arithmetic
_BLOCK_OVER_KERNEL = 4  # at least, so that at most a quarter of each block is overlap
_FEWEST_BLOCKS = 16  # with fewer, one transform of the whole line is as fast
_FIXED_WORK, _WORK = 50, {2: 3.75, 3: 9.3, 5: 12, 7: 14.5}  # operations on a point, and for each prime factor
_LONG_ROW, _LANES = 512, 16
_SIDES = (32, 64, 96, 128, 192, 256, 384, 512)  # of a block along two axes
_SHORTEST_SIDE, _MOST_OVERHEAD = 64, 4  # of blocks along several axes of an array in chunks


def _with_every_dimension(given: Shape, shape: Shape, dims: Shape, name: str) -> Shape:
    missing = len(shape) - len(given)
    require(missing >= 0, f"a {name} of shape {given} has more dimensions than x, of shape {shape}")
    require(
        not missing or sorted(dims) == list(range(len(shape) - len(dims), len(shape))),
        f"the {name} needs {len(shape)} dimensions, because dims {dims} are not the trailing ones; got "
        f"shape {given}",
    )
    return (1,) * missing + given


def filtering(x: Signal, dims: Shape, response: Shape) -> Recipe:
    spectrum = forward(x, dims).output(x).shape
    shape = _with_every_dimension(response, x.shape, dims, "response")
    fits = all(n in (1, full) for n, full in zip(shape, spectrum, strict=True))
    require(fits, f"a response of shape {response} does not broadcast to the spectrum's {spectrum}")
    return Recipe(Transform(x, (Filter(dims, shape),)), 1 / x.points(dims))


class Convolution(NamedTuple):
    recipe: Recipe  # whose operand is the response
    kernel: Transform  # from the kernel to that response. Both lack the leading axes that the kernel lacks.


class _Span(NamedTuple):
    """What is wanted along one axis."""

    start: int  # the first value of the full convolution that is wanted,
    kept: int  # and how many
    taps: int  # of the kernel, as far as they reach those values

    @classmethod
    def of(cls, n: int, m: int, mode: str) -> "_Span":
        require(n and m, "cannot convolve along a dimension of length 0")
        require(
            mode != "valid" or m <= n,
            f'"valid" needs a kernel no longer than x; got {m} taps for {n} samples',
        )
        spans = {
            "full": (0, n + m - 1),
            "same": ((m - 1) // 2, n),
            "valid": (m - 1, n - m + 1),
            "causal": (0, n),
        }
        start, count = spans[mode]
        return cls(start, count, min(m, start + count))

    @property
    def behind(self) -> int:
        """How far back the samples lie that reach a value. They lie up to ``start`` ahead."""
        return self.taps - 1 - self.start

    def length(self, n: int, even: bool, rounded: Callable[[int], int]) -> int:
        """Of a circular convolution in which nothing wraps round into the values that are kept."""
        least = max(n + self.behind, self.start + self.kept)
        return 2 * rounded(-(-least // 2)) if even else rounded(least)


def _cheapest_length(least: int) -> int:
    """A fused filter is bound by its arithmetic, of which odd factors take more."""

    def work(n: int) -> float:
        costs = (each for prime, each in _WORK.items() for k in range(1, n.bit_length()) if n % prime**k == 0)
        return n * (_FIXED_WORK + sum(costs))

    lengths = [next_smooth(least)]
    while lengths[-1] < least * 9 // 8:
        lengths.append(next_smooth(lengths[-1] + 1))
    return min(lengths, key=work)


def _length_for_vectors(least: int) -> int:
    """For a row that is not fused. The host gains much if it fills the lanes."""
    return next_smooth(least) if least < _LONG_ROW else _LANES * next_smooth(-(-least // _LANES))


def _block_for(span: _Span) -> int:
    return 1 << (_BLOCK_OVER_KERNEL * span.taps - 1).bit_length()


def _points(x: Signal, spans: dict[int, _Span], sides: Shape) -> int:
    """In all the blocks with these sides, or 0 if the kernel leaves no room in one."""
    along = [
        Blocks.of(n, span.behind, span.start, span.kept, axis == len(x.shape) - 1)
        for n, (axis, span) in zip(sides, spans.items(), strict=True)
    ]
    return math.prod([each.number * each.length for each in along])


def _line_block(span: _Span, is_fused: bool) -> Shape | None:
    shortest = _SHORTEST_BLOCK * (4 if is_fused else 1)
    block = max(shortest, _block_for(span))
    return (block,) if span.kept >= _FEWEST_BLOCKS * block else None


def _plane_block(x: Signal, spans: dict[int, _Span], whole: Shape, plane_bytes: int) -> Shape | None:
    """The sides of a block, if filtering such blocks on the chip is faster than filtering the whole."""

    def cost(sides: Shape, points: int) -> float:
        """In the time that three passes take for one point, as measured on an H100."""
        nbytes = math.prod(sides) * x.dtype.itemsize
        return points * (0.33 * max(1, nbytes / 32768) ** 0.28 if nbytes <= plane_bytes else 1)

    costs: dict[Shape | None, float] = {None: cost(whole, math.prod(whole))}
    for sides in itertools.product(_SIDES, repeat=2):
        if points := _points(x, spans, sides):
            costs[sides] = cost(sides, points) * (1 + 4 / sides[1])
    return min(costs, key=costs.__getitem__)


def _block_in_chunks(x: Signal, spans: dict[int, _Span], whole: Shape) -> Shape | None:
    """In blocks, chunks exchange only their edges. That is worth computing a few times as many points."""
    sides = tuple([max(_SHORTEST_SIDE, _block_for(span)) for span in spans.values()])
    is_cheap = _points(x, spans, sides) <= _MOST_OVERHEAD * math.prod(whole)
    return sides if is_cheap and _FEWEST_BLOCKS * math.prod(sides) <= math.prod(whole) else None


def _to_response(taps: Signal, like: Signal, axes: dict[int, tuple[_Span, int]]) -> Transform:
    """``axes`` has the span and the padded length along each of the dimensions."""
    cuts = [step for axis, (span, _) in axes.items() for step in resize(taps, axis, span.taps)]
    cut = Transform(taps, (*converted(taps, like), *cuts))
    padded = cut.followed_by(*(step for axis, (_, n) in axes.items() for step in resize(cut.output, axis, n)))
    # The kernel is moved back, round the end, so that a value of the result lies where its sample did.
    shifts = [Shift(axis, -span.start) for axis, (span, _) in axes.items() if span.start]
    return padded.followed_by(*shifts, forward(padded.output, tuple(axes)))


def convolution(
    x: Signal, dims: Shape, kernel: Signal, mode: str, in_memory: bool, plane_bytes: int = 0
) -> Convolution:
    """``x`` is in chunks unless ``in_memory``. ``plane_bytes`` is the ``Fuser``'s, if one will run it."""
    require(mode in MODES, f"mode must be one of {', '.join(map(repr, MODES))}; got {mode!r}")
    require(dims, "a convolution needs at least one dimension")
    taps = Signal(_with_every_dimension(kernel.shape, x.shape, dims, "kernel"), kernel.dtype)
    shape = list(x.shape)
    for axis, (n, m) in enumerate(zip(x.shape, taps.shape, strict=True)):
        if axis not in dims:
            fits = n == m or 1 in (n, m)
            require(fits, f"a kernel of shape {kernel.shape} does not broadcast with x of shape {x.shape}")
            shape[axis] = m if n == 1 else n
    signal = Signal.of(tuple(shape), x.is_complex or kernel.is_complex, x.double)
    spans = {axis: _Span.of(x.shape[axis], taps.shape[axis], mode) for axis in dims}

    is_fused_line = plane_bytes > 0 and len(dims) == 1
    is_row = dims == (len(shape) - 1,)
    rounded = _cheapest_length if is_fused_line else _length_for_vectors if is_row else next_smooth
    whole = tuple(
        [
            spans[axis].length(x.shape[axis], not signal.is_complex and axis == dims[-1], rounded)
            for axis in dims
        ]
    )
    block = None
    if len(dims) == 1:
        block = _line_block(spans[dims[0]], is_fused_line)
    elif not in_memory:
        block = _block_in_chunks(signal, spans, whole)
    elif len(dims) == 2 and plane_bytes:
        block = _plane_block(signal, spans, whole, plane_bytes)
    lengths = dict(zip(dims, block or whole, strict=True))
    lacking = min(len(x.shape) - len(kernel.shape), *dims)
    response = _to_response(
        Signal(taps.shape[lacking:], taps.dtype),
        signal,
        {axis - lacking: (spans[axis], lengths[axis]) for axis in dims},
    )
    factors = (1,) * lacking + response.output.shape

    chain = Transform(x, (*converted(x, signal), *stretched(x, signal.shape)))
    steps: list[Step]
    if block:
        behind, ahead, kept = zip(
            *[(span.behind, span.start, span.kept) for span in spans.values()], strict=True
        )
        steps = [OverlapSave(dims, factors, block, behind, ahead, kept)]
    else:
        steps = [step for axis in dims for step in resize(signal, axis, lengths[axis])]
        filtered = chain.followed_by(*steps).output
        steps.append(Filter(dims, factors))
        steps += [step for axis, span in spans.items() for step in resize(filtered, axis, span.kept)]
    return Convolution(Recipe(chain.followed_by(*steps), 1 / math.prod(lengths.values())), response)
