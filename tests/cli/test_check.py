"""The problem generator, ``fftgc check``, and a slice of its problems that takes every route."""

import itertools
import math
import re
import shlex
import subprocess
import sys
import textwrap
import types

import pytest

import fftgc
from fftgc.devices.host import default_threads
from fftgc.contract import Problem
from fftgc.cli import check, main, problems
from fftgc.cli.check import routes, trial
from fftgc.cli.devices import open_device
from fftgc.planner import schedule
from fftgc.planner.problem import simplify
from fftgc.plans import launch
from fftgc_cufft.rules import CufftRules
from fftgc_mkl.backend import MklProgram
from support import TESTS, require
from test_cli import python_m

SEED = 2026


def drawn(count, seed=SEED, **options):
    return list(itertools.islice(problems.workloads(seed, **options), count))


def expected_routes(backend, work):
    """What the rules choose, for a problem whose arrays are in C order. Nothing for the others."""
    dense = problems.Storage.dense(len(work.shape))
    if work.storage != dense or work.out not in (None, dense) or work.call == "measured plan":
        return set()
    varies = None if work.response is None else tuple(n > 1 for n in work.response)
    halved, threads = work.dims[-1] if work.real else None, work.threads or default_threads()
    effort = "once" if work.call == "one-shot" else "estimate"
    problem = Problem(work.shape, work.dims, halved, work.double, work.inplace, varies, threads, effort)
    problem = simplify(problem, dense.order)
    chosen = schedule.by_rule(problem, backend.rules)
    return routes.names(backend, problem, chosen.forward + chosen.backward)


def smallest_for_each_route(backend):
    """Of some thousands of problems, the few that it takes to reach all their routes."""
    chosen, covered = [], set()
    for work in sorted(drawn(6000), key=lambda work: math.prod(work.shape)):
        if new := expected_routes(backend, work) - covered:
            chosen.append(work)
            covered |= new
    return chosen, covered


def test_a_slice_is_right_and_takes_every_route(capsys, vendor):
    tally = check.Tally(device := open_device(vendor.device))
    if device.backend.name != vendor.name:
        pytest.skip("it is not the default backend")
    for work in drawn(2 * len(problems.KINDS)) + smallest_for_each_route(device.backend)[0]:
        tally.add(work)
    assert (tally.wrong, tally.skipped, tally.fell_back) == (0, 0, 0), capsys.readouterr().out
    assert routes.possible(device.backend) - set(tally.routes) == set()


def test_a_slice_is_right_on_the_portable_backend(monkeypatch, capsys):
    device, plan = open_device("cpu"), fftgc.plans.build._template

    def on_portable(kind, adapter, x, d, dims, threads, backend, *rest):
        return plan(kind, adapter, x, d, dims, threads, "portable", *rest)

    monkeypatch.setattr(fftgc.plans.build, "_template", on_portable)
    tally = check.Tally(device)
    for work in drawn(60, sizes=(1 << 10, 1 << 17)):
        tally.add(work)
    assert (tally.wrong, tally.skipped) == (0, 0), capsys.readouterr().out
    assert routes.possible(require("portable")) == set(tally.routes)


@pytest.mark.parametrize("shared_bytes", [64 << 10, 227 << 10])
def test_the_problems_reach_every_route_of_a_gpu(shared_bytes):
    rules = CufftRules(shared_bytes=shared_bytes)
    backend = types.SimpleNamespace(rules=rules, algorithm=rules.algorithm)
    possible = routes.possible(backend)
    assert any("chirp" in name for name in possible)
    assert possible - smallest_for_each_route(backend)[1] == set()


def test_each_problem_follows_from_its_seed_alone():
    first, second = drawn(200), drawn(200, SEED + 1)
    assert first == [problems.workload(work.seed) for work in first]
    assert first[50:] == drawn(150, first[50].seed)
    assert not {work.seed for work in first} & {work.seed for work in second}


def test_every_kind_comes_in_every_variety():
    sample = drawn(200 * len(problems.KINDS))
    for kind in problems.KINDS:
        some = [work for work in sample if work.kind == kind]
        assert len(some) == 200
        assert {work.double for work in some} == {False, True}
        assert {work.inplace for work in some} == {False, kind != "real"}
        for field in problems.Storage._fields:
            usual = [
                getattr(problems.Storage.dense(len(w.shape)), field) == getattr(w.storage, field)
                for w in some
            ]
            assert any(usual) and not all(usual)
        assert kind == "small" or sum(math.prod(work.shape) >= 1 << 20 for work in some) > 40
    batches = {w.shape[-2:] for w in sample if w.kind == "planes" and math.prod(w.shape) >= 1 << 21}
    assert {(8, 8), (32, 32)} <= batches


def test_sizes_can_be_chosen():
    sizes = [math.prod(work.shape) for work in drawn(600, sizes=(1 << 24, 1 << 25))]
    assert all(size <= 8192 or 1 << 22 <= size <= 3 << 24 for size in sizes)


def test_the_command():
    done = python_m("fftgc", "check", "--seed", SEED, "--seconds", 3)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    assert f"seed {SEED}" in done.stdout and done.stdout.endswith("All results are correct.\n")
    assert done.stdout.count("Routes reached") == done.stdout.count(" checked, 0 wrong") >= 1


