"""Which handle runs a schedule, and the work area that a call brings to it."""

from fftgc.arrays.adapter import Adapter
from fftgc.contract import Backend, Queue, Schedule
from fftgc.lifetime.allocator import Request
from fftgc.lifetime.budget import Budget
from fftgc.lifetime.descriptor import Owner
from fftgc.lifetime.handle import Key, Reservation, Routine
from fftgc.planner.access import has_tiles
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.schedule import schedule


def request_for(
    problem: Problem,
    backend: Backend,
    strategy: Strategy,
    queue: Queue,
    owner: Owner | None = None,
    planning: bool = False,
) -> Request:
    """For the handle of this schedule and of its inverse's, which their plans and one-shots all share."""
    rules = backend.rules
    wanted = schedule(problem, rules, strategy)
    if rules.two_way and _is_one_line_core(wanted):  # so the inverse need not be planned to be covered
        key = Key(backend, queue.scope, wanted.cores()[0].undirected())
        return Request(key, (wanted,), queue, owner, planning)
    transform = problem.transform
    is_real = transform.input.is_complex != transform.output.is_complex
    mirror = None if problem.once and is_real and rules.separate_reals else problem.mirror()
    schedules = tuple(dict.fromkeys([wanted, schedule(mirror, rules, strategy)])) if mirror else (wanted,)
    return Request(Key(backend, queue.scope, frozenset(schedules)), schedules, queue, owner, planning)


def _is_one_line_core(wanted: Schedule) -> bool:
    """Whether it is a Fourier transform over one length, with nothing around it."""
    step = wanted.passes[0]
    core = step.core
    if len(wanted.passes) > 1 or core is None or core.fusion or core.is_placed:
        return False
    return len(core.lengths) == 1 and not (has_tiles(step) or step.response) and core.op != "hermitian"


def on_own_handle(request: Request, budget: Budget) -> Request:
    """For a handle that the plan has already, if that holds all that is needed, as for most adjoints."""
    wanted = request.schedules[0]
    for handle in list(request.owner.handles) if request.owner else ():
        key, program = handle.key, handle.program
        if (
            key is not None
            and key[:2] == request.key[:2]
            and handle.serves(wanted)
            and handle.nbytes + handle.scratch(wanted) <= budget.room(handle)
        ):
            return request._replace(key=key, schedules=tuple(dict.fromkeys([wanted, *program.schedules])))
    return request


def work_area(reservation: Reservation, routine: Routine, adapter: Adapter, queue: Queue) -> int:
    """The address of scratch that the reservation pays for, and that lives as long as it does."""
    if not routine.work:
        return 0
    key = adapter, routine.work
    if key not in reservation.buffers:
        reservation.buffers[key] = adapter.scratch(routine.work, queue)
    return adapter.address(reservation.buffers[key])
