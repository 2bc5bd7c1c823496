// The spectrum of a row in a tile, for filters and real rows. row.h describes the tile and its squares.
//
// The bins of a square are multiplied or folded while they are in the L1 cache. A fold pairs bin k + j m with
// bin -k - j m, which comes from point m - k of the tile. So a real row takes two squares at a time: one of
// the points from k up, and one from m - k down. Their twiddles are each other's conjugates. Point 0 pairs
// with itself, and is taken alone.
#pragma once

#include "fold.h"

namespace fftgc::kernels {
namespace {

// W points of the tile, and the L elements of bins that they give.
struct Bins {
    C* points[W];
    const C* twiddles;
    T sign;  // -1 to conjugate those
    C x[W];  // lane i of x[j] is bin k + j m, if points[i] is point k
};

template <size_t L>
FFTGC_APART void to_bins(Bins& bins, Lookahead& ahead) {
    const C* const twiddles = bins.twiddles;
    const T sign = bins.sign;
    V re[W], im[W];
    unroll<W>([&](auto i) FFTGC_INLINED {
        if (i % 8 == 0) ahead.step(lesser(W, 8));
        const C z = *bins.points[i] * with_sign(twiddles[i], sign);
        re[i] = z.re, im[i] = z.im;
    });
    transpose(re);
    ahead.step(W);
    transpose(im);
    butterfly<L>([&](size_t lane) FFTGC_INLINED { return C{re[lane], im[lane]}; },
                 [&](size_t j, C z) FFTGC_INLINED { assign(bins.x[j], z); });
}

template <size_t L>
FFTGC_APART void from_bins(const Bins& bins, Lookahead& ahead) {
    const C* const twiddles = bins.twiddles;
    const T sign = bins.sign;
    V re[W], im[W];
    unroll<W - L>([&](auto idle) FFTGC_INLINED { re[L + idle] = im[L + idle] = V{}; });
    butterfly<L>([&](size_t j) FFTGC_INLINED { return oriented<true>(bins.x[j]); },
                 [&](size_t lane, C z) FFTGC_INLINED { re[lane] = z.im, im[lane] = z.re; });
    transpose(re);
    ahead.step(W);
    transpose(im);
    unroll<W>([&](auto i) FFTGC_INLINED {
        if (i % 8 == 0) ahead.step(lesser(W, 8));
        assign(*bins.points[i], rotate<true>(C{re[i], im[i]}, with_sign(twiddles[i], sign)));
    });
}

// Calls run(L) with the columns of a row as a constant expression.
template <class Run>
FFTGC_INLINE void with_columns(size_t columns, const Run& run) {
    unroll<W - fewest_columns(W, kVectorBytes) + 1>([&](auto idle) FFTGC_INLINED {
        if (columns == W - idle) run(std::integral_constant<size_t, W - idle>());
    });
}

class RowSpectrum {
public:
    RowSpectrum(const Row<T>& row, const Tile& tile) : row_(row), tile_(tile), m_(row.line.n) {
        with_columns(row.columns, [&](auto columns) FFTGC_INLINED {
            to_bins_ = to_bins<columns>, from_bins_ = from_bins<columns>;
        });
        low_.sign = 1, high_.sign = -1;
    }

    // Of a complex row. The last square may overlap the one before, whose points it then leaves alone.
    FFTGC_APART void multiply(const T* response) {
        const size_t m = m_, columns = row_.columns;
        assign(idle_, C{});
        for (size_t next = 0; next < m; next += W) {
            const size_t first = lesser(next, m - W);
            low_.twiddles = twiddles(next / W, first);
            unroll<W>([&](auto i) FFTGC_INLINED { low_.points[i] = point(first + i); });
            for (size_t k = first; k < next; ++k) low_.points[k - first] = &idle_;
            to_bins_(low_, tile_.ahead);
            const T* by = response + 2 * first;
            for (size_t j = 0; j < columns; ++j, by += 2 * m) {
                prefetch_element(by + kSquaresAhead * 2 * W);
                assign(low_.x[j], low_.x[j] * load_complex(by));
            }
            from_bins_(low_, tile_.ahead);
        }
    }

