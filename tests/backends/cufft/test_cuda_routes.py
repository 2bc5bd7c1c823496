"""Every route of the cuFFT backend, forced in turn on a real GPU."""

import numpy as np
import pytest

import fftgc
from fftgc.planner.schedule import schedule
from fftgc.run import measure
from fftgc.run.job import Job
from support import all_strategies, double, filtered, random

ROWS = [(37, n) for n in (2, 7, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 360, 1001)]
LONG_ROWS = [(3, 1 << 15), (2, 100_000), (1, 1 << 22)]
CHIRPS = [(5, n) for n in (17, 131, 1009, 2053, 4099, 10007)]
PRIMES = [(3001, 101), (1001, 257), (37, 16 * 73), (301, 43 * 53), (3, 257, 21)]  # by Rader's method
COLUMNS = [(3, n, 21) for n in (5, 32, 256, 1000, 1024, 2048, 4096, 6000, 8192)] + [(2, 20000, 3)]
REAL = [(shape, (1,)) for shape in [(37, 6), (37, 360), (37, 1001), (5, 4096), (3, 1 << 17), (1, 1 << 21)]]
REAL += [((3, n, 21), (1,)) for n in (32, 1000, 8192)]
REAL += [((37, 2 * 101), (1,)), ((37, 12 * 107), (1,)), ((9, 67, 4 * 73), (1, 2))]
SEVERAL_AXES = [((9, *sides), (1, 2)) for sides in [(8, 8), (30, 50), (128, 128), (256, 256), (600, 1000)]]
SEVERAL_AXES += [((3, 32, 32, 32), (1, 2, 3)), ((96, 100, 128), (0, 1, 2)), ((24, 5, 40, 7), (0, 2))]


@pytest.fixture
def routes(gpu, monkeypatch):
    """Yields the result of each candidate schedule of a plan, whose inverse then goes the same way."""

    def each(plan, x):
        problem, rules = plan._operator.dense_job().problem, plan._operator.op.backend.rules
        distinct = {measure.candidate(problem, rules, one): one for one in all_strategies(rules)}
        assert any(step.fusion for found in distinct for step in found[0].passes)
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
@pytest.mark.parametrize("shape", ROWS + LONG_ROWS + CHIRPS + PRIMES + COLUMNS, ids=str)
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
@pytest.mark.parametrize("shape", ROWS + PRIMES[:2] + COLUMNS, ids=str)
def test_filters(gpu, routes, shape, dtype):
    values = random(shape, dtype)
    bins = shape[1] if np.iscomplexobj(values) else shape[1] // 2 + 1
    x = gpu.put(values)
    for rows in (1, shape[0]):
        response = random((rows, bins, *shape[2:]), np.result_type(dtype, np.complex64))
        with fftgc.plan_filter(x, response, 1) as plan:
            for y in routes(plan, x):
                gpu.check(y, filtered(values, response, (1,)))


@pytest.mark.parametrize("dtype", [np.complex64, np.float32, np.float64])
def test_a_filter_whose_response_is_striped(gpu, routes, dtype):
    values = random((2, 3 << 18), dtype)
    bins = 3 << 18 if np.iscomplexobj(values) else (3 << 17) + 1
    x, response = gpu.put(values), random(bins, np.result_type(dtype, np.complex64))
    with fftgc.plan_filter(x, gpu.put(response), 1) as plan:
        assert plan._operator.operands[0].rows > 1
        gpu.check(plan.H * x, filtered(values, response.conj(), (1,)))
        wanted = filtered(values, response, (1,))
        for y in routes(plan, x):
            gpu.check(y, wanted)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("shape", "dims"), REAL + SEVERAL_AXES, ids=str)
def test_real_transforms(gpu, routes, shape, dims, dtype):
    values = random(shape, dtype)
    with fftgc.plan_rfft(x := gpu.put(values), dims) as plan:
        for y in routes(plan, x):
            gpu.check(y, np.fft.rfftn(double(values), axes=dims))
            gpu.check(plan.inv * y, values)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(("shape", "dims"), SEVERAL_AXES, ids=str)
def test_several_axes(gpu, routes, shape, dims, dtype):
    values = random(shape, dtype)
    with fftgc.plan_fft(x := gpu.put(values), dims) as plan:
        for y in routes(plan, x):
            gpu.check(y, np.fft.fftn(double(values), axes=dims))
            gpu.check(plan.inv * y, values)


@pytest.mark.parametrize("shape", [(2, 8192, 100), (2, 65536, 11), (7, 8192, 8), (5, 1 << 18, 1)], ids=str)
def test_long_lines_in_place_keep_their_scratch_within_the_limit(gpu, shape):
    values = random(shape, np.complex64)
    x = gpu.put(values)
    fftgc.memory.set_limit(1, x)  # which starts the peak again
    fftgc.memory.set_limit(limit := 8 << 20, x)
    plan = fftgc.plan_fft_(x, 1)
    gpu.check(plan * x, np.fft.fft(double(values), axis=1))
    gpu.check(plan.inv * x, values)
    assert plan.workspace_bytes <= limit and gpu.stats().peak_workspace_bytes <= limit


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("shape", [(65536, 8, 8), (4096, 32, 32), (2048, 64, 64), (512, 128, 128)], ids=str)
def test_the_inverse_of_many_small_planes_is_scaled(gpu, shape, dtype):
    values = random(shape, dtype)
    for make in (fftgc.plan_fft, fftgc.plan_fft_):
        plan = make(x := gpu.put(values), (1, 2))
        gpu.check(plan.inv * (plan * x), values)
