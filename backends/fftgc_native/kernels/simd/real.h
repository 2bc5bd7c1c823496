// Real, cosine and sine transforms within a tile. No two lines are paired, as that would mix their NaNs.
//
// The even and odd points of an even length are the real and imaginary parts of a complex line, and the
// Nyquist bin lies after that line's own points. An odd length is a complex line with no imaginary parts.
// fftgc/transform/cosine.py derives the cosine transforms from the real one; the slots do their permutations.
#pragma once

#include "line.h"

namespace fftgc::kernels {
namespace {

// Bins k and half - k: from those of the even and odd points packed as one complex line to those of the real
// line, or back. Both are (low + conj(high)) +- factor (low - conj(high)), halved on the way forward and
// conjugated for `high`. The forward one is rearranged, so that the halving fuses with a sum.
template <bool Backward>
FFTGC_INLINE void fold_pair(C& low, C& high, C factor) {
    const C a = low, b = high, d = a - conj(b);
    if constexpr (Backward) {
        const C sum = a + conj(b), turned = rotate<true>(d, factor);
        low = sum + turned;
        high = {sum.re - turned.re, turned.im - sum.im};
    } else {
        const C shared = plus_product(d, d, factor) * T(0.5);
        low = {b.re + shared.re, shared.im - b.im};
        high = {a.re - shared.re, shared.im - a.im};
    }
}

// Between bin k of the real transform and the values k and n - k of the cosine transform.
template <bool Backward>
FFTGC_INLINE C cosine_pair(C z, const T* factor) {
    return Backward ? conj(z * broadcast(factor)) : conj(z * broadcast(factor) * T(2));
}

// Folds all bins. from(k) and to(k) say where bin k is: an object that can `get` or `put` each group of it.
template <bool Backward, bool Cosine, class From, class To>
FFTGC_INLINE void fold_bins(const Sweep<T>& sweep, const Tile& tile, const From& from, const To& to) {
    constexpr T kRootOf2 = 2 * kCos<1, 8>;
    const size_t half = sweep.line.n, width = tile.width;
    const T *const fold = sweep.fold, *const cosine = sweep.cosine;
    const T first = !Cosine ? 1 : Backward ? sweep.edge : 2 / sweep.edge, last = Cosine ? kRootOf2 : 1;
    for (size_t i = 0; i < width; ++i) {
        const C zero = from(0).get(i);
        const V a = Backward ? zero.re * first : zero.re,
                b = Backward ? from(half).get(i).re * last : zero.im;
        to(0).put(i, Backward ? C{a + b, a - b} : C{(a + b) * first, V{}});
        if (!Backward) to(half).put(i, {(a - b) * last, V{}});
    }
    for (size_t k = 1; 2 * k <= half; ++k) {
        const auto old_lows = from(k), old_highs = from(half - k);
        const auto lows = to(k), highs = to(half - k);
        const C factor = broadcast(fold + 2 * k);
        tile.ahead.step(2 * width);
        for (size_t i = 0; i < width; ++i) {
            C low = old_lows.get(i), high = old_highs.get(i);
            if (!Backward) fold_pair<false>(low, high, factor);
            if (Cosine) low = cosine_pair<Backward>(low, cosine + 2 * k);
            if (Cosine) high = cosine_pair<Backward>(high, cosine + 2 * (half - k));
            if (Backward) fold_pair<true>(low, high, factor);
            lows.put(i, low);
            highs.put(i, high);
        }
    }
}

struct TileBin {
    C* x;

