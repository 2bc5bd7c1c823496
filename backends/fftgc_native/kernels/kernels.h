// Transforms by SIMD code of our own.
#pragma once

#include <string>

#include "../executor/stage.h"
#include "jobs.h"

namespace fftgc::kernels {

enum class Isa { none, avx2, avx512 };

Isa best_isa();  // that this processor and its operating system support

// The names of the kernels that can run a transform or filter over one length, the expected fastest first.
std::vector<std::string> kernels_for(const Core& core, Isa isa);

StagePtr make_kernel(const Core& core, Isa isa, const std::string& name);  // null if that one cannot
StagePtr make_kernel(const Core& core, Isa isa);                           // the expected fastest

// The most tiles, in bytes, that one group of rows may fill when each row holds several lines.
constexpr size_t kInterleavedBytes = 4 * MiB;

// Scratch beyond this size is avoided even at the price of one more sweep.
constexpr size_t kSpareBytes = 8 * MiB;

// The kernels themselves.
StagePtr make_direct(const Core& core, Isa isa);        // lines that fit a tile, in one sweep
StagePtr make_two_step(const Core& core, Isa isa);      // one slab of long complex lines, in two sweeps
StagePtr make_square_steps(const Core& core, Isa isa);  // one such row, in place and without scratch
StagePtr make_long_filter(const Core& core, Isa isa);   // one long complex row, in three sweeps
StagePtr make_bluestein(const Core& core, Isa isa);     // one complex row of a length that does not split
StagePtr make_real_row(const Core& core, Isa isa);      // one long real row

// The spectrum that Bluestein's algorithm multiplies by, divided by `padded`.
template <class T>
void write_chirp_spectrum(size_t n, size_t padded, Isa isa, T* out);
size_t chirp_spectrum_bytes(size_t padded, size_t item);  // the most that this takes meanwhile

constexpr size_t vector_bytes(Isa isa) { return isa == Isa::avx512 ? 64 : 32; }

template <class T>
const Simd<T>& simd(Isa isa) {
    if constexpr (sizeof(T) == 4)
        return isa == Isa::avx512 ? avx512_float : avx2_float;
    else
        return isa == Isa::avx512 ? avx512_double : avx2_double;
}

inline size_t width(const Core& core, Isa isa) { return 2 * vector_bytes(isa) / core.item(); }

}  // namespace fftgc::kernels
