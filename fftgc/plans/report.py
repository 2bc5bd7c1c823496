"""What a plan says of itself: its title, its passes and its memory."""

import math

from fftgc.contract import Schedule
from fftgc.layout import Shape
from fftgc.lifetime.handle import Handle
from fftgc.planner.explain import describe
from fftgc.planner.schedule import schedule
from fftgc.run.operator import Operator


def title(operator: Operator) -> str:
    op, transform = operator.op, operator.op.transform
    divisor = math.prod([step.divisor(x) for step, x in transform])
    normalised = operator.scale == 1 / divisor
    # An unnormalised backward transform has a name of its own. Other names include their normalisation.
    factor = (
        1
        if normalised
        else operator.scale
        * math.prod([step.divisor(x) for step, x in transform if step.label(True) == step.label(False)])
    )
    names = [name for step in reversed(transform.steps) if (name := step.label(normalised))]
    words = [
        "closed " * (operator.descriptor is None) + "in-place " * operator.inplace,
        "" if factor == 1 else f"{factor:g} * ",
        "convolution" if op.spec.keeps_half else " @ ".join(names),
        f" plan for {op.input.dtype} {op.input.shape} along {op.dims} on {op.device}",
    ]
    named = op.spec.backend or (op.loaded and op.loaded.name)
    return "".join(words) + (f" with {named}" if named else "")


def _handles(operator: Operator) -> list[Handle]:
    return [handle for handle in list(operator.owner.handles if operator.owner else ()) if handle.live]


def _current(operator: Operator) -> tuple[Schedule, Shape | None]:
    """The schedule for the last kind of array, and the shape of a slab if the schedule is for one."""
    job = operator.runs.last_job or operator.dense_job()
    route, handles = job.route, _handles(operator)
    ran = route is not None and any(each.handle in handles for each in list(route.routines.values()))
    way = route.way if route and ran else job.best_way(job.allocator.budget.limit)
    problem = next(iter(way.problems.values()))
    return schedule(problem, job.backend.rules, way.strategy), way.slab and problem.src.shape


def passes(operator: Operator) -> list[str]:
    if not operator.op.output.nbytes:
        return ["nothing, as the result is empty"]
    found, slab = _current(operator)
    suffix = f", for each slab of shape {slab}" if slab else ""
    return [line + suffix for line in describe(found, operator.scale != 1)]


def workspace_bytes(operator: Operator) -> int:
    handles = _handles(operator)
    if not handles:
        return 0
    found, limit = _current(operator)[0], operator.op.allocator.budget.limit
    scratch = max(handle.reported_scratch(found, limit) for handle in handles)
    return sum(handle.nbytes for handle in handles) + scratch
