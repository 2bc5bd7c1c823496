"""The host's programs, driven directly: every solver, on every instruction set."""

import ctypes
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from programs import ISAS, Guarded, apply, check, committed, load, seeded_case, uncommitted, uses_kernels

import fftgc
from cases import Case
from fftgc.lifetime.handle import reserves
from fftgc_native.backend import NativeBackend
from support import assert_close, double, error, random, require

MIB = 1 << 20
WITH_KERNELS = [("mkl", "avx2"), ("mkl", "avx512"), *(("native", isa) for isa in ISAS)]


@pytest.fixture(scope="module", params=[("mkl", "0"), *WITH_KERNELS], ids="-".join)
def backend(request):
    return load(*request.param)


@pytest.fixture(scope="module", params=ISAS)
def kernels(request):
    return load("native", request.param)


@pytest.mark.parametrize("first", range(0, 240, 60))
def test_every_candidate_matches_numpy(backend, first):
    for seed in range(first, first + 60):
        case = seeded_case(seed)
        offset = seed % 8 * case.spectrum.dtype.itemsize // 2
        for schedules in case.candidates(backend.rules):
            if backend.name == "mkl" and backend.isa and not uses_kernels(schedules):
                continue  # the run with kernels off has this one
            try:
                check(case, committed(backend, schedules), (1.0, -0.37)[seed // 3 % 2], offset)
            except AssertionError as failure:
                raise AssertionError(f"seed {seed}: {schedules}") from failure


@pytest.mark.parametrize("halved", [None, 1], ids=["complex", "real"])
@pytest.mark.parametrize("is_double", [False, True], ids=["single", "double"])
def test_every_short_length_in_rows_and_columns(kernels, halved, is_double):
    for n in range(1 if halved else 2, 140):
        for shape in ((19, n, 1), (2, n, 19)):
            case = Case(shape, (1,), halved, is_double)
            check(case, committed(kernels, case.schedules(kernels.rules)))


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
    program = committed(backend, case.schedules(backend.rules))
    check(case, program, 0.5)
    check(case, program, offset=24)


@pytest.mark.slow
def test_more_than_2_to_the_31_elements(backend):
    case = Case((2**25 + 1, 64), (1,), inplace=True, threads=2)
    if require("psutil").virtual_memory().available < 18 << 30:
        pytest.skip("needs 18 GiB of memory")
    x = np.zeros(*case.signal)
    x[-1] = row = random(64, np.complex64)
    apply(committed(backend, case.schedules(backend.rules)), x, x)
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
        case = Case(x.shape, (1,), 1 if real else None, dtype in "Dd")
        ours = apply(committed(kernels, case.schedules(kernels.rules)), x, np.empty_like(theirs))
        assert error(ours, exact) <= 2 * error(theirs, exact), n


@pytest.mark.parametrize("shape", [(40, 15, 1), (40, 64, 1), (3, 131, 20), (40, 7, 3), (3, 5000, 1)])
@pytest.mark.parametrize("halved", [None, 1], ids=["complex", "real"])
def test_nan_stays_in_its_line(backend, shape, halved):
    case = Case(shape, (1,), halved)
    x = random(shape, np.complex64 if halved is None else np.float32)
    x[1, 2, -1] = np.nan
    for schedules in case.candidates(backend.rules):
        y = apply(committed(backend, schedules), x, np.empty(*case.spectrum))
        assert np.argwhere(np.isnan(y).any(axis=1)).tolist() == [[1, shape[2] - 1]]


@pytest.mark.parametrize("n", [2, 9, 64, 262, 412, 1009, 8192, 20014])
def test_c2r_ignores_the_imaginary_parts_that_numpy_ignores(backend, n):
    case = Case((20, n), (1,), 1, True)
    y = random(*case.spectrum)
    wanted = np.fft.irfft(y, n, norm="forward")
    y.imag[:, [0] if n % 2 else [0, -1]] = 1e30
    for schedules in case.candidates(backend.rules):
        assert_close(apply(committed(backend, schedules), y, np.empty(*case.signal), which=1), wanted)


def test_threads_share_a_program_and_the_pool(backend):
    case = Case((250, 300), (0, 1), double=True, threads=3)
    program = committed(backend, case.schedules(backend.rules))
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(check, case, program) for _ in range(12)]
        for call in calls:
            backend.trim()
            call.result()


def test_callers_with_more_threads_than_processors_all_finish(kernels):
    """The pauses let the helpers fall asleep, so that jobs meet every mix of sleeping, idle and busy ones."""
    case = Case((1024, 160), (1,), threads=16)
    program = committed(kernels, case.schedules(kernels.rules))
    x, wanted, _ = case.calls[0]
    first = apply(program, x, np.empty_like(x))
    assert_close(first, wanted)

    def call_often(caller):
        for turn in range(100):
            time.sleep(0.001 * (turn % (caller + 2) == 0))
            assert np.array_equal(apply(program, x, np.zeros_like(x)), first)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(call_often, range(3)))


class MallocInfo(ctypes.Structure):
    """glibc's ``struct mallinfo2``, with names for the two fields that matter."""

    size = ctypes.c_size_t
    _fields_ = (("_0", size * 4), ("mapped", size), ("_1", size * 2), ("used", size), ("_2", size * 2))


