"""Every strategy's schedule under every backend's rules, on any machine, by the interpreter."""

import dataclasses
import functools
import math
import random as stdlib_random

import numpy as np
import pytest
from interpreter import Interpreter, put, same_elements
from specimens import RECIPES, Call, overlap_save, plane_blocks

from fftgc.contract import Factor
from fftgc.planner.schedule import schedule
from fftgc.toolkit.boxes import boxes_of
from fftgc.transform.maps import CallScale, Square
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.rules import cufft_rules
from fftgc_mkl.rules import mkl_rules
from fftgc_portable.rules import RULES as PORTABLE_RULES
from fftgc_sycl.rules import RULES as SYCL_RULES
from support import all_strategies, double, error, random, require

RULES = {
    "cufft": cufft_rules,
    "cufft on a tiny chip": lambda: cufft_rules(chip=Chip(shared=256, cluster=2)),  # so that legs are divided
    "cufft without kernels": lambda: cufft_rules(kernels=False),
    "mkl": lambda: mkl_rules(require("native").executor, require("native").isa, intel=False),
    "mkl on Intel": lambda: mkl_rules(require("native").executor, require("native").isa, intel=True),
    "mkl without kernels": lambda: mkl_rules(None, None, intel=False),
    "native": lambda: require("native").rules,
    "portable": lambda: PORTABLE_RULES,
    "sycl": lambda: SYCL_RULES,
}
IN_BLOCKS = overlap_save, plane_blocks
SEEDS = 12  # for each recipe, under each backend's rules


@functools.cache
def rules_of(name, tile_bytes=None):
    """With tiny tiles and free launches, small arrays are cut into slabs and leave remainders."""
    if tile_bytes is None:
        return RULES[name]()
    return dataclasses.replace(rules_of(name), tile_bytes=tile_bytes, launch_bytes=0)


class Trial:
    """A seeded example of a recipe, under a backend's rules with a seeded size of tile."""

    def __init__(self, name, recipe, seed):
        self.rng = rng = stdlib_random.Random(f"{name}, {recipe.__name__}, {seed}")
        self.example = recipe(rng)
        tiles = [20_000, 50_000] if recipe in IN_BLOCKS else [None, 200, 700, 2000]
        self.rules = rules_of(name, rng.choice(tiles))
        self.tolerance = 1e-13 if all(signal.double for signal in self.example.transform.signals) else 1e-5

    def call(self, transform, operands):
        """The call, and an input that its array can hold."""
        call = Call(self.rng, transform, operands)
        return call, double(random(transform.input.shape, call.src.layout.dtype, self.rng.randrange(1000)))

    def schedules(self, call):
        return dict.fromkeys(schedule(call.problem, self.rules, each) for each in all_strategies(self.rules))

    def results(self, call, x, scale):
        for each in self.schedules(call):
            yield double(call.run(Interpreter, self.rules, each, x, scale))

    def assert_close(self, got, wanted):
        assert got.shape == wanted.shape and error(got, wanted) < self.tolerance


def trials(name, recipe):
    return [Trial(name, recipe, seed) for seed in range(2 if recipe in IN_BLOCKS else SEEDS)]


every_backend = pytest.mark.parametrize("name", RULES)
every_recipe = pytest.mark.parametrize("recipe", [*RECIPES, *IN_BLOCKS], ids=lambda recipe: recipe.__name__)


def variant(trial):
    """The example as it is, or times a complex scale, or its squared magnitude."""
    transform, scale, function, operands, _ = trial.example
    choice = trial.rng.random()
    if choice < 0.2:
        return transform.followed_by(Square()), scale, lambda x: abs(function(x)) ** 2, operands
    if choice < 0.4 and transform.is_complex_linear:
        return (
            transform.followed_by(CallScale()),
            scale * (2 - 1j),
            lambda x: (2 - 1j) * function(x),
            operands,
        )
    return transform, -0.5 * scale, lambda x: -0.5 * function(x), operands


@every_backend
@every_recipe
def test_values(name, recipe):
    for trial in trials(name, recipe):
        transform, scale, function, operands = variant(trial)
        call, x = trial.call(transform, operands)
        wanted = function(x + 0j if transform.input.is_complex else x)
        for y in trial.results(call, x, scale):
            trial.assert_close(y, wanted)


