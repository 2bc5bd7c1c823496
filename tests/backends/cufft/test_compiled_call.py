"""The compiled bound call for CuPy arrays and tensors, on a fake GPU."""

import gc
import os
import struct
import weakref

import numpy as np
import pytest
from fake_gpu import OUT_OF_MEMORY, Adapter, Array, fake_gpu

import fftgc
from fftgc.run.batch_call import LEAST_REPEATS
from fftgc.run.bound import Bound
from fftgc.run.halves import Halves
from fftgc.run.operator import Operator
from support import assert_close, filtered, random

FAKE = {"backend": "fake_gpu"}
VALUES = random((6, 16))
SPECTRUM = np.fft.fft(VALUES)


def finder(adapter, layout, device):
    def find(x):
        is_alike = (
            type(x) is Array and adapter.device(x) == device and adapter.layout(x, x.data_ptr()) == layout
        )
        return x.data_ptr() if is_alike else None

    return find


@pytest.fixture(params=["like cupy", "like torch"])
def gpu(request, monkeypatch):
    if request.param == "like torch":
        monkeypatch.setattr(Adapter, "finder", finder)
        monkeypatch.setattr(Adapter, "claim", lambda self, x, out: device.enter("claim") or True)
        monkeypatch.setattr(Adapter, "gpu_access", (Array, lambda index: device.driver.stream))
    with fake_gpu() as device:
        yield device


@pytest.fixture
def in_python(monkeypatch):
    """Names the Python methods that calls have gone through."""
    seen = []
    for owner, name in [
        (Operator, "carefully"),
        (Bound, "__call__"),
        (Bound, "run_on"),
        (Bound, "ready"),
        (Bound, "new_result"),
    ]:
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, f=original: seen.append(f.__name__) or f(*args))
    return seen


@pytest.fixture
def warm(gpu, in_python):
    """A plan that has run, with its input and its output."""
    x, y = Array(VALUES.copy()), Array(np.empty_like(VALUES))
    plan = fftgc.plan_fft(x, 1, **FAKE)
    plan(x, y), plan(x, y)
    y.values[...] = 0
    in_python.clear()
    return plan, x, y


def handle_of(plan):
    return plan._operator.op.last_job.routine.handle


def test_usual_calls_stay_in_compiled_code(gpu, warm, in_python):
    plan, x, y = warm
    calls = [
        (lambda: plan(x, out=y), SPECTRUM),
        (lambda: plan * x, SPECTRUM),
        (lambda: 2 * plan * x, 2 * SPECTRUM),
        (lambda: plan.inv(x, out=y), np.fft.ifft(VALUES)),
        (lambda: fftgc.fft(x, 1, **FAKE), SPECTRUM),
        (lambda: plan(z := Array(VALUES.copy()), out=z), SPECTRUM),
    ]
    for call, wanted in calls:
        call(), call()
        in_python.clear()
        used = handle_of(plan).used
        assert_close(call().values, wanted)
        assert not in_python and not handle_of(plan).pins
        assert handle_of(plan).used >= used
    hits = gpu.stats().cache_hits
    fftgc.fft(x, 1, **FAKE)
    assert gpu.stats().cache_hits == hits + 1


@pytest.mark.parametrize("gpu", ["like torch"], indirect=True)
def test_the_library_is_told_of_a_write_and_may_refuse_it(gpu, in_python, monkeypatch):
    answers = []
    monkeypatch.setattr(Adapter, "claim", lambda self, x, out: answers.pop())
    x, y = Array(VALUES), Array(np.empty_like(VALUES))
    plan = fftgc.plan_fft(x, 1, **FAKE)
    plan * x, plan * x
    for answer, wanted in (True, []), (False, ["carefully"]):
        answers.append(answer), in_python.clear()
        assert_close(plan(x, y).values, SPECTRUM)
        assert (answers, in_python) == ([], wanted)


def test_large_results_are_counted(gpu, in_python, monkeypatch):
    monkeypatch.setattr(Adapter, "large", VALUES.nbytes)
    monkeypatch.setattr(Adapter, "check_every", 4 * VALUES.nbytes)
    monkeypatch.setattr(Adapter, "owner", lambda self, x: x)
    x, arrays = Array(VALUES), gpu.allocator.budget.arrays
    plan = fftgc.plan_fft(x, 1, **FAKE)
    plan * x
    in_python.clear()
    arrays.allowance = arrays.unchecked = 0
    results = [plan * x for _ in range(3)]
    assert not arrays.allowance
    results.append(plan * x)
    assert arrays.allowance and "new_result" not in in_python  # the last looked for garbage
    assert arrays.nbytes() == len(results) * VALUES.nbytes


