// Short rows whose length is a power of two, transformed in registers.
//
// As in row.h, a row is a matrix whose columns are the lanes, but it has only L of them, and W / L rows share
// the vectors. Nothing needs a tile, and the transposed squares are smaller, which saves most of the
// shuffles. mixed_row.h could take these lengths too, but is about 9% slower on them with AVX2.
//
// The bits of a real number's place in those rows are, from the lowest: real or imaginary part, column, point
// of the column, and row. As loaded, the lowest of them choose the lane and the others the vector. Every
// shuffle here exchanges a bit of the lane for a bit of the vector.
//
// A real row is taken as N complex points, and folded in the registers too. Its spectrum has N + 1 bins.
#pragma once

#include "butterfly.h"
#include "lookahead.h"

namespace fftgc::kernels {
namespace {

template <size_t N>
class BinaryRows {
    static constexpr size_t kColumnBits = log2_of(N) / 2, kLaneBits = log2_of(W);
    static constexpr size_t L = size_t(1) << kColumnBits, M = N / L;  // columns, and points in each

public:
    static constexpr size_t kRows = W / L;  // that are taken together

    // Backward, real and imaginary parts change places before and after.
    template <bool Backward, bool IsReal>
    FFTGC_INLINE static void transform(const T* src, T* dst, T scale, Streams& streams, Lookahead& ahead) {
        constexpr bool kFromBins = IsReal && Backward, kToBins = IsReal && !Backward;
        V x[2 * M], y[2 * M];
        auto get = [](V* from, size_t j) FFTGC_INLINED {
            return C{from[2 * j + Backward], from[2 * j + !Backward]};
        };
        auto put = [](V* to, size_t j, C z)
                       FFTGC_INLINED { to[2 * j + Backward] = z.re, to[2 * j + !Backward] = z.im; };
        unroll<2 * M>([&](auto i) FFTGC_INLINED { x[i] = load(src + kOffset<i, kFromBins>); });
        sort(x);
        if constexpr (kFromBins) fold_backward(x, src), streams.fetch(2 * kRows), scale *= 2;
        ahead.step(M < 8 ? M : M / 4);
        butterfly<M>([&](size_t j) FFTGC_INLINED { return get(x, j); },
                     [&](size_t k, C z) FFTGC_INLINED { streams.claim(), put(x, k, z); });
        if (M >= 8) ahead.step(M / 4);
        unroll<M - 1>([&](auto k) FFTGC_INLINED {
            put(x, k + 1, get(x, k + 1) * twiddles<k + 1>(std::make_index_sequence<W>()));
        });
        unroll<kColumnBits>([&](auto bit)
                                FFTGC_INLINED { exchange<(1 << (bit + 1) % kLaneBits), (2 << bit)>(x); });
        if (M >= 8) ahead.step(M / 4);
        unroll<M / L>([&](auto square) FFTGC_INLINED {
            butterfly<L>([&](size_t column) FFTGC_INLINED { return get(x, square * L + column); },
                         [&](size_t k, C z)
                             FFTGC_INLINED { streams.fetch(), put(y, square + M / L * k, z); });
        });
        if (scale != 1) unroll<2 * M>([&](auto i) FFTGC_INLINED { y[i] *= scale; });
        if (M >= 8) ahead.step(M / 4);
        if constexpr (kToBins) fold_forward(y, dst), streams.claim(2 * kRows);
        sort(y);
        unroll<2 * M>([&](auto i) FFTGC_INLINED { store(dst + kOffset<i, kToBins>, y[i]); });
    }

private:
    // Between the two sorts, vector 2j + part holds point j. This is the bit of the place that a bit of that
    // index stands for.
    static constexpr size_t place_bit(size_t bit) { return bit ? kColumnBits + bit : 0; }

    // The vector in memory that goes with an index. Those of its bits that are to come from the lane hold,
    // until then, the bits that go to the lane.
    // For rows of 16 in 16 lanes, the part and the low bit of j come from the lane, and two bits of the row
    // go there. So the bits of the index are at first: low bit of the row, high bit of the row, high bit of
    // j.
    static constexpr size_t in_memory(size_t index) {
        size_t found = 0;
        for (size_t bit = 0, entering = kLaneBits; bit <= log2_of(M); ++bit) {
            if (entering > kColumnBits && entering <= log2_of(N)) entering = log2_of(N) + 1;
            found |= (index >> bit & 1)
                     << ((place_bit(bit) < kLaneBits ? entering++ : place_bit(bit)) - kLaneBits);
        }
        return found;
    }
    // In real numbers. Where each row has a Nyquist bin too, no vector may span two rows.
    template <size_t Index, bool HasNyquist>
    static constexpr size_t kOffset = in_memory(Index) * W
                                      + HasNyquist * 2 * (in_memory(Index) * W / (2 * N));

