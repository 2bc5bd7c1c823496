"""Transforms that torch can follow: autograd, ``torch.func``, and its tracers."""

import functools
from collections.abc import Iterator
from typing import Any, TypeGuard

import numpy as np
import torch

from fftgc.arrays import torch_state as state
from fftgc.arrays.adapter import Array
from fftgc.arrays.torch import NO_MEMORY, TO_TORCH, TorchAdapter
from fftgc.interop.torch_steps import in_torch_operations, multiplied, squared
from fftgc.run import arguments
from fftgc.run.operands import Held, Operand
from fftgc.run.operation import Operation, operation
from fftgc.run.operator import Operator
from fftgc.transform.chain import Transform
from fftgc.transform.maps import Gather, Square, Times
from fftgc.transform.products import Multiply
from fftgc.transform.step import Signal, Step
from fftgc.transform.views import Into

_HALVES = torch.float16, torch.bfloat16


class AutogradAdapter(TorchAdapter):
    def intercept(self, operator: Operator, x: Array, out: Any) -> Array:
        if state.is_compiling():  # torch.compile must not trace the rest, which works on addresses
            return torch.compiler.disable(self._call)(operator, x, out)
        return self._call(operator, x, out)

    def _call(self, operator: Operator, x: Array, out: Any) -> Array:
        if state.is_jit_tracing():
            raise TypeError("torch.jit.trace cannot record an fftgc transform")
        if operator.op.spec.keeps_half and x.dtype in _HALVES and operator.op.output.dtype == np.float32:
            return self._in_half_precision(operator, x, out)
        if operator.inplace:
            out = x
        if isinstance(out, torch.Tensor) or out is None:
            tensors = [x, *_held_tensors(operator)] + [out] * (out is not None)
            recorded = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
            # Under a mode that only watches, autograd gets its usual node, which checkpointing relies on.
            traced = state.is_tracing() and (not recorded or state.is_recording())
            if traced or any(map(state.must_see_steps, tensors)):
                result = self.visibly(operator, x, out)
                return result if out is None else out.copy_(result)
            if recorded or any(map(state.has_tangent, tensors)):
                return self._recorded(operator, x, out)
        return self.unrecorded(operator, x, out)

    def _in_half_precision(self, operator: Operator, x: Array, out: Any) -> Array:
        op = operator.op
        if out is not None:
            arguments.checked_out(self, x, out, op.output.shape, np.dtype(np.float16), "out")
            if out.dtype is not x.dtype:
                raise TypeError(f"out must have dtype {x.dtype}; got {out.dtype}")
        tensors = [x, *_held_tensors(operator)] + [out] * (out is not None)
        if x.is_cuda and _writes_once(op) and all(map(state.is_plain, tensors)):  # so the last pass can round
            operator.check(self, x, x, None)
            return self._written(operator, x, x.new_empty(op.output.shape) if out is None else out)
        single = operation(op.spec._replace(keeps_half=False))
        result = Operator(single, operator.scale, operator.operands, False, operator.descriptor)(x)
        return result.to(x.dtype) if out is None else out.copy_(result)

    def visibly(self, operator: Operator, x: Array, out: Any) -> Array:
        """A new result, made by torch's own operations. ``out`` is only checked."""
        operator.check(self, x, x, out)
        return in_torch_operations(operator, x)

    def _recorded(self, operator: Operator, x: Array, out: Any) -> Array:
        """Writing goes through ``copy_``, so that autograd applies its own rules for in-place changes."""
        operator.check(self, x, x, out)
        # torch notices if a tensor changes before the backward pass, but not if another kind of array does.
        operands = [each.copied({}) if _is_foreign(each) else each for each in operator.operands]
        operator = Operator(operator.op, operator.scale, tuple(operands), False, operator.descriptor)
        if _held_tensors(operator) or operator.op.transform.steps[-1:] == (Square(),):
            result = self._piecewise(operator, x)
        else:
            result = _Linear.apply(x, operator, self)
        return result if out is None else out.copy_(result)

    def _piecewise(self, operator: Operator, x: Array) -> Array:
        """torch itself multiplies by each held tensor and squares, so that it knows those derivatives."""
        operands, scale = list(operator.operands), operator.scale
        held = tuple(
            [isinstance(each, Held) and isinstance(each.original.array, torch.Tensor) for each in operands]
        )
        for piece, signal in _pieces(operator.op, held):
            if isinstance(piece, Operation):
                taken = [operands.pop(0) for step in piece.transform.steps if step.takes_operand]
                x, scale = (
                    _Linear.apply(x, Operator(piece, scale, tuple(taken), False, operator.descriptor), self),
                    1.0,
                )
                continue
            x = x.to(TO_TORCH[signal.dtype])
            x, scale = x if scale == 1 else x * scale, 1.0
            x = (
                multiplied(x, operands.pop(0).original.array, piece)
                if isinstance(piece, Times)
                else squared(x)
            )
        return x

    def unrecorded(self, operator: Operator, x: Array, out: Any) -> Array:
        target = operator.check(self, x, x, out)
        if target is None:
            return operator.run(self, self.readable(x), None)
        if state.is_pending(target):
            return target.copy_(self.unrecorded(operator.out_of_place(), x, None))
        return self._written(operator, x, target)

    def _written(self, operator: Operator, x: Array, target: Array) -> Array:
        if state.lacks_memory(target):
            raise TypeError(NO_MEMORY)
        if target.is_inference() and not torch.is_inference_mode_enabled():
            raise ValueError("an inference tensor can be written to only in inference mode")
        source = self.readable(x)
        operator.run(self, source, source if target is x else target.detach())
        torch.autograd.graph.increment_version(target)
        return target


