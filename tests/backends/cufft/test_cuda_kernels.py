"""The fused kernels as resources on a real GPU: their compile, their accounts and their unloading."""

import logging
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from test_cuda import cupy, spin  # noqa: F401

import fftgc
from cases import Case
from fftgc import memory
from fftgc.planner.problem import Strategy
from fftgc.registry import find_backend
from fftgc.run.job import Job
from fftgc_cufft.fused import kernel, pipeline
from fftgc_cufft.fused.fuser import KernelFuser
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.rules import cufft_rules
from support import double, filtered, random, run_python, wait_until

# ruff: noqa: F811

FUSED = Strategy(KernelFuser.name)
COLUMNS, LONG_LINE = (64, 256, 64), (1, 1 << 21)  # along axis 1, in one fused pass and in two
# Each transform is too large for a block, and small enough for a cluster.
FOR_CLUSTERS = [
    ((32, 1 << 16), (1,), "F"),
    ((64, 1 << 15), (1,), "D"),
    ((32, 1 << 17), (1,), "f"),
    ((32, 256, 256), (1, 2), "F"),
    ((32, 256, 256), (1, 2), "d"),
    ((32, 32, 32, 32), (1, 2, 3), "D"),
    ((2, 8192, 128), (1,), "F"),
    ((64, 20011), (1,), "F"),
]


@pytest.fixture
def always_fused(monkeypatch):
    """Also where cuFFT is expected to be faster."""
    monkeypatch.setattr(Job, "_strategy", lambda *args: FUSED)


@pytest.fixture
def code(gpu, always_fused, monkeypatch):
    """Watches the driver load and unload fused kernels. ``live`` has the code of each module."""
    from cuda.bindings import driver

    from fftgc_cufft import modules

    seen = SimpleNamespace(live={}, loads=0, unloads=[], note=threading.current_thread)

    class Watched:
        def __getattr__(self, name):
            return getattr(driver, name)

        def cuModuleLoadData(self, image):
            status, module = driver.cuModuleLoadData(image)
            seen.live[int(module)] = image
            seen.loads += 1
            return status, module

        def cuModuleUnload(self, module):
            del seen.live[int(module)]
            (status,) = driver.cuModuleUnload(module)
            seen.unloads.append((int(status), seen.note()))
            return (status,)

    monkeypatch.setattr(modules, "driver", Watched())
    yield seen
    memory.reclaim(gpu.device)
    assert not seen.live and [status for status, _ in seen.unloads] == [0] * seen.loads


@pytest.fixture
def lesser_card(gpu, always_fused, monkeypatch):
    """Makes the backend plan as for a card without clusters. Gives the list of the kernels that it makes."""
    backend, made, best_kernel = find_backend("cufft"), [], pipeline.best_kernel

    def pretend(shared):
        chip = backend._chip._replace(shared=min(shared, backend._chip.shared), cluster=1)
        monkeypatch.setattr(backend, "_chip", chip)
        monkeypatch.setattr(backend, "rules", cufft_rules(chip=chip))
        monkeypatch.setattr(
            pipeline, "best_kernel", lambda *args: made.append(best_kernel(*args)) or made[-1]
        )
        return made

    yield pretend
    memory.reclaim(gpu.device)


def example(gpu, shape=COLUMNS):
    """An array on the device, and its spectrum along axis 1."""
    values = random(shape, np.complex64)
    return gpu.put(values), np.fft.fft(double(values), axis=1)


def test_the_examples_are_of_the_kinds_that_they_stand_for():
    def kernels(shape, dims, dtype="F"):
        case = Case(shape, dims, dims[-1] if dtype.islower() else None, dtype in "dD")
        passes = case.schedules(cufft_rules(), FUSED)[0].passes
        return [kernel.best_kernel(step, Chip()) for step in passes if step.fusion]

    assert (len(kernels(COLUMNS, (1,))), len(kernels(LONG_LINE, (1,)))) == (1, 2)
    assert any(each.cluster > 1 for problem in FOR_CLUSTERS for each in kernels(*problem))


@pytest.mark.parametrize("shape", [COLUMNS, LONG_LINE], ids=str)
def test_kernels_are_counted_and_the_reaper_unloads_them(gpu, code, shape):
    x, wanted = example(gpu, shape)
    memory.set_cache_limit(0, x)
    plan = fftgc.plan_fft(x, 1)
    gpu.check(plan * x, wanted)
    nbytes = sum(map(len, code.live.values()))
    assert 0 < nbytes <= gpu.stats().workspace_bytes <= plan.workspace_bytes <= memory.estimate(plan)
    del plan
    wait_until(lambda: len(code.unloads) == code.loads)
    assert threading.current_thread() not in [thread for _, thread in code.unloads]
    wait_until(lambda: gpu.stats().workspace_bytes == 0)


def test_a_kernels_table_is_counted_and_released(gpu):
    plan = fftgc.plan_fft(gpu.xp.empty((256, 4099), np.complex64), 1)
    assert "kernel" in plan.explain()
    assert gpu.stats().workspace_bytes >= 3 * 4099 * 8
    del plan
    memory.reclaim(gpu.device)
    assert gpu.stats().workspace_bytes == 0


def test_hundreds_of_kernels_come_and_go(gpu, code):
    """Each batch size has a handle, and so a loaded kernel, of its own. They share a few sources."""
    x, wanted = example(gpu, (364, *COLUMNS[1:]))
    memory.set_cache_limit(0, x)
    for rows in range(64, 364):
        plan = fftgc.plan_fft(x[:rows], 1)
        gpu.check((plan * x[:rows])[-1], wanted[rows - 1])
        assert "fftgc kernel" in plan.explain() and len(code.live) <= 16
    del plan
    wait_until(lambda: len(code.unloads) == code.loads)
    assert code.loads >= 300


