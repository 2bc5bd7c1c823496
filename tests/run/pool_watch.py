"""Sees through ``/proc`` whether a call starts or wakes the threads of the executor's pool, or others."""

import os
import re
import threading
import time
import traceback
from pathlib import Path


def _other_threads():
    """Those that Python did not start."""
    ours = {str(thread.native_id) for thread in threading.enumerate()} | {str(threading.get_native_id())}
    return [
        (task / "status").read_text() for task in Path("/proc/self/task").iterdir() if task.name not in ours
    ]


def _sleeps(in_pool):
    """How often the threads in the pool, or those outside it, have gone to sleep, once all are asleep."""
    before = None
    while (now := _other_threads()) != before or not all("(sleeping)" in status for status in now):
        before = now
        time.sleep(0.002)
    watched = [status for status in now if ("fftgc-pool" in status) == in_pool]
    return sum(int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.M)[1]) for status in watched)


def is_shared(call, in_pool=True):
    """It is called three times, since the later calls take the shortcuts. All must agree."""
    answers = set()
    for _ in range(3):
        before = _sleeps(in_pool)
        call()
        answers.add(_sleeps(in_pool) > before)
    (answer,) = answers
    return answer


def in_child(function):
    """A failure there is printed, which fails the test."""
    if not (pid := os.fork()):
        try:
            function()
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
