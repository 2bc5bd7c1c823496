// The SIMD entry points. Compiled once for each instruction set and precision, as FFTGC_SIMD.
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
    auto multiply = [&](const auto& factor) FFTGC_INLINED {
        for (size_t line = 0; line < depth; ++line)
            for (size_t k = 0; k < bins; ++k) {
                C& z = x[slots[2 * (k * depth + line)] / 2];
                z = z * factor(by + k * along + line * data.response_depth);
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

Region region(const T* array, const Side& side, Task task) {
    const char* start = reinterpret_cast<const char*>(array + task.offset(side));
    const size_t width = task.lanes * side.lane_reals() * sizeof(T);
    if (side.layout.lane) return {start, 1, width, 0};
    const size_t stride = side.layout.point * sizeof(T);
    return stride == width ? Region{start, 1, side.points * width, 0}
                           : Region{start, side.points, width, stride};
}

// Whether the result can be written in whole cache lines, as streaming stores need.
bool can_stream(const T* dst, const Side& side) {
    const Layout& layout = side.layout;
    const bool aligned = reinterpret_cast<uintptr_t>(dst) % 64 == 0;
    if ((layout.slab | layout.lane | layout.point) * sizeof(T) % 64) return false;
    if (layout.lane) return kVectorBytes == 64 && (aligned || side.row_reals() >= 64 * W);
    return aligned && W * side.lane_reals() * sizeof(T) >= 64;
}

void sweep_tasks(const Sweep<T>& sweep, const Operands<T>& data, size_t begin, size_t end, void* tiles) {
    const size_t most = sweep.panel * W, group = 2 * sweep.depth * sweep.pitch;
    auto side = [&](Layout layout, bool spectrum) FFTGC_INLINED {
        if (!spectrum)
            return Side{layout,      0,     sweep.n,           sweep.is_real, sweep.signal_slots,
                        sweep.depth, group, sweep.points_ahead};
        const size_t bins = sweep.is_real ? sweep.n / 2 + 1 : sweep.n;
        return Side{layout, 0, bins, false, sweep.spectrum_slots, sweep.depth, group, sweep.points_ahead};
    };
    Side in = side(data.in, data.backward), out = side(data.out, !data.backward && !sweep.is_filter);
    auto task_at = [&](size_t slab, size_t first) FFTGC_INLINED {
        if (first >= data.lanes) ++slab, first = 0;
        return Task{slab, first, lesser(most, data.lanes - first)};
    };
    const bool stream = sweep.stream && data.src != data.dst && can_stream(data.dst, out);
    if (in.layout.point * sizeof(T) <= kNearBytes) in.ahead = 0;
    if (out.layout.point * sizeof(T) <= kNearBytes || stream) out.ahead = 0;
    // Each pass over a task's tiles fetches its share of the lines that the array has for them.
    const size_t passes =
        (in.layout.lane != 0) + (out.layout.lane != 0) + sweep.line.count * (1 + sweep.is_filter);
    const size_t pace = (8 * sizeof(C) / 64 + passes) / (passes ? passes : 1);
    const size_t per_slab = (data.lanes + most - 1) / most;
    Task task = task_at(begin / per_slab, begin % per_slab * most);
    for (size_t index = begin; index < end; ++index) {
        const Task next = task_at(task.slab, task.first + most);
        in.lanes = out.lanes = task.lanes;
        const bool fetch_result = sweep.look_ahead && !stream && data.src != data.dst;
        const bool fetch_source = sweep.look_ahead && index + 1 < end;
        Lookahead ahead;
        if (data.upcoming) {
            const T* start = data.upcoming + 2 * task.first * sweep.n;
            ahead = {
                {reinterpret_cast<const char*>(start), 1, 2 * task.lanes * sweep.n * sizeof(T), 0}, {}, pace};
        } else if (fetch_result || fetch_source) {
            ahead = {fetch_result ? region(data.dst, out, task) : Region{},
                     fetch_source ? region(data.src, in, next) : Region{},
                     (fetch_result + fetch_source) * pace};
        }
        V* vectors = static_cast<V*>(tiles);
        const T* src = data.src + task.offset(in);
        T* dst = data.dst + task.offset(out);
        in.layout.lane ? load_rows(src, vectors, in, ahead) : load_columns(src, vectors, in);
        transform_task(static_cast<C*>(tiles), sweep, data, task, ahead);
        if (out.layout.lane)
            store_rows(dst, vectors, out, data.scale, stream, ahead);
        else
            (stream ? store_columns<true> : store_columns<false>)(dst, vectors, out, data.scale);
        task = next;
    }
    if (stream) _mm_sfence();
}

template <bool Backward>
void fold_blocks(const Fold<T>& fold, const T* src, T* dst, size_t begin, size_t end) {
    const size_t stop = lesser(fold.half / 2, end * fold.kBlock) + 1;
    for (size_t k = 1 + begin * fold.kBlock; k < stop;) {
        const C factor = broadcast(fold.coarse + 2 * ((k - 1) / fold.kBlock)) *
                         load_complex(fold.fine + 2 * ((k - 1) % fold.kBlock));
        if (k + W <= stop) {
            const size_t mirror = fold.half - k - (W - 1);
            C low = load_complex(src + 2 * k), high = reversed(load_complex(src + 2 * mirror));
            fold_pair<Backward>(low, high, factor);
            store_complex(dst + 2 * k, low);
            store_complex(dst + 2 * mirror, reversed(high));
            k += W;
        } else {  // the last few pairs, one at a time
            C low = load_complex(src + 2 * k, 1), high = load_complex(src + 2 * (fold.half - k), 1);
            fold_pair<Backward>(low, high, factor);
            store_complex(dst + 2 * k, low, 1);
            store_complex(dst + 2 * (fold.half - k), high, 1);
            k += 1;
        }
    }
}

void fold_row(const Fold<T>& fold, const T* src, T* dst, bool backward, size_t begin, size_t end) {
    (backward ? fold_blocks<true> : fold_blocks<false>)(fold, src, dst, begin, end);
}

void multiply_row(const T* src, T* dst, size_t count, const T* by, Conjugate conjugate, T scale) {
    const T before = conjugate == Conjugate::src ? -1 : 1,
            after = conjugate == Conjugate::dst ? -scale : scale;
    for (size_t k = 0; k < count; k += W) {
        const size_t lanes = lesser(W, count - k);
        const C z = load_complex(src + 2 * k, lanes);
        const C product = C{z.re, z.im * before} * load_complex(by + 2 * k, lanes);
        store_complex(dst + 2 * k, {product.re * scale, product.im * after}, lanes);
    }
}

}  // namespace

extern const Simd<T> FFTGC_SIMD = {W, sweep_tasks, fold_row, multiply_row};

}  // namespace fftgc::kernels
