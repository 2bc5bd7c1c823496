"""dpnp arrays and real SYCL queues: where work runs, in what order, and how long a queue lives."""

import gc
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fftgc
from fftgc.arrays import adapter_of
from fftgc.registry import find_backend
from support import assert_close, double, random, require

X = random((4, 48), np.complex64)
SPECTRUM = np.fft.fft(double(X))


@pytest.fixture
def dpnp():
    require("sycl")
    return require("dpnp")


@pytest.fixture
def dpctl(dpnp):
    return require("dpctl")


@pytest.fixture
def device(dpnp):
    name = fftgc.plan_fft(dpnp.empty(2)).device
    fftgc.memory.reclaim(name)
    return name


def put(x, queue):
    """Unlike ``dpnp.asarray``, this does not make dpctl keep the queue for good."""
    from fftgc.arrays.dpnp import SyclQueue

    return adapter_of("dpnp").from_host(x, SyclQueue(queue))


def get(x):
    """Unlike ``asnumpy``, this is safe while other threads run kernels on the CPU device."""
    return adapter_of("dpnp").to_host(x)


def slowly(dpnp, x):
    """``x`` again, by dpnp operations that are still running when this returns."""
    ones = dpnp.ones((500, 500), dtype="f4", sycl_queue=x.sycl_queue)
    return x * ((ones @ ones)[0, 0] / 500)


@pytest.mark.parametrize("usm_type", ["device", "shared", "host"])
def test_a_result_keeps_the_queue_and_the_kind_of_memory(dpnp, dpctl, usm_type):
    queue = dpctl.SyclQueue(property="in_order")
    x = dpnp.asarray(X, usm_type=usm_type, sycl_queue=queue)
    assert fftgc.queue_of(x) == queue
    for y, wanted in [(fftgc.fft(x, 1), SPECTRUM), (fftgc.fft(x[::-2], 1), SPECTRUM[::-2])]:
        assert (type(y), y.usm_type, y.sycl_queue) == (dpnp.ndarray, usm_type, queue)
        assert_close((y + 0).asnumpy(), wanted)
        assert_close(
            pickle.loads(pickle.dumps(y.get_array().usm_data)).copy_to_host().view("c8"), wanted.ravel()
        )


def test_devices_are_named_by_their_filter_string(dpnp, device):
    assert device == f"sycl:{dpnp.empty(1).sycl_device.filter_string}"
    version, devices = find_backend("sycl").describe()
    assert version.startswith("oneMKL 20")
    assert device in devices
    with pytest.raises(ValueError, match="unknown device"):
        fftgc.memory.stats("sycl:opencl:cpu:99")


def test_a_large_result_is_counted_while_a_view_of_it_lives(dpnp, device):
    view = fftgc.fft(dpnp.zeros((1 << 12, 64), dtype="c8"), 1)[:1]
    counted = fftgc.memory.stats(device).allocated_bytes
    del view
    assert counted - fftgc.memory.stats(device).allocated_bytes == 2 << 20


def test_a_queue_that_dies_with_its_plan_stays_rooted_until_the_destroy(dpctl, device):
    queues = []

    def work():
        queues.append(dpctl.SyclQueue())
        x = put(X, queues[0])
        cycle = [queues[0], x, fftgc.plan_fft(x, 1), threading.current_thread()]
        cycle.append(cycle)
        assert_close((cycle[2] * x).asnumpy(), SPECTRUM)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()
    gc.collect()
    fftgc.memory.drain()
    stats = fftgc.memory.stats(device)
    assert (stats.descriptors, stats.handles, stats.rooted_queues) == (0, 1, 1)
    fftgc.memory.reclaim(device)
    stats = fftgc.memory.stats(device)
    assert (stats.handles, stats.rooted_queues) == (0, 0)
    queues.append(object())
    assert sys.getrefcount(queues[0]) == sys.getrefcount(queues[1])


@pytest.mark.parametrize("cache", [0, None], ids=["cache-off", "cache-on"])
def test_a_thousand_short_lived_queues_leave_the_registry_empty(dpctl, device, cache):
    from dpctl.utils import SequentialOrderManager

    def work(_):
        x = put(X, dpctl.SyclQueue())
        cycle = [fftgc.plan_fft(x, 1)]
        cycle.append(cycle)
        assert_close(get(cycle[0] * x[::-1]), SPECTRUM[::-1])

    fftgc.memory.set_cache_limit(cache, device)
    before, known_to_dpctl = fftgc.memory.stats(device), len(SequentialOrderManager._map.get())
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(1000)))
    fftgc.memory.reclaim(device)
    after = fftgc.memory.stats(device)
    assert after.commits - before.commits >= 1000
    assert (after.handles, after.rooted_queues, after.workspace_bytes) == (0, 0, 0)
    assert len(SequentialOrderManager._map.get()) == known_to_dpctl


