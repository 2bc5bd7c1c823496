"""The kernel that runs a small transform in one launch, compiled for the host."""

import random as stdlib_random

import numpy as np
import pytest
from emulator import Emulator
from interpreter import Pointer, poisoned
from specimens import Call

from fftgc.cli.shapes import Dice, geometry
from fftgc.layout import Layout
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.schedule import schedule
from fftgc.transform.chain import Transform
from fftgc.transform.fourier import forward
from fftgc.transform.step import Signal
from fftgc_cufft.rules import cufft_rules
from support import assert_close, double, random

RULES = cufft_rules()
SMALL = Strategy(RULES.at_once.name)


def transform_of(shape, dims, dtype, backward):
    """With the function that it computes."""
    x = Signal(shape, np.dtype(dtype))
    there = Transform(x, (forward(x, dims),))
    ahead, back = (np.fft.fftn, np.fft.ifftn) if x.is_complex else (np.fft.rfftn, np.fft.irfftn)
    if backward:
        return there.inverse(), lambda y: back(y, [shape[axis] for axis in dims], dims, "forward")
    return there, lambda y: ahead(y, None, dims)


def run(transform, x):
    problem = Problem.dense(transform)._replace(src=Layout.dense(x.shape, x.dtype))
    found, memory = schedule(problem, RULES, SMALL), poisoned(transform.output.nbytes + 64)
    assert [core.solver for core in found.cores()] == [SMALL.solver]
    Emulator(RULES, Pointer(np.frombuffer(x.tobytes(), np.uint8)), Pointer(memory), 0.5).run(found)
    assert (memory[-64:] == poisoned(64)).all()
    return 2 * memory[:-64].view(transform.output.dtype).reshape(transform.output.shape)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("dtype", "fdFD")
def test_lengths_and_axes(dtype, backward):
    cases = [((3, n), (1,)) for n in (*range(1, 70), 127, 251, 17 * 19, 11 * 11 * 13, 1024, 4096)]
    cases += [((301, 6, 5), (1,)), ((5, 30, 333), (1,)), ((6, 4, 10, 3, 2), (4, 0, 2)), ((1, 1), (0, 1))]
    for shape, dims in cases:
        transform, function = transform_of(shape, dims, dtype, backward)
        x = random(*transform.input)
        assert_close(run(transform, x), function(double(x)))


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(("shape", "dims"), [((3, 10), (1,)), ((7, 4), (1, 0)), ((5, 6), (0, 1))], ids=str)
def test_the_adjoint_of_a_real_transform(shape, dims, backward):
    transform, function = transform_of(shape, dims, "d", backward)
    x, y = random(*transform.input), random(*transform.output, 1)
    assert np.isclose(np.vdot(function(x), y).real, np.vdot(x, run(transform.adjoint(), y)).real, 1e-13)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("dtype", "fd")
def test_a_complex_transform_of_real_input(dtype, backward):
    for shape, dims in ((3, 16, 24), (2,)), ((5, 7, 33), (0, 1)), ((1,), (0,)):
        transform, function = transform_of(shape, dims, dtype.upper(), backward)
        x = random(shape, dtype)
        assert_close(run(transform, x), function(double(x)))


def test_any_layout():
    dice, rng, reached = Dice(0), stdlib_random.Random(0), 0
    for _ in range(600):
        shape, dims = geometry(dice, "small", (1, 1))
        transform, function = transform_of(shape, dims, rng.choice("fdFD"), rng.random() < 0.5)
        call = Call(rng, transform, ())
        found = schedule(call.problem, RULES, SMALL)
        if any(core.whole for core in found.cores()):
            x = random(transform.input.shape, call.problem.src.dtype)
            assert_close(call.run(Emulator, RULES, found, double(x), 1.0), function(double(x)))
            reached += 1
    assert reached >= 100


def test_the_real_bins_of_a_real_line():
    """As in NumPy, they come out exactly real, and their imaginary parts are not read."""
    spectrum = run(transform_of((2, 60), (1,), "f", False)[0], x := random((2, 60), np.float32))
    assert not spectrum[:, [0, -1]].imag.any()
    spectrum.imag[:, [0, -1]] = np.nan
    assert_close(run(transform_of((2, 60), (1,), "f", True)[0], spectrum), 60 * double(x))


@pytest.mark.parametrize("shape", [(1024,), (8, 13), (16, 16, 16)], ids=str)
@pytest.mark.parametrize("dtype", "fF")
def test_a_small_inverse_is_one_launch(shape, dtype):
    transform, _ = transform_of(shape, tuple(range(len(shape))), dtype, backward=True)
    assert [core.solver for core in schedule(Problem.dense(transform), RULES).cores()] == [SMALL.solver]
