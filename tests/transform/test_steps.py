"""A new kind of step needs no more than its class."""

import inspect
import pickle

import numpy as np

import fftgc
from fftgc.plans import build
from fftgc.transform.chain import Transform
from fftgc.transform.maps import Run, common, gather
from fftgc.transform.moving import AlongAxis, Shift
from fftgc.transform.recipes import Recipe
from support import TESTS, random


class Difference(AlongAxis):
    """``np.diff``, or with ``backward`` its adjoint."""

    backward: bool

    def output(self, x):
        return x.resized(self.axis, x.shape[self.axis] + (1 if self.backward else -1))

    def expand(self, x):
        short = range(x.shape[self.axis] - (not self.backward))
        runs = [(range(1, len(short) + 1), short, 1.0), (short, short, -1.0)]
        runs = [Run(b, a, gain) if self.backward else Run(a, b, gain) for a, b, gain in runs]
        return [gather(self.axis, self.output(x).shape[self.axis], *runs)]

    def adjoint(self, x):
        return Difference(self.axis, not self.backward)


def differencing(x, dims):
    return Recipe(Transform(x, tuple(Difference(axis, False) for axis in dims)))


def test_a_step_that_no_backend_knows_runs_fuses_and_pickles(target):
    values = random((5, 33))
    x = target.put(values)
    difference = build.plan(differencing, (), x, 1, (None, target.name, "estimate"))
    plan = pickle.loads(pickle.dumps(target.plan_fft(difference * x, 1) @ difference))
    target.check(plan * x, np.fft.fft(np.diff(values)))
    assert len(plan.explain().splitlines()) == 2
    y = random((5, 32), seed=1)
    target.check(plan.H * target.put(y), -np.diff(np.fft.ifft(y, norm="forward"), prepend=0, append=0))
    assert isinstance(plan, fftgc.Plan)


def test_the_manual_shows_the_real_step():
    assert inspect.getsource(Shift) in (TESTS.parent / "docs/architecture.md").read_text()


def test_common_elements_of_ranges():
    ranges = [range(a, b, step) for a in range(7) for b in range(-1, 9, 2) for step in (-3, -2, -1, 1, 2, 4)]
    for a in ranges:
        for b in ranges:
            assert list(common(a, b)) == sorted({*a} & {*b})