@pytest.mark.parametrize("cache", [0, None], ids=["cache-off", "cache-on"])
def test_every_call_runs_on_the_queue_of_its_array(dpctl, device, monkeypatch, cache):
    from fftgc_sycl.program import SyclProgram

    committed_to, bind = [], SyclProgram.bind

    def recording(program, schedule):
        execute = bind(program, schedule)

        def record(*arguments):
            committed_to.append(program.queue.native)
            execute(*arguments)

        return record

    monkeypatch.setattr(SyclProgram, "bind", recording)
    fftgc.memory.set_cache_limit(cache, device)
    plan, addresses = fftgc.plan_fft(put(X, dpctl.SyclQueue()), 1), set()
    for turn in range(300):
        queue = dpctl.SyclQueue()
        addresses.add(queue.addressof_ref())
        y = plan * put(X, queue) if turn % 2 else fftgc.fft(put(X, queue), 1)
        assert committed_to.pop() == y.sycl_queue == queue
        assert_close(y.asnumpy(), SPECTRUM)
        assert_close(fftgc.fft(X, 1, backend="portable" if turn % 3 else None), SPECTRUM)
        assert not committed_to
        if turn % 100 == 50:
            fftgc.memory.reclaim(device)
    assert len(addresses) < 300  # so some were reused


def test_pending_dpnp_work_is_finished_first(dpnp, dpctl):
    x = dpnp.asarray(X, sycl_queue=dpctl.SyclQueue())
    assert_close(fftgc.fft(slowly(dpnp, x), 1).asnumpy(), SPECTRUM)
    assert_close(fftgc.fft(slowly(dpnp, x)[::2], 1).asnumpy(), SPECTRUM[::2])
    out = slowly(dpnp, dpnp.zeros(X.shape, dtype=X.dtype, sycl_queue=dpctl.SyclQueue()))
    assert fftgc.fft(x, 1, out=out) is out
    assert_close(out.asnumpy(), SPECTRUM)


def test_threads_stage_and_scale_on_one_queue(dpnp):
    x = dpnp.asarray(X)
    plan = 2j * fftgc.plan_fft(x, 1)

    def work(_):
        out = dpnp.empty((4, 96), dtype=X.dtype)[:, ::2]
        assert_close(get(plan(x[::-1], out=out)), 2j * SPECTRUM[::-1])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(200)))


def test_continue_on_lets_the_old_queue_and_arrays_go_at_once(dpnp, dpctl, device):
    fftgc.memory.set_cache_limit(0, device)
    for turn in range(12):
        first, second = dpctl.SyclQueue(), dpctl.SyclQueue()
        y = slowly(dpnp, fftgc.fft(put(X, first), 1))
        moved, part = fftgc.continue_on(second, y, y[1:, ::-1])
        assert moved.sycl_queue == part.sycl_queue == second
        assert moved.data.ptr == y.data.ptr
        del first, y
        if turn % 2:
            assert_close(fftgc.ifft(moved, 1).asnumpy(), X)
        assert_close((part + 0).asnumpy(), SPECTRUM[1:, ::-1])


def test_continue_on_keeps_an_array_read_only(dpnp, dpctl):
    x = dpnp.asarray(X)
    x.flags.writable = False
    assert not fftgc.continue_on(dpctl.SyclQueue(), x).flags.writable
    with pytest.raises(TypeError, match="SyclQueue"):
        fftgc.continue_on(None, x)


def test_another_context_is_never_touched_directly(dpnp, dpctl):
    x = dpnp.asarray(X)
    foreign = dpctl.SyclQueue(dpctl.SyclContext([x.sycl_device]), x.sycl_device)
    moved = fftgc.continue_on(foreign, x)
    assert moved.sycl_queue == foreign
    assert_close((fftgc.plan_fft(x, 1) * moved).asnumpy(), SPECTRUM)
    assert_close((fftgc.plan_filter(x, dpnp.full(48, 2.0, dtype="f4"), 1) * moved).asnumpy(), 2 * X)
    with pytest.raises(TypeError, match="another SYCL context"):
        fftgc.fft(x, 1, out=moved)


def test_a_sub_device_counts_against_its_parent(dpnp, dpctl, device):
    parent = dpnp.empty(1).sycl_device
    if not parent.is_cpu or parent.partition_max_sub_devices < 2:
        pytest.skip("the device cannot be divided")
    x = put(X, dpctl.SyclQueue(parent.create_sub_devices(partition=1)[0]))
    plan = fftgc.plan_fft(x, 1)
    assert plan.device == device
    assert_close((plan * x).asnumpy(), SPECTRUM)
