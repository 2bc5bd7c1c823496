// Chooses how many lines a task of a sweep takes, and what it prefetches.
#pragma once

#include "kernels.h"
#include "sweeper.h"

namespace fftgc::kernels {

// The array size from which data mostly comes from memory.
constexpr size_t kInMemory = 8 * MiB;

// Whether the processor is like those on which the rules that ask for this were measured.
inline bool is_xeon(Isa isa) { return isa == Isa::avx512 && is_l3_far(); }

// Whether a result should bypass the caches: it has at least `least` bytes, and those of the threads are too
// small.
inline bool repays_streaming(size_t bytes, size_t least, size_t threads) {
    return bytes >= std::max(least, 2 * threads * l2_bytes());
}

// Addresses this far apart fall into the same set of the L1 cache.
constexpr size_t kAllSets = 4 * KiB;

// A group is the lines that fill the lanes of a vector.
struct Groups {
    size_t count;        // in a slab
    size_t points;       // of a line in the tile
    size_t bytes;        // of one in the tile
    size_t run, stride;  // for columns: the bytes of one in a row of the array, and of that whole row
    bool is_complex;
};

// The groups that a task takes together. The other fields are those of a Sweep.
struct Panel {
    size_t groups;
    bool prefetches, looks_ahead;
};

Panel choose_panel(const Batch& batch, const Groups& groups, Isa isa);

}  // namespace fftgc::kernels
