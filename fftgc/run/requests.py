"""Which handle runs a problem, and the work area that a call lends it."""

from fftgc.arrays.adapter import Adapter
from fftgc.contract import Backend, Queue
from fftgc.lifetime.allocator import Request
from fftgc.lifetime.descriptor import Lease
from fftgc.lifetime.handle import Key, Routine, Ticket
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.schedule import schedule


def request_for(
    problem: Problem,
    backend: Backend,
    strategy: Strategy,
    queue: Queue,
    lease: Lease | None,
    planning: bool = False,
) -> Request:
    """A handle that the plan has already, if that holds all that is needed, as it mostly does for an adjoint.

    Otherwise the handle of this schedule and of its inverse's, which every plan and one-shot of the two
    shares.
    """
    wanted = schedule(problem, backend.rules, strategy)
    for handle in list(lease.handles) if lease else ():
        key = handle.key
        if key is not None and key[:2] == (backend, queue.scope) and handle.serves(wanted):
            return Request(key, wanted, queue, lease, planning)
    mirror = problem.mirror()
    schedules = frozenset([wanted, schedule(mirror, backend.rules, strategy)] if mirror else [wanted])
    return Request(Key(backend, queue.scope, schedules), wanted, queue, lease, planning)


def work_area(ticket: Ticket, routine: Routine, adapter: Adapter, queue: Queue) -> int:
    """The address of scratch that the ticket's loan pays for, and that lives as long as the ticket."""
    if not routine.work:
        return 0
    key = adapter, routine.work
    if key not in ticket.buffers:
        ticket.buffers[key] = adapter.scratch(routine.work, queue)
    return adapter.address(ticket.buffers[key])
