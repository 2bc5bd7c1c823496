// Complex columns of a few points, transformed in registers on their way from one array to the other.
//
// The real and imaginary parts stay side by side, so a vector holds only W / 2 columns. They need half as
// many registers as those of a tile, and narrow rows leave fewer lanes idle.
#pragma once

#include "butterfly.h"
#include "lookahead.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kStripLead = 128 / sizeof(T);  // along a row; a longer one crowds the L1 cache

// Adjacent columns of one slab, or all those of several adjacent slabs. The sizes are in real numbers.
struct Strip {
    const T* src;
    T* dst;
    size_t reals;  // at each point
    size_t step;   // from one point to the next
    size_t slabs;
    size_t lead;     // from each vector to the one that is prefetched with it
    ptrdiff_t jump;  // is added to a lead that ends past the strip's last column
    T scale;
    bool backward;
};

// Without masks, the strip must be whole vectors. With them every access is masked, so that a column is
// rounded the same wherever the array starts.
template <size_t N>
FFTGC_APART void transform_strip(const Strip& given, Lookahead& ahead) {
    const Strip strip = given;  // which the stores below cannot change
    // The backward transform is the forward one with bin k in the place of bin N - k.
    const ptrdiff_t step = strip.step, bin_step = strip.backward ? -step : step;
    const ptrdiff_t origin = strip.backward ? N * step : 0;
    for (size_t slab = 0; slab < strip.slabs; ++slab) {
        const T* from = strip.src + slab * N * step;
        T* to = strip.dst + slab * N * step;
        for (ptrdiff_t left = strip.reals; left > 0; left -= W, advance(from, W), advance(to, W)) {
            const size_t count = kMasksStores ? lesser(W, left) : W;
            const ptrdiff_t lead = strip.lead + (size_t(left) > strip.lead ? 0 : strip.jump);
            const T *reads = from + lead, *writes = to + lead;
            size_t loaded = 0;
            butterfly<N>(
                [&](ptrdiff_t j) FFTGC_INLINED {
                    if (loaded % 8 == 0) ahead.step(lesser(8, N - loaded));
                    ++loaded;
                    __builtin_prefetch(reads), advance(reads, step);
                    return Adjacent{kMasksStores ? load(from + j * step, count) : load(from + j * step)};
                },
                [&](ptrdiff_t k, Adjacent z) FFTGC_INLINED {
                    claim(writes), advance(writes, step);
                    T* const bin = k ? to + (origin + k * bin_step) : to;
                    kMasksStores ? store(bin, z.parts * strip.scale, count)
                                 : store(bin, z.parts * strip.scale);
                });
        }
    }
}

// transform_strip for each length that has it, and otherwise null.
struct StripKernels {
    void (*of[kLongestShortColumn + 1])(const Strip&, Lookahead&);
};

template <size_t... N>
constexpr StripKernels strip_kernels(std::index_sequence<N...>) {
    return {{[] {
        if constexpr (is_short_column(N, kVectorBytes))
            return &transform_strip<N>;
        else
            return nullptr;
    }()...}};
}
constexpr StripKernels kStripKernels = strip_kernels(std::make_index_sequence<kLongestShortColumn + 1>());

// Without masks, the columns that do not fill a vector go through a buffer.
void run_strip(size_t n, Strip strip, Lookahead& ahead) {
    const auto kernel = kStripKernels.of[n];
    const size_t rest = kMasksStores ? 0 : strip.reals % W;
    strip.reals -= rest;
    kernel(strip, ahead);
    for (size_t slab = 0, at = strip.reals; rest && slab < strip.slabs; ++slab, at += n * strip.step) {
        V buffer[kLongestShortColumn];
        T* const columns = reinterpret_cast<T*>(buffer);
        for (size_t j = 0; j < n; ++j) buffer[j] = load(strip.src + at + j * strip.step, rest);
        kernel({columns, columns, W, W, 1, 0, 0, strip.scale, strip.backward}, ahead);
        for (size_t k = 0; k < n; ++k) store(strip.dst + at + k * strip.step, buffer[k], rest);
    }
}

// Nothing is prefetched past the last task, whose neighbour may belong to another thread.
void run_short_columns(const ShortColumns& job, const Operands<T>& data, size_t begin, size_t end) {
    const size_t n = job.points, row = 2 * data.lanes, slab = n * row, task = 2 * job.task_lanes;
    Lookahead ahead;
    if (data.upcoming) ahead.start(*data.upcoming, n * ceil_div(lesser(row, task), W) * (end - begin));
    auto run = [&](size_t at, size_t reals, size_t slabs, size_t lead, ptrdiff_t jump) {
        run_strip(n, {data.src + at, data.dst + at, reals, row, slabs, lead, jump, data.scale, data.backward},
                  ahead);
    };
    if (job.together) {
        for (size_t count; begin < end; begin += count) {
            count = lesser(job.together, end - begin);
            run(begin * slab, row, count, lesser(count, end - begin - count) * slab, 0);
        }
        return;
    }
    // The tasks of long rows are shifted, so that their stores are aligned. The first takes the columns
    // before.
    const size_t gap = -reinterpret_cast<uintptr_t>(data.dst) % 64 / sizeof(T);
    const size_t shift = row % W == 0 && row * sizeof(T) >= 8 * 64 && gap % 2 == 0 ? gap : 0;
    const size_t per_slab = ceil_div(row, task);
    for (size_t index = begin / per_slab; index * per_slab < end; ++index) {
        const size_t skipped = begin > index * per_slab ? begin - index * per_slab : 0,
                     left = end - index * per_slab;
        const size_t first = lesser(row, skipped * task + shift), stop = lesser(row, left * task + shift);
        if (shift && !skipped) run(index * slab, shift, 1, 0, 0);
        run(index * slab + first, stop - first, 1, kStripLead, left > per_slab ? slab - row : -kStripLead);
    }
}

}  // namespace
}  // namespace fftgc::kernels
