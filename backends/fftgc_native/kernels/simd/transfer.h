// Moves rows between an array and a tile, one row a lane, by transposing squares of vectors. A lone row is
// moved one number at a time.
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
        if (rows == 1)
            for (size_t j = 0; j < in.reals; ++j) vectors[in.slots[j]] = V{src[j]};
        else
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
    for (size_t lane = 0; lane < out.lanes; lane += W, dst += W * stride, vectors += 2 * out.depth) {
        if (lane + 1 == out.lanes)
            for (size_t j = 0; j < out.reals; ++j)
                dst[j] = vectors[out.slots[j]][0] * (j % 2 ? odd_scale : even_scale);
        else
            cover_rows(dst, stride, lesser(W, out.lanes - lane), out.reals, move);
    }
}

// Likewise for complex lanes of which each `Block` share a row. A point of theirs is a piece of a vector.
template <size_t Block>
FFTGC_APART void store_blocks(const TaskRows out, const Tile tile, T re_scale, T im_scale) {
    constexpr size_t kPieces = W / (2 * Block);
    const size_t stride = Block * out.stride;
    for (size_t lane = 0; lane < out.lanes; lane += W) {
        const size_t rows = lesser(W, out.lanes - lane) / Block;
        const C* const group = tile.x + lane / W;
        T* to = out.array + lane * out.stride;
        for (size_t j = 0; j < out.reals; j += 2, to += 2 * Block) {
            if (j % 8 == 0) tile.ahead.step(4);
            const C& z = group[out.slots[j] / 2];
            const auto [low, high] = join({z.re * re_scale, z.im * im_scale});
            if (rows == 2 * kPieces) {
                store_pieces<kPieces>(to, stride * sizeof(T), Words(low));
                store_pieces<kPieces>(to + kPieces * stride, stride * sizeof(T), Words(high));
                continue;
            }
            const V both[] = {low, high};
            for (size_t row = 0; row < rows; ++row)
                __builtin_memcpy(to + row * stride, reinterpret_cast<const T*>(both) + 2 * Block * row,
                                 2 * Block * sizeof(T));
        }
    }
}

void store_blocks(size_t block, const TaskRows& out, const Tile& tile, T re_scale, T im_scale) {
    unroll<log2_of(W) - 1>([&](auto bits) FFTGC_INLINED {
        if (block == 2 << bits) store_blocks<(2 << bits)>(out, tile, re_scale, im_scale);
    });
}

}  // namespace
}  // namespace fftgc::kernels
