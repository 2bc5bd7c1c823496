"""Contexts and streams on a real GPU."""

import gc
import threading
import time
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fftgc
from cases import Case
from fftgc_cufft.rules import cufft_rules
from support import double, filtered, random, require, run_python, wait_until

AWKWARD = (32, 10007)  # needs a work area, and is too small to be given a kernel


@pytest.fixture
def cupy(gpu):
    return gpu.xp


@pytest.fixture
def spin(cupy):
    """Keeps the current stream busy for about that many seconds."""
    kernel = cupy.RawKernel(
        'extern "C" __global__ void spin(long long n) { for (auto t = clock64(); clock64() - t < n;); }',
        "spin",
    )
    kernel((1,), (1,), (np.int64(1),))
    return lambda seconds: kernel((1,), (1,), (np.int64(seconds * 1.5e9),))


def current_context():
    from cuda.bindings import driver

    return int(driver.cuCtxGetCurrent()[1])


def in_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def test_the_awkward_shape_is_left_to_cufft():
    """Or the tests that use it would have no work area to look after."""
    for each in Case(AWKWARD, (1,)).schedules(cufft_rules()):
        assert [core.solver for core in each.cores()] == ["direct vendor call"]


@pytest.mark.parametrize("cache", [None, 0])
def test_3000_plans_leave_free_memory_level(gpu, cupy, cache):
    values = random((8, 32000, 64), np.complex64)
    x, free = gpu.put(values), []
    fftgc.memory.set_cache_limit(cache, x)
    for _ in range(1500):
        for make in (fftgc.plan_fft_, fftgc.plan_ifft_):
            make(x, 1) * x
        free.append(cupy.cuda.runtime.memGetInfo()[0])
    assert free[10] - min(free[10:]) <= 4 << 20
    assert np.linalg.norm(gpu.get(x) - values) < 3000 * 1e-6 * np.linalg.norm(values)


def test_awkward_lengths_under_a_pool_limit(gpu, cupy):
    pool = cupy.get_default_memory_pool()
    pool.set_limit(1 << 30)
    try:
        assert gpu.stats().limit == 1 << 30
        for n in range(10007, 10087, 2):
            y = fftgc.fft(cupy.ones((512, n), np.complex64), 1)
            gpu.check(y[-1], n * np.eye(1, n)[0])
    finally:
        pool.set_limit(0)


def test_a_new_thread_has_no_context_before_or_after(gpu):
    values = random(AWKWARD)
    x = gpu.put(values)

    def work():
        seen = [current_context()]
        for step in (
            lambda: fftgc.fft(x, 1),
            lambda: fftgc.plan_rfft(x.real).H * fftgc.rfft(x.real),
            lambda: fftgc.plan_filter(x, np.ones(10007), 1) * x,
            lambda: fftgc.fftshift(x),
            lambda: fftgc.queue_of(x),
            lambda: fftgc.memory.estimate(x),
            lambda: fftgc.memory.stats(x),
            lambda: fftgc.memory.reclaim(x),
        ):
            step()
            seen.append(current_context())
        return seen, fftgc.fft(x, 1)

    seen, y = in_thread(work)
    assert seen == [0] * 9
    gpu.check(y, np.fft.fft(values))


