// Transforms within a tile, in place. Forward is decimation in frequency and backward is its mirror image,
// so the spectrum stays in digit-reversed order and is sorted for free on its way to or from memory.
#pragma once

#include "butterfly.h"
#include "lookahead.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kL1Elements = 32 * 1024 / sizeof(C);

// Exchanging real and imaginary parts around a forward transform gives the backward one.
template <bool Backward>
FFTGC_INLINE C oriented(C z) {
    return Backward ? C{z.im, z.re} : z;
}

// One level over `blocks` consecutive blocks. R is 0 for a radix that is not unrolled.
template <size_t R, bool Backward, bool Twiddled>
FFTGC_APART void run_butterflies(C* x, const Level<T>& level, size_t blocks, Lookahead& ahead) {
    const size_t radix = R ? R : level.radix, stride = Twiddled ? level.stride : 1;
    for (; blocks > 0; --blocks, x += (radix - 1) * stride) {
        const T* twiddles = level.twiddles;
        for (size_t j = 0; j < stride; ++j, advance(x, 1), twiddles += 2 * (radix - 1)) {
            ahead.step(radix);
            auto get = [&](size_t i) FFTGC_INLINED {
                C z = x[i * stride];
                if (Twiddled && Backward && i > 0) z = rotate<true>(z, broadcast(twiddles + 2 * (i - 1)));
                return oriented<Backward>(z);
            };
            auto put = [&](size_t i, C z) FFTGC_INLINED {
                if (Twiddled && !Backward && i > 0) z = z * broadcast(twiddles + 2 * (i - 1));
                z = oriented<Backward>(z);
                x[i * stride].re = z.re;
                x[i * stride].im = z.im;
            };
            if constexpr (R == 0)
                looped_butterfly(radix, level.roots, get, put);
            else
                butterfly<R>(get, put);
        }
    }
}

template <bool Backward, size_t R, size_t... Others>
FFTGC_INLINE void run_radix(C* x, const Level<T>& level, size_t blocks, Lookahead& ahead) {
    if constexpr (R != 0)
        if (level.radix != R) return run_radix<Backward, Others...>(x, level, blocks, ahead);
    if (level.stride == 1) return run_butterflies<R, Backward, false>(x, level, blocks, ahead);
    run_butterflies<R, Backward, true>(x, level, blocks, ahead);
}

// Depth first until a block fits the L1 cache, so that each level of cache is crossed as seldom as can be.
template <bool Backward>
void run_levels(C* x, const Line<T>& line, int index, size_t blocks, Lookahead& ahead) {
    if (index == line.count) return;
    const Level<T>& level = line.levels[index];
    const size_t span = level.radix * level.stride;
    const size_t together = blocks * span <= kL1Elements ? blocks
                            : span < kL1Elements         ? kL1Elements / span
                                                         : 1;
    for (size_t first = 0; first < blocks; first += together, x += together * span) {
        const size_t count = lesser(together, blocks - first);
        if (Backward) run_levels<Backward>(x, line, index + 1, count * level.radix, ahead);
        run_radix<Backward, 16, 8, 4, 10, 5, 12, 9, 7, 6, 3, 2, 11, 13, 0>(x, level, count, ahead);
        if (!Backward) run_levels<Backward>(x, line, index + 1, count * level.radix, ahead);
    }
}

template <bool Backward>
void rotate_all(C* x, size_t count, const T* by) {
    for (size_t k = 0; k < count; ++k) x[k] = rotate<Backward>(x[k], broadcast(by + 2 * k));
}

// The complex transform of `tiles` tiles that lie `pitch` apart.
template <bool Backward>
void transform(C* x, const Line<T>& line, size_t tiles, size_t pitch, Lookahead& ahead) {
    if (pitch == line.n) return run_levels<Backward>(x, line, 0, tiles, ahead);
    for (; tiles > 0; --tiles, x += pitch) {
        if (!line.chirp) {
            run_levels<Backward>(x, line, 0, 1, ahead);
            continue;
        }
        rotate_all<Backward>(x, line.n, line.chirp);
        for (size_t k = line.n; k < line.padded; ++k) x[k] = C{};
        run_levels<false>(x, line, 0, 1, ahead);
        rotate_all<Backward>(x, line.padded, line.kernel);
        run_levels<true>(x, line, 0, 1, ahead);
        rotate_all<Backward>(x, line.n, line.chirp);
    }
}

// Bins k and half - k: from those of the even and odd points packed as one complex line to those of the real
// line, or back.
template <bool Backward>
FFTGC_INLINE void fold_pair(C& low, C& high, C factor) {
    const C sum = low + conj(high), turned = rotate<Backward>(low - conj(high), factor);
    const T weight = Backward ? 1 : 0.5;
    low = (sum + turned) * weight;
    high = C{sum.re - turned.re, turned.im - sum.im} * weight;
}

// For an even length. The Nyquist bin lies after the line's own elements.
template <bool Backward>
void fold_tile(C* x, const Sweep<T>& sweep) {
    const Line<T>& line = sweep.line;
    C& nyquist = x[line.padded];
    const V a = x[0].re, b = Backward ? nyquist.re : x[0].im;
    x[0] = {a + b, Backward ? a - b : V{}};
    nyquist = {a - b, V{}};
    for (size_t k = 1; 2 * k <= line.n; ++k) {
        C low = x[line.place[k]], high = x[line.place[line.n - k]];
        fold_pair<Backward>(low, high, broadcast(sweep.fold + 2 * k));
        x[line.place[k]] = low;
        x[line.place[line.n - k]] = high;
    }
}

// A real line of odd length is transformed as a complex one: pairing two lines would mix their NaNs.
void forward_tiles(C* x, const Sweep<T>& sweep, size_t tiles, Lookahead& ahead) {
    if (!sweep.is_real) return transform<false>(x, sweep.line, tiles, sweep.pitch, ahead);
    const bool odd = sweep.n % 2;
    for (; tiles > 0; --tiles, x += sweep.pitch) {
        for (size_t k = 0; odd && k < sweep.n; ++k) x[k].im = V{};
        transform<false>(x, sweep.line, 1, sweep.pitch, ahead);
        if (odd)
            x[0].im = V{};
        else
            fold_tile<false>(x, sweep);
    }
}

void backward_tiles(C* x, const Sweep<T>& sweep, size_t tiles, Lookahead& ahead) {
    if (!sweep.is_real) return transform<true>(x, sweep.line, tiles, sweep.pitch, ahead);
    const uint32_t* place = sweep.line.place;
    for (; tiles > 0; --tiles, x += sweep.pitch) {
        if (sweep.n % 2) {
            x[0].im = V{};
            for (size_t k = 1; 2 * k < sweep.n; ++k) x[place[sweep.n - k]] = conj(x[place[k]]);
        } else {
            fold_tile<true>(x, sweep);
        }
        transform<true>(x, sweep.line, 1, sweep.pitch, ahead);
    }
}

}  // namespace
}  // namespace fftgc::kernels