@pytest.mark.parametrize("work", [0, 10])
def test_halves_that_keep_coming_stay_in_compiled_code(gpu, monkeypatch, work):
    gpu.work = work
    in_python, launch = [], Halves.launch
    monkeypatch.setattr(Adapter, "is_gpu_batch", lambda self, x: x.ndim > 1)
    monkeypatch.setattr(Halves, "launch", lambda *args: in_python.append(None) or launch(*args))
    values = random((8, 16), float)

    def check(rows):
        x, out, wanted = Array(values[:rows]), Array(np.zeros((8, 9), complex)), np.fft.rfft(values[:rows])
        in_python.clear()
        assert_close(fftgc.rfft(x, 1, **FAKE).values, wanted)
        fftgc.rfft(x, 1, out=out[:rows], **FAKE)
        assert_close(out.values[:rows], wanted)
        assert not out.values[rows:].any()
        return bool(in_python)

    for rows in 5, 7:
        assert check(rows) and not [check(rows) for _ in range(LEAST_REPEATS)][-1]
    fftgc.memory.reclaim(gpu.name)
    assert check(7) and not [check(7) for _ in range(LEAST_REPEATS)][-1]
    gpu.driver.stream = 9
    gpu.driver.captured.add(9)
    assert check(7) and gpu.allocator.store.graphs()


def test_each_layout_is_told_from_the_others(warm):
    plan, _, y = warm
    block = Array(random((16, 32)))
    views = [block[:6, :16], block[:12:2, 16:], block[5::-1, ::2], Array(random((16, 6))).transpose()]
    views += [Array(VALUES.real.copy()), Array(VALUES.astype(np.complex64)), Array(VALUES)]
    for view in [each for each in 2 * views for _ in range(3)]:
        wanted = np.fft.fft(view.values.astype(complex))
        assert_close((plan * view).values, wanted)
        assert_close(plan(view, y).values, wanted)


def test_other_arrays_are_refused(warm):
    plan, x, y = warm
    elsewhere = Array(VALUES.copy())
    elsewhere.device_id += 1
    shapes = [(16, 6), (96,), (6, 8), (6, 16, 1), (1, 6, 16), ()]
    for wrong in [elsewhere, VALUES.copy(), *[Array(np.zeros(shape, complex)) for shape in shapes]]:
        for arrays in [(wrong, y), (x, wrong)]:
            with pytest.raises((TypeError, ValueError)):
                plan(*arrays)
    with pytest.raises(TypeError):
        plan(x, Array(np.zeros((6, 16), np.complex64)))
    assert not y.values.any()


def test_an_unaligned_array_and_an_overlap_are_noticed(warm, in_python):
    plan, _, y = warm
    unaligned = np.zeros(194)[1:193].view(complex).reshape(6, 16)
    unaligned[...] = VALUES
    assert_close(plan(Array(unaligned), y).values, SPECTRUM)
    assert in_python == ["carefully"]
    for start in (12, 12, 6, 6, 11, 1, 0, 7):
        block = Array(np.concatenate([VALUES] * 3))
        assert_close(plan(block[6:12], block[start : start + 6]).values, SPECTRUM)


def test_the_stream_the_context_and_a_capture_are_noticed(gpu, warm, in_python):
    (plan, x, y), driver = warm, gpu.driver
    for stream, wanted in [(9, ["ready"]), (9, []), (0, ["ready"]), (9, ["ready"])]:
        driver.stream = stream
        in_python.clear()
        plan(x, y)
        assert (driver.log[-1][5], in_python) == (stream, wanted)
    driver.context = 0
    plan(x, y)
    assert in_python[-1] == "carefully"
    driver.context = 2
    assert_close(plan(x, y).values, SPECTRUM)
    assert gpu.stats().handles == 2
    driver.captured.add(9)
    plan(x, y)
    assert gpu.allocator.store.graphs()


def test_operands_stay_in_compiled_code(gpu, in_python):
    x, weights = Array(VALUES), [random(16, seed=seed) for seed in (1, 2)]
    held = [Array(each.copy()) for each in weights]
    plans = [fftgc.plan_multiply(x, each, **FAKE) for each in held]
    plans[0] * x, plans[1] * x
    in_python.clear()
    held[0].values[...] *= 2
    assert_close((plans[0] * x).values, 2 * VALUES * weights[0])
    assert_close((plans[1] * x).values, VALUES * weights[1])
    assert not in_python
    held[0].values.shape = (1, 16)
    with pytest.raises(ValueError, match="now has shape"):
        plans[0] * x


def test_an_out_that_is_the_operand(gpu):
    x, y, weights = Array(VALUES), Array(VALUES.copy()), Array(VALUES.copy())
    plan = fftgc.plan_multiply(x, weights, **FAKE) @ fftgc.plan_fft(x, 1, **FAKE)
    plan(x, y), plan(x, y)
    assert_close(plan(x, weights).values, SPECTRUM * VALUES)


