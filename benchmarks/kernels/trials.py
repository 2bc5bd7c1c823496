"""Draws the passes that the speed benchmark would run on a GPU, and some geometries for each."""

import random
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

import fftgc
from benchmarks.speed import drawn, jobs
from benchmarks.speed.jobs.convolution import Convolution, LongFilter
from benchmarks.speed.jobs.spectrogram import Spectrogram
from benchmarks.speed.suites import CASES, GPU_SIZES
from fftgc.cli.bench.cases import Case
from fftgc.cli.devices import Device
from fftgc.contract import Pass
from fftgc.layout import Layout
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.schedule import best_rows, schedule
from fftgc.transform.convolution import convolution
from fftgc.transform.step import Signal
from fftgc.transform.striping import striped_shape
from fftgc_cufft.fused import cost, kernel, slabs
from fftgc_cufft.fused.fuser import WORTH_COMPILING, KernelFuser
from fftgc_cufft.fused.geometry import Chip, Geometry
from fftgc_cufft.rules import cufft_rules


class Trial(NamedTuple):
    step: Pass
    shape: Geometry
    chip: Chip
    microseconds: float | None = None


class PipelineTrial(NamedTuple):
    passes: tuple[Pass, ...]
    way: slabs.Arrangement
    chip: Chip
    microseconds: float | None = None


def cases(seed: int) -> list[Case]:
    draws = drawn.transforms, drawn.whole_jobs, drawn.cosines
    return [case for draw in draws for case in draw(seed, CASES, GPU_SIZES)]


def _striped(problem: Problem) -> Problem:
    """A filter's, with its response as a plan on a GPU stores it."""
    ((shape, _, dtype, _),), rows = problem.operands, best_rows(problem, cufft_rules())
    return problem._replace(operands=(Layout.dense(striped_shape(shape, rows), dtype),)) if rows else problem


def problem_of(case: Case) -> Problem:
    """Most problems do not depend on the device, so this takes them from plans on the host."""
    if case.task == "job":
        job = jobs.SETUPS[case.kind](Device("cpu"), case)
        if isinstance(job, Convolution):  # whose blocks do depend on it
            x, taps = (Signal(each.shape, each.dtype) for each in (job.src, job.kernel))
            found = convolution(x, case.dims, taps, job.mode, True, KernelFuser(Chip()).plane_bytes)
            transform, dtype = found.recipe.transform, found.kernel.output.dtype
            operands = tuple(Layout.dense(shape, dtype) for shape in transform.sources.values())
            return _striped(Problem.dense(transform, operands=operands))
        operator = job.plan(backend="portable")._operator
        problem = (operator.squared() if isinstance(job, Spectrogram) else operator).dense_job().problem
        return _striped(problem) if isinstance(job, LongFilter) else problem
    planner = fftgc.plan_rfft if case.real else fftgc.plan_fft
    plan = planner(np.empty(case.shape, case.dtype), case.dims, backend="portable")
    return (plan.inv if case.task == "inverse" else plan)._operator.dense_job().problem


def geometries(step: Pass, chip: Chip, count: int, dice: random.Random) -> list[Geometry]:
    """Half are those that are expected to be the fastest, and half come from among the next."""
    ranked = [shape for _, shape in cost.ranked(kernel.task_for(step), chip)]
    best, others = ranked[: count // 2], ranked[count // 2 : 5 * count]
    return best + dice.sample(others, min(len(others), count - len(best)))


def draw(seeds: Iterable[int], each: int) -> list[Trial | PipelineTrial]:
    chip, rules, dice = Chip(), cufft_rules(), random.Random(0)
    problems = [problem_of(case) for seed in seeds for case in cases(seed)]
    problems = [each for each in problems if each.transform.nbytes >= 16 * WORTH_COMPILING]
    schedules = [schedule(problem, rules, Strategy(KernelFuser.name)) for problem in problems]
    trials: list[Trial | PipelineTrial] = []
    for run in dict.fromkeys(run for found in schedules for run in found.launches() if run[0].fusion):
        if pipeline := run[0].pipeline:
            trials += [
                PipelineTrial(run, way, chip) for _, way in slabs.Slabs(run, pipeline, chip).ranked()[:each]
            ]
        else:
            trials += [Trial(run[0], shape, chip) for shape in geometries(run[0], chip, each, dice)]
    return trials
