"""The planner's choices and its geometry. test_schedules.py has every recipe and layout."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from interpreter import Interpreter, Pointer, poisoned
from test_schedules import every_backend, rules_of

from cases import Case
from fftgc.layout import Layout, slab_shape, slabs
from fftgc.planner.problem import Problem
from fftgc.planner.schedule import schedule
from fftgc.run.measure import pick
from fftgc_cufft import geometry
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
    return any("kernel" in core.solver for each in schedules for core in each.cores())


def test_a_single_use_compiles_no_transform_on_a_gpu():
    for varies in (None, (False, True, False)):
        for once in (False, True):
            case = Case((64, 1000, 512), (1,), varies=varies, once=once)
            assert has_kernel(case.schedules(cufft_rules())) != once


def test_a_measured_kernel_must_win_by_a_margin():
    rules = cufft_rules()
    plain, *others = Case((64, 1000), (1,)).candidates(rules)
    kernel = next(filter(has_kernel, others))
    assert pick({plain: 1.0, kernel: 0.8}, plain, rules) == plain
    assert pick({plain: 1.0, kernel: 0.7}, plain, rules) == kernel
    assert pick({plain: 1.0, kernel: math.inf}, kernel, rules) == plain


@pytest.mark.parametrize("columns", [False, True])
@pytest.mark.parametrize("itemsize", [8, 16])
@pytest.mark.parametrize("shared", [64 << 10, 227 << 10])
def test_kernel_geometries_fit_a_block(itemsize, columns, shared):
    shapes = [g for n in range(1, 9000) if (g := geometry.one_pass(n, itemsize, columns, "filter", shared))]
    assert len(shapes) > 100
    for shape in shapes:
        assert math.prod(shape.radices) == shape.length
        assert shape.threads * shape.lines <= 1024
        assert shape.pitch * shape.lines * itemsize <= shared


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
