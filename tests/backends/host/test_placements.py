"""Cores that pad, shift and crop their lines, or take strided ones, on every instruction set."""

import itertools

import numpy as np
import pytest
from programs import ISAS, Guarded, apply, committed, load

import fftgc
from fftgc.layout import Layout
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.schedule import schedule
from fftgc.transform.chain import Transform
from fftgc.transform.cosine import Cosine
from fftgc.transform.fourier import Filter, forward
from fftgc.transform.maps import Run, gather
from fftgc.transform.products import Sum
from fftgc.transform.step import Signal
from support import assert_close, double, random, require

precisions = pytest.mark.parametrize("is_double", [False, True], ids=["single", "double"])


@pytest.fixture(scope="module", params=ISAS)
def kernels(request):
    return load("native", request.param)


def moving(runs, n, pads):
    """The gather between an array that has the points of ``runs`` and a line of ``n``."""
    ends = list(itertools.accumulate(map(len, runs), initial=0))
    pairs = zip(itertools.starmap(range, itertools.pairwise(ends)), runs, strict=True)
    return gather(1, n if pads else ends[-1], *[Run(*pair[:: 1 if pads else -1]) for pair in pairs])


def whole(n):
    return [range(n)]


def start(n):
    return [range(max(1, 2 * n // 5))]


def middle(n):
    return [range(n // 3, n - n // 4)]


def shifted(n):
    return [range(n // 2, n), range(n // 2)]


def both_ends(n):
    return [range(n // 4 + 1), range(n - n // 4, n)]


class Placed:
    """A core along axis 1, from an array with the points ``src(n)`` to one with ``dst(n)``.

    Each slab of an array is followed by ``gap`` points that do not belong to it.
    """

    def __init__(self, op, shape, is_double, src, dst, gap=0):
        line = Signal.of(shape, op in ("c2c", "bfft", "filter"), is_double)
        n, self.operands = shape[1], []
        there = Transform(line, (forward(line, (1,)),))
        fft, ifft = (np.fft.fft, np.fft.ifft) if line.is_complex else (np.fft.rfft, np.fft.irfft)

        def back(y):
            return ifft(y, n, 1, "forward")

        if op in ("filter", "rfilter"):
            self.operands = [response := random(*there.output, 2)]
            core = Transform(line, (Filter((1,), response.shape),))
            self.function = lambda x: back(fft(x, axis=1) * response)
        elif op == "dct":
            core = Transform(line, (Cosine((1,), 2, False, 1),))
            self.function = lambda x: require("scipy.fft").fft.dct(x, axis=1)
        elif op in ("bfft", "c2r"):
            core, self.function = there.inverse(), back
        else:
            core, self.function = there, lambda x: fft(x, axis=1)
        self.line, self.gap = core.input, gap
        before, after = core.input.shape[1], core.output.shape[1]
        self.points = [[point for run in runs for point in run] for runs in (src(before), dst(after))]
        steps = [moving(src(before), before, True)] * (src is not whole) + [*core.steps]
        steps += [moving(dst(after), after, False)] * (dst is not whole)
        self.transform = Transform(core.input.resized(1, len(self.points[0])), tuple(steps))

    def array(self, signal, offset):
        memory = Guarded(signal.resized(1, signal.shape[1] + self.gap).shape, signal.dtype, offset)
        return memory, memory.array[:, : signal.shape[1]]

    def check(self, backend, solver, inplace=False, threads=2):
        """Also that the bits do not depend on where the arrays start."""
        ends = self.transform.input, self.transform.output
        src, dst = (Layout.of(*each[:1], self.array(each, 0)[1].strides, each.dtype) for each in ends)
        operands = tuple(Layout.dense(each.shape, each.dtype) for each in self.operands)
        problem = Problem.dense(self.transform, operands=operands, threads=threads)
        problem = problem._replace(src=src, dst=dst, overlap="same" if inplace else "none")
        found = schedule(problem, backend.rules, Strategy(f"fftgc kernel, {solver}"))
        for step in found.passes:
            assert step.core.is_placed and step.core.solver.endswith(solver) and not step.tile_bytes
        program, given, line = committed(backend, [found]), random(*ends[0]), double(np.zeros(*self.line))
        line[:, self.points[0]] = given
        results = []
        for offset in 0, 16, 48:
            source = self.array(ends[0], offset)
            (memory, y), x = source if inplace else self.array(ends[1], offset), source[1]
            x[...] = given
            results.append(apply(program, x, y, 0, self.operands, 0.5))
            assert memory.intact() and np.isnan(memory.array[:, y.shape[1] :]).all()
            assert inplace or np.array_equal(x, given)
        assert_close(results[0], 0.5 * self.function(line)[:, self.points[1]])
        assert all(np.array_equal(each, results[0]) for each in results[1:])


@precisions
@pytest.mark.parametrize("op", ["c2c", "bfft", "r2c", "c2r", "filter", "rfilter", "dct"])
@pytest.mark.parametrize("shape", [(37, 45, 1), (19, 60, 3), (2, 8, 32), (3, 120, 45), (2, 323, 144)])
def test_one_sweep(kernels, is_double, op, shape):
    for src, dst in (start, whole), (whole, both_ends), (shifted, middle), (both_ends, shifted):
        Placed(op, shape, is_double, src, dst).check(kernels, "one sweep")
    Placed(op, shape, is_double, whole, whole, gap=3).check(kernels, "one sweep")
    if op not in ("r2c", "c2r"):
        Placed(op, shape, is_double, start, start, gap=1).check(kernels, "one sweep", inplace=True)
        Placed(op, shape, is_double, shifted, shifted).check(kernels, "one sweep", inplace=True)


@precisions
def test_every_radix_at_either_end_of_the_columns(kernels, is_double):
    for radix, other, op in itertools.product(range(2, 17), [1, 7, 13], ["c2c", "filter"]):
        Placed(op, (1, radix * other, 128), is_double, shifted, start).check(kernels, "one sweep")


@precisions
@pytest.mark.parametrize("n", [7, 16, 60])
def test_every_number_of_short_columns_in_the_last_vector_of_a_tile(kernels, is_double, n):
    """Without the gaps, these would need no tile."""
    for op, columns in itertools.product(["c2c", "bfft"], range(33, 49)):
        Placed(op, (2, n, columns), is_double, whole, whole, gap=3).check(kernels, "one sweep")


@pytest.mark.parametrize("shape", [(1, 2048, 200), (1, 250, 8448)], ids=["prefetched", "streamed"])
def test_columns_that_come_from_memory(kernels, shape):
    for op, dst in ("c2c", shifted), ("bfft", whole), ("filter", middle):
        Placed(op, shape, False, start, dst).check(kernels, "one sweep", threads=1)


@precisions
@pytest.mark.parametrize("n", [544, 2 * 13 * 17 * 16, 4096, 48000])
def test_whole_rows(kernels, is_double, n):
    shape = 3, n, 1
    for op, src in itertools.product(["c2c", "bfft", "r2c"], [start, middle]):
        Placed(op, shape, is_double, src, whole, gap=1).check(kernels, "row by row")
    Placed("c2r", shape, is_double, whole, whole, gap=5).check(kernels, "row by row")
    for op in "filter", "rfilter":
        Placed(op, shape, is_double, middle, start).check(kernels, "row by row")
        Placed(op, shape, is_double, start, start, gap=2).check(kernels, "row by row", inplace=True)


@precisions
@pytest.mark.parametrize("op", ["filter", "rfilter"])
def test_parts_of_rows_that_end_within_a_vector(kernels, is_double, op):
    for first, count in itertools.product([0, 1, 15, 32, 33], [1, 2, 31, 32, 70]):

        def part(n, first=first, count=count):
            return [range(first, first + count)]

        Placed(op, (2, 1024, 1), is_double, part, part).check(kernels, "row by row")


@pytest.mark.parametrize(
    ("is_double", "columns"), [*((False, n) for n in range(9, 16)), (True, 5), (True, 6), (True, 7)]
)
def test_rows_that_fill_part_of_the_widest_vectors(is_double, columns):
    for op, n in ("filter", 17 * columns), ("rfilter", 2 * 19 * 23 * columns):
        Placed(op, (3, n, 1), is_double, middle, middle).check(load("native", "avx512"), "row by row")


def test_a_real_filter_ignores_the_imaginary_parts_that_numpy_ignores(kernels):
    case = Placed("rfilter", (3, 2048, 1), False, start, middle)
    case.operands[0].imag[:, [0, -1]] = 1e9
    case.check(kernels, "row by row")


def test_the_blocks_of_a_long_signal_overlap_where_they_lie():
    require("native")
    x, h = random((200_000,), np.float32), random((500,), np.float32, 1)
    p = fftgc.plan_convolve(x, h, mode="full", backend="native")
    assert "slabs" not in p.explain()
    assert_close(p * x, np.convolve(double(x), h))


@pytest.mark.parametrize("terms", [5, 6, 7, 20])
def test_a_sum_after_a_large_core_takes_no_tile(kernels, terms):
    x = random((terms, 160, 128), np.complex64)
    signal = Signal(x.shape, x.dtype)
    steps = forward(signal, (2,)), forward(signal, (1,)), Sum(x.shape[1:])
    found = schedule(Problem.dense(Transform(signal, steps)), kernels.rules)
    assert not any(step.tile_bytes for step in found.passes)
    y = apply(committed(kernels, [found]), x, np.empty_like(x[0]))
    assert_close(y, np.fft.fft2(double(x)).sum(0))


def test_a_core_spares_scratch_that_overlapping_blocks_read_again():
    require("native")
    x, h = random((600_000, 3), np.complex64), random((5000, 1), np.complex64, 1)
    p = fftgc.plan_convolve(x, h, 0, mode="same", backend="native")
    wanted = require("scipy.signal").signal.fftconvolve(double(x), h, "full", 0)[2499:602_499]
    assert_close(p(x, out=x), wanted)


def test_a_core_spares_scratch_that_is_broadcast_to_several_slabs():
    require("native")
    x, h = random((1, 131072), np.float64), random((3, 60000), np.float64, 1)
    p = fftgc.plan_convolve(x, h, 1, mode="valid", backend="native", threads=1)
    unchanged = fftgc.plan_filter(x, np.ones((1, 1)), 1, backend="native", threads=1)
    wanted = require("scipy.signal").signal.fftconvolve(x, h, "full", 1)[:, 59999:131072]
    assert_close((p @ unchanged).power(x), wanted**2)
