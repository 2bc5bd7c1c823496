"""The planner's choices and its geometry. test_schedules.py has every recipe and layout."""

import itertools
import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from interpreter import Interpreter, Pointer, poisoned
from test_schedules import every_backend, rules_of

import fftgc
from cases import Case
from fftgc.factors import rough_part
from fftgc.layout import Layout, slab_shape, slabs
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.schedule import best_rows, schedule
from fftgc.run.measure import pick
from fftgc.transform.convolution import filtering
from fftgc.transform.maps import Gather
from fftgc.transform.step import Signal
from fftgc.transform.striping import striped_shape
from fftgc_cufft.fused import geometry, kernel, pipeline
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.rules import cufft_rules
from support import all_strategies, assert_close, problems


@every_backend
@settings(max_examples=60)
@given(problems(1), st.booleans(), st.booleans(), st.data())
def test_every_candidate_is_allowed_and_right(name, problem, real, filters, data):
    (shape, dims), rules = problem, rules_of(name)
    order = tuple(data.draw(st.permutations(range(len(shape)))))
    varies = [data.draw(st.booleans()) for _ in shape] if filters else None
    case = Case(shape, dims, dims[-1] if real else None, double=True, varies=varies)

    def pointer(array):
        """To a copy in that order, which nothing can write to."""
        return Pointer(np.frombuffer(array.transpose(order).tobytes(), np.uint8))

    operands = tuple(Layout.dense(each.shape, each.dtype, order) for each in case.operands)
    for dense, (x, wanted, _) in zip(case.problems, case.calls, strict=True):
        problem = Problem.dense(dense.transform, order, operands=operands)
        for each in {schedule(problem, rules, strategy) for strategy in all_strategies(rules)}:
            memory = poisoned(wanted.nbytes)
            Interpreter(rules, pointer(x), Pointer(memory), 2.0, map(pointer, case.operands)).run(each)
            assert_close(memory.view(wanted.dtype), 2 * wanted.transpose(order).ravel())


def has_kernel(schedules):
    return any(core.fusion for each in schedules for core in each.cores())


