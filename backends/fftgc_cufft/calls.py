"""The launches of a schedule as plain data, and a Python loop that enqueues them.

The compiled module, whose sources are in ``launching/``, runs the same data without Python.
"""

import struct
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from fftgc.contract import Execute

# (buffer, offset) stands for the address ``bases[buffer] + offset``, where the bases of a call are
# ``(src, dst, work, 0, *operands)``, as in fftgc/contract/schedules.py.
Place = tuple[int, int]
# (function, blocks, threads, shared, stream, arguments)
Start = Callable[[int, int, int, int, int, bytes], None]

_put_address, _put_scale = struct.Struct("Q").pack_into, struct.Struct("2d").pack_into


class KernelCall(NamedTuple):
    """One launch of a kernel whose one parameter is a structure."""

    function: int  # the CUfunction's address
    blocks: int
    threads: int
    shared: int  # bytes of dynamic shared memory
    arguments: bytes  # the structure, with all its fixed fields filled in
    places: tuple[tuple[int, int, int], ...]  # where in it an address goes, and the ``Place`` that gives it
    scale_at: int  # where the real and the imaginary part of the call's scale go, as doubles; or -1


class AdjustedCall(NamedTuple):
    """A launch that depends on the call's scale or addresses in some further way."""

    kernel: KernelCall
    gain: complex = 1.0  # multiplies the scale
    only_scales: bool = False  # so it is left out when the scale is 1
    alignment: int = 1  # a power of two. Unless every address is a multiple of it,
    unaligned_function: int = 0  # this function is launched instead.


class VendorCall(NamedTuple):
    """One execution of a cuFFT plan."""

    plan: Any  # a ``VendorPlan``
    src: Place
    dst: Place
    work: Place
    direction: int


Call = KernelCall | AdjustedCall | VendorCall


def moved(place: Place, nbytes: int) -> Place:
    return place[0], place[1] + nbytes


def interpreted(calls: Iterable[Call], start: Start) -> Execute:
    steps = [AdjustedCall(call) if isinstance(call, KernelCall) else call for call in calls]

    def execute(src: int, dst: int, scale: Any, operands: tuple[int, ...], work: int, queue: Any) -> None:
        bases = src, dst, work, 0, *operands
        for step in steps:
            if isinstance(step, VendorCall):
                plan, (a, a_at), (b, b_at), (c, c_at), direction = step
                plan.execute(bases[a] + a_at, bases[b] + b_at, direction, bases[c] + c_at, queue.stream)
            elif scale != 1 or not step.only_scales:
                _launch(step, bases, scale, queue.stream, start)

    return execute


def _launch(call: AdjustedCall, bases: tuple[int, ...], scale: complex, stream: int, start: Start) -> None:
    (function, blocks, threads, shared, fixed, places, scale_at), gain, _, alignment, unaligned = call
    arguments = bytearray(fixed)
    for position, buffer, offset in places:
        address = bases[buffer] + offset
        _put_address(arguments, position, address)
        if address % alignment:
            function = unaligned
    if scale_at >= 0:
        factor = gain * scale
        _put_scale(arguments, scale_at, factor.real, factor.imag)
    start(function, blocks, threads, shared, stream, bytes(arguments))
