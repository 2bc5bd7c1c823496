"""``effort="measure"`` keeps its choices in the cache folder."""

import json
from unittest.mock import Mock

import numpy as np
import pytest

import fftgc
from fftgc.planner import choices
from fftgc.planner.problem import Problem
from fftgc.planner.schedule import strategies
from fftgc.run import measure
from fftgc.transform.chain import Transform
from fftgc.transform.convolution import convolution
from fftgc.transform.fourier import Fourier
from fftgc.transform.step import Signal
from fftgc_cufft.rules import cufft_rules
from support import random, require, run_python

SHAPE = (3, 96, 40)
PLANNING = """
    import sys, numpy as np, fftgc
    from fftgc.run import measure

    if sys.argv[1] == "again":
        measure.fastest = None
    plan = fftgc.plan_rfft(np.ones((3, 96, 40)), 1, effort="measure")
    print(plan.explain(), plan.inv.explain(), plan.H(np.ones(plan.output_shape, complex)).shape)
"""


@pytest.fixture
def planning(vendor, tmp_path, monkeypatch):
    """Plans as a new process would, and says whether that measured."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    measured, fastest = [], measure.fastest
    monkeypatch.setattr(measure, "fastest", lambda *args: measured.append(None) or fastest(*args))
    values = random(SHAPE, np.complex64)

    def plan():
        measured.clear()
        choices._remembered.clear()
        fftgc.memory.reclaim(vendor.device)
        made = vendor.plan_fft(x := vendor.put(values), 1, effort="measure")
        vendor.check(made * x, np.fft.fft(values.astype(complex), axis=1))
        return made, bool(measured)

    return plan


def only_file(folder):
    (path,) = (folder / "fftgc" / "choices").iterdir()
    return path


def test_another_process_does_not_measure_again(tmp_path):
    require("mkl")
    env = {"XDG_CACHE_HOME": str(tmp_path)}
    assert run_python(PLANNING, "first", env=env) == run_python(PLANNING, "again", env=env)


def test_the_stored_choice_is_what_runs(planning, tmp_path):
    assert planning()[1]
    path = only_file(tmp_path)
    for solver in ("direct vendor call", "vendor call on transposed tiles"):
        path.write_text(json.dumps({**json.loads(path.read_text()), "strategy": [solver, False, True]}))
        plan, measured = planning()
        assert not measured and solver in plan.explain() and solver in plan.inv.explain()


@pytest.mark.parametrize("strategy", strategies(cufft_rules()), ids=str)
def test_every_choice_on_a_gpu_is_recalled(strategy, tmp_path, monkeypatch):
    """But not where the kernels are turned off, since they were among its rivals."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    backend, without = (Mock(rules=cufft_rules(on), describe=lambda: ("1", {})) for on in (True, False))
    backend.name = without.name = "cufft"
    problem = Problem.dense(Transform(Signal.of(SHAPE, True, False), (Fourier((1,)),)))
    choices.record(backend, "cuda:0", problem, strategy)
    choices._remembered.clear()
    assert choices.recall(backend, "cuda:0", problem) == strategy
    assert choices.recall(without, "cuda:0", problem) is None


def test_a_damaged_or_foreign_file_is_ignored(planning, tmp_path):
    planning()
    path = only_file(tmp_path)
    good = json.loads(path.read_text())
    changes = [
        {"subject": {**good["subject"], "machine": "another"}},
        {"strategy": ["no such solver", False, True]},
        {"strategy": [[], False, True]},
        {"strategy": [None, "yes", True]},
        {"strategy": 7},
    ]
    texts = [b"", b"\xff\x00", b"[]", b"null", path.read_bytes()[:-9]]
    for text in texts + [json.dumps({**good, **change}).encode() for change in changes]:
        path.write_bytes(text)
        assert planning()[1]
    assert not planning()[1]


def test_a_cache_folder_that_cannot_be_written_costs_only_time(planning, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert planning()[1] and planning()[1]


@pytest.mark.parametrize("mode", ["same", "causal"])
@pytest.mark.parametrize("taps", [10, 5000], ids=["in blocks", "whole"])
def test_a_convolution_and_its_adjoint_are_measured_once(mode, taps):
    x, kernel = (Signal((n,), np.dtype("f")) for n in (20_000, taps))
    transform = convolution(x, (0,), kernel, mode, True).recipe.transform
    there, back = (choices.representative(Problem.dense(each)) for each in (transform, transform.adjoint()))
    assert there == back
