// Complex transforms within a tile, in place. Forward is decimation in frequency and backward is its mirror
// image, so the spectrum stays in digit-reversed order and is sorted for free on its way to or from memory.
#pragma once

#include "butterfly.h"
#include "lookahead.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kL1Elements = 32 * 1024 / sizeof(C);
constexpr size_t kLooped = 0, kConvolved = 1;  // in the place of a radix that is unrolled

// What the levels of a tile share.
struct Tile {
    C* x;
    size_t width;  // elements for each point
    C* spare;      // for convolutions
    Lookahead& ahead;

    FFTGC_INLINE C* at(size_t point) const { return x + point * width; }
};

FFTGC_INLINE bool is_unrolled(const Level<T>& level) { return !level.matrix && !level.convolution; }

// The passes over a tile that a line's levels report to the lookahead.
size_t passes_of(const Line<T>& line) {
    size_t passes = 0;
    for (size_t index = 0; index < line.count; ++index) {
        const Level<T>& level = line.levels[index];
        const Convolution<T>* convolution = level.convolution;
        passes += convolution ? 2 * passes_of(convolution->line) * convolution->line.n / level.radix : 1;
    }
    return passes;
}

// Exchanging real and imaginary parts around a forward transform gives the backward one.
template <bool Backward>
FFTGC_INLINE C oriented(C z) {
    return Backward ? C{z.im, z.re} : z;
}

template <bool Backward>
void run_level(C* x, const Level<T>& level, size_t blocks, const Tile& tile);

// Convolves the tile, which is one element wide. Bin 0 of the product gets `offset` added, and that of the
// tile is left in `offset`.
void convolve(const Convolution<T>& job, const Tile& tile, size_t first, size_t index, size_t blocks,
              C& offset) {
    const Line<T>& line = job.line;
    if (index == line.count) {
        const C sum = tile.x[0];
        for (size_t k = first; k < first + blocks; ++k)
            assign(tile.x[k], tile.x[k] * broadcast(job.spectrum + 2 * k));
        if (first == 0) assign(tile.x[0], tile.x[0] + offset), assign(offset, sum);
        return;
    }
    const Level<T>& level = line.levels[index];
    const size_t span = level.radix * level.stride, together = span < kL1Elements ? kL1Elements / span : 1;
    for (size_t count; blocks > 0; blocks -= count, first += count * span) {
        count = lesser(together, blocks);
        run_level<false>(tile.x + first, level, count, tile);
        convolve(job, tile, first, index + 1, count * level.radix, offset);
        run_level<true>(tile.x + first, level, count, tile);
    }
}

// Rader: with g a generator modulo the prime p, bin g^-q is the first point plus a cyclic convolution of the
// points g^j with the roots of unity. Bluestein: since 2jk = j^2 + k^2 - (k - j)^2, the transform is a
// convolution with a chirp, between two multiplications by its conjugate.
template <class Get, class Put>
FFTGC_INLINE void convolved_butterfly(const Level<T>& level, const Tile& tile, const Get& get,
                                      const Put& put) {
    const Convolution<T>& job = *level.convolution;
    const size_t radix = level.radix, length = job.line.n;
    C* const y = tile.spare;
    const Tile inner{y, 1, nullptr, tile.ahead};
    if (const uint32_t* powers = job.powers) {
        const C first = get(0);
        C offset = first;
        for (size_t j = 0; j < length; ++j) assign(y[j], get(powers[j]));
        convolve(job, inner, 0, 0, 1, offset);
        put(0, first + offset);
        for (size_t q = 0; q < length; ++q) put(powers[length - q], y[q]);
        return;
    }
    const T* const chirp = job.chirp;
    for (size_t j = 0; j < radix; ++j) assign(y[j], get(j) * broadcast(chirp + 2 * j));
    for (size_t j = radix; j < length; ++j) assign(y[j], C{});
    C nothing{};
    convolve(job, inner, 0, 0, 1, nothing);
    for (size_t k = 0; k < radix; ++k) put(k, y[k] * broadcast(chirp + 2 * k));
}

// One level over `blocks` consecutive blocks.
template <size_t R, bool Backward, bool Twiddled>
FFTGC_APART void run_butterflies(C* x, const Level<T>& level, size_t blocks, const Tile& tile) {
    const size_t radix = R > kConvolved ? R : level.radix, run = level.run * tile.width;
    const size_t stride = Twiddled ? level.stride * run : run;
    Lookahead& ahead = tile.ahead;
    for (; blocks > 0; --blocks, x += (radix - 1) * stride) {
        const T* twiddles = level.twiddles;
        for (size_t j = 0, left = run; j < stride; ++j, advance(x, 1)) {
            if (R != kConvolved) ahead.step(radix);
            auto get = [&](size_t i) FFTGC_INLINED {
                C z{x[i * stride].re, x[i * stride].im};
                if (Twiddled && Backward && i > 0) z = rotate<true>(z, broadcast(twiddles + 2 * (i - 1)));
                return oriented<Backward>(z);
            };
            auto put = [&](size_t i, C z) FFTGC_INLINED {
                if (Twiddled && !Backward && i > 0) z = z * broadcast(twiddles + 2 * (i - 1));
                assign(x[i * stride], oriented<Backward>(z));
            };
            if constexpr (R == kLooped)
                looped_butterfly(radix, level.matrix, get, put);
            else if constexpr (R == kConvolved)
                convolved_butterfly(level, tile, get, put);
            else
                butterfly<R>(get, put);
            if (Twiddled && --left == 0) left = run, twiddles += 2 * (radix - 1);
        }
    }
}

template <bool Backward>
void run_level(C* x, const Level<T>& level, size_t blocks, const Tile& tile) {
    auto run = [&](auto radix) FFTGC_INLINED {
        if (level.stride == 1) return run_butterflies<radix, Backward, false>(x, level, blocks, tile);
        run_butterflies<radix, Backward, true>(x, level, blocks, tile);
    };
    if (with_radix(level.radix, run)) return;
    if (level.matrix) return run(std::integral_constant<size_t, kLooped>());
    run(std::integral_constant<size_t, kConvolved>());
}

// The levels from `level` up to `end`, on `blocks` blocks of the first of them. It goes depth first until a
// block fits the L1 cache, so that each level of cache is crossed as seldom as can be.
template <bool Backward>
void run_levels(C* x, const Level<T>* level, const Level<T>* end, size_t blocks, const Tile& tile) {
    if (level >= end) return;
    if (level + 1 == end) return run_level<Backward>(x, *level, blocks, tile);
    const size_t span = level->radix * level->stride * level->run * tile.width;
    const size_t together = blocks * span <= kL1Elements ? blocks
                            : span < kL1Elements         ? kL1Elements / span
                                                         : 1;
    for (size_t count; blocks > 0; blocks -= count, x += count * span) {
        count = lesser(together, blocks);
        if (Backward) run_levels<Backward>(x, level + 1, end, count * level->radix, tile);
        run_level<Backward>(x, *level, count, tile);
        if (!Backward) run_levels<Backward>(x, level + 1, end, count * level->radix, tile);
    }
}

template <bool Backward>
FFTGC_INLINE void transform(const Line<T>& line, const Tile& tile) {
    run_levels<Backward>(tile.x, line.levels, line.levels + line.count, 1, tile);
}

}  // namespace
}  // namespace fftgc::kernels
