"""torch tensors on the CPU and on CUDA, without copies. ``fftgc/interop/torch/`` adds autograd."""

import functools
import importlib
import math
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch

from fftgc.arrays import torch_state as state
from fftgc.arrays.adapter import Adapter, Array, Find, Make, with_whole_scalars
from fftgc.arrays.torch_guards import Kind
from fftgc.compiled import shortcuts
from fftgc.contract import Queue
from fftgc.devices.threads import OpenMpQueue
from fftgc.layout import BFLOAT16, Layout, Shape
from fftgc.registry import load
from fftgc.transform.fourier import Conjugated
from fftgc.transform.frames import Coverage
from fftgc.transform.maps import Derivation

_NAMES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"
TO_TORCH = {np.dtype(name): getattr(torch, name) for name in _NAMES.split()}
TO_NUMPY = {theirs: ours for ours, theirs in TO_TORCH.items()}
TO_NUMPY[torch.bfloat16] = np.dtype(np.float16)  # NumPy lacks it, and both become single precision
_TO_STORED = {**TO_TORCH, BFLOAT16: torch.bfloat16}
NO_MEMORY = "fftgc takes dense tensors that have memory, and this one has none"
_CALLER_OF_A_PLANNER = 4  # frames up from a check of its arguments
_HOST_QUEUE = OpenMpQueue(torch.get_num_threads)


@functools.cache
def _cuda() -> Any:
    load("fftgc.devices.cuda:CudaQueue", "cuda")
    return importlib.import_module("fftgc.devices.cuda")


@functools.cache
def _find_ready() -> Any:
    return _cuda().ReadyQueues().find


def _strides_of(x: Array) -> list[int]:
    """In elements, and 0 along an axis of length 1, as in a layout."""
    return [0 if n == 1 else stride for n, stride in zip(x.shape, x.stride(), strict=True)]


