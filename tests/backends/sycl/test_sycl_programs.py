"""The SYCL backend's programs, driven without the core: every schedule, and the memory that it states."""

import ctypes
import itertools
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fftgc
from cases import Case
from fftgc.arrays import adapter_of
from fftgc.contract import Queue
from fftgc.errors import BackendError
from fftgc.planner.schedule import plain
from fftgc.registry import find_backend
from fftgc_sycl import stages
from fftgc_sycl.layout import Dft
from fftgc_sycl.rules import RULES
from support import assert_close, require


@pytest.fixture
def queue():
    require("sycl")
    import dpnp

    return adapter_of("dpnp").queue(dpnp.empty(1))


@pytest.fixture
def commit(queue):
    """Commits schedules. With ``gpu`` they are lowered as for a GPU, but run where the queue does."""
    programs = []

    def commit(schedules, gpu=False):
        programs.append(find_backend("sycl").program(schedules, like_a_gpu(queue) if gpu else queue))
        programs[-1].commit()
        return programs[-1]

    yield commit
    for program in programs:
        program.destroy()


def like_a_gpu(queue, double=True):
    device = types.SimpleNamespace(is_cpu=False, has_aspect_fp64=double)
    native = types.SimpleNamespace(sycl_device=device, addressof_ref=queue.native.addressof_ref)
    return Queue("sycl:level_zero:gpu:0", queue.scope, native)


def run(case, program, queue, which=0, scale=1.0):
    """The output of one of the program's schedules, for that input of the case."""
    adapter, schedule = adapter_of("dpnp"), program.schedules[which]
    x, wanted, dtype = case.calls[which]
    src = adapter.from_host(x, queue)
    dst = src if case.inplace else adapter.empty(wanted.shape, dtype, queue)
    nbytes = program.needs(schedule)[0]
    # NaN in the work area shows any use of what was never written, and the tail any overrun.
    work = adapter.from_host(np.full(nbytes + 64, 255, np.uint8), queue)
    operands = [adapter.from_host(each, queue) for each in case.operands]
    addresses, area = tuple(map(adapter.address, operands)), adapter.address(work) if nbytes else 0
    program.bind(schedule)(adapter.address(src), adapter.address(dst), scale, addresses, area, queue)
    assert (adapter.to_host(work)[nbytes:] == 255).all()
    assert dst is src or np.array_equal(adapter.to_host(src), x)
    return adapter.to_host(dst)


def check(case, program, queue):
    for scale, (which, (_, wanted, _)) in itertools.product((1.0, -0.3), enumerate(case.calls)):
        assert_close(run(case, program, queue, which, scale), scale * wanted)


SHAPES = [
    ((6,), ()),
    ((30,), (0,)),
    ((3, 67), (1,)),
    ((9, 5), (0,)),
    ((7, 10, 3), (1,)),
    ((8, 5), (0, 1)),
    ((3, 4, 5, 6), (0, 2)),
    ((2, 3, 4, 6), (1, 2, 3)),
    ((2, 3, 2, 5), (0, 1, 2, 3)),
]


@pytest.mark.parametrize("gpu", [False, True], ids=["cpu", "as-on-a-gpu"])
@pytest.mark.parametrize(("shape", "dims"), SHAPES, ids=str)
def test_every_candidate_matches_numpy(commit, queue, shape, dims, gpu):
    for double, halved in itertools.product((False, True), (None, *dims)):
        for inplace in (False, True) if halved is None else (False,):
            case = Case(shape, dims, halved, double, inplace)
            for schedules in case.candidates(RULES):
                check(case, commit(schedules, gpu), queue)


@pytest.mark.parametrize("gpu", [False, True], ids=["cpu", "as-on-a-gpu"])
@pytest.mark.parametrize("n", [1, 2, 3, 17, 34, 127, 1009, 2018, 8192, 16384])
def test_real_lengths_ignore_what_numpy_ignores(commit, queue, n, gpu):
    for double, (shape, axis) in itertools.product((False, True), [((n,), 0), ((5, n), 1), ((2, n, 3), 1)]):
        case = Case(shape, (axis,), axis, double)
        for schedules in case.candidates(RULES):
            check(case, commit(schedules, gpu), queue)


@pytest.mark.parametrize("shape", [(37, 6, 3), (2, 16, 37), (3, 100, 2)], ids=str)
@pytest.mark.parametrize("halved", [None, 1])
def test_a_pass_of_many_tiles_ends_with_a_partial_one(commit, queue, monkeypatch, shape, halved):
    monkeypatch.setattr(stages, "_TILE_BYTES", 1024)
    monkeypatch.setattr(stages, "_LARGEST_TILE_BYTES", 1024)
    case = Case(shape, (1,), halved)
    for schedules, gpu in itertools.product(case.candidates(RULES), (0, 1)):
        check(case, commit(schedules, gpu), queue)


