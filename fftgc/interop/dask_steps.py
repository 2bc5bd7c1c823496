"""Applies each kind of step to a Dask array, as passes over its chunks with rechunks between them."""

import dataclasses
import functools
import math

import dask.array as da
import numpy as np

from fftgc.arrays.adapter import Array
from fftgc.interop import chunking, dask_frames, dask_lines
from fftgc.interop.dask_chunks import Chunked
from fftgc.run.operands import Operand
from fftgc.run.operator import Operator
from fftgc.transform.cosine import Cosine, Twiddles
from fftgc.transform.fourier import Filter, Fourier, RealFourier, Separable, forward
from fftgc.transform.frames import WindowedFrames
from fftgc.transform.maps import Elementwise, Gather, Times
from fftgc.transform.moving import AlongAxis
from fftgc.transform.overlap_save import OverlapSave
from fftgc.transform.products import Multiply, Stretch, Sum
from fftgc.transform.step import Step


def transformed(x: Array, operator: Operator) -> Array:
    spec, transform = operator.op.spec, operator.op.transform
    if not all(signal.nbytes for signal in transform.signals):
        return da.zeros_like(x, transform.output.dtype, shape=transform.output.shape, chunks="auto")
    # Dask runs one task on each of its threads, so a task that started more would only compete with them.
    threads = spec.threads or (1 if math.prod(x.numblocks) > 1 else None)
    chunked = Chunked(x, transform.input.dtype, (spec.backend, threads, spec.effort), operator.scale)
    chunked.rechunk(tuple([tuple(filter(None, pieces)) for pieces in x.chunks]))  # without empty ones
    operands = iter(operator.operands)
    for step in transform.steps:
        _apply(chunked, step, _array_of(next(operands), step) if step.takes_operand else None)
    return chunked.result()


def _array_of(operand: Operand, step: Step) -> Array:
    """The values that it has now, unless it is lazy too."""
    operand.check()
    array, adapter, _ = operand.original
    return array if adapter.lazy else operand.on_host().reshape(getattr(step, "shape", -1))


def _apply(chunked: Chunked, step: Step, operand: Array = None) -> None:
    match step:
        case Separable():
            _transform(chunked, step)
        case Filter():
            _filter(chunked, step, operand)
        case OverlapSave():
            dask_frames.overlap_save(chunked, step, operand)
        case WindowedFrames():
            dask_frames.windowed(chunked, step, operand)
        case Multiply():
            chunked.run(step, factors=operand)
        case Elementwise():
            chunked.run(step)
        case AlongAxis():
            _expand(chunked, step)
        case Gather():
            chunked.gather(step)
        case Times(factors=Twiddles() as table):  # of a long cosine transform
            axis = step.shape.index(table.length)
            dask_lines.multiply_by_table(chunked, axis, functools.partial(_twiddles, table))
        case Stretch():
            chunked.stretch(step.shape)
        case Sum():
            added = chunked.x.ndim - len(step.shape)
            axes = *range(added), *[added + axis for axis, n in enumerate(step.shape) if n == 1]
            chunked.x = chunked.x.astype(chunked.dtype).sum(axes, keepdims=True)[(0,) * added]
        case _:
            raise TypeError(f"the step {type(step).__name__} does not support Dask arrays")


def _expand(chunked: Chunked, step: Step) -> None:
    for simpler in step.expand(chunked.signal) or ():
        _apply(chunked, simpler)


def _twiddles(table: Twiddles, start: int, stop: int) -> np.ndarray:
    return dataclasses.replace(table, length=stop - start, first=table.first + start * table.step).values()


def _transform(chunked: Chunked, step: Separable) -> None:
    """Each long axis is taken by itself, and the others together."""
    long = [(axis,) for axis in step.dims if chunked.is_long(chunked.x.shape[axis])]
    if not long:
        chunked.run(_all_but_last(chunked, step)[0])
        return
    first, last = step.sequence()
    parts = filter(None, [*long, tuple([axis for axis in step.dims if (axis,) not in long])])
    for dims in sorted(parts, key=lambda dims: (first not in dims, last in dims)):
        (_transform_long if dims in long else _transform)(chunked, step.over(dims))


def _transform_long(chunked: Chunked, step: Separable) -> None:
    if isinstance(step, Cosine) and chunked.signal.is_complex:
        x, dtype = chunked.x.astype(chunked.dtype), chunked.signal.as_complex(False).dtype
        real, imaginary = (Chunked(part, dtype, chunked.options) for part in (x.real, x.imag))
        _expand(real, step)
        _expand(imaginary, step)
        chunked.x = real.x
        chunked.map("complex", _of_parts, real.x.chunks, (imaginary.x, tuple(range(x.ndim))))
    elif isinstance(step, Fourier | RealFourier) and step.expand(chunked.signal) is None:
        dask_lines.transform(chunked, step)
    else:
        _expand(chunked, step)


def _of_parts(real: Array, imaginary: Array) -> Array:
    result = real.astype(np.promote_types(real.dtype, np.complex64))
    result.imag = imaginary
    return result


def _all_but_last(chunked: Chunked, step: Separable) -> tuple[Separable, list[tuple[Step, chunking.Chunks]]]:
    """Transform along all dims but some, and make those whole.

    Returns the part that is left, and how to retrace each part that was run.
    """
    pending = step.dims
    undo: list[tuple[Step, chunking.Chunks]] = []
    while True:
        dims = chunking.next_dims(chunked.x.chunks, pending, *step.sequence(), chunked.room())
        pending = tuple(axis for axis in pending if axis not in dims)
        chunked.make_whole(dims, pending)
        part = step.over(dims)
        if not pending:
            return part, undo
        inverse = part.inverse(chunked.signal)
        chunked.run(part)
        undo.append((inverse, chunked.x.chunks))


def _filter(chunked: Chunked, step: Filter, response: Array) -> None:
    """Unless an axis is long, it turns round in its last pass, and retraces the others."""
    signal = chunked.signal
    there = forward(signal, step.dims)
    if any(chunked.is_long(signal.shape[axis]) for axis in step.dims):
        _apply(chunked, there)
        chunked.run(Multiply(step.shape, step.conjugate), factors=response)
        _apply(chunked, there.inverse(signal))
        return
    last, undo = _all_but_last(chunked, there)
    chunked.run(step.but(dims=last.dims), factors=response)
    for part, chunks in reversed(undo):
        chunked.rechunk(chunks)
        chunked.run(part)
