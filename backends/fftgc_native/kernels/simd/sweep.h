// A sweep over an array: each task loads lines into tiles, transforms them there and stores them.
#pragma once

#include "line.h"
#include "transfer.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kNearBytes = 256;  // a stride that the hardware prefetches by itself

// The lanes of one slab that go through the tiles together.
struct Task {
    size_t slab, first, lanes;
    size_t offset(const Side& side) const { return slab * side.layout.slab + first * side.lane_reals(); }
};

// The bins of a tile's lanes are rows of the response.
FFTGC_APART void multiply_by_rows(C* x, const uint32_t* slots, const T* by, size_t stride, size_t lanes,
                                  size_t bins) {
    for (size_t j = 0; j < 2 * bins; j += W) {
        const size_t reals = lesser(W, 2 * bins - j);
        V square[W];
        load_square(by + j, stride, lanes, reals, square);
        unroll<W / 2>([&](auto i) FFTGC_INLINED {
            if (2 * i >= reals) return;
            C& z = x[slots[j + 2 * i] / 2];
            z = z * C{square[2 * i], square[2 * i + 1]};
        });
    }
}

// For the tiles of one group of lanes.
void apply_response(C* x, const Sweep<T>& sweep, const Operands<T>& data, const T* by, size_t lanes) {
    const size_t bins = sweep.is_real ? sweep.n / 2 + 1 : sweep.n, depth = sweep.depth;
    const size_t across = data.response_lane, along = data.response_bin;
    const uint32_t* slots = sweep.spectrum_slots;
    // Bins that are `hop` apart lie side by side, which matters in a tile that has outgrown the L1 cache.
    const Line<T>& line = sweep.line;
    const size_t hop =
        across == 0 && bins > kL1Elements ? line.padded / line.levels[line.count - 1].radix : 1;
    auto multiply = [&](const auto& factor) FFTGC_INLINED {
        for (size_t tile = 0; tile < depth; ++tile)
            for (size_t first = 0; first < hop; ++first)
                for (size_t k = first; k < bins; k += hop) {
                    C& z = x[slots[2 * (k * depth + tile)] / 2];
                    z = z * factor(by + k * along + tile * data.response_depth);
                }
    };
    if (across == 0) return multiply([](const T* p) FFTGC_INLINED { return broadcast(p); });
    if (across == 2) return multiply([&](const T* p) FFTGC_INLINED { return load_complex(p, lanes); });
    if (along == 2 * depth && (depth == 1 || data.response_depth == 2))
        return multiply_by_rows(x, slots, by, across, lanes, bins * depth);
    multiply([&](const T* p) FFTGC_INLINED {
        C z{};
        for (size_t lane = 0; lane < lanes; ++lane, p += across) z.re[lane] = p[0], z.im[lane] = p[1];
        return z;
    });
}

// The twiddles between the two steps of a long transform.
template <bool Backward>
void twiddle(C* x, const Sweep<T>& sweep, const T* coarse, bool scrambled) {
    const C* fine = reinterpret_cast<const C*>(sweep.fine);
    const uint32_t* place = sweep.line.place;
    for (size_t k = 1, n = sweep.n; k < n; ++k) {
        C& z = x[scrambled ? place[k] : k];
        const C factor = broadcast(coarse + 2 * k);
        z = rotate<Backward>(z, fine ? factor * fine[k] : factor);
    }
}

void transform_task(C* x, const Sweep<T>& sweep, const Operands<T>& data, Task task, Lookahead& ahead) {
    const size_t groups = (task.lanes + W - 1) / W, elements = sweep.depth * sweep.pitch;
    const size_t together = elements < kL1Elements ? kL1Elements / elements : 1;
    for (size_t first = 0; first < groups; first += together, x += together * elements) {
        const size_t count = lesser(together, groups - first), tiles = count * sweep.depth;
        auto twiddle_groups = [&] {
            for (size_t i = 0; i < count; ++i) {
                const size_t row = sweep.fine ? task.first / W + first + i : task.slab;
                (data.backward ? twiddle<true> : twiddle<false>)(x + i * elements, sweep,
                                                                 sweep.coarse + 2 * sweep.n * row,
                                                                 data.backward == data.twiddle_first);
            }
        };
        if (sweep.coarse && data.twiddle_first) twiddle_groups();
        (data.backward ? backward_tiles : forward_tiles)(x, sweep, tiles, ahead);
        if (sweep.coarse && !data.twiddle_first) twiddle_groups();
        if (!sweep.is_filter) continue;
        for (size_t i = 0; i < count; ++i) {
            const size_t skipped = (first + i) * W, lane = task.first + skipped;
            const T* by = data.response + task.slab * data.response_slab + lane * data.response_lane;
            apply_response(x + i * elements, sweep, data, by, lesser(W, task.lanes - skipped));
        }
        backward_tiles(x, sweep, tiles, ahead);
    }
}

