"""The empty module whose unloading waits for the device."""

import contextlib
import functools
import itertools
import sys
from types import SimpleNamespace

import pytest

from support import require


@pytest.fixture
def sentinel(monkeypatch):
    """On a driver that notes what it loads and unloads. Like the real one, it runs no Python code."""
    require("cuda.bindings")
    from fftgc.devices import cuda
    from fftgc_cufft import sentinel

    live = dict.fromkeys(range(1, 10000), (0,))
    loads = zip(itertools.repeat(0), numbers := iter(list(live)))
    driver = SimpleNamespace(
        cuModuleLoadData=functools.partial(next, loads),
        cuModuleGetFunction=lambda module, name: (0, name),
        cuModuleUnload=live.pop,
    )
    monkeypatch.setattr(cuda, "driver", driver)
    monkeypatch.setattr(sentinel, "driver", driver)
    monkeypatch.setattr(sentinel, "architecture", lambda: 90)
    monkeypatch.setattr(sentinel, "compiler", SimpleNamespace(compiled=lambda *args: b""))
    monkeypatch.setattr(sentinel, "_modules", {})
    return sentinel, lambda: list(live)[: len(live) - numbers.__length_hint__()]


def test_ctrl_c_at_any_point_leaks_no_module(sentinel):
    sentinel, loaded = sentinel
    for point in itertools.count():
        events = itertools.count()

        def interrupt(frame, event, argument, events=events, point=point):
            if event in ("call", "c_return") and next(events) == point:
                raise KeyboardInterrupt

        sentinel.prepare("context")
        with contextlib.suppress(KeyboardInterrupt):
            sys.setprofile(interrupt)
            sentinel.wait_for_device("context")
            sys.setprofile(None)
        assert loaded() == list(sentinel._modules.values())
        if next(events) <= point:
            break
    assert point > 5 and len(loaded()) == 1