def test_a_live_plan_loads_its_kernel_again(gpu, code):
    x, wanted = example(gpu)
    plan = fftgc.plan_fft(x, 1)
    for _ in range(3):
        for _ in range(3):  # the last of these is a compiled call, which must not keep the old function
            gpu.check(plan * x, wanted)
        assert code.live
        memory.reclaim(x)
        assert not code.live


@pytest.mark.parametrize("shape", [COLUMNS, LONG_LINE], ids=str)
def test_a_graph_keeps_its_kernels_after_the_plan_is_dropped(gpu, cupy, code, shape):
    x, wanted = example(gpu, shape)
    plan, y = fftgc.plan_fft(x, 1), cupy.empty_like(x)
    plan(x, out=y)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        plan(x, out=y)
        graph = stream.end_capture()
        del plan
        memory.set_cache_limit(0, x)
        wait_until(lambda: gpu.stats().pending == 0)
        memory.drain()
        assert code.live and not code.unloads
        for factor in (2, 4):
            x *= 2
            graph.launch()
            gpu.check(y, factor * wanted)
    del graph
    memory.reclaim(x)
    assert not code.live and gpu.stats().workspace_bytes == 0


@pytest.mark.parametrize("hurried", [False, True], ids=["by the reaper", "by reclaim"])
def test_a_plan_is_dropped_while_its_kernel_is_in_flight(gpu, cupy, spin, code, hurried):
    x, wanted = example(gpu)
    memory.set_cache_limit(0, x)
    plan, y = fftgc.plan_fft(x, 1), cupy.empty_like(x)
    plan(x, out=y)
    y.fill(0)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        code.note = lambda: stream.done
        spin(1)
        plan(x, out=y)
    del plan
    assert not stream.done
    if hurried:
        memory.reclaim(x)
    wait_until(lambda: len(code.unloads) == code.loads)
    assert code.unloads and all(done for _, done in code.unloads)
    gpu.check(y, wanted)


@pytest.mark.parametrize("shape", [COLUMNS, LONG_LINE], ids=str)
def test_a_refused_compile_falls_back_to_cufft_and_says_why(gpu, code, monkeypatch, caplog, shape):
    def spoiled(*args, best_kernel=pipeline.best_kernel):
        found = best_kernel(*args)
        return found._replace(source=found.source + "\n#error spoiled on purpose\n")

    x, wanted = example(gpu, shape)
    with monkeypatch.context() as patch, caplog.at_level(logging.WARNING, "fftgc"):
        patch.setattr(pipeline, "best_kernel", spoiled)
        plan = fftgc.plan_fft(x, 1)
        for _ in range(3):
            gpu.check(plan * x, wanted)
        gpu.check(plan.inv * (plan * x), gpu.get(x))
        assert "kernel" not in plan.explain() and not code.loads
    assert "cuFFT" in caplog.text and "spoiled on purpose" in caplog.text
    again = fftgc.plan_fft(x, 1)
    gpu.check(again * x, wanted)
    assert "fftgc kernel" in again.explain()


@pytest.mark.parametrize("shared", [64 << 10, 99 << 10])
@pytest.mark.parametrize(("shape", "dims", "dtype"), FOR_CLUSTERS, ids=str)
def test_a_card_without_clusters(gpu, lesser_card, shape, dims, dtype, shared):
    made, values = lesser_card(shared), random(shape, dtype)
    make, reference = (fftgc.plan_rfft, np.fft.rfftn) if dtype.islower() else (fftgc.plan_fft, np.fft.fftn)
    wanted = reference(double(values), axes=dims)
    with make(x := gpu.put(values), dims) as plan:
        gpu.check(y := plan * x, wanted)
        gpu.check(plan.inv * y, values)
    response = random([n if axis in dims else 1 for axis, n in enumerate(y.shape)], y.dtype, 1)
    with fftgc.plan_filter(x, response, dims) as plan:
        gpu.check(plan * x, filtered(values, response, dims))
        assert "fftgc kernel" in plan.explain()
    assert made and all(each.cluster == 1 and each.shared <= shared for each in made)


def test_a_card_newer_than_the_compiler(gpu, code, lesser_card, monkeypatch):
    from fftgc_cufft import compiler, launches

    lesser_card(64 << 10)
    monkeypatch.setattr(compiler, "architectures", lambda: [75])
    monkeypatch.setattr(compiler, "compiled", compiler.compiled.__wrapped__)
    monkeypatch.setattr(launches, "_libraries", {})
    x, wanted = example(gpu)
    plan = fftgc.plan_fft(x, 1)
    gpu.check(plan * x, wanted)
    small = gpu.put(values := random(64))
    gpu.check(fftgc.plan_multiply(small, small) * small, values**2)  # by a general kernel
    general = [image for _, image in launches._libraries.values()]
    assert general and code.live
    assert all(b".target sm_75" in image for image in [*general, *code.live.values()])


def test_without_the_drivers_ptx_compiler(gpu):
    program = f"""
        import cupy, numpy as np, fftgc
        from support import assert_close, filtered, random

        x, response = random((8, 64)), random((1, 256, 1))
        assert_close(fftgc.ifft(cupy.array(x)).get(), np.fft.ifft2(x))
        x = random({COLUMNS})
        plan = fftgc.plan_filter(cupy.array(x), response, 1)
        assert_close(plan(cupy.array(x)).get(), filtered(x, response, (1,)))
        print(plan.explain())
    """
    assert "fftgc kernel" in run_python(program, env={"CUDA_DISABLE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"})
