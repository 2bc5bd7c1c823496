// Complex columns that need no tile. simd/short_columns.h describes how.
#include "../executor/pool.h"
#include "kernels.h"
#include "panels.h"

namespace fftgc::kernels {
namespace {

template <class T>
class InRegisters final : public Stage {
public:
    InRegisters(const Core& core, Isa isa)
        : simd_(simd<T>(isa)), threads_(core.threads_for(core.outer * core.inner)) {
        // Several tasks for each thread even out their speeds.
        const size_t pieces = threads_ > 1 ? ceil_div(4 * threads_, core.outer) : 1;
        const size_t row = core.inner * core.item(), slab = row * core.points();
        job_.points = core.points();
        job_.task_lanes = round_up(ceil_div(core.inner, pieces), kCacheLine / core.item());
        if (pieces == 1 && slab <= 8 * KiB) job_.together = ceil_div(4 * KiB, slab);
        forward_.slabs = core.outer, forward_.lanes = core.inner;
    }

    void run(const Call& call) const override {
        const Operands<T> operands = called(forward_, call);
        parallel(threads_, call.outer_or(forward_.slabs) * ceil_div(forward_.lanes, job_.task_lanes),
                 [&](size_t begin, size_t end, int) { simd_.short_columns(job_, operands, begin, end); });
    }

private:
    const Simd<T>& simd_;
    int threads_;
    ShortColumns job_{};
    Operands<T> forward_{};
};

// The points of a column that lie within two sets of the L1 cache from its first, that one included.
size_t points_in_near_sets(size_t points, size_t row) {
    size_t count = 0;
    for (size_t j = 0; j < points; ++j)
        count += (j * row + 2 * kCacheLine - 1) % kAllSets < 4 * kCacheLine - 1;
    return count;
}

}  // namespace

bool suits_short_columns(const Core& core, Isa isa) {
    if (core.op != Op::complex || core.lengths.size() > 1 || core.inner == 1 || core.src || core.dst)
        return false;
    const size_t n = core.points(), row = core.inner * core.item(), vector = vector_bytes(isa);
    if (!is_short_column(n, vector)) return false;
    // The stores would push out each other's cache lines, and sooner where a vector fills only part of one.
    if (n * row > 4 * KiB && points_in_near_sets(n, row) > (isa == Isa::avx512 ? 8 : 4)) return false;
    const int threads = core.threads_for(core.outer * core.inner);
    // The longer columns spill from the registers. One thread then does as well with a tile that they fill.
    if (n > 32 && core.inner % width(core, isa) == 0 && threads == 1) return false;
    // Only a tile streams its result, which takes runs of whole cache lines.
    const bool could_stream = !core.in_place && row % kCacheLine == 0 && row >= 4 * kCacheLine;
    if (could_stream && repays_streaming(core.bytes(), 2 * kInMemory, threads)) return false;
    if (isa == Isa::avx512) return 2 * row > vector || (2 * row == vector && n > 6);
    // Without masks a partial vector is slow. With the narrowest vectors, long rows gain nothing.
    return (row % vector == 0 || row > kCacheLine) && (isa == Isa::avx2 || row < 4 * KiB);
}

StagePtr make_short_columns(const Core& core, Isa isa) { return make_stage<InRegisters>(core, isa); }

}  // namespace fftgc::kernels
