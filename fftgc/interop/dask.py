"""The adapter for Dask arrays. ``dask_steps.py`` builds the graph of a call."""

import math
from collections.abc import Hashable
from typing import Any, NoReturn

import dask.array as da
import numpy as np

from fftgc.arrays import adapt, adapter_of
from fftgc.arrays.adapter import Adapter, Array
from fftgc.contract import Queue
from fftgc.interop import dask_chunks, dask_steps
from fftgc.layout import Shape
from fftgc.run import arguments
from fftgc.run.operator import Operator


class DaskAdapter(Adapter):
    """The device and the queue are those of the array's chunks."""

    lazy = True

    def coerce(self, x: Any) -> Array:
        if not isinstance(x, da.Array):
            raise TypeError(f"of Dask's collections fftgc takes only arrays; got {type(x).__name__}")
        return x

    def dtype(self, x: Array) -> np.dtype:
        return x.dtype

    def device(self, x: Array) -> str:
        adapter, chunk = adapt(x._meta)
        return adapter.device(chunk)

    def signature(self, x: Array) -> Hashable:
        _check_known(x)
        return super().signature(x)

    def queue(self, x: Array) -> Queue:
        adapter, chunk = adapt(x._meta)
        return adapter.queue(chunk)

    def intercept(self, operator: Operator, x: Array, out: Array) -> Array:
        if operator.inplace:
            raise TypeError("a Dask array cannot be transformed in place; use the out-of-place transform")
        if out is not None:
            raise TypeError("a Dask result is lazy and cannot be written to out; store or compute it instead")
        _check_known(x)
        arguments.check_input(operator.op.input, operator.op.device, self, x)
        return dask_steps.transformed(x, operator)

    def roll(self, x: Array, shifts: Shape, axes: Shape) -> Array:
        _check_known(x)
        if not x.size:
            return x[...]
        # Along an axis that is whole, each chunk shifts by itself. Either way the chunks stay as they are.
        whole = {axis: shift for axis, shift in zip(axes, shifts, strict=True) if len(x.chunks[axis]) == 1}
        result = x
        for axis, shift in zip(axes, shifts, strict=True):
            if axis not in whole and (cut := -shift % x.shape[axis]):
                before = (slice(None),) * axis
                parts = result[(*before, slice(cut, None))], result[(*before, slice(cut))]
                result = dask_chunks.rechunked(da.concatenate(parts, axis), x.chunks)
        if whole or result is x:
            result = result.map_blocks(
                _rolled, tuple(whole.values()), tuple(whole), dtype=x.dtype, meta=x._meta
            )
        return result

    def to_host(self, x: Array) -> np.ndarray:
        adapter, array = adapt(x.compute())
        return adapter.to_host(array)

    def from_host(self, x: np.ndarray, queue: Queue) -> Array:
        chunks = da.core.normalize_chunks("auto", x.shape, dask_chunks.SMALL_CHUNK, x.dtype)
        if queue.device == "cpu":
            return dask_chunks.in_chunks(x, chunks)
        return da.from_array(adapter_of("cupy").from_host(x, queue), chunks, asarray=False)

    def continue_on(self, native: Any, x: Array) -> Array:
        if native is not None:
            raise TypeError("a Dask array has no work on a queue until it is computed")
        return x

    def locate(self, x: Array) -> tuple[Hashable, int]:
        return None, 0

    def _no_memory(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("a Dask array has no memory to read or write until it is computed")

    address = ready = empty = _no_memory


def _rolled(chunk: Array, shifts: Shape, axes: Shape) -> Array:
    """NumPy's function hands a chunk of another library, or a masked one, to that library."""
    return np.roll(chunk, shifts, axes) if axes else chunk


def _check_known(x: Array) -> None:
    if any(map(math.isnan, x.shape)):
        raise ValueError(
            f"this Dask array has unknown chunk sizes, so its shape is {x.shape}; "
            "call x.compute_chunk_sizes() first"
        )
