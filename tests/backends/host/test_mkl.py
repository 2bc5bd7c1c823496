"""oneMKL's solvers in the host's executor: their memory, their refusals, and when they are chosen."""

import ctypes
import sys

import numpy as np
import pytest
from programs import apply, committed, load, seeded_case, uncommitted

from cases import Case
from fftgc import BackendError, BackendUnavailableError, memory
from fftgc.planner.schedule import plain
from fftgc.toolkit import onemkl
from fftgc_mkl import library
from fftgc_mkl.backend import MklBackend
from fftgc_mkl.rules import Direct, mkl_rules
from support import require


@pytest.fixture(scope="module")
def vendor_only():
    return load("mkl", "0")


@pytest.fixture
def mkl():
    require("mkl").describe()  # which loads it
    runtime = ctypes.CDLL(str(onemkl.loaded_runtime()))
    runtime.MKL_Mem_Stat.restype = runtime.MKL_Peak_Mem_Usage.restype = ctypes.c_int64
    enable, disable = 1, 0
    runtime.MKL_Peak_Mem_Usage(enable)
    yield runtime
    runtime.MKL_Peak_Mem_Usage(disable)


def test_bounds_cover_what_onemkl_takes(vendor_only, mkl):
    reset, peak = -1, 2

    def allocated():
        vendor_only.trim()
        return mkl.MKL_Mem_Stat(ctypes.byref(ctypes.c_int()))

    memory.reclaim()  # or the handles of earlier tests could expire during the count
    for seed in range(1000, 1080):
        case = seeded_case(seed)
        for schedules in case.candidates(vendor_only.rules):
            before = allocated()
            program = uncommitted(vendor_only, schedules)
            assert allocated() == before
            most = program.held
            program.commit()
            assert program.least <= program.held <= most
            assert allocated() - before <= program.held, schedules
            for which, (given, wanted, dtype) in enumerate(case.calls):
                vendor_only.trim()
                mkl.MKL_Peak_Mem_Usage(reset)
                x = given.copy()
                apply(program, x, x if case.inplace else np.empty(wanted.shape, dtype), which, case.operands)
                taken = mkl.MKL_Peak_Mem_Usage(peak) - before
                assert taken <= program.held + program.needs(schedules[which])[1], schedules
            program.destroy()
            assert allocated() == before


def test_a_vendor_refusal_is_a_backend_error(vendor_only):
    schedule, _ = Case((2,) * 8, tuple(range(8))).schedules(vendor_only.rules, plain(vendor_only.rules))
    first = schedule.passes[0]
    too_many_lengths = first._replace(core=first.core._replace(outer=1, lengths=(2,) * 8))
    with pytest.raises(BackendError, match="DftiCreateDescriptor"):
        committed(vendor_only, [schedule._replace(passes=(too_many_lengths,))])


def test_intel_processors_keep_contiguous_passes_on_onemkl():
    backend = load("mkl", "avx2")

    def solvers(dims, intel):
        rules = mkl_rules(backend.executor, "avx512", intel)
        return [core.solver for core in Case((1024, 1024), dims).schedules(rules)[0].cores()]

    assert solvers((1,), intel=False) == solvers((0,), intel=True) == ["fftgc kernel, one sweep"]
    assert solvers((1,), intel=True) == solvers((0, 1), intel=True) == [Direct.name]


def test_what_is_missing_is_named(monkeypatch):
    require("mkl")
    monkeypatch.setattr(library, "_installed", list)
    monkeypatch.setattr(onemkl, "loaded_runtime", lambda: None)
    with pytest.raises(BackendUnavailableError, match="pip install"):
        MklBackend()
    monkeypatch.setitem(sys.modules, "fftgc_native._executor", None)
    with pytest.raises(BackendUnavailableError, match="compiler"):
        MklBackend()