@pytest.mark.parametrize("once", [False, True])
def test_only_large_problems_compile_a_transform_on_a_gpu(once):
    rules = cufft_rules()
    small = [(1024,), (8, 1009), (16, 1000), (3, 96, 40), (24, 24, 24), (1 << 14,)]
    for shape in [*small, large := (64, 1000, 512)]:
        middle, every = (len(shape) // 2,), tuple(range(len(shape)))
        for dims in (middle,) if shape == large else (middle, every):
            for halved, varies in itertools.product((None, dims[-1]), (None, [True] * len(shape))):
                case = Case(shape, dims, halved, varies=varies, once=once)
                assert has_kernel(case.schedules(rules)) == (shape == large), (shape, dims, halved, varies)


def test_one_shots_of_random_lengths_share_a_few_kernels():
    rules, rng, sources, fused = cufft_rules(), random.Random(0), set(), 0
    for _ in range(300):
        n = rng.randint(100, 20_000)
        found = schedule(Case(((1 << 22) // n, n), (1,), once=True).problems[0], rules)
        kernels = [pipeline.best_kernel(run, rules.fuser.chip) for run in found.launches() if run[0].fusion]
        sources.update((each.macros, each.source) for each in kernels)
        fused += bool(kernels)
    assert fused >= 100
    assert len(sources) <= 40


@pytest.mark.parametrize("dtype", ["F", "f", "d"])
def test_a_long_filter_reads_its_striped_response_where_it_lies(dtype):
    def problem(n, rows=0):
        x = Signal((n,), np.dtype(dtype))
        shape = (n if x.is_complex else n // 2 + 1,)
        response = Layout.dense(striped_shape(shape, rows) if rows else shape, x.as_complex().dtype)
        return Problem.dense(filtering(x, (0,), shape).transform, operands=(response,))

    rules, n = cufft_rules(), 3 << 22
    assert best_rows(problem(n), cufft_rules(kernels=False)) == best_rows(problem(4096), rules) == 0
    found = schedule(problem(n, rows := best_rows(problem(n), rules)), rules)
    (leg,) = found.passes[1].fusion.legs
    assert (len(found.passes), found.work_bytes, leg.done) == (3, 0, rows) and leg.pitch >= leg.length


def coils(shape):
    """The problems of ``A`` and ``A.H @ A`` in parallel MRI."""
    maps = np.broadcast_to(np.complex64(1), shape)
    sample, centred = fftgc.plan_multiply(maps, maps[0].real), fftgc.plan_fft(maps, (1, 2), centered=True)
    plan = sample @ centred @ fftgc.plan_multiply(maps[0], maps)
    return [each._operator.dense_job().problem for each in (plan, plan.H @ plan)]


@pytest.mark.parametrize("shape", [(4, 1024, 400), (4, 375, 480), (4, 686, 512)], ids=str)
def test_the_shifts_of_a_centred_transform_cost_no_work_area(shape):
    forward, normal = (schedule(each, cufft_rules()) for each in coils(shape))
    assert len(forward.passes) > 1 and forward.work_bytes == 0
    assert normal.work_bytes <= math.prod(shape) * 8
    assert not any(
        isinstance(each, Gather) for step in normal.passes for each in step.load.maps + step.store.maps
    )


def test_a_measured_kernel_must_win_by_a_margin():
    rules = cufft_rules()
    plain, *others = Case((64, 1000), (1,)).candidates(rules)
    fused = next(filter(has_kernel, others))
    assert pick({plain: 1.0, fused: 0.8}, plain, rules) == plain
    assert pick({plain: 1.0, fused: 0.7}, plain, rules) == fused
    assert pick({plain: 1.0, fused: math.inf}, fused, rules) == plain


@pytest.mark.parametrize("columns", [False, True])
@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize(
    "chip", [Chip(shared=64 << 10, threads=1024, cluster=1), Chip()], ids=["small", "large"]
)
def test_kernel_geometries_fit_a_block(double, columns, chip):
    rules, count = cufft_rules(chip=chip), 0
    lengths = [n for n in range(2, 9000) if rough_part(n, 13) == 1]
    for n in random.Random(0).sample(lengths, 30):
        case = Case((64, n, 40 if columns else 1), (1,), double=double, varies=(False, True, False))
        (found,) = case.schedules(rules, Strategy(rules.fuser.name))
        for step in found.passes:
            task = kernel.task_for(step)
            for shape in geometry.candidates(task, chip):
                assert list(map(math.prod, shape.radices)) == [leg.length for leg in task.legs]
                assert shape.threads <= 1024 and shape.threads * shape.blocks <= chip.threads
                assert shape.cluster <= chip.cluster and geometry.least_shared(task, shape) <= chip.shared
                count += 1
            assert kernel.best_kernel(step, chip).shared <= chip.shared
    assert count > 100


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(-9, 9)), min_size=1, max_size=3))
@settings(max_examples=300)
def test_self_overlap_is_exact(axes):
    shape, strides = zip(*axes, strict=True)
    starts = np.sort(np.tensordot(strides, np.indices(shape), 1).ravel())
    assert Layout.of(shape, strides, np.dtype(np.int16)).overlaps_itself() == bool(
        (np.diff(starts) < 2).any()
    )


@given(problems(), st.integers(20, 5000))
def test_slabs_cover_the_array_once(case, elements):
    shape, divisible = case
    slab, covered = slab_shape(shape, divisible, elements), np.zeros(shape)
    assert math.prod(slab) <= elements or all(slab[axis] == 1 for axis in divisible)
    for corner, part in slabs(shape, slab):
        index = tuple(slice(i, i + n) for i, n in zip(corner, slab, strict=True))
        assert covered[index].shape == part
        covered[index] += 1
    assert (covered == 1).all()
