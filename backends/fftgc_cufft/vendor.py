"""One cuFFT plan, with no work area of its own.

It has no callbacks. cuFFT can accept a store callback and then never call it, with no error, as it does on
large batches of small planes. So a scale is applied by a kernel of ours.
"""

import math
import operator
import threading
from typing import Any, NamedTuple

from nvmath.bindings import cufft

from fftgc.devices.cuda import LEGACY, call
from fftgc.errors import BackendError
from fftgc_cufft.rules import is_awkward

_TYPES = {
    ("c2c", 8): "C2C",
    ("r2c", 8): "R2C",
    ("c2r", 8): "C2R",
    ("c2c", 16): "Z2Z",
    ("r2c", 16): "D2Z",
    ("c2r", 16): "Z2D",
}
_SMALL_TABLES = 1 << 16
_execute = cufft.xt_exec


class Dft(NamedTuple):
    op: str
    itemsize: int
    lengths: tuple[int, ...]
    batch: int
    stride: int = 1  # if more, the transforms are interleaved

    def table_bounds(self) -> tuple[int, int]:
        """The least and the most that the plan holds outside its work area."""
        least = most = _SMALL_TABLES
        for n in self.lengths:
            awkward = is_awkward(n)  # then it is a convolution, of twice the length or more
            least += self.itemsize * n * awkward
            most += self.itemsize * (3 << (2 * n - 1).bit_length() if awkward else min(2 * n, 1 << 20))
        return least, most


def failure(name: str, error: Any) -> Exception:
    if error.status == cufft.Result.ALLOC_FAILED:
        return MemoryError(f"{name} ran out of device memory")
    return BackendError(name, int(error.status), str(error))


def _call(name: str, *args: Any) -> Any:
    try:
        return getattr(cufft, name)(*args)
    except cufft.cuFFTError as error:
        raise failure(f"cufft.{name}", error) from None


class VendorPlan:
    """Only a ``VendorCall`` may run it: through ``twin`` if the module is built, or else by ``execute``."""

    def __init__(self, dft: Dft, launcher: Any) -> None:
        self.dft = dft
        self.work = 0
        self.twin: Any = None
        self._launcher = launcher
        self._ids: list[int] = []
        self._lock = threading.RLock()
        self._stream: int | None = None  # the stream and the work area that cuFFT has now
        self._area: int | None = None
        self._running: tuple[int, int] | None = None

    def bounds(self) -> tuple[int, int]:
        return self.dft.table_bounds()

    def commit(self, sizing_only: bool = False) -> None:
        op, itemsize, lengths, batch, stride = self.dft
        # Stored by C code, so that no Ctrl-C can come between creating the plan and knowing of it.
        try:
            self._ids.extend(map(operator.call, [cufft.create]))
        except cufft.cuFFTError as error:
            raise failure("cufft.create", error) from None
        plan = self._ids[0]
        _call("set_auto_allocation", plan, 0)
        signal, spectrum = list(lengths), list(lengths)
        if op != "c2c":
            spectrum[-1] = lengths[-1] // 2 + 1
        sides = [(side, stride, 1 if stride > 1 else math.prod(side)) for side in (signal, spectrum)]
        src, dst = reversed(sides) if op == "c2r" else sides
        kind = cufft.Type[_TYPES[op, itemsize]]
        maker = "get_size_many64" if sizing_only else "make_plan_many64"
        self.work = _call(maker, plan, len(lengths), signal, *src, *dst, kind, batch)
        if not sizing_only:
            # cuFFT can return with work of its own still on the default stream, which it has just waited for.
            # A call on a non-blocking stream would not be ordered after that work.
            call("cuStreamSynchronize", LEGACY)
        if self._launcher:
            self.twin = self._launcher.plan(plan, self.work > 0)

    def execute(self, src: int, dst: int, direction: int, work: Any, stream: int) -> None:
        try:
            with self._lock:
                if stream == self._stream and work == self._area:  # nothing can interrupt before the call
                    _execute(self._ids[0], src, dst, direction)
                else:
                    self._bind_and_execute(src, dst, direction, (stream, work))
        except cufft.cuFFTError as error:
            raise failure("cufft.xt_exec", error) from None

    def _bind_and_execute(self, src: int, dst: int, direction: int, binding: tuple[int, int]) -> None:
        interrupted = self._running  # by a finalizer or a signal handler that uses this plan too
        try:
            self._running = binding
            self._bind(*binding)
            _execute(self._ids[0], src, dst, direction)
        finally:
            self._running = interrupted
            if interrupted:
                self._bind(*interrupted)

    def _bind(self, stream: int, area: int) -> None:
        self._stream = None
        cufft.set_stream(self._ids[0], stream)
        if self.work:
            cufft.set_work_area(self._ids[0], area)
        self._stream, self._area = stream, area

    def destroy(self) -> None:
        if self.twin:
            self.twin.close()
        ids = self._ids
        if ids:
            plan = ids[0]
            del ids[0]  # no call comes between forgetting the plan and destroying it
            try:
                cufft.destroy(plan)
            except cufft.cuFFTError as error:
                raise failure("cufft.destroy", error) from None
