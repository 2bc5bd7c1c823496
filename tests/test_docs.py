"""Runs the code in the manual and in the docstrings."""

import doctest
import importlib
import inspect
import pydoc
import re

import numpy as np
import pytest

import fftgc
from support import TESTS, require, run_python

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEEDS = {"cupy": "cufft", "dpnp": "sycl", "torch": "torch", "dask": "dask", "scipy": "scipy"}
API = ["algebra", "cosine", "fourier", "frequencies", "products", "queues", "short_time"]
MODULES = ["", ".memory", *(f".api.{name}" for name in API)]  # Plan is found in the first


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def programs():
    """A page's Python blocks run in order, in one process. A recipe must run by itself."""
    for page in PAGES:
        text = page.read_text()
        for part in text.split("\n## ") if page.stem == "recipes" else [text]:
            if code := "\n".join(re.findall(r"^```python\n(.*?)^```", part, re.M | re.S)):
                needs = [
                    need for name, need in NEEDS.items() if re.search(rf"^(import|from) {name}", code, re.M)
                ]
                title = page.stem if part is text else anchor_of(part.partition("\n")[0])
                yield pytest.param(code, needs, id="-".join([title, *needs]))


@pytest.mark.parametrize(("code", "needs"), list(programs()))
def test_a_pages_code_runs(code, needs):
    for name in needs:
        require(name)
    run_python(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_links_lead_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((\S+?)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in map(anchor_of, re.findall(r"^#+ (.+)", target.read_text(), re.M))


@pytest.mark.parametrize("module", MODULES)
def test_docstring_examples(module):
    outcome = doctest.testmod(
        importlib.import_module("fftgc" + module), extraglobs={"np": np, "fftgc": fftgc}
    )
    assert outcome.attempted and not outcome.failed


def test_every_public_name_has_a_docstring_and_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text() + (ROOT / "docs/memory.md").read_text()
    methods = [name for name in vars(fftgc.Plan) if not name.startswith("_")]
    for owner, names in (fftgc, fftgc.__all__), (fftgc.memory, fftgc.memory.__all__), (fftgc.Plan, methods):
        for name in names:
            assert inspect.getdoc(getattr(owner, name)), name
            assert re.search(rf"`[^`\n]*\b{name}\b", reference), name


@pytest.mark.parametrize(
    "name", ["fftgc", "fftgc.memory", "fftgc.numpy_fft", "fftgc.scipy_fft", "fftgc.torch_fft"]
)
def test_help_explains_each_argument_and_no_other(name):
    if name in ("fftgc.scipy_fft", "fftgc.torch_fft"):
        require(name.removeprefix("fftgc.").removesuffix("_fft"))
    module = importlib.import_module(name)
    public = [getattr(module, each) for each in module.__all__]
    if module is fftgc:
        public += [value for key, value in vars(fftgc.Plan).items() if key == "__call__" or key[0] != "_"]
    ours = [
        each
        for each in public
        if inspect.isfunction(each.__init__ if inspect.isclass(each) else each)
        and each.__module__.startswith("fftgc")
    ]
    assert len(ours) > len(public) / 2
    for each in ours:
        text = pydoc.plain(pydoc.render_doc(each))
        own = text.partition("Methods defined here")[0]  # of a class
        explained = re.findall(r"^[ |]+``(\w+)``\n[ |]+\S", own, re.M)
        assert explained == [key for key in inspect.signature(each).parameters if key != "self"], each
        assert "**unknown" not in text


def test_fftgc_runs_without_docstrings():
    code = "import fftgc.scipy_fft; print(fftgc.fft.__doc__, fftgc.fft([1, 2]).real)"
    assert run_python(code, env={"PYTHONOPTIMIZE": "2"}) == "None [ 3. -1.]\n"