@every_backend
@every_recipe
def test_adjoints(name, recipe):
    for trial in trials(name, recipe)[::2]:
        transform, scale, function, operands, _ = trial.example
        call, y = trial.call(transform.adjoint(), operands[::-1])
        x = double(random(*transform.input, 5))
        image = function(x)
        for back in trial.results(call, y, scale):
            size = np.linalg.norm(image.ravel()) * np.linalg.norm(y.ravel())
            assert abs(np.vdot(x, back).real - np.vdot(image, y).real) <= trial.tolerance * size


@every_backend
@every_recipe
def test_inverses(name, recipe):
    for trial in trials(name, recipe)[1::2]:
        transform, scale, function, operands, has_inverse = trial.example
        if has_inverse:
            y = function(double(random(*transform.input, 5)))
            call = Call(trial.rng, transform.inverse(), operands[::-1], converts=False)
            for x in trial.results(call, y, 1 / (scale * transform.gain)):
                trial.assert_close(function(x), y)


class BoxInterpreter(Interpreter):
    """Runs the boxes of a pass, as ``Box`` describes them, in the place of its maps."""

    def run_slab(self, step):
        if step.fusion or (step.core and step.core.whole):
            return super().run_slab(step)
        before, after = boxes_of(step)
        for box in before:
            self.run_box(box)
        if step.core:
            self.run_core(step)
        for box in after:
            self.run_box(box)

    def run_box(self, box):
        assert len(box.arrays) <= 4 and box.summed < len(box.shape)
        assert all(each.view.shape == box.shape for each in box.arrays)
        target, *terms = (self.array(each.view) for each in box.arrays)
        assert [not stride for stride in target.strides] == [axis < box.summed for axis in range(target.ndim)]
        for k, term in enumerate(terms):
            assert not np.shares_memory(target, term) or (k == 0 and same_elements(target, term))
        values = np.full(box.shape, box.gain * (self.scale if box.scaled else 1) * bool(terms), complex)
        for term, (_, conjugate, divide) in zip(terms, box.arrays[1:], strict=True):
            term = term.conj() if conjugate else term
            values = values / term if divide else values * term
        values = (values * values.conj() if box.square else values).sum(tuple(range(box.summed)))
        target = target[(0,) * box.summed]
        put(target, target + values if box.add else values)


@pytest.mark.parametrize("name", ["cufft", "portable"])
@every_recipe
def test_boxes_agree_with_the_interpreter(name, recipe):
    for trial in trials(name, recipe):
        transform, scale, _, operands, has_inverse = trial.example
        ways = [variant(trial), (transform.adjoint(), scale, None, operands[::-1])]
        ways += [(transform.inverse(), scale, None, operands[::-1])] if has_inverse else []
        for transform, scale, _, operands in ways:
            call, x = trial.call(transform, operands)
            for each in trial.schedules(call):
                wanted = double(call.run(Interpreter, trial.rules, each, x, scale))
                trial.assert_close(call.run(BoxInterpreter, trial.rules, each, x, scale), wanted)


def test_the_examples_reach_every_kind_of_pass():
    """Or the tests above could pass by asking too little."""
    seen = set()
    for trial in (trial for recipe in RECIPES for trial in trials("cufft", recipe)):
        example = trial.example
        for transform, operands in (
            (example.transform, example.operands),
            (example.transform.adjoint(), example.operands[::-1]),
        ):
            call, _ = trial.call(transform, operands)
            seen.add(call.problem.overlap)
            for passes, *_ in trial.schedules(call):
                for step, following in zip(passes, [*passes[1:], None], strict=True):
                    seen.add(step.core.op if step.core else "maps alone")
                    seen.update(
                        type(each) for each in (step.load.maps if step.load else ()) + step.store.maps
                    )
                    if math.prod(step.counts) > 1:
                        seen.add("remainder" if following and following.store.view.offset else "slabs")
    cores = {"c2c", "r2c", "c2r", "filter", "rfilter", "hermitian", "maps alone"}
    assert seen >= {"none", "same", "padded", "tangled", "slabs", "remainder", Factor, CallScale, *cores}
