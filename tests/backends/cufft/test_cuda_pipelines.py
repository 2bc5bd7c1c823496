"""Pipelines on a real GPU, where their blocks do run at the same time."""

import numpy as np
import pytest
from kernel_kinds import Sample, filtering, forward

import fftgc
from fftgc.planner.schedule import schedule
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.rules import cufft_rules
from support import double, filtered, random

# A shape, a dtype and the dims.
COMPLEX = {
    "planes": ((33, 512, 512), "F", (1, 2)),
    "double planes": ((17, 512, 512), "D", (1, 2)),
    "an axis between": ((512, 37, 512), "F", (0, 2)),
    "long lines": ((31, 1 << 18), "F", (1,)),
    "across the rows": ((2, 32000, 128), "F", (1,)),
    "chirp": ((67, 100_003), "F", (1,)),
}
REAL = {"single": ((37, 600, 1000), "f", (1, 2)), "double": ((19, 600, 1000), "d", (1, 2))}
FILTERS = {"complex": ((31, 1 << 18), "F"), "real": ((61, 1 << 18), "f")}


def has_pipeline(found):
    return any(step.pipeline for step in found.passes)


def test_the_examples_are_pipelines_on_an_h100():
    transforms = [forward(*each) for each in (*COMPLEX.values(), *REAL.values())]
    for example in [*transforms, *(filtering(*each) for each in FILTERS.values())]:
        problem = Sample(example).problem()
        for overlap in ["none", "same"][: 1 + (problem.src == problem.dst)]:
            assert has_pipeline(schedule(problem._replace(overlap=overlap), cufft_rules())), problem


def assert_ran_pipeline(plan):
    """Other cards have other caches, and may be better off without."""
    routines = plan._operator.runs.last_job.route.routines.values()
    is_h100 = plan._operator.op.backend.rules.fuser.chip == Chip()
    assert any(has_pipeline(each.schedule) for each in routines) or not is_h100


@pytest.mark.parametrize("name", COMPLEX)
def test_out_of_place_and_in_place(gpu, name):
    shape, dtype, dims = COMPLEX[name]
    values = random(shape, dtype)
    wanted = np.fft.fftn(double(values), axes=dims)
    for make in fftgc.plan_fft, fftgc.plan_fft_:
        with make(x := gpu.put(values), dims) as plan:
            gpu.check(y := plan * x, wanted)
            assert_ran_pipeline(plan)
            gpu.check(plan.inv * y, values)


@pytest.mark.parametrize("name", REAL)
def test_real_planes(gpu, name):
    shape, dtype, dims = REAL[name]
    values = random(shape, dtype)
    with fftgc.plan_rfft(x := gpu.put(values), dims) as plan:
        gpu.check(y := plan * x, np.fft.rfftn(double(values), axes=dims))
        assert_ran_pipeline(plan)
        gpu.check(plan.inv * y, values)


@pytest.mark.parametrize("name", FILTERS)
def test_filters(gpu, name):
    shape, dtype = FILTERS[name]
    values, response = random(shape, dtype), random(shape[1] if dtype == "F" else shape[1] // 2 + 1, "F", 1)
    wanted = filtered(values, response, (1,))
    with fftgc.plan_filter(x := gpu.put(values), gpu.put(response), 1) as plan:
        gpu.check(plan * x, wanted)
        assert_ran_pipeline(plan)
        gpu.check(plan(x, out=x), wanted)


def test_fewer_rows_at_launch(gpu):
    values = random((63, 512, 512), "F")
    x, wanted = gpu.put(values), np.fft.fft2(double(values))
    for rows in 33, 63, 47:
        out = gpu.xp.full_like(x, 7)
        fftgc.fft(x[:rows], (1, 2), out=out[:rows])
        gpu.check(out[:rows], wanted[:rows])
        assert (out[rows:] == 7).all()


def expected(gpu, name):
    """A plan, two inputs, and their results. Doubling is exact, so one checked result gives both."""
    shape, dtype, dims = COMPLEX[name]
    values = random(shape, dtype)
    plan = fftgc.plan_fft(x := gpu.put(values), dims)
    gpu.check(y := plan * x, np.fft.fftn(double(values), axes=dims))
    return plan, [x, 2 * x], [y, 2 * y]


@pytest.mark.parametrize("name", ["planes", "across the rows", "chirp"])
def test_the_same_bits_every_time(gpu, name):
    """The inputs take turns, so a block that read too early would find the other's data."""
    plan, inputs, wanted = expected(gpu, name)
    with plan:
        out, wrong = gpu.xp.empty_like(wanted[0]), 0
        for turn in range(200):
            wrong = wrong + (plan(inputs[turn % 2], out=out) != wanted[turn % 2]).any()
        assert int(wrong) == 0


@pytest.mark.parametrize("name", ["planes", "chirp"])
def test_two_streams_at_once(gpu, name):
    plan, inputs, wanted = expected(gpu, name)
    streams = [gpu.xp.cuda.Stream(non_blocking=True) for _ in inputs]
    outs = [[gpu.xp.zeros_like(each) for _ in range(8)] for each in wanted]
    gpu.xp.cuda.Device().synchronize()
    with plan:
        for results in zip(*outs, strict=True):
            for stream, x, out in zip(streams, inputs, results, strict=True):
                with stream:
                    plan(x, out=out)
        gpu.xp.cuda.Device().synchronize()
    for results, y in zip(outs, wanted, strict=True):
        assert all((out == y).all() for out in results)


@pytest.mark.parametrize("name", ["planes", "chirp"])
def test_a_graph_clears_its_counters_at_each_launch(gpu, name):
    plan, inputs, wanted = expected(gpu, name)
    x, out = gpu.xp.zeros_like(inputs[0]), gpu.xp.zeros_like(wanted[0])
    gpu.xp.cuda.Device().synchronize()
    with plan, gpu.xp.cuda.Stream() as stream:
        stream.begin_capture()
        plan(x, out=out)
        graph = stream.end_capture()
        for turn in range(4):
            x[...] = inputs[turn % 2]
            graph.launch()
            assert (out == wanted[turn % 2]).all()
        del graph
