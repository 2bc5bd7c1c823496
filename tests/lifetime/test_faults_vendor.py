"""Every vendor call fails in turn, and every step is interrupted or re-entered in turn."""

import numpy as np
import pytest

import fftgc
from fake import PATIENCE, UNIT, assert_transforms, fake_device, start, until
from fftgc import memory
from support import assert_close, run_python


def workload(device):
    """Commits, work areas, staging, cache hits, evictions and destroys."""
    x = device.signal(40)
    p = fftgc.plan_fft(x)
    assert_transforms(x, p)
    assert_transforms(device.signal(80)[::2], p)
    assert_transforms(device.signal(50))
    assert_transforms(x, p)
    del p
    spectrum = device.signal((4, 3))
    assert_close(np.asarray(fftgc.irfft(spectrum, 4)), np.fft.irfft2(np.asarray(spectrum)))
    for n in (3, 3, 9):
        assert_transforms(device.signal(n))


def small_device(work=UNIT // 2):
    return fake_device(memory=100 * UNIT, work=work)


@pytest.mark.parametrize("work", [0, UNIT // 2])
@pytest.mark.parametrize("error", ["MemoryError()", "BackendError('call', 5)", "KeyboardInterrupt()"])
def test_each_vendor_call_fails_in_turn(error, work):
    code = f"""
        import gc, itertools, logging
        from fftgc import BackendError
        from test_faults_vendor import small_device, workload

        logging.getLogger("fftgc").addHandler(logging.NullHandler())
        gc.freeze()
        for nth in itertools.count():
            with small_device({work}) as device:
                turns, failed, raised = itertools.count(), [], None

                def hook(call):
                    if next(turns) == nth:
                        failed.append(call)
                        raise {error}

                device.hook = hook
                try:
                    workload(device)
                except (BackendError, KeyboardInterrupt) as error:
                    raised = error.with_traceback(None)
                if not failed:
                    break
                # Lack of memory is overcome, and a failed destroy is nobody's error.
                logged = failed[0] in ("quiet", "destroy") and isinstance({error}, Exception)
                assert (raised is None) == (logged or isinstance({error}, MemoryError)), failed
                workload(device)
                device.assert_empty()
                assert device.stats().descriptors == 0
                assert device.stats().peak_workspace_bytes <= device.stats().limit
                print(*failed)
    """
    assert set(run_python(code).split()) == {"estimate", "commit", "allocate", "execute", "quiet", "destroy"}


@pytest.mark.thorough
@pytest.mark.parametrize("work", [0, UNIT // 2])
@pytest.mark.parametrize("event", ["interrupt", "reenter"])
def test_each_step_is_cut_in_turn(event, work):
    """Python runs a signal handler or a finalizer on entry to a function and on return from a builtin."""
    code = f"""
        import contextlib, gc, inspect, itertools, os, sys
        import fftgc
        from fake import assert_transforms
        from fftgc.lifetime.allocator import reaper
        from test_faults_vendor import small_device, workload

        def interrupt():
            raise KeyboardInterrupt

        def reenter():
            fftgc.memory.reclaim(device.name)
            with contextlib.suppress(fftgc.OutOfMemoryError):
                x = device.signal(40)
                assert_transforms(x, fftgc.plan_fft(x))

        def profile(frame, event, argument):
            code = frame.f_code
            if event in ("call", "c_return") and not code.co_flags & inspect.CO_GENERATOR:
                path = frame.f_back and (frame.f_back.f_code, frame.f_back.f_lasti)
                place = code, frame.f_lasti, path, len(device.programs)
                if code.co_filename.startswith(folder) and place not in seen:
                    seen.add(place)
                    sys.setprofile(None)
                    {event}()

        folder, seen = os.path.dirname(fftgc.__file__), set()
        reaper.stop()
        with small_device({work}) as device:
            workload(device)
            for cuts in itertools.count():
                device.assert_empty()
                assert device.stats().descriptors == 0
                assert device.stats().peak_workspace_bytes <= device.stats().limit
                assert not device.allocator.store.reservations
                device.programs.clear()
                gc.freeze()
                if len(seen) < cuts:
                    break
                with contextlib.suppress(KeyboardInterrupt):
                    sys.setprofile(profile)
                    workload(device)
                sys.setprofile(None)
        print(len(seen))
    """
    assert int(run_python(code)) > 500


@pytest.mark.parametrize("call", ["commit", "allocate", "execute"])
def test_a_device_that_stays_out_of_memory_is_emptied_and_then_reported(call):
    with small_device() as device:
        idle = fftgc.plan_fft(device.signal(8))
        device.fail(call, MemoryError("the vendor's words"), times=1000)
        with pytest.raises(fftgc.OutOfMemoryError, match="the vendor's words"):
            fftgc.fft(device.signal(16))
        assert 8 not in device.lengths()
        assert "trim" in device.calls
        device.hook = id
        assert_transforms(device.signal(8), idle)
        device.assert_empty()


def test_a_vendor_out_of_memory_waits_for_running_calls():
    def commit(call):
        if call == "commit" and 30 in device.lengths():
            raise MemoryError

    with small_device() as device:
        with device.stalled("execute", lambda: assert_transforms(device.signal(30))):
            device.hook = commit
            other = start(assert_transforms, device.signal(20))
            until(lambda: device.calls.count("commit") == 4)
        other.result(PATIENCE)
        device.assert_empty()


def test_an_in_place_call_that_failed_is_not_run_again():
    with small_device() as device:
        device.fail("execute", MemoryError())
        with pytest.raises(fftgc.OutOfMemoryError, match="partly transformed"):
            fftgc.fft_(device.signal(16))
        assert device.calls.count("execute") == 1
        device.assert_empty()


@pytest.mark.parametrize("shape", [(2**40,), (2**20, 2**20), (2**30, 2**29)])
def test_an_absurd_size_is_refused_before_anything_is_allocated(target, shape):
    x = target.xp.broadcast_to(target.xp.zeros(1, dtype=np.complex64), shape)
    memory.reclaim(target.device)
    before = target.stats()
    for call in (target.plan_fft, target.fft):
        with pytest.raises(fftgc.OutOfMemoryError, match="needs"):
            call(x)
    memory.drain()
    assert target.stats() == before
