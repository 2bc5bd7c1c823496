"""Results in dead cycles, and a device that others have filled, under each allocator of a GPU."""

import pytest

from fake import MiB
from support import require, run_python

# Each sets ``ones``, and ``in_use`` for the bytes of the arrays that are alive.
CUPY = """
import cupy
def ones(n): return cupy.ones(n, "complex64")
def in_use():
    cupy.cuda.runtime.deviceSynchronize()
    return pool.used_bytes()
"""
TORCH = """
import torch
def ones(n): return torch.ones(n, dtype=torch.complex64, device="cuda")
in_use = torch.cuda.memory_allocated
"""
ALLOCATORS = {
    "CuPy's default pool": CUPY + "pool = cupy.get_default_memory_pool()",
    "CuPy's async pool": CUPY + "pool = cupy.cuda.MemoryAsyncPool(); cupy.cuda.set_allocator(pool.malloc)",
    "a pool of one's own": CUPY + "pool = cupy.cuda.MemoryPool(); cupy.cuda.set_allocator(pool.malloc)",
    "a function": CUPY + "pool = cupy.cuda.MemoryPool(); cupy.cuda.set_allocator(lambda n: pool.malloc(n))",
    "torch": TORCH + "import cupy",
    "torch without CuPy": "import sys; sys.modules['cupy'] = None" + TORCH,
}


def run(allocator, code):
    if "torch" in allocator:
        require("torch")
    return run_python(f"exec({ALLOCATORS[allocator]!r})\nexec(__import__('textwrap').dedent({code!r}))")


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_results_in_dead_cycles_are_collected(gpu, allocator):
    code = """
        import gc, fftgc
        from fake import trap

        gc.disable()
        for size, count in (16 << 20, 100), (1 << 20, 1000):
            x = ones((size // 8192, 1024))
            fftgc.memory.set_limit("256MiB", x)
            most = 0
            for _ in range(count):
                trap(fftgc.fft(x, 1)[1:])
                most = max(most, in_use())
            print(most)
    """
    assert max(map(int, run(allocator, code).split())) <= 256 * MiB


@pytest.mark.slow
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_full_device_takes_the_idle_handles_of_live_plans(gpu, allocator):
    """It takes all of the GPU's memory, so nothing else may run beside it."""
    code = """
        import fftgc
        from cuda.bindings import driver
        from fake import primes

        arrays = [ones(n) for n in primes(4_000_000, 9)]
        plans = [fftgc.plan_fft(x) for x in arrays[:-1]]
        before, size = fftgc.memory.stats(arrays[0]), 1 << 36
        while size >= 8 << 20:
            if driver.cuMemAlloc(size)[0] != driver.CUresult.CUDA_SUCCESS:
                size //= 2
        for result in fftgc.fft(arrays[-1]), plans[0] * arrays[0]:
            print(abs(complex(result[0].item()) / len(result) - 1) < 1e-4)
        print(fftgc.memory.stats(arrays[0]).destroyed > before.destroyed)
    """
    assert run(allocator, code).split() == ["True"] * 3