@pytest.mark.parametrize(("dims", "halved"), [((), None), ((1, 4), None), ((4,), 4), ((1, 2), 1)], ids=str)
def test_filters_take_any_broadcast_response(commit, queue, dims, halved):
    for i, varies in enumerate(itertools.product((False, True), repeat=5)):
        case = Case((3, 4, 2, 5, 6), dims, halved, bool(i % 2), inplace=i % 3 == 0, varies=varies)
        check(case, commit(case.schedules(RULES)), queue)


def test_threads_share_a_program(commit, queue):
    case = Case((20, 12, 5), (1,), halved=1)
    program = commit(case.schedules(RULES))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: check(case, program, queue), range(40)))


def test_many_short_transforms_on_a_middle_axis_take_few_bounded_tiles():
    for schedule in Case((1_000_000, 8, 4), (1,)).schedules(RULES):
        (core,) = schedule.cores()
        lowered = stages.Lowered(core, threads=2)
        assert lowered.stage.tile_outer > 1000
        assert schedule.work_bytes + schedule.passes[0].tile_bytes + lowered.scratch <= 2 << 20


@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        *(((n,), (0,)) for n in (64, 10007, 25768, 44100, 1111830)),
        ((3, 1 << 18), (1,)),
        ((4096, 64), (0,)),
        ((2, 6640, 30), (0, 1, 2)),
    ],
    ids=str,
)
@pytest.mark.parametrize("real", [False, True])
def test_stated_memory_covers_what_onemkl_takes(queue, shape, dims, real):
    if not queue.native.sycl_device.is_cpu:
        pytest.skip("oneMKL counts only the memory of the CPU device")
    backend = find_backend("sycl")
    counter = backend.shim.library.MKL_Mem_Stat
    counter.restype = ctypes.c_int64

    def taken():
        return counter(ctypes.byref(ctypes.c_int())) - before

    case = Case(shape, dims, dims[-1] if real else None)
    backend.trim()
    before = 0
    before = taken()
    program = backend.program(case.schedules(RULES, plain(RULES)), queue)
    bound = program.held
    assert taken() == 0
    program.commit()
    assert program.least <= program.objects + taken() <= program.held <= bound
    assert program.held - program.objects - taken() <= len(program.parts) * (12 << 10)
    if len((forward := program.schedules[0]).passes) == 1:
        run(case, program, queue)
        assert taken() <= program.held + max(program.needs(forward)[1], stages.UNCOUNTED_SCRATCH)
    program.destroy()
    backend.trim()
    assert taken() <= 0


def test_an_absurd_length_has_an_absurd_lower_bound(queue):
    for n in (1 << 40, (1 << 59) + 1):
        program = find_backend("sycl").program(Case((n,), (0,)).schedules(RULES), queue)
        assert n <= program.least <= program.held


def test_destroy_is_safe_at_any_point(queue):
    case = Case((8,), (0,))
    program = find_backend("sycl").program(case.schedules(RULES), queue)
    program.destroy()
    program.commit()
    program.destroy()
    program.destroy()
    with pytest.raises(BackendError, match="not committed"):
        check(case, program, queue)


def test_a_vendor_exception_becomes_an_error(commit):
    program = commit(Case((8,), (0,)).schedules(RULES))
    shim, impossible = find_backend("sycl").shim, Dft(False, False, False, 1, 1, (-4,))
    with pytest.raises(BackendError, match="dft::descriptor") as caught:
        shim.check(shim.commit(program._native, impossible.native(), ctypes.c_int64()))
    assert caught.value.status != 0


@pytest.mark.parametrize(
    "message",
    [
        "FFT_ALLOC_FAILED",
        "level_zero backend failed with error: 39 (UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)",
        "opencl backend failed with error: 40 (UR_RESULT_ERROR_OUT_OF_RESOURCES)",
        "CL_MEM_OBJECT_ALLOCATION_FAILURE",
    ],
)
def test_a_gpus_words_for_no_memory_lead_to_a_retry(queue, monkeypatch, message):
    import dpnp

    shim, failures = find_backend("sycl").shim, [4, 4]  # the status of any std::exception
    commit, x = shim.commit, dpnp.ones(8, dtype=np.complex64)
    fftgc.memory.reclaim(x)
    collections = fftgc.memory.stats(x).collections
    monkeypatch.setattr(shim, "commit", lambda *args: failures.pop() if failures else commit(*args))
    monkeypatch.setattr(shim, "_last_message", message.encode)
    assert fftgc.fft(x)[0] == 8
    assert not failures and fftgc.memory.stats(x).collections > collections


def test_a_device_without_double_precision_says_so(queue):
    schedules = Case((8,), (0,), double=True).schedules(RULES)
    with pytest.raises(TypeError, match="no double precision"):
        find_backend("sycl").program(schedules, like_a_gpu(queue, double=False))
