"""The problem generator, ``fftgc check``, and a slice of its problems that takes every route."""

import itertools
import math
import re
import shlex
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from test_cli import python_m

import fftgc
from fftgc.cli import check, links, main, problems
from fftgc.cli.check import reference, routes, trial
from fftgc.cli.devices import open_device
from fftgc.cli.links import Data, Link
from fftgc.cli.shapes import Dice, Storage
from fftgc.devices.threads import default_threads
from fftgc.layout import Layout
from fftgc.planner.problem import Problem
from fftgc.planner.schedule import schedule
from fftgc.run.bound import Bound
from fftgc.transform import convolution
from fftgc.transform.chain import Transform
from fftgc.transform.fourier import forward
from fftgc.transform.step import Signal
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.rules import cufft_rules
from fftgc_native.program import ExecutorProgram
from support import TESTS, assert_close, random, require

SEED = 2026


def drawn(count, seed=SEED, **options):
    return list(itertools.islice(problems.workloads(seed, **options), count))


def size(work):
    return links.elements(work.links)


def bare_plans(count):
    """Of the bare kinds, each as a plan for arrays in C order, and the smallest first."""
    works = [
        work._replace(
            storage=Storage.dense(len(work.input.shape)), out="x" if work.out == "x" else None, call="plan"
        )
        for work in drawn(count)
        if work.kind in problems.BARE_KINDS
    ]
    return sorted(works, key=size)


def expected_routes(rules, work):
    """What the rules choose for one of the ``bare_plans``."""
    (link,) = work.links
    x = link.output if link.function == "irfft" else link.input
    x, dims = Signal(x.shape, np.dtype(x.dtype)), link.options["dims"]
    options = {"overlap": "same" if work.out == "x" else "none", "threads": work.threads or default_threads()}
    if link.operand:
        response = Layout.dense(link.operand[0].shape, np.dtype(link.operand[0].dtype))
        transforms = [convolution.filtering(x, dims, response.shape).transform]
        options["operands"] = (response,)
    else:
        transforms = [there := Transform(x, (forward(x, dims),)), there.inverse()]
    chosen = [schedule(Problem.dense(each, **options), rules) for each in transforms]
    return routes.names(core for each in chosen for core in each.cores())


def smallest_for_each_route(rules):
    """Of some thousands of problems, the few that it takes to reach all their routes."""
    chosen, covered, wanted = [], set(), routes.possible(rules)
    for work in bare_plans(8000 if rules.fuser else 5000):  # a fuser has more routes, and rarer ones
        if rules.fuser and covered >= wanted:  # its searches are slow
            break
        if new := expected_routes(rules, work) - covered:
            chosen.append(work)
            covered |= new
    return chosen, covered


def test_a_slice_is_right_and_takes_every_route(capsys, vendor):
    tally = check.Tally(device := open_device(vendor.device))
    if device.backend.name != vendor.name:
        pytest.skip("it is not the default backend")
    every_kind = drawn(len(problems.KINDS), sizes=(1 << 12, 1 << 18))
    for work in every_kind + smallest_for_each_route(device.backend.rules)[0]:
        tally.add(work)
    assert (tally.wrong, tally.skipped, tally.fell_back) == (0, 0, 0), capsys.readouterr().out
    assert routes.possible(device.backend.rules) - set(tally.routes) == set()


def test_a_slice_is_right_on_the_portable_backend():
    device, reached = open_device("cpu"), set()
    for work in drawn(60, sizes=(1 << 10, 1 << 15)):
        outcome = trial.run(device, work, "portable")
        assert not outcome.faults, work
        reached |= outcome.routes
    assert routes.possible(require("portable").rules) == reached


@pytest.mark.thorough
@pytest.mark.parametrize("chip", [Chip(shared=64 << 10, cluster=1), Chip()], ids=["no clusters", "clusters"])
def test_the_problems_reach_every_route_of_a_gpu(chip):
    rules = cufft_rules(chip=chip)
    possible = routes.possible(rules)
    for words in ("direct", "transposed", "rows: fftgc kernel", "axes: fftgc kernel", "a factor", "chirp"):
        assert any(words in name for name in possible), words
    assert possible - smallest_for_each_route(rules)[1] == set()


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("type", [1, 2, 3, 4])
@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
def test_the_reference_has_scipys_cosine_transforms(name, type, norm):
    x, data = random((5, 3, 2)), Data((5, 3, 2), "complex128")
    link = Link(name, data, data, {"dims": (2, 0), "type": type, "norm": norm})
    got = reference.evaluate(reference.of_chain([link], [None]), x)
    assert_close(got, getattr(scipy.fft, name + "n")(x, type, axes=(2, 0), norm=norm))


