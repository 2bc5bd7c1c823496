import argparse
import importlib.util
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import fftgc
from fftgc.cli import bench, demo, devices, main
from fftgc.cli.bench import forms
from fftgc.cli.bench.cases import case
from fftgc.cli.bench.forms import Declined, Form, Job
from fftgc.cli.bench.suite import Suite
from fftgc.registry import BACKENDS
from support import TESTS


def python_m(*args, env=None, cwd=TESTS):
    return subprocess.run(
        [sys.executable, "-m", *map(str, args)],
        env={**os.environ, **(env or {})},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )


def run_suite(folder, cases, lineup=forms.against_peers):
    """The exit status, and the entries of each case."""
    parser = argparse.ArgumentParser()
    bench.add_arguments(parser)
    args = parser.parse_args(["--effort", "estimate", "--output", str(folder)])
    status = bench.run(args, lambda kind, threads: Suite(cases, {"peers": lineup}))
    results = json.loads((folder / "speed-host.json").read_text())["results"]
    return status, [result["entries"] for result in results]


@pytest.fixture(autouse=True)
def keep_environment(monkeypatch):
    monkeypatch.setenv("KMP_BLOCKTIME", os.environ.get("KMP_BLOCKTIME", "5"))


def test_info_names_every_backend(capsys):
    assert main(["info"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert set(BACKENDS) <= {line.split()[0] for line in lines if line}


def test_info_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(BACKENDS, "absent", ("cuda", "fftgc_absent:Backend"))
    assert main(["info"]) == 0
    text = " ".join(capsys.readouterr().out.split()).partition("absent unavailable")[2]
    assert "pip install" in text


def test_demo():
    done = python_m("fftgc", "demo")
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    for words in (
        "fft_(x, 1); ifft_(x, 1)",
        "one plan",
        "cycles",
        "peak workspace",
        "All results are correct",
    ):
        assert words in done.stdout
    assert "\x1b" not in done.stdout


def test_demo_fails_on_a_wrong_result(monkeypatch, capsys):
    monkeypatch.setattr(devices, "DEVICES", ["cpu"])
    monkeypatch.setattr(demo, "_SHAPE", (2, 100, 4))
    monkeypatch.setattr(fftgc, "fft_", lambda x, dims: x)
    monkeypatch.setattr(fftgc, "ifft_", lambda x, dims: x)
    assert main(["demo"]) == 1
    out, err = capsys.readouterr()
    assert "FAILED on cpu" in out and "the error of" in err


def test_a_bad_limit_is_a_message():
    done = python_m("fftgc", "info", env={"FFTGC_MEMORY_LIMIT": "plenty"})
    assert done.returncode == 1
    assert "FFTGC_MEMORY_LIMIT" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "args",
    [["nothing"], ["bench", "--threads", "0"], ["bench", "--device", "gpu"], ["bench", "--part", "3/2"]],
)
def test_bad_arguments(args):
    with pytest.raises(SystemExit, match="2"):
        main(args)


def test_impossible_requests(capsys):
    assert main(["bench", "--only", "no such case"]) == 2
    assert "forward complex64 1024" in capsys.readouterr().err
    assert main(["bench", "--device", "cuda", "--threads", "2"]) == 2


def test_bench_writes_its_files(tmp_path):
    folder = tmp_path / "new"
    done = python_m("fftgc", "bench", "--only", "forward*1024", "--threads", 1, "--output", folder)
    assert done.returncode == 0, done.stderr
    report = json.loads((folder / "speed-host.json").read_text())
    (result,) = report["results"]
    entries = {entry["column"]: entry for entry in result["entries"]}
    assert report["complete"] and {"fftgc estimate", "fftgc measure", "numpy.fft", "copy"} <= set(entries)
    assert all(entry["seconds"] > 0 for entry in entries.values())
    assert "transform of 1024" in entries["fftgc measure"]["passes"][0]
    table = (folder / "speed-host.md").read_text()
    assert report["model"] in table and table in done.stdout
    if importlib.util.find_spec("matplotlib"):
        assert (folder / "speed-host.png").read_bytes().startswith(b"\x89PNG")


def test_every_task_is_right_in_every_library(tmp_path):
    layouts = [((12, 10), 0), ((12, 10), None)]
    cases = [
        case(task, shape, along, dtype, threads=1)
        for task in ("forward", "inverse", "round trip", "in place", "filter")
        for dtype in ("complex64", "float64")
        for shape, along in layouts
        if (task, dtype) != ("in place", "float64")
    ]

    def lineup(work, efforts, peers):
        for form in forms.against_peers(work, efforts, peers):
            # What a peer gets wrong by itself is not this suite's concern.
            if form.column != "mkl_fft":
                yield form

    status, results = run_suite(tmp_path, cases, lineup)
    assert status == 0
    assert [entry for entries in results for entry in entries if entry["status"] != "ok"] == []


def test_a_bad_peer_is_reported_and_not_timed(tmp_path):
    def lineup(work, efforts, peers):
        def spoil():
            y = np.fft.fft(work.src)
            work.src[0] += 1
            return y

        def decline():
            raise Declined

        yield from forms.ours(work, efforts)
        yield Form("off", "", lambda: Job(lambda: 1.001 * np.fft.fft(work.src)))
        yield Form("idle", "", lambda: Job(lambda: work.mid))
        yield Form("spoils", "", lambda: Job(spoil))
        yield Form("declines", "", decline)
        yield Form("raises", "", lambda: Job(lambda: 1 / 0))

    status, [(ours, *peers)] = run_suite(tmp_path, [case("forward", (64,), threads=1)], lineup)
    assert status == 0 and ours["seconds"] > 0
    assert [peer["status"] for peer in peers] == ["wrong", "wrong", "wrong", "failed"]
    assert not any(peer["samples"] for peer in peers)
    assert "ZeroDivisionError" in (tmp_path / "speed-host.md").read_text()


def test_a_wrong_fftgc_fails_the_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(fftgc, "plan_fft", fftgc.plan_bfft)
    status, _ = run_suite(tmp_path, [case("round trip", (64,), threads=1)], lambda w, e, _: forms.ours(w, e))
    assert status == 1
    assert "fftgc estimate wrong" in capsys.readouterr().err


def test_a_case_that_cannot_be_set_up_fails_the_run_but_does_not_end_it(tmp_path, capsys):
    def lineup(work, efforts, peers):
        if work.case.size == 32:
            raise RuntimeError("no such luck")
        return forms.ours(work, efforts)

    status, (first, second) = run_suite(
        tmp_path, [case("forward", (n,), threads=1) for n in (32, 64)], lineup
    )
    assert status == 1 and first == [] and second[0]["seconds"] > 0
    assert "no such luck" in capsys.readouterr().err


def test_the_full_suite_judges_its_goals(tmp_path):
    done = python_m("benchmarks.speed", "--only", "calls", "--output", tmp_path, cwd=TESTS.parent)
    assert done.returncode == 0, done.stderr
    verdicts = json.loads((tmp_path / "speed-host.json").read_text())["verdicts"]
    measured = [verdict for verdict in verdicts if verdict["measured"]]
    assert {verdict["effort"] for verdict in measured} == {"estimate", "measure"}
    assert all("at 64" in verdict["goal"] for verdict in measured)
    assert "## Goals" in done.stdout and "not measured" in done.stdout
