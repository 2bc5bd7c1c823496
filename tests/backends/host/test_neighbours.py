"""Beside other libraries and under a process's limits: other copies of oneMKL, small stacks, the GIL."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from fftgc import installing
from fftgc.toolkit import onemkl
from support import require, run_python

# Folders with other versions of oneMKL. ``.ci/run`` installs some.
OTHERS = [folder for folder in os.environ.get("FFTGC_OTHER_ONEMKLS", "").split(os.pathsep) if folder]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture
def runtime():
    require("mkl").describe()  # which loads it
    return onemkl.loaded_runtime()


@pytest.mark.parametrize("first", ["libmkl_rt", "libmkl_core"])
@pytest.mark.parametrize("folder", OTHERS, ids=lambda folder: Path(folder).parent.name)
def test_the_onemkl_that_the_process_has_is_used_and_no_other(runtime, folder, first):
    code = """
        import ctypes, itertools, os, pathlib, sys
        (path,) = pathlib.Path(sys.argv[1]).resolve().glob(sys.argv[2] + ".so.*")
        assert ctypes.CDLL(None).dlopen(bytes(path), os.RTLD_LAZY)
        import numpy as np, fftgc
        from fftgc.cli import check, devices, main, problems

        tally = check.Tally(devices.open_device("cpu"))
        for work in itertools.islice(problems.workloads(7, (1 << 8, 1 << 17)), 120):
            tally.add(work)
        assert (tally.device.backend.name, tally.checked, tally.wrong) == ("mkl", 120, 0)
        main(["info"])  # which tries every backend
        maps = pathlib.Path("/proc/self/maps").read_text().splitlines()
        assert {pathlib.Path(line.split()[-1]).parent for line in maps if "libmkl_" in line} == {path.parent}
    """
    run_python(code, folder, first, env={"FFTGC_KERNELS": "0"})


def test_a_conda_environments_onemkl_comes_before_the_wheels(runtime, tmp_path, monkeypatch):
    from fftgc_mkl import library

    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libmkl_rt.so").symlink_to("libmkl_rt.so.2")
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert next(library._installed()) == tmp_path.resolve() / "lib/libmkl_rt.so.2"


FALLS_BACK = """
    import ctypes, os, sys
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # oneMKL reports its fatal errors by itself
    for path in sys.argv[1:]:
        ctypes.CDLL(path)
    import logging, numpy as np, fftgc
    logging.basicConfig(stream=sys.stdout)
    for n, effort in (60, "estimate"), (64, "measure"), (1 << 18, "estimate"):  # the first is oneMKL's
        plan = fftgc.plan_fft(np.ones(n, complex), effort=effort)
        assert "vendor" not in plan.explain() and plan(np.ones(n))[0] == n
    try:
        fftgc.fft(np.ones(8), backend="mkl")
    except fftgc.BackendUnavailableError as error:
        print(error)