    // Of a real row. `bins` is its half spectrum, to be written forward and read backward, or the response.
    template <Folding Way>
    FFTGC_APART void fold(T* bins, T scale) {
        const size_t m = m_, columns = row_.columns, half = row_.points;
        const C& turns = *reinterpret_cast<const C*>(row_.lone);
        assign(idle_, C{});
        // The last square may go past the middle. It then repeats bins, which a filter must not.
        for (size_t first = 1; 2 * first <= m; first += W) {
            low_.twiddles = high_.twiddles = twiddles(first / W, first - 1);
            unroll<W>([&](auto i) FFTGC_INLINED {
                low_.points[i] = point(first + i), high_.points[i] = point(m - first - i);
            });
            if (m == W) low_.points[W - 1] = point(0);
            for (size_t k = m / 2 + 1; Way == Folding::filter && k < first + W; ++k)
                low_.points[k - first] = high_.points[k - first] = &idle_;
            if (Way != Folding::backward) to_bins_(low_, tile_.ahead), to_bins_(high_, tile_.ahead);
            const C base = fold_factor(row_.fold, first);
            T *lows = bins + 2 * first, *highs = bins + 2 * (half - first - (W - 1));
            for (size_t j = 0; j < columns; ++j, lows += 2 * m, highs -= 2 * m) {
                tile_.ahead.step(2);
                prefetch_element(lows + kSquaresAhead * 2 * W);
                prefetch_element(highs - kSquaresAhead * 2 * W);
                C &low = low_.x[j], &high = high_.x[j ? columns - j : 0];
                const C factor = base * C{broadcast(turns.re[j]), broadcast(turns.im[j])};
                Pair pair = Way == Folding::backward ? Pair{load_complex(lows), load_reversed(highs)}
                                                     : Pair{{low.re, low.im}, {high.re, high.im}};
                if (Way == Folding::filter)
                    pair = filtered(pair, {load_complex(lows), load_reversed(highs)}, factor);
                else
                    fold_pair<Way == Folding::backward>(pair.low, pair.high, factor, scale);
                if (Way == Folding::forward)
                    store_complex(lows, pair.low), store_reversed(highs, pair.high);
                else
                    assign(low, pair.low), assign(high, pair.high);
            }
            if (Way != Folding::forward) from_bins_(low_, tile_.ahead), from_bins_(high_, tile_.ahead);
        }
        fold_first_point<Way>(bins, scale);
    }

private:
    static constexpr size_t kSquaresAhead = 2;  // the hardware does not follow so many runs of bins at once

    static FFTGC_INLINE void prefetch_element(const T* p) {
        for (size_t i = 0; i < 2 * W; i += 64 / sizeof(T)) __builtin_prefetch(p + i);
    }

    FFTGC_INLINE C* point(size_t k) const { return tile_.x + row_.line.place[k]; }

    // `entry` is where they start in a full table.
    FFTGC_INLINE const C* twiddles(size_t square, size_t entry) {
        const C* const fine = reinterpret_cast<const C*>(row_.fine);
        if (!row_.coarse) return fine + entry;
        const C coarse = reinterpret_cast<const C*>(row_.coarse)[square];
        assign(products_[0], coarse);
        for (size_t i = 1; i < W; ++i) assign(products_[i], coarse * fine[i]);
        return products_;
    }

    // The transform across the lanes of one element, forward as `low` and backward as `high`.
    FFTGC_INLINE Pair across(const C& z) const {
        const C* const matrix = reinterpret_cast<const C*>(row_.lone) + 1;
        V re_re{}, im_im{}, re_im{}, im_re{};
        for (size_t lane = 0; lane < row_.columns; ++lane) {
            const C& roots = matrix[lane];
            re_re += roots.re * z.re[lane], im_im += roots.im * z.im[lane];
            re_im += roots.im * z.re[lane], im_re += roots.re * z.im[lane];
        }
        return {{re_re - im_im, im_re + re_im}, {re_re + im_im, im_re - re_im}};
    }

    // Lane j is bin j m. Bin 0 pairs with the Nyquist bin, and both are real.
    template <Folding Way>
    FFTGC_INLINE void fold_first_point(T* bins, T scale) {
        const size_t columns = row_.columns, step = 2 * m_;
        const C turns = *reinterpret_cast<const C*>(row_.lone), factor{turns.im, -turns.re};
        Pair given{}, pair;
        for (size_t j = 0; Way != Folding::forward && j < columns; ++j) {
            const T *const low = bins + j * step, *const high = bins + (columns - j) * step;
            given.low.re[j] = low[0], given.high.re[j] = high[0];
            if (j) given.low.im[j] = low[1], given.high.im[j] = high[1];
        }
        pair = Way == Folding::backward ? given : across(tile_.x[0]);
        if (Way == Folding::filter)
            pair = filtered(pair, given, factor);
        else
            fold_pair<Way == Folding::backward>(pair.low, pair.high, factor, scale);
        if (Way != Folding::forward) return assign(tile_.x[0], across(pair.low).high);
        for (size_t j = 0; j < columns; ++j) bins[j * step] = pair.low.re[j], bins[j * step + 1] = pair.low.im[j];
        bins[columns * step] = pair.high.re[0];
        bins[1] = bins[columns * step + 1] = 0;
    }

    const Row<T>& row_;
    const Tile tile_;
    size_t m_;
    void (*to_bins_)(Bins&, Lookahead&) = nullptr;
    void (*from_bins_)(const Bins&, Lookahead&) = nullptr;
    Bins low_, high_;
    C products_[W], idle_;  // the latter stands in for a point that is to be left alone
};

}  // namespace
}  // namespace fftgc::kernels