def test_a_response_is_kept_for_another_stream_and_goes_with_its_plan(gpu, in_python):
    x, response = Array(VALUES), random(16)
    plan = fftgc.plan_filter(x, response, 1, **FAKE)
    for stream in (0, 0, 0, 9, 9, 9):
        gpu.driver.stream = stream
        gpu.calls.clear(), in_python.clear()
        assert_close((plan * x).values, filtered(VALUES, response, (1,)))
        assert ("keep" in gpu.calls) == bool(stream)
    copy = weakref.ref(plan._operator.operands[0].arrays[None].array)
    gc.disable()
    try:
        del plan
        assert copy() is None
    finally:
        gc.enable()


def test_a_work_area_is_reserved_unless_it_is_light(gpu, in_python):
    gpu.work, nbytes = 1000, 16 * 1000
    x, reserved = Array(VALUES), []
    plan = fftgc.plan_fft(x, 1, **FAKE)
    plan * x, plan * x

    def way():
        gpu.on("execute", lambda: reserved.append(gpu.allocator.budget.reserved_bytes()))
        in_python.clear()
        assert_close((plan * x).values, SPECTRUM)
        return in_python, reserved.pop()

    fftgc.memory.set_limit(255 * nbytes, gpu.name)
    assert way() == (["run_on"], nbytes)
    fftgc.memory.set_limit(256 * nbytes, gpu.name)
    assert way() == ([], 0)
    gpu.driver.stream = 9
    assert way() == (["ready", "run_on"], nbytes)
    assert way() == ([], 0)


def test_a_light_work_area_lasts_for_its_call_and_may_be_refused(gpu, in_python, monkeypatch):
    gpu.work, areas, refuses = 10, [], False

    def maker(self, shape, dtype, device):
        def make():
            if refuses and dtype == np.uint8:
                raise MemoryError
            made = self.empty(shape, dtype, None)
            areas.extend([weakref.ref(made)] * (dtype == np.uint8))
            return made

        return make

    monkeypatch.setattr(Adapter, "maker", maker)
    x, alive = Array(VALUES), []
    plan = fftgc.plan_fft(x, 1, **FAKE)
    plan * x, plan * x
    gpu.on("execute", lambda: alive.append(areas[-1]() is not None))
    in_python.clear()
    assert_close((plan * x).values, SPECTRUM)
    (launch,) = gpu.driver.log[-1:]
    assert (alive, areas[-1](), in_python) == ([True], None, [])
    assert struct.unpack("2d6Q", launch[-1])[4]
    refuses = True
    assert_close((plan * x).values, SPECTRUM)
    assert in_python == ["run_on"]


def test_a_handle_is_pinned_and_is_destroyed_once_the_call_ends(gpu, warm):
    plan, x, y = warm
    handle, seen = handle_of(plan), []

    def evict():
        gpu.allocator.store.retire(handle)
        gpu.allocator.drain(force=True)
        seen.append(gpu.lengths())

    gpu.on("execute", evict)
    assert_close(plan(x, y).values, SPECTRUM)
    assert (seen, gpu.lengths()) == ([[16]], [])
    assert_close((plan * x).values, SPECTRUM)


def test_a_new_plan_comes_to_own_the_handle(gpu, warm):
    plan, x, y = warm
    other = fftgc.plan_fft(x, 1, **FAKE)
    gpu.allocator.store.disown(handle_of(plan), other._operator.owner)
    other(x, y)
    assert other._operator.owner in handle_of(plan).owners


def test_failures(gpu, warm):
    (plan, x, y), statuses = warm, []
    gpu.driver.hook = lambda name: statuses and statuses.pop()
    statuses.append(700)
    with pytest.raises(fftgc.BackendError, match="cuLaunchKernel"):
        plan(x, y)
    statuses.append(OUT_OF_MEMORY)
    assert_close(plan(x, y).values, SPECTRUM)
    gpu.fail("allocate", MemoryError())
    assert_close((plan * x).values, SPECTRUM)
    plan(y, y), plan(y, y)
    statuses.append(OUT_OF_MEMORY)
    with pytest.raises(fftgc.OutOfMemoryError, match="partly transformed"):
        plan(y, y)
    assert not handle_of(plan).pins


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_never_reaches_the_driver(gpu, warm):
    plan, x, y = warm
    operator = plan._operator
    call = operator.calls[0]
    if not (child := os.fork()):
        try:
            gpu.driver.log.clear()
            os._exit(call(x, y, 1.0, operator.owner, ()) is not None or len(gpu.driver.log))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
