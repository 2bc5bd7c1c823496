"""The schedules that use no kernel of fftgc's own, as the measure of what those kernels buy."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import fftgc
from fftgc.arrays import adapt
from fftgc.contract import Schedule
from fftgc.cli.bench.cases import Work
from fftgc.cli.bench.forms import Form, Job
from fftgc.planner import schedule as planner

VENDOR_ROUTES = "best vendor route"


def vendor_routes(work: Work) -> Iterator[Form]:
    """For an inverse or a filter, the two tasks that have a scale to apply."""
    case = work.case
    if case.task == "filter":
        plan = fftgc.plan_filter(work.src, work.data.response, case.dims, threads=case.threads)
    else:
        plan = (fftgc.plan_rfft if case.real else fftgc.plan_fft)(work.src, case.dims, threads=case.threads)
    op = plan._op
    for schedule in planner.candidates(op.problem(op.c_order, False), op.backend.rules):
        routes = [step.route for step in schedule.backward or schedule.forward]
        if "kernel" not in routes:
            yield Form(VENDOR_ROUTES, ", ".join(routes), functools.partial(_job, work, op.backend, schedule))


def _job(work: Work, backend: Any, schedule: Schedule) -> Job:
    adapter, _ = adapt(work.src)
    queue, backward = adapter.queue(work.src), work.case.task == "inverse"
    program = backend.program(schedule, queue)
    work.cleanup.callback(program.destroy)
    program.commit()
    area = adapter.empty((program.work[backward] + 1,), np.dtype(np.uint8), queue)
    arrays = (work.mid, work.dst, area, area) if backward else (work.src, work.dst, work.data.response, area)
    src, dst, response, scratch = map(adapter.view, arrays) if adapter.view else arrays
    scale = 1 / work.case.length

    def run(_rooted: object = arrays) -> None:
        program.execute(src, dst, backward, scale, response, scratch, queue)

    return Job(run, output=work.dst)
