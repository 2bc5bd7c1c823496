"""The launches of fused kernels, also on fewer rows. fftgc/planner/ragged.py says when that is allowed."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from fftgc.contract import Execute, Pass, Piece, View
from fftgc_cufft.calls import KernelCall, Place
from fftgc_cufft.fused.kernel import Kernel, takes_scale
from fftgc_cufft.fused.source import GRID_AT, SCALE_AT, AnyGrid

MOST_LISTS = 16  # that are remembered. Making one takes about as long as launching it.
_CLEARING_THREADS = 256
GridCall = tuple[KernelCall, AnyGrid | None]  # with its grid, if it depends on the number of rows


def calls_of(
    run: tuple[Pass, ...], found: Kernel, functions: list[int], place: Callable[[View], Place]
) -> list[GridCall]:
    """``functions`` are the kernel, and for a pipeline the one that first clears its counters."""
    places = tuple([(position, *place(view)) for position, view in found.views])
    scale_at = SCALE_AT if any(map(takes_scale, run)) else -1
    call = KernelCall(
        functions[0], found.blocks, found.threads, found.shared, found.arguments, places, scale_at
    )
    first = [
        call._replace(function=each, blocks=1, threads=_CLEARING_THREADS, shared=0) for each in functions[1:]
    ]
    return [*[(each, None) for each in first], (call, found.grid)]


def with_rows(call: KernelCall, grid: AnyGrid | None, rows: int, planned: int) -> KernelCall:
    if grid is None:
        return call
    fewer = grid.with_rows(rows, planned)
    packed, arguments = fewer.packed(), call.arguments
    return call._replace(
        blocks=call.blocks // grid.tiles * fewer.tiles,
        arguments=arguments[:GRID_AT] + packed + arguments[GRID_AT + len(packed) :],
    )


def in_pieces(
    piece: Piece, calls: list[GridCall], prepare: Callable[[Iterable[KernelCall]], Execute]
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
