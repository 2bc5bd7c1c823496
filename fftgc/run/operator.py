"""A linear operator: an operation with its scale, its operands and its descriptor. A ``Plan`` wraps one."""

import math
from typing import Any

import numpy as np

from fftgc import untraced
from fftgc.arrays import adapt
from fftgc.arrays.adapter import Adapter, Array
from fftgc.errors import FFTError, OutOfMemoryError
from fftgc.layout import Layout
from fftgc.lifetime.descriptor import Descriptor
from fftgc.run import arguments
from fftgc.run.bound import result_order
from fftgc.run.job import Caller, Job
from fftgc.run.operands import NO_FACTORS, Constant, Factors, Operand
from fftgc.run.operation import Operation, composed
from fftgc.run.results import allocate
from fftgc.transform import headroom
from fftgc.transform.products import Multiply
from fftgc.transform.step import Signal


def _product(a: Any, b: Any) -> complex:
    """A tracer's symbolic number cannot meet a complex one, so that fixes its value."""
    if type(a) is complex or type(b) is complex:
        a, b = [each if type(each) is complex else float(each) for each in (a, b)]
    product: complex = a * b
    return product


class Operator:
    """Immutable. Without a descriptor it is a one-shot, and leaves its handles in the cache."""

    __slots__ = ("calls", "descriptor", "inplace", "op", "operands", "owner", "planned", "runs", "scale")

    def __init__(
        self,
        op: Operation,
        scale: complex = 1.0,
        operands: tuple[Operand, ...] = (),
        inplace: bool = False,
        descriptor: Descriptor | None = None,
        planned: Layout | None = None,
    ) -> None:
        """``scale`` is a float, unless the transform is complex-linear.

        There is an operand for each step that takes one. ``planned`` is the layout of the array that the plan
        was made for, if that is not simply C order and the plan's dtype.
        """
        self.op, self.scale, self.operands, self.inplace = op, scale, operands, inplace
        self.descriptor, self.planned = descriptor, planned
        self.owner = None if descriptor is None else descriptor._owner
        self.runs = op.for_complex_scale if type(scale) is complex else op
        self.calls = self.runs.calls

    def out_of_place(self) -> "Operator":
        return Operator(self.op, self.scale, self.operands, False, self.descriptor, self.planned)

    def but(self, op: Operation | None = None, operands: tuple[Operand, ...] | None = None) -> "Operator":
        """With another operation or other operands, and out of place. It shares the descriptor."""
        operands = self.operands if operands is None else operands
        return Operator(op or self.op, self.scale, operands, False, self.descriptor)

    def adjoint(self) -> "Operator":
        return self._reversed(self.op.adjoint, self.scale.conjugate())

    def inverse(self) -> "Operator":
        op, gain = self.op.inverse, self.op.transform.gain
        if self.scale == 0:
            raise ValueError("a plan scaled by 0 has no inverse")
        # Rounding must not leave the inverse of an inverse with a scale to apply.
        scale = 1.0 if self.scale == 1 / gain else 1 / _product(self.scale, gain)
        return self._reversed(op, scale)

    def _reversed(self, op: Operation, scale: complex) -> "Operator":
        """An operator on this one's results."""
        planned = self.planned and self._result_layout(self.planned)
        return Operator(op, scale, self.operands[::-1], self.inplace, self.descriptor, planned)

    def _result_layout(self, layout: Layout) -> Layout:
        shape, dtype = self.op.output
        return layout if self.inplace else Layout.dense(shape, dtype, result_order(layout, shape))

    def output_for(self, x: Array) -> Signal:
        return self.op.output

    def times(self, factor: complex) -> "Operator":
        op, scale = self.op, _product(self.scale, factor)
        if type(factor) is complex and not (op.input.is_complex and op.output.is_complex):
            raise TypeError("a plan with a real side takes only a real scale")
        if type(factor) is complex and not op.transform.is_complex_linear:
            return self._with_product(factor, self.scale)
        return Operator(op, scale, self.operands, self.inplace, self.descriptor, self.planned)

    def squared(self) -> "Operator":
        return Operator(self.op.squared, abs(self.scale), self.operands, False, self.descriptor, self.planned)

    def then(self, other: "Operator") -> "Operator":
        """This and then the other, with a descriptor of its own."""
        first, op, scale = self, composed(self.op, other.op), _product(self.scale, other.scale)
        if type(scale) is complex and not op.transform.is_complex_linear:
            first, other = (
                each._with_product(each.scale, 1.0) if type(each.scale) is complex else each
                for each in (self, other)
            )
            op, scale = composed(first.op, other.op), first.scale * other.scale
        least, most = op.safe_scales
        if not least <= abs(scale) <= most and 0 < abs(scale) < math.inf:
            step = headroom.taking_over(op.transform, scale)
            op = composed(first.op.of(first.op.transform.followed_by(step)), other.op)
            scale *= 2.0**-step.bits
        return Operator(
            op, scale, first.operands + other.operands, False, op.allocator.descriptor(), self.planned
        )

    def _with_product(self, factor: complex, scale: complex) -> "Operator":
        """For a complex factor, which does not commute with a real side as the scale must."""
        op, y = self.op, self.op.output
        if not factor:
            return Operator(op, 0.0, self.operands, self.inplace, self.descriptor, self.planned)
        op = op.of(op.transform.followed_by(Multiply((1,) * len(y.shape))))
        number = Constant.of_host(np.full((1,) * len(y.shape), factor, y.dtype))
        return Operator(op, scale, (*self.operands, number), self.inplace, self.descriptor, self.planned)

    @untraced.while_compiling
    def prepare_to_compile(self) -> None:
        """A method, since ``torch.compile`` can pass no other object to code that it really runs."""
        untraced.compiler.prepare(self)

    def __call__(self, x: Any, out: Any = None) -> Any:
        result = self.quickly(x, out)
        return self.carefully(x, out) if result is None else result

    def quickly(self, x: Any, out: Any) -> Array | None:
        """The result if a recent bound call knows such arrays; otherwise None, with nothing written."""
        if self.inplace and out is None:
            out = x
        if out is x or not self.inplace:
            for call in self.calls:
                if (result := call(x, out, self.scale, self.owner, self.operands)) is not None:
                    return result
        return None

    def carefully(self, x: Any, out: Any) -> Any:
        if self.inplace and out is not None and out is not x:
            raise ValueError("an in-place plan overwrites its input, and takes no other out")
        adapter, array = adapt(x)
        if adapter.intercept is not None:
            return adapter.intercept(self, x, out)
        result = self.run(adapter, array, self.check(adapter, x, array, out))
        return x if self.inplace else result if out is None else out

    def check(self, adapter: Adapter, given: Any, x: Array, given_out: Any) -> Array | None:
        """Refuse a bad call.

        ``x`` is ``given`` as the adapter takes it; returns the array to write to likewise.
        """
        op = self.op
        if self.inplace:
            arguments.check_overwritable(op.input, adapter, given, x)
        arguments.check_input(op.input, op.device, adapter, x)
        for each in self.operands:
            each.check()
        if self.inplace or given_out is None:
            return x if self.inplace else None
        out = arguments.checked_out(adapter, x, given_out, *op.output, "out")
        return x if given_out is given else out

    @untraced.untraced
    def run(self, adapter: Adapter, x: Array, out: Array | None) -> Array:
        """Finds or makes the bound call for arrays that have been checked, and launches it."""
        op, queue = self.runs, adapter.queue(x)
        with queue.current():
            if not op.output.nbytes:
                return allocate(op.allocator, adapter, *op.output, queue, x) if out is None else out
            if not queue.capture and adapter.is_askew(x):
                moved = allocate(op.allocator, adapter, x.shape, adapter.dtype(x), queue, x)
                adapter.copy(moved, x)
                return self.run(adapter, moved, out)
            if not queue.capture and out is not None and adapter.is_askew(out):
                adapter.copy(out, self.run(adapter, x, allocate(op.allocator, adapter, *op.output, queue, x)))
                return out
            factors = (
                Factors.find(op.transform, self.operands, adapter, x, queue) if self.operands else NO_FACTORS
            )
            src, dst = adapter.address(x), 0 if out is None else adapter.address(out)
            layout = adapter.layout(x, src)
            if out is None:
                result = Layout.dense(*op.output, result_order(layout, op.output.shape))
                job = op.job(layout, result, factors.layouts, "none", (), adapter)
            elif factors.clash(result := adapter.layout(out, dst), dst):
                if queue.capture:
                    raise FFTError(
                        "in a graph capture, out cannot overlap an array that the plan multiplies by"
                    )
                adapter.copy(out, self.run(adapter, x, None))
                return out
            else:
                overlap = layout.overlap(result, dst - src)
                apart = layout.axes_apart(result, dst - src) if overlap == "tangled" else ()
                job = op.job(layout, result, factors.layouts, overlap, apart, adapter)
            op.last_job = job
            bound, entry = op.bound(job, adapter)
            if bound.learn(x, out):
                op.try_first(entry)
            return bound.launch(x, out, src, dst, self.scale, self.owner, factors, queue)

    def dense_job(self, adapter: Adapter | None = None) -> Job:
        """For arrays without gaps, whose axes lie as those of the planned array do."""
        op, layouts = self.runs, []
        for source, shape in op.transform.sources.items() if self.operands else ():
            layouts.append(self.operands[source.operand].dense_layout(shape))
        return op.dense_job(self.planned and self.planned.order(), self.inplace, tuple(layouts), adapter)

    def planned_job(self, operands: tuple[Layout, ...] = ()) -> Job:
        """For a call without ``out`` on an array just like the planned one.

        ``operands`` stand in for any that it does not have yet.
        """
        op, layout = self.runs, self.planned or Layout.dense(*self.op.input)
        sources = op.transform.sources.items()
        operands = operands or tuple(
            [self.operands[source.operand].layout(shape) for source, shape in sources]
        )
        return op.job(layout, self._result_layout(layout), operands, "same" if self.inplace else "none")

    def prepare(self, adapter: Adapter, x: Array) -> None:
        """Commit the handle for ``dense_job``."""
        if adapter.lazy or adapter.is_abstract(x) or not self.op.output.nbytes:
            return
        queue, allocator = adapter.queue(x), self.op.allocator
        if allocator.store.pending and not queue.capture:
            allocator.drain()
        job = self.runs.last_job = self.dense_job(adapter)
        try:
            job.prepare(Caller(adapter, queue, self.owner))
        except OutOfMemoryError as error:
            if self.planned is None:
                raise
            raise self.planned_job().with_its_need(error, queue) from None
