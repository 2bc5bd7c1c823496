"""Runs the code in the manual and in the docstrings."""

import doctest
import importlib
import inspect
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


def programs():
    """A page's Python blocks run in order, in one process."""
    for page in PAGES:
        if code := "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)):
            needs = [need for name, need in NEEDS.items() if re.search(rf"^(import|from) {name}", code, re.M)]
            yield pytest.param(code, needs, id="-".join([page.stem, *needs]))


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
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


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
