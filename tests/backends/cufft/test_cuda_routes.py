"""Every route of the cuFFT backend, forced in turn on a real GPU."""

import numpy as np
import pytest

import fftgc
from fftgc.planner.schedule import schedule
from fftgc.run import measure
from fftgc.run.job import Job
from support import all_strategies, double, filtered, random, run_python

ROWS = [(37, n) for n in (2, 7, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 360, 1001)]
LONG_ROWS = [(3, 1 << 15), (2, 100_000), (1, 1 << 22)]
CHIRPS = [(5, n) for n in (17, 131, 1009, 2053, 4099, 10007)]
COLUMNS = [(3, n, 21) for n in (5, 32, 256, 1000, 1024, 2048, 4096, 6000, 8192)] + [(2, 20000, 3)]


@pytest.fixture
def routes(gpu, monkeypatch):
    """Yields the result of each candidate schedule of a plan, whose inverse then goes the same way."""

    def each(plan, x):
        problem, rules = plan._operator.dense_job().problem, plan._operator.op.backend.rules
        distinct = {measure.candidate(problem, rules, one): one for one in all_strategies(rules)}
        for strategy in distinct.values():
            fftgc.memory.reclaim(x)
            monkeypatch.setattr(Job, "_strategy", lambda *args, chosen=strategy: chosen)
            y = plan * x.copy()
            route = plan._operator.runs.last_job.route
            for part, routine in route.routines.items():
                assert routine.handle in plan.descriptor._owner.handles
                assert routine.schedule == schedule(route.way.problems[part], rules, strategy)
            yield y

    return each


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("shape", ROWS + LONG_ROWS + CHIRPS + COLUMNS, ids=str)
def test_transforms(gpu, routes, shape, dtype):
    values = random(shape, dtype)
    x = gpu.put(values)
    for make in (fftgc.plan_fft, fftgc.plan_fft_):
        plan = make(x, 1)
        for y in routes(plan, x):
            gpu.check(y, np.fft.fft(double(values), axis=1))
            gpu.check(plan.inv * y, values)
        plan.close()


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128, np.float32, np.float64])
@pytest.mark.parametrize("shape", ROWS + COLUMNS, ids=str)
def test_filters(gpu, routes, shape, dtype):
    values = random(shape, dtype)
    bins = shape[1] if np.iscomplexobj(values) else shape[1] // 2 + 1
    x = gpu.put(values)
    for rows in (1, shape[0]):
        response = random((rows, bins, *shape[2:]), np.result_type(dtype, np.complex64))
        with fftgc.plan_filter(x, response, 1) as plan:
            for y in routes(plan, x):
                gpu.check(y, filtered(values, response, (1,)))


@pytest.mark.parametrize("shape", [(2, 8192, 100), (2, 65536, 11), (7, 8192, 8)], ids=str)
def test_two_passes_in_place_keep_their_scratch_bounded(gpu, routes, monkeypatch, shape):
    monkeypatch.setattr("fftgc_cufft.stages.MOST_SCRATCH", 2 << 20)
    values = random(shape, np.complex64)
    x = gpu.put(values)
    plan = fftgc.plan_fft_(x, 1)
    for y in routes(plan, x):
        gpu.check(y, np.fft.fft(double(values), axis=1))
        assert "kernel" not in plan.explain() or plan.workspace_bytes < 3 << 20


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("shape", [(65536, 8, 8), (4096, 32, 32), (2048, 64, 64), (512, 128, 128)], ids=str)
def test_the_inverse_of_many_small_planes_is_scaled(gpu, shape, dtype):
    values = random(shape, dtype)
    for make in (fftgc.plan_fft, fftgc.plan_fft_):
        plan = make(x := gpu.put(values), (1, 2))
        gpu.check(plan.inv * (plan * x), values)


def test_a_card_that_the_compiler_does_not_list(gpu, monkeypatch):
    from fftgc_cufft import compiler

    monkeypatch.setattr(compiler, "architectures", lambda: [75, 90, 100, 101, 120])
    assert compiler.target(100) == ("sm_100", "CUBIN")
    assert compiler.target(103) == ("compute_101", "PTX")
    assert compiler.target(130) == ("compute_120", "PTX")
    with pytest.raises(fftgc.BackendUnavailableError, match="sm_70"):
        compiler.target(70)


def test_without_the_drivers_ptx_compiler(gpu):
    code = """
        import cupy, numpy as np, fftgc
        from support import assert_close, filtered, random

        x, response = random((8, 64)), random(64)
        assert_close(fftgc.ifft(cupy.array(x)).get(), np.fft.ifft2(x))
        plan = fftgc.plan_filter(cupy.array(x), response, 1)
        assert_close(plan(cupy.array(x)).get(), filtered(x, response, (1,)))
    """
    run_python(code, env={"CUDA_DISABLE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"})


def test_a_card_newer_than_the_compiler(gpu, monkeypatch):
    from fftgc_cufft import compiler, launches

    monkeypatch.setattr(compiler, "architectures", lambda: [75])
    monkeypatch.setattr(compiler, "compiled", compiler.compiled.__wrapped__)
    monkeypatch.setattr(launches, "_libraries", {})
    values, response = random((8, 64)), random(64)
    plan = fftgc.plan_filter(gpu.put(values), response, 1)
    gpu.check(plan * gpu.put(values), filtered(values, response, (1,)))
    assert "kernel" in plan.explain()
    assert all(b".target sm_75" in code for _, code in launches._libraries.values())


def test_a_kernels_table_is_counted_and_released(gpu):
    plan = fftgc.plan_fft(gpu.xp.empty((256, 4099), np.complex64), 1)
    assert "kernel" in plan.explain()
    assert gpu.stats().workspace_bytes >= 3 * 4099 * 8
    del plan
    fftgc.memory.reclaim(gpu.device)
    assert gpu.stats().workspace_bytes == 0


def test_a_refused_compile_falls_back_to_cufft(gpu, monkeypatch):
    from fftgc_cufft import launches

    monkeypatch.setattr(launches, "transform_macros", lambda *args: (("REAL", "not a type"),))
    values, response = random((8, 256)), random(256)
    plan = fftgc.plan_filter(gpu.put(values), response, 1)
    gpu.check(plan * gpu.put(values), filtered(values, response, (1,)))
    assert "kernel" not in plan.explain()
