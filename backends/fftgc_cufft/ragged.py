"""Launches fused kernels on any number of rows. fftgc/planner/ragged.py says which schedules allow that."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from fftgc.contract import Execute, Piece
from fftgc_cufft.calls import KernelCall
from fftgc_cufft.fused.source import GRID_AT, Grid

MOST_LISTS = 16  # that are remembered. Making one takes about as long as launching it.


def with_rows(call: KernelCall, grid: Grid, rows: int, planned: int) -> KernelCall:
    """The rows are the slowest axis of the lines, and so of the repeats, if there are any."""
    fewer = grid._replace(lines=grid.lines * rows // planned, repeats=max(1, grid.repeats * rows // planned))
    packed, arguments = fewer.packed(), call.arguments
    return call._replace(
        blocks=call.blocks // grid.tiles * fewer.tiles,
        arguments=arguments[:GRID_AT] + packed + arguments[GRID_AT + len(packed) :],
    )


def in_pieces(
    piece: Piece, calls: list[tuple[KernelCall, Grid]], prepare: Callable[[Iterable[KernelCall]], Execute]
) -> Execute:
    most, src_bytes, dst_bytes = piece

    @functools.lru_cache(MOST_LISTS)
    def launches(rows: int) -> Execute:
        return prepare([with_rows(call, grid, rows, most) for call, grid in calls])

    def execute(
        src: int, dst: int, scale: Any, operands: tuple[int, ...], work: int, queue: Any, rows: int
    ) -> None:
        while rows > most:
            launches(most)(src, dst, scale, operands, work, queue)
            src, dst, rows = src + src_bytes, dst + dst_bytes, rows - most
        launches(rows)(src, dst, scale, operands, work, queue)

    execute.on_rows = launches  # type: ignore[attr-defined]
    return execute
