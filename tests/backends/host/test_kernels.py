"""Kernels for several axes, large primes and cosine transforms, and the maps, on every instruction set."""

import itertools
import math

import numpy as np
import pytest
from programs import ISAS, Guarded, apply, check, committed, load

from cases import Case
from fftgc.factors import next_smooth
from fftgc.layout import Layout
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.schedule import schedule
from fftgc.transform.chain import Transform
from fftgc.transform.cosine import Cosine
from fftgc.transform.products import Multiply
from fftgc.transform.step import Signal
from fftgc_native.rules import VECTOR_BYTES
from support import assert_close, double, random, require

precisions = pytest.mark.parametrize("is_double", [False, True], ids=["single", "double"])


@pytest.fixture(scope="module", params=ISAS)
def kernels(request):
    return load("native", request.param)


def check_kernel(backend, name, case):
    solver = f"fftgc kernel, {name}"
    schedules = case.schedules(backend.rules, Strategy(solver))
    assert all(solver in [core.solver for core in each.cores()] for each in schedules)
    program = committed(backend, schedules)
    check(case, program, 0.5)
    check(case, program, offset=case.spectrum.dtype.itemsize // 2)
    return schedules


def check_rows(backend, shape, is_double, halves=(None, 1)):
    for halved, varies in itertools.product(halves, [None, (False, True), (True, True)]):
        inplace = halved is None and varies != (False, True)
        check_kernel(backend, "row by row", Case(shape, (1,), halved, is_double, inplace, varies, threads=2))


@precisions
@pytest.mark.parametrize("n", [512, 544, 992, 4096, 32 * 53, 32 * 131, 48000])
def test_rows_that_fill_the_vectors_by_themselves(kernels, is_double, n):
    check_rows(kernels, (3, n), is_double)


@pytest.mark.parametrize(
    ("is_double", "columns"), [*((False, n) for n in range(9, 16)), (True, 5), (True, 6), (True, 7)]
)
def test_rows_that_fill_part_of_the_widest_vectors(is_double, columns):
    """No larger number of columns divides these lengths."""
    for points in 17 * columns, 19 * 23 * columns:
        check_rows(load("native", "avx512"), (3, points), is_double, [None])
        check_rows(load("native", "avx512"), (3, 2 * points), is_double, [1])


@precisions
@pytest.mark.parametrize("n", [4, 8, 16, 32, 64, 128, 256])
def test_short_rows_in_registers(kernels, is_double, n):
    """With too few rows to fill the vectors, with some left over, and with enough to be prefetched."""
    for rows in 1, 43, (1 << 17) // n + 3:
        check_rows(kernels, (rows, n), is_double, [None, 1] if n >= 64 else [None])


@precisions
@pytest.mark.parametrize("n", [16, 32, 64, 128, 256, 512])
def test_short_real_rows_that_share_vectors_stay_apart(kernels, is_double, n):
    """The first and last bins are real, and a row that is not finite spoils no other."""
    for rows in 1, 43, (1 << 17) // n + 3:
        case = Case((rows, n), (1,), 1, is_double, threads=2)
        program = committed(kernels, check_kernel(kernels, "row by row", case))
        x, others = random(*case.signal), np.arange(rows) % 5 != 3
        wanted = np.fft.rfft(double(x))
        x[~others, 1] = np.inf
        y = apply(program, x, np.empty(*case.spectrum))
        assert_close(y[others], wanted[others])
        assert not y.imag[:, [0, -1]].any()
        assert not np.isfinite(y[~others]).any()
        y.imag[:, [0, -1]] = np.nan
        assert_close(apply(program, y, np.empty_like(x), which=1)[others], n * double(x[others]))


@precisions
@pytest.mark.parametrize("n", [12, 24, 30])
def test_short_rows_of_other_lengths_in_registers(kernels, is_double, n):
    for rows in 1, 43, (1 << 17) // n + 3:
        check_rows(kernels, (rows, n), is_double, [None])
        check_rows(kernels, (rows, 8 * n), is_double, [1])


@pytest.mark.parametrize(("is_double", "n"), [*((False, n) for n in range(3, 16, 2)), (True, 3)])
def test_rows_of_a_few_odd_points_in_registers(kernels, is_double, n):
    for rows in 1, 43, (1 << 17) // n + 3:
        check_rows(kernels, (rows, n), is_double, [None])


@pytest.mark.parametrize(("is_double", "n"), [(False, 36), (False, 40), (False, 60), (True, 18), (True, 30)])
def test_real_rows_with_fewer_pairs_of_bins_than_lanes(is_double, n):
    """Their filters are faster in a sweep."""
    backend = load("native", "avx512")
    check_kernel(backend, "row by row", Case((43, n), (1,), 1, is_double, threads=2))
    check_kernel(backend, "one sweep", Case((43, n), (1,), 1, is_double, varies=(False, True)))


@precisions
def test_every_short_length_with_small_factors(kernels, is_double):
    """Most of them have code of their own. Which ones do depends on the width of the vectors."""
    for n in sorted(set(map(next_smooth, range(4, 257)))):
        for case in Case((19, n), (1,), None, is_double, n % 3 == 0), Case((19, 2 * n), (1,), 1, is_double):
            program = committed(kernels, case.schedules(kernels.rules, Strategy("fftgc kernel, row by row")))
            check(case, program, 0.5)


@precisions
@pytest.mark.parametrize("n", [64, 105, 4096, 9 * 625, 40 * 131])
def test_few_columns_move_in_blocks(kernels, is_double, n):
    """The odd lengths leave a part of a vector in both sweeps."""
    lanes = VECTOR_BYTES[kernels.isa] // (8 if is_double else 4)
    for columns, inplace, threads in itertools.product([2, 4, 8], [False, True], [1, 4]):
        if columns <= lanes:
            case = Case(
                (3 if threads == 1 else 1, n, columns), (1,), None, is_double, inplace, threads=threads
            )
            check_kernel(kernels, "two sweeps", case)


@precisions
@pytest.mark.parametrize(
    "shape",
    [
        (37, 40, 50, 1),
        (3, 8, 9, 64, 1),
        (2, 53, 83, 1),
        (5, 36, 48, 3),
        (300, 2, 1024, 1),
        (45, 20, 20, 20, 1),
        (9, 14, 10, 23),
    ],
)
def test_all_axes_in_cache(kernels, is_double, shape):
    dims = tuple(range(1, len(shape) - 1))
    for halved, inplace in (None, False), (None, True), (dims[-1], False):
        schedules = check_kernel(
            kernels, "all axes in cache", Case(shape, dims, halved, is_double, inplace, threads=3)
        )
        assert [len(each.passes) for each in schedules] == [1, 1]


@precisions
@pytest.mark.parametrize(
    "shape", [(70, 4, 6, 1), (33, 8, 8, 8, 1), (2, 5, 17, 37), (1, 53, 3, 70), (40, 2, 3, 2)]
)
def test_several_axes_in_one_tile(kernels, is_double, shape):
    schedules = check_kernel(
        kernels, "one sweep", Case(shape, tuple(range(1, len(shape) - 1)), None, is_double)
    )
    assert [len(each.passes) for each in schedules] == [1, 1]


@precisions
@pytest.mark.parametrize("n", [257, 337, 503, 2 * 7 * 83, 61 * 67, 9 * 359, 131 * 137])
def test_a_large_prime_as_one_level(kernels, is_double, n):
    for shape, halved in itertools.product([(3, n, 1), (1, n, 17)], [None, 1]):
        check_kernel(kernels, "one sweep", Case(shape, (1,), halved, is_double))


@precisions
@pytest.mark.parametrize("n", [1009, 12289, 65537])
def test_a_long_prime_row(kernels, is_double, n):
    for name, inplace in itertools.product(["Rader", "chirp"], [False, True]):
        check_kernel(kernels, name, Case((2, n), (1,), None, is_double, inplace, threads=4))


@precisions
@pytest.mark.parametrize("shape", [(9, 4096, 2), (7, 2048, 3), (11, 1331, 3), (5, 2501, 6)])
def test_transposed_tiles_of_whole_slabs(kernels, is_double, shape):
    """The last tile has fewer slabs than the others."""
    for halved, threads in itertools.product([None, 1], [1, 2]):
        check_kernel(kernels, "transposed tiles", Case(shape, (1,), halved, is_double, threads=threads))


@precisions
@pytest.mark.parametrize("shape", [(1, 3 * 1009, 5), (2, 4100, 3), (1, 40009, 2)])
def test_threads_share_a_tile_of_few_long_columns(kernels, is_double, shape):
    for halved, varies in itertools.product([None, 1], [None, (False, True, False), (True, True, True)]):
        case = Case(shape, (1,), halved, is_double, varies=varies, threads=8)
        check_kernel(kernels, "transposed tiles", case)


@precisions
@pytest.mark.parametrize("shape", [(1, 32, 5003), (1, 32, 8192), (9, 60, 601), (1, 400, 701), (1, 50, 22001)])
def test_short_columns_in_long_rows(kernels, is_double, shape):
    """Their tasks are wider or narrower than usual, and are left to the processor's prefetcher."""
    for (halved, inplace), threads in itertools.product([(None, False), (None, True), (1, False)], [1, 3]):
        check_kernel(kernels, "one sweep", Case(shape, (1,), halved, is_double, inplace, threads=threads))


@pytest.mark.parametrize(
    ("shape", "inplace", "needs_tile"),
    [
        ((50, 32, 20), False, False),
        ((1, 7, 301), False, False),
        ((50, 17, 20), False, True),
        ((1, 32, 4096), False, True),
        ((1000, 24, 96), False, True),
        ((1000, 24, 96), True, False),
    ],
)
def test_short_columns_need_no_tile_unless_it_is_faster(kernels, shape, inplace, needs_tile):
    """A tile takes a large prime factor, points that share the sets of a cache, and a streamed result."""
    schedules = Case(shape, (1,), inplace=inplace).schedules(kernels.rules)
    assert (committed(kernels, schedules)._shared_out(schedules[0]).area > 0) == needs_tile


def test_threads_share_the_columns_of_one_small_plane(kernels):
    [only, _] = Case((1, 8, 8, 4008), (1, 2), threads=8).schedules(kernels.rules)
    assert [core.solver for core in only.cores()] == ["fftgc kernel, one sweep"]


@precisions
def test_every_length_of_short_columns(kernels, is_double):
    """Those with small factors have code of their own. Their slabs are small, large, or shared by threads."""
    for n in range(2, 65):
        for shape, threads in ((70, n, 11), 1), ((3, n, 203), 1), ((1, n, 40000 // n), 3):
            for inplace in False, True:
                check_kernel(
                    kernels, "one sweep", Case(shape, (1,), None, is_double, inplace, threads=threads)
                )


@precisions
@pytest.mark.parametrize("n", [3, 8, 20, 32, 45])
def test_short_columns_in_narrow_rows_stay_apart(kernels, is_double, n):
    """A column that is not finite spoils no other, although a vector reaches into the next row."""
    for columns in range(2, 18):
        case = Case((67, n, columns), (1,), None, is_double, inplace=True, threads=2)
        program = committed(kernels, check_kernel(kernels, "one sweep", case))
        x = random(*case.signal)
        wanted = np.fft.fft(double(x), axis=1)
        x[:, 1, 0] = np.inf
        apply(program, x, x)
        assert_close(x[..., 1:], wanted[..., 1:])
        assert not np.isfinite(x[..., 0]).any()


@precisions
def test_short_columns_that_share_the_sets_of_a_cache(kernels, is_double):
    """Most of these take a tile, or go through the butterflies of one."""
    for n in *range(2, 17), 32, 64:
        check_every_alignment(kernels, "one sweep", Case((2, n, 1024), (1,), None, is_double, threads=2))


@precisions
@pytest.mark.parametrize("shape", [(1, 30, 2000), (5, 32, 200), (2, 48, 1000), (40, 6, 72)])
def test_short_columns_give_the_same_bits_wherever_the_array_starts(kernels, is_double, shape):
    for inplace, threads in itertools.product([False, True], [1, 4]):
        check_every_alignment(
            kernels, "one sweep", Case(shape, (1,), None, is_double, inplace, threads=threads)
        )


@precisions
@pytest.mark.parametrize("n", [7, 16, 60, 384])
def test_every_number_of_columns_in_the_last_vector(kernels, is_double, n):
    for columns, halved in itertools.product(range(33, 49), [None, 1]):
        check_kernel(kernels, "one sweep", Case((1, n, columns), (1,), halved, is_double, inplace=not halved))


def test_costly_columns_are_transposed_only_if_they_leave_lanes_idle(kernels):
    lanes = VECTOR_BYTES[kernels.isa] // 4
    for columns, halved, solver in [
        (lanes // 2, 1, "transposed tiles"),
        (lanes // 2, None, "two sweeps"),  # whose blocks fill the lanes
        (lanes, 1, "one sweep"),
        (lanes, None, "one sweep"),
    ]:
        case = Case((20, 11 * 653, columns), (1,), halved)
        schedules = case.schedules(kernels.rules)
        assert [core.solver for core in schedules[0].cores()] == [f"fftgc kernel, {solver}"]
        check(case, committed(kernels, schedules))


def check_every_alignment(backend, name, case):
    program = committed(backend, check_kernel(backend, name, case))
    for which, (given, wanted, dtype) in enumerate(case.calls):
        results = []
        for offset in 0, 16, 48, 64 - min(dtype.itemsize, 8):
            src = Guarded(given.shape, given.dtype, offset // 2 // 8 * 8)
            dst = Guarded(wanted.shape, dtype, offset)
            src = dst if case.inplace else src
            src.array[...] = given
            results.append(apply(program, src.array, dst.array, which, case.operands, 0.3))
            assert src.intact() and dst.intact()
        assert all(np.array_equal(each, results[0]) for each in results[1:])


@precisions
@pytest.mark.parametrize("shape", [(1, 360, 48), (3, 12, 272), (2, 106, 144), (1, 600, 70)])
def test_columns_give_the_same_bits_wherever_the_array_starts(kernels, is_double, shape):
    """The tasks move to start on cache lines, or take turns at those that they share."""
    for halved, varies, inplace in [
        (None, None, False),
        (None, None, True),
        (1, None, False),
        (None, (False, True, True), True),
    ]:
        case = Case(shape, (1,), halved, is_double, inplace, varies, threads=4)
        check_every_alignment(kernels, "one sweep", case)


@precisions
@pytest.mark.parametrize(
    ("name", "shape", "varies"),
    [
        ("two sweeps", (1, 65536, 1), None),
        ("two sweeps", (1, 72 * 875, 1), None),
        ("two sweeps", (1, 3**5 * 245, 1), None),
        ("two sweeps", (1, 2000, 40), None),
        ("two sweeps", (1, 144 * 256, 2), None),
        ("three sweeps", (1, 200 * 216, 1), (False, True, False)),
    ],
)
def test_long_lines_give_the_same_bits_wherever_the_array_starts(kernels, is_double, name, shape, varies):
    for inplace in False, True:
        check_every_alignment(kernels, name, Case(shape, (1,), None, is_double, inplace, varies, threads=4))


@precisions
def test_every_radix_gives_the_same_bits_wherever_the_array_starts(kernels, is_double):
    for radix, other in itertools.product(range(2, 17), [1, 13]):
        check_every_alignment(kernels, "one sweep", Case((radix * other, 128), (0,), None, is_double))
        filtering = Case((radix * other, 128), (0,), None, is_double, varies=(True, False))
        check_every_alignment(kernels, "one sweep", filtering)
        check_every_alignment(kernels, "one sweep", Case((2 * radix * other, 128), (0,), 0, is_double))


@precisions
@pytest.mark.parametrize("lengths", [(2, 3), (5, 3), (3, 5), (4, 2), (2, 7), (9, 13, 3)])
def test_several_axes_give_the_same_bits_wherever_the_array_starts(kernels, is_double, lengths):
    dims = tuple(range(len(lengths)))
    for inplace in False, True:
        check_every_alignment(kernels, "one sweep", Case((*lengths, 1024), dims, None, is_double, inplace))


def test_streamed_columns_give_the_same_bits_wherever_the_array_starts(kernels):
    for halved in None, 0:
        check_every_alignment(kernels, "one sweep", Case((250, 8448), (0,), halved))


def test_a_response_for_each_channel_of_a_batch_is_fused(kernels):
    for halved in None, 2:
        case = Case((3, 9, 2048), (2,), halved, varies=(False, True, True))
        [only] = schedules = case.schedules(kernels.rules)
        assert [core.op for core in only.cores()] == ["filter" if halved is None else "rfilter"]
        check(case, committed(kernels, schedules))


@precisions
@pytest.mark.parametrize("name", ["dct", "dst"])
@pytest.mark.parametrize(("type", "skew"), [(2, 1), (3, 1), (2, 0), (3, 0)])
def test_cosine_and_sine_cores(kernels, is_double, name, type, skew):
    reference = getattr(require("scipy.fft").fft, f"{name}n")
    lines = [
        shape for n in [*range(2, 20), 45, 64, 106, 131] for shape in [(19, n, 1), (2, n, 19), (17, n, 3)]
    ]
    for shape in [*lines, (7, 30, 21, 1), (2, 16, 9, 40, 1)]:
        dims, signal = tuple(range(1, len(shape) - 1)), Signal.of(shape, False, is_double)
        only = schedule(
            Problem.dense(Transform(signal, (Cosine(dims, type, name == "dst", skew),))), kernels.rules
        )
        assert [core.op for core in only.cores()] == [name]
        x, y = random(*signal), Guarded(*signal)
        apply(committed(kernels, [only]), x, y.array)
        assert_close(y.array, reference(double(x), type, axes=dims, orthogonalize=not skew))
        assert y.intact()


@precisions
@pytest.mark.parametrize("kinds", ["fb", "ff", "fbf", "cb", "cf", "cc", "cbc", "ccf", "ccc", "cbf"])
def test_products_with_masks_and_real_and_complex_factors(kernels, is_double, kinds):
    """The first kind is the signal's."""
    dtypes = {"b": "?", "f": "d" if is_double else "f", "c": "D" if is_double else "F"}
    for shape, conjugate in itertools.product([(3, 5, 1), (2, 3, 37), (1, 2, 40000)], [False, True]):
        for extent in shape, (1, 1, shape[2]), (*shape[:2], 1):
            x = random(shape, dtypes[kinds[0]])
            operands = [Guarded(extent, dtypes[kind]).array for kind in kinds[1:]]
            for seed, operand in enumerate(operands, 1):
                values = random(extent, float if operand.dtype == bool else operand.dtype, seed)
                operand[...] = values > 0 if operand.dtype == bool else values
            layouts = tuple(Layout.dense(extent, operand.dtype) for operand in operands)
            transform = Transform(
                Signal(shape, x.dtype), tuple(Multiply(extent, conjugate) for _ in operands)
            )
            program = committed(
                kernels, [schedule(Problem.dense(transform, operands=layouts, threads=2), kernels.rules)]
            )
            y = Guarded(shape, x.dtype)
            apply(program, x, y.array, 0, operands, 0.5)
            factors = [double(each).conj() if conjugate else each for each in operands]
            assert_close(y.array, math.prod(factors, start=double(x) / 2))
            assert y.intact()
