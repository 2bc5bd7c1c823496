"""The SYCL backend in a process's life: finding the device, building the shim, fork and exit."""

import os
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fftgc import BackendUnavailableError
from fftgc.devices import sycl_runtime
from fftgc_sycl import build
from support import require, run_python

TRANSFORM = "assert fftgc.fft(dpnp.ones(4, dtype='c8')).asnumpy().tolist() == [4, 0, 0, 0]"
BUILD = """
    from fftgc_sycl.build import built_shim
    with built_shim() as path:
        print(path)
"""


@pytest.fixture
def sycl():
    require("sycl")


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """An environment with nothing in it but Intel's CPU driver."""
    site = tmp_path / "lib/python3/site-packages"
    site.mkdir(parents=True)
    (tmp_path / "lib/libintelocl.so").touch()
    monkeypatch.setattr(sys, "path", [str(site)])
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("OCL_ICD_FILENAMES", "")
    monkeypatch.delenv("OCL_ICD_VENDORS", raising=False)
    return tmp_path / "lib/libintelocl.so"


@pytest.fixture
def compiler(sycl, tmp_path, monkeypatch):
    """An empty cache, and a compiler that is quick because it builds nothing. Returns its log."""
    script, log = tmp_path / "compiler", tmp_path / "log"
    script.write_text(f'echo ran >> "{log}"\nwhile [ "$1" != -o ]; do shift; done\necho library > "$2"\n')
    log.touch()
    monkeypatch.setenv("CXX", shlex.join(["sh", str(script)]))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return log


def built():
    with build.built_shim() as path:
        assert path.is_file()
        return path


def test_the_cpu_driver_is_added_once_after_the_users_own(driver):
    os.environ["OCL_ICD_FILENAMES"] = "/opt/other.so"
    sycl_runtime.expose_cpu_device()
    sycl_runtime.expose_cpu_device()
    assert os.environ["OCL_ICD_FILENAMES"] == f"/opt/other.so{os.pathsep}{driver}"
    assert "OCL_ICD_VENDORS" not in os.environ


def test_nothing_is_set_without_the_cpu_driver(driver):
    driver.unlink()
    del os.environ["OCL_ICD_FILENAMES"]
    sycl_runtime.expose_cpu_device()
    assert "OCL_ICD_FILENAMES" not in os.environ


@pytest.mark.parametrize("imports", ["fftgc, dpnp", "dpnp, fftgc"])
def test_the_cpu_device_appears_with_no_variable_set(sycl, imports):
    run_python(f"import os; os.environ.pop('OCL_ICD_FILENAMES', 0); import {imports}; {TRANSFORM}")


def test_devices_listed_before_fftgc_was_imported_are_explained(sycl):
    output = run_python("""
        import os
        os.environ.pop("OCL_ICD_FILENAMES", None)
        import dpctl
        if dpctl.get_devices():
            print("system")
        else:
            import fftgc.registry, pytest
            with pytest.raises(fftgc.BackendUnavailableError, match="import fftgc before"):
                fftgc.registry.find_backend("sycl")
    """)
    if output:
        pytest.skip("the system has SYCL drivers of its own")


def test_two_processes_build_one_shim_at_once(sycl, tmp_path):
    def use(_):
        run_python(f"import fftgc, dpnp; {TRANSFORM}", env={"XDG_CACHE_HOME": str(tmp_path)})

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(use, range(2)))
    assert sorted(path.suffix for path in (tmp_path / "fftgc").iterdir()) == [".lock", ".so"]


def test_the_shim_is_compiled_once(compiler):
    with ThreadPoolExecutor(3) as pool:
        paths = set(pool.map(lambda _: run_python(BUILD).strip(), range(3)))
    assert paths == {str(built())}
    assert built().parent == compiler.parent / "cache/fftgc"
    assert compiler.read_text().count("ran") == 1


def test_a_cached_shim_needs_no_compiler(compiler, monkeypatch):
    path = built()
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert built() == path


