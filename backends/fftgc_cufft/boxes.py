"""Launches boxes on the kernels of ``kernels/box.cu``."""

import itertools
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from fftgc.contract import OPERANDS
from fftgc.layout import BFLOAT16, Shape, offset_of
from fftgc.toolkit.boxes import Box
from fftgc.toolkit.stepwise import Launch
from fftgc_cufft import launcher, launches
from fftgc_cufft.calls import AdjustedCall, KernelCall, Place

_MAX_AXES, _PLAIN_AXES, _ARRAYS = 12, 4, 4
_FORMATS = [
    *map(np.dtype, ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2"]),
    BFLOAT16,
    np.dtype("f4"),
    np.dtype("f8"),
]
_FEW_SUMS, _LONG_SUM = 1 << 14, 256  # so few sums that long are each shared by a block


def _padded(values: Sequence[int], length: int) -> list[int]:
    return [*values, *[0] * (length - len(values))]


def _reach(shape: Shape, strides: Shape) -> int:
    return sum([(n - 1) * abs(stride) for n, stride in zip(shape, strides, strict=True)])


def is_one_call(box: Box) -> bool:
    return len(box.shape) <= _MAX_AXES


def box_call(box: Box, places: Sequence[Place]) -> AdjustedCall:
    """``places`` are those of its arrays."""
    dtypes = [array.view.dtype for array in box.arrays]
    columns = list(zip(*(array.view.strides for array in box.arrays), strict=True))  # each axis's strides
    summed, kept = box.shape[: box.summed], box.shape[box.summed :]
    count, terms, itemsize = math.prod(kept), math.prod(summed), 16 if dtypes[0].char in "dD" else 8
    fixed = [count, terms, len(dtypes), len(kept), len(summed), box.square, box.add]
    fixed += _padded(
        [_FORMATS.index(np.dtype(d.char.lower()) if d.kind == "c" else d) for d in dtypes], _ARRAYS
    )
    fixed += _padded([d.kind == "c" for d in dtypes], _ARRAYS)
    fixed += _padded([array.conjugate for array in box.arrays], _ARRAYS)
    fixed += _padded([array.divide for array in box.arrays], _ARRAYS)
    fixed += _padded(box.shape[::-1], _MAX_AXES)
    fixed += _padded(
        [stride for strides in columns[::-1] for stride in _padded(strides, _ARRAYS)], _MAX_AXES * _ARRAYS
    )
    fastest = box.shape[::-1][:_PLAIN_AXES]
    shifts = [31 + (n - 1).bit_length() for n in fastest]
    fixed += _padded([(1 << shift) // n + 1 for n, shift in zip(fastest, shifts, strict=True)], _PLAIN_AXES)
    fixed += _padded(shifts, _PLAIN_AXES)
    arguments = struct.pack(f"{8 * _ARRAYS}x2d{len(fixed)}q", box.gain.real, box.gain.imag, *fixed)

    kind = "product" if len(dtypes) > 2 else "copy"
    name, blocks = f"any_{kind}", -(-count // (launches.BLOCK * launches.EACH))
    if summed:
        shared = count < _FEW_SUMS and terms >= _LONG_SUM
        name, blocks = ("sum_by_blocks", count) if shared else ("sum_by_threads", -(-count // launches.BLOCK))
    general = plain = launches.box_function(itemsize, name)
    is_plain = (
        len(dtypes) in (2, 3)
        and set(dtypes) == {np.dtype(f"c{itemsize}")}
        and not any(s % itemsize for s in itertools.chain(*columns))
        and len(box.shape) <= _PLAIN_AXES
        and max(count, *(_reach(box.shape, array.view.strides) // itemsize for array in box.arrays)) < 1 << 31
    )
    if is_plain and not (box.square or box.add or box.arrays[-1].divide):
        if not summed:
            plain = launches.box_function(itemsize, f"plain_{kind}")
        elif name == "sum_by_threads" and len(summed) == 1 and kind == "copy" and terms < 1 << 31:
            plain = launches.box_function(itemsize, "plain_sum")
    addresses = tuple([(8 * k, *place) for k, place in enumerate(places)])
    scale_at = 8 * _ARRAYS if box.scaled else -1
    kernel = KernelCall(int(plain), blocks, launches.BLOCK, 0, arguments, addresses, scale_at)
    return AdjustedCall(kernel, box.gain, alignment=itemsize, unaligned_function=int(general))


def box_launch(box: Box) -> Launch:
    """For a loop in Python, which passes the addresses as if they were those of operands."""
    if not is_one_call(box):
        return _looped(box, len(box.shape) - _MAX_AXES)
    execute = launcher.prepare([box_call(box, [(OPERANDS + k, 0) for k in range(len(box.arrays))])])
    return lambda addresses, scale, scratch, queue: execute(0, 0, scale, tuple(addresses), 0, queue)


def _looped(box: Box, extra: int) -> Launch:
    """For a box with more axes than the kernel takes: a launch for each index along the first few."""
    arrays = tuple([a._replace(view=a.view._replace(strides=a.view.strides[extra:])) for a in box.arrays])
    inner = box._replace(shape=box.shape[extra:], summed=max(0, box.summed - extra), arrays=arrays)
    first, further = box_launch(inner), box_launch(inner._replace(add=True))

    def launch(addresses: Sequence[int], scale: complex, scratch: int, queue: Any) -> None:
        for index in itertools.product(*map(range, box.shape[:extra])):
            moved = [
                at + offset_of(index, a.view.strides) for at, a in zip(addresses, box.arrays, strict=True)
            ]
            (further if any(index[: box.summed]) else first)(moved, scale, scratch, queue)

    return launch
