// Complex transforms of adjacent columns. The first level reads the array and the last one writes it, so the
// data crosses the caches less often, and arithmetic goes on while it does.
//
// They are always forward. A backward transform is the conjugate of the forward one of the conjugate.
#pragma once

#include "line.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kLinesAhead = 48;  // that are on their way from memory while the columns are read

// The columns of one task, in the source or in the destination.
struct Columns {
    T* array;
    size_t step;  // from one point to the next, in real numbers
    size_t lanes;
    T re_scale, im_scale;     // a source has only the latter, which is 1 or -1
    const T* next = nullptr;  // the array of the next task; null if nothing is to be prefetched
    const Turns<T>* turns = nullptr;
    const T* coarse = nullptr;  // within the table of `turns`
    size_t shift = 0;           // the first lane's place among the fine twiddles; only a source has one
    bool claims = false;        // it is fetched for writing
    // Its points are stored from the middle on. If adjacent tasks share cache lines and every other one does
    // so, their threads do not keep taking each line from each other.
    bool is_staggered = false;

    FFTGC_INLINE C turned(C z, size_t point, size_t group) const {
        if (__builtin_expect(!turns, true)) return z;
        const C factor = broadcast(coarse + point * turns->point + group * turns->group);
        return z * (turns->fine ? factor * reinterpret_cast<const C*>(turns->fine)[point] : factor);
    }
    FFTGC_INLINE C loaded(C z, size_t point, size_t group) const {
        return turned(with_sign(z, im_scale), point, group);
    }
    FFTGC_INLINE C to_store(C z, size_t point, size_t group) const {
        z = turned(z, point, group);
        return {z.re * re_scale, z.im * im_scale};
    }

    // Whole vectors with no twiddles and nothing to prefetch get code of their own, without masks and tests.
    bool is_plain() const { return lanes % W == 0 && !turns && !next; }
    template <bool Plain>
    FFTGC_INLINE Columns known() const {
        return Plain ? Columns{array, step, lanes, re_scale, im_scale} : *this;
    }

    bool suits(const Level<T>& level) const { return is_unrolled(level) && (kMasksLoads || lanes % W == 0); }
};

// The hardware does not prefetch across the distance between the points of a column. So while the butterflies
// of one index work on `radix` points that lie `hop` apart, this fetches those of a later index.
class ColumnPrefetcher {
public:
    FFTGC_INLINE ColumnPrefetcher(const Columns& columns, size_t radix, size_t hop, size_t end)
        : columns_(columns), end_(end) {
        if (!columns.next) return;
        points_ = {nullptr, radix, 2 * columns.lanes * sizeof(T), hop * columns.step * sizeof(T),
                   columns.claims};
        const size_t lines = cache_lines(points_), groups = ceil_div(columns.lanes, W);
        pace_ = ceil_div(lines, groups);
        distance_ = lesser(hop, kLinesAhead / lines + 1);
    }

    FFTGC_INLINE void begin(size_t index) {
        if (!pace_) return;
        index += distance_;
        const T* start = index < end_ ? columns_.array + index * columns_.step
                                      : columns_.next + (index - end_) * columns_.step;
        points_.start = reinterpret_cast<const char*>(start);
        now_ = Prefetcher(points_);
    }

    FFTGC_INLINE void step() {
        if (!now_.is_done()) now_.fetch(pace_);
    }

private:
    const Columns& columns_;
    size_t end_, pace_ = 0, distance_ = 0;
    Region points_{};
    Prefetcher now_;
};

// Copies the first `count` complex numbers of adjacent pairs of vectors to places that lie `stride` apart.
FFTGC_APART void copy_lanes(const T* from, T* to, size_t stride, size_t points, size_t count) {
    for (; points > 0; --points, from += 2 * W, to += stride) {
        const size_t whole = 2 * count / W * W;
        if (whole) store(to, load(from));
        store(to + whole, load(from + whole), 2 * count % W);
    }
}

// Calls compute(put), which stores point i of `count` columns by put(i, z). Where only loads have masks, a
// partial group goes through a buffer, which keeps branches out of the butterfly.
template <size_t R, bool Plain, class Compute>
FFTGC_INLINE void store_points(T* to, size_t stride, size_t count, const Lanes<Plain>& lanes,
                               const Compute& compute) {
    const bool is_buffered = kMasksLoads && !kMasksStores && !Plain && count < W;
    V buffer[2 * R];
    T* const first = is_buffered ? reinterpret_cast<T*>(buffer) : to;
    const size_t step = is_buffered ? 2 * W : stride;
    compute([&](size_t i, C z) FFTGC_INLINED { lanes.store(first + i * step, z); });
    if (is_buffered) copy_lanes(first, to, stride, R, count);
}

