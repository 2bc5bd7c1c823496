"""A short cut through the planner, for a backend that runs a small transform along any axes as one core."""

import math

from fftgc.contract import INPUT, OUTPUT, Core, Op, Pass, Rules, Schedule, Side, View, Whole
from fftgc.planner.problem import Problem, Strategy
from fftgc.transform.fourier import Fourier, RealFourier


def whole_schedule(problem: Problem, rules: Rules, strategy: Strategy) -> Schedule | None:
    """None if the problem is not of that kind, or if the usual way is expected to be faster."""
    transform, src, dst, solver = problem.transform, problem.src, problem.dst, rules.at_once
    if solver is None or strategy.solver not in (None, solver.name) or len(transform.steps) != 1:
        return None
    step, (x, y) = transform.steps[0], transform.signals
    op: Op
    if type(step) is Fourier:
        op, shape = "c2c", x.shape
    elif type(step) is RealFourier and abs(step.weight) <= 2:
        op, shape = ("c2r", y.shape) if step.backward else ("r2c", x.shape)
    else:
        return None
    is_widened = op == "c2c" and src.dtype == x.as_complex(False).dtype and problem.overlap == "none"
    is_direct = (src.dtype == x.dtype or is_widened) and dst.dtype == y.dtype and src.aligned and dst.aligned
    if (
        not is_direct
        or problem.overlap not in ("none", "same")
        or problem.adds
        or 0 in shape
        or not step.dims
    ):
        return None
    axes = [axis for axis in src.order() if axis in step.dims]
    lengths = tuple([shape[axis] for axis in axes])
    inner = math.prod([shape[axis] for axis in src.order()[src.order().index(axes[-1]) + 1 :]])
    outer, whole = (
        math.prod(shape) // (math.prod(lengths) * inner),
        Whole(src, dst, step.dims, getattr(step, "weight", 0)),
    )
    core = Core(
        op, outer, lengths, inner, x.double, step.backward, scaled=True, solver=solver.name, whole=whole
    )
    trips = solver.trips(core, 0)
    if trips is None or (trips > 1 and strategy.solver is None):
        return None
    return Schedule((Pass(Side(View(INPUT, 0, *src[:3])), core, Side(View(OUTPUT, 0, *dst[:3]))),))
