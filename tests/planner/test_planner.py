"""The planner against every backend's rules, on any machine, by running its passes in NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fftgc.contract import Problem
from fftgc.planner import schedule
from fftgc.planner.layout import Layout, slab_shape, slabs
from fftgc.planner.problem import simplify
from fftgc.plans.measure import pick
from fftgc_cufft import geometry
from fftgc_cufft.rules import CufftRules
from fftgc_mkl.rules import MklRules
from fftgc_portable.rules import PortableRules
from fftgc_sycl.rules import SyclRules
from support import assert_close, filtered, problems, random

RULES = [CufftRules(), CufftRules(kernels=False), MklRules(), PortableRules(), SyclRules()]


def interpret(step, data, response):
    """What the contract says that a pass computes."""
    n = step.lengths[-1]
    half = step.op in ("c2r", "hermitian")
    data = data.reshape(step.outer, *step.lengths[:-1], n // 2 + 1 if half else n, step.inner)
    axes = tuple(range(1, len(step.lengths) + 1))

    def times_response(spectrum):
        strides = (0, *step.response, 0) if step.op == "multiply" else step.response
        return spectrum * np.lib.stride_tricks.as_strided(response, spectrum.shape, [16 * s for s in strides])

    return {
        "c2c": lambda: (
            np.fft.ifftn(data, axes=axes, norm="forward") if step.backward else np.fft.fftn(data, axes=axes)
        ),
        "r2c": lambda: np.fft.rfftn(data, axes=axes),
        "c2r": lambda: np.fft.irfftn(data, step.lengths, axes, norm="forward"),
        "hermitian": lambda: np.fft.rfftn(np.fft.irfftn(data, step.lengths, axes), axes=axes),
        "filter": lambda: n * np.fft.ifft(times_response(np.fft.fft(data, axis=1)), axis=1),
        "rfilter": lambda: n * np.fft.irfft(times_response(np.fft.rfft(data, axis=1)), n, axis=1),
        "multiply": lambda: times_response(data),
        "copy": lambda: data,
    }[step.op]()


def run(steps, problem, rules, x, response=None):
    buffers = {"src": x}
    assert sum(step.scaled for step in steps) == 1
    for step in steps:
        assert step.dst != "src"
        if step.op not in ("multiply", "hermitian", "copy"):
            assert rules.allows(step, problem) and len(step.lengths) <= rules.rank
        if step.op in ("r2c", "c2r"):
            assert step.src != step.dst and not (rules.fragile_c2r and (step.op, step.src) == ("c2r", "src"))
        buffers[step.dst] = interpret(step, buffers[step.src], response)
    return buffers["dst"].ravel()


@pytest.mark.parametrize("rules", RULES, ids=lambda rules: type(rules).__name__)
@settings(max_examples=60)
@given(problems(1), st.booleans(), st.booleans(), st.data())
def test_every_candidate_is_allowed_and_right(rules, case, real, filters, data):
    shape, dims = case
    order = tuple(data.draw(st.permutations(range(len(shape)))))
    x = random(shape, float if real else complex)
    y = (np.fft.rfftn if real else np.fft.fftn)(x, axes=dims)
    response = random([data.draw(st.sampled_from([n, 1])) for n in y.shape])
    varies = tuple(n > 1 for n in response.shape) if filters else None
    problem = simplify(Problem(shape, dims, dims[-1] if real else None, True, varies=varies), order)
    length = math.prod(shape[axis] for axis in dims)

    def flat(array):
        return array.transpose(order).ravel()

    for each in schedule.candidates(problem, rules):
        wanted = length * filtered(x, response, dims) if filters else y
        assert_close(run(each.forward, problem, rules, flat(x), flat(response)), flat(wanted))
        if not filters:
            assert_close(run(each.backward, problem, rules, flat(y)), length * flat(x))


def test_a_single_use_compiles_no_transform_on_a_gpu():
    for varies in (None, (False, True, False)):
        problem = Problem((64, 1000, 512), (1,), None, False, varies=varies, effort="once")
        chosen = schedule.by_rule(problem, CufftRules())
        assert "kernel" not in {step.route for step in chosen.forward + chosen.backward}


def test_a_measured_kernel_must_win_by_a_margin():
    plain, *others = schedule.candidates(Problem((64, 1000), (1,), None, False), CufftRules())
    kernel = next(each for each in others if each.forward[0].route == "kernel")
    assert pick({plain: 1.0, kernel: 0.8}, plain) == plain
    assert pick({plain: 1.0, kernel: 0.7}, plain) == kernel
    assert pick({plain: 1.0, kernel: math.inf}, kernel) == plain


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
    assert Layout(0, strides, shape, 2).overlaps_itself() == bool((np.diff(starts) < 2).any())


@given(problems(), st.integers(20, 5000))
def test_slabs_cover_the_array_once(case, elements):
    shape, divisible = case
    slab, covered = slab_shape(shape, divisible, elements), np.zeros(shape)
    assert math.prod(slab) <= elements or all(slab[axis] == 1 for axis in divisible)
    for index, part in slabs(shape, slab):
        assert covered[index].shape == part
        covered[index] += 1
    assert (covered == 1).all()