def test_a_damaged_shim_is_rebuilt(compiler):
    whole = built().read_bytes()
    built().write_bytes(whole[:-1])
    assert built().read_bytes() == whole


def test_another_version_or_source_gets_its_own_shim(compiler, tmp_path, monkeypatch):
    first, find = built(), build.find_installed
    header = tmp_path / "mkl_version.h"
    header.write_text("#define INTEL_MKL_VERSION 20990100\n")
    monkeypatch.setattr(build, "find_installed", lambda name: header if header.name in name else find(name))
    second = built()
    assert "20990100" in second.name
    monkeypatch.setattr(build, "SOURCE", header)
    assert len({first, second, built()}) == 3


def test_with_no_writable_cache_the_shim_is_temporary(compiler, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(compiler))  # a file
    assert not built().exists()


@pytest.mark.parametrize("variable", ["CXX", "PATH"])
def test_a_missing_compiler_is_named(compiler, monkeypatch, variable):
    monkeypatch.delenv("CXX")
    monkeypatch.setenv(variable, "nowhere")
    with pytest.raises(BackendUnavailableError, match=r"needs a C\+\+17 compiler.*install g\+\+"):
        built()


def test_a_failed_compilation_is_reported_and_leaves_nothing(compiler, monkeypatch):
    monkeypatch.setenv("CXX", "sh -c 'echo bad syntax >&2; exit 1'")
    with pytest.raises(BackendUnavailableError, match="bad syntax"):
        built()
    assert [path.suffix for path in (compiler.parent / "cache/fftgc").iterdir()] == [".lock"]


def test_missing_headers_name_their_package(compiler, monkeypatch):
    find = build.find_installed
    monkeypatch.setattr(build, "find_installed", lambda name: None if "dft.hpp" in name else find(name))
    with pytest.raises(BackendUnavailableError, match="onemkl-sycl-include"):
        built()


def test_a_forked_child_is_told_to_spawn(sycl):
    run_python("""
        import os, warnings
        import fftgc, dpnp, numpy as np, pytest
        warnings.simplefilter("ignore", DeprecationWarning)

        def in_child(*calls):
            if not (pid := os.fork()):
                status = 1
                try:
                    for call in calls:
                        with pytest.raises(fftgc.BackendUnavailableError, match="spawn"):
                            call()
                    assert fftgc.fft(np.ones(2)).tolist() == [2, 0]
                    status = 0
                finally:
                    os._exit(status)
            assert os.waitpid(pid, 0)[1] == 0

        x = dpnp.ones(8, dtype="c8")
        in_child(lambda: fftgc.fft(x))  # fftgc has not seen a dpnp array yet
        plan = fftgc.plan_fft(x)
        plan * x
        in_child(
            lambda: plan * x,
            lambda: plan(x, out=x),
            lambda: fftgc.fft(x),
            lambda: fftgc.plan_rfft(x.real),
            lambda: fftgc.fftshift(x),
        )
        assert (plan * x).asnumpy()[0] == 8
    """)


def test_exit_is_quiet_with_live_plans_and_running_daemon_threads(sycl):
    run_python("""
        import threading
        import fftgc, dpnp

        x, large = dpnp.ones((8, 64), dtype="c8"), dpnp.ones((64, 10007), dtype="c8")
        plan = fftgc.plan_fft(x, 1)
        cycle = [fftgc.plan_rfft(x.real)]
        cycle.append(cycle)
        jobs = [
            lambda n: plan * x,
            lambda n: plan * x[::-1],
            lambda n: fftgc.ifft(large, 1),
            lambda n: fftgc.plan_fft(large[0, : 2 + n % 10000]),
        ]
        started = threading.Semaphore(0)

        def repeat(job):
            job(0)
            started.release()
            for n in range(10**9):
                job(n)

        for job in jobs:
            threading.Thread(target=repeat, args=(job,), daemon=True).start()
        for job in jobs:
            started.acquire()
    """)