    FFTGC_INLINE C get(size_t group) const { return {x[group].re, x[group].im}; }
    FFTGC_INLINE void put(size_t group, C z) const { assign(x[group], z); }
};

FFTGC_INLINE auto bins_of(const Tile tile, const Line<T>& line) {
    return [tile, place = line.place](size_t k) FFTGC_INLINED { return TileBin{tile.at(place[k])}; };
}

template <bool Backward, bool Cosine>
FFTGC_APART void fold_tile(const Sweep<T>& sweep, const Tile& tile) {
    const auto bins = bins_of(tile, sweep.line);
    fold_bins<Backward, Cosine>(sweep, tile, bins, bins);
}

// The first level of an odd line leaves `radix` blocks, of which the upper half mirror the others. So only
// the lower ones are transformed. Calls visit(k, in_lower_block) for each bin of the half spectrum but 0.
template <class Visit>
FFTGC_INLINE void for_each_odd_bin(const Line<T>& line, const Visit& visit) {
    const size_t radix = line.levels[0].radix;
    for (size_t k = 1, block = 1; 2 * k < line.n; ++k, block = block + 1 == radix ? 0 : block + 1)
        visit(k, block);
}

template <bool Cosine>
FFTGC_APART void forward_odd(const Sweep<T>& sweep, const Tile& tile) {
    const Line<T>& line = sweep.line;
    const size_t width = tile.width;
    for (size_t i = 0; i < line.n * width; ++i) tile.x[i].im = V{};
    if (line.count) {
        const size_t half = line.levels[0].radix / 2;
        run_level<false>(tile.x, line.levels[0], 1, tile);
        run_levels<false>(tile.x, line.levels + 1, line.levels + line.count, half + 1, tile);
        for_each_odd_bin(line, [&](size_t k, size_t block) FFTGC_INLINED {
            if (!Cosine && block <= half) return;
            C *const bins = tile.at(line.place[k]), *const mirrors = tile.at(line.place[line.n - k]);
            for (size_t i = 0; i < width; ++i) {
                const C z = block <= half ? C{bins[i].re, bins[i].im} : conj(mirrors[i]);
                assign(bins[i], Cosine ? cosine_pair<false>(z, sweep.cosine + 2 * k) : z);
            }
        });
    }
    for (size_t i = 0; i < width; ++i)
        assign(tile.x[i], {tile.x[i].re * T(Cosine ? 2 / sweep.edge : 1), V{}});
}

// A bin and its mirror image have the same real part in the result. So one counts twice, and the other not.
template <bool Cosine>
FFTGC_APART void backward_odd(const Sweep<T>& sweep, const Tile& tile) {
    const Line<T>& line = sweep.line;
    const size_t width = tile.width;
    for (size_t i = 0; i < width; ++i) assign(tile.x[i], {tile.x[i].re * T(Cosine ? sweep.edge : 1), V{}});
    if (!line.count) return;
    const size_t half = line.levels[0].radix / 2;
    for_each_odd_bin(line, [&](size_t k, size_t block) FFTGC_INLINED {
        C *const bins = tile.at(line.place[k]), *const mirrors = tile.at(line.place[line.n - k]);
        for (size_t i = 0; i < width; ++i) {
            const C z = (Cosine ? cosine_pair<true>(bins[i], sweep.cosine + 2 * k) : bins[i]) * T(2);
            assign(bins[i], block <= half ? z : C{});
            assign(mirrors[i], block <= half ? C{} : conj(z));
        }
    });
    run_levels<true>(tile.x, line.levels + 1, line.levels + line.count, half + 1, tile);
    run_level<true>(tile.x, line.levels[0], 1, tile);
}

// The sine transform turns the sign of the odd samples, which the slots have put in the second half.
void negate_odd_samples(const Sweep<T>& sweep, const Tile& tile) {
    const bool packed = sweep.n % 2 == 0;
    for (size_t m = (sweep.n + 1) / 2; m < sweep.n; ++m)
        for (C *z = tile.at(packed ? m / 2 : m), *end = z + tile.width; z < end; ++z)
            packed&& m % 2 ? z->im = -z->im : z->re = -z->re;
}

void forward_real(const Sweep<T>& sweep, const Tile& tile) {
    if (sweep.kind == Kind::sine) negate_odd_samples(sweep, tile);
    if (sweep.n % 2) return (sweep.cosine ? forward_odd<true> : forward_odd<false>)(sweep, tile);
    transform<false>(sweep.line, tile);
    (sweep.cosine ? fold_tile<false, true> : fold_tile<false, false>)(sweep, tile);
}

void backward_real(const Sweep<T>& sweep, const Tile& tile) {
    if (sweep.n % 2) {
        (sweep.cosine ? backward_odd<true> : backward_odd<false>)(sweep, tile);
    } else {
        (sweep.cosine ? fold_tile<true, true> : fold_tile<true, false>)(sweep, tile);
        transform<true>(sweep.line, tile);
    }
    if (sweep.kind == Kind::sine) negate_odd_samples(sweep, tile);
}

}  // namespace
}  // namespace fftgc::kernels