    // Leaves only columns and rows in the lanes, or undoes that.
    FFTGC_INLINE static void sort(V (&x)[2 * M]) {
        unroll<log2_of(M) + 1>([&](auto bit) FFTGC_INLINED {
            if constexpr (place_bit(bit) < kLaneBits) exchange<(1 << place_bit(bit)), (1 << bit)>(x);
        });
    }

    // After the first sort. If L is W, the highest bit of the column has taken the place of the part.
    static constexpr size_t column_in(size_t lane) { return (lane / 2 + lane % 2 * (W / 2)) % L; }

    template <size_t K, size_t... Lane>
    FFTGC_INLINE static C twiddles(std::index_sequence<Lane...>) {
        return {V{kCos<K * column_in(Lane), N>...}, V{-kSin<K * column_in(Lane), N>...}};
    }

    static constexpr size_t row_in(size_t lane) { return (lane % 2 + lane / (2 * L) * 2) % kRows; }
    static constexpr size_t lane_of(size_t row, size_t column) {
        size_t lane = 0;
        while (row_in(lane) != row || column_in(lane) != column) ++lane;
        return lane;
    }
    template <size_t Row>
    static constexpr size_t kFirstLane = lane_of(Row, 0);
    static constexpr size_t nyquist_of(size_t row) { return 2 * (N + 1) * row + 2 * N; }

    // These take one row, or the first column, from the second vector, and the others from the first.
    template <size_t Row>
    struct OneRow {
        static constexpr size_t at(size_t lane) { return row_in(lane) == Row ? lane + W : lane; }
    };
    struct FirstColumn {
        static constexpr size_t at(size_t lane) { return column_in(lane) ? lane : lane + W; }
    };
    // Likewise, with the others in reverse order. From points M - 1 - j and M - j, that gives bin N - k in
    // the lane where point j has bin k.
    struct Mirror {
        static constexpr size_t at(size_t lane) {
            return FirstColumn::at(lane_of(row_in(lane), (L - column_in(lane)) % L));
        }
    };

    // (1 - i exp(-pi i k / N)) / 2 for the bins k of point J.
    template <size_t J, size_t... Lane>
    FFTGC_INLINE static C fold_factors(std::index_sequence<Lane...>) {
        return {V{(1 - kSin<J * L + column_in(Lane), 2 * N>) / 2 ...},
                V{-kCos<J * L + column_in(Lane), 2 * N> / 2 ...}};
    }

    // As fold_pair in real.h, but halved on the way back too, and for each bin by itself: the two of a pair
    // lie in different lanes. Bin 0 becomes `first`.
    template <bool Backward>
    FFTGC_INLINE static void fold(V (&x)[2 * M], C first) {
        V old[2 * M];
        unroll<2 * M>([&](auto i) FFTGC_INLINED { old[i] = x[i]; });
        unroll<M>([&](auto step) FFTGC_INLINED {
            constexpr size_t j = step % 2 ? M - 1 - step / 2 : step / 2;  // from both ends, to free registers
            constexpr size_t a = 2 * (M - 1 - j), b = 2 * ((M - j) % M);
            const C mirror = conj({shuffle<Mirror>(old[a], old[b]), shuffle<Mirror>(old[a + 1], old[b + 1])});
            const C factor = fold_factors<j>(std::make_index_sequence<W>());
            const C bin = plus_product(mirror, C{old[2 * j], old[2 * j + 1]} - mirror,
                                       Backward ? conj(factor) : factor);
            x[2 * j] = bin.re, x[2 * j + 1] = bin.im;
        });
        x[0] = shuffle<FirstColumn>(x[0], first.re), x[1] = shuffle<FirstColumn>(x[1], first.im);
    }

    FFTGC_INLINE static void fold_forward(V (&x)[2 * M], T* dst) {
        const V nyquist = x[0] - x[1];
        unroll<kRows>([&](auto row) FFTGC_INLINED {
            dst[nyquist_of(row)] = nyquist[kFirstLane<row>], dst[nyquist_of(row) + 1] = 0;
        });
        fold<false>(x, {x[0] + x[1], V{}});
    }

    FFTGC_INLINE static void fold_backward(V (&x)[2 * M], const T* src) {
        V nyquist = broadcast(src[nyquist_of(0)]);
        unroll<kRows - 1>([&](auto row) FFTGC_INLINED {
            nyquist = shuffle<OneRow<row + 1>>(nyquist, broadcast(src[nyquist_of(row + 1)]));
        });
        fold<true>(x, C{x[0] + nyquist, x[0] - nyquist} * T(0.5));
    }
};

}  // namespace
}  // namespace fftgc::kernels
