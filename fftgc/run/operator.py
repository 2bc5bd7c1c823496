"""A linear operator: an operation with its scale, its operands and its descriptor. A ``Plan`` wraps one."""

import math
from typing import Any

import numpy as np

from fftgc.arrays import adapt
from fftgc.arrays.adapter import Adapter, Array
from fftgc.errors import FFTError
from fftgc.layout import Layout
from fftgc.lifetime.descriptor import Descriptor
from fftgc.planner.schedule import BY_COST
from fftgc.run import arguments
from fftgc.run.bound import result_order
from fftgc.run.job import Caller, Job
from fftgc.run.operands import Constant, Factors, Operand
from fftgc.run.operation import Operation, composed
from fftgc.run.requests import request_for
from fftgc.run.results import allocate
from fftgc.transform import headroom
from fftgc.transform.products import Multiply


class Operator:
    """Immutable. Without a descriptor it is a one-shot, and borrows its handles from the cache."""

    __slots__ = ("calls", "descriptor", "inplace", "lease", "op", "operands", "runs", "scale")

    def __init__(
        self,
        op: Operation,
        scale: complex = 1.0,
        operands: tuple[Operand, ...] = (),
        inplace: bool = False,
        descriptor: Descriptor | None = None,
    ) -> None:
        """``scale`` is a float, unless the transform is complex-linear.

        There is an operand for each step that takes one.
        """
        self.op, self.scale, self.operands, self.inplace, self.descriptor = (
            op,
            scale,
            operands,
            inplace,
            descriptor,
        )
        self.lease = None if descriptor is None else descriptor._lease
        self.runs = op if type(scale) is float else op.for_complex_scale
        self.calls = self.runs.calls

    def out_of_place(self) -> "Operator":
        return Operator(self.op, self.scale, self.operands, False, self.descriptor)

    def adjoint(self) -> "Operator":
        return Operator(
            self.op.adjoint, self.scale.conjugate(), self.operands[::-1], self.inplace, self.descriptor
        )

    def inverse(self) -> "Operator":
        op, gain = self.op.inverse, self.op.transform.gain
        if not self.scale:
            raise ValueError("a plan scaled by 0 has no inverse")
        # Rounding must not leave the inverse of an inverse with a scale to apply.
        scale = 1.0 if self.scale == 1 / gain else 1 / (self.scale * gain)
        return Operator(op, scale, self.operands[::-1], self.inplace, self.descriptor)

    def times(self, factor: complex) -> "Operator":
        op, scale = self.op, self.scale * factor
        if type(factor) is complex and not (op.input.is_complex and op.output.is_complex):
            raise TypeError("a plan with a real side takes only a real scale")
        if type(factor) is complex and not op.transform.is_complex_linear:
            return self._with_product(factor, self.scale)
        return Operator(op, scale, self.operands, self.inplace, self.descriptor)

    def squared(self) -> "Operator":
        return Operator(self.op.squared, float(abs(self.scale)), self.operands, False, self.descriptor)

    def then(self, other: "Operator") -> "Operator":
        """This and then the other, with a descriptor of its own."""
        first, op, scale = self, composed(self.op, other.op), self.scale * other.scale
        if type(scale) is not float and not op.transform.is_complex_linear:
            first, other = (
                each if type(each.scale) is float else each._with_product(each.scale, 1.0)
                for each in (self, other)
            )
            op, scale = composed(first.op, other.op), first.scale * other.scale
        least, most = op.safe_scales
        if not least <= abs(scale) <= most and 0 < abs(scale) < math.inf:
            step = headroom.taking_over(op.transform, scale)
            op = composed(first.op.of(first.op.transform.followed_by(step)), other.op)
            scale *= 2.0**-step.bits
        return Operator(op, scale, first.operands + other.operands, False, op.allocator.descriptor())

    def _with_product(self, factor: complex, scale: complex) -> "Operator":
        """For a complex factor, which does not commute with a real side as the scale must."""
        op, y = self.op, self.op.output
        if not factor:
            return Operator(op, 0.0, self.operands, self.inplace, self.descriptor)
        op = op.of(op.transform.followed_by(Multiply((1,) * len(y.shape))))
        number = Constant.of_host(np.full((1,) * len(y.shape), factor, y.dtype))
        return Operator(op, scale, (*self.operands, number), self.inplace, self.descriptor)

    def __call__(self, x: Any, out: Any = None) -> Any:
        result = self.quickly(x, x if self.inplace and out is None else out)
        return self.carefully(x, out) if result is None else result

    def quickly(self, x: Any, out: Any) -> Array | None:
        """The result if a recent bound call knows such arrays; otherwise None, with nothing written."""
        if out is x or not self.inplace:
            for call in self.calls:
                if (result := call(x, out, self.scale, self.lease, self.operands)) is not None:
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

    def run(self, adapter: Adapter, x: Array, out: Array | None) -> Array:
        """Finds or makes the bound call for arrays that have been checked, and launches it."""
        op, queue = self.runs, adapter.queue(x)
        with queue.current():
            if not op.output.nbytes:
                return allocate(op.allocator, adapter, *op.output, queue, x) if out is None else out
            factors = Factors.find(op.transform, self.operands, adapter, x, queue)
            src, dst = adapter.address(x), 0 if out is None else adapter.address(out)
            layout = adapter.layout(x, src)
            if out is None:
                result = Layout.dense(*op.output, result_order(layout, op.output.shape))
                job = op.job(layout, result, factors.layouts, "none")
            elif factors.clash(result := adapter.layout(out, dst), dst):
                if queue.capture:
                    raise FFTError(
                        "in a graph capture, out cannot overlap an array that the plan multiplies by"
                    )
                adapter.copy(out, self.run(adapter, x, None))
                return out
            else:
                job = op.job(layout, result, factors.layouts, layout.overlap(result, dst - src))
            bound = op.bound(job, adapter)
            if bound.learn(x, out):
                op.try_first(bound.entry)
            return bound.launch(x, out, src, dst, self.scale, self.lease, factors, queue)

    def dense_job(self, adapter: Adapter | None = None, x: Array = None) -> Job:
        """For arrays without gaps, whose axes lie as those of ``x`` do, or else in C order."""
        op = self.runs
        order = None
        if adapter is not None and not adapter.lazy and not adapter.is_c_ordered(x):
            order = arguments.layout_of(adapter, x).order()
        layouts = (
            tuple(
                [
                    self.operands[source.operand].dense_layout(shape)
                    for source, shape in op.transform.sources.items()
                ]
            )
            if self.operands
            else ()
        )
        return op.dense_job(order, self.inplace, layouts)

    def estimate(self, adapter: Adapter, x: Array) -> int:
        """The bytes that a call on dense arrays like ``x`` would need. Keeps none."""
        if not self.op.output.nbytes:
            return 0
        queue, job = adapter.queue(x), self.dense_job(adapter, x)
        request = request_for(job.problem, job.backend, BY_COST, queue, None)
        with queue.current():
            return request.program().estimate(request.schedule)

    def prepare(self, adapter: Adapter, x: Array) -> None:
        """Commit the handle for arrays like ``x``."""
        if adapter.lazy or not self.op.output.nbytes:
            return
        queue, allocator = adapter.queue(x), self.op.allocator
        if allocator.store.pending and not queue.capture:
            allocator.drain()
        job = self.runs.last_job = self.dense_job(adapter, x)
        job.prepare(Caller(adapter, queue, self.lease))
