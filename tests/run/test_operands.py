"""The arrays that a plan holds, which their owner may change between calls."""

import pickle

import numpy as np
import pytest

import fftgc
from fftgc.api import products
from fftgc.plans import formats
from support import assert_close, filtered, random, require


@pytest.mark.parametrize("dtype", [np.longdouble, np.clongdouble])
def test_a_long_double_array_is_held_like_any_other(dtype):
    x, w = random(6), np.arange(1, 7).astype(dtype)
    plan = fftgc.plan_fft(x) @ fftgc.plan_multiply(x, w)
    for _ in range(3):
        w *= 2
        assert_close(plan * x, np.fft.fft(x * w))
    assert_close(pickle.loads(pickle.dumps(plan)) * x, np.fft.fft(x * w))


def test_an_array_that_has_become_complex_cannot_multiply_a_real_signal():
    x, w = np.ones(6), np.ones(6)
    plan = fftgc.plan_multiply(x, w)
    assert_close(plan * x, x)
    w.dtype = np.complex64
    with pytest.raises(TypeError, match="now has dtype complex64"):
        plan * x


def test_an_array_that_has_been_reshaped_is_refused():
    x, w = np.ones((4, 4)), random((4, 1), float)
    plan = fftgc.plan_multiply(x, w)
    assert_close(plan * x, w * x)
    w.shape = 1, 4
    with pytest.raises(ValueError, match=r"now has shape \(1, 4\)"):
        plan * x


def test_a_gradient_has_the_values_of_the_forward_pass():
    torch = require("torch")
    x, w = torch.ones(6, dtype=torch.float64, requires_grad=True), np.full(6, 2.0)
    y = fftgc.plan_multiply(x, w) * x
    w[:] = 5
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [2] * 6


def test_a_changing_complex_factor_beside_a_real_side_commits_once(target):
    values = random((6, 16), float)
    x = target.put(values)
    transform, product = target.plan_fft(x + 0j), target.plan_multiply(x, x)
    commits = []
    for k in range(4):
        plan = ((1 + k * 1j) * transform) @ product
        target.check(plan * x, (1 + k * 1j) * np.fft.fftn(values**2))
        commits.append(target.stats().commits)
    assert len(set(commits)) == 1


@pytest.fixture
def six_rows(monkeypatch):
    """Only long filters on a GPU stripe their responses by themselves."""
    monkeypatch.setattr(products, "_rows", lambda *_: 6)


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_striped_response_serves_every_use_of_its_plan(target, six_rows, dtype):
    values = random((4, 3, 48), dtype)
    response = random((3, 48 if dtype is complex else 25), complex, 1)
    x, wanted = target.put(values), filtered(values, response, (2,))
    plan = target.plan_filter(x, response, 2)
    copy = pickle.loads(pickle.dumps(plan))
    assert [each._operator.operands[0].rows for each in (plan, copy)] == [6, 6]
    for each in plan, copy, plan:
        target.check(each * x, wanted)
        target.check(each.H * x, filtered(values, response.conj(), (2,)))
        target.check((each.H @ each) * x, filtered(wanted, response.conj(), (2,)))


def test_a_striped_and_a_plain_response_do_not_share_a_call(target, monkeypatch):
    values, response = random((2, 48), complex), random(48, complex, 1)
    x, plans = target.put(values), []
    for rows in 0, 6, 8:
        monkeypatch.setattr(products, "_rows", lambda *_, rows=rows: rows)
        plans.append(target.plan_filter(x, response, 1))
    for plan in 3 * plans:
        target.check(plan * x, filtered(values, response, (1,)))


def test_a_striped_response_in_slabs(target, six_rows):
    values, response = random((128, 3072), complex), random((128, 3072), complex, 1)
    x = target.put(values)
    with fftgc.memory.limit("4MiB", target.device):
        target.check(target.plan_filter(x, response, 1) * x, filtered(values, response, (1,)))


def test_a_striped_tensor_under_a_tracer(six_rows):
    torch = require("torch")
    x, kernel = random(31, float), random(6, float, 1)
    plan = fftgc.plan_convolve(torch.tensor(x), torch.tensor(kernel))
    assert_close((plan * torch.tensor(x)).numpy(), np.convolve(x, kernel))
    normal = plan.H @ plan
    traced = torch.func.functionalize(torch.vmap(normal))(torch.tensor(x[None]))
    assert_close(traced[0].numpy(), np.correlate(np.convolve(x, kernel), kernel))


@pytest.mark.parametrize("rows", [(), (1,), (5,), (48,), (6, 6), [6]])
def test_a_pickle_with_unsuitable_rows_is_refused(rows):
    state = formats.write(fftgc.plan_filter(random(48, complex), random(48, complex))._operator)
    with pytest.raises(ValueError, match="damaged: its rows"):
        formats.read({**state, "rows": rows})


def test_a_pickle_with_rows_along_a_batch_axis_is_refused():
    """Slabs would cut that axis as if it were not striped."""
    x = random((8, 48), complex)
    state = formats.write(fftgc.plan_filter(x, x, 0)._operator)
    with pytest.raises(ValueError, match="damaged: its rows"):
        formats.read({**state, "rows": (6,)})


def test_a_striped_convolution_in_blocks_is_pickled(monkeypatch):
    monkeypatch.setattr(products, "_rows", lambda *_: 2)
    x, kernel = random(9000, float), random(17, float, 1)
    state = formats.write(fftgc.plan_convolve(x, kernel)._operator)
    assert state["rows"] == (2,) and "OverlapSave" in dict(state["steps"])
    assert_close(formats.read(state)(x), np.convolve(x, kernel))
