"""A short cut through the planner, for one Fourier transform along one axis of C-ordered arrays.

Ragged data brings a new length with every call, and the general planner takes many times as long as a short
transform does. The schedule is the same either way.
"""

import math

from fftgc.contract import INPUT, OUTPUT, Core, Op, Pass, Rules, Schedule, Side, View
from fftgc.layout import Layout, c_strides
from fftgc.planner.lower import solve
from fftgc.planner.problem import Problem, Strategy
from fftgc.transform.fourier import Fourier, RealFourier
from fftgc.transform.step import Signal


def _flat(buffer: int, layout: Layout, signal: Signal) -> Side | None:
    """The side for an array that a core can work on where it lies."""
    shape, strides, dtype, aligned = layout
    if not aligned or dtype != signal.dtype or strides != c_strides(shape, dtype.itemsize):
        return None
    return Side(View(buffer, 0, (math.prod(shape),), (dtype.itemsize,), dtype))


def bare_schedule(problem: Problem, rules: Rules, strategy: Strategy) -> Schedule | None:
    """None if the problem is not of that kind."""
    transform = problem.transform
    if len(transform.steps) != 1 or problem.overlap not in ("none", "same") or problem.adds:
        return None
    step, (x, y) = transform.steps[0], transform.signals
    op: Op
    if type(step) is Fourier and len(step.dims) == 1:
        op, n = "c2c", x.shape[step.dims[0]]
    elif type(step) is RealFourier and len(step.dims) == 1 and not step.weight:
        op, n = "c2r" if step.backward else "r2c", step.length
    else:
        return None
    if n == 1 or 0 in x.shape or (op == "c2r" and rules.fragile_c2r):
        return None
    load, store = _flat(INPUT, problem.src, x), _flat(OUTPUT, problem.dst, y)
    if load is None or store is None:
        return None
    outer, inner = math.prod(x.shape[: step.dims[0]]), math.prod(x.shape[step.dims[0] + 1 :])
    fields = op, outer, (n,), inner, x.double, step.backward, problem.overlap == "same", problem.threads, True
    offer = solve(Core(*fields), 0 if problem.once else outer * n * inner, rules, strategy.solver)
    if offer is None:
        return None
    return Schedule((Pass(load, Core(*fields, (), offer[1].name), store, None, (), problem.threads),))