@functools.lru_cache(maxsize=256)
def _writes_once(op: Operation) -> bool:
    """Whether no sum is ever kept in the result, where each of its terms would be rounded."""
    return not any(
        step.adds() if isinstance(step, Gather) else step.output(x).nbytes < x.nbytes
        for step, x in op.transform.primitives
        if isinstance(step, Gather | Into)
    )


def _is_foreign(operand: Operand) -> TypeGuard[Held]:
    return isinstance(operand, Held) and not isinstance(operand.original.array, torch.Tensor)


def _held_tensors(operator: Operator) -> list[Array]:
    arrays = [each.original.array for each in operator.operands if isinstance(each, Held)]
    return [array for array in arrays if isinstance(array, torch.Tensor)]


@functools.lru_cache(maxsize=256)
def _pieces(op: Operation, held: tuple[bool, ...]) -> list[tuple[Operation | Step, Signal]]:
    """The products with ``held`` operands, the square, and the operations between, with their inputs."""

    def opened(step: Step, x: Signal) -> Iterator[Step]:
        for each in step.expand(x) or ():
            yield from opened(each, x) if isinstance(each, Multiply) else [each]
            x = each.output(x)

    flags = iter(held)
    steps = [
        each
        for step, x in op.transform
        for each in (opened(step, x) if step.takes_operand and next(flags) else [step])
    ]
    pieces: list[tuple[Operation | Step, Signal]] = []
    chain = Transform(op.input, ())
    for step in [*steps, None]:
        if step is not None and not isinstance(step, Times | Square):
            chain = chain.followed_by(step)
            continue
        if chain.steps:
            pieces.append((operation(op.spec._replace(transform=chain, keeps_half=False)), chain.input))
        if step is not None:
            pieces.append((step, chain.output))
        chain = Transform(chain.output, ())
    return pieces


class _Linear(torch.autograd.Function):
    """The gradient of a linear operator is its adjoint, and its tangent is itself."""

    @staticmethod
    def forward(x: Array, operator: Operator, adapter: AutogradAdapter) -> Array:
        visible = state.is_tracing() or state.must_see_steps(
            x
        )  # torch.func's wrapper may have hidden a subclass
        result = None if visible else operator.quickly(x, None)
        if result is None:
            result = (adapter.visibly if visible else adapter.unrecorded)(operator, x, None)
        return result.detach()  # a permuted result is a view, which autograd would not let anyone change

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Array) -> None:
        x, ctx.operator, _ = inputs
        ctx.dtype = x.dtype

    @staticmethod
    def backward(ctx: Any, gradient: Array) -> tuple[Array, None, None]:
        result = ctx.operator.adjoint()(gradient)
        return (result if ctx.dtype.is_complex else torch.real(result)).to(ctx.dtype), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Array, *unused: None) -> Array:
        return ctx.operator(tangent)

    @staticmethod
    def vmap(
        info: Any, axes: tuple[Any, ...], x: Array, operator: Operator, adapter: AutogradAdapter
    ) -> tuple[Array, int]:
        shape, dtype = operator.op.output
        if not info.batch_size:
            return x.new_empty((0, *shape), dtype=TO_TORCH[dtype]), 0
        return torch.stack([operator(each) for each in x.unbind(axes[0])]), 0
