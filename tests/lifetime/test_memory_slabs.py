"""What can be cut into slabs runs under a small limit, and goes back to the fast way afterwards."""

import numpy as np
import pytest
import scipy.signal

import fftgc
from fake import UNIT, assert_transforms, fake_device
from fftgc import memory
from fftgc.run import job
from support import double, filtered, random


def half_spectra(target):
    """Too few for a GPU's fused kernel, or too large for the host's cache. Neither needs much scratch."""
    return random((6, 512, 513) if target.name in ("mkl", "native") else (12, 128, 129), np.complex64)


def test_from_one_half_of_a_matrix_to_the_other(target):
    values = random((1024, 4096), np.complex64)
    b = target.put(values)
    with memory.limit("8MiB", target.device):
        target.fft(b[:, :2048], 1, out=b[:, 2048:])
    target.check(b[:, 2048:], np.fft.fft(values[:, :2048].astype(complex)))
    assert np.array_equal(target.get(b[:, :2048]), values[:, :2048])


def test_onto_columns_that_overlap_the_input(target):
    values = random((1024, 3000), np.complex64)
    b = target.put(values)
    with memory.limit("8MiB", target.device):
        target.fft(b[:, :2048], 1, out=b[:, 952:])
    target.check(b[:, 952:], np.fft.fft(values[:, :2048].astype(complex)))


def test_a_real_filter_whose_response_varies_along_the_batch(target):
    values, response = random((64, 256, 256), np.float32), random((64, 1, 1), np.float32, 1)
    x = target.put(values)
    with memory.limit("8MiB", target.device):
        target.check(
            target.plan_filter(x, target.put(response), (1, 2)) * x, filtered(values, response, (1, 2))
        )


def test_a_composition_that_broadcasts_and_sums(target):
    """No axis of its input or its output can be cut, only one that lies between them."""
    image, coils = random((256, 256), np.complex64), random((37, 256, 256), np.complex64, 1)
    mask = random((256, 256), float, 2) > 0
    x, c = target.put(image), target.put(coils)
    with memory.limit("8MiB", target.device):
        fourier = target.plan_fft(c, (1, 2), norm="ortho")
        sample = target.plan_multiply(c, target.put(mask)) @ fourier @ target.plan_multiply(x, c)
        normal = sample.H @ sample
        got = normal * x
        assert "slab" in normal.explain()
    spectra = mask * np.fft.fft2(coils * image.astype(complex), norm="ortho")
    target.check(got, (coils.conj() * np.fft.ifft2(spectra, norm="ortho")).sum(0))


def test_slabs_are_given_up_when_there_is_room(target):
    values = half_spectra(target)
    x, n = target.put(values), 2 * values.shape[2] - 2
    fastest = target.plan_irfft(x, n, (1, 2)).explain()
    memory.set_limit(memory.estimate(target.plan_irfft(x, n, (1, 2))) // 2, target.device)
    old = target.plan_irfft(x, n, (1, 2))
    assert "slab" in old.explain()
    memory.set_limit(None, target.device)
    new = target.plan_irfft(x, n, (1, 2))
    assert new.explain() == fastest
    target.check(old * x, np.fft.irfft2(values.astype(complex)))
    assert (old.explain(), old.workspace_bytes) == (fastest, new.workspace_bytes)


def test_a_live_plan_goes_back_by_itself(vendor):
    x = vendor.put(half_spectra(vendor))
    plan = vendor.plan_irfft(x, 2 * x.shape[2] - 2, (1, 2))
    wanted, fastest = vendor.get(plan * x), plan.explain()
    with memory.limit(memory.estimate(plan) // 2, vendor.device):
        vendor.check(plan * x, wanted)
        assert plan.explain() != fastest
    assert np.array_equal(vendor.get(plan * x), wanted)
    assert plan.explain() == fastest


@pytest.mark.parametrize(("seconds", "goes_back"), [(0.0, True), (1e6, False)])
def test_a_full_device_is_tried_again_after_a_while(monkeypatch, seconds, goes_back):
    monkeypatch.setattr(job, "RETRY_SECONDS", seconds)
    with fake_device(memory=10_000 * UNIT) as device:
        x = device.signal((64, 8))
        device.fail("commit", MemoryError(), times=4)
        plan = fftgc.plan_fft(x, 1)
        assert "slab" in plan.explain()
        assert_transforms(x, plan)
        assert ("slab" not in plan.explain()) == goes_back
        device.assert_empty()


@pytest.mark.parametrize("kernel", [(9, 1, 1), (9, 6, 8), (9, 6, 1)], ids=str)
def test_a_convolution_in_blocks_is_cut_along_later_axes_only_if_it_must(target, kernel):
    values, taps = random((80_000, 6, 8), np.float32), random(kernel, np.float32, 1)
    x, wanted = target.put(values), scipy.signal.fftconvolve(double(values), double(taps), "same", 0)
    assert "for each slab" not in target.plan_convolve(x, target.put(taps), 0, mode="same").explain()
    with memory.limit("8MiB", target.device):
        plan = target.plan_convolve(x, target.put(taps), 0, mode="same")
        target.check(plan * x, wanted)
