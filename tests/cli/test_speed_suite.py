"""The drawn cases and whole jobs of ``python -m benchmarks.speed``, at small sizes on the host."""

import collections
import json
import subprocess
import sys

import numpy as np
import pytest

from fftgc.cli.bench import cuda_peers, engine, host_peers
from fftgc.cli.bench.cases import Data, Work
from fftgc.cli.devices import Device
from support import TESTS

SIZES = (1 << 12, 1 << 15)


@pytest.fixture(scope="module")
def speed():
    """The suite's package, which a checkout has and an installation does not."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(TESTS.parent)
        import benchmarks.speed.suites
    return benchmarks.speed


class HostWithTensors(Device):
    def get(self, x):
        return np.asarray(x)


@pytest.fixture
def run(monkeypatch):
    """Checks a case's forms without timing them, and returns the columns that took part."""
    monkeypatch.setattr(engine, "_race", lambda work, runners: None)

    def run(work, lineup, peers):
        with work.cleanup:
            result = engine.contest(work, lineup(work, ["estimate"], peers))
        assert [(work.case.name, entry) for entry in result.entries if entry.status != "ok"] == []
        return result.columns()

    return run


def test_plain_cases_are_even_over_kinds_and_directions(speed):
    cases = speed.drawn.transforms(5, 40, (1 << 22, 1 << 25))
    counts = collections.Counter((case.kind, case.task) for case in cases)
    assert counts == {(kind, task): 2 for kind in speed.drawn.KINDS for task in ("forward", "inverse")}
    assert all(case.real == (case.kind == "real") for case in cases)
    assert all(1 << 21 <= case.size <= 3 << 24 for case in cases if case.kind not in ("small", "real"))
    assert cases == speed.drawn.transforms(5, 60, (1 << 22, 1 << 25))[:40]
    assert len(set(cases) - set(speed.drawn.transforms(6, 40, (1 << 22, 1 << 25)))) > 35


def test_the_cuda_suite_has_a_lineup_and_a_goal_for_each_contest(speed):
    suite = speed.suites.full("cuda", None, seed=3)
    counts = collections.Counter(case.contest for case in suite.cases)
    assert counts["plain"] == 40 and counts["jobs"] == 22 and set(counts) <= set(suite.lineups)
    assert {effort for case in suite.cases for effort in suite.default_efforts(case)} == {"estimate"}
    assert {verdict.cases for verdict in suite.judge([], ["estimate"])} >= {40, 22, counts["cosines"], 2}


def test_every_form_of_a_plain_case_is_right(speed, run):
    pytest.importorskip("torch")
    device = HostWithTensors("cpu")
    for case in speed.drawn.transforms(1, 40, SIZES):
        columns = run(
            Work(case, Data(device, case)), speed.lineups.plain, [host_peers.scipy, cuda_peers.torch]
        )
        assert sum(column.startswith("fftgc") for column in columns) == 4


@pytest.mark.parametrize("peer", [host_peers.scipy, cuda_peers.torch], ids=["scipy", "torch"])
def test_every_recipe_of_a_job_is_right(speed, run, peer):
    pytest.importorskip(peer.__name__)
    device = HostWithTensors("cpu")
    for case in speed.drawn.whole_jobs(2, 40, SIZES):
        job = speed.jobs.SETUPS[case.kind](device, case)
        assert len(run(job, speed.jobs.against_recipes, [peer])) == 3, case.name


def test_a_wrong_job_is_caught(speed):
    (case,) = [case for case in speed.drawn.whole_jobs(0, 1, SIZES) if case.kind == "short filter"]
    job = speed.jobs.SETUPS[case.kind](Device("cpu"), case)
    right = job.ours("estimate").run
    assert job.error(right) < 1e-6
    assert job.error(lambda: np.roll(right(), 1)) > 0.1
    assert job.error(lambda: job.dst) == np.inf


def test_a_part_of_a_run_is_reported_by_kind(tmp_path):
    args = "--seed 4 --only cosines --threads 1 --part 2/3 --without mkl_fft --output"
    command = [sys.executable, "-m", "benchmarks.speed", *args.split(), tmp_path]
    done = subprocess.run(command, cwd=TESTS.parent, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    report = json.loads((tmp_path / "speed-host-2-of-3.json").read_text())
    assert report["complete"] and len(report["results"]) == 2 and "--seed 4" in report["command"]
    assert report["absent"]["mkl_fft"] == "left out"
    for result in report["results"]:
        (ours,) = [entry for entry in result["entries"] if entry["role"] == "fftgc"]
        assert ours["passes"] and ours["planning_seconds"] > 0 and ours["first_call_seconds"] > 0
        assert f"{result['name']}: fftgc " in done.stdout
    assert "speed-ups by kind" in done.stdout
