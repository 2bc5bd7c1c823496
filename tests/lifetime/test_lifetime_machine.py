"""Random histories of plans, queues, limits and faults, checked against the fake device's own books."""

import contextlib
import gc
import random
import sys
import time

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import fftgc
from fake import UNIT, Stream, assert_transforms, collector_off, fake_device, in_threads, trap
from fftgc import memory
from fftgc.contract import aligned
from support import assert_close

lengths = st.sampled_from([2, 5, 12, 20, 33, 48, 120])
indices = st.integers(0, 11)
with_plans = precondition(lambda self: self.plans)


class Lifetimes(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        gc.freeze()  # or each collection would walk Hypothesis's growing record of earlier histories
        self.stack = contextlib.ExitStack()
        self.device = self.stack.enter_context(fake_device(memory=100 * UNIT, work=UNIT // 2))
        self.streams = [Stream(self.device) for _ in range(3)]
        self.plans = []  # each with the function that it must agree with

    def signal(self, n, stream):
        return self.device.signal(n, self.streams[stream % 3])

    def attempt(self, n, action, extra=0):
        """Whatever fits alone must succeed, and nothing else."""
        if n * (UNIT + self.device.work) + extra <= self.device.stats().limit:
            return action()
        with pytest.raises(fftgc.OutOfMemoryError):
            action()

    def transform(self, n, stream, function=fftgc.fft, reference=np.fft.fft):
        x = self.signal(n, stream)
        self.attempt(n, lambda: assert_close(np.asarray(function(x)), reference(np.asarray(x))))

    @rule(n=lengths, stream=indices)
    def plan(self, n, stream):
        if made := self.attempt(n, lambda: fftgc.plan_fft(self.signal(n, stream))):
            self.plans.append((made, np.fft.fft))

    @with_plans
    @rule(i=indices)
    def invert(self, i):
        plan, reference = self.plans[i % len(self.plans)]
        self.plans.append((plan.inv, np.fft.ifft if reference is np.fft.fft else np.fft.fft))

    @with_plans
    @rule(i=indices, stream=indices)
    def call(self, i, stream):
        plan, reference = self.plans[i % len(self.plans)]
        self.transform(plan.shape[0], stream, plan, reference)

    @with_plans
    @rule(i=indices, how=st.sampled_from([id, trap, fftgc.Plan.close]))
    def drop(self, i, how):
        how(self.plans.pop(i % len(self.plans))[0])

    @rule(n=lengths, stream=indices)
    def one_shot(self, n, stream):
        self.transform(n, stream)

    @rule(n=lengths, stream=indices)
    def staged_one_shot(self, n, stream):
        x = self.signal(2 * n, stream)[::2]
        self.attempt(n, lambda: fftgc.fft_(x), extra=aligned(x.nbytes))

    @rule(stream=indices)
    def replace_a_queue(self, stream):
        self.streams[stream % 3] = Stream(self.device)

    @rule(n=lengths, stream=indices, call=st.sampled_from(["estimate", "commit", "allocate", "execute"]))
    def run_out_of_memory_once(self, n, stream, call):
        self.device.fail(call, MemoryError())
        self.transform(n, stream)
        self.device.hook = id

    @rule(n=lengths, call=st.sampled_from(["commit", "execute", "quiet"]), interrupt=st.booleans())
    def fail(self, n, call, interrupt):
        self.device.fail(call, KeyboardInterrupt() if interrupt else fftgc.BackendError(call, 1))
        with contextlib.suppress(KeyboardInterrupt, fftgc.FFTError):
            fftgc.fft(self.signal(n, 0))
        self.device.hook = id

    @rule(n=lengths, inner=lengths, call=st.sampled_from(["commit", "execute", "destroy"]))
    def reenter(self, n, inner, call):
        def inside():
            self.plans.clear()
            memory.reclaim(self.device.name)
            with contextlib.suppress(fftgc.OutOfMemoryError):
                fftgc.fft(self.signal(inner, 1))

        self.device.on(call, inside)
        self.transform(n, 0)
        self.device.hook = id

    @rule(limit=st.sampled_from([None, "20%", "50%", 72 * UNIT]))
    def set_limit(self, limit):
        memory.set_limit(limit, self.device.name)

    @rule(limit=st.sampled_from([None, 0, "30%", "100%"]))
    def set_cache_limit(self, limit):
        memory.set_cache_limit(limit, self.device.name)

    @rule(busy=st.booleans(), bound=st.sampled_from([0.5, 1, 3]))
    def change_the_vendor(self, busy, bound):
        self.device.busy, self.device.bound = busy, bound

    @rule(idle=st.sampled_from([None, 0]))
    def reap(self, idle):
        self.device.idle_seconds = idle
        self.device.allocator.tend()

    @rule()
    def collect_and_drain(self):
        gc.collect()
        memory.drain()
        stats = self.device.stats()
        assert (stats.pending, stats.descriptors) == (0, len({plan.descriptor for plan, _ in self.plans}))

    @rule()
    def reclaim(self):
        self.device.assert_empty()

    @invariant()
    def the_books_agree(self):
        device, stats = self.device, self.device.stats()
        existing = [program for program in device.programs if not program.destroys]
        assert device.misuses == []
        assert all(program.destroys <= 1 for program in device.programs)
        assert stats.handles == len(existing)
        assert stats.rooted_queues == len({program.queue.scope for program in existing})
        assert stats.cached_bytes <= stats.workspace_bytes == device.held()
        assert stats.workspace_bytes <= stats.peak_workspace_bytes <= stats.limit

    def teardown(self):
        with self.stack:
            self.plans.clear()
            self.device.hook = id
            self.device.assert_empty()
            assert self.device.stats().descriptors == 0
            assert all(program.destroys == 1 for program in self.device.programs)


@pytest.mark.parametrize("examples", [50, pytest.param(2000, marks=pytest.mark.slow)])
def test_every_history_keeps_the_books(examples):
    try:
        with collector_off():
            run_state_machine_as_test(Lifetimes, settings=settings(max_examples=examples))
    finally:
        gc.unfreeze()


@pytest.mark.parametrize("work", [0, UNIT // 2])
def test_random_work_on_eight_threads_keeps_the_books(work):
    def act(seed):
        rng = random.Random(seed)
        for _ in range(150):
            n = rng.choice(list(shared))
            x = device.signal(n)
            rng.choice([memory.drain, lambda: memory.reclaim(device.name), *[tuple] * 8])()
            memory.set_cache_limit(rng.choice([None, 0, "100%"]), device.name)
            assert_transforms(x, rng.choice([lambda x: None, fftgc.plan_fft, lambda x: shared[len(x)]])(x))

    def inside(call):
        device.demand(device.stats().workspace_bytes <= device.memory, "passed the limit")
        time.sleep(0)

    interval = sys.getswitchinterval()
    with fake_device(reaped=True, memory=100 * UNIT, work=work, bound=1.3, hook=inside) as device:
        shared = {n: fftgc.plan_fft(device.signal(n)) for n in (3, 10, 25, 40, 66)}
        gc.freeze()
        sys.setswitchinterval(1e-5)
        try:
            in_threads(8, act)
        finally:
            sys.setswitchinterval(interval)
            gc.unfreeze()
        device.assert_empty()
        assert all(program.destroys == 1 for program in device.programs)
        assert device.stats().peak_workspace_bytes <= device.memory
