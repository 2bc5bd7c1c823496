// Chooses among the kernels by the kind of shape.
#include "kernels.h"

#include "factor.h"
#include "sweeper.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kShortestSplit = 64;  // below this length even a single line goes through a tile
// One sweep with a tile in the L3 cache is faster than two sweeps over memory.
constexpr size_t kLargestColumnTile = 6 * MiB;

// One slab at a time, by one of the kernels for long lines.
StagePtr make_long(const Pass& pass, Isa isa, StagePtr (*make)(const Pass&, Isa)) {
    return make_repeated(pass, [=](const Pass& slab) { return make(slab, isa); });
}

StagePtr make_for_rows(const Pass& pass, Isa isa) {
    const size_t n = pass.points(), lanes = width(pass, isa);
    const size_t tile = tile_bytes(n, pass.is_real(), isa);
    // Tiles must stay in the L2 cache. Complex rows that come from memory gain from the one sweep longest.
    const size_t largest = !pass.is_real() && pass.bytes() >= 8 * MiB ? 1 * MiB : 512 * KiB;
    const bool crowded = 2 * pass.outer + (n <= 1024) > lanes;
    if (n < kShortestSplit || (crowded && tile <= largest)) return make_direct(pass, isa);
    if (pass.op == Op::filter && first_step(n, lanes)) return make_long(pass, isa, make_long_filter);
    if (pass.is_filter()) return make_tiled(pass, [=](const Pass& rows) { return make_kernel(rows, isa); });
    if (pass.is_real()) return make_long(pass, isa, make_real_row);
    if (first_step(n, lanes)) return make_long(pass, isa, make_two_step);
    return n <= kLargestRadix ? make_direct(pass, isa) : make_long(pass, isa, make_bluestein);
}

StagePtr make_for_columns(const Pass& pass, Isa isa) {
    const size_t n = pass.points(), lanes = width(pass, isa);
    const size_t tile = tile_bytes(n, pass.is_real(), isa);
    const bool wide = 2 * pass.inner >= lanes;
    const bool interleaved = !wide && 2 * pass.outer > lanes && tile * pass.inner <= kInterleavedBytes;
    if (n < kShortestSplit || interleaved || (wide && tile <= kLargestColumnTile))
        return make_direct(pass, isa);
    const bool bounded = !pass.in_place || n * 2 * vector_bytes(isa) <= 64 * MiB;
    if (wide && bounded && pass.op == Op::complex && first_step(n, 1))
        return make_long(pass, isa, make_two_step);
    return make_tiled(pass, [=](const Pass& rows) { return make_kernel(rows, isa); });
}

}  // namespace

Isa best_isa() {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) return Isa::avx512;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? Isa::avx2 : Isa::none;
}

StagePtr make_kernel(const Pass& pass, Isa isa) {
    return pass.inner == 1 ? make_for_rows(pass, isa) : make_for_columns(pass, isa);
}

}  // namespace fftgc::kernels