def test_a_context_of_the_callers_own(gpu):
    run_python("""
        import cupy, numpy as np, fftgc
        from cuda.bindings import driver
        from support import assert_close, random
        from test_cuda import current_context

        cupy.cuda.set_allocator(None)  # CuPy's pool would mix the two contexts' memory
        values = random((8, 1009))
        in_primary = fftgc.plan_fft(cupy.array(values))
        primary = current_context()
        for destroy_first in (False, True):
            _, own = driver.cuCtxCreate(*[None][: cupy.cuda.runtime.runtimeGetVersion() >= 13000], 0, 0)
            x = cupy.ndarray(values.shape, complex)  # most of CuPy's functions switch to the primary context
            driver.cuMemcpyHtoD(x.data.ptr, values.ctypes.data, values.nbytes)
            assert current_context() == int(own)
            plan, back = fftgc.plan_fft(x), np.empty_like(values)
            for each in (plan, in_primary, plan):
                y = each.inv * (each * x)
                assert current_context() == int(own)
                driver.cuMemcpyDtoH(back.ctypes.data, y.data.ptr, values.nbytes)
                assert_close(back, values)
            del x, y, plan, each
            if not destroy_first:
                assert fftgc.memory.stats("cuda:0").rooted_queues == 2
                fftgc.memory.reclaim("cuda:0")  # destroys a handle of each context
                assert current_context() == int(own)
            assert not driver.cuCtxDestroy(own)[0]
            assert current_context() == primary
            fftgc.memory.reclaim("cuda:0")
            assert fftgc.memory.stats("cuda:0").handles == 0 and current_context() == primary
        assert_close((in_primary * cupy.array(values)).get(), np.fft.fft2(values))
    """)


def test_threads_streams_and_plans_that_die_together(gpu, cupy):
    values = random((4, 256))

    def work():
        with cupy.cuda.Stream(non_blocking=True):
            x = gpu.put(values)
            cycle = [fftgc.plan_fft(x, 1), fftgc.queue_of(x)]
            cycle.append(cycle)
            return gpu.get(cycle[0] * x)

    fftgc.memory.set_cache_limit(0, gpu.device)
    for _ in range(1000):
        gpu.check(gpu.put(in_thread(work)), np.fft.fft(values))
    gc.collect()
    wait_until(lambda: gpu.stats().rooted_queues == 0)
    assert gpu.stats().handles == 0


def test_a_stream_is_not_asked_while_its_finalizer_destroys_it(gpu, cupy, monkeypatch):
    """The background thread can run at that moment, since CuPy lets go of the GIL. Asking would crash."""
    from fftgc.arrays import adapt
    from fftgc.devices.cuda import Fence

    x, asked, asked_at_the_end = gpu.put(random((4, 256))), set(), []
    other = adapt(x)[0].queue(x)
    monkeypatch.setattr(Fence, "after", lambda stream: asked.add(stream) or Fence())

    class Stream(cupy.cuda.Stream):
        def __del__(self):
            asked.clear()
            other.idle()
            asked_at_the_end.append(self.ptr in asked)
            super().__del__()

    with Stream(non_blocking=True) as stream:
        plan = fftgc.plan_fft(x, 1)
        other.idle()
        assert stream.ptr in asked
    del plan, stream
    fftgc.memory.reclaim(x)
    wait_until(lambda: asked_at_the_end)
    assert asked_at_the_end == [False]


def test_each_call_runs_on_the_current_stream(gpu, cupy, spin):
    values = random((16, 128))
    source, wanted = gpu.put(values), np.fft.fft(values)
    plan = fftgc.plan_fft(source, 1)
    cupy.cuda.Device().synchronize()
    for _ in range(300):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            x = cupy.zeros_like(source)
            assert fftgc.queue_of(x) is stream
            spin(0.001)
            x[...] = source  # work on any other stream would see the zeros
            y = plan * x
            np.testing.assert_allclose(fftgc.fft(values, 1), wanted, atol=1e-12)
            gpu.check(y, wanted)