@pytest.mark.parametrize("shape", [(2**20,), (100003,), (64, 4096), (64, 4001)])
def test_tables_are_counted(kernels, shape):
    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc 2.33")
    mallinfo.restype = MallocInfo
    program = uncommitted(kernels, Case(shape, (len(shape) - 1,), double=True).schedules(kernels.rules))
    before = mallinfo()
    program.commit()
    after = mallinfo()
    recycled = 16 << 10  # small blocks that malloc keeps for this thread still count as used
    assert after.used + after.mapped - before.used - before.mapped <= program.held + recycled
    assert program.held == program.least


@pytest.mark.parametrize("shape", [(4096, 1024, 1), (1, 1024, 4096), (8, 32000, 64), (10**6, 7, 7)])
def test_scratch_does_not_grow_with_the_batch(backend, shape):
    def estimate(outer, n, inner):
        schedules = Case((outer, n, inner), (1,), inplace=True, threads=2).schedules(backend.rules)
        return max(map(uncommitted(backend, schedules).estimate, schedules))

    outer, n, inner = shape
    larger = (10 * outer, n, inner) if outer > 1 else (outer, n, 10 * inner)
    assert estimate(*larger) <= 1.1 * estimate(*shape) < 24 * MIB


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("which", WITH_KERNELS, ids="-".join)
def test_a_long_line_needs_little_scratch(which, inplace):
    backend = load(*which)
    schedules = Case((10 << 22,), (0,), inplace=inplace, threads=2).schedules(backend.rules)
    assert uncommitted(backend, schedules).needs(schedules[0])[0] < 8 * MIB


def test_small_problems_reserve_nothing(backend):
    for case in Case((64,), (0,), double=True), Case((16, 16), (0, 1), halved=1):
        program = committed(backend, case.schedules(backend.rules))
        assert len(program.schedules) == 2
        for work, transient in map(program.needs, program.schedules):
            assert not reserves(work, work + transient, limit=16 * MIB)


@pytest.mark.parametrize("n", [2**40, 2**40 + 1, 3**29, 2**47 - 115, 2**62])
def test_an_absurd_length_shows_in_the_lower_bound(backend, n):
    for halved in (None, 0):
        assert uncommitted(backend, Case((n,), (0,), halved).schedules(backend.rules)).least > n // 64


def test_a_call_checks_its_operands_and_the_programs_state(backend):
    case = Case((512, 512), (0, 1), halved=1, varies=(True, True))
    [schedule] = case.schedules(backend.rules)
    program = uncommitted(backend, [schedule])
    x, y, work = (
        np.zeros(*case.signal),
        np.zeros(*case.signal),
        Guarded(program.needs(schedule)[:1], np.uint8),
    )
    with pytest.raises(ValueError, match="not been committed"):
        program.bind(schedule)
    program.commit()
    execute = partial(program.bind(schedule), x.ctypes.data, y.ctypes.data, 1.0)
    response, area = case.operands[0].ctypes.data, work.array.ctypes.data
    execute((response,), area, None)
    with pytest.raises(ValueError, match="each operand"):
        execute((), area, None)
    with pytest.raises(TypeError):
        execute((response,), None, None)
    program.destroy()
    program.destroy()
    with pytest.raises(ValueError, match="destroyed"):
        execute((response,), area, None)


@pytest.mark.parametrize("name", ["mkl", "native"])
def test_the_compiled_call_takes_only_the_arrays_that_it_was_made_for(name):
    """A program sees only addresses, so nothing after this call could notice a wrong array."""
    require(name)
    y, x = random((16, 9), np.complex64), np.zeros((16, 16), np.float32)
    plan = fftgc.plan_rfft(x, backend=name).inv
    plan(y, out=x)
    operator = plan._operator

    def call(src, dst):
        return operator.calls[0](src, dst, operator.scale, operator.owner, ())

    assert call(y, x) is x
    x[...] = 0
    misaligned = np.zeros(y.nbytes + 1, np.uint8)[1:].view(y.dtype).reshape(y.shape)
    for src, dst in [
        (y[1:], x),
        (y, x[1:]),
        (misaligned, x),
        (np.asfortranarray(y), x),
        (y, x.T),
        (y.astype(complex), x),
        (y, np.broadcast_to(x, x.shape)),
    ]:
        assert call(src, dst) is None
    assert not x.any()


def test_a_committed_program_is_in_no_cycle(backend):
    program = committed(backend, Case((64,), (0,), double=True).schedules(backend.rules))
    execute, alive = program.bind(program.schedules[0]), weakref.ref(program)
    del program, execute
    assert alive() is None


def test_the_switch(backend, monkeypatch):
    assert backend.describe()[1]["cpu"].endswith(f"{backend.isa} kernels" if backend.isa else "kernels off")
    assert any(map(uses_kernels, Case((1024, 1024), (0,)).candidates(backend.rules))) == bool(backend.isa)
    monkeypatch.setenv("FFTGC_KERNELS", "sse2")
    with pytest.raises(ValueError, match="FFTGC_KERNELS"):
        type(backend)()


def test_the_native_backend_is_nothing_without_its_kernels(kernels, monkeypatch):
    monkeypatch.setenv("FFTGC_KERNELS", "0")
    with pytest.raises(fftgc.BackendUnavailableError, match="FFTGC_KERNELS=0"):
        NativeBackend()
