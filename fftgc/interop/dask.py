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
from fftgc.arrays.adapter import Adapter, Array
from fftgc.contract import Queue
from fftgc.interop import chunking
from fftgc.layout import Shape
from fftgc.run import arguments
from fftgc.run.operands import Constant, Operand
from fftgc.run.operation import Spec, operation
from fftgc.run.operator import Operator
from fftgc.transform.chain import Transform
from fftgc.transform.fourier import Filter, Separable, forward
from fftgc.transform.maps import Elementwise
from fftgc.transform.moving import AlongAxis
from fftgc.transform.products import Multiply
from fftgc.transform.step import Signal, Step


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
        return _transformed(x, operator)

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

    def locate(self, x: Array) -> tuple[Hashable, int]:
        return None, 0

    def _no_memory(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("a Dask array has no memory to read or write until it is computed")

    address = ready = empty = from_host = _no_memory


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
    """A step for a chunk of any shape. Where it runs, it borrows a handle from that process's cache."""

    step: Step
    dtype: np.dtype  # of the signal that goes into it
    options: tuple[Any, ...]  # the backend, threads and effort
    scale: complex = 1.0

    def __dask_tokenize__(self) -> str:
        return repr(self)

    def __call__(self, chunk: Array, response: np.ndarray | None = None) -> Array:
        adapter, chunk = adapt(chunk)
        step = self.step if response is None else self.step.but(shape=response.shape)
        transform = Transform(Signal(tuple(chunk.shape), self.dtype), (step,))
        operands = () if response is None else (Constant.of_host(np.ascontiguousarray(response)),)
        return Operator(
            operation(Spec(transform, adapter.device(chunk), *self.options)), self.scale, operands
        )(chunk)

    def over(self, x: Array, whole: Shape, response: np.ndarray | None = None) -> Array:
        """This pass on every chunk of ``x``, in which the axes ``whole`` are whole."""
        result = self.step.output(Signal(x.shape, self.dtype))
        chunks = tuple((result.shape[axis],) if axis in whole else c for axis, c in enumerate(x.chunks))
        arrays = [x]
        if response is not None:
            # Each task receives only its own part of the response.
            parts = tuple(
                (n,) if n == 1 or axis in whole else x.chunks[axis] for axis, n in enumerate(response.shape)
            )
            arrays.append(da.from_array(response, parts, name=f"fftgc-response-{tokenize(response, parts)}"))
        axes = tuple(range(x.ndim))
        return da.blockwise(
            self,
            axes,
            *(each for array in arrays for each in (array, axes)),
            # With a whole name given, Dask's query planner overlooks the inputs.
            token=f"fftgc-{self.step.label(False).rpartition(' ')[2] or type(self.step).__name__.lower()}",
            adjust_chunks=dict(enumerate(chunks)),
            align_arrays=False,
            meta=np.empty_like(x._meta, dtype=result.dtype),
        )


def _transformed(x: Array, operator: Operator) -> Array:
    spec, transform = operator.op.spec, operator.op.transform
    for step in transform.steps:
        if not isinstance(step, Separable | Filter | AlongAxis | Elementwise):
            raise TypeError(
                "a plan that cuts frames, adds or sums over axes, or has a complex factor between real "
                "transforms "
                "does not support Dask arrays; compute the array first, or apply the plan with map_blocks"
            )
    # Dask runs one task on each of its threads, so a task that started more would only compete with them.
    threads = spec.threads or (1 if math.prod(x.numblocks) > 1 else None)
    graph, operands = _Graph(x, (spec.backend, threads, spec.effort)), iter(operator.operands)
    scaled = next((i for i, step in enumerate(transform.steps) if isinstance(step, Separable | Filter)), None)
    if scaled is None:
        graph.x = x.astype(transform.input.dtype) * operator.scale
    for i, (step, signal) in enumerate(transform):
        scale = operator.scale if i == scaled else 1.0
        if isinstance(step, Filter):
            graph.filter(step, signal, scale, next(operands))
        elif isinstance(step, Multiply):
            graph.multiply(step, signal, next(operands))
        elif isinstance(step, Separable):
            graph.transform(step, signal, scale)
        else:
            whole = tuple(step.touches(signal))
            graph.make_whole(whole, ())
            graph.run(step, signal.dtype, whole)
    return graph.x


class _Graph:
    """A lazy array that is being transformed step by step."""

    def __init__(self, x: Array, options: tuple[Any, ...]) -> None:
        self.x, self.options = x, options
        self.room = 0  # bytes in the largest chunk so far

    def _elements(self) -> int:
        self.room = max(self.room, chunking.largest(self.x.chunks) * self.x.dtype.itemsize)
        return int(self.room // self.x.dtype.itemsize)

    def make_whole(self, dims: Shape, later: Shape) -> None:
        if dims:
            self.x = _rechunked(self.x, chunking.with_whole(self.x.chunks, dims, later, self._elements()))

    def run(
        self, step: Step, dtype: np.dtype, whole: Shape, scale: complex = 1.0, response: Any = None
    ) -> None:
        self.x = _Pass(step, dtype, self.options, scale).over(self.x, whole, response)

    def all_but_last(
        self, step: Separable, signal: Signal
    ) -> tuple[Separable, Signal, list[tuple[Step, Signal, chunking.Chunks]]]:
        """Transform along all dims but some, and make those whole.

        Returns the part that is left, the signal that goes into it, and how to retrace each part that was
        run.
        """
        pending = step.dims
        undo: list[tuple[Step, Signal, chunking.Chunks]] = []
        while True:
            dims = chunking.next_dims(self.x.chunks, pending, *step.sequence(), self._elements())
            pending = tuple(axis for axis in pending if axis not in dims)
            self.make_whole(dims, pending)
            part = step.over(dims)
            if not pending:
                return part, signal, undo
            self.run(part, signal.dtype, dims)
            undo.append((part.inverse(signal), signal := part.output(signal), self.x.chunks))

    def transform(self, step: Separable, signal: Signal, scale: complex) -> None:
        last, signal, _ = self.all_but_last(step, signal)
        self.run(last, signal.dtype, last.dims, scale)

    def filter(self, step: Filter, signal: Signal, scale: complex, operand: Operand) -> None:
        """It turns round in its last pass, and retraces the others."""
        last, signal, undo = self.all_but_last(forward(signal, step.dims), signal)
        response = operand.on_host().reshape(step.shape)
        self.run(
            Filter(last.dims, step.shape),
            signal.dtype,
            last.dims,
            scale,
            np.asarray(response.conj()) if step.conjugate else response,
        )
        for part, given, chunks in reversed(undo):
            self.x = _rechunked(self.x, chunks)
            self.run(part, given.dtype, tuple(part.touches(given)))

    def multiply(self, step: Multiply, signal: Signal, operand: Operand) -> None:
        """By the values that the operand has now, unless it is lazy too."""
        w, source, _ = operand.original
        if not source.lazy:
            adapter, chunk = adapt(self.x._meta)
            w = da.from_array(
                adapter.from_host(np.array(operand.on_host()), adapter.queue(chunk)), -1, asarray=False
            )
        w = w.reshape(step.shape).astype(signal.as_complex(w.dtype.kind == "c").dtype)
        w, x = w.conj() if step.conjugate else w, self.x.astype(signal.dtype)
        self.x = x / w if step.divide else x * w


def _rechunked(x: Array, chunks: chunking.Chunks) -> Array:
    # To keep its graph small, Dask would merge chunks up to 128 MiB on the way, even into a single one.
    # Only where there are many may it merge a few.
    merged = min(max(math.prod(x.numblocks) // 64, 1), 4)
    limit = merged * max(chunking.largest(x.chunks), 1) * x.dtype.itemsize
    # Under the query planner, Dask would pick its peer-to-peer method on a cluster, and has none yet.
    method = "tasks" if dask.config.get("array.query-planning", None) else None
    return x.rechunk(chunks, block_size_limit=limit, method=method)