Region run(const T* start, size_t reals) {
    return {reinterpret_cast<const char*>(start), 1, reals * sizeof(T), 0};
}

// The part of an array that a task touches.
Region region(const T* array, const Side& side, Task task) {
    const size_t reals = task.lanes * side.lane_reals(), stride = side.layout.point;
    if (stride == reals) return run(array + task.offset(side), side.points * reals);
    Region rows = run(array + task.offset(side), reals);
    if (stride) rows.runs = side.points, rows.stride = stride * sizeof(T);
    return rows;
}

// Whether the result can be written in whole cache lines, as streaming stores need.
bool can_stream(const T* dst, const Side& side) {
    const Layout& layout = side.layout;
    const bool aligned = reinterpret_cast<uintptr_t>(dst) % 64 == 0;
    if ((layout.slab | layout.lane | layout.point) * sizeof(T) % 64) return false;
    if (layout.lane) return kVectorBytes == 64 && (aligned || side.row_reals() >= 64 * W);
    return aligned && W * side.lane_reals() * sizeof(T) >= 64;
}

Side describe(const Sweep<T>& sweep, Layout layout, bool is_spectrum) {
    Side side{};
    side.layout = layout;
    side.points = is_spectrum && sweep.is_real ? sweep.n / 2 + 1 : sweep.n;
    side.is_real = sweep.is_real && !is_spectrum;
    side.slots = is_spectrum ? sweep.spectrum_slots : sweep.signal_slots;
    side.depth = sweep.depth;
    side.group = 2 * sweep.depth * sweep.pitch;
    side.ahead = layout.point * sizeof(T) > kNearBytes ? sweep.points_ahead : 0;
    return side;
}

// Each pass over a task's tiles prefetches an equal share of the cache lines that one array has for them.
size_t prefetch_pace(const Sweep<T>& sweep, const Operands<T>& data) {
    const size_t transposes = (data.in.lane != 0) + (data.out.lane != 0);
    const size_t passes = transposes + sweep.line.count * (sweep.is_filter ? 2 : 1);
    return 8 * sizeof(C) / 64 / (passes ? passes : 1) + 1;
}

void sweep_tasks(const Sweep<T>& sweep, const Operands<T>& data, size_t begin, size_t end, void* scratch) {
    V* tiles = static_cast<V*>(scratch);
    Side in = describe(sweep, data.in, data.backward);
    Side out = describe(sweep, data.out, !data.backward && !sweep.is_filter);
    const bool stream = sweep.stream && data.src != data.dst && can_stream(data.dst, out);
    if (stream) out.ahead = 0;
    const bool fetch_result = !stream && data.src != data.dst;
    const size_t pace = prefetch_pace(sweep, data);
    const size_t most = sweep.panel * W, per_slab = (data.lanes + most - 1) / most;
    auto task_at = [&](size_t slab, size_t first) {
        if (first >= data.lanes) ++slab, first = 0;
        return Task{slab, first, lesser(most, data.lanes - first)};
    };

    Task task = task_at(begin / per_slab, begin % per_slab * most);
    for (size_t index = begin; index < end; ++index) {
        const Task next = task_at(task.slab, task.first + most);
        Lookahead ahead;
        if (data.upcoming)
            ahead = {run(data.upcoming + 2 * task.first * sweep.n, 2 * task.lanes * sweep.n), {}, pace};
        else if (sweep.look_ahead)
            ahead = {fetch_result ? region(data.dst, out, task) : Region{},
                     index + 1 < end ? region(data.src, in, next) : Region{}, (1 + fetch_result) * pace};

        in.lanes = out.lanes = task.lanes;
        const T* src = data.src + task.offset(in);
        T* dst = data.dst + task.offset(out);
        if (in.layout.lane)
            load_rows(src, tiles, in, ahead);
        else
            load_columns(src, tiles, in);
        transform_task(static_cast<C*>(scratch), sweep, data, task, ahead);
        if (out.layout.lane)
            store_rows(dst, tiles, out, data.scale, stream, ahead);
        else
            (stream ? store_columns<true> : store_columns<false>)(dst, tiles, out, data.scale);
        task = next;
    }
    if (stream) _mm_sfence();
}

}  // namespace
}  // namespace fftgc::kernels
