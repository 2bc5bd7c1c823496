// Moves rows between an array and a tile, one row a lane, by transposing squares of vectors.
#pragma once

#include "line.h"

namespace fftgc::kernels {
namespace {

// The rows of one task, in the source or in the destination.
struct TaskRows {
    T* array;
    size_t stride, lanes;
    size_t reals;  // in a row
    const uint32_t* slots;
    size_t depth;  // elements of the tile's width that one group of lanes takes
};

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

// The lanes that get no row are zeroed, since leftover bytes could be slow subnormal numbers.
FFTGC_APART void load_rows(const TaskRows in, const Tile tile) {
    const T* src = in.array;
    V* vectors = reinterpret_cast<V*>(tile.x);
    auto move = [&](size_t rows, size_t reals, size_t first, bool) FFTGC_INLINED {
        tile.ahead.step(W / 2);
        V square[W];
        load_square(src + first, in.stride, rows, reals, square);
        unroll<W>([&](auto i) FFTGC_INLINED {
            if (i < reals) vectors[in.slots[first + i]] = square[i];
        });
    };
    for (size_t left = in.lanes, used = 0; used < tile.width; used += in.depth, vectors += 2 * in.depth) {
        const size_t rows = lesser(W, left);
        cover_rows(src, in.stride, rows, in.reals, move);
        left -= rows, src += rows * in.stride;
    }
}

// The numbers at even and at odd places in a row have a scale each.
//
// Streams only vectors that are a whole cache line: W rows of half-written lines would overflow the
// processor's write buffers.
FFTGC_APART void store_rows(const TaskRows out, const Tile tile, T even_scale, T odd_scale, bool stream) {
    T* dst = out.array;
    const V* vectors = reinterpret_cast<const V*>(tile.x);
    const size_t stride = out.stride;
    auto move = [&](size_t rows, size_t reals, size_t first, bool aligned) FFTGC_INLINED {
        tile.ahead.step(W / 2);
        const T scales[] = {first % 2 ? odd_scale : even_scale, first % 2 ? even_scale : odd_scale};
        V square[W];
        unroll<W>([&](auto i) FFTGC_INLINED {
            square[i] = i < reals ? vectors[out.slots[first + i]] * scales[i % 2] : V{};
        });
        transpose(square);
        T* to = dst + first;
        if (kVectorBytes == 64 && stream && aligned)
            return unroll<W>([&](auto i) FFTGC_INLINED { store<true>(to, square[i]), advance(to, stride); });
        unroll<W>([&](auto i) FFTGC_INLINED {
            if (i < rows) reals == W ? store(to, square[i]) : store(to, square[i], reals);
            advance(to, stride);
        });
    };
    for (size_t lane = 0; lane < out.lanes; lane += W, dst += W * stride, vectors += 2 * out.depth)
        cover_rows(dst, stride, lesser(W, out.lanes - lane), out.reals, move);
}

}  // namespace
}  // namespace fftgc::kernels
