"""Runs the fused CUDA kernels on the host, so that they are tested where there is no GPU.

No thread keeps anything from one stage to the next, so a stage can run as a loop over its threads. Only
``machine.cuh`` is replaced. Shared memory starts as NaN, and an access outside it ends the kernel with an
error. The next block is always the last one that need not wait, so a pipeline takes each slab through all its
passes before it begins the one before. ``in_order`` makes it the first. It is an error if that one must wait.
"""

import ctypes
import functools
import hashlib
import struct
import subprocess
import tempfile
from importlib import resources
from pathlib import Path

from interpreter import Interpreter

from fftgc_cufft import small
from fftgc_cufft.fused import cost, kernel, pipeline, slabs
from fftgc_cufft.fused.source import SCALE_AT

LANGUAGE = """
#define __device__
#define __forceinline__ inline
#define __noinline__
#define fma(a, b, c) ((a) * (b) + (c))
#define fabs __builtin_fabs
#define fmax __builtin_fmax
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
"""
MACHINE = """
enum Access { PLAIN, FIXED, STREAMED };
template <typename T, Access> T load_if(bool wanted, const char* at) { return wanted ? *(const T*)at : T{}; }
template <Access, typename T> void store_if(bool wanted, char* at, T value) { if (wanted) *(T*)at = value; }
template <typename T> T settled(T place) { return place; }
static unsigned slots, faults, arrivals[CLUSTER];
static Complex memory[CLUSTER][1 << 15];
struct Tile {
    unsigned rank;
    Complex& operator[](unsigned slot) const {
        const bool inside = rank < CLUSTER && slot < slots;
        faults += !inside;
        return inside ? memory[rank][slot] : memory[0][0];
    }
};
struct Arguments;
struct Place { const Arguments& arguments; Tile tile; unsigned number, rank; };
inline void meet() {}
inline void meet_cluster() {}
inline void arrive() {}
inline void wait_for_cluster() {}
inline void expect_points() { for (auto& each : arrivals) each = 0; }
inline void wait_for_points(unsigned count) { for (auto each : arrivals) faults += each != count; }
struct Remote {
    unsigned rank, slot;
    operator Complex() const { return Tile{rank}[slot]; }
    void operator=(Complex z) const { Tile{rank}[slot] = z, ++arrivals[rank % CLUSTER]; }
};
inline Remote remote(const Place&, unsigned rank, unsigned slot) { return {rank, slot}; }
template <typename Stage> void run_as(const Place& p, unsigned thread);
static bool waits;
bool in_order;
inline unsigned once_counted(const unsigned* counter, unsigned tiles, unsigned slab) {
    return waits = *counter < tiles, faults += *counter > tiles, slab;
}
inline void count_tile(unsigned* counter) { *counter += !waits; }
template <typename Stage> void run(const Place& p) {
    if (waits) return;
    for (unsigned k = 0; k < CLUSTER * THREADS; ++k) {
        const unsigned any = (k * 7919 + 5) % (CLUSTER * THREADS), rank = any / THREADS;
        run_as<Stage>({p.arguments, {rank}, p.number, rank}, any % THREADS);
    }
}
#define KERNEL(name, p) \\
    static void stages(const Place& p); \\
    extern "C" int name(const Arguments* a, unsigned blocks, unsigned shared, unsigned size) { \\
        slots = shared / sizeof(Complex), faults = size != sizeof(Arguments); \\
        const int tiles = blocks / CLUSTER; \\
        char* const done = (char*)__builtin_calloc(tiles + 1, 1); \\
        for (int first = 0, last = tiles - 1, tile = last; first <= last; --tile) { \\
            if (in_order) tile = first; \\
            if (done[tile]) continue; \\
            for (auto& each : memory) __builtin_memset(each, 0xFF, shared); \\
            waits = false, stages({*a, {0}, tile_of(*a, tile), 0}); \\
            if (waits && tile > first) continue; \\
            faults += waits, done[tile] = true; \\
            while (done[first]) ++first; \\
            while (last >= first && done[last]) --last; \\
            tile = last + 1; \\
        } \\
        return __builtin_free(done), faults; \\
    } \\
    static void stages(const Place& p)
#define CLEARING(name, a, counters, count) \\
    extern "C" int name(const Arguments* given, unsigned blocks, unsigned, unsigned) { \\
        const Arguments& a = *given; \\
        return __builtin_memset(counters, 0, 4 * (count)), blocks != 1; \\
    }
"""
# The small kernel suits any number of threads, so here it has one.
ONE_THREAD = """
#define __global__
#define __launch_bounds__(threads)
#define __grid_constant__
#define __shared__
#define __syncthreads()
inline unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }
static struct { unsigned x; } threadIdx, blockIdx, blockDim = {1};
"""
EVERY_BLOCK = """
Complex memory[1 << 15];
extern "C" int fused(const Arguments* a, unsigned blocks, unsigned shared, unsigned size) {
    unsigned faults = size != sizeof(Arguments);
    __builtin_memset(memory, 0xFF, sizeof memory);
    for (blockIdx.x = blocks; blockIdx.x-- > 0;) __builtin_memset(memory, 0xFF, shared), small(*a);
    for (unsigned k = shared; k < sizeof memory; ++k) faults += ((unsigned char*)memory)[k] != 0xFF;
    return faults;
}
"""
_folder = tempfile.TemporaryDirectory()


