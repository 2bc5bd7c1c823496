// The step between a real row and the complex row of half its length, with vectors along the row.
#pragma once

#include "real.h"

namespace fftgc::kernels {
namespace {

// Bins k and half - k.
struct Pair {
    C low, high;
};

// -i exp(-pi i k / half), for W values from k on. This one is for the first block only.
FFTGC_INLINE C first_fold_factor(const Fold<T>& fold, size_t k) {
    return {load(fold.fine_re + k - 1), load(fold.fine_im + k - 1)};
}
FFTGC_INLINE C fold_factor(const Fold<T>& fold, size_t k) {
    return broadcast(fold.coarse + 2 * ((k - 1) / fold.kBlock)) *
           first_fold_factor(fold, (k - 1) % fold.kBlock + 1);
}

// Folds forward, multiplies and folds back. With s and d the sum and the difference of by.low and
// conj(by.high), that multiplies (low, conj(high)) by a matrix: s +- d Re(factor) on the diagonal, and
// -+ i d Im(factor) off it.
FFTGC_INLINE Pair filtered(Pair z, Pair by, C factor) {
    const C s = by.low + conj(by.high), d = by.low - conj(by.high), a = z.low, b = z.high;
    const C plus{s.re + d.re * factor.re, s.im + d.im * factor.re};
    const C minus{s.re - d.re * factor.re, s.im - d.im * factor.re};
    const V u = d.re * factor.im, v = d.im * factor.im;
    return {{plus.re * a.re - plus.im * a.im + v * b.re - u * b.im,
             plus.re * a.im + plus.im * a.re - u * b.re - v * b.im},
            {minus.re * b.re + minus.im * b.im - v * a.re - u * a.im,
             minus.re * b.im - minus.im * b.re - u * a.re + v * a.im}};
}

// Bin 0 of the complex row holds two real numbers: bin 0 and the Nyquist bin of the real one.
template <Folding Way>
FFTGC_INLINE void fold_ends(size_t half, const T* src, T* dst, const T* response) {
    T zero = Way == Folding::backward ? src[0] : src[0] + src[1];
    T nyquist = Way == Folding::backward ? src[2 * half] : src[0] - src[1];
    if (Way == Folding::filter) zero *= response[0], nyquist *= response[2 * half];
    if (Way == Folding::forward)
        dst[0] = zero, dst[2 * half] = nyquist, dst[1] = dst[2 * half + 1] = 0;
    else
        dst[0] = zero + nyquist, dst[1] = zero - nyquist;
}

// Folds the pairs from `first` up to `stop`, and calls step() for each vector of them.
template <Folding Way, auto Factor, class Step>
FFTGC_INLINE void fold_pairs(const Fold<T>& fold, const T* src, T* dst, const T* response, size_t first,
                             size_t stop, const Step& step) {
    // These take the `count` pairs from k on, which are W or one.
    auto read = [&](const T* row, size_t k, size_t count) FFTGC_INLINED {
        const T* const high = row + 2 * (fold.half - k - (count - 1));
        return Pair{load_complex(row + 2 * k, count),
                    count == W ? load_reversed(high) : load_complex(high, 1)};
    };
    auto folded = [&](size_t k, size_t count) FFTGC_INLINED {
        const C factor = Factor(fold, k);
        Pair pair = read(src, k, count);
        if (Way == Folding::filter) return filtered(pair, read(response, k, count), factor);
        fold_pair<Way == Folding::backward>(pair.low, pair.high, factor);
        return pair;
    };
    auto write = [&](size_t k, size_t count, Pair pair) FFTGC_INLINED {
        store_complex(dst + 2 * k, pair.low, count);
        T* const high = dst + 2 * (fold.half - k - (count - 1));
        count == W ? store_reversed(high, pair.high) : store_complex(high, pair.high, 1);
    };

    if (first == 1) fold_ends<Way>(fold.half, src, dst, response);
    // In a short row, one vector may reach past the middle, where it meets the same pairs again.
    if (first == 1 && stop <= W && fold.half > W) stop = 1 + W;
    if (stop < first + W) {
        for (size_t k = first; k < stop; ++k) write(k, 1, folded(k, 1));
        return;
    }
    step();
    const Pair last = folded(stop - W, W);  // it may overlap the one before, so it is read first
    for (size_t k = first; k + W < stop; k += W) step(), write(k, W, folded(k, W));
    write(stop - W, W, last);
}

template <Folding Way>
FFTGC_APART void fold_blocks(const Fold<T> fold, const T* src, T* dst, const T* response, size_t begin,
                             size_t end, Lookahead& ahead) {
    fold_pairs<Way, fold_factor>(fold, src, dst, response, 1 + begin * fold.kBlock,
                                 lesser(fold.half / 2, end * fold.kBlock) + 1,
                                 [&]() FFTGC_INLINED { ahead.step(2); });
}

void fold_row(const Fold<T>& fold, Folding way, const T* src, T* dst, const T* response, size_t begin,
              size_t end) {
    Lookahead none;
    const auto blocks = way == Folding::forward    ? fold_blocks<Folding::forward>
                        : way == Folding::backward ? fold_blocks<Folding::backward>
                                                   : fold_blocks<Folding::filter>;
    blocks(fold, src, dst, response, begin, end, none);
}

}  // namespace
}  // namespace fftgc::kernels
