"""Lists of calls, compiled and in Python, on a fake driver."""

import ctypes
import struct
import threading
import time
from types import SimpleNamespace

import pytest
from fake_gpu import OUT_OF_MEMORY, Driver

import fftgc
from fftgc.contract import INPUT, OPERANDS, OUTPUT, TILE, WORK
from fftgc_cufft.calls import AdjustedCall, KernelCall, VendorCall, interpreted

SRC, DST, AREA, OPERAND = 0x7F00_0000_1000, 0x7F00_0000_2000, 0x3000, 0x4000
PLACES = (0, INPUT, -16), (8, OUTPUT, 32), (16, WORK, 256), (24, TILE, 0x5000), (32, OPERANDS + 1, 16)
KERNEL = KernelCall(7, 3, 128, 1024, struct.pack("5Q2dq", 0, 0, 0, 0, 0, 1, 0, -5), PLACES, 40)


def on(stream):
    return SimpleNamespace(stream=stream)


@pytest.fixture(params=["compiled", "Python"])
def launches(request):
    """Runs calls, and returns the function, the sizes, the stream and the arguments of each launch."""

    def run(calls, scale=1.0, src=SRC):
        if request.param == "compiled":
            driver = Driver()
            execute, log = driver.launcher.prepare(calls), driver.log
        else:
            execute, log = interpreted(calls, lambda *args: log.append(("launch", *args))), []
        execute(src, DST, scale, (0, OPERAND), AREA, on(9))
        return [(*each[1:-1], struct.unpack("5Q2dq", each[-1])) for each in log]

    return run


def test_a_kernel_gets_its_addresses_and_the_scale(launches):
    addresses = SRC - 16, DST + 32, AREA + 256, 0x5000, OPERAND + 16
    assert launches([KERNEL, KERNEL._replace(function=8, scale_at=-1)], 2 - 3j) == [
        (7, 3, 128, 1024, 9, (*addresses, 2, -3, -5)),
        (8, 3, 128, 1024, 9, (*addresses, 1, 0, -5)),
    ]


@pytest.mark.parametrize("gain", [1.0, -0.5, 1 + 2j])
@pytest.mark.parametrize("scale", [0.25, 3j])
def test_a_gain_multiplies_the_scale(launches, gain, scale):
    ((*_, arguments),) = launches([AdjustedCall(KERNEL, gain)], scale)
    assert complex(*arguments[5:7]) == gain * scale


def test_a_sweep_that_only_scales_is_left_out_at_1(launches):
    calls = [AdjustedCall(KERNEL, only_scales=True)]
    assert [len(launches(calls, scale)) for scale in (1.0, 1 + 0j, 0.5, 1 + 1j)] == [0, 0, 1, 1]


def test_an_unaligned_address_takes_the_other_function(launches):
    calls = [AdjustedCall(KERNEL, alignment=16, unaligned_function=8)]
    assert [launches(calls, src=SRC + offset)[0][0] for offset in (0, 8, 16)] == [7, 8, 7]


def vendor_call(driver, takes_work=True):
    plan = SimpleNamespace(twin=driver.launcher.plan(4, takes_work))
    return VendorCall(plan, (INPUT, 8), (OUTPUT, 16), (WORK, 256), -1)


def test_python_runs_a_cufft_plan():
    seen = []
    call = VendorCall(SimpleNamespace(execute=lambda *args: seen.append(args)), (0, 8), (1, 16), (2, 256), -1)
    interpreted([call], None)(SRC, DST, 1.0, (), AREA, on(9))
    assert seen == [(SRC + 8, DST + 16, -1, AREA + 256, 9)]


