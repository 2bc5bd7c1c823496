// Moves lines between an array and tiles.
#pragma once

#include "../jobs.h"
#include "lookahead.h"

namespace fftgc::kernels {
namespace {

// One side of a task: `lanes` lines (or rows of interleaved lines) of `points` points each.
struct Side {
    Layout layout;
    size_t lanes, points;
    bool is_real;
    const uint32_t* slots;
    size_t depth;
    size_t group;  // vectors from the tiles of one group of W lanes to those of the next
    size_t ahead;  // points between the one that is moved and the one that is prefetched; 0 for none

    size_t row_reals() const { return points * depth * (is_real ? 1 : 2); }
    size_t lane_reals() const { return layout.lane ? layout.lane : is_real ? 1 : 2; }
};

// Calls move(in_array, in_tiles, lanes) for each point and group of lanes.
template <size_t Reals, class Array, class Tiles, class Move>
FFTGC_INLINE void for_each_point(Array* array, Tiles* tiles, const Side& side, const Move& move) {
    const size_t step = side.layout.point, reals = side.lanes * Reals;
    auto walk = [&](const auto& visit) FFTGC_INLINED {
        for (size_t k = 0; k < side.points; ++k, array += step) {
            // The hardware does not prefetch across the distance between the points of a column.
            if (side.ahead && k + side.ahead < side.points) {
                const T* later = array + side.ahead * step;
                for (size_t i = 0; i < reals; i += 64 / sizeof(T)) __builtin_prefetch(later + i, 0, 2);
                __builtin_prefetch(later + reals - 1, 0, 2);
            }
            visit(tiles + side.slots[Reals * k]);
        }
    };
    if (side.lanes == W) return walk([&](Tiles* element) FFTGC_INLINED { move(array, element, W); });
    walk([&](Tiles* element) FFTGC_INLINED {
        size_t lane = 0;
        for (; lane + W <= side.lanes; lane += W, element += side.group)
            move(array + Reals * lane, element, W);
        if (lane < side.lanes) move(array + Reals * lane, element, side.lanes - lane);
    });
}

FFTGC_APART void load_columns(const T* src, V* tiles, const Side side) {
    if (side.is_real)
        return for_each_point<1>(src, tiles, side, [](const T* from, V* to, size_t lanes) FFTGC_INLINED {
            *to = lanes == W ? load(from) : load(from, lanes);
        });
    for_each_point<2>(src, tiles, side, [](const T* from, V* to, size_t lanes) FFTGC_INLINED {
        const C z = load_complex(from, lanes);
        to[0] = z.re;
        to[1] = z.im;
    });
}

template <bool Stream>
FFTGC_APART void store_columns(T* dst, const V* tiles, const Side side, T scale) {
    if (side.is_real)
        return for_each_point<1>(dst, tiles, side, [=](T* to, const V* from, size_t lanes) FFTGC_INLINED {
            lanes == W ? store<Stream>(to, *from * scale) : store(to, *from * scale, lanes);
        });
    for_each_point<2>(dst, tiles, side, [=](T* to, const V* from, size_t lanes) FFTGC_INLINED {
        store_complex<Stream>(to, C{from[0], from[1]} * scale, lanes);
    });
}

// The first `reals` numbers of `rows` rows, transposed: square[j] has number j of every row.
FFTGC_INLINE void load_square(const T* src, size_t stride, size_t rows, size_t reals, V (&square)[W]) {
    unroll<W>([&](auto i) FFTGC_INLINED {
        square[i] = i >= rows ? V{} : reals == W ? load(src) : load(src, reals);
        advance(src, stride);
    });
    transpose(square);
}

// Calls move(rows, reals, first, aligned) for the squares that cover a group of rows; the constants in the
// calls make the compiler drop every test from the usual case. Squares overlap where that saves a partial
// one, or lets the others start at a multiple of the vector size in every row.
template <class Move>
FFTGC_INLINE void cover_rows(const T* array, size_t stride, size_t rows, size_t reals, const Move& move) {
    if (rows < W || reals < W) {
        for (size_t first = 0; first < reals; first += W) move(rows, lesser(W, reals - first), first, false);
        return;
    }
    const size_t skew = reinterpret_cast<uintptr_t>(array) / sizeof(T) % W;
    const bool align = stride % W == 0 && (skew == 0 || reals >= 12 * W);
    for (size_t next = 0; next < reals;) {
        const size_t first = lesser(next, reals - W);
        move(W, W, first, align && (first + skew) % W == 0);
        next += align && next == 0 ? W - skew : W;
    }
}

FFTGC_APART void load_rows(const T* src, V* tiles, const Side side, Lookahead& ahead) {
    const size_t stride = side.layout.lane;
    auto move = [&](size_t rows, size_t reals, size_t first, bool) FFTGC_INLINED {
        ahead.step(W / 2);
        V square[W];
        load_square(src + first, stride, rows, reals, square);
        unroll<W>([&](auto i) FFTGC_INLINED {
            if (i < reals) tiles[side.slots[first + i]] = square[i];
        });
    };
    for (size_t lane = 0; lane < side.lanes; lane += W, src += W * stride, tiles += side.group)
        cover_rows(src, stride, lesser(W, side.lanes - lane), side.row_reals(), move);
}

// Streams only vectors that are a whole cache line: W rows of half-written lines would overflow the
// processor's write buffers.
FFTGC_APART void store_rows(T* dst, const V* tiles, const Side side, T scale, bool stream, Lookahead& ahead) {
    const size_t stride = side.layout.lane;
    auto move = [&](size_t rows, size_t reals, size_t first, bool aligned) FFTGC_INLINED {
        ahead.step(W / 2);
        V square[W];
        unroll<W>([&](auto i)
                      FFTGC_INLINED { square[i] = i < reals ? tiles[side.slots[first + i]] * scale : V{}; });
        transpose(square);
        T* to = dst + first;
        if (kVectorBytes == 64 && stream && aligned)
            return unroll<W>([&](auto i) FFTGC_INLINED { store<true>(to, square[i]), advance(to, stride); });
        unroll<W>([&](auto i) FFTGC_INLINED {
            if (i < rows) reals == W ? store(to, square[i]) : store(to, square[i], reals);
            advance(to, stride);
        });
    };
    for (size_t lane = 0; lane < side.lanes; lane += W, dst += W * stride, tiles += side.group)
        cover_rows(dst, stride, lesser(W, side.lanes - lane), side.row_reals(), move);
}

}  // namespace
}  // namespace fftgc::kernels
