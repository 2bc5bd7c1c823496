"""``effort="measure"`` keeps its choices in the cache folder."""

import json

import numpy as np
import pytest

import fftgc
from fftgc.planner import choices
from fftgc.run import measure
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
