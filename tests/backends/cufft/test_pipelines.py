"""Passes that run as one launch: when they are joined, and their kernels on the emulator."""

import itertools
import random as stdlib_random

import numpy as np
import pytest
import specimens
from emulator import Emulator
from kernel_kinds import FUSED, PIPELINES, Sample, forward, joining, rules_for
from test_emulated_kernels import compiler, input_of, result_on  # noqa: F401

from fftgc.contract import AREA_ALIGNMENT, TILE, WORK, Factor, Queue, View
from fftgc.layout import Layout
from fftgc.planner.fused.pipelines import free_axes
from fftgc.planner.schedule import schedule
from fftgc.toolkit.stepwise import StepwiseProgram
from fftgc.transform.chain import Transform
from fftgc.transform.maps import CallScale
from fftgc.transform.moving import Shift
from fftgc.transform.step import Signal
from fftgc_cufft.fused import slabs
from fftgc_cufft.fused.fuser import KernelFuser
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.rules import cufft_rules
from support import assert_close, double, error, random

BATCH, SEEDS = 13, 3
SMALL = Chip(processors=1, shared=8 << 10, threads=1024, cluster=1, cache=1 << 20)
TINY = SMALL._replace(shared=512, cache=64 << 10)
PLANES = forward((BATCH, 5, 48, 60), "F", (2, 3))


def pipelines_of(found):
    return [run for run in found.launches() if run[0].pipeline]


def apart(problem):
    """Its passes, each by itself."""
    passes = schedule(problem, rules_for(SMALL), FUSED).passes
    return [step._replace(pipeline=None) for step in passes]


# The planner


def test_the_axes_that_no_pass_transforms_are_free_from_the_slowest():
    problem = Sample(PLANES).problem()
    assert free_axes(apart(problem), "none") == (0, 1)
    swapped = problem.dense(PLANES.transform, (1, 0, 2, 3))
    assert free_axes(apart(swapped), "none") == (1, 0)


def test_an_axis_along_which_data_moves_is_not_free():
    shifted = Transform(PLANES.transform.input, (Shift(0, 1), *PLANES.transform.steps))
    passes = apart(Sample(PLANES._replace(transform=shifted)).problem())
    assert len(passes) == 2 and free_axes(passes, "none") == (1,)


@pytest.mark.parametrize("overlap", ["same", "padded", "tangled"])
def test_arrays_that_overlap_must_be_laid_out_alike(overlap):
    problem = Sample(PLANES).problem()
    assert bool(free_axes(apart(problem), overlap)) == (overlap == "same")
    swapped = problem._replace(src=Layout.dense(*PLANES.transform.input, (1, 0, 2, 3)))
    assert free_axes(apart(swapped), "none") and not free_axes(apart(swapped), overlap)


def test_a_part_of_the_work_area_must_be_seen_alike():
    """Or a later pass would write one slab over what an earlier pass has yet to read of another."""
    there = forward((BATCH, 48, 60), "F", (1, 2), n=(50, 64))
    chain = there.transform
    for n in (54, 70), (56, 72):
        chain = chain.then(forward(*chain.output, (1, 2), n=n).transform)
    passes = apart(Sample(there._replace(transform=chain)).problem())
    reused = 0
    for start, end in itertools.combinations(range(len(passes) + 1), 2):
        views = {side.view for step in passes[start:end] for side in (step.load, step.store)}
        offsets = [view.offset for view in views if view.buffer == WORK]
        if len(offsets) > len(set(offsets)):
            reused += 1
            assert not free_axes(passes[start:end], "none")
    assert reused and free_axes(passes[:2], "none") == (0,)


def test_passes_of_two_precisions_are_not_joined():
    first, wide = (forward((BATCH, 48, 60), *each).transform for each in [("F", (1,)), ("D", (2,))])
    passes = apart(Sample(PLANES._replace(transform=first.then(wide))).problem())
    assert [step.core.double for step in passes] == [False, True] and not free_axes(passes, "none")


def test_only_an_array_that_the_cache_cannot_hold_is_worth_it():
    def launches(rows):
        return schedule(Sample(forward((rows, 512, 512), "F", (1, 2))).problem(), cufft_rules()).launches()

    assert not any(run[0].pipeline for run in launches(8))
    assert [len(run) for run in launches(64)] == [2]


def test_passes_whose_slab_the_cache_cannot_hold_stay_apart():
    passes = apart(Sample(PLANES).problem())
    for cache, joins in (1 << 20, True), (16 << 10, False):
        assert bool(KernelFuser(SMALL._replace(cache=cache)).pipeline(passes, (0, 1))) == joins


def assert_counters_lie_apart(found):
    views = [side.view for step in found.passes for side in (step.load, step.store) if side]
    views += [each.view for step in found.passes for each in step.maps() if isinstance(each, Factor)]
    ends = [view.offset + Layout.of(*view[2:5]).bounds()[1] for view in views if view.buffer == WORK]
    end = max(ends, default=0)
    for pipeline in [run[0].pipeline for run in pipelines_of(found)]:
        assert end <= pipeline.counters and pipeline.counters % 4 == 0
        end = pipeline.counters + pipeline.counter_bytes
    assert end <= found.work_bytes


def test_two_pipelines_have_their_own_counters():
    chain = PLANES.transform.then(forward(*PLANES.transform.output, (0, 1)).transform)
    chain = chain.then(PLANES.transform)
    found = Sample(PLANES._replace(transform=chain)).schedule(joining(SMALL))
    assert len(pipelines_of(found)) >= 2
    assert_counters_lie_apart(found)


