"""One-shots on cuFFT, which share a handle between many numbers of rows.

cuFFT takes a plan for each batch size, and making one takes as long as dozens of small transforms. So an
array with an unusual number of rows runs as two *halves*: its first h rows and its last h, where h is rounded
up to one of a few values. The rows that lie in both are transformed twice. Halves take no fused passes, which
are ten times slower to plan than cuFFT's: where those win, the array has gone to octaves.py instead.
"""

import functools
import math
from typing import Any, NamedTuple

from fftgc.arrays.adapter import Adapter, Array
from fftgc.contract import Queue
from fftgc.layout import Layout, Shape
from fftgc.run.batch_call import BatchCall, is_round
from fftgc.run.job import Caller
from fftgc.run.operands import NO_FACTORS
from fftgc.run.operator import Operator

MOST_ELEMENTS = 1 << 23  # a larger array takes about as long to transform as to plan
_FREE_ELEMENTS = 1 << 17  # repeating this many in each half takes less time than a launch
_MOST_GROWTH = 4  # of the input's bytes, by padding or widening, for that still to hold


class Split(NamedTuple):
    half: int
    is_odd: bool  # the number of the row at which the second half begins


class Halves(BatchCall):
    effort = "half"

    @staticmethod
    @functools.lru_cache(1024)
    def group_of(shape: Shape) -> Split | None:
        """The arrays of a group all lie in one octave."""
        rows, row = shape[0], math.prod(shape[1:])
        if is_round(rows) or not 0 < rows * row <= MOST_ELEMENTS:
            return None
        most = 1 << rows.bit_length() >> 1
        step = max(most // 16, 1 << (_FREE_ELEMENTS // row).bit_length() >> 1, 1)
        half = min(most, -(-rows // (2 * step)) * step)
        return Split(half, (rows - half) % 2 == 1)

    @classmethod
    def like(cls, whole: Operator, adapter: Adapter, stored: Layout, split: Split) -> "Halves | None":
        op = whole.op
        nbytes = math.prod(stored.shape) * stored.dtype.itemsize
        if whole.inplace or op.transform.nbytes > _MOST_GROWTH * nbytes:
            return None
        call = cls(op, adapter, stored, split, split.half)
        # The second half must begin where a transform can work on it.
        if split.is_odd and (call.src_step % call.alignment or call.dst_step % call.out_alignment):
            call = cls(op, adapter, stored, split, split.half + 1)
        return call

    def takes(self, in_place: bool) -> bool:
        return not in_place

    def launch(self, x: Array, out: Any, src: int, rows: int, scale: Any, queue: Queue) -> Array:
        adapter, job = self.adapter, self.job()
        if out is None:
            out = self.result(x, rows, queue)
        dst, start = adapter.address(out), rows - self.rows
        again = (src + start * self.src_step, dst + start * self.dst_step) if start else None
        if queue.capture or not job.run_if_ready(src, dst, scale, (), None, queue, again):
            job.run(Caller(adapter, queue, None), src, dst, scale, NO_FACTORS, again)
        return out
