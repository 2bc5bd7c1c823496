"""Runs scenarios for one library, and prints a line of JSON for each.

It prints one line when it has loaded the library, and then waits for one, so that several can load at once
and still be measured alone.
"""

import contextlib
import dataclasses
import gc
import json
import logging
import resource
import statistics
import sys
import threading
import time
import timeit
import traceback
from collections.abc import Iterator
from typing import Any

import psutil

import fftgc
from benchmarks.memory.libraries import LIBRARIES, OURS, Fftgc, Library
from benchmarks.memory.scenarios import LIMIT, SCENARIOS, MiB, Scenario, Step, awkward, lengths
from fftgc.registry import find_device

CAP = 2048 * MiB  # a library that has grown by this much is stopped
_process = psutil.Process()


@dataclasses.dataclass
class Result:
    """Sizes are in bytes over the level after the inputs were allocated."""

    library: str
    scenario: str
    outcome: str = "done"  # or "capped", "out of time", "skipped" or "failed"
    error: str = ""
    system: list[int] = dataclasses.field(default_factory=list)  # after each iteration
    counted: list[int] = dataclasses.field(default_factory=list)  # fftgc's workspace, likewise
    peak: int = 0  # on the host, also within iterations
    left: int = 0  # after collecting, and asking the library to release what it can
    median_seconds: float = 0.0
    mean_seconds: float = 0.0
    seconds: float = 0.0
    processor_seconds: float = 0.0
    figures: dict[str, float] = dataclasses.field(default_factory=dict)  # fftgc's own


def system_bytes(library: Library) -> int:
    return library.gpu_bytes() if library.device == "cuda" else int(_process.memory_info().rss)


def high_water_mark() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def clean(library: Library) -> None:
    gc.collect()
    library.synchronize()
    library.release()


@contextlib.contextmanager
def timing_collections(result: Result) -> Iterator[None]:
    """Add up the collections that fftgc logs, whose last argument is milliseconds."""

    def note(record: logging.LogRecord) -> bool:
        if record.msg.startswith("collected") and isinstance(record.args, tuple):
            result.figures["collection_seconds"] += float(str(record.args[-1])) / 1e3
        return record.levelno > logging.DEBUG

    logger, result.figures["collection_seconds"] = logging.getLogger("fftgc"), 0.0
    logger.addFilter(note)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.setLevel(logging.NOTSET)
        logger.removeFilter(note)


def iterate(library: Library, scenario: Scenario, step: Step, result: Result, base: int, most: float) -> None:
    turns = iter(range(scenario.gpu_iterations if library.device == "cuda" else scenario.iterations))
    times, begun, spent = [], time.perf_counter(), time.process_time()

    def work() -> None:
        try:
            library.enter_thread()
            for i in turns:
                start = time.perf_counter()
                step(i)
                library.synchronize()
                times.append(time.perf_counter() - start)
                result.system.append(system_bytes(library) - base)
                if isinstance(library, Fftgc):
                    result.counted.append(library.stats().workspace_bytes)
                if result.system[-1] > CAP:
                    result.outcome = "capped"
                elif start - begun > most and result.outcome == "done":
                    result.outcome = "out of time"
                if result.outcome != "done":
                    return
        except Exception:
            result.outcome, result.error = "failed", traceback.format_exc()

    others = [threading.Thread(target=work) for _ in range(scenario.threads - 1)]
    for thread in others:
        thread.start()
    work()
    for thread in others:
        thread.join()
    result.seconds, result.median_seconds = time.perf_counter() - begun, statistics.median(times or [0.0])
    result.mean_seconds, result.processor_seconds = (
        statistics.mean(times or [0.0]),
        time.process_time() - spent,
    )


def limit_for(library: Fftgc, scenario: Scenario) -> int:
    if scenario is not SCENARIOS["threads"]:
        return LIMIT
    return 2 * fftgc.memory.estimate(max(awkward(library), key=len))


def run(library: Library, scenario: Scenario, result: Result, most: float) -> None:
    if not library.use_cache(scenario.cache):
        result.outcome = "skipped"
        return
    if isinstance(library, Fftgc):
        library.set_limit(LIMIT)
    scenario.prepare(library)(0)  # loads code and starts threads, which is not what is measured
    gc.disable()
    heap: list[list[None]] = [[] for _ in range(scenario.heap)]
    step = scenario.prepare(library)
    clean(library)
    if isinstance(library, Fftgc):
        library.set_limit(limit_for(library, scenario))
        before = library.stats()
    if scenario.collector:
        gc.enable()
    base, mark = system_bytes(library), high_water_mark()
    with timing_collections(result):
        iterate(library, scenario, step, result, base, most * scenario.patience)
    result.peak = max(result.system, default=0)
    if library.device != "cuda" and high_water_mark() > mark:
        result.peak = max(result.peak, high_water_mark() - base)
    clean(library)
    result.left = system_bytes(library) - base
    if isinstance(library, Fftgc):
        after = library.stats()
        result.figures.update(
            limit=after.limit,
            peak_workspace_bytes=after.peak_workspace_bytes,
            handles_left=after.handles,
            commits=after.commits - before.commits,
            collections=after.collections - before.collections - 1,  # less that of ``reclaim``
        )
        if result.scenario == "live":
            some = [fftgc.plan_fft(x).workspace_bytes for x in awkward(library)[:20]]
            result.figures["mean_plan_bytes"] = statistics.mean(some)
    del heap, step


def plan_cost(library: Fftgc, result: Result) -> None:
    x = library.ones((8, 64), "complex64")
    library.use_cache(True)
    library.set_limit(LIMIT)
    result.median_seconds = min(timeit.repeat(lambda: fftgc.plan_fft(x, 1), number=500, repeat=40)) / 500


def idle(library: Fftgc, result: Result) -> None:
    """Fill the cache under the default limit, and then do nothing."""
    seconds = find_device(library.name).idle_seconds
    if seconds is None:
        result.outcome = "skipped"
        return
    step = lengths(library)
    step(0)
    clean(library)
    base = system_bytes(library)
    for i in range(60):
        step(i)
    result.peak = system_bytes(library) - base
    time.sleep(seconds + 3)
    result.left, result.figures["handles_left"] = system_bytes(library) - base, library.stats().handles


EXTRAS = {"plan-cost": plan_cost, "idle": idle}  # measurements of fftgc alone that have no iterations


def report(message: dict[str, Any]) -> None:
    print(json.dumps(message), flush=True)


def main(device: str, name: str, most: str, *scenarios: str) -> None:
    library = LIBRARIES[device][name](device)
    first = complex(library.fft(library.ones((12,), "complex64"), 0)[0].item())
    if abs(first - 12) > 1e-4:
        raise RuntimeError(f"the transform of 12 ones begins with {first}")
    report({"version": library.version()})
    if not sys.stdin.readline():
        return
    for scenario in scenarios:
        result = Result(name, scenario)
        try:
            if scenario in SCENARIOS:
                run(library, SCENARIOS[scenario], result, float(most))
            elif name == OURS and isinstance(library, Fftgc):
                EXTRAS[scenario](library, result)
        except Exception:
            result.outcome, result.error = "failed", traceback.format_exc()
        gc.enable()
        report(dataclasses.asdict(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
