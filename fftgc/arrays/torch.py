"""torch tensors on the CPU and on CUDA, without copies and with autograd."""

import functools
import importlib
import math
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch

from fftgc.arrays.adapter import Adapter, Array, Expected, Shape
from fftgc.arrays.host import HOST_QUEUE
from fftgc.arrays.torch_tracing import (
    in_torch_operations,
    is_opaque,
    is_recording,
    is_tracing,
    must_see_steps,
)
from fftgc.backend import Queue, load

_NAMES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"
TO_TORCH = {np.dtype(name): getattr(torch, name) for name in _NAMES.split()}
_TO_NUMPY = {theirs: ours for ours, theirs in TO_TORCH.items()}
_TO_NUMPY[torch.bfloat16] = np.dtype(np.float16)  # NumPy lacks it, and both become single precision
_NO_MEMORY = "fftgc takes dense tensors that have memory, and this one has none"
_CALLER_OF_A_PLANNER = 5  # frames up from a check of its arguments

_in_func_transform, _tracing_state = torch._C._are_functorch_transforms_active, torch._C._get_tracing_state
_is_compiling = torch.compiler.is_dynamo_compiling


@functools.cache
def _cuda() -> Any:
    load("fftgc.arrays.cuda:CudaQueue", "cuda")
    return importlib.import_module("fftgc.arrays.cuda")


def _is_pending(x: Array) -> bool:
    """Whether the tensor's memory still lacks a lazy conjugation or negation."""
    return bool(x.is_conj() or x.is_neg())


def _address(x: Array) -> int:
    """0 for a tensor that has no memory, as under ``torch.func``. It can still be planned for and checked."""
    try:
        return 0 if type(x) is not torch.Tensor and is_opaque(x) else int(x.data_ptr())
    except RuntimeError:
        return 0


class _Memory:
    """Shows a dense tensor to NumPy. ``x.numpy()`` would forbid resizing it ever after."""

    def __init__(self, x: Array) -> None:
        self.tensor = x
        self.__array_interface__ = {
            "shape": tuple(x.shape),
            "typestr": _TO_NUMPY[x.dtype].str,
            "data": (x.data_ptr(), False),
            "version": 3,
        }


