"""What ``effort="measure"`` has chosen, kept in memory and in the cache folder.

A file holds only a strategy, from which the planner makes the schedule again. So no file can lead to an
invalid schedule, and one that is damaged or was written for other hardware or libraries is simply not used.
"""

import functools
import hashlib
import importlib.metadata
import json
from pathlib import Path

import numpy as np

from fftgc import settings
from fftgc.contract import Backend
from fftgc.layout import Layout
from fftgc.planner.problem import Problem, Strategy
from fftgc.transform.chain import Transform
from fftgc.transform.fourier import Filter, RealFourier
from fftgc.transform.maps import CallScale
from fftgc.transform.overlap_save import OverlapSave
from fftgc.transform.step import Step

_MOST_REMEMBERED = 4096
_remembered: dict[tuple[Backend, str, Problem], Strategy] = {}


def _undirected(step: Step) -> Step:
    if isinstance(step, RealFourier):
        return step.but(weight=0)
    if isinstance(step, OverlapSave) and step.conjugate:
        step = step.but(behind=step.ahead, ahead=step.behind)
    return step.but(conjugate=False) if isinstance(step, Filter | OverlapSave) else step


def representative(problem: Problem) -> Problem:
    """The problem to measure for this one: one for all layouts, multiples and directions of a transform."""
    steps = [_undirected(step) for step in problem.transform.steps if step != CallScale()]
    dense = Problem.dense(
        Transform(problem.transform.input, tuple(steps)),
        problem.order(),
        operands=tuple(
            [
                Layout.dense(
                    each.shape,
                    each.dtype if each.dtype.char in "fdFD" else np.dtype(np.float32),
                    each.order(),
                )
                for each in problem.operands
            ]
        ),
        overlap="same" if problem.overlap == "same" else "none",
        threads=problem.threads,
    )
    return min(dense, dense.mirror() or dense, key=lambda each: repr(each.transform.steps))


@functools.cache
def _machine(backend: Backend, device: str) -> str:
    version, devices = backend.describe()
    solvers = backend.rules.names()
    return repr((importlib.metadata.version("fftgc"), backend.name, version, devices.get(device), solvers))


def _file(backend: Backend, device: str, problem: Problem) -> tuple[Path, dict[str, str]]:
    """The path, and what the file must say of itself."""
    subject = {"machine": _machine(backend, device), "problem": repr(problem)}
    return (
        settings.cache_folder() / "choices" / f"{hashlib.sha256(repr(subject).encode()).hexdigest()}.json",
        subject,
    )


def recall(backend: Backend, device: str, problem: Problem) -> Strategy | None:
    if (known := _remembered.get((backend, device, problem))) is not None:
        return known
    path, subject = _file(backend, device, problem)
    try:
        stored = json.loads(path.read_bytes())
        strategy = Strategy(*stored["strategy"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    named = strategy.solver in (None, *backend.rules.names())
    if stored.get("subject") != subject or not named or {type(strategy.split), type(strategy.fuse)} != {bool}:
        return None
    return _remember(backend, device, problem, strategy)


def record(backend: Backend, device: str, problem: Problem, strategy: Strategy) -> Strategy:
    """Returns the choice that holds, which is another thread's if that was first."""
    strategy = _remember(backend, device, problem, strategy)
    path, subject = _file(backend, device, problem)
    settings.keep(path, json.dumps({"subject": subject, "strategy": strategy}).encode())
    return strategy


def _remember(backend: Backend, device: str, problem: Problem, strategy: Strategy) -> Strategy:
    if len(_remembered) >= _MOST_REMEMBERED:
        _remembered.clear()
    return _remembered.setdefault((backend, device, problem), strategy)