// The first level, from the array to the tile.
template <size_t R, bool Plain>
FFTGC_APART void enter(const Columns& source, const Level<T>& level, const Tile& tile) {
    const Columns in = source.known<Plain>();
    const size_t hop = level.stride * level.run, width = tile.width, run = level.run;
    const size_t from_stride = hop * in.step, to_stride = hop * width;
    const T* twiddles = level.twiddles;
    Lookahead& ahead = tile.ahead;
    ColumnPrefetcher prefetcher(in, R, hop, hop);
    C* to = tile.x;
    for (size_t j = 0, left = run; j < hop; ++j) {
        const T* from = in.array + j * in.step;
        prefetcher.begin(j);
        for (size_t group = 0; group < width; ++group, advance(from, 2 * W), advance(to, 1)) {
            ahead.step(R);
            prefetcher.step();
            const Lanes<Plain> lanes(lesser(W, in.lanes - group * W));
            butterfly<R>(
                [&](size_t i) FFTGC_INLINED {
                    return in.loaded(lanes.load(from + i * from_stride), j + i * hop, group);
                },
                [&](size_t i, C z) FFTGC_INLINED {
                    assign(to[i * to_stride], i ? z * broadcast(twiddles + 2 * (i - 1)) : z);
                });
        }
        if (--left == 0) left = run, twiddles += 2 * (R - 1);
    }
}

// The last level, from the tile to the array.
template <size_t R, bool Plain>
FFTGC_APART void leave(const Columns& destination, const Line<T>& line, const Tile& tile) {
    const Columns out = destination.known<Plain>();
    const size_t hop = line.last_axis / R, width = tile.width, to_stride = hop * out.step;
    Lookahead& ahead = tile.ahead;
    for (size_t corner = 0; corner < line.n; corner += line.last_axis) {
        Columns part = out;
        part.array += corner * out.step;
        if (out.next && corner + line.last_axis < line.n) part.next = part.array + line.last_axis * out.step;
        ColumnPrefetcher prefetcher(part, R, hop, hop);
        const T* const next = part.next;
        const size_t start = destination.is_staggered ? hop / 2 : 0;
        if (start && next) part.next = part.array;
        for (size_t left = hop, k = start; left > 0; --left, ++k) {
            if (k == hop) k = 0, part.next = next;
            const C* from = tile.at(line.place[corner + k]);
            T* to = part.array + k * out.step;
            prefetcher.begin(k);
            for (size_t group = 0; group < width; ++group, advance(from, 1), advance(to, 2 * W)) {
                ahead.step(R);
                prefetcher.step();
                const size_t count = lesser(W, out.lanes - group * W);
                store_points<R>(to, to_stride, count, Lanes<Plain>(count), [&](auto put) FFTGC_INLINED {
                    butterfly<R>(
                        [&](size_t i) FFTGC_INLINED {
                            return C{from[i * width].re, from[i * width].im};
                        },
                        [&](size_t i, C z) FFTGC_INLINED { put(i, out.to_store(z, k + i * hop, group)); });
                });
            }
        }
    }
}

// A line of one level needs no tile. Neither side has turns.
template <size_t R, bool Plain>
FFTGC_APART void pass_through(const Columns& source, const Columns& destination, Lookahead& ahead) {
    const Columns in = source.known<Plain>(), out = destination.known<Plain>();
    ColumnPrefetcher sources(in, R, 1, 1), destinations(out, R, 1, 1);
    sources.begin(0);
    destinations.begin(0);
    const T* from = in.array;
    T* to = out.array;
    for (size_t lane = 0; lane < in.lanes; lane += W, advance(from, 2 * W), advance(to, 2 * W)) {
        ahead.step(R);
        sources.step();
        destinations.step();
        const size_t count = lesser(W, in.lanes - lane);
        const Lanes<Plain> lanes(count);
        store_points<R>(to, out.step, count, lanes, [&](auto put) FFTGC_INLINED {
            butterfly<R>([&](size_t i)
                             FFTGC_INLINED { return with_sign(lanes.load(from + i * in.step), in.im_scale); },
                         [&](size_t i, C z) FFTGC_INLINED {
                             put(i, {z.re * out.re_scale, z.im * out.im_scale});
                         });
        });
    }
}

// Calls move(point, in_array, group, lanes) for each point and group of lanes. A lane has `Reals` numbers.
template <size_t Reals, class Move>
FFTGC_INLINE void for_each_point(const Columns& columns, size_t points, Lookahead& ahead, const Move& move) {
    const size_t step = columns.step, lanes = columns.lanes, bytes = lanes * Reals * sizeof(T);
    const size_t distance = lesser(points, 64 * kLinesAhead / (bytes + 63) + 1);
    const size_t start = columns.is_staggered ? points / 2 : 0;
    const T* next = start && columns.next ? columns.array : columns.next;
    T* array = columns.array + start * step;
    for (size_t left = points, k = start; left > 0; --left, ++k, array += step) {
        if (k == points) k = 0, array = columns.array, next = columns.next;
        if (next) {
            const T* later =
                k + distance < points ? array + distance * step : next + (k + distance - points) * step;
            Prefetcher(region_of(later, lanes * Reals, 1, 0, columns.claims)).fetch(~size_t(0));
        }
        if (k % 4 == 0) ahead.step(2 * Reals * ceil_div(lanes, W));
        size_t group = 0;
        for (; (group + 1) * W <= lanes; ++group) move(k, array + Reals * group * W, group, W);
        if (group * W < lanes) move(k, array + Reals * group * W, group, lanes - group * W);
    }
}