class TorchAdapter(Adapter):
    slab = 1 << 26

    def coerce(self, x: Any) -> Array:
        if not isinstance(x, torch.Tensor):
            raise TypeError(f"cannot transform a {type(x).__name__}; it is not a tensor")
        if type(x).__name__ == "MaskedTensor":
            raise TypeError(
                "a masked tensor has no transform; choose values for the gaps with x.to_tensor(0)"
            )
        return x

    @staticmethod
    def view(x: Array) -> Any:
        return x.data_ptr() if x.is_cuda else np.asarray(_Memory(x))

    def dtype(self, x: Array) -> np.dtype:
        if x.dtype not in _TO_NUMPY:
            raise TypeError(f"cannot transform a tensor of {x.dtype}; convert it to single precision first")
        return _TO_NUMPY[x.dtype]

    def device(self, x: Array) -> str:
        if x.is_nested:
            raise TypeError("a nested tensor has no single shape; transform its parts one by one")
        if x.layout is not torch.strided or not (x.is_cpu or (x.is_cuda and torch.version.cuda)):
            raise TypeError(f"fftgc takes dense tensors on the CPU or on CUDA; got {x.layout} on {x.device}")
        return "cpu" if x.is_cpu else f"cuda:{x.get_device()}"

    def signature(self, x: Array) -> Hashable:
        if type(x) is not torch.Tensor and not x.is_nested and not all(type(n) is int for n in x.shape):
            raise TypeError(f"fftgc needs fixed sizes, and this tensor's are symbolic: {tuple(x.shape)}")
        return x.is_nested or x.shape, x.dtype, x.device, x.layout

    def queue(self, x: Array) -> Queue:
        if self.device(x) == "cpu":
            return HOST_QUEUE
        cuda, index = _cuda(), x.get_device()
        context = cuda.current_context(index) or cuda.primary_context(index)
        # A Stream object is slow to make, and would not keep an external stream alive.
        stream = torch._C._cuda_getCurrentRawStream(index)
        queue: Queue = cuda.CudaQueue(context, None, stream)
        return queue

    def native_queue(self, x: Array) -> Any:
        with self.queue(x).current():
            return torch.cuda.current_stream(x.device) if x.is_cuda else None

    def match(self, expected: Expected, x: Array, out: Array | None) -> Queue | None:
        if not self._fits(x, expected.shape, expected.dtype, expected):
            return None
        if out is not None:
            if not self._fits(out, expected.output_shape, expected.output_dtype, expected):
                return None
            if out is not x and -expected.output_bytes < _address(out) - _address(x) < expected.input_bytes:
                return None
        return self.queue(x) if x.is_cpu or _cuda().current_context(x.get_device()) else None

    def _fits(self, x: Any, shape: Shape, dtype: np.dtype, expected: Expected) -> bool:
        return (
            isinstance(x, torch.Tensor)
            and self.device(x) == expected.device
            and x.shape == shape
            and x.dtype is TO_TORCH[dtype]
            and x.is_contiguous()
            and not _address(x) % expected.complex_dtype.itemsize
        )

    def layout(self, x: Array) -> tuple[int, Shape]:
        return _address(x), tuple(stride * x.element_size() for stride in x.stride())

    def empty(self, shape: Shape, dtype: np.dtype, queue: Queue, like: Array = None) -> Array:
        if _in_func_transform():
            raise TypeError("make filters and measured plans outside torch.func's transforms")
        try:
            array = torch.empty(shape, dtype=TO_TORCH[dtype], device=queue.device)
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error):
                raise MemoryError(
                    f"torch could not allocate {math.prod(shape) * dtype.itemsize} bytes"
                ) from None
            raise
        if is_opaque(array):
            raise TypeError(
                "a filter keeps real values, so make it outside torch's fake and functional modes"
            )
        return array

    def result(self, expected: Expected, queue: Queue, like: Array) -> Array:
        try:
            return torch.empty(
                expected.output_shape, dtype=TO_TORCH[expected.output_dtype], device=like.device
            )
        except RuntimeError:
            return super().result(expected, queue, like)

    def owner(self, x: Array) -> object:
        return x.untyped_storage()

    def permute(self, x: Array, order: Shape) -> Array:
        return x.permute(order)

    def copy(self, dst: Array, src: Array) -> None:
        dst.copy_(src.detach())

    def roll(self, x: Array, shifts: Shape, axes: Shape) -> Array:
        return torch.roll(x, shifts, axes) if axes else x.clone()

    def is_traced(self) -> bool:
        return is_tracing()

    def has_derivative(self, x: Array) -> bool:
        return bool(x.requires_grad and torch.is_grad_enabled()) or _has_dual_part(x)

    def check_constant(self, x: Array, name: str) -> None:
        if is_opaque(x):
            raise TypeError(f"{name} must hold plain values; got a {type(x).__name__}")
        if self.has_derivative(x):
            warnings.warn(
                f"{name} is copied as a constant, so it will get no gradient. To train it, multiply between "
                "a transform and its inverse; to silence this, pass it with detach()",
                stacklevel=_CALLER_OF_A_PLANNER,
            )

    def to_host(self, x: Array) -> np.ndarray:
        if is_recording() or is_opaque(x) or torch._C._functorch.is_functorch_wrapped_tensor(x):
            raise TypeError(
                "this needs the tensor's values in NumPy, where torch's tracers and transforms cannot follow"
            )
        return np.asarray((x.float() if x.dtype is torch.bfloat16 else x).numpy(force=True))

    def from_host(self, x: np.ndarray, queue: Queue) -> Array:
        return torch.from_numpy(x).to(queue.device)

    def keep(self, x: Array, home: Any, queue: Any) -> None:
        if x.is_cuda and queue.stream != home.stream and not queue.capture:
            x.record_stream(torch.cuda.ExternalStream(queue.stream, x.device))

    def continue_on(self, native: Any, x: Array) -> Array:
        if self.device(x) == "cpu":
            return super().continue_on(native, x)
        if not isinstance(native, torch.cuda.Stream) or native.device != x.device:
            raise TypeError(f"this tensor continues on a torch.cuda.Stream of {x.device}; got {native!r}")
        with self.queue(x).current():
            native.wait_stream(torch.cuda.current_stream(x.device))
            x.record_stream(native)
        return x

    def intercept(self, plan: Any, x: Array, out: Any) -> Array:
        if _is_compiling():  # torch.compile must not trace the rest, which works on addresses
            return torch.compiler.disable(self._call)(plan, x, out)
        return self._call(plan, x, out)

    def _call(self, plan: Any, x: Array, out: Any) -> Array:
        if _tracing_state():
            raise TypeError("torch.jit.trace cannot record an fftgc transform")
        if plan.inplace:
            out = x
        if isinstance(out, torch.Tensor) or out is None:
            recorded = (
                x.requires_grad or (out is not None and out.requires_grad)
            ) and torch.is_grad_enabled()
            # Under a mode that only watches, autograd gets its usual node, which checkpointing relies on.
            traced = is_tracing() and (not recorded or is_recording())
            if traced or must_see_steps(x) or (out is not None and must_see_steps(out)):
                result = self.visibly(plan, x, out)
                return result if out is None else out.copy_(result)
            if recorded or _has_tangent(x) or (out is not None and _has_tangent(out)):
                return self._recorded(plan, x, out)
        return self.unrecorded(plan, x, out)

    def visibly(self, plan: Any, x: Array, out: Any) -> Array:
        """A new result, made by torch's own operations. ``out`` is only checked."""
        plan._check(self, x, x, out)
        return in_torch_operations(plan, x, TO_TORCH[plan.dtype])

    def _recorded(self, plan: Any, x: Array, out: Any) -> Array:
        """Writing goes through ``copy_``, so that autograd applies its own rules for in-place changes."""
        if out is not None:
            plan._check(self, x, x, out)
        result = _Transform.apply(x, plan._out_of_place(), self)
        return result if out is None else out.copy_(result)

    def unrecorded(self, plan: Any, x: Array, out: Any) -> Array:
        if isinstance(out, torch.Tensor) and _is_pending(out):
            plan._check(self, x, x, out)
            return out.copy_(self.unrecorded(plan._out_of_place(), x, None))
        source = x.detach() if x.requires_grad else x
        if _is_pending(source):
            source = source.resolve_conj().resolve_neg()
        if _lacks_memory(source):
            if not source._is_zerotensor():  # autograd's stand-in for zeros
                raise TypeError(_NO_MEMORY)
            source = torch.zeros(x.shape, dtype=x.dtype, device=x.device)
        if not isinstance(out, torch.Tensor):
            return plan._apply(self, source, source, out)
        if _lacks_memory(out):
            raise TypeError(_NO_MEMORY)
        if out.is_inference() and not torch.is_inference_mode_enabled():
            raise ValueError("an inference tensor can be written to only in inference mode")
        plan._apply(self, source, source, source if out is x else out.detach())
        torch.autograd.graph.increment_version(out)
        return out


