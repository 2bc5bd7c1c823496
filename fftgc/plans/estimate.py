"""An upper bound on the workspace of a transform, found without keeping any."""

from typing import Any

from fftgc.arrays.adapter import Adapter, Array
from fftgc.contract import Queue
from fftgc.plans import build
from fftgc.run import ways
from fftgc.run.batches import BatchOperator
from fftgc.run.job import Job
from fftgc.run.operator import Operator
from fftgc.run.ragged import RaggedOperator
from fftgc.transform import recipes

_NO_LIMIT = 1 << 62


def _of_jobs(jobs: list[Job], queue: Queue) -> int:
    """With no limit in their way. Under a lower one they may take less."""
    return ways.estimate([job.best_way(_NO_LIMIT) for job in dict.fromkeys(jobs)], jobs[0].backend, queue)


def of_plan(operator: Operator, queue: Queue | None = None) -> int:
    """For making the plan, and for calling it on an array like the one that it was made for."""
    if not operator.op.output.nbytes:
        return 0
    queue = queue or operator.op.allocator.budget.device.queue()
    return _of_jobs([operator.dense_job(), operator.planned_job()], queue)


def of_array(adapter: Adapter, x: Array, dims: Any, real: bool) -> int:
    """For a plan or a one-shot on ``x``, whichever takes more."""
    arguments = recipes.fourier, (recipes.Variant(real),), adapter, x, dims, (None, None, "estimate")
    found, queue = build.template(*arguments, False), adapter.queue(x)
    if not found.op.output.nbytes:
        return 0
    planned = build.planned_layout(found, adapter, x)
    once = build.template(*arguments, True).op
    found.op.thread_setting = once.thread_setting = adapter.thread_setting
    jobs = [Operator(once, planned=planned).planned_job()]
    one_shot = build.one_shot(*arguments)
    if isinstance(one_shot, RaggedOperator | BatchOperator) and (job := one_shot.job_for(x, None)):
        jobs.append(job)
    return max(of_plan(Operator(found.op, planned=planned), queue), *[_of_jobs([job], queue) for job in jobs])
