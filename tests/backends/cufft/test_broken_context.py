"""After a kernel of any library has faulted, the driver no longer names the current context."""

import contextlib
import sys
from types import SimpleNamespace

from support import require


def test_the_pool_is_still_asked(monkeypatch):
    require("cuda.bindings")
    from fftgc.devices import cuda

    pool = SimpleNamespace(used_bytes=lambda: 7)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(get_default_memory_pool=lambda: pool))
    monkeypatch.setattr(cuda, "context_id", lambda handle: (700, None))
    monkeypatch.setattr(cuda, "primary_context", lambda index: None)
    monkeypatch.setattr(cuda, "Entered", contextlib.nullcontext)
    device = object.__new__(cuda.CudaDevice)
    device.index = 0
    assert device.pooled() == 7
