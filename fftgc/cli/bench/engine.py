"""Checks the forms of a case, and then times the correct ones in turn."""

import contextlib
import gc
import math
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fftgc.cli.bench.cases import Checked
from fftgc.cli.bench.forms import Declined, Form, Job
from fftgc.cli.bench.results import Entry, Result
from fftgc.cli.devices import Device, tolerance
from fftgc.cli.terminal import reason

SAMPLE_SECONDS = 0.003  # a sample is as many calls as take this long
# A processor's speed drifts with the machine's other loads, so its medians take more samples.
_FEWEST_ROUNDS_ON_GPU, _FEWEST_ROUNDS, _MOST_ROUNDS = 5, 11, 25
# No round beyond the fewest starts after this long. Fixed cases, but for "peers", turn on a few percent.
_CASE_SECONDS, _CLOSE_CASE_SECONDS = 0.4, 1.5
# A slow peer's form that takes this many times the fastest peer's time gets only a few samples.
_HOPELESS, _HOPELESS_SECONDS, _HOPELESS_ROUNDS = 2.0, 0.02, 2
_PEER_SLACK = 4  # a peer may have this many times the error allowed to fftgc, and still counts


class Runner(NamedTuple):
    form: Form
    job: Job
    entry: Entry


def contest(work: Checked, forms: Iterable[Form]) -> Result:
    """Run one case. A form that fails or is wrong is recorded as such, and the others go on."""
    entries, runners = [], []
    for form in forms:
        entries.append(entry := Entry(form.column, form.name, form.role))
        with _recording_failure(entry), form.scope():
            try:
                runner = _prepare(work, form, entry)
            except Declined:
                entries.pop()
                continue
            if form.role == "floor" or _check(work, runner):
                runners.append(runner)
    work.reset()
    with _collector_off():
        _race(work, runners)
    return Result(work.case, entries)


def _prepare(work: Checked, form: Form, entry: Entry) -> Runner:
    """Plan a form. For fftgc's, also record the cost of the first call and the passes that it runs."""
    start = time.perf_counter()
    job = form.prepare()
    entry.planning_seconds, entry.detail = time.perf_counter() - start, job.caveat
    if form.role == "fftgc":
        work.reset()
        entry.first_call_seconds = _time(work.device, job, 1)
    for plan in job.plans:
        entry.passes += [line.strip() for line in plan.explain().splitlines()[1:]]
        entry.workspace_bytes = max(entry.workspace_bytes or 0, plan.workspace_bytes)
    return Runner(form, job, entry)


def _check(work: Checked, runner: Runner) -> bool:
    form, job, entry = runner

    def run() -> Any:
        result = job.run()
        return result if job.output is None else job.output

    error = work.error(run, job.halfway)
    entry.error = error if math.isfinite(error) else None
    if error > tolerance(work.case.dtype) * (_PEER_SLACK if form.role == "peer" else 1):
        entry.status, entry.detail = "wrong", f"relative error {error:.2g}"
    return entry.status == "ok"


def _race(work: Checked, runners: list[Runner]) -> None:
    device = work.device
    threaded = not device.is_gpu and work.case.threads != 1

    def turn(runner: Runner, first: bool) -> None:
        form, job, entry = runner
        if threaded:
            _wait_for_idle_threads()
        with _recording_failure(entry), form.scope():
            if first:
                entry.calls, seconds = _calibrate(device, job)
                if entry.calls == 1 and form.role != "floor":
                    entry.samples.append(seconds)
                    return
            elif entry.calls > 1:
                job.run()  # refills the caches and wakes the threads that the last turn displaced
            entry.samples.append(_time(device, job, entry.calls))

    close = work.case.contest != "peers" and not work.case.kind
    deadline = time.perf_counter() + (_CLOSE_CASE_SECONDS if close else _CASE_SECONDS)
    fewest = _FEWEST_ROUNDS_ON_GPU if device.is_gpu else _FEWEST_ROUNDS
    for index in range(_MOST_ROUNDS):
        if index >= fewest and time.perf_counter() > deadline:
            break
        runners = [runner for runner in runners if runner.entry.status == "ok"]
        if index == _HOPELESS_ROUNDS:
            peers = [min(entry.samples) for _, _, entry in runners if entry.role == "peer"]
            cutoff = max(_HOPELESS * min(peers, default=math.inf), _HOPELESS_SECONDS)
            runners = [r for r in runners if r.entry.role != "peer" or min(r.entry.samples) < cutoff]
        # The order alternates, so that nobody always runs in the same contender's wake.
        for runner in runners[:: -1 if index % 2 else 1]:
            turn(runner, index == 0)


def _calibrate(device: Device, job: Job) -> tuple[int, float]:
    """The calls that fill a sample, and the seconds that each took."""
    calls = 1
    seconds = _time(device, job, calls)
    if seconds < 10 * SAMPLE_SECONDS:
        seconds = _time(device, job, calls)
    while calls * seconds < SAMPLE_SECONDS / 4:
        calls *= 4
        seconds = _time(device, job, calls)
    return math.ceil(SAMPLE_SECONDS / seconds), seconds


def _time(device: Device, job: Job, calls: int) -> float:
    """Seconds a call, for calls made back to back: the slower of launching the work and doing it."""
    run = job.run
    device.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        run()
    device.synchronize()
    return (time.perf_counter() - start) / calls


def _wait_for_idle_threads() -> None:
    """Let the last contender's thread pool stop spinning."""
    pause = 0.005
    for _ in range(50):
        used = time.process_time()
        time.sleep(pause)
        if time.process_time() - used < pause / 4:
            return


@contextlib.contextmanager
def _recording_failure(entry: Entry) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        entry.status, entry.detail = "failed", reason(error)


@contextlib.contextmanager
def _collector_off() -> Iterator[None]:
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