@pytest.mark.parametrize("takes_work", [False, True])
def test_the_stream_and_the_work_area_are_set_when_they_change(takes_work):
    driver = Driver()
    call = vendor_call(driver, takes_work)
    lists = [driver.launcher.prepare([call]) for _ in range(2)]
    for turn, (stream, area) in enumerate([(0, AREA), (0, AREA), (9, AREA), (9, 0x8000), (0, 0x8000)]):
        lists[turn % 2](SRC, DST, 1.0, (), area, on(stream))
    run = "exec", 4, SRC + 8, DST + 16, -1
    wanted = [("set_stream", 4, 0), ("set_work_area", 4, AREA + 256), run, run, ("set_stream", 4, 9), run]
    wanted += [("set_work_area", 4, 0x8100), run, ("set_stream", 4, 0), run]
    assert driver.log == [each for each in wanted if takes_work or each[0] != "set_work_area"]


@pytest.mark.parametrize("failing", ["set_stream", "set_work_area", "exec", "launch"])
@pytest.mark.parametrize(("status", "error"), [(OUT_OF_MEMORY, MemoryError), (5, fftgc.BackendError)])
def test_a_list_stops_at_a_failure_and_can_run_again(failing, status, error):
    driver = Driver()
    execute = driver.launcher.prepare([vendor_call(driver), KERNEL, KERNEL])
    driver.hook = lambda name: status * (name == failing)
    with pytest.raises(error):
        execute(SRC, DST, 1.0, (0, 0), AREA, on(9))
    order = ["set_stream", "set_work_area", "exec", "launch", "launch"]
    assert [name for name, *_ in driver.log] == order[: order.index(failing) + 1]
    driver.hook, driver.log = lambda name: 0, []
    execute(SRC, DST, 1.0, (0, 0), AREA, on(9))
    assert [name for name, *_ in driver.log] == order[min(order.index(failing), 2) :]


def test_a_closed_plan_is_never_executed():
    driver = Driver()
    call = vendor_call(driver)
    execute = driver.launcher.prepare([call])
    call.plan.twin.close()
    with pytest.raises(fftgc.BackendError):
        execute(SRC, DST, 1.0, (), AREA, on(0))
    assert not driver.log


def test_threads_take_turns_with_a_plan():
    driver = Driver()
    driver.hook = lambda name: time.sleep(0.0001)
    execute = driver.launcher.prepare([vendor_call(driver)])

    def work(number):
        for _ in range(50):
            execute(number - 8, DST, 1.0, (), 4096 * number - 256, on(number))

    threads = [threading.Thread(target=work, args=(number,)) for number in (10, 11, 12)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    state = {}
    for name, _, value, *_ in driver.log:
        state[name] = value
        assert name != "exec" or (state["set_stream"], state["set_work_area"]) == (value, 4096 * value)
    assert sum(name == "exec" for name, *_ in driver.log) == 150


def test_a_launch_that_blocks_does_not_hold_the_gil():
    """``usleep`` takes the function's address for its microseconds."""
    driver = Driver(cuLaunchKernel=ctypes.cast(ctypes.CDLL(None).usleep, ctypes.c_void_p).value)
    execute = driver.launcher.prepare([KERNEL._replace(function=500_000)])
    thread = threading.Thread(target=execute, args=(SRC, DST, 1.0, (0, 0), AREA, on(0)))
    ticks = [time.monotonic()]
    thread.start()
    while thread.is_alive():
        time.sleep(0.005)
        ticks.append(time.monotonic())
    assert len(ticks) > 10


@pytest.mark.parametrize(
    "wrong",
    [
        {"places": ((57, INPUT, 0),)},
        {"places": ((-8, INPUT, 0),)},
        {"places": ((0, -1, 0),)},
        {"scale_at": 49},
        {"arguments": b"", "places": (), "scale_at": -1},
        {"blocks": 1 << 32},
    ],
    ids=str,
)
def test_a_malformed_call_is_refused(wrong):
    with pytest.raises((ValueError, RuntimeError)):
        Driver().launcher.prepare([KERNEL._replace(**wrong)])


def test_too_few_operands_are_refused():
    driver = Driver()
    with pytest.raises(ValueError, match="operand"):
        driver.launcher.prepare([KERNEL])(SRC, DST, 1.0, (OPERAND,), AREA, on(0))
    assert not driver.log
