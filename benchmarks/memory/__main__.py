"""Runs each library in processes of its own, writes tables, JSON and plots, and checks the goals."""

import argparse
import dataclasses
import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.memory import goals, report
from benchmarks.memory.libraries import LIBRARIES, OURS
from benchmarks.memory.scenarios import SCENARIOS
from benchmarks.memory.worker import EXTRAS, Result

GRACE = 90  # seconds that a worker may stay silent beyond its scenario's allowance


class Worker:
    def __init__(self, device: str, library: str, scenarios: list[str], seconds: float) -> None:
        self.library, self.scenarios, self.seconds = library, scenarios, seconds
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115  (closed by ``run``)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.memory.worker", device, library, str(seconds), *scenarios],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            text=True,
        )

    def read(self) -> dict[str, Any]:
        """The worker's next message. It is empty if the worker has died, or hung and was killed."""
        watchdog = threading.Timer(self.seconds + GRACE, self.process.kill)
        watchdog.start()
        try:
            return next((json.loads(line) for line in self.process.stdout or () if line.startswith('{"')), {})
        finally:
            watchdog.cancel()

    def run(self) -> Iterator[Result]:
        assert self.process.stdin is not None
        if self.process.poll() is None:
            print(file=self.process.stdin, flush=True)
        with self.errors, self.process:
            for scenario in self.scenarios:
                if message := self.read():
                    yield Result(**message)
                else:
                    status = self.process.wait()
                    self.errors.seek(0)
                    yield Result(
                        self.library, scenario, "failed", f"{self.errors.read()}exit status {status}"
                    )


def measure(
    device: str, jobs: dict[str, list[str]], seconds: float, versions: dict[str, str]
) -> Iterator[Result]:
    """A resident set remembers its past, so each scenario gets a new process. Free GPU memory does not."""
    if device == "cuda":
        batches = [list(jobs.items())]
    else:
        batches = [[(library, [name])] for library, names in jobs.items() for name in names]
    for batch in batches:
        workers = [
            Worker(device, library, names, seconds * (20 if library == OURS else 1))
            for library, names in batch
        ]
        for worker in workers:
            if version := worker.read().get("version"):
                versions[worker.library] = version
            else:
                worker.process.wait()
        for worker in workers:
            yield from worker.run()


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.memory", description=__doc__)
    parser.add_argument("--device", choices=LIBRARIES, default="host")
    parser.add_argument("--output", type=Path, required=True, help="the folder to write to")
    parser.add_argument("--only", default="", help="scenarios and libraries to run, separated by commas")
    parser.add_argument(
        "--seconds", type=float, help="for a peer in one scenario; fftgc gets 20 times as long"
    )
    options = parser.parse_args()
    device, only = options.device, set(filter(None, options.only.split(",")))
    libraries, scenarios = list(LIBRARIES[device]), [*SCENARIOS, *EXTRAS]
    if only - {*libraries, *scenarios}:
        parser.error(f"--only takes any of {', '.join(libraries + scenarios)}")
    scenarios = [name for name in scenarios if name in only] or scenarios

    def suited(library: str) -> list[str]:
        return [
            name
            for name in scenarios
            if (SCENARIOS[name].suits(device, library) if name in SCENARIOS else library == OURS)
        ]

    chosen = [name for name in libraries if name in only] or libraries
    jobs = {library: names for library in chosen if (names := suited(library))}

    results: list[Result] = []
    versions: dict[str, str] = {}
    for run in measure(device, jobs, options.seconds or (1 if device == "cuda" else 30), versions):
        repeated = bool(results) and run.error == results[-1].error
        progress = (
            f"{run.library:<16}{run.scenario:<14}{run.peak >> 20:>6} MiB{run.seconds:>6.1f} s  {run.outcome}"
        )
        print(progress, "" if repeated else run.error[-1500:], file=sys.stderr, flush=True)
        results.append(run)

    verdicts = goals.check(device, results)
    text = report.tables(results, verdicts)
    record = {
        "device": device,
        "versions": versions,
        "goals": [goal._asdict() for goal in verdicts],
        "results": [dataclasses.asdict(run) for run in results],
    }
    options.output.mkdir(parents=True, exist_ok=True)
    stem = options.output / f"memory-{device}"
    stem.with_suffix(".json").write_text(json.dumps(record))
    stem.with_suffix(".md").write_text(text)
    print(text)
    report.plot(results, stem)
    return 0 if all(goal.met for goal in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
