// Complex columns whose points are found through a list, so that the array can lack some or have them in
// another order. That pads, shifts and crops them at no cost. Otherwise they work as in columns.h.
#pragma once

#include "columns.h"

namespace fftgc::kernels {
namespace {

// The columns of one task. Unless the processor has masks for stores, they must fill whole vectors.
//
// A point that is not in the array has a stand-in instead: an element in memory that holds zeros to be read,
// or takes what is dropped.
struct ListedColumns {
    T* array;
    size_t step;  // from one row of the array to the next, in real numbers
    size_t lanes;
    T re_scale, im_scale;  // a source has only the latter, which is 1 or -1
    const int32_t* rows;  // the row of the array for each point. A negative one is an index from `stand_ins`.
    C* stand_ins;
    T* next = nullptr;  // the array of the next task; null if nothing is to be prefetched
    bool claims = false;

    FFTGC_INLINE T* at(ptrdiff_t row, size_t lane) const {
        return row < 0 ? reinterpret_cast<T*>(stand_ins + row) : array + row * step + 2 * lane;
    }
    FFTGC_INLINE Lanes<!kMasksStores> group(size_t lane) const {
        return Lanes<!kMasksStores>(lesser(W, lanes - lane));
    }
    FFTGC_INLINE C scaled(C z) const { return {z.re * re_scale, z.im * im_scale}; }
};

// As in ColumnPrefetcher: while the butterflies of one index work, this fetches the points of a later index.
template <size_t R>
class ListedPrefetcher {
public:
    FFTGC_INLINE ListedPrefetcher(const ListedColumns& columns, size_t hop) : columns_(columns), hop_(hop) {
        if (columns.next) distance_ = lesser(hop, 64 * kLinesAhead / (R * 2 * columns.lanes * sizeof(T)) + 1);
    }

    // It goes by the end of each element. The line before the first came with the task before.
    FFTGC_INLINE void fetch(size_t index, size_t lane) const {
        if (!columns_.next) return;
        index += distance_;
        const T* const array = (index < hop_ ? columns_.array : columns_.next) + 2 * (lane + W) - 1;
        const int32_t* rows = columns_.rows + (index < hop_ ? index : index - hop_);
        for (size_t point = 0; point < R; ++point, rows += hop_)
            for (size_t i = 0; *rows >= 0 && i < 2 * W; i += 64 / sizeof(T)) {
                const T* const line = array + *rows * columns_.step - i;
                columns_.claims ? claim(line) : __builtin_prefetch(line, 0, 2);
            }
    }

private:
    const ListedColumns& columns_;
    size_t hop_, distance_ = 0;
};

// The first level, from the array to the tile. A radix of 1 only moves the data.
template <size_t R>
FFTGC_APART void enter_listed(const ListedColumns in, const Line<T>& line, const Tile tile) {
    const size_t hop = line.n / R, stride = hop * tile.width;
    const T* twiddles = R > 1 ? line.levels[0].twiddles : nullptr;
    C* to = tile.x;
    const ListedPrefetcher<R> prefetcher(in, hop);
    const int32_t* rows = in.rows;
    for (size_t j = 0; j < hop; ++j, advance(rows, 1), twiddles += 2 * (R - 1))
        for (size_t lane = 0; lane < in.lanes; lane += W, advance(to, 1)) {
            tile.ahead.step(R);
            prefetcher.fetch(j, lane);
            const auto lanes = in.group(lane);
            butterfly<R>(
                [&](size_t i)
                    FFTGC_INLINED { return with_sign(lanes.load(in.at(rows[i * hop], lane)), in.im_scale); },
                [&](size_t i, C z)
                    FFTGC_INLINED { assign(to[i * stride], i ? z * broadcast(twiddles + 2 * (i - 1)) : z); });
        }
}

// The same level backward, from the tile to the array.
template <size_t R>
FFTGC_APART void return_listed(const ListedColumns out, const Line<T>& line, const Tile tile) {
    const size_t hop = line.n / R, stride = hop * tile.width;
    const T* twiddles = R > 1 ? line.levels[0].twiddles : nullptr;
    const C* from = tile.x;
    const ListedPrefetcher<R> prefetcher(out, hop);
    const int32_t* rows = out.rows;
    for (size_t j = 0; j < hop; ++j, advance(rows, 1), twiddles += 2 * (R - 1))
        for (size_t lane = 0; lane < out.lanes; lane += W, advance(from, 1)) {
            tile.ahead.step(R);
            prefetcher.fetch(j, lane);
            const auto lanes = out.group(lane);
            butterfly<R>(
                [&](size_t i) FFTGC_INLINED {
                    const C z{from[i * stride].re, from[i * stride].im};
                    return oriented<true>(i ? rotate<true>(z, broadcast(twiddles + 2 * (i - 1))) : z);
                },
                [&](size_t i, C z) FFTGC_INLINED {
                    lanes.store(out.at(rows[i * hop], lane), out.scaled(oriented<true>(z)));
                });
        }
}

// The last level forward, from the tile to the array.
template <size_t R>
FFTGC_APART void leave_listed(const ListedColumns out, const Line<T>& line, const Tile tile) {
    const size_t hop = line.n / R, width = tile.width;
    const ListedPrefetcher<R> prefetcher(out, hop);
    for (size_t j = 0; j < hop; ++j) {
        const C* from = tile.at(line.place[j]);
        for (size_t lane = 0; lane < out.lanes; lane += W, advance(from, 1)) {
            tile.ahead.step(R);
            prefetcher.fetch(j, lane);
            const auto lanes = out.group(lane);
            butterfly<R>(
                [&](size_t i) FFTGC_INLINED {
                    return C{from[i * width].re, from[i * width].im};
                },
                [&](size_t i, C z)
                    FFTGC_INLINED { lanes.store(out.at(out.rows[j + i * hop], lane), out.scaled(z)); });
        }
    }
}

// Reads the columns and runs the levels before `end`.
void transform_listed(const ListedColumns& in, const Line<T>& line, const Level<T>* end, const Tile& tile) {
    const Level<T>* const first = line.levels;
    auto enter = [&](auto radix) FFTGC_INLINED { enter_listed<radix>(in, line, tile); };
    if (first < end && with_radix(first->radix, enter))
        return run_levels<false>(tile.x, first + 1, end, first->radix, tile);
    enter_listed<1>(in, line, tile);
    run_levels<false>(tile.x, first, end, 1, tile);
}

// Runs all levels backward and writes the columns.
void transform_back(const ListedColumns& out, const Line<T>& line, const Tile& tile) {
    const Level<T>*const first = line.levels, *const end = first + line.count;
    if (first < end && is_unrolled(*first)) {
        run_levels<true>(tile.x, first + 1, end, first->radix, tile);
        with_radix(first->radix, [&](auto radix) FFTGC_INLINED { return_listed<radix>(out, line, tile); });
    } else {
        transform<true>(line, tile);
        return_listed<1>(out, line, tile);
    }
}

}  // namespace
}  // namespace fftgc::kernels
