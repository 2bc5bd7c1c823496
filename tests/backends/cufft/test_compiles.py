"""Every kind of kernel through the real NVRTC, for several generations of card. It needs no GPU."""

import pytest
from kernel_kinds import CLUSTERS, KINDS, SAMPLES, Sample, filtering, forward, joining, kinds_of, rules_for

import fftgc
from fftgc_cufft.fused import kernel, pipeline
from fftgc_cufft.fused.geometry import Chip
from support import missing

KiB, MiB = 1 << 10, 1 << 20
# T4, A100, RTX 3090, H100 and RTX 5090
CARDS = {
    75: Chip(processors=40, shared=64 * KiB, threads=1024, cluster=1, cache=4 * MiB, double_slowdown=32),
    80: Chip(processors=108, shared=163 * KiB, threads=2048, cluster=1, cache=40 * MiB, double_slowdown=2),
    86: Chip(processors=82, shared=99 * KiB, threads=1536, cluster=1, cache=6 * MiB, double_slowdown=64),
    90: Chip(processors=132, shared=227 * KiB, threads=2048, cluster=8, cache=50 * MiB, double_slowdown=2),
    120: Chip(processors=170, shared=99 * KiB, threads=1536, cluster=8, cache=96 * MiB, double_slowdown=64),
}
every_card = pytest.mark.parametrize("architecture", CARDS, ids="sm_{}".format)


@pytest.fixture
def compiler():
    try:
        from fftgc_cufft import compiler

        compiler.architectures()
    except (ImportError, fftgc.BackendError) as error:
        missing("nvrtc", str(error))
    return compiler


def assert_has(code, names):
    assert code.startswith(b"\x7fELF")
    for name in names:
        assert f".text.{name}\0".encode() in code


@pytest.mark.thorough
@every_card
def test_fused_kernels(compiler, architecture):
    from fftgc_cufft.modules import LEAST_CODE, MOST_CODE

    chip, reached = CARDS[architecture], set()
    for name, make in SAMPLES.items():
        sample = make(4096)
        for step in sample.schedule(rules_for(chip)).passes:
            shape = sample.geometry(kernel.task_for(step), chip)
            found = kernel.kernel_for(step, shape, chip)
            assert found.shared <= chip.shared and found.cluster <= chip.cluster, name
            assert found.threads <= 1024 and found.threads * shape.blocks <= chip.threads, name
            assert_has(
                code := compiler.compiled(kernel.HEADERS, found.macros, architecture, found.source), ["fused"]
            )
            assert LEAST_CODE <= len(code) <= MOST_CODE, name
            reached |= kinds_of(step, shape)
    assert reached == KINDS - (CLUSTERS if chip.cluster == 1 else set())


@pytest.mark.thorough
@every_card
def test_pipelines(compiler, architecture):
    from fftgc_cufft.modules import LEAST_CODE, most_code

    chip = CARDS[architecture]
    for example in [
        forward((64, 300, 500), "d", (1, 2)),
        forward((64, 409, 2 * 257), "f", (1, 2)),
        forward((3, 1 << 14, 200), "F"),
        forward((64, 50_021), "F"),
        filtering((64, 1 << 18), "f"),
    ]:
        (run,) = Sample(example).schedule(joining(chip._replace(cluster=1))).launches()
        found = pipeline.best_kernel(run, chip)
        assert run[0].pipeline and found.shared <= chip.shared and found.cluster == 1
        assert found.threads <= 1024 and found.threads * dict(found.macros)["BLOCKS"] <= chip.threads
        code = compiler.compiled(kernel.HEADERS, found.macros, architecture, found.source)
        assert_has(code, ["fused", "clear"])
        assert LEAST_CODE <= len(code) <= most_code(run)


def test_the_code_for_large_primes_keeps_within_its_bound(compiler):
    """``memory.estimate`` relies on it."""
    from fftgc_cufft.modules import MOST_CODE, FusedKernels

    found = Sample(filtering((4096, 2 * 107 * 83), "f")).schedule(rules_for(CARDS[90]))
    (run,) = found.launches()
    each = pipeline.best_kernel(run, CARDS[90])
    code = compiler.compiled(kernel.HEADERS, each.macros, 90, each.source)
    assert MOST_CODE < len(code) <= FusedKernels([found], CARDS[90]).bounds()[1]


@every_card
@pytest.mark.parametrize("itemsize", [8, 16])
def test_general_kernels(compiler, architecture, itemsize):
    from fftgc_cufft import launches, small

    macros = launches.precision(itemsize)
    transposes = [f"{way}_{kind}" for way in ("narrow", "tiles") for kind in ("real", "complex")]
    assert_has(compiler.compiled(launches._SWEEPS, macros, architecture), ["scale", "hermitian", *transposes])
    boxes = [f"{way}_{kind}" for way in ("any", "plain") for kind in ("copy", "product")]
    assert_has(
        compiler.compiled(launches._BOXES, macros, architecture),
        [*boxes, "sum_by_blocks", "sum_by_threads", "plain_sum"],
    )
    assert_has(compiler.compiled(small.FILES, macros, architecture), ["small"])
    assert_has(compiler.compiled(("empty.cu",), (), architecture), ["nothing"])


def test_a_refusal_carries_the_compilers_log(compiler):
    with pytest.raises(fftgc.BackendError, match="spoiled on purpose"):
        compiler.compiled((), (), 90, "#error spoiled on purpose")


def test_a_card_that_the_compiler_does_not_list(compiler, monkeypatch):
    monkeypatch.setattr(compiler, "architectures", lambda: [75, 90, 100, 101, 120])
    assert compiler.target(100) == ("sm_100", "CUBIN")
    assert compiler.target(103) == ("compute_101", "PTX")
    assert compiler.target(130) == ("compute_120", "PTX")
    with pytest.raises(fftgc.BackendUnavailableError, match="sm_70"):
        compiler.target(70)
