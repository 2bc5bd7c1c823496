"""Devices that keep their own books and fail on demand, and the helpers that lifetime tests share.

A transform of length ``n`` holds ``n * UNIT`` bytes on a fake device, and computes with NumPy.
"""

import contextlib
import gc
import itertools
import math
import threading
import time
from concurrent.futures import Future
from unittest import mock

import numpy as np
import psutil

import fftgc
from fftgc import contract, registry
from fftgc.arrays.numpy import NumpyAdapter
from fftgc.lifetime import allocator
from fftgc_portable.backend import NumpyBackend, PortableProgram
from support import assert_close, random

UNIT = 1000
MiB = 1 << 20
PATIENCE = 60  # seconds
_numbers = itertools.count()


class Stream(contract.Queue):
    """Handles are committed to it, as to a SYCL queue. Set ``capture`` to record a graph."""

    def __init__(self, device):
        super().__init__(device.name, scope=object())


class Array(np.ndarray):
    def __array_finalize__(self, parent):
        self.stream = getattr(parent, "stream", None)


class Device(contract.Device):
    idle_seconds = None
    keeps_freed = False

    def __init__(self, name):
        super().__init__(name)
        self.memory = 1 << 30
        self.bound = 1.0  # the estimate before a commit, over what the commit takes
        self.work = 0  # bytes of work area for each point of the length
        self.pool = 0  # unused bytes in the array library's pool
        self.busy = False  # a destroy would stall
        self.stalls = False  # and finding out whether it would may take a while
        self.hook = lambda call: None  # runs inside each vendor call
        self.programs = []  # every one that began a commit
        self.calls = []
        self.misuses = []
        self.stream = Stream(self)
        self.allocator = allocator.allocator_for(name)

    def capacity(self):
        return self.memory

    def spare(self):
        return self.pool

    def trim(self):
        self.calls.append("trim")
        self.pool = 0

    def enter(self, call):
        self.calls.append(call)
        self.hook(call)

    def demand(self, condition, complaint):
        """Noted as well as raised, since an error in a destroy is only logged."""
        if not condition:
            self.misuses.append(complaint)
            raise AssertionError(complaint)

    def on(self, wanted, action, times=1):
        """Run ``action`` inside the next calls of that name."""
        left = iter(range(times))
        self.hook = lambda call: call == wanted and next(left, None) is not None and action()

    def fail(self, wanted, error, times=1):
        def action():
            raise error

        self.on(wanted, action, times)

    @contextlib.contextmanager
    def stalled(self, call, action):
        """Run ``action`` in a thread that stays inside ``call`` for the length of the block."""
        arrived, resume = threading.Event(), threading.Event()
        self.on(call, lambda: (arrived.set(), resume.wait(PATIENCE)))
        result = start(action)
        try:
            assert arrived.wait(PATIENCE)
            yield
        finally:
            resume.set()
        result.result(PATIENCE)

    def put(self, x, stream=None):
        array = np.array(x).view(Array)
        array.stream = stream or self.stream
        return array

    def signal(self, shape, stream=None):
        return self.put(random(shape), stream)

    def stats(self):
        return fftgc.memory.stats(self.name)

    def held(self):
        return sum(program.taken for program in list(self.programs))

    def lengths(self):
        """Of the handles that exist."""
        return sorted(program.length for program in list(self.programs) if program.taken)

    def assert_empty(self):
        fftgc.memory.reclaim(self.name)
        assert self.misuses == []
        assert all(program.destroys for program in self.programs)
        assert_nothing_held(self.stats())


