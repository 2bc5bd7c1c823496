"""Stands in for the driver, cuFFT and CuPy, so that the compiled launcher can be tested on any machine.

Its arrays are in the host's memory, and each schedule is one "kernel", which computes with NumPy.
"""

import contextlib
import ctypes
import struct
import weakref
from ctypes import CFUNCTYPE, POINTER, c_int, c_uint, c_uint64, c_void_p
from types import SimpleNamespace
from unittest import mock

import numpy as np

import fake
from fftgc import contract, registry
from fftgc.arrays import adapter
from fftgc.errors import BackendError
from fftgc_cufft.calls import KernelCall
from support import missing

OUT_OF_MEMORY = 2
_SIGNATURES = {
    "cuLaunchKernel": (c_uint64, *[c_uint] * 7, c_uint64, POINTER(c_void_p), c_void_p),
    "cuCtxGetId": (c_uint64, POINTER(c_uint64)),
    "cuStreamIsCapturing": (c_uint64, POINTER(c_int)),
    "cufftSetStream": (c_int, c_uint64),
    "cufftSetWorkArea": (c_int, c_uint64),
    "cufftXtExec": (c_int, c_uint64, c_uint64, c_int),
}


def launcher_module():
    try:
        from fftgc_cufft import _launcher
    except ImportError as error:
        missing("launcher", str(error))
    return _launcher


def failure(name, status):
    return MemoryError(name) if status == OUT_OF_MEMORY else BackendError(name, status)


class Driver:
    """Logs each call, and then returns the status that ``hook`` gives for it."""

    def __init__(self, **other_addresses):
        self.log, self.kernels = [], {}
        self.context, self.stream, self.captured = 1, 0, set()
        self.argument_bytes = 64
        self.hook = lambda name: 0
        self._callbacks = {
            name: CFUNCTYPE(c_int, *types)(getattr(self, name)) for name, types in _SIGNATURES.items()
        }
        addresses = {name: ctypes.cast(each, c_void_p).value for name, each in self._callbacks.items()}
        self.launcher = launcher_module().Launcher({**addresses, **other_addresses}, failure)

    def _logged(self, name, *args):
        self.log.append((name, *args))
        return self.hook(name) or 0

    def cuLaunchKernel(self, function, blocks, y, z, threads, ty, tz, shared, stream, parameters, extra):
        if (y, z, ty, tz, extra) != (1, 1, 1, 1, None):
            return 1
        arguments = ctypes.string_at(parameters[0], self.argument_bytes)
        status = self._logged("launch", function, blocks, threads, shared, stream, arguments)
        if not status and function in self.kernels:
            self.kernels[function](arguments)
        return status

    def cuCtxGetId(self, context, found):
        found[0] = self.context
        return 0 if self.context else 201

    def cuStreamIsCapturing(self, stream, status):
        status[0] = stream in self.captured
        return 0

    def cufftSetStream(self, plan, stream):
        return self._logged("set_stream", plan, stream)

    def cufftSetWorkArea(self, plan, area):
        return self._logged("set_work_area", plan, area)

    def cufftXtExec(self, plan, src, dst, direction):
        return self._logged("exec", plan, src, dst, direction)


gpu = None  # the fake device in use, with its ``driver``


class Array:
    """Has the attributes of a CuPy array."""

    def __init__(self, values):
        self.values, self.device_id = values, int(gpu.name.partition(":")[2])

    def __getattr__(self, name):
        return getattr(self.values, name)

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return Array(self.values[index])

    def transpose(self, *order):
        return Array(self.values.transpose(*order))

    @property
    def data(self):
        return SimpleNamespace(ptr=self.values.ctypes.data, device_id=self.device_id)

    def data_ptr(self):
        return self.values.ctypes.data

    @property
    def _c_contiguous(self):
        return self.values.flags.c_contiguous


class Queue(contract.Queue):
    def __init__(self):
        driver = gpu.driver
        super().__init__(gpu.name, driver.context or 1)
        self.stream = driver.stream
        self.capture = "graph" if driver.stream in driver.captured else None


class Adapter(adapter.Adapter):
    gpu_access = Array, lambda index: SimpleNamespace(ptr=gpu.driver.stream)

    def dtype(self, x):
        return x.dtype

    def device(self, x):
        return f"fake:{x.device_id}"

    def queue(self, x):
        return Queue()

    def locate(self, x):
        return (x.shape, x.dtype, x.strides, x.device_id), x.data.ptr

    def ready(self, x, device):
        queue = Queue()
        return queue if gpu.driver.context and not queue.capture else None

    def address(self, x):
        return x.data.ptr

    def empty(self, shape, dtype, queue, like=None):
        gpu.enter("allocate")
        return Array(np.empty(shape, dtype))

    def maker(self, shape, dtype, device):
        return lambda: self.empty(shape, dtype, None)

    def copy(self, dst, src):
        dst.values[...] = src.values

    def to_host(self, x):
        return x.values

    def from_host(self, x, queue):
        return Array(x)

    def keep(self, x, home, queue):
        if home.stream != queue.stream:
            gpu.enter("keep")


class Program(fake.Program):
    def bind(self, schedule):
        run, driver, program = super().bind(schedule), gpu.driver, weakref.proxy(self)
        buffers = {
            view.buffer
            for step in schedule.passes
            for side in filter(None, (step.load, step.store))
            for view in [each.view for each in side.maps if isinstance(each, contract.Factor)]
        }
        count = max([each + 1 for each in buffers if type(each) is int], default=contract.OPERANDS)

        def kernel(arguments):
            real, imag, src, dst, work, _, *operands = struct.unpack("2d6Q", arguments)
            run(src, dst, complex(real, imag) if imag else real, tuple(operands), work, program.queue)

        function = len(driver.kernels) + 1
        driver.kernels[function] = kernel
        places = tuple([(16 + 8 * buffer, buffer, 0) for buffer in range(count)])
        return driver.launcher.prepare([KernelCall(function, 1, 1, 0, bytes(64), places, 0)])


class Backend(fake.Backend):
    def compile_gpu_call(self, *args):
        return gpu.driver.launcher.bound_call(*args)

    def program(self, schedules, queue):
        return Program(schedules, queue, self)


@contextlib.contextmanager
def fake_gpu():
    """Plans on it need ``backend="fake_gpu"``."""
    global gpu
    with (
        fake.fake_device(driver=Driver()) as gpu,
        mock.patch.dict(registry.BACKENDS, fake_gpu=("fake", "fake_gpu:Backend")),
        mock.patch.dict(registry.ADAPTERS, fake_gpu=("fake", "fake_gpu:Adapter")),
    ):
        yield gpu
        gpu.assert_empty()
