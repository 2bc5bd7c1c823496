"""Long compositions stay in range wherever their factors keep the normalisation."""

import functools
import operator
import pickle

import numpy as np
import pytest

import fftgc
from support import error, random

SHAPE = 64, 64
X = random(SHAPE, np.complex64)


def multiply(value):
    return fftgc.plan_multiply(X, np.full(SHAPE, value, np.complex64))


# Each is the identity.
STEPS = {
    "in the scale": lambda: fftgc.plan_ifft(X) @ fftgc.plan_fft(X),
    "in an array": lambda: fftgc.plan_bfft(X) @ multiply(1 / X.size) @ fftgc.plan_fft(X),
    "a small scale against a large array": lambda: 2.0**-7 * multiply(2.0**7),
    "a large scale against a small array": lambda: 2.0**9 * multiply(2.0**-9),
}


def tree(plans):
    return plans[0] if len(plans) == 1 else tree(plans[: len(plans) // 2]) @ tree(plans[len(plans) // 2 :])


GROUPINGS = {
    "from the left": lambda plans: functools.reduce(operator.matmul, plans),
    "from the right": lambda plans: functools.reduce(lambda p, q: q @ p, plans),
    "in halves": tree,
}


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("step", STEPS)
def test_24_identities_are_the_identity(step, grouping):
    one = STEPS[step]()
    plan = GROUPINGS[grouping]([one] * 24)
    for each in plan, plan.H, plan.inv, plan.inv.H, pickle.loads(pickle.dumps(plan)):
        assert error(each * X, X) <= 24 * error(one * X, X)