def is_plain(x: Any) -> bool:
    """Whether ``x`` is a dense tensor whose memory holds its values, and which no derivative is following."""
    return (
        type(x) is torch.Tensor
        and not _is_compiling()
        and x.layout is torch.strided
        and not (x.requires_grad or x.is_nested or _is_pending(x) or _has_tangent(x))
        and not (_tracing_state() or is_tracing())
    )


def _lacks_memory(x: Array) -> bool:
    return not _address(x) and x.numel() > 0


def _has_dual_part(x: Array) -> bool:
    forward = torch.autograd.forward_ad
    return bool(forward._current_level >= 0 and forward.unpack_dual(x).tangent is not None)


def _has_tangent(x: Array) -> bool:
    """Whether forward-mode differentiation or a ``torch.func`` transform may be following ``x``."""
    if torch._C._functorch.is_legacy_batchedtensor(x):
        raise TypeError("torch.autograd's vectorize=True cannot batch an fftgc transform; use torch.func")
    wrapped = _in_func_transform() or torch._C._functorch.is_functorch_wrapped_tensor(x)
    return bool(wrapped) or _has_dual_part(x)


class _Transform(torch.autograd.Function):
    """A plan is linear, so its gradient is its adjoint and its tangent is itself."""

    @staticmethod
    def forward(x: Array, plan: Any, adapter: TorchAdapter) -> Array:
        visible = is_tracing() or must_see_steps(x)  # torch.func's wrapper may have hidden a subclass
        result = (adapter.visibly if visible else adapter.unrecorded)(plan, x, None)
        return result.detach()  # a permuted result is a view, which autograd would not let anyone change

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Array) -> None:
        x, ctx.plan, _ = inputs
        ctx.dtype = x.dtype

    @staticmethod
    def backward(ctx: Any, gradient: Array) -> tuple[Array, None, None]:
        result = ctx.plan.H(gradient)
        return (result if ctx.dtype.is_complex else torch.real(result)).to(ctx.dtype), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Array, *unused: None) -> Array:
        return ctx.plan(tangent)

    @staticmethod
    def vmap(
        info: Any, axes: tuple[Any, ...], x: Array, plan: Any, adapter: TorchAdapter
    ) -> tuple[Array, int]:
        if not info.batch_size:
            return x.new_empty((0, *plan.output_shape), dtype=TO_TORCH[plan.output_dtype]), 0
        return torch.stack([plan(each) for each in x.unbind(axes[0])]), 0