def test_the_reference_has_scipys_convolutions():
    for seed in range(40):
        link = links.convolve(Dice(seed), Data((9, 6), "float64"), (0, 1))
        x, kernel, mode = random((9, 6), "d"), random(link.operand[0].shape, "d"), link.options["mode"]
        full = scipy.signal.fftconvolve(x, np.atleast_2d(kernel), mode.replace("causal", "full"))
        got = reference.evaluate(reference.of_chain([link], [kernel]), x)
        assert_close(got.real, full[:9, :6] if mode == "causal" else full)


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
        assert kind == "small" or sum(size(work) >= 1 << 20 for work in some) > 30
        if kind == "padded in place":
            continue
        never_in_place = kind in ("real", "short-time", "narrow input", "power")
        assert {work.out == "x" for work in some} == {False, not never_in_place}
        for field in Storage._fields:
            usual = [
                getattr(Storage.dense(len(w.input.shape)), field) == getattr(w.storage, field) for w in some
            ]
            assert any(usual) and not all(usual)
    batches = {w.input.shape[-2:] for w in sample if w.kind == "planes" and size(w) >= 1 << 21}
    assert {(8, 8), (32, 32)} <= batches
    chains = [work.links for work in sample if work.kind == "composition"]
    assert {len(chain) for chain in chains} == {2, 3, 4, 5}
    pairs = {(link.function, link.form) for chain in chains for link in chain}
    assert pairs >= {*itertools.product(["fft", "rfft", "dct", "dst", "multiply", "stft"], ["", "H", "inv"])}
    assert {"int16", "float16", "float32"} <= {work.stored for work in sample if work.kind == "narrow input"}


def test_sizes_can_be_chosen():
    sizes = [size(work) for work in drawn(600, sizes=(1 << 24, 1 << 25))]
    assert all(size <= 1 << 18 or 1 << 22 <= size <= 3 << 24 for size in sizes)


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
    def forgetful(bound, x, out, src, dst, scale, *rest, launch=Bound.launch):
        return launch(bound, x, out, src, dst, 1.0 if x.size >= 1 << 20 and x.ndim > 2 else scale, *rest)

    monkeypatch.setattr(Bound, "launch", forgetful)
    monkeypatch.setattr(Bound, "learn", lambda *args: False)  # or the compiled twin would take over
    planes = (work for work in problems.workloads(SEED) if work.kind == "planes" and not work.out)
    start = next(w for w in planes if 1 << 20 <= size(w) < 1 << 21 and w.links[0].function == "fft")
    command = ["check", "--seed", str(start.seed), "--seconds", "0.001", "--device", "host"]
    for _ in range(2):
        assert main(command) == 1
        output = capsys.readouterr().out
        assert (
            f"WRONG: {start}" in output and "inverse: relative error" in output and "FAILED on cpu" in output
        )
        command = shlex.split(re.search(r"fftgc (check --seed .*)", output)[1])


def sabotaged(monkeypatch, spoil, dtype="complex64", **changes):
    """The faults found in a small problem, when ``spoil(x, result)`` follows each call."""
    call = fftgc.Plan.__call__

    def spoiled(plan, x, out=None):
        result = call(plan, x, out)
        spoil(x, result)
        return result

    monkeypatch.setattr(fftgc.Plan, "__call__", spoiled)
    work = problems.Workload(
        0, "rows", (links.bare(Data((9, 64), dtype), (1,), False),), dtype, Storage.dense(2)
    )
    return trial.run(open_device("cpu"), work._replace(**changes)).faults


def test_each_kind_of_fault_is_noticed(monkeypatch):
    padded = Storage.dense(2)._replace(margins=(0, 1))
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
    commit = ExecutorProgram.commit

    def refusing(self):
        if any(core.solver != "direct vendor call" for each in self.schedules for core in each.cores()):
            raise fftgc.BackendError("commit", 1)
        commit(self)

    rules = require("mkl").rules
    monkeypatch.setattr(ExecutorProgram, "commit", refusing)
    fftgc.memory.reclaim()
    columns = [work for work in bare_plans(1000) if work.kind == "columns"]
    work = next(w for w in columns if any("direct" not in name for name in expected_routes(rules, w)))
    monkeypatch.setattr(problems, "workloads", lambda seed: [work])
    assert main(["check", "--seconds", "0", "--device", "cpu"]) == 0
    assert "1 of the problems fell back" in capsys.readouterr().out


def test_a_run_that_could_check_nothing_fails(capsys):
    fftgc.memory.set_limit(1)
    assert main(["check", "--seed", "1", "--seconds", "0", "--device", "cpu"]) == 1
    assert "0 problems checked, 0 wrong, 1 skipped" in capsys.readouterr().out