@pytest.mark.parametrize("per_thread", [False, True])
@pytest.mark.parametrize("pool", ["MemoryPool", "MemoryAsyncPool"])
def test_continue_on_another_stream(gpu, cupy, spin, pool, per_thread):
    values = random(AWKWARD)
    source = gpu.put(values)
    plan = fftgc.plan_fft(source, 1)
    plan.inv * (plan * source)
    cupy.cuda.Device().synchronize()
    first = cupy.cuda.Stream(non_blocking=True)
    second = cupy.cuda.Stream.ptds if per_thread else cupy.cuda.Stream(non_blocking=True)
    with cupy.cuda.using_allocator(getattr(cupy.cuda, pool)().malloc):
        with first:
            spin(0.5)
            y = fftgc.continue_on(second, plan * source)
        with second:
            spin(0.3)
            back = plan.inv * y
        assert not first.done
        del y
        time.sleep(0.2)  # for the background thread, which would release it
        with first:
            scribbles = [cupy.zeros_like(source) for _ in range(4)]  # would take the memory of y
        del first, scribbles
        with second:
            gpu.check(back, values)
    from fftgc.devices.handover import handovers

    wait_until(lambda: not handovers.needs_tending())


def test_a_filters_response_outlives_the_work_on_another_stream(gpu, cupy, spin):
    values, response = random((4, 4096)), random((4, 4096), seed=1)
    x = gpu.put(values)
    plan = fftgc.plan_filter(x, response, 1)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        spin(0.2)
        y = plan * x
    del plan
    scribbles = [cupy.zeros_like(x) for _ in range(4)]
    stream.synchronize()
    del scribbles
    gpu.check(y, filtered(values, response, (1,)))


def test_a_response_outlives_the_work_on_another_threads_default_stream(gpu, cupy, spin):
    values, response = random((4, 4096)), random((4, 4096), seed=1)
    x = gpu.put(values)

    def work():
        with cupy.cuda.Stream.ptds:
            spin(0.5)
            return plans[0] * x

    with cupy.cuda.Stream.ptds, ThreadPoolExecutor(1) as other:
        plans = [fftgc.plan_filter(x, response, 1)]
        y = other.submit(work).result()
        plans.clear()
        time.sleep(0.2)  # for the background thread, which would release it
        scribbles = [cupy.zeros_like(x) for _ in range(4)]
        cupy.cuda.Device().synchronize()
    del scribbles
    gpu.check(y, filtered(values, response, (1,)))


def test_a_filter_and_an_array_let_go_of_the_streams_they_ran_on(gpu, cupy):
    values, response = random((4, 64)), random(64)
    x = gpu.put(values)
    plan, streams = fftgc.plan_filter(x, response, 1), weakref.WeakSet()
    for _ in range(200):
        streams.add(stream := cupy.cuda.Stream(non_blocking=True))
        fftgc.continue_on(stream, x)
        with stream:
            gpu.check(plan * x, filtered(values, response, (1,)))
    del stream
    wait_until(lambda: not streams)


def test_a_filter_outlives_an_external_stream(gpu, cupy):
    from fftgc.devices.handover import handovers

    x, runtime = gpu.put(random(64)), cupy.cuda.runtime
    plan, raw = fftgc.plan_filter(x, np.ones(64)), runtime.streamCreate()
    with warnings.catch_warnings(action="ignore"), cupy.cuda.ExternalStream(raw):
        gpu.check(plan * x, gpu.get(x))
    runtime.streamDestroy(raw)
    del plan
    wait_until(lambda: not handovers.needs_tending())


def test_one_plan_on_two_streams_at_once(gpu, cupy):
    values = [random(AWKWARD, np.complex64, seed) for seed in range(2)]
    arrays = [gpu.put(each) for each in values]
    plan, streams = fftgc.plan_fft(arrays[0], 1), [cupy.cuda.Stream(non_blocking=True) for _ in arrays]
    cupy.cuda.Device().synchronize()
    results = []
    for turn in range(40):
        with streams[turn % 2]:
            results.append(plan * arrays[turn % 2])
    cupy.cuda.Device().synchronize()
    wanted = [np.fft.fft(double(each)) for each in values]
    for turn, y in enumerate(results):
        gpu.check(y, wanted[turn % 2])


