"""Estimates the time of each geometry, and chooses the fastest."""

import functools
import math

from fftgc_cufft.fused.geometry import Chip, Geometry, candidates
from fftgc_cufft.fused.stages import Layout, Stage
from fftgc_cufft.fused.task import Task, Walk


def run_of(stage: Stage, walk: Walk) -> float:
    run = 0
    for lane in stage.lanes:
        if lane.size == 1:
            continue
        if lane.stride > (run or walk.element):
            break
        run = lane.stride * lane.size
    return run or walk.element


def estimate(task: Task, shape: Geometry, chip: Chip) -> float:
    layout = Layout(task, shape)
    a, b = run_of(layout.first(), task.src), run_of(layout.last(), task.dst)
    stages = len(shape.order) * (1 + task.turns) + shape.copies_in + shape.copies_out
    return (
        (1 + 8 / a + 12 / b)
        * (1 + 0.03 * stages)
        * (1 + 0.2 / shape.blocks**2)
        * (1 + 0.05 * math.log2(shape.cluster))
    )


@functools.lru_cache(4096)
def best(task: Task, chip: Chip) -> tuple[float, Geometry] | None:
    shapes = list(candidates(task, chip)) or candidates(task, chip, any_way=True)
    return min(((estimate(task, shape, chip), shape) for shape in shapes), default=None)
