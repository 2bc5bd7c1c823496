"""The schedules that use no kernel of fftgc's own, as the measure of what those kernels buy."""

import functools
from collections.abc import Iterator

import numpy as np

import fftgc
from fftgc.arrays import adapt
from fftgc.cli.bench.cases import Work
from fftgc.cli.bench.forms import Form, Job
from fftgc.contract import AREA_ALIGNMENT, Backend, Schedule, aligned
from fftgc.planner.schedule import plain, schedule, strategies

VENDOR_ROUTES = "best vendor route"


def vendor_routes(work: Work) -> Iterator[Form]:
    """For an inverse or a filter, the two tasks that have a scale to apply."""
    case = work.case
    if case.task == "filter":
        plan = fftgc.plan_filter(work.src, work.data.response, case.dims, threads=case.threads)
    else:
        plan = (fftgc.plan_rfft if case.real else fftgc.plan_fft)(work.src, case.dims, threads=case.threads)
    job = (plan.inv if case.task == "inverse" else plan)._operator.dense_job()
    problem, rules = job.problem, job.backend.rules
    kernels = {solver.name for solver in rules.solvers if solver.is_kernel}
    for each in dict.fromkeys(schedule(problem, rules, way) for way in [plain(rules), *strategies(rules)]):
        solvers = [step.core.solver if step.core else "maps" for step in each.passes]
        if kernels.isdisjoint(solvers):
            yield Form(VENDOR_ROUTES, "; ".join(solvers), functools.partial(_job, work, job.backend, each))


def _job(work: Work, backend: Backend, chosen: Schedule) -> Job:
    adapter, _ = adapt(work.src)
    queue, backward = adapter.queue(work.src), work.case.task == "inverse"
    program = backend.program([chosen], queue)
    work.cleanup.callback(program.destroy)
    program.commit()
    execute = program.bind(chosen)
    area = adapter.empty((program.needs(chosen)[0] + AREA_ALIGNMENT,), np.dtype(np.uint8), queue)
    scratch = aligned(adapter.address(area))
    src, dst = adapter.address(work.mid if backward else work.src), adapter.address(work.dst)
    operands = () if backward else (adapter.address(work.data.response),)
    scale = 1 / work.case.length

    def run(_rooted: object = (work, area)) -> None:
        execute(src, dst, scale, operands, scratch, queue)

    return Job(run, output=work.dst)
