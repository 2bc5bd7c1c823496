"""Dask arrays. A call becomes passes over chunks, with a rechunk before each whose dimensions are split."""

import dataclasses
import math
from collections.abc import Hashable
from typing import Any, NoReturn

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize

from fftgc.arrays import adapt
from fftgc.arrays.adapter import Adapter, Array, Shape
from fftgc.backend import Queue
from fftgc.interop import chunking
from fftgc.plans import arguments, build
from fftgc.plans.operation import Spec, operation
from fftgc.plans.plan import Form, Plan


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

    def intercept(self, plan: Plan, x: Array, out: Array) -> Array:
        if plan.inplace:
            raise TypeError("a Dask array cannot be transformed in place; use the out-of-place transform")
        if out is not None:
            raise TypeError("a Dask result is lazy and cannot be written to out; store or compute it instead")
        _check_known(x)
        arguments.check_input(plan._op, self, x)
        return _transformed(x, plan._op.spec, plan._form)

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
                result = _rechunked(da.concatenate(parts, axis), x.chunks)
        if whole or result is x:
            result = result.map_blocks(
                _rolled, tuple(whole.values()), tuple(whole), dtype=x.dtype, meta=x._meta
            )
        return result

    def to_host(self, x: Array) -> np.ndarray:
        adapter, array = adapt(x.compute())
        return adapter.to_host(array)

    def continue_on(self, native: Any, x: Array) -> Array:
        if native is not None:
            raise TypeError("a Dask array has no work on a queue until it is computed")
        return x

    def match(self, *args: Any) -> None:
        return None

    def _no_memory(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("a Dask array has no memory to read or write until it is computed")

    layout = empty = from_host = _no_memory


def _rolled(chunk: Array, shifts: Shape, axes: Shape) -> Array:
    """NumPy's function hands a chunk of another library, or a masked one, to that library."""
    return np.roll(chunk, shifts, axes) if axes else chunk


def _check_known(x: Array) -> None:
    if any(map(math.isnan, x.shape)):
        raise ValueError(
            f"this Dask array has unknown chunk sizes, so its shape is {x.shape}; "
            "call x.compute_chunk_sizes() first"
        )


@dataclasses.dataclass(frozen=True)
class _Pass:
    """A plan for a chunk of any shape. Where it runs, it borrows a handle from that process's cache."""

    spec: Spec  # its shape matters only along the dims
    scale: complex = 1.0
    weight: int = 0

    def __dask_tokenize__(self) -> str:
        return repr(self)

    def __call__(self, chunk: Array, response: np.ndarray | None = None) -> Array:
        adapter, chunk = adapt(chunk)
        spec = self.spec
        shape = tuple(spec.shape[axis] if axis in spec.dims else n for axis, n in enumerate(chunk.shape))
        op = operation(spec._replace(shape=shape, device=adapter.device(chunk)))
        if response is None:
            return Plan._make(op, Form(self.scale, weight=self.weight), None)(chunk)
        effort = "estimate" if spec.effort == "once" else spec.effort
        chunk = chunk.astype(op.dtype, copy=False)
        plan = build.plan_filter(chunk, response, spec.dims, spec.threads, spec.backend, effort)
        return plan._derive(plan._op, plan._form._replace(scale=self.scale))(chunk)

    def over(self, x: Array, response: np.ndarray | None = None) -> Array:
        """This pass on every chunk of ``x``, in which its dims are whole."""
        spec = self.spec
        op = operation(spec if response is None else spec._replace(response=response.shape))
        chunks = tuple(
            (op.output_shape[axis],) if axis in spec.dims else c for axis, c in enumerate(x.chunks)
        )
        arrays = [x]
        if response is not None:
            # Each task receives only its own part of the response.
            parts = tuple(
                (n,) if n == 1 or axis in spec.dims else x.chunks[axis]
                for axis, n in enumerate(response.shape)
            )
            arrays.append(da.from_array(response, parts, name=f"fftgc-response-{tokenize(response, parts)}"))
        kind = "filter" if response is not None else "b" * spec.backward + "r" * spec.real + "fft"
        axes = tuple(range(x.ndim))
        return da.blockwise(
            self,
            axes,
            *(each for array in arrays for each in (array, axes)),
            token=f"fftgc-{kind}",  # with a whole name given, Dask's query planner overlooks the inputs
            adjust_chunks=dict(enumerate(chunks)),
            align_arrays=False,
            meta=np.empty_like(x._meta, dtype=op.output_dtype),
        )


def _transformed(x: Array, spec: Spec, form: Form) -> Array:
    # Dask runs one task on each of its threads, so a task that started more would only compete with them.
    threads = spec.threads or (1 if math.prod(x.numblocks) > 1 else None)
    whole = spec._replace(threads=threads, response=None)
    halved = spec.dims[-1] if spec.real else None
    first, last = (None, halved) if spec.backward else (halved, None)
    pending, room = spec.dims, 0
    undo: list[tuple[Spec, chunking.Chunks]] = []
    while True:
        room = max(room, chunking.largest(x.chunks) * x.dtype.itemsize)
        dims = chunking.next_dims(x.chunks, pending, first, last, room // x.dtype.itemsize)
        pending = tuple(axis for axis in pending if axis not in dims)
        x = _rechunked(x, chunking.with_whole(x.chunks, dims, pending, room // x.dtype.itemsize))
        real = halved in dims
        part = whole._replace(shape=spec.shape if real else spec.spectrum, dims=dims, real=real)
        if not pending:
            break
        x = _Pass(part, weight=form.weight * real).over(x)
        undo.append((part._replace(backward=True), x.chunks))
    if form.response is None:
        return _Pass(part, form.scale, form.weight * real).over(x)
    # A filter turns round in its last pass, and retraces the others.
    response = form.response.on_host().reshape(spec.response or ())
    x = _Pass(part, form.scale).over(x, np.asarray(response.conj()) if form.conjugate else response)
    for part, chunks in reversed(undo):
        x = _Pass(part).over(_rechunked(x, chunks))
    return x


def _rechunked(x: Array, chunks: chunking.Chunks) -> Array:
    # To keep its graph small, Dask would merge chunks up to 128 MiB on the way, even into a single one.
    # Only where there are many may it merge a few.
    merged = min(max(math.prod(x.numblocks) // 64, 1), 4)
    limit = merged * max(chunking.largest(x.chunks), 1) * x.dtype.itemsize
    # Under the query planner, Dask would pick its peer-to-peer method on a cluster, and has none yet.
    method = "tasks" if dask.config.get("array.query-planning", None) else None
    return x.rechunk(chunks, block_size_limit=limit, method=method)
