"""Dense Fourier transforms and filters as the planner's problems, for tests that drive a backend directly."""

import functools

import numpy as np

from fftgc.layout import Layout
from fftgc.planner.problem import Problem
from fftgc.planner.schedule import BY_COST, schedule
from fftgc.transform.chain import Transform
from fftgc.transform.fourier import Filter, forward
from fftgc.transform.step import Signal
from support import all_strategies, double, random


class Case:
    """A transform there and back, or with ``varies`` a filter whose response varies along those axes.

    ``halved`` makes it real. Nothing is normalised, and no array is made until ``calls`` is read.
    """

    def __init__(self, shape, dims, halved=None, double=False, inplace=False, varies=None, **options):
        self.axes = tuple(sorted(dims, key=lambda axis: axis == halved))
        self.inplace, self.extent = inplace, None
        self.signal = Signal.of(shape, halved is None, double)
        transform = Transform(self.signal, (forward(self.signal, self.axes),))
        self.spectrum = transform.output
        transforms = [transform, transform.inverse()]
        if varies is not None:
            self.extent = tuple(n if v else 1 for n, v in zip(self.spectrum.shape, varies, strict=True))
            transforms = [Transform(self.signal, (Filter(self.axes, self.extent),))]
            options["operands"] = (Layout.dense(self.extent, self.spectrum.dtype),)
        overlap = "same" if inplace else "none"
        self.problems = [Problem.dense(each, overlap=overlap, **options) for each in transforms]

    def schedules(self, rules, strategy=BY_COST):
        """One for each of the problems."""
        return tuple(schedule(problem, rules, strategy) for problem in self.problems)

    def candidates(self, rules):
        """The distinct ``schedules`` of all the strategies, the plain one's first."""
        return list(dict.fromkeys(self.schedules(rules, strategy) for strategy in all_strategies(rules)))

    @functools.cached_property
    def operands(self):
        return [] if self.extent is None else [random(self.extent, self.spectrum.dtype, 2)]

    @functools.cached_property
    def calls(self):
        """For each of the problems, a seeded input, NumPy's answer and the result's dtype."""
        x = random(*self.signal)
        if self.operands:
            return [(x, self._backward(self._forward(x) * self.operands[0]), x.dtype)]
        y = random(*self.spectrum, 1)  # not Hermitian
        return [(x, self._forward(x), y.dtype), (y, self._backward(y), x.dtype)]

    def _forward(self, x):
        return (np.fft.fftn if self.signal.is_complex else np.fft.rfftn)(double(x), axes=self.axes)

    def _backward(self, y):
        inverse = np.fft.ifftn if self.signal.is_complex else np.fft.irfftn
        return inverse(double(y), [self.signal.shape[axis] for axis in self.axes], self.axes, "forward")