class Program(PortableProgram):
    def __init__(self, schedules, queue, vendor):
        super().__init__(schedules, queue, vendor)
        self.device = registry.find_device(queue.device)
        self.device.enter("estimate")
        self.length = math.prod(core.lengths[0] for core in self.schedules[0].cores())
        self.held = int(self.length * UNIT * self.device.bound)
        self.least = min(self.held, self.length * UNIT) // 2
        self.taken = self.destroys = 0
        self.ready = False
        self.running = []
        self.stalls = self.device.stalls

    def needs(self, schedule):
        """The schedule's own and what the test asks for, without the portable backend's scratch."""
        tiles = max(step.tile_bytes for step in schedule.passes)
        return schedule.work_bytes + tiles + self.length * self.device.work, 0

    def commit(self):
        super().commit()
        self.device.programs.append(self)
        self.taken = self.length * UNIT  # a commit that fails may have acquired something
        self.device.enter("commit")
        self.held, self.ready = self.taken, True

    def bind(self, schedule):
        device, run, scratch = self.device, super().bind(schedule), super().needs(schedule)[0]

        def execute(src, dst, scale, operands, work, queue):
            try:
                self.running.append(None)
                device.demand(self.ready, "ran a handle that is not committed")
                device.demand(queue.scope is self.queue.scope, "ran a handle on another queue")
                device.demand(bool(work) == bool(self.needs(schedule)[0]), "wrong work area")
                device.enter("execute")
                area = np.empty(scratch, np.uint8)
                run(src, dst, scale, operands, area.ctypes.data, queue)
            finally:
                self.running.pop()

        return execute

    def quiet(self):
        self.device.enter("quiet")
        return not self.device.busy

    def destroy(self):
        device, roots = self.device, self.device.allocator.store.registry._roots
        device.demand(not self.running, "destroyed a handle in use")
        device.demand(not self.taken or self.queue in list(roots.values()), "unrooted before the destroy")
        self.ready, self.taken, self.destroyer = False, 0, threading.current_thread().name
        self.destroys += 1
        device.enter("destroy")


class Backend(NumpyBackend):
    name = "fake"

    def program(self, schedules, queue):
        return Program(schedules, queue, self)


class Adapter(NumpyAdapter):
    def coerce(self, x):
        return x

    def device(self, x):
        return x.stream.device

    def signature(self, x):
        return x.shape, x.dtype, x.stream.device

    def queue(self, x):
        return x.stream

    def ready(self, x, device):
        return x.stream if x.stream.device == device and not x.stream.capture else None

    def claim(self, x, out):
        return out.stream.device == x.stream.device and out.flags.writeable

    def empty(self, shape, dtype, queue, like=None):
        registry.find_device(queue.device).enter("allocate")
        array = np.empty(shape, dtype).view(Array)
        array.stream = queue
        return array

    def scratch(self, nbytes, queue):
        return self.empty((nbytes,), np.dtype(np.uint8), queue)

    def result(self, shape, dtype, queue, like):
        return self.empty(shape, dtype, queue)

    def from_host(self, x, queue):
        return registry.find_device(queue.device).put(x, queue)


@contextlib.contextmanager
def fake_device(reaped=False, **settings):
    """A new device with accounts of its own. Unless ``reaped``, the background thread leaves it alone."""
    name, tended = f"fake:{next(_numbers)}", allocator.reaper._tended

    def others():
        return [each for each in tended() if reaped or each.store.device != name]

    with (
        mock.patch.dict(registry.BACKENDS, fake=("fake", "fake:Backend")),
        mock.patch.dict(registry.DEVICES, fake="fake:Device"),
        mock.patch.dict(registry.ADAPTERS, fake=("fake", "fake:Adapter")),
        mock.patch.object(allocator.reaper, "_tended", others),
    ):
        device = registry.find_device(name)
        vars(device).update(settings)
        try:
            yield device
        finally:
            del allocator._allocators[name]


def assert_nothing_held(stats):
    assert (stats.handles, stats.workspace_bytes, stats.cached_bytes) == (0, 0, 0), stats
    assert (stats.pending, stats.rooted_queues, stats.commits) == (0, 0, stats.destroyed), stats


def assert_transforms(x, plan=None):
    """Along the last dimension, with ``plan`` or in one shot."""
    got = fftgc.fft(x, -1) if plan is None else plan * x
    assert_close(np.asarray(got), np.fft.fft(np.asarray(x)))


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


def start(action, *args):
    """Run in a daemon thread, so that a deadlock fails one test and does not hang the rest."""
    future = Future()

    def run():
        try:
            future.set_result(action(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def in_threads(count, action):
    return [future.result(3 * PATIENCE) for future in [start(action, i) for i in range(count)]]


@contextlib.contextmanager
def collector_off():
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def trap(*objects):
    """Leave the objects in a dead reference cycle."""
    cycle = [*objects]
    cycle.append(cycle)


def system_bytes(target):
    """The memory in use by the system's count: the resident set, or all that the GPU has given out."""
    if target.name != "cufft":
        return psutil.Process().memory_info().rss
    target.xp.cuda.runtime.deviceSynchronize()
    free, total = target.xp.cuda.runtime.memGetInfo()
    return total - free


def primes(start, count):
    """Awkward lengths: every vendor pads them, and keeps tables for each."""
    found = (n for n in itertools.count(start) if all(n % d for d in range(2, math.isqrt(n) + 1)))
    return list(itertools.islice(found, count))