"""


@pytest.mark.parametrize(
    ("present", "words"),
    [
        ([], "libraries is missing"),
        (["libmkl_core", "libmkl_intel_lp64", "libmkl_intel_thread"], "libiomp5"),
        (["libmkl_core", "libmkl_intel_lp64", "libmkl_intel_thread", "libiomp5"], "libraries is missing"),
    ],
    ids=["no layers", "no OpenMP", "no code for the processor"],
)
def test_a_broken_onemkl_is_passed_over(runtime, tmp_path, present, words):
    for name in ["libmkl_rt", *present]:
        for path in runtime.parent.glob(f"{name}.so*"):
            shutil.copy(path, tmp_path)
    assert words in run_python(FALLS_BACK, tmp_path / runtime.name, env={"LD_LIBRARY_PATH": ""})
    shutil.rmtree(tmp_path)


def test_two_copies_of_onemkl_are_both_left_alone(runtime, tmp_path):
    assert "two copies" in run_python(FALLS_BACK, runtime, shutil.copy(runtime, tmp_path))


@linux_only
@pytest.mark.parametrize(("when", "spare"), [("before", 3), ("before", 100), ("before", 420), ("after", 3)])
def test_little_address_space(when, spare):
    code = """
        import resource, sys
        import numpy as np, numpy.fft, fftgc

        arrays = [np.ones(1 << 17, complex), np.ones((256, 512), complex)]
        if sys.argv[1] == "after":  # oneMKL has been loaded, but no thread has been started
            fftgc.fft(np.ones(8), threads=1)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (int(sys.argv[2]) << 20),) * 2)
        for x in arrays:
            try:
                parts = fftgc.fft_(x, threads=2).reshape(-1).view(float)
                parts[0] -= x.size
                assert max(parts.max(), -parts.min()) < 1e-14 * x.size
            except MemoryError:
                assert int(sys.argv[2]) < 100
    """
    run_python(code, when, spare, env={"FFTGC_KERNELS": "0"})


@pytest.mark.parametrize("kernels", ["0", "avx2"])
def test_a_thread_with_a_small_stack(target, kernels):
    code = """
        import concurrent.futures, sys, threading
        import numpy as np, fftgc
        from support import Target, double, random

        target = Target(sys.argv[1])
        cases = [(random((16, 1000), "F"), 1), (random(100003, "F"), 0), (random((1000, 1100), "F"), 0)]
        arrays = [target.put(x) for x, _ in cases]

        def work():
            fftgc.memory.set_cache_limit(0, target.device)
            plans = [target.plan_fft(x, dims) for x, (_, dims) in zip(arrays, cases)]
            return [(plan * x, plan.inv * (plan * x)) for plan, x in zip(plans, arrays)]

        threading.stack_size(65536)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            results = pool.submit(work).result()
        assert threading.stack_size() == 65536
        for (x, dims), (y, back) in zip(cases, results):
            target.check(y, np.fft.fft(double(x), axis=dims))
            target.check(back, x)
    """
    if (target.name, kernels) == ("native", "0"):  # it has nothing but kernels, so it gets the widest instead
        kernels = "1"
    run_python(code, target.name, env={"FFTGC_KERNELS": kernels})


@pytest.mark.parametrize("kernels", ["0", "1"])
@pytest.mark.parametrize("flush_first", [False, True])
def test_flushing_subnormals_changes_no_result(runtime, kernels, flush_first):
    require("torch")
    code = """
        import sys, numpy as np, torch, fftgc

        x = np.full((2000, 256), 1e-41, np.float32)
        wanted, flush, results = 256 * float(x[0, 0]), sys.argv[1] == "True", []
        for flushing in [flush] + [not flush] * 20:  # the pool's threads start under the first mode
            assert torch.set_flush_denormal(flushing)
            results.append(fftgc.rfft(x, 1, threads=2).tobytes())
            assert (x[0, 0] * np.float32(2) == 0) == flushing
        torch.set_flush_denormal(False)
        assert len(set(results)) == 1 and np.frombuffer(results[0], np.float32)[0] == wanted
    """
    run_python(code, flush_first, env={"FFTGC_KERNELS": kernels})


def test_torchs_threads_do_not_flush_for_onemkl_and_keep_their_mode(runtime):
    require("torch")
    code = """
        import threading, numpy as np, torch, fftgc
        from support import double, error, random

        x = random(1 << 21, np.complex64) * np.float32(1e-41)
        wanted, tiny = np.fft.fft(double(x)), torch.full((1 << 22,), 1e-41)
        torch.set_num_threads(2)
        torch.set_flush_denormal(True)

        def work():  # a new thread gets a team of its own, which starts in its mode
            flushed = (tiny * 2).view(torch.int32).count_nonzero()
            torch.set_flush_denormal(False)
            before = (tiny * 2).view(torch.int32).count_nonzero()
            assert flushed == 0 < before < tiny.numel()
            assert error(fftgc.fft(x, threads=2), wanted) < 1e-3  # subnormal numbers have few digits
            assert (tiny * 2).view(torch.int32).count_nonzero() == before

        threading.Thread(target=work).start()
    """
    run_python(code, env={"FFTGC_KERNELS": "0"})


def test_a_small_stack_after_a_fork_and_after_the_main_thread(target):
    code = """
        import os, sys, threading, warnings
        import numpy as np, fftgc
        from support import Target

        warnings.simplefilter("ignore", DeprecationWarning)
        target = Target(sys.argv[1])
        x = target.put(np.ones((16, 1000), np.complex64))

        def work():
            if target.on_host:
                assert not os.waitpid(os.fork() or os._exit(int(target.fft(x, 1)[0, 0] != 1000)), 0)[1]
            if sys.version_info < (3, 12):  # later versions start no thread once the main one has ended
                threading.main_thread().join()
            print(target.get(target.fft(x, 1))[0, 0].real)

        threading.stack_size(65536)
        (worker := threading.Thread(target=work)).start()
        if sys.version_info >= (3, 12):
            worker.join()
    """
    assert float(run_python(code, target.name)) == 1000


@pytest.mark.parametrize("action", ["trim", "fork"])
def test_nothing_waits_for_onemkl_with_the_gil(runtime, action):
    """A waiter with the GIL would let no other thread run until the long call had ended."""
    code = """
        import os, sys, threading, time, warnings
        import numpy as np, fftgc
        from fftgc.registry import find_backend

        warnings.simplefilter("ignore", DeprecationWarning)
        x, small = np.ones((1 << 11, 16381), complex), np.ones(8, complex)
        plan = fftgc.plan_fft_(x, 1, threads=1)
        fftgc.fft(small)

        def fork():
            os.waitpid(os.fork() or os._exit(0), 0)

        threading.Thread(target=plan, args=[x]).start()
        while x[0, 0] == 1:  # the rows are transformed in order, so the array shows how far the call is
            time.sleep(0.001)
        threading.Thread(target=fork if sys.argv[1] == "fork" else find_backend("mkl").trim).start()
        time.sleep(0.02)
        if sys.argv[1] == "trim":
            assert fftgc.fft(small)[0] == 8
        assert x[-1, 0] == 1, "this thread ran only when the long call had ended"
    """
    run_python(code, action, env={"FFTGC_KERNELS": "0"})


@pytest.mark.parametrize(
    ("cupy", "torch", "driver", "words"),
    [
        (None, None, 12, '".[cuda12]"'),
        (None, None, 13, '".[cuda13]"'),
        ("cupy_cuda12x", "'13.0'", 13, '".[cuda12]"'),
        (None, "'12.8'", 13, '".[torch-cuda12]"'),
        (None, "None", 13, '".[cuda13]"'),
        (None, None, 11, "needs CUDA 12"),
        (None, None, 0, "no NVIDIA driver"),
    ],
)
def test_the_install_hint_names_the_cuda_that_is_present(tmp_path, monkeypatch, cupy, torch, driver, words):
    for name in filter(None, [cupy, torch and "torch"]):
        (tmp_path / f"{name}-1.dist-info").mkdir()
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/version.py").write_text(f"debug = False\ncuda: Optional[str] = {torch}\n")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(tmp_path)])
        patch.setattr(installing, "_driver_cuda", lambda: driver)
        assert words in installing.advice("cuda")