def test_a_problem_that_ends_the_process_is_named():
    code = """
        import os, fftgc, fftgc.cli
        fftgc.Plan.__call__ = lambda *args, **options: os._exit(9)
        fftgc.cli.main(["check", "--seed", "24", "--device", "cpu"])
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], cwd=TESTS, capture_output=True, text=True
    )
    assert done.returncode == 9 and f"CRASHED: {problems.workload(24)}" in done.stdout
    assert done.stdout.endswith("fftgc check --seed 24 --seconds 0 --device cpu\n")


def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert main(["check", "--seed", "0", "--seconds", "0", "--device", "host"]) == 0
    assert re.search(r"0% \|.*\| 0 problems, 0 wrong", capsys.readouterr().err)


@pytest.mark.parametrize(
    "args", [["--seed", "-1"], ["--seed", "x"], ["--seconds", "nan"], ["--seconds", "-2"]]
)
def test_bad_numbers(args):
    with pytest.raises(SystemExit, match="2"):
        main(["check", *args])


@pytest.mark.parametrize("name", ["gpu", "cpu:3", ""])
def test_a_bad_device(name, capsys):
    assert main(["check", "--device", name]) == 2
    assert repr(name) in capsys.readouterr().err


def test_an_inverse_that_loses_its_scale_on_large_batches_is_found_and_reproduced(monkeypatch, capsys):
    def direct(op, lease, adapter, x, out, scale, *rest, real=launch.direct):
        forgets = op.backward and len(op.spec.dims) == 2 and x.size >= 1 << 20 and x.ndim > 2
        return real(op, lease, adapter, x, out, 1.0 if forgets else scale, *rest)

    monkeypatch.setattr(launch, "direct", direct)
    planes = (work for work in problems.workloads(SEED) if work.kind == "planes" and not work.inplace)
    start = next(w for w in planes if math.prod(w.shape) >= 1 << 20 and "; C order" in str(w) and not w.out)
    command = ["check", "--seed", str(start.seed), "--seconds", "0.001", "--device", "host"]
    for _ in range(2):
        assert main(command) == 1
        output = capsys.readouterr().out
        assert (
            f"WRONG: {start}" in output and "inverse: relative error" in output and "FAILED on cpu" in output
        )
        command = shlex.split(re.search(r"fftgc (check --seed .*)", output)[1])


def sabotaged(monkeypatch, spoil, **changes):
    """The faults found in a small problem, when ``spoil(x, result)`` follows each call."""
    dense, call = problems.Storage.dense(2), fftgc.Plan.__call__

    def spoiled(plan, x, out=None):
        result = call(plan, x, out)
        spoil(x, result)
        return result

    monkeypatch.setattr(fftgc.Plan, "__call__", spoiled)
    work = problems.Workload(
        0, "rows", (9, 64), (1,), "complex64", None, False, False, dense, None, "plan", 1
    )
    return trial.run(open_device("cpu"), work._replace(**changes)).faults


def test_each_kind_of_fault_is_noticed(monkeypatch):
    padded = problems.Storage.dense(2)._replace(margins=(0, 1))
    for words, spoil, changes in [
        ("relative error", lambda x, y: y.put(5, 0), {}),
        ("relative error inf", lambda x, y: y.put(5, math.nan), {"dtype": "float64"}),
        ("input was changed", lambda x, y: x.put(5, 0), {}),
        ("outside the result", lambda x, y: y.base.put(-1, 0), {"out": padded}),
    ]:
        with monkeypatch.context() as patch:
            faults = sabotaged(patch, spoil, **changes)
        assert [fault.partition(":")[0] for fault in faults] == ["forward", "inverse", "adjoint", "multiple"]
        assert all(words in fault for fault in faults)
    assert sabotaged(monkeypatch, lambda x, y: 1 / 0) == ["forward: ZeroDivisionError: division by zero"]


def test_a_lack_of_memory_hides_no_fault(monkeypatch):
    calls = []

    def spoil(x, y):
        if calls:
            raise MemoryError
        calls.append(y.put(5, 0))

    assert [fault.partition(":")[0] for fault in sabotaged(monkeypatch, spoil)] == ["forward"]


def test_a_refused_route_is_reported(monkeypatch, capsys):
    rules, commit = require("mkl").rules, MklProgram.commit

    def refusing(self):
        if self.schedule != schedule.plain(self.schedule.problem, rules):
            raise fftgc.BackendError("commit", 1)
        commit(self)

    monkeypatch.setattr(MklProgram, "commit", refusing)
    fftgc.memory.reclaim()
    work = next(w for w in drawn(1000) if w.kind == "columns" and w.call == "plan" and 8 < min(w.shape) < 32)
    assert main(["check", "--seed", str(work.seed), "--seconds", "0", "--device", "cpu"]) == 0
    assert "1 of the problems fell back" in capsys.readouterr().out


def test_a_run_that_could_check_nothing_fails(capsys):
    fftgc.memory.set_limit(1)
    assert main(["check", "--seed", "1", "--seconds", "0", "--device", "cpu"]) == 1
    assert "0 problems checked, 0 wrong, 1 skipped" in capsys.readouterr().out
