"""CUDA graph captures on a real GPU."""

import numpy as np
import pytest
from test_cuda import AWKWARD, cupy, in_thread  # noqa: F401

import fftgc
from support import double, filtered, random, wait_until

# ruff: noqa: F811


def test_the_reaper_does_not_break_a_capture(gpu, cupy):
    x = gpu.put(random(AWKWARD))
    stream, total = cupy.cuda.Stream(non_blocking=True), cupy.zeros(4)
    total += 1
    plans = [fftgc.plan_fft(x, 1), fftgc.plan_fft(x, 0)]
    fftgc.memory.set_cache_limit(0, x)
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        total += 1
        del plans
        wait_until(lambda: gpu.stats().pending == 0)
        in_thread(fftgc.memory.drain)
        assert gpu.stats().handles == 0
        total += 1
        stream.end_capture().launch()
    stream.synchronize()
    assert total.tolist() == [3] * 4


def test_a_captured_transform_can_be_replayed(gpu, cupy):
    x = gpu.put(random(AWKWARD))
    y, back, response = cupy.empty_like(x), cupy.empty_like(x), random(10007)
    plan, smooth = fftgc.plan_fft(x, 1), fftgc.plan_filter(x, response, 1)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        plan(x, out=y)
        smooth(x, out=back)
        with pytest.raises(fftgc.FFTError, match="Plan first"):
            fftgc.fft(x, 0, out=y)
        graph = stream.end_capture()
        del smooth
        fftgc.memory.set_cache_limit(0, x)
        for seed in (1, 2):
            values = random(AWKWARD, seed=seed)
            x.set(values)
            canaries = [cupy.zeros(size, np.uint8) for size in (response.nbytes, plan.workspace_bytes // 2)]
            graph.launch()
            gpu.check(y, np.fft.fft(values))
            gpu.check(back, filtered(values, response, (1,)))
            assert not any(canary.any() for canary in canaries)
    assert gpu.stats().handles == 2
    plan.close()
    fftgc.memory.drain()
    assert gpu.stats().handles == 1
    fftgc.memory.reclaim(x)
    assert gpu.stats().workspace_bytes == 0


def test_a_replay_writes_only_to_memory_that_the_graph_owns(gpu, cupy):
    x = gpu.put(random(1024, np.float64))
    plan = fftgc.plan_rfft(x)
    with cupy.cuda.Stream() as stream:
        wanted = gpu.get(plan.H * (plan * x))
        stream.begin_capture()
        y = plan * x
        back = plan.H * y
        graph = stream.end_capture()
        canaries = [cupy.zeros_like(like) for like in (x, y) for _ in range(4)]
        graph.launch()
        gpu.check(back, wanted)
        assert not any(canary.any() for canary in canaries)
    plan.close()


@pytest.mark.parametrize("pool", ["MemoryPool", "MemoryAsyncPool"])
def test_a_graph_of_many_calls_has_one_work_area_and_can_be_launched_again(gpu, cupy, pool):
    x, half = gpu.put(random(AWKWARD, np.complex64)), gpu.put(random((32, 5004)))
    y, every_other, real = cupy.empty_like(x), cupy.empty((32, 20014), x.dtype)[:, ::2], cupy.empty(AWKWARD)
    plan, adjoint = fftgc.plan_fft(x, 1), fftgc.plan_rfft(real, 1).H
    with cupy.cuda.using_allocator(getattr(cupy.cuda, pool)().malloc), cupy.cuda.Stream() as stream:
        plan(x, out=every_other)
        wanted = gpu.get(adjoint(half, out=real))
        before = gpu.stats().workspace_bytes
        stream.begin_capture()
        plan(x, out=y)
        once = gpu.stats().workspace_bytes
        for _ in range(20):
            plan(x, out=y)
        after = gpu.stats().workspace_bytes
        plan(x, out=every_other)
        adjoint(half, out=real)
        free = cupy.cuda.runtime.memGetInfo()[0]
        for _ in range(20):
            adjoint(half, out=real)
        taken = free - cupy.cuda.runtime.memGetInfo()[0]
        graph = stream.end_capture()
        assert after == once > before and taken < half.nbytes
        for seed in (1, 2, 3):
            x.set(values := random(AWKWARD, np.complex64, seed))
            real.fill(0)
            graph.launch()
            for result in (y, every_other):
                gpu.check(result, np.fft.fft(double(values)))
            gpu.check(real, wanted)
    plan.close()
    adjoint.close()