@pytest.mark.parametrize("same_stream", [True, False])
def test_a_plan_that_dies_behind_a_long_kernel_stalls_nobody(gpu, cupy, spin, same_stream):
    x = gpu.put(random(AWKWARD))
    busy, other = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    fftgc.memory.set_cache_limit(0, x)
    with busy if same_stream else other:
        plan = fftgc.plan_fft(x, 1)
        plan * x
    cupy.cuda.Device().synchronize()
    with busy:
        spin(1.5)
    del plan
    wait_until(lambda: gpu.stats().pending == 0)
    with other:
        for _ in range(200):
            spin(0.001)
            other.synchronize()
    assert not busy.done
    wait_until(lambda: gpu.stats().handles == 0)


@pytest.mark.parametrize("n", [64, 600, 4096])
def test_a_new_cufft_plan_leaves_nothing_on_the_default_stream(gpu, cupy, spin, n):
    """A call on a non-blocking stream could overtake it."""
    from fftgc_cufft.vendor import Dft, VendorPlan

    plan = VendorPlan(Dft("r2c", 16, (n,), 2), None)
    spin(0.05)
    plan.commit()
    is_done = cupy.cuda.Stream.null.done
    plan.destroy()
    assert is_done


@pytest.mark.parametrize("shape", [AWKWARD, (256, 4099)], ids=["cuFFT plan", "table of a kernel"])
def test_a_destroy_waits_for_the_device_without_the_gil(gpu, cupy, spin, shape):
    x = gpu.put(random(shape, np.complex64))
    fftgc.plan_fft(x, 1) * x
    with cupy.cuda.Stream(non_blocking=True) as stream:
        spin(2)
    ticks = [time.monotonic()]
    with ThreadPoolExecutor(1) as other:
        reclaiming = other.submit(fftgc.memory.reclaim, x)
        while not (reclaiming.done() and stream.done):
            time.sleep(0.01)
            ticks.append(time.monotonic())
    assert gpu.stats().handles == 0
    assert np.diff(ticks).max() < (ticks[-1] - ticks[0]) / 2


def test_torch_needs_no_cupy(gpu):
    require("torch")
    output = run_python("""
        import sys
        sys.modules["cupy"] = None
        from fftgc.cli import devices, main
        devices.DEVICES = ["cuda"]
        assert main(["demo"]) == main(["check", "--seed", "1", "--seconds", "5"]) == 0
    """)
    assert output.count("All results are correct") == 2


def test_torch_streams_allocator_and_graphs(gpu, cupy):
    torch = require("torch")
    values = random(AWKWARD)
    source = torch.tensor(values, device="cuda")
    plan, pool = fftgc.plan_fft(source, 1), cupy.get_default_memory_pool()
    pooled, (first, second) = pool.total_bytes(), (torch.cuda.Stream(), torch.cuda.Stream())
    torch.cuda.synchronize()
    with torch.cuda.stream(first):
        x = torch.zeros_like(source)
        torch.cuda._sleep(10**8)
        assert fftgc.queue_of(x.copy_(source)) == first
        y = fftgc.continue_on(second, plan * x)
    with torch.cuda.stream(second):
        gpu.check(gpu.put((plan.inv * y).cpu().numpy()), values)
    pool.free_all_blocks()
    plan * x
    assert pool.total_bytes() <= pooled
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = plan * x
    x *= 2
    graph.replay()
    gpu.check(gpu.put(y.cpu().numpy()), 2 * np.fft.fft(values))
    plan.close()


def test_a_forked_child_is_told_to_spawn(gpu):
    output = run_python("""
        import os, warnings, cupy, numpy as np, fftgc
        warnings.simplefilter("ignore", DeprecationWarning)
        x = cupy.ones(64, complex)
        plan = fftgc.plan_fft(x)
        plan * x
        if not os.fork():
            try:
                plan * x
            except fftgc.FFTError as error:
                print(error, fftgc.fft(np.ones(2)).real, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert "spawn" in output and "[2. 0.]" in output