class TorchAdapter(Adapter):
    thread_setting = staticmethod(torch.get_num_threads)
    if torch.version.cuda:
        gpu_access = torch.Tensor, torch._C._cuda_getCurrentRawStream

    def coerce(self, x: Any) -> Array:
        if not isinstance(x, torch.Tensor):
            raise TypeError(f"cannot transform a {type(x).__name__}; it is not a tensor")
        if type(x).__name__ == "MaskedTensor":
            raise TypeError(
                "a masked tensor has no transform; choose values for the gaps with x.to_tensor(0)"
            )
        return x

    def dtype(self, x: Array) -> np.dtype:
        if x.dtype not in TO_NUMPY:
            raise TypeError(f"cannot transform a tensor of {x.dtype}; convert it to single precision first")
        return TO_NUMPY[x.dtype]

    def device(self, x: Array) -> str:
        if x.is_nested:
            raise TypeError("a nested tensor has no single shape; transform its parts one by one")
        is_host = x.is_cpu or x.is_meta
        if x.layout is not torch.strided or not (is_host or (x.is_cuda and torch.version.cuda)):
            raise TypeError(f"fftgc takes dense tensors on the CPU or on CUDA; got {x.layout} on {x.device}")
        return "cpu" if is_host else f"cuda:{x.get_device()}"

    def signature(self, x: Array) -> Hashable:
        return x.is_nested or x.shape, x.dtype, x.device, x.layout

    def is_gpu_batch(self, x: Array) -> bool:
        return bool(x.is_cuda and x.ndim > 1 and not x.is_nested and not state.is_recording())

    def queue(self, x: Array) -> Queue:
        if self.device(x) == "cpu":
            return _HOST_QUEUE
        cuda, index = _cuda(), x.get_device()
        context = cuda.current_context(index) or cuda.primary_context(index)
        # A Stream object is slow to make, and would not keep an external stream alive.
        stream = torch._C._cuda_getCurrentRawStream(index)
        queue: Queue = cuda.CudaQueue(context, None, stream)
        return queue

    def share_scope(self, x: Array, other: Array) -> bool:
        is_dense = other.layout is torch.strided and not other.is_nested  # or else its queue is refused
        return (is_dense and x.device == other.device) or super().share_scope(x, other)

    def native_queue(self, x: Array) -> Any:
        with self.queue(x).current():
            return torch.cuda.current_stream(x.device) if x.is_cuda else None

    def locate(self, x: Array) -> tuple[Hashable, int]:
        if not state.is_plain(x) or not (address := state.address(x)):
            return None, 0
        return (x.shape, x.dtype, x.is_contiguous() or x.stride(), x.device), address

    def finder(self, layout: Layout, device: str) -> Find:
        """``locate`` and ``state.is_plain`` for one layout, in a fraction of their time."""
        shape, itemsize, alignment = layout.shape, layout.dtype.itemsize, self.alignment(layout.dtype)
        dtype, place = _TO_STORED[layout.dtype], torch.device(device)
        strides = [stride // itemsize for stride in layout.strides]
        kind = Kind()

        def find(x: Any) -> int | None:
            if type(x) not in state.PLAIN_TYPES or x.is_nested:
                return None
            if not (x.dtype is dtype and x.shape == shape and x.device == place and state.is_plain(x)):
                return None
            address = state.address(x)
            if not address or address % alignment or _strides_of(x) != strides:
                return None
            kind.admit(x)
            return address

        return shortcuts.tensor_finder(kind, itemsize, alignment, find) if shortcuts else find

    def ready(self, x: Array, device: str) -> Queue | None:
        if x.is_cpu:
            return _HOST_QUEUE
        queue: Queue | None = _find_ready()(torch._C._cuda_getCurrentRawStream(x.get_device()), device)
        return queue

    def claim(self, x: Array, out: Array) -> bool:
        if out.is_inference():
            return bool(torch.is_inference_mode_enabled())
        torch.autograd.graph.increment_version(out)
        return True

    def address(self, x: Array) -> int:
        return state.address(x)

    address_of_new = staticmethod(torch.Tensor.data_ptr)

    def strides(self, x: Array) -> Shape:
        return tuple(stride * x.element_size() for stride in x.stride())

    def is_c_ordered(self, x: Array) -> bool:
        return bool(x.is_contiguous())

    def stored_dtype(self, x: Array) -> np.dtype:
        return BFLOAT16 if x.dtype is torch.bfloat16 else self.dtype(x)

    def layout(self, x: Array, address: int) -> Layout:
        layout = super().layout(x, address)
        # A tracer's tensor has no address, and the check would fix its symbolic sizes.
        return with_whole_scalars(layout, address) if x.is_cuda and address else layout

    def readable(self, x: Array) -> Array:
        source = x.detach() if x.requires_grad else x
        if state.is_pending(source):
            source = source.resolve_conj().resolve_neg()
        if not state.lacks_memory(source):
            return source
        if not source._is_zerotensor():  # autograd's stand-in for zeros
            raise TypeError(NO_MEMORY)
        return torch.zeros(x.shape, dtype=x.dtype, device=x.device)

    def empty(self, shape: Shape, dtype: np.dtype, queue: Queue, like: Array = None) -> Array:
        try:
            return torch.empty(shape, dtype=TO_TORCH[dtype], device=queue.device)
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error):
                raise MemoryError(
                    f"torch could not allocate {math.prod(shape) * dtype.itemsize} bytes"
                ) from None
            raise

    def for_later(self) -> Any:
        return torch.inference_mode(False)  # autograd refuses to save an inference tensor

    def maker(self, shape: Shape, dtype: np.dtype, device: str) -> Make:
        """torch's compiled graphs allocate without its dispatcher, in a quarter of the time. So does this."""
        kind, _, number = device.partition(":")
        guards = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
        if (direct := getattr(guards, f"_empty_strided_{kind}", None)) is None:
            return functools.partial(torch.empty, shape, dtype=TO_TORCH[dtype], device=torch.device(device))
        strides = tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
        make = functools.partial(direct, shape, strides, TO_TORCH[dtype])
        if kind == "cpu" or torch.cuda.device_count() == 1:
            return make
        # That takes torch's current device, which need not be the current context's.
        index, current = int(number), torch._C._cuda_getDevice
        return lambda: make() if current() == index else None

    def owner(self, x: Array) -> object:
        return x.untyped_storage()

    def permute(self, x: Array, order: Shape) -> Array:
        return x.permute(order)

    def copy(self, dst: Array, src: Array) -> None:
        dst.copy_(src.detach())

    def roll(self, x: Array, shifts: Shape, axes: Shape) -> Array:
        return torch.roll(x, shifts, axes) if axes else x.clone()

    def is_parameter(self, x: Array) -> bool:
        return isinstance(x, torch.nn.Parameter)

    def is_nowhere(self, x: Array) -> bool:
        return bool(x.is_meta)

    def is_abstract(self, x: Array) -> bool:
        if type(x) in state.PLAIN_TYPES and state.is_unwatched():
            return bool(x.is_meta)
        return x.is_meta or state.is_opaque(x) or state.in_func_transform() or state.is_recording()

    def cloned(self, x: Array, dtype: np.dtype) -> Array:
        return x.detach().to(TO_TORCH[dtype], copy=True, memory_format=torch.contiguous_format)

    def derived(self, x: Array, derivation: Derivation) -> Array:
        if isinstance(derivation, Conjugated):
            return torch.conj_physical(x)
        assert isinstance(derivation, Coverage)
        samples, hop, length = derivation.samples, derivation.hop, x.numel()
        squares = x.double().square().reshape(length, 1).expand(length, (samples - length) // hop + 1)
        total = torch.nn.functional.fold(squares, (1, samples), (1, length), stride=(1, hop)).reshape(samples)
        return torch.where(total > 1 / torch.finfo(x.dtype).max, 1 / total, 0).to(x.dtype)

    def is_traced(self) -> bool:
        return state.has_mode()

    def detached(self, x: Array) -> Array:
        return x.detach()

    def has_derivative(self, x: Array) -> bool:
        return state.has_derivative(x)

    def check_constant(self, x: Array, name: str) -> None:
        if state.is_opaque(x) and not state.is_recording():
            raise TypeError(f"{name} must hold plain values; got a {type(x).__name__}")
        if self.has_derivative(x):
            warnings.warn(
                f"{name} is copied as a constant, so it will get no gradient. To train it, use plan_multiply "
                "or convolve; to silence this, pass it with detach()",
                stacklevel=_CALLER_OF_A_PLANNER,
            )

    def to_host(self, x: Array) -> np.ndarray:
        if state.is_recording() or state.is_opaque(x) or torch._C._functorch.is_functorch_wrapped_tensor(x):
            raise TypeError(
                "this needs the tensor's values in NumPy, where torch's tracers and transforms cannot follow"
            )
        return np.asarray((x.float() if x.dtype is torch.bfloat16 else x).numpy(force=True))

    def from_host(self, x: np.ndarray, queue: Queue) -> Array:
        try:
            return torch.from_numpy(x).to(queue.device)
        except torch.OutOfMemoryError:
            raise MemoryError(f"torch could not allocate {x.nbytes} bytes") from None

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
