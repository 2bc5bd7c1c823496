// Multiplies the spectrum of a row by a filter's response, from the row's tile and back into it. row.h
// describes the tile and its squares.
//
// Each square goes to its bins and back while it is in the L1 cache. The fold of a real row pairs bin k + j m
// with bin -k - j m, which comes from point m - k of the tile. So a real row takes two squares at a time: one
// of the points from k up, and one from m - k down. Their twiddles are each other's conjugates. Point 0 pairs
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
    butterfly<L>(
        [&](size_t lane) FFTGC_INLINED {
            return C{re[lane], im[lane]};
        },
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

class RowResponse {
public:
    RowResponse(const Row<T>& row, const Tile& tile) : row_(row), tile_(tile), m_(row.line.n) {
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
                prefetch(by + kRealsAhead);
                assign(low_.x[j], low_.x[j] * load_complex(by));
            }
            from_bins_(low_, tile_.ahead);
        }
    }

    // Of a real row, whose half spectrum the response is. The last squares may go past the middle.
    FFTGC_APART void multiply_folded(const T* response) {
        const size_t m = m_, columns = row_.columns;
        const C& turns = *reinterpret_cast<const C*>(row_.lone);
        multiply_first_point(response);
        assign(idle_, C{});
        for (size_t first = 1; 2 * first <= m; first += W) {
            low_.twiddles = high_.twiddles = twiddles(first / W, first - 1);
            unroll<W>([&](auto i) FFTGC_INLINED {
                low_.points[i] = point(first + i), high_.points[i] = point(m - first - i);
            });
            for (size_t k = m / 2 + 1; k < first + W; ++k)
                low_.points[k - first] = high_.points[k - first] = &idle_;
            to_bins_(low_, tile_.ahead), to_bins_(high_, tile_.ahead);
            const C base = fold_factor(row_.fold, first);
            const T *lows = response + 2 * first, *highs = response + 2 * (row_.points - first - (W - 1));
            for (size_t j = 0; j < columns; ++j, lows += 2 * m, highs -= 2 * m) {
                tile_.ahead.step(2);
                prefetch(lows + kRealsAhead), prefetch(highs - kRealsAhead);
                C &low = low_.x[j], &high = high_.x[j ? columns - j : 0];
                const C factor = base * C{broadcast(turns.re[j]), broadcast(turns.im[j])};
                const Pair pair = filtered({{low.re, low.im}, {high.re, high.im}},
                                           {load_complex(lows), load_reversed(highs)}, factor);
                assign(low, pair.low), assign(high, pair.high);
            }
            from_bins_(low_, tile_.ahead), from_bins_(high_, tile_.ahead);
        }
    }

private:
    FFTGC_INLINE C* point(size_t k) const { return tile_.x + row_.line.place[k]; }

    // The hardware does not follow so many runs of the response at once.
    static constexpr size_t kRealsAhead = 512 / sizeof(T);
    FFTGC_INLINE void prefetch(const T* element) const {
        for (size_t i = 0; row_.is_long && i < 2 * W; i += 64 / sizeof(T))
            __builtin_prefetch(element + i, 0, 2);
    }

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
    FFTGC_INLINE void multiply_first_point(const T* response) {
        if (response != gathered_) {
            const size_t columns = row_.columns, step = 2 * m_;
            assign(by_.low, C{}), assign(by_.high, C{});
            for (size_t j = 0; j < columns; ++j) {
                const T *const low = response + j * step, *const high = response + (columns - j) * step;
                by_.low.re[j] = low[0], by_.high.re[j] = high[0];
                if (j) by_.low.im[j] = low[1], by_.high.im[j] = high[1];
            }
            gathered_ = response;
        }
        const C& turns = *reinterpret_cast<const C*>(row_.lone);
        assign(tile_.x[0], across(filtered(across(tile_.x[0]), by_, {turns.im, -turns.re}).low).high);
    }

    const Row<T>& row_;
    const Tile tile_;
    size_t m_;
    void (*to_bins_)(Bins&, Lookahead&) = nullptr;
    void (*from_bins_)(const Bins&, Lookahead&) = nullptr;
    Bins low_, high_;
    C products_[W], idle_;         // the latter stands in for a point that is to be left alone
    const T* gathered_ = nullptr;  // the response that `by_` is from
    Pair by_;
};

}  // namespace
}  // namespace fftgc::kernels
