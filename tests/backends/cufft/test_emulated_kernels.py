"""The generated kernels against NumPy, compiled for the host."""

import itertools
import random as stdlib_random
import shutil

import numpy as np
import pytest
from emulator import Emulator
from interpreter import Pointer, poisoned
from kernel_kinds import (
    CLUSTERS,
    FUSED,
    KINDS,
    SAMPLES,
    Sample,
    filtering,
    forward,
    kinds_of,
    real_backward,
    rules_for,
    signal,
)
from specimens import RECIPES, Call, Example, centred

from fftgc.layout import Layout
from fftgc.planner.problem import Problem
from fftgc.planner.schedule import schedule
from fftgc.planner.slabs import Slabs
from fftgc.transform import recipes
from fftgc.transform.recipes import Variant
from fftgc_cufft.fused import geometry, kernel, maps
from fftgc_cufft.fused.geometry import Chip
from support import assert_close, double, error, missing, random

BATCH, SEEDS = 3, 5
# With one processor even a small batch has several lines in a tile, and its last tile is not full.
LARGE, SMALL = Chip(processors=1), Chip(processors=1, shared=8 << 10, threads=1024, cluster=1)
TINY = Chip(processors=1, shared=256, cluster=2)  # on which the shortest legs are shared or divided


@pytest.fixture(autouse=True)
def compiler():
    if not shutil.which("c++"):
        missing("c++", "there is no such compiler")


def choosing(choose):
    """An emulator that takes its geometries from ``choose(task, chip)``."""
    return type("Choosing", (Emulator,), {"geometry": staticmethod(choose)})


def by_chance(rng):
    def choose(task, chip):
        return rng.choice(
            list(geometry.candidates(task, chip)) or list(geometry.candidates(task, chip, True))
        )

    return choose


def result_of(sample, chip, x, choose=None):
    return result_on(choosing(choose or sample.geometry), sample, rules_for(chip), x)


def result_on(emulator, sample, rules, x):
    def pointer(array):
        return Pointer(np.frombuffer(array.tobytes(), np.uint8))

    transform, scale, *_ = sample.example
    source, memory = pointer(x), poisoned(transform.output.nbytes + 64)
    emulator(rules, source, Pointer(memory), scale, map(pointer, sample.operands())).run(
        sample.schedule(rules)
    )
    assert source.memory.tobytes() == x.tobytes() and (memory[-64:] == poisoned(64)).all()
    return memory[:-64].view(transform.output.dtype).reshape(transform.output.shape)


def input_of(sample):
    return random(sample.problem().src.shape, sample.problem().src.dtype)


def check(sample, chip, choose=None):
    x = input_of(sample)
    assert_close(result_of(sample, chip, x, choose), sample.example.function(double(x)))


def kinds_reached(names, chip):
    reached = set()
    for sample in (SAMPLES[name](BATCH) for name in names):
        for step in sample.schedule(rules_for(chip)).passes:
            reached |= kinds_of(step, sample.geometry(kernel.task_for(step), chip))
    return reached


WITHOUT_CLUSTERS = ["large planes", "long filter", "chirp", "real planes", "cubes"]


def test_the_samples_reach_every_kind():
    assert kinds_reached(SAMPLES, LARGE) == KINDS
    reached = kinds_reached(WITHOUT_CLUSTERS, SMALL)
    assert reached >= {"divided line", "filter", "chirp"} and not reached & CLUSTERS


@pytest.mark.parametrize("name", SAMPLES)
def test_every_kind(name):
    check(SAMPLES[name](BATCH), LARGE)


@pytest.mark.parametrize("name", WITHOUT_CLUSTERS)
def test_a_small_chip_without_clusters(name):
    check(SAMPLES[name](BATCH), SMALL)


@pytest.mark.parametrize("name", SAMPLES)
def test_any_geometry(name):
    choose = by_chance(stdlib_random.Random(name))
    for _ in range(3):
        check(SAMPLES[name](BATCH), LARGE, choose)