def test_the_scratch_of_other_passes_fits_behind_the_counters():
    class Program(StepwiseProgram):
        core_launch = box_launch = table_address = commit = destroy = None

        def parts_of(self, core):
            return []

        def core_needs(self, core):
            return 1024, 0

    found = Sample(PLANES).schedule(joining(SMALL))
    scratch = View(TILE, 0, (1024,), (1,), np.dtype("u1"))
    program = Program([found], Queue("cpu"))
    assert found.work_bytes % AREA_ALIGNMENT
    assert program.place(scratch, found)[1] + 1024 <= program.needs(found)[0]


# The kernels


def emulators(rng=None):
    """For both orders of the blocks. With ``rng``, a pipeline has any arrangement, and a short lag."""

    def arrangement(self, passes, chip):
        return rng.choice(slabs.Slabs(passes, passes[0].pipeline, chip).ranked())[1]._replace(lag=1)

    chosen = {"arrangement": arrangement} if rng else {}
    return [type("Ordered", (Emulator,), {"in_order": each, **chosen}) for each in (False, True)]


def cuts_of(run):
    pipeline, between = run[0].pipeline, run[0].store.view
    cuts = {
        f"{len(run)} passes": True,
        "two axes": len(pipeline.axes) > 1,
        "across the rows": between.strides[pipeline.axes[-1]] == between.dtype.itemsize,
        "several indices": pipeline.width > 1,
        "narrower last slab": pipeline.lengths[-1] % pipeline.width > 0,
        "in the work area": between.buffer == WORK,
        "in the result": between.buffer != WORK,
        "striped": any(step.fusion.legs[0].pitch for step in run),
    }
    return {name for name, holds in cuts.items() if holds}


def test_the_samples_reach_every_cut():
    runs = [run for make in PIPELINES.values() for run in pipelines_of(make(BATCH).schedule(joining(SMALL)))]
    assert set().union(*map(cuts_of, runs)) == {
        *("2 passes", "3 passes", "two axes", "across the rows", "several indices", "narrower last slab"),
        *("in the work area", "in the result", "striped"),
    }


@pytest.mark.parametrize("name", PIPELINES)
def test_every_kind_gives_the_same_bits_in_either_order(name):
    sample, rules = PIPELINES[name](BATCH), joining(SMALL)
    assert_counters_lie_apart(found := sample.schedule(rules))
    assert pipelines_of(found)
    x = input_of(sample)
    got, in_order = (result_on(each, sample, rules, x) for each in emulators())
    assert_close(got, sample.example.function(double(x)))
    assert np.array_equal(got, in_order)


@pytest.mark.parametrize("scale", [0.25, 2 - 1j])
def test_only_one_pass_applies_the_scale(scale):
    chain = PLANES.transform.followed_by(*[CallScale()] * isinstance(scale, complex))
    sample = Sample(PLANES._replace(transform=chain, scale=scale))
    assert pipelines_of(sample.schedule(joining(SMALL)))
    x = input_of(sample)
    assert_close(result_on(Emulator, sample, joining(SMALL), x), scale * PLANES.function(double(x)))


def test_a_nan_stays_in_its_own_slab():
    sample = PIPELINES["small planes"](BATCH)
    x = input_of(sample)
    x[-2, 3, 4] = np.nan
    got = result_on(Emulator, sample, joining(SMALL), x)
    assert np.isnan(got[-2]).all()
    assert_close(np.delete(got, -2, 0), sample.example.function(double(np.delete(x, -2, 0))))


def batched_signal(rng, is_complex=None, most=None):
    """With an axis that is too long for a tiny chip, and others to cut."""
    shape = [
        rng.choice([48, 64, 100]),
        rng.choice([7, 9, 13, 20]),
        *rng.choices([1, 2, 5], k=rng.randrange(2)),
    ]
    rng.shuffle(shape)
    return Signal.of(
        tuple(shape), rng.random() < 0.5 if is_complex is None else is_complex, rng.random() < 0.7
    )


@pytest.mark.thorough
@pytest.mark.parametrize(
    "recipe",
    [
        *(specimens.fourier, specimens.real_fourier, specimens.real_backward, specimens.cosine),
        *(specimens.filtering, specimens.convolve, specimens.shifted_filter, specimens.composition),
    ],
    ids=lambda recipe: recipe.__name__,
)
def test_any_arrangement_on_any_layout(recipe, monkeypatch):
    """On strided, reversed, misaligned and overlapping arrays."""
    monkeypatch.setattr(specimens, "some_signal", batched_signal)
    for seed in range(SEEDS):
        rng, rules = stdlib_random.Random(f"{recipe.__name__}, {seed}"), joining(TINY)
        for _ in range(100):
            transform, scale, function, operands, _ = recipe(rng)
            call = specimens.Call(rng, transform, operands)
            found = schedule(call.problem, rules, FUSED)
            assert_counters_lie_apart(found)
            if pipelines_of(found) and len(found.launches()) <= 2:
                break
        else:
            pytest.fail("no example has a pipeline")
        x = double(random(transform.input.shape, call.src.layout.dtype))
        wanted = function(x + 0j if transform.input.is_complex else x)
        tolerance = 1e-13 if all(signal.double for signal in transform.signals) else 1e-5
        for emulator in emulators(rng):
            got = call.run(emulator, rules, found, x, scale)
            assert got.shape == wanted.shape and error(got, wanted) < tolerance
