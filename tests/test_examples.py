"""The examples check themselves; these tests run them."""

import runpy
import subprocess
import sys

import pytest

import fftgc
from support import TESTS, require

EXAMPLES = TESTS.parent / "examples"
NAMES = sorted(file.stem for file in EXAMPLES.glob("*.py") if file.stem != "common")


@pytest.fixture
def run(monkeypatch, tmp_path):
    require("matplotlib")
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(name, backend):
        picture = tmp_path / "picture.png"
        monkeypatch.setattr(sys, "argv", [name, "--backend", backend, "--output", str(picture)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return picture

    return run


@pytest.mark.parametrize("name", NAMES)
def test_on_each_backend(run, target, name):
    fftgc.memory.reclaim(target.device)
    commits = target.stats().commits
    assert run(name, target.name).read_bytes().startswith(b"\x89PNG")
    assert target.stats().commits > commits


@pytest.mark.parametrize("name", NAMES)
def test_a_wrong_answer_is_noticed(run, monkeypatch, name):
    call, times = fftgc.Plan.__call__, fftgc.Plan.__mul__
    monkeypatch.setattr(fftgc.Plan, "__call__", lambda p, x, out=None: call(p, 0 * x, out))
    monkeypatch.setattr(fftgc.Plan, "__mul__", lambda p, x: times(p, 0 * x))
    with pytest.raises(SystemExit, match=r"differs|wrong"):
        run(name, "portable")


def test_from_the_command_line_with_the_defaults(tmp_path):
    require("matplotlib")
    subprocess.run([sys.executable, EXAMPLES / "matched_filter.py"], cwd=tmp_path, check=True, timeout=120)
    assert (tmp_path / "matched_filter.png").exists()