@pytest.mark.thorough
@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.__name__)
def test_any_geometry_on_any_layout(recipe):
    """On strided, reversed, misaligned and overlapping arrays."""
    for chip, seed in itertools.product((LARGE, TINY), range(SEEDS)):
        rng, rules = stdlib_random.Random(f"{recipe.__name__}, {chip.shared}, {seed}"), rules_for(chip)
        for _ in range(100):
            transform, scale, function, operands, _ = recipe(rng)
            if recipe.__name__ == "multiply":
                transform, scale, function = _then_transformed(transform, scale, function)
            call = Call(rng, transform, operands)
            found = schedule(call.problem, rules, FUSED)
            if 1 <= sum(bool(step.fusion) for step in found.passes) <= 3:
                break
        else:
            pytest.fail("no example has a fused pass")
        x = double(random(transform.input.shape, call.src.layout.dtype))
        got = call.run(choosing(by_chance(rng)), rules, found, x, scale)
        wanted = function(x + 0j if transform.input.is_complex else x)
        tolerance = 1e-13 if all(signal.double for signal in transform.signals) else 1e-5
        assert got.shape == wanted.shape and error(got, wanted) < tolerance


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("n", [1024, 2 * 675, 1125], ids=["within lines", "by signs", "by phases"])
def test_a_shifted_second_factor_works_in_place(n, backward):
    sample = Sample(centred((n, 16), "D", (0,), backward))
    found = sample.schedule(rules_for(SMALL))
    assert (len(found.passes), found.work_bytes) == (2, 0)
    check(sample, SMALL)


def _then_transformed(transform, scale, function):
    after = forward(*transform.output, dims=(0,))
    return transform.then(after.transform), scale * after.scale, lambda x: after.function(function(x))


@pytest.mark.parametrize(
    "example",
    [
        forward((6, 64), "f"),
        forward((6, 45), "f"),
        forward((2, 32, 6), "d"),
        real_backward((6, 33), "F"),
        filtering((6, 64), "f"),
    ],
    ids=["rows", "odd rows", "columns", "backward", "filter"],
)
def test_a_nan_stays_in_its_own_real_line(example):
    x = input_of(sample := Sample(example))
    x[(1, 5, 3)[: x.ndim]] = np.nan
    got, wanted = result_of(sample, LARGE, x), example.function(double(x))
    spoiled = np.broadcast_to(np.isnan(x).any(1, keepdims=True), got.shape)
    assert np.isnan(got[spoiled]).all()
    assert_close(got[~spoiled], wanted[~spoiled])


def _on_a_long_axis(path, recipe, starts, pieces, *operands):
    """Of a sparse file of bytes, which holds these pieces at these places."""
    sample, rules = Sample(Example(*recipe[:2], None, operands), stored="b"), rules_for(LARGE)
    x, y = np.memmap(path, np.int8, "w+", shape=recipe.transform.input.shape), recipe.transform.output
    for start, piece in zip(starts, pieces, strict=True):
        x[start : start + len(piece)] = piece
    memory = poisoned(y.nbytes)
    pointers = [Pointer(each.view(np.uint8)) for each in sample.operands()]
    Emulator(rules, Pointer(x), Pointer(memory), recipe.scale, pointers).run(sample.schedule(rules))
    return memory.view(y.dtype).reshape(y.shape)


def test_frames_of_an_axis_too_long_for_32_bits(tmp_path):
    hop, frames = 1 << 29, (20 * random((9, 64), "f")).astype(np.int8)
    recipe = recipes.short_time(signal((9 * hop + 64,), "f"), (0,), 64, hop, 64, 32)
    starts = range(hop - 32, 9 * hop, hop)
    got = _on_a_long_axis(tmp_path / "x", recipe, starts, frames, np.ones(64, "f"))
    assert_close(got, np.fft.rfft([np.zeros(64), *frames]))


def test_the_middle_of_an_axis_too_long_for_32_bits(tmp_path):
    n, middle = 9 << 30, (20 * random((64,), "f")).astype(np.int8)
    recipe = recipes.fourier(signal((n,), "F"), (0,), Variant(False, False, False), None, (64,), None, True)
    got = _on_a_long_axis(tmp_path / "x", recipe, [n // 2 - 32], [middle])
    assert_close(got, np.fft.fftshift(np.fft.fft(np.fft.ifftshift(middle))))


@pytest.mark.parametrize("name", ["resized columns", "blocks of planes", "short time", "cosine"])
def test_maps_with_64_bit_indices(name, monkeypatch):
    monkeypatch.setattr(maps, "_LONG_AXIS", 0)
    check(SAMPLES[name](BATCH), LARGE)


@pytest.mark.parametrize("row", [64, 65])
def test_a_slab_reads_pairs_of_factors_only_where_they_are_aligned(row):
    """The host would forgive what a GPU does not. A slab of one row has no stride that shows it."""
    x, rules = signal((4, 64), "f"), rules_for(LARGE)
    multiply = recipes.multiply(x, (), x.shape, False).transform
    transform = multiply.then(multiply).then(forward(*x).transform)
    operands = Layout.dense(*x), Layout.of(x.shape, (4 * row, 4), x.dtype)
    slabs = Slabs(Problem.dense(transform, operands=operands), rules.pairs_reals)
    (step,) = schedule(slabs.problem_of(*slabs.parts((1,))), rules, FUSED).passes
    assert ("read_apart" in kernel.best_kernel(step, LARGE).source) == (row % 2 == 1)
