"""The host backend's programs, driven directly: every route, on every instruction set."""

import ctypes
import gc
import math
import random as stdlib_random
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from fftgc import BackendError, BackendUnavailableError
from fftgc.toolkit import onemkl
from fftgc.contract import Problem, Queue
from fftgc.planner.problem import simplify
from fftgc.planner.schedule import by_rule, candidates, plain
from fftgc_mkl import library
from fftgc_mkl.backend import MklBackend
from fftgc_mkl.rules import MklRules
from support import assert_close, double, error, random, require

GUARD = 0xFF  # a NaN in both precisions, so that reading past an array spoils the result too
MIB = 1 << 20


def load(switch):
    require("mkl")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FFTGC_KERNELS", switch)
        backend = MklBackend()
    if switch != "0" and backend.isa != switch:
        pytest.skip(f"the processor has no {switch}")
    return backend


@pytest.fixture(scope="module", params=["0", "avx2", "avx512"])
def backend(request):
    return load(request.param)


@pytest.fixture(scope="module", params=["avx2", "avx512"])
def kernels(request):
    return load(request.param)


@pytest.fixture(scope="module")
def vendor_only():
    return load("0")


class Guarded:
    """An array that starts ``offset`` bytes into a cache line, between bytes that must not change."""

    def __init__(self, shape, dtype, offset=0):
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        memory = np.full(nbytes + 512, GUARD, np.uint8)
        start = 192 + -memory.ctypes.data % 64 + offset
        self.array = memory[start : start + nbytes].view(dtype).reshape(shape)
        self.guards = memory[:start], memory[start + nbytes :]

    def intact(self):
        return all((guard == GUARD).all() for guard in self.guards)


class Case:
    """A problem with seeded inputs and NumPy's answers, by direction."""

    def __init__(self, shape, dims, halved=None, double=False, **options):
        problem = simplify(Problem(shape, dims, halved, double, **options), tuple(range(len(shape))))
        self.problem = problem
        complex_type = np.dtype("D" if double else "F")
        signal_type = complex_type if halved is None else np.dtype(complex_type.char.lower())
        signal, spectrum = random(problem.shape, signal_type), random(problem.spectrum, complex_type, 1)
        self.response = None
        if problem.varies is None:
            self.jobs = [
                (False, signal, self.forward(signal), complex_type),
                (True, spectrum, self.backward(spectrum), signal_type),
            ]
        else:
            extent = [n if varies else 1 for n, varies in zip(problem.spectrum, problem.varies, strict=True)]
            self.response = random(extent, complex_type, 2)
            self.jobs = [(False, signal, self.backward(self.forward(signal) * self.response), signal_type)]

    def axes(self):
        return sorted(self.problem.dims, key=lambda axis: axis == self.problem.halved)

    def forward(self, x):
        return (np.fft.fftn if self.problem.halved is None else np.fft.rfftn)(double(x), axes=self.axes())

    def backward(self, y):
        inverse = np.fft.ifftn if self.problem.halved is None else np.fft.irfftn
        return inverse(double(y), [self.problem.shape[a] for a in self.axes()], self.axes(), "forward")

    def check(self, program, scale=1.0, offset=0):
        for backward, given, wanted, dtype in self.jobs:
            src = Guarded(given.shape, given.dtype, offset)
            dst = src if self.problem.inplace else Guarded(wanted.shape, dtype, offset)
            work = Guarded((program.work[backward],), np.uint8)
            src.array[...] = given
            src.array.flags.writeable = self.problem.inplace
            lent = work.array if work.array.size else None
            program.execute(src.array, dst.array, backward, scale, self.response, lent, None)
            assert_close(dst.array, scale * wanted)
            assert src.intact() and dst.intact() and work.intact()
            assert self.problem.inplace or np.array_equal(src.array, given)


def bound(backend, schedule):
    return backend.program(schedule, Queue("cpu"))


def committed(backend, schedule):
    program = bound(backend, schedule)
    program.commit()
    return program


def routed(backend, problem, route):
    """The first candidate whose transforms all take that route."""
    sweeps = ("multiply", "copy")
    schedules = candidates(problem, backend.rules)
    return next(s for s in schedules if all(p.route == route or p.op in sweeps for p in s.forward))


def apply(program, x, out, backward=False, response=None):
    work = Guarded((program.work[backward],), np.uint8).array
    program.execute(x, out, backward, 1.0, response, work, None)
    return out


