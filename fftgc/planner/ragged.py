"""Schedules for any number of rows, so that a one-shot plans nothing at a new batch size.

Such a schedule is planned for a *piece* of some rows along the first axis. A call runs it on one piece after
the other, and on the last with fewer rows. On the host a piece is a few rows of a small array, and on a GPU
it mostly holds them all. Whether an array goes this way depends on its shape alone, so the same call gives
the same bits every time.
"""

import math

from fftgc.contract import Fuser, Pass, Piece, Schedule
from fftgc.planner.problem import Problem

# On the host, a larger array is worth several threads, and takes longer to transform than to plan.
MOST_BYTES = 768 << 10
_PIECE = 2048  # elements, which short rows are taken together up to
_LANES = (
    16  # rows that fill the widest vector. Solvers are chosen alike for any more, and for 5 to 8 or 9 to 16.
)


def piece_rows(rows: int, row: int) -> int:
    """For rows of ``row`` elements: the rows of a piece, or 0 if the array is planned as it is.

    That goes for powers of two, which are few and usual, and so share their handles with plans.
    """
    if rows < 5 or not rows & (rows - 1) or not 0 < rows * row < MOST_BYTES // 4:
        return 0
    if rows < _LANES:
        return 8 if rows < 8 else _LANES
    return max(_LANES, 1 << (_PIECE // row).bit_length() >> 1)


def rows_taken(problem: Problem) -> range:
    """For the problem of a piece: the rows of the arrays that it is for, but for the powers of two."""
    rows, row = problem.src.shape[0], math.prod(problem.src.shape[1:])
    end = -(-MOST_BYTES * rows // problem.transform.nbytes)
    takes_many = rows > _LANES or (rows == _LANES and 2 * rows * row > _PIECE)
    return range(min(rows // 2, _LANES) + 1, end if takes_many else min(end, rows))


def _takes_fewer(step: Pass, rows: int, fuser: Fuser | None) -> bool:
    """The rows must be the slowest axis of all that it writes, so that fewer make a shorter array."""
    sides = [step.store, step.load] if step.load else [step.store]
    if step.fusion:
        views = [side.view for side in sides]
    else:
        views = [side.tile for side in sides if side.tile]
        views += [step.store.view] if step.store.tile or not step.core else []
    if step.counts or any(
        view.shape[0] != rows or view.strides[0] <= max(view.strides[1:]) for view in views
    ):
        return False
    return fuser is None or (step.fusion is not None and fuser.takes_fewer_rows(step))


def in_pieces(problem: Problem, schedule: Schedule, fuser: Fuser | None) -> Schedule:
    """The schedule of a piece, for any number of rows. It stays as it is if some pass cannot take fewer.

    Of a backend with a fuser, only the fused passes can.
    """
    rows = problem.src.shape[0]
    if problem.operands or 0 not in problem.transform.batch_axes:
        return schedule
    if not all(_takes_fewer(step, rows, fuser) for step in schedule.passes):
        return schedule
    passes = [step._replace(core=step.core and step.core._replace(ragged=True)) for step in schedule.passes]
    piece = Piece(rows, rows * problem.src.strides[0], rows * problem.dst.strides[0])
    return Schedule(tuple(passes), schedule.work_bytes, piece)