// These only move the data. Without slots, the points go into the tile in order.
FFTGC_APART void load_columns(const Columns in, size_t points, const uint32_t* slots, const Tile tile) {
    for_each_point<2>(in, points, tile.ahead,
                      [&](size_t k, T* from, size_t group, size_t lanes) FFTGC_INLINED {
                          assign(tile.at(slots ? slots[2 * k] / 2 : k)[group],
                                 in.loaded(load_complex(from, lanes), k, group));
                      });
}

// The element at `p`, with lane `shift` first. `is_early` has the lanes that do not wrap around.
FFTGC_INLINE C load_rotated(const T* p, size_t shift, Indices is_early) {
    const V between = load(p + shift);  // the last real parts, and the first imaginary ones
    return {is_early ? between : load(p + shift - W), is_early ? load(p + W + shift) : between};
}

// Each lane gets the same two twiddles as without the shift, so the result does not depend on that.
FFTGC_APART void load_shifted_columns(const Columns in, size_t points, const Tile tile) {
    const size_t shift = in.shift;
    const Indices is_early = lane_numbers() < Integer(W - shift);
    const Turns<T> turns = *in.turns;
    for_each_point<2>(in, points, tile.ahead,
                      [&](size_t k, T* from, size_t group, size_t lanes) FFTGC_INLINED {
                          const T* const coarse = in.coarse + k * turns.point + group * turns.group;
                          const C early = broadcast(coarse);
                          const C late = broadcast(lanes > W - shift ? coarse + turns.group : coarse);
                          const T* const fine = turns.fine + 2 * W * k;
                          const C factor{is_early ? early.re : late.re, is_early ? early.im : late.im};
                          const C z = with_sign(load_complex(from, lanes), in.im_scale);
                          assign(tile.at(k)[group], z * (factor * load_rotated(fine, shift, is_early)));
                      });
}

template <bool Stream>
FFTGC_APART void store_columns(const Columns out, size_t points, const uint32_t* slots, const Tile tile) {
    for_each_point<2>(out, points, tile.ahead,
                      [&](size_t k, T* to, size_t group, size_t lanes) FFTGC_INLINED {
                          const C& z = tile.at(slots[2 * k] / 2)[group];
                          store_complex<Stream>(to, out.to_store({z.re, z.im}, k, group), lanes);
                      });
}

FFTGC_INLINE V& part_at(const Tile& tile, size_t slot, size_t group) {
    return reinterpret_cast<V*>(tile.at(slot / 2) + group)[slot % 2];
}

FFTGC_APART void load_real_columns(const Columns in, size_t points, const uint32_t* slots, const Tile tile) {
    for_each_point<1>(in, points, tile.ahead,
                      [&](size_t k, T* from, size_t group, size_t lanes)
                          FFTGC_INLINED { part_at(tile, slots[k], group) = load_some(from, lanes); });
}

template <bool Stream>
FFTGC_APART void store_real_columns(const Columns out, size_t points, const uint32_t* slots,
                                    const Tile tile) {
    for_each_point<1>(out, points, tile.ahead,
                      [&](size_t k, T* to, size_t group, size_t lanes) FFTGC_INLINED {
                          const V v = part_at(tile, slots[k], group) * out.re_scale;
                          lanes == W ? store<Stream>(to, v) : store(to, v, lanes);
                      });
}

// Reads the columns and runs the levels before `end`.
void transform_columns(const Columns& in, const Line<T>& line, const Level<T>* end, const Tile& tile) {
    const Level<T>* first = line.levels;
    if (first < end && in.suits(*first) && !in.shift) {
        with_radix(first->radix, [&](auto radix) FFTGC_INLINED {
            (in.is_plain() ? enter<radix, true> : enter<radix, false>)(in, *first, tile);
        });
        return run_levels<false>(tile.x, first + 1, end, first->radix, tile);
    }
    in.shift ? load_shifted_columns(in, line.n, tile) : load_columns(in, line.n, nullptr, tile);
    run_levels<false>(tile.x, first, end, 1, tile);
}

// Runs the last level and writes the columns.
FFTGC_INLINE void leave_columns(const Columns& out, const Line<T>& line, const Tile& tile) {
    with_radix(line.levels[line.count - 1].radix, [&](auto radix) FFTGC_INLINED {
        (out.is_plain() ? leave<radix, true> : leave<radix, false>)(out, line, tile);
    });
}

}  // namespace
}  // namespace fftgc::kernels