def seeded_case(seed):
    rng = stdlib_random.Random(seed)

    def length():
        smooth = rng.choice([3, 5, 6, 7, 10, 11, 13]) ** rng.randint(1, 3) << rng.randint(0, 6)
        any_length = rng.randint(1, rng.choice([9, 70, 700, 30000]))
        return rng.choice([smooth, 1 << rng.randint(1, 15), any_length, any_length])

    while math.prod(shape := tuple(length() for _ in range(rng.randint(1, 4)))) > 150_000:
        pass
    dims = tuple(axis for axis in range(len(shape)) if rng.random() < 0.6)
    halved = rng.choice(dims) if dims and rng.random() < 0.5 else None
    varies = tuple(rng.random() < 0.6 for _ in shape) if rng.random() < 0.35 else None
    inplace = (halved is None or varies is not None) and rng.random() < 0.4
    return Case(shape, dims, halved, rng.random() < 0.5, inplace=inplace, varies=varies, threads=seed % 3 + 1)


@pytest.mark.parametrize("first", range(0, 240, 60))
def test_every_candidate_matches_numpy(backend, first):
    for seed in range(first, first + 60):
        case = seeded_case(seed)
        offset = seed % 8 * case.problem.itemsize // 2
        for schedule in candidates(case.problem, backend.rules):
            if backend.isa and not any(step.route == "kernel" for step in schedule.forward):
                continue  # the run with kernels off has this one
            try:
                case.check(committed(backend, schedule), (1.0, -0.37)[seed // 3 % 2], offset)
            except AssertionError as failure:
                raise AssertionError(f"seed {seed}: {schedule}") from failure


@pytest.mark.parametrize("halved", [None, 1], ids=["complex", "real"])
@pytest.mark.parametrize("is_double", [False, True], ids=["single", "double"])
def test_every_short_length_in_rows_and_columns(kernels, halved, is_double):
    for n in range(1 if halved else 2, 140):
        for shape in ((19, n, 1), (2, n, 19)):
            case = Case(shape, (1,), halved, is_double)
            case.check(committed(kernels, routed(kernels, case.problem, "kernel")))


# Shapes that are too large for the seeded cases, one for each way through the executor.
LARGE = {
    "rows, streamed": partial(Case, (1030, 1024), (1,), double=True),
    "columns, streamed": partial(Case, (64, 16400), (0,), double=True),
    "long rows, one for each thread": partial(Case, (5, 20000), (1,)),
    "long row, in place": partial(Case, (3 * 2**16,), (0,), inplace=True),
    "long row, in place by squares": partial(Case, (6 * 300**2,), (0,), double=True, inplace=True),
    "long real row, packed in the result": partial(Case, (2 * 750**2,), (0,), halved=0, double=True),
    "long odd real row": partial(Case, (3**11,), (0,), halved=0),
    "long columns": partial(Case, (100000, 9), (0,)),
    "long columns, in strips": partial(Case, (2**17, 17), (0,), double=True, inplace=True),
    "long narrow real columns": partial(Case, (70000, 3), (0,), halved=0),
    "large prime": partial(Case, (100003,), (0,)),
    "product of large primes": partial(Case, (257 * 263,), (0,)),
    "rows with a middling prime": partial(Case, (300, 618), (1,), double=True, inplace=True),
    "real rows with a middling prime": partial(Case, (300, 618), (1,), halved=1, double=True),
    "long row with a middling prime": partial(Case, (103 << 10,), (0,), double=True),
    "long filters": partial(Case, (3, 2**16), (1,), varies=(True, True)),
    "long real filters": partial(Case, (3, 2**16), (1,), halved=1, varies=(False, True), inplace=True),
    "planes": partial(Case, (2, 512, 300), (1, 2)),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_shapes(backend, name):
    case = LARGE[name](threads=2)
    program = committed(backend, by_rule(case.problem, backend.rules))
    case.check(program, 0.5)
    case.check(program, offset=24)


@pytest.mark.slow
def test_more_than_2_to_the_31_elements(backend):
    problem = Problem((2**25 + 1, 64), (1,), None, False, inplace=True, threads=2)
    if require("psutil").virtual_memory().available < 18 << 30:
        pytest.skip("needs 18 GiB of memory")
    x = np.zeros(problem.shape, np.complex64)
    x[-1] = row = random(64, np.complex64)
    apply(committed(backend, by_rule(problem, backend.rules)), x, x)
    assert_close(x[-1], np.fft.fft(double(row)))
    assert not x[0].any()


@pytest.mark.parametrize("dtype", "FDfd")
def test_kernels_err_at_most_twice_as_much_as_pocketfft(kernels, dtype):
    real = dtype.islower()
    pocketfft = getattr(require("scipy.fft").fft, "rfft" if real else "fft")
    lengths = [
        7,
        16,
        31,
        97,
        127,
        131,
        149,
        262,
        524,
        1000,
        1009,
        1024,
        2032,
        2187,
        8384,
        10007,
        16129,
        32000,
    ]
    for n in [*lengths, 2**17]:
        x = random((max(1, 16384 // n), n), dtype)
        exact = pocketfft(x.astype(np.longdouble if real else np.clongdouble))
        theirs = pocketfft(x)
        problem = Problem(x.shape, (1,), 1 if real else None, dtype in "Dd")
        ours = apply(committed(kernels, routed(kernels, problem, "kernel")), x, np.empty_like(theirs))
        assert error(ours, exact) <= 2 * error(theirs, exact), n


@pytest.mark.parametrize("shape", [(40, 15, 1), (40, 64, 1), (3, 131, 20), (40, 7, 3), (3, 5000, 1)])
@pytest.mark.parametrize("halved", [None, 1], ids=["complex", "real"])
def test_nan_stays_in_its_line(backend, shape, halved):
    problem = Problem(shape, (1,), halved, False)
    x = random(shape, np.complex64 if halved is None else np.float32)
    x[1, 2, -1] = np.nan
    for schedule in candidates(problem, backend.rules):
        y = apply(committed(backend, schedule), x, np.empty(problem.spectrum, np.complex64))
        assert np.argwhere(np.isnan(y).any(axis=1)).tolist() == [[1, shape[2] - 1]]


@pytest.mark.parametrize("n", [2, 9, 64, 262, 412, 1009, 8192, 20014])
def test_c2r_ignores_the_imaginary_parts_that_numpy_ignores(backend, n):
    problem = Problem((20, n), (1,), 1, True)
    y = random(problem.spectrum)
    wanted = np.fft.irfft(y, n, norm="forward")
    y.imag[:, [0] if n % 2 else [0, -1]] = 1e30
    for schedule in candidates(problem, backend.rules):
        assert_close(apply(committed(backend, schedule), y, np.empty(problem.shape), True), wanted)


def test_threads_share_a_program_and_the_pool(backend):
    case = Case((250, 300), (0, 1), double=True, threads=3)
    program = committed(backend, by_rule(case.problem, backend.rules))
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(case.check, program) for _ in range(12)]
        for call in calls:
            backend.trim()
            call.result()


@pytest.fixture
def mkl():
    require("mkl")
    runtime = ctypes.CDLL(str(onemkl.loaded_runtime()))
    runtime.MKL_Mem_Stat.restype = runtime.MKL_Peak_Mem_Usage.restype = ctypes.c_int64
    enable, disable = 1, 0
    runtime.MKL_Peak_Mem_Usage(enable)
    yield runtime
    runtime.MKL_Peak_Mem_Usage(disable)


def test_bounds_cover_what_onemkl_takes(vendor_only, mkl):
    reset, peak = -1, 2

    def allocated():
        vendor_only.trim()
        return mkl.MKL_Mem_Stat(ctypes.byref(ctypes.c_int()))

    gc.collect()
    for seed in range(1000, 1080):
        case = seeded_case(seed)
        for schedule in candidates(case.problem, vendor_only.rules):
            before = allocated()
            program = bound(vendor_only, schedule)
            assert allocated() == before
            most = program.held
            program.commit()
            assert program.least <= program.held <= most
            assert allocated() - before <= program.held, schedule
            for backward, given, wanted, dtype in case.jobs:
                vendor_only.trim()
                mkl.MKL_Peak_Mem_Usage(reset)
                x = given.copy()
                apply(
                    program,
                    x,
                    x if case.problem.inplace else np.empty(wanted.shape, dtype),
                    backward,
                    case.response,
                )
                taken = mkl.MKL_Peak_Mem_Usage(peak) - before
                assert taken <= program.held + program.transient[backward], schedule
            program.destroy()
            assert allocated() == before


class MallocInfo(ctypes.Structure):
    """glibc's ``struct mallinfo2``, with names for the two fields that matter."""

    size = ctypes.c_size_t
    _fields_ = (("_0", size * 4), ("mapped", size), ("_1", size * 2), ("used", size), ("_2", size * 2))


@pytest.mark.parametrize("shape", [(2**20,), (100003,), (64, 4096), (64, 4001)])
def test_tables_are_counted(kernels, shape):
    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc 2.33")
    mallinfo.restype = MallocInfo
    program = bound(kernels, routed(kernels, Problem(shape, (len(shape) - 1,), None, True), "kernel"))
    before = mallinfo()
    program.commit()
    after = mallinfo()
    recycled = 16 << 10  # small blocks that malloc keeps for this thread still count as used
    assert after.used + after.mapped - before.used - before.mapped <= program.held + recycled
    assert program.held == program.least


@pytest.mark.parametrize("shape", [(4096, 1024, 1), (1, 1024, 4096), (8, 32000, 64), (10**6, 7, 7)])
def test_scratch_does_not_grow_with_the_batch(backend, shape):
    def estimate(outer, n, inner):
        problem = Problem((outer, n, inner), (1,), None, False, inplace=True, threads=2)
        return bound(backend, by_rule(problem, backend.rules)).estimate()

    outer, n, inner = shape
    larger = (10 * outer, n, inner) if outer > 1 else (outer, n, 10 * inner)
    assert estimate(*larger) <= 1.1 * estimate(*shape) < 24 * MIB


@pytest.mark.parametrize("inplace", [False, True])
def test_a_long_line_needs_little_scratch(kernels, inplace):
    problem = Problem((10 << 22,), (0,), None, False, inplace, threads=2)
    assert bound(kernels, by_rule(problem, kernels.rules)).work[0] < 8 * MIB


def test_small_problems_borrow_nothing(backend):
    for problem in Problem((64,), (0,), None, True), Problem((16, 16), (0, 1), 1, False):
        program = committed(backend, by_rule(problem, backend.rules))
        assert program.work == program.transient == (0, 0)


@pytest.mark.parametrize("n", [2**40, 2**40 + 1, 3**29, 2**47 - 115, 2**62])
def test_an_absurd_length_shows_in_the_lower_bound(backend, n):
    for halved in (None, 0):
        assert bound(backend, by_rule(Problem((n,), (0,), halved, False), backend.rules)).least > n // 64


def test_a_vendor_refusal_is_a_backend_error(vendor_only):
    schedule = plain(Problem((2,) * 8, tuple(range(8)), None, False), vendor_only.rules)
    too_many_lengths = schedule.forward[0]._replace(outer=1, lengths=(2,) * 8)
    with pytest.raises(BackendError, match="DftiCreateDescriptor"):
        committed(vendor_only, schedule._replace(forward=(too_many_lengths,)))


def test_a_call_checks_its_arrays_and_the_programs_state(backend):
    problem = Problem((512, 512), (0, 1), 1, False)
    program = bound(backend, by_rule(problem, backend.rules))
    x, y = np.zeros(problem.shape, np.float32), np.zeros(problem.spectrum, np.complex64)
    work = Guarded((program.work[1] + 8,), np.uint8).array
    with pytest.raises(ValueError, match="not been committed"):
        program.execute(y, x, True, 1.0, None, work, None)
    program.commit()
    for src, dst, lent, message in [
        (y[1:], x, work, "src"),
        (y, x[1:], work, "dst"),
        (y, x, work[:64], "work"),
        (y, x, work[8:], "aligned"),
        (y.T, x, work, "contiguous"),
        (y, np.broadcast_to(x, x.shape), work, "read-only"),
    ]:
        with pytest.raises(ValueError, match=message):
            program.execute(src, dst, True, 1.0, None, lent, None)
    with pytest.raises(TypeError):
        program.execute(y, x, True, 1.0, None, None, None)
    program.destroy()
    program.destroy()
    with pytest.raises(ValueError, match="destroyed"):
        program.execute(y, x, True, 1.0, None, work, None)


def test_a_committed_program_is_in_no_cycle(backend):
    program = committed(backend, by_rule(Problem((64,), (0,), None, True), backend.rules))
    alive = weakref.ref(program)
    del program
    assert alive() is None


def test_the_switch(backend, monkeypatch):
    assert backend.describe()[1]["cpu"].endswith(f"{backend.isa} kernels" if backend.isa else "kernels off")
    schedules = candidates(Problem((1024, 1024), (0,), None, False), backend.rules)
    assert any(schedule.forward[0].route == "kernel" for schedule in schedules) == bool(backend.isa)
    monkeypatch.setenv("FFTGC_KERNELS", "sse2")
    with pytest.raises(ValueError, match="FFTGC_KERNELS"):
        MklBackend()


def test_intel_processors_keep_contiguous_passes_on_onemkl():
    def routes(dims, rules):
        return [step.route for step in by_rule(Problem((1024, 1024), dims, None, False), rules).forward]

    assert routes((1,), MklRules()) == routes((0,), MklRules(intel=True)) == ["kernel"]
    assert routes((1,), MklRules(intel=True)) == routes((0, 1), MklRules(intel=True)) == ["vendor"]


def test_what_is_missing_is_named(monkeypatch):
    require("mkl")
    monkeypatch.setattr(library, "_installed", list)
    monkeypatch.setattr(onemkl, "loaded_runtime", lambda: None)
    with pytest.raises(BackendUnavailableError, match="pip install"):
        MklBackend()
    monkeypatch.setitem(sys.modules, "fftgc_mkl._native", None)
    with pytest.raises(BackendUnavailableError, match="compiler"):
        MklBackend()
