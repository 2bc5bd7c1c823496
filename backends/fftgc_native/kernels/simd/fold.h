// The step between a real row and the complex row of half its length, with vectors along the row.
#pragma once

#include "real.h"

namespace fftgc::kernels {
namespace {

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

template <Folding Way>
FFTGC_APART void fold_blocks(const Fold<T> fold, const T* src, T* dst, const T* response, size_t begin,
                             size_t end, Lookahead& ahead) {
    struct Pair {
        C low, high;
    };
    // These take the `count` pairs from k on, which are W or one.
    auto read = [&](const T* row, size_t k, size_t count) FFTGC_INLINED {
        const T* const high = row + 2 * (fold.half - k - (count - 1));
        return Pair{load_complex(row + 2 * k, count),
                    count == W ? load_reversed(high) : load_complex(high, 1)};
    };
    auto folded = [&](size_t k, size_t count) FFTGC_INLINED {
        const size_t fine = (k - 1) % fold.kBlock;
        const C factor = broadcast(fold.coarse + 2 * ((k - 1) / fold.kBlock)) *
                         C{load(fold.fine_re + fine), load(fold.fine_im + fine)};
        Pair pair = read(src, k, count);
        if (Way != Folding::backward) fold_pair<false>(pair.low, pair.high, factor);
        if (Way == Folding::filter) {
            const Pair by = read(response, k, count);
            pair = {pair.low * by.low, pair.high * by.high};
        }
        if (Way != Folding::forward) fold_pair<true>(pair.low, pair.high, factor);
        return pair;
    };
    auto write = [&](size_t k, size_t count, Pair pair) FFTGC_INLINED {
        store_complex(dst + 2 * k, pair.low, count);
        T* const high = dst + 2 * (fold.half - k - (count - 1));
        count == W ? store_reversed(high, pair.high) : store_complex(high, pair.high, 1);
    };

    if (begin == 0) fold_ends<Way>(fold.half, src, dst, response);
    const size_t first = 1 + begin * fold.kBlock, stop = lesser(fold.half / 2, end * fold.kBlock) + 1;
    if (stop < first + W) {
        for (size_t k = first; k < stop; ++k) write(k, 1, folded(k, 1));
        return;
    }
    const Pair last = folded(stop - W, W);  // it may overlap the one before, so it is read first
    for (size_t k = first; k + W < stop; k += W) {
        ahead.step(2);
        write(k, W, folded(k, W));
    }
    write(stop - W, W, last);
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
