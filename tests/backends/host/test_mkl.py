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
from support import require, run_python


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


@pytest.mark.parametrize("intel", [False, True])
def test_onemkl_gets_only_small_cores_on_which_it_is_faster(intel):
    backend = load("mkl", "avx2")
    rules = mkl_rules(backend.executor, "avx2", intel)

    def is_vendors(shape, dims):
        return Direct.name in [core.solver for core in Case(shape, dims).schedules(rules)[0].cores()]

    assert is_vendors((105,), (0,)) and is_vendors((900,), (0,)) == intel
    assert not any(is_vendors((rows, n), (1,)) for rows in (1, 32) for n in (16, 100, 128, 1024))
    assert not any(is_vendors((1024, 1024), dims) for dims in [(0,), (1,), (0, 1)])
    assert not any(is_vendors((n,), (0,)) for n in [103 * 4, 847847, 1 << 20])


def test_onemkl_is_loaded_only_for_a_pass_that_uses_it():
    require("mkl")
    code = """
        import numpy as np, fftgc
        from fftgc.toolkit.onemkl import loaded_runtime

        x = np.ones((300, 1000), np.complex64)
        plan = fftgc.plan_fft(x)
        assert plan.backend == "mkl" and "vendor" not in plan.explain()
        assert np.allclose(plan.inv * (plan * x), x) and fftgc.rfft(x.real)[0, 0] == x.size
        fftgc.memory.reclaim()
        assert loaded_runtime() is None
        short = fftgc.plan_fft(x[0, :63])
        assert "vendor" in short.explain() and loaded_runtime() and (short * x[0, :63])[0] == 63
    """
    run_python(code, env={"FFTGC_KERNELS": "1"})


def test_what_is_missing_is_named(monkeypatch):
    require("mkl")
    monkeypatch.setattr(library, "_installed", list)
    monkeypatch.setattr(onemkl, "loaded_runtime", lambda: None)
    with pytest.raises(BackendUnavailableError, match="pip install"):
        MklBackend()
    monkeypatch.setitem(sys.modules, "fftgc_native._executor", None)
    with pytest.raises(BackendUnavailableError, match="compiler"):
        MklBackend()