@functools.cache
def compiled(macros, source, files=kernel.HEADERS):
    kernels = resources.files("fftgc_cufft") / "kernels"
    headers = [MACHINE if name == "machine.cuh" else (kernels / name).read_text() for name in files]
    text = "\n".join(
        [LANGUAGE, ONE_THREAD, *(f"#define {name} {value}" for name, value in macros), *headers, source]
    )
    path = Path(_folder.name, hashlib.sha256(text.encode()).hexdigest())
    flags = [
        "-std=c++17",
        "-shared",
        "-fPIC",
        "-fno-gnu-unique",
        "-fno-exceptions",
        "-Werror=return-type",
        "-pipe",
    ]
    done = subprocess.run(
        ["c++", *flags, "-xc++", "-", "-o", path], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[:3000] + source
    return ctypes.CDLL(str(path))


class Emulator(Interpreter):
    """Runs a schedule's fused and whole passes by their kernels, and the others as the interpreter does."""

    backwards, in_order = True, False

    def geometry(self, task, chip):
        return cost.best(task, chip)[1]

    def run_whole(self, step):
        launch = small.Launch(step.core, self.rules.at_once.chip)
        arguments = ctypes.create_string_buffer(packed := launch.arguments(), len(packed))
        places = [self.pointer(side.view) for side in (step.load, step.store)]
        struct.pack_into("2Qd", arguments, 0, *(memory.ctypes.data + at for memory, at in places), self.scale)
        function = compiled((("REAL", "double" if step.core.double else "float"),), EVERY_BLOCK, small.FILES)
        assert function.fused(arguments, launch.blocks, launch.shared, len(packed)) == 0

    def arrangement(self, passes, chip):
        return slabs.best(passes, passes[0].pipeline, chip)[1]

    def run_launch(self, passes):
        if not passes[0].fusion:
            return super().run_launch(passes)
        chip, self.backwards = self.rules.fuser.chip, not self.backwards
        if passes[0].pipeline:
            found = pipeline.kernel_for(passes, self.arrangement(passes, chip), chip)
        else:
            shape = self.geometry(kernel.task_for(*passes), chip)
            found = kernel.kernel_for(*passes, shape, chip, self.backwards)
        assert found.shared <= chip.shared
        arguments = ctypes.create_string_buffer(found.arguments, len(found.arguments))
        for position, view in found.views:
            memory, offset = self.pointer(view)
            struct.pack_into("Q", arguments, position, memory.ctypes.data + offset)
        if any(map(kernel.takes_scale, passes)):
            struct.pack_into("2d", arguments, SCALE_AT, self.scale.real, self.scale.imag)
        library = compiled(found.macros, found.source)
        ctypes.c_bool.in_dll(library, "in_order").value = self.in_order
        assert not passes[0].pipeline or library.clear(arguments, 1, 0, 0) == 0
        assert library.fused(arguments, found.blocks, found.shared, len(found.arguments)) == 0
